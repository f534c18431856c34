"""The index: where each entry, and each block of a table's rows, lies in the file."""

from __future__ import annotations

import contextlib
import hashlib
import re
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skelarm_recording.formats.lac.blocks import read_head
from skelarm_recording.formats.lac.grid_blocks import load_grid_block
from skelarm_recording.formats.lac.manifest import GRID
from skelarm_recording.formats.lac.packing import GZIP_MAGIC, pack_entry
from skelarm_recording.messages.buffers import Buffer


class IndexRow(NamedTuple):
    """One row of the index, which locates one or more whole gzip members.

    Attributes
    ----------
    key
        `key_of` the tar member that the bytes belong to.
    offset, length
        The byte range in the archive. A negative offset is ``-offset`` in the file of rows that
        an unfinished recording has.
    size, rows
        Of a table or the grid: the unpacked size in bytes, and the number of rows.
    first_ns, last_ns
        Of a table of messages: the least and greatest receive time.
    """

    key: int
    offset: int
    length: int
    size: int = 0
    rows: int = 0
    first_ns: int = 0
    last_ns: int = 0


class IndexedData(NamedTuple):
    """Gzip members, and their row of the index, whose offset and length are not known yet."""

    index_row: IndexRow
    packed: bytes


INDEX_WIDTH = len(IndexRow._fields)
#: Columns of the index as an array.
KEY, OFFSET, LENGTH, SIZE, ROWS = range(5)
#: Matches the name of a block of the grid or of messages. The group is its folder.
NUMBERED = re.compile(r'(skelarm_recording/(?:grid|(?:messages|malformed)/\d+))/\d+\.\w+')
#: The most rows of a table that must be parsed to get at one.
MAX_BLOCK_ROWS = 256
# A gzip header with one extra field, SK, of 16 bytes.
_END_HEADER = GZIP_MAGIC + b'\x08\x04\x00\x00\x00\x00\x00\xff\x14\x00SK\x10\x00'
_PLACE = struct.Struct('<qq')
#: The member that ends the archive lies within this many last bytes.
END_BYTES = 128
#: Labels, whole or cut short by a kill, take less than this.
MAX_TAIL_BYTES = 2 << 20


def key_of(member: str) -> int:
    """Return the first 8 bytes of the SHA-256 of a member's name, as a little-endian int64."""
    digest = hashlib.sha256(member.encode(errors='surrogatepass')).digest()
    return int.from_bytes(digest[:8], 'little', signed=True)


def index_key(name: str) -> int:
    """Return the key of a member. Numbered members all have the key of their folder."""
    numbered = NUMBERED.fullmatch(name)
    return key_of(numbered[1] if numbered else name)


def index_row_of(name: str, content: Buffer) -> IndexRow:
    """Return a member's row of the index, with no offset or length. A block's head is enough."""
    if not NUMBERED.fullmatch(name):
        return IndexRow(key_of(name), 0, 0)
    if name.startswith(GRID):
        frames, width = load_grid_block(content).shape
        return IndexRow(index_key(name), 0, 0, 8 * frames * width, frames)
    head = read_head(content)
    return IndexRow(index_key(name), 0, 0, head.size, head.messages, head.first_ns, head.last_ns)


def indexed_entry(name: str, content: Buffer, worthwhile: float = 0.75) -> IndexedData:
    """Return a member's row of the index, and its tar entry as `pack_entry` makes it."""
    return IndexedData(index_row_of(name, content), pack_entry(name, content, worthwhile))


def sorted_index(index: np.ndarray) -> np.ndarray:
    """Return the index sorted by key. Rows with one key stay in the order of writing."""
    return index[np.argsort(index[:, KEY], kind='stable')]


def end_member(index_offset: int, index_length: int) -> bytes:
    """Return the tar's end blocks, as a gzip member whose header says where the index is."""
    zeros = bytes(1024)
    compressor = zlib.compressobj(9, zlib.DEFLATED, -15)
    body = compressor.compress(zeros) + compressor.flush()
    trailer = struct.pack('<II', zlib.crc32(zeros), len(zeros))
    return _END_HEADER + _PLACE.pack(index_offset, index_length) + body + trailer


class End(NamedTuple):
    """Where an `end_member` lies in the file, and where it says that the index is."""

    start: int
    stop: int
    index_offset: int
    index_length: int


def find_ends(data: bytes, offset: int) -> Iterator[End]:
    """Yield each sound `end_member`, last first, in bytes that were read at an offset."""
    start = len(data)
    while (start := data.rfind(_END_HEADER, 0, start)) >= 0:
        member = data[start : start + END_BYTES]
        inflater = zlib.decompressobj(31)
        with contextlib.suppress(zlib.error):
            if inflater.decompress(member, 1025) == bytes(1024) and inflater.eof:
                stop = offset + start + len(member) - len(inflater.unused_data)
                yield End(offset + start, stop, *_PLACE.unpack_from(member, len(_END_HEADER)))
