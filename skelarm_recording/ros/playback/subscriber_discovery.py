"""The subscribers that were there before playback, and whether each is connected yet."""

from __future__ import annotations

import time
from collections.abc import Collection
from typing import Any

from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import QoSCompatibility, qos_check_compatible

from skelarm_recording.ros.dds_sockets import bound_ports, discovery_ports
from skelarm_recording.ros.playback.callers import Caller
from skelarm_recording.ros.playback.graph import SHARED_TOPICS, UNKNOWN_NODE, participant_of

#: A subscriber discovers a publisher a little after the publisher discovers the subscriber, and
#: only a reliable subscriber is sent what it missed in between.
SETTLE_S = 0.25
#: Another vendor's subscriber may hear of a Fast DDS publisher only when that is announced again,
#: a second later, and then never asks for what was sent before.
_SETTLE_BETWEEN_VENDORS_S = 1.5
#: A participant's name begins with its vendor's.
_FAST_DDS = b'\x01\x0f'
#: Fast DDS announces each participant every 3 s, so by then even one that was missed is known.
LONGEST_WAIT_S = 4.0
#: Each participant that ROS makes on DDS subscribes to this.
_DISCOVERY_TOPIC = 'ros_discovery_info'
_POLL_S = 0.05


class SubscriberDiscovery:
    """Follows discovery, from the first call of `missing`."""

    def __init__(
        self, node: Node, publishers: Collection[Publisher], callers: Collection[Caller]
    ) -> None:
        self._node = node
        self._publishers = publishers
        self._callers = callers
        self._found: object = None
        self._polled_at = 0.0
        self._settled_at = 0.0
        self._missing: list[str] = []

    def missing(self) -> list[str]:
        """Return what shows that the first messages could still be lost."""
        now = time.monotonic()
        if now - self._polled_at >= _POLL_S:
            self._polled_at = now
            participants, expected = self._read_graph()
            matched = [publisher.get_subscription_count() for publisher in self._publishers]
            ready = [caller.client.service_is_ready() for caller in self._callers]
            found = (participants, matched, ready)
            if self._found != found:
                self._settled_at = now + _seconds_to_settle(participants)
            self._found = found
            self._missing = self._unconnected(expected)
            # Each participant on this machine holds a port, whether we have heard of it or not.
            ports = bound_ports(discovery_ports(self._node.context.get_domain_id()))
            if len(participants) < len(ports):
                self._missing.append('discovery')
        if not self._missing and now < self._settled_at:
            return ['discovery']
        return self._missing

    def unconnected(self) -> list[str]:
        """Return the topics with a subscriber that could connect, and has not."""
        _, expected = self._read_graph()
        return self._unconnected(expected)

    def _unconnected(self, expected: list[int]) -> list[str]:
        pairs = zip(self._publishers, expected, strict=True)
        return [item.topic_name for item, count in pairs if item.get_subscription_count() < count]

    def _read_graph(self) -> tuple[set[bytes], list[int]]:
        """Return the participants that are known, and how many can subscribe to each publisher.

        A participant's subscriptions, its publishers and its nodes' names are announced apart.
        It counts as known once something of each has come.
        """
        find = self._node.get_subscriptions_info_by_topic
        participants = set(map(participant_of, find(_DISCOVERY_TOPIC, no_mangle=True)))
        participants &= {
            participant_of(each)
            for topic in SHARED_TOPICS
            for each in self._node.get_publishers_info_by_topic(topic)
            if each.node_name != UNKNOWN_NODE
        }
        expected = []
        for publisher in self._publishers:
            found = find(publisher.topic_name)
            participants.update(map(participant_of, found))
            expected.append(sum(_can_connect(publisher, each) for each in found))
        return participants, expected


def _seconds_to_settle(participants: Collection[bytes]) -> float:
    vendors = {participant[:2] for participant in participants}
    return _SETTLE_BETWEEN_VENDORS_S if _FAST_DDS in vendors and len(vendors) > 1 else SETTLE_S


def _can_connect(publisher: Publisher, subscription: Any) -> bool:
    kind: Any = publisher.msg_type
    package, folder, *_ = kind.__module__.split('.')
    if subscription.topic_type != f'{package}/{folder}/{kind.__name__}':
        return False
    verdict, _ = qos_check_compatible(publisher.qos_profile, subscription.qos_profile)
    return verdict != QoSCompatibility.ERROR
