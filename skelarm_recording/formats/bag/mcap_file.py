"""An MCAP file, read whether or not its writer lived to index it.

The libraries either refuse an unfinished file or build an object for each message.
"""

from __future__ import annotations

import functools
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.bag.mcap_records import HEAD, MAGIC, NOTE, Op, texts
from skelarm_recording.formats.bag.storage import (
    RUN_BYTES,
    Chunk,
    Connection,
    Record,
    Storage,
    decompress,
    offered_qos,
    read_exactly,
)

_MESSAGE_HEAD = struct.Struct('<BQH4xQ')
_MESSAGE_DATA = 31
_CHUNK_HEAD = struct.Struct('<16xQII')
_FOOTER = struct.Struct('<BQQ12x8s')


def _mapping(body: bytes) -> dict[str, str]:
    words = (text.decode(errors='replace') for text in texts(body, 0))
    return dict(zip(words, words, strict=False))


class McapFile(Storage):
    """An ``.mcap`` file."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._schemas: dict[int, tuple[str, ...]] = {}

    def chunks(self) -> Iterator[Chunk]:
        size = self.path.stat().st_size
        with self.path.open('rb') as file:
            finished = self._read_summary(file, size)
            if not finished:
                self.damage.append('it is unfinished: its recorder was killed, or it is cut off')
            try:
                yield from self._walk(file, size, finished)
            except (FormatError, struct.error) as error:
                self.damage.append(f'it is unreadable from byte {file.tell()} ({error})')

    def _read_summary(self, file: BinaryIO, size: int) -> bool:
        if size < len(MAGIC) + _FOOTER.size:
            return False
        file.seek(size - _FOOTER.size)
        _, _, start, magic = _FOOTER.unpack(file.read())
        if magic == MAGIC and 0 < start < size:
            try:
                for opcode, _, length in self._records(file, start, size - _FOOTER.size):
                    if opcode in (Op.SCHEMA, Op.CHANNEL):
                        self._describe(opcode, read_exactly(file, length))
            except FormatError:
                self.connections.clear()  # The chunks repeat them.
        return magic == MAGIC

    @staticmethod
    def _records(file: BinaryIO, at: int, end: int) -> Iterator[tuple[int, int, int]]:
        """Yield the opcode, offset and length of each whole record, with `file` at its body."""
        while at + HEAD.size <= end:
            file.seek(at)
            opcode, length = HEAD.unpack(file.read(HEAD.size))
            at += HEAD.size
            if opcode == 0 or at + length > end:
                return
            yield opcode, at, length
            at += length

    def _walk(self, file: BinaryIO, size: int, finished: bool) -> Iterator[Chunk]:
        chunk: tuple[int, int] | None = None
        indexes: list[bytes] = []
        run_start = run_end = opcode = 0
        for opcode, at, length in self._records(file, len(MAGIC), size):
            if chunk and opcode != Op.MESSAGE_INDEX:
                yield from self._indexed(chunk, indexes)
                chunk, indexes = None, []
            if run_end and (opcode != Op.MESSAGE or run_end - run_start > RUN_BYTES):
                yield from self._scanned(self._load_run, run_start, run_end - run_start)
                run_end = 0
            if opcode == Op.MESSAGE:
                run_start, run_end = run_start if run_end else at - HEAD.size, at + length
            elif opcode == Op.CHUNK:
                chunk = at, length
            elif opcode == Op.MESSAGE_INDEX:
                indexes.append(read_exactly(file, length))
            elif opcode in (Op.SCHEMA, Op.CHANNEL, Op.METADATA):
                self._describe(opcode, read_exactly(file, length))
            elif opcode == Op.ATTACHMENT:
                self.attachments += 1
            elif opcode == Op.DATA_END:
                break
        if chunk:  # Some of its indexes may be missing.
            yield from self._scanned(self._load_chunk, *chunk)
        if run_end:
            yield from self._scanned(self._load_run, run_start, run_end - run_start)
        if finished and opcode != Op.DATA_END:
            raise FormatError('a record has an impossible length')

    def _indexed(self, chunk: tuple[int, int], indexes: list[bytes]) -> Iterator[Chunk]:
        ids = [int.from_bytes(index[:2], 'little') for index in indexes]
        if (
            not ids
            or not self.connections.keys() >= set(ids)
            or any(len(index) % 16 != 6 for index in indexes)
        ):
            yield from self._scanned(self._load_chunk, *chunk)
            return
        entries = np.frombuffer(b''.join(index[6:] for index in indexes), '<i8').reshape(-1, 2)
        order = np.argsort(entries[:, 1], kind='stable')
        owners = np.repeat(ids, [len(index) // 16 for index in indexes])
        yield Chunk(entries[order, 0], owners[order], functools.partial(self._load_chunk, *chunk))

    def _describe(self, opcode: int, body: bytes) -> None:
        key = int.from_bytes(body[:2], 'little')
        try:
            if opcode == Op.SCHEMA:
                name, encoding, text = (t.decode(errors='replace') for t in texts(body, 2))
                self._schemas[key] = name, encoding, text
            elif opcode == Op.CHANNEL and key not in self.connections:
                topic, serialization, table = texts(body, 4)
                schema = self._schemas.get(int.from_bytes(body[2:4], 'little'), ('', '', ''))
                about = _mapping(table)
                reliable, latched = offered_qos(about.get('offered_qos_profiles', ''))
                self.connections[key] = Connection(
                    topic.decode(),
                    schema[0],
                    serialization.decode(),
                    schema[2],
                    schema[1],
                    reliable,
                    latched or about.get('latching') in ('1', 'true'),
                )
            elif opcode == Op.METADATA:
                title, table = texts(body, 0)
                about = _mapping(table)
                if title.decode() == NOTE:
                    self.note = about.get('metadata', '')
                elif found := re.search(r'ros_distro: (\w+)', ''.join(about.values())):
                    self.distro = found[1]
        except ValueError as error:
            raise FormatError('the description of a topic is damaged') from error

    def _load_chunk(self, at: int, length: int) -> list[Record]:
        try:
            body = self._read(at, length)
            size, checksum, name_length = _CHUNK_HEAD.unpack_from(body)
            name_end = _CHUNK_HEAD.size + name_length
            method = body[_CHUNK_HEAD.size : name_end].decode(errors='replace')
            data = decompress(body[name_end + 8 :], method, size)
            if len(data) != size or (checksum and zlib.crc32(data) != checksum):
                raise FormatError('its size or checksum is wrong')
            return self._parse(data)
        except (FormatError, struct.error) as error:
            raise FormatError(f'the chunk at byte {at} is skipped: {error}') from error

    def _load_run(self, at: int, length: int) -> list[Record]:
        return self._parse(self._read(at, length))

    def _parse(self, data: bytes) -> list[Record]:
        records: list[Record] = []
        unpack, append, message = _MESSAGE_HEAD.unpack_from, records.append, int(Op.MESSAGE)
        at, last = 0, len(data) - _MESSAGE_HEAD.size
        while at <= last:
            opcode, length, channel, time_ns = unpack(data, at)
            end = at + 9 + length
            if opcode == message:
                append((time_ns, channel, data[at + _MESSAGE_DATA : end]))
            elif opcode in (Op.SCHEMA, Op.CHANNEL):
                self._describe(opcode, data[at + 9 : end])
            at = end
        if at > len(data):
            raise FormatError('a message runs past the end of its chunk')
        return records
