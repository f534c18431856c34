"""A bag's messages as they are: a window of them serialised, or all of them as a log."""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Collection, Iterable, Iterator

from skelarm_recording.conversion.options import Cut
from skelarm_recording.formats.bag.reader import Bag, RawMessage
from skelarm_recording.messages.topics import TF_MESSAGE, Message, MessageLog
from skelarm_recording.messages.values import NS_PER_S

#: A bag has no frames, so its log counts them at this period from the first message.
FRAME_NS = 10_000_000


def window(bag: Bag, topics: Collection[str], cut: Cut) -> list[Iterator[RawMessage]]:
    """Return the messages that `cut` keeps of each stretch of the clock that it reaches.

    Its times count from the first message that is not latched, and run on across resets.
    """
    passing = [name for name, topic in bag.topics.items() if not topic.latched]
    stretches, elapsed_ns = [], 0
    for stretch, (first_ns, last_ns) in enumerate(bag.spans):
        if cut.trims:
            first_ns = next((m[1] for m in bag.read(passing, stretch)), first_ns)
        start_ns = first_ns + round(cut.start * NS_PER_S) - elapsed_ns
        end_ns = last_ns
        if cut.end < 1e9:
            end_ns = first_ns + round(cut.end * NS_PER_S) - elapsed_ns
        elapsed_ns += last_ns - first_ns
        if start_ns <= last_ns and end_ns >= first_ns:
            from_ns = start_ns if start_ns > first_ns else -math.inf
            carried = _latched(bag, topics, stretch, start_ns) if start_ns > first_ns else []
            stretches.append(itertools.chain(carried, bag.read(topics, stretch, from_ns, end_ns)))
    if not stretches:
        raise cut.past_the_end(bag.path, elapsed_ns / NS_PER_S)
    return stretches  # type: ignore[return-value]


def _latched(bag: Bag, topics: Iterable[str], stretch: int, start_ns: int) -> list[RawMessage]:
    """Return the latched messages that held at `start_ns`, as if received then."""
    carried = []
    for name in topics:
        if bag.topics[name].latched:
            # Each publisher of static transforms adds to those of the others.
            count = None if bag.topics[name].type == TF_MESSAGE else 1
            earlier = list(itertools.islice(bag.before(name, start_ns, stretch), count))
            carried += [(name, start_ns, data) for _, _, data in reversed(earlier)]
    return carried


class BagLog(MessageLog):
    """Every message of a bag up to the first reset of its clock, decoded when asked for."""

    def __init__(self, bag: Bag) -> None:
        self._bag = bag
        self.topics = {name: bag.topics[name] for name in bag.counts if name not in bag.undefined}
        self._stamped = {name for name, topic in self.topics.items() if topic.schema.stamped}

    def count(self, topic: str) -> int:
        return self._bag.counts[topic] if topic in self.topics else 0

    def span_ns(self) -> tuple[int, int] | None:
        return self._bag.spans[0]

    def read(self, topics: Collection[str], start_ns: int | None = None) -> Iterator[Message]:
        known = [name for name in topics if name in self.topics]
        raw = self._bag.read(known, 0, -math.inf if start_ns is None else start_ns)
        return itertools.starmap(self._message, raw)

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        return itertools.starmap(self._message, self._bag.before(topic, end_ns))

    def _message(self, name: str, receive_ns: int, data: bytes) -> Message:
        stamp_ns = 0
        if name in self._stamped and len(data) >= 12:
            sec, nanosec = struct.unpack_from('<iI' if data[1] else '>iI', data, 4)
            stamp_ns = sec * NS_PER_S + nanosec
        elapsed_ns = receive_ns - self._bag.spans[0][0]
        return Message(
            self.topics[name],
            -(-elapsed_ns // FRAME_NS),
            stamp_ns or receive_ns,
            receive_ns,
            elapsed_ns,  # It orders messages as a count would, wherever reading starts.
            data=data,
        )
