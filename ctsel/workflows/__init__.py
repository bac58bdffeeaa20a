"""Each command's work. Workflows own the record and the workers."""
