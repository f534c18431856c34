"""A run of a bag's clock as a log, which reads no more than it is asked for."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator

import numpy as np

from skelarm_recording.formats.bag.reading.clocks import Span
from skelarm_recording.messages.topics import Message, MessageLog


class SpanLog(MessageLog):
    """The messages of a span. They have no frames, and their times are their receive times."""

    def __init__(self, span: Span) -> None:
        self._span = span
        self.topics = span.bag.topics

    def count(self, topic: str) -> int:
        return sum(map(len, self._span.runs([topic])))

    def span_ns(self) -> tuple[int, int]:
        return self._span.extent_ns

    def read(self, topics: Collection[str], start_ns: int | None = None) -> Iterator[Message]:
        for run in self._span.runs(topics, -math.inf if start_ns is None else start_ns):
            yield from self._messages(run)

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        for run in self._span.runs([topic], end_ns=end_ns - 1, backwards=True):
            yield from reversed(self._messages(run))

    def _messages(self, run: np.ndarray) -> list[Message]:
        bag = self._span.bag
        messages = []
        for (time_ns, topic, piece, place), data in zip(run.tolist(), bag.load(run), strict=True):
            if data is not None:
                arrival = (piece << 32) + place
                own = self.topics[bag.names[topic]]
                messages.append(Message(own, 0, time_ns, time_ns, arrival, data=data))
        return messages
