"""Reading a run for its detectors: every arrival, but only a sample of its images and clouds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from skelarm_recording.analysis.findings.survey.watched import WatchedTopic
from skelarm_recording.errors import FormatError
from skelarm_recording.formats.bag.reading.entries import join_entries
from skelarm_recording.formats.bag.recording.axis import BagAxis
from skelarm_recording.formats.bag.recording.bag_recording import BagRecording
from skelarm_recording.formats.bag.recording.index import NUMBERED_ENTRY
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.packed_batch import PackedBatch, stamps_of
from skelarm_recording.messages.stamps import FOREIGN_NS
from skelarm_recording.recording.recording import BATCH_MESSAGES, EARLIEST_NS, Recording
from skelarm_recording.sampling.stamps import set_times

#: A bag is read in stretches of about this many bytes, and of at most this many messages.
_STRETCH_BYTES = 16 << 20
_STRETCH_MESSAGES = 1 << 15
_FIRST_STRETCH_MESSAGES = 16


def feed(recording: Recording, topics: Mapping[str, WatchedTopic], sample_step_ns: int) -> None:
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


def _feed_samples(recording: Recording, watched: WatchedTopic, step_ns: int) -> None:
    """A log decodes an image only when its data is asked for."""
    received_ns: list[int] = []
    last_step = None
    for message in (recording.recorded_log or recording.log).read([watched.topic.name]):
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


def _feed_from_bag(axis: BagAxis, topics: Mapping[str, WatchedTopic], step_ns: int) -> None:
    """Arrivals are in the index. The rest is read in one pass, opening each chunk once."""
    for name, watched in topics.items():
        for entries in axis.entries[name].blocks():
            watched.add_arrivals(entries['time'])
    count = _FIRST_STRETCH_MESSAGES
    waiting = np.empty(0, NUMBERED_ENTRY)
    for entries in _wanted_entries(axis, topics, step_ns):
        waiting = join_entries([waiting, entries], NUMBERED_ENTRY)
        while len(waiting) >= count:
            size = _feed_stretch(axis, topics, waiting[:count])
            waiting = waiting[count:]
            count = max(min(count * _STRETCH_BYTES // size, 4 * count, _STRETCH_MESSAGES), 1)
    _feed_stretch(axis, topics, waiting)


def _feed_stretch(axis: BagAxis, topics: Mapping[str, WatchedTopic], entries: np.ndarray) -> int:
    """Give the topics some messages, and return their size, which is at least 1."""
    size = 1
    for batch in _bag_batches(axis, entries):
        size += batch.size
        topics[batch.topic.name].add_content(batch)
    return size


def _wanted_entries(
    axis: BagAxis, topics: Mapping[str, WatchedTopic], step_ns: int
) -> Iterator[np.ndarray]:
    """Yield, in order of arrival, the entries of the messages whose content is needed."""
    names = axis.bag.names
    needs_content = np.array([name in topics and topics[name].needs_content for name in names])
    bulky = [n for n in np.flatnonzero(needs_content) if topics[names[n]].topic.is_bulky]
    last_steps = dict.fromkeys(bulky, EARLIEST_NS)
    for page in axis.index.pages():
        is_wanted = needs_content[page['topic']]
        for number in bulky:
            if len(places := np.flatnonzero(page['topic'] == number)):
                steps = page['time'][places] // step_ns
                is_wanted[places] = np.diff(steps, prepend=last_steps[number]) != 0
                last_steps[number] = steps[-1]
        yield page.compress(is_wanted)


def _bag_batches(axis: BagAxis, entries: np.ndarray) -> Iterator[Batch]:
    """Yield a batch of each topic. The bag itself reports the damaged messages."""
    entries, payloads, _ = axis.bag.load_packed(entries)
    numbers = np.where(payloads.sizes, entries['topic'], -1)
    for number in np.flatnonzero(np.bincount(entries['topic'])).tolist():
        if len(rows := np.flatnonzero(numbers == number)):
            topic = axis.topics[axis.bag.names[number]]
            of_topic = entries.take(rows)
            batch = PackedBatch.arrived(
                topic, payloads.take(rows), of_topic['time'], of_topic['row']
            )
            if topic.schema.stamped and axis.uses_stamps:
                set_times(batch, 0, FOREIGN_NS, 0, stamps_of(batch))
            yield batch
