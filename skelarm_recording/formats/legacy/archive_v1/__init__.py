"""The reader of version 1 archives, whose messages are the rows of their CSV tables."""
