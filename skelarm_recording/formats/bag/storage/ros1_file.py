"""A ROS 1 bag, read with or without its final index, which a killed recorder never writes."""

from __future__ import annotations

import contextlib
import itertools
import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.bag.storage.base import (
    DAMAGE_ERRORS,
    GROUP_BYTES,
    UNFINISHED,
    ChunkedStorage,
    Connection,
    MessageIndex,
    StoredChunk,
    read_exactly,
)
from skelarm_recording.formats.mcap.compression import MAX_CHUNK_BYTES, decompress
from skelarm_recording.messages.values import NS_PER_S

MAGIC = b'#ROSBAG V2.0\n'

_MESSAGE = b'\2'
_INDEX = b'\4'
_CHUNK = b'\5'
_CHUNK_INFO = b'\6'
_CONNECTION = b'\7'
_IS_CONNECTION = b'op=' + _CONNECTION
_LENGTH = struct.Struct('<I')
_TIME = struct.Struct('<II')

_Fields = dict[bytes, bytes]


def _fields(data: bytes) -> _Fields:
    fields = {}
    at = 0
    while at < len(data):
        end = at + 4 + _LENGTH.unpack_from(data, at)[0]
        name, _, value = data[at + 4 : end].partition(b'=')
        fields[name] = value
        at = end
    return fields


def _number(fields: _Fields, name: bytes) -> int:
    return int.from_bytes(fields[name], 'little')


