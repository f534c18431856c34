"""Finding the whole chunks of an uncompressed MCAP file that may be cut off or damaged anywhere.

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

from skelarm_recording.formats.bag.mcap_records import MESSAGE_HEAD, Op, inner_records
from skelarm_recording.messages.buffers import deflate

#: The opcode, length, two times, size, checksum, an empty name of a method, and the size again.
_HEAD = re.compile(rb'\x06(.{5}\0\0\0).{16}(.{5}\0\0\0)(.{4})\0\0\0\0\2', re.DOTALL)
_HEAD_BYTES = 49
_LENGTH_OVER_SIZE = 40

FileBytes = bytes | mmap.mmap


class WholeChunk(NamedTuple):
    """The span of a chunk's record in its file, and its content."""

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
        records, heads = cls(), []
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
        size = _content_size(head)
        if size and head.end() + size <= len(data):
            content = data[head.end() : head.end() + size]
            if struct.pack('<I', deflate.crc32(content)) == head[3]:
                start = head.end() + size
                yield WholeChunk(head.start(), start, content)
                continue
        start = head.start() + 1


def is_torn(data: FileBytes, start: int) -> bool:
    """Return whether the rest of a file is a chunk that was cut short, or was never written."""
    if head := _HEAD.match(data, start):
        return head.end() + _content_size(head) > len(data)
    return len(data) - start < _HEAD_BYTES or is_unwritten(data, start)


def is_unwritten(data: FileBytes, start: int) -> bool:
    """Return whether the rest of a file is zeros, as a power cut can leave it."""
    return re.compile(rb'[^\0]').search(data, start) is None


def _content_size(head: re.Match[bytes]) -> int:
    """Return the size that a head gives, or 0 if its length disagrees."""
    length, size = (int.from_bytes(number, 'little') for number in head.group(1, 2))
    return size if length == size + _LENGTH_OVER_SIZE else 0
