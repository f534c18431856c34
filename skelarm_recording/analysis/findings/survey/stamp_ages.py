"""How old a topic's stamps were when its messages arrived."""

from __future__ import annotations

import numpy as np

from skelarm_recording.analysis.findings.survey.summaries import Peaks, Slices
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.packed_batch import stamps_of
from skelarm_recording.messages.stamps import FOREIGN_NS
from skelarm_recording.messages.values import NS_PER_S

_FIRST_SLICES = 8


class StampAges:
    """The age on arrival of a topic's stamps: the least in each slice, which no backlog raises."""

    def __init__(self, slices: Slices, start_ns: int) -> None:
        self._start_ns = start_ns
        self._leads = Peaks(slices)

    def add(self, batch: Batch) -> None:
        """Take the next messages."""
        stamps = stamps_of(batch)
        leads = np.where(stamps != 0, (stamps - batch.receive_ns) / NS_PER_S, np.nan)
        self._leads.add((batch.receive_ns - self._start_ns) / NS_PER_S, leads)

    def series(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the times and the ages, in seconds."""
        is_known = ~np.isnan(self._leads.values)
        return self._leads.times[is_known], -self._leads.values[is_known]

    def usual_age(self) -> float | None:
        """Return the age at the start; None if there are no stamps on the clock of the run."""
        _, ages = self.series()
        ages = ages[:_FIRST_SLICES]
        if len(ages) < _FIRST_SLICES // 2 or abs(np.median(ages)) * NS_PER_S > FOREIGN_NS:
            return None
        return float(np.median(ages))
