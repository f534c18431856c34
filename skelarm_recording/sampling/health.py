"""A run's health: the counts of each topic, and the report that is stored and printed."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import JOINT_STATE, Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.loss_spans import LOSS_KINDS, LossSpan, with_loss
from skelarm_recording.recording.metadata import silence_text
from skelarm_recording.sampling.habits import (
    Habit,
    Rhythm,
    habit_of,
    is_announcement,
    reported_habit,
)
from skelarm_recording.sampling.joint_roles import JointTraits, joint_commands

_MAX_GAPS = 50
#: A start that is later than this many seconds is a problem.
_LATE_START_S = 1.0
#: Stamps have leapt if, after a gap in them, they are ahead of the clock by this share of it.
_LEAP_SHARE = 0.75

#: The counts that are reported as problems, and the text of each.
_PROBLEM_TEXTS = {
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
_FLAGGED = {
    'late': MessageFlag.LATE,
    'backward': MessageFlag.BACKWARD,
    'foreign_clock': MessageFlag.FOREIGN_CLOCK,
    'unstamped': MessageFlag.UNSTAMPED,
    'unnamed': MessageFlag.UNNAMED,
    'miscounted': MessageFlag.MISCOUNTED,
}
_COUNTED_FLAGS = int(MessageFlag.THINNED | sum(_FLAGGED.values()))


@dataclass
class TopicHealth:
    """The counts of one topic in one file. See docs/reference/health.md for their meaning."""

    received: int = 0
    stored: int = 0
    dropped: int = 0
    damaged: int = 0
    overflows: int = 0
    stalls: int = 0
    lost: int | None = None
    bad: int = 0
    late: int = 0
    backward: int = 0
    leaps: int = 0
    foreign_clock: int = 0
    unstamped: int = 0
    unnamed: int = 0
    miscounted: int = 0
    #: The messages that were sent while the recorder started, and the milliseconds they span.
    unheard: int = 0
    late_ms: int = 0
    cause: str = ''
    #: The time of the latest message, and when the last one was received.
    last_ns: int | None = None
    heard_ns: int | None = None
    intervals: int = 0
    span_ns: int = 0
    longest_ns: int = 0
    gaps: list[tuple[int, int]] = field(default_factory=list)
    losses: list[LossSpan] = field(default_factory=list)
    #: Over all parts.
    rhythm: Rhythm = field(default_factory=Rhythm)
    joint_traits: JointTraits | None = None

    def continued(self) -> TopicHealth:
        """Return the counts that the next part begins with, so that a gap may span the split."""
        lost = None if self.lost is None else 0
        return TopicHealth(
            lost=lost,
            last_ns=self.last_ns,
            heard_ns=self.heard_ns,
            rhythm=replace(self.rhythm),
            joint_traits=self.joint_traits,
        )

    @classmethod
    def of_times(cls, times_ns: np.ndarray) -> TopicHealth:
        """Return the counts of messages of which only the times are known."""
        health = cls()
        health.count_times(times_ns)
        return health

    def count(self, batch: Batch) -> None:
        """Count messages as they come from the sampler."""
        self.count_times(batch.time_ns, batch.receive_ns)
        self.count_flags(batch)
        if batch.topic.type == JOINT_STATE:
            if self.joint_traits is None and is_standard(batch.topic, JOINT_STATE):
                self.joint_traits = JointTraits()
            if self.joint_traits:
                self.joint_traits.add(batch)

    def count_flags(self, batch: Batch) -> None:
        """Count the thinned messages, and those with each fault flag."""
        if np.count_nonzero(batch.flags & _COUNTED_FLAGS):
            self.stored -= int(batch.has(MessageFlag.THINNED).sum())
            for name, flag in _FLAGGED.items():
                setattr(self, name, getattr(self, name) + int(batch.has(flag).sum()))

    def count_times(self, times: np.ndarray, receive_ns: np.ndarray | None = None) -> None:
        """Count messages with these times. By default they are the receive times too."""
        self.received += len(times)
        self.stored += len(times)
        heard_ns = int(times[-1]) if receive_ns is None else max(receive_ns.tolist())
        self.heard_ns = max(self.heard_ns or 0, heard_ns)
        times = times if self.last_ns is None else np.concatenate([[self.last_ns], times])
        times = np.maximum.accumulate(times)
        intervals = times[1:] - times[:-1]
        longest_ns = int(intervals.max(initial=0))
        span_ns = int(times[-1] - times[0])
        for row in self.rhythm.add(intervals, longest_ns, span_ns):
            start_ns, end_ns = times[row : row + 2].tolist()
            lead_ns = 0 if receive_ns is None else end_ns - receive_ns[row - len(intervals)]
            if lead_ns > _LEAP_SHARE * (end_ns - start_ns):
                self.leaps += 1
                span_ns -= end_ns - start_ns
                intervals[row] = 0
                longest_ns = int(intervals.max())
            elif len(self.gaps) < _MAX_GAPS:
                self.gaps.append((start_ns, end_ns))
        self.intervals += len(intervals)
        self.span_ns += span_ns
        self.longest_ns = max(self.longest_ns, longest_ns)
        self.last_ns = int(times[-1])

    def count_losses(self, losses: Mapping[str, int], readings_ns: Sequence[int] = ()) -> None:
        """Count messages that are missing. A ``lost`` of 0 means that loss is detectable.

        They went missing after the topic was last heard, and by the last of the clock's readings.
        """
        self.received += losses.get('dropped', 0) + losses.get('damaged', 0)
        for name, count in losses.items():
            setattr(self, name, (getattr(self, name) or 0) + count)
            if count and readings_ns and name in LOSS_KINDS:
                start_ns = readings_ns[0] if self.heard_ns is None else self.heard_ns
                times = {'start_ns': start_ns, 'end_ns': max(start_ns, readings_ns[-1])}
                self.losses = with_loss(self.losses, {'kind': name, 'count': count, **times})

    def reject(self, count: int, error: Exception | str) -> None:
        """Count messages that could not be read or encoded, and keep the first reason."""
        self.bad, self.cause = self.bad + count, self.cause or str(error)

    def _is_in_stall(self, start_ns: int, end_ns: int) -> bool:
        """Return whether a silence is the recorder's own doing, and so no gap of the topic."""
        stalls = (span for span in self.losses if span['kind'] == 'stalls')
        return any(span['start_ns'] < end_ns and start_ns < span['end_ns'] for span in stalls)

    def report(
        self,
        start_ns: int,
        end_ns: int,
        topic: Topic | None,
        is_command: bool = False,
        may_end: bool = False,
    ) -> dict[str, Any]:
        """Return the stored report. Silence up to `end_ns` is no gap of a topic that `may_end`."""
        habit = habit_of(topic, self.rhythm)
        if is_command and habit is Habit.STEADY:
            habit = Habit.ON_DEMAND
        latched = habit is Habit.LATCHED or bool(topic and is_announcement(topic))
        silence = 0 if latched or self.heard_ns is None else max(end_ns - self.heard_ns, 0)
        gaps = []
        if habit is Habit.STEADY:
            gaps += self.gaps
            if not may_end and self.rhythm.is_final_gap(silence):
                gaps.append((end_ns - silence, end_ns))
        names = ('received', 'stored', *_PROBLEM_TEXTS, 'unstamped')
        counts = {name: getattr(self, name) for name in names}
        if self.stalls:
            gaps = [gap for gap in gaps if not self._is_in_stall(*gap)]
        else:
            del counts['stalls']
        if not self.leaps:
            del counts['leaps']
        if not self.miscounted:
            del counts['miscounted']
        if self.unheard:
            counts.update(unheard=self.unheard, late_start=self.late_ms / 1000)
        # The last reading may be from after a jump of the clock, which ended the part.
        losses = [
            {**span, 'end_ns': max(span['start_ns'], min(span['end_ns'], end_ns))}
            for span in self.losses
        ]
        return {
            **({'losses': losses} if losses else {}),
            **counts,
            'rate': self.intervals * NS_PER_S / self.span_ns if self.span_ns else 0.0,
            'longest_gap': 0.0 if latched else max(self.longest_ns, silence) / NS_PER_S,
            'gaps': [[(time - start_ns) / NS_PER_S for time in gap] for gap in gaps],
            'latched': latched,
            'habit': habit.value,
            'cause': self.cause,
        }


