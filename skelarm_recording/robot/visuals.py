"""What the links of a URDF look like, and a URDF that looks like a skeleton."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element
from xml.sax.saxutils import quoteattr

from skelarm_recording.robot.skeleton import Skeleton
from skelarm_recording.robot.urdf import Vector, origin_rpy, parse_numbers, parse_xml

MAX_NUMBER = 1e9


class Shape(NamedTuple):
    """A ``<visual>`` or ``<collision>`` element.

    Attributes
    ----------
    kind
        ``box``, ``cylinder``, ``sphere`` or ``mesh``.
    scale
        Along x, y and z: a primitive's extent in metres, or the factors of a mesh.
    xyz, rpy
        The shape's frame in that of its link.
    colour
        Red, green, blue and opacity from 0 to 1, or None.
    """

    kind: str
    scale: Vector
    xyz: Vector = (0.0, 0.0, 0.0)
    rpy: Vector = (0.0, 0.0, 0.0)
    colour: Vector | None = None
    filename: str = ''


class LinkShapes(NamedTuple):
    """The shapes of a link, and what is wrong with each one that is left out."""

    visuals: list[Shape]
    collisions: list[Shape]
    faults: list[str]


def parse_shapes(text: str) -> dict[str, LinkShapes]:
    """Return the shapes by link. Raises FormatError as `parse_urdf` does for bad XML."""
    robot = parse_xml(text)
    # A material that one link defines may be named by any other.
    materials = {
        material.get('name', ''): material
        for material in robot.iter('material')
        if material.find('color') is not None
    }
    links = {}
    for link in robot.iterfind('link'):
        shapes = links[link.get('name', '')] = LinkShapes([], [], [])
        for tag, found in (('visual', shapes.visuals), ('collision', shapes.collisions)):
            for element in link.iterfind(tag):
                try:
                    found.append(_shape(element, materials))
                except ValueError as error:
                    shapes.faults.append(f'a <{tag}> {error}')
    return links


def _shape(element: Element, materials: Mapping[str, Element]) -> Shape:
    geometry = element.find('geometry/*')
    if geometry is None:
        raise ValueError('has no geometry')
    if geometry.tag == 'box':
        scale = _attribute(geometry, 'size', 3)
    elif geometry.tag == 'sphere':
        (radius,) = _attribute(geometry, 'radius', 1)
        scale = (2 * radius, 2 * radius, 2 * radius)
    elif geometry.tag == 'cylinder':
        (radius,) = _attribute(geometry, 'radius', 1)
        (length,) = _attribute(geometry, 'length', 1)
        scale = (2 * radius, 2 * radius, length)
    elif geometry.tag == 'mesh':
        scale = _attribute(geometry, 'scale', 3, '1 1 1')
    else:
        raise ValueError(f'has the unknown geometry <{geometry.tag[:40]}>')
    colour = element.find('material/color')
    material = element.find('material')
    if colour is None and material is not None:
        colour = materials.get(material.get('name', ''), material).find('color')
    xyz = _attribute(element.find('origin'), 'xyz', 3, '0 0 0')
    rpy = _bounded(origin_rpy(element.find('origin')), 'rpy')
    rgba = None if colour is None else _attribute(colour, 'rgba', 4)
    return Shape(geometry.tag, scale, xyz, rpy, rgba, geometry.get('filename', '').strip())


def _attribute(element: Element | None, key: str, count: int, default: str = '') -> Vector:
    text = '' if element is None else element.get(key, '').strip()
    return _bounded(parse_numbers(text or default, count, key), key)


def _bounded(values: Vector, key: str) -> Vector:
    if max(map(abs, values)) > MAX_NUMBER:
        raise ValueError(f'has a {key} of over {MAX_NUMBER:g}')
    return values


def skeleton_urdf(skeleton: Skeleton, joints: Sequence[str]) -> str:
    """Return a planar arm as a URDF with no shapes: ``base``, ``link1`` and so on, and ``tip``.

    `joints` has a name for each joint, from the base outward.
    """
    links = ['base', *(f'link{n}' for n in range(1, skeleton.num_joints + 1)), 'tip']
    offsets = [skeleton.base_length, *(link.length for link in skeleton.links)]
    heads = [f'name={quoteattr(name)} type="continuous"' for name in joints]
    heads.append('name="skeleton tip" type="fixed"')
    elements = [f'<link name="{name}"/>' for name in links]
    elements += (
        f'<joint {head}><parent link="{parent}"/><child link="{child}"/>'
        f'<origin xyz="{offset} 0 0"/><axis xyz="0 0 1"/></joint>'
        for head, parent, child, offset in zip(heads, links, links[1:], offsets, strict=False)
    )
    return f'<robot name="skeleton">{"".join(elements)}</robot>'
