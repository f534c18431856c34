"""The CSV tables of an archive of ours, read a run of rows at a time."""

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

_RUN_BYTES = 1 << 18
_FIRST_CELL = re.compile(rb'^-?\d{1,18}(?=,|$)', re.MULTILINE)


class StoredTable(Table):
    """A table that the manifest describes. A damaged run is left out, with a warning."""

    def __init__(self, members: ArchiveMembers, spec: TableSpec, report: DamageReport) -> None:
        self.columns = spec.columns
        self.spec = spec
        self.members = members
        self.report = report
        self._cached: tuple[int, list[list[str]]] = (-1, [])

    @functools.cached_property
    def runs(self) -> list[IndexRow]:
        """The runs of rows, in order."""
        if isinstance(self.members, IndexedMembers):
            return self.members.pieces(self.spec.member)
        runs = []
        with self.report.skipping(self.spec.member):
            for run in self._find_runs():
                runs.append(run)
        return runs

    def _find_runs(self) -> Iterator[IndexRow]:
        assert isinstance(self.members, ListedMembers)
        offset = len(header_row(self.columns))
        length = _RUN_BYTES
        while content := self.members.read_part(self.spec.member, offset, length):
            end = whole_rows_end(content)
            if end:
                rows = split_rows(content[:end])
                times = self.receive_times(rows)
                yield IndexRow(0, offset, end, end, len(rows), min(times), max(times))
                offset = offset + end
                length = _RUN_BYTES
            elif len(content) < length or length >= MAX_MEMBER_BYTES:
                raise FormatError('its last row has no end')
            else:
                length *= 4

    @functools.cached_property
    def _starts(self) -> list[int]:
        return [0, *itertools.accumulate(run.rows for run in self.runs)]

    def __len__(self) -> int:
        return self._starts[-1]

    def _content(self, run: IndexRow) -> bytes:
        if isinstance(self.members, ListedMembers):
            return self.members.read_part(self.spec.member, run.offset, run.length)
        assert isinstance(self.members, IndexedMembers)
        return decompress(self.members.packed(run))

    def _cells(self, run: IndexRow) -> list[list[str]]:
        rows = split_rows(self._content(run))
        if len(rows) != run.rows:
            raise FormatError(f'a run has {len(rows)} rows, not {run.rows}')
        return rows

    def run_cells(self, run: IndexRow) -> list[list[str]]:
        """Return the cells of a run's rows, or none if it is damaged."""
        with self.report.skipping(self.spec.member):
            return self._cells(run)
        return []

    def cells(self, index: int) -> list[str]:
        """Return the cells of one row. FormatError if it is damaged."""
        number = bisect.bisect_right(self._starts, index) - 1
        cached, rows = self._cached
        if cached != number:
            with self.report.naming(self.spec.member):
                rows = self._cells(self.runs[number])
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
            for run in self.runs:
                # Finding a frame's image needs this column alone, so spare it the parser.
                found = _FIRST_CELL.findall(self._content(run)) if place == 0 else []
                try:
                    if len(found) != run.rows:
                        found = [cells[place] for cells in self._cells(run)]
                    values.append(np.array(list(map(int, found)), np.int64))
                except (IndexError, ValueError, OverflowError) as error:
                    raise FormatError(f'its column {column} is malformed ({error})') from error
        return np.concatenate([np.empty(0, np.int64), *values])

    def parse(self, cells: Sequence[str]) -> list[Any]:
        """Return the values of a row's cells."""
        width = len(self.columns)
        return [*map(from_cell, cells[:width]), *[None] * (width - len(cells))]

    def rows(self) -> Iterator[Sequence[Any]]:
        for run in self.runs:
            for cells in self.run_cells(run):
                try:
                    row = self.parse(cells)
                except FormatError as error:
                    self.report.left_out(self.spec.member, error)
                else:
                    yield row
