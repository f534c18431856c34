"""The messages of several recordings, in one order of time."""

from __future__ import annotations

import dataclasses
import heapq
import itertools
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from skelarm_recording.errors import ParameterError
from skelarm_recording.formats.bag.qos import merged_qos
from skelarm_recording.messages.topics import Message, MessageLog, Topic, arrival_order
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.events import join_events
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import Recording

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
    known = [each.metadata for each in recordings]
    clocks = {own.clock for own in known}
    metadata = Metadata(
        start_ns=min(own.start_ns for own in known),
        clock=clocks.pop() if len(clocks) == 1 else '',
    )
    join_events(metadata, [(own, 0) for own in known])
    topics = merged_topics(paths, logs, metadata.notes)
    return Recording(None, metadata, log=_InterleavedLog(logs, topics, metadata.start_ns))


class _InterleavedLog(MessageLog):
    def __init__(
        self, logs: Sequence[MessageLog], topics: dict[str, Topic], start_ns: int
    ) -> None:
        self._logs = logs
        self.topics = topics
        self._start_ns = start_ns
        counts = (sum(map(log.count, log.topics)) for log in logs)
        self._first_arrivals = [0, *itertools.accumulate(counts)]

    def count(self, topic: str) -> int:
        return sum(log.count(topic) for log in self._logs if topic in log.topics)

    def span_ns(self) -> tuple[int, int] | None:
        ends = [end for log in self._logs for end in log.span_ns() or ()]
        return (min(ends), max(ends)) if ends else None

    def read(self, topics: Collection[str], start_ns: int | None = None) -> Iterator[Message]:
        streams = (
            self._renumbered(log.read([t for t in topics if t in log.topics], start_ns), number)
            for number, log in enumerate(self._logs)
        )
        return heapq.merge(*streams, key=arrival_order)

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        streams = (
            self._renumbered(log.before(topic, end_ns), number)
            for number, log in enumerate(self._logs)
            if topic in log.topics
        )
        return iter(heapq.merge(*streams, key=arrival_order, reverse=True))

    def _renumbered(self, messages: Iterator[Message], number: int) -> Iterator[Message]:
        for old in messages:
            frame = -((self._start_ns - old.time_ns) // _FRAME_NS)
            new = old.moved(frame, old.time_ns, old.receive_ns)
            new.arrival += self._first_arrivals[number]
            new.publisher += number * _PUBLISHERS_PER_LOG
            yield new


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
