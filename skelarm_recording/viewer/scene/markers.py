"""A ``visualization_msgs/Marker`` as a drawing."""

from __future__ import annotations

import enum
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
#: The share of an arrow that is its head, unless the marker says.
_HEAD_SHARE = 0.23


class _Type(enum.IntEnum):
    """The constants of ``Marker``."""

    ARROW = 0
    CUBE = 1
    SPHERE = 2
    CYLINDER = 3
    LINE_STRIP = 4
    LINE_LIST = 5
    CUBE_LIST = 6
    SPHERE_LIST = 7
    POINTS = 8
    TEXT_VIEW_FACING = 9
    MESH_RESOURCE = 10
    TRIANGLE_LIST = 11
    ARROW_STRIP = 12


class _MarkerFields:
    """A marker's fields as arrays. `points` are relative to `origin`."""

    def __init__(self, values: Values) -> None:
        self.values = values
        self.scale = np.abs(read_points([values['scale']])[0])
        self.colour = _colours([values['color']])[0].tolist()
        self.origin = read_poses([values['pose']])
        self.points = np.empty((0, 3), np.float32)
        self.colours: np.ndarray | None = None

    def read_points(self) -> None:
        """Fill in `points` and `colours`, which are ignored for the types that have none."""
        self.points, middle = centred(read_points(self.values['points']))
        self.origin = compose(self.origin, np.array(middle)[:, None])
        if self.values['colors']:
            colours = _colours(self.values['colors'])
            self.colours = np.round(colours[:, :3] * 255).astype(np.uint8)
            self.colour[3] = self.colour[3] or float(colours[:, 3].max())

    def point_colours(self) -> np.ndarray | None:
        """Return `colours` if there is one for each point."""
        is_each = self.colours is not None and len(self.colours) == len(self.points)
        return self.colours if is_each else None


def marker_drawing(marker: Marker, meshes: MeshReader) -> Drawing:
    """Return a marker's drawing. FormatError if it is malformed, or its mesh cannot be read."""
    values = marker.values
    key = marker.key
    primitives: Sequence[Primitive]
    with standard_fields('Marker'):
        fields = _MarkerFields(values)
        if values['type'] == _Type.MESH_RESOURCE:
            name, primitives = _mesh(fields, meshes)
            # A mesh that only moves is not sent again.
            looks = [values[field] for field in ('ns', 'id', 'mesh_use_embedded_materials')]
            key = repr((name, looks, values['scale'], fields.colour))
        elif values['type'] in _SHAPES:
            primitives = _SHAPES[values['type']](fields)
        else:
            raise FormatError(f'the marker type {values["type"]} is unknown')
        timing = Timing.CURSOR if values['frame_locked'] else Timing.STAMPED
        remark = 'textures of triangle lists are not drawn' if _has_texture(values) else ''
    origin = fields.origin[:, 0].tolist()
    return Drawing(marker.frame, marker.stamp_ns, timing, primitives, origin, remark, key)


def _has_texture(values: Values) -> bool:
    return bool(values.get('texture_resource'))


def _colours(colours: list[Values]) -> np.ndarray:
    rows = np.array([[colour[channel] for channel in 'rgba'] for colour in colours], float)
    return np.nan_to_num(rows).clip(0, 1)


def _arrow(fields: _MarkerFields) -> list[Solids]:
    x, y, z = fields.scale.tolist()
    if not fields.values['points']:
        ends = np.array([(0, 0, 0), (x, 0, 0)])
        return arrow(ends, (y, 2 * y), _HEAD_SHARE * x, fields.colour)
    fields.read_points()
    if len(fields.points) < 2:
        raise FormatError('an arrow needs two points or none')
    length = float(np.linalg.norm(fields.points[1] - fields.points[0]))
    return arrow(fields.points, (x, y), z or _HEAD_SHARE * length, fields.colour)


def _arrow_strip(fields: _MarkerFields) -> list[Primitive]:
    fields.read_points()
    x, y, z = fields.scale.tolist()
    tails = fields.points[:-1]
    tips = fields.points[1:]
    lengths = np.maximum(np.linalg.norm(tips - tails, axis=1, keepdims=True), 1e-9)
    necks = tips + (tails - tips) * (np.minimum(z / lengths, 1) if z else _HEAD_SHARE)
    return [
        Solids('cylinder', rod_matrices(tails, necks, x), fields.colour),
        Solids('cone', rod_matrices(necks, tips, y), fields.colour),
    ]


