"""Joints merged by name into three channels that grow as joints appear."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.values import Values
from skelarm_recording.model.grid_layout import GridLayout

FIELDS = ('position', 'velocity', 'effort')
_TURNING, _SLIDING = ('rad', 'rad/s', 'N*m'), ('m', 'm/s', 'N')
_LABELS = ('joint position', 'joint velocity', 'joint effort')
MAX_JOINTS = 4096
_MAX_CACHED = 256


class JointColumns:
    """The places of each joint in `channels`: position, velocity, effort and maybe its age."""

    def __init__(self, layout: GridLayout, channels: Sequence[str], rank: tuple[int, str]) -> None:
        self._layout, self._channels = layout, channels
        self._joints: dict[tuple[str, str], int] = {}
        self._places: dict[tuple[str, tuple[str, ...]], list[np.ndarray]] = {}
        for name in channels:
            layout.add(name, (0,), rank)
            layout.meta[name] = {}

    def places(self, topic: str, values: Values, types: Mapping[str, str]) -> list[np.ndarray]:
        """Return, per channel, the places of a message's joints. Nameless ones are j1, j2..."""
        count = 0 if values['name'] else max(len(values[field]) for field in FIELDS)
        names = tuple(values['name']) or tuple(f'j{number + 1}' for number in range(count))
        if (topic, names) not in self._places:
            new = [name for name in dict.fromkeys(names) if (topic, name) not in self._joints]
            if len(self._joints) + len(new) > MAX_JOINTS:
                raise FormatError(f'the grid holds no more than {MAX_JOINTS} joints')
            for channel in self._channels:
                self._layout.grow(channel, len(new))
            for name in new:
                self._joints[topic, name] = len(self._joints)
            self.describe(types)
            if len(self._places) >= _MAX_CACHED:
                self._places.clear()
            columns = [self._joints[topic, name] for name in names]
            self._places[topic, names] = [
                np.array(self._layout.channels[channel].places, np.intp)[columns]
                for channel in self._channels
            ]
        return self._places[topic, names]

    def describe(self, types: Mapping[str, str]) -> None:
        """Write the names and units of the columns. `types` are the URDF's joint types."""
        columns = self._column_names()
        units = [_SLIDING if types.get(n) == 'prismatic' else _TURNING for _, n in self._joints]
        for number, channel in enumerate(self._channels):
            meta = self._layout.meta[channel]
            meta['columns'] = columns
            if number == len(FIELDS):
                meta.update(unit='s', label='age of the joint values')
                continue
            each = [unit[number] for unit in units]
            distinct = list(dict.fromkeys(each)) or [_TURNING[number]]
            meta.update(unit=' or '.join(distinct), label=_LABELS[number])
            if len(distinct) > 1:
                meta['units'] = each
        if len(self._channels) > len(FIELDS):
            topics, names = [t for t, _ in self._joints], [n for _, n in self._joints]
            self._layout.meta[self._channels[0]].update(topics=topics, names=names)

    def _column_names(self) -> list[str]:
        """Return each joint's name, after its namespace or else its topic where names clash."""
        columns = [name for _, name in self._joints]
        for whole_topic in (False, True):
            counts = Counter(columns)
            for number, (topic, name) in enumerate(self._joints):
                if counts[columns[number]] > 1:
                    prefix = topic if whole_topic else topic.rpartition('/')[0]
                    columns[number] = f'{prefix}/{name}'.lstrip('/')
        return columns


def fill_joints(row: np.ndarray, places: Sequence[np.ndarray], values: Values) -> None:
    """Put a message's numbers in a row, and NaN for those that it leaves out."""
    for field, where in zip(FIELDS, places, strict=False):
        numbers = values[field]
        if len(numbers) == len(where):
            row[where] = numbers
        else:
            row[where] = np.nan
            row[where[: len(numbers)]] = numbers[: len(where)]
