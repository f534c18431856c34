"""Channel descriptors: the id, name, group, unit and limits of one line of a plot."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from skelarm_recording.analysis.plotting.limits import tightest
from skelarm_recording.errors import ParameterError
from skelarm_recording.recording.frames import STANDARD_CHANNELS, flat_names
from skelarm_recording.robot.joint_groups import joint_group
from skelarm_recording.robot.model import JointModel
from skelarm_recording.series.run_series import column_unit

Channel = dict[str, Any]

ROOT_POSITION = ('x', 'y', 'z')
ROOT_ROTATION = ('roll', 'pitch', 'yaw')
JOINT_CHANNELS = ('q', 'dq', 'tau')
#: Unit for a hinge and for a slide.
_JOINT_UNITS = {'q': ('rad', 'm'), 'dq': ('rad/s', 'm/s'), 'tau': ('Nm', 'N')}
_GROUPS = {
    **{f'accel_{axis}': 'Acceleration' for axis in ROOT_POSITION},
    **{f'gyro_{axis}': 'Angular velocity' for axis in ROOT_POSITION},
    'age': 'Age of held values',
    'q_age': 'Age of joint values',
}
#: Units that ROS's common messages fix by convention, by the field that holds the vector.
_FIELD_UNITS = {
    'angular_velocity': 'rad/s',
    'linear_acceleration': 'm/s^2',
    'magnetic_field': 'T',
    'force': 'N',
    'torque': 'Nm',
    'pose.position': 'm',
    'translation': 'm',
    'twist.linear': 'm/s',
    'twist.angular': 'rad/s',
}


def channel(id: str, name: str, group: str, unit: str, **more: Any) -> Channel:
    """Return a descriptor. Its `id` is unique, and `name` is its label in the `group`'s panel."""
    return {'id': id, 'name': name, 'group': group, 'unit': unit, **more}


def root_channel(axis: str, **more: Any) -> Channel:
    """Describe one of `ROOT_POSITION` or `ROOT_ROTATION`."""
    group, unit = ('Root position', 'm') if axis in ROOT_POSITION else ('Root rotation', 'rad')
    return channel(f'root_{axis}', f'root {axis}', group, unit, **more)


def joint_channel(kind: str, name: str, joint: JointModel | None) -> Channel:
    """Describe a joint's position (`kind` ``q``), velocity (``dq``) or effort (``tau``)."""
    joint = joint or JointModel()
    unit = _JOINT_UNITS[kind][joint.slide]
    if kind == 'q':
        lower, upper = joint.position
        return channel(name, name, joint_group(name), unit, lower=lower, upper=upper)
    if kind == 'dq':
        speed = joint.velocity or 0.0
        group = 'Joint velocities'
        (lower, upper, note) = tightest([(-speed, speed, 'model')])
    else:
        group = 'Joint torques'
        (lower, upper, note) = tightest(joint.efforts)
    return channel(f'{kind}:{name}', name, group, unit, lower=lower, upper=upper, limit_note=note)


def column_names(name: str, shape: tuple[int, ...], meta: Mapping[str, Any]) -> list[str]:
    """Name each number of a stored vector or matrix, without the channel's own name."""
    return [flat[len(name) + 1 :] for flat in flat_names(name, shape, meta)]


def plain_channels(name: str, shape: tuple[int, ...], meta: Mapping[str, Any]) -> list[Channel]:
    """Describe each number of a stored channel that is neither root nor joint."""
    if shape:
        # Topics of one type share their labels, so only the name tells them apart.
        group = _GROUPS.get(name) or str(name if 'topic' in meta else meta.get('label') or name)
        return [
            channel(f'{name}.{label}', label, group, column_unit(meta, column))
            for column, label in enumerate(column_names(name, shape, meta))
        ]
    parent, _, leaf = name.rpartition('.')
    usual = next((unit for end, unit in _FIELD_UNITS.items() if parent.endswith(f'.{end}')), '')
    unit = column_unit(meta, 0) or STANDARD_CHANNELS.get(name, usual)
    group = _GROUPS.get(name) or parent or str(meta.get('label') or name)
    return [channel(name, leaf, group, unit)]


