"""`ctsel train`."""
