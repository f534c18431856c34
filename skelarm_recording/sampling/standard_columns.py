"""The standard columns of ``frames.csv`` that a topic fills."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

#: Gives the column of a field, by its dotted name.
Fields = Callable[[str], np.ndarray]

_POSITION = ('x', 'y', 'z')
_ANGLES = ('roll', 'pitch', 'yaw')
_IMU = tuple(f'{sensor}_{axis}' for sensor in ('accel', 'gyro') for axis in 'xyz')


def _vector(fields: Fields, name: str, axes: str = 'xyz') -> np.ndarray:
    return np.array([fields(f'{name}.{axis}') for axis in axes])


def _angles(fields: Fields, name: str) -> np.ndarray:
    """Return roll, pitch and yaw about the fixed axes, of quaternions of any length."""
    x, y, z, w = _vector(fields, name, 'xyzw')
    xx = x * x
    yy = y * y
    zz = z * z
    ww = w * w
    norm = xx + yy + zz + ww
    angles = (
        np.arctan2(2 * (w * x + y * z), ww - xx - yy + zz),
        np.arcsin(np.clip(2 * (w * y - z * x) / norm, -1, 1)),
        np.arctan2(2 * (w * z + x * y), ww + xx - yy - zz),
    )
    return np.where((norm > 0) & (norm < np.inf), angles, np.nan)


def _pose(fields: Fields, name: str = 'pose') -> list[np.ndarray]:
    return [*_vector(fields, f'{name}.position'), *_angles(fields, f'{name}.orientation')]


def _odometry(fields: Fields) -> list[np.ndarray]:
    twists = (_vector(fields, f'twist.twist.{kind}') for kind in ('linear', 'angular'))
    return [*_pose(fields, 'pose.pose'), *(np.linalg.norm(twist, axis=0) for twist in twists)]


def _imu(fields: Fields) -> list[np.ndarray]:
    def known(name: str, convert: Callable[[Fields, str], np.ndarray]) -> np.ndarray:
        # A covariance that starts with -1 says that the sensor does not measure this.
        return np.where(fields(f'{name}_covariance')[:, 0] == -1, np.nan, convert(fields, name))

    measured = *known('linear_acceleration', _vector), *known('angular_velocity', _vector)
    return [*measured, *known('orientation', _angles)]


def _battery(fields: Fields) -> list[np.ndarray]:
    charge = fields('charge')
    estimate = fields('percentage') * fields('capacity')
    return [np.where(np.isnan(charge), estimate, charge) * fields('voltage')]


#: Each type's columns, and the function that gives them. The earlier type wins a shared column.
STANDARD_FILLS: dict[str, tuple[tuple[str, ...], Callable[[Fields], list[np.ndarray]]]] = {
    'nav_msgs/msg/Odometry': ((*_POSITION, *_ANGLES, 'linear_speed', 'angular_speed'), _odometry),
    'geometry_msgs/msg/PoseStamped': ((*_POSITION, *_ANGLES), _pose),
    'sensor_msgs/msg/Imu': ((*_IMU, *_ANGLES), _imu),
    'sensor_msgs/msg/BatteryState': (('power',), _battery),
}
