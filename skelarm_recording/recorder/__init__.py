"""Episodes, parts, the queue and the black box: from messages to files."""
