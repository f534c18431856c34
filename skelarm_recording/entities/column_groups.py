"""The entities of a `Recording`, a batch at a time, for both queries and export.

What is read of a recording in one pass is a `ColumnGroup`.
"""

from __future__ import annotations

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.entities.names import (
    POINTS,
    QUATERNION,
    SCALARS,
    TRANSLATION,
    Column,
    entity_of,
)
from skelarm_recording.entities.pictures import image_archetype, to_buffer
from skelarm_recording.entities.store import Cells, object_array, stacked
from skelarm_recording.errors import FormatError
from skelarm_recording.recording.frames import BLOCK_BYTES, FrameBlock, flat_names
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Camera, Stream
from skelarm_recording.recording.undecodable import Undecodable

POSE_ENTITY = '/pose'
_POSE_CHANNELS = {TRANSLATION: ('x', 'y', 'z'), QUATERNION: ('roll', 'pitch', 'yaw')}


class EntityBatch(NamedTuple):
    """Rows of one entity: cells by component. A cell that is None was not logged."""

    entity: str
    times_ns: np.ndarray
    cells: dict[str, Cells]


class ColumnGroup(ABC):
    """Columns that are read together."""

    @property
    @abstractmethod
    def columns(self) -> list[Column]:
        """The columns of the group."""

    @abstractmethod
    def batches(self, wanted: Collection[Column], whole: bool = False) -> Iterator[EntityBatch]:
        """Yield the rows of at least these columns: in bounded memory, unless `whole`."""


def to_ns(seconds: np.ndarray) -> np.ndarray:
    """Return whole nanoseconds. A time that is not a number becomes 0."""
    return np.rint(np.nan_to_num(seconds).clip(-9e9, 9e9) * 1e9).astype(np.int64)


def grid_blocks(recording: Recording, names: Sequence[str], whole: bool) -> Iterator[FrameBlock]:
    """Yield the frames of some channels, as one block if `whole`."""
    return iter([recording.grid.read(names)]) if whole else recording.grid.blocks(names)


class ScalarColumns(ColumnGroup):
    """Channels as ``Scalars``: an entity each, or one per column where those have names.

    Attributes
    ----------
    entities
        The entities of each channel.
    """

    def __init__(self, recording: Recording, names: Sequence[str]) -> None:
        self._recording = recording
        self.entities: dict[str, list[str]] = {}
        self._origins: dict[Column, Sequence[str]] = {}
        for name in names:
            shape = recording.grid.shapes[name]
            meta = recording.channel_meta.get(name, {})
            labels = meta.get('columns')
            if not math.prod(shape):
                self.entities[name] = []
            elif labels and flat_names(name, shape, meta) == [f'{name}.{x}' for x in labels]:
                self.entities[name] = [self._add(name, str(x).strip('/')) for x in labels]
            else:
                self.entities[name] = [self._add(name)]
        for component, axes in _POSE_CHANNELS.items():
            has_axes = all(recording.grid.shapes.get(axis) == () for axis in axes)
            if has_axes and POSE_ENTITY not in recording.metadata.topics:
                self._origins[Column(POSE_ENTITY, component)] = axes

    def _add(self, name: str, label: str = '') -> str:
        entity = first = entity_of(f'{name}/{label}')
        for number in itertools.count(2):
            if Column(entity, SCALARS) not in self._origins:
                break
            entity = f'{first}_{number}'
        self._origins[Column(entity, SCALARS)] = [name]
        return entity

    @property
    def columns(self) -> list[Column]:
        return list(self._origins)

    def batches(self, wanted: Collection[Column], whole: bool = False) -> Iterator[EntityBatch]:
        names = list(dict.fromkeys(name for column in wanted for name in self._origins[column]))
        pose = [column.component for column in wanted if column.component != SCALARS]
        for block in grid_blocks(self._recording, names, whole):
            times_ns = to_ns(block.times)
            for name, values in block.channels.items():
                entities = self.entities.get(name, [])
                flat = values.reshape(len(values), math.prod(values.shape[1:]))
                for index, entity in enumerate(entities):
                    several = flat.shape[1] > len(entities)
                    cells = Cells(flat if several else flat[:, index], several)
                    yield EntityBatch(entity, times_ns, {SCALARS: cells})
            if pose:
                yield _pose_batch(block, times_ns, pose)


