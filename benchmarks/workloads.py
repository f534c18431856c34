"""The workloads' publisher, and the counter that is their baseline.

python -m benchmarks.workloads publish robot 15 [default-dds]
python -m benchmarks.workloads count robot
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from benchmarks.payloads import JOINT_NAMES, joint_values
from benchmarks.tf2 import provide_tf2_msgs
from benchmarks.traffic import JOINT_TOPIC, WORKLOADS, topics_of, traffic
from skelarm_recording.messages.topics import Topic

__all__ = ['JOINT_NAMES', 'JOINT_TOPIC', 'count', 'joint_values', 'publish']

#: The start is announced this early, so that a benchmark can read the subscriber's CPU at it.
_NOTICE_NS = 200_000_000


def _endpoint(topic: Topic) -> dict[str, Any]:
    """Return the arguments that a publisher and a subscription share."""
    from rclpy.qos import QoSProfile, ReliabilityPolicy

    from skelarm_recording.ros.message_types import message_class

    if topic.type.startswith('tf2_msgs/'):
        provide_tf2_msgs()
    policy = ReliabilityPolicy.RELIABLE if topic.reliable else ReliabilityPolicy.BEST_EFFORT
    qos = QoSProfile(depth=30 if topic.is_bulky else 1000, reliability=policy)
    return {'msg_type': message_class(topic.type), 'topic': topic.name, 'qos_profile': qos}


@contextlib.contextmanager
def _node(name: str, profile: bool) -> Iterator[tuple[Any, Any]]:
    """Yield a node and its stop event, on the shipped DDS profile or on Fast DDS's defaults."""
    from rclpy.node import Node

    from skelarm_recording.ros.runtime import ros_session

    if not profile:
        os.environ['FASTDDS_BUILTIN_TRANSPORTS'] = 'DEFAULT'
    with ros_session() as session:
        yield Node(name, context=session.context), session.stop


def publish(name: str, seconds: float, profile: bool = True) -> None:
    """Once every topic has a subscriber, publish ``traffic(name, seconds, START_NS)`` on time.

    Prints ``started START_NS`` first, and the counts as JSON last, and then waits for a signal.
    """
    for sender in WORKLOADS[name]:
        sender.payload(0, 0)  # Serialises all of them, which would make the first ones late.
    with _node('workload', profile) as (node, stop):
        publishers = {
            t.name: node.create_publisher(**_endpoint(t)) for t in topics_of(name).values()
        }
        while not all(publisher.get_subscription_count() for publisher in publishers.values()):
            if stop.wait(0.05):
                return
        time.sleep(1.5)
        start_ns, sent = time.time_ns() + _NOTICE_NS, dict.fromkeys(publishers, 0)
        print('started', start_ns, flush=True)
        for topic, time_ns, payload in traffic(name, seconds, start_ns):
            if stop.is_set():
                break
            if (early_ns := time_ns - time.time_ns()) > 0:
                time.sleep(early_ns / 1e9)
            publishers[topic].publish(payload)
            sent[topic] += 1
        print(json.dumps(sent), flush=True)
        stop.wait(60)


def count(name: str) -> None:
    """Count typed messages on the default executor until interrupted, and print the counts."""
    from rclpy.executors import SingleThreadedExecutor

    counts: Counter[str] = Counter()

    def counted(topic: str, _: object) -> None:
        counts[topic] += 1

    with _node('counter', profile=False) as (node, stop):
        for topic in topics_of(name).values():
            callback = functools.partial(counted, topic.name)
            node.create_subscription(callback=callback, **_endpoint(topic))
        executor = SingleThreadedExecutor(context=node.context)
        executor.add_node(node)
        print('ready', flush=True)
        while not stop.is_set():
            executor.spin_once(timeout_sec=0.5)
        print(json.dumps(counts), flush=True)


if __name__ == '__main__':
    verb, name, *rest = sys.argv[1:]
    if verb == 'count':
        count(name)
    else:
        publish(name, float(rest[0]), profile='default-dds' not in rest)
