"""The subscriptions of one topic: one for each QoS that its publishers offer."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from skelarm_recording.messages.topics import Topic
from skelarm_recording.recorder.session import MAX_STEP_BACK_NS
from skelarm_recording.ros.message_types import message_class

try:
    from rclpy.event_handler import SubscriptionEventCallbacks, UnsupportedEventTypeError
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks, UnsupportedEventTypeError

#: Topic, the wall time at which the middleware received it, and the serialised message.
Taken = tuple[str, int, bytes]

#: How many messages the middleware keeps between two drains.
DEPTH, BULKY_DEPTH = 4000, 60
_MAX_REMEMBERED = 4 * DEPTH


class TopicReader:
    """Takes a topic's messages under the name `label`, each once.

    Attributes
    ----------
    offers
        Whether reliable and whether latched, for each subscription.
    subscribed_at
        When the latest was made, on the monotonic clock.
    """

    def __init__(self, node: Node, topic: Topic, group: CallbackGroup, label: str) -> None:
        self.topic, self.schema = topic, topic.schema
        self.message_class = message_class(topic.type)
        self.offers: list[tuple[bool, bool]] = []
        self.subscribed_at, self.has_delivered = 0.0, False
        self._node, self._group, self._label = node, group, label
        self._subscriptions: list[Any] = []
        self._seen: dict[tuple[int, int], int] = {}
        self._publishers: Sequence[bytes] = ()
        self._reported: dict[int, int] = {}
        self._sequence: int | None = None
        self._skipped = self._suspected = self._latest_ns = 0
        self._is_in_sequence = True

    @property
    def lost(self) -> int:
        """How many messages the middleware reported lost, or skipped in a publisher's numbers."""
        return max(self._skipped, min(self._reported.values(), default=0))

    def match(self, offers: Collection[tuple[bool, bool]], publishers: Sequence[bytes]) -> None:
        """Subscribe for each new offer. Asking more than a publisher offers would get nothing."""
        # Messages do not say who sent them, so gaps count only while there is one publisher.
        if len(publishers) == 1 and publishers == self._publishers and self._is_in_sequence:
            self._skipped += self._suspected
        self._publishers, self._suspected, self._is_in_sequence = publishers, 0, True
        self._poll_losses()
        depth = BULKY_DEPTH if self.topic.is_bulky else DEPTH
        for reliable, latched in sorted(set(offers) - set(self.offers), reverse=True):
            qos = QoSProfile(
                depth=depth,
                reliability=ReliabilityPolicy['RELIABLE' if reliable else 'BEST_EFFORT'],
                durability=DurabilityPolicy['TRANSIENT_LOCAL' if latched else 'VOLATILE'],
            )
            self._subscriptions.append(self._subscribe(qos))
            self.offers.append((reliable, latched))
            self.subscribed_at = time.monotonic()

    def _poll_losses(self) -> None:
        context: Any = self._node.context.handle
        for number, subscription in enumerate(self._subscriptions):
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
                self.message_class,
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

    def take(self, since_ns: int, now_ns: int) -> Iterator[list[Taken]]:
        """Yield each subscription's new messages. The times are of the last drain and this one."""
        for number, subscription in enumerate(self._subscriptions):
            with subscription.handle:
                take = functools.partial(
                    subscription.handle.take_message, self.message_class, True
                )
                found = list(itertools.islice(iter(take, None), DEPTH))
            if len(self._subscriptions) > 1:
                found = [item for item in found if self._is_new(item, number)]
            elif found:
                self._count_skipped(found[-1][1].get('publication_sequence_number'), len(found))
            if found:
                self.has_delivered = True
                yield list(self._timed(found, since_ns, now_ns))

    def _timed(self, found: list[Any], since_ns: int, now_ns: int) -> Iterator[Taken]:
        latest_ns = self._latest_ns
        for data, info in found:
            time_ns = info['received_timestamp']
            if not 0 < time_ns < now_ns:
                # Cyclone DDS gives 0 or the moment of taking; the sender's time may be nearer.
                time_ns, sent_ns = time_ns or now_ns, info['source_timestamp']
                time_ns = sent_ns if 2 * since_ns - now_ns <= sent_ns <= time_ns else time_ns
            # A topic keeps its order, unless the wall clock has really been set back.
            if not 0 < latest_ns - time_ns < MAX_STEP_BACK_NS:
                latest_ns = time_ns
            yield self._label, latest_ns, data
        self._latest_ns = latest_ns

    def _is_new(self, item: tuple[bytes, dict[str, Any]], number: int) -> bool:
        """Return False for a message that another subscription has delivered."""
        key = item[1]['source_timestamp'], len(item[0])
        if len(self._seen) >= 2 * _MAX_REMEMBERED:
            self._seen = dict(list(self._seen.items())[_MAX_REMEMBERED:])
        return self._seen.setdefault(key, number) == number

    def _count_skipped(self, sequence: int | None, taken: int) -> None:
        if sequence is not None and self._sequence is not None:
            skipped = sequence - self._sequence - taken
            self._suspected += skipped
            self._is_in_sequence &= skipped >= 0
        self._sequence = sequence
