"""One reader for each format that lesions come in."""
