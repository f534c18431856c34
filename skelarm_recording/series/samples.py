"""Streams of timed values, and the two ways to line several up: by stamp, or by holding."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.recording.latest import SAME_TIME_S, latest_at
from skelarm_recording.sampling import habits
from skelarm_recording.series.batches import LATENCY_S

#: A stream's usual period is that of at least this many first moments, and this many seconds.
_RHYTHM_MOMENTS = 100
_RHYTHM_S = 2.0
#: A step that is this many times those before and after it is a jump, as when an angle wraps.
_JUMP = 4


class Samples(NamedTuple):
    """Some moments in seconds, values of shape (moments, elements), and names of the elements."""

    times: np.ndarray
    values: dict[Any, np.ndarray]
    elements: Mapping[Any, list[str]]


def stacked(blocks: Sequence[np.ndarray]) -> np.ndarray:
    """Join blocks of rows, with NaN after the narrower ones."""
    if len(blocks) == 1:
        return blocks[0]
    kind = object if any(block.dtype == object for block in blocks) else float
    width = max(block.shape[1] for block in blocks)
    values: np.ndarray = np.full((sum(map(len, blocks)), width), np.nan, kind)
    row = 0
    for block in blocks:
        values[row : row + len(block), : block.shape[1]] = block
        row += len(block)
    return values


class SampleStream:
    """Reads blocks of samples as far as they are needed, and keeps the recent ones in order.

    Parameters
    ----------
    keys
        Those of the blocks' values.
    hold_s
        For how long a key's value holds, if not until the next.
    """

    def __init__(
        self,
        keys: Iterable[Hashable],
        blocks: Iterable[Samples],
        hold_s: Mapping[Any, float] | None = None,
    ) -> None:
        self._blocks = iter(blocks)
        self._hold_s = hold_s or {}
        self._is_exhausted = False
        self._rhythm: habits.Rhythm | None = None
        self._values = {key: np.empty((0, 1)) for key in keys}
        self._untaken = [np.empty(0)]
        self.times = np.empty(0)
        self.elements: Mapping[Any, list[str]] = {}

    @property
    def rhythm(self) -> habits.Rhythm:
        """That of its first moments."""
        if self._rhythm is None:
            while self._is_short() and self.read_block():
                pass
            self._rhythm, _ = habits.rhythm_of(np.unique(self.times))
        return self._rhythm

    def _is_short(self) -> bool:
        return len(self.times) < _RHYTHM_MOMENTS or self.times[-1] - self.times[0] < _RHYTHM_S

    @property
    def horizon(self) -> float:
        """The time up to which it has been read."""
        if self._is_exhausted:
            return math.inf
        return float(self.times[-1]) if len(self.times) else -math.inf

    def read_block(self) -> bool:
        """Read one more, and return whether there was one."""
        block = next(self._blocks, None)
        if block is None:
            self._is_exhausted = True
            return False
        times = np.concatenate([self.times, block.times])
        order = np.argsort(times, kind='stable') if (np.diff(times) < 0).any() else slice(None)
        self.times = times[order]
        self._untaken.append(block.times)
        self.elements = block.elements
        for key, kept in self._values.items():
            self._values[key] = stacked([kept, block.values[key]])[order]
        return True

    def take_times(self, until: float) -> np.ndarray:
        """Return each time that has been read only once, however late it came."""
        times = np.concatenate(self._untaken)
        self._untaken = [times[times > until]]
        return times[times <= until]

    def blocks(self) -> Iterator[Samples]:
        """Yield all that it has left, and keep nothing."""
        if len(self.times):
            yield Samples(self.times, self._values, self.elements)
        yield from self._blocks

    def held(self, times: np.ndarray) -> dict[Any, np.ndarray]:
        """Return the latest values at some ascending times."""
        self._move_to(times)
        rows = latest_at(self.times, times)
        ages = times - np.append(self.times, -math.inf)[rows]
        return {
            key: _taken(values, np.where(ages > self._hold_s.get(key, math.inf), -1, rows))
            for key, values in self._values.items()
        }

    def interpolated(self, times: np.ndarray) -> dict[Any, np.ndarray]:
        """Return the values at some ascending times. In a gap and past the ends there are none."""
        gap_s = habits.stale_after(self.rhythm.period)
        self._move_to(times)
        if not len(self.times):
            return self.held(times)
        before = latest_at(self.times, times)
        after = np.minimum(before + 1, len(self.times) - 1)
        elapsed = times - self.times[before]
        interval = self.times[after] - self.times[before]
        is_exact = np.abs(elapsed) <= SAME_TIME_S
        is_between = ~is_exact & (interval > 0) & (interval <= gap_s)
        shares = np.where(is_between, elapsed, 0) / np.where(is_between, interval, 1)
        before[~(is_exact | is_between)] = -1
        return {key: _between(values, before, shares) for key, values in self._values.items()}

    def skip_to(self, time: float) -> None:
        """Read up to a time, and keep little of what lies before it."""
        while self.horizon < time:
            self._forget_before(time)
            self.read_block()
        self._untaken = [np.empty(0)]

    def _move_to(self, times: np.ndarray) -> None:
        self._forget_before(times[0])
        # Telling a jump takes one more sample beyond the next.
        while (len(self.times) < 2 or self.times[-2] <= times[-1]) and self.read_block():
            pass

    def _forget_before(self, time: float) -> None:
        """A message that comes late may still ask for a somewhat earlier time."""
        first = max(int(self.times.searchsorted(time - LATENCY_S)) - 2, 0)
        self.times = self.times[first:]
        self._values = {key: values[first:] for key, values in self._values.items()}


def _taken(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return some rows, and NaN for the row -1."""
    if not len(values):
        return np.full((len(rows), values.shape[1]), np.nan)
    taken = values[rows]
    taken[rows < 0] = np.nan
    return taken


