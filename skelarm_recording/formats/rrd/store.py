"""An ``.rrd`` file as an `EntityStore`."""

from __future__ import annotations

import collections
import importlib
import os
import tempfile
import warnings
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from skelarm_recording.entities.names import Column
from skelarm_recording.entities.store import Cells, EntityStore, Rows, TimeKind, join_cells
from skelarm_recording.errors import FormatError, WriteError
from skelarm_recording.extras import require
from skelarm_recording.formats.rrd.arrow_cells import from_arrow
from skelarm_recording.formats.rrd.cameras import find_camera
from skelarm_recording.recording.streams import Camera

PROPERTIES = '/__properties'
#: The column in which `write_rrd` stores the recording's metadata and channels, as JSON.
LAYOUT = Column(f'{PROPERTIES}/skelarm_recording', 'layout')
_ROW_ID = 'rerun.controls.RowId'
_FOOTER_MARK = b'RRF2FOOT'


def chunk_api() -> Any:
    """Return Rerun's module for chunks, which moved after 0.37."""
    require('rerun', 'rrd', 'Reading .rrd')
    try:
        return importlib.import_module('rerun.chunk')
    except ImportError:
        return importlib.import_module('rerun.experimental')


class ColumnChunk(NamedTuple):
    """A column's rows in one chunk: their first and last time by timeline, and two loaders."""

    spans: dict[str, tuple[int, int]]
    axes: Callable[[], Any]
    cells: Callable[[], Any]


class RrdStore(EntityStore):
    """Reads the file once. Data past `memory_bytes` waits in a temporary file.

    Rerun cannot fetch one chunk of a file, and cannot seek at all in a killed writer's.

    Attributes
    ----------
    chunks
        The `ColumnChunk` list of each column.
    problems
        A sentence for each fault of the file.
    layout
        The text of `LAYOUT`, if this package wrote the file.
    complete
        Whether the writer finished the file.
    """

    def __init__(self, path: Path, memory_bytes: int) -> None:
        self.name = str(path)
        self.timelines = {}
        self.chunks: dict[Column, list[ColumnChunk]] = {}
        self.problems: list[str] = []
        self.layout = ''
        self._counts: collections.Counter[str] = collections.Counter()
        self._free_bytes = memory_bytes
        self._spool: IO[bytes] | None = None
        self.complete = has_footer(path)
        for entity, batch in self._read_batches(path):
            if entity == LAYOUT.entity and LAYOUT.component in batch.schema.names:
                self.layout = ''.join(map(str, batch.column(LAYOUT.component).flatten()))
            elif entity != PROPERTIES and not entity.startswith(PROPERTIES + '/'):
                self._add(entity, batch)
        if not self.complete and not self.problems:
            self.problems.append(
                f'{path} is unfinished: its writer is still running or was killed, '
                'so the last rows may be missing'
            )

    def _read_batches(self, path: Path) -> Iterator[tuple[str, Any]]:
        api = chunk_api()
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings('ignore', 'RRD file has no footer')
                reader = api.RrdReader(path)
                count = len(reader.recordings())
            if count > 1:
                self.problems.append(f'{path} holds {count} recordings; only the first was read')
            for chunk in reader.stream():
                yield chunk.entity_path, chunk.to_record_batch()
        except (RuntimeError, ValueError) as error:
            if not self.chunks:
                raise FormatError(f'{path}: not a readable Rerun recording ({error})') from error
            self.complete = False
            self.problems.append(f'{path} is damaged, and was read up to the damage ({error})')

    def _add(self, entity: str, batch: Any) -> None:
        import pyarrow as pa

        kinds = {field.name: (field.metadata or {}).get(b'rerun:kind') for field in batch.schema}
        timelines = [name for name, kind in kinds.items() if kind == b'index']
        for name in timelines:
            self.timelines[name] = _time_kind(batch.column(name).type)
        self._counts[entity] += batch.num_rows if timelines else 0
        axes = pa.record_batch(
            [batch.column(_ROW_ID), *(batch.column(x).cast(pa.int64()) for x in timelines)],
            names=[_ROW_ID, *timelines],
        )
        whole = self._store_batch(axes)
        for component in (name for name, kind in kinds.items() if kind == b'data'):
            cells = batch.column(component)
            logged = axes
            load_axes = whole
            if cells.null_count:
                logged = axes.filter(cells.is_valid())
                cells = cells.drop_null()
                load_axes = self._store_batch(logged)
            if len(cells):
                times = {name: logged.column(name).to_numpy() for name in timelines}
                spans = {name: (int(x.min()), int(x.max())) for name, x in times.items()}
                chunk = ColumnChunk(
                    spans, load_axes, self._store_batch(pa.record_batch([cells], ['cells']))
                )
                self.chunks.setdefault(Column(entity, component), []).append(chunk)

    def _store_batch(self, batch: Any) -> Callable[[], Any]:
        import pyarrow as pa

        self._free_bytes -= batch.nbytes
        if self._free_bytes >= 0:
            return lambda: batch
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        try:
            if self._spool is None:
                self._spool = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._spool.close)
            spool = self._spool
            offset = spool.tell()
            size = spool.write(sink.getvalue())
            spool.flush()
        except OSError as error:
            raise WriteError(
                f'cannot unpack {self.name} in {tempfile.gettempdir()} ({error.strerror}): '
                'set TMPDIR to a folder with more room'
            ) from error
        return lambda: pa.ipc.open_stream(os.pread(spool.fileno(), size, offset)).read_next_batch()

    def close(self) -> None:
        """Delete the temporary file."""
        if self._spool is not None:
            self._spool.close()

    def columns(self) -> list[Column]:
        return list(self.chunks)

    def has(self, column: Column) -> bool:
        return column in self.chunks

    def timelines_of(self, column: Column) -> Collection[str]:
        return {name for chunk in self.chunks[column] for name in chunk.spans}

    def rows(self, columns: Sequence[Column], timeline: str | None) -> list[Rows]:
        return [rows_of(self.chunks_on(column, timeline), timeline) for column in columns]

    def chunks_on(self, column: Column, timeline: str | None) -> list[ColumnChunk]:
        """Return a column's chunks that are on a timeline, or with None the static ones."""
        chunks = self.chunks[column]
        return [x for x in chunks if (timeline in x.spans if timeline else not x.spans)]

    def count(self, entity: str) -> int:
        return self._counts[entity]

    def camera(self, entity: str, timeline: str | None) -> Camera | None:
        return find_camera(self, entity, timeline)


