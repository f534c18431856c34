"""A node in the test's own process that publishes to the recorder and calls its services."""

import json
import os
import time

from rcl_interfaces.srv import SetParameters
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.utilities import get_rmw_implementation_identifier
from std_srvs.srv import Trigger

from skelarm_recording.messages.values import make_header
from skelarm_recording.ros.message_types import message_class, to_message
from support.audience import Audience
from support.harness import TYPES, joints


class Speaker(Audience):
    """Follows the recorder's status. A topic's type follows from the last word of its name."""

    def __init__(self):
        super().__init__()
        self.statuses = self.listen('/recorder/status', 'std_msgs/msg/String', 1, latched=True)

    @property
    def status(self):
        return json.loads(self.statuses[-1].data) if self.statuses else {}

    def until_status(self, **wanted):
        self.until(lambda: self.status.items() >= wanted.items())

    def advertise(self, topic, kind=None, reliable=True, latched=False, depth=1000):
        qos = QoSProfile(
            depth=depth,
            reliability=ReliabilityPolicy['RELIABLE' if reliable else 'BEST_EFFORT'],
            durability=DurabilityPolicy['TRANSIENT_LOCAL' if latched else 'VOLATILE'],
        )
        kind = kind or TYPES[topic.rpartition('/')[2]]
        return self.node.create_publisher(message_class(kind), topic, qos)

    def matched(self, *publishers):
        self.until(lambda: all(publisher.get_subscription_count() for publisher in publishers))

    def acknowledged(self, *publishers):
        assert all(each.wait_for_all_acked(Duration(seconds=30)) for each in publishers)

    def send(self, publisher, values, stamp_ns=None):
        if hasattr(publisher.msg_type, 'header'):
            values = {'header': make_header(stamp_ns or time.time_ns(), 'base'), **values}
        publisher.publish(message := to_message(values, publisher.msg_type))
        return message

    def move(self, publisher, positions, pause=0.005):
        """Send a joint at each of the positions, paced as a robot would."""
        for position in positions:
            self.send(publisher, joints({'a': position}))
            time.sleep(pause)

    def connect(self, *services):
        for service in services:
            kind = SetParameters if service == 'set_parameters' else Trigger
            self._clients[service] = self.node.create_client(kind, f'/recorder/{service}')


def has_sequence_numbers():
    """Tell whether this ROS gives a message's sequence number. Humble and Cyclone DDS do not."""
    is_fast_dds = 'fastrtps' in get_rmw_implementation_identifier()
    return is_fast_dds and os.environ.get('ROS_DISTRO') != 'humble'