def play_channels(
    joints: Sequence[str],
    position_limits: Mapping[str, Sequence[Any]],
    effort_limits: Mapping[str, Sequence[Any]],
    slide_joints: Collection[str],
    friction: bool,
    actions: Mapping[str, int | Sequence[str]],
    bodies: Sequence[str],
    rewards: Collection[str],
) -> tuple[list[Channel], dict[str, slice]]:
    """Describe a `PlayRecorder`'s channels in order, and return the columns of each kind too.

    Parameters
    ----------
    joints, position_limits, effort_limits, slide_joints, friction, actions, bodies, rewards
        What the `PlayRecorder` was given under these names.
    """
    for what, names in (('joints', joints), ('bodies', bodies)):
        if isinstance(names, str) or len(set(names)) < len(names):
            raise ParameterError(f'{what} must be a list of different names')
    positions = []
    torques = []
    for name in joints:
        lower, upper, _ = _given_limit(position_limits, name)
        model = JointModel(name in slide_joints, (lower, upper))
        positions.append(joint_channel('q', name, model))
        lower, upper, note = _given_limit(effort_limits, name)
        torque = joint_channel('tau', name, model)
        torques.append({**torque, 'lower': lower, 'upper': upper, 'limit_note': note})
    action_names: list[str] = []
    for term, dimensions in actions.items():
        if isinstance(dimensions, Collection):
            action_names += dimensions
        else:
            action_names += [f'{term}[{i}]' for i in range(dimensions)]

    def named(prefix: str, names: Collection[str], group: str, unit: str) -> list[Channel]:
        return [channel(f'{prefix}:{name}', name, group, unit) for name in names]

    blocks = {
        'position': [root_channel(axis) for axis in ROOT_POSITION],
        'rotation': [root_channel(axis, wrap=True) for axis in ROOT_ROTATION],
        'joint': positions,
        'target': [{**q, 'id': f'target:{q["id"]}', 'group': 'PD targets'} for q in positions],
        'torque': torques,
        'friction': [
            channel(f'fric:{tau["name"]}', tau['name'], 'Actuator friction', tau['unit'])
            for tau in (torques if friction else [])
        ],
        'action': named('act', action_names, 'Actions (policy output)', ''),
        'error': named(
            'err', [*map(without_link, bodies)], 'Tracking error (keybody position)', 'm'
        ),
        'reward': named('rew', rewards, 'Rewards (weighted)', 'reward'),
        'total': named('rew', ['total'] if rewards else [], 'Rewards (weighted)', 'reward'),
        'raw': named('raw', rewards, 'Rewards (raw, before weight)', 'raw'),
    }
    channels: list[Channel] = []
    columns = {}
    for kind, block in blocks.items():
        columns[kind] = slice(len(channels), len(channels) + len(block))
        channels += block
    make_ids_unique(channels, [*blocks['position'], *blocks['rotation'], *blocks['total']])
    return channels, columns


def _given_limit(limits: Mapping[str, Sequence[Any]], name: str) -> tuple[Any, Any, str]:
    try:
        lower, upper, *note = limits.get(name, (None, None))
        low = -math.inf if lower is None else float(lower)
        high = math.inf if upper is None else float(upper)
    except (TypeError, ValueError) as error:
        raise ParameterError(f'the limit of {name!r} must be (lower, upper): {error}') from error
    return (*tightest([(low, high, 'given')])[:2], str(note[0]) if note else '')


def make_ids_unique(channels: Sequence[Channel], fixed: Sequence[Channel]) -> None:
    """Add ``#2``, ``#3``... to repeated ids. The channels that are also in `fixed` keep theirs."""
    taken = {each['id'] for each in fixed}
    keeping = set(map(id, fixed))
    for described in channels:
        if id(described) not in keeping:
            wanted = described['id']
            number = 1
            while described['id'] in taken:
                number += 1
                described['id'] = f'{wanted}#{number}'
            taken.add(described['id'])


def without_link(body: str) -> str:
    """Shorten a body's name for a label."""
    return body.removesuffix('_link') or body
