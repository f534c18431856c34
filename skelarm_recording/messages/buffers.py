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
_TRIAL_BANDS = 3
_ROWS_IN_A_BAND = 8


def array_bytes(array: np.ndarray) -> np.ndarray:
    """Return a contiguous array's memory as uint8."""
    return array.reshape(-1).view(np.uint8)


def deflate_repeats(data: np.ndarray) -> bytes:
    """Return a contiguous array as a zlib stream, made quickly but with the widest window."""
    return deflate.compress(array_bytes(data).data, 1 if deflate is zlib else 2)


def trial_rows(rows: np.ndarray) -> np.ndarray:
    """Return a few bands of an image's rows, on which to try ways of compressing it."""
    if len(rows) <= _TRIAL_BANDS * _ROWS_IN_A_BAND:
        return rows
    spacing = len(rows) // _TRIAL_BANDS
    starts = spacing * np.arange(_TRIAL_BANDS) + (spacing - _ROWS_IN_A_BAND) // 2
    return rows[np.add.outer(starts, np.arange(_ROWS_IN_A_BAND)).ravel()]
