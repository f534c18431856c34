"""Finding topics, and taking their messages in bulk and still serialised.

An executor's callback costs about ten times what taking a message from a deep queue does. So the
subscriptions are kept from the executor, and their owner drains them a few times a second.
"""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Callable, Sequence

import numpy as np
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from skelarm_recording.errors import RecordingError
from skelarm_recording.formats.bag.qos import QosProfile, merged_qos, profiles_text
from skelarm_recording.messages.stamps import leading_times_ns
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.model.selection import qos_overrides
from skelarm_recording.recorder.drain_clock import DrainClock
from skelarm_recording.recorder.late_start import StartTimes
from skelarm_recording.recorder.receive_times import SimulatedClock
from skelarm_recording.ros.message_types import definition_of
from skelarm_recording.ros.runtime import ros_cause
from skelarm_recording.ros.short_lived import ShortLivedTopics
from skelarm_recording.ros.topic_reader import TopicReader
from skelarm_recording.sampling.chunk import Chunk, one_reading

_CLOCK_TYPE = 'rosgraph_msgs/msg/Clock'
#: A publisher that replaces another leaves the count as it was, so QoS is read again this often.
_RECHECK_SECONDS = 1.0


def _profile_of(qos: QoSProfile) -> QosProfile:
    return QosProfile(
        int(qos.history),
        qos.depth,
        int(qos.reliability),
        int(qos.durability),
        divmod(qos.deadline.nanoseconds, NS_PER_S),
        divmod(qos.lifespan.nanoseconds, NS_PER_S),
        int(qos.liveliness),
        divmod(qos.liveliness_lease_duration.nanoseconds, NS_PER_S),
        qos.avoid_ros_namespace_conventions,
    )


class NotExecuted(ReentrantCallbackGroup):
    """Hides subscriptions from the executor; their events too, which any waiting data wakes."""

    def can_execute(self, entity: object) -> bool:
        return False


