"""Keep some topics or channels of a recording, without reading it."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from skelarm_recording.convert.options import Selection
from skelarm_recording.convert.selected_health import selected_health
from skelarm_recording.errors import ParameterError
from skelarm_recording.messages.topics import Message, MessageLog
from skelarm_recording.recording.frames import JOINT_CHANNELS, FrameBlock, Frames
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.selection import matches

_PER_COLUMN = ('columns', 'topics', 'names', 'units')
_Item = TypeVar('_Item')


def require_matches(source: object, patterns: Iterable[str], names: Collection[str]) -> None:
    """Raise ParameterError for a pattern that fits no name, as it is likely misspelt."""
    for pattern in patterns:
        if not any(matches(name, [pattern]) for name in names):
            listed = ', '.join(list(names)[:12]) + (', ...' if len(names) > 12 else '')
            raise ParameterError(f'{source} has nothing called {pattern}; it has {listed}')


def require_names(recording: Recording, selection: Selection) -> None:
    """Raise ParameterError if a selection has a name that the recording lacks."""
    streams = [*recording.tables, *recording.cameras, *recording.clouds]
    owners = {name: _source_topics(recording, name) for name in recording.channel_names}
    topics = [*recording.metadata.topics, *(topic for own in owners.values() for topic in own)]
    require_matches(
        recording.path,
        selection.topics + selection.exclude,
        dict.fromkeys([*topics, *streams, *owners]),
    )


def select(recording: Recording, selection: Selection) -> Recording:
    """Return a view of the topics, channels, tables and cameras whose names fit."""
    owners = {name: _source_topics(recording, name) for name in recording.channel_names}

    def kept(named: Mapping[str, _Item]) -> dict[str, _Item]:
        return {name: item for name, item in named.items() if selection.keeps(name)}

    columns: dict[str, list[int] | None] = {}
    for name, own in owners.items():
        fitting = [column for column, topic in enumerate(own) if selection.keeps(topic)]
        if selection.keeps(name):
            fitting = [
                place for place, topic in enumerate(own) if not matches(topic, selection.exclude)
            ]
        if matches(name, selection.exclude) or not (
            fitting or (selection.keeps(name) and not own)
        ):
            continue
        columns[name] = None if len(fitting) == len(own) else fitting
    old = recording.metadata
    log = recording.recorded_log
    owning = {t for name in columns if matches(name, selection.topics) for t in owners[name]}

    def is_reported(topic: str) -> bool:
        if selection.keeps(topic):
            return True
        return topic in owning and not matches(topic, selection.exclude)

    return Recording(
        _SelectedFrames(recording.grid, columns),
        dataclasses.replace(
            old,
            topics=kept(old.topics),
            examples=kept(old.examples),
            lossy=kept(old.lossy),
            health=selected_health(old.health, is_reported),
        ),
        tables=kept(recording.tables),
        cameras=kept(recording.cameras),
        clouds=kept(recording.clouds),
        log=_SelectedLog(log, kept(log.topics)) if log and kept(log.topics) else None,
        path=recording.path,
        format=recording.format,
        warnings=recording.warnings,
    )


def _source_topics(recording: Recording, channel: str) -> list[str]:
    """Return the topic that a channel came from, or the topic of each of its columns."""
    meta = recording.channel_meta.get(channel, {})
    shape = recording.grid.shapes[channel]
    if channel in JOINT_CHANNELS:
        listed = recording.channel_meta.get('q', {}).get('topics', [])
        return listed if _fits(listed, shape) else ['/joint_states']
    if channel == 'age' and recording.metadata.topics and _fits(meta.get('columns'), shape):
        return meta['columns']
    return [str(meta['topic'])] if 'topic' in meta else []


def _fits(labels: Any, shape: tuple[int, ...]) -> bool:
    return isinstance(labels, list) and (len(labels),) == shape


class _SelectedFrames(Frames):
    def __init__(self, source: Frames, columns: Mapping[str, list[int] | None]) -> None:
        self._source = source
        self._columns = columns
        self.length = source.length
        self.shapes = {}
        self.meta = {}
        for name, chosen in columns.items():
            self.shapes[name] = (len(chosen),) if chosen else source.shapes[name]
            if meta := dict(source.meta.get(name, {})):
                self.meta[name] = meta
            for key in _PER_COLUMN:
                if chosen and _fits(meta.get(key), source.shapes[name]):
                    meta[key] = [meta[key][column] for column in chosen]

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        for block in self._source.blocks(names):
            channels = {
                name: values[:, self._columns[name]] if self._columns[name] else values
                for name, values in block.channels.items()
            }
            yield block._replace(channels=channels)


class _SelectedLog(MessageLog):
    def __init__(self, source: MessageLog, topics: dict) -> None:
        self._source = source
        self.topics = topics

    def count(self, topic: str) -> int:
        return self._source.count(topic) if topic in self.topics else 0

    def span_ns(self) -> tuple[int, int] | None:
        whole = self._source.span_ns()
        first = next(self.read(self.topics), None)
        if whole is None or first is None:
            return None
        lasts = (next(self.before(topic, whole[1] + 1), first) for topic in self.topics)
        return first.receive_ns, max(message.receive_ns for message in lasts)

    def read(self, topics: Collection[str], start_ns: int | None = None) -> Iterator[Message]:
        return self._source.read([topic for topic in topics if topic in self.topics], start_ns)

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        return self._source.before(topic, end_ns) if topic in self.topics else iter(())
