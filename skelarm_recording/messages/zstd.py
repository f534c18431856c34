"""Zstandard, through the system's own library.

Every Linux has ``libzstd``, whereas no Python binding for it can be installed through rosdep.
Elsewhere pip installs ``zstandard`` along with this package.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError, MissingExtraError

_LEVEL = 1


@functools.cache
def _library() -> Any:
    try:
        library = ctypes.CDLL('libzstd.so.1')
    except OSError as error:
        raise MissingExtraError(f'{error}. Run: sudo apt install libzstd1') from error
    buffers: list[Any] = [ctypes.c_void_p, ctypes.c_size_t] * 2
    library.ZSTD_compress.argtypes = [*buffers, ctypes.c_int]
    library.ZSTD_decompress.argtypes = buffers
    library.ZSTD_compress.restype = library.ZSTD_decompress.restype = ctypes.c_ssize_t
    return library


def compress(data: bytes) -> bytes:
    """Return one frame."""
    if sys.platform != 'linux':
        import zstandard

        return zstandard.compress(data, _LEVEL)
    room = np.empty(len(data) + len(data) // 128 + 1024, np.uint8)
    size = _library().ZSTD_compress(room.ctypes.data, len(room), data, len(data), _LEVEL)
    return room[:size].tobytes()


def decompress(packed: bytes, size: int) -> bytes:
    """Return the content of a frame. FormatError unless that is `size` bytes."""
    return decompress_view(packed, size).tobytes()


def decompress_view(packed: bytes | memoryview, size: int) -> memoryview:
    """Return the same as `decompress`, in the memory that it was unpacked into."""
    content: Any
    if sys.platform != 'linux':
        import zstandard

        try:
            content = zstandard.ZstdDecompressor().stream_reader(packed).read(size + 1)
        except zstandard.ZstdError:
            content = b''
    else:
        room = np.empty(size, np.uint8)
        source = np.frombuffer(packed, np.uint8)
        found = _library().ZSTD_decompress(room.ctypes.data, size, source.ctypes.data, len(source))
        content = room[: max(found, 0)]
    if len(content) != size:
        raise FormatError('it is damaged (its zstd data does not unpack)')
    return memoryview(content)
