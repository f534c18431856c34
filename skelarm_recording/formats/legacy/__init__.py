"""Readers of the unfinished folders and rings that earlier releases left."""
