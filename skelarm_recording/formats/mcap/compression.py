"""The ways in which a chunk may be compressed, in MCAP and in a ROS 1 bag."""

from __future__ import annotations

from skelarm_recording.errors import FormatError
from skelarm_recording.extras import require
from skelarm_recording.messages import zstd

MAX_CHUNK_BYTES = 1 << 30


def decompress_chunk(data: memoryview, method: str, size: int) -> memoryview:
    """Expand data as `decompress` does, without a copy of the result."""
    if method == 'zstd' and size <= MAX_CHUNK_BYTES:
        return zstd.decompress_view(data, size)
    return memoryview(decompress(data.tobytes(), method, size)) if method else data


def decompress(data: bytes, method: str, size: int | None = None) -> bytes:
    """Expand data, to at most `size` bytes if that is known."""
    limit = MAX_CHUNK_BYTES if size is None else size
    if method in ('', 'none'):
        return data
    if limit > MAX_CHUNK_BYTES:
        raise FormatError(f'a chunk claims {limit} bytes, and the limit is {MAX_CHUNK_BYTES}')
    if method == 'zstd' and size is not None:
        return zstd.decompress(data, size)
    modules = {'zstd': 'zstandard', 'lz4': 'lz4.frame', 'bz2': 'bz2'}
    if method not in modules:
        raise FormatError(f'the compression {method[:20]!r} is unknown')
    library = require(modules[method], 'bag', 'Reading a compressed bag')
    try:
        if method == 'lz4':
            return library.LZ4FrameDecompressor().decompress(data, limit)
        if method == 'bz2':
            return library.BZ2Decompressor().decompress(data, limit)
        stated = library.frame_content_size(data)
        reader = library.ZstdDecompressor().stream_reader(data)
        return reader.read(limit if stated < 0 else min(stated, limit))
    except (RuntimeError, OSError, getattr(library, 'ZstdError', OSError)) as error:
        raise FormatError(f'its {method} data is damaged ({error})') from error
