"""Scans, clouds, paths and occupancy grids as geometry, in metres in their header's frame."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.clouds.points import cloud_to_array

MAX_POINTS = 1 << 23
MAX_CELLS = 1 << 28
#: The occupancy of a cell that has not been seen. The others go from 0, free, to `OCCUPIED`.
UNKNOWN = -1
OCCUPIED = 100


class OccupancyGrid(NamedTuple):
    """The cells of a ``nav_msgs/OccupancyGrid``, and where they lie.

    Attributes
    ----------
    cells
        int8, shape (height, width). Columns go along the x axis of `origin`, and rows along y,
        so the first row is the bottom of a picture.
    resolution
        The side of a cell in metres.
    origin
        The pose of the outer corner of ``cells[0, 0]``: x, y, z, qx, qy, qz, qw.
    """

    cells: np.ndarray
    resolution: float
    origin: np.ndarray


def scan_points(scan: Mapping[str, Any]) -> np.ndarray:
    """Return a ``LaserScan``'s returns from ``range_min`` to ``range_max``, shape (N, 3)."""
    _limit(len(scan['ranges']), MAX_POINTS, 'ranges')
    with np.errstate(invalid='ignore'):
        ranges = np.asarray(scan['ranges'], np.float64)
        # Drivers whose range_min is 0 give 0 for no return.
        is_valid = (ranges > 0) & (ranges >= scan['range_min']) & (ranges <= scan['range_max'])
        angles = scan['angle_min'] + scan['angle_increment'] * np.flatnonzero(is_valid)
        directions = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(len(angles))])
        return _finite(directions * ranges[is_valid, None])


def cloud_points(cloud: Mapping[str, Any]) -> np.ndarray:
    """Return the valid points of a ``PointCloud2``, shape (N, 3)."""
    if not (count := cloud['height'] * cloud['width']):
        return np.empty((0, 3))
    _limit(count, MAX_POINTS, 'points')
    fields = cloud_to_array(cloud)
    names = fields.dtype.names or ()
    if not {'x', 'y', 'z'} <= set(names):
        raise FormatError(f'a cloud needs the fields x, y and z, and this has {list(names)}')
    with np.errstate(invalid='ignore'):
        points = np.array([fields[axis].ravel() for axis in 'xyz'], np.float64).T
    # Some lidars and depth cameras give the origin for no return.
    return _finite(points[points.any(axis=1)])


def path_points(path: Mapping[str, Any]) -> np.ndarray:
    """Return the finite positions along a ``nav_msgs/Path``, shape (N, 3)."""
    _limit(len(path['poses']), MAX_POINTS, 'poses')
    positions = [[pose['pose']['position'][axis] for axis in 'xyz'] for pose in path['poses']]
    return _finite(np.array(positions, np.float64).reshape(-1, 3))


def occupancy_grid(grid: Mapping[str, Any]) -> OccupancyGrid:
    """Return the cells of an ``OccupancyGrid``. A value outside 0 to 100 is `UNKNOWN`."""
    info = grid['info']
    values = np.asarray(grid['data'], np.int8)
    height = info['height']
    width = info['width']
    resolution = float(info['resolution'])
    _limit(height * width, MAX_CELLS, 'cells')
    if len(values) != height * width:
        raise FormatError(f'a grid of {width}x{height} cells has {len(values)} values')
    if not len(values):
        return OccupancyGrid(values.reshape(0, 0), 1.0, np.array([0, 0, 0, 0, 0, 0, 1.0]))
    position = [info['origin']['position'][axis] for axis in 'xyz']
    quaternion = np.array([info['origin']['orientation'][axis] for axis in 'xyzw'], np.float64)
    if not (resolution > 0 and np.isfinite([resolution, *position, *quaternion]).all()):
        raise FormatError(
            f'a grid needs a positive resolution and a finite origin, not {resolution:g} and '
            f'{[*position, *quaternion.tolist()]}'
        )
    # Publishers that never set the orientation leave it all zero.
    length = np.linalg.norm(quaternion)
    origin = np.array([*position, *(quaternion / length if length else (0, 0, 0, 1))])
    cells = np.where(values.view(np.uint8) > OCCUPIED, np.int8(UNKNOWN), values)
    return OccupancyGrid(cells.reshape(height, width), resolution, origin)


def _finite(points: np.ndarray) -> np.ndarray:
    return points[np.isfinite(points).all(axis=1)]


def _limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise FormatError(f'a message has {count} {what}, and the limit is {limit}')
