"""Stamps that fall behind the messages' arrival, or leap ahead of it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from skelarm_recording.analysis.findings.detectors.summaries import Peaks, Slices, runs_of
from skelarm_recording.analysis.findings.finding import Finding, Trace
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.packed_batch import stamps_of
from skelarm_recording.messages.stamps import FOREIGN_NS
from skelarm_recording.messages.values import NS_PER_S

#: Stamps are off if their age on arrival differs from the usual by this much, for this long.
OFFSET_S = 0.5
_LASTING_S = 1.0
#: Sensors differ in their delays, so one that is off from its start must be off by this much.
_STEADY_OFFSET_S = 1.0
_FIRST_SLICES = 8
_NOISE_S = 0.03


class StampAges:
    """The age on arrival of a topic's stamps: the least in each slice, which no backlog raises."""

    def __init__(self, name: str, slices: Slices, start_ns: int) -> None:
        self._name = name
        self._start_ns = start_ns
        self._leads = Peaks(slices)

    def add(self, batch: Batch) -> None:
        """Take the next messages."""
        stamps = stamps_of(batch)
        leads = np.where(stamps != 0, (stamps - batch.receive_ns) / NS_PER_S, np.nan)
        self._leads.add((batch.receive_ns - self._start_ns) / NS_PER_S, leads)

    def _series(self) -> tuple[np.ndarray, np.ndarray]:
        is_known = ~np.isnan(self._leads.values)
        return self._leads.times[is_known], -self._leads.values[is_known]

    def usual_age(self) -> float | None:
        """Return the age at the start; None if there are no stamps on the clock of the run."""
        ages = self._series()[1][:_FIRST_SLICES]
        if len(ages) < _FIRST_SLICES // 2 or abs(np.median(ages)) * NS_PER_S > FOREIGN_NS:
            return None
        return float(np.median(ages))

    def findings(self, usual: float, of_others: float | None) -> Iterator[Finding]:
        """Yield where the age left the `usual` one, or that this is far from the others'."""
        times, ages = self._series()
        trace = Trace(f'age of the stamps of {self._name} on arrival (s)', times, ages)
        if of_others is not None and abs(usual - of_others) > _STEADY_OFFSET_S:
            side = 'behind' if usual > of_others else 'ahead of'
            words = f"are {abs(usual - of_others):.3g} s {side} the other topics' from the start"
            yield self._finding(times[0], times[-1], words, trace)
            return
        for sign in (1, -1):
            offsets = sign * (ages - usual)
            for first, end in runs_of(offsets > OFFSET_S):
                if end - first < 2 or times[end - 1] - times[first] < _LASTING_S:
                    continue
                # A drift began where it left the noise.
                calm = np.flatnonzero(offsets[:first] < _NOISE_S)
                onset = calm[-1] + 1 if len(calm) else first
                most = offsets[first:end].max()
                words = f'fall behind by up to {most:.3g} s'
                if sign < 0:
                    words = f'{"leap" if first - onset < 2 else "run"} {most:.3g} s ahead'
                yield self._finding(times[onset], times[end - 1], words, trace)

    def _finding(self, start: float, end: float, words: str, trace: Trace) -> Finding:
        times = float(start), float(end), float(start)
        text = f'the stamps of {self._name} {words}'
        return Finding(*times, 'stamps', 'WARN', text, subject=self._name, trace=trace)
