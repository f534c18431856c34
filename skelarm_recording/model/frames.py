"""The frame table: numeric channels on one time axis."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

BLOCK_BYTES = 4 << 20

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

    def unchecked(self) -> Frames:
        """Return frames whose length is known unread, and whose damage is an error when met."""
        return self

    def block_rows(self, names: Sequence[str]) -> int:
        """Return how many frames of these channels fill a block."""
        width = 2 + sum(math.prod(self.shapes[name]) for name in names)
        return max(1, BLOCK_BYTES // (8 * width))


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
