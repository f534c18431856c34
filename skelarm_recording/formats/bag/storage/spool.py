"""A place for the indexes of a bag, which grow with its length: memory at first, then a file."""

from __future__ import annotations

import os
import tempfile
import weakref
from typing import BinaryIO

import numpy as np

#: Enough for the index of about 130,000 messages.
MEMORY_BYTES = 4 << 20


class SpooledArray:
    """An array of one dimension in a spool's file. A slice of it is read into a new array."""

    __slots__ = ('_dtype', '_length', '_offset', '_spool')

    def __init__(self, spool: Spool, offset: int, array: np.ndarray) -> None:
        self._spool = spool
        self._offset = offset
        self._length = len(array)
        self._dtype = array.dtype

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, part: slice) -> np.ndarray:
        first, end, _ = part.indices(self._length)
        size = self._dtype.itemsize
        data = self._spool.read(self._offset + first * size, max(end - first, 0) * size)
        return np.frombuffer(data, self._dtype)


KeptArray = np.ndarray | SpooledArray


class Spool:
    """Keeps arrays. One thread adds them all, and then any thread may read them.

    Its file has no name, so it goes with the last of the arrays, or with the process.
    """

    def __init__(self) -> None:
        self._memory_bytes = 0
        self._file: BinaryIO | None = None
        self._file_bytes = 0

    def keep(self, array: np.ndarray) -> KeptArray:
        """Return an array of one dimension, or a stand-in whose slices are the same."""
        if self._memory_bytes + array.nbytes > MEMORY_BYTES:
            try:
                return self._write(array)
            except OSError:
                pass  # A full or read-only disk is no reason to refuse a bag.
        self._memory_bytes += array.nbytes
        return array

    def _write(self, array: np.ndarray) -> SpooledArray:
        if self._file is None:
            self._file = tempfile.TemporaryFile(prefix='skelarm-bag-')  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        offset = self._file_bytes
        if os.pwrite(self._file.fileno(), array.tobytes(), offset) < array.nbytes:
            raise OSError('the disk is full')
        self._file_bytes += array.nbytes
        return SpooledArray(self, offset, array)

    def read(self, offset: int, size: int) -> bytes:
        """Return some bytes of the file."""
        assert self._file is not None
        return os.pread(self._file.fileno(), size, offset)
