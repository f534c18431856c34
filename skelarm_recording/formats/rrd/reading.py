"""An ``.rrd`` file as a `Recording`."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.entities.column_groups import POSE_ENTITY
from skelarm_recording.entities.names import (
    POINTS,
    QUATERNION,
    SCALARS,
    TRANSLATION,
    Column,
    default_timeline,
    name_of,
    natural_order,
)
from skelarm_recording.entities.store import Rows
from skelarm_recording.errors import FormatError
from skelarm_recording.files import existing
from skelarm_recording.formats.rrd.cameras import PICTURES, find_camera
from skelarm_recording.formats.rrd.store import RrdStore, rows_of
from skelarm_recording.formats.stored_metadata import metadata_from_dict
from skelarm_recording.recording.frames import FrameBlock, Frames
from skelarm_recording.recording.latest import latest_at
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Stream, Table

MEMORY_BYTES = 4 << 20
_TABLE_ROWS = 1024
_POSE_META: dict[str, dict[str, Any]] = {
    TRANSLATION: {'columns': list('xyz')},
    QUATERNION: {'columns': list('xyzw')},
}
_PICTURE_ARCHETYPES = tuple(component.partition(':')[0] + ':' for component in PICTURES)

#: A channel's shape and meta, and the columns that hold its numbers, in order.
_ChannelSpec = tuple[tuple[int, ...], dict[str, Any], list[Column]]


def read_rrd(path: Path) -> Recording:
    """Read the file's default timeline.

    Scalars and transforms become channels, with a frame at each of their times. Images become
    cameras, points become clouds, and any other entity becomes a table.
    """
    path = existing(path)
    store = RrdStore(path, MEMORY_BYTES)
    axis = _Timeline(store)
    columns = sorted(store.columns(), key=natural_order)
    problems = list(store.problems)
    if off_timeline := [str(x) for x in columns if not axis.holds(x)]:
        problems.append(
            f'{path}: not read, as not on timeline {axis.timeline}: {", ".join(off_timeline)}'
        )
    columns = [column for column in columns if axis.holds(column)]
    if store.layout:
        metadata, channels = _stored_layout(store)
        # These transforms repeat other columns.
        columns = [x for x in columns if x.component not in _POSE_META or x.entity != POSE_ENTITY]
    else:
        metadata = Metadata(producer='rerun')
        channels = _found_channels(axis, columns)
    metadata.complete &= store.complete
    on_grid = [column for _, _, parts in channels.values() for column in parts]
    axis.set_frames(on_grid or columns)
    metadata.start_ns += axis.origin

    cameras = {}
    clouds = {}
    others: dict[str, list[Column]] = {}
    for entity in dict.fromkeys(x.entity for x in columns if x.component in PICTURES):
        if camera := find_camera(store, entity, axis.timeline) or find_camera(store, entity, None):
            camera.place(*axis.place(camera.ticks))
            cameras[camera.name] = camera
    for column in sorted(set(columns) - set(on_grid), key=natural_order):
        if column.component == POINTS:
            clouds[name_of(column.entity)] = _Clouds(axis, column)
        elif not column.component.startswith(_PICTURE_ARCHETYPES):
            others.setdefault(name_of(column.entity), []).append(column)
    return Recording(
        _RrdFrames(axis, channels),
        metadata,
        tables={name: _EntityTable(axis, parts) for name, parts in others.items()},
        cameras=cameras,
        clouds=clouds,
        path=path,
        format='rrd',
        warnings=problems,
        on_close=[store.close],
    )


class _Timeline:
    """The timeline that is read, and the frames on it."""

    def __init__(self, store: RrdStore) -> None:
        self.store = store
        self.timeline = default_timeline(store.timelines)
        self.ticks = np.empty(0, np.int64)
        self.origin = 0
        self._kind = store.timelines.get(self.timeline or '')

    def is_static(self, column: Column) -> bool:
        return not self.store.timelines_of(column)

    def holds(self, column: Column) -> bool:
        return self.is_static(column) or self.timeline in self.store.timelines_of(column)

    def rows(self, column: Column) -> Rows:
        """Return a column's rows; a static column has one, at the first frame."""
        if not self.is_static(column):
            return self.store.rows([column], self.timeline)[0]
        last = self.store.rows([column], None)[0].take(np.array([-1]))
        return Rows(self.ticks[:1] if len(self.ticks) else np.zeros(1, np.int64), last.take)

    def set_frames(self, columns: Sequence[Column]) -> None:
        for column in (column for column in columns if not self.is_static(column)):
            ticks = self.rows(column).times
            if not np.array_equal(ticks, self.ticks):
                self.ticks = np.union1d(self.ticks, ticks)
        if self._kind == 'timestamp' and len(self.ticks):
            self.origin = int(self.ticks[0])

    def place(self, ticks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first frame at or after each tick, and its seconds: one per sequence step."""
        frames = np.searchsorted(self.ticks, ticks).clip(0, max(len(self.ticks) - 1, 0))
        return frames, (ticks - self.origin) / (1 if self._kind == 'sequence' else 1e9)


def _stored_layout(store: RrdStore) -> tuple[Metadata, dict[str, _ChannelSpec]]:
    try:
        layout = json.loads(store.layout)
        channels = {
            name: (tuple(map(int, shape)), dict(meta), [Column(x, SCALARS) for x in entities])
            for name, (shape, meta, entities) in layout['channels'].items()
        }
        metadata = metadata_from_dict(layout['metadata'])
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise FormatError(f'{store.name}: its stored layout cannot be read ({error})') from error
    whole = {name: x for name, x in channels.items() if all(map(store.has, x[2]))}
    return metadata, whole


def _found_channels(axis: _Timeline, columns: Sequence[Column]) -> dict[str, _ChannelSpec]:
    channels: dict[str, _ChannelSpec] = {}
    for column in columns:
        if column.component != SCALARS and column.component not in _POSE_META:
            continue
        name = name_of(column.entity)[1:] or 'root'
        if column.component == SCALARS:
            chunks = axis.store.chunks[column]
            width = max(int(x.cells().column(0).value_lengths().to_numpy().max()) for x in chunks)
            if name == 'time':
                name = 'time.scalars'
            channels[name] = (() if width == 1 else (width,), {}, [column])
        else:
            meta = dict(_POSE_META[column.component])
            name += '.' + column.component.partition(':')[2]
            channels[name] = ((len(meta['columns']),), meta, [column])
    return channels


class _RrdFrames(Frames):
    """Each column's latest value at each frame."""

    def __init__(self, axis: _Timeline, channels: dict[str, _ChannelSpec]) -> None:
        self._axis = axis
        self._columns = {name: columns for name, (_, _, columns) in channels.items()}
        self.length = len(axis.ticks)
        self.shapes = {name: shape for name, (shape, _, _) in channels.items()}
        self.meta = {name: meta for name, (_, meta, _) in channels.items() if meta}

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        step = self.block_rows(names)
        for first in range(0, self.length, step):
            ticks = self._axis.ticks[first : first + step]
            channels = {}
            for name in names:
                shape = self.shapes[name]
                columns = self._columns[name]
                values = np.full((len(ticks), math.prod(shape)), np.nan)
                for index, column in enumerate(columns):
                    self._fill(values[:, index :: len(columns)], column, ticks)
                channels[name] = values.reshape(len(ticks), *shape)
            yield FrameBlock(*self._axis.place(ticks), channels)

    def _fill(self, values: np.ndarray, column: Column, ticks: np.ndarray) -> None:
        rows = self._rows_around(column, int(ticks[0]), int(ticks[-1]))
        latest = latest_at(rows.times, ticks)
        known = np.flatnonzero(latest >= 0)
        if not len(known):
            return
        found = rows.take(latest[known]).values
        if found.dtype != object:
            flat = found.reshape(len(known), found[0].size)[:, : values.shape[1]]
            values[known, : flat.shape[1]] = flat
            return
        for row, instances in zip(known, found, strict=True):
            flat = np.ravel(instances)[: values.shape[1]]
            values[row, : len(flat)] = flat

    def _rows_around(self, column: Column, first: int, last: int) -> Rows:
        """Return the rows from the latest one at or before `first`, through `last`."""
        timeline = self._axis.timeline or ''
        chunks = self._axis.store.chunks_on(column, timeline) if timeline else []
        if not chunks:
            return self._axis.rows(column)
        starts, ends = np.array([chunk.spans[timeline] for chunk in chunks]).T
        since = max(ends[ends <= first], default=first)
        needed = np.flatnonzero((ends >= since) & (starts <= last))
        return rows_of([chunks[index] for index in needed], timeline)


class _Clouds(Stream):
    def __init__(self, axis: _Timeline, column: Column) -> None:
        self.name = name_of(column.entity)
        self._rows = axis.rows(column)
        self._axis = axis

    def __len__(self) -> int:
        return len(self._rows.times)

    def _read(self, index: int) -> np.ndarray:
        points = np.array(self._rows.value(index), np.float32).reshape(-1, 3)
        return points.view([(axis, np.float32) for axis in 'xyz'])[:, 0]

    @functools.cached_property
    def frames(self) -> np.ndarray:
        return self._axis.place(self._rows.times)[0]

    @functools.cached_property
    def times(self) -> np.ndarray:
        return self._axis.place(self._rows.times)[1]


class _EntityTable(Table):
    """A row for each time at which something was logged, and more where a time repeats."""

    def __init__(self, axis: _Timeline, columns: Sequence[Column]) -> None:
        self._axis = axis
        self._columns = columns
        fields = [column.component.rpartition(':')[2] for column in columns]
        taken = ['frame', 'time', *fields]
        self.columns = taken[:2] + [
            field if taken.count(field) == 1 else ':'.join(column)
            for field, column in zip(fields, columns, strict=True)
        ]

    def _index(self) -> tuple[np.ndarray, list[tuple[Rows, np.ndarray]]]:
        """Return the tick of each row, and for each column the rows that it fills."""
        logged = [self._axis.rows(column) for column in self._columns]
        distinct = np.unique(np.concatenate([rows.times for rows in logged]))
        places = [np.searchsorted(distinct, rows.times) for rows in logged]
        repeats = np.max([np.bincount(at, minlength=len(distinct)) for at in places], axis=0)
        starts = np.cumsum(repeats) - repeats
        filled = [starts[at] + np.arange(len(at)) - np.searchsorted(at, at) for at in places]
        return distinct.repeat(repeats), list(zip(logged, filled, strict=True))

    def __len__(self) -> int:
        return len(self._index()[0])

    def rows(self) -> Iterator[Sequence[Any]]:
        ticks, columns = self._index()
        for first in range(0, len(ticks), _TABLE_ROWS):
            cells = [x.tolist() for x in self._axis.place(ticks[first : first + _TABLE_ROWS])]
            for logged, filled in columns:
                wanted = np.arange(*np.searchsorted(filled, [first, first + _TABLE_ROWS]))
                values = logged.take(wanted).values
                column = [None] * len(cells[0])
                for row, value in zip(filled[wanted], values, strict=True):
                    column[row - first] = value.item() if isinstance(value, np.generic) else value
                cells.append(column)
            yield from zip(*cells, strict=True)
