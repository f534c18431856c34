"""Finding topics, and taking their messages in bulk and still serialised.

An executor's callback costs about ten times what taking a message from a deep queue does. So the
subscriptions are kept from the executor, and their owner drains them a few times a second.
"""

from __future__ import annotations

import dataclasses
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.topic_endpoint_info import TopicEndpointInfo

from skelarm_recording.errors import RecordingError
from skelarm_recording.formats.bag.qos import QosProfile, merged_qos, profiles_text
from skelarm_recording.messages.stamps import leading_times_ns
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recorder.receiving.arrivals import Arrivals, batches_by_topic, joined_batch
from skelarm_recording.recorder.receiving.drain_clock import DrainClock, DrainTiming
from skelarm_recording.recorder.receiving.late_start import StartTimes
from skelarm_recording.recorder.receiving.receive_times import SimulatedClock
from skelarm_recording.recording.selection import qos_overrides
from skelarm_recording.ros.message_types import definition_of
from skelarm_recording.ros.runtime import ros_cause
from skelarm_recording.ros.short_lived import ShortLivedTopics
from skelarm_recording.ros.topic_graph import RoundRobin, TopicGraph
from skelarm_recording.ros.topic_reader import COUNTS_MATCHES, Offer, TopicReader
from skelarm_recording.sampling.drain import Drain, one_reading

_CLOCK_TYPE = 'rosgraph_msgs/msg/Clock'
#: Seconds between drains, which a kill loses. Images wait again later, so they get the shorter.
_INTERVAL = 0.5
_INTERVAL_WITH_IMAGES = 0.3
#: Drains come sooner where they would hold more than this, so that memory stays bounded.
_MAX_DRAIN_BYTES = 32 << 20
#: Seconds between counts of what is lost.
_SETTLE_SECONDS = 1.0
#: A publisher that replaces another may leave every count as it was, so QoS is read again in turn.
_REREAD_PER_POLL = 2
#: That is costly. Where a subscription counts its matches, those show such a change sooner.
_REREAD_SECONDS = 10.0 if COUNTS_MATCHES else 1.0
#: How many subscriptions one poll asks whether their publishers have changed.
_MATCHES_PER_POLL = 100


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


