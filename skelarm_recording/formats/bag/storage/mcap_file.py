"""An MCAP file, read whether or not its writer finished it.

The libraries either refuse an unfinished file or build an object for each message.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.bag.qos import offered_qos
from skelarm_recording.formats.bag.storage.base import (
    GROUP_BYTES,
    UNFINISHED,
    ChunkedStorage,
    Connection,
    MessageIndex,
    StoredChunk,
    mapped,
    read_exactly,
)
from skelarm_recording.formats.bag.storage.spool import Spool
from skelarm_recording.formats.mcap import records as mcap_records
from skelarm_recording.formats.mcap.compression import decompress_chunk
from skelarm_recording.formats.mcap.records import (
    MAGIC,
    NOTE,
    RECORD_HEAD,
    ROSBAG2,
    TYPE_HASH,
    Op,
    inner_records,
    sized_fields,
    text_mapping,
)
from skelarm_recording.messages.buffers import deflate
from skelarm_recording.messages.packed import PackedPayloads

_CHANNEL_AND_TIME = struct.Struct('<9xH4xQ')
_MESSAGE_DATA = 31
_CHUNK_HEAD = struct.Struct('<16xQII')
#: The first and last time, the chunk's offset and length, and the size of its list of indexes.
_CHUNK_INDEX = struct.Struct('<qqQQI')
#: A message index's opcode, length and channel, before the size of its entries.
_INDEX_HEAD = struct.Struct('<BQH4x')
_INDEX_ENTRY_BYTES = 16
_FOOTER = struct.Struct('<BQQ8xI8s')
#: In place of an opcode: a chunk that the summary lists, and a record that is cut off.
_LISTED = -1
_CUT_OFF = 0


class _Location(NamedTuple):
    """Where the body of a chunk's record lies, or else some messages that are in no chunk.

    `index_bytes` is the size of the indexes after a chunk, if the summary gives that.
    """

    offset: int
    length: int
    is_chunk: bool
    index_bytes: int = 0


class _Schema(NamedTuple):
    """A schema record."""

    name: str = ''
    encoding: str = ''
    text: str = ''


class McapFile(ChunkedStorage):
    """An ``.mcap`` file."""

    KIND = 'this MCAP'

    def __init__(self, path: Path, spool: Spool | None = None) -> None:
        super().__init__(path, spool)
        self._schemas: dict[int, _Schema] = {}
        #: By offset, the chunks that the summary lists, and where the indexes after each end.
        self._listed: dict[int, tuple[StoredChunk, int]] = {}
        self._listed_ids: dict[bytes, frozenset[int]] = {}

    def chunks(self) -> Iterator[StoredChunk]:
        size = self.path.stat().st_size
        with self.path.open('rb') as file:
            finished = self._read_summary(file, size)
            if not finished:
                self.damage.append(UNFINISHED)
            try:
                yield from self._walk(file, size, finished)
            except (FormatError, struct.error) as error:
                self.damage.append(f'it is unreadable from byte {file.tell()} ({error})')
        self._listed.clear()

    def _read_summary(self, file: BinaryIO, size: int) -> bool:
        if size < len(MAGIC) + _FOOTER.size:
            return False
        file.seek(size - _FOOTER.size)
        _, _, start, checksum, magic = _FOOTER.unpack(file.read(_FOOTER.size))
        if magic == MAGIC and 0 < start < size:
            try:
                file.seek(start)
                summary = read_exactly(file, size - start - 12)
                if checksum and deflate.crc32(summary) != checksum:
                    raise FormatError('its checksum is wrong')
                for opcode, at, end in inner_records(summary, len(summary) - 25):
                    if opcode == Op.CHUNK_INDEX:
                        self._list_chunk(summary[at + RECORD_HEAD.size : end], start)
                    elif opcode in (Op.SCHEMA, Op.CHANNEL):
                        self._describe(opcode, summary[at + RECORD_HEAD.size : end])
            except (FormatError, struct.error, ValueError):
                self.connections.clear()  # The chunks repeat what the summary says.
                self._listed.clear()
        return magic == MAGIC

    def _list_chunk(self, body: bytes, data_end: int) -> None:
        first_ns, last_ns, at, length, table_bytes = _CHUNK_INDEX.unpack_from(body)
        table = body[_CHUNK_INDEX.size : _CHUNK_INDEX.size + table_bytes]
        (index_bytes,) = struct.unpack_from('<Q', body, _CHUNK_INDEX.size + table_bytes)
        # Each item of the table is a channel's id, in two bytes, and the offset of its index.
        key = table[0::10] + table[1::10]
        if key not in self._listed_ids:
            self._listed_ids[key] = frozenset(
                channel for channel, _ in struct.iter_unpack('<HQ', table)
            )
        ids = self._listed_ids[key]
        end = at + length + index_bytes
        if (
            ids
            and ids <= self.connections.keys()
            and length > RECORD_HEAD.size
            and end <= data_end
        ):
            location = _Location(
                at + RECORD_HEAD.size, length - RECORD_HEAD.size, True, index_bytes
            )
            self._listed[at] = StoredChunk(first_ns, last_ns, ids, self, location), end

    def read_index(self, location: tuple) -> MessageIndex:
        at, length, _, index_bytes = location
        try:
            return self._index_of(self._read(at + length, index_bytes))
        except FormatError:
            return self._scan(location)

    def _index_of(self, records: bytes) -> MessageIndex:
        """Join the message index records of a chunk. FormatError if they cannot be used."""
        ids = []
        counts = []
        tables = []
        at = 0
        while at + _INDEX_HEAD.size <= len(records):
            opcode, length, channel = _INDEX_HEAD.unpack_from(records, at)
            start = at + _INDEX_HEAD.size
            at += RECORD_HEAD.size + length
            count, rest = divmod(at - start, _INDEX_ENTRY_BYTES)
            if opcode != Op.MESSAGE_INDEX or rest or channel not in self.connections:
                raise FormatError('its index is damaged')
            ids.append(channel)
            counts.append(count)
            tables.append(records[start:at])
        if not ids or at != len(records):
            raise FormatError('its index is damaged')
        times, places = np.frombuffer(b''.join(tables), '<i8').reshape(-1, 2).T
        order = places.argsort(kind='stable')
        return MessageIndex(times[order], np.array(ids).repeat(counts)[order], places[order])

    def _walk(self, file: BinaryIO, size: int, finished: bool) -> Iterator[StoredChunk]:
        """Go through the records, passing over the chunks that the summary has described."""
        chunk: _Location | None = None
        indexes: list[bytes] = []
        at = len(MAGIC)
        loose_start = 0
        opcode = 0
        while opcode != Op.DATA_END:
            opcode, end = (_LISTED, at) if at in self._listed else _record_at(file, at, size)
            if chunk and opcode != Op.MESSAGE_INDEX:
                # Where the file is cut off, some of the last chunk's indexes may be missing.
                yield from self._indexed(chunk, [] if opcode == _CUT_OFF else indexes)
                chunk = None
                indexes = []
            if loose_start and (opcode != Op.MESSAGE or at - loose_start > GROUP_BYTES):
                yield from self._chunk(_Location(loose_start, at - loose_start, False))
                loose_start = 0
            length = end - at - RECORD_HEAD.size
            if opcode == _LISTED:
                listed, end = self._listed[at]
                yield listed
            elif opcode == Op.MESSAGE:
                loose_start = loose_start or at
            elif opcode == Op.CHUNK:
                chunk = _Location(at + RECORD_HEAD.size, length, True)
            elif opcode == Op.MESSAGE_INDEX:
                indexes += RECORD_HEAD.pack(opcode, length), read_exactly(file, length)
            elif opcode in (Op.SCHEMA, Op.CHANNEL, Op.METADATA):
                self._describe(opcode, read_exactly(file, length))
            elif opcode == Op.ATTACHMENT:
                self.attachments += 1
            elif opcode == _CUT_OFF:
                if finished:
                    raise FormatError('a record has an impossible length')
                return
            at = end

    def _indexed(self, location: tuple, indexes: list[bytes]) -> Iterator[StoredChunk]:
        try:
            return self._chunk(location, self._index_of(b''.join(indexes)))
        except FormatError:
            return self._chunk(location)

    def _describe(self, opcode: int, body: bytes) -> None:
        """Take a schema, a channel or a metadata record."""
        key = int.from_bytes(body[:2], 'little')
        try:
            if opcode == Op.SCHEMA:
                name, encoding, text = (t.decode(errors='replace') for t in sized_fields(body, 2))
                self._schemas[key] = _Schema(name, encoding, text)
            elif opcode == Op.CHANNEL and key not in self.connections:
                self.connections[key] = self._connection(body)
            elif opcode == Op.METADATA:
                self._take_metadata(body)
        except ValueError as error:
            raise FormatError('the description of a topic is damaged') from error

    def _connection(self, channel: bytes) -> Connection:
        topic, serialization, table = sized_fields(channel, 4)
        schema = self._schemas.get(int.from_bytes(channel[2:4], 'little'), _Schema())
        about = text_mapping(table)
        reliable, latched, qos = offered_qos(about.get('offered_qos_profiles', ''))
        return Connection(
            topic=topic.decode(),
            type=schema.name,
            serialization=serialization.decode(),
            definition=schema.text,
            definition_format=schema.encoding,
            reliable=reliable,
            latched=latched or about.get('latching') in ('1', 'true'),
            qos=qos,
            type_hash=about.get(TYPE_HASH, ''),
        )

    def _take_metadata(self, body: bytes) -> None:
        title, table = sized_fields(body, 0)
        about = text_mapping(table)
        if title.decode() == NOTE:
            self.note = about.get('metadata', '')
        elif title.decode() == ROSBAG2:
            self.description = about.get('serialized_metadata', '')
            if found := re.search(r'ros_distro: (\w+)', self.description):
                self.distro = found[1]

    def _content(self, at: int, length: int, is_chunk: bool, _index_bytes: int) -> memoryview:
        """Return the records in a chunk, or some messages that are outside any."""
        if not is_chunk:
            self.lacks_checksums = True
            return memoryview(self._read(at, length))
        with self._file_at(at) as file:
            size, checksum, name_length = _CHUNK_HEAD.unpack(file.read(_CHUNK_HEAD.size))
            method = file.read(min(name_length, 20) + 8)[:-8].decode(errors='replace')
            start = file.tell()
            end = at + length
            # Most of a chunk is other topics, which need not be copied.
            stored = mapped(file, start, end) if start < end else memoryview(b'')
        data = decompress_chunk(stored, method, size)
        is_checked = bool(method) and _frame_has_checksum(stored)
        if len(data) != size or (checksum and deflate.crc32(data) != checksum):
            raise FormatError('its size or checksum is wrong')
        if not (checksum or is_checked):
            self.lacks_checksums = True
        return data

    def load(self, location: tuple, places: np.ndarray) -> PackedPayloads:
        with self._opened(location) as data:
            return PackedPayloads(data, places + _MESSAGE_DATA, _sizes(data, places))

    def sending(self, location: tuple, places: np.ndarray) -> np.ndarray:
        with self._opened(location) as data:
            _sizes(data, places)  # It refuses places that are no messages.
            size = mcap_records.MESSAGE_HEAD.itemsize
            anywhere = np.ndarray(len(data) - size + 1, f'V{size}', data, 0, (1,))
            heads = anywhere[places].view(mcap_records.MESSAGE_HEAD)
        # A writer that does not know the send time repeats the receive time.
        sent_ns = np.where(heads['publish_time'] == heads['log_time'], 0, heads['publish_time'])
        return np.vstack([sent_ns, heads['sequence']])

    def _scan(self, location: tuple) -> MessageIndex:
        rows = []
        with self._opened(location) as data:
            for opcode, start, end in inner_records(data, len(data)):
                if opcode == Op.MESSAGE:
                    channel, time_ns = _CHANNEL_AND_TIME.unpack_from(data, start)
                    rows.append((time_ns, channel, start))
                elif opcode in (Op.SCHEMA, Op.CHANNEL):
                    self._describe(opcode, bytes(data[start + RECORD_HEAD.size : end]))
        return MessageIndex.of_rows(rows)


def _frame_has_checksum(frame: memoryview) -> bool:
    """Return whether a zstd or LZ4 frame has a checksum. Both say so in the same bit."""
    return len(frame) > 4 and bool(frame[4] & 4)


def _sizes(data: memoryview, places: np.ndarray) -> np.ndarray:
    """Return the size of the message in the record at each place."""
    count = len(data) - _MESSAGE_DATA + 1
    # As an unsigned number, a negative one is too large.
    if places.view(np.uint64).max() >= max(count, 0):
        raise FormatError('its index points outside it')
    sizes = np.ndarray(count, '<i8', data, 1, (1,))[places] - (_MESSAGE_DATA - RECORD_HEAD.size)
    is_message = np.frombuffer(data, np.uint8)[places] == int(Op.MESSAGE)
    fits = sizes.view(np.uint64) < (count - places).view(np.uint64)
    if np.count_nonzero(is_message & fits) < len(places):
        raise FormatError('its index does not fit its messages')
    return sizes


def _record_at(file: BinaryIO, at: int, size: int) -> tuple[int, int]:
    """Return a record's opcode and end, and leave `file` at its body."""
    file.seek(at)
    opcode, length = RECORD_HEAD.unpack(file.read(RECORD_HEAD.size).ljust(RECORD_HEAD.size, b'\0'))
    end = at + RECORD_HEAD.size + length
    return opcode if end <= size else _CUT_OFF, end
