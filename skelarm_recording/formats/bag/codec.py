"""From the messages of ROS 1 to CDR, through rosbags."""

from __future__ import annotations

import functools
import struct

from skelarm_recording.errors import FormatError
from skelarm_recording.extras import require
from skelarm_recording.messages.cdr import encode
from skelarm_recording.messages.schema import VARIABLE, Field, Schema
from skelarm_recording.messages.topics import Topic

_FILLER = Field('structure_needs_at_least_one_member', 'uint8')


class Codec:
    """The converter of one type.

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
        nodes, fields = self._nodes, []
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
def codec_of(topic: Topic) -> Codec:
    """Return the converter of a topic."""
    return Codec(topic.schema)
