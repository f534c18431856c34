"""Whether a recording is good enough to keep, or to pass CI."""