def _between(values: np.ndarray, before: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Go a share of the way to the next row. Across a jump, and for text, take the nearer."""
    nearest = _taken(values, np.where((shares > 0.5) & (before >= 0), before + 1, before))
    if values.dtype == object:
        return nearest
    earlier, first, second, later = (
        values[(before + offset).clip(0, len(values) - 1)] for offset in (-1, 0, 1, 2)
    )
    with np.errstate(invalid='ignore'):
        step = second - first
        is_smooth = np.abs(step) <= _JUMP * np.fmax(abs(first - earlier), abs(later - second))
        is_smooth &= np.isfinite(step) & ((shares > 0) & (before >= 0))[:, None]
        return np.where(is_smooth, first + shares[:, None] * step, nearest)


def paired(
    leader: SampleStream, measured: Sequence[SampleStream], standing: Sequence[SampleStream]
) -> Iterator[Samples]:
    """Yield the leader's moments, with `measured` interpolated to them and `standing` held.

    Parameters
    ----------
    leader
        The stream at whose stamps the others are taken.
    measured
        Those whose values are true at their stamps.
    standing
        Those whose values stand until the next, as commands do.
    """
    for block in leader.blocks():
        order = np.argsort(block.times, kind='stable')
        times = block.times[order]
        values = {key: column[order] for key, column in block.values.items()}
        for stream in (*measured, *standing):
            stream.skip_to(times[0])
        for stream in measured:
            values.update(stream.interpolated(times))
        for stream in standing:
            values.update(stream.held(times))
        yield Samples(times, values, {**_elements([*measured, *standing]), **block.elements})


def merged(streams: Sequence[SampleStream]) -> Iterator[Samples]:
    """Yield the moments of all streams. Each value holds until its next."""
    if len(streams) == 1:
        yield from streams[0].blocks()
        return
    until = -math.inf
    while until < math.inf:
        behind = min(streams, key=lambda stream: stream.horizon)
        if behind.horizon <= until:
            behind.read_block()
        until = min(stream.horizon for stream in streams)
        times = np.unique(np.concatenate([stream.take_times(until) for stream in streams]))
        if len(times):
            values = {}
            for stream in streams:
                values.update(stream.held(times))
            yield Samples(times, values, _elements(streams))


def _elements(streams: Iterable[SampleStream]) -> dict[Any, list[str]]:
    return {key: names for stream in streams for key, names in stream.elements.items()}
