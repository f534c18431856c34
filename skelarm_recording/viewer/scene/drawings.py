"""The message types that one message is enough to draw, each as a function to a `Drawing`."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages import geometry
from skelarm_recording.messages.clouds.points import cloud_to_array
from skelarm_recording.messages.grid_updates import OCCUPANCY_GRID
from skelarm_recording.messages.stamps import FOREIGN_NS
from skelarm_recording.messages.topics import POINT_CLOUD, Message
from skelarm_recording.messages.values import Values, header_stamp_ns
from skelarm_recording.robot.poses import IDENTITY, compose, invert
from skelarm_recording.viewer.scene.cloud_colours import cloud_colours
from skelarm_recording.viewer.scene.covariance import heading_spread, position_spread
from skelarm_recording.viewer.scene.primitives import (
    NO_OFFSET,
    Cells,
    Drawing,
    Lines,
    Points,
    Primitive,
    Solids,
    Timing,
    Track,
    arrow,
    centred,
    read_points,
    read_poses,
    rod_matrices,
)

MAX_DRAWN_POINTS = 200_000
MAX_DRAWN_CELLS_A_SIDE = 2048
_ARROW_M = 0.5
_POSE_ARROW = arrow(np.array([(0, 0, 0), (_ARROW_M, 0, 0)]), (0.04, 0.1), 0.12)
#: The dot shows at any distance.
_POSE_DOT = Points(np.zeros((1, 3), np.float32), 7)
#: The three strokes of the small arrow of each pose in an array.
_FLAT_ARROW = [(0, 0), (0.2, 0), (0.2, 0), (0.15, 0.03), (0.2, 0), (0.15, -0.03)]
_BEAM = (0.05, 0.65, 0.9, 0.35)


class CloudStyle(NamedTuple):
    """How a tab wants clouds drawn.

    Attributes
    ----------
    colouring
        One of `COLOURINGS`.
    max_points
        A cloud with more is thinned.
    pose
        That of the cloud's frame in the fixed frame, in which height is measured.
    """

    colouring: str = ''
    max_points: int = MAX_DRAWN_POINTS
    pose: Sequence[float] = NO_OFFSET


class _Content(NamedTuple):
    """The fields of a `Drawing` that depend on the message's type."""

    primitives: Sequence[Primitive]
    origin: Sequence[float] = NO_OFFSET
    remark: str = ''
    key: str = ''


def joined_remarks(*remarks: str) -> str:
    """Return those that say something, each once."""
    return ', '.join(dict.fromkeys(filter(None, remarks)))


@contextlib.contextmanager
def standard_fields(type: str) -> Iterator[None]:
    """Turn what a message with other fields than the usual ones raises into FormatError.

    Definitions are not compared, since some differ between ROS's releases.
    """
    try:
        with np.errstate(all='ignore'):
            yield
    except FormatError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise FormatError(f'its definition is not that of the standard {type}') from error


def frame_and_stamp(values: Values, message: Message) -> tuple[str, int]:
    """Return a header's frame and time. A zero or foreign stamp gives the receive time."""
    frame = values['header']['frame_id']
    if not frame and values.get('poses') and 'header' in values['poses'][0]:
        frame = values['poses'][0]['header']['frame_id']
    stamp_ns = header_stamp_ns(values)
    if not stamp_ns or abs(stamp_ns + message.shift_ns - message.receive_ns) > FOREIGN_NS:
        return frame.removeprefix('/'), message.receive_ns
    return frame.removeprefix('/'), stamp_ns + message.shift_ns


def message_drawing(type: str, message: Message, values: Values) -> Drawing:
    """Return a message's drawing. FormatError if it is malformed.

    Parameters
    ----------
    type
        One of `DRAWERS`.
    message, values
        The message gives the times. The values are its own, or those of a grid with its updates.
    """
    drawer = DRAWERS[type]
    with standard_fields(type):
        frame, stamp_ns = frame_and_stamp(values, message)
        return Drawing(frame, stamp_ns, drawer.timing, *drawer.draw(values))


def cloud_drawing(message: Message, style: CloudStyle) -> Drawing:
    """Return the drawing of a ``PointCloud2``. FormatError if it is malformed."""
    with standard_fields(POINT_CLOUD):
        values = message.values
        frame, stamp_ns = frame_and_stamp(values, message)
        return Drawing(frame, stamp_ns, Timing.MEASURED, *_cloud(values, style))


