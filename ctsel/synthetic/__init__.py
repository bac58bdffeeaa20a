"""Scans and lesions that are made up, for the demo, for tests and for training."""
