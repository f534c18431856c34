"""The CSV tables of an archive of ours, read a block of rows at a time."""

from __future__ import annotations

import bisect
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac.cells import from_cell, header_row, split_rows, whole_rows_end
from skelarm_recording.formats.lac.damage import DamageReport
from skelarm_recording.formats.lac.index import IndexRow
from skelarm_recording.formats.lac.manifest import TableSpec
from skelarm_recording.formats.lac.members import ArchiveMembers, IndexedMembers, ListedMembers
from skelarm_recording.formats.lac.packing import decompress
from skelarm_recording.messages.buffers import MAX_MEMBER_BYTES
from skelarm_recording.recording.streams import Table

_BLOCK_BYTES = 1 << 18
_FIRST_CELL = re.compile(rb'^-?\d{1,18}(?=,|$)', re.MULTILINE)


class StoredTable(Table):
    """A table that the manifest describes. A damaged block is left out, with a warning."""

    def __init__(self, members: ArchiveMembers, spec: TableSpec, report: DamageReport) -> None:
        self.columns = spec.columns
        self.spec = spec
        self.members = members
        self.report = report
        self._cached: tuple[int, list[list[str]]] = (-1, [])

    @functools.cached_property
    def index_rows(self) -> list[IndexRow]:
        """The blocks of rows, in order."""
        if isinstance(self.members, IndexedMembers):
            return self.members.index_rows(self.spec.member)
        found = []
        with self.report.skipping(self.spec.member):
            for index_row in self._find_blocks():
                found.append(index_row)
        return found

    def _find_blocks(self) -> Iterator[IndexRow]:
        assert isinstance(self.members, ListedMembers)
        offset = len(header_row(self.columns))
        length = _BLOCK_BYTES
        while content := self.members.read_part(self.spec.member, offset, length):
            end = whole_rows_end(content)
            if end:
                rows = split_rows(content[:end])
                times = self.receive_times(rows)
                yield IndexRow(0, offset, end, end, len(rows), min(times), max(times))
                offset += end
                length = _BLOCK_BYTES
            elif len(content) < length or length >= MAX_MEMBER_BYTES:
                raise FormatError('its last row has no end')
            else:
                length *= 4

    @functools.cached_property
    def _starts(self) -> list[int]:
        return [0, *itertools.accumulate(index_row.rows for index_row in self.index_rows)]

    def __len__(self) -> int:
        return self._starts[-1]

    def _content(self, index_row: IndexRow) -> bytes:
        if isinstance(self.members, ListedMembers):
            return self.members.read_part(self.spec.member, index_row.offset, index_row.length)
        assert isinstance(self.members, IndexedMembers)
        return decompress(self.members.packed(index_row))

    def _cells(self, index_row: IndexRow) -> list[list[str]]:
        rows = split_rows(self._content(index_row))
        if len(rows) != index_row.rows:
            raise FormatError(f'a block has {len(rows)} rows, not {index_row.rows}')
        return rows

    def block_cells(self, index_row: IndexRow) -> list[list[str]]:
        """Return the cells of a block's rows, or none if it is damaged."""
        with self.report.skipping(self.spec.member):
            return self._cells(index_row)
        return []

    def cells(self, index: int) -> list[str]:
        """Return the cells of one row. FormatError if it is damaged."""
        number = bisect.bisect_right(self._starts, index) - 1
        cached, rows = self._cached
        if cached != number:
            with self.report.naming(self.spec.member):
                rows = self._cells(self.index_rows[number])
            self._cached = number, rows
        return rows[index - self._starts[number]]

    def receive_times(self, rows: Sequence[Sequence[str]]) -> list[int]:
        """Return the receive times of rows that are messages, or else ``[0]``."""
        return [0]

    def row(self, index: int) -> list[Any]:
        """Return the values of one row. FormatError if it is damaged."""
        cells = self.cells(index)
        with self.report.naming(self.spec.member):
            return self.parse(cells)

    def integers(self, column: str) -> np.ndarray:
        """Return a column of whole numbers. FormatError if any of it is damaged."""
        place = self.columns.index(column)
        values = []
        with self.report.naming(self.spec.member):
            for index_row in self.index_rows:
                # Finding a frame's image needs this column alone, so spare it the parser.
                found = _FIRST_CELL.findall(self._content(index_row)) if place == 0 else []
                try:
                    if len(found) != index_row.rows:
                        found = [cells[place] for cells in self._cells(index_row)]
                    values.append(np.array(list(map(int, found)), np.int64))
                except (IndexError, ValueError, OverflowError) as error:
                    raise FormatError(f'its column {column} is malformed ({error})') from error
        return np.concatenate([np.empty(0, np.int64), *values])

    def parse(self, cells: Sequence[str]) -> list[Any]:
        """Return the values of a row's cells."""
        width = len(self.columns)
        return [*map(from_cell, cells[:width]), *[None] * (width - len(cells))]

    def rows(self) -> Iterator[Sequence[Any]]:
        for index_row in self.index_rows:
            for cells in self.block_cells(index_row):
                try:
                    row = self.parse(cells)
                except FormatError as error:
                    self.report.left_out(self.spec.member, error)
                else:
                    yield row
