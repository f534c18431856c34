"""Which old frame each frame of a trimmed or resampled recording holds."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from skelarm_recording.conversion.options import Cut
from skelarm_recording.model.errors import FormatError, ParameterError
from skelarm_recording.model.recording import Recording

MAX_FRAMES = 10**9
#: Times this close are one instant: a grid is rounded to nanoseconds, and a float rounds again.
SLACK = 2e-9


class Timeline:
    """The frames that a `Cut` makes of a recording's.

    Attributes
    ----------
    length
        The number of new frames.
    shift_ns
        The old time of the first new frame.
    """

    def __init__(self, recording: Recording, cut: Cut) -> None:
        times, numbers = recording.times, recording.frame_numbers
        if not len(times):
            raise ParameterError(f'{recording.path} has no frames to trim or resample')
        if not (np.isfinite(times).all() and (np.diff(times) >= 0).all()):
            raise FormatError(
                f'{recording.path}: its time does not always rise, so it cannot be trimmed '
                'or resampled'
            )
        self.rate = cut.rate
        # Times since 1970 are coarser than a nanosecond.
        self._slack = max(SLACK, 2 * float(np.spacing(np.abs(times).max())))
        elapsed = times - times[0]
        self._first = int(np.searchsorted(elapsed, cut.start - self._slack))
        end = int(np.searchsorted(elapsed, cut.end + self._slack, 'right'))
        if self._first >= end:
            raise cut.past_the_end(recording.path, elapsed[-1])
        self.shift_ns = round(float(times[self._first]) * 1e9)
        self._times = times[self._first : end] - times[self._first]
        if times[self._first]:
            self._times = np.round(self._times, 9)
        self.length, self.duration = len(self._times), float(self._times[-1])
        if self.rate:
            self.length = math.floor((self._times[-1] + self._slack) * self.rate) + 1
        if self.length > MAX_FRAMES:
            raise ParameterError(
                f'--rate {self.rate:g} would make {self.length} frames of {recording.path}'
            )
        self._numbers = np.maximum.accumulate(numbers)[self._first : end]
        self._lowest = self._numbers[0] if self._first else -math.inf
        self._highest = self._numbers[-1] if end < len(times) else math.inf

    def rows_and_times(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the old row and the new time of new frames."""
        if not self.rate:
            return frames + self._first, self._times[frames]
        times = frames / self.rate
        rows = np.searchsorted(self._times, times + self._slack, 'right') - 1
        return rows + self._first, times

    def frames_before_row(self, row: int) -> int:
        """Return how many new frames hold old rows before this one."""
        low, high = 0, self.length
        while low < high:
            middle = (low + high) // 2
            if self.rows_and_times(np.array([middle]))[0][0] < row:
                low = middle + 1
            else:
                high = middle
        return low

    def holds(self, numbers: Any) -> Any:
        """Tell whether old frame numbers lie in the window."""
        return (numbers >= self._lowest) & (numbers <= self._highest)

    def precedes(self, number: int) -> bool:
        """Return whether an old frame number lies before the window."""
        return number < self._lowest

    def renumber(self, numbers: Any) -> Any:
        """Return the first new frame at or after each old one."""
        rows = np.minimum(np.searchsorted(self._numbers, numbers), len(self._numbers) - 1)
        if not self.rate:
            return rows
        return np.ceil((self._times[rows] - self._slack) * self.rate).astype(np.int64)
