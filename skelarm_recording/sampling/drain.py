"""What arrived over a moment: a batch for each topic, and the readings of the clock."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from skelarm_recording.messages.batch import OVERHEAD_BYTES, Batch
from skelarm_recording.messages.topics import Topic
from skelarm_recording.sampling.events import Event

#: Topic, receive time in nanoseconds, and CDR. With no topic it is a reading of the clock alone.
RawMessage = tuple[str, int, bytes]
#: The same, and then its send time and sequence number.
SentMessage = tuple[str, int, bytes, int, int]
FileMessage = RawMessage | SentMessage


def one_reading(now_ns: int | None, arrival: int = -1) -> np.ndarray:
    """Return a drain's `clock` with this reading, or with none."""
    if now_ns is None:
        return np.empty((2, 0), np.int64)
    return np.array([[arrival], [now_ns]], np.int64)


@dataclass
class Drain:
    """Messages of several topics, whose arrival numbers are above those of earlier drains.

    Attributes
    ----------
    clock
        Shape (2, N): the arrival number that each reading precedes, and the reading.
    is_backlog
        Whether messages that were held up by a stall may still be on their way.
    command
        ``pause``, ``resume`` or ``split``, which takes effect after the readings.
    losses
        By topic, how many messages are missing as ``dropped`` or ``lost``, and its ``overflows``.
    events
        Marks, labels and parameters.
    wall_step_ns
        By how much the wall clock was set, against a monotonic one, before the first reading.
    """

    batches: list[Batch] = field(default_factory=list)
    clock: np.ndarray = field(default_factory=lambda: one_reading(None))
    is_backlog: bool = False
    command: str = ''
    losses: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    events: list[Event] = field(default_factory=list)
    wall_step_ns: int = 0

    @property
    def size(self) -> int:
        """About how many bytes of memory it holds."""
        return sum(batch.size for batch in self.batches) + self.clock.nbytes

    @property
    def now_ns(self) -> int | None:
        """The last reading, if there is one."""
        return int(self.clock[1, -1]) if self.clock.size else None

    @property
    def is_only_clock(self) -> bool:
        """Whether nothing has come or happened, other than the clock's running."""
        has_losses = any(any(counts.values()) for counts in self.losses.values())
        return not (self.batches or self.command or self.events or self.wall_step_ns or has_losses)

    @classmethod
    def of_messages(
        cls, topics: Mapping[str, Topic], messages: Sequence[FileMessage], first_arrival: int
    ) -> Drain:
        """Return messages that came one after another, each with the clock at its receive time.

        Parameters
        ----------
        topics
            By name, every topic that the messages are of.
        messages
            In the order of their arrival.
        first_arrival
            The arrival number of the first.
        """
        columns: list[Any] = list(itertools.zip_longest(*messages, fillvalue=0)) or [(), (), ()]
        names, times, payloads, *sent = columns
        rows_of = defaultdict(list)
        for row, name in enumerate(names):
            rows_of[name].append(row)
        rows_of.pop('', None)
        arrivals = first_arrival + np.arange(len(messages))
        times_ns = np.array(times, np.int64)
        sending = np.array(sent, np.int64)
        batches = []
        for name, rows in rows_of.items():
            places = np.array(rows)
            cdr = [payloads[row] for row in rows]
            batch = Batch.received(topics[name], cdr, times_ns[places], arrivals[places])
            if sent:
                batch.sent_ns, batch.sequence = sending[:, places]
            batches.append(batch)
        return cls(batches, np.vstack([arrivals, times_ns]))


def drains_of(
    topics: Mapping[str, Topic], messages: Iterable[FileMessage], max_bytes: int
) -> Iterator[Drain]:
    """Yield the messages of a file in drains.

    Parameters
    ----------
    topics, messages
        The topics by name, and their messages in the order of arrival.
    max_bytes
        A drain ends with the message that takes it to this much memory.
    """
    taken: list[FileMessage] = []
    size = arrival = 0
    for message in messages:
        taken.append(message)
        size += len(message[2]) + OVERHEAD_BYTES
        if size >= max_bytes:
            yield Drain.of_messages(topics, taken, arrival)
            arrival += len(taken)
            taken = []
            size = 0
    if taken:
        yield Drain.of_messages(topics, taken, arrival)
