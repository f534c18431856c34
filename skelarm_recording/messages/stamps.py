"""The stamps of serialised messages: reading them, and moving them to another time."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.layout import Layout
from skelarm_recording.messages.packed import beginnings_of
from skelarm_recording.messages.schema import Schema
from skelarm_recording.messages.values import NS_PER_S

#: A stamp further than this from its receive time is on another clock.
FOREIGN_NS = 30 * NS_PER_S
#: The words of a recording's note that its receive times were moved onto its stamps' clock. A
#: stored file has no other trace of that, so the words are part of the file format.
STAMPS_ARE_THE_AXIS = 'That clock is the time axis'
_START = np.dtype([('kind', 'u1', 4), ('sec', '<i4'), ('nanosec', '<u4')])


def time_ns(time: Mapping[str, int]) -> int:
    """Return the values of a ``builtin_interfaces/Time`` in nanoseconds."""
    return time['sec'] * NS_PER_S + time['nanosec']


def leading_times_ns(payloads: Sequence[bytes]) -> np.ndarray:
    """Return the time that each message starts with, as a header does; 0 if it is too short."""
    return times_of_starts(beginnings_of(payloads, _START.itemsize).tobytes())


def times_of_starts(starts: bytes) -> np.ndarray:
    """Return the leading times of messages, given the first twelve bytes of each, joined."""
    found = np.frombuffer(starts, _START)
    if 0 in starts[1 :: _START.itemsize]:  # Some are big-endian.
        found = np.where(found['kind'][:, 1], found, found.byteswap())
    return found['sec'].astype(np.int64) * NS_PER_S + found['nanosec']


def restamp(data: bytes, schema: Schema, move: Callable[[int], int]) -> bytes:
    """Return a message with every ``stamp`` moved, nested ones too, and no other byte changed.

    Parameters
    ----------
    data, schema
        The serialised message, and its type.
    move
        From an old stamp to the new one, both in nanoseconds.

    Raises
    ------
    FormatError
        If the message is malformed, or a moved stamp is out of range.
    """
    layout = Layout(data, schema)
    moved = bytearray(data)
    stamp = struct.Struct(f'{layout.order}iI')
    for offset in layout.stamps:
        sec, nanosec = stamp.unpack_from(data, offset)
        try:
            stamp.pack_into(moved, offset, *divmod(move(sec * NS_PER_S + nanosec), NS_PER_S))
        except struct.error as error:
            raise FormatError(f'a stamp of {schema.name} would be out of range') from error
    return bytes(moved)
