"""A topic, and what is kept of its messages."""

from __future__ import annotations

import abc
from collections.abc import Iterable

import numpy as np

from skelarm_recording.analysis.findings.survey.arrivals import ArrivalTimes
from skelarm_recording.analysis.findings.survey.fields import Fields
from skelarm_recording.analysis.findings.survey.stamp_ages import StampAges
from skelarm_recording.analysis.findings.survey.summaries import Slices
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.messages.video.packets import is_video
from skelarm_recording.sampling.habits import Habit, habit_of


class Watcher(abc.ABC):
    """Looks into one topic's messages. What it keeps must not grow with the run."""

    def __init__(self, topic: Topic, slices: Slices) -> None:
        self.topic = topic
        self.slices = slices

    @staticmethod
    @abc.abstractmethod
    def suits(topic: Topic) -> bool:
        """Return whether a topic is to have such a watcher."""

    @abc.abstractmethod
    def add(self, fields: Fields) -> None:
        """Take the next messages, of which there is at least one."""


class WatchedTopic:
    """A topic, with its arrivals, the ages of its stamps, and the watchers that suit it.

    Attributes
    ----------
    damage
        Why some of its messages could not be read, if so.
    """

    def __init__(
        self, topic: Topic, watchers: Iterable[type[Watcher]], slices: Slices, start_ns: int
    ) -> None:
        self.topic = topic
        self.damage = ''
        self.is_video = topic.is_video
        self.arrivals = ArrivalTimes()
        has_stamps = topic.schema.stamped and habit_of(topic) is not Habit.ON_DEMAND
        self.stamps = StampAges(slices, start_ns) if has_stamps else None
        self.watchers = [watcher(topic, slices) for watcher in watchers if watcher.suits(topic)]
        self._start_ns = start_ns

    @property
    def needs_content(self) -> bool:
        """Whether anything looks into the messages."""
        return bool(self.stamps or self.watchers)

    def add_arrivals(self, receive_ns: np.ndarray) -> None:
        """Take the receive times of the next messages."""
        self.arrivals.add((receive_ns - self._start_ns) / NS_PER_S)

    def add_content(self, batch: Batch) -> None:
        """Take the next messages, or a sample of them."""
        self.is_video |= is_video(batch)
        if self.stamps:
            self.stamps.add(batch)
        if self.watchers and len(fields := Fields(batch, self._start_ns)):
            for watcher in self.watchers:
                watcher.add(fields)
