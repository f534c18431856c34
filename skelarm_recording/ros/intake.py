"""Finding topics, and taking their messages in bulk and still serialised.

An executor's callback costs about ten times what taking a message from a deep queue does. So the
subscriptions are kept from the executor, and their owner drains them some twenty times a second.
"""

from __future__ import annotations

import dataclasses
import heapq
import operator
import time
from collections.abc import Callable
from typing import Protocol

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from rclpy.serialization import deserialize_message

from skelarm_recording.errors import RecordingError
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import NS_PER_S, Values, to_values
from skelarm_recording.recorder import cdr
from skelarm_recording.ros.message_types import definition_of, message_class
from skelarm_recording.ros.runtime import ros_cause
from skelarm_recording.ros.topic_reader import Taken, TopicReader

_CLOCK_TYPE = 'rosgraph_msgs/msg/Clock'
#: A publisher that replaces another leaves the count as it was, so QoS is read again this often.
_RECHECK_SECONDS = 1.0
_WHEN = operator.itemgetter(1)


class Listener(Protocol):
    """Takes clock readings and serialised messages."""

    def advance(self, now_ns: int) -> None:
        """Take a reading of the clock."""

    def offer(self, topic: str, receive_ns: int, payload: bytes) -> None:
        """Take a message."""


class _NotExecuted(ReentrantCallbackGroup):
    """Hides subscriptions from the executor; their events too, which any waiting data wakes."""

    def can_execute(self, entity: object) -> bool:
        return False


class Intake:
    """Subscribes to the published topics that ``wants(name, type)`` accepts.

    Attributes
    ----------
    now_ns
        The node's clock as of the last drain; None until the first ``/clock`` on simulated time.
    known, published
        The type of each topic in the graph, and of each that another node publishes.
    readers
        By topic.
    refused
        By wanted topic: why it cannot be read.
    """

    def __init__(self, node: Node, wants: Callable[[str, str], bool]) -> None:
        self.is_simulated = bool(node.get_parameter('use_sim_time').value)
        self.now_ns: int | None = None if self.is_simulated else time.time_ns()
        self.known: dict[str, str] = {}
        self.published: dict[str, str] = {}
        self.readers: dict[str, TopicReader] = {}
        self.refused: dict[str, str] = {}
        self._node, self._wants, self._group = node, wants, _NotExecuted()
        self._counts: dict[str, int] = {}
        self._checked_at, self._drained_ns = 0.0, time.time_ns()
        self._early: list[Taken] = []
        self._clock: TopicReader | None = None
        if self.is_simulated:
            name = node.resolve_topic_name('/clock')
            # rclpy's own subscription would run a callback for every tick, and skip some.
            for subscription in [s for s in node.subscriptions if s.topic_name == name]:
                node.destroy_subscription(subscription)
            topic = Topic(name, _CLOCK_TYPE, definition_of(_CLOCK_TYPE))
            self._clock = TopicReader(node, topic, self._group, label='')
            self._clock.match({(False, False)}, ())

    def discover(self, recheck: bool = False) -> list[Topic]:
        """Subscribe to what has appeared. Return the topics that are new or whose QoS changed."""
        node, now = self._node, time.monotonic()
        graph = {name: types[0] for name, types in node.get_topic_names_and_types() if types}
        own = {publisher.topic_name for publisher in node.publishers} | {'/rosout'}
        counts = {name: node.count_publishers(name) - (name in own) for name in graph}
        is_due = recheck or now - self._checked_at > _RECHECK_SECONDS
        if counts == self._counts and not is_due:
            return []
        before, self._counts, self._checked_at = self._counts, counts, now
        self.known = graph
        self.published = {name: kind for name, kind in graph.items() if counts[name] > 0}
        changed = []
        for name, kind in self.published.items():
            is_settled = name in self.readers and counts[name] == before.get(name) and not is_due
            if name in self.refused or is_settled:
                continue
            if name in self.readers or self._wants(name, kind):
                try:
                    changed += self._subscribe(name)
                except (RecordingError, RuntimeError) as error:
                    self.refused[name] = ros_cause(error)
        return changed

    def _subscribe(self, name: str) -> list[Topic]:
        publishers = self._node.get_publishers_info_by_topic(name)
        reader, before = self.readers.get(name), None
        if reader:
            before = reader.topic
        elif publishers:
            kind = publishers[0].topic_type
            topic = Topic(name, kind, definition_of(kind))
            assert topic.schema  # Parsing it now refuses a definition that is past the limits.
            reader = TopicReader(self._node, topic, self._group, label=name)
        else:
            return []
        for kind in {info.topic_type for info in publishers} - {reader.topic.type}:
            self.refused[f'{name} as {kind}'] = f'the topic is recorded as {reader.topic.type}'
        publishers = [info for info in publishers if info.topic_type == reader.topic.type]
        offers = {
            (
                info.qos_profile.reliability == ReliabilityPolicy.RELIABLE,
                info.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL,
            )
            for info in publishers
        }
        reader.match(offers, sorted(bytes(info.endpoint_gid) for info in publishers))
        self.readers[name] = reader
        reliable, latched = (any(offer) for offer in zip(*reader.offers, strict=True))
        reader.topic = dataclasses.replace(reader.topic, reliable=reliable, latched=latched)
        return [] if reader.topic == before else [reader.topic]

    def drain(self, with_clock: bool = False, last: bool = False) -> list[Taken]:
        """Return the topic, receive time and bytes of each new message, as they arrived.

        `with_clock` adds each reading of a simulated clock as a message of the topic ``''``.
        What arrives during the call is kept for the next, unless this is the `last`.
        """
        cutoff_ns = time.time_ns()
        since_ns, self._drained_ns = self._drained_ns, cutoff_ns
        readers = [*([self._clock] if self._clock else ()), *self.readers.values()]
        queues = [queue for reader in readers for queue in reader.take(since_ns, cutoff_ns)]
        merged = queues[0] if len(queues) == 1 else list(heapq.merge(*queues, key=_WHEN))
        # Another topic's earlier message may have come just after its own queue was emptied.
        end = len(merged)
        while end and merged[end - 1][1] > cutoff_ns and not last:
            end -= 1
        taken, self._early = [*self._early, *merged[:end]], merged[end:]
        if not self.is_simulated:
            self.now_ns = time.time_ns() if last else cutoff_ns
            return taken
        timed = []
        for topic, _, payload in taken:
            if not topic:
                self.now_ns = self._reading(payload)
            if topic or with_clock:
                timed.append((topic, self.now_ns or 0, payload))
        return timed

    def deliver(self, feed: Listener, last: bool = False) -> None:
        """Drain into a listener, which gets each message after the clock reading of its time."""
        advance, offer, is_wall = feed.advance, feed.offer, not self.is_simulated
        for topic, receive_ns, payload in self.drain(with_clock=True, last=last):
            if is_wall or not topic:
                advance(receive_ns)
            if topic:
                offer(topic, receive_ns, payload)
        if self.now_ns is not None:
            advance(self.now_ns)

    def _reading(self, payload: bytes) -> int:
        if payload.startswith(cdr.LITTLE_ENDIAN):
            sec, nanosec = cdr.read_stamp(payload)
            return sec * NS_PER_S + nanosec
        clock = deserialize_message(payload, message_class(_CLOCK_TYPE)).clock
        return clock.sec * NS_PER_S + clock.nanosec

    def decode(self, topic: str | Topic, payload: bytes) -> Values:
        """Return the values of a message, as rclpy deserialises it."""
        reader = self.readers[topic if isinstance(topic, str) else topic.name]
        return to_values(deserialize_message(payload, reader.message_class), reader.schema)
