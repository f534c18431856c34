"""Zstandard, through the system's own library.

Every Linux has ``libzstd``, whereas no Python binding for it can be installed through rosdep.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import io
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from skelarm_recording.errors import FormatError, MissingExtraError

#: The first bytes of a frame.
MAGIC = b'\x28\xb5\x2f\xfd'
_LEVEL = 1
#: On Linux, and from Homebrew on both kinds of Mac.
_LIBRARY_NAMES = (
    'libzstd.so.1',
    '/opt/homebrew/lib/libzstd.1.dylib',
    '/usr/local/lib/libzstd.1.dylib',
)
#: The size of zstd's largest block. A stream is read and unpacked in steps of this size.
_STEP_BYTES = 1 << 17


class _StreamBuffer(ctypes.Structure):
    """``ZSTD_inBuffer`` or ``ZSTD_outBuffer``: some memory, and how much of it has been used."""

    _fields_ = (('address', ctypes.c_void_p), ('size', ctypes.c_size_t), ('used', ctypes.c_size_t))


def _load_library() -> ctypes.CDLL:
    for name in _LIBRARY_NAMES:
        with contextlib.suppress(OSError):
            return ctypes.CDLL(name)
    raise MissingExtraError(
        'libzstd was not found. Run: sudo apt install libzstd1 (on macOS: brew install zstd)'
    )


@functools.cache
def _library() -> ctypes.CDLL:
    """Return the library. Sizes are declared as signed, which makes its error codes negative."""
    library = _load_library()
    memory = (ctypes.c_void_p, ctypes.c_size_t)
    context = ctypes.c_void_p
    stream = ctypes.POINTER(_StreamBuffer)
    signatures = {
        'ZSTD_compress': (ctypes.c_ssize_t, (*memory, *memory, ctypes.c_int)),
        'ZSTD_decompress': (ctypes.c_ssize_t, (*memory, *memory)),
        'ZSTD_getFrameContentSize': (ctypes.c_longlong, memory),
        'ZSTD_createDStream': (context, ()),
        'ZSTD_freeDStream': (ctypes.c_ssize_t, (context,)),
        'ZSTD_decompressStream': (ctypes.c_ssize_t, (context, stream, stream)),
        'ZSTD_getErrorName': (ctypes.c_char_p, (ctypes.c_ssize_t,)),
    }
    for name, (result, arguments) in signatures.items():
        function = getattr(library, name)
        function.restype = result
        function.argtypes = arguments
    return library


def compress(data: bytes) -> bytes:
    """Return one frame."""
    room = np.empty(len(data) + len(data) // 128 + 1024, np.uint8)
    size = _library().ZSTD_compress(room.ctypes.data, len(room), data, len(data), _LEVEL)
    return room[:size].tobytes()


def decompress(packed: bytes, size: int) -> bytes:
    """Return the content of a frame. FormatError unless that is `size` bytes."""
    return decompress_view(packed, size).tobytes()


def decompress_view(packed: bytes | memoryview, size: int) -> memoryview:
    """Return the same as `decompress`, in the memory that it was unpacked into."""
    room = np.empty(size, np.uint8)
    source = np.frombuffer(packed, np.uint8)
    found = _library().ZSTD_decompress(room.ctypes.data, size, source.ctypes.data, len(source))
    if max(found, 0) != size:
        raise FormatError('it is damaged (its zstd data does not unpack)')
    return room.data


def decompress_at_most(packed: bytes, max_bytes: int) -> bytes:
    """Return the content of a frame of unknown size. FormatError if it is damaged or too large."""
    too_large = f'its zstd data unpacks to over {max_bytes} bytes'
    stated = _library().ZSTD_getFrameContentSize(packed, len(packed))
    if stated > max_bytes:
        raise FormatError(too_large)
    if stated >= 0:
        return decompress(packed, stated)
    content = io.BytesIO()
    for part in decompress_stream(io.BytesIO(packed)):
        content.write(part)
        if content.tell() > max_bytes:
            raise FormatError(too_large)
    return content.getvalue()


def decompress_stream(file: BinaryIO) -> Iterator[bytes]:
    """Yield the content of a file of frames, as far as it goes. FormatError at any damage."""
    library = _library()
    room = ctypes.create_string_buffer(_STEP_BYTES)
    context = library.ZSTD_createDStream()
    try:
        while packed := file.read(_STEP_BYTES):
            source = _StreamBuffer(
                ctypes.cast(ctypes.c_char_p(packed), ctypes.c_void_p), len(packed)
            )
            may_have_more = True
            while may_have_more:
                target = _StreamBuffer(ctypes.addressof(room), len(room))
                code = library.ZSTD_decompressStream(context, target, source)
                if code < 0:
                    cause = library.ZSTD_getErrorName(code).decode()
                    raise FormatError(f'its zstd data is damaged ({cause})')
                yield ctypes.string_at(room, target.used)
                may_have_more = source.used < source.size or target.used == target.size
    finally:
        library.ZSTD_freeDStream(context)
