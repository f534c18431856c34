"""Finding the whole chunks of an MCAP file of ours that may be cut off or damaged anywhere.

Only a chunk's content has a checksum. So no length outside one is trusted: chunks are found by the
shape of their heads, and the caller compares what lies between them with what was written there.
"""

from __future__ import annotations

import mmap
import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.mcap.compression import decompress_chunk
from skelarm_recording.formats.mcap.records import MESSAGE_HEAD, RECORD_HEAD, Op, inner_records
from skelarm_recording.messages.buffers import deflate

#: The opcode, length, two times, size, checksum, the name of a method, and the size as stored.
_HEAD = re.compile(
    rb'\x06(?P<length>.{5}\0\0\0).{16}(?P<size>.{5}\0\0\0)(?P<checksum>.{4})'
    rb'(?:\0\0\0\0(?P=size)|\x04\0\0\0zstd(?P<packed_size>.{5}\0\0\0))',
    re.DOTALL,
)
#: The length of a head with no method, and of one with zstd.
_HEAD_BYTES = 49
_ZSTD_HEAD_BYTES = 53
_ZSTD_METHOD = b'\x04\0\0\0zstd'
_METHOD_AT = 37

FileBytes = bytes | mmap.mmap


class WholeChunk(NamedTuple):
    """Where a chunk's record lies in its file, and its content."""

    start: int
    end: int
    content: bytes


@dataclass
class ChunkRecords:
    """The content of a chunk.

    Attributes
    ----------
    definitions
        The records of schemas and channels.
    heads, payloads, offsets
        Of each message: its `MESSAGE_HEAD`, its data, and where its record begins in the chunk.
    """

    definitions: list[bytes] = field(default_factory=list)
    heads: np.ndarray = field(default_factory=lambda: np.empty(0, MESSAGE_HEAD))
    payloads: list[bytes] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, content: bytes) -> ChunkRecords:
        """Read a chunk's content. FormatError if it is malformed."""
        records = cls()
        heads = []
        for op, start, end in inner_records(content, len(content)):
            if op == Op.MESSAGE:
                data = start + MESSAGE_HEAD.itemsize
                heads.append(content[start:data])
                records.payloads.append(content[data:end])
                records.offsets.append(start)
            else:
                records.definitions.append(content[start:end])
        records.heads = np.frombuffer(b''.join(heads), MESSAGE_HEAD)
        return records


def file_bytes(file: BinaryIO) -> FileBytes:
    """Return a file's present content, without reading it into memory."""
    size = os.fstat(file.fileno()).st_size
    return mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) if size else b''


def whole_chunks(data: FileBytes, start: int = 0) -> Iterator[WholeChunk]:
    """Yield each chunk that passes its checksum."""
    while head := _HEAD.search(data, start):
        end = head.end() + _stored_size(head)
        if head.end() < end <= len(data):
            content = _unpacked(data[head.end() : end], head)
            if content and struct.pack('<I', deflate.crc32(content)) == head['checksum']:
                start = end
                yield WholeChunk(head.start(), end, content)
                continue
        start = head.start() + 1


def is_torn(data: FileBytes, start: int) -> bool:
    """Return whether the rest of a file is a chunk that was cut short, or was never written."""
    if head := _HEAD.match(data, start):
        return head.end() + _stored_size(head) > len(data)
    method_at = start + _METHOD_AT
    is_packed = data[method_at : method_at + len(_ZSTD_METHOD)] == _ZSTD_METHOD
    head_bytes = _ZSTD_HEAD_BYTES if is_packed else _HEAD_BYTES
    return len(data) - start < head_bytes or is_unwritten(data, start)


def is_unwritten(data: FileBytes, start: int) -> bool:
    """Return whether the rest of a file is zeros, as a power cut can leave it."""
    return re.compile(rb'[^\0]').search(data, start) is None


def _stored_size(head: re.Match[bytes]) -> int:
    """Return how many bytes follow a head, or 0 if its length disagrees."""
    length = int.from_bytes(head['length'], 'little')
    size = int.from_bytes(head['packed_size'] or head['size'], 'little')
    return size if RECORD_HEAD.size + length == len(head[0]) + size else 0


def _unpacked(stored: bytes, head: re.Match[bytes]) -> bytes:
    """Return a chunk's content, or nothing if it does not unpack."""
    if not head['packed_size']:
        return stored
    try:
        size = int.from_bytes(head['size'], 'little')
        return decompress_chunk(memoryview(stored), 'zstd', size).tobytes()
    except FormatError:
        return b''
