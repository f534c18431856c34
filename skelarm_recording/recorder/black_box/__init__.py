"""The black box: a ring of the last seconds, and the snapshots that are saved from it."""
