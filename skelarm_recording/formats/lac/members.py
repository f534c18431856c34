"""Access to the members of an archive by name, wherever they lie."""

from __future__ import annotations

import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.formats.lac.arrays import load_array
from skelarm_recording.formats.lac.blocks import HEAD
from skelarm_recording.formats.lac.damage import DamageReport
from skelarm_recording.formats.lac.index import (
    END_BYTES,
    INDEX_WIDTH,
    KEY,
    LENGTH,
    MAX_TAIL_BYTES,
    NUMBERED,
    OFFSET,
    ROWS,
    End,
    IndexRow,
    find_ends,
    index_row_of,
    key_of,
    sorted_index,
)
from skelarm_recording.formats.lac.labels import appended_labels
from skelarm_recording.formats.lac.manifest import GRID, INDEX, LABELS
from skelarm_recording.formats.lac.packing import unpack_entry
from skelarm_recording.messages.buffers import MAX_MEMBER_BYTES, Buffer


class OpenFile:
    """A file that threads read at any offset, and that closes when nothing refers to it."""

    _descriptor = -1

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)

    @property
    def size(self) -> int:
        """The present size."""
        return os.fstat(self._descriptor).st_size

    def read(self, offset: int, length: int) -> bytes:
        """Return up to `length` bytes."""
        if self._descriptor < 0:
            raise ParameterError('the recording is closed')
        if offset < 0 or not 0 <= length <= 2 * MAX_MEMBER_BYTES:
            raise FormatError('it is damaged (its place is out of range)')
        return os.pread(self._descriptor, length, offset)

    def close(self) -> None:
        """Close the file, if it is open."""
        descriptor = self._descriptor
        self._descriptor = -1
        if descriptor >= 0:
            os.close(descriptor)

    __del__ = close


class ContinuedFile(OpenFile):
    """A file whose first `size` bytes are a hole, as they lie in an earlier one."""

    def __init__(self, path: Path, earlier: OpenFile, size: int) -> None:
        super().__init__(path)
        self._earlier = earlier
        self._earlier_size = size

    def read(self, offset: int, length: int) -> bytes:
        if offset < self._earlier_size:
            return self._earlier.read(offset, length)
        return super().read(offset, length)


class ArchiveMembers(ABC):
    """The tar members of an archive, by name. Reading a damaged one raises FormatError."""

    #: ``cut off`` or ``damaged`` if opening the archive showed that, or else empty.
    problem = ''
    #: The name of the table, if any, whose end is missing.
    cut_short = ''

    @abstractmethod
    def __contains__(self, name: str) -> bool: ...

    @abstractmethod
    def read(self, name: str) -> Buffer:
        """Return the content of a member."""

    @abstractmethod
    def numbered(self, folder: str, report: DamageReport) -> list[IndexRow]:
        """Return the blocks in a folder of numbered members, in order."""

    @abstractmethod
    def content(self, block: IndexRow) -> Buffer:
        """Return the content of a block that `numbered` returned."""

    @abstractmethod
    def close(self) -> None:
        """Release the files."""


class ListedMembers(ArchiveMembers):
    """Members whose names and sizes are known, and that can be read in part."""

    sizes: dict[str, int]

    def __contains__(self, name: str) -> bool:
        return name in self.sizes

    @abstractmethod
    def read_part(self, name: str, start: int, length: int) -> bytes:
        """Return up to `length` bytes of a member."""

    def read(self, name: str) -> bytes:
        if name not in self.sizes:
            raise FormatError('it is missing')
        if self.sizes[name] > MAX_MEMBER_BYTES:
            raise FormatError(f'it is over the limit of {MAX_MEMBER_BYTES >> 20} MiB')
        return self.read_part(name, 0, self.sizes[name])

    @functools.cached_property
    def _numbered_names(self) -> list[str]:
        return sorted(filter(NUMBERED.fullmatch, self.sizes), key=lambda name: (len(name), name))

    def numbered(self, folder: str, report: DamageReport) -> list[IndexRow]:
        blocks = []
        for place, name in enumerate(self._numbered_names):
            if name.startswith(f'{folder}/'):
                with report.skipping(name):
                    block = IndexRow(0, 0, 0)
                    if folder != GRID:
                        block = index_row_of(name, self.read_part(name, 0, HEAD.size))
                    blocks.append(block._replace(offset=place))
        return blocks

    def content(self, block: IndexRow) -> Buffer:
        return self.read(self._numbered_names[block.offset])


