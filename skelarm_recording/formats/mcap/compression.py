"""The ways in which a chunk may be compressed, in MCAP and in a ROS 1 bag."""

from __future__ import annotations

from skelarm_recording.errors import FormatError
from skelarm_recording.extras import require
from skelarm_recording.messages import zstd

MAX_CHUNK_BYTES = 1 << 30
_UNCOMPRESSED = ('', 'none')


def decompress_chunk(stored: memoryview, method: str, size: int) -> memoryview:
    """Return the content of a chunk that says it has `size` bytes, with no needless copy."""
    if method in _UNCOMPRESSED:
        return stored
    if size > MAX_CHUNK_BYTES:
        raise FormatError(f'a chunk claims {size} bytes, and the limit is {MAX_CHUNK_BYTES}')
    if method == 'zstd':
        return zstd.decompress_view(stored, size)
    return memoryview(decompress(stored.tobytes(), method, size))


def decompress(stored: bytes, method: str, max_bytes: int = MAX_CHUNK_BYTES) -> bytes:
    """Return at most `max_bytes` of a chunk's content. FormatError if it is damaged."""
    if method in _UNCOMPRESSED:
        return stored
    if method == 'zstd':
        return zstd.decompress_at_most(stored, max_bytes)
    if method == 'lz4':
        lz4 = require('lz4.frame', 'bag', 'Reading a compressed bag')
        decompressor = lz4.LZ4FrameDecompressor()
    elif method == 'bz2':
        decompressor = require('bz2', 'bag', 'Reading a compressed bag').BZ2Decompressor()
    else:
        raise FormatError(f'the compression {method[:20]!r} is unknown')
    try:
        return decompressor.decompress(stored, max_bytes)
    except (RuntimeError, OSError) as error:
        raise FormatError(f'its {method} data is damaged ({error})') from error
