"""Topics and custom records as entities, with a column per field."""

from __future__ import annotations

import functools
import itertools
import math
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from types import EllipsisType
from typing import Any

import numpy as np

from skelarm_recording.entities.column_groups import ColumnGroup, EntityBatch, grid_blocks, to_ns
from skelarm_recording.entities.names import (
    QUATERNION,
    TRANSLATION,
    Column,
    entity_of,
)
from skelarm_recording.entities.store import Cells, object_array, stacked
from skelarm_recording.messages.stamps import FOREIGN_NS, time_ns
from skelarm_recording.messages.topics import TF_MESSAGE, TIMING_COLUMNS
from skelarm_recording.recording.frames import BLOCK_BYTES
from skelarm_recording.recording.latest import latest_at
from skelarm_recording.recording.recording import Recording
from skelarm_recording.series.ages import is_new_sample

_JOINT_FIELDS = {'q': 'position', 'dq': 'velocity', 'tau': 'effort'}
_POSE_FIELDS = (
    ('pose.pose.position', 'pose.pose.orientation'),
    ('pose.position', 'pose.orientation'),
    ('position', 'orientation'),
    ('transform.translation', 'transform.rotation'),
)
_FRAME_NAMES = ('Transform3D:parent_frame', 'Transform3D:child_frame')

#: A channel, and which of its columns if not all.
_Origin = tuple[str, list[int] | EllipsisType]


def topic_groups(recording: Recording) -> list[ColumnGroup]:
    """Return every table, and from the grid each topic that has no table."""
    on_grid: dict[str, dict[str, _Origin]] = {}
    for name in recording.channel_names:
        meta = recording.channel_meta.get(name, {})
        if is_topic_channel(meta):
            on_grid.setdefault(meta['topic'], {})[meta['field']] = (name, ...)
        elif name in _JOINT_FIELDS:
            topics = recording.channel_meta.get('q', {}).get('topics', ())
            for topic in dict.fromkeys(topics):
                picked = [index for index, source in enumerate(topics) if source == topic]
                on_grid.setdefault(topic, {})[_JOINT_FIELDS[name]] = (name, picked)
    groups: list[ColumnGroup] = [
        _GridTopicColumns(recording, topic, fields)
        for topic, fields in on_grid.items()
        if topic not in recording.tables
    ]
    tables = [_TableTopicColumns(recording, name) for name, table in recording.tables.items()]
    transforms = [
        _TransformColumns(recording, table) for table in tables if table.type == TF_MESSAGE
    ]
    return [*groups, *tables, *transforms]


def is_topic_channel(meta: dict[str, Any]) -> bool:
    """Return whether a channel is a field of a topic."""
    return isinstance(meta.get('topic'), str) and isinstance(meta.get('field'), str)


class _TopicColumns(ColumnGroup):
    """Fields under the name of the message type, and a ``Transform3D`` if they hold a pose."""

    def __init__(self, recording: Recording, name: str, fields: Collection[str]) -> None:
        self._recording = recording
        self.name = name
        self.entity = entity_of(name)
        topic = recording.metadata.topics.get(name)
        self.type = topic.type if topic else 'Record'
        archetype = self.type.rpartition('/')[2]
        self._fields: dict[str, str | list[str]] = {f'{archetype}:{x}': x for x in fields}
        for position, rotation in _POSE_FIELDS:
            pose = {
                TRANSLATION: [f'{position}.{axis}' for axis in 'xyz'],
                QUATERNION: [f'{rotation}.{axis}' for axis in 'xyzw'],
            }
            if topic and all(field in fields for names in pose.values() for field in names):
                self._fields.update(pose)
                break

    @property
    def columns(self) -> list[Column]:
        return [Column(self.entity, component) for component in self._fields]

    @abstractmethod
    def read(self, fields: Sequence[str], whole: bool) -> Iterator[tuple[np.ndarray, list[Any]]]:
        """Yield times, and the values of each field."""

    def batches(self, wanted: Collection[Column], whole: bool = False) -> Iterator[EntityBatch]:
        plan = {component: self._fields[component] for _, component in wanted}
        groups = ([names] if isinstance(names, str) else names for names in plan.values())
        fields = list(dict.fromkeys(itertools.chain(*groups)))
        topic = self._recording.metadata.topics.get(self.name)
        for times_ns, arrays in self.read(fields, whole):
            values = dict(zip(fields, arrays, strict=True))
            cells = {component: _cells_of(values, names) for component, names in plan.items()}
            # A latched message can be days older than the run, which would stretch a table.
            if topic and topic.latched:
                times_ns = times_ns.clip(0)
            yield EntityBatch(self.entity, times_ns, cells)


def _cells_of(values: dict[str, Any], fields: str | list[str]) -> Cells:
    """Return one field as it is, or several as a vector of floats."""
    if isinstance(fields, str):
        return Cells(values[fields])
    return Cells(np.column_stack([values[field] for field in fields]).astype(float))


