"""Which old frame each frame of a trimmed or resampled recording holds."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.latest import SAME_TIME_S
from skelarm_recording.recording.recording import Recording
from skelarm_recording.sampling.trim import Trim

MAX_FRAMES = 10**9


class FrameMap:
    """Maps a recording's frames to those of a window at a rate.

    Attributes
    ----------
    trim
        The window.
    rows
        The old rows in the window.
    length, duration
        The number of new frames, and the seconds that the window's old frames span.
    shift_ns
        The old time of the first new frame, or of the window's start if it has none.
    """

    def __init__(self, recording: Recording, trim: Trim, rate: float) -> None:
        self.trim = trim
        self.rate = rate
        self.duration = 0.0
        self._grid = recording.grid
        self._lowest: float = -math.inf
        self._highest: float = math.inf
        self._origin = max(trim.first_ns - recording.start_ns, 0) / NS_PER_S
        self._tolerance = SAME_TIME_S
        self.rows = self._find_rows(recording)
        self.shift_ns = round(self._origin * 1e9)
        self.length = len(self.rows)
        if self.rate and self.length:
            # As in the recorder, the grid ends with the frame that holds the last values.
            self.length = math.ceil((round(self.duration, 9) - self._tolerance) * self.rate) + 1
        if self.length > MAX_FRAMES:
            raise ParameterError(
                f'--rate {self.rate:g} would make {self.length} frames of {recording.path}'
            )

    def _find_rows(self, recording: Recording) -> range:
        start = (self.trim.first_ns - recording.start_ns) / NS_PER_S
        stop = (self.trim.last_ns - recording.start_ns) / NS_PER_S
        first = None
        end = 0
        row = 0
        latest = -math.inf
        for numbers, times, _ in (block for block in self._grid.blocks(()) if len(block.times)):
            if not (np.isfinite(times).all() and (np.diff(times, prepend=latest) >= 0).all()):
                raise FormatError(
                    f'{recording.path}: its time does not always rise, so it cannot be trimmed '
                    'or resampled'
                )
            if not row:
                # Times since 1970 are coarser than a nanosecond.
                self._tolerance = max(SAME_TIME_S, 2 * math.ulp(times[0]))
            low = int(np.searchsorted(times, start - self._tolerance))
            high = int(np.searchsorted(times, stop + self._tolerance, 'right'))
            if low < high:
                if first is None:
                    first = row + low
                    self._origin = float(times[low])
                    self._lowest = int(numbers[low]) if first else -math.inf
                end = row + high
                self.duration = float(times[high - 1]) - self._origin
                self._highest = int(numbers[high - 1]) if end < self._grid.length else math.inf
            row = row + len(times)
            latest = times[-1]
        if first is None:
            self._lowest = math.inf
            return range(0)
        return range(first, end)

    def elapsed(self, times: np.ndarray) -> np.ndarray:
        """Return old times on the new axis."""
        return np.round(times - self._origin, 9) if self._origin else times

    def first_frames(self, times: np.ndarray) -> np.ndarray:
        """Return the first frame at the new rate that lies at or after each old time."""
        return np.ceil((self.elapsed(times) - self._tolerance) * self.rate).astype(np.int64)

    def holds(self, numbers: Any) -> Any:
        """Tell whether old frame numbers lie in the window."""
        return (numbers >= self._lowest) & (numbers <= self._highest)

    def renumber(self, numbers: Any) -> Any:
        """Return the first new frame at or after each old one."""
        if not self.rows:
            return np.zeros_like(numbers)
        old, new = self._numbering
        rows = np.minimum(np.searchsorted(old, numbers), len(old) - 1)
        return rows if new is None else new[rows]

    @functools.cached_property
    def _numbering(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The old and new number of each old frame. Only tables and cameras need this memory."""
        numbers, times, _ = self._grid.read(())
        inside = slice(self.rows.start, self.rows.stop)
        new = self.first_frames(times[inside]) if self.rate else None
        return np.maximum.accumulate(numbers[inside]), new
