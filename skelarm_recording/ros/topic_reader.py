"""The subscriptions of one topic: one for each QoS that its publishers offer."""

from __future__ import annotations

import functools
import itertools
import operator
import threading
import time
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from rclpy.callback_groups import CallbackGroup
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.topics import Topic
from skelarm_recording.recorder.receiving.arrivals import Arrivals, joined_batch
from skelarm_recording.recorder.receiving.late_start import StartTimes
from skelarm_recording.recorder.receiving.receive_times import ReceiveTimes
from skelarm_recording.recorder.receiving.topic_losses import TopicLosses
from skelarm_recording.ros.message_types import message_class

try:
    from rclpy.event_handler import SubscriptionEventCallbacks, UnsupportedEventTypeError
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks, UnsupportedEventTypeError

#: How many messages the middleware keeps between two drains. It takes memory only as they come.
DEPTH = 50_000
BULKY_DEPTH = 1000
_MAX_REMEMBERED = 16_000
_RECEIVED = operator.itemgetter('received_timestamp')
_SENT = operator.itemgetter('source_timestamp')
_NUMBER = 'publication_sequence_number'
_SEQUENCE = operator.itemgetter(_NUMBER)
COUNTS_MATCHES = hasattr(rclpy_implementation.Subscription, 'get_publisher_count')

#: A message's bytes, and what the middleware says of it.
_Taken = tuple[bytes, dict[str, Any]]


class Offer(NamedTuple):
    """The policies in which a subscription must not ask for more than its publisher offers."""

    reliable: bool
    latched: bool


class _Subscription:
    """One rclpy subscription, which no executor serves.

    Attributes
    ----------
    times
        The receive times of its messages.
    depth
        The most messages that can wait in it.
    """

    def __init__(self, node: Node, topic: Topic, qos: QoSProfile, group: CallbackGroup) -> None:
        self.times = ReceiveTimes()
        self.depth = qos.depth
        self._context: Any = node.context.handle
        self._held: list[_Taken] = []
        self._lock = threading.Lock()
        self._reported_lost = 0
        kind = message_class(topic.type)

        def subscribe(**events: Any) -> Any:
            # The default callbacks would warn of the very mismatch that `match` then mends.
            callbacks = SubscriptionEventCallbacks(use_default_callbacks=False, **events)
            return node.create_subscription(
                kind,
                topic.name,
                lambda message: None,
                qos,
                callback_group=group,
                event_callbacks=callbacks,
                raw=True,
            )

        try:
            subscription = subscribe(message_lost=lambda event: None)
        except UnsupportedEventTypeError:
            subscription = subscribe()
        self._handle = subscription.handle
        self._events = subscription.event_handlers
        self._take_one = functools.partial(self._handle.take_message, kind, True)

    def count_matches(self) -> int:
        """Return how many publishers it is matched with. On Humble that is unknown, and 0."""
        return self._handle.get_publisher_count() if COUNTS_MATCHES else 0

    def hold(self) -> None:
        """Move the waiting messages out of the middleware. Any thread may call this."""
        with self._lock, self._handle:
            room = self.depth - len(self._held)
            self._held += itertools.islice(iter(self._take_one, None), room)

    def take(self) -> list[_Taken]:
        """Return the messages that have come since the last call."""
        with self._lock, self._handle:
            taken = self._held
            taken += itertools.islice(iter(self._take_one, None), self.depth - len(taken))
            self._held = []
        return taken

    def count_reported_lost(self) -> int:
        """Return how many messages the middleware has reported as lost, in all."""
        for handler in self._events:
            with handler, self._context:
                wait_set = rclpy_implementation.WaitSet(0, 0, 0, 0, 0, 1, self._context)
                handler.add_to_wait_set(wait_set)
                wait_set.wait(0)
                if handler.is_ready(wait_set) and (event := handler.take_data()):
                    self._reported_lost = event.total_count
        return self._reported_lost