def rows_of(chunks: Sequence[ColumnChunk], timeline: str | None) -> Rows:
    """Return the rows of some chunks of a column. Static rows are all at time 0."""
    if not chunks:
        return Rows(np.empty(0, np.int64), lambda rows: join_cells([]))
    axes = [chunk.axes() for chunk in chunks]
    starts = np.cumsum([0, *map(len, axes)])
    times = np.zeros(starts[-1], np.int64)
    if timeline:
        times = np.concatenate([batch.column(timeline).to_numpy() for batch in axes])
    order = np.arange(len(times))
    if (times[1:] <= times[:-1]).any():
        # Chunks come in no set order; row ids tell which of two rows was logged first.
        ids = np.concatenate([_row_ids(batch.column(_ROW_ID)) for batch in axes])
        order = np.lexsort((ids[:, 1], ids[:, 0], times))
    recent: dict[int, Any] = {}

    def take(rows: np.ndarray) -> Cells:
        nonlocal recent
        places, back = np.unique(order[rows], return_inverse=True)
        cuts = np.searchsorted(places, starts)
        parts = []
        for index in np.flatnonzero(np.diff(cuts)).tolist():
            loaded = recent if index in recent else {index: chunks[index].cells().column(0)}
            recent = loaded
            picked = places[cuts[index] : cuts[index + 1]] - starts[index]
            parts.append(from_arrow(loaded[index].take(picked)))
        return join_cells(parts).take(back)

    return Rows(times[order], take)


def _row_ids(column: Any) -> np.ndarray:
    ids = np.frombuffer(column.buffers()[1], '>u8', 2 * len(column), 16 * column.offset)
    return ids.astype(np.uint64).reshape(-1, 2)


def _time_kind(arrow_type: Any) -> TimeKind:
    from pyarrow import types

    if types.is_duration(arrow_type):
        return 'duration'
    return 'timestamp' if types.is_timestamp(arrow_type) else 'sequence'


def has_footer(path: Path) -> bool:
    """Return whether the writer of a file closed it."""
    with path.open('rb') as file:
        file.seek(max(0, path.stat().st_size - 12))
        return file.read(len(_FOOTER_MARK)) == _FOOTER_MARK
