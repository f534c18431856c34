"""An image message as an image file and a *stub*, which together give its bytes back.

The stub is the same message with only those bytes of ``data`` that the file does not hold: the
padding of its rows, or the header of ``compressedDepth``.
"""

from __future__ import annotations

import struct
from collections.abc import Callable

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.buffers import Buffer, deflate
from skelarm_recording.messages.cdr import decode, encode
from skelarm_recording.messages.images.files import (
    decode_picture,
    encode_picture,
    ending_of,
    prefix_length,
)
from skelarm_recording.messages.images.pixels import array_to_image, image_to_array, pixel_layout
from skelarm_recording.messages.layout import Layout
from skelarm_recording.messages.topics import IMAGE, Topic
from skelarm_recording.messages.values import Values

#: A function that converts the values of an ``Image`` to another encoding.
ImageConverter = Callable[[Values], Values]

# JPEG would mix the colours of a Bayer mosaic or a planar image.
JPEG_ENCODINGS = ('mono8', 'rgb8', 'bgr8', '8UC1', '8UC3')
_FILE_SIZE = struct.Struct('<I')


class _ImageMessage:
    """A serialised message whose last field is its data."""

    def __init__(self, payload: bytes, topic: Topic) -> None:
        layout = Layout(payload, topic.schema)
        start, _, length = layout.leaves[-1]
        self._head = payload[: start - 4]
        self._tail = payload[start + length :]
        self._order = layout.order
        self.data = np.frombuffer(payload, np.uint8, length, start)
        self.values = {**decode(self.with_data(), topic.schema), 'data': self.data}

    def with_data(self, *parts: Buffer) -> bytes:
        count = np.array(sum(map(len, parts)), f'{self._order}u4')
        return b''.join((self._head, count.tobytes(), *parts, self._tail))


def image_values(payload: bytes, topic: Topic) -> Values:
    """Return an image message's values, whose data is not copied. FormatError if malformed."""
    return _ImageMessage(payload, topic).values


def split_image(
    payload: bytes,
    topic: Topic,
    jpeg_quality: int | None = None,
    hurry: bool = False,
    convert: ImageConverter | None = None,
) -> tuple[bytes, str, Buffer]:
    """Return the stub, the file's ending and its content. FormatError for a malformed image.

    Parameters
    ----------
    payload, topic
        A serialised ``Image`` or ``CompressedImage``, and its topic.
    jpeg_quality
        From 1 to 100, for the encodings that JPEG can hold. None keeps every image exact.
    hurry
        Whether to leave a PNG uncompressed.
    convert
        Applied to an ``Image`` first.
    """
    message = _ImageMessage(payload, topic)
    values = message.values
    data = message.data
    if topic.type != IMAGE:
        cut = prefix_length(data.data, values['format'])
        return message.with_data(data[:cut].data), ending_of(data[cut:].data), data[cut:].data
    if convert and (converted := convert(values)) is not values:
        return split_image(encode(converted, topic.schema), topic, jpeg_quality, hurry)
    pixels = image_to_array(values)
    padding = b''
    if pixels.nbytes < data.size:
        end = len(pixels) * values['step']
        rows = data[:end].reshape(len(pixels), -1)
        padding = rows[:, pixels[0].nbytes :].tobytes() + data[end:].tobytes()
    quality = jpeg_quality if values['encoding'] in JPEG_ENCODINGS else None
    return message.with_data(padding), *encode_picture(pixels, quality, hurry)


def encode_image(
    payload: bytes, topic: Topic, jpeg_quality: int | None, convert: ImageConverter | None
) -> bytes:
    """Return an ``Image`` whose data is its file, the stub's data, and the size of the file.

    The arguments are those of `split_image`.
    """
    stub, ending, content = split_image(payload, topic, jpeg_quality, convert=convert)
    if ending == 'tiff':  # A TIFF that is itself deflated cannot be read straight from a tar.
        content = deflate.compress(content, 1)
    message = _ImageMessage(stub, topic)
    return message.with_data(content, message.data.data, _FILE_SIZE.pack(len(content)))


def split_encoded(payload: bytes, topic: Topic) -> tuple[bytes, str, Buffer]:
    """Return what `split_image` gives, for a message that `encode_image` gave."""
    message = _ImageMessage(payload, topic)
    data = message.data.data
    (size,) = _FILE_SIZE.unpack(data[-_FILE_SIZE.size :])
    ending = ending_of(data)
    stub = message.with_data(data[size : -_FILE_SIZE.size])
    if ending == 'bin':
        return stub, 'tiff', deflate.decompress(data[:size])
    return stub, ending, data[:size]


def without_pixels(payload: bytes, topic: Topic) -> bytes:
    """Return an image message with no data. FormatError if it is malformed."""
    return _ImageMessage(payload, topic).with_data()


def join_image(stub: bytes, topic: Topic, content: Buffer) -> bytes:
    """Return the message that `split_image` was given, with the pixels of the file."""
    message = _ImageMessage(stub, topic)
    values = message.values
    padding = message.data
    if topic.type != IMAGE:
        return message.with_data(padding.data, content)
    pixels = decode_picture(content)
    if pixel_layout(values['encoding']) is None and not padding.size:
        return message.with_data(pixels.tobytes())
    data = array_to_image(pixels, values['encoding'], values['is_bigendian'])['data']
    if not padding.size:
        return message.with_data(data.data)
    end = len(pixels) * values['step'] - data.size
    if not 0 <= end <= padding.size:
        raise FormatError('the image is not of the size that its message gives')
    rows = np.hstack([data.reshape(len(pixels), -1), padding[:end].reshape(len(pixels), -1)])
    return message.with_data(rows.tobytes(), padding[end:].data)
