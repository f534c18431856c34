"""Messages that are stored in blocks, read in order of arrival with no object for each."""

from __future__ import annotations

import copy
import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.packed_batch import PackedBatch
from skelarm_recording.messages.topics import MessageLog


class BlockLog(MessageLog):
    """A log that can give some topics a block at a time."""

    @abstractmethod
    def blocks(self, topic: str, start_ns: int, end_ns: int) -> Iterator[Batch] | None:
        """Return the messages received in a window, in order. None if each must be read alone."""


def rows_of(batch: Batch, rows: Any) -> Batch:
    """Return the messages at some indices, still in their buffer if they are packed."""
    if isinstance(batch, PackedBatch):
        return PackedBatch(batch.topic, batch.packed.take(rows), batch.table[:, rows])
    return batch.take(rows)


def in_arrival_order(batches: list[Batch]) -> Batch:
    """Return the messages of some batches of one topic as one, by receive time and arrival."""
    batch = PackedBatch.joined(batches)
    return rows_of(batch, np.lexsort((batch.arrival, batch.receive_ns)))


def rebatched(blocks: Iterable[Batch], max_messages: int, max_bytes: int) -> Iterator[Batch]:
    """Join small blocks and cut large ones. The batches have times, and no frames or flags."""
    waiting: list[Batch] = []
    count = 0
    size = 0
    for block in blocks:
        waiting.append(block)
        count += len(block)
        size += block.size
        if count >= max_messages or size >= max_bytes:
            yield from _cut(PackedBatch.joined(waiting), max_messages)
            waiting = []
            count = 0
            size = 0
    if waiting:
        yield from _cut(PackedBatch.joined(waiting), max_messages)


def _cut(batch: Batch, max_messages: int) -> Iterator[Batch]:
    count = math.ceil(len(batch) / max_messages)
    for rows in np.array_split(np.arange(len(batch)), count):
        cut = rows_of(batch, rows)
        timed = copy.copy(cut)
        timed.table = np.zeros_like(cut.table)
        timed.time_ns = cut.time_ns
        timed.receive_ns = cut.receive_ns
        timed.arrival = cut.arrival
        yield timed
