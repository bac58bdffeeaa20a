"""What commands share: the session, the cohort, the loop over it and its workers."""
