"""Folders of numbered PNG, JPEG, BMP or TIFF images."""
