"""Keep some topics or channels of a recording, without reading it."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from skelarm_recording.convert.options import Selection
from skelarm_recording.convert.selected_health import selected_health
from skelarm_recording.errors import ParameterError
from skelarm_recording.messages.topics import Message, Topic
from skelarm_recording.recording.frames import JOINT_CHANNELS, FrameBlock
from skelarm_recording.recording.recording import LATEST_NS, Recording
from skelarm_recording.recording.selection import matches
from skelarm_recording.recording.view.slices import Slice
from skelarm_recording.recording.view.view import view_of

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
    topics = list(recording.metadata.topics)
    for name in recording.channel_names:
        topics += _source_topics(recording, name)
    require_matches(
        recording.path,
        selection.topics + selection.exclude,
        dict.fromkeys([*topics, *streams, *recording.channel_names]),
    )


def select(recording: Recording, selection: Selection) -> Recording:
    """Return a view of the topics, channels, tables and cameras whose names fit."""
    sources = {name: _source_topics(recording, name) for name in recording.channel_names}
    columns = _kept_columns(sources, selection)
    behind_named_channels = {
        topic for name in columns if matches(name, selection.topics) for topic in sources[name]
    }

    def is_reported(topic: str) -> bool:
        if selection.keeps(topic):
            return True
        return topic in behind_named_channels and not matches(topic, selection.exclude)

    old = recording.metadata
    metadata = dataclasses.replace(
        old,
        topics=_kept(old.topics, selection),
        examples=_kept(old.examples, selection),
        lossy=_kept(old.lossy, selection),
        health=selected_health(old.health, is_reported),
    )
    return view_of(_SelectedSlice(recording, selection, columns), metadata)


def _kept(named: Mapping[str, _Item], selection: Selection) -> dict[str, _Item]:
    return {name: item for name, item in named.items() if selection.keeps(name)}


def _kept_columns(
    sources: Mapping[str, list[str]], selection: Selection
) -> dict[str, list[int] | None]:
    """Return by channel the columns that are kept, or None for all, given their topics."""
    columns: dict[str, list[int] | None] = {}
    for name, topics in sources.items():
        if matches(name, selection.exclude):
            continue
        if selection.keeps(name):
            is_kept = [not matches(topic, selection.exclude) for topic in topics]
        else:
            is_kept = [selection.keeps(topic) for topic in topics]
        if not topics:
            if selection.keeps(name):
                columns[name] = None
        elif all(is_kept):
            columns[name] = None
        elif any(is_kept):
            columns[name] = [column for column, kept in enumerate(is_kept) if kept]
    return columns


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


class _SelectedSlice(Slice):
    """The tables, cameras, clouds and topics that a selection keeps, and some channels.

    Parameters
    ----------
    columns
        By channel that is kept, the indexes of its columns that are; or None for all.
    """

    def __init__(
        self, source: Recording, selection: Selection, columns: Mapping[str, list[int] | None]
    ) -> None:
        super().__init__(source)
        self._columns = columns
        self.shapes = {}
        self.meta = {}
        for name, chosen in columns.items():
            self._add_channel(name, chosen)
        self.tables = _kept(self.tables, selection)
        self.cameras = _kept(self.cameras, selection)
        self.clouds = _kept(self.clouds, selection)
        self._topics = _kept(self.log.topics, selection) if self.has_messages else {}
        self.has_messages = bool(self._topics)

    def _add_channel(self, name: str, chosen: list[int] | None) -> None:
        shape = self.source.grid.shapes[name]
        meta = dict(self.source.grid.meta.get(name, {}))
        self.shapes[name] = shape
        if meta:
            self.meta[name] = meta
        if chosen:
            self.shapes[name] = (len(chosen),)
            for key in _PER_COLUMN:
                if _fits(meta.get(key), shape):
                    meta[key] = [meta[key][column] for column in chosen]

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        for block in super().blocks(names):
            channels = dict(block.channels)
            for name, values in block.channels.items():
                if chosen := self._columns[name]:
                    channels[name] = values[:, chosen]
            yield block._replace(channels=channels)

    def topics(self) -> dict[str, Topic]:
        return self._topics

    def count(self, topic: str) -> int:
        return super().count(topic) if topic in self._topics else 0

    def span_ns(self) -> tuple[int, int] | None:
        first = next(self.read(self._topics, None), None)
        if first is None:
            return None
        lasts = (next(self.before(topic, LATEST_NS), first) for topic in self._topics)
        return first.receive_ns, max(message.receive_ns for message in lasts)

    def read(self, topics: Collection[str], start_ns: int | None) -> Iterator[Message]:
        return super().read([topic for topic in topics if topic in self._topics], start_ns)

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        return super().before(topic, end_ns) if topic in self._topics else iter(())
