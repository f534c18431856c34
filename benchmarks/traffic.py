"""The workloads, and their messages in order of time. None of this needs ROS."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks import payloads
from benchmarks.senders import Sender
from skelarm_recording.messages.schema import SEPARATOR
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import IMAGE, JOINT_STATE, POINT_CLOUD, TF_MESSAGE, Topic
from skelarm_recording.messages.values import NS_PER_S

JOINT_TOPIC = '/joint_states'
START_NS = 1_700_000_000 * NS_PER_S
#: Stamps that fell exactly on their period would compress as no real ones do.
MAX_JITTER_NS = 20_000
_TEMPERATURE = 'sensor_msgs/msg/Temperature'
_TEMPERATURE_DEFINITION = f"""std_msgs/Header header
float64 temperature
float64 variance
{SEPARATOR}
MSG: std_msgs/Header
builtin_interfaces/Time stamp
string frame_id
{SEPARATOR}
MSG: builtin_interfaces/Time
int32 sec
uint32 nanosec
"""


def _topic(name: str, type: str) -> Topic:
    if type == _TEMPERATURE:
        return Topic(name, type, _TEMPERATURE_DEFINITION)
    return standard_topic(name, type)


def _sender(
    name: str,
    type: str,
    rate: int,
    make: Callable[..., Iterator[bytes]],
    reliable: bool = True,
    **options: Any,
) -> Sender:
    topic = dataclasses.replace(_topic(name, type), reliable=reliable)
    return Sender(topic, rate, functools.partial(make, **options))


def _big(topics_per_rate: int, width: int, height: int, rings: int) -> list[Sender]:
    """Return small topics at three rates, two cameras, and a lidar with 1,000 points a ring."""
    kinds = itertools.cycle(
        [
            ('wrench', 'geometry_msgs/WrenchStamped', payloads.wrench),
            ('pose', 'geometry_msgs/PoseStamped', payloads.pose),
            ('temperature', _TEMPERATURE, payloads.temperature),
            ('imu', 'sensor_msgs/Imu', payloads.imu),
        ]
    )
    senders = []
    for rate in (10, 20, 50):
        for _ in range(topics_per_rate):
            word, type, make = next(kinds)
            senders.append(_sender(f'/sensor_{len(senders)}/{word}', type, rate, make))
    size = {'width': width, 'height': height}
    return [
        *senders,
        _sender('/left/image_raw', IMAGE, 15, payloads.images, **size),
        _sender('/right/image_raw', IMAGE, 15, payloads.images, **size, mirrored=True),
        _sender('/points', POINT_CLOUD, 10, payloads.cloud, rings=rings, width=1000),
    ]


def _imus(count: int) -> list[Sender]:
    return [_sender(f'/sensor_{n}/imu', 'sensor_msgs/Imu', 10, payloads.imu) for n in range(count)]


_ARM = ('base_link', *(f'arm_{n}_link' for n in range(12)))
_ONE_JOINT = _sender(JOINT_TOPIC, JOINT_STATE, 100, payloads.arm_joints, count=1)
_VGA = {'width': 640, 'height': 480}

WORKLOADS = {
    'robot': [
        _sender(JOINT_TOPIC, JOINT_STATE, 500, payloads.arm_joints, count=12),
        _sender('/wrench', 'geometry_msgs/WrenchStamped', 500, payloads.wrench),
        _sender('/imu', 'sensor_msgs/Imu', 400, payloads.imu),
        _sender('/odom', 'nav_msgs/Odometry', 50, payloads.odometry),
        _sender('/cmd_vel', 'geometry_msgs/Twist', 20, payloads.velocity_command),
        _sender('/tf', TF_MESSAGE, 100, payloads.transforms, chain=_ARM),
        _sender('/tf', TF_MESSAGE, 50, payloads.transforms, chain=('odom', 'base_link')),
        _sender('/tf', TF_MESSAGE, 10, payloads.transforms, chain=('map', 'odom')),
        _sender('/scan', 'sensor_msgs/LaserScan', 40, payloads.scan),
        _sender('/points', POINT_CLOUD, 10, payloads.cloud),
        _sender('/diagnostics', 'diagnostic_msgs/DiagnosticArray', 10, payloads.diagnostics),
        _sender('/plan', 'nav_msgs/Path', 2, payloads.path, count=200),
    ],
    'big': _big(topics_per_rate=50, width=1280, height=720, rings=64),
    'big_in_miniature': _big(topics_per_rate=4, width=160, height=120, rings=2),
    '100_imus': _imus(100),
    '300_imus': _imus(300),
    '1000_imus': _imus(1000),
    'joints': [_sender(JOINT_TOPIC, JOINT_STATE, 1000, payloads.thirty_joints)],
    'cameras': [
        _sender(JOINT_TOPIC, JOINT_STATE, 500, payloads.thirty_joints),
        _sender('/left/image_raw', IMAGE, 30, payloads.images, **_VGA),
        _sender('/right/image_raw', IMAGE, 30, payloads.images, **_VGA, mirrored=True),
    ],
    'overload': [
        _sender(JOINT_TOPIC, JOINT_STATE, 500, payloads.thirty_joints),
        _sender('/near/image_raw', IMAGE, 30, payloads.images, width=1280, height=720),
        _sender('/far/image_raw', IMAGE, 30, payloads.images, width=1920, height=1080),
    ],
    'rgbd': [
        _sender('/camera/color/image_raw', IMAGE, 10, payloads.images, **_VGA),
        _sender('/camera/depth/image_rect_raw', IMAGE, 10, payloads.depth_images, **_VGA),
    ],
    'large': [
        _sender(
            '/large/image_raw', IMAGE, 30, payloads.images, reliable=False, width=1280, height=720
        )
    ],
    'heavy': [_ONE_JOINT, _sender('/plan', 'nav_msgs/Path', 20, payloads.path, count=1000)],
    'markers': [_ONE_JOINT, _sender('/marker', 'visualization_msgs/Marker', 10, payloads.marker)],
    'one_joint': [_ONE_JOINT],
}


def topics_of(name: str) -> dict[str, Topic]:
    """Return a workload's topics by name."""
    return {sender.topic.name: sender.topic for sender in WORKLOADS[name]}


def traffic(
    name: str, seconds: float, start_ns: int = START_NS
) -> Iterator[tuple[str, int, bytes]]:
    """Yield the topic, time and bytes of each message, in order of time.

    Every stamp in a message equals its time, which is at most `MAX_JITTER_NS` after a multiple of
    its sender's period. The same arguments give the same bytes, and a longer run begins with them.
    """
    slots = [(sender, n) for sender in WORKLOADS[name] for n in range(sender.rate)]
    due_ns = np.array([n * NS_PER_S // sender.rate for sender, n in slots])
    random = np.random.default_rng(0)
    for second in range(math.ceil(seconds)):
        times_ns = start_ns + second * NS_PER_S + due_ns
        times_ns += random.integers(MAX_JITTER_NS, size=len(slots))
        order = np.argsort(times_ns, kind='stable')
        order = order[due_ns[order] < round((seconds - second) * NS_PER_S)]
        for slot, time_ns in zip(order.tolist(), times_ns[order].tolist(), strict=True):
            sender, n = slots[slot]
            yield sender.topic.name, time_ns, sender.payload(second * sender.rate + n, time_ns)
