"""The threads between a drain and the files: encoding, the log, and its follower."""
