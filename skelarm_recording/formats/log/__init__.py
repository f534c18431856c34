"""The log: MCAP segments that hold what has arrived, until the files have it."""
