"""A bag's topics, and its serialised messages in order of time."""

from __future__ import annotations

import bisect
import collections
import dataclasses
import itertools
import math
import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.bag.codec import Ros1Converter, ros1_converter
from skelarm_recording.formats.bag.definitions import Definitions, type_of
from skelarm_recording.formats.bag.layout import Unpacker, bag_files
from skelarm_recording.formats.bag.note import read_note
from skelarm_recording.formats.bag.storage import (
    ZSTD_MAGIC,
    Chunk,
    Connection,
    Record,
    Storage,
    decompress,
)
from skelarm_recording.formats.files import existing
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.sampling.chunk import RawMessage

#: A topic whose receive time falls by more than this saw its clock reset. Less is disorder.
RESET_NS = NS_PER_S

_TIME = operator.itemgetter(1)


@dataclasses.dataclass
class _File:
    path: Path
    #: By connection id, the topic's name and whether its messages are those of ROS 1.
    topics: dict[int, str] = dataclasses.field(default_factory=dict)
    ros1: bool = False
    #: Our recorder begins another file when the clock jumps.
    has_one_clock: bool = False


class _Piece(NamedTuple):
    """The messages of one chunk that lie between two resets of the clock."""

    first_ns: int
    last_ns: int
    topics: frozenset[str]
    file: _File
    load: Callable[[], list[Record]]
    rows: slice


class EmptyBagError(FormatError):
    """A bag has no messages, though it may have a `note`."""

    def __init__(self, text: str, note: str) -> None:
        super().__init__(text)
        self.note = note


