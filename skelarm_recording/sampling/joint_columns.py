"""Joints merged by name into channels that grow as joints appear."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.columns import Columns
from skelarm_recording.recording.grid_layout import GridLayout
from skelarm_recording.sampling.field_columns import lengths_of

FIELDS = ('position', 'velocity', 'effort')
_REVOLUTE_UNITS = ('rad', 'rad/s', 'N*m')
_PRISMATIC_UNITS = ('m', 'm/s', 'N')
_LABELS = ('joint position', 'joint velocity', 'joint effort')
MAX_JOINTS = 4096


def joint_groups(columns: Columns) -> dict[tuple[str, ...], np.ndarray]:
    """Return the rows of joint messages by their list of names. Nameless joints are j1, j2..."""
    names = columns['name',]
    if names and names[0] and names.count(names[0]) == len(names):
        return {_unique_names(names[0]): np.arange(len(names))}
    groups = defaultdict(list)
    for row, listed in enumerate(names):
        count = 0 if listed else max(len(columns[field,][row]) for field in FIELDS)
        groups[_unique_names(listed or ('',) * count)].append(row)
    return {listed: np.array(rows) for listed, rows in groups.items()}


@functools.lru_cache(maxsize=256)
def _unique_names(names: tuple[str, ...]) -> tuple[str, ...]:
    """Number the joints whose names are blank or repeated."""
    found: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        if not name.strip():
            name = f'j{number}'
        elif name in found:
            name = f'{name}_{number}'
        while name in found:
            name += '_'
        found[name] = None
    return tuple(found)


def misnamed_rows(columns: Columns) -> list[int]:
    """Return the rows of the joint messages that have a blank or repeated name."""
    names = columns['name',]
    kinds = names[:1] if names and names.count(names[0]) == len(names) else set(names)
    wrong = {listed for listed in kinds if _unique_names(listed) != listed}
    if not wrong:
        return []
    return [row for row, listed in enumerate(names) if listed in wrong]


def miscounted_rows(columns: Columns) -> np.ndarray:
    """Return the rows of the joint messages whose lists, where not empty, differ in length."""
    lengths = np.array([lengths_of(columns[field,]) for field in ('name', *FIELDS)])
    return np.flatnonzero(((lengths > 0) & (lengths < lengths.max(axis=0))).any(axis=0))


class JointColumns:
    """The places of each joint in `channels`: position, velocity, effort and maybe its age."""

    def __init__(
        self, layout: GridLayout, channels: Sequence[str], rank: tuple[int, str], topic: str
    ) -> None:
        self._layout = layout
        self._channels = channels
        for name in channels:
            if name not in layout.channels:
                layout.add(name, (0,), rank)
                layout.meta[name] = {}
        meta = layout.meta[channels[0]]
        names = meta.get('names', meta.get('columns', ()))
        known = zip(meta.get('topics', [topic] * len(names)), names, strict=True)
        self._joints = {joint: number for number, joint in enumerate(known)}

    def places(self, topic: str, names: Sequence[str], types: Mapping[str, str]) -> np.ndarray:
        """Return the places of some joints, with a row for each channel.

        Parameters
        ----------
        topic, names
            The topic that has them, and their names. New ones are added to the grid.
        types
            The URDF's type of each joint, which gives its units.
        """
        if new := [name for name in dict.fromkeys(names) if (topic, name) not in self._joints]:
            if len(self._joints) + len(new) > MAX_JOINTS:
                raise FormatError(f'the grid holds no more than {MAX_JOINTS} joints')
            for channel in self._channels:
                self._layout.grow(channel, len(new))
            for name in new:
                self._joints[topic, name] = len(self._joints)
        if new or not names:
            self.describe(types)
        every = np.array([self._layout.channels[name].places for name in self._channels], np.intp)
        return every[:, [self._joints[topic, name] for name in names]]

    def describe(self, types: Mapping[str, str]) -> None:
        """Write the names and units of the columns. `types` are the URDF's joint types."""
        columns = self._column_names()
        units = [
            _PRISMATIC_UNITS if types.get(name) == 'prismatic' else _REVOLUTE_UNITS
            for _, name in self._joints
        ]
        for number, channel in enumerate(self._channels):
            meta = self._layout.meta[channel]
            meta['columns'] = columns
            if number == len(FIELDS):
                meta.update(unit='s', label='age of the joint values')
                continue
            each = [unit[number] for unit in units]
            distinct = list(dict.fromkeys(each)) or [_REVOLUTE_UNITS[number]]
            meta.update(unit=' or '.join(distinct), label=_LABELS[number])
            if len(distinct) > 1:
                meta['units'] = each
        if len(self._channels) > len(FIELDS):
            topics = [topic for topic, _ in self._joints]
            names = [name for _, name in self._joints]
            self._layout.meta[self._channels[0]].update(topics=topics, names=names)

    def _column_names(self) -> list[str]:
        """Return the joint names. Names that clash get their namespace, or else their topic."""
        columns = [name for _, name in self._joints]
        for whole_topic in (False, True):
            counts = Counter(columns)
            for number, (topic, name) in enumerate(self._joints):
                if counts[columns[number]] > 1:
                    prefix = topic if whole_topic else topic.rpartition('/')[0]
                    columns[number] = f'{prefix}/{name}'.lstrip('/')
        return columns
