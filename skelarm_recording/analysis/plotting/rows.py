"""The binary form in which rows travel to a page."""

from __future__ import annotations

import json
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

MATRICES = ('data', 'ref', 'meta')


def encode_rows(result: Mapping[str, Any]) -> bytes:
    """Pack what `PlayRecorder.fetch` returned.

    The bytes are a little-endian uint32, that many bytes of JSON padded with spaces to a
    multiple of four, then ``data``, ``ref`` and ``meta``, row-major. The JSON has the other keys
    of `result`, plus ``cols`` and ``dtypes`` for the three matrices. Each is float32 (``<f4``),
    or float64 (``<f8``) if float32 would change a value, as it does a counter above 2**24.
    """
    matrices = [_narrowest(np.asarray(result[name])) for name in MATRICES]
    header = {key: value for key, value in result.items() if key not in MATRICES}
    header['cols'] = [matrix.shape[1] for matrix in matrices]
    header['dtypes'] = [matrix.dtype.str for matrix in matrices]
    text = json.dumps(header, separators=(',', ':'), allow_nan=False).encode()
    text += b' ' * (-len(text) % 4)
    return b''.join([struct.pack('<I', len(text)), text, *(m.tobytes() for m in matrices)])


def _narrowest(matrix: np.ndarray) -> np.ndarray:
    with np.errstate(over='ignore'):
        narrow = matrix.astype('<f4', copy=False)
    if narrow is matrix or ((narrow == matrix) | np.isnan(narrow)).all():
        return narrow
    return matrix.astype('<f8', copy=False)
