"""A topic as the sampler sees it: how it is treated, and how its messages are read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import IMAGE, JOINT_STATE, Topic
from skelarm_recording.messages.values import NS_PER_S, Values, header_stamp_ns
from skelarm_recording.recorder import cdr

#: A message as it came: serialised, or already as values.
Payload = bytes | Values
Decode = Callable[[Topic, bytes], Values]

#: Topics that describe the robot, in any namespace. They are recorded unless excluded.
STATIC_TOPICS = ('*/robot_description', '*/tf_static')


class Source:
    """One topic.

    Attributes
    ----------
    is_joints
        Whether it merges into ``q``, ``dq`` and ``tau``, and is kept only where sampled.
    is_bulky
        Whether it is the first to be dropped under overload.
    """

    def __init__(self, topic: Topic, decode: Decode | None, merges: bool) -> None:
        self.topic, self.name = topic, topic.name
        self.stamped = topic.schema.stamped
        self.is_joints = merges and self._is_standard(JOINT_STATE)
        self.is_bulky = topic.is_bulky
        self._decode = decode
        self._joints = cdr.JointStateReader()
        self._quick: Callable[[bytes], Values | None] | None = None
        if self._is_standard(JOINT_STATE):
            self._quick = self._joints.read
        elif self._is_standard(IMAGE):
            self._quick = cdr.read_image

    def _is_standard(self, type_name: str) -> bool:
        """Return whether the topic has this type, and the type its usual fields."""

        def fields(topic: Topic) -> list[Any]:
            return [(path, field.type, field.length) for path, field in topic.schema.leaves]

        if self.topic.type != type_name:
            return False
        return fields(self.topic) == fields(standard_topic(self.name, type_name))

    def read(self, payload: Payload) -> Values:
        """Return a message's values. FormatError if it cannot be deserialised."""
        if isinstance(payload, dict):
            return payload
        quick = self._quick
        if quick and payload.startswith(cdr.LITTLE_ENDIAN) and (values := quick(payload)):
            return values
        assert self._decode is not None
        try:
            return self._decode(self.topic, payload)
        except Exception as error:  # Deserialisers raise all sorts.
            raise FormatError(f'a message cannot be deserialised ({error})') from error

    def stamp_ns(self, payload: Payload) -> int:
        """Return the header stamp of a message that has one."""
        if type(payload) is bytes and payload.startswith(cdr.LITTLE_ENDIAN) and len(payload) > 11:
            sec, nanosec = cdr.read_stamp(payload)
            return sec * NS_PER_S + nanosec
        return header_stamp_ns(self.read(payload))

    def joint_names(self, payload: Payload) -> tuple[str, ...]:
        """Return the names in a joint message."""
        is_quick = type(payload) is bytes and payload.startswith(cdr.LITTLE_ENDIAN)
        if is_quick and (layout := self._joints.layout(payload)):  # type: ignore[arg-type]
            return layout[2]
        return tuple(self.read(payload)['name'])

    def joint_pattern(self, payload: bytes) -> cdr.JointPattern | None:
        """Return the pattern of a joint message, if the quick reader can read it."""
        return self._joints.pattern(payload) if payload.startswith(cdr.LITTLE_ENDIAN) else None


def size_of(payload: Payload) -> int:
    """Return about how much memory a message holds."""
    if isinstance(payload, dict):
        return 1000 + sum(item.nbytes for item in payload.values() if isinstance(item, np.ndarray))
    return 200 + len(payload)
