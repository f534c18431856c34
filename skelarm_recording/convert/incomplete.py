"""The column that marks a flat table as coming from an incomplete recording."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skelarm_recording.formats.registry import INCOMPLETE_COLUMN
from skelarm_recording.recording.frames import FrameBlock, Frames
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Table


def mark_incomplete(recording: Recording) -> None:
    """Give a recording's frames and tables a column of ones, unless they have it."""
    if INCOMPLETE_COLUMN not in recording.grid.shapes:
        recording.grid = _MarkedFrames(recording.grid)
    for name, table in recording.tables.items():
        if INCOMPLETE_COLUMN not in table.columns:
            recording.tables[name] = _MarkedTable(table)


class _MarkedFrames(Frames):
    def __init__(self, source: Frames) -> None:
        self._source = source
        self.length = source.length
        self.shapes = {**source.shapes, INCOMPLETE_COLUMN: ()}
        self.meta = source.meta

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        for block in self._source.blocks([name for name in names if name != INCOMPLETE_COLUMN]):
            channels = {**block.channels, INCOMPLETE_COLUMN: np.ones(len(block.times))}
            yield block._replace(channels={name: channels[name] for name in names})


class _MarkedTable(Table):
    def __init__(self, source: Table) -> None:
        self._source = source
        self.columns = [*source.columns, INCOMPLETE_COLUMN]

    def __len__(self) -> int:
        return len(self._source)

    def rows(self) -> Iterator[Sequence[Any]]:
        return ([*row, 1] for row in self._source.rows())
