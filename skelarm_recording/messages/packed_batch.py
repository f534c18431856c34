"""A batch whose messages become Python objects only if they are asked for one by one."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from skelarm_recording.messages.batch import OVERHEAD_BYTES, Batch
from skelarm_recording.messages.columns import Columns
from skelarm_recording.messages.packed import PackedPayloads, Packer
from skelarm_recording.messages.stamps import leading_times_ns
from skelarm_recording.messages.topics import Topic


class PackedBatch(Batch):
    """Messages that lie in one buffer. To change any, `take` them first."""

    def __init__(self, topic: Topic, packed: PackedPayloads, table: np.ndarray) -> None:
        self.topic = topic
        self.packed = packed
        self.table = table

    @classmethod
    def arrived(
        cls, topic: Topic, packed: PackedPayloads, receive_ns: np.ndarray, arrival: np.ndarray
    ) -> PackedBatch:
        """Return newly received messages, as `Batch.received` does."""
        batch = cls(topic, packed, np.zeros((cls.ROWS, len(packed)), np.int64))
        batch.time_ns = batch.receive_ns = receive_ns
        batch.arrival = arrival
        return batch

    @classmethod
    def joined(cls, batches: Sequence[Batch]) -> Batch:
        """Return the messages of several batches of one topic, packed if they all are."""
        parts = [batch.packed for batch in batches if isinstance(batch, PackedBatch)]
        if len(batches) == 1 or len(parts) < len(batches):
            return Batch.joined(batches)
        packer = Packer(sum(map(len, parts)))
        for part in filter(len, parts):
            packer.add(part)
        return cls(
            batches[-1].topic, packer.finish(), np.hstack([batch.table for batch in batches])
        )

    def __len__(self) -> int:
        return len(self.packed)

    @functools.cached_property
    def payloads(self) -> list[bytes]:  # type: ignore[override]
        """The messages."""
        return list(self.packed)

    @functools.cached_property
    def size(self) -> int:
        return int(self.packed.sizes.sum()) + OVERHEAD_BYTES * len(self)

    @functools.cached_property
    def stamps(self) -> np.ndarray:
        """The `leading_times_ns` of the messages."""
        return leading_times_ns(self.packed)

    @functools.cached_property
    def columns(self) -> Columns:
        return Columns(self.packed, self.topic.schema)


def stamps_of(batch: Batch) -> np.ndarray:
    """Return the `leading_times_ns` of any batch's messages."""
    return batch.stamps if isinstance(batch, PackedBatch) else leading_times_ns(batch.payloads)
