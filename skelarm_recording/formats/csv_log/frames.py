"""The numbers of a CSV log, kept in a temporary file."""

from __future__ import annotations

import array
import math
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.csv_log.channels import ChannelColumns
from skelarm_recording.recording.frames import BLOCK_BYTES, FrameBlock, Frames


class SpooledFrames(Frames):
    """Rows of time and numbers, in an unnamed temporary file."""

    def __init__(self, columns: int) -> None:
        self._width = 1 + columns
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self.close = weakref.finalize(self, self._file.close)
        self._channels: dict[str, ChannelColumns] = {}
        self.length = 0
        self.filled = np.zeros(columns, bool)

    def fill(self, rows: Iterable[tuple[Decimal, list[float]]]) -> Decimal:
        """Store the rows, and return the time of the first."""
        first = None
        pending = array.array('d')
        for time, values in rows:
            first = time if first is None else first
            pending.append(float(time - first))
            pending.fromlist(values)
            if len(pending) > BLOCK_BYTES // 8:
                self._store(pending)
                pending = array.array('d')
        if first is None:
            raise FormatError('no row has a time')
        self._store(pending)
        return first

    def _store(self, pending: array.array) -> None:
        rows = np.array(pending).reshape(-1, self._width)
        self.filled |= ~np.isnan(rows[:, 1:]).all(axis=0)
        self.length += len(rows)
        self._file.write(pending)
        self._file.flush()

    def sort(self) -> tuple[float, np.ndarray]:
        """Sort the rows by time, from 0. Return the earliest time, and each row's frame."""
        rows = np.memmap(self._file, np.float64, 'r+', shape=(self.length, self._width))
        order = np.argsort(rows[:, 0], kind='stable')
        earliest = float(rows[order[0], 0])
        moved = np.flatnonzero(order != np.arange(self.length))
        for column in rows.T:
            column[moved] = column[order[moved]]
        rows[:, 0] -= earliest
        rows.flush()
        return earliest, np.argsort(order)

    def describe(self, channels: dict[str, ChannelColumns]) -> None:
        """Say which columns make which channel."""
        self._channels = channels
        self.shapes = {name: channel.shape for name, channel in channels.items()}
        self.meta = {name: channel.meta for name, channel in channels.items() if channel.meta}

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        row_bytes = 8 * self._width
        step = max(1, BLOCK_BYTES // row_bytes)
        for first in range(0, self.length, step):
            data = os.pread(self._file.fileno(), step * row_bytes, first * row_bytes)
            rows = np.frombuffer(data).reshape(-1, self._width)
            channels = {name: _gather(rows[:, 1:], self._channels[name]) for name in names}
            yield FrameBlock(np.arange(first, first + len(rows)), rows[:, 0].copy(), channels)


def _gather(rows: np.ndarray, channel: ChannelColumns) -> np.ndarray:
    values = rows[:, [index or 0 for index in channel.columns]] * channel.scales
    values[:, [index is None for index in channel.columns]] = math.nan
    return values.reshape(len(rows), *channel.shape)
