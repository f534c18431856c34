"""A zip of ``.npy`` members, read a few rows at a time.

``numpy.load`` needs each array whole in memory, and trusts the sizes in a file.
"""

from __future__ import annotations

import math
import os
import re
import struct
import tokenize
import warnings
import weakref
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import numpy as np
from numpy.lib import format as npy

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.buffers import array_bytes, deflate

MAX_MEMBERS = 100_000
MAX_FRAME_VALUES = 1 << 24
#: A file may inflate to this many bytes, or to this many times its size, whichever is more.
MAX_INFLATED_BYTES = 1 << 30
MAX_INFLATION = 200
_STEP_BYTES = 1 << 20
_LOCAL_HEADER = struct.Struct('<4s22xHH')
_ESCAPED = 'escaped='
#: Names that could lead out of the folder that a zip is unpacked in, or that look escaped.
_NEEDS_ESCAPE = re.compile(rf'[\\\0]|(?:^|/)[. ]*/|^[A-Za-z]:|^{_ESCAPED}')


class ArrayLayout(NamedTuple):
    """The type and shape of an array."""

    dtype: np.dtype
    shape: tuple[int, ...]

    @property
    def row_bytes(self) -> int:
        """The size of one item along the first axis."""
        return self.dtype.itemsize * math.prod(self.shape[1:])

    @property
    def nbytes(self) -> int:
        """The size of the whole array."""
        return self.dtype.itemsize * math.prod(self.shape)


def row_cursor(array: np.ndarray) -> Callable[[int], np.ndarray]:
    """Return a function that gives the next `count` rows of an array in memory."""

    def take(count: int) -> np.ndarray:
        nonlocal array
        taken = array[:count]
        array = array[count:]
        return taken

    return take


def escape(name: str) -> str:
    """Return the name of an array's member, without its ending."""
    return _ESCAPED + quote(name, safe='') if _NEEDS_ESCAPE.search(name) else name


def _unescape(stem: str) -> str:
    name = unquote(stem.removeprefix(_ESCAPED))
    return name if escape(name) == stem else stem


