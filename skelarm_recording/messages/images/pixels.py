"""Pixel arrays, and their relation to the encodings of ``sensor_msgs/Image``."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.values import Values

_COLOUR = re.compile(r'(mono|rgba|bgra|rgb|bgr|bayer_[rgb]{4})(8|16)')
_GENERIC = re.compile(r'(8|16|32|64)([USF])C(\d{0,3})')
#: The position of Y, U and V among the four bytes of a pixel pair.
_PACKED_YUV = {'yuv422': (1, 0, 2), 'uyvy': (1, 0, 2), 'yuv422_yuy2': (0, 1, 3), 'yuyv': (0, 1, 3)}
#: A plane of Y, then one of colour pairs: the pixels along each side of the square that shares
#: a pair, and the position of U in the pair.
_PLANAR_YUV = {'nv12': (2, 0), 'nv21': (2, 1), 'nv24': (1, 0)}


def pixel_layout(encoding: str) -> tuple[np.dtype, int] | None:
    """Return the sample type and channel count of an encoding; None if planar or unknown."""
    if match := _COLOUR.fullmatch(encoding):
        channels = len(match[1]) if match[1][:3] in ('rgb', 'bgr') else 1
        return np.dtype(f'uint{match[2]}'), channels
    if (match := _GENERIC.fullmatch(encoding)) and match[1] + match[2] != '8F':
        kind = {'U': 'uint', 'S': 'int', 'F': 'float'}[match[2]]
        return np.dtype(kind + match[1]), int(match[3] or 1)
    return (np.dtype('uint8'), 2) if encoding in _PACKED_YUV else None


def encoding_of(pixels: np.ndarray) -> str:
    """Return the encoding that describes an array, taking colour to be in RGB order."""
    channels = 1 if pixels.ndim == 2 else pixels.shape[2]
    bits = 8 * pixels.dtype.itemsize
    if pixels.dtype.kind == 'u' and bits <= 16 and channels in (1, 3, 4):
        colour = {1: 'mono', 3: 'rgb', 4: 'rgba'}[channels]
        return f'{colour}{bits}'
    kind = {'u': 'U', 'f': 'F'}.get(pixels.dtype.kind, 'S')
    return f'{bits}{kind}C{channels}'


def _swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    swapped = pixels.copy()
    swapped[..., 0] = pixels[..., 2]
    swapped[..., 2] = pixels[..., 0]
    return swapped


def image_to_array(image: Mapping[str, Any]) -> np.ndarray:
    """Return the pixels of an Image's values: unpadded, in native byte order, colour as RGB.

    A planar or unknown encoding comes as its bytes, in rows of ``step``. Planar YUV has rows of
    ``width`` instead, unless it is ``nv24`` with padding.
    """
    height = image['height']
    width = image['width']
    step = image['step']
    encoding = image['encoding']
    data = np.asarray(image['data'], np.uint8)
    if not (height and width and data.size):
        raise FormatError(f'the image is empty ({width}x{height}, {data.size} bytes)')
    layout = pixel_layout(encoding)
    if layout is None:
        side = _PLANAR_YUV.get(encoding, (0,))[0]
        if side and data.size * side**2 == width * height * (side**2 + 2):
            step = width  # Drivers differ on whether step counts the colour plane.
        rows = data.reshape(-1, step if step and data.size % step == 0 else data.size)
        return rows[:, :width] if side == 2 and rows.shape[1] == step else rows
    dtype, channels = layout
    rows = np.ascontiguousarray(image_rows(image))
    samples = rows.view(dtype.newbyteorder('>' if image['is_bigendian'] else '<'))
    shape = (height, width) if channels == 1 else (height, width, channels)
    pixels = samples.astype(dtype, copy=False).reshape(shape)
    return _swap_red_and_blue(pixels) if encoding.startswith('bgr') else pixels


def image_rows(image: Mapping[str, Any]) -> np.ndarray:
    """Return a view of the bytes of each row, without padding. FormatError if they do not fit."""
    height = image['height']
    width = image['width']
    step = image['step']
    encoding = image['encoding']
    data = np.asarray(image['data'], np.uint8)
    layout = pixel_layout(encoding)
    if layout is None or not (height and width):
        raise FormatError(f'a {width}x{height} {encoding} image has no rows of pixels')
    dtype, channels = layout
    row_bytes = width * channels * dtype.itemsize
    if step < row_bytes and data.size == height * row_bytes:
        step = row_bytes  # Some drivers leave step at 0, or count it in pixels.
    if step < row_bytes or data.size < height * step:
        raise FormatError(
            f'a {width}x{height} {encoding} image with step {step} cannot have {data.size} bytes'
        )
    return data[: height * step].reshape(height, step)[:, :row_bytes]


def array_to_image(pixels: np.ndarray, encoding: str = '', is_bigendian: int = 0) -> Values:
    """Return the fields of an Image, other than its header: the inverse of `image_to_array`.

    Parameters
    ----------
    pixels
        Of shape (height, width) or (height, width, channels), with colour in RGB order.
    encoding
        That of the message; by default the one that describes the array.
    is_bigendian
        The byte order of the message's samples, as its field of that name.
    """
    encoding = encoding or encoding_of(pixels)
    if encoding.startswith('bgr') and pixel_layout(encoding):
        pixels = _swap_red_and_blue(pixels)
    ordered = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder('>' if is_bigendian else '<'))
    data = ordered.reshape(-1).view(np.uint8)
    return {
        'height': pixels.shape[0],
        'width': pixels.shape[1],
        'encoding': encoding,
        'is_bigendian': is_bigendian,
        'step': data.size // pixels.shape[0],
        'data': data,
    }


def to_rgb8(
    pixels: np.ndarray, encoding: str = '', value_range: tuple[float, float] | None = None
) -> np.ndarray:
    """Render any recorded image for display, as uint8 of shape (height, width, 3).

    Depth and other wide grey images are spread over `value_range`, by default their own finite
    range; NaN and infinity are black. Bayer and YUV become colour, and alpha is dropped.
    """
    if encoding.startswith('bayer_') and pixels.ndim == 2:
        pixels = _demosaic(pixels, encoding[6:10])
    elif encoding in _PACKED_YUV and pixels.shape[1] % 2 == 0:
        y, u, v = _PACKED_YUV[encoding]
        pairs = pixels.reshape(len(pixels), -1, 4)
        return _yuv_to_rgb(pixels[..., y], pairs[..., u].repeat(2, 1), pairs[..., v].repeat(2, 1))
    elif encoding in _PLANAR_YUV:
        side, u = _PLANAR_YUV[encoding]
        if len(pixels) % 3 == 0 and pixels.shape[1] % side == 0:
            height = len(pixels) // 3 * side
            chroma = pixels[height:].reshape(height // side, -1, 2).repeat(side, 0).repeat(side, 1)
            return _yuv_to_rgb(pixels[:height], chroma[..., u], chroma[..., 1 - u])
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    if pixels.dtype == np.uint16 and pixels.ndim == 3:
        pixels = (pixels >> 8).astype(np.uint8)
    elif pixels.dtype != np.uint8:
        pixels = _spread(pixels, value_range)
    return np.ascontiguousarray(pixels) if pixels.ndim == 3 else np.dstack([pixels] * 3)


def _spread(pixels: np.ndarray, value_range: tuple[float, float] | None) -> np.ndarray:
    """Return uint8, in which the ends of the range are 0 and 255."""
    finite = np.isfinite(pixels)
    seen = pixels[finite] if finite.any() else np.zeros(1)
    low, high = value_range or (float(seen.min()), float(seen.max()))
    scale = 255 / (high - low) if high != low else 255
    scaled = (np.where(finite, pixels, low) - float(low)) * scale
    return np.rint(scaled.clip(0, 255)).astype(np.uint8)


def _yuv_to_rgb(y: np.ndarray, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Convert with BT.601 in studio range, as OpenCV and so cv_bridge do."""
    luma = 1.164 * np.maximum(y - 16.0, 0)
    blue = u - 128.0
    red = v - 128.0
    rgb = np.dstack([luma + 1.596 * red, luma - 0.813 * red - 0.391 * blue, luma + 2.018 * blue])
    return np.rint(rgb.clip(0, 255)).astype(np.uint8)


def _demosaic(mosaic: np.ndarray, pattern: str) -> np.ndarray:
    """Fill each colour's missing samples with the mean of those among the 3x3 neighbours."""

    def neighbourhood(plane: np.ndarray) -> np.ndarray:
        padded = np.pad(plane, 1)
        rows = padded[:-2] + padded[1:-1] + padded[2:]
        return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]

    planes = []
    for colour in 'rgb':
        known = np.zeros(mosaic.shape, np.float32)
        for position, letter in enumerate(pattern):
            known[position // 2 :: 2, position % 2 :: 2] = letter == colour
        mean = neighbourhood(mosaic * known) / np.maximum(neighbourhood(known), 1)
        planes.append(np.where(known, mosaic, np.rint(mean)))
    return np.dstack(planes).astype(mosaic.dtype)
