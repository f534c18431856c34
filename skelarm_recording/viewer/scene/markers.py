"""A ``visualization_msgs/Marker`` as a drawing."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.values import Values
from skelarm_recording.robot.poses import compose
from skelarm_recording.viewer.scene.drawings import standard_fields
from skelarm_recording.viewer.scene.marker_history import Marker
from skelarm_recording.viewer.scene.meshes import MeshReader
from skelarm_recording.viewer.scene.primitives import (
    Drawing,
    Label,
    Lines,
    Points,
    Primitive,
    Solids,
    Timing,
    Triangles,
    arrow,
    centred,
    read_points,
    read_poses,
    rod_matrices,
    solid_matrices,
)

MAX_TEXT = 1000
#: Past this many, lines have no width, and the spheres of a list are dots.
MAX_SOLIDS = 20_000
_MESH_RESOURCE = 10
#: The share of an arrow that is its head, unless the marker says.
_HEAD_SHARE = 0.23


class _Parts:
    """A marker's fields as arrays. `points` are relative to `origin`."""

    def __init__(self, values: Values) -> None:
        self.values = values
        self.scale = np.abs(read_points([values['scale']])[0])
        self.colour = _colours([values['color']])[0].tolist()
        self.origin = read_poses([values['pose']])
        self.points = np.empty((0, 3), np.float32)
        self.colours: np.ndarray | None = None

    def read_points(self) -> None:
        self.points, middle = centred(read_points(self.values['points']))
        self.origin = compose(self.origin, np.array(middle)[:, None])
        if self.values['colors']:
            colours = _colours(self.values['colors'])
            self.colours = np.round(colours[:, :3] * 255).astype(np.uint8)
            self.colour[3] = self.colour[3] or float(colours[:, 3].max())

    def point_colours(self) -> np.ndarray | None:
        is_each = self.colours is not None and len(self.colours) == len(self.points)
        return self.colours if is_each else None


def marker_drawing(marker: Marker, meshes: MeshReader) -> Drawing:
    """Return a marker's drawing. FormatError if it is malformed, or its mesh cannot be read."""
    values = marker.values
    key = marker.key
    primitives: Sequence[Primitive]
    with standard_fields('Marker'):
        parts = _Parts(values)
        if values['type'] == _MESH_RESOURCE:
            name, primitives = _mesh(parts, meshes)
            # A mesh that only moves is not sent again.
            looks = [values[field] for field in ('ns', 'id', 'mesh_use_embedded_materials')]
            key = repr((name, looks, values['scale'], parts.colour))
        elif values['type'] in _SHAPES:
            primitives = _SHAPES[values['type']](parts)
        else:
            raise FormatError(f'the marker type {values["type"]} is unknown')
        timing = Timing.CURSOR if values['frame_locked'] else Timing.STAMPED
        remark = 'textures of triangle lists are not drawn' if _has_texture(values) else ''
    origin = parts.origin[:, 0].tolist()
    return Drawing(marker.frame, marker.stamp_ns, timing, primitives, origin, remark, key)


def _has_texture(values: Values) -> bool:
    return bool(values.get('texture_resource'))


def _colours(colours: list[Values]) -> np.ndarray:
    rows = np.array([[colour[channel] for channel in 'rgba'] for colour in colours], float)
    return np.nan_to_num(rows).clip(0, 1)


def _arrow(parts: _Parts) -> list[Solids]:
    x, y, z = parts.scale.tolist()
    if not parts.values['points']:
        ends = np.array([(0, 0, 0), (x, 0, 0)])
        return arrow(ends, (y, 2 * y), _HEAD_SHARE * x, parts.colour)
    parts.read_points()
    if len(parts.points) < 2:
        raise FormatError('an arrow needs two points or none')
    length = float(np.linalg.norm(parts.points[1] - parts.points[0]))
    return arrow(parts.points, (x, y), z or _HEAD_SHARE * length, parts.colour)


def _arrow_strip(parts: _Parts) -> list[Primitive]:
    parts.read_points()
    x, y, z = parts.scale.tolist()
    tails = parts.points[:-1]
    tips = parts.points[1:]
    lengths = np.maximum(np.linalg.norm(tips - tails, axis=1, keepdims=True), 1e-9)
    necks = tips + (tails - tips) * (np.minimum(z / lengths, 1) if z else _HEAD_SHARE)
    return [
        Solids('cylinder', rod_matrices(tails, necks, x), parts.colour),
        Solids('cone', rod_matrices(necks, tips, y), parts.colour),
    ]


