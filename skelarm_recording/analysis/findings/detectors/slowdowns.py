"""A steady topic whose rate falls."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from skelarm_recording.analysis.findings.detectors.detector import Detector, coverage_of
from skelarm_recording.analysis.findings.finding import Finding, Results
from skelarm_recording.analysis.findings.survey.arrivals import ArrivalTimes, Silence, overlapping
from skelarm_recording.analysis.findings.survey.summaries import true_ranges
from skelarm_recording.analysis.findings.survey.survey import Survey
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import TF_MESSAGE
from skelarm_recording.recording.loss_spans import loss_spans

#: A topic has slowed down if it keeps under this share of its first rate for this many seconds.
SLOW_SHARE = 0.7
SLOW_S = 3.0
#: The fewest bins that give the first rate, and the fewest that must be slow.
_FIRST_BINS = 3
_SLOW_BINS = 3


def _judge(survey: Survey) -> Results:
    checked = []
    for name, watched in survey.with_rhythm():
        # The rate of tf is that of its links. Lost messages are a finding of their own.
        if watched.topic.type == TF_MESSAGE or loss_spans(survey.reports.get(name, {})):
            continue
        found = slowdown_findings(name, watched.arrivals, watched.arrivals.gaps(survey.end))
        if found is not None:
            checked.append(name)
            yield from found
    unchecked = [
        name
        for name, watched in survey.steady.items()
        if name not in checked and not is_standard(watched.topic, TF_MESSAGE)
    ]
    rule = f'under {SLOW_SHARE:.0%} of the first rate for {SLOW_S:g} s'
    yield from coverage_of('rate', rule, checked, unchecked, 'too short, or not all in the file')


def slowdown_findings(
    name: str, arrivals: ArrivalTimes, gaps: Sequence[Silence]
) -> list[Finding] | None:
    """Return where a topic or tf link was slow, apart from its `gaps`; None if it is too short."""
    edges = arrivals.bin_edges()
    bins = np.flatnonzero(~overlapping(edges, gaps))
    if len(bins) < _FIRST_BINS + _SLOW_BINS:
        return None
    rates = arrivals.rates(edges)[bins]
    usual = float(np.median(rates[: max(_FIRST_BINS, len(rates) // 5)]))
    found = []
    for first, end in true_ranges(rates < SLOW_SHARE * usual):
        slow_bins = bins[first:end]
        if len(slow_bins) < _SLOW_BINS or np.diff(edges)[slow_bins].sum() < SLOW_S:
            continue
        slow = float(np.median(rates[first:end]))
        earliest = edges[max(slow_bins[0] - 1, 0)]
        start = arrivals.furthest_ahead(earliest, edges[slow_bins[0] + 1], (usual + slow) / 2)
        stop = float(edges[slow_bins[-1] + 1])
        text = f'{name} slows from {usual:.3g} Hz to {slow:.3g} Hz'
        trace = arrivals.trace(name)
        found.append(Finding(start, stop, start, 'rate', 'WARN', text, subject=name, trace=trace))
    return found


DETECTOR = Detector(_judge, {'rate': 'slowdowns'})
