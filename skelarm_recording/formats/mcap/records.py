"""The MCAP record format, as far as bags and the segments of the log share it."""

from __future__ import annotations

import enum
import itertools
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.buffers import Buffer, deflate

MAGIC = b'\x89MCAP0\r\n'
#: The name of the metadata record that holds the recording's metadata.
NOTE = 'skelarm_recording'
#: That of the record in which rosbag2 describes a file.
ROSBAG2 = 'rosbag2'
#: A channel's key for the hash of its type.
TYPE_HASH = 'topic_type_hash'
#: A record's opcode and length.
RECORD_HEAD = struct.Struct('<BQ')
#: A chunk's first and last time, and the size and checksum of its content.
CHUNK_HEAD = struct.Struct('<QQQI')
#: A message record, up to its payload.
MESSAGE_HEAD = np.dtype(
    [
        ('op', 'u1'),
        ('length', '<u8'),
        ('channel', '<u2'),
        ('sequence', '<u4'),
        ('log_time', '<i8'),
        ('publish_time', '<i8'),
    ]
)
#: A payload of this size is written from where it lies, and not copied together with others.
_LARGE_BYTES = 1 << 16


class RecordPlace(NamedTuple):
    """A record of a file, with its bytes; of a chunk or a message index, only the first few."""

    op: int
    offset: int
    size: int
    data: bytes


class Op(enum.IntEnum):
    """The opcodes."""

    HEADER = 1
    FOOTER = 2
    SCHEMA = 3
    CHANNEL = 4
    MESSAGE = 5
    CHUNK = 6
    MESSAGE_INDEX = 7
    CHUNK_INDEX = 8
    ATTACHMENT = 9
    ATTACHMENT_INDEX = 10
    STATISTICS = 11
    METADATA = 12
    METADATA_INDEX = 13
    SUMMARY_OFFSET = 14
    DATA_END = 15


def sized_fields(body: bytes, at: int) -> Iterator[bytes]:
    """Yield the length-prefixed fields of a record, from the offset `at` on."""
    while at < len(body):
        end = at + 4 + int.from_bytes(body[at : at + 4], 'little')
        yield body[at + 4 : end]
        at = end


def text_mapping(body: bytes) -> dict[str, str]:
    """Return a map of strings, given its field."""
    words = (text.decode(errors='replace') for text in sized_fields(body, 0))
    return dict(zip(words, words, strict=False))


def inner_records(data: Buffer, size: int) -> Iterator[tuple[int, int, int]]:
    """Yield the opcode, start and end of each record in the first `size` bytes."""
    at = 0
    while at + RECORD_HEAD.size <= size:
        opcode, length = RECORD_HEAD.unpack_from(data, at)
        end = at + RECORD_HEAD.size + length
        if end > size:
            raise FormatError('a record runs past its end')
        yield opcode, at, end
        at = end


def whole_records(path: Path, size: int) -> Iterator[RecordPlace]:
    """Yield the records that lie wholly within the first `size` bytes of a file."""
    with open(path, 'rb', buffering=1 << 15) as file:
        at = file.seek(len(MAGIC))
        while at + RECORD_HEAD.size <= size:
            head = file.read(RECORD_HEAD.size)
            op, length = RECORD_HEAD.unpack(head)
            if not op or at + RECORD_HEAD.size + length > size:
                return
            is_long = op in (Op.CHUNK, Op.MESSAGE_INDEX)
            body = file.read(min(length, 64) if is_long else length)
            yield RecordPlace(op, at, RECORD_HEAD.size + length, head + body)
            at = file.seek(length - len(body), os.SEEK_CUR)


def record(op: Op, *parts: bytes) -> bytes:
    """Return a record with this body."""
    return b''.join((RECORD_HEAD.pack(op, sum(map(len, parts))), *parts))


def sized(*contents: str | bytes) -> bytes:
    """Return length-prefixed fields."""
    encoded = (item.encode() if isinstance(item, str) else item for item in contents)
    return b''.join(struct.pack('<I', len(item)) + item for item in encoded)


def file_start(profile: str) -> bytes:
    """Return the magic and the header."""
    return MAGIC + record(Op.HEADER, sized(profile, 'skelarm_recording'))


def schema_record(number: int, name: str, encoding: str, definition: str) -> bytes:
    """Return the record that defines a type."""
    return record(Op.SCHEMA, struct.pack('<H', number), sized(name, encoding, definition))


def channel_record(
    number: int, schema: int, topic: str, encoding: str, about: Mapping[str, str]
) -> bytes:
    """Return the record that defines an MCAP channel.

    Parameters
    ----------
    number, schema
        Its id, and that of its schema, or 0 for none.
    topic, encoding
        Its name, and how its messages are serialised, such as ``cdr``.
    about
        Its metadata, such as the offered QoS.
    """
    pairs = sized(*itertools.chain(*about.items()))
    return record(Op.CHANNEL, struct.pack('<HH', number, schema), sized(topic, encoding, pairs))


def metadata_record(name: str, pairs: Mapping[str, str]) -> bytes:
    """Return a named map of strings."""
    return record(Op.METADATA, sized(name, sized(*itertools.chain(*pairs.items()))))


def message_heads(payloads: Sequence[bytes]) -> np.ndarray:
    """Return the heads of message records, for the caller to give channels and times."""
    heads = np.zeros(len(payloads), MESSAGE_HEAD)
    heads['op'] = Op.MESSAGE
    heads['length'] = list(map(len, payloads))
    heads['length'] += MESSAGE_HEAD.itemsize - RECORD_HEAD.size
    return heads


def message_records(heads: np.ndarray, payloads: Sequence[bytes]) -> list[bytes]:
    """Return the records of messages, in few buffers and with no copy of a large payload."""
    parts = [b''] * (2 * len(payloads))
    parts[::2] = heads.view(f'V{MESSAGE_HEAD.itemsize}').tolist()
    parts[1::2] = payloads
    buffers: list[bytes] = []
    done = 0
    for row in np.flatnonzero(heads['length'] > _LARGE_BYTES).tolist():
        buffers += b''.join(parts[done : 2 * row + 1]), payloads[row]
        done = 2 * row + 2
    return [*buffers, b''.join(parts[done:])]


def chunk_head(
    content: Sequence[bytes], times_ns: np.ndarray, method: str = '', stored_size: int = 0
) -> bytes:
    """Return a chunk record up to its content.

    Parameters
    ----------
    content
        The chunk's records, uncompressed, in any number of buffers.
    times_ns
        The log times of its messages.
    method, stored_size
        The compression, if there is any, and the bytes that the content then takes.
    """
    size = 0
    checksum = 0
    for buffer in content:
        size += len(buffer)
        checksum = deflate.crc32(buffer, checksum)
    stored_size = stored_size or size
    first_ns = max(int(times_ns.min()), 0)
    last_ns = max(int(times_ns.max()), 0)
    body = CHUNK_HEAD.pack(first_ns, last_ns, size, checksum)
    body += sized(method) + struct.pack('<Q', stored_size)
    return RECORD_HEAD.pack(Op.CHUNK, len(body) + stored_size) + body
