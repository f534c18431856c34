"""Which nodes publish and subscribe to which topics, as discovery has found so far."""

from __future__ import annotations

import collections
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from rclpy.node import Node

UNKNOWN_NODE = '_NODE_NAME_UNKNOWN_'
#: Nearly every node is on these, so they do not make one node depend on another.
SHARED_TOPICS = ('/rosout', '/parameter_events')
_FAST_DDS = b'\x01\x0f'


def node_name(endpoint: Any) -> str:
    """Return the full name of the node that a publisher or subscription belongs to."""
    return f'{endpoint.node_namespace.rstrip("/")}/{endpoint.node_name}'


def participant_of(endpoint: Any) -> bytes:
    """Return what names the DDS participant of a publisher or subscription."""
    return bytes(endpoint.endpoint_gid[:12])


def process_of(participant: bytes, pids: Collection[int]) -> int | None:
    """Return which of some processes has a participant. Only Fast DDS's names tell that."""
    low_bits = int.from_bytes(participant[4:6], 'little')
    found = [pid for pid in pids if pid & 0xFFFF == low_bits]
    return found[0] if participant.startswith(_FAST_DDS) and len(found) == 1 else None


@dataclass(frozen=True)
class Graph:
    """The nodes on each topic, but for hidden ones. `is_named` if each node's name is known."""

    publishers: dict[str, set[str]]
    subscribers: dict[str, set[str]]
    participants: dict[str, bytes]
    is_named: bool

    @classmethod
    def seen_by(cls, node: Node) -> Graph:
        """Read the graph, leaving out the node that sees it."""
        without = node.get_fully_qualified_name()
        publishers: dict[str, set[str]] = collections.defaultdict(set)
        subscribers: dict[str, set[str]] = collections.defaultdict(set)
        participants = {}
        is_named = True
        for topic, _ in node.get_topic_names_and_types():
            for nodes, find in (
                (publishers, node.get_publishers_info_by_topic),
                (subscribers, node.get_subscriptions_info_by_topic),
            ):
                for endpoint in find(topic):
                    if endpoint.node_name == UNKNOWN_NODE:
                        is_named = False
                    is_hidden = endpoint.node_name.startswith('_')
                    is_left_out = is_hidden or node_name(endpoint) == without
                    if not (is_left_out or topic in SHARED_TOPICS):
                        nodes[topic].add(node_name(endpoint))
                        participants[node_name(endpoint)] = participant_of(endpoint)
        return cls(dict(publishers), dict(subscribers), participants, is_named)

    def downstream(self, topics: Collection[str], nodes: Collection[str]) -> set[str]:
        """Return `nodes`, and each node that a message of theirs or on `topics` can lead to."""
        found = set(nodes)
        while True:
            reached = set(topics)
            reached.update(topic for topic, names in self.publishers.items() if names & found)
            added = {name for topic in reached for name in self.subscribers.get(topic, ())} - found
            if not added:
                return found
            found |= added

    def upstream(self, topics: Collection[str]) -> set[str]:
        """Return each node from which a message can lead to one on `topics`."""
        backwards = replace(self, publishers=self.subscribers, subscribers=self.publishers)
        return backwards.downstream(topics, ())

    def inputs(self, nodes: set[str]) -> dict[str, set[str]]:
        """Return each topic that some of `nodes` subscribe to, with those nodes."""
        return {topic: names & nodes for topic, names in self.subscribers.items() if names & nodes}
