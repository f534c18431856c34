"""The message log of a recording that holds channels and images, but no messages."""

from __future__ import annotations

import bisect
import collections
import functools
import heapq
import itertools
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from skelarm_recording.messages.topics import Message, MessageLog, arrival_order
from skelarm_recording.messages.values import Values
from skelarm_recording.recording.rebuilt.grid import Grid, GridBlock, RebuiltTopic
from skelarm_recording.recording.rebuilt.plain_topics import plain_topics
from skelarm_recording.recording.rebuilt.recorded_topics import joint_topics, recorded_topics
from skelarm_recording.recording.streams import Camera

#: Each set of topics that was read lately keeps its place, and so one block of its channels.
MAX_CURSORS = 64


class RebuiltLog(MessageLog):
    """Messages built from a recording's grid and cameras, a block of frames at a time.

    A recording made from ROS topics gives those topics back, each value once, with its stamp.
    Any other gives ``/joint_states``, ``/imu``, ``/pose``, an image topic per camera, and a topic
    of numbers for each remaining channel. A message counts as received at its frame's time.

    Messages are numbered topic by topic, so ``arrival`` is unique and orders those of one time.
    """

    def __init__(self, grid: Grid, cameras: Mapping[str, Camera]) -> None:
        found = [*joint_topics(grid), *recorded_topics(grid, cameras)]
        found += plain_topics(grid, cameras, {rebuilt.topic.name for rebuilt in found})
        # Latched topics go first within a frame, as they describe the rest.
        found.sort(key=lambda rebuilt: not rebuilt.topic.latched)
        self._counts, self._span_ns = _survey(found)
        self._rebuilt = {each.topic.name: each for each in found if self._counts[each.topic.name]}
        self.topics = {name: rebuilt.topic for name, rebuilt in self._rebuilt.items()}
        totals = itertools.accumulate(map(self.count, self.topics), initial=0)
        first_arrivals = dict(zip(self.topics, totals, strict=False))
        self._cursor = functools.lru_cache(MAX_CURSORS)(
            functools.partial(_Cursor, self._rebuilt, first_arrivals)
        )

    def count(self, topic: str) -> int:
        return self._counts[topic]

    def span_ns(self) -> tuple[int, int] | None:
        return self._span_ns

    def read(self, topics: Collection[str], start_ns: int | None = None) -> Iterator[Message]:
        wanted = (rebuilt for name, rebuilt in self._rebuilt.items() if name in topics)
        cursors = [
            self._cursor(tuple(rebuilt.topic.name for rebuilt in group))
            for group in _by_grid(wanted).values()
        ]
        return heapq.merge(*(cursor.read(start_ns) for cursor in cursors), key=arrival_order)

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        return self._cursor((topic,)).before(end_ns) if topic in self.topics else iter(())


def _by_grid(topics: Iterable[RebuiltTopic]) -> dict[Grid, list[RebuiltTopic]]:
    """Group the topics that one pass can serve. A camera has a grid of its own."""
    groups = collections.defaultdict(list)
    for rebuilt in topics:
        groups[rebuilt.grid].append(rebuilt)
    return groups


def _survey(
    topics: Sequence[RebuiltTopic],
) -> tuple[collections.Counter[str], tuple[int, int] | None]:
    """Return each topic's number of messages, and the first and last receive time of all."""
    counts: collections.Counter[str] = collections.Counter()
    span_ns = None
    for grid, group in _by_grid(topics).items():
        channels = sorted({name for rebuilt in group for name in rebuilt.finder.channels})
        for block in grid.blocks(channels):
            for rebuilt in group:
                rows, _ = rebuilt.finder.find(block)
                counts[rebuilt.topic.name] += len(rows)
                if len(rows):
                    ends_ns = [*block.times_ns[rows[[0, -1]]].tolist(), *(span_ns or ())]
                    span_ns = min(ends_ns), max(ends_ns)
    return counts, span_ns


