"""Group the columns of a CSV file into channels, joint columns into ``q``, ``dq`` and ``tau``."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from skelarm_recording.errors import ParameterError
from skelarm_recording.formats.csv_log.units import to_si
from skelarm_recording.formats.flat_table import distinct
from skelarm_recording.recording.frames import STANDARD_CHANNELS

_QUANTITIES = {
    'q': ('q', 'position', 'positions', 'pos', 'angle'),
    'dq': ('dq', 'qd', 'velocity', 'velocities', 'vel'),
    'tau': ('tau', 'effort', 'efforts', 'torque'),
}
_CHANNEL_OF = {word: channel for channel, words in _QUANTITIES.items() for word in words}
_WORD = f'(?P<word>{"|".join(_CHANNEL_OF)})'
_NUMBER = r'[ _./\[]?(?P<joint>\d+)\]?'
_BEFORE = rf'(?:joint[ _])?{_WORD}[ _.](?P<joint>[^.]+)'
_AFTER = rf'(?P<joint>[^.]+?)[ _./-]{_WORD}'
_OTHER_QUANTITY = (
    rf'(?!.*(?:curr|temp|volt|acc|speed|force|goal|{"|".join(_CHANNEL_OF)})[a-z]*[ _])'
)
_BARE_JOINT = (
    rf'{_OTHER_QUANTITY}(?P<joint>(?:\w+[ _])?(?:joint|jnt|j)[ _\[-]?a?\d+\]?|\w+_joint)(?P<word>)'
)
_BARE_AXIS = r'(?P<joint>(?:axis|theta)[ _\[-]?\d+\]?)(?P<word>)'
#: How joint columns are named, surest first. The first group that finds positions is used.
_JOINT_FORMS = [
    [re.compile(form, re.IGNORECASE) for form in forms]
    for forms in (
        [r'(?P<word>q|dq|tau)\.(?P<joint>.+)'],
        [rf'(?:.*/)?joint_states/(?P<joint>.+)/{_WORD}'],
        [rf'(?:actual|measured)[ _]{_WORD}{_NUMBER}'],
        [rf'(?:field\.|joint[ _]|(?:.*/)?joint_states[./])?{_WORD}{_NUMBER}'],
        [_BEFORE],
        [_AFTER, _BEFORE, _BARE_JOINT],
        [_AFTER, _BEFORE, _BARE_AXIS],
    )
]
_MAYBE_JOINT = re.compile(
    r'[^.]*(?:[^\d.]\d\d?\]?|(?:joint|motor|servo|shoulder|elbow|wrist|hip|knee|ankle)[^.]*)', re.I
)
_QUANTITY_ALONE = re.compile(
    rf'(?:(?:joint|actual|measured|present)[ _.]?)*{_WORD}(?:[ _](?P<unit>.+))?', re.I
)
_NOT_JOINTS = re.compile(
    r'[xyzw]|.*(?:target|desired|command|cmd|setpoint|error).*|ref|data', re.I
)
_WITH_UNIT = re.compile(r'(.+?) *(?:\[([^\]\d][^\]]*)\]|\(([^)\d][^)]*)\))')
_FULL_WIDTH_BRACKETS = str.maketrans('\uff08\uff09\uff3b\uff3d', '()[]')
_UNIT_ENDING = re.compile(r'([^.]+)_(deg|rad|mm|cm|rpm)', re.I)
_ELEMENT = re.compile(r'(.+?)(?:[._](\d{1,5})|\[(\d{1,5})\])')
_JOINT_UNITS = {'q': ('rad', 'm'), 'dq': ('rad/s', 'm/s'), 'tau': ('N*m', 'N')}


class ChannelColumns(NamedTuple):
    """Where a channel's numbers are: a column index for each, or None for one that is absent."""

    shape: tuple[int, ...]
    columns: list[int | None]
    meta: dict[str, Any]
    scales: list[float] | float = 1.0


