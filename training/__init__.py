"""Rebuilds the detector's weights from public data: `python -m training --help`."""