class FolderMembers(ListedMembers):
    """An unpacked archive. Links are not followed, so no name leads out of the folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.sizes = dict(self._walk(str(folder), '', 0))

    def _walk(self, path: str, prefix: str, depth: int) -> Iterable[tuple[str, int]]:
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            if entry.is_file(follow_symlinks=False):
                yield prefix + entry.name, entry.stat().st_size
            elif entry.is_dir(follow_symlinks=False) and depth < 4:
                yield from self._walk(entry.path, f'{prefix}{entry.name}/', depth + 1)

    def read_part(self, name: str, start: int, length: int) -> bytes:
        with open(self._folder / name, 'rb') as file:
            file.seek(start)
            return file.read(length)

    def close(self) -> None:
        pass


class IndexedMembers(ArchiveMembers):
    """An archive of ours, finished or not, in which any block or entry is read by itself."""

    #: The last sound end of a finished archive.
    end: End | None = None

    def __init__(self, archive: OpenFile, index: np.ndarray, rows: OpenFile | None = None):
        self._archive = archive
        self._rows = rows
        self.index = index
        self._keys = np.ascontiguousarray(index[:, KEY])

    @classmethod
    def of_unfinished(cls, archive: OpenFile, rows: Path, index: np.ndarray) -> IndexedMembers:
        """Open an archive in the making, and the file in which its tables' rows wait."""
        return cls(archive, sorted_index(index), OpenFile(rows))

    @classmethod
    def of_file(
        cls, path: Path, opener: Callable[[Path], OpenFile] = OpenFile
    ) -> IndexedMembers | None:
        """Open an archive, or return None unless it ends in a sound index."""
        file = opener(path)
        end = _last_end(file, END_BYTES) or _last_end(file, MAX_TAIL_BYTES)
        if end is None or end.index_offset + end.index_length > end.start:
            return None
        try:
            name, content = unpack_entry(file.read(end.index_offset, end.index_length))
            index = load_array(content)
        except FormatError:
            return None
        if name != INDEX or index.dtype != '<i8' or index.shape[1:] != (INDEX_WIDTH,):
            return None
        if (index[:, OFFSET : ROWS + 1] < 0).any() or (index[:, LENGTH] > file.size).any():
            return None
        # No count of rows can exceed what deflate could pack into its bytes.
        if (index[:, ROWS] // 1100 > index[:, LENGTH]).any():
            return None
        members = cls(file, index)
        members.end = end
        return members

    def _tail(self) -> bytes:
        """Return the last of what was appended after the index."""
        if self.end is None:
            return b''
        first = max(self.end.index_offset + self.end.index_length, self.end.start - MAX_TAIL_BYTES)
        return self._archive.read(first, self.end.start - first)

    def __contains__(self, name: str) -> bool:
        return bool(self._tail()) if name == LABELS else len(self.rows(name)) > 0

    def rows(self, name: str) -> np.ndarray:
        """Return the rows of the index that belong to a member."""
        key = key_of(name)
        return self.index[self._keys.searchsorted(key) : self._keys.searchsorted(key, 'right')]

    def index_rows(self, name: str) -> list[IndexRow]:
        """Return the same as `rows`, as records."""
        return list(map(IndexRow._make, self.rows(name).tolist()))

    def numbered(self, folder: str, report: DamageReport) -> list[IndexRow]:
        return self.index_rows(folder)

    def content(self, block: IndexRow) -> Buffer:
        return unpack_entry(self.packed(block))[1]

    def packed(self, index_row: IndexRow) -> bytes:
        """Return the gzip members that a row of the index locates."""
        if index_row.offset < 0 and self._rows:
            return self._rows.read(-index_row.offset, index_row.length)
        return self._archive.read(index_row.offset, index_row.length)

    def read(self, name: str) -> Buffer:
        if name == LABELS and (labels := appended_labels(self._tail())) is not None:
            return labels
        index_rows = self.index_rows(name)
        if not index_rows:
            raise FormatError('it is missing')
        found, content = unpack_entry(self.packed(index_rows[-1]))
        if found != name:
            raise FormatError(f'the index leads to {found} instead')
        return content

    def close(self) -> None:
        self._archive.close()
        if self._rows:
            self._rows.close()


def _last_end(file: OpenFile, within_bytes: int) -> End | None:
    first = max(file.size - within_bytes, 0)
    return next(find_ends(file.read(first, within_bytes), first), None)
