"""The workloads' publisher, and the counter that is their baseline.

python -m benchmarks.workloads publish joints 15
python -m benchmarks.workloads count joints
"""

from __future__ import annotations

import array
import functools
import json
import os
import struct
import sys
import time
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from benchmarks.photographs import photographs

JOINT_TOPIC = '/joint_states'
JOINT_NAMES = [
    f'{side}_{limb}_{n}_joint'
    for side in 'lr'
    for limb in ('arm', 'leg', 'hand')
    for n in range(5)
]
CAMERA_RATE = 30


class Workload(NamedTuple):
    """Thirty joints at `joint_rate`, and rgb8 cameras at 30 Hz."""

    joint_rate: int
    cameras: tuple[str, ...] = ()
    size: tuple[int, int] = (640, 480)
    reliable: bool = True


WORKLOADS = {
    'joints': Workload(1000),
    'cameras': Workload(500, ('/left/image_raw', '/right/image_raw')),
    'large': Workload(0, ('/large/image_raw',), (1280, 720), reliable=False),
}


@functools.cache
def _joint_table() -> np.ndarray:
    time_s = np.arange(4999)[:, None, None] / 1000
    phase = np.arange(3 * len(JOINT_NAMES)).reshape(3, -1)
    noise = np.random.default_rng(1).normal(0, 0.01, (len(time_s), *phase.shape))
    return np.sin(time_s + phase) + noise


def joint_values(index: int) -> np.ndarray:
    """Return the positions, velocities and efforts of a message. The first is its index."""
    values = _joint_table()[index % len(_joint_table())].copy()
    values[0, 0] = index
    return values


@functools.cache
def images_of(workload: Workload) -> list[np.ndarray]:
    """Return the images that each camera sends in turn."""
    return photographs(*workload.size, 3)


def joint_payload(index: int, stamp_ns: int) -> bytes:
    """Return a serialised joint message. Patching bytes leaves the cores to the recorder."""
    payload, offsets = _joint_template()
    struct.pack_into('<iI', payload, 4, *divmod(stamp_ns, 10**9))
    for offset, values in zip(offsets, joint_values(index), strict=True):
        payload[offset : offset + values.nbytes] = values.tobytes()
    return bytes(payload)


@functools.cache
def _joint_template() -> tuple[bytearray, list[int]]:
    from rclpy.serialization import serialize_message
    from sensor_msgs.msg import JointState

    values = joint_values(12345)
    fields = dict(zip(('position', 'velocity', 'effort'), values.tolist(), strict=True))
    payload = bytearray(serialize_message(JointState(name=JOINT_NAMES, **fields)))
    return payload, [payload.index(row.tobytes()) for row in values]


def _qos(workload: Workload, depth: int) -> Any:
    from rclpy.qos import QoSProfile, ReliabilityPolicy

    policy = ReliabilityPolicy.RELIABLE if workload.reliable else ReliabilityPolicy.BEST_EFFORT
    return QoSProfile(depth=depth, reliability=policy)


def _session(profile: bool) -> Any:
    """Run ROS with the shipped publisher's profile, or with Fast DDS's defaults."""
    from skelarm_recording.ros.runtime import ros_session

    if not profile:
        os.environ['FASTDDS_BUILTIN_TRANSPORTS'] = 'DEFAULT'
    return ros_session()


def publish(workload: Workload, seconds: float, profile: bool = True) -> None:
    """Wait for a subscriber, print ``started``, publish on time, and print what was sent."""
    from rclpy.node import Node
    from rclpy.serialization import serialize_message
    from sensor_msgs.msg import Image, JointState

    with _session(profile) as session:
        node = Node('workload', context=session.context)
        width, height = workload.size
        images = []
        for pixels in images_of(workload) if workload.cameras else ():
            data = array.array('B', pixels.tobytes())
            image = Image(height=height, width=width, encoding='rgb8', step=3 * width, data=data)
            images.append(bytearray(serialize_message(image)))
        rates = dict.fromkeys(workload.cameras, CAMERA_RATE)
        publishers = {t: node.create_publisher(Image, t, _qos(workload, 30)) for t in rates}
        if workload.joint_rate:
            rates[JOINT_TOPIC] = workload.joint_rate
            publishers[JOINT_TOPIC] = node.create_publisher(JointState, JOINT_TOPIC, 1000)
            joint_payload(0, 0)
        while not all(publisher.get_subscription_count() for publisher in publishers.values()):
            if session.stop.wait(0.05):
                return
        time.sleep(1.5)
        print('started', flush=True)
        start_ns, sent = time.time_ns(), dict.fromkeys(rates, 0)
        while not session.stop.is_set():
            due, topic = min((sent[topic] / rate, topic) for topic, rate in rates.items())
            if due >= seconds:
                break
            time.sleep(max(due - (time.time_ns() - start_ns) / 1e9, 0))
            if topic == JOINT_TOPIC:
                payload = joint_payload(sent[topic], time.time_ns())
            else:
                image = images[sent[topic] % len(images)]
                struct.pack_into('<iI', image, 4, *divmod(time.time_ns(), 10**9))
                payload = bytes(image)
            publishers[topic].publish(payload)
            sent[topic] += 1
        print(json.dumps(sent), flush=True)
        session.stop.wait(60)


def count(workload: Workload) -> None:
    """Count typed messages on the default executor until interrupted, and print the counts."""
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.node import Node
    from sensor_msgs.msg import Image, JointState

    counts: Counter[str] = Counter()

    def counted(topic: str, _: object) -> None:
        counts[topic] += 1

    with _session(profile=False) as session:
        node = Node('counter', context=session.context)
        for topic in workload.cameras:
            callback = functools.partial(counted, topic)
            node.create_subscription(Image, topic, callback, _qos(workload, 30))
        if workload.joint_rate:
            callback = functools.partial(counted, JOINT_TOPIC)
            node.create_subscription(JointState, JOINT_TOPIC, callback, 1000)
        executor = SingleThreadedExecutor(context=session.context)
        executor.add_node(node)
        print('ready', flush=True)
        while not session.stop.is_set():
            executor.spin_once(timeout_sec=0.5)
        print(json.dumps(counts), flush=True)


if __name__ == '__main__':
    verb, name, *rest = sys.argv[1:]
    if verb == 'count':
        count(WORKLOADS[name])
    else:
        publish(WORKLOADS[name], float(rest[0]), profile='default-dds' not in rest)
