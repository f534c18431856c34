"""A bag as a `Recording`, which is read in place."""