class _Title(NamedTuple):
    """A column's name and unit, and the factor that brings its numbers to that unit."""

    name: str
    unit: str
    scale: float = 1.0


def group_channels(
    titles: Mapping[int, str], joint_columns: Sequence[str], joint_names: Mapping[str, str]
) -> tuple[dict[str, ChannelColumns], list[str]]:
    """Return the channels of the columns that `titles` names by index, and remarks on units.

    Parameters
    ----------
    joint_columns
        The patterns of ``--joint-columns``. With none, joints are recognised by their titles.
    joint_names
        The names of numbered joints, where the file has them.
    """
    columns = {index: _parse_title(title) for index, title in titles.items()}
    if joint_columns:
        joints = _chosen_joints(titles, columns, joint_columns)
    else:
        joints = _recognised_joints(columns)
    remarks = []
    likely = [column.name for column in columns.values() if _MAYBE_JOINT.fullmatch(column.name)]
    if not joints and len(likely) > 1:
        remarks.append(
            f'no column is named as a joint is: if {likely[0][:40]!r} and the like are joints, '
            'convert it with --joint-columns NAME...'
        )
    for index, units in sorted(_si_units(columns, joints).items()):
        name, unit, _ = columns[index]
        if converted := to_si(unit, units):
            columns[index] = _Title(name, *converted)
        elif unit.strip(' -'):
            remarks.append(
                f'{name} is in {unit!r}, which cannot be converted to {" or ".join(units)}: '
                'its numbers are left as they are'
            )
    names = [
        joint_names.get(joint, f'joint_{joint}') if joint.isdecimal() else joint
        for joint in joints.get('q', ())
    ]
    channels = {}
    for quantity in _QUANTITIES:
        if quantity in joints:
            indexes = [joints[quantity].get(joint) for joint in joints['q']]
            found = [None if index is None else columns.pop(index) for index in indexes]
            meta = {'columns': list(names), **_unit_meta(found)}
            scales = [column.scale if column else 1.0 for column in found]
            channels[quantity] = ChannelColumns((len(names),), indexes, meta, scales)
    _add_other_channels(columns, channels)
    return channels, remarks


def _si_units(
    columns: Mapping[int, _Title], joints: Mapping[str, Mapping[str, int]]
) -> dict[int, tuple[str, ...]]:
    """Return the units that a column may have if it becomes a ROS message or a pose."""
    units: dict[int, tuple[str, ...]] = {
        index: (STANDARD_CHANNELS[column.name],)
        for index, column in columns.items()
        if column.name in STANDARD_CHANNELS
    }
    for quantity, indexes in joints.items():
        for joint in indexes.keys() & joints['q'].keys():
            units[indexes[joint]] = _JOINT_UNITS[quantity]
    return units


def long_titles(titles: Mapping[int, str], joint_columns: Sequence[str]) -> dict[int, str]:
    """Return the titles that the columns of a row per joint get, with ``{}`` for a joint's suffix.

    There are none unless one column holds the position.
    """
    columns = {index: _parse_title(title) for index, title in titles.items()}
    quantities = {}
    if joint_columns:
        chosen = _chosen_joints(titles, columns, joint_columns)['q']
        if len(chosen) > 1:
            return {}
        quantities['q'] = chosen.popitem()[1]
    for index, (name, unit, _) in columns.items():
        if (found := _QUANTITY_ALONE.fullmatch(name)) and index not in quantities.values():
            ending = re.sub(r'[ _](?:per[ _])?(?=s|min)', '/', found['unit'] or '')
            if not ending or to_si(ending.replace('_', ' ')):
                quantities.setdefault(_CHANNEL_OF[found['word'].lower()], index)
                columns[index] = _Title(name, unit or ending.replace('_', ' '))
    if 'q' not in quantities:
        return {}
    names = {index: quantity for quantity, index in quantities.items()}
    taken = dict.fromkeys(_QUANTITIES)
    for index in sorted(columns.keys() - names.keys()):
        names[index] = distinct(columns[index].name or f'column_{index + 1}', taken)
        taken[names[index]] = None
    return {
        index: names[index] + '{}' + (f' [{unit}]' if unit else '')
        for index, (_, unit, _) in columns.items()
    }