class Ros1File(ChunkedStorage):
    """A ``.bag`` or ``.bag.active`` file."""

    KIND = 'an uncompressed ROS 1 bag'

    def chunks(self) -> Iterator[StoredChunk]:
        size = self.path.stat().st_size
        with self.path.open('rb') as file:
            try:
                header, at, length = next(self._records(file, len(MAGIC), size))
                index_at = _number(header, b'index_pos')
                chunk_count = int.from_bytes(header.get(b'chunk_count', b''), 'little')
            except (*DAMAGE_ERRORS, StopIteration) as error:
                raise FormatError('its header is damaged') from error
            if header.get(b'encryptor'):
                raise FormatError('it is encrypted: run rosbag decrypt first')
            if 0 < index_at <= size:
                yield from self._finished_chunks(file, at + length, index_at, chunk_count)
            else:
                self.damage.append(UNFINISHED)
                with contextlib.suppress(*DAMAGE_ERRORS):
                    yield from self._walk(file, at + length, size)

    def _finished_chunks(
        self, file: BinaryIO, start: int, index_at: int, chunk_count: int
    ) -> Iterator[StoredChunk]:
        """Walk from each chunk that the final index lists to the next.

        Bytes that are no records are spare, and no damage, if the listed messages are all there.
        """
        counts, connections = self._final_index(file, index_at, chunk_count)
        edges = sorted({start, index_at, *(at for at in counts if start < at < index_at)})
        for first, end in itertools.pairwise(edges):
            found = 0
            damage_before = len(self.damage)
            listed = counts.get(first, 0)
            try:
                for chunk in self._walk(file, first, end):
                    found += len(chunk.read_index().times)
                    yield chunk
            except DAMAGE_ERRORS as error:
                if not counts or found < listed:
                    self.damage.append(f'it is unreadable from byte {file.tell()} ({error})')
            if found < listed and len(self.damage) == damage_before:
                self.damage.append(f'the chunk at byte {first} has {found} of {listed} messages')
        for key, connection in connections.items():  # Some writers put them in no chunk.
            self.connections.setdefault(key, connection)

    def _final_index(
        self, file: BinaryIO, start: int, chunk_count: int
    ) -> tuple[dict[int, int], dict[int, Connection]]:
        """Return each chunk's message count by offset, and the connections; none if damaged."""
        counts = {}
        connections = {}
        try:
            for header, _, length in self._records(file, start, self.path.stat().st_size):
                data = read_exactly(file, length)
                if header[b'op'] == _CONNECTION:
                    connections[_number(header, b'conn')] = _connection(header, _fields(data))
                elif header[b'op'] == _CHUNK_INFO:
                    pairs = struct.iter_unpack('<II', data)
                    counts[_number(header, b'chunk_pos')] = sum(count for _, count in pairs)
            if len(counts) == chunk_count:
                return counts, connections
        except DAMAGE_ERRORS:
            pass
        return {}, {}

    @staticmethod
    def _records(file: BinaryIO, at: int, end: int) -> Iterator[tuple[_Fields, int, int]]:
        """Yield the header of each whole record, and the offset and length of its data."""
        while at + 8 <= end:
            file.seek(at)
            (header_length,) = _LENGTH.unpack(file.read(4))
            at += 8 + header_length
            if at > end or header_length > GROUP_BYTES:
                return
            header = file.read(header_length)
            (length,) = _LENGTH.unpack(file.read(4))
            if at + length > end:
                return
            yield _fields(header), at, length
            at += length

    def _walk(self, file: BinaryIO, start: int, end: int) -> Iterator[StoredChunk]:
        chunk: tuple[int, int, str, int] | None = None
        indexes: dict[int, bytes] = {}
        # The messages of the chunk being written at a crash follow a header that says "empty".
        loose_start = start
        loose_end = start
        for header, at, length in self._records(file, start, end):
            kind = header.get(b'op')
            if kind == _INDEX:
                indexes[_number(header, b'conn')] = read_exactly(file, length)
            elif chunk:
                yield from self._chunk(chunk, self._index_of(indexes))
                chunk = None
                indexes = {}
            if kind == _CHUNK and length:
                chunk = at, length, header[b'compression'].decode(), _number(header, b'size')
            if kind in (_MESSAGE, _CONNECTION):
                loose_end = at + length
            else:
                loose_start = at + length
                loose_end = loose_start
        if chunk:
            yield from self._chunk(chunk)
        if loose_end > loose_start:
            length = loose_end - loose_start
            yield from self._chunk((loose_start, length, 'none', length))
        if loose_end != end:
            raise FormatError('a record has an impossible length')

    def _index_of(self, indexes: dict[int, bytes]) -> MessageIndex | None:
        """Join the index records of a chunk, by connection; None if they cannot be used."""
        is_known = indexes and self.connections.keys() >= indexes.keys()
        if not is_known or any(len(index) % 12 for index in indexes.values()):
            return None
        entries = np.frombuffer(b''.join(indexes.values()), '<u4').astype(np.int64).reshape(-1, 3)
        order = np.argsort(entries[:, 2], kind='stable')
        owners = np.repeat(list(indexes), [len(index) // 12 for index in indexes.values()])
        times = entries[:, 0] * NS_PER_S + entries[:, 1]
        return MessageIndex(times[order], owners[order], entries[order, 2])

    def _content(self, at: int, length: int, method: str, size: int) -> bytes:
        """Return a chunk's records. Some writers state a wrong `size`, so it is only a hint."""
        stored = self._read(at, length)
        if method == 'none':
            self.lacks_checksums = True
            return stored
        if size < MAX_CHUNK_BYTES and len(data := decompress(stored, method, size + 1)) <= size:
            return data
        return decompress(stored, method)

    def load(self, location: tuple, places: np.ndarray) -> list[bytes]:
        with self._opened(location) as data:
            return [_message_at(data, at) for at in places.tolist()]

    def _scan(self, location: tuple) -> MessageIndex:
        rows = []
        at = 0
        with self._opened(location) as data:
            while at < len(data):
                start, end = _body(data, at)
                header = _fields(data[at + 4 : start - 4])
                key = _number(header, b'conn')
                if header[b'op'] == _MESSAGE:
                    seconds, nanoseconds = _TIME.unpack(header[b'time'])
                    rows.append((seconds * NS_PER_S + nanoseconds, key & 0xFFFFFFFF, at))
                elif key not in self.connections:
                    self.connections[key] = _connection(header, _fields(data[start:end]))
                at = end
        return MessageIndex.of_rows(rows)


def _body(data: bytes, at: int) -> tuple[int, int]:
    """Return where the data of the record at an offset starts and ends."""
    start = at + 8 + _LENGTH.unpack_from(data, at)[0]
    end = start + _LENGTH.unpack_from(data, start - 4)[0]
    if end > len(data):
        raise FormatError('a record goes past its end')
    return start, end


def _message_at(data: bytes, at: int) -> bytes:
    """Return a message. An index may point at the connection records that come before it."""
    start, end = _body(data, at)
    # The search is only a quick test, as a message's time may hold the same bytes.
    while _IS_CONNECTION in (header := data[at + 4 : start - 4]):
        if _fields(header).get(b'op') != _CONNECTION:
            break
        at = end
        start, end = _body(data, at)
    return data[start:end]


def _connection(header: _Fields, about: _Fields) -> Connection:
    return Connection(
        header[b'topic'].decode(),
        about[b'type'].decode(),
        'ros1',
        about[b'message_definition'].decode(errors='replace'),
        'ros1msg',
        latched=about.get(b'latching') == b'1',
    )
