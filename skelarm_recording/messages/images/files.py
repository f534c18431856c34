"""Encoding and decoding image files: PNG, JPEG, TIFF and the data of a ``CompressedImage``."""

from __future__ import annotations

import io
import re
import struct
import zlib
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.buffers import Buffer, deflate
from skelarm_recording.messages.images import zstd_images
from skelarm_recording.messages.images.png import PNG_MAGIC, decode_png, encode_png
from skelarm_recording.messages.images.rvl import decode_rvl

_JPEG_MAGIC = b'\xff\xd8\xff'
#: ``compressedDepth`` starts with its compression kind and two quantisation constants.
DEPTH_HEADER = struct.Struct('<iff')
#: Matches a ``format`` whose pixels were in RGB order when OpenCV encoded them.
_ENCODED_FROM_RGB = re.compile(r'compressed rgb|^rgb\w+; *\w+ compressed\s*$')
_TIFF_BITS_PER_SAMPLE = 258
_FILE_ERRORS = (
    OSError,
    ValueError,
    TypeError,
    SyntaxError,
    struct.error,
    zlib.error,
    deflate.error,
)


def encode_picture(
    pixels: np.ndarray, jpeg_quality: int | None = None, hurry: bool = False
) -> tuple[str, bytes]:
    """Return a file ending and content. Only 8-bit grey or colour ever becomes JPEG.

    In a `hurry` a PNG is left uncompressed.
    """
    channels = 1 if pixels.ndim == 2 else pixels.shape[2]
    if jpeg_quality and pixels.dtype == np.uint8 and channels in (1, 3):
        return 'jpg', _pillow_file(pixels, format='JPEG', quality=jpeg_quality)
    if pixels.dtype == np.float32 and channels == 1:
        return 'tiff', _pillow_file(pixels, format='TIFF')
    return 'png', encode_png(pixels, not hurry)


def _pillow_file(pixels: np.ndarray, **options: object) -> bytes:
    from PIL import Image

    content = io.BytesIO()
    Image.fromarray(pixels).save(content, **options)  # type: ignore[arg-type]
    return content.getvalue()


def ending_of(content: Buffer) -> str:
    """Return the file ending that suits compressed data."""
    start = bytes(content[:8])
    if start == PNG_MAGIC:
        return 'png'
    return 'jpg' if start.startswith(_JPEG_MAGIC) else 'bin'


def prefix_length(content: Buffer, format: str) -> int:
    """Return how many bytes of a ``CompressedImage``'s data come before its image file."""
    if format == zstd_images.FORMAT:
        return zstd_images.head_length(content)
    is_wrapped = 'compressedDepth' in format and ending_of(content) != 'png'
    return DEPTH_HEADER.size if is_wrapped else 0


def picture_size(content: Buffer) -> tuple[int, int]:
    """Return the width and height of compressed data, or zeros if it is no picture."""
    from PIL import Image

    try:
        return Image.open(io.BytesIO(content), formats=['PNG', 'JPEG']).size
    except (OSError, ValueError, Image.DecompressionBombError):
        return 0, 0


def decode_picture(content: Buffer) -> np.ndarray:
    """Return the pixels of an image file, whose format is detected from its content."""
    from PIL import Image

    try:
        if ending_of(content) == 'png':
            return decode_png(content)
        image = Image.open(io.BytesIO(content), formats=['JPEG', 'TIFF', 'BMP', 'WEBP'])
        bits = getattr(image, 'tag_v2', {}).get(_TIFF_BITS_PER_SAMPLE, ())
        if 16 in bits and image.mode in ('RGB', 'RGBA'):
            low = _low_bytes(Image.open(io.BytesIO(content), formats=['TIFF']))
            return np.array(image).astype(np.uint16) << 8 | low
        return np.array(image)
    except FormatError:
        raise
    except Image.UnidentifiedImageError as error:
        raise FormatError('it is not a PNG, JPEG, TIFF, BMP or WebP image') from error
    except (*_FILE_ERRORS, Image.DecompressionBombError) as error:
        raise FormatError(f'the image cannot be decoded ({error})') from error


def _low_bytes(tiff: Any) -> np.ndarray:
    """Return the half of 16-bit colour that Pillow drops, by claiming the other byte order."""
    for index, tile in enumerate(tiff.tile):
        layout, *others = tile[3]
        arguments = (layout[:-1] + ('L' if layout.endswith('B') else 'B'), *others)
        is_named = hasattr(tile, '_replace')  # Before Pillow 11 a tile is a plain tuple.
        tiff.tile[index] = tile._replace(args=arguments) if is_named else (*tile[:3], arguments)
    return np.array(tiff)


def decode_compressed(content: Buffer, format: str, prefix: bytes) -> np.ndarray:
    """Return the pixels of a ``CompressedImage``: colour as RGB, and depth in its own unit.

    Parameters
    ----------
    content, prefix
        The message's data after its first `prefix_length` bytes, and those.
    format
        The message's field of that name.
    """
    if format == zstd_images.FORMAT:
        return zstd_images.decode_zstd_image(prefix + content)
    if 'compressedDepth' not in format:
        pixels = decode_picture(content)
        # OpenCV, which wrote the file, took the RGB pixels for BGR and swapped them.
        if _ENCODED_FROM_RGB.search(format) and pixels.ndim == 3 and pixels.shape[2] >= 3:
            pixels[..., :3] = pixels[..., 2::-1].copy()
        return pixels
    if ending_of(content) == 'png':
        stored = decode_picture(content)
    elif 'compressedDepth rvl' in format:
        stored = decode_rvl(content)
    else:
        raise FormatError(f'depth in the format {format!r} cannot be decoded, only played back')
    if not format.startswith('32FC1'):
        return stored
    if len(prefix) != DEPTH_HEADER.size:
        raise FormatError(f'depth in the format {format!r} lacks its header')
    _, scale, offset = DEPTH_HEADER.unpack(prefix)
    with np.errstate(divide='ignore', invalid='ignore'):
        metres = np.float32(scale) / (stored.astype(np.float32) - np.float32(offset))
    return np.where(stored == 0, np.float32('nan'), metres)