def _solid(shape: str) -> Callable[[_Parts], list[Primitive]]:
    def draw(parts: _Parts) -> list[Primitive]:
        axes = np.diag(np.maximum(parts.scale, 1e-4))
        return [Solids(shape, solid_matrices(np.zeros((1, 3)), axes), parts.colour)]

    return draw


def _solid_list(shape: str) -> Callable[[_Parts], list[Primitive]]:
    def draw(parts: _Parts) -> list[Primitive]:
        parts.read_points()
        if shape == 'sphere' and len(parts.points) > MAX_SOLIDS:
            return [Points(parts.points, 3, parts.colour, parts.point_colours())]
        # Points have no z size, and lists of spheres often give only x.
        sizes = np.where(parts.scale > 0, parts.scale, parts.scale[0])
        matrices = solid_matrices(parts.points, np.diag(sizes))
        return [Solids(shape, matrices, parts.colour, parts.point_colours())]

    return draw


def _line_strip(parts: _Parts) -> list[Primitive]:
    parts.read_points()
    return _lines(parts, np.repeat(np.arange(len(parts.points)), 2)[1:-1])


def _line_list(parts: _Parts) -> list[Primitive]:
    parts.read_points()
    if len(parts.points) % 2:
        raise FormatError(f'a line list has {len(parts.points)} points, which is odd')
    return _lines(parts, np.arange(len(parts.points)))


def _lines(parts: _Parts, ends: np.ndarray) -> list[Primitive]:
    """Return rods of the marker's width, around thin lines that show from afar."""
    points = parts.points[ends]
    colours = parts.point_colours()
    if colours is not None:
        colours = colours[ends]
    primitives: list[Primitive] = [Lines(points, parts.colour, colours)]
    if len(points) <= 2 * MAX_SOLIDS:
        rods = rod_matrices(points[::2], points[1::2], parts.scale[0])
        rod_colours = None if colours is None else colours[::2]
        primitives.append(Solids('box', rods, parts.colour, rod_colours))
    return primitives


def _text(parts: _Parts) -> list[Primitive]:
    return [Label(parts.values['text'][:MAX_TEXT], float(parts.scale[2]), parts.colour)]


def _triangle_list(parts: _Parts) -> list[Primitive]:
    # The scale applies around the marker's own origin, so these points are not centred.
    origin = parts.origin
    parts.read_points()
    parts.origin = origin
    vertices = read_points(parts.values['points']) * parts.scale
    if len(vertices) % 3:
        raise FormatError(f'a triangle list has {len(vertices)} points, which 3 does not divide')
    colours = parts.point_colours()
    if parts.colours is not None and 3 * len(parts.colours) == len(vertices):
        colours = np.repeat(parts.colours, 3, axis=0)
    faces = np.arange(len(vertices), dtype=np.uint32).reshape(-1, 3)
    return [Triangles(vertices.astype(np.float32), faces, parts.colour, colours)]


def _mesh(parts: _Parts, meshes: MeshReader) -> tuple[str, list[Primitive]]:
    """Return the name under which a mesh was read, and its triangles."""
    values = parts.values
    embedded = values.get('mesh_file')
    if embedded and len(embedded['data']):
        data = bytes(embedded['data'])
        name = f'{hashlib.sha256(data).hexdigest()[:12]}/{embedded["filename"]}'
        reason = meshes.load(name, data)
    else:
        name = values['mesh_resource']
        reason = meshes.load(name)
    if reason:
        raise FormatError(f'{name[-120:]}: {reason}')
    scale = read_points([values['scale']]).astype(np.float32)
    primitives: list[Primitive] = []
    for part in meshes.meshes[name]:
        vertices = part.vertices * scale
        if not values['mesh_use_embedded_materials']:
            primitives.append(Triangles(vertices, part.faces, parts.colour))
            continue
        # A colour of all zeros asks for the mesh's own. Any other tints it.
        tint = parts.colour if any(parts.colour) else [1, 1, 1, 1]
        colour = np.multiply(part.colour or [1, 1, 1, 1], tint).tolist()
        primitives.append(part._replace(vertices=vertices, colour=colour))
    return name, primitives


#: By the constants of ``Marker``, from ``ARROW`` to ``ARROW_STRIP``.
_SHAPES: dict[int, Callable[[_Parts], Sequence[Primitive]]] = {
    0: _arrow,
    1: _solid('box'),
    2: _solid('sphere'),
    3: _solid('cylinder'),
    4: _line_strip,
    5: _line_list,
    6: _solid_list('box'),
    7: _solid_list('sphere'),
    8: _solid_list('box'),
    9: _text,
    11: _triangle_list,
    12: _arrow_strip,
}
