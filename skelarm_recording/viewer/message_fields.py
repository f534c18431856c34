"""A topic's message at a time, and the reading of any one number from all of its messages."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from skelarm_recording.analysis.columns import name_parts
from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.cdr import decode
from skelarm_recording.messages.schema import Schema
from skelarm_recording.messages.topics import JOINT_STATE, TF_MESSAGE, Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.model.recording import Recording
from skelarm_recording.series.signals import Readings, Signal

MAX_ELEMENTS, MAX_TEXT = 4096, 20_000
#: Messages are in order of receive time, so this much more is read to find a stamp.
LATENCY_S, _BULKY_LATENCY_S = 2.0, 0.3

Reader = Callable[[Batch], Readings]


def topic_named(recording: Recording, name: str) -> Topic:
    """Return a topic whose messages the file holds. ParameterError if there is none."""
    if recording.recorded_log is None or name not in recording.topics:
        raise ParameterError(f'there is no topic {name[:80]!r}')
    return recording.topics[name]


def message_at(recording: Recording, name: str, time: float) -> dict[str, Any]:
    """Return the ``time`` and ``values`` of a topic's latest message, or nothing before any."""
    latency_s = _BULKY_LATENCY_S if topic_named(recording, name).is_bulky else LATENCY_S
    time_ns = recording.start_ns + round((time + 1e-6) * NS_PER_S)
    for message in recording.log.before(name, time_ns + round(latency_s * NS_PER_S)):
        if message.time_ns <= time_ns:
            taken = (message.time_ns - recording.start_ns) / NS_PER_S
            return {'time': taken, 'values': _plain(message.values)}
    return {}


def _plain(value: Any) -> Any:
    """Return values for JSON. ``$number`` is one that JSON lacks; ``$more`` counts the rest."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | np.ndarray):
        first, more = value[:MAX_ELEMENTS], len(value) - MAX_ELEMENTS
        items = list(map(_plain, first.tolist() if isinstance(first, np.ndarray) else first))
        return [*items, {'$more': more}] if more > 0 else items
    if isinstance(value, str):
        more = len(value) - MAX_TEXT
        return f'{value[:MAX_TEXT]}... and {more:,} more characters' if more > 0 else value
    return value if abs(value) < 2**53 else {'$number': str(value)}


def number_reader(topic: Topic, path: str) -> Reader:
    """Return the reader of a number such as ``points.0.positions.2``.

    A transform is named by its child frame and a joint by its name, each after an ``@``, since
    their places differ between the publishers of a topic.
    """
    head, at, rest = path.partition('.@')
    if at and topic.type == TF_MESSAGE:
        return _transform_reader(topic.schema, rest)
    parts = name_parts(path.split('.'))
    is_joint = bool(at) and topic.type == JOINT_STATE
    if not (is_joint or _is_number(topic.schema, parts)):
        raise ParameterError(f'{path[:80]!r} is no number in {topic.name}')
    signal = Signal((topic.name, head, rest) if is_joint else (topic.name, *parts), ())
    # A signal decodes a batch at once, but reaches into one sequence only.
    with contextlib.suppress(ParameterError):
        signal.bind({topic.name: topic})
    return signal.readers.get(topic.name) or (lambda batch: _one_by_one(batch, parts))


def _is_number(schema: Schema, parts: tuple[str | int, ...]) -> bool:
    field = next((field for field in schema.fields if (field.name,) == parts[:1]), None)
    if field is None:
        return False
    rest = parts[1:]
    if field.length is not None:
        if not (rest and isinstance(rest[0], int)):
            return False
        rest = rest[1:]
    if isinstance(field.type, Schema):
        return _is_number(field.type, rest)
    return not rest and field.dtype is not None


def _one_by_one(batch: Batch, parts: tuple[str | int, ...]) -> Readings:
    values = np.full((len(batch), 1), math.nan)
    for row, payload in enumerate(batch.payloads):
        with contextlib.suppress(FormatError, IndexError):
            value: Any = decode(payload, batch.topic.schema)
            for part in parts:
                value = value[part]
            values[row] = value
    return Readings(np.arange(len(batch)), values)


def _transform_reader(schema: Schema, path: str) -> Reader:
    element = schema.fields[0].type
    leaves = element.leaves if isinstance(element, Schema) else ()
    names = ['.'.join(name) for name, _ in leaves]
    numbers = (name for name, (_, field) in zip(names, leaves, strict=True) if field.dtype)
    leaf = next((name for name in numbers if path.endswith(f'.{name}')), None)
    if leaf is None:
        raise ParameterError(f'{path[:80]!r} is no number of a transform')
    child = path.removesuffix(f'.{leaf}')

    def read(batch: Batch) -> Readings:
        lengths, columns = batch.columns.elements(('transforms',))
        rows = np.delete(np.arange(len(batch)), list(batch.columns.errors)).repeat(lengths)
        is_own = np.array(columns[names.index('child_frame_id')], object) == child
        return Readings(rows[is_own], np.asarray(columns[names.index(leaf)], float)[is_own, None])

    return read
