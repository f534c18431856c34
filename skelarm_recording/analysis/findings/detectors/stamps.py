"""Stamps that fall behind the messages' arrival, or leap ahead of it."""

from __future__ import annotations

import statistics
from collections.abc import Iterator

import numpy as np

from skelarm_recording.analysis.findings.detectors.detector import Detector, coverage_of
from skelarm_recording.analysis.findings.finding import Finding, MeasureTrace, Results
from skelarm_recording.analysis.findings.survey.stamp_ages import StampAges
from skelarm_recording.analysis.findings.survey.summaries import true_ranges
from skelarm_recording.analysis.findings.survey.survey import Survey

#: Stamps are off if their age on arrival differs from the usual by this much, for this long.
OFFSET_S = 0.5
_LASTING_S = 1.0
#: Sensors differ in their delays, so one that is off from its start must be off by this much.
_STEADY_OFFSET_S = 1.0
_NOISE_S = 0.03
#: With fewer stamped topics, none can be told to be the odd one.
_MIN_CLOCKS = 3


def _judge(survey: Survey) -> Results:
    stamped = {name: watched.stamps for name, watched in survey.steady.items() if watched.stamps}
    usual = {name: age for name, ages in stamped.items() if (age := ages.usual_age()) is not None}
    common = statistics.median(usual.values()) if len(usual) >= _MIN_CLOCKS else None
    for name, age in usual.items():
        yield from _findings(name, stamped[name], age, common)
    rule = f'an age on arrival that changes by over {OFFSET_S:g} s'
    unchecked = [name for name in stamped if name not in usual]
    yield from coverage_of('stamps', rule, usual, unchecked, 'too short, or on another clock')


def _findings(
    name: str, stamps: StampAges, usual: float, of_others: float | None
) -> Iterator[Finding]:
    """Yield where the age left the `usual` one, or that this is far from the others'."""
    times, ages = stamps.series()
    trace = MeasureTrace(f'age of the stamps of {name} on arrival (s)', times, ages)

    def finding(first: int, last: int, words: str) -> Finding:
        start = float(times[first])
        end = float(times[last])
        text = f'the stamps of {name} {words}'
        return Finding(start, end, start, 'stamps', 'WARN', text, subject=name, trace=trace)

    if of_others is not None and abs(usual - of_others) > _STEADY_OFFSET_S:
        side = 'behind' if usual > of_others else 'ahead of'
        words = f"are {abs(usual - of_others):.3g} s {side} the other topics' from the start"
        yield finding(0, -1, words)
        return
    for is_behind in (True, False):
        offsets = ages - usual if is_behind else usual - ages
        for first, end in true_ranges(offsets > OFFSET_S):
            if end - first < 2 or times[end - 1] - times[first] < _LASTING_S:
                continue
            # A drift began where it left the noise.
            calm = np.flatnonzero(offsets[:first] < _NOISE_S)
            onset = calm[-1] + 1 if len(calm) else first
            most = offsets[first:end].max()
            if is_behind:
                words = f'fall behind by up to {most:.3g} s'
            elif first - onset < 2:
                words = f'leap {most:.3g} s ahead'
            else:
                words = f'run {most:.3g} s ahead'
            yield finding(onset, end - 1, words)


DETECTOR = Detector(_judge, {'stamps': 'faulty stamps'})
