"""Rigid poses, as arrays of shape (7, N) whose rows are `POSE_FIELDS`."""

from __future__ import annotations

import numpy as np

POSE_FIELDS = ('x', 'y', 'z', 'qx', 'qy', 'qz', 'qw')
IDENTITY = np.array([[0.0], [0], [0], [0], [0], [0], [1]])


def compose(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """Return the pose of c in a, given that of b in a and that of c in b."""
    x, y, z, i, j, k, w = outer
    px, py, pz, pi, pj, pk, pw = inner
    tx = 2 * (j * pz - k * py)
    ty = 2 * (k * px - i * pz)
    tz = 2 * (i * py - j * px)
    return np.array(
        [
            x + px + w * tx + j * tz - k * ty,
            y + py + w * ty + k * tx - i * tz,
            z + pz + w * tz + i * ty - j * tx,
            w * pi + i * pw + j * pk - k * pj,
            w * pj + j * pw + k * pi - i * pk,
            w * pk + k * pw + i * pj - j * pi,
            w * pw - i * pi - j * pj - k * pk,
        ]
    )


def invert(poses: np.ndarray) -> np.ndarray:
    """Return the pose of a in b, given that of b in a."""
    turned_back = poses * np.array([[0], [0], [0], [-1], [-1], [-1], [1]])
    moved_back = IDENTITY - poses * np.array([[1], [1], [1], [0], [0], [0], [0]])
    return compose(turned_back, moved_back)


def interpolate(first: np.ndarray, second: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Move in a straight line, and turn at a steady rate the shorter way round.

    Parameters
    ----------
    first, second
        The poses at the two ends, shape (7, N).
    shares
        How far along the way, from 0 to 1, shape (N,).
    """
    cosine = np.einsum('ij,ij->j', first[3:], second[3:])
    # At the floor the weights are those of a straight line, and nothing is divided by zero.
    angle = np.maximum(np.arccos(np.minimum(np.abs(cosine), 1)), 1e-9)
    sine = np.sin(angle)
    poses = np.empty(first.shape)
    poses[:3] = first[:3] + shares * (second[:3] - first[:3])
    poses[3:] = first[3:] * (np.sin((1 - shares) * angle) / sine)
    poses[3:] += second[3:] * np.copysign(np.sin(shares * angle) / sine, cosine)
    return poses


def translations(axis: np.ndarray, metres: np.ndarray) -> np.ndarray:
    """Return the poses after moving along a unit axis."""
    return IDENTITY + np.outer([*axis, 0, 0, 0, 0], metres)


def rotations(axis: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Return the poses after turning about a unit axis."""
    return np.outer([0, 0, 0, *axis, 0], np.sin(angles / 2)) + IDENTITY * np.cos(angles / 2)
