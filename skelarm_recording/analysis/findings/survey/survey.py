"""One reading of a run's messages, and what the detectors have kept of it."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator
from typing import TypeVar

import numpy as np

from skelarm_recording.analysis.findings.survey.feeding import feed
from skelarm_recording.analysis.findings.survey.summaries import Slices
from skelarm_recording.analysis.findings.survey.watched import WatchedTopic, Watcher
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.recording import Recording
from skelarm_recording.sampling.habits import Habit, habit_of, is_announcement, reported_habit
from skelarm_recording.series.joint_topics import recorded_commands

#: Of images and clouds one is read in this many seconds, and at most this many of a topic.
_MIN_SAMPLE_STEP_S = 0.25
_MAX_SAMPLES = 600

_Watcher = TypeVar('_Watcher', bound=Watcher)


class Survey:
    """Reads a run. A file that holds no messages has no `topics`.

    Attributes
    ----------
    reports
        The recorder's health report of each topic.
    end
        When the last message came, in seconds.
    sample_step
        The seconds between the images or clouds that were read.
    """

    def __init__(self, recording: Recording, watchers: Collection[type[Watcher]]) -> None:
        self.recording = recording
        self.reports = recording.metadata.health.get('topics', {})
        log = recording.recorded_log
        span_ns = log.span_ns() if log else None
        self.end = max(span_ns[1] - recording.start_ns, 0) / NS_PER_S if span_ns else 0.0
        self.slices = Slices(self.end)
        self.sample_step = max(_MIN_SAMPLE_STEP_S, self.end / _MAX_SAMPLES)
        self.topics = {
            name: WatchedTopic(topic, watchers, self.slices, recording.start_ns)
            for name, topic in sorted(log.topics.items() if log else ())
            if not is_announcement(topic)
        }
        with np.errstate(all='ignore'):
            feed(recording, self.topics, round(self.sample_step * NS_PER_S))

    def watchers(self, kind: type[_Watcher]) -> dict[str, _Watcher]:
        """Return, by topic, the watchers of a class."""
        return {
            name: watcher
            for name, watched in self.topics.items()
            for watcher in watched.watchers
            if isinstance(watcher, kind)
        }

    @functools.cached_property
    def steady(self) -> dict[str, WatchedTopic]:
        """The topics that are sent at a steady rate."""
        topics = self.topics.items()
        return {name: watched for name, watched in topics if self.habit(name) is Habit.STEADY}

    def with_rhythm(self) -> Iterator[tuple[str, WatchedTopic]]:
        """Yield the steady topics whose period the file shows."""
        for name, watched in self.steady.items():
            if watched.arrivals.health.rhythm.period and not self.is_thinned(name):
                yield name, watched

    def habit(self, name: str) -> Habit:
        """Return the habit in the health report, unless the messages tell more than it could."""
        report = self.reports.get(name, {})
        watched = self.topics.get(name)
        if not watched:
            return reported_habit(name, report)
        if name in self._joint_commands:
            return Habit.ON_DEMAND
        # A report has the habit of a run's first part, which may be too short to show one.
        if report.get('habit') == Habit.STEADY.value:
            return Habit.STEADY
        return habit_of(watched.topic, watched.arrivals.health.rhythm)

    def is_thinned(self, name: str) -> bool:
        """Return whether the recorder left out some of a topic's messages on purpose."""
        report = self.reports.get(name, {})
        missing = report.get('received', 0) - (report.get('stored') or 0)
        return missing > (report.get('dropped') or 0) + (report.get('damaged') or 0)

    @functools.cached_property
    def _joint_commands(self) -> Collection[str]:
        return recorded_commands(self.recording)
