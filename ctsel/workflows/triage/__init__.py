"""`ctsel triage`."""
