"""Serialised messages of one topic, with the times of each."""

from __future__ import annotations

import enum
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from skelarm_recording.messages.columns import Columns
from skelarm_recording.messages.topics import Message, Topic

#: The memory that a message takes in a batch, in addition to its payload.
OVERHEAD_BYTES = 120


class MessageFlag(enum.IntEnum):
    """What is known of a message, as bits of `Batch.flags`."""

    #: A latched message of any age, which does not start the grid.
    STATIC = 1
    UNSTAMPED = 2
    FOREIGN_CLOCK = 4
    BACKWARD = 8
    LATE = 16
    #: The payload cannot be decoded.
    MALFORMED = 32
    #: Left out by ``camera_rate``, ``on_static`` or ``convert --rate``.
    THINNED = 64
    #: A joint message that a later one of the same frame replaces.
    BETWEEN_FRAMES = 128
    #: A joint message with a blank or repeated name.
    UNNAMED = 256
    #: An ``Image`` whose data is already the file that the archive is to hold, or a packed cloud.
    ENCODED = 512
    #: After a kill: it is in the archive, and only its frame is still to come.
    STORED = 1024
    #: A joint message whose positions, velocities or efforts are not one for each name.
    MISCOUNTED = 2048


def _row(number: int, doc: str) -> Any:
    def set_row(batch: Batch, values: Any) -> None:
        batch.table[number] = values

    return property(lambda batch: batch.table[number], set_row, doc=doc)


class Batch:
    """Messages of one topic. Each of the times and numbers is an int64 array, a row of `table`."""

    frame = _row(0, 'The first frame at or after `time_ns`.')
    time_ns = _row(1, 'The time on the grid: the header stamp, or else the receive time.')
    receive_ns = _row(2, "The receive time, on the recorder's clock.")
    arrival = _row(3, 'The rank among all messages received.')
    publisher = _row(4, 'A number that tells the publishers of a latched topic apart.')
    flags = _row(5, 'The sum of the `MessageFlag` values.')
    shown_in = _row(6, 'The first frame that shows the message: after `frame` if it came late.')
    sent_ns = _row(7, "The send time, on the publisher's wall clock; 0 if it is not known.")
    sequence = _row(8, "The publisher's count of its messages; 0 if it is not known.")
    ROWS = 9

    def __init__(self, topic: Topic, payloads: list[bytes], table: np.ndarray) -> None:
        self.topic = topic
        self.payloads = payloads
        self.table = table

    @classmethod
    def received(
        cls, topic: Topic, payloads: list[bytes], receive_ns: Any, arrival: Any, publisher: Any = 0
    ) -> Batch:
        """Return a batch of newly received messages, which have no frames or flags yet.

        Parameters
        ----------
        topic, payloads
            The topic, and the CDR of each message.
        receive_ns, arrival, publisher
            As the attributes of those names: an array with an item for each message, or one number
            for all.
        """
        batch = cls(topic, payloads, np.zeros((cls.ROWS, len(payloads)), np.int64))
        batch.time_ns = batch.receive_ns = receive_ns
        batch.arrival = arrival
        batch.publisher = publisher
        return batch

    @classmethod
    def joined(cls, batches: Sequence[Batch]) -> Batch:
        """Return the messages of several batches of one topic."""
        if len(batches) == 1:
            return batches[0]
        payloads = list(itertools.chain.from_iterable(batch.payloads for batch in batches))
        return cls(batches[-1].topic, payloads, np.hstack([batch.table for batch in batches]))

    def __len__(self) -> int:
        return len(self.payloads)

    @functools.cached_property
    def size(self) -> int:
        """The approximate memory use, in bytes."""
        return sum(map(len, self.payloads)) + OVERHEAD_BYTES * len(self)

    @functools.cached_property
    def columns(self) -> Columns:
        """The decoded fields."""
        return Columns(self.payloads, self.topic.schema)

    def messages(self, data: Sequence[Any] | None = None) -> list[Message]:
        """Return each as an object. `data` replaces the payloads, and may be what reads them."""
        timing = self.frame, self.time_ns, self.receive_ns, self.arrival, self.publisher
        return list(
            map(
                Message,
                itertools.repeat(self.topic),
                *(row.tolist() for row in timing),
                self.payloads if data is None else data,
                itertools.repeat(None),
                self.sent_ns.tolist(),
                self.sequence.tolist(),
            )
        )

    def has(self, flags: int) -> np.ndarray:
        """Tell which messages have any of these flags."""
        return self.flags & int(flags) != 0

    def mark(self, flag: MessageFlag, which: Any) -> None:
        """Give a flag to the messages that a mask or an index picks."""
        self.flags[which] |= int(flag)

    def where(self, mask: np.ndarray) -> Batch:
        """Return the messages that a mask picks: the batch itself, if that is all of them."""
        if mask.all():
            return self
        return Batch(
            self.topic, list(itertools.compress(self.payloads, mask.tolist())), self.table[:, mask]
        )

    def without(self, flags: int) -> Batch:
        """Return the messages that have none of these flags: the batch itself, if that is all."""
        return self.where(~self.has(flags)) if np.count_nonzero(self.flags) else self

    def take(self, rows: Any) -> Batch:
        """Return a copy with the messages at these indices."""
        rows = np.asarray(rows, np.intp)
        return Batch(
            self.topic, [self.payloads[row] for row in rows.tolist()], self.table[:, rows]
        )