class _GridTopicColumns(_TopicColumns):
    """A topic of a state log: a row for each frame that shows a new message."""

    def __init__(self, recording: Recording, name: str, origins: dict[str, _Origin]) -> None:
        super().__init__(recording, name, origins)
        self._origins = origins

    def read(self, fields: Sequence[str], whole: bool) -> Iterator[tuple[np.ndarray, list[Any]]]:
        origins = [self._origins[field] for field in fields]
        aged = self._recording.channel_meta.get('age', {}).get('columns', [])
        names = [name for name, _ in origins]
        if self.name in aged:
            names.append('age')
        previous = -math.inf
        for block in grid_blocks(self._recording, list(dict.fromkeys(names)), whole):
            rows = np.arange(len(block.times))
            times_ns = to_ns(block.times)
            if self.name in aged:
                ages = block.channels['age'][:, aged.index(self.name)]
                stamps = block.times - ages
                rows = rows[is_new_sample(stamps, previous)]
                previous = stamps[-1] if len(stamps) else previous
                times_ns = times_ns[rows] - to_ns(ages[rows])
            yield times_ns, [block.channels[name][rows][:, picked] for name, picked in origins]


class _TableTopicColumns(_TopicColumns):
    """A topic of an archive, or a custom record, whose rows take the time of their frame."""

    def __init__(self, recording: Recording, name: str) -> None:
        self._table = recording.tables[name]
        self._is_stamped = 'time_ns' in self._table.columns and name in recording.metadata.topics
        skipped = TIMING_COLUMNS if self._is_stamped else ('frame',)
        fields = [field for field in self._table.columns if field not in skipped]
        # A message with no fields is still an event to count and to place in time.
        super().__init__(recording, name, fields or self._table.columns[:1])

    def read(self, fields: Sequence[str], whole: bool) -> Iterator[tuple[np.ndarray, list[Any]]]:
        clock = 'time_ns' if self._is_stamped else 'frame'
        columns = self._table.columns
        has_clock = clock in columns
        places = [columns.index(field) for field in fields]
        if has_clock:
            places.append(columns.index(clock))
        for rows in _in_batches([row[at] for at in places] for row in self._table.rows()):
            cells = list(zip(*rows, strict=True))
            ticks = np.array([tick or 0 for tick in cells.pop()] if has_clock else [0] * len(rows))
            if self._is_stamped:
                times_ns = ticks.astype(np.int64) - self._recording.metadata.start_ns
            else:
                numbers, frame_ns = self._frame_times
                times_ns = frame_ns[latest_at(numbers, ticks).clip(0)]
            yield times_ns, [stacked(column) for column in cells]

    @functools.cached_property
    def _frame_times(self) -> tuple[np.ndarray, np.ndarray]:
        numbers, first = np.unique(self._recording.frame_numbers, return_index=True)
        times = self._recording.times[first] if len(first) else np.zeros(1)
        return numbers, to_ns(times)


def _in_batches(rows: Iterable[list[Any]]) -> Iterator[list[list[Any]]]:
    batch = []
    size = 0
    for row in rows:
        batch.append(row)
        size += sum(
            512 * len(cell) if isinstance(cell, list) else 64 + getattr(cell, 'nbytes', 0)
            for cell in row
        )
        if size >= BLOCK_BYTES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


class _TransformColumns(ColumnGroup):
    """A tf topic, as a ``Transform3D`` entity for each child frame, with rows at their stamps."""

    def __init__(self, recording: Recording, table: _TableTopicColumns) -> None:
        self._table = table
        self._start_ns = recording.metadata.start_ns
        # The name comes first: a bag may not say what was latched, and some nodes latch /tf.
        name = table.name.rpartition('/')[2]
        topic = recording.metadata.topics[table.name]
        self._is_static = name == 'tf_static' or (topic.latched and name != 'tf')

    def _time_of(self, link: Any, received_ns: int) -> int:
        stamp_ns = time_ns(link['header']['stamp'])
        is_foreign = abs(stamp_ns - self._start_ns - received_ns) > FOREIGN_NS
        if self._is_static or not stamp_ns or is_foreign:
            return received_ns
        return stamp_ns - self._start_ns

    @functools.cached_property
    def columns(self) -> list[Column]:  # type: ignore[override]
        entities = dict.fromkeys(batch.entity for batch in self.batches(()))
        components = (TRANSLATION, QUATERNION, *_FRAME_NAMES)
        return [Column(entity, component) for entity in entities for component in components]

    def batches(self, wanted: Collection[Column], whole: bool = False) -> Iterator[EntityBatch]:
        lists = [each for each in self._table.columns if each.component.endswith(':transforms')]
        if not lists:
            return
        for batch in self._table.batches(lists):
            children: dict[str, list[tuple[int, Any]]] = {}
            messages = batch.cells[lists[0].component].values
            for received_ns, links in zip(batch.times_ns.tolist(), messages, strict=True):
                for link in links if isinstance(links, list) else ():
                    row = self._time_of(link, received_ns), link
                    children.setdefault(link['child_frame_id'], []).append(row)
            for child, rows in children.items():
                times_ns, links = zip(*rows, strict=True)
                parents = [link['header']['frame_id'] for link in links]
                names = (Cells(object_array(parents)), Cells(object_array([child] * len(links))))
                cells = {
                    TRANSLATION: _vectors(links, 'translation', 'xyz'),
                    QUATERNION: _vectors(links, 'rotation', 'xyzw'),
                    **dict(zip(_FRAME_NAMES, names, strict=True)),
                }
                yield EntityBatch(
                    entity_of(f'{self._table.name}/{child}'), np.array(times_ns), cells
                )


def _vectors(links: Sequence[Any], field: str, axes: str) -> Cells:
    rows = [[link['transform'][field][axis] for axis in axes] for link in links]
    return Cells(np.array(rows, float))
