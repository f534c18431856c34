"""The reading of any one number from all of a topic's messages, however deep it lies."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.cdr import decode
from skelarm_recording.messages.schema import Schema
from skelarm_recording.messages.topics import JOINT_STATE, TF_MESSAGE, Topic
from skelarm_recording.series.conditions import Name
from skelarm_recording.series.signals import Reader, Readings, Signal, sound_rows


def name_parts(words: Iterable[str]) -> Name:
    """Return the words of a dotted name, with those that can be an index as numbers."""
    return tuple(int(word) if word.isdecimal() and len(word) < 19 else word for word in words)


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
    if topic.name in signal.readers:
        return signal.readers[topic.name]
    return lambda batch: _one_by_one(batch, parts)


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
        rows = sound_rows(batch).repeat(lengths)
        is_of_child = np.array(columns[names.index('child_frame_id')], object) == child
        return Readings(
            rows[is_of_child], np.asarray(columns[names.index(leaf)], float)[is_of_child, None]
        )

    return read
