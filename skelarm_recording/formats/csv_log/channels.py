"""Group the columns of a CSV file into channels, joint columns into ``q``, ``dq`` and ``tau``."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from skelarm_recording.formats.flat_table import distinct
from skelarm_recording.model.errors import ParameterError

_QUANTITIES = {
    'q': ('q', 'position', 'positions', 'pos', 'angle'),
    'dq': ('dq', 'qd', 'velocity', 'velocities', 'vel'),
    'tau': ('tau', 'effort', 'efforts', 'torque'),
}
_CHANNEL_OF = {word: channel for channel, words in _QUANTITIES.items() for word in words}
_WORD = f'(?P<word>{"|".join(_CHANNEL_OF)})'
_NUMBER = r'[ _./\[]?(?P<joint>\d+)\]?'
#: How joint columns are named, surest first. The first form that finds positions is used.
_JOINT_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        r'(?P<word>q|dq|tau)\.(?P<joint>.+)',
        rf'(?:.*/)?joint_states/(?P<joint>.+)/{_WORD}',
        rf'(?:actual|measured)[ _]{_WORD}{_NUMBER}',
        rf'(?:field\.|joint[ _]|(?:.*/)?joint_states[./])?{_WORD}{_NUMBER}',
        rf'(?:joint[ _])?{_WORD}[ _.](?P<joint>[^.]+)',
        rf'(?P<joint>[^.]+?)[ _./-]{_WORD}',
    )
]
_NOT_JOINTS = re.compile(r'[xyzw]|.*(?:target|desired|command|cmd|setpoint|error).*|ref', re.I)
_WITH_UNIT = re.compile(r'(.+?) *(?:\[([^\]\d][^\]]*)\]|\(([^)\d][^)]*)\)|_(deg|rad))')
_ELEMENT = re.compile(r'(.+?)(?:[._](\d{1,5})|\[(\d{1,5})\])')
_TO_SI = {
    **dict.fromkeys(('deg', 'degree', 'degrees', '\u00b0'), ('rad', math.pi / 180)),
    **dict.fromkeys(('deg/s', '\u00b0/s'), ('rad/s', math.pi / 180)),
    'mm': ('m', 1e-3),
    'mm/s': ('m/s', 1e-3),
}


class Channel(NamedTuple):
    """Where a channel's numbers are: a column index for each, or None for one that is absent."""

    shape: tuple[int, ...]
    columns: list[int | None]
    meta: dict[str, Any]
    scales: list[float] | float = 1.0


class _Column(NamedTuple):
    name: str
    unit: str


def group_channels(
    titles: Mapping[int, str], joint_columns: Sequence[str], joint_names: Mapping[str, str]
) -> dict[str, Channel]:
    """Return the channels of the columns that `titles` names by index.

    `joint_names` gives the names of numbered joints, where the file has them.
    """
    columns = {index: _column(title) for index, title in titles.items()}
    joints = _chosen(titles, columns, joint_columns) if joint_columns else _recognised(columns)
    channels = {}
    for quantity in filter(joints.__contains__, _QUANTITIES):
        indexes = [joints[quantity].get(joint) for joint in joints['q']]
        units = [columns.pop(index).unit if index is not None else '' for index in indexes]
        converted = [_TO_SI.get(unit.lower(), (unit, 1.0)) for unit in units]
        names = [
            joint_names.get(joint, f'joint_{joint}') if joint.isdecimal() else joint
            for joint in joints['q']
        ]
        meta = {'columns': names, **_unit_meta([unit for unit, _ in converted])}
        channels[quantity] = Channel((len(names),), indexes, meta, [by for _, by in converted])
    return _others(columns, channels)


def _column(title: str) -> _Column:
    name = title.removeprefix('- ').strip()
    found = _WITH_UNIT.fullmatch(name)
    return _Column(found[1], found[found.lastindex or 0]) if found else _Column(name, '')


def _unit_meta(units: list[str]) -> dict[str, str]:
    stated = set(units) - {''}
    return {'unit': stated.pop()} if len(stated) == 1 else {}


def _chosen(
    titles: Mapping[int, str], columns: Mapping[int, _Column], patterns: Sequence[str]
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


def _recognised(columns: Mapping[int, _Column]) -> dict[str, dict[str, int]]:
    """Return the column of each joint, by quantity."""
    for form in _JOINT_FORMS:
        joints: dict[str, dict[str, int]] = {}
        for index, column in columns.items():
            found = form.fullmatch(column.name)
            if found and (form is _JOINT_FORMS[0] or not _NOT_JOINTS.fullmatch(found['joint'])):
                quantity = _CHANNEL_OF[found['word'].lower()]
                joints.setdefault(quantity, {}).setdefault(found['joint'], index)
        if 'q' in joints:
            return {q: own for q, own in joints.items() if own.keys() & joints['q'].keys()}
    return {}


def _others(columns: dict[int, _Column], channels: dict[str, Channel]) -> dict[str, Channel]:
    """Add a vector for each run of numbered columns, and a scalar for every other column."""
    runs: list[tuple[str, int | None, list[int]]] = []
    for index, column in columns.items():
        found = _ELEMENT.fullmatch(column.name)
        stem, number = (found[1], int(found[2] or found[3])) if found else (column.name, None)
        last_stem, first, indexes = runs[-1] if runs else ('', None, [])
        if first is not None and (stem, number) == (last_stem, first + len(indexes)):
            indexes.append(index)
        else:
            runs.append((stem, number, [index]))
    taken = {'time': None, **channels}
    for stem, first, indexes in runs:
        meta: dict[str, Any] = _unit_meta([columns[index].unit for index in indexes])
        shape = (len(indexes),) if len(indexes) > 1 else ()
        if shape and first:
            meta['columns'] = [str(first + offset) for offset in range(len(indexes))]
        name = distinct(stem if shape else columns[indexes[0]].name, taken)
        channels[name] = taken[name] = Channel(shape, list(indexes), meta)
    return channels