class Bag:
    """A rosbag2 folder, one of its files, or a ROS 1 bag.

    Attributes
    ----------
    topics, counts
        The topics that have messages, and how many, by name.
    undefined
        By topic, why its messages can be copied but not read.
    spans
        The first and last receive time of each stretch between resets of the clock.
    damage
        What is missing or spoilt. Reading messages may find more.
    remarks
        What the bag holds that is never read.
    """

    def __init__(self, path: Path, msg_paths: Sequence[Path] = ()) -> None:
        self.path = existing(path)
        self.topics: dict[str, Topic] = {}
        self.counts: collections.Counter[str] = collections.Counter()
        self.undefined: dict[str, str] = {}
        self.remarks: list[str] = []
        self.note = ''
        self._definitions = Definitions(msg_paths)
        self._converters: dict[str, Ros1Converter] = {}
        self._stretches: list[list[_Piece]] = [[]]
        self._latest: dict[str, int] = {}
        self._previous_ns = 0
        self._topic_sets: dict[frozenset[str], frozenset[str]] = {}
        self._unpacker = Unpacker()
        files, self.damage = bag_files(self.path)
        try:
            for file in files:
                try:
                    self._survey(file, self._unpacker.open(file))
                except FormatError as error:
                    self.damage.append(f'{file}: {error}')
            if not self.counts:
                reasons = '; '.join(self.damage + self.remarks)
                text = f'{path}: the bag has no messages' + (f' ({reasons})' if reasons else '')
                raise EmptyBagError(text, self.note)
        except BaseException:
            self.close()
            raise
        self._stretches = [pieces for pieces in self._stretches if pieces]
        self.spans = [
            (min(piece.first_ns for piece in pieces), max(piece.last_ns for piece in pieces))
            for pieces in self._stretches
        ]

    def __enter__(self) -> Bag:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Remove any temporary files."""
        self._unpacker.close()

    def read(
        self,
        topics: Collection[str],
        stretch: int = 0,
        start_ns: float = -math.inf,
        end_ns: float = math.inf,
    ) -> Iterator[RawMessage]:
        """Yield the messages received from `start_ns` to `end_ns`, both included, by time."""
        return itertools.chain.from_iterable(
            self._batches(frozenset(topics), stretch, start_ns, end_ns)
        )

    def before(self, topic: str, end_ns: int, stretch: int = 0) -> Iterator[RawMessage]:
        """Yield a topic's messages received before `end_ns`, newest first."""
        pieces = (piece for piece in self._stretches[stretch] if topic in piece.topics)
        for start_ns in sorted({piece.first_ns for piece in pieces}, reverse=True):
            if start_ns < end_ns:
                yield from reversed(list(self.read([topic], stretch, start_ns, end_ns - 1)))
                end_ns = start_ns

    def _batches(
        self, topics: frozenset[str], stretch: int, start_ns: float, end_ns: float
    ) -> Iterator[list[RawMessage]]:
        pieces = [
            piece
            for piece in self._stretches[stretch]
            if piece.topics & topics and piece.last_ns >= start_ns and piece.first_ns <= end_ns
        ]
        pieces.sort(key=operator.attrgetter('first_ns'))
        waiting: list[RawMessage] = []
        for piece in pieces:
            due = bisect.bisect_left(waiting, piece.first_ns, key=_TIME)
            yield waiting[:due]
            del waiting[:due]
            loaded = self._load(piece, topics)
            if piece.first_ns < start_ns or piece.last_ns > end_ns:
                loaded = [message for message in loaded if start_ns <= message[1] <= end_ns]
            waiting += loaded
            waiting.sort(key=_TIME)
        yield waiting

    def _load(self, piece: _Piece, topics: frozenset[str]) -> list[RawMessage]:
        names = {key: name for key, name in piece.file.topics.items() if name in topics}
        try:
            records = piece.load()[piece.rows]
        except FormatError as error:
            self._spoilt(f'{piece.file.path}: {error}')
            return []
        messages = [(names[key], time, data) for time, key, data in records if key in names]
        # CDR cannot begin as zstd does, so this holds for a bag that has lost its metadata.
        if not piece.file.ros1 and not (messages and messages[0][2].startswith(ZSTD_MAGIC)):
            return messages
        converted = []
        for name, time, data in messages:
            try:
                if piece.file.ros1:
                    converted.append((name, time, self._converters[name].from_ros1(data)))
                else:
                    converted.append((name, time, decompress(data, 'zstd')))
            except FormatError:
                self._spoilt(f'{piece.file.path}: damaged messages of {name} are skipped')
        return converted

    def _spoilt(self, sentence: str) -> None:
        if sentence not in self.damage:
            self.damage.append(sentence)

    def _survey(self, path: Path, storage: Storage) -> None:
        file, seen = _File(path), set[int]()
        for chunk in storage.chunks():
            for key in sorted(set(np.unique(chunk.ids).tolist()) - seen):
                seen.add(key)
                if key not in storage.connections:
                    self._spoilt(f'{path}: messages of a topic that it does not name are skipped')
                elif name := self._admit(storage.connections[key], storage.distro):
                    file.topics[key] = name
                    file.ros1 = storage.connections[key].serialization == 'ros1'
            if not file.has_one_clock and storage.note:
                file.has_one_clock = bool(read_note(storage.note).recording_id)
            if len(chunk.ids):
                self._file_chunk(file, chunk)
        self.damage += [f'{path}: {sentence}' for sentence in storage.damage]
        self.note = self.note or storage.note
        if storage.attachments:
            self.remarks.append(f'{path}: its {storage.attachments} attachments are left out')

    def _admit(self, connection: Connection, distro: str) -> str:
        """Register a connection, and return its topic's name, or nothing if it is left out."""
        name, kind = '/' + connection.topic.lstrip('/'), type_of(connection)
        topic = Topic(name, kind, '', connection.reliable, connection.latched)
        known = self.topics.get(name)
        if connection.serialization not in ('cdr', 'ros1'):
            return self._leave_out(name, f'it is {connection.serialization}, not a ROS message')
        if known and known.type != kind:
            return self._leave_out(f'{name} of type {kind}', f'it began as {known.type}')
        if known:
            self.topics[name] = dataclasses.replace(
                known,
                reliable=known.reliable and topic.reliable,
                latched=known.latched and topic.latched,
            )
            return name
        try:
            topic = dataclasses.replace(topic, definition=self._definitions.of(connection, distro))
            if connection.serialization == 'ros1':
                self._converters[name] = ros1_converter(connection, topic)
                self.remarks += self._converters[name].notes
        except FormatError as error:
            if connection.serialization == 'ros1':
                return self._leave_out(name, str(error))
            self.undefined[name] = str(error)
            if connection.definition_format == 'ros2msg':
                topic = dataclasses.replace(topic, definition=connection.definition)
        self.topics[name] = topic
        return name

    def _leave_out(self, name: str, reason: str) -> str:
        if (remark := f'{name} is left out: {reason}') not in self.remarks:
            self.remarks.append(remark)
        return ''

    def _file_chunk(self, file: _File, chunk: Chunk) -> None:
        """Count a chunk's messages, and note which stretch of the clock each belongs to."""
        edges = [0, *self._resets(file, chunk), len(chunk.times)]
        for number, (first, end) in enumerate(itertools.pairwise(edges)):
            if number:
                self._stretches.append([])
                self._latest.clear()
            times, ids, names = chunk.times[first:end], chunk.ids[first:end], set()
            for key in file.topics.keys() & set(np.unique(ids).tolist()):
                own, name = times[ids == key], file.topics[key]
                self.counts[name] += len(own)
                self._latest[name] = int(own[-1])
                names.add(name)
            if names:
                times = times[np.isin(ids, list(file.topics))]
                topics = self._topic_sets.setdefault(frozenset(names), frozenset(names))
                span = int(times.min()), int(times.max())
                piece = _Piece(*span, topics, file, chunk.load, slice(first, end))
                self._stretches[-1].append(piece)
        self._previous_ns = int(chunk.times[-1])

    def _resets(self, file: _File, chunk: Chunk) -> list[int]:
        """Return the rows at which the clock began again.

        Time also falls in a bag that a script wrote one topic after another, and for a latched
        message repeated in a later file. Only a reset makes the time of one topic fall.
        """
        falls = set(np.flatnonzero(np.diff(chunk.times, prepend=self._previous_ns) < -RESET_NS))
        if not falls or file.has_one_clock:
            return []
        resets, latest, fall = [], dict(self._latest), None
        for row, (time, key) in enumerate(zip(*map(np.ndarray.tolist, chunk[:2]), strict=True)):
            fall = row if row in falls else fall
            name = file.topics.get(key, '')
            if fall is not None and name and time < latest.get(name, time) - RESET_NS:
                resets.append(fall)
                fall = None
                latest.clear()
            latest[name] = time
        return resets
