"""The data of the ``zstd`` image transport: an image's sizes and encoding, then its packed bytes.

Despite its name, its first releases pack with gzip.
"""

from __future__ import annotations

import struct
import zlib

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages import zstd
from skelarm_recording.messages.buffers import MAX_MEMBER_BYTES, Buffer
from skelarm_recording.messages.images.pixels import image_to_array

FORMAT = 'zstd'
#: Height, width, byte order, step, and the length of the encoding, which follows.
_HEAD = struct.Struct('<IIBII')
_MAX_ENCODING_CHARS = 64


def head_length(data: Buffer) -> int:
    """Return how many bytes come before the packed ones, or 0 if the data is malformed."""
    if len(data) < _HEAD.size:
        return 0
    characters = _HEAD.unpack_from(data)[-1]
    return _HEAD.size + characters if characters <= _MAX_ENCODING_CHARS else 0


def stated_encoding(data: Buffer) -> str:
    """Return the encoding of the image."""
    return bytes(data[_HEAD.size : head_length(data)]).decode(errors='replace')


def decode_zstd_image(data: bytes) -> np.ndarray:
    """Return the pixels, with colour in RGB order. FormatError if the data is malformed."""
    if not (start := head_length(data)):
        raise FormatError('a zstd image lacks its sizes')
    height, width, is_bigendian, step, _ = _HEAD.unpack_from(data)
    if not 0 < height * step <= MAX_MEMBER_BYTES:
        raise FormatError(f'a zstd image cannot have {height} rows of {step} bytes')
    if data.startswith(zstd.MAGIC, start):
        content = zstd.decompress(data[start:], height * step)
    else:
        try:
            content = zlib.decompressobj(zlib.MAX_WBITS + 32).decompress(
                data[start:], height * step
            )
        except zlib.error as error:
            raise FormatError(f'a zstd image cannot be unpacked ({error})') from error
    image = {
        'height': height,
        'width': width,
        'encoding': stated_encoding(data),
        'is_bigendian': is_bigendian,
        'step': step,
        'data': np.frombuffer(content, np.uint8),
    }
    return np.array(image_to_array(image))
