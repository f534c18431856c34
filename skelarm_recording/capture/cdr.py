"""Quick readers of serialised messages, for the two types that make up most of a recording.

They handle little-endian CDR. Anything else, or anything malformed, gives None, and is left to
the deserialiser of rclpy or rosbags.
"""

from __future__ import annotations

import struct

import numpy as np

from skelarm_recording.model.values import Values

LITTLE_ENDIAN = b'\x00\x01'
#: Reads a header's seconds and nanoseconds, which follow the four bytes that say the encoding.
read_stamp = struct.Struct('<4xiI').unpack_from
_read_count = struct.Struct('<I').unpack_from
_HEADER_START = 12
_MAX_LAYOUTS = 16
_MALFORMED = (struct.error, ValueError)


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
        self._layouts: list[tuple[bytes, str, tuple[str, ...]]] = []

    def layout(self, payload: bytes) -> tuple[bytes, str, tuple[str, ...]] | None:
        """Return the bytes from the frame id to the last name, that frame id, and the names."""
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
        offset = _HEADER_START + len(layout[0])
        try:
            for field in ('position', 'velocity', 'effort'):
                count, offset = _count(payload, offset)
                if count:
                    offset += (4 - offset) % 8
                values[field] = np.frombuffer(payload, '<f8', count, offset)
                offset += 8 * count
        except _MALFORMED:
            return None
        return values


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
