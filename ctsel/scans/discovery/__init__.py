"""From paths to scans: the walk, the names, the patients and the choice of series."""
