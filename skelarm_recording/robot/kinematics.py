"""Rotations and forward kinematics, for many frames at once."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.robot.urdf import Joint, Urdf

#: Positions shaped (N, 3) and rotation matrices shaped (N, 3, 3).
Poses = tuple[np.ndarray, np.ndarray]


def _unit_components(quaternions: np.ndarray) -> np.ndarray:
    with np.errstate(invalid='ignore'):
        unit = quaternions / np.linalg.norm(quaternions, axis=-1, keepdims=True)
    return np.moveaxis(unit, -1, 0)


def euler_angles(quaternions: np.ndarray) -> np.ndarray:
    """Turn wxyz quaternions, shape (..., 4), into roll, pitch and yaw, shape (..., 3)."""
    w, x, y, z = _unit_components(quaternions)
    roll = np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    pitch = np.arcsin(np.clip(2 * (w * y - z * x), -1, 1))
    yaw = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    return np.stack([roll, pitch, yaw], -1)


def quaternion_matrices(quaternions: np.ndarray) -> np.ndarray:
    """Turn wxyz quaternions, shape (..., 4), into rotation matrices."""
    w, x, y, z = _unit_components(quaternions)
    cross = _cross_matrices(np.stack([x, y, z], -1))
    return np.eye(3) + 2 * w[..., None, None] * cross + 2 * cross @ cross


def euler_matrices(roll: ArrayLike, pitch: ArrayLike, yaw: ArrayLike) -> np.ndarray:
    """Return the rotations by angles in rad about the fixed x, y and z axes, in that order."""
    x, y, z = np.eye(3)
    return _axis_rotations(z, yaw) @ _axis_rotations(y, pitch) @ _axis_rotations(x, roll)


def _cross_matrices(vectors: np.ndarray) -> np.ndarray:
    return np.cross(np.eye(3), vectors[..., None, :])


def _axis_rotations(axis: np.ndarray, angles: ArrayLike) -> np.ndarray:
    cross = _cross_matrices(axis)
    angle = np.asarray(angles, np.float64)[..., None, None]
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * (cross @ cross)


def link_poses(urdf: Urdf, link: str, root: Poses, positions: Mapping[str, np.ndarray]) -> Poses:
    """Return where a link is at each of N moments.

    Parameters
    ----------
    urdf, link
        The robot, and the name of the link.
    root
        The poses of the child of a floating joint if the link hangs from one, and else those of
        the first link of the tree.
    positions
        By joint, in rad or m, shape (N,).

    Raises
    ------
    ParameterError
        If `positions` lacks a joint that moves the link.
    """
    position, rotation = root
    for joint in _chain(urdf, link):
        position = position + rotation @ np.array(joint.xyz)
        rotation = rotation @ euler_matrices(*joint.rpy)
        if joint.type == 'fixed':
            continue
        axis = np.array(joint.axis) / (np.linalg.norm(joint.axis) or 1)
        if joint.name in positions:
            amount = positions[joint.name]
        elif joint.mimic and joint.mimic.leader in positions:
            amount = positions[joint.mimic.leader] * joint.mimic.multiplier + joint.mimic.offset
        else:
            raise ParameterError(f'joint {joint.name!r} moves {link!r}, but has no positions')
        if joint.type == 'prismatic':
            position = position + (rotation @ axis) * amount[:, None]
        else:
            rotation = rotation @ _axis_rotations(axis, amount)
    return position, rotation


def _chain(urdf: Urdf, link: str) -> list[Joint]:
    above = {joint.child: joint for joint in urdf.joints.values()}
    chain: list[Joint] = []
    while link in above and above[link].type not in ('floating', 'planar'):
        chain.append(above[link])
        link = above[link].parent
        if len(chain) > len(above):
            raise FormatError(f'the joints of the URDF form a loop through link {link!r}')
    return chain[::-1]
