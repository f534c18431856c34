"""Serialising ``JointState`` without ROS, as it is what plays at the highest rates."""

from __future__ import annotations

import functools
import struct

import numpy as np

from skelarm_recording.messages.values import Values

LITTLE_ENDIAN_CDR = b'\x00\x01\x00\x00'
_STAMP = struct.Struct('<iI')
_COUNT = struct.Struct('<I')


def encode_joint_state(values: Values) -> bytes:
    """Return the CDR form of a standard ``sensor_msgs/JointState``."""
    header = values['header']
    texts = _texts(header['frame_id'], tuple(values['name']))
    parts = [
        LITTLE_ENDIAN_CDR,
        _STAMP.pack(header['stamp']['sec'], header['stamp']['nanosec']),
        texts,
    ]
    offset = _STAMP.size + len(texts)
    for field in ('position', 'velocity', 'effort'):
        numbers = np.asarray(values[field], '<f8')
        offset += _COUNT.size
        padding = -offset % 8 if len(numbers) else 0
        parts += _COUNT.pack(len(numbers)), bytes(padding), numbers.tobytes()
        offset += padding + numbers.nbytes
    return b''.join(parts)


@functools.lru_cache(maxsize=64)
def _texts(frame_id: str, names: tuple[str, ...]) -> bytes:
    return _string(frame_id) + _COUNT.pack(len(names)) + b''.join(map(_string, names))


def _string(text: str) -> bytes:
    data = text.encode() + b'\0'
    return _COUNT.pack(len(data)) + data + bytes(-len(data) % 4)
