"""The messages of an archive or a bag, in order of arrival."""

from __future__ import annotations

import heapq
import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from skelarm_recording.formats.lac.index import IndexRow
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.block_log import BlockLog, in_arrival_order, rows_of
from skelarm_recording.messages.topics import Message, Topic, arrival_order


class TopicMessages(ABC):
    """One topic's messages, in blocks that each know their range of receive times."""

    topic: Topic

    @property
    @abstractmethod
    def index_rows(self) -> list[IndexRow]:
        """The blocks of messages, each of which is read as a whole."""

    @abstractmethod
    def messages(self, index_row: IndexRow) -> list[Message]:
        """Return the messages of a block, or none if it is damaged."""


class TopicBlocks(TopicMessages):
    """One topic's messages, which are stored as batches."""

    @abstractmethod
    def block(self, index_row: IndexRow) -> Batch | None:
        """Return the messages of a block as they are stored, or None if it is damaged."""


class StoredLog(BlockLog):
    """Reads blocks of messages in order of arrival.

    Messages are stored by stamp, which is nearly the order of arrival, so only blocks that overlap
    in time are held in memory together.
    """

    def __init__(self, tables: Mapping[str, TopicMessages]) -> None:
        self._tables = tables
        self.topics = {name: table.topic for name, table in tables.items()}

    def count(self, topic: str) -> int:
        return sum(index_row.rows for index_row in self._tables[topic].index_rows)

    def span_ns(self) -> tuple[int, int] | None:
        index_rows = [
            index_row for table in self._tables.values() for index_row in table.index_rows
        ]
        if not index_rows:
            return None
        return min(index_row.first_ns for index_row in index_rows), max(
            index_row.last_ns for index_row in index_rows
        )

    def read(self, topics: Collection[str], start_ns: int | None = None) -> Iterator[Message]:
        start = -math.inf if start_ns is None else start_ns
        streams = [self._after(topic, start) for topic in topics]
        return streams[0] if len(streams) == 1 else heapq.merge(*streams, key=arrival_order)

    def _after(self, topic: str, start: float) -> Iterator[Message]:
        index_rows = [
            index_row for index_row in self._tables[topic].index_rows if index_row.last_ns >= start
        ]
        index_rows.sort(key=lambda index_row: index_row.first_ns)
        bounds = [*(index_row.first_ns for index_row in index_rows[1:]), math.inf]
        waiting: list[Message] = []
        for index_row, bound in zip(index_rows, bounds, strict=False):
            waiting += (
                m for m in self._tables[topic].messages(index_row) if m.receive_ns >= start
            )
            waiting.sort(key=arrival_order, reverse=True)
            while waiting and waiting[-1].receive_ns < bound:
                yield waiting.pop()

    def blocks(self, topic: str, start_ns: int, end_ns: int) -> Iterator[Batch] | None:
        table = self._tables[topic]
        # Images and clouds are not stored as they were published.
        if not isinstance(table, TopicBlocks) or table.topic.is_bulky:
            return None
        return _blocks_in_order(table, start_ns, end_ns)

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        index_rows = [
            index_row
            for index_row in self._tables[topic].index_rows
            if index_row.first_ns < end_ns
        ]
        index_rows.sort(key=lambda index_row: -index_row.last_ns)
        bounds = [*(index_row.last_ns for index_row in index_rows[1:]), -math.inf]
        waiting: list[Message] = []
        for index_row, bound in zip(index_rows, bounds, strict=False):
            waiting += (
                m for m in self._tables[topic].messages(index_row) if m.receive_ns < end_ns
            )
            waiting.sort(key=arrival_order)
            while waiting and waiting[-1].receive_ns > bound:
                yield waiting.pop()


def _blocks_in_order(table: TopicBlocks, start_ns: int, end_ns: int) -> Iterator[Batch]:
    index_rows = [
        index_row
        for index_row in table.index_rows
        if index_row.last_ns >= start_ns and index_row.first_ns < end_ns
    ]
    index_rows.sort(key=lambda index_row: index_row.first_ns)
    bounds_ns = [*(index_row.first_ns for index_row in index_rows[1:]), end_ns]
    waiting: list[Batch] = []
    for index_row, bound_ns in zip(index_rows, bounds_ns, strict=False):
        if (block := table.block(index_row)) is not None:
            waiting.append(block)
        if not waiting:
            continue
        batch = in_arrival_order(waiting)
        first = int(np.count_nonzero(batch.receive_ns < start_ns))
        end = max(first, int(np.count_nonzero(batch.receive_ns < bound_ns)))
        if first < end:
            yield rows_of(batch, np.arange(first, end))
        waiting = [rows_of(batch, np.arange(end, len(batch)))] if end < len(batch) else []
