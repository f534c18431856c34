"""A topic or a tf link that stops, starts late or slows down."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from skelarm_recording.analysis.findings.detectors.summaries import Samples, runs_of
from skelarm_recording.analysis.findings.finding import Finding, Trace
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.sampling.habits import gap_after
from skelarm_recording.sampling.health import TopicHealth

#: Nodes and their discovery take a while, so a start is late only after this many seconds.
LATE_START_S = 3.0
#: A topic has slowed down if it keeps under this share of its first rate for this many seconds.
SLOW_SHARE = 0.7
SLOW_S = 3.0
#: A rate is measured over blocks of at least this many seconds and messages.
_BLOCK_S = 1.0
_BLOCK_MESSAGES = 2
_FIRST_BLOCKS = 3
_SLOW_BLOCKS = 3
#: This many gaps with a single message between each two are a lower rate.
_GAPS_IN_A_ROW = 4
_TRACE_STEP_S = 0.05
_TRACE_POINTS = 4096

Span = tuple[float, float]


class Arrivals:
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
        self._samples = Samples(1)

    def add(self, times: np.ndarray) -> None:
        """Take the next times, in seconds."""
        self.health.count_times(np.round(times * NS_PER_S).astype(np.int64))
        self.first = min(self.first, float(times[0]))
        self.last = max(self.last, float(times[-1]))
        self._samples.add(times[:, None])

    def gaps(self, end: float) -> list[Span]:
        """Return its gaps, if it is steady, in a run that ends at `end`."""
        gaps = [(start / NS_PER_S, stop / NS_PER_S) for start, stop in self.health.gaps]
        if self.health.rhythm.is_final_gap(round((end - self.last) * NS_PER_S)):
            gaps.append((self.last, end))
        return gaps

    def _block_edges(self) -> np.ndarray:
        stride = self._samples.stride
        messages = max(_BLOCK_S / (self.health.rhythm.period or _BLOCK_S), _BLOCK_MESSAGES)
        return np.unique(self._samples.rows[:: math.ceil(messages / stride), 0])

    def _rates(self, edges: np.ndarray) -> np.ndarray:
        counts = np.diff(np.sort(self._samples.rows[:, 0]).searchsorted(edges))
        return counts * self._samples.stride / np.diff(edges)

    def trace(self, name: str, silences: Sequence[Span] = ()) -> Trace:
        """Return its rate over time, which is 0 in the `silences`."""
        last = max([self.last, *(end for _, end in silences)])
        times = np.arange(0, last, max(_TRACE_STEP_S, last / _TRACE_POINTS))
        times = np.unique([*times, *np.ravel(silences).clip(0)])
        edges = self._block_edges()
        rates = np.full(len(times), np.nan)
        if len(edges) > 1:
            is_whole = ~_overlapping(edges, silences)
            if is_whole.any():
                middles = (edges[:-1] + edges[1:]) / 2
                rates = np.interp(times, middles[is_whole], self._rates(edges)[is_whole])
        for start, end in silences:
            rates[(times > start) & (times <= end)] = 0
        return Trace(f'rate of {name} (Hz)', times, rates)

    def slowdowns(self, name: str, gaps: Sequence[Span]) -> Iterator[Finding] | None:
        """Return where it was slow, apart from its `gaps`; None if it is too short to tell."""
        edges = self._block_edges()
        blocks = np.flatnonzero(~_overlapping(edges, gaps))
        if len(blocks) < _FIRST_BLOCKS + _SLOW_BLOCKS:
            return None
        rates = self._rates(edges)[blocks]
        usual = float(np.median(rates[: max(_FIRST_BLOCKS, len(rates) // 5)]))
        found = []
        for first, end in runs_of(rates < SLOW_SHARE * usual):
            seconds = np.diff(edges)[blocks[first:end]].sum()
            if end - first >= _SLOW_BLOCKS and seconds >= SLOW_S:
                slow = float(np.median(rates[first:end]))
                block = blocks[first]
                start = self._onset(edges[max(block - 1, 0)], edges[block + 1], (usual + slow) / 2)
                stop = float(edges[blocks[end - 1] + 1])
                found.append(self._slowdown(name, (start, stop), usual, slow))
        return iter(found)

    def _onset(self, start: float, end: float, rate: float) -> float:
        """Return the time in a window at which the source was furthest ahead of a rate."""
        times = self._samples.rows[:, 0]
        times = times[(times >= start) & (times <= end)]
        return float(times[np.argmax(np.arange(len(times)) * self._samples.stride - rate * times)])

    def _slowdown(self, name: str, span: Span, usual: float, slow: float) -> Finding:
        text = f'{name} slows from {usual:.3g} Hz to {slow:.3g} Hz'
        trace = self.trace(name)
        return Finding(*span, span[0], 'rate', 'WARN', text, subject=name, trace=trace)

    def late_start(self, name: str, run_start: float) -> Iterator[Finding]:
        """Yield a finding if its first message came long after the run's."""
        waited = self.first - run_start
        if waited > max(LATE_START_S, gap_after(self.health.rhythm.period)):
            text = f'{name} starts late: its first message comes {waited:.1f} s into the run'
            trace = self.trace(name, [(run_start - 1, self.first)])
            times = run_start, self.first, self.first
            yield Finding(*times, 'late', 'WARN', text, subject=name, trace=trace)


def _overlapping(edges: np.ndarray, spans: Sequence[Span]) -> np.ndarray:
    """Tell which of the blocks between `edges` overlap any of the spans."""
    found = np.zeros(max(len(edges) - 1, 0), bool)
    for start, end in spans:
        found |= (edges[:-1] < end) & (edges[1:] > start)
    return found


def gap_findings(
    name: str, gaps: Sequence[Span], run_end: float, arrivals: Arrivals | None = None
) -> Iterator[Finding]:
    """Yield a finding for each gap, and one for gaps that follow each other without a break."""
    trace = arrivals.trace(name, gaps) if arrivals and gaps else None
    chains: list[list[Span]] = []
    for gap in gaps:
        if chains and math.isclose(chains[-1][-1][1], gap[0], abs_tol=1e-6):
            chains[-1].append(gap)
        else:
            chains.append([gap])
    for chain in chains:
        if len(chain) >= _GAPS_IN_A_ROW:
            start = chain[0][0]
            end = chain[-1][1]
            text = f'{name} slows to {len(chain) / (end - start):.3g} Hz'
            rates = arrivals.trace(name) if arrivals else None
            yield Finding(start, end, start, 'rate', 'WARN', text, subject=name, trace=rates)
            continue
        for start, end in chain:
            text = f'a silence of {end - start:.3f} s in {name}'
            if end >= run_end - 0.01:
                text += ': it stops, and does not come back'
            yield Finding(start, end, start, 'gap', 'WARN', text, subject=name, trace=trace)
