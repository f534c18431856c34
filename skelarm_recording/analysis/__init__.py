"""Queries, comparisons, video and figures over a recording."""
