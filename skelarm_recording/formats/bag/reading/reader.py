"""A bag's topics, and its serialised messages in order of time. Chunks are read on demand."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.files import existing
from skelarm_recording.formats.bag.layout import METADATA, bag_files, unfinished_beside
from skelarm_recording.formats.bag.qos import merged_qos
from skelarm_recording.formats.bag.reading.definitions import Definitions, type_of
from skelarm_recording.formats.bag.reading.entries import (
    ENTRY,
    MESSAGE_HEAD,
    ByPiece,
    heads_of,
    join_entries,
)
from skelarm_recording.formats.bag.reading.file_notes import FileNotes
from skelarm_recording.formats.bag.reading.resets import may_have_resets, reset_rows
from skelarm_recording.formats.bag.reading.ros1_messages import Ros1Converter
from skelarm_recording.formats.bag.storage.base import (
    Connection,
    MessageIndex,
    Storage,
    StoredChunk,
)
from skelarm_recording.formats.bag.storage.spool import Spool
from skelarm_recording.formats.bag.storage.unpacker import Unpacker
from skelarm_recording.formats.mcap.compression import MAX_CHUNK_BYTES
from skelarm_recording.messages import zstd
from skelarm_recording.messages.packed import PackedPayloads, Packer, begins_with
from skelarm_recording.messages.topics import Topic
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.selection import matches
from skelarm_recording.sampling.drain import RawMessage, SentMessage
from skelarm_recording.sampling.latched import STATIC_TOPICS


@dataclasses.dataclass
class _File:
    path: Path
    storage: Storage
    #: By connection id, its topic's index in `Bag.names`, or -1 if it is left out.
    topics: dict[int, int] = dataclasses.field(default_factory=dict)
    is_ros1: bool = False

    @functools.cached_property
    def _lookup(self) -> np.ndarray:
        return np.array([*sorted(self.topics.items()), (2**63 - 1, -1)], np.int64).T

    def topics_of(self, ids: np.ndarray) -> np.ndarray:
        return self._lookup[1][self._lookup[0].searchsorted(ids)]


class _ChunkPiece(NamedTuple):
    """The messages of one chunk that lie between two resets of the clock."""

    first_ns: int
    last_ns: int
    segment: int
    file: _File
    chunk: StoredChunk
    rows: slice = slice(None)


class Loaded(NamedTuple):
    """The entries and the CDR of the undamaged messages; and the `MESSAGE_HEAD` of some others.

    The head of a damaged message has the size 0.
    """

    entries: np.ndarray
    payloads: PackedPayloads
    heads: np.ndarray


class EmptyBagError(FormatError):
    """A bag has no messages. If we wrote it, it has `metadata`."""

    def __init__(self, text: str, metadata: Metadata | None = None) -> None:
        super().__init__(text)
        self.metadata = metadata


class Bag:
    """A rosbag2 folder, one of its files, or a ROS 1 bag.

    Attributes
    ----------
    topics, names
        The topics that have messages, by name; and the names as an `ENTRY` numbers them.
    silent
        The topics that it names and has no message of.
    undefined
        By topic, why its messages can be copied but not decoded.
    segments_ns
        The first and last receive time of each clock segment: the messages between two resets.
    damage, on_damage
        A sentence for each missing or damaged part; and a callback for those found later.
    remarks
        Sentences on what the bag holds that is never read, and on its metadata.
    paths, notes
        Its files, and what they say of the recording.
    attachments
        How many each file has, which only a copy keeps.
    spool
        Where its indexes are kept once they have been read.
    """

    def __init__(self, path: Path, msg_paths: Sequence[Path] = ()) -> None:
        self.path = existing(path)
        self.topics: dict[str, Topic] = {}
        self.names: list[str] = []
        self.silent: dict[str, Topic] = {}
        self.undefined: dict[str, str] = {}
        self.remarks: list[str] = []
        self.damage: list[str] = []
        self.on_damage: Callable[[str], object] = str
        self.attachments: dict[Path, int] = {}
        self._definitions = Definitions(msg_paths)
        self._converters: dict[str, Ros1Converter] = {}
        self.spool = Spool()
        self._unpacker = Unpacker(self.spool)
        self._last_loaded: list[_File] = []
        self.paths, missing, remarks, stated_count, custom_data = bag_files(self.path)
        self.notes = FileNotes(custom_data)
        self.remarks += remarks
        try:
            self._pieces = self._split_at_resets(
                [item for path in self.paths for item in self._register_file(path)]
            )
            if missing and sum(self.counts.values()) == stated_count:
                self.remarks.append(f'its files have other names than {METADATA} gives')
            else:
                self.damage[:0] = missing
            if not missing:
                lacking = self.notes.missing_parts()[:20]
                self.damage += [f'{self.path} lacks part {number}' for number in lacking]
            if self.notes.are_parts and self.path.is_dir():
                self.damage += [
                    f'{self.path} lacks {own.name}, which is being recorded or needs recover'
                    for own in unfinished_beside(self.path)
                ]
            if not self._pieces:
                reasons = '; '.join(self.damage + self.remarks)
                text = f'{path}: the bag has no messages' + (f' ({reasons})' if reasons else '')
                raise EmptyBagError(text, self.notes.metadata() if self.notes.are_ours else None)
        except BaseException:
            self.close()
            raise
        segments = (list(own) for _, own in itertools.groupby(self._pieces, lambda p: p.segment))
        self.segments_ns = [
            (min(piece.first_ns for piece in own), max(piece.last_ns for piece in own))
            for own in segments
        ]

    def __enter__(self) -> Bag:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Remove any temporary files."""
        for file in self._last_loaded:
            file.storage.clear_cache()
        self._unpacker.close()

    @functools.cached_property
    def counts(self) -> collections.Counter[str]:
        """How many messages each topic has."""
        counts = np.zeros(len(self.names), np.int64)
        for number, piece in enumerate(self._pieces):
            topics = piece.file.topics_of(self._index_of_piece(number).ids)
            counts += np.bincount(topics[topics >= 0], minlength=len(counts))
        return collections.Counter(dict(zip(self.names, counts.tolist(), strict=True)))

    def checksum_notes(self) -> list[str]:
        """Return a sentence if any of the messages that have been read had no checksum."""
        storages = (piece.file.storage for piece in self._pieces)
        kinds = sorted({storage.KIND for storage in storages if storage.lacks_checksums})
        return [f'{kind} has no checksums, so altered bytes may go unnoticed' for kind in kinds]

    def extents(self, segment: int) -> np.ndarray:
        """Return the first and last time of each chunk, in order of the first."""
        return np.array(sorted(p[:2] for p in self._pieces if p.segment == segment), np.int64)

    def runs(
        self,
        topics: Collection[str],
        segment: int = 0,
        start_ns: float = -math.inf,
        end_ns: float = math.inf,
        backwards: bool = False,
        at_least: int = 0,
    ) -> Iterator[np.ndarray]:
        """Yield, about a chunk at a time, the `ENTRY` of each message in a window, by time.

        Both ends are included. Going `backwards`, the last run comes first. Chunks are taken
        together until they hold `at_least` so many messages, which is quicker.
        """
        is_wanted = np.array([*(name in topics for name in self.names), False])  # And of -1.
        sign = -1 if backwards else 1
        numbers = set(np.flatnonzero(is_wanted).tolist())
        pieces = sorted(
            (-piece.last_ns if backwards else piece.first_ns, number)
            for number, piece in enumerate(self._pieces)
            if piece.segment == segment and piece.last_ns >= start_ns and piece.first_ns <= end_ns
            if any(piece.file.topics[key] in numbers for key in piece.chunk.ids)
        )
        waiting = np.empty(0, ENTRY)
        bounds = [*(bound for bound, _ in pieces[1:]), math.inf]
        indexes: dict[int, MessageIndex] = {}
        count = 0
        for (_, number), bound in zip(pieces, bounds, strict=False):
            indexes[number] = self._index_of_piece(number)
            count += len(indexes[number].times)
            if count < at_least and bound < math.inf:
                continue
            new = self._entries_of(indexes)
            kept = is_wanted[new['topic']]
            # A chunk within the window is whole, even if its stated first or last time is wrong.
            taken = (self._pieces[each] for each in indexes)
            if any(piece.first_ns < start_ns or piece.last_ns > end_ns for piece in taken):
                kept &= (new['time'] >= start_ns) & (new['time'] <= end_ns)
            indexes = {}
            count = 0
            if not kept.all():
                new = new.compress(kept)
            in_file_order = (new, waiting) if backwards else (waiting, new)
            waiting = join_entries(in_file_order) if len(waiting) else new
            if (np.diff(waiting['time']) < 0).any():
                waiting = waiting.take(np.argsort(waiting['time'], kind='stable'))
            if (is_due := sign * waiting['time'] < bound).all():
                due = waiting
                waiting = waiting[:0]
            else:
                due = waiting.compress(is_due)
                waiting = waiting.compress(~is_due)
            if len(due):
                yield due

    def load(self, entries: np.ndarray) -> list[bytes | None]:
        """Return the CDR of some messages, with None for any that is damaged."""
        groups = ByPiece(entries)
        found: list[bytes | None] = []
        for number, own in groups.entries.items():
            payloads, damaged = self._load(self._pieces[number], own)
            first = len(found)
            found += payloads
            for row in damaged:
                found[first + row] = None
        return found if groups.places is None else [found[row] for row in groups.places.tolist()]

    def load_packed(self, entries: np.ndarray, others: np.ndarray | None = None) -> Loaded:
        """Load many small messages, and the heads of `others`, unpacking each chunk once."""
        loaded = ByPiece(entries)
        headed = ByPiece(entries[:0] if others is None else others)
        packer = Packer(len(entries))
        is_whole = np.ones(len(entries), bool)
        count = 0
        heads = []
        for number in sorted(loaded.entries.keys() | headed.entries.keys()):
            piece = self._pieces[number]
            if number in loaded.entries:
                payloads, damaged = self._load(piece, loaded.entries[number])
                packer.add(payloads)
                for row in damaged:
                    is_whole[count + row] = False
                count += len(payloads)
            if number in headed.entries:
                heads.append(heads_of(self._load(piece, headed.entries[number])[0]))
        is_whole = loaded.restored(is_whole)
        return Loaded(
            entries if is_whole.all() else entries.compress(is_whole),
            packer.finish().take(loaded.restored(np.arange(count))[is_whole]),
            headed.restored(join_entries(heads, MESSAGE_HEAD)),
        )

    def messages(self, entries: np.ndarray) -> list[RawMessage]:
        """Return the messages of some entries, leaving out those that are damaged."""
        names = map(self.names.__getitem__, entries['topic'].tolist())
        found = zip(names, entries['time'].tolist(), self.load(entries), strict=True)
        return [message for message in found if message[2] is not None]  # type: ignore[misc]

    def sent_messages(self, entries: np.ndarray) -> list[SentMessage]:
        """Return the same as `messages`, each with its send time and sequence number."""
        names = map(self.names.__getitem__, entries['topic'].tolist())
        columns = entries['time'].tolist(), self.load(entries), *self.sending(entries).tolist()
        found = zip(names, *columns, strict=True)
        return [message for message in found if message[2] is not None]  # type: ignore[misc]

    def sending(self, entries: np.ndarray) -> np.ndarray:
        """Return the send times and the sequence numbers of some messages, or 0 where unknown."""
        groups = ByPiece(entries)
        found = [np.empty((0, 2), np.int64)]
        for number, own in groups.entries.items():
            chunk = self._pieces[number].chunk
            try:
                found.append(chunk.storage.sending(chunk.location, own['place']).T)
            except FormatError:  # Loading them reports it.
                found.append(np.zeros((len(own), 2), np.int64))
        return groups.restored(np.concatenate(found)).T

    def read(self, topics: Collection[str], segment: int = 0) -> Iterator[RawMessage]:
        """Yield all messages of some topics, by receive time."""
        return itertools.chain.from_iterable(map(self.messages, self.runs(topics, segment)))

    def _index_of_piece(self, number: int) -> MessageIndex:
        piece = self._pieces[number]
        index = self._index(piece.file, piece.chunk)
        return (
            index if piece.rows == slice(None) else MessageIndex(*(a[piece.rows] for a in index))
        )

    def _entries_of(self, indexes: dict[int, MessageIndex]) -> np.ndarray:
        """Return the entries of pieces, given by number. A topic that is left out is -1."""
        times, ids, places = zip(*indexes.values(), strict=True)
        files = (self._pieces[number].file for number in indexes)
        entries = np.empty(sum(map(len, times)), ENTRY)
        entries['time'] = np.concatenate(times)
        entries['topic'] = np.concatenate(list(map(_File.topics_of, files, ids)))
        entries['piece'] = np.repeat(list(indexes), list(map(len, times)))
        entries['place'] = np.concatenate(places)
        return entries

    def _index(self, file: _File, chunk: StoredChunk) -> MessageIndex:
        try:
            return chunk.read_index()
        except FormatError as error:
            self._report_damage(f'{file.path}: {error}')
            return MessageIndex.of_rows([])

    def _use(self, file: _File) -> _File:
        """Note that a file is in use. Only the last two files keep their caches."""
        if not any(file is other for other in self._last_loaded):
            for other in self._last_loaded[:-1]:
                other.storage.clear_cache()
            self._last_loaded = [*self._last_loaded[-1:], file]
        return file

    def _load(
        self, piece: _ChunkPiece, entries: np.ndarray
    ) -> tuple[Sequence[bytes], Sequence[int]]:
        """Return the CDR of some messages, and which of them are damaged, and so empty."""
        file = self._use(piece.file)
        try:
            payloads = file.storage.load(piece.chunk.location, entries['place'])
        except FormatError as error:
            self._report_damage(f'{file.path}: {error}')
            return [b''] * len(entries), range(len(entries))
        # CDR cannot begin as zstd does, so this holds for a bag that has lost its metadata.
        if not (file.is_ros1 or begins_with(payloads, zstd.MAGIC)):
            return payloads, ()
        names = map(self.names.__getitem__, entries['topic'].tolist())
        converted = list(map(self._converted, itertools.repeat(file), names, payloads))
        damaged = [row for row, data in enumerate(converted) if data is None]
        return [data or b'' for data in converted], damaged

    def _converted(self, file: _File, name: str, data: bytes) -> bytes | None:
        try:
            if file.is_ros1:
                return self._converters[name].from_ros1(data)
            return zstd.decompress_at_most(data, MAX_CHUNK_BYTES)
        except FormatError:
            self._report_damage(f'{file.path}: damaged messages of {name} are skipped')
            return None

    def _report_damage(self, sentence: str) -> None:
        if sentence not in self.damage:
            self.damage.append(sentence)
            self.on_damage(sentence)

    def _register_file(self, path: Path) -> list[tuple[_File, StoredChunk]]:
        """Register a file's topics, and return its chunks that have any."""
        chunks: list[StoredChunk] = []
        try:
            storage = self._unpacker.open(path)
            chunks += storage.chunks()
        except FormatError as error:
            self.damage.append(f'{path}: {error}')
            return []
        storage.clear_cache()
        self._definitions.add_embedded(storage.connections.values())
        file = _File(path, storage)
        id_sets = dict.fromkeys(chunk.ids for chunk in chunks)
        for key in dict.fromkeys(itertools.chain(*map(sorted, id_sets))):
            file.topics[key] = -1
            if key not in storage.connections:
                self._report_damage(
                    f'{path}: messages of a topic that it does not name are skipped'
                )
            elif name := self._register_topic(storage.connections[key], storage.distro):
                if name not in self.names:
                    self.names.append(name)
                file.topics[key] = self.names.index(name)
                file.is_ros1 = storage.connections[key].serialization == 'ros1'
        self._register_silent(storage)
        self.damage += [f'{path}: {sentence}' for sentence in storage.damage]
        self.notes.add(path, storage)
        if storage.attachments:
            self.attachments[path] = storage.attachments
        named = {key for key, number in file.topics.items() if number >= 0}
        return [(file, chunk) for chunk in chunks if not named.isdisjoint(chunk.ids)]

    def _register_topic(self, connection: Connection, distro: str) -> str:
        """Register a connection, and return its topic's name, or nothing if it is left out."""
        name = '/' + connection.topic.lstrip('/')
        kind = type_of(connection)
        # Scripts write bags with no QoS, and these topics are of no use unless they are latched.
        is_latched = connection.latched or (not connection.qos and matches(name, STATIC_TOPICS))
        topic = Topic(
            name, kind, '', connection.reliable, is_latched, connection.qos, connection.type_hash
        )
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
                qos=merged_qos(known.qos, topic.qos),
            )
            return name
        try:
            topic = dataclasses.replace(topic, definition=self._definitions.of(connection, distro))
            if connection.serialization == 'ros1':
                self._converters[name] = Ros1Converter(connection, topic)
                self.remarks += self._converters[name].notes
        except FormatError as error:
            if connection.serialization == 'ros1':
                return self._leave_out(name, str(error))
            self.undefined[name] = str(error)
        self.topics[name] = topic
        return name

    def _register_silent(self, storage: Storage) -> None:
        """Note the topics that have had no message in a file or in those before it."""
        for connection in storage.connections.values():
            name = '/' + connection.topic.lstrip('/')
            if name in self.topics:
                self.silent.pop(name, None)
            elif connection.serialization in ('cdr', 'ros1'):
                definition = ''
                with contextlib.suppress(FormatError):  # There is nothing to decode.
                    definition = self._definitions.of(connection, storage.distro)
                qos = connection.reliable, connection.latched, connection.qos
                topic = Topic(name, type_of(connection), definition, *qos, connection.type_hash)
                self.silent.setdefault(name, topic)

    def _leave_out(self, name: str, reason: str) -> str:
        if (remark := f'{name} is left out: {reason}') not in self.remarks:
            self.remarks.append(remark)
        return ''

    def _split_at_resets(self, chunks: list[tuple[_File, StoredChunk]]) -> list[_ChunkPiece]:
        """Return the pieces of the chunks, each with the number of its clock segment."""
        # Our recorder begins another file when the clock jumps.
        if self.notes.are_parts or not may_have_resets([chunk for _, chunk in chunks]):
            segments = self.notes.number_segments({file.path for file, _ in chunks})
            return [
                _ChunkPiece(chunk.first_ns, chunk.last_ns, segments[file.path], file, chunk)
                for file, chunk in chunks
            ]
        pieces: list[_ChunkPiece] = []
        indexes = ((file, self._index(file, chunk)) for file, chunk in chunks)
        found = reset_rows((index.times, file.topics_of(index.ids)) for file, index in indexes)
        segment = 0
        for (file, chunk), (times, topics, resets) in zip(chunks, found, strict=True):
            for number, (first, end) in enumerate(itertools.pairwise([0, *resets, None])):
                if number and pieces:
                    segment = pieces[-1].segment + 1
                rows = slice(first, end)
                if len(own := times[rows][topics[rows] >= 0]):
                    extent_ns = int(own.min()), int(own.max())
                    pieces.append(_ChunkPiece(*extent_ns, segment, file, chunk, rows))
        return pieces
