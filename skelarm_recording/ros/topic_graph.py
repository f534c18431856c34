"""The topics of the graph and their publisher counts, at a cost in proportion to their number.

The middleware searches the whole graph to answer a question about one topic. So a poll lists the
names, and asks only about new topics, those that its caller suspects, and a few others in turn.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable

from rclpy.node import Node

#: How many other topics one poll asks about: of those that have a publisher, and of the rest.
_PUBLISHED_PER_POLL = 20
_UNPUBLISHED_PER_POLL = 100


class RoundRobin:
    """Gives a few names at a time, so that each has its turn, at most once in `round_seconds`."""

    def __init__(self, names_per_turn: int, round_seconds: float = 0.0) -> None:
        self._names_per_turn = names_per_turn
        self._round_seconds = round_seconds
        self._position = 0
        self._next_round_at = 0.0

    def next_of(self, names: Collection[str]) -> list[str]:
        """Return the names whose turn it is."""
        if self._position >= len(names) and time.monotonic() >= self._next_round_at:
            self._position = 0
            self._next_round_at = time.monotonic() + self._round_seconds
        if self._position >= len(names):
            return []
        first = self._position
        self._position += self._names_per_turn
        return list(names)[first : self._position]


class TopicGraph:
    """What a node has discovered.

    Attributes
    ----------
    known, published
        The type of each topic, and of each that another node publishes. A change replaces them.
    """

    def __init__(self, node: Node) -> None:
        self.known: dict[str, str] = {}
        self.published: dict[str, str] = {}
        self._node = node
        self._listing: object = None
        self._counts: dict[str, int] = {}
        self._unpublished: list[str] = []
        self._published_turns = RoundRobin(_PUBLISHED_PER_POLL)
        self._unpublished_turns = RoundRobin(_UNPUBLISHED_PER_POLL)

    def poll(self, suspects: Iterable[str] = ()) -> set[str]:
        """Return the topics that are new or gone, or whose type or publisher count has changed."""
        changed = set()
        listing = self._node.get_topic_names_and_types()
        if listing != self._listing:
            self._listing = listing
            known = {name: types[0] for name, types in listing if types}
            changed = {name for name, _ in known.items() ^ self.known.items()}
            self.known = known
        asked = {
            *changed,
            *suspects,
            *self._published_turns.next_of(self.published),
            *self._unpublished_turns.next_of(self._unpublished),
        }
        published_by_us = {publisher.topic_name for publisher in self._node.publishers} | {
            '/rosout'
        }
        for name in asked:
            if name not in self.known:
                self._counts.pop(name, None)
                continue
            count = self._node.count_publishers(name)
            if name in published_by_us:
                count -= 1
            if count != self._counts.get(name):
                self._counts[name] = count
                changed.add(name)
        if changed:
            self.published = {
                name: kind for name, kind in self.known.items() if self._counts[name] > 0
            }
            self._unpublished = [name for name in self.known if name not in self.published]
        return changed