class Subscriptions:
    """Subscribes to the published topics that ``wants(name, type)`` accepts.

    Parameters
    ----------
    qos
        Overrides, each as ``TOPIC:POLICY``.
    started
        When we began, if a late start is to be counted.

    Attributes
    ----------
    known, published
        The type of each topic in the graph, and of each that another node publishes.
    readers
        By topic.
    refused
        By wanted topic: why it cannot be read.
    mismatched
        By topic: that the overrides in `qos` ask for more than a publisher offers.
    """

    def __init__(
        self,
        node: Node,
        wants: Callable[[str, str], bool],
        qos: Sequence[str] = (),
        started: StartTimes | None = None,
    ) -> None:
        self.mismatched: dict[str, str] = {}
        self._qos = qos
        self.is_simulated = bool(node.get_parameter('use_sim_time').value)
        self.has_clock = not self.is_simulated
        self.known: dict[str, str] = {}
        self.published: dict[str, str] = {}
        self.readers: dict[str, TopicReader] = {}
        self.refused: dict[str, str] = {}
        self._node, self._wants, self._group = node, wants, NotExecuted()
        self._counts: dict[str, int] = {}
        self._checked_at, self._arrival = 0.0, 0
        self._drains = DrainClock()
        self._started = started
        self._short_lived = ShortLivedTopics()
        self._readings = SimulatedClock()
        self._clock: TopicReader | None = None
        if self.is_simulated:
            name = node.resolve_topic_name('/clock')
            # rclpy's own subscription would run a callback for every tick, and skip some.
            for subscription in [s for s in node.subscriptions if s.topic_name == name]:
                node.destroy_subscription(subscription)
            topic = Topic(name, _CLOCK_TYPE, definition_of(_CLOCK_TYPE))
            self._clock = TopicReader(node, topic, self._group)
            self._clock.match({(False, False)}, ())

    @property
    def interval(self) -> float:
        """The seconds to leave between drains, which a kill loses. Images wait again, later."""
        return 0.3 if any(reader.topic.is_image for reader in self.readers.values()) else 0.5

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
        for name, kind in (
            {n: r.topic.type for n, r in self.readers.items()} | self.published
        ).items():
            is_settled = (
                name in self.readers and counts.get(name) == before.get(name) and not is_due
            )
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
            # A latched publisher gives a newcomer its past, so no start is too late for it.
            durabilities = {info.qos_profile.durability for info in publishers}
            started = None if DurabilityPolicy.TRANSIENT_LOCAL in durabilities else self._started
            reader = TopicReader(self._node, topic, self._group, started)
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
        if overrides := qos_overrides(self._qos, name):
            asked = {
                (overrides.get('reliable', r), overrides.get('latched', t)) for r, t in offers
            }
            if any(
                overrides.get('reliable', 0) > r or overrides.get('latched', 0) > t
                for r, t in offers
            ):
                self.mismatched[name] = (
                    'qos asks for more than a publisher offers, so it is not heard'
                )
            offers = asked
        reader.match(offers, [bytes(info.endpoint_gid) for info in publishers])
        self.readers[name] = reader
        for info in publishers:
            self._short_lived.add(reader, info.qos_profile.lifespan.nanoseconds / NS_PER_S)
        reliable, latched = (any(offer) for offer in zip(*reader.offers, strict=True))
        offered = profiles_text(sorted(_profile_of(info.qos_profile) for info in publishers))
        qos = merged_qos(reader.topic.qos, offered)
        topic = dataclasses.replace(reader.topic, reliable=reliable, latched=latched, qos=qos)
        if topic != reader.topic:  # A new one would parse its definition again.
            reader.topic = topic
        return [] if reader.topic == before else [reader.topic]

    def drain(self, last: bool = False) -> Chunk:
        """Return the new messages. Unless `last`, what arrives meanwhile waits for next time."""
        drain = self._drains.begin(self.interval)
        if drain.wall_step_ns:
            self._readings.shift(drain.wall_step_ns)
            for reader in filter(None, (self._clock, *self.readers.values())):
                reader.shift(drain.wall_step_ns)
        since_ns, is_backlog = drain.since_ns, drain.is_backlog
        window = since_ns, math.inf if last else drain.now_ns, is_backlog, drain.read_wall_ns
        ticks = self._clock.take(*window) if self._clock else None
        chunk = Chunk(is_backlog=is_backlog)
        batches = chunk.batches
        for name, reader in self.readers.items():
            if batch := reader.take(*window):
                batches.append(batch)
            if losses := reader.losses.collect(drain, batch, last):
                chunk.losses[name] = losses
        wall_ns = np.concatenate([np.empty(0, np.int64), *(batch.receive_ns for batch in batches)])
        order = np.argsort(wall_ns, kind='stable')
        arrivals = np.empty_like(order)
        arrivals[order] = np.arange(self._arrival, self._arrival + len(order))
        if not self.is_simulated:
            chunk.clock = one_reading(
                drain.read_wall_ns() if last else drain.now_ns, self._arrival
            )
            chunk.wall_step_ns = drain.wall_step_ns
        elif ticks:
            self.has_clock, readings_ns = True, leading_times_ns(ticks.payloads)
            self._readings.add(ticks.receive_ns, readings_ns, since_ns)
            following = self._arrival + wall_ns[order].searchsorted(ticks.receive_ns)
            chunk.clock = np.vstack([following, readings_ns])
        self._arrival += len(order)
        for batch in batches:
            batch.arrival, arrivals = arrivals[: len(batch)], arrivals[len(batch) :]
            if self.is_simulated:
                batch.time_ns = batch.receive_ns = self._readings.at(batch.receive_ns, is_backlog)
        return chunk

    def close(self) -> None:
        """Stop taking messages in the background. Call this before the node is destroyed."""
        self._short_lived.close()
