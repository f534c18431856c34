"""Comparing pairs of decoded messages, field by field."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skelarm_recording.analysis.comparison.decoding import (
    DURATION,
    ELEMENT_NAMES,
    JOINT_NAMES,
    TIME,
    JoinedElements,
    LeafColumns,
    Names,
    distinct,
    fields_of,
    name_field,
)
from skelarm_recording.analysis.comparison.results import ComparedSource, Steps, dotted, quoted
from skelarm_recording.analysis.comparison.rules import Rules, ValueKind
from skelarm_recording.errors import FormatError
from skelarm_recording.messages.cdr import decode
from skelarm_recording.messages.clouds.points import cloud_to_array
from skelarm_recording.messages.columns import FieldPath
from skelarm_recording.messages.images.messages import message_pixels
from skelarm_recording.messages.schema import Field, Schema
from skelarm_recording.messages.topics import Topic

_QUATERNION = 'geometry_msgs/msg/Quaternion'
#: A colour is packed into a float, to which no tolerance can apply.
_PACKED_COLOURS = ('rgb', 'rgba')


@dataclass(frozen=True)
class Pairs:
    """Pairs of values of one field.

    Attributes
    ----------
    steps
        The way to them. An array stands for an index that differs from pair to pair.
    times, rows
        For each pair, its time and its row in each side's columns: shape (N, 2).
    joints
        For each pair, the joint names of each side, if the message has any.
    are_joint_names_compared
        Whether a joint that one side lacks is reported at the field of the names.
    """

    field: str
    steps: tuple[Any, ...]
    times: np.ndarray
    rows: np.ndarray
    joints: Sequence[tuple[Names, Names]] = ()
    are_joint_names_compared: bool = True

    @property
    def path(self) -> str:
        """The field's name, with the names of joints and elements in it."""
        return dotted(tuple(step for step in self.steps if isinstance(step, str)))

    def inside(self, name: str) -> Pairs:
        """Return the pairs of a field of these."""
        return replace(self, field=f'{self.field}.{name}', steps=(*self.steps, name))

    def at(self, step: Any) -> Pairs:
        """Return the pairs of a named or numbered item of these."""
        return replace(self, steps=(*self.steps, step))

    def take(self, picks: np.ndarray) -> Pairs:
        """Return the pairs at some indices."""
        steps = tuple(step if isinstance(step, str) else step[picks] for step in self.steps)
        joints = [self.joints[pick] for pick in picks.tolist()] if self.joints else ()
        times = self.times[picks]
        rows = self.rows[picks]
        return Pairs(self.field, steps, times, rows, joints, self.are_joint_names_compared)

    def locate(self, pair: int) -> Steps:
        """Return the way to one pair."""
        return tuple(step if isinstance(step, str) else int(step[pair]) for step in self.steps)

    def items(self, columns: Sequence[Any]) -> list[Any]:
        """Return each side's items of a column, as an array if it is one."""
        return [
            column[rows]
            if isinstance(column, np.ndarray)
            else [column[row] for row in rows.tolist()]
            for column, rows in zip(columns, self.rows.T, strict=True)
        ]