def _solid(shape: str) -> Callable[[_MarkerFields], list[Primitive]]:
    def draw(fields: _MarkerFields) -> list[Primitive]:
        axes = np.diag(np.maximum(fields.scale, 1e-4))
        return [Solids(shape, solid_matrices(np.zeros((1, 3)), axes), fields.colour)]

    return draw


def _solid_list(shape: str) -> Callable[[_MarkerFields], list[Primitive]]:
    def draw(fields: _MarkerFields) -> list[Primitive]:
        fields.read_points()
        if shape == 'sphere' and len(fields.points) > MAX_SOLIDS:
            return [Points(fields.points, 3, fields.colour, fields.point_colours())]
        # Points have no z size, and lists of spheres often give only x.
        sizes = np.where(fields.scale > 0, fields.scale, fields.scale[0])
        matrices = solid_matrices(fields.points, np.diag(sizes))
        return [Solids(shape, matrices, fields.colour, fields.point_colours())]

    return draw


def _line_strip(fields: _MarkerFields) -> list[Primitive]:
    fields.read_points()
    return _lines(fields, np.repeat(np.arange(len(fields.points)), 2)[1:-1])


def _line_list(fields: _MarkerFields) -> list[Primitive]:
    fields.read_points()
    if len(fields.points) % 2:
        raise FormatError(f'a line list has {len(fields.points)} points, which is odd')
    return _lines(fields, np.arange(len(fields.points)))


def _lines(fields: _MarkerFields, ends: np.ndarray) -> list[Primitive]:
    """Return rods of the marker's width, around thin lines that show from afar."""
    points = fields.points[ends]
    colours = fields.point_colours()
    if colours is not None:
        colours = colours[ends]
    primitives: list[Primitive] = [Lines(points, fields.colour, colours)]
    if len(points) <= 2 * MAX_SOLIDS:
        rods = rod_matrices(points[::2], points[1::2], fields.scale[0])
        rod_colours = None if colours is None else colours[::2]
        primitives.append(Solids('box', rods, fields.colour, rod_colours))
    return primitives


def _text(fields: _MarkerFields) -> list[Primitive]:
    return [Label(fields.values['text'][:MAX_TEXT], float(fields.scale[2]), fields.colour)]


def _triangle_list(fields: _MarkerFields) -> list[Primitive]:
    # The scale applies around the marker's own origin, so these points are not centred.
    origin = fields.origin
    fields.read_points()
    fields.origin = origin
    vertices = read_points(fields.values['points']) * fields.scale
    if len(vertices) % 3:
        raise FormatError(f'a triangle list has {len(vertices)} points, which 3 does not divide')
    colours = fields.point_colours()
    if fields.colours is not None and 3 * len(fields.colours) == len(vertices):
        colours = np.repeat(fields.colours, 3, axis=0)
    faces = np.arange(len(vertices), dtype=np.uint32).reshape(-1, 3)
    return [Triangles(vertices.astype(np.float32), faces, fields.colour, colours)]


def _mesh(fields: _MarkerFields, meshes: MeshReader) -> tuple[str, list[Primitive]]:
    """Return the name under which a mesh was read, and its triangles."""
    values = fields.values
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
            primitives.append(Triangles(vertices, part.faces, fields.colour))
            continue
        # A colour of all zeros asks for the mesh's own. Any other tints it.
        tint = fields.colour if any(fields.colour) else [1, 1, 1, 1]
        colour = np.multiply(part.colour or [1, 1, 1, 1], tint).tolist()
        primitives.append(part._replace(vertices=vertices, colour=colour))
    return name, primitives


_SHAPES: dict[int, Callable[[_MarkerFields], Sequence[Primitive]]] = {
    _Type.ARROW: _arrow,
    _Type.CUBE: _solid('box'),
    _Type.SPHERE: _solid('sphere'),
    _Type.CYLINDER: _solid('cylinder'),
    _Type.LINE_STRIP: _line_strip,
    _Type.LINE_LIST: _line_list,
    _Type.CUBE_LIST: _solid_list('box'),
    _Type.SPHERE_LIST: _solid_list('sphere'),
    _Type.POINTS: _solid_list('box'),
    _Type.TEXT_VIEW_FACING: _text,
    _Type.TRIANGLE_LIST: _triangle_list,
    _Type.ARROW_STRIP: _arrow_strip,
}
