"""An epoch of a bag as a log, which reads no more than it is asked for."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator

import numpy as np

from skelarm_recording.formats.bag.reading.clocks import BagEpoch
from skelarm_recording.messages.topics import Message, MessageLog


class EpochLog(MessageLog):
    """The messages of an epoch. They have no frames, and their times are their receive times."""

    def __init__(self, epoch: BagEpoch) -> None:
        self._epoch = epoch
        self.topics = epoch.bag.topics

    def count(self, topic: str) -> int:
        return sum(map(len, self._epoch.entry_groups([topic])))

    def span_ns(self) -> tuple[int, int]:
        return self._epoch.extent_ns

    def read(self, topics: Collection[str], start_ns: int | None = None) -> Iterator[Message]:
        for entries in self._epoch.entry_groups(
            topics, -math.inf if start_ns is None else start_ns
        ):
            yield from self._messages(entries)

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        for entries in self._epoch.entry_groups([topic], end_ns=end_ns - 1, backwards=True):
            yield from reversed(self._messages(entries))

    def _messages(self, entries: np.ndarray) -> list[Message]:
        bag = self._epoch.bag
        messages = []
        for (time_ns, number, chunk_slice, place), data in zip(
            entries.tolist(), bag.load(entries), strict=True
        ):
            if data is not None:
                arrival = (chunk_slice << 32) + place
                topic = self.topics[bag.names[number]]
                messages.append(Message(topic, 0, time_ns, time_ns, arrival, data=data))
        return messages
