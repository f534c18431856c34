"""A sender: one topic's messages at one rate, serialised beforehand."""

from __future__ import annotations

import functools
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from skelarm_recording.messages.cdr import encode
from skelarm_recording.messages.layout import Layout
from skelarm_recording.messages.schema import Schema
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import NS_PER_S, Values, default_values

#: Stands for a float64 that `from_template` fills in.
BLANK = -1.2345678912345e300
_STAMP = struct.Struct('<iI')
_defaults = functools.cache(default_values)


@dataclass(frozen=True)
class Sender:
    """Sends its payloads in turn, `rate` a second. `make_payloads` is called on first use."""

    topic: Topic
    rate: int
    make_payloads: Callable[[Topic, int], Iterable[bytes]]

    @functools.cached_property
    def _pieces(self) -> list[list[bytes]]:
        """Each payload, cut at the stamps, which must lie where those of the first do."""
        # DDS may pad to four bytes, and what is received must equal what was sent.
        padded = [p + bytes(-len(p) % 4) for p in self.make_payloads(self.topic, self.rate)]
        stamps = Layout(padded[0], self.topic.schema).stamps
        spans = list(zip([0, *(at + _STAMP.size for at in stamps)], [*stamps, None], strict=True))
        return [[payload[start:end] for start, end in spans] for payload in padded]

    def payload(self, index: int, stamp_ns: int) -> bytes:
        """Return a message with every stamp in it, nested ones too, set to `stamp_ns`."""
        pieces = self._pieces
        return _STAMP.pack(*divmod(stamp_ns, NS_PER_S)).join(pieces[index % len(pieces)])


def serialise(topic: Topic, frame_id: str = '', **fields: Any) -> bytes:
    """Return a message. Fields that are not given, at any depth, are zero or empty."""
    return encode(
        _complete({'header': {'frame_id': frame_id}, **fields}, topic.schema), topic.schema
    )


def _complete(given: Values, schema: Schema) -> Values:
    values = _defaults(schema) | given
    for field in schema.fields:
        if isinstance(field.type, Schema) and field.name in given:
            value = given[field.name]
            if field.length is None:
                values[field.name] = _complete(value, field.type)
            else:
                values[field.name] = [_complete(item, field.type) for item in value]
    return values


def from_template(template: bytes, numbers: Iterable[np.ndarray]) -> Iterator[bytes]:
    """Yield the template with its blanks set to each array's numbers, in wire order."""
    blanks = re.finditer(re.escape(struct.pack('<d', BLANK)), template)
    places = np.add.outer([blank.start() for blank in blanks], np.arange(8)).ravel()
    payload = np.frombuffer(template, np.uint8).copy()
    for row in numbers:
        payload[places] = np.frombuffer(row.astype('<f8').tobytes(), np.uint8)
        yield payload.tobytes()
