"""The shapes that stand for a robot: its visuals, or else its collision shapes, or else rods."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from skelarm_recording.errors import FormatError
from skelarm_recording.robot.urdf import Joint, parse_urdf
from skelarm_recording.robot.visuals import MAX_NUMBER, Shape, parse_shapes
from skelarm_recording.viewer.scene.meshes import MeshReader
from skelarm_recording.viewer.scene.primitives import Triangles

MAX_SHAPES = 5000
_ROD = (0.55, 0.62, 0.72, 1.0)
_JOINT = (0.15, 0.39, 0.92, 1.0)


def some_names(names: Sequence[str], most: int = 3, width: int = 120) -> str:
    """Name the first few, each by its last `width` characters, and count the rest."""
    rest = f' and {len(names) - most} more' if len(names) > most else ''
    return ', '.join(name[-width:] for name in names[:most]) + rest


def robot_shapes(text: str, folder: Path | None) -> dict[str, Any]:
    """Return a URDF's ``links`` with their shapes, the ``meshes`` of those, and ``notes``."""
    try:
        joints = parse_urdf(text).joints.values()
        links = parse_shapes(text)
    except FormatError:  # The notes of the tf tree say why.
        return {'links': {}, 'meshes': {}, 'notes': []}
    reader = MeshReader(folder)
    drawn = {}
    # The links that get rods, and by reason the meshes that cannot be read, in order.
    bare = set()
    missing: dict[str, dict[str, None]] = defaultdict(dict)

    def usable(shapes: list[Shape]) -> list[Shape]:
        return [each for each in shapes if each.kind != 'mesh' or not reader.load(each.filename)]

    faults = [f'link {name}: {fault}' for name, link in links.items() for fault in link.faults]
    notes = [f'shapes are left out: {some_names(faults)}'] if faults else []
    has_visuals = any(link.visuals for link in links.values())
    for name, link in links.items():
        drawn[name] = usable(link.visuals)
        for shape in link.visuals:
            if shape.kind == 'mesh' and (reason := reader.load(shape.filename)):
                missing[reason][shape.filename] = None
        if not drawn[name] and (link.visuals or not has_visuals):
            drawn[name] = usable(link.collisions)
            bare.add(name)
    if len(bare) > len(links) / 4:
        # With most of the body gone, the links that never had a shape would be gaps in it.
        bare.update(name for name, link in links.items() if not link.visuals)
    for name, shape in _rods(joints):
        if name in bare:
            drawn[name].append(shape)
    notes += (
        f'{some_names(list(names), 1)}: {reason}. Collision shapes and rods stand in'
        for reason, names in missing.items()
    )
    if reader.missing_materials:
        notes.append(
            f'textures or materials are not found: {some_names(reader.missing_materials)}'
        )
    if sum(map(len, drawn.values())) > MAX_SHAPES:
        return {'links': {}, 'meshes': {}, 'notes': [f'the robot has over {MAX_SHAPES} shapes']}
    return {
        'links': {name: _as_dicts(shapes) for name, shapes in drawn.items() if shapes},
        'meshes': {name: _as_dicts(parts) for name, parts in reader.meshes.items()},
        'notes': notes,
    }


def _as_dicts(records: Iterable[Shape | Triangles]) -> list[dict[str, Any]]:
    return [record._asdict() for record in records]


def _rods(joints: Iterable[Joint]) -> Iterator[tuple[str, Shape]]:
    """Yield, with its link, a rod to each joint and a hub along the axis of each that moves."""
    joints = [joint for joint in joints if math.hypot(*joint.xyz, *joint.axis) < MAX_NUMBER]
    lengths = [length for joint in joints if (length := math.hypot(*joint.xyz)) > 1e-6]
    width = 0.15 * statistics.mean(lengths or [0.2])
    for joint in joints:
        if (length := math.hypot(*joint.xyz)) > 1e-6:
            middle = tuple(metres / 2 for metres in joint.xyz)
            rod = Shape('cylinder', (width, width, length), middle, _towards(*joint.xyz), _ROD)
            yield joint.parent, rod
        if joint.type in ('revolute', 'continuous', 'prismatic'):
            hub = Shape('cylinder', (1.7 * width,) * 3, rpy=_towards(*joint.axis), colour=_JOINT)
            yield joint.child, hub


def _towards(x: float, y: float, z: float) -> tuple[float, float, float]:
    """Return the roll, pitch and yaw that turn the z axis to a direction."""
    return 0.0, math.atan2(math.hypot(x, y), z), math.atan2(y, x)
