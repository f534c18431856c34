"""A bag's topics, and its serialised messages in order of time. Chunks are read on demand."""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.files import existing
from skelarm_recording.formats.bag.layout import METADATA, BagFiles, bag_files, unfinished_beside
from skelarm_recording.formats.bag.reading.catalogue import TopicCatalogue
from skelarm_recording.formats.bag.reading.chunk_slices import (
    LEFT_OUT,
    BagFile,
    ChunkSlice,
    split_at_resets,
)
from skelarm_recording.formats.bag.reading.entries import (
    ENTRY,
    MESSAGE_HEAD,
    BySlice,
    heads_of,
    join_entries,
)
from skelarm_recording.formats.bag.reading.file_notes import FileNotes
from skelarm_recording.formats.bag.storage.base import (
    MessageIndex,
    StoredChunk,
)
from skelarm_recording.formats.bag.storage.spool import Spool
from skelarm_recording.formats.bag.storage.unpacker import Unpacker
from skelarm_recording.formats.mcap.compression import MAX_CHUNK_BYTES
from skelarm_recording.messages import zstd
from skelarm_recording.messages.packed import PackedPayloads, Packer, begins_with
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.sampling.drain import RawMessage, SentMessage

_MAX_PARTS_NAMED = 20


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
        self._catalogue = TopicCatalogue(msg_paths)
        self.topics = self._catalogue.topics
        self.names = self._catalogue.names
        self.silent = self._catalogue.silent
        self.undefined = self._catalogue.undefined
        self.remarks = self._catalogue.remarks
        self.damage: list[str] = []
        self.on_damage: Callable[[str], object] = lambda sentence: None
        self.attachments: dict[Path, int] = {}
        self.spool = Spool()
        self._unpacker = Unpacker(self.spool)
        self._last_loaded: list[BagFile] = []
        files = bag_files(self.path)
        self.paths = files.paths
        self.notes = FileNotes(files.custom_data)
        self.remarks += files.remarks
        try:
            chunks = [chunk for path in self.paths for chunk in self._open_file(path)]
            self._slices = split_at_resets(chunks, self.notes, self._index)
            self._note_missing_files(files)
            if not self._slices:
                raise self._empty_error(path)
        except BaseException:
            self.close()
            raise

    def _note_missing_files(self, files: BagFiles) -> None:
        if not files.missing:
            lacking = self.notes.missing_parts()[:_MAX_PARTS_NAMED]
            self.damage += [f'{self.path} lacks part {number}' for number in lacking]
        elif sum(self.counts.values()) == files.stated_count:
            self.remarks.append(f'its files have other names than {METADATA} gives')
        else:
            self.damage[:0] = files.missing
        if self.notes.are_parts and self.path.is_dir():
            self.damage += [
                f'{self.path} lacks {folder.name}, which is being recorded or needs recover'
                for folder in unfinished_beside(self.path)
            ]

    def _empty_error(self, path: Path) -> EmptyBagError:
        text = f'{path}: the bag has no messages'
        if reasons := '; '.join(self.damage + self.remarks):
            text += f' ({reasons})'
        return EmptyBagError(text, self.notes.metadata() if self.notes.are_ours else None)

    def __enter__(self) -> Bag:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close its files, and remove any temporary ones."""
        self._unpacker.close()

    @functools.cached_property
    def between_resets_ns(self) -> list[tuple[int, int]]:
        """The first and last receive time before the clock's first reset, and after each."""
        extents_ns = []
        for _, group in itertools.groupby(self._slices, lambda chunk_slice: chunk_slice.resets):
            slices = list(group)
            first_ns = min(chunk_slice.first_ns for chunk_slice in slices)
            last_ns = max(chunk_slice.last_ns for chunk_slice in slices)
            extents_ns.append((first_ns, last_ns))
        return extents_ns

    @functools.cached_property
    def counts(self) -> collections.Counter[str]:
        """How many messages each topic has."""
        counts = np.zeros(len(self.names), np.int64)
        for number, chunk_slice in enumerate(self._slices):
            topics = chunk_slice.file.topics_of(self._index_of_slice(number).ids)
            counts += np.bincount(topics[topics != LEFT_OUT], minlength=len(counts))
        return collections.Counter(dict(zip(self.names, counts.tolist(), strict=True)))

    def checksum_notes(self) -> list[str]:
        """Return a sentence if any of the messages that have been read had no checksum."""
        storages = (chunk_slice.file.storage for chunk_slice in self._slices)
        kinds = sorted({storage.KIND for storage in storages if storage.lacks_checksums})
        return [f'{kind} has no checksums, so altered bytes may go unnoticed' for kind in kinds]

    def unread_notes(self, topics: Iterable[str]) -> list[str]:
        """Say what is left out of the bag, and which of some topics cannot be decoded."""
        notes = list(self.remarks)
        for path, count in self.attachments.items():
            notes.append(f'{path}: its {count} attachments are left out')
        for name in topics:
            if name in self.undefined:
                notes.append(f'{name} is kept, but not decoded: {self.undefined[name]}')
        return notes

    def chunk_extents(self, resets: int) -> np.ndarray:
        """Return the first and last time of each chunk after so many resets, sorted."""
        slices = (chunk_slice for chunk_slice in self._slices if chunk_slice.resets == resets)
        return np.array(
            sorted((chunk_slice.first_ns, chunk_slice.last_ns) for chunk_slice in slices), np.int64
        )

    def entry_groups(
        self,
        topics: Collection[str],
        resets: int = 0,
        start_ns: float = -math.inf,
        end_ns: float = math.inf,
        backwards: bool = False,
        at_least: int = 0,
    ) -> Iterator[np.ndarray]:
        """Yield, about a chunk at a time, the `ENTRY` of each message in a window, by time.

        Parameters
        ----------
        topics
            The names of the topics that are wanted.
        resets
            How many resets of the clock came before the window.
        start_ns, end_ns
            The window, in receive times. Both ends are included.
        backwards
            Whether the last group comes first. Within a group, time still rises.
        at_least
            Chunks are taken together until they hold so many messages, which is quicker.
        """
        # The last item is the one that `LEFT_OUT` picks.
        is_wanted = np.array([*(name in topics for name in self.names), False])
        wanted = set(np.flatnonzero(is_wanted).tolist())
        # With this sign, times rise in the direction of reading.
        sign = -1 if backwards else 1
        order = []
        for number, chunk_slice in enumerate(self._slices):
            is_inside = (
                chunk_slice.resets == resets
                and chunk_slice.last_ns >= start_ns
                and chunk_slice.first_ns <= end_ns
            )
            if is_inside and any(
                chunk_slice.file.topics[key] in wanted for key in chunk_slice.chunk.ids
            ):
                order.append((-chunk_slice.last_ns if backwards else chunk_slice.first_ns, number))
        order.sort()
        # Chunks overlap, so a message waits until no later chunk can have an earlier one.
        next_starts = [*(start for start, _ in order[1:]), math.inf]
        waiting = np.empty(0, ENTRY)
        indexes: dict[int, MessageIndex] = {}
        count = 0
        for (_, number), next_start in zip(order, next_starts, strict=False):
            indexes[number] = self._index_of_slice(number)
            count += len(indexes[number].times)
            if count < at_least and next_start < math.inf:
                continue
            new = self._wanted_entries(indexes, is_wanted, start_ns, end_ns)
            indexes = {}
            count = 0
            in_file_order = (new, waiting) if backwards else (waiting, new)
            waiting = join_entries(in_file_order) if len(waiting) else new
            if (np.diff(waiting['time']) < 0).any():
                waiting = waiting.take(np.argsort(waiting['time'], kind='stable'))
            is_due = sign * waiting['time'] < next_start
            if is_due.all():
                due = waiting
                waiting = waiting[:0]
            else:
                due = waiting.compress(is_due)
                waiting = waiting.compress(~is_due)
            if len(due):
                yield due

    def _wanted_entries(
        self,
        indexes: dict[int, MessageIndex],
        is_wanted: np.ndarray,
        start_ns: float,
        end_ns: float,
    ) -> np.ndarray:
        """Return the entries of some slices that are of wanted topics, and in a window."""
        entries = self._entries_of(indexes)
        kept = is_wanted[entries['topic']]
        # A chunk within the window is whole, even if its stated first or last time is wrong.
        slices = (self._slices[number] for number in indexes)
        if any(
            chunk_slice.first_ns < start_ns or chunk_slice.last_ns > end_ns
            for chunk_slice in slices
        ):
            kept &= (entries['time'] >= start_ns) & (entries['time'] <= end_ns)
        return entries if kept.all() else entries.compress(kept)

    def load(self, entries: np.ndarray) -> list[bytes | None]:
        """Return the CDR of some messages, with None for any that is damaged."""
        groups = BySlice(entries)
        found: list[bytes | None] = []
        for number, group in groups.entries.items():
            payloads, damaged = self._load(self._slices[number], group)
            first = len(found)
            found += payloads
            for row in damaged:
                found[first + row] = None
        if groups.places is None:
            return found
        return [found[row] for row in groups.places.tolist()]

    def load_packed(self, entries: np.ndarray, others: np.ndarray | None = None) -> Loaded:
        """Load many small messages, and the heads of `others`, unpacking each chunk once."""
        loaded = BySlice(entries)
        for_heads = BySlice(entries[:0] if others is None else others)
        packer = Packer(len(entries))
        is_whole = np.ones(len(entries), bool)
        count = 0
        heads = []
        for number in sorted(loaded.entries.keys() | for_heads.entries.keys()):
            chunk_slice = self._slices[number]
            if number in loaded.entries:
                payloads, damaged = self._load(chunk_slice, loaded.entries[number])
                packer.add(payloads)
                for row in damaged:
                    is_whole[count + row] = False
                count += len(payloads)
            if number in for_heads.entries:
                heads.append(heads_of(self._load(chunk_slice, for_heads.entries[number])[0]))
        is_whole = loaded.restored(is_whole)
        return Loaded(
            entries if is_whole.all() else entries.compress(is_whole),
            packer.finish().take(loaded.restored(np.arange(count))[is_whole]),
            for_heads.restored(join_entries(heads, MESSAGE_HEAD)),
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
        groups = BySlice(entries)
        found = [np.empty((0, 2), np.int64)]
        for number, group in groups.entries.items():
            chunk = self._slices[number].chunk
            try:
                found.append(chunk.storage.sending(chunk.location, group['place']).T)
            except FormatError:  # Loading them reports it.
                found.append(np.zeros((len(group), 2), np.int64))
        return groups.restored(np.concatenate(found)).T

    def read(self, topics: Collection[str], resets: int = 0) -> Iterator[RawMessage]:
        """Yield the messages of some topics that follow so many resets, by receive time."""
        for entries in self.entry_groups(topics, resets):
            yield from self.messages(entries)

    def _index_of_slice(self, number: int) -> MessageIndex:
        chunk_slice = self._slices[number]
        index = self._index(chunk_slice.file, chunk_slice.chunk)
        if chunk_slice.rows == slice(None):
            return index
        return MessageIndex(*(column[chunk_slice.rows] for column in index))

    def _entries_of(self, indexes: dict[int, MessageIndex]) -> np.ndarray:
        """Return the entries of slices, given by number. Some may be of no topic: `LEFT_OUT`."""
        times, ids, places = zip(*indexes.values(), strict=True)
        files = (self._slices[number].file for number in indexes)
        entries = np.empty(sum(map(len, times)), ENTRY)
        entries['time'] = np.concatenate(times)
        entries['topic'] = np.concatenate(list(map(BagFile.topics_of, files, ids)))
        entries['slice'] = np.repeat(list(indexes), list(map(len, times)))
        entries['place'] = np.concatenate(places)
        return entries

    def _index(self, file: BagFile, chunk: StoredChunk) -> MessageIndex:
        try:
            return chunk.read_index()
        except FormatError as error:
            self._report_damage(f'{file.path}: {error}')
            return MessageIndex.of_rows([])

    def _use(self, file: BagFile) -> BagFile:
        """Note that a file is in use. Only the last two files keep their caches."""
        if not any(file is other for other in self._last_loaded):
            for other in self._last_loaded[:-1]:
                other.storage.clear_cache()
            self._last_loaded = [*self._last_loaded[-1:], file]
        return file

    def _load(
        self, chunk_slice: ChunkSlice, entries: np.ndarray
    ) -> tuple[Sequence[bytes], Sequence[int]]:
        """Return the CDR of some messages, and which of them are damaged, and so empty."""
        file = self._use(chunk_slice.file)
        try:
            payloads = file.storage.load(chunk_slice.chunk.location, entries['place'])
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

    def _converted(self, file: BagFile, name: str, data: bytes) -> bytes | None:
        try:
            if file.is_ros1:
                return self._catalogue.converters[name].from_ros1(data)
            return zstd.decompress_at_most(data, MAX_CHUNK_BYTES)
        except FormatError:
            self._report_damage(f'{file.path}: damaged messages of {name} are skipped')
            return None

    def _report_damage(self, sentence: str) -> None:
        if sentence not in self.damage:
            self.damage.append(sentence)
            self.on_damage(sentence)

    def _open_file(self, path: Path) -> list[tuple[BagFile, StoredChunk]]:
        """Register a file's topics, and return its chunks that have any."""
        chunks: list[StoredChunk] = []
        try:
            storage = self._unpacker.open(path)
            chunks += storage.chunks()
        except FormatError as error:
            self.damage.append(f'{path}: {error}')
            return []
        storage.clear_cache()
        self._catalogue.add_definitions(storage)
        file = BagFile(path, storage)
        id_sets = dict.fromkeys(chunk.ids for chunk in chunks)
        for key in dict.fromkeys(itertools.chain(*map(sorted, id_sets))):
            connection = storage.connections.get(key)
            if connection is None:
                file.topics[key] = LEFT_OUT
                self._report_damage(
                    f'{path}: messages of a topic that it does not name are skipped'
                )
                continue
            file.topics[key] = self._catalogue.add(connection, storage.distro)
            if file.topics[key] != LEFT_OUT:
                file.is_ros1 = connection.serialization == 'ros1'
        self._catalogue.add_silent(storage)
        self.damage += [f'{path}: {sentence}' for sentence in storage.damage]
        self.notes.add(path, storage)
        if storage.attachments:
            self.attachments[path] = storage.attachments
        named = {key for key, number in file.topics.items() if number != LEFT_OUT}
        return [(file, chunk) for chunk in chunks if not named.isdisjoint(chunk.ids)]
