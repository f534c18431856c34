"""Giving memory back to the system after a pass over a whole run."""

from __future__ import annotations

import ctypes


def release_freed_memory() -> None:
    """Return what has been freed. Each of the server's threads would else keep its own peak.

    Only glibc keeps it, and only glibc has the function.
    """
    trim = getattr(ctypes.CDLL(None), 'malloc_trim', None)
    if trim:
        trim(0)
