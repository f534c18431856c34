"""The joints of a URDF robot description."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from skelarm_recording.errors import FormatError

MAX_URDF_BYTES = 16 << 20
MAX_ELEMENTS = 200_000
MAX_NESTING = 64
JOINT_TYPES = ('revolute', 'continuous', 'prismatic', 'fixed', 'floating', 'planar')

Vector = tuple[float, ...]


class Mimic(NamedTuple):
    """A joint's position is that of its `leader`, times `multiplier`, plus `offset`."""

    leader: str
    multiplier: float
    offset: float


@dataclass(frozen=True)
class Joint:
    """A joint, in metres, radians, newtons and newton metres.

    Attributes
    ----------
    type
        One of `JOINT_TYPES`.
    xyz, rpy
        The joint's frame in that of the `parent` link.
    lower, upper, effort, velocity
        From ``<limit>``; None where the joint has no such limit.
    mimic
        How it follows another joint, if it does.
    command_effort
        The range of its ``ros2_control`` effort command, infinite where open.
    """

    name: str
    type: str
    parent: str = ''
    child: str = ''
    xyz: Vector = (0.0, 0.0, 0.0)
    rpy: Vector = (0.0, 0.0, 0.0)
    axis: Vector = (1.0, 0.0, 0.0)
    lower: float | None = None
    upper: float | None = None
    effort: float | None = None
    velocity: float | None = None
    mimic: Mimic | None = None
    command_effort: tuple[float, float] = (-math.inf, math.inf)


@dataclass(frozen=True)
class Urdf:
    """A robot: its name, its links' names, and its joints by name in the order written."""

    name: str
    links: tuple[str, ...]
    joints: dict[str, Joint]


def parse_urdf(text: str | bytes) -> Urdf:
    """Parse a URDF.

    Raises
    ------
    FormatError
        If it is not a well-formed URDF, declares XML entities, or is past a size limit.
    """
    robot = parse_xml(text)
    if robot.tag != 'robot':
        raise FormatError(f'a URDF starts with <robot>, and this starts with <{robot.tag[:40]}>')
    if any(element.tag.startswith('xacro:') for element in robot):
        raise FormatError('this is a xacro file: expand it to a URDF with xacro first')
    commands = {
        joint.get('name', ''): interface
        for joint in robot.iterfind('ros2_control/joint')
        for interface in joint.iterfind("command_interface[@name='effort']")
    }
    joints: dict[str, Joint] = {}
    for element in robot.iterfind('joint'):
        name = element.get('name', '')
        if not name:
            raise FormatError('the URDF has a joint with no name')
        if name in joints:
            raise FormatError(f'the URDF has two joints {name!r}')
        try:
            joints[name] = _joint(name, element, commands.get(name))
        except ValueError as error:
            raise FormatError(f'joint {name!r} of the URDF {error}') from error
    links = tuple(link.get('name', '') for link in robot.iterfind('link'))
    return Urdf(robot.get('name', ''), links, joints)


def parse_xml(text: str | bytes) -> Element:
    """Parse a URDF's XML within the size limits, and expand no entities."""
    if len(text) > MAX_URDF_BYTES:
        raise FormatError(f'the URDF is over {MAX_URDF_BYTES >> 20} MiB')
    builder = TreeBuilder()
    depth = count = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth, count
        depth += 1
        count += 1
        if depth > MAX_NESTING:
            raise FormatError(f'the URDF nests more than {MAX_NESTING} elements deep')
        if count > MAX_ELEMENTS:
            raise FormatError(f'the URDF has more than {MAX_ELEMENTS} elements')
        builder.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def refuse_entity(*_: object) -> NoReturn:
        raise FormatError('the URDF declares XML entities, which are not expanded')

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.EndElementHandler = end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = refuse_entity
    # XML allows nothing before its declaration, but editors and launch files put blanks there.
    text = text.lstrip('\ufeff \t\r\n') if isinstance(text, str) else text
    try:
        parser.Parse(text, True)
    except FormatError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise FormatError(f'the URDF is not well-formed XML ({error})') from error
    return builder.close()


