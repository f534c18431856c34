"""RVL, the run-length and variable-length depth code of ``compressedDepth``.

After the width and height come numbers, three bits to a nibble. They repeat: a count of zero
pixels, a count of other pixels, and for each of those its difference from the one before.
"""

from __future__ import annotations

import struct

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.buffers import MAX_MEMBER_BYTES, Buffer

_SIZE = struct.Struct('<II')
_MAX_NIBBLES = 11


def decode_rvl(content: Buffer) -> np.ndarray:
    """Return uint16 of shape (height, width). FormatError if the data is malformed."""
    if len(content) < _SIZE.size:
        raise FormatError('the rvl data ends before its size')
    width, height = _SIZE.unpack_from(content)
    size = width * height
    if not 0 < 2 * size <= MAX_MEMBER_BYTES:
        raise FormatError(f'a {width}x{height} rvl image is empty or over the size limit')
    numbers = _numbers(np.frombuffer(content, '<u4', (len(content) - _SIZE.size) // 4, _SIZE.size))
    starts = []
    at = 0
    filled = 0
    while filled < size and at + 2 <= len(numbers):
        starts.append(at)
        others = numbers.item(at + 1)
        filled += numbers.item(at) + others
        at += 2 + others
    if filled != size or at > len(numbers):
        raise FormatError(f'the rvl data does not hold the pixels of a {width}x{height} image')
    counts = np.add.outer(starts, [0, 1]).ravel()
    zigzag = np.delete(numbers[:at], counts)
    is_measured = np.tile([False, True], len(starts)).repeat(numbers[counts])
    pixels = np.zeros(size, np.uint16)
    pixels[is_measured] = np.cumsum((zigzag >> 1) ^ -(zigzag & 1))
    return pixels.reshape(height, width)


def _numbers(words: np.ndarray) -> np.ndarray:
    """Join nibbles, read from each word's top, into numbers. A high bit means that more follow."""
    octets = words.astype('>u4').view(np.uint8)
    nibbles = np.column_stack([octets >> 4, octets & 15]).ravel()
    lasts = np.flatnonzero(nibbles < 8)
    extra = np.diff(lasts, prepend=-1) - 1
    if extra.max(initial=0) >= _MAX_NIBBLES:
        raise FormatError('the rvl data has a number of over 33 bits')
    # The last nibble holds the highest bits, and most numbers have no other.
    numbers = nibbles[lasts].astype(np.int64)
    longer = np.flatnonzero(extra)
    back = 1
    while longer.size:
        numbers[longer] = numbers[longer] << 3 | nibbles[lasts[longer] - back] & 7
        longer = longer[extra[longer] > back]
        back += 1
    return numbers
