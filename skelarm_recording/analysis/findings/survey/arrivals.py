"""When the messages of a topic or a tf link came: its gaps, and its rate over time."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from skelarm_recording.analysis.findings.finding import MeasureTrace
from skelarm_recording.analysis.findings.survey.summaries import ThinnedRows
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.sampling.health import TopicHealth

#: A rate is measured over bins of at least this many seconds and messages.
_BIN_S = 1.0
_BIN_MESSAGES = 2
_TRACE_STEP_S = 0.05
_TRACE_POINTS = 4096

#: When it began and ended, in seconds.
Silence = tuple[float, float]


class ArrivalTimes:
    """When a source's messages came.

    Attributes
    ----------
    health
        Its counts, with times in nanoseconds on the run's axis.
    first, last
        The times of its first and last message, in seconds.
    """

    def __init__(self) -> None:
        self.health = TopicHealth()
        self.first = math.inf
        self.last = -math.inf
        self._samples = ThinnedRows(1)

    def add(self, times: np.ndarray) -> None:
        """Take the next times, in seconds."""
        self.health.count_times(np.round(times * NS_PER_S).astype(np.int64))
        self.first = min(self.first, float(times[0]))
        self.last = max(self.last, float(times[-1]))
        self._samples.add(times[:, None])

    def gaps(self, end: float) -> list[Silence]:
        """Return its gaps, if it is steady, in a run that ends at `end`."""
        gaps = [(start / NS_PER_S, stop / NS_PER_S) for start, stop in self.health.gaps]
        if self.health.rhythm.is_final_gap(round((end - self.last) * NS_PER_S)):
            gaps.append((self.last, end))
        return gaps

    def bin_edges(self) -> np.ndarray:
        """Return the times between which its rate is measured."""
        stride = self._samples.stride
        messages = max(_BIN_S / (self.health.rhythm.period or _BIN_S), _BIN_MESSAGES)
        return np.unique(self._samples.rows[:: math.ceil(messages / stride), 0])

    def rates(self, edges: np.ndarray) -> np.ndarray:
        """Return its rate between each two of the `edges`, in Hz."""
        counts = np.diff(np.sort(self._samples.rows[:, 0]).searchsorted(edges))
        return counts * self._samples.stride / np.diff(edges)

    def trace(self, name: str, silences: Sequence[Silence] = ()) -> MeasureTrace:
        """Return its rate over time, which is 0 in the `silences`."""
        last = max([self.last, *(end for _, end in silences)])
        times = np.arange(0, last, max(_TRACE_STEP_S, last / _TRACE_POINTS))
        times = np.unique([*times, *np.ravel(silences).clip(0)])
        edges = self.bin_edges()
        rates = np.full(len(times), np.nan)
        if len(edges) > 1:
            is_whole = ~overlapping(edges, silences)
            if is_whole.any():
                middles = (edges[:-1] + edges[1:]) / 2
                rates = np.interp(times, middles[is_whole], self.rates(edges)[is_whole])
        for start, end in silences:
            rates[(times > start) & (times <= end)] = 0
        return MeasureTrace(f'rate of {name} (Hz)', times, rates)

    def furthest_ahead(self, start: float, end: float, rate: float) -> float:
        """Return the time from `start` to `end` at which it was furthest ahead of a `rate`."""
        times = self._samples.rows[:, 0]
        times = times[(times >= start) & (times <= end)]
        return float(times[np.argmax(np.arange(len(times)) * self._samples.stride - rate * times)])


def overlapping(edges: np.ndarray, silences: Sequence[Silence]) -> np.ndarray:
    """Tell which of the bins between `edges` overlap any of the silences."""
    found = np.zeros(max(len(edges) - 1, 0), bool)
    for start, end in silences:
        found |= (edges[:-1] < end) & (edges[1:] > start)
    return found
