"""Finishing the files of a recorder that was killed."""
