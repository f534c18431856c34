"""A steady topic whose first message comes long after the others'."""

from __future__ import annotations

from skelarm_recording.analysis.findings.detectors.detector import Detector, coverage_of
from skelarm_recording.analysis.findings.finding import Coverage, Finding, Results
from skelarm_recording.analysis.findings.survey.survey import Survey
from skelarm_recording.sampling.habits import gap_after, is_sensor

#: Nodes and their discovery take a while, so a start is late only after this many seconds.
LATE_START_S = 3.0


def _judge(survey: Survey) -> Results:
    topics = dict(survey.with_rhythm())
    if len(topics) < 2:
        yield Coverage('late', False, 'it takes two steady topics')
        return
    run_start = max(min(watched.arrivals.first for watched in topics.values()), 0.0)
    for name, watched in topics.items():
        arrivals = watched.arrivals
        # What is no sensor and also ends early was there for one task.
        if not is_sensor(watched.topic) and arrivals.gaps(survey.end):
            continue
        first = arrivals.first
        waited = first - run_start
        if waited > max(LATE_START_S, gap_after(arrivals.health.rhythm.period)):
            text = f'{name} starts late: its first message comes {waited:.1f} s into the run'
            trace = arrivals.trace(name, [(run_start - 1, first)])
            yield Finding(run_start, first, first, 'late', 'WARN', text, subject=name, trace=trace)
    yield from coverage_of('late', f'a first message over {LATE_START_S:g} s into the run', topics)


DETECTOR = Detector(_judge, {'late': 'late starts'})
