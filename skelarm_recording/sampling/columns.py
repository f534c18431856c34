"""From messages to the numbers of a frame."""

from __future__ import annotations

import bisect
import contextlib
from collections.abc import Collection

import numpy as np

from skelarm_recording.messages.schema import VARIABLE
from skelarm_recording.messages.topics import CAMERA_INFO, JOINT_STATE
from skelarm_recording.messages.values import NS_PER_S, Values, value_at
from skelarm_recording.model.frames import STANDARD_CHANNELS
from skelarm_recording.model.grid_layout import GridLayout
from skelarm_recording.recorder.sources import Source
from skelarm_recording.sampling.joint_columns import FIELDS, JointColumns, fill_joints
from skelarm_recording.sampling.standard_columns import STANDARD_FILLS

#: The longest sequences that go on the grid: of fixed length, and of varying length.
MAX_FIXED, MAX_VARIABLE = 256, 64
_JOINT_RANK, _STANDARD_RANK, _TOPIC_RANK, _AGE_RANK = range(4)


class Columns:
    """Gives each topic its channels, and writes messages into a held row.

    In a held row the age channels hold stamps, which `frame` turns into ages. Every method that
    takes a row returns it, or a wider copy if channels were added.
    """

    def __init__(self, sources: Collection[Source]) -> None:
        self.layout = GridLayout()
        self._sources = sources
        self._joint_types: dict[str, str] = {}
        self._joints: dict[str, JointColumns] = {}
        self._leaves: dict[str, _Leaves] = {}
        self._owners: dict[str, str] = {}
        self._age_places: dict[str, int] = {}
        self._ages = np.empty(0, np.intp)
        self._ages_width = 0

    def set_joint_types(self, types: dict[str, str]) -> None:
        """Correct the units, given the type of each joint in the URDF."""
        self._joint_types = types
        for joints in self._joints.values():
            joints.describe(types)

    @property
    def positions(self) -> list[int]:
        """The places of ``q``."""
        return self.layout.channels['q'].places if 'q' in self.layout.channels else []

    def hold(self, row: np.ndarray, source: Source, values: Values, stamp: float) -> np.ndarray:
        """Write a message into the row. `stamp` is in nanoseconds from any fixed time."""
        age = self._age_place(source.name)
        if source.is_joints or source.topic.type == JOINT_STATE:
            places = self._joints_of(source).places(source.name, values, self._joint_types)
            row = self._widened(row)
            before = row.copy() if source.is_joints and stamp < row[age] else None
            fill_joints(row, places, values)
            if source.is_joints:
                row[places[-1]] = stamp
            if before is not None:  # A late message gives way where a joint has a newer one.
                newer = np.concatenate([p[before[places[-1]] > stamp] for p in places])
                row[newer] = before[newer]
        elif not source.is_bulky and source.topic.type != CAMERA_INFO:
            if source.name not in self._leaves:
                self._leaves[source.name] = _Leaves(self.layout, source)
            where, numbers = self._leaves[source.name].numbers(values)
            self._add_standard(source, values, where, numbers)
            row = self._widened(row)
            row[where] = numbers
        row = self._widened(row)
        if not stamp < row[age]:
            row[age] = stamp
        return row

    def frame(self, row: np.ndarray, stamp: float) -> np.ndarray:
        """Return a frame's own copy of the held row, with ages in seconds."""
        frame = self._widened(row).copy()
        self._to_ages(frame, stamp)
        return frame

    def joint_frames(
        self, row: np.ndarray, source: Source, values: Values, stamps: np.ndarray
    ) -> np.ndarray:
        """Return a frame for each of many joint messages, of the joints that `row` has just got.

        The arrays of `values` have a column for each message.
        """
        places = self._joints_of(source).places(source.name, values, self._joint_types)
        frames = np.tile(self._widened(row), (len(stamps), 1))
        fill_joints(frames.T, places, values)
        frames.T[places[-1]] = frames.T[self._age_place(source.name)] = stamps
        self._to_ages(frames.T, stamps)
        return frames

    def _to_ages(self, frame: np.ndarray, stamp: float | np.ndarray) -> None:
        if self._ages_width != self.layout.width:
            channels = [self.layout.channels.get(name) for name in ('q_age', 'age')]
            self._ages = np.array([p for c in channels if c for p in c.places], np.intp)
            self._ages_width = self.layout.width
        frame[self._ages] = (stamp - frame[self._ages]) / NS_PER_S

    def _widened(self, row: np.ndarray) -> np.ndarray:
        missing = self.layout.width - len(row)
        return np.concatenate([row, np.full(missing, np.nan)]) if missing else row

    def _joints_of(self, source: Source) -> JointColumns:
        key = '' if source.is_joints else source.name
        if key not in self._joints:
            own = [f'{source.name.lstrip("/")}.{field}' for field in FIELDS]
            channels = own if key else ['q', 'dq', 'tau', 'q_age']
            rank = (_TOPIC_RANK, key) if key else (_JOINT_RANK, '')
            self._joints[key] = JointColumns(self.layout, channels, rank)
            if key:
                for channel, field in zip(own, FIELDS, strict=True):
                    self.layout.meta[channel].update(topic=key, field=field)
            else:
                self.layout.channels['q_age'].rank = (_AGE_RANK, '')
        return self._joints[key]

    def _age_place(self, topic: str) -> int:
        if topic not in self._age_places:
            if not self._age_places:
                self.layout.add('age', (0,), (_AGE_RANK, 'age'))
                self.layout.meta['age'] = {'unit': 's', 'label': 'age of values', 'columns': []}
            (self._age_places[topic],) = self.layout.grow('age', 1)
            # Sorted, so that the order does not depend on which topic spoke first.
            topics, places = self.layout.meta['age']['columns'], self.layout.channels['age'].places
            bisect.insort(topics, topic)
            places.insert(topics.index(topic), places.pop())
        return self._age_places[topic]

    def _add_standard(
        self, source: Source, values: Values, where: list[int], numbers: list[float]
    ) -> None:
        if source.topic.type not in STANDARD_FILLS:
            return
        names, fill = STANDARD_FILLS[source.topic.type]
        with contextlib.suppress(KeyError):  # A type of the same name with other fields.
            for name, number in zip(names, fill(values), strict=True):
                if self._owner(name) == source.name:
                    where += self.layout.channels[name].places
                    numbers.append(number)

    def _owner(self, column: str) -> str:
        """Return the one topic that fills a standard column, chosen when it is first needed."""
        if column not in self._owners:
            types = [name for name, (columns, _) in STANDARD_FILLS.items() if column in columns]
            rivals = (source.topic for source in self._sources if source.topic.type in types)
            topic = min((types.index(rival.type), rival.name) for rival in rivals)[1]
            self._owners[column] = topic
            rank = (_STANDARD_RANK, f'{list(STANDARD_CHANNELS).index(column):02}')
            self.layout.add(column, (), rank)
            self.layout.meta[column] = {'unit': STANDARD_CHANNELS[column], 'topic': topic}
        return self._owners[column]


