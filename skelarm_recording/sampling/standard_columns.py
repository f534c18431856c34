"""The standard columns of ``frames.csv`` that a message fills."""

from __future__ import annotations

import math
from collections.abc import Callable

from skelarm_recording.messages.values import Values

_POSITION, _ANGLES = ('x', 'y', 'z'), ('roll', 'pitch', 'yaw')
_IMU = tuple(f'{sensor}_{axis}' for sensor in ('accel', 'gyro') for axis in 'xyz')
_UNKNOWN = (math.nan,) * 3


def _vector(vector: Values) -> tuple[float, ...]:
    return vector['x'], vector['y'], vector['z']


def _angles(quaternion: Values) -> tuple[float, ...]:
    """Return roll, pitch and yaw about the fixed axes, of a quaternion of any length."""
    x, y, z, w = (*_vector(quaternion), quaternion['w'])
    norm = x * x + y * y + z * z + w * w
    if not 0 < norm < math.inf:
        return _UNKNOWN
    return (
        math.atan2(2 * (w * x + y * z), w * w - x * x - y * y + z * z),
        math.asin(max(-1.0, min(1.0, 2 * (w * y - z * x) / norm))),
        math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z),
    )


def _pose(stamped: Values) -> tuple[float, ...]:
    return *_vector(stamped['pose']['position']), *_angles(stamped['pose']['orientation'])


def _odometry(odometry: Values) -> tuple[float, ...]:
    twist = odometry['twist']['twist']
    speeds = (math.hypot(*_vector(twist[kind])) for kind in ('linear', 'angular'))
    return *_pose(odometry['pose']), *speeds


def _imu(imu: Values) -> tuple[float, ...]:
    def known(field: str, convert: Callable[[Values], tuple[float, ...]]) -> tuple[float, ...]:
        # A covariance that starts with -1 says that the sensor does not measure this.
        return _UNKNOWN if imu[f'{field}_covariance'][0] == -1 else convert(imu[field])

    measured = *known('linear_acceleration', _vector), *known('angular_velocity', _vector)
    return *measured, *known('orientation', _angles)


def _battery(battery: Values) -> tuple[float, ...]:
    charge = battery['charge']
    if math.isnan(charge):
        charge = battery['percentage'] * battery['capacity']
    return (charge * battery['voltage'],)


#: By message type: its columns, and their values. Of two types with a column, the earlier has it.
STANDARD_FILLS: dict[str, tuple[tuple[str, ...], Callable[[Values], tuple[float, ...]]]] = {
    'nav_msgs/msg/Odometry': ((*_POSITION, *_ANGLES, 'linear_speed', 'angular_speed'), _odometry),
    'geometry_msgs/msg/PoseStamped': ((*_POSITION, *_ANGLES), _pose),
    'sensor_msgs/msg/Imu': ((*_IMU, *_ANGLES), _imu),
    'sensor_msgs/msg/BatteryState': (('power',), _battery),
}
