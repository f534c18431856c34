"""A camera's ``Image`` messages as H.264 in ``CompressedVideo`` messages, one for each.

The stream is Annex B with no B-frames, and has its headers in every key frame. Each packet begins
with a *note* on the image that it stands for, in an SEI unit, which other players pass over.
"""

from __future__ import annotations

import dataclasses
import re
import struct
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError, MissingExtraError
from skelarm_recording.extras import require
from skelarm_recording.messages.buffers import deflate
from skelarm_recording.messages.cdr import decode, encode
from skelarm_recording.messages.images.pixels import image_rows
from skelarm_recording.messages.images.stubs import ImageConverter, image_values
from skelarm_recording.messages.standard_types import is_standard, standard_topic
from skelarm_recording.messages.topics import COMPRESSED_VIDEO, ENCODED_IMAGES, IMAGE, Topic
from skelarm_recording.messages.values import Values
from skelarm_recording.messages.video.packets import START_CODE, UNENCODED

#: The encodings that are encoded, each with FFmpeg's name for it and the bytes of a pixel.
PIXEL_FORMATS = {
    'mono8': ('gray', 1),
    'rgb8': ('rgb24', 3),
    'bgr8': ('bgr24', 3),
    '8UC3': ('bgr24', 3),
    'rgba8': ('rgba', 4),
    'bgra8': ('bgra', 4),
    'yuv422': ('uyvy422', 2),
    'uyvy': ('uyvy422', 2),
    'yuv422_yuy2': ('yuyv422', 2),
    'yuyv': ('yuyv422', 2),
}
#: The most pictures from one key frame to the next, which bounds the cost of reading any one.
KEY_INTERVAL = 30
_OPTIONS = {
    'preset': 'ultrafast',
    'tune': 'zerolatency',
    # One quantiser for all: a picture's quality then does not depend on the camera's rate.
    'qp': '23',
    # FFmpeg converts from RGB by BT.601, and a player that is not told would take BT.709.
    'x264-params': 'colormatrix=smpte170m',
}
#: A topic with such a name holds numbers and not light, whatever its encoding.
_NAMES_OF_EXACT = re.compile(r'label|mask|segment|semantic|instance|panoptic|/depth(/|$)', re.I)
_VIDEO = standard_topic('', COMPRESSED_VIDEO)
_IMAGE = standard_topic('', IMAGE)
#: The start of an SEI unit of unregistered user data, and the 16 bytes that tell whose it is.
_NOTE_START = b'\0' + START_CODE + b'\x06\x05'
_NOTE_OWNER = b'skelarm_image_v1'
_NOTE_END = b'\x80'


class ImageNote(NamedTuple):
    """What a packet says of the image that it stands for.

    Attributes
    ----------
    number
        How many pictures have come since the key frame. It shows when one is missing.
    checksum
        That of the pixels as they were received, by `pixel_checksum`.
    """

    number: int
    width: int
    height: int
    step: int
    is_bigendian: int
    checksum: int
    encoding: str

    def to_unit(self) -> bytes:
        """Return the SEI unit. It is text, so that nothing in it looks like a start code."""
        text = (
            f'{self.number} {self.width} {self.height} {self.step} {self.is_bigendian} '
            f'{self.checksum} {self.encoding}'
        )
        content = _NOTE_OWNER + text.encode()
        return _NOTE_START + struct.pack('B', len(content)) + content + _NOTE_END

    @classmethod
    def of_packet(cls, data: bytes) -> ImageNote:
        """Read the note of a packet. FormatError if it has none."""
        at = data.find(_NOTE_OWNER)
        try:
            *numbers, encoding = data[at : at + data[at - 1]].removeprefix(_NOTE_OWNER).split()
            number, width, height, step, is_bigendian, checksum = map(int, numbers)
            note = cls(number, width, height, step, is_bigendian, checksum, encoding.decode())
            least_step = width * PIXEL_FORMATS[note.encoding][1]
        except (LookupError, ValueError) as error:
            raise FormatError('it is damaged (a picture lacks its size and encoding)') from error
        if not (height > 0 and 0 < least_step <= step < 1 << 20):
            raise FormatError('it is damaged (the size of a picture is impossible)')
        return note


def require_encoder() -> Any:
    """Return PyAV. MissingExtraError unless it is installed, and can encode H.264."""
    av = require('av', 'video', 'H.264')
    if 'libx264' not in av.codecs_available:
        raise MissingExtraError("this PyAV has no H.264 encoder. Run: pip install -U 'av>=12'")
    return av


def pixel_checksum(image: Values) -> int:
    """Return the CRC-32 of an image's rows, without their padding."""
    return deflate.crc32(np.ascontiguousarray(image_rows(image)).data)


def video_topic(topic: Topic, first: bytes, convert: ImageConverter | None = None) -> Topic | None:
    """Return the topic that is to stand for a camera; None if its first image must stay exact.

    A latched image must too, since each is needed by itself.

    Parameters
    ----------
    topic, first
        The camera, and its first message.
    convert
        What is applied to each image before it is encoded.
    """
    if not is_standard(topic, IMAGE) or topic.latched or _NAMES_OF_EXACT.search(topic.name):
        return None
    try:
        image = image_values(first, topic)
        image = convert(image) if convert else image
    except FormatError:
        return None
    if image['encoding'] not in PIXEL_FORMATS:
        return None
    definition = ENCODED_IMAGES + _VIDEO.definition
    return dataclasses.replace(topic, type=COMPRESSED_VIDEO, definition=definition, type_hash='')