def _thinned(rows: np.ndarray, most: int) -> tuple[np.ndarray, str]:
    """Return at most so many of the rows, evenly spread, and a remark if some are left out."""
    if len(rows) <= most:
        return rows, ''
    kept = np.linspace(0, len(rows) - 1, most).astype(int)
    return rows[kept], f'{most} of {len(rows)} points'


def _scan(values: Values) -> _Content:
    points, remark = _thinned(geometry.scan_points(values), MAX_DRAWN_POINTS)
    offsets, origin = centred(points)
    return _Content([Points(offsets, 4)], origin, remark)


def _cloud(values: Values, style: CloudStyle) -> _Content:
    if not values['height'] * values['width']:
        return _Content([])
    fields = cloud_to_array(values).reshape(-1)
    names = fields.dtype.names or ()
    if not {'x', 'y', 'z'} <= set(names):
        raise FormatError(f'a cloud needs the fields x, y and z, and this has {list(names)}')
    if len(fields) > geometry.MAX_POINTS:
        raise FormatError(f'it has {len(fields)} points, and the limit is {geometry.MAX_POINTS}')
    exact = np.result_type(fields.dtype['x'], np.float32).newbyteorder('=')
    x, y, z = (fields[axis].astype(exact) for axis in 'xyz')
    # Some lidars and depth cameras give the origin for no return.
    is_valid = np.isfinite(x + y + z) & ((x != 0) | (y != 0) | (z != 0))
    rows, thinning = _thinned(np.flatnonzero(is_valid), style.max_points)
    points = np.column_stack([x[rows], y[rows], z[rows]])
    pose = np.array(style.pose)[:, None]
    up = _turned(invert(pose), (0, 0, 1))[0].astype(exact)
    heights = points[:, 0] * up[0] + points[:, 1] * up[1] + points[:, 2] * up[2] + pose[2, 0]
    colours, legend = cloud_colours(fields, rows, heights, style.colouring)
    offsets, origin = centred(points)
    return _Content([Points(offsets, 2, None, colours)], origin, joined_remarks(legend, thinning))


def _path(values: Values) -> _Content:
    points, remark = _thinned(geometry.path_points(values), MAX_DRAWN_POINTS)
    offsets, origin = centred(points)
    return _Content([Track(offsets)], origin, remark)


def _grid(values: Values) -> _Content:
    cells, resolution, origin = geometry.occupancy_grid(values)
    if not cells.size:
        return _Content([])
    remark = ''
    step = math.ceil(max(cells.shape) / MAX_DRAWN_CELLS_A_SIDE)
    if step > 1:
        # Keep the most occupied of the cells that merge, or thin walls would vanish.
        for axis in (0, 1):
            cells = np.maximum.reduceat(cells, np.arange(0, cells.shape[axis], step), axis)
        remark = f'{step}x{step} cells are drawn as one'
    rows, columns = cells.shape
    return _Content([Cells(cells, rows, columns, resolution * step)], origin.tolist(), remark)


def _polygon(values: Values) -> _Content:
    polygon = values['polygon'].get('polygon', values['polygon'])
    corners, origin = centred(read_points(polygon['points']))
    return _Content([Track(np.concatenate([corners, corners[:1]]))], origin)


def _range(values: Values) -> _Content:
    distance = values['range']
    angle = values['field_of_view']
    if distance == -math.inf and values['min_range'] == values['max_range']:
        distance = values['min_range']  # How a sensor with one fixed distance detects.
    if not (values['min_range'] <= distance <= values['max_range'] and math.isfinite(distance)):
        return _Content([], remark=f'{distance:g} m is out of its range')
    if not 0 <= angle < math.pi:
        raise FormatError(f'its field_of_view is {angle:g} rad')
    ends = np.array([(distance, 0, 0), (0, 0, 0)], np.float32)
    cone = rod_matrices(ends[:1], ends[1:], 2 * distance * math.tan(angle / 2))
    return _Content([Solids('cone', cone, _BEAM), Lines(ends)], remark=f'{distance:.2f} m')


def _point(values: Values) -> _Content:
    offsets, origin = centred(read_points([values['point']]))
    return _Content([Points(offsets, 10)], origin)


