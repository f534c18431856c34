"""A bag as a `Recording`, read where it lies."""
