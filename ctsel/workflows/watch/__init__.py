"""`ctsel watch`."""
