"""The frame table: numeric channels on one time axis."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

BLOCK_BYTES = 4 << 20
#: The channels that joint topics merge into.
JOINT_CHANNELS = ('q', 'dq', 'tau', 'q_age')

#: The columns of a lac ``frames.csv`` after ``frame``, which are also channel names, with units.
STANDARD_CHANNELS = {
    **dict.fromkeys(('x', 'y', 'z'), 'm'),
    **dict.fromkeys(('roll', 'pitch', 'yaw'), 'rad'),
    **dict.fromkeys(('accel_x', 'accel_y', 'accel_z'), 'm/s^2'),
    **dict.fromkeys(('gyro_x', 'gyro_y', 'gyro_z'), 'rad/s'),
    'mission_time': 's',
    'power': 'Wh',
    'linear_speed': 'm/s',
    'angular_speed': 'rad/s',
    'cover_angle': 'rad',
}


class FrameBlock(NamedTuple):
    """Consecutive frames: their numbers, times in seconds, and values by channel."""

    numbers: np.ndarray
    times: np.ndarray
    channels: dict[str, np.ndarray]

    def take(self, rows: Any) -> FrameBlock:
        """Return the frames that a slice or an array of indexes picks."""
        channels = {name: values[rows] for name, values in self.channels.items()}
        return FrameBlock(self.numbers[rows], self.times[rows], channels)


class Frames(ABC):
    """Channels that a file or an array supplies.

    Attributes
    ----------
    length
        The number of frames.
    shapes
        The shape of one frame's value, by channel and in channel order.
    meta
        ``unit``, ``label``, ``columns`` and the like, by channel.
    """

    length: int
    shapes: dict[str, tuple[int, ...]]
    meta: dict[str, dict[str, Any]]

    @abstractmethod
    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        """Yield all frames of the named channels, a few megabytes at a time."""

    def read(self, names: Sequence[str]) -> FrameBlock:
        """Return all frames of the named channels as new arrays."""
        whole = FrameBlock(
            np.empty(self.length, np.int64),
            np.empty(self.length),
            {name: np.empty((self.length, *self.shapes[name])) for name in names},
        )
        row = 0
        for block in self.blocks(names):
            rows = slice(row, row + len(block.times))
            whole.numbers[rows] = block.numbers
            whole.times[rows] = block.times
            for name in names:
                whole.channels[name][rows] = block.channels[name]
            row = rows.stop
        return whole

    def window(self, start: float, end: float) -> Frames:
        """Return a view from the last frame at or before `start` to the first at or after `end`.

        Both are in seconds, and may lie beyond the ends. Frames keep their numbers and times.
        If the times are out of order, the view also has whatever is stored between its frames.
        """
        before = []
        after = []
        inside = []
        row = 0
        for block in self.blocks(()):
            known = np.flatnonzero(np.isfinite(block.times))
            times = block.times[known]
            rows = row + known
            if (early := times <= start).any():
                before.append((time := times[early].max(), rows[times == time][-1]))
            if (late := times >= end).any():
                after.append((time := times[late].min(), rows[times == time][0]))
            if (between := ~(early | late)).any():
                inside += rows[between][[0, -1]].tolist()
            row += len(block.times)
        inside += [int(edge) for _, edge in sorted(before)[-1:] + sorted(after)[:1]]
        return FrameRange(self, min(inside, default=0), max(inside, default=-1) + 1)

    def unchecked(self) -> Frames:
        """Return frames that are not checked in advance: damage is an error when it is read."""
        return self

    def block_rows(self, names: Sequence[str]) -> int:
        """Return how many frames of these channels fill a block."""
        width = 2 + sum(math.prod(self.shapes[name]) for name in names)
        return max(1, BLOCK_BYTES // (8 * width))


class FrameRange(Frames):
    """A view of the rows from `first` up to, but not including, `end`."""

    def __init__(self, source: Frames, first: int, end: int) -> None:
        self._source = source
        self._first = first
        self.length = end - first
        self.shapes = source.shapes
        self.meta = source.meta

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        row = 0
        end = self._first + self.length
        for block in self._source.blocks(names):
            part = block.take(slice(max(self._first - row, 0), end - row))
            if len(part.times):
                yield part
            row += len(block.times)
            if row >= end:
                return


class ArrayFrames(Frames):
    """Frames held in memory."""

    def __init__(
        self,
        times: Any = (),
        channels: Mapping[str, np.ndarray] | None = None,
        meta: Mapping[str, dict[str, Any]] | None = None,
        numbers: Any = None,
    ) -> None:
        self._times = np.asarray(times, np.float64)
        self._channels = dict(channels or {})
        self.length = len(self._times)
        self._numbers = (
            np.arange(self.length) if numbers is None else np.asarray(numbers, np.int64)
        )
        self.shapes = {name: values.shape[1:] for name, values in self._channels.items()}
        self.meta = dict(meta or {})

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        step = self.block_rows(names)
        for first in range(0, self.length, step):
            rows = slice(first, first + step)
            yield FrameBlock(
                self._numbers[rows],
                self._times[rows],
                {name: self._channels[name][rows] for name in names},
            )

    def read(self, names: Sequence[str]) -> FrameBlock:
        channels = {name: np.array(self._channels[name]) for name in names}
        return FrameBlock(self._numbers.copy(), self._times.copy(), channels)


def flat_names(name: str, shape: tuple[int, ...], meta: Mapping[str, Any]) -> list[str]:
    """Name each number of a channel: ``speed``, ``q.elbow``, ``jacobian.0.1``."""
    columns = meta.get('columns')
    if (
        len(shape) == 1
        and isinstance(columns, list)
        and len(set(map(str, columns))) == len(columns) == shape[0]
    ):
        return [f'{name}.{column}' for column in columns]
    return ['.'.join([name, *map(str, index)]) for index in np.ndindex(*shape)]
