"""Formats that hold a whole volume in one array: NIfTI, NRRD and MetaImage."""
