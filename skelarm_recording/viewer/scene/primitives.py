"""The few things that the page can draw. Every message becomes a `Drawing` made of these.

Lengths are metres from the drawing's origin, as float32. ``colour`` is red, green, blue and
opacity from 0 to 1, or None for the topic's colour. ``colours`` has a uint8 row of red, green and
blue for each point or solid, and ``colour`` then gives only the opacity.
"""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError

Colour = Sequence[float]
NO_OFFSET = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)
MAX_METRES = 1e12


class Points(NamedTuple):
    """Squares that are `pixels` wide at any distance."""

    points: np.ndarray
    pixels: float
    colour: Colour | None = None
    colours: np.ndarray | None = None


class Lines(NamedTuple):
    """A thin line between each pair of points."""

    points: np.ndarray
    colour: Colour | None = None
    colours: np.ndarray | None = None


class Track(NamedTuple):
    """A dotted line through points. With `times`, on the cursor's axis, it ends at the cursor."""

    points: np.ndarray
    times: np.ndarray | None = None


class Solids(NamedTuple):
    """Copies of a ``box``, ``sphere``, ``cylinder`` or ``cone``.

    The shape fills a cube of 1 m around 0, and its axis or tip points up z. Each of `matrices`,
    shape (N, 4, 4), has in its rows what become of the x, y and z axes, and then the centre.
    """

    shape: str
    matrices: np.ndarray
    colour: Colour | None = None
    colours: np.ndarray | None = None


class Triangles(NamedTuple):
    """A surface. `faces` has uint32 rows of `vertices`.

    `texture` has the ``width``, ``height`` and RGBA ``pixels`` of a picture, bottom row first,
    and `uv` has each vertex's place in it.
    """

    vertices: np.ndarray
    faces: np.ndarray
    colour: Colour | None = None
    colours: np.ndarray | None = None
    uv: np.ndarray | None = None
    texture: dict[str, Any] | None = None


class Cells(NamedTuple):
    """An occupancy grid, with a corner at the origin."""

    cells: np.ndarray
    rows: int
    columns: int
    resolution: float


class Label(NamedTuple):
    """Text at the origin that faces the viewer. A line of it is `height` metres high."""

    text: str
    height: float
    colour: Colour


Primitive = Points | Lines | Track | Solids | Triangles | Cells | Label


class Timing(enum.Enum):
    """Which moment's transforms place a drawing."""

    #: The cursor's: it stays true of its frame, as a map does.
    CURSOR = enum.auto()
    #: Its stamp's: it was true when it was measured.
    MEASURED = enum.auto()
    #: Its stamp's, or the cursor's if there are none from then, as for a marker sent at start-up.
    STAMPED = enum.auto()


class Drawing(NamedTuple):
    """Some primitives, and where they are.

    Attributes
    ----------
    origin
        The pose in `frame` that the primitives are relative to.
    remark
        What is said beside the topic's name.
    key
        Equal for drawings of a topic that have the same primitives. '' if that is not known.
    """

    frame: str
    stamp_ns: int
    timing: Timing
    primitives: Sequence[Primitive]
    origin: Sequence[float] = NO_OFFSET
    remark: str = ''
    key: str = ''


def to_dict(primitive: Primitive) -> dict[str, Any]:
    """Return a primitive's fields, and its class in lower case as ``type``."""
    return {'type': type(primitive).__name__.lower(), **primitive._asdict()}


def centred(points: np.ndarray) -> tuple[np.ndarray, list[float]]:
    """Return points relative to their middle, and that as an origin.

    In a UTM frame, float32 alone would step by half a metre.
    """
    points = points.clip(-MAX_METRES, MAX_METRES)
    middle = np.zeros(3, points.dtype)
    if len(points):
        middle = np.median(points[:: len(points) // 99 + 1], axis=0)
    return (points - middle).astype(np.float32, copy=False), [*middle.tolist(), 0, 0, 0, 1]


def solid_matrices(centres: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return `Solids.matrices`, given N centres and the rows of axes, (N, 3, 3) or (3, 3)."""
    matrices = np.zeros((len(centres), 4, 4), np.float32)
    matrices[:, :3, :3] = axes
    matrices[:, 3, :3] = centres
    matrices[:, 3, 3] = 1
    return matrices


def rod_matrices(starts: np.ndarray, ends: np.ndarray, width: float) -> np.ndarray:
    """Return the matrices of solids whose axes run from each start to its end."""
    along = ends - starts
    lengths = np.linalg.norm(along, axis=1, keepdims=True)
    direction = along / np.where(lengths > 0, lengths, 1)
    is_upright = np.abs(direction[:, 2:]) > 0.9
    across = np.cross(np.where(is_upright, (1, 0, 0), (0, 0, 1)), direction)
    across /= np.maximum(np.linalg.norm(across, axis=1, keepdims=True), 1e-12)
    axes = np.stack([width * across, width * np.cross(direction, across), along], axis=1)
    return solid_matrices((starts + ends) / 2, axes)


def arrow(
    ends: np.ndarray, widths: tuple[float, float], head_length: float, colour: Colour | None = None
) -> list[Solids]:
    """Return an arrow's shaft and head.

    Parameters
    ----------
    ends
        Its tail and its tip, as rows.
    widths, head_length
        In metres. The widths are those of the shaft and of the head.
    """
    tail = ends[:1]
    tip = ends[1:2]
    length = float(np.linalg.norm(tip - tail))
    if not length:
        return []
    neck = tip + (tail - tip) * min(head_length / length, 1)
    return [
        Solids('cylinder', rod_matrices(tail, neck, widths[0]), colour),
        Solids('cone', rod_matrices(neck, tip, widths[1]), colour),
    ]


def read_points(points: Sequence[Mapping[str, float]]) -> np.ndarray:
    """Return ``Point`` or ``Vector3`` messages as rows. FormatError if one is not finite."""
    rows = np.array([(each['x'], each['y'], each['z']) for each in points], float).reshape(-1, 3)
    if not (np.abs(rows) < MAX_METRES).all():
        raise FormatError('a position or size is not finite')
    return rows


def read_poses(poses: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """Return ``Pose`` messages in the shape (7, N). FormatError if one is not finite."""
    positions = read_points([pose['position'] for pose in poses])
    turns = np.array([[pose['orientation'][axis] for axis in 'xyzw'] for pose in poses], float)
    turns = turns.reshape(-1, 4)
    lengths = np.linalg.norm(turns, axis=1)
    if not np.isfinite(lengths).all():
        raise FormatError('an orientation is not finite')
    # Publishers that never set the orientation leave it all zero.
    is_unset = lengths == 0
    turns[is_unset, 3] = 1
    lengths[is_unset] = 1
    return np.hstack([positions, turns / lengths[:, None]]).T
