"""One topic's new messages as plain lists, and the batches that many topics' become at once.

With a thousand topics a drain has a few messages of each. numpy would then cost more than taking
them does, and each array that it makes can hand the interpreter lock to a busy thread.
"""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import NamedTuple

from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.topics import Topic

_OF_MANY_TOPICS = Topic('', '')


class Arrivals(NamedTuple):
    """A list for each of the rows of `Batch` that the middleware fills, in order of arrival."""

    payloads: list[bytes]
    receive_ns: list[int]
    sent_ns: list[int]
    sequence: list[int]
    publisher: list[int]

    def merged(self, later: Arrivals) -> Arrivals:
        """Return the messages of both, in order of receive time."""
        both = _joined([self, later])
        if self.receive_ns[-1] <= later.receive_ns[0]:
            return both
        order = sorted(range(len(both.payloads)), key=both.receive_ns.__getitem__)
        return Arrivals._make([column[row] for row in order] for column in both)

    def split(self, cutoff_ns: float) -> tuple[Arrivals | None, Arrivals | None]:
        """Return those received by a time, and the later ones. None stands for no messages."""
        count = bisect.bisect_right(self.receive_ns, cutoff_ns)
        if count == len(self.payloads):
            return self, None
        if count == 0:
            return None, self
        earlier = Arrivals._make(column[:count] for column in self)
        return earlier, Arrivals._make(column[count:] for column in self)


def _joined(by_topic: Sequence[Arrivals]) -> Arrivals:
    whole = Arrivals([], [], [], [], [])
    for arrivals in by_topic:
        whole.payloads.extend(arrivals.payloads)
        whole.receive_ns.extend(arrivals.receive_ns)
        whole.sent_ns.extend(arrivals.sent_ns)
        whole.sequence.extend(arrivals.sequence)
        whole.publisher.extend(arrivals.publisher)
    return whole


def joined_batch(by_topic: Sequence[Arrivals], topic: Topic = _OF_MANY_TOPICS) -> Batch:
    """Return the messages of any number of topics, one topic after another."""
    whole = _joined(by_topic)
    batch = Batch.received(topic, whole.payloads, whole.receive_ns, 0, whole.publisher)
    batch.sent_ns = whole.sent_ns
    batch.sequence = whole.sequence
    return batch


def batches_by_topic(
    whole: Batch, topics: Sequence[Topic], by_topic: Sequence[Arrivals]
) -> list[Batch]:
    """Return a batch for each topic of a `joined_batch`. They are views of its table."""
    batches = []
    end = 0
    for topic, arrivals in zip(topics, by_topic, strict=True):
        start = end
        end += len(arrivals.payloads)
        batches.append(Batch(topic, arrivals.payloads, whole.table[:, start:end]))
    return batches