def _ids_of(publishers: Iterable[TopicEndpointInfo]) -> set[bytes]:
    return {bytes(info.endpoint_gid) for info in publishers}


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
    interval
        The seconds to leave between drains.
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
        self.interval = _INTERVAL
        self._usual_interval = _INTERVAL
        self.readers: dict[str, TopicReader] = {}
        self.refused: dict[str, str] = {}
        self._node = node
        self._wants = wants
        self._group = NotExecuted()
        self._graph = TopicGraph(node)
        self._match_turns = RoundRobin(_MATCHES_PER_POLL)
        self._reread_turns = RoundRobin(_REREAD_PER_POLL, _REREAD_SECONDS)
        self._settled_at = 0.0
        self._arrival = 0
        self._drain_clock = DrainClock()
        self._started = started
        self._short_lived = ShortLivedTopics()
        self._readings = SimulatedClock()
        self._clock: TopicReader | None = None
        if self.is_simulated:
            name = node.resolve_topic_name('/clock')
            # rclpy's own subscription would run a callback for every tick, and skip some.
            for subscription in list(node.subscriptions):
                if subscription.topic_name == name:
                    node.destroy_subscription(subscription)
            topic = Topic(name, _CLOCK_TYPE, definition_of(_CLOCK_TYPE))
            self._clock = TopicReader(node, topic, self._group)
            self._clock.match({Offer(reliable=False, latched=False)}, ())

    @property
    def known(self) -> dict[str, str]:
        """The type of each topic in the graph."""
        return self._graph.known

    @property
    def published(self) -> dict[str, str]:
        """The type of each topic that another node publishes."""
        return self._graph.published

    def discover(self, recheck: bool = False) -> list[Topic]:
        """Subscribe to what has appeared. Return the topics that are new or whose QoS changed.

        With `recheck`, ask again about the topics that were not wanted, and count losses now.
        """
        asked = self._match_turns.next_of(self.readers)
        rematched = [name for name in asked if self.readers[name].has_new_matches()]
        changed = self._graph.poll(rematched)
        due = {*changed, *rematched, *self._reread_turns.next_of(self.readers)}
        if recheck or time.monotonic() - self._settled_at > _SETTLE_SECONDS:
            self._settled_at = time.monotonic()
            for name, reader in self.readers.items():
                if reader.losses.needs_publishers:
                    due.add(name)
                else:
                    reader.losses.settle_if_unnumbered()
        names = sorted(due & self.readers.keys())
        if changed or recheck:
            names += (
                name
                for name, kind in self.published.items()
                if name not in self.readers
                and name not in self.refused
                and self._wants(name, kind)
            )
        topics = []
        for name in names:
            try:
                topics += self._subscribe(name)
            except (RecordingError, RuntimeError) as error:
                self.refused[name] = ros_cause(error)
        return topics

    def _subscribe(self, name: str) -> list[Topic]:
        publishers = self._node.get_publishers_info_by_topic(name)
        reader = self.readers.get(name)
        before = None
        if reader:
            if _ids_of(publishers) == reader.publishers and not reader.losses.needs_publishers:
                return []
            before = reader.topic
        elif publishers:
            kind = publishers[0].topic_type
            topic = Topic(name, kind, definition_of(kind), type_hash=_type_hash(publishers[0]))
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
        reader.match(self._offers_to_match(name, publishers), _ids_of(publishers))
        self.readers[name] = reader
        if reader.topic.is_image:
            self._usual_interval = _INTERVAL_WITH_IMAGES
            self.interval = min(self.interval, _INTERVAL_WITH_IMAGES)
        for info in publishers:
            self._short_lived.add(reader, info.qos_profile.lifespan.nanoseconds / NS_PER_S)
        reliable = any(offer.reliable for offer in reader.offers)
        latched = any(offer.latched for offer in reader.offers)
        offered = profiles_text(sorted(_profile_of(info.qos_profile) for info in publishers))
        qos = merged_qos(reader.topic.qos, offered)
        topic = dataclasses.replace(reader.topic, reliable=reliable, latched=latched, qos=qos)
        if topic != reader.topic:  # A new one would parse its definition again.
            reader.topic = topic
        return [] if reader.topic == before else [reader.topic]

    def _offers_to_match(self, name: str, publishers: Iterable[TopicEndpointInfo]) -> set[Offer]:
        """Return what the publishers offer, with the overrides. Note any that asks too much."""
        overrides = qos_overrides(self._qos, name)
        offers = set()
        for info in publishers:
            reliable = info.qos_profile.reliability == ReliabilityPolicy.RELIABLE
            latched = info.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
            asked = Offer(overrides.get('reliable', reliable), overrides.get('latched', latched))
            if (asked.reliable and not reliable) or (asked.latched and not latched):
                self.mismatched[name] = (
                    'qos asks for more than a publisher offers, so it is not heard'
                )
            offers.add(asked)
        return offers

    def drain(self, last: bool = False) -> Drain:
        """Return the new messages. Unless `last`, what arrives meanwhile waits for next time."""
        timing = self._drain_clock.begin(self.interval)
        if timing.wall_step_ns:
            self._readings.shift(timing.wall_step_ns)
            for reader in filter(None, (self._clock, *self.readers.values())):
                reader.shift(timing.wall_step_ns)
        cutoff_ns = math.inf if last else timing.now_ns
        since_ns = timing.since_ns
        is_backlog = timing.is_backlog
        read_wall_ns = timing.read_wall_ns
        ticks = None
        if self._clock:
            ticks = self._clock.take_arrivals(since_ns, cutoff_ns, is_backlog, read_wall_ns)
        drain = Drain(is_backlog=timing.is_backlog)
        topics = []
        by_topic = []
        for name, reader in self.readers.items():
            arrivals = reader.take_arrivals(since_ns, cutoff_ns, is_backlog, read_wall_ns)
            if arrivals:
                topics.append(reader.topic)
                by_topic.append(arrivals)
            losses = reader.losses.collect(timing, arrivals.receive_ns if arrivals else (), last)
            if losses:
                drain.losses[name] = Counter(losses)

        messages = joined_batch(by_topic)
        order = np.argsort(messages.receive_ns, kind='stable')
        messages.arrival[order] = np.arange(self._arrival, self._arrival + len(order))
        if self.is_simulated:
            if ticks:
                drain.clock = self._read_clock(ticks, messages.receive_ns[order], timing)
            readings_ns = self._readings.at(messages.receive_ns, timing.is_backlog)
            messages.time_ns = readings_ns
            messages.receive_ns = readings_ns
        else:
            now_ns = timing.read_wall_ns() if last else timing.now_ns
            drain.clock = one_reading(now_ns, self._arrival)
            drain.wall_step_ns = timing.wall_step_ns
        self._arrival += len(order)
        drain.batches = batches_by_topic(messages, topics, by_topic)
        self._choose_interval(drain.size, timing)
        return drain

    def _choose_interval(self, size: int, timing: DrainTiming) -> None:
        """Have the next drain come sooner if this one, of `size` bytes, was large."""
        seconds = max(timing.now_ns - timing.since_ns, 0) / NS_PER_S
        self.interval = self._usual_interval
        if size > _MAX_DRAIN_BYTES / 2:
            self.interval = min(self.interval, seconds * _MAX_DRAIN_BYTES / size)

    def _read_clock(self, ticks: Arrivals, wall_ns: np.ndarray, timing: DrainTiming) -> np.ndarray:
        """Take messages of ``/clock``. Return the drain's `clock`, given its sorted wall times."""
        self.has_clock = True
        readings_ns = leading_times_ns(ticks.payloads)
        self._readings.add(np.array(ticks.receive_ns, np.int64), readings_ns, timing.since_ns)
        following = self._arrival + wall_ns.searchsorted(ticks.receive_ns)
        return np.vstack([following, readings_ns])

    def close(self) -> None:
        """Stop taking messages in the background. Call this before the node is destroyed."""
        self._short_lived.close()


def _type_hash(publisher: object) -> str:
    """Return the hash of a publisher's type. Humble has none, nor has a node that is not ROS."""
    found = getattr(publisher, 'topic_type_hash', None)
    return str(found) if found and found.version > 0 else ''
