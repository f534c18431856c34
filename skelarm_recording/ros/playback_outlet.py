"""The playback node's publishers, which lose nothing on the way to a reliable subscriber."""

from __future__ import annotations

import contextlib
import struct
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rclpy.duration import Duration
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, HistoryPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import serialize_message

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.messages.schema import parse_schema
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import JOINT_STATE, TF_MESSAGE, MessageLog, Topic
from skelarm_recording.messages.values import NS_PER_S, Values
from skelarm_recording.replay.joint_cdr import LITTLE_ENDIAN_CDR, encode_joint_state
from skelarm_recording.replay.schedule import CLOCK_TOPIC, CLOCK_TYPE
from skelarm_recording.replay.settings import PlaybackSettings
from skelarm_recording.ros.message_types import (
    definition_of,
    fill_message,
    layout,
    message_class,
)

#: The most that a topic may have sent and not had acknowledged.
MAX_UNACKED_BYTES = 16 << 20
#: DDS itself holds back a keep-all writer at 5,000 messages, which bounds those this small.
_SMALL_BYTES = MAX_UNACKED_BYTES // 5000
_MAX_DEPTH = 1000
_NO_WAIT = Duration()
_CLOCK = struct.Struct('<4siI')


@dataclass
class _Line:
    """A publisher, and what it has sent since it was last seen to be acknowledged."""

    publisher: Publisher
    depth: int
    unacked: int = 0
    unacked_bytes: int = 0


class RosOutlet:
    """Publishes serialised messages.

    Attributes
    ----------
    topics : dict
        Those that can be played. The rest were each named in a warning.
    """

    def __init__(
        self, node: Node, log: MessageLog, topics: Mapping[str, Topic], settings: PlaybackSettings
    ) -> None:
        self.topics: dict[str, Topic] = {}
        self._node = node
        self._lines: dict[str, _Line] = {}
        self._plain_joints: set[str] = set()
        self._scratch = threading.local()
        self._clock: Publisher | None = None
        if settings.sends_clock:
            qos = _qos(_MAX_DEPTH, **settings.qos_of(CLOCK_TOPIC))
            self._clock = node.create_publisher(message_class(CLOCK_TYPE), CLOCK_TOPIC, qos)
        for name, topic in topics.items():
            try:
                self._open(topic, log, {'latched': topic.latched, **settings.qos_of(name)})
            except (FormatError, ParameterError, InvalidTopicNameException) as error:
                node.get_logger().warning(f'skipping {name}: {error}')

    @property
    def publishers(self) -> dict[str, Publisher]:
        """By recorded name, with the clock."""
        lines = {name: line.publisher for name, line in self._lines.items()}
        return lines if self._clock is None else {**lines, CLOCK_TOPIC: self._clock}

    def encode(self, topic: str, values: Values) -> bytes:
        """Serialise a message."""
        if topic in self._plain_joints:
            with contextlib.suppress(struct.error):  # The general way says what does not fit.
                return encode_joint_state(values)
        # Making a message costs more than filling it, so each thread keeps one per topic.
        messages: dict[str, Any] = vars(self._scratch)
        if topic not in messages:
            messages[topic] = message_class(self.topics[topic].type)()
        return serialize_message(fill_message(messages[topic], values))

    def has_room(self, topic: str) -> bool:
        """Return whether another message would overwrite none, and stay within the byte limit."""
        line = self._lines[topic]
        if line.unacked and line.publisher.wait_for_all_acked(_NO_WAIT):
            line.unacked = line.unacked_bytes = 0
        return line.unacked_bytes < MAX_UNACKED_BYTES and not 0 < line.depth <= line.unacked

    def send(self, topic: str, payload: bytes) -> bool:
        """Publish a message; False if the writer's history stayed full."""
        line = self._lines[topic]
        try:
            line.publisher.publish(payload)
        except RuntimeError:
            if line.publisher.wait_for_all_acked(_NO_WAIT):
                line.publisher.publish(payload)  # With room now, a second failure is real.
            else:
                return False
        if line.depth or len(payload) > _SMALL_BYTES:
            line.unacked += 1
            line.unacked_bytes += len(payload)
        return True

    def send_clock(self, clock_ns: int) -> None:
        """Publish the clock."""
        if self._clock is not None:
            self._clock.publish(_CLOCK.pack(LITTLE_ENDIAN_CDR, *divmod(clock_ns, NS_PER_S)))

    def unacknowledged(self) -> list[str]:
        """Return the topics that a reliable subscriber has yet to get all of."""
        publishers = self.publishers.values()
        return [item.topic_name for item in publishers if not item.wait_for_all_acked(_NO_WAIT)]

    def _open(self, topic: Topic, log: MessageLog, policies: dict[str, bool]) -> None:
        kind = message_class(topic.type)
        installed = layout(parse_schema(topic.type, definition_of(topic.type)))
        if layout(topic.schema) != installed:
            self._node.get_logger().warning(
                f'{topic.type} has changed since {topic.name} was recorded: fields go by name'
            )
        elif installed == layout(standard_topic(topic.name, JOINT_STATE).schema):
            self._plain_joints.add(topic.name)
        depth = _latched_depth(topic, log) if policies['latched'] else 0
        publisher = self._node.create_publisher(kind, topic.name, _qos(depth, **policies))
        self._lines[topic.name] = _Line(publisher, depth)
        self.topics[topic.name] = topic


def _qos(depth: int, reliable: bool = True, latched: bool = False) -> QoSProfile:
    """Reliable unless overridden, since that suits every subscriber. Depth 0 keeps all."""
    return QoSProfile(
        history=HistoryPolicy.KEEP_LAST if depth else HistoryPolicy.KEEP_ALL,
        depth=depth,
        reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )


def _latched_depth(topic: Topic, log: MessageLog) -> int:
    """Keep every static transform, and of others a second's worth, so that acks can trail."""
    count = log.count(topic.name)
    if topic.type != TF_MESSAGE:
        first_ns, last_ns = log.span_ns() or (0, 0)
        count = count * NS_PER_S // max(last_ns - first_ns, NS_PER_S)
    return min(max(count, 1), _MAX_DEPTH)
