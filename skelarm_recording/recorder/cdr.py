"""Quick readers of serialised messages, for the two types that make up most of a recording.

They handle little-endian CDR. Anything else, or anything malformed, gives None, and is left to
the deserialiser of rclpy or rosbags.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skelarm_recording.messages.values import Values

LITTLE_ENDIAN = b'\x00\x01'
#: Reads a header's seconds and nanoseconds, which follow the four bytes that say the encoding.
read_stamp = struct.Struct('<4xiI').unpack_from
_read_count = struct.Struct('<I').unpack_from
_HEADER_START = 12
_MAX_LAYOUTS = 16
_MALFORMED = (struct.error, ValueError)

#: A joint message's bytes from the frame id to the last name, that frame id, and the names.
JointLayout = tuple[bytes, str, tuple[str, ...]]


def _count(payload: bytes, offset: int) -> tuple[int, int]:
    offset += -offset % 4
    return _read_count(payload, offset)[0], offset + 4


def _text(payload: bytes, offset: int) -> tuple[str, int]:
    length, start = _count(payload, offset)
    raw = payload[start : start + length]
    if not length or raw.find(0) != length - 1:
        raise ValueError('not one whole string')
    return raw[:-1].decode(), start + length


def _header(payload: bytes, frame_id: str) -> Values:
    sec, nanosec = read_stamp(payload)
    return {'stamp': {'sec': sec, 'nanosec': nanosec}, 'frame_id': frame_id}


class JointStateReader:
    """Reads ``sensor_msgs/JointState``. Names seldom change, so their bytes are only compared."""

    def __init__(self) -> None:
        self._layouts: list[JointLayout] = []
        self._patterns: list[JointPattern] = []

    def layout(self, payload: bytes) -> JointLayout | None:
        """Return the part of a message that comes before its numbers."""
        for layout in self._layouts:
            if payload.startswith(layout[0], _HEADER_START):
                return layout
        try:
            frame_id, offset = _text(payload, _HEADER_START)
            count, offset = _count(payload, offset)
            names = []
            for _ in range(count):
                name, offset = _text(payload, offset)
                names.append(name)
        except _MALFORMED:
            return None
        layout = payload[_HEADER_START:offset], frame_id, tuple(names)
        self._layouts = [layout, *self._layouts[: _MAX_LAYOUTS - 1]]
        return layout

    def read(self, payload: bytes) -> Values | None:
        """Return the values, whose arrays are views of `payload`."""
        layout = self.layout(payload)
        if layout is None:
            return None
        values = {'header': _header(payload, layout[1]), 'name': list(layout[2])}
        try:
            for field, offset, count in _joint_arrays(payload, layout[0]):
                values[field] = np.frombuffer(payload, '<f8', count, offset)
        except _MALFORMED:
            return None
        return values

    def pattern(self, payload: bytes) -> JointPattern | None:
        """Return the pattern that a message fits."""
        for pattern in self._patterns:
            if pattern.fits(payload):
                return pattern
        if not (self.read(payload) and (layout := self.layout(payload))):
            return None
        self._patterns = [JointPattern(payload, layout), *self._patterns[: _MAX_LAYOUTS - 1]]
        return self._patterns[0]


def _joint_arrays(payload: bytes, names: bytes) -> Iterator[tuple[str, int, int]]:
    """Yield the field, offset and length of each array of numbers."""
    offset = _HEADER_START + len(names)
    for field in ('position', 'velocity', 'effort'):
        count, offset = _count(payload, offset)
        if count:
            offset += (4 - offset) % 8
        yield field, offset, count
        offset += 8 * count


class JointPattern:
    """All of a sound joint message but its stamp and numbers, to read many like it at once."""

    def __init__(self, payload: bytes, layout: JointLayout) -> None:
        self._names, self._size = list(layout[2]), len(payload)
        self._arrays = list(_joint_arrays(payload, layout[0]))
        format, end = '2s10x', _HEADER_START
        for _, offset, count in self._arrays:
            format += f'{offset - end}s{8 * count}x'
            end = offset + 8 * count
        self._fixed_parts = struct.Struct(format).unpack_from
        self._expected = self._fixed_parts(payload)

    def fits(self, payload: object) -> bool:
        """Return whether a message has the same joints, and as many numbers for each field."""
        is_sized = type(payload) is bytes and len(payload) == self._size
        return is_sized and self._fixed_parts(payload) == self._expected  # type: ignore[arg-type]

    def read(self, payloads: Sequence[Any]) -> Values:
        """Return the names, and each array with a column for each message that `fits`."""
        data, values = b''.join(payloads), {'name': self._names}
        return values | {
            field: np.ndarray((count, len(payloads)), '<f8', data, offset, (8, self._size))
            for field, offset, count in self._arrays
        }


def read_image(payload: bytes) -> Values | None:
    """Return the values of a ``sensor_msgs/Image``, whose data is a view of `payload`."""
    try:
        frame_id, offset = _text(payload, _HEADER_START)
        height, offset = _count(payload, offset)
        width, offset = _count(payload, offset)
        encoding, order_offset = _text(payload, offset)
        step, offset = _count(payload, order_offset + 1)
        size, offset = _count(payload, offset)
        data = np.frombuffer(payload, np.uint8, size, offset)
    except _MALFORMED:
        return None
    return {
        'header': _header(payload, frame_id),
        'height': height,
        'width': width,
        'encoding': encoding,
        'is_bigendian': payload[order_offset],
        'step': step,
        'data': data,
    }
