"""Moving the stamps of a message to another time."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from skelarm_recording.model.schema import Schema
from skelarm_recording.model.values import NS_PER_S, Values

_TIME = 'builtin_interfaces/msg/Time'


def time_ns(time: Mapping[str, int]) -> int:
    """Return the values of a ``builtin_interfaces/Time`` in nanoseconds."""
    return time['sec'] * NS_PER_S + time['nanosec']


def restamp(values: Values, schema: Schema, move: Callable[[int], int]) -> Values:
    """Return a message with every ``stamp`` moved, nested ones too. The input is left as it is."""
    moved = dict(values)
    for field in schema.fields:
        if not isinstance(field.type, Schema):
            continue
        value = values[field.name]
        if field.length is not None:
            moved[field.name] = [restamp(item, field.type, move) for item in value]
        elif field.name == 'stamp' and field.type.name == _TIME:
            sec, nanosec = divmod(move(time_ns(value)), NS_PER_S)
            moved[field.name] = {'sec': sec, 'nanosec': nanosec}
        else:
            moved[field.name] = restamp(value, field.type, move)
    return moved
