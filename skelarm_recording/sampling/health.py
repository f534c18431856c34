"""Counting each topic's messages, faults and silences for the health report."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import JOINT_STATE, Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.health import LOSS_KINDS, Count, LossSpan, TopicReport
from skelarm_recording.recording.loss_spans import with_loss
from skelarm_recording.sampling.habits import (
    Habit,
    Rhythm,
    habit_of,
    is_announcement,
)
from skelarm_recording.sampling.joint_roles import JointTraits, joint_commands

_MAX_GAPS = 50
_ONLY_IF_ANY: tuple[Count, ...] = ('stalls', 'leaps', 'miscounted', 'unheard')
#: Stamps have leapt if, after a gap in them, they are ahead of the clock by this share of it.
_LEAP_SHARE = 0.75

_COUNTED_FLAGS = int(
    MessageFlag.THINNED
    | MessageFlag.LATE
    | MessageFlag.BACKWARD
    | MessageFlag.FOREIGN_CLOCK
    | MessageFlag.UNSTAMPED
    | MessageFlag.UNNAMED
    | MessageFlag.MISCOUNTED
)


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
        if not np.count_nonzero(batch.flags & _COUNTED_FLAGS):
            return

        def flagged(flag: MessageFlag) -> int:
            return int(batch.has(flag).sum())

        self.stored -= flagged(MessageFlag.THINNED)
        self.late += flagged(MessageFlag.LATE)
        self.backward += flagged(MessageFlag.BACKWARD)
        self.foreign_clock += flagged(MessageFlag.FOREIGN_CLOCK)
        self.unstamped += flagged(MessageFlag.UNSTAMPED)
        self.unnamed += flagged(MessageFlag.UNNAMED)
        self.miscounted += flagged(MessageFlag.MISCOUNTED)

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
        self.dropped += losses.get('dropped', 0)
        self.damaged += losses.get('damaged', 0)
        self.overflows += losses.get('overflows', 0)
        self.stalls += losses.get('stalls', 0)
        self.unheard += losses.get('unheard', 0)
        self.late_ms += losses.get('late_ms', 0)
        if 'lost' in losses:
            self.lost = (self.lost or 0) + losses['lost']
        if not readings_ns:
            return
        start_ns = readings_ns[0] if self.heard_ns is None else self.heard_ns
        end_ns = max(start_ns, readings_ns[-1])
        for kind in LOSS_KINDS:
            if count := losses.get(kind):
                span = LossSpan(kind=kind, count=count, start_ns=start_ns, end_ns=end_ns)
                self.losses = with_loss(self.losses, span)

    def reject(self, count: int, error: Exception | str) -> None:
        """Count messages that could not be read or encoded, and keep the first reason."""
        self.bad += count
        self.cause = self.cause or str(error)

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
    ) -> TopicReport:
        """Return the stored report.

        Parameters
        ----------
        start_ns, end_ns
            The clock at the file's time 0, and at its end.
        topic
            None if it was asked for and never found.
        is_command
            Whether it commands joints, and so is on demand however steady it is.
        may_end
            Whether its silence up to `end_ns` is no gap.
        """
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
        if self.stalls:
            gaps = [gap for gap in gaps if not self._is_in_stall(*gap)]

        report = TopicReport(
            type=topic.type if topic else '',
            losses=self._losses_until(end_ns),
            received=self.received,
            stored=self.stored,
            dropped=self.dropped,
            lost=self.lost,
            damaged=self.damaged,
            overflows=self.overflows,
            stalls=self.stalls,
            bad=self.bad,
            late=self.late,
            backward=self.backward,
            leaps=self.leaps,
            foreign_clock=self.foreign_clock,
            unnamed=self.unnamed,
            miscounted=self.miscounted,
            unstamped=self.unstamped,
            unheard=self.unheard,
            late_start=self.late_ms / 1000,
            rate=self.intervals * NS_PER_S / self.span_ns if self.span_ns else 0.0,
            longest_gap=0.0 if latched else max(self.longest_ns, silence) / NS_PER_S,
            gaps=[[(time - start_ns) / NS_PER_S for time in gap] for gap in gaps],
            latched=latched,
            habit=habit.value,
            cause=self.cause,
        )
        if not self.losses:
            del report['losses']
        if not self.unheard:
            del report['late_start']
        for key in _ONLY_IF_ANY:
            if not report[key]:
                report.pop(key)
        return report

    def _losses_until(self, end_ns: int) -> list[LossSpan]:
        # The last reading may be from after a jump of the clock, which ended the part.
        return [
            {**span, 'end_ns': max(span['start_ns'], min(span['end_ns'], end_ns))}
            for span in self.losses
        ]


def topic_reports(
    counts: Mapping[str, TopicHealth],
    topics: Mapping[str, Topic],
    absent: Mapping[str, str],
    start_ns: int,
    now_ns: int,
    commands: Collection[str] | None = None,
) -> dict[str, TopicReport]:
    """Return each topic's report.

    Parameters
    ----------
    counts, topics
        By name. A topic with no counts gets an empty report.
    absent
        Why a requested topic has no messages.
    start_ns, now_ns
        The clock at the file's time 0, and now. The run lasts at least until its last message.
    commands
        The ``JointState`` topics that are commands, where `counts` were made of times alone.
    """
    counts = {name: TopicHealth() for name in (*topics, *absent)} | dict(counts)
    end_ns = max([now_ns, *(health.heard_ns or 0 for health in counts.values())])
    if commands is None:
        names = (name for name, topic in topics.items() if topic.type == JOINT_STATE)
        commands = joint_commands({n: counts[n].joint_traits or JointTraits() for n in names})
    steady = [
        health.rhythm
        for name, health in counts.items()
        if health.rhythm.period and habit_of(topics.get(name), health.rhythm) is Habit.STEADY
    ]
    # A script sends a few messages of each of its topics in turn. A robot has one that goes on.
    are_bursts = len(steady) > 1 and all(rhythm.is_one_burst for rhythm in steady)
    reports = {}
    for name, health in sorted(counts.items()):
        report = health.report(start_ns, end_ns, topics.get(name), name in commands, are_bursts)
        if health.heard_ns is None and not health.received:
            report['cause'] = health.cause or absent.get(name, '')
        reports[name] = report
    return reports
