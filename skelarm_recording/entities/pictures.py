"""Pixel arrays, and their relation to Rerun's image buffers and formats."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.images.pixels import encoding_of, pixel_layout, to_rgb8

#: The numbers are those of Rerun's ChannelDatatype, ColorModel and PixelFormat.
_DATATYPES = {
    **dict(enumerate(('u1', 'i1', 'u2', 'i2', 'u4', 'i4', 'u8', 'i8'), 6)),
    **dict(enumerate(('f2', 'f4', 'f8'), 33)),
}
_COLOUR_CHANNELS = {None: 1, 1: 1, 2: 3, 3: 4, 4: 3, 5: 4}
_BLUE_FIRST = (4, 5)
_PIXEL_FORMATS = {
    26: 'nv12',
    27: 'yuyv',
    30: 'mono8',
    41: 'mono8',
    **dict(enumerate(('bayer_rggb8', 'bayer_bggr8', 'bayer_gbrg8', 'bayer_grbg8'), 128)),
}


class PixelFormatError(FormatError, NotImplementedError):
    """An image is in a form that is not read."""


def image_archetype(encoding: str) -> str:
    """Return ``DepthImage`` or ``Image``."""
    return 'DepthImage' if encoding in ('16UC1', '32FC1', '64FC1') else 'Image'


def needs_rendering(encoding: str) -> bool:
    """Return whether images must become RGB before Rerun can show them."""
    layout = pixel_layout(encoding)
    return layout is None or layout[1] not in (1, 3, 4) or encoding.startswith('bayer_')


def to_buffer(pixels: np.ndarray, encoding: str) -> tuple[np.ndarray, dict[str, Any]]:
    """Return the ``buffer`` and ``format`` of an image."""
    if needs_rendering(encoding):
        pixels = to_rgb8(pixels, encoding)
    channels = 1 if pixels.ndim == 2 else pixels.shape[2]
    codes = {np.dtype(name): code for code, name in _DATATYPES.items()}
    is_depth = image_archetype(encoding) == 'DepthImage'
    return np.ascontiguousarray(pixels).reshape(-1).view(np.uint8), {
        'width': pixels.shape[1],
        'height': pixels.shape[0],
        'pixel_format': None,
        'color_model': None if is_depth else {1: 1, 3: 2, 4: 3}[channels],
        'channel_datatype': codes[pixels.dtype],
    }


def from_buffer(buffer: np.ndarray, format: Mapping[str, Any]) -> tuple[np.ndarray, str]:
    """Return the pixels, with colour in RGB order, and the ROS encoding of an image."""
    height = format['height']
    width = format['width']
    model = format['color_model']
    encoding = _PIXEL_FORMATS.get(format['pixel_format'], '')
    shape: tuple[int, ...]
    if encoding:
        dtype = 'u1'
        shapes = {'nv12': (height * 3 // 2, width), 'yuyv': (height, width, 2)}
        shape = shapes.get(encoding, (height, width))
    elif format['channel_datatype'] in _DATATYPES and model in _COLOUR_CHANNELS:
        dtype = _DATATYPES[format['channel_datatype']]
        channels = _COLOUR_CHANNELS[model]
        shape = (height, width) if channels == 1 else (height, width, channels)
    else:
        raise PixelFormatError(f'images of this format are not read: {dict(format)}')
    try:
        pixels = np.array(buffer).view(dtype).reshape(shape)
    except ValueError:
        raise FormatError(f'a {width}x{height} image cannot have {len(buffer)} bytes') from None
    if model in _BLUE_FIRST:
        pixels[..., :3] = pixels[..., 2::-1].copy()
    if not encoding:
        encoding = '16UC1' if model is None and dtype == 'u2' else encoding_of(pixels)
    return pixels, encoding
