"""One part of a run: its counts, its unfinished folder, its threads and its files."""