def image_topic(video: Topic) -> Topic:
    """Return the camera that a topic from `video_topic` stands for."""
    return dataclasses.replace(video, type=IMAGE, definition=_IMAGE.definition, type_hash='')


def unencoded(payload: bytes) -> bytes:
    """Return a message of the stream that holds a serialised ``Image`` as it is."""
    try:
        header = image_values(payload, _IMAGE)['header']
    except FormatError:
        header = {'stamp': {'sec': 0, 'nanosec': 0}, 'frame_id': ''}
    return _video_message(header, payload, UNENCODED)


def _video_message(header: Values, data: bytes, format: str) -> bytes:
    values = {
        'timestamp': header['stamp'],
        'frame_id': header['frame_id'],
        'data': np.frombuffer(data, np.uint8),
        'format': format,
    }
    return encode(values, _VIDEO.schema)


def image_message(video: bytes, note: ImageNote, rows: np.ndarray) -> bytes:
    """Return the serialised ``Image`` of a message of the stream, given its decoded rows."""
    values = decode(video, _VIDEO.schema)
    if note.step > rows.shape[1]:
        rows = np.pad(rows, ((0, 0), (0, note.step - rows.shape[1])))
    image = {
        'header': {'stamp': values['timestamp'], 'frame_id': values['frame_id']},
        'height': note.height,
        'width': note.width,
        'encoding': note.encoding,
        'is_bigendian': note.is_bigendian,
        'step': note.step,
        'data': rows.reshape(-1),
    }
    return encode(image, _IMAGE.schema)


def plane_rows(frame: Any) -> np.ndarray:
    """Return a view of the first plane of a PyAV frame, with the padding of its rows."""
    plane = frame.planes[0]
    data = np.frombuffer(plane, np.uint8)[: plane.height * plane.line_size]
    return data.reshape(plane.height, plane.line_size)


class VideoEncoder:
    """Encodes one camera's images in the order that they are given. For one thread at a time."""

    def __init__(self, convert: ImageConverter | None = None) -> None:
        self._av = require_encoder()
        self._convert = convert
        self._scaler = self._av.video.reformatter.VideoReformatter()
        self._context: Any = None
        self._count = 0
        #: The `ImageNote.number` of the next picture.
        self._number = 0

    def restart(self) -> None:
        """Make the next picture a key frame."""
        self._number = 0

    def skip(self, payload: bytes) -> bytes:
        """Return an image unencoded. Nothing after it depends on it, or on anything before it."""
        self.restart()
        return unencoded(payload)

    def encode(self, payload: bytes) -> bytes:
        """Return the message for an image. One that H.264 cannot hold is kept unencoded."""
        try:
            image = image_values(payload, _IMAGE)
            image = self._convert(image) if self._convert else image
            return _video_message(image['header'], self._packet(image), 'h264')
        except FormatError:
            return self.skip(payload)
        except self._av.FFmpegError:  # Such as a size past the codec's limit.
            self._context = None
            return self.skip(payload)

    def _packet(self, image: Values) -> bytes:
        frame = self._scaler.reformat(self._frame(image), format='yuv420p')
        context = self._context
        if context is None or (context.width, context.height) != (frame.width, frame.height):
            context = self._open(frame.width, frame.height)
        frame.pts = self._count
        if not self._number:
            frame.pict_type = self._av.video.frame.PictureType.I
        (packet,) = context.encode(frame)
        number = 0 if packet.is_keyframe else self._number
        self._count += 1
        self._number = (number + 1) % KEY_INTERVAL
        step = max(image['step'], image_rows(image).shape[1])
        note = ImageNote(
            number=number,
            width=image['width'],
            height=image['height'],
            step=step,
            is_bigendian=image['is_bigendian'],
            checksum=pixel_checksum(image),
            encoding=image['encoding'],
        )
        return _with_note(bytes(packet), note)

    def _frame(self, image: Values) -> Any:
        """Return the pixels as a frame of an even size, whose edge is repeated to fill it."""
        if image['encoding'] not in PIXEL_FORMATS:
            raise FormatError('its encoding must stay exact')
        pixel_format, pixel_bytes = PIXEL_FORMATS[image['encoding']]
        height = image['height']
        width = image['width']
        rows = image_rows(image)
        if pixel_bytes == 4 and rows[:, 3::4].min() < 255:
            raise FormatError('it is transparent')
        if height % 2 or width % 2:
            pixels = rows.reshape(height, width, pixel_bytes)
            pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), mode='edge')
            rows = pixels.reshape(len(pixels), -1)
        frame = self._av.VideoFrame(width + width % 2, len(rows), pixel_format)
        plane_rows(frame)[:, : rows.shape[1]] = rows
        return frame

    def _open(self, width: int, height: int) -> Any:
        context = self._av.CodecContext.create('libx264', 'w')
        self._context = context
        context.width = width
        context.height = height
        context.pix_fmt = 'yuv420p'
        context.time_base = Fraction(1, KEY_INTERVAL)
        context.gop_size = KEY_INTERVAL
        context.thread_count = 1
        context.options = {**_OPTIONS, 'forced-idr': '1'}
        self.restart()
        return context


def _with_note(packet: bytes, note: ImageNote) -> bytes:
    """Put a note before a packet's first slice, and so after any headers."""
    first_slice = re.search(b'\0?\0\0\1[\x21\x41\x61\x25\x45\x65]', packet)
    assert first_slice
    return packet[: first_slice.start()] + note.to_unit() + packet[first_slice.start() :]
