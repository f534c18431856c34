"""Between serialised messages and values, through rosbags."""

from __future__ import annotations

import functools
import keyword
import operator
import struct
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.extras import require
from skelarm_recording.messages.schema import VARIABLE, Field, Schema
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import Values, to_values

_FILLER = Field('structure_needs_at_least_one_member', 'uint8')


class Codec:
    """The serialiser of one type.

    Each type has a type store of its own, as two topics may disagree about a type that both use.
    """

    def __init__(self, schema: Schema) -> None:
        typesys = require('rosbags.typesys', 'bag', 'Reading or writing a bag')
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
        for name, (_, fields) in self._described.items():
            for word in filter(keyword.iskeyword, (field[0] for field in fields)):
                # rosbags calls a field `from` `from_`.
                setattr(self._store.types[name], word, property(operator.attrgetter(f'{word}_')))

    def _describe(self, schema: Schema) -> None:
        nodes, fields = self._nodes, []
        for field in schema.fields or [_FILLER]:
            node: tuple
            if isinstance(field.type, Schema):
                if field.type.name not in self._described:
                    self._describe(field.type)
                node = nodes.NAME, field.type.name
            elif field.type == 'wstring':
                raise FormatError(f'{schema.name} has a wstring, whose bytes differ by middleware')
            else:
                node = nodes.BASE, (field.dtype or 'string', 0)
            if field.length == VARIABLE:
                node = nodes.SEQUENCE, (node, 0)
            elif field.length is not None:
                node = nodes.ARRAY, (node, field.length)
            fields.append((field.name, node))
        self._described[schema.name] = [], fields

    def decode(self, data: bytes) -> Values:
        """Read CDR."""
        try:
            return to_values(self._store.deserialize_cdr(data, self._schema.name), self._schema)
        except self._faults as error:
            raise FormatError(f'a message does not fit {self._schema.name} ({error})') from error

    def encode(self, values: Values) -> bytes:
        """Write little-endian CDR."""
        message = self._message(values, self._schema)
        try:
            return bytes(self._store.serialize_cdr(message, self._schema.name, little_endian=True))
        except self._faults as error:
            raise FormatError(f'a message does not fit {self._schema.name} ({error})') from error

    def from_ros1(self, data: bytes) -> bytes:
        """Turn a ROS 1 message into CDR."""
        if not self._schema.fields:
            return self.encode({})
        try:
            return bytes(self._store.ros1_to_cdr(data, self._schema.name))
        except self._faults as error:
            raise FormatError(f'a message does not fit {self._schema.name} ({error})') from error

    def _message(self, values: Values, schema: Schema) -> Any:
        members = []
        for field in schema.fields:
            value = values[field.name]
            if isinstance(field.type, Schema):
                if field.length is None:
                    value = self._message(value, field.type)
                else:
                    value = [self._message(item, field.type) for item in value]
            elif field.length is not None and field.dtype:
                value = np.ascontiguousarray(value, field.dtype)
            members.append(value)
        return self._store.types[schema.name](*members or [0])


@functools.lru_cache(maxsize=512)
def codec_of(topic: Topic) -> Codec:
    """Return the serialiser of a topic."""
    return Codec(topic.schema)


def decode(topic: Topic, data: bytes) -> Values:
    """Read a topic's CDR message."""
    return codec_of(topic).decode(data)
