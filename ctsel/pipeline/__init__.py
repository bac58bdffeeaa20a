"""One scan to its slices, through the cache."""