def _parse_title(title: str) -> _Title:
    name = title.translate(_FULL_WIDTH_BRACKETS).removeprefix('- ').strip()
    found = _WITH_UNIT.fullmatch(name) or _UNIT_ENDING.fullmatch(name)
    if not found:
        return _Title(name, '')
    name, unit = filter(None, found.groups())
    return _Title(name, unit)


def _unit_meta(columns: Sequence[_Title | None]) -> dict[str, Any]:
    stated = {column.unit for column in columns if column}
    if len(stated) > 1:
        return {'units': [column.unit if column else '' for column in columns]}
    return {'unit': stated.pop()} if any(stated) else {}


def _chosen_joints(
    titles: Mapping[int, str], columns: Mapping[int, _Title], patterns: Sequence[str]
) -> dict[str, dict[str, int]]:
    positions: dict[str, int] = {}
    for pattern in patterns:
        found = [
            index
            for index, column in columns.items()
            if pattern == titles[index] or fnmatchcase(column.name.lower(), pattern.lower())
        ]
        if not found:
            raise ParameterError(f'--joint-columns {pattern}: no column of numbers has that name')
        for index in found:
            if index not in positions.values():
                positions[distinct(columns[index].name, positions)] = index
    return {'q': positions}


def _recognised_joints(columns: Mapping[int, _Title]) -> dict[str, dict[str, int]]:
    """Return the column of each joint, by quantity."""
    for forms in _JOINT_FORMS:
        joints: dict[str, dict[str, int]] = {}
        for index, column in columns.items():
            if column.name.lower() in STANDARD_CHANNELS:
                continue
            found = next(filter(None, (form.fullmatch(column.name) for form in forms)), None)
            if found and (forms is _JOINT_FORMS[0] or not _NOT_JOINTS.fullmatch(found['joint'])):
                quantity = _CHANNEL_OF[found['word'].lower() or 'q']
                joints.setdefault(quantity, {}).setdefault(found['joint'], index)
        if 'q' in joints:
            positioned = joints['q'].keys()
            return {q: indexes for q, indexes in joints.items() if indexes.keys() & positioned}
    return {}


class _Vector(NamedTuple):
    """Neighbouring columns like ``force_1`` and ``force_2``, or one column with no number."""

    stem: str
    first_number: int | None
    indexes: list[int]

    def is_continued_by(self, other: _Vector) -> bool:
        if self.first_number is None or other.stem != self.stem:
            return False
        return other.first_number == self.first_number + len(self.indexes)


def _add_other_channels(columns: dict[int, _Title], channels: dict[str, ChannelColumns]) -> None:
    """Add a vector for columns that are numbered in order, and a scalar for every other."""
    vectors: list[_Vector] = []
    for index, column in columns.items():
        if found := _ELEMENT.fullmatch(column.name):
            element = _Vector(found[1], int(found[2] or found[3]), [index])
        else:
            element = _Vector(column.name, None, [index])
        if vectors and vectors[-1].is_continued_by(element):
            vectors[-1].indexes.append(index)
        else:
            vectors.append(element)
    taken = dict.fromkeys(['time', *channels])
    for stem, first_number, indexes in vectors:
        meta = _unit_meta([columns[index] for index in indexes])
        shape = (len(indexes),) if len(indexes) > 1 else ()
        if shape and first_number:
            meta['columns'] = [str(first_number + offset) for offset in range(len(indexes))]
        scales = [columns[index].scale for index in indexes]
        name = distinct(stem if shape else columns[indexes[0]].name, taken)
        channels[name] = ChannelColumns(shape, list(indexes), meta, scales)
        taken[name] = None
