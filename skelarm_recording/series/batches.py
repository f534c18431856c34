"""A recording's messages a batch at a time: those of a window, or of several topics in step."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Collection, Iterator

import numpy as np

from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.topics import Message
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.recording import EARLIEST_NS, LATEST_NS, Recording

#: Messages are in order of receive time, so this much more is read to find a window's stamps.
LATENCY_S = 2.0
_LATENCY_NS = round(LATENCY_S * NS_PER_S)


def batches_near(recording: Recording, topic: str, start: float, end: float) -> Iterator[Batch]:
    """Yield a topic's messages from `start` to `end` seconds, and some before and after.

    They are in order of arrival, unless their stamps are far ahead of their receive times.
    """
    first_ns = _clock_reading(recording, start) - _LATENCY_NS
    end_ns = _clock_reading(recording, end) + _LATENCY_NS
    lags_ns: list[int] = []
    for batch in recording.batches(topic, first_ns, end_ns):
        lags_ns += _extreme_lags_ns(batch)
        yield batch
    if not lags_ns:
        opening = next(recording.batches(topic), None)
        if opening is None:
            return
        lags_ns += _extreme_lags_ns(opening)
    if max(lags_ns) > _LATENCY_NS // 2:
        yield from recording.batches(topic, end_ns, end_ns + max(lags_ns))
    if min(lags_ns) < -_LATENCY_NS // 2:
        yield from recording.batches(topic, first_ns + min(lags_ns), first_ns)


def messages_near(
    recording: Recording, topics: Collection[str], start: float, end: float
) -> Iterator[Message]:
    """Return the messages from `start` to `end` seconds, and some before and after.

    Unlike a batch, a message decodes an image only when its data is asked for.
    """
    last_ns = _clock_reading(recording, end) + _LATENCY_NS
    first_ns = _clock_reading(recording, start) - _LATENCY_NS
    return itertools.takewhile(
        lambda message: min(message.time_ns, message.receive_ns) <= last_ns,
        recording.log.read(topics, first_ns) if topics else (),
    )


class KeptBatches:
    """Gives whole topics, and keeps those that fit a budget, with their decoded fields."""

    def __init__(self, recording: Recording, budget_bytes: int) -> None:
        self._recording = recording
        self._room = budget_bytes
        self._kept: dict[str, list[Batch]] = {}

    def batches(self, topic: str) -> Iterator[Batch]:
        """Yield a topic's messages. The caller may change their times and numbers."""
        if topic in self._kept:
            yield from map(_with_copied_times, self._kept[topic])
            return
        read: list[Batch] = []
        size = 0
        fits = True
        for batch in self._recording.batches(topic):
            size += batch.size
            fits = size <= self._room and not batch.topic.is_bulky
            if fits:
                read.append(batch)
                yield _with_copied_times(batch)
            else:
                read.clear()
                yield batch
        if fits:
            self._kept[topic] = read
            self._room -= size


def _with_copied_times(batch: Batch) -> Batch:
    copied = copy.copy(batch)
    copied.table = batch.table.copy()
    copied.columns = batch.columns
    return copied


def _clock_reading(recording: Recording, time: float) -> int:
    return recording.start_ns + round(min(max(time * NS_PER_S, EARLIEST_NS), LATEST_NS))


def _extreme_lags_ns(batch: Batch) -> tuple[int, int]:
    """Return the least and the most by which its messages were received after their times."""
    lags_ns = batch.receive_ns - batch.time_ns
    return int(lags_ns.min()), int(lags_ns.max())


def batches_in_step(
    read: Callable[[str], Iterator[Batch]], topics: Collection[str]
) -> Iterator[list[Batch]]:
    """Yield all messages of some topics: each time, a batch of each from one stretch of the run.

    Their ``arrival`` counts them from 0 in the order that they were received.
    """
    unread = {topic: read(topic) for topic in topics}
    waiting: dict[str, Batch] = {}
    count = 0
    horizon_ns = EARLIEST_NS
    while unread or waiting:
        for topic in list(unread):
            if topic not in waiting or waiting[topic].receive_ns[-1] <= horizon_ns:
                if (batch := next(unread[topic], None)) is None:
                    del unread[topic]
                elif topic in waiting:
                    waiting[topic] = Batch.joined([waiting[topic], batch])
                else:
                    waiting[topic] = batch
        # A message that was received before this cannot be among those that are still unread.
        ends_ns = (int(waiting[topic].receive_ns[-1]) for topic in unread)
        horizon_ns = min(ends_ns, default=LATEST_NS)
        ready = []
        for topic, batch in list(waiting.items()):
            is_ready = (batch.receive_ns < horizon_ns) | (len(topics) == 1)
            if is_ready.any():
                ready.append(batch.where(is_ready))
            if is_ready.all():
                del waiting[topic]
            else:
                waiting[topic] = batch.where(~is_ready)
        if ready:
            count = _number_in_order(ready, count)
            yield ready


def _number_in_order(batches: list[Batch], first: int) -> int:
    """Set the arrival numbers from `first` on, and return the next."""
    received_ns = np.concatenate([batch.receive_ns for batch in batches])
    order = np.lexsort((np.concatenate([batch.arrival for batch in batches]), received_ns))
    ranks = first + np.argsort(order)
    for batch in batches:
        batch.arrival = ranks[: len(batch)]
        ranks = ranks[len(batch) :]
    return first + len(order)
