"""DICOM objects that refer to a scan's own images."""
