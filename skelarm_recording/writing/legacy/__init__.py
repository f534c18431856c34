"""Finishing the folders and rings that earlier releases left, and `formats.legacy` reads."""
