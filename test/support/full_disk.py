"""A disk that fills up."""

import errno
import os


def fill_disk(patch, free_bytes):
    """Have ``os.write`` take so many more bytes, and then fail."""
    write = os.write

    def write_while_there_is_room(descriptor, data):
        nonlocal free_bytes
        if free_bytes <= 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        count = write(descriptor, data[:free_bytes])
        free_bytes -= count
        return count

    patch.setattr(os, 'write', write_while_there_is_room)
