"""The subscriptions of one topic: one for each QoS that its publishers offer."""

from __future__ import annotations

import functools
import itertools
import operator
import time
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from rclpy.callback_groups import CallbackGroup
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.topics import Topic
from skelarm_recording.recorder.receive_times import ReceiveTimes
from skelarm_recording.recorder.sequence_numbers import SequenceNumbers
from skelarm_recording.ros.message_types import message_class

try:
    from rclpy.event_handler import SubscriptionEventCallbacks, UnsupportedEventTypeError
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks, UnsupportedEventTypeError

#: How many messages the middleware keeps between two drains. It takes memory only as they come.
DEPTH, BULKY_DEPTH = 50_000, 1000
_MAX_REMEMBERED = 16_000
_DATA, _INFO = operator.itemgetter(0), operator.itemgetter(1)
_RECEIVED, _SENT = map(operator.itemgetter, ('received_timestamp', 'source_timestamp'))
_NUMBER = 'publication_sequence_number'


class TopicReader:
    """Takes a topic's messages, each once.

    Attributes
    ----------
    offers
        Whether reliable and whether latched, for each subscription.
    subscribed_at
        When the latest was made, on the monotonic clock.
    """

    def __init__(self, node: Node, topic: Topic, group: CallbackGroup) -> None:
        self.topic = topic
        self.offers: list[tuple[bool, bool]] = []
        self.subscribed_at, self.has_delivered = 0.0, False
        self._node, self._group, self._class = node, group, message_class(topic.type)
        self._depth = BULKY_DEPTH if topic.is_bulky else DEPTH
        self._subscriptions: list[tuple[Any, ReceiveTimes]] = []
        self._seen: dict[tuple[int, int], int] = {}
        self._publishers: set[bytes] = set()
        self._numbers = SequenceNumbers(self._count_publishers)
        self._reported: dict[int, int] = {}
        self._has_numbers = False
        self._count = self._counted_lost = self._overflows = 0
        self._early: list[Batch] = []

    def _count_publishers(self) -> int:
        return self._node.count_publishers(self.topic.name) if self.topic.latched else 1

    def losses(self) -> Counter[str]:
        """Return what has gone missing since the last call. ``lost`` is absent if unknown."""
        lost = max(self._numbers.lost, min(self._reported.values(), default=0))
        losses = Counter(overflows=self._overflows)
        if self._has_numbers or lost > self._counted_lost:
            losses['lost'] = max(lost - self._counted_lost, 0)
        self._counted_lost, self._overflows = max(lost, self._counted_lost), 0
        return losses

    def match(self, offers: Collection[tuple[bool, bool]], publishers: Collection[bytes]) -> None:
        """Subscribe for each new offer. Asking more than a publisher offers would get nothing."""
        self._publishers.update(publishers)
        self._numbers.settle(len(self._publishers))
        self._poll_losses()
        for reliable, latched in sorted(set(offers) - set(self.offers), reverse=True):
            qos = QoSProfile(
                depth=self._depth,
                reliability=ReliabilityPolicy['RELIABLE' if reliable else 'BEST_EFFORT'],
                durability=DurabilityPolicy['TRANSIENT_LOCAL' if latched else 'VOLATILE'],
            )
            self._subscriptions.append((self._subscribe(qos), ReceiveTimes()))
            self.offers.append((reliable, latched))
            self.subscribed_at = time.monotonic()

    def _poll_losses(self) -> None:
        context: Any = self._node.context.handle
        for number, (subscription, _) in enumerate(self._subscriptions):
            for handler in subscription.event_handlers:
                with handler, context:
                    wait_set = rclpy_implementation.WaitSet(0, 0, 0, 0, 0, 1, context)
                    handler.add_to_wait_set(wait_set)
                    wait_set.wait(0)
                    if handler.is_ready(wait_set) and (event := handler.take_data()):
                        self._reported[number] = event.total_count

    def _subscribe(self, qos: QoSProfile) -> Any:
        def subscribe(**events: Any) -> Any:
            # The default callbacks would warn of the very mismatch that `match` then mends.
            callbacks = SubscriptionEventCallbacks(use_default_callbacks=False, **events)
            return self._node.create_subscription(
                self._class,
                self.topic.name,
                lambda message: None,
                qos,
                callback_group=self._group,
                event_callbacks=callbacks,
                raw=True,
            )

        try:
            return subscribe(message_lost=lambda event: None)
        except UnsupportedEventTypeError:
            return subscribe()

    def shift(self, step_ns: int) -> None:
        """Follow a step of the wall clock."""
        for _, times in self._subscriptions:
            times.shift(step_ns)
        for batch in self._early:
            batch.time_ns = batch.receive_ns = batch.receive_ns + step_ns

    def take(
        self,
        since_ns: int,
        cutoff_ns: float,
        is_backlog: bool,
        read_wall_ns: Callable[[], int] = time.time_ns,
    ) -> Batch | None:
        """Return what arrived after the one wall time, up to the other. The rest is kept."""
        batches, self._early = self._early, []
        for number, (subscription, times) in enumerate(self._subscriptions):
            began_ns = read_wall_ns()
            with subscription.handle:
                take = functools.partial(subscription.handle.take_message, self._class, True)
                found = list(itertools.islice(iter(take, None), self._depth))
            taking_ns, is_full = (began_ns, read_wall_ns()), len(found) == self._depth
            if len(self._subscriptions) > 1:
                found = [item for item in found if self._is_new(item, number)]
            if not found:
                continue
            infos = list(map(_INFO, found))
            received_ns = np.fromiter(map(_RECEIVED, infos), np.int64, len(infos))
            sent_ns = np.fromiter(map(_SENT, infos), np.int64, len(infos))
            wall_ns = times.of(received_ns, sent_ns, since_ns, taking_ns, is_backlog)
            publishers = self._publishers_of(infos, is_full)
            batch = Batch.received(self.topic, list(map(_DATA, found)), wall_ns, 0, publishers)
            batch.sent_ns = sent_ns
            batch.sequence = [info.get(_NUMBER) or 0 for info in infos]
            batches.append(batch)
        if not batches:
            return None
        self.has_delivered, batch = True, Batch.joined(batches)
        if len(self._subscriptions) > 1:
            batch = batch.take(np.argsort(batch.receive_ns, kind='stable'))
        # Another topic's earlier message may have come just after its own queue was emptied.
        is_early = batch.receive_ns > cutoff_ns
        if not is_early.any():
            return batch
        self._early.append(batch.where(is_early))
        return None if is_early.all() else batch.where(~is_early)

    def _publishers_of(self, infos: list[dict[str, Any]], is_full: bool) -> Any:
        first, self._count = infos[0].get(_NUMBER), self._count + len(infos)
        self._has_numbers = first is not None
        self._overflows += is_full and not self._numbers.continues(first or 0)
        if first is not None:
            return self._numbers.follow([info[_NUMBER] for info in infos])
        # With nothing to go by, the last messages stand for the last of each publisher.
        return np.arange(self._count - len(infos), self._count) % max(self._count_publishers(), 1)

    def _is_new(self, item: tuple[bytes, dict[str, Any]], number: int) -> bool:
        """Return False for a message that another subscription has delivered."""
        key = item[1]['source_timestamp'], len(item[0])
        if len(self._seen) >= 2 * _MAX_REMEMBERED:
            self._seen = dict(list(self._seen.items())[_MAX_REMEMBERED:])
        return self._seen.setdefault(key, number) == number
