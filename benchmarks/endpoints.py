"""The benchmarks' own nodes, and the QoS of the workloads' topics."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator, Mapping
from typing import Any
from unittest import mock

from benchmarks.tf2 import provide_tf2_msgs
from skelarm_recording.messages.topics import Topic

#: Our code leaves Fast DDS as it is for a user who has chosen its transports.
_STOCK_DDS = {'FASTDDS_BUILTIN_TRANSPORTS': 'DEFAULT'}


def endpoint(topic: Topic, depth: int) -> dict[str, Any]:
    """Return the arguments that ``create_publisher`` and ``create_subscription`` share."""
    from rclpy.qos import QoSProfile, ReliabilityPolicy

    from skelarm_recording.ros.message_types import message_class

    if topic.type.startswith('tf2_msgs/'):
        provide_tf2_msgs()
    policy = ReliabilityPolicy.RELIABLE if topic.reliable else ReliabilityPolicy.BEST_EFFORT
    qos = QoSProfile(depth=depth, reliability=policy)
    return {'msg_type': message_class(topic.type), 'topic': topic.name, 'qos_profile': qos}


@contextlib.contextmanager
def main_node(
    name: str, *, publishes: bool, shipped_profile: bool
) -> Iterator[tuple[Any, threading.Event]]:
    """Yield the node of a child process, and the event that a signal sets.

    With `shipped_profile` it has our DDS profile for a publisher, or else that for a listener.
    """
    from rclpy.node import Node

    from skelarm_recording.ros.runtime import ros_session

    if not shipped_profile:
        os.environ.update(_STOCK_DDS)
    with ros_session(publishes=publishes) as session:
        yield Node(name, context=session.context), session.stop


@contextlib.contextmanager
def visiting_node(name: str, environment: Mapping[str, str]) -> Iterator[Any]:
    """Yield a node of this process, in the domain that `environment` names."""
    from rclpy.node import Node

    from skelarm_recording.ros.runtime import ros_context

    with mock.patch.dict(os.environ, {**environment, **_STOCK_DDS}), ros_context() as context:
        node = Node(name, context=context)
        try:
            yield node
        finally:
            node.destroy_node()
