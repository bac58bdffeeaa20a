"""Files on disk to `Scan` objects, and what is known of a scan's anatomy."""