class _Leaves:
    """The channels of a topic's numeric fields."""

    def __init__(self, layout: GridLayout, source: Source) -> None:
        self._layout, self._topic = layout, source.name
        self._scalars: list[tuple[str, ...]] = []
        self._scalar_places: list[int] = []
        self._sequences: list[tuple[tuple[str, ...], str]] = []
        for path, field in source.topic.schema.leaves:
            if field.dtype is None or (source.stamped and path[0] == 'header'):
                continue
            if field.length is None:
                self._scalars.append(path)
                self._scalar_places += self._add(path, ())
            elif field.length == VARIABLE or field.length <= MAX_FIXED:
                self._sequences.append((path, self._name(path)))
                if field.length != VARIABLE:
                    self._add(path, (field.length,))

    def _name(self, path: tuple[str, ...]) -> str:
        return '.'.join((self._topic.lstrip('/'), *path))

    def _add(self, path: tuple[str, ...], shape: tuple[int, ...]) -> list[int]:
        self._layout.meta[self._name(path)] = {'topic': self._topic, 'field': '.'.join(path)}
        return self._layout.add(self._name(path), shape, (_TOPIC_RANK, self._topic)).places

    def numbers(self, values: Values) -> tuple[list[int], list[float]]:
        """Return places, and the message's numbers for them."""
        where = list(self._scalar_places)
        numbers = [value_at(values, path) for path in self._scalars]
        for path, name in self._sequences:
            items = np.asarray(value_at(values, path))
            channel = self._layout.channels.get(name)
            length = len(channel.places) if channel else 0
            if length < len(items) <= MAX_VARIABLE:
                if not channel:
                    self._add(path, (0,))
                self._layout.grow(name, len(items) - length)
                channel, length = self._layout.channels[name], len(items)
            if channel:
                kept = items.tolist() if len(items) <= length else []
                where += channel.places
                numbers += [*kept, *[np.nan] * (length - len(kept))]
        return where, numbers
