"""How uncertain a position or a heading is, as shapes of one standard deviation."""

from __future__ import annotations

import math

import numpy as np

from skelarm_recording.viewer.scene.primitives import Primitive, Solids, Triangles, solid_matrices

#: Drivers give a variance of this or more for what they do not estimate.
UNKNOWN_VARIANCE = 1e3
_POSITION_SPREAD = (0.8, 0.2, 0.8, 0.3)
_HEADING_SPREAD = (0.95, 0.75, 0.1, 0.5)


def position_spread(covariance: np.ndarray) -> tuple[list[Primitive], str]:
    """Return the ellipsoid of one standard deviation, or else why a covariance has none."""
    covariance = np.array(covariance, float)
    if not covariance[2, 2] < UNKNOWN_VARIANCE:
        covariance[2] = 0
        covariance[:, 2] = 0
    if not covariance.any():
        return [], ''
    if not (np.abs(covariance) < UNKNOWN_VARIANCE).all():
        return [], 'its covariance is too large to draw'
    variances, directions = np.linalg.eigh(covariance)
    if variances[0] < -1e-6 * abs(variances[-1]):
        return [], 'its covariance has a negative variance'
    # A flat ellipsoid keeps a little thickness, without which it could not be lit.
    diameters = 2 * np.sqrt(np.maximum(variances, 1e-6 * variances[-1]))
    axes = directions.T * diameters[:, None]
    axes[0] *= np.sign(np.linalg.det(directions))
    return [Solids('sphere', solid_matrices(np.zeros((1, 3)), axes), _POSITION_SPREAD)], ''


def heading_spread(heading: float, variance: float, radius: float) -> list[Primitive]:
    """Return a fan of `radius` metres, one standard deviation to each side of a heading."""
    if not 0 < variance < UNKNOWN_VARIANCE:
        return []
    angles = heading + min(math.sqrt(variance), math.pi) * np.linspace(-1, 1, 25)
    rim = radius * np.column_stack([np.cos(angles), np.sin(angles), np.zeros(len(angles))])
    vertices = np.vstack([(0, 0, 0), rim]).astype(np.float32)
    faces = np.array([(0, corner, corner + 1) for corner in range(1, len(rim))], np.uint32)
    return [Triangles(vertices, faces, _HEADING_SPREAD)]
