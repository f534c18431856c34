"""The messages of several topics of one type, which are decoded and sampled as one batch."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.topics import JOINT_STATE, Topic


@dataclass
class TopicGroup:
    """Messages, topic after topic. Joint topics and bulky ones are always alone in their group.

    Attributes
    ----------
    batch
        All the messages. Its ``topic`` is the first of `topics`, and stands for their type.
    owners
        For each message, the index of its topic. It never decreases.
    """

    topics: list[Topic]
    batch: Batch
    owners: np.ndarray

    @classmethod
    def of_batch(cls, batch: Batch) -> TopicGroup:
        """Return a group of one topic."""
        return cls([batch.topic], batch, np.zeros(len(batch), np.intp))

    def take(self, rows: np.ndarray) -> TopicGroup:
        """Return a copy with the messages at these indices, which keep the topics in order."""
        return TopicGroup(self.topics, self.batch.take(rows), self.owners[rows])

    def batches(self) -> list[Batch]:
        """Return a batch for each topic that has messages. They share the group's table."""
        if len(self.topics) == 1:
            return [self.batch] if len(self.batch) else []
        payloads = self.batch.payloads
        table = self.batch.table
        bounds = self.owners.searchsorted(np.arange(len(self.topics) + 1)).tolist()
        return [
            Batch(topic, payloads[first:end], table[:, first:end])
            for topic, (first, end) in zip(self.topics, itertools.pairwise(bounds), strict=True)
            if first < end
        ]


def group_by_type(batches_by_topic: Iterable[Sequence[Batch]]) -> list[TopicGroup]:
    """Join each topic's batches, and the topics that have one definition."""
    members: defaultdict[object, list[Sequence[Batch]]] = defaultdict(list)
    for batches in batches_by_topic:
        topic = batches[-1].topic
        if topic.type == JOINT_STATE or topic.is_bulky:
            members[topic.name].append(batches)
        else:
            members[topic.type, topic.schema].append(batches)
    return [_joined(group) for group in members.values()]


def _joined(batches_by_topic: list[Sequence[Batch]]) -> TopicGroup:
    if len(batches_by_topic) == 1:
        return TopicGroup.of_batch(Batch.joined(batches_by_topic[0]))
    topics = []
    tables = []
    counts = []
    payloads: list[bytes] = []
    for batches in batches_by_topic:
        first = len(payloads)
        for batch in batches:
            payloads += batch.payloads
            tables.append(batch.table)
        topics.append(batches[-1].topic)
        counts.append(len(payloads) - first)
    every = Batch(topics[0], payloads, np.concatenate(tables, axis=1))
    return TopicGroup(topics, every, np.repeat(np.arange(len(topics)), counts))


def running_maximum(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Return, for each message, the greatest value of its topic up to and including its own."""
    if owners[0] == owners[-1]:
        return np.maximum.accumulate(values)
    distinct, ranks = np.unique(values, return_inverse=True)
    # Each topic's ranks are lifted above those of the topics before it.
    lifts = owners * len(distinct)
    return distinct[np.maximum.accumulate(ranks + lifts) - lifts]
