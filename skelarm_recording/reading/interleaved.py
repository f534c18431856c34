"""The messages of several recordings, in one order of time."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from skelarm_recording.errors import ParameterError
from skelarm_recording.formats.bag.qos import merged_qos
from skelarm_recording.messages.topics import Message, MessageLog, Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.events import join_events
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.view.slices import Slice
from skelarm_recording.recording.view.view import View

#: The recordings have no grid in common, so messages get frames of this length.
_FRAME_NS = 10_000_000
_PUBLISHERS_PER_LOG = 1 << 32


def interleave(recordings: Sequence[Recording]) -> Recording:
    """Return the messages and marks of all. The caller still closes each recording.

    Raises
    ------
    ParameterError
        If they disagree about a topic's type, or the clock of one jumps.
    """
    paths = [Path(each.path or 'the recording') for each in recordings]
    logs = [each.log for each in recordings]
    for path, log in zip(paths, logs, strict=True):
        if (span := log.span_ns()) and log.shift_at(span[1]):
            raise ParameterError(
                f'the clock of {path} jumps, so its messages have no one order with the others: '
                'convert it to parts, and choose one of those'
            )
    clocks = {each.metadata.clock for each in recordings}
    metadata = Metadata(
        start_ns=min(each.metadata.start_ns for each in recordings),
        clock=clocks.pop() if len(clocks) == 1 else '',
    )
    join_events(metadata, [(each.metadata, 0) for each in recordings])
    topics = merged_topics(paths, logs, metadata.notes)
    slices = []
    arrivals = 0
    for number, log in enumerate(logs):
        source = Recording(None, metadata, log=log)
        slices.append(_Interleaved(source, topics, arrivals, number * _PUBLISHERS_PER_LOG))
        arrivals += sum(map(log.count, log.topics))
    return View(slices, metadata)


class _Interleaved(Slice):
    """The messages of one recording among others.

    Parameters
    ----------
    topics
        Those of all the recordings.
    arrivals, publishers
        What is added to these numbers of each message, to tell it from those of the others.
    """

    def __init__(
        self, source: Recording, topics: dict[str, Topic], arrivals: int, publishers: int
    ) -> None:
        super().__init__(source)
        self._topics = topics
        self._arrivals = arrivals
        self._publishers = publishers

    def topics(self) -> dict[str, Topic]:
        return self._topics

    def read(self, topics: Collection[str], start_ns: int | None) -> Iterator[Message]:
        return map(self._renumbered, super().read(topics, start_ns))

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        return map(self._renumbered, super().before(topic, end_ns))

    def _renumbered(self, old: Message) -> Message:
        next_frame = -((self.start_ns - old.time_ns) // _FRAME_NS)
        new = old.moved(next_frame, old.time_ns, old.receive_ns)
        new.arrival += self._arrivals
        new.publisher += self._publishers
        return new


def merged_topics(
    sources: Sequence[Path], logs: Sequence[MessageLog], notes: list[str]
) -> dict[str, Topic]:
    """Return the topics of all sources. ParameterError if two sources disagree about a type."""
    topics: dict[str, Topic] = {}
    spans: dict[str, tuple[Path, int, int]] = {}
    for source, log in zip(sources, logs, strict=True):
        first_ns, last_ns = log.span_ns() or (0, 0)
        for name, topic in log.topics.items():
            known = topics.setdefault(name, topic)
            other, start_ns, end_ns = spans.setdefault(name, (source, first_ns, last_ns))
            if known.type != topic.type or _fields(known) != _fields(topic):
                raise ParameterError(
                    f'{name} is a {known.type} in {other}, and another type or definition '
                    f'({topic.type}) in {source}. Leave it out of one with convert --exclude'
                )
            overlap = (min(end_ns, last_ns) - max(start_ns, first_ns)) / NS_PER_S
            if other != source and overlap > 0 and not topic.latched:
                notes.append(
                    f'{name} is in both {other} and {source}, and has the messages of both'
                )
            topics[name] = dataclasses.replace(
                known,
                reliable=known.reliable and topic.reliable,
                latched=known.latched and topic.latched,
                qos=merged_qos(known.qos, topic.qos),
            )
    return topics


def _fields(topic: Topic) -> list[tuple[object, ...]]:
    return [(path, field.dtype, field.length) for path, field in topic.schema.leaves]
