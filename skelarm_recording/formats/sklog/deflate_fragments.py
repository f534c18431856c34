"""Fragments of a deflate stream that can be made apart and joined in any order, and their CRCs.

A fragment ends on a byte boundary, and refers to nothing before it. The format is RFC 1951.
"""

from __future__ import annotations

import functools
import struct
import zlib

from skelarm_recording.messages.buffers import Buffer, deflate

#: An empty last block, which follows the fragments.
END_OF_STREAM = b'\x01\x00\x00\xff\xff'
#: No fragment inflates to more than this many times its size, so that readers can keep a limit.
MAX_RATIO = 160

_EMPTY_BLOCK = b'\x00\x00\x00\xff\xff'
_MAX_STORED_BYTES = 0xFFFF
_MAX_MATCH_BYTES = 258
_MAX_DISTANCE = 1 << 15
_CRC_POLYNOMIAL = 0xEDB88320


def stored_fragment(data: Buffer) -> bytes:
    """Return a fragment that holds the data as it is."""
    view = memoryview(data)
    parts: list[Buffer] = []
    for start in range(0, len(view), _MAX_STORED_BYTES):
        block = view[start : start + _MAX_STORED_BYTES]
        parts.append(struct.pack('<BHH', 0, len(block), len(block) ^ 0xFFFF))
        parts.append(block)
    return b''.join(parts)


def compressed_fragment(data: Buffer) -> bytes:
    """Return a fragment that holds the data compressed."""
    compressor = deflate.compressobj(1, zlib.DEFLATED, -15)
    fragment = compressor.compress(data) + compressor.flush(zlib.Z_SYNC_FLUSH)
    missing_bytes = len(data) // MAX_RATIO - len(fragment)
    if missing_bytes > 0:
        fragment += _EMPTY_BLOCK * (missing_bytes // len(_EMPTY_BLOCK) + 1)
    return fragment


def repeated_fragment(row: bytes, count: int) -> bytes:
    """Return a fragment that holds a row `count` times, without looking at every byte of it."""
    if len(row) > _MAX_DISTANCE:
        return compressed_fragment(row) * count
    matches, plain_bytes = divmod(len(row) * (count - 1), _MAX_MATCH_BYTES)
    # Matches of the greatest length make up all but the start.
    start = row + (row * (plain_bytes // len(row) + 1))[:plain_bytes]
    return stored_fragment(start) + _block_of_matches(len(row), matches)


@functools.lru_cache(maxsize=64)
def _block_of_matches(distance: int, count: int) -> bytes:
    """Return a block, in the fixed Huffman code, of `count` longest matches at one distance."""
    extra_bits = max((distance - 1).bit_length() - 2, 0)
    code = 2 * extra_bits + ((distance - 1) >> extra_bits)
    # The bits are spelt in the order of reading: codes highest bit first, and numbers lowest.
    extra = f'{distance - 1:016b}'[::-1][:extra_bits]
    longest_length = '11000101'
    match = f'{longest_length}{code:05b}{extra}'
    fixed_block = '010'
    end_of_block = '0000000'
    stored_block = '000'
    bits = fixed_block + match * count + end_of_block + stored_block
    # The empty stored block leads to the next byte boundary.
    return int(bits[::-1], 2).to_bytes((len(bits) + 7) // 8, 'little') + _EMPTY_BLOCK[1:]


def joined_crc(first_crc: int, second_crc: int, second_bytes: int) -> int:
    """Return the CRC-32 of two texts in a row, given that of each and the second's length."""
    return _product(first_crc, _shift_by(second_bytes)) ^ second_crc


@functools.lru_cache(maxsize=256)
def repeated_crc(row: bytes, count: int) -> int:
    """Return the CRC-32 of a row that is repeated `count` times."""
    if count == 0:
        return 0
    half_crc = repeated_crc(row, count // 2)
    crc = joined_crc(half_crc, half_crc, len(row) * (count // 2))
    return zlib.crc32(row * (count % 2), crc)


@functools.lru_cache(maxsize=1024)
def _shift_by(size: int) -> int:
    """Return the polynomial x ** (8 * size), modulo that of the CRC. The top bit is x ** 0."""
    if size <= 1:
        return 1 << (31 - 8 * size)
    half = _shift_by(size // 2)
    return _product(_product(half, half), _shift_by(size % 2))


@functools.lru_cache(maxsize=256)
def _product(left: int, right: int) -> int:
    """Multiply two polynomials, modulo that of the CRC. Channels of one shape repeat this."""
    product = 0
    for bit in reversed(range(32)):
        if left >> bit & 1:
            product ^= right
        right = (right >> 1) ^ (_CRC_POLYNOMIAL * (right & 1))
    return product
