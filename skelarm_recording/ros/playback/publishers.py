"""The playback node's publishers, which lose nothing on the way to a reliable subscriber."""

from __future__ import annotations

import dataclasses
import struct
from collections.abc import Mapping

from rclpy.duration import Duration
from rclpy.exceptions import NameValidationException
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from rclpy.serialization import serialize_message

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.formats.bag.qos import DURATIONS, TRANSIENT_LOCAL, QosProfile
from skelarm_recording.formats.bag.qos_file import read_qos_file
from skelarm_recording.messages.cdr import LITTLE_ENDIAN_CDR, decode, encode
from skelarm_recording.messages.topics import Message, MessageLog, Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.playback.offered_qos import offered_profile
from skelarm_recording.playback.requests import service_of
from skelarm_recording.playback.schedule import CLOCK_TOPIC, CLOCK_TYPE
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.playback.state import latched_depth
from skelarm_recording.ros.message_types import definition_of, layout, message_class, to_message
from skelarm_recording.ros.playback.callers import Caller
from skelarm_recording.ros.playback.raw_publisher import RawPublisher
from skelarm_recording.ros.runtime import ros_cause

#: The most that a topic may have sent and not had acknowledged.
MAX_UNACKED_BYTES = 16 << 20
#: Fast DDS itself holds back a keep-all writer at 5,000 messages, which bounds those this small.
_SMALL_BYTES = MAX_UNACKED_BYTES // 5000
_MAX_DEPTH = 1000
_NO_WAIT = Duration()
_CLOCK = struct.Struct('<4siI')


class _TrackedPublisher(RawPublisher):
    """A publisher that counts the messages and bytes that may be unacknowledged."""

    def __init__(self, publisher: Publisher, depth: int) -> None:
        super().__init__(publisher)
        self.depth = depth
        self.unacked = 0
        self.unacked_bytes = 0

    def is_below(self, share: float) -> bool:
        """Return whether less than a share of its history and of the byte limit is in use."""
        return self.unacked_bytes < MAX_UNACKED_BYTES * share and (
            not self.depth or self.unacked < self.depth * share
        )