def topic_reports(
    counts: Mapping[str, TopicHealth],
    topics: Mapping[str, Topic],
    absent: Mapping[str, str],
    start_ns: int,
    now_ns: int,
    commands: Collection[str] | None = None,
) -> dict[str, dict[str, Any]]:
    """Return each topic's report.

    Parameters
    ----------
    absent
        Why a requested topic has no messages.
    commands
        The ``JointState`` topics that are commands, where `counts` were made of times alone.
    """
    counts = {name: TopicHealth() for name in (*topics, *absent)} | dict(counts)
    end_ns = max([now_ns, *(health.heard_ns or 0 for health in counts.values())])
    if commands is None:
        names = (name for name, topic in topics.items() if topic.type == JOINT_STATE)
        commands = joint_commands({n: counts[n].joint_traits or JointTraits() for n in names})
    # A script sends a few messages of each of its topics in turn. A robot has one that goes on.
    rhythms = [(topics.get(name), health.rhythm) for name, health in counts.items()]
    steady = [own for topic, own in rhythms if own.period and habit_of(topic, own) is Habit.STEADY]
    are_bursts = len(steady) > 1 and all(rhythm.is_one_burst for rhythm in steady)
    reports = {}
    for name, health in sorted(counts.items()):
        topic = topics.get(name)
        report: dict[str, Any] = {'type': topic.type if topic else ''}
        report |= health.report(start_ns, end_ns, topic, name in commands, are_bursts)
        if health.heard_ns is None and not health.received:
            report['cause'] = health.cause or absent.get(name, '')
        reports[name] = report
    return reports


