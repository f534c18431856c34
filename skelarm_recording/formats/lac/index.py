"""The index: where each entry, and each run of a table's rows, lies in the file."""

from __future__ import annotations

import hashlib
import struct
import zlib
from typing import NamedTuple

import numpy as np

from skelarm_recording.formats.lac.packing import GZIP_MAGIC


class Piece(NamedTuple):
    """One row of the index: some whole gzip members.

    Attributes
    ----------
    key
        `key_of` the member that it belongs to.
    offset, length
        Its place in the archive, or at ``-offset`` in the journal.
    size, rows
        Of a table or the grid: its bytes when unpacked, and its rows.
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


PIECE_WIDTH = len(Piece._fields)
#: The most rows of a table that must be parsed to get at one.
MAX_RUN_ROWS = 256
# A gzip header with one extra field, SK, of 16 bytes.
_END_HEADER = GZIP_MAGIC + b'\x08\x04\x00\x00\x00\x00\x00\xff\x14\x00SK\x10\x00'
_PLACE = struct.Struct('<qq')
#: The member that ends the archive lies within this many last bytes.
END_BYTES = 128


def key_of(member: str) -> int:
    """Return the first 8 bytes of the SHA-256 of a member's name, as a little-endian int64."""
    digest = hashlib.sha256(member.encode(errors='surrogatepass')).digest()
    return int.from_bytes(digest[:8], 'little', signed=True)


def sorted_index(index: np.ndarray) -> np.ndarray:
    """Return the rows by key, those of one key in the order that they were written."""
    return index[np.argsort(index[:, 0], kind='stable')]


def end_member(index_offset: int, index_length: int) -> bytes:
    """Return the tar's end blocks, as a gzip member whose header says where the index is."""
    zeros = bytes(1024)
    compressor = zlib.compressobj(9, zlib.DEFLATED, -15)
    body = compressor.compress(zeros) + compressor.flush()
    trailer = struct.pack('<II', zlib.crc32(zeros), len(zeros))
    return _END_HEADER + _PLACE.pack(index_offset, index_length) + body + trailer


def index_place(last_bytes: bytes) -> tuple[int, int] | None:
    """Return the offset and length of the index, if the file ends with a sound `end_member`."""
    start = last_bytes.rfind(_END_HEADER)
    try:
        if start < 0 or zlib.decompress(last_bytes[start:], 31) != bytes(1024):
            return None
    except zlib.error:
        return None
    offset, length = _PLACE.unpack_from(last_bytes, start + len(_END_HEADER))
    return offset, length