class _BlockMessages(NamedTuple):
    """The messages of one topic in one block."""

    rebuilt: RebuiltTopic
    block: GridBlock
    rows: np.ndarray
    stamps_ns: np.ndarray
    first_arrival: int

    def count_before(self, time_ns: int) -> int:
        return int(self.rows.searchsorted(self.block.times_ns.searchsorted(time_ns)))

    def message(self, index: int) -> Message:
        row = self.rows[index]
        stamp_ns = int(self.stamps_ns[index])
        frame = int(self.block.numbers[row])
        receive_ns = int(self.block.times_ns[row])
        values = functools.partial(self._values, row, stamp_ns, receive_ns)
        arrival = self.first_arrival + index
        return Message(self.rebuilt.topic, frame, stamp_ns, receive_ns, arrival, values=values)

    def _values(self, row: int, stamp_ns: int, receive_ns: int) -> Values:
        channels = self.block.channels
        numbers = {name: np.array(channels[name][row], float) for name in self.rebuilt.channels}
        return self.rebuilt.build(numbers, stamp_ns, receive_ns)


class _Cursor:
    """Reads some topics of one grid, holding one block. Going back starts a new pass."""

    def __init__(
        self,
        topics: Mapping[str, RebuiltTopic],
        first_arrivals: Mapping[str, int],
        names: Sequence[str],
    ) -> None:
        self._topics = [topics[name] for name in names]
        self._first_arrivals = [first_arrivals[name] for name in names]
        self._lock = threading.Lock()
        self._blocks: Iterator[list[_BlockMessages]] | None = None
        self._number = -1
        self._held = list[_BlockMessages]()
        #: Of each block seen so far: its last time, and whether it has any message.
        self._ends_ns: list[int] = []
        self._has_messages: list[bool] = []

    def read(self, start_ns: int | None) -> Iterator[Message]:
        number = 0 if start_ns is None else self._block_at(start_ns)
        while block := self._block(number):
            streams = []
            for messages in block:
                first = 0 if start_ns is None else messages.count_before(start_ns)
                streams.append(map(messages.message, range(first, len(messages.rows))))
            yield from heapq.merge(*streams, key=arrival_order)
            number += 1

    def before(self, end_ns: int) -> Iterator[Message]:
        last = self._block_at(end_ns)
        for number in reversed(np.flatnonzero(self._has_messages[: last + 1]).tolist()):
            (messages,) = self._block(number)
            yield from map(messages.message, reversed(range(messages.count_before(end_ns))))

    def _block_at(self, time_ns: int) -> int:
        """Return the number of the first block that reaches a time, or the number of blocks."""
        while (number := bisect.bisect_left(self._ends_ns, time_ns)) == len(self._ends_ns):
            if not self._block(number):
                break
        return number

    def _block(self, number: int) -> list[_BlockMessages]:
        """Return each topic's messages in a block, or an empty list past the last block."""
        with self._lock:
            # A pass that fails is not put back, so that the next call meets the same error.
            blocks = self._blocks
            self._blocks = None
            if blocks is None or number < self._number:
                blocks = self._find_messages()
                self._number = -1
            while self._number < number and (found := next(blocks, None)):
                self._number += 1
                self._held = found
                if self._number == len(self._ends_ns):
                    self._has_messages.append(any(len(messages.rows) for messages in found))
                    self._ends_ns.append(int(found[0].block.times_ns[-1]))
            self._blocks = blocks
            return self._held if self._number == number else []

    def _find_messages(self) -> Iterator[list[_BlockMessages]]:
        topics = self._topics
        arrivals = self._first_arrivals
        channels = sorted(
            {name for topic in topics for name in (*topic.channels, *topic.finder.channels)}
        )
        for block in topics[0].grid.blocks(channels):
            found = [
                _BlockMessages(rebuilt, block, *rebuilt.finder.find(block), arrival)
                for rebuilt, arrival in zip(topics, arrivals, strict=True)
            ]
            arrivals = [messages.first_arrival + len(messages.rows) for messages in found]
            yield found
