"""What the reader and the writer of MCAP both know of its records."""

from __future__ import annotations

import enum
import struct
from collections.abc import Iterator

MAGIC = b'\x89MCAP0\r\n'
#: The name of the metadata record that holds what a bag has no place for.
NOTE = 'skelarm_recording'
#: A record's opcode and length.
HEAD = struct.Struct('<BQ')
#: A chunk's first and last time, and the size and checksum of its content.
CHUNK_HEAD = struct.Struct('<QQQI')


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
    STATISTICS = 11
    METADATA = 12
    METADATA_INDEX = 13
    SUMMARY_OFFSET = 14
    DATA_END = 15


def texts(body: bytes, at: int) -> Iterator[bytes]:
    """Yield the fields from a place on, each of which starts with its length."""
    while at < len(body):
        end = at + 4 + int.from_bytes(body[at : at + 4], 'little')
        yield body[at + 4 : end]
        at = end
