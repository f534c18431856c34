"""Bags of poses, joints and a trajectory controller's messages, with times in seconds."""

import math

import numpy as np

from support.bags import SECOND, START, Messages

_POINT = 'trajectory_msgs/JointTrajectoryPoint'
#: As on Humble, which has the fields' old names beside the new.
_STATE = ''.join(f'{_POINT} {field}\n' for field in ('reference', 'feedback', 'desired', 'actual'))
ROS = Messages(
    custom={
        'control_msgs/msg/JointTrajectoryControllerState': (
            f'std_msgs/Header header\nstring[] joint_names\n{_STATE}'
        )
    }
)


def ns(time):
    return START + round(time * SECOND)


def write(path, entries):
    return ROS.write(path, sorted(entries, key=lambda entry: entry[1]))


def _place(kind, xyz, yaw):
    turn = ROS.make('geometry_msgs/Quaternion', 0, 0.6 * math.sin(yaw / 2), 0, math.cos(yaw / 2))
    turn.z = 0.8 * math.sin(yaw / 2)
    return ROS.make(f'geometry_msgs/{kind}', *xyz), turn


def pose(topic, time, xyz, yaw=0.0, lag=0.0):
    """A topic with odom in its name has odometry, and amcl's has a covariance."""
    header = ROS.header(ns(time), 'map')
    placed = ROS.make('geometry_msgs/Pose', *_place('Point', xyz, yaw))
    unsure = ROS.make('geometry_msgs/PoseWithCovariance', placed, np.zeros(36))
    if 'odom' in topic:
        still = ROS.make('geometry_msgs/TwistWithCovariance', twist(0.0), np.zeros(36))
        message = ROS.make('nav_msgs/Odometry', header, 'base', unsure, still)
    elif 'amcl' in topic:
        message = ROS.make('geometry_msgs/PoseWithCovarianceStamped', header, unsure)
    else:
        message = ROS.make('geometry_msgs/PoseStamped', header, placed)
    return topic, ns(time + lag), message


def twist(speed):
    vectors = (ROS.make('geometry_msgs/Vector3', x, 0.0, 0.0) for x in (speed, 0.0))
    return ROS.make('geometry_msgs/Twist', *vectors)


def transform(parent, child, time, xyz, yaw=0.0):
    placed = ROS.make('geometry_msgs/Transform', *_place('Vector3', xyz, yaw))
    header = ROS.header(ns(time), parent)
    stamped = ROS.make('geometry_msgs/TransformStamped', header, child, placed)
    return '/tf', ns(time), ROS.make('tf2_msgs/TFMessage', [stamped])


def joints(topic, time, lag=0.0, **positions):
    """A position may be a pair, with its velocity."""
    pairs = np.array([np.append(own, 0)[:2] for own in positions.values()], float)
    fields = list(positions), pairs[:, 0].copy(), pairs[:, 1].copy(), np.empty(0)
    return topic, ns(time + lag), ROS.make('sensor_msgs/JointState', ROS.header(ns(time)), *fields)


def _point(time, *derivatives):
    fields = [np.array(own, float, ndmin=1) for own in (*derivatives, [], [], [], [])[:4]]
    wait = ROS.make('builtin_interfaces/Duration', *divmod(round(time * SECOND), SECOND))
    return ROS.make(_POINT, *fields, wait)


def trajectory(time, points, stamp=None, topic='/arm/joint_trajectory', names=('elbow',)):
    """A point is its time from the start, its position, and maybe velocity and acceleration."""
    header = ROS.header(0 if stamp is None else ns(stamp))
    made = [_point(*point) for point in points]
    return topic, ns(time), ROS.make('trajectory_msgs/JointTrajectory', header, list(names), made)


def controller_state(time, target, position, has_old_names=False):
    filled = [_point(0, target), _point(0, position)]
    blank = [_point(0)] * 2
    points = blank + filled if has_old_names else filled + blank
    kind = 'control_msgs/JointTrajectoryControllerState'
    message = ROS.make(kind, ROS.header(ns(time)), ['elbow'], *points)
    return '/arm/controller_state', ns(time), message