def _pose_batch(block: FrameBlock, times_ns: np.ndarray, components: Sequence[str]) -> EntityBatch:
    values = {
        component: np.column_stack([block.channels[name] for name in _POSE_CHANNELS[component]])
        for component in components
    }
    if QUATERNION in values:
        values[QUATERNION] = quaternion_of(values[QUATERNION])
    return EntityBatch(
        POSE_ENTITY, times_ns, {name: Cells(array) for name, array in values.items()}
    )


def quaternion_of(angles: np.ndarray) -> np.ndarray:
    """Return rows of x, y, z, w for rows of roll, pitch and yaw."""
    cr, cp, cy = np.cos(angles.T / 2)
    sr, sp, sy = np.sin(angles.T / 2)
    return np.column_stack(
        [
            sr * cp * cy - cr * sp * sy,
            cr * sp * cy + sr * cp * sy,
            cr * cp * sy - sr * sp * cy,
            cr * cp * cy + sr * sp * sy,
        ]
    )


class StreamColumns(ColumnGroup):
    """Large items, which a query reads one by one. `batches` leaves out the `undecodable`."""

    def __init__(self, name: str, stream: Stream) -> None:
        self.entity = entity_of(name)
        self.stream = stream
        self.undecodable = Undecodable(stream)

    @functools.cached_property
    def first_sound(self) -> int | None:
        """The index of the first item that can be decoded."""
        return self.undecodable.first_sound()

    @abstractmethod
    def item(self, index: int) -> dict[str, Any]:
        """Return one row's cells by component."""

    def cells(self, items: Sequence[dict[str, Any]], component: str) -> Cells:
        """Return one component of some items."""
        values = [item[component] for item in items]
        return Cells(object_array(values), True) if component == POINTS else Cells(stacked(values))

    def batches(self, wanted: Collection[Column], whole: bool = False) -> Iterator[EntityBatch]:
        times_ns = to_ns(self.stream.times)
        items: dict[int, dict[str, Any]] = {}
        size = 0
        for index in range(len(times_ns)):
            try:
                items[index] = self.item(index)
                size += sum(getattr(cell, 'nbytes', 256) for cell in items[index].values())
            except FormatError as error:
                self.undecodable.add(index, error)
            if items and (size >= BLOCK_BYTES or index == len(times_ns) - 1):
                cells = {name: self.cells(list(items.values()), name) for _, name in wanted}
                yield EntityBatch(self.entity, times_ns[list(items)], cells)
                items = {}
                size = 0


class CameraColumns(StreamColumns):
    """A camera as ``Image`` or ``DepthImage``."""

    stream: Camera

    @functools.cached_property
    def encoding(self) -> str:
        """That of its first image that can be decoded, or ``rgb8`` if none can."""
        return 'rgb8' if self.first_sound is None else self.stream.encoding(self.first_sound)

    @property
    def columns(self) -> list[Column]:
        archetype = image_archetype(self.encoding)
        return [Column(self.entity, f'{archetype}:{x}') for x in ('buffer', 'format')]

    def item(self, index: int) -> dict[str, Any]:
        cells = to_buffer(self.stream[index], self.stream.encoding(index))
        return {column.component: cell for column, cell in zip(self.columns, cells, strict=True)}


class CloudColumns(StreamColumns):
    """Point clouds as ``Points3D``."""

    @property
    def columns(self) -> list[Column]:
        return [Column(self.entity, POINTS)]

    def item(self, index: int) -> dict[str, Any]:
        points = self.stream[index].reshape(-1)
        if not {'x', 'y', 'z'} <= set(points.dtype.names or ()):
            return {POINTS: np.empty((0, 3), np.float32)}
        return {POINTS: np.column_stack([points[axis] for axis in 'xyz'])}