def problems_of(topics: Mapping[str, Mapping[str, Any]]) -> Iterator[tuple[tuple[str, str], str]]:
    """Yield ``(topic, kind)`` and the text of each problem in the topics' reports."""
    for topic, report in topics.items():
        if not report['received'] and report.get('cause') and not report.get('bad'):
            yield (topic, 'silent'), f'{topic} never spoke: {report["cause"]}'
        for kind, words in _PROBLEM_TEXTS.items():
            if report.get(kind):
                cause = f' ({report["cause"]})' if kind == 'bad' else ''
                yield (topic, kind), f'{topic}: {report[kind]} {words}{cause}'
        if (seconds := report.get('late_start', 0)) > _LATE_START_S:
            unheard = f'about {report.get("unheard")} messages were sent before it listened'
            yield (
                (topic, 'late_start'),
                f'{topic}: the recorder began {seconds:.1f} s late: {unheard}',
            )
        if (gaps := report.get('gaps')) and reported_habit(topic, report) is Habit.STEADY:
            yield (topic, 'gap'), silence_text(topic, gaps)


def health_report(topics: Mapping[str, Any], overload: float = 0.0) -> dict[str, Any]:
    """Return a run's report, given each topic's and the recorder's lag in seconds."""
    problems = [text for _, text in problems_of(topics)]
    if overload:
        problems.append(f'overload: the recorder fell {overload:.1f} s behind the messages')
    return {'topics': topics, 'dropped_frames': 0, 'overload': overload, 'problems': problems}


def uncounted_loss_notes(health: Mapping[str, Any]) -> list[str]:
    """Return a sentence on the topics of which it is unknown how many were lost, if any are."""
    reports = health.get('topics', {})
    spoken = [name for name, report in reports.items() if report.get('received')]
    unknown = [name for name in spoken if reports[name].get('lost') is None]
    if not unknown:
        return []
    names = 'any topic' if len(unknown) == len(spoken) else ', '.join(unknown)
    return [f'loss before the recorder could not be counted for {names}']


def report_lines(health: Mapping[str, Any]) -> list[str]:
    """Return a stored report as a table, and then its problems."""
    counts = ('received', 'stored', 'dropped', 'lost')
    rows: list[tuple[str, ...]] = [('topic', *counts, 'Hz', 'longest gap')]
    for topic, report in health.get('topics', {}).items():
        steady = report.get('received', 0) > 1 and not report.get('latched')
        timing = f'{report.get("rate", 0):.1f}', f'{report.get("longest_gap", 0):.3f} s'
        cells = ('?' if report.get(name) is None else str(report[name]) for name in counts)
        rows.append((topic, *cells, *(timing if steady else ('-', '-'))))
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ['  '.join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]
    problems = [f'problem: {text}' for text in health.get('problems', ())]
    notes = [f'note: {text}' for text in uncounted_loss_notes(health)]
    return lines + problems + notes if len(rows) > 1 else problems