class TopicReader:
    """Takes a topic's messages, each once.

    Parameters
    ----------
    started
        When we began, if a late start is to be counted.

    Attributes
    ----------
    offers
        That of each subscription.
    publishers
        The ids of the publishers, as of the last `match`.
    subscribed_at
        When the latest was made, on the monotonic clock.
    losses
        What has gone missing.
    """

    def __init__(
        self, node: Node, topic: Topic, group: CallbackGroup, started: StartTimes | None = None
    ) -> None:
        self.topic = topic
        self.offers: list[Offer] = []
        self.publishers: Collection[bytes] = ()
        self.subscribed_at = 0.0
        self.has_delivered = False
        self.losses = TopicLosses(self._count_publishers, self._count_reported_lost, started)
        self._node = node
        self._group = group
        self._subscriptions: list[_Subscription] = []
        self._seen: dict[tuple[int, int], int] = {}
        self._after_cutoff: Arrivals | None = None
        self._matches = 0

    def _count_publishers(self) -> int:
        return self._node.count_publishers(self.topic.name) if self.topic.latched else 1

    def _count_reported_lost(self) -> int:
        return min((each.count_reported_lost() for each in self._subscriptions), default=0)

    def match(self, offers: Collection[Offer], publishers: Collection[bytes]) -> None:
        """Subscribe for each new offer. Asking more than a publisher offers would get nothing."""
        self.publishers = publishers
        self.losses.settle(publishers)
        for reliable, latched in sorted(set(offers) - set(self.offers), reverse=True):
            qos = QoSProfile(
                depth=BULKY_DEPTH if self.topic.is_bulky else DEPTH,
                reliability=ReliabilityPolicy['RELIABLE' if reliable else 'BEST_EFFORT'],
                durability=DurabilityPolicy['TRANSIENT_LOCAL' if latched else 'VOLATILE'],
            )
            self._subscriptions.append(_Subscription(self._node, self.topic, qos, self._group))
            self.offers.append(Offer(reliable, latched))
            self.subscribed_at = time.monotonic()

    def has_new_matches(self) -> bool:
        """Return whether a publisher has come or gone since the last call. It is quick to ask."""
        before = self._matches
        self._matches = 0
        for subscription in self._subscriptions:
            self._matches += subscription.count_matches()
        return self._matches != before

    def hold(self) -> None:
        """Keep the waiting messages from expiring before `take`. Any thread may call this."""
        for subscription in self._subscriptions:
            subscription.hold()

    def shift(self, step_ns: int) -> None:
        """Follow a step of the wall clock."""
        self.losses.stalls.shift(step_ns)
        for subscription in self._subscriptions:
            subscription.times.shift(step_ns)
        if self._after_cutoff:
            self._after_cutoff.receive_ns[:] = [
                time_ns + step_ns for time_ns in self._after_cutoff.receive_ns
            ]

    def take(self, since_ns: int, cutoff_ns: float, is_backlog: bool) -> Batch | None:
        """Return what `take_arrivals` does, as a batch."""
        arrivals = self.take_arrivals(since_ns, cutoff_ns, is_backlog, time.time_ns)
        return joined_batch([arrivals], self.topic) if arrivals else None

    def take_arrivals(
        self, since_ns: int, cutoff_ns: float, is_backlog: bool, read_wall_ns: Callable[[], int]
    ) -> Arrivals | None:
        """Return the messages that have come, or None if there are none.

        Parameters
        ----------
        since_ns
            The wall time after which they came.
        cutoff_ns
            Those that came after this wall time are kept for the next call.
        is_backlog
            Whether a stall may have held them up, so that the middleware's receive times are late.
        read_wall_ns
            Reads the wall clock as it was set when the drain began.
        """
        arrivals = self._after_cutoff
        for number, subscription in enumerate(self._subscriptions):
            began_ns = read_wall_ns()
            found = subscription.take()
            is_full = len(found) == subscription.depth
            if len(self._subscriptions) > 1:
                found = [item for item in found if self._is_new(item, number)]
            if not found:
                continue
            payloads, infos = zip(*found, strict=True)
            sent_ns = list(map(_SENT, infos))
            sequence = list(map(_SEQUENCE, infos)) if infos[0].get(_NUMBER) else [0] * len(infos)
            taking_ns = began_ns, read_wall_ns()
            receive_ns = subscription.times.of(
                list(map(_RECEIVED, infos)), sent_ns, since_ns, taking_ns, is_backlog
            )
            publisher = self.losses.follow(sequence, sent_ns, is_full)
            new = Arrivals(list(payloads), receive_ns, sent_ns, sequence, publisher)
            arrivals = arrivals.merged(new) if arrivals else new
        if arrivals is None:
            return None
        self.has_delivered = True
        # Another topic's earlier message may have come just after its own queue was emptied.
        due, self._after_cutoff = arrivals.split(cutoff_ns)
        return due

    def _is_new(self, item: _Taken, number: int) -> bool:
        """Return False for a message that another subscription has delivered."""
        payload, info = item
        key = info['source_timestamp'], len(payload)
        if len(self._seen) >= 2 * _MAX_REMEMBERED:
            self._seen = dict(list(self._seen.items())[_MAX_REMEMBERED:])
        return self._seen.setdefault(key, number) == number
