"""The calls and subscriptions by which playback reaches the nodes under test."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from rcl_interfaces.srv import GetParameterTypes
from rclpy.client import Client
from rclpy.node import Node
from rclpy.qos import HistoryPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

from skelarm_recording.errors import ParameterError
from skelarm_recording.ros.message_types import message_class
from skelarm_recording.ros.playback.graph import UNKNOWN_NODE, node_name

#: The first reply shows that the executor has polled its queues since the message arrived, and
#: the second that it has run the callbacks that were ready.
_ROUND_TRIPS = 2
_RESEND_S = 1.0


class _Probe:
    """Learns that a node has handled a message, from its replies to a parameter service.

    ROS gives no other sign. Without the probe, two inputs could reach the node's callbacks in
    either order.
    """

    def __init__(self, client: Client) -> None:
        self.client = client
        self.has_left = False
        self._round_trips_left = 0
        #: The number of the first request of this round trip. Earlier replies do not count.
        self._first_request = 0
        self._asked_at = 0.0

    def begin(self, round_trips: int = _ROUND_TRIPS) -> None:
        self._round_trips_left = round_trips
        self._first_request = self._ask()

    def busy(self) -> bool:
        while self._round_trips_left:
            with self.client.handle:
                header, _ = self.client.handle.take_response(GetParameterTypes.Response)
            if header is None:
                if time.monotonic() - self._asked_at > _RESEND_S:
                    self._ask()
                    if not self.client.service_is_ready():
                        self._round_trips_left = 0
                        self.has_left = True
                return bool(self._round_trips_left)
            if header.request_id.sequence_number >= self._first_request:
                self._round_trips_left -= 1
                if self._round_trips_left:
                    self._first_request = self._ask()
        return False

    def _ask(self) -> int:
        self._asked_at = time.monotonic()
        with self.client.handle:
            return self.client.handle.send_request(GetParameterTypes.Request())


class RosNodeUnderTest:
    """The nodes that publish some topics. Polled, so no executor is needed.

    Attributes
    ----------
    types : dict
        The type of each topic that has been found.
    """

    def __init__(self, owner: Node, topics: Sequence[str]) -> None:
        self.types: dict[str, str] = {}
        self._topics = topics
        # A hidden node of its own, so that the remappings of played topics do not apply.
        self._node = Node(
            f'_{owner.get_name()}_lockstep',
            namespace=owner.get_namespace(),
            context=owner.context,
            use_global_arguments=False,
            enable_rosout=False,
            start_parameter_services=False,
        )
        self._subscriptions: dict[str, Subscription] = {}
        self._names: set[str] = set()
        self._probes: dict[str, _Probe] = {}

    def close(self) -> None:
        """Leave the ROS graph."""
        self._node.destroy_node()

    def subscribe(self) -> list[str]:
        """Subscribe to each topic that has a publisher by now, and return the others."""
        for topic in self._topics:
            try:
                found = self._node.get_publishers_info_by_topic(topic)
            except (RuntimeError, ValueError) as error:
                raise ParameterError(f'{topic!r} is not a topic name') from error
            is_discovered = found and all(info.node_name != UNKNOWN_NODE for info in found)
            if topic in self.types or not is_discovered:
                continue
            self._listen(topic)
            self.types[topic] = found[0].topic_type
            self._names.update(map(node_name, found))
        return [topic for topic in self._topics if topic not in self.types]

    def find_services(self) -> list[str]:
        """Connect to each node's parameter service, and return the nodes that show none."""
        offered = dict(self._node.get_service_names_and_types())
        for name in self._names - set(self._probes):
            if (service := f'{name}/get_parameter_types') in offered:
                self._probes[name] = _Probe(self._node.create_client(GetParameterTypes, service))
        ready = {name for name, probe in self._probes.items() if probe.client.service_is_ready()}
        return sorted(self._names - ready)

    def ping(self) -> None:
        """Call each node. A node counts as `busy` until it replies."""
        for probe in self._probes.values():
            probe.begin()

    def busy(self) -> list[str]:
        """Return the nodes that have yet to finish with what was published."""
        return [name for name, probe in self._probes.items() if probe.busy()]

    def received(self) -> Iterator[tuple[str, bytes]]:
        """Yield what the nodes have published since the last call."""
        for topic, subscription in self._subscriptions.items():
            with subscription.handle:
                while taken := subscription.handle.take_message(subscription.msg_type, True):
                    payload, _ = taken
                    yield topic, payload

    def _listen(self, topic: str) -> None:
        if not (found := self._node.get_publishers_info_by_topic(topic)):
            return
        reliable = all(
            info.qos_profile.reliability == ReliabilityPolicy.RELIABLE for info in found
        )
        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        qos = QoSProfile(history=HistoryPolicy.KEEP_ALL, reliability=policy)
        self._subscriptions[topic] = self._node.create_subscription(
            message_class(found[0].topic_type), topic, lambda _: None, qos, raw=True
        )