def _joint(name: str, element: Element, command: Element | None) -> Joint:
    kind = element.get('type', '')
    if kind not in JOINT_TYPES:
        raise ValueError(f'has type {kind!r}, not one of {", ".join(JOINT_TYPES)}')

    def text(tag: str, key: str, default: str = '') -> str:
        child = element.find(tag)
        return default if child is None else child.get(key, '').strip() or default

    def numbers(tag: str, key: str, default: str) -> Vector:
        return parse_numbers(text(tag, key, default), len(default.split()), f'{tag} {key}')

    def limit(key: str) -> float | None:
        # Exporters write 0 for a limit that nobody filled in.
        value = abs(numbers('limit', key, '0')[0])
        return value if 0 < value < math.inf else None

    lower, upper = sorted(numbers('limit', 'lower', '0') + numbers('limit', 'upper', '0'))
    bounded = kind in ('revolute', 'prismatic') and lower < upper
    leader = text('mimic', 'joint')
    (multiplier,) = numbers('mimic', 'multiplier', '1')
    (offset,) = numbers('mimic', 'offset', '0')
    return Joint(
        name=name,
        type=kind,
        parent=text('parent', 'link'),
        child=text('child', 'link'),
        xyz=numbers('origin', 'xyz', '0 0 0'),
        rpy=origin_rpy(element.find('origin')),
        axis=numbers('axis', 'xyz', '1 0 0'),
        lower=lower if bounded and math.isfinite(lower) else None,
        upper=upper if bounded and math.isfinite(upper) else None,
        effort=limit('effort'),
        velocity=limit('velocity'),
        mimic=Mimic(leader, multiplier, offset) if leader else None,
        command_effort=(
            _command_bound(command, 'min', '-inf'),
            _command_bound(command, 'max', 'inf'),
        ),
    )


def origin_rpy(origin: Element | None) -> Vector:
    """Return the roll, pitch and yaw of an ``<origin>``, from its ``rpy`` or its ``quat_xyzw``.

    Raises a ValueError as `parse_numbers` does.
    """
    attributes = {} if origin is None else origin.attrib
    rpy = parse_numbers(attributes.get('rpy', '').strip() or '0 0 0', 3, 'origin rpy')
    if not (text := attributes.get('quat_xyzw', '').strip()):
        return rpy
    if any(rpy):
        raise ValueError('has an origin with both rpy and quat_xyzw')
    x, y, z, w = parse_numbers(text, 4, 'origin quat_xyzw')
    if not 0 < math.hypot(x, y, z, w) < math.inf:
        raise ValueError(f'has origin quat_xyzw {text[:60]!r}, which is no rotation')
    # Unlike the usual arcsine, these half angles stay exact at a pitch of 90 degrees.
    half_sum = math.atan2(x + z, w - y)
    half_difference = math.atan2(x - z, w + y)
    pitch = 2 * math.atan2(math.hypot(w + y, x - z), math.hypot(w - y, x + z)) - math.pi / 2
    return half_sum + half_difference, pitch, half_sum - half_difference


def _command_bound(command: Element | None, side: str, default: str) -> float:
    text = None if command is None else command.findtext(f"param[@name='{side}']")
    return parse_numbers((text or '').strip() or default, 1, f'effort command {side}')[0]


def parse_numbers(text: str, count: int, what: str) -> Vector:
    """Return `count` numbers, or raise a ValueError whose text follows the name of the owner.

    Parameters
    ----------
    text
        The numbers, with blanks between them.
    count
        How many there must be.
    what
        What the error calls them, like ``origin xyz``.
    """
    try:
        values = tuple(map(float, text.split()))
    except ValueError:
        values = ()
    if len(values) != count or any(map(math.isnan, values)):
        wanted = 'a number' if count == 1 else f'{count} numbers'
        hint = ': expand it with xacro first' if '$' in text else ''
        raise ValueError(f'has {what} {text[:60]!r}, which is not {wanted}{hint}')
    return values
