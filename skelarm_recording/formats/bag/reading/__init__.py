"""The topics and messages of all files of a bag, in order of time."""