class RosPublishers:
    """Publishes serialised messages.

    Attributes
    ----------
    topics : dict
        The topics that can be played, with their installed definitions, which the payloads follow.
        Each skipped topic is named in a warning.
    callers : dict
        For those topics whose events are played as requests, the service's client.
    """

    def __init__(
        self, node: Node, log: MessageLog, topics: Mapping[str, Topic], settings: PlaybackSettings
    ) -> None:
        self.topics: dict[str, Topic] = {}
        self.callers: dict[str, Caller] = {}
        self._node = node
        self._tracked: dict[str, _TrackedPublisher] = {}
        self._changed_types: set[str] = set()
        self._settings = settings
        self._overrides = read_qos_file(settings.qos_file) if settings.qos_file else {}
        for name in self._overrides.keys() - {*log.topics, CLOCK_TOPIC}:
            node.get_logger().warning(f'{settings.qos_file} names {name}, which was not recorded')
        self._clock: RawPublisher | None = None
        if settings.sends_clock:
            clock = Topic(CLOCK_TOPIC, CLOCK_TYPE)
            profile = self._profile(clock, _MAX_DEPTH)
            self._clock_is_latched = profile.durability == TRANSIENT_LOCAL
            self._clock = RawPublisher(self._create_publisher(clock, profile))
        for name, topic in topics.items():
            try:
                if settings.service_requests and service_of(topic):
                    self.callers[name] = Caller(node, topic)
                    self.topics[name] = topic
                else:
                    self._advertise(topic, log)
            except (FormatError, ParameterError, NameValidationException) as error:
                node.get_logger().warning(f'skipping {name}: {error}')

    @property
    def publishers(self) -> dict[str, Publisher]:
        """The rclpy publishers by recorded topic name, ``/clock`` included."""
        found = {name: tracked.publisher for name, tracked in self._tracked.items()}
        return found if self._clock is None else {**found, CLOCK_TOPIC: self._clock.publisher}

    def encode(self, message: Message) -> bytes:
        """Return the bytes to send: the recorded ones, unless the type has changed since."""
        if message.topic not in self._changed_types:
            return message.data
        kind = message_class(self.topics[message.topic].type)
        return serialize_message(to_message(message.values, kind))

    def send(self, topic: str, payload: bytes) -> bool:
        """Publish a message; False if subscribers must first take more of what was sent.

        Raises
        ------
        FormatError
            If the middleware refuses the message.
        """
        if topic in self.callers:
            self.callers[topic].call(payload)
            return True
        tracked = self._tracked[topic]
        # Checking for acks sends a heartbeat to every subscriber, so check only when half full.
        if tracked.unacked and not tracked.is_below(0.5):
            if tracked.publisher.wait_for_all_acked(_NO_WAIT):
                tracked.unacked = 0
                tracked.unacked_bytes = 0
            elif not tracked.is_below(1):
                return False
        if not tracked.publish(payload):
            if not tracked.publisher.wait_for_all_acked(_NO_WAIT):
                return False
            # There is room now. Fast DDS also refuses spare bytes after a type of fixed size.
            schema = self.topics[topic].schema
            if not (
                tracked.publish(payload)
                or tracked.publish(encode(decode(payload, schema), schema))
            ):
                raise FormatError('the middleware refuses it')
        if tracked.depth or len(payload) > _SMALL_BYTES:
            tracked.unacked += 1
            tracked.unacked_bytes += len(payload)
        return True

    def send_clock(self, clock_ns: int) -> bool:
        """Publish the clock if it can be received, and return whether it can."""
        if self._clock is None or not (self._clock_is_latched or self._clock.subscription_count()):
            return False
        self._clock.publish(_CLOCK.pack(LITTLE_ENDIAN_CDR, *divmod(clock_ns, NS_PER_S)))
        return True

    def unacknowledged(self) -> list[str]:
        """Return the topics with messages that a reliable subscriber has not acknowledged."""
        publishers = self.publishers.values()
        return [item.topic_name for item in publishers if not item.wait_for_all_acked(_NO_WAIT)]

    def unanswered(self) -> list[str]:
        """Return the services that have yet to reply to a request."""
        return [caller.name for caller in self.callers.values() if caller.is_waiting()]

    def _advertise(self, topic: Topic, log: MessageLog) -> None:
        installed = dataclasses.replace(topic, definition=definition_of(topic.type))
        if topic.definition and layout(topic.schema) != layout(installed.schema):
            self._changed_types.add(topic.name)
            self._node.get_logger().warning(
                f'{topic.type} has changed since {topic.name} was recorded: fields go by name'
            )
        profile = self._profile(topic)
        if profile.durability == TRANSIENT_LOCAL:
            profile = self._profile(topic, min(latched_depth(log, topic), _MAX_DEPTH))
        publisher = self._create_publisher(topic, profile)
        self._tracked[topic.name] = _TrackedPublisher(publisher, profile.depth)
        self.topics[topic.name] = installed

    def _profile(self, topic: Topic, depth: int = 0) -> QosProfile:
        return offered_profile(topic, self._settings, self._overrides.get(topic.name, {}), depth)

    def _create_publisher(self, topic: Topic, profile: QosProfile) -> Publisher:
        policies = profile._asdict()
        for name in DURATIONS:
            seconds, nanoseconds = policies[name]
            policies[name] = Duration(nanoseconds=seconds * NS_PER_S + nanoseconds)
        kind = message_class(topic.type)
        try:
            return self._node.create_publisher(kind, topic.name, QoSProfile(**policies))
        except (RuntimeError, ValueError) as error:
            raise ParameterError(f'ROS refuses its QoS ({ros_cause(error)})') from error
