"""A module for each kind of fault that is found in messages."""
