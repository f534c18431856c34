"""Raw bytes: their types, their limit, and the fastest deflate that is installed."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

try:
    from isal import isal_zlib

    deflate: Any = isal_zlib
except ImportError:
    deflate = zlib

Buffer = bytes | bytearray | memoryview

#: The most that is unpacked at once: one image, array, block of messages or run of rows.
MAX_MEMBER_BYTES = 1 << 30


def array_bytes(array: np.ndarray) -> np.ndarray:
    """Return a contiguous array's memory as uint8."""
    return array.reshape(-1).view(np.uint8)