def aligned(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Return each of our quaternions or its negative, whichever is nearer to theirs."""
    with np.errstate(all='ignore'):
        return np.where((ours * theirs).sum(axis=0) < 0, -ours, ours)


def _groups(keys: Iterable[Hashable]) -> dict[Any, np.ndarray]:
    groups = collections.defaultdict(list)
    for index, key in enumerate(keys):
        groups[key].append(index)
    return {key: np.array(indices) for key, indices in groups.items()}


def _type_of(field: Field) -> tuple[bool, bool, bool]:
    return isinstance(field.type, Schema), field.dtype is None, field.length is None


class FieldComparer:
    """Adds to a source what differs between pairs of its values."""

    def __init__(self, source: ComparedSource, rules: Rules) -> None:
        self.source = source
        self._rules = rules

    def messages(
        self, pairs: Pairs, topics: Sequence[Topic], sides: Sequence[LeafColumns]
    ) -> None:
        """Compare messages, except for the data of images and clouds."""
        schemas = [topic.schema for topic in topics]
        self._message(pairs, schemas, sides, (), 'data' if topics[0].is_bulky else '')

    def _message(
        self,
        pairs: Pairs,
        schemas: Sequence[Schema],
        sides: Sequence[LeafColumns],
        path: FieldPath,
        skip: str = '',
    ) -> None:
        kind = schemas[0].name
        fields = [{field.name: field for field in schema.fields} for schema in schemas]
        if kind in (TIME, DURATION) and all({'sec', 'nanosec'} == set(side) for side in fields):
            ns = [
                side[(*path, 'sec')].astype(np.int64) * 10**9 + side[(*path, 'nanosec')]
                for side in sides
            ]
            ours, theirs = pairs.items(ns)
            self.numbers(
                pairs,
                ours,
                theirs,
                ValueKind.TIME if kind == TIME else ValueKind.NUMBER,
                in_ns=True,
            )
            return
        if kind == _QUATERNION and all(set(side) == set('xyzw') for side in fields):
            parts = np.array([pairs.items([side[(*path, n)] for side in sides]) for n in 'xyzw'])
            theirs = parts[:, 1]
            ours = aligned(parts[:, 0], theirs)
            for index, name in enumerate('xyzw'):
                self.numbers(pairs.inside(name), ours[index], theirs[index])
            return
        if all(name_field(schema, JOINT_NAMES) for schema in schemas):
            skip = JOINT_NAMES[kind]
            names = pairs.items([side[(*path, skip)] for side in sides])
            joints = list(zip(*(map(tuple, side) for side in names), strict=True))
            is_compared = self._rules.includes(f'{pairs.field}.{skip}', f'{pairs.path}.{skip}')
            pairs = replace(pairs, joints=joints, are_joint_names_compared=is_compared)
            for both, picks in _groups(pairs.joints).items():
                self._names(pairs.inside(skip).take(picks), *both)
        for name, field in fields[0].items():
            other = fields[1].get(name)
            if name != skip and other and _type_of(field) == _type_of(other):
                self._field(pairs.inside(name), (field, other), sides, (*path, name))

    def _field(
        self, pairs: Pairs, fields: Sequence[Field], sides: Sequence[LeafColumns], path: FieldPath
    ) -> None:
        field = fields[0]
        schemas = [each.type for each in fields if isinstance(each.type, Schema)]
        if schemas and field.length is None:
            self._message(pairs, schemas, sides, path)
            return
        columns = [side[path] for side in sides]
        kind = ValueKind.EXACT if field.dtype == 'bool' else ValueKind.NUMBER
        if schemas:
            self._elements(pairs, schemas, columns)
        elif not self._rules.includes(pairs.field, pairs.path):
            return
        elif field.dtype is None:
            ours, theirs = pairs.items(columns)
            if field.length is not None:
                ours = list(map(list, ours))
                theirs = list(map(list, theirs))
            self.texts(pairs, ours, theirs)
        elif field.length is None:
            ours, theirs = pairs.items(columns)
            self.numbers(pairs, ours, theirs, kind)
        else:
            self._sequences(pairs, columns, kind)

    def numbers(
        self,
        pairs: Pairs,
        ours: np.ndarray,
        theirs: np.ndarray,
        kind: ValueKind = ValueKind.NUMBER,
        in_ns: bool = False,
    ) -> None:
        """Compare arrays of one shape, whose first axis is that of the pairs.

        Parameters
        ----------
        kind
            Chooses the tolerance.
        in_ns
            Whether they are nanoseconds. Tolerances and results are then in seconds.
        """

        def locate(row: int, column: int) -> Steps:
            index = np.unravel_index(column, ours.shape[1:]) if ours.ndim > 1 else ()
            return (*pairs.locate(row), *map(int, index))

        if ours.size and self._rules.includes(pairs.field, pairs.path):
            flat = [side.reshape(len(side), -1) for side in (ours, theirs)]
            tolerance = self._rules.tolerance(kind, pairs.field, pairs.path)
            difference = self.source[pairs.field]
            difference.add_numbers(flat[0], flat[1], tolerance, pairs.times, locate, in_ns)

    def texts(self, pairs: Pairs, ours: list[Any], theirs: list[Any]) -> None:
        """Compare values to which no tolerance applies."""
        if ours != theirs:
            picks = np.flatnonzero([a != b for a, b in zip(ours, theirs, strict=True)])
            first = picks[pairs.times[picks, 0].argmin()]
            self.unequal(pairs.take(picks), quoted(ours[first], theirs[first]))

    def unequal(self, pairs: Pairs, values: tuple[str, str], parts: Sequence[str] = ()) -> None:
        """Count pairs as unequal, of which the earliest has these values.

        They also count if only one of their `parts`, such as ``.pose.position.x``, is compared.
        """
        field = pairs.field
        path = pairs.path
        if any(self._rules.includes(field + part, path + part) for part in ('', *parts)):
            difference = self.source[pairs.field]
            first = int(pairs.times[:, 0].argmin())
            difference.unequal += len(pairs.times)
            difference.note(pairs.times[first], pairs.locate(first), values)

    def _lengths(self, pairs: Pairs, ours: Any, theirs: Any, parts: Sequence[str] = ()) -> None:
        if ours != theirs:
            self.unequal(pairs, (f'of length {ours}', f'of length {theirs}'), parts)

    def _names(self, pairs: Pairs, ours: Names, theirs: Names, parts: Sequence[str] = ()) -> None:
        our_names = distinct(ours).keys()
        for name in sorted(our_names ^ distinct(theirs).keys()):
            values = ('present', 'absent') if name in our_names else ('absent', 'present')
            self.unequal(pairs.at(name), values, parts)

    def _sequences(self, pairs: Pairs, columns: Sequence[Any], kind: ValueKind) -> None:
        ours, theirs = pairs.items(columns)
        joints = pairs.joints or [((), ())] * len(ours)
        pairs = replace(pairs, joints=())
        lengths = (
            [side.shape[1]] * len(side) if isinstance(side, np.ndarray) else map(len, side)
            for side in (ours, theirs)
        )
        for (names, *sizes), picks in _groups(zip(joints, *lengths, strict=True)).items():
            group = pairs.take(picks)
            a, b = (
                side[picks] if isinstance(side, np.ndarray) else np.array([side[p] for p in picks])
                for side in (ours, theirs)
            )
            if sizes == list(map(len, names)):
                if not pairs.are_joint_names_compared:
                    self._names(group, *names)
                places = distinct(names[1])
                for name, place in distinct(names[0]).items():
                    if name in places:
                        self.numbers(group.at(name), a[:, place], b[:, places[name]], kind)
                continue
            self._lengths(group, *sizes)
            shared = min(sizes)
            if names[0][:shared] != names[1][:shared]:
                self.unequal(group, (f'of {names[0][:shared]}', f'of {names[1][:shared]}'))
            self.numbers(group, a[:, :shared], b[:, :shared], kind)

    def _elements(
        self, pairs: Pairs, schemas: Sequence[Schema], both: Sequence[JoinedElements]
    ) -> None:
        sides = [side.rows for side in both]
        parts = [part for part, _ in fields_of(schemas[0], '')]
        starts = np.column_stack(pairs.items([side.starts for side in both]))
        if all(name_field(schema, ELEMENT_NAMES) for schema in schemas):
            key = ELEMENT_NAMES[schemas[0].name]
            names = pairs.items([side.names(key) for side in both])
            for (ours, theirs), picks in _groups(zip(*names, strict=True)).items():
                group = pairs.take(picks)
                places = distinct(theirs)
                self._names(group, ours, theirs, parts)
                for name, place in distinct(ours).items():
                    if name in places:
                        rows = starts[picks] + (place, places[name])
                        self._message(replace(group.at(name), rows=rows), schemas, sides, (), key)
            return
        counts = np.column_stack(pairs.items([side.counts for side in both]))
        uneven = np.flatnonzero(counts[:, 0] != counts[:, 1])
        for (count, other), picks in _groups(map(tuple, counts[uneven].tolist())).items():
            self._lengths(pairs.take(uneven[picks]), count, other, parts)
        shared = counts.min(axis=1)
        owners = np.repeat(np.arange(len(shared)), shared)
        if len(owners):
            indices = np.arange(len(owners)) - (np.cumsum(shared) - shared)[owners]
            inner = replace(pairs.take(owners).at(indices), rows=starts[owners] + indices[:, None])
            self._message(inner, schemas, sides, ())

    def data(self, pair: Pairs, topics: Sequence[Topic], payloads: Sequence[bytes]) -> None:
        """Compare the pixels or points of one pair of messages."""
        values = [decode(data, topic.schema) for data, topic in zip(payloads, topics, strict=True)]
        # The same bytes are other pixels in another layout, which may not be compared itself.
        unseen = (name for name in values[0] if not self._rules.includes(f'{pair.field}.{name}'))
        names = {'data', *unseen} - {'header'}
        if all(np.array_equal(*(side.get(name, ()) for side in values)) for name in names):
            return
        pair = pair.inside('data')
        read = message_pixels if topics[0].is_image else cloud_to_array
        ours = values[0]['data']
        theirs = values[1]['data']
        kind = ValueKind.EXACT
        # Video, and what is no valid image or cloud, is compared as bytes.
        with contextlib.suppress(FormatError):
            if not topics[0].is_video:
                ours, theirs = map(read, values)
                kind = ValueKind.PIXEL
        self.arrays(pair, ours, theirs, kind)

    def arrays(self, pair: Pairs, ours: np.ndarray, theirs: np.ndarray, kind: ValueKind) -> None:
        """Compare two images, or two clouds by the fields of their points."""
        if ours.shape != theirs.shape:
            self.unequal(pair, (f'of shape {ours.shape}', f'of shape {theirs.shape}'))
        elif ours.dtype.names is None or theirs.dtype.names is None:
            self.numbers(pair, ours[None], theirs[None], kind)
        else:
            self._names(pair, ours.dtype.names, theirs.dtype.names)
            for name in (name for name in ours.dtype.names if name in theirs.dtype.names):
                a = ours[name][None]
                b = theirs[name][None]
                kind = ValueKind.NUMBER
                if name in _PACKED_COLOURS and a.itemsize == b.itemsize == 4:
                    a = a.view('u4')
                    b = b.view('u4')
                    kind = ValueKind.EXACT
                self.numbers(pair.at(name), a, b, kind)
