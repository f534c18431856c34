"""The messages of a video stream: which codec they have, and where decoding can begin.

A *packet* is the coded picture in one message. A *key frame* needs no earlier picture, but it may
need the stream's *headers*, which some cameras send only once.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.cdr import decode
from skelarm_recording.messages.topics import COMPRESSED_IMAGE, IMAGE, Topic
from skelarm_recording.messages.values import Values

#: By FFmpeg's name of each codec, how formats and encoders spell it.
_SPELLINGS = {
    'h264': re.compile(r'[hx]\.?264|\bavc'),
    'hevc': re.compile(r'[hx]\.?265|hevc'),
    'av1': re.compile(r'av1|rav1e'),
    'vp9': re.compile(r'vp9'),
}
#: The codec of a packet that holds a whole serialised ``Image``, in a stream that we encode.
UNENCODED = IMAGE
START_CODE = b'\0\0\1'
_H264_SLICE = 1
_H264_KEY_SLICE = 5
_H264_HEADERS = 7
_HEVC_KEY_SLICES = range(16, 24)
_HEVC_LAST_SLICE = 31
_HEVC_HEADERS = 33
_AV1_HEADERS = 1
_AV1_FRAMES = (3, 6)


class Packet(NamedTuple):
    """A message of a video stream, and what its first bytes say."""

    codec: str
    data: bytes
    is_key: bool = False
    has_headers: bool = False
    has_picture: bool = True


def may_be_video(topic: Topic) -> bool:
    """Return whether a topic's type can carry a video stream."""
    return topic.is_video or topic.type == COMPRESSED_IMAGE


def codec_of(values: Values) -> str:
    """Return the video codec that a message states, or '' if it states none that is known."""
    stated = str(values.get('format', values.get('encoding', '')))
    if stated == UNENCODED:
        return UNENCODED
    for name, spellings in _SPELLINGS.items():
        if spellings.search(stated.lower()):
            return name
    return ''


def is_video(batch: Batch) -> bool:
    """Return whether messages depend on earlier ones, so that none may be left out."""
    if batch.topic.type == COMPRESSED_IMAGE and len(batch):
        return packet_of(batch.payloads[-1], batch.topic) is not None
    return batch.topic.is_video


def packet_of(payload: bytes, topic: Topic) -> Packet | None:
    """Return a message's packet; None if it is malformed, or is no video that is known."""
    try:
        values = decode(payload, topic.schema)
    except FormatError:
        return None
    codec = codec_of(values)
    if not codec or 'data' not in values:
        return None
    data = bytes(values['data'])
    if codec == UNENCODED:
        return Packet(codec, data, is_key=True, has_headers=True)
    readers = {'h264': _h264_packet, 'hevc': _hevc_packet, 'av1': _av1_packet, 'vp9': _vp9_packet}
    return readers[codec](data)


def _unit_starts(data: bytes) -> Iterator[bytes]:
    """Yield the first two bytes of each NAL unit of an Annex B stream."""
    at = data.find(START_CODE)
    while 0 <= at <= len(data) - len(START_CODE) - 2:
        at += len(START_CODE)
        yield data[at : at + 2]
        at = data.find(START_CODE, at)


def _h264_packet(data: bytes) -> Packet:
    has_headers = False
    for head, first in _unit_starts(data):
        kind = head & 0x1F
        has_headers |= kind == _H264_HEADERS
        if kind in (_H264_SLICE, _H264_KEY_SLICE):
            # The Exp-Golomb codes of a first slice of type 2 or 7, which has only intra blocks.
            is_intra = first >> 4 == 0b1011 or first == 0b1000_1000
            is_key = kind == _H264_KEY_SLICE or (has_headers and is_intra)
            return Packet('h264', data, is_key, has_headers)
    return Packet('h264', data, has_headers=has_headers, has_picture=False)


def _hevc_packet(data: bytes) -> Packet:
    has_headers = False
    for head, _ in _unit_starts(data):
        kind = head >> 1 & 0x3F
        has_headers |= kind == _HEVC_HEADERS
        if kind <= _HEVC_LAST_SLICE:
            return Packet('hevc', data, kind in _HEVC_KEY_SLICES, has_headers)
    return Packet('hevc', data, has_headers=has_headers, has_picture=False)


def _av1_units(data: bytes) -> Iterator[tuple[int, int]]:
    """Yield the type and the first byte of each open bitstream unit that is not empty."""
    at = 0
    while at < len(data):
        head = data[at]
        has_extension = head >> 2 & 1
        has_size = head >> 1 & 1
        at += 1 + has_extension
        size = 0 if has_size else len(data) - at
        for place, byte in enumerate(data[at : at + 8] if has_size else b''):
            size |= (byte & 0x7F) << 7 * place
            at += 1
            if byte < 0x80:
                break
        if size > 0 and at < len(data):
            yield head >> 3 & 0xF, data[at]
        at += max(size, 0)


def _av1_packet(data: bytes) -> Packet:
    has_headers = False
    for kind, first in _av1_units(data):
        has_headers |= kind == _AV1_HEADERS
        if kind in _AV1_FRAMES:
            # It shows no earlier frame, and is of type 0.
            return Packet('av1', data, first >> 5 == 0, has_headers)
    return Packet('av1', data, has_headers=has_headers, has_picture=False)


def _vp9_packet(data: bytes) -> Packet:
    # In profiles 0 to 2, these two bits say that it shows no earlier frame, and is of type 0.
    is_key = bool(data) and data[0] & 0b1100 == 0
    return Packet('vp9', data, is_key, has_headers=is_key, has_picture=bool(data))
