"""A batch whose messages become Python objects only if they are asked for one by one."""

from __future__ import annotations

import functools

import numpy as np

from skelarm_recording.messages.batch import OVERHEAD_BYTES, Batch
from skelarm_recording.messages.columns import Columns
from skelarm_recording.messages.packed import PackedPayloads
from skelarm_recording.messages.stamps import leading_times_ns
from skelarm_recording.messages.topics import Topic


class PackedBatch(Batch):
    """Newly received messages, as of `Batch.received`, that lie in one buffer."""

    def __init__(
        self, topic: Topic, packed: PackedPayloads, receive_ns: np.ndarray, arrival: np.ndarray
    ) -> None:
        self.topic = topic
        self.packed = packed
        self.table = np.zeros((self.ROWS, len(packed)), np.int64)
        self.time_ns = self.receive_ns = receive_ns
        self.arrival = arrival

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
