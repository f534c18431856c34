"""What a recording holds, and which runs a folder has: the work of `info` and `ls`."""
