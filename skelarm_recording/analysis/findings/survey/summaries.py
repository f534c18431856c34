"""What a detector keeps of a stream of any length: slices of time, samples, and streaks."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

_MIN_SLICE_S = 0.25
_MAX_SLICES = 4096
_MAX_SAMPLES = 2048
#: The most findings that a detector keeps of one topic.
MAX_FINDINGS = 100


class Slices:
    """Equal slices of a run, which are wider the longer it is."""

    def __init__(self, duration: float) -> None:
        self.width = max(_MIN_SLICE_S, duration / _MAX_SLICES)
        self.count = int(duration / self.width) + 1
        self.starts = np.arange(self.count) * self.width

    def places(self, times: np.ndarray) -> np.ndarray:
        """Return the slice of each time. The first and last take what is outside the run."""
        return np.clip(times / self.width, 0, self.count - 1).astype(np.intp)

    def between(self, start: float, end: float) -> slice:
        """Return the slices that lie wholly between two times."""
        return slice(max(math.ceil(start / self.width), 0), max(int(end / self.width), 0))


class Peaks:
    """The greatest value in each slice, and its time. Both are NaN in a slice with none."""

    def __init__(self, slices: Slices) -> None:
        self._slices = slices
        self.values = np.full(slices.count, np.nan)
        self.times = np.full(slices.count, np.nan)

    def add(self, times: np.ndarray, values: np.ndarray) -> None:
        """Take values, of which those that are not finite are left out."""
        places = self._slices.places(times)
        rows = np.flatnonzero(np.isfinite(values) & ~(values <= self.values[places]))
        if not len(rows):
            return
        places = places[rows]
        starts = np.flatnonzero(np.diff(places, prepend=-1))
        np.fmax.at(self.values, places[starts], np.maximum.reduceat(values[rows], starts))
        is_peak = values[rows] == self.values[places]
        self.times[places[is_peak]] = times[rows[is_peak]]


class Means:
    """The mean of a vector in each slice."""

    def __init__(self, slices: Slices, width: int) -> None:
        self._slices = slices
        self._sums = np.zeros((slices.count, width))
        self._counts = np.zeros(slices.count)

    def add(self, times: np.ndarray, vectors: np.ndarray) -> None:
        """Take a vector for each time. One that is not finite makes its slice unknown."""
        places = self._slices.places(times)
        starts = np.flatnonzero(np.diff(places, prepend=-1))
        np.add.at(self._sums, places[starts], np.add.reduceat(vectors, starts))
        np.add.at(self._counts, places[starts], np.diff(starts, append=len(places)))

    def held(self, seconds: float) -> np.ndarray:
        """Return the means. An empty slice has those of at most `seconds` before, or else NaN."""
        numbers = np.arange(len(self._counts))
        latest = np.maximum.accumulate(np.where(self._counts > 0, numbers, 0))
        is_known = (self._counts[latest] > 0) & (
            (numbers - latest) * self._slices.width <= seconds
        )
        return self._sums[latest] / np.where(is_known, self._counts[latest], np.nan)[:, None]


class ThinnedRows:
    """Every `stride`-th row of a stream. The stride doubles whenever there are too many."""

    def __init__(self, width: int) -> None:
        self.rows = np.empty((0, width))
        self.stride = 1
        self._seen = 0

    def add(self, rows: np.ndarray) -> None:
        """Take the next rows."""
        self.rows = np.concatenate([self.rows, rows[-self._seen % self.stride :: self.stride]])
        self._seen += len(rows)
        while len(self.rows) > _MAX_SAMPLES:
            self.rows = self.rows[::2].copy()
            self.stride *= 2


@dataclass
class FaultStreak:
    """The first and last time of consecutive messages that have something wrong, and how many."""

    start: float
    end: float
    count: int


class FaultStreaks:
    """Collects the first streaks that last at least `min_seconds`."""

    def __init__(self, min_seconds: float = 0.0) -> None:
        self._min_seconds = min_seconds
        self._closed: list[FaultStreak] = []
        self._open: FaultStreak | None = None

    def add(self, times: np.ndarray, is_wrong: np.ndarray) -> None:
        """Take the times of the next messages, and which of them are wrong."""
        if not is_wrong[0]:
            self._close()
        if not np.count_nonzero(is_wrong):
            return
        for first, end in true_ranges(is_wrong):
            self._open = self._open or FaultStreak(float(times[first]), 0.0, 0)
            self._open.end = float(times[end - 1])
            self._open.count += end - first
            if end < len(times):
                self._close()

    def _close(self) -> None:
        streak = self._open
        self._open = None
        has_room = len(self._closed) < MAX_FINDINGS
        if streak and has_room and abs(streak.end - streak.start) >= self._min_seconds:
            self._closed.append(streak)

    def finish(self) -> list[FaultStreak]:
        """Return them all, after the last message."""
        self._close()
        return self._closed


def true_ranges(mask: np.ndarray) -> list[list[int]]:
    """Return the first index of each stretch of true values, and the index after its last."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()
