"""Reading a run for its detectors: every arrival, but only a sample of its images and clouds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import cast

import numpy as np

from skelarm_recording.analysis.detectors.watched import Watched
from skelarm_recording.errors import FormatError
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.stamps import FOREIGN_NS
from skelarm_recording.model.recording import BATCH_MESSAGES, Recording
from skelarm_recording.reading.bag_axis import BagAxis
from skelarm_recording.reading.bag_recording import BagRecording
from skelarm_recording.sampling.stamps import set_times

#: A bag is read in stretches of about this many bytes, and of at most this many messages.
_STRETCH_BYTES = 16 << 20
_STRETCH_MESSAGES = 1 << 16
_FIRST_STRETCH_MESSAGES = 16


def feed(recording: Recording, topics: Mapping[str, Watched], sample_step_ns: int) -> None:
    """Give each topic its messages. Of a bulky one, it gets the content of one in each step."""
    if isinstance(recording, BagRecording):
        _feed_from_bag(recording.axis, topics, sample_step_ns)
        return
    for name, watched in topics.items():
        try:
            if watched.needs_content and not watched.topic.is_bulky:
                for batch in recording.batches(name):
                    watched.add_arrivals(batch.receive_ns)
                    watched.add_content(batch)
            else:
                _feed_samples(recording, watched, sample_step_ns)
        except FormatError as error:
            watched.damage = str(error)


def _feed_samples(recording: Recording, watched: Watched, step_ns: int) -> None:
    """A log decodes an image only when its data is asked for."""
    received_ns: list[int] = []
    last_step = None
    for message in recording.log.read([watched.topic.name]):
        if len(received_ns) == BATCH_MESSAGES:
            watched.add_arrivals(np.array(received_ns))
            received_ns.clear()
        received_ns.append(message.receive_ns)
        if watched.needs_content and message.receive_ns // step_ns != last_step:
            last_step = message.receive_ns // step_ns
            try:
                batch = Batch.received(watched.topic, [message.data], message.receive_ns, 0)
            except FormatError as error:
                watched.damage = str(error)
                continue
            batch.time_ns = message.time_ns
            watched.add_content(batch)
    if received_ns:
        watched.add_arrivals(np.array(received_ns))


def _feed_from_bag(axis: BagAxis, topics: Mapping[str, Watched], step_ns: int) -> None:
    """Arrivals are in the index. The rest is read in one pass, so each chunk is opened once."""
    is_wanted = np.zeros(len(axis.entries), bool)
    for name, watched in topics.items():
        rows = axis.rows[name]
        for first in range(0, len(rows), _STRETCH_MESSAGES):
            watched.add_arrivals(axis.received_ns[rows[first : first + _STRETCH_MESSAGES]])
        if watched.topic.is_bulky:
            rows = rows[np.unique(axis.received_ns[rows] // step_ns, return_index=True)[1]]
        is_wanted[rows] = watched.needs_content
    for batch in _bag_batches(axis, is_wanted):
        topics[batch.topic.name].add_content(batch)


def _bag_batches(axis: BagAxis, is_wanted: np.ndarray) -> Iterator[Batch]:
    first = 0
    count = _FIRST_STRETCH_MESSAGES
    while first < len(is_wanted):
        rows = first + np.flatnonzero(is_wanted[first : first + count])
        first += count
        entries = axis.entries.take(rows)
        loaded = axis.bag.load(entries) if len(rows) else []
        # The bag itself reports the damaged ones.
        is_whole = np.ones(len(rows), bool) if all(loaded) else np.array(list(map(bool, loaded)))
        size = 1
        for number in np.flatnonzero(np.bincount(entries['topic'][is_whole])).tolist():
            places = np.flatnonzero((entries['topic'] == number) & is_whole)
            topic = axis.topics[axis.bag.names[number]]
            payloads = cast('list[bytes]', [loaded[place] for place in places.tolist()])
            batch = Batch.received(topic, payloads, axis.received_ns[rows[places]], 0)
            if topic.schema.stamped and axis.uses_stamps:
                set_times(batch, 0, FOREIGN_NS, 0)
            size += batch.size
            yield batch
        count = max(min(count * _STRETCH_BYTES // size, 4 * count, _STRETCH_MESSAGES), 1)
