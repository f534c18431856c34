"""The grid of an archive of ours, read a block at a time."""

from __future__ import annotations

import bisect
import contextlib
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac.damage import DamageReport
from skelarm_recording.formats.lac.grid_blocks import GridBlock, block_columns, load_grid_block
from skelarm_recording.formats.lac.index import IndexRow
from skelarm_recording.formats.lac.manifest import GRID
from skelarm_recording.formats.lac.members import ArchiveMembers, IndexedMembers
from skelarm_recording.recording.frames import FrameBlock, Frames
from skelarm_recording.recording.grid_layout import GridLayout

_TIME_PLACE = np.array([1])


class StoredGrid(Frames):
    """Frames in ``.npy`` blocks. A damaged block is left out, with a warning.

    If `trusted`, the length is taken from the index unread, and damage is an error.
    """

    def __init__(
        self,
        members: ArchiveMembers,
        layout: GridLayout,
        report: DamageReport,
        trusted: bool = False,
    ) -> None:
        self.shapes = {name: channel.shape for name, channel in layout.channels.items()}
        self.meta = layout.meta
        self._members = members
        self._layout = layout
        self._report = report
        self._trusted = trusted

    @functools.cached_property
    def _index_rows(self) -> list[IndexRow]:
        return self._members.numbered(GRID, self._report)

    @functools.cached_property
    def _intact(self) -> tuple[list[IndexRow], int]:
        found = self._index_rows
        if self._trusted and isinstance(self._members, IndexedMembers):
            return found, sum(index_row.rows for index_row in found)
        sound = []
        length = 0
        for index_row in found:
            with self._report.skipping('the grid'):
                length += len(load_grid_block(self._members.content(index_row)))
                sound.append(index_row)
        return sound, length

    @property
    def length(self) -> int:  # type: ignore[override]
        """The number of frames."""
        return self._intact[1]

    def unchecked(self) -> Frames:
        return StoredGrid(self._members, self._layout, self._report, trusted=True)

    def read(self, names: Sequence[str]) -> FrameBlock:
        """Read once if no block is damaged, instead of first counting the sound ones."""
        if '_intact' not in vars(self) and isinstance(self._members, IndexedMembers):
            trusting = StoredGrid(self._members, self._layout, self._report, trusted=True)
            trusting._index_rows = self._index_rows
            with contextlib.suppress(FormatError, MemoryError):
                whole = Frames.read(trusting, names)
                self._intact = trusting._intact
                return whole
        return super().read(names)

    def window(self, start: float, end: float) -> Frames:
        """Find the blocks by bisection, or read them all if any is damaged or out of order."""
        index_rows = self._index_rows
        met: dict[int, np.ndarray] = {}

        def times(place: int) -> np.ndarray:
            if place not in met:
                met[place] = _times(self._members, index_rows[place])
            return met[place]

        places = range(len(index_rows))
        try:
            after = bisect.bisect_right(places, start, key=lambda place: times(place)[0])
            last = bisect.bisect_left(places, end, key=lambda place: times(place)[-1])
            # Both ends are looked at too, which shows most clocks that were set back.
            seen = np.concatenate([times(place) for place in sorted({0, places[-1], *met})])
        except (FormatError, IndexError):
            return super().window(start, end)
        if not (np.diff(seen) >= 0).all():
            return super().window(start, end)
        part = StoredGrid(self._members, self._layout, self._report, self._trusted)
        first, last = sorted((max(after - 1, 0), last))
        part._index_rows = index_rows[first : last + 1]
        return Frames.window(part, start, end)

    def _stored_blocks(self) -> Iterator[GridBlock]:
        for index_row in self._intact[0]:
            with self._report.naming('the grid'):
                block = load_grid_block(self._members.content(index_row))
                is_counted = self._trusted and isinstance(self._members, IndexedMembers)
                if is_counted and len(block) != index_row.rows:
                    raise FormatError(f'a block has {len(block)} frames, not {index_row.rows}')
            yield block

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        layout, places = self._layout.narrowed(names)
        wanted = self.block_rows(list(self.shapes))
        most = 2 * self.block_rows(names)
        parts: list[np.ndarray] = []
        count = 0
        for block in self._stored_blocks():
            for part in _cut(block, places, most):
                parts.append(part)
                count += len(part)
                if count >= wanted:
                    yield layout.split(layout.stack(parts), names)
                    parts = []
                    count = 0
        if count:
            yield layout.split(layout.stack(parts), names)


def _cut(block: GridBlock, places: np.ndarray, frames: int) -> Iterator[np.ndarray]:
    """Yield some columns of a block, at most that many frames at a time."""
    if len(block) <= frames:
        yield block_columns(block, places)
        return
    # Early blocks are narrow, and may be far larger once widened.
    rows = block_columns(block, np.arange(block.shape[1]))
    for first in range(0, len(rows), frames):
        yield block_columns(rows[first : first + frames], places)


def grid_duration(members: ArchiveMembers, first: IndexRow, last: IndexRow) -> float:
    """Return the seconds from the start of one block to the end of another."""
    return float(_times(members, last)[-1] - _times(members, first)[0])


def _times(members: ArchiveMembers, index_row: IndexRow) -> np.ndarray:
    return block_columns(load_grid_block(members.content(index_row)), _TIME_PLACE)[:, 0]