class NpzReader:
    """An open file. `layouts` has its arrays in order, and `others` the names of the rest."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open('rb', buffering=0)
        self.close = weakref.finalize(self, self._file.close)
        self.layouts: dict[str, ArrayLayout] = {}
        self.others: list[str] = []
        self._entries: dict[str, zipfile.ZipInfo] = {}
        self._header_bytes: dict[str, int] = {}
        self._column_major: set[str] = set()
        try:
            for entry in self._directory():
                if entry.filename.endswith('.npy'):
                    self._add(entry)
                else:
                    self.others.append(entry.filename)
        except BaseException:
            self.close()
            raise

    def error(self, cause: str) -> FormatError:
        """Return the error for a fault in this file."""
        return FormatError(f'{self.path}: {cause}')

    def pread(self, target: memoryview, offset: int) -> None:
        """Fill `target` from the file. It has no shared position, so threads may read at once."""
        if self._file.closed:
            raise self.error('the recording has been closed')
        while target:
            count = os.preadv(self._file.fileno(), [target], offset)
            if not count:
                raise self.error('the file is cut off')
            target = target[count:]
            offset = offset + count

    def rows(self, name: str) -> Callable[[int], np.ndarray]:
        """Return a function that reads the next `count` rows of an array."""
        dtype, shape = self.layouts[name]
        if name in self._column_major:
            return row_cursor(self.array(name))
        member = self._open(name)
        return lambda count: member.fill(np.empty((count, *shape[1:]), dtype))

    def array(self, name: str) -> np.ndarray:
        """Read a whole array."""
        dtype, shape = self.layouts[name]
        if name in self._column_major:
            return np.ascontiguousarray(self._open(name).fill(np.empty(shape[::-1], dtype)).T)
        return self._open(name).fill(np.empty(shape, dtype))

    def _open(self, name: str) -> _Member:
        member = _Member(self, self._entries[name])
        member.read(self._header_bytes[name])
        return member

    def _directory(self) -> list[zipfile.ZipInfo]:
        size = os.fstat(self._file.fileno()).st_size
        try:
            entries = zipfile.ZipFile(self._file).infolist()
        except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError) as error:
            if os.pread(self._file.fileno(), 2, 0) == b'PK':
                raise self.error(f'the state log is cut off or damaged ({error})') from error
            raise self.error('not a state log, which is a zip of NumPy arrays') from error
        if len(entries) > MAX_MEMBERS:
            raise self.error(f'it has more than {MAX_MEMBERS} members')
        if sum(entry.compress_size for entry in entries) > size or not all(
            0 <= entry.header_offset < size for entry in entries
        ):
            raise self.error('the state log is damaged: its members do not fit in the file')
        inflated = sum(entry.file_size for entry in entries)
        if inflated > max(MAX_INFLATED_BYTES, MAX_INFLATION * size):
            raise self.error(
                f'it would inflate to {inflated >> 20} MiB, over the limit of '
                f'{MAX_INFLATED_BYTES >> 20} MiB or {MAX_INFLATION} times its size'
            )
        return entries

    def _add(self, entry: zipfile.ZipInfo) -> None:
        name = _unescape(entry.filename.removesuffix('.npy'))
        member = _Member(self, entry)
        try:
            old = npy.read_magic(member) == (1, 0)
            with warnings.catch_warnings():
                warnings.simplefilter('ignore')
                read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
                shape, column_major, dtype = read_header(member)
        except FormatError:
            raise
        except (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError) as error:
            raise self.error(f'{entry.filename} is not a NumPy array') from error
        if dtype.hasobject:
            raise self.error(f'{entry.filename} holds pickled objects, which are never loaded')
        layout = ArrayLayout(dtype, tuple(map(int, shape)))
        if min(shape, default=0) < 0 or layout.nbytes != member.left or dtype.shape:
            raise self.error(f'{entry.filename} is damaged: its size does not match its shape')
        if len(shape) > 32 or math.prod(max(size, 1) for size in shape[1:]) > MAX_FRAME_VALUES:
            raise self.error(f'{entry.filename} has over {MAX_FRAME_VALUES} values in a frame')
        self.layouts[name] = layout
        self._entries[name] = entry
        self._header_bytes[name] = entry.file_size - member.left
        if column_major:
            self._column_major.add(name)


class _Member:
    """The bytes of one member, checked against its CRC when the last of them is read."""

    def __init__(self, reader: NpzReader, entry: zipfile.ZipInfo) -> None:
        self._reader = reader
        self._entry = entry
        deflated = entry.compress_type == zipfile.ZIP_DEFLATED
        if entry.flag_bits & 1 or not (deflated or entry.compress_type == zipfile.ZIP_STORED):
            raise self._error('is encrypted, or compressed in a way that NumPy does not use')
        header = bytearray(_LOCAL_HEADER.size)
        reader.pread(memoryview(header), entry.header_offset)
        magic, *lengths = _LOCAL_HEADER.unpack(header)
        if magic != b'PK\x03\x04' or not (deflated or entry.file_size == entry.compress_size):
            raise self._error('is damaged')
        self._offset = entry.header_offset + len(header) + sum(lengths)
        self._end = self._offset + entry.compress_size
        self._inflater = deflate.decompressobj(-15) if deflated else None
        self._crc = 0
        self.left = entry.file_size

    def _error(self, cause: str) -> FormatError:
        return self._reader.error(f'{self._entry.filename} {cause}')

    def read(self, size: int = 0, /) -> bytes:
        if size > min(self.left, _STEP_BYTES):
            raise self._error('is not a NumPy array')
        return self.fill(np.empty(size, np.uint8)).tobytes()

    def fill(self, array: np.ndarray) -> np.ndarray:
        target = array_bytes(array).data
        for start in range(0, len(target), _STEP_BYTES):
            # In steps, so that the CRC is taken while the bytes are still in the cache.
            step = target[start : start + _STEP_BYTES]
            if self._inflater is None:
                self._reader.pread(step, self._offset)
                self._offset += len(step)
            else:
                self._inflate(self._inflater, step)
            self._crc = deflate.crc32(step, self._crc)
        self.left -= len(target)
        if not self.left and self._crc != self._entry.CRC:
            raise self._error('is damaged: its checksum is wrong')
        return array

    def _inflate(self, inflater: Any, target: memoryview) -> None:
        while target:
            packed = inflater.unconsumed_tail
            if not packed:
                packed = bytearray(min(max(len(target), 512), self._end - self._offset))
                self._reader.pread(memoryview(packed), self._offset)
                self._offset += len(packed)
            try:
                data = inflater.decompress(packed, len(target))
            except deflate.error as error:
                raise self._error(f'is damaged ({error})') from error
            if not data and (inflater.eof or not packed):
                raise self._error('is damaged: it ends early')
            target[: len(data)] = data
            target = target[len(data) :]
