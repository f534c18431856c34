"""A message, or a frame's trail, as arrays that the page can draw."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages import geometry
from skelarm_recording.messages.grid_updates import PatchedGrid
from skelarm_recording.messages.stamps import FOREIGN_NS
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import Message, Topic
from skelarm_recording.messages.values import header_stamp_ns
from skelarm_recording.viewer.scene.source import LAYER_KINDS, SceneRun

MAX_DRAWN_POINTS, MAX_DRAWN_CELLS_A_SIDE = 200_000, 2048
MAX_TRAIL_POINTS, TRAIL_STEP_S = 20_000, 0.02
_POINTS = {
    'scan': geometry.scan_points,
    'cloud': geometry.cloud_points,
    'path': geometry.path_points,
}


class Drawing(NamedTuple):
    """What a message looks like in `frame`, as of `stamp_ns`.

    `content` has the pose ``origin``, and relative to that either ``points``, or ``cells`` with
    their ``columns``, ``rows`` and ``resolution``. `remark` says what was left out.
    """

    frame: str
    stamp_ns: int
    content: dict[str, Any]
    remark: str = ''


def message_drawing(topic: Topic, message: Message, patched: PatchedGrid | None) -> Drawing:
    """Return the drawing of a message, as `patched` if it is. FormatError if it is malformed."""
    if not is_standard(topic, topic.type):
        raise FormatError(f'its definition is not that of the standard {topic.type}')
    values, kind, remark = message.values, LAYER_KINDS[topic.type], ''
    frame = values['header']['frame_id']
    if kind == 'grid':
        cells, resolution, origin = geometry.occupancy_grid(patched.values if patched else values)
        if (step := math.ceil(max(cells.shape) / MAX_DRAWN_CELLS_A_SIDE)) > 1:
            # Keep the most occupied of the cells that merge, or thin walls would vanish.
            for axis in (0, 1):
                cells = np.maximum.reduceat(cells, np.arange(0, cells.shape[axis], step), axis)
            resolution, remark = resolution * step, f'{step}x{step} cells are drawn as one'
        remark = ', '.join(filter(None, [remark, patched.remark if patched else '']))
        rows, columns = cells.shape
        content = {'cells': cells, 'rows': rows, 'columns': columns, 'resolution': resolution}
        content['origin'] = origin.tolist()
    else:
        points = _POINTS[kind](values)
        if kind == 'path' and not frame and values['poses']:
            frame = values['poses'][0]['header']['frame_id']
        if (count := len(points)) > MAX_DRAWN_POINTS:
            points = points[np.linspace(0, count - 1, MAX_DRAWN_POINTS).astype(int)]
            remark = f'{MAX_DRAWN_POINTS} of {count} points'
        content = _relative(points)
    stamp_ns = header_stamp_ns(values) + message.shift_ns
    if abs(stamp_ns - message.receive_ns) > FOREIGN_NS:
        stamp_ns = message.receive_ns
    return Drawing(frame.removeprefix('/'), stamp_ns, content, remark)


def trail_content(run: SceneRun, fixed: str, frame: str) -> dict[str, Any]:
    """Return the ``points`` that a frame passes, and their ``times`` on the cursor's axis.

    Raises ParameterError if the two frames are never connected.
    """
    first, last = run.span
    count = min(math.ceil((last - first) / TRAIL_STEP_S) + 1, MAX_TRAIL_POINTS)
    times = np.linspace(first, last, max(count, 1))
    points = run.tree.lookup(fixed, frame, times)[:, :3]
    known = np.isfinite(points).all(axis=1)
    return {**_relative(points[known]), 'times': times[known] - run.shift_s}


def _relative(points: np.ndarray) -> dict[str, Any]:
    """Take the points' middle out, since float32 steps by half a metre in a UTM frame."""
    points = points.clip(-1e12, 1e12)
    middle = np.median(points[:: len(points) // 99 + 1], axis=0) if len(points) else np.zeros(3)
    offsets = (points - middle).astype(np.float32)
    return {'points': offsets, 'origin': [*middle.tolist(), 0, 0, 0, 1]}
