"""A `Recording` as an ``.rrd`` file, sent by columns."""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from skelarm_recording.entities.column_groups import CameraColumns, ScalarColumns, StreamColumns
from skelarm_recording.entities.names import POINTS, TIMELINE, Column
from skelarm_recording.entities.pictures import needs_rendering
from skelarm_recording.entities.recording_store import non_channel_groups
from skelarm_recording.entities.store import Cells
from skelarm_recording.errors import WriteError
from skelarm_recording.extras import require
from skelarm_recording.formats.rrd.arrow_cells import to_arrow
from skelarm_recording.formats.rrd.store import LAYOUT, chunk_api, has_footer
from skelarm_recording.formats.stored_metadata import metadata_to_dict
from skelarm_recording.recording.recording import Recording

_RERUN_ARCHETYPES = ('Scalars', 'Transform3D', 'Points3D', 'Image', 'DepthImage')


def write_rrd(recording: Recording, path: Path) -> list[str]:
    """Write the entities that ``testing.reader`` shows for the recording, and every channel.

    Returns notes on what the file does not hold.
    """
    rr = require('rerun', 'rrd', 'Writing .rrd')
    channels = ScalarColumns(recording, recording.channel_names)
    shapes = recording.grid.shapes
    meta = recording.channel_meta
    layout = {
        'metadata': metadata_to_dict(recording.metadata),
        'channels': {x: (shapes[x], meta.get(x, {}), channels.entities[x]) for x in shapes},
    }
    api = chunk_api()
    converter = _ArrowConverter(rr)
    groups = non_channel_groups(recording)
    failures: list[BaseException] = []

    def chunks() -> Iterator[Any]:
        try:
            text = rr.AnyValues.columns(**{LAYOUT.component: [json.dumps(layout, default=str)]})
            yield api.Chunk.from_columns(LAYOUT.entity, [], text)
            for group in [channels, *groups]:
                for entity, times_ns, cells in group.batches(group.columns):
                    if len(times_ns):
                        times = rr.TimeColumn(TIMELINE, duration=times_ns.astype('m8[ns]'))
                        yield api.Chunk.from_columns(
                            entity, [times], converter.columns(entity, cells)
                        )
        except BaseException as error:  # Rerun would replace it with an error of its own.
            failures.append(error)

    # A RecordingStream waits for ever once its disk is full; this way raises.
    try:
        api.LazyChunkStream.from_iter(chunks()).write_rrd(
            path, application_id='skelarm_recording', recording_id=str(uuid.uuid4())
        )
    except RuntimeError as error:
        raise WriteError(f'cannot write {path}: {error}') from error
    if failures:
        raise failures[0]
    if not has_footer(path):
        raise WriteError(f'cannot write {path}: Rerun did not finish it')
    streams = (group for group in groups if isinstance(group, StreamColumns))
    of_streams = (note for stream in streams for note in _stream_notes(stream))
    return [*_loss_notes(recording), *of_streams, *converter.notes]


class _ArrowConverter:
    """Makes Rerun's columns, and keeps each to one type, as Rerun requires."""

    def __init__(self, rr: Any) -> None:
        self._rr = rr
        self._types: dict[Column, Any] = {}
        self.notes: dict[str, None] = {}

    def columns(self, entity: str, by_component: dict[str, Cells]) -> list[Any]:
        columns = []
        for component, cells in by_component.items():
            archetype, _, field = component.partition(':')
            if archetype in _RERUN_ARCHETYPES:
                columns += self._rerun_columns(archetype, field, cells)
            else:
                columns += self._field_columns(Column(entity, component), cells)
        return columns

    def _rerun_columns(self, archetype: str, field: str, cells: Cells) -> list[Any]:
        rr = self._rr
        values = cells.values
        make = getattr(rr, archetype).columns
        if f'{archetype}:{field}' == POINTS:
            lengths = [len(points) for points in values]
            return list(make(positions=np.concatenate(list(values))).partition(lengths))
        if field == 'format':
            return list(make(format=[rr.components.ImageFormat(**format) for format in values]))
        return list(make(**{field: values.tolist() if values.dtype == object else values}))

    def _field_columns(self, column: Column, cells: Cells) -> list[Any]:
        import pyarrow as pa

        array = to_arrow(cells.values)
        if array.null_count == len(array):
            return []
        archetype = column.component.partition(':')[0]
        # A custom record has no schema, so its whole numbers may be followed by fractions.
        may_widen = archetype == 'Record' and pa.types.is_integer(array.type)
        if may_widen and all(abs(x) < 2**53 for x in array.drop_null().to_pylist()):
            array = array.cast(pa.float64())
        try:
            array = array.cast(self._types.setdefault(column, array.type))
        except pa.ArrowException:
            self.notes[f'{column} changes type, and rows of its later type are left out'] = None
            return []
        descriptor = self._rr.ComponentDescriptor(column.component, archetype=archetype)
        # Rerun's own column class has no null rows, and would log an absent cell as an empty one.
        ends = np.append(0, array.is_valid().to_numpy(zero_copy_only=False)).cumsum(dtype=np.int32)
        rows = pa.ListArray.from_arrays(pa.array(ends), array.drop_null(), mask=array.is_null())
        return [
            SimpleNamespace(component_descriptor=lambda: descriptor, as_arrow_array=lambda: rows)
        ]


def _loss_notes(recording: Recording) -> Iterator[str]:
    rises = True
    is_counted = True
    count = 0
    latest = -np.inf
    for numbers, times, _ in recording.grid.blocks(()):
        rises &= bool(np.isfinite(times).all() and (np.diff(times, prepend=latest) > 0).all())
        is_counted &= np.array_equal(numbers, count + np.arange(len(numbers)))
        count = count + len(numbers)
        latest = times.max(initial=latest)
    if not rises:
        yield 'times do not rise from frame to frame: Rerun sorts frames, and shows one per time'
    if not is_counted:
        yield 'frame numbers are not kept'
    if recording.recorded_log is not None and recording.recorded_log.topics:
        yield 'receive times and the order of arrival are not kept'


def _stream_notes(group: StreamColumns) -> Iterator[str]:
    name = group.stream.name
    if isinstance(group, CameraColumns):
        if needs_rendering(group.encoding):
            yield f'camera {name} is converted from {group.encoding} to RGB'
        if group.stream.has_semantic:
            yield f'the semantic images of camera {name} are left out'
    elif group.first_sound is not None:
        fields = group.stream[group.first_sound].dtype.names or ()
        if others := [field for field in fields if field not in ('x', 'y', 'z')]:
            yield f'cloud {name} keeps its positions, but not {", ".join(others)}'
    yield from group.undecodable.notes()
