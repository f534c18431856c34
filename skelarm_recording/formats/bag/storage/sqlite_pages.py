"""The rows of rosbag2's ``messages`` table, read from the pages of its file many at a time.

SQLite hands over one row at a time, which takes longer than all else in reading a topic. Only the
usual table is read here. Whatever is unusual or damaged raises, and is then left to SQLite.
The format is described at https://www.sqlite.org/fileformat.html, under "B-tree Pages".
"""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

#: What reading a table that is not as expected can raise.
PAGE_ERRORS = (ValueError, IndexError)
#: The offset of a message that goes on in other pages, or whose offset is not known.
SCATTERED = -1

_INTERIOR = 5
_LEAF = 13
_INTERIOR_HEAD_BYTES = 12
_LEAF_HEAD_BYTES = 8
_MAX_DEPTH = 20
#: A longer record than a page has room for, less this, goes on in other pages.
_LEAF_RESERVE = 35
#: The bytes of an integer of each serial type, or -1. The types 8 and 9 are the values 0 and 1.
_INTEGER_BYTES = np.array([-1, 1, 2, 3, 4, 6, 8, -1, 0, 0])
_ONE = 9
_FIRST_BLOB = 12


class Rows(NamedTuple):
    """The columns of some rows by rising id, and the size and file offset of each message."""

    times: np.ndarray
    topic_ids: np.ndarray
    ids: np.ndarray
    sizes: np.ndarray
    offsets: np.ndarray


class _Pages:
    """A file as pages, which are numbered from 1."""

    def __init__(self, path: Path) -> None:
        with path.open('rb') as file:
            self._mapped = mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.data = np.frombuffer(mapped, np.uint8)
        stated = int.from_bytes(mapped[16:18], 'big')
        self.size = stated if stated > 1 else 1 << 16
        self.usable_size = self.size - mapped[20]

    def release(self) -> None:
        """Let go of the pages that have been read, which count as the process's memory."""
        self._mapped.madvise(mmap.MADV_DONTNEED)

    def starts(self, numbers: np.ndarray) -> np.ndarray:
        """Return the offsets of pages. The first page is never one of a table."""
        _expect((numbers > 1) & (numbers <= len(self.data) // self.size))
        return (numbers - 1) * self.size

    def numbers(self, offsets: np.ndarray, kind: str) -> np.ndarray:
        """Return the number of a numpy type at each offset."""
        count = len(self.data) - np.dtype(kind).itemsize + 1
        return np.ndarray(count, kind, self.data, 0, (1,))[offsets].astype(np.int64)

    def cells(self, starts: np.ndarray, head_bytes: int) -> np.ndarray:
        """Return the offset of each cell of some pages."""
        counts = self.numbers(starts + 3, '>u2')
        _expect((counts > 0) & (counts < self.size // 4))
        page_starts = starts.repeat(counts)
        ranks = np.arange(len(page_starts)) - (counts.cumsum() - counts).repeat(counts)
        places = self.numbers(page_starts + head_bytes + 2 * ranks, '>u2')
        _expect((places > head_bytes) & (places < self.usable_size))
        return page_starts + places

    def varints(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the number of seven bits a byte at each offset, and where each ends."""
        values = np.zeros(len(offsets), np.int64)
        goes_on = np.ones(len(offsets), bool)
        for _ in range(8):
            byte = self.data[offsets]
            values = np.where(goes_on, values << 7 | byte & 127, values)
            offsets = offsets + goes_on
            goes_on &= byte > 127
            if not goes_on.any():
                return values, offsets
        raise ValueError('a number is negative, or too large')

    def integers(self, offsets: np.ndarray, types: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the integer of a serial type at each offset, and where each ends."""
        sizes = _INTEGER_BYTES[types]
        _expect(sizes >= 0)
        ends = offsets + sizes
        spare_bits = 64 - 8 * sizes
        values = self.numbers(ends - 8, '>i8') << spare_bits >> spare_bits
        return np.where(sizes, values, types == _ONE), ends


def table_rows(path: Path, root_page: int) -> Iterator[Rows]:
    """Yield the rows of a table of an id, a topic id, a time and a blob, in that order."""
    pages = _Pages(path)
    last_id = -1
    for leaves in _leaves(pages, np.array([root_page]), 0):
        rows = _rows(pages, leaves)
        pages.release()
        _expect(np.diff(rows.ids, prepend=last_id) > 0)
        last_id = rows.ids[-1]
        yield rows


def _leaves(pages: _Pages, numbers: np.ndarray, depth: int) -> Iterator[np.ndarray]:
    """Yield the numbers of the leaf pages at and below some pages of one level."""
    starts = pages.starts(numbers)
    if pages.data[starts[0]] == _LEAF:
        yield numbers
        return
    for start in starts[:, None]:
        _expect((pages.data[start] == _INTERIOR) & (depth < _MAX_DEPTH))
        pointers = np.append(pages.cells(start, _INTERIOR_HEAD_BYTES), start + 8)
        yield from _leaves(pages, pages.numbers(pointers, '>u4'), depth + 1)


def _rows(pages: _Pages, leaves: np.ndarray) -> Rows:
    starts = pages.starts(leaves)
    _expect(pages.data[starts] == _LEAF)
    cells = pages.cells(starts, _LEAF_HEAD_BYTES)
    record_sizes, at = pages.varints(cells)
    ids, records = pages.varints(at)
    # A record begins with the size of its head and the type of each column. The id's is NULL.
    head_sizes, id_types, topic_types, time_types = (pages.data[records + n] for n in range(4))
    blob_types, at = pages.varints(records + 4)
    _expect((at == records + head_sizes) & (id_types == 0))
    topic_ids, at = pages.integers(at, topic_types)
    times, offsets = pages.integers(at, time_types)
    sizes = records + record_sizes - offsets
    _expect((sizes >= 0) & (blob_types == _FIRST_BLOB + 2 * sizes))
    is_scattered = record_sizes > pages.usable_size - _LEAF_RESERVE
    _expect(is_scattered | (cells // pages.size == (offsets + sizes - 1) // pages.size))
    return Rows(times, topic_ids, ids, sizes, np.where(is_scattered, SCATTERED, offsets))


def _expect(conditions: np.ndarray) -> None:
    if not conditions.all():
        raise ValueError('a page is not as expected')