def _pose(values: Values) -> _Content:
    """Draw a ``PoseStamped``, or a message whose ``pose`` has a covariance."""
    estimate = values['pose']
    pose = read_poses([estimate.get('pose', estimate)])[:, 0].tolist()
    x, y, z = pose[:3]
    turn = _turn_matrix(*pose[3:])
    heading = math.atan2(turn[0, 1], turn[0, 0])
    remark = f'x {x:.2f} m, y {y:.2f} m, yaw {math.degrees(heading):.0f}°'
    if values['header']['frame_id']:
        remark += f' in {values["header"]["frame_id"]}'
    if 'covariance' not in estimate or not np.any(estimate['covariance']):
        # With one key for all, the page moves the arrow that it has and makes no new one.
        return _Content([*_POSE_ARROW, _POSE_DOT], pose, remark, key='arrow')
    # A covariance is along the axes of the header's frame, so only the arrow is turned.
    turned_arrow = [solids._replace(matrices=solids.matrices @ turn) for solids in _POSE_ARROW]
    covariance = np.reshape(estimate['covariance'], (6, 6))
    ellipsoid, trouble = position_spread(covariance[:3, :3])
    fan = heading_spread(heading, covariance[5, 5], _ARROW_M)
    primitives = [*turned_arrow, _POSE_DOT, *ellipsoid, *fan]
    return _Content(primitives, [x, y, z, 0, 0, 0, 1], joined_remarks(remark, trouble))


def _turn_matrix(x: float, y: float, z: float, w: float) -> np.ndarray:
    """Return a unit quaternion as one of `Solids.matrices`."""
    rows = [
        (1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y), 0),
        (2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x), 0),
        (2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y), 0),
        (0, 0, 0, 1),
    ]
    return np.array(rows, np.float32)


def _pose_array(values: Values) -> _Content:
    return _flat_arrows(values['poses'])


def _particles(values: Values) -> _Content:
    return _flat_arrows([particle['pose'] for particle in values['particles']])


def _flat_arrows(messages: Sequence[Mapping[str, Any]]) -> _Content:
    rows, remark = _thinned(read_poses(messages).T, MAX_DRAWN_POINTS)
    poses = rows.T
    corners = [poses[:3].T + _turned(poses, (x, y, 0)) for x, y in _FLAT_ARROW]
    offsets, origin = centred(np.stack(corners, axis=1).reshape(-1, 3))
    return _Content([Lines(offsets)], origin, remark)


def _turned(poses: np.ndarray, vector: Sequence[float]) -> np.ndarray:
    """Return, as rows, a vector turned by each of some poses."""
    offset = IDENTITY + np.array([*vector, 0, 0, 0, 0])[:, None]
    turns = poses.copy()
    turns[:3] = 0
    return compose(turns, offset)[:3].T


class Drawer(NamedTuple):
    """How a type is drawn. Its `kind` gives its colour in the page."""

    kind: str
    timing: Timing
    draw: Callable[[Values], _Content]


DRAWERS = {
    OCCUPANCY_GRID: Drawer('grid', Timing.CURSOR, _grid),
    'nav_msgs/msg/Path': Drawer('path', Timing.CURSOR, _path),
    'sensor_msgs/msg/LaserScan': Drawer('scan', Timing.MEASURED, _scan),
    'sensor_msgs/msg/Range': Drawer('range', Timing.MEASURED, _range),
    'nav_msgs/msg/Odometry': Drawer('pose', Timing.MEASURED, _pose),
    'geometry_msgs/msg/PoseStamped': Drawer('pose', Timing.STAMPED, _pose),
    'geometry_msgs/msg/PoseWithCovarianceStamped': Drawer('pose', Timing.STAMPED, _pose),
    'geometry_msgs/msg/PointStamped': Drawer('pose', Timing.STAMPED, _point),
    'geometry_msgs/msg/PoseArray': Drawer('poses', Timing.STAMPED, _pose_array),
    'nav2_msgs/msg/ParticleCloud': Drawer('poses', Timing.STAMPED, _particles),
    'geometry_msgs/msg/PolygonStamped': Drawer('polygon', Timing.STAMPED, _polygon),
    'geometry_msgs/msg/PolygonInstanceStamped': Drawer('polygon', Timing.STAMPED, _polygon),
}
