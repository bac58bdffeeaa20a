"""DICOM: headers to series, series to volumes, frames to Hounsfield units."""
