"""The problems that a health report shows, as sentences and as a printed table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Final

from skelarm_recording.recording.health import Count, HealthReport, TopicReport, silence_text
from skelarm_recording.sampling.habits import Habit, reported_habit

#: A start that is later than this many seconds is a problem.
_LATE_START_S = 1.0
_PRINTED_COUNTS: Final = ('received', 'stored', 'dropped', 'lost')

#: The counts that are reported as problems, and the text of each.
_PROBLEM_TEXTS: dict[Count, str] = {
    'dropped': 'messages dropped because the queue was full',
    'lost': 'messages lost by the middleware',
    'damaged': 'messages lost to damage on the disk before the recording was finished',
    'overflows': "times the middleware's queue was full, so messages may be lost uncounted",
    'stalls': 'times the recorder stalled, and an uncounted number of messages was lost',
    'bad': 'messages could not be read or encoded',
    'late': 'messages came too late for their frame (raise reorder_window)',
    'backward': 'messages had a stamp before the previous one',
    'leaps': 'times the stamps leapt ahead of the clock',
    'foreign_clock': 'messages were stamped on another clock, so their receive time was used',
    'unnamed': 'messages had blank or repeated joint names, so those joints are numbered',
    'miscounted': 'messages did not have one position, velocity or effort for each joint name',
}


def problems_of(topics: Mapping[str, TopicReport]) -> Iterator[tuple[tuple[str, str], str]]:
    """Yield ``(topic, kind)`` and the text of each problem in the topics' reports."""
    for topic, report in topics.items():
        if not report['received'] and report.get('cause') and not report.get('bad'):
            yield (topic, 'silent'), f'{topic} has no messages: {report["cause"]}'
        for kind, words in _PROBLEM_TEXTS.items():
            if report.get(kind):
                cause = f' ({report["cause"]})' if kind == 'bad' else ''
                yield (topic, kind), f'{topic}: {report[kind]} {words}{cause}'
        seconds = report.get('late_start', 0)
        if seconds > _LATE_START_S:
            unheard = f'about {report.get("unheard")} messages were sent before it listened'
            text = f'{topic}: the recorder began {seconds:.1f} s late: {unheard}'
            yield (topic, 'late_start'), text
        if report.get('gaps') and reported_habit(topic, report) is Habit.STEADY:
            yield (topic, 'gap'), silence_text(topic, report['gaps'])


def health_report(topics: dict[str, TopicReport], overload: float = 0.0) -> HealthReport:
    """Return a run's report, given each topic's and the recorder's lag in seconds."""
    problems = [text for _, text in problems_of(topics)]
    if overload:
        problems.append(f'overload: the recorder fell {overload:.1f} s behind the messages')
    return HealthReport(topics=topics, overload=overload, problems=problems)


def uncounted_loss_notes(health: HealthReport) -> list[str]:
    """Return a sentence on the topics of which it is unknown how many were lost, if any are."""
    reports = health.get('topics', {})
    heard = [name for name, report in reports.items() if report.get('received')]
    unknown = [name for name in heard if reports[name].get('lost') is None]
    if not unknown:
        return []
    names = 'any topic' if len(unknown) == len(heard) else ', '.join(unknown)
    return [f'loss before the recorder could not be counted for {names}']


def report_lines(health: HealthReport) -> list[str]:
    """Return a stored report as a table, and then its problems."""
    problems = [f'problem: {text}' for text in health.get('problems', ())]
    if not health.get('topics'):
        return problems
    rows = [['topic', *_PRINTED_COUNTS, 'Hz', 'longest gap']]
    rows += ([topic, *_cells(report)] for topic, report in health['topics'].items())
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [
        '  '.join([name.ljust(name_width), *map(str.rjust, cells, widths)])
        for name, *cells in rows
    ]
    notes = [f'note: {text}' for text in uncounted_loss_notes(health)]
    return lines + problems + notes


def _cells(report: TopicReport) -> list[str]:
    counts = ['?' if report.get(key) is None else str(report[key]) for key in _PRINTED_COUNTS]
    if report.get('received', 0) <= 1 or report.get('latched'):
        return [*counts, '-', '-']
    return [*counts, f'{report.get("rate", 0):.1f}', f'{report.get("longest_gap", 0):.3f} s']
