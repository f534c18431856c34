"""From the messages of ROS 1 to those of ROS 2: to CDR through rosbags, then field by field."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.extras import require
from skelarm_recording.formats.bag.reading.definitions import FILLER_NAME, ros1_definition
from skelarm_recording.formats.bag.storage.base import Connection
from skelarm_recording.messages.cdr import decode, encode
from skelarm_recording.messages.schema import VARIABLE, Field, Schema
from skelarm_recording.messages.topics import Topic

_FILLER = Field(FILLER_NAME, 'uint8')
_LOG = 'rosgraph_msgs/msg/Log'
_LOG_LEVELS = {1: 10, 2: 20, 4: 30, 8: 40, 16: 50}
#: By ROS 1 type, the nested message whose fields ROS 2 has one level up.
_FLATTENED = {_LOG: 'header', 'std_msgs/msg/Time': 'data', 'std_msgs/msg/Duration': 'data'}
#: New fields for which zero would be a reading.
_UNMEASURED = {('sensor_msgs/msg/BatteryState', 'temperature'): math.nan}

_Convert = Callable[[Any], Any]


class _CdrSerialiser:
    """From ROS 1's serialisation to CDR, with the same fields.

    Each type has a type store of its own, as two topics may disagree about a type that both use.
    """

    def __init__(self, schema: Schema) -> None:
        typesys = require('rosbags.typesys', 'bag', 'Reading a ROS 1 bag')
        self._nodes = require('rosbags.interfaces', 'bag', 'Reading a bag').Nodetype
        serde = require('rosbags.serde', 'bag', 'Reading a bag')
        self._faults = (serde.SerdeError, struct.error, AssertionError, IndexError, ValueError)
        self._schema = schema
        self._store = typesys.get_typestore(typesys.Stores.EMPTY)
        self._described: dict[str, tuple[list, list]] = {}
        self._describe(schema)
        try:
            self._store.register(self._described)
            self._store.get_msgdef(schema.name)
        except (typesys.TypesysError, SyntaxError, *self._faults) as error:
            raise FormatError(f'{schema.name} cannot be serialised ({error})') from error

    def _describe(self, schema: Schema) -> None:
        nodes = self._nodes
        fields = []
        for field in schema.fields or [_FILLER]:
            node: tuple
            if isinstance(field.type, Schema):
                if field.type.name not in self._described:
                    self._describe(field.type)
                node = nodes.NAME, field.type.name
            else:
                node = nodes.BASE, (field.dtype or 'string', 0)
            if field.length == VARIABLE:
                node = nodes.SEQUENCE, (node, 0)
            elif field.length is not None:
                node = nodes.ARRAY, (node, field.length)
            fields.append((field.name, node))
        self._described[schema.name] = [], fields

    def from_ros1(self, data: bytes) -> bytes:
        """Turn a ROS 1 message into CDR."""
        if not self._schema.fields:
            return encode({}, self._schema)
        try:
            return bytes(self._store.ros1_to_cdr(data, self._schema.name))
        except self._faults as error:
            raise FormatError(f'a message does not fit {self._schema.name} ({error})') from error


@functools.lru_cache(maxsize=512)
def _serialiser_of(topic: Topic) -> _CdrSerialiser:
    """Return the serialiser of a topic whose fields are those of its ROS 1 messages."""
    return _CdrSerialiser(topic.schema)


class Ros1Converter:
    """Turns the ROS 1 messages of one connection into those of its topic.

    Attributes
    ----------
    notes
        A sentence that names the fields left out, if there are any.
    """

    def __init__(self, connection: Connection, topic: Topic) -> None:
        source = Topic('', connection.type, ros1_definition(connection))
        self._serialiser = _serialiser_of(source)
        self._old = source.schema
        self._new = topic.schema
        self._dropped: list[str] = []
        self._convert: _Convert | None = None
        if self._old.wire_form != self._new.wire_form:
            self._convert = self._message(self._old, self._new, '')
        names = ', '.join(self._dropped)
        note = f'{topic.name}: {topic.type} has no place for these ROS 1 fields: {names}'
        self.notes = [note] if names else []

    def from_ros1(self, data: bytes) -> bytes:
        """Turn a ROS 1 message into CDR. FormatError if it is malformed."""
        data = self._serialiser.from_ros1(data)
        if self._convert is None:
            return data
        return encode(self._convert(decode(data, self._old)), self._new)

    def _message(self, old: Schema, new: Schema, path: str) -> _Convert:
        """Return a function from the values of `old` to those of `new`."""
        flattened = _FLATTENED.get(old.name, '') if old.name != new.name else ''
        targets = {field.name: field for field in new.fields}
        carried: dict[str, _Convert] = {}
        sources = [('', field) for field in old.fields if field.name != flattened]
        for field in old.fields:
            if field.name == flattened and isinstance(field.type, Schema):
                sources += [(flattened, inner) for inner in field.type.fields]
        for parent, field in sources:
            place = path + (f'{parent}.' if parent else '') + field.name
            target = targets.get(field.name)
            if (old.name, field.name) == (_LOG, 'level') and flattened:
                carried['level'] = lambda log: _LOG_LEVELS.get(log['level'], 0)
            elif target and (convert := self._field(field, target, place)):
                carried[field.name] = functools.partial(_picked, parent, field.name, convert)
            else:
                self._dropped.append(place)
        defaults = {name: _default(new, targets[name]) for name in targets.keys() - carried.keys()}
        return lambda values: defaults | {name: get(values) for name, get in carried.items()}

    def _field(self, old: Field, new: Field, place: str) -> _Convert | None:
        """Return a function from one field's value to another's, or None if it cannot hold it."""
        if old.length != new.length and (old.length is None or new.length != VARIABLE):
            return None
        if isinstance(old.type, Schema) and isinstance(new.type, Schema):
            if old.type.wire_form == new.type.wire_form:
                return _unchanged
            convert = self._message(old.type, new.type, f'{place}.')
            return convert if old.length is None else lambda items: [*map(convert, items)]
        if (old.type, new.type) == ('int8', 'byte'):
            return lambda value: np.asarray(value).astype(np.uint8)[()]
        fits = np.can_cast(old.dtype, new.dtype) if old.dtype and new.dtype else False
        return _unchanged if fits or old.type == new.type else None


def _unchanged(value: Any) -> Any:
    return value


def _picked(parent: str, name: str, convert: _Convert, values: dict[str, Any]) -> Any:
    return convert((values[parent] if parent else values)[name])


def _default(owner: Schema, field: Field) -> Any:
    if field.length == VARIABLE:
        return []
    value: Any = _UNMEASURED.get((owner.name, field.name), 0) if field.dtype else ''
    if isinstance(field.type, Schema):
        value = {inner.name: _default(field.type, inner) for inner in field.type.fields}
    return value if field.length is None else [value] * field.length
