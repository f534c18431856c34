"""A steady topic that falls silent."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator, Sequence

from skelarm_recording.analysis.findings.detectors.detector import Detector
from skelarm_recording.analysis.findings.finding import Coverage, Finding, Results, listed
from skelarm_recording.analysis.findings.survey.arrivals import ArrivalTimes, Silence
from skelarm_recording.analysis.findings.survey.survey import Survey
from skelarm_recording.sampling.habits import GAP_PERIODS, MIN_GAP_S, MIN_INTERVALS, Habit, gaps_in

_RULE = f'silences of over {MIN_GAP_S:g} s and {GAP_PERIODS} usual periods'
#: This many gaps with a single message between each two are a lower rate.
_GAPS_IN_A_ROW = 4


def _judge(survey: Survey) -> Results:
    recording = survey.recording
    names = sorted({*survey.reports, *recording.metadata.topics})
    if not names:
        yield from _judge_frames(survey)
        return
    checked = []
    unchecked = collections.defaultdict(list)
    for name in names:
        if reason := _why_silence_is_no_gap(survey, name):
            unchecked[reason].append(name)
            continue
        watched = survey.topics.get(name)
        lacks_messages = not watched or survey.is_thinned(name)
        if lacks_messages and 'habit' not in survey.reports.get(name, {}):
            unchecked['only gaps of over 1 s, as the file lacks some messages'].append(name)
        else:
            checked.append(name)
        run_end = survey.end or recording.duration()
        arrivals = watched.arrivals if watched else None
        yield from gap_findings(name, topic_gaps(survey, name), run_end, arrivals)
    if checked:
        yield Coverage('gap', True, f'{_RULE} in {listed(checked)}')
    for reason, topics in unchecked.items():
        yield Coverage('gap', False, f'{listed(topics)}: {reason}')


def _judge_frames(survey: Survey) -> Results:
    gaps = gaps_in(survey.recording.times)
    if gaps is None:
        yield Coverage('gap', False, 'the frames: no steady rate')
    else:
        yield Coverage('gap', True, f'{_RULE} in the frames')
        yield from gap_findings('the frames', gaps, math.inf)


def _why_silence_is_no_gap(survey: Survey, name: str) -> str:
    habit = survey.habit(name)
    if habit is not Habit.STEADY:
        return f'{habit.value}, so silence is no fault'
    watched = survey.topics.get(name)
    in_file = watched.arrivals.health.received if watched else 0
    if survey.reports.get(name, {}).get('received', in_file) <= MIN_INTERVALS:
        return 'too few messages'
    return ''


def topic_gaps(survey: Survey, name: str) -> list[Silence]:
    """Return the gaps of the health report, or else those that the messages show."""
    if _why_silence_is_no_gap(survey, name):
        return []
    report = survey.reports.get(name, {})
    watched = survey.topics.get(name)
    reported = [(gap[0], gap[-1]) for gap in report.get('gaps', ()) if gap]
    if report.get('habit') == Habit.STEADY.value or not watched or survey.is_thinned(name):
        return reported
    # A longer one than the recorder saw is a pause of the recorder.
    longest = report.get('longest_gap', math.inf) + MIN_GAP_S
    gaps = list(reported)
    for start, end in watched.arrivals.gaps(survey.end):
        is_reported = any(first < (start + end) / 2 < last for first, last in reported)
        if end - start <= longest and not is_reported:
            gaps.append((start, end))
    return sorted(gaps)


def gap_findings(
    name: str, gaps: Sequence[Silence], run_end: float, arrivals: ArrivalTimes | None = None
) -> Iterator[Finding]:
    """Yield a finding for each gap, and one for gaps that follow each other without a break.

    Parameters
    ----------
    name
        The topic or tf link.
    gaps, run_end
        In seconds on the run's axis.
    arrivals
        Gives the findings a trace of the rate.
    """
    trace = arrivals.trace(name, gaps) if arrivals and gaps else None
    chains: list[list[Silence]] = []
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


DETECTOR = Detector(_judge, {'gap': 'gaps'}, needs_messages=False)
