"""This machine's boot and uptime, which order moments whatever the wall clock says."""

from __future__ import annotations

import functools
import time
import uuid
from pathlib import Path


@functools.cache
def boot_id() -> str:
    """Return the kernel's id of this boot. Where it gives none, the process counts as a boot."""
    try:
        return Path('/proc/sys/kernel/random/boot_id').read_text().strip()
    except OSError:
        return str(uuid.uuid4())


def uptime_ns() -> int:
    """Return the time that the machine has been awake since its boot, alike in all processes."""
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC)
