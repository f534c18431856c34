"""The MCAP container, which bags and the segments of the log share."""
