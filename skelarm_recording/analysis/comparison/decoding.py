"""A batch of messages as columns at every depth, and the names by which its parts are paired."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.messages.columns import Columns, FieldPath
from skelarm_recording.messages.schema import Field, Schema
from skelarm_recording.messages.stamps import time_ns
from skelarm_recording.messages.topics import JOINT_STATE
from skelarm_recording.messages.values import NS_PER_S, Values, value_at

TIME = 'builtin_interfaces/msg/Time'
DURATION = 'builtin_interfaces/msg/Duration'
#: The field that names an element of a sequence, by the element's type.
ELEMENT_NAMES = {
    'geometry_msgs/msg/TransformStamped': 'child_frame_id',
    'diagnostic_msgs/msg/DiagnosticStatus': 'name',
    'diagnostic_msgs/msg/KeyValue': 'key',
}
#: The field that names the items of every sequence of numbers in a message, by its type.
JOINT_NAMES = {
    JOINT_STATE: 'name',
    'trajectory_msgs/msg/JointTrajectory': 'joint_names',
    'control_msgs/msg/JointJog': 'joint_names',
    'control_msgs/msg/JointTrajectoryControllerState': 'joint_names',
}
#: A column for each leaf of a schema, as in `Columns`; `JoinedElements` for sequences of messages.
LeafColumns = dict[FieldPath, Any]
Names = tuple[str, ...]


class JoinedElements(NamedTuple):
    """The elements of each row's sequence, joined: `counts` of them from `starts`."""

    counts: np.ndarray
    starts: np.ndarray
    rows: LeafColumns

    def names(self, key: str) -> list[Names]:
        """Return the names of each row's elements."""
        names = self.rows[key,]
        ranges = zip(self.starts.tolist(), self.counts.tolist(), strict=True)
        return [tuple(names[start : start + count]) for start, count in ranges]


def name_field(schema: Schema, known: dict[str, str]) -> str:
    """Return the field that `known` gives for a type, or '' if this definition has none."""
    name = known.get(schema.name, '')
    return name if any(f.name == name and f.type == 'string' for f in schema.fields) else ''


def rows_of(columns: Columns, schema: Schema) -> LeafColumns:
    """Decode every field."""
    rows = {}
    for path, field in schema.leaves:
        if isinstance(field.type, Schema):
            counts, inner = columns.elements(path)
            pairs = zip(field.type.leaves, inner, strict=True)
            rows[path] = _elements(counts, {p: _nested(column, f) for (p, f), column in pairs})
        else:
            rows[path] = columns[path]
    return rows


def _elements(counts: np.ndarray, rows: LeafColumns) -> JoinedElements:
    return JoinedElements(counts, np.cumsum(counts) - counts, rows)


def _nested(column: Any, field: Field) -> Any:
    """Join a column of lists of values, which is how deeper sequences come."""
    if not isinstance(field.type, Schema):
        return column
    items: list[Values] = list(itertools.chain.from_iterable(column))
    rows = {}
    for path, inner in field.type.leaves:
        values: Any = [value_at(item, path) for item in items]
        is_number = inner.dtype and inner.length is None
        rows[path] = np.array(values, inner.dtype) if is_number else _nested(values, inner)
    return _elements(np.array(list(map(len, column)), np.int64), rows)


@functools.lru_cache(maxsize=256)
def distinct(names: Names) -> dict[str, int]:
    """Return the index of each name. The second ``a`` is called ``a#2``."""
    seen: collections.Counter[str] = collections.Counter()
    found: dict[str, int] = {}
    for index, name in enumerate(names):
        unique = name
        while unique in found:
            seen[name] += 1
            unique = f'{name}#{seen[name] + 1}'
        found[unique] = index
    return found


def has_names(schema: Schema) -> bool:
    """Return whether the messages consist of named joints, transforms or statuses."""
    return bool(name_field(schema, JOINT_NAMES) or _named_sequence(schema))


def _named_sequence(schema: Schema) -> tuple[FieldPath, str] | None:
    for path, field in schema.leaves:
        if isinstance(field.type, Schema) and (key := name_field(field.type, ELEMENT_NAMES)):
            return (path, key) if key != 'key' else None
    return None


def name_sets(rows: LeafColumns, schema: Schema) -> Sequence[frozenset[str]]:
    """Return the names in each message, of a schema that `has_names`."""
    named = _named_sequence(schema)
    names = rows[named[0]].names(named[1]) if named else rows[JOINT_NAMES[schema.name],]
    sets = {listed: frozenset(listed) for listed in set(names)}
    return [sets[listed] for listed in names]


def fields_of(schema: Schema, name: str) -> Iterator[tuple[str, Field]]:
    """Yield the dotted name of each field at any depth. A time or a duration is one field."""
    for field in schema.fields:
        full_name = f'{name}.{field.name}'
        kind = field.type
        is_nested = isinstance(kind, Schema) and kind.name not in (TIME, DURATION)
        if not is_nested or field.length is not None:
            yield full_name, field
        if is_nested:
            yield from fields_of(kind, full_name)  # type: ignore[arg-type]


def value_along(values: Values, schema: Schema, steps: Sequence[str | int]) -> Any:
    """Return what some fields, indices and names lead to, with times in seconds; or None."""
    joints = distinct(tuple(values.get(name_field(schema, JOINT_NAMES), ())))
    item: Any = values
    kind: Any = schema
    for step in steps:
        if isinstance(item, dict):
            kind = next((field.type for field in kind.fields if field.name == step), None)
            item = item.get(step)
        elif isinstance(item, list | np.ndarray):
            key = isinstance(kind, Schema) and name_field(kind, ELEMENT_NAMES)
            places = distinct(tuple(each[key] for each in item)) if key else joints
            place = step if isinstance(step, int) else places.get(step, len(item))
            item = item[place] if place < len(item) else None
    if isinstance(item, dict):
        return time_ns(item) / NS_PER_S if kind.name in (TIME, DURATION) else None
    return item
