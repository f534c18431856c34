"""Memory settings for a process through which many messages pass."""

from __future__ import annotations

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def tune_allocator() -> None:
    """Suit glibc to images, which come and go all the time. Call this before any thread starts."""
    if platform.libc_ver()[0] == 'glibc':
        mallopt = ctypes.CDLL(None).mallopt
        # Otherwise it gives the memory of each image back to the kernel, which clears it again.
        mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        mallopt(_M_TRIM_THRESHOLD, 32 << 20)
        # Otherwise each thread that an image passes through keeps that much for itself.
        mallopt(_M_ARENA_MAX, 1)


def release_freed_memory() -> None:
    """Give back to the system what a pass over a whole run has freed, which glibc would keep."""
    if platform.libc_ver()[0] == 'glibc':
        ctypes.CDLL(None).malloc_trim(0)


def tune_collector() -> None:
    """Suit the garbage collector to messages, which form no cycles."""
    gc.freeze()
    gc.set_threshold(20_000)
