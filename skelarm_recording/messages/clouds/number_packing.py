"""A column of numbers, packed: each less a neighbour, and each byte of them compressed apart.

"Encoded clouds" in ``docs/reference/archive.md`` gives the bytes.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterable
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages import zstd

_UINT32 = struct.Struct('<I')
#: The lag; the first number; the bits that differ between the stored numbers, and the others.
_INTEGERS = struct.Struct('<IQQQ')
_SAMPLE_SIZE = 256
#: Spread by the golden ratio, so that the sample does not fall on one ring of a lidar.
_SAMPLE_PLACES = np.arange(_SAMPLE_SIZE) * 0.6180339887498949 % 1
#: By how often a byte's value is in a sample: the bits that those bytes take, if Huffman-coded.
_COUNTS = np.arange(_SAMPLE_SIZE + 1)
_BITS_BY_COUNT = _COUNTS * np.log2(_SAMPLE_SIZE / np.maximum(_COUNTS, 1))
#: From this lag on, adding up a row at a time is quicker than numpy's `cumsum`.
_MIN_LAG_BY_ROWS = 256


class PackedReader:
    """Takes packed content from front to back. FormatError if it ends too early."""

    def __init__(self, content: memoryview) -> None:
        self._content = content

    def __len__(self) -> int:
        return len(self._content)

    def take(self, size: int) -> memoryview:
        """Return the next bytes."""
        if size > len(self._content):
            raise FormatError('it is damaged (its packed numbers end too early)')
        taken = self._content[:size]
        self._content = self._content[size:]
        return taken

    def unpack(self, form: struct.Struct) -> tuple[Any, ...]:
        """Return the next fields."""
        return form.unpack(self.take(form.size))


def pack_bytes(data: np.ndarray) -> bytes:
    """Return an array of uint8, in C order, as a zstd frame after its length."""
    frame = zstd.compress(data.tobytes())
    return _UINT32.pack(len(frame)) + frame


def unpack_bytes(reader: PackedReader, size: int) -> np.ndarray:
    """Return the `size` bytes that `pack_bytes` was given, flat and read-only."""
    (length,) = reader.unpack(_UINT32)
    return np.frombuffer(zstd.decompress(bytes(reader.take(length)), size), np.uint8)


def pack_integers(integers: np.ndarray, lags: Iterable[int]) -> bytes:
    """Pack a flat array of unsigned integers.

    Parameters
    ----------
    integers
        In the machine's byte order.
    lags
        How far back a similar number may lie. The best of these is used, or none.
    """
    first = integers[0]
    lag = _best_lag(integers, lags)
    if lag:
        integers = _differences(integers, lag)
    common = int(np.bitwise_and.reduce(integers))
    varying = int(np.bitwise_or.reduce(integers)) ^ common
    parts = [_INTEGERS.pack(lag, first, varying, common)]
    for place in _varying_bytes(varying, integers.itemsize):
        shifted = integers >> integers.dtype.type(8 * place) if place else integers
        parts.append(pack_bytes(shifted.astype(np.uint8)))
    return b''.join(parts)


def unpack_integers(reader: PackedReader, count: int, size: int) -> np.ndarray:
    """Return the `count` integers, of `size` bytes each, that `pack_integers` was given."""
    lag, first, varying, common = reader.unpack(_INTEGERS)
    if lag > count or (first | varying | common) >> 8 * size:
        raise FormatError('it is damaged (the head of its packed numbers is malformed)')
    integers = np.full(count, common, f'<u{size}')
    for place in _varying_bytes(varying, size):
        integers.view(np.uint8)[place::size] = unpack_bytes(reader, count)
    integers = integers.astype(f'u{size}', copy=False)
    if lag:
        _add_up(integers, lag, first)
    return integers


def _varying_bytes(varying_bits: int, size: int) -> list[int]:
    """Return the places of the bytes that have any of these bits, lowest first."""
    return [place for place in range(size) if varying_bits >> 8 * place & 0xFF]


def _bias(dtype: np.dtype) -> np.integer:
    """Return 0x80 in every byte. With it added, a small difference of either sign changes one."""
    return dtype.type(int.from_bytes(b'\x80' * dtype.itemsize, 'little'))


def _best_lag(integers: np.ndarray, lags: Iterable[int]) -> int:
    """Return the lag that leaves the bytes of a sample with the least entropy; 0 for none."""
    choices = [0, *sorted({lag for lag in lags if 0 < lag <= len(integers) // 2})]
    if len(choices) == 1:
        return 0
    places = (_SAMPLE_PLACES * (len(integers) - choices[-1])).astype(np.intp) + choices[-1]
    samples = integers[places - np.array(choices)[:, None]]
    samples[1:] = samples[0] - samples[1:] + _bias(integers.dtype)
    # One histogram for each byte of each choice, all counted at once.
    size = integers.itemsize
    first_bins = 256 * np.arange(len(choices) * size).reshape(-1, size, 1)
    bins = samples.view(np.uint8).reshape(len(choices), -1, size).transpose(0, 2, 1) + first_bins
    counts = np.bincount(bins.ravel('K'), minlength=256 * first_bins.size)
    bits = _BITS_BY_COUNT[counts].reshape(len(choices), -1).sum(axis=1)
    return choices[bits.argmin()]


def _differences(integers: np.ndarray, lag: int) -> np.ndarray:
    """Return each number less the one `lag` before it, or else the one just before, biased."""
    differences = np.empty_like(integers)
    differences[0] = 0
    np.subtract(integers[1:lag], integers[: lag - 1], out=differences[1:lag])
    np.subtract(integers[lag:], integers[:-lag], out=differences[lag:])
    differences += _bias(integers.dtype)
    return differences


def _add_up(differences: np.ndarray, lag: int, first: int) -> None:
    """Undo `_differences`, in place."""
    differences -= _bias(differences.dtype)
    differences[0] = first
    whole = len(differences) // lag * lag
    rows = differences[:whole].reshape(-1, lag)
    np.cumsum(rows[0], dtype=rows.dtype, out=rows[0])
    if lag < _MIN_LAG_BY_ROWS:
        np.cumsum(rows, axis=0, dtype=rows.dtype, out=rows)
    else:
        for above, row in itertools.pairwise(rows):
            row += above
    differences[whole:] += rows[-1, : len(differences) - whole]
