"""The rows that a client fetches from a rolling record, and their binary form."""

from __future__ import annotations

import itertools
import json
import secrets
import struct
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

MATRICES = ('data', 'ref', 'meta')


def new_epochs() -> Iterator[int]:
    """Count from a random start, so that no client takes a new record for the one it knew."""
    return itertools.count(secrets.randbits(52) + 1)


def row_range(since: int, first: int, end: int, capacity: int, fresh: bool) -> dict[str, Any]:
    """Return the range keys of a fetch, from a record of rows `first` to `end` - 1."""
    asked = first if fresh else max(first, min(int(since), end))
    start = max(asked, end - capacity)
    return {'start': start, 'end': end, 'fresh': fresh, 'lost': 0 if fresh else start - asked}


def encode_rows(result: Mapping[str, Any]) -> bytes:
    """Pack fetched rows for a client.

    Parameters
    ----------
    result
        What `PlayRecorder.fetch` returned.

    Returns
    -------
    bytes
        A little-endian uint32, that many bytes of JSON padded with spaces to a multiple of four,
        then ``data``, ``ref`` and ``meta``, row-major. The JSON has the other keys of `result`,
        plus ``cols`` and ``dtypes`` for the three matrices. Each is float32 (``<f4``), or float64
        (``<f8``) if float32 would change a value, such as a counter above 2**24.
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
