"""`RecordingWriter`: the crash-safe way to disk, for the recorder and the Python interfaces."""

from __future__ import annotations

import contextlib
import dataclasses
import operator
import os
import shutil
import threading
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import ParameterError, RecordingError, WriteError
from skelarm_recording.formats.files import refuse_existing
from skelarm_recording.formats.finishing import finish
from skelarm_recording.formats.lac.builder import ArchiveBuilder
from skelarm_recording.formats.lac.catalog import Catalog, Job, Row
from skelarm_recording.formats.lac.manifest import Manifest
from skelarm_recording.formats.naming import unfinished_folder
from skelarm_recording.messages.topics import Message, Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.model.frames import FrameBlock
from skelarm_recording.model.grid_layout import GridLayout
from skelarm_recording.model.metadata import Metadata
from skelarm_recording.recorder.write_queue import Batch, WriteQueue

#: A caller that may be blocked gets no further ahead than this, which bounds what a kill loses.
BLOCKING_BYTES = 32 << 20
#: A batch is handed over early once it holds this much.
BATCH_BYTES = 4 << 20


class RecordingWriter:
    """Writes one recording, whose files appear on `close`. Until then a kill loses under 1 s.

    Parameters
    ----------
    outputs
        The file of ``lac``, of ``sklog`` or of both, in one folder.
    live
        If true, a full queue does not block: the owner drops what does not fit.
    timed_commits
        If false, the owner calls `commit`, and so may change `layout` at any other time.

    Raises
    ------
    WriteError
        From any call, if writing has failed. What was committed can be recovered.
    """

    def __init__(
        self,
        outputs: Mapping[str, Path],
        metadata: Metadata,
        *,
        image_format: str = 'png',
        overwrite: bool = False,
        jpeg_quality: int = 100,
        live: bool = False,
        timed_commits: bool = True,
        min_free_bytes: int = 0,
    ) -> None:
        self.outputs = {kind: Path(os.path.abspath(path)) for kind, path in outputs.items()}
        self.folder = unfinished_folder(self.outputs.get('lac') or self.outputs['sklog'])
        self.metadata = metadata
        metadata.created_at = metadata.created_at or datetime.now(timezone.utc).isoformat()
        self._manifest = Manifest(metadata)
        self.catalog = Catalog(self._manifest, jpeg_quality if image_format == 'jpg' else None)
        self._live, self._overwrite, self._keeps_rows = live, overwrite, 'lac' in outputs
        self._batch, self._batch_bytes = Batch(), 0
        self._lock = threading.RLock()
        self._paths: list[Path] | None = None
        self._committed: dict[str, Any] = {}
        self._provisional: Batch | None = None
        for path in () if overwrite else self.outputs.values():
            refuse_existing(path)
        try:
            self._builder = ArchiveBuilder(self.folder, self.outputs)
            self._builder.commit(self._snapshot(False), (), ())
        except OSError as error:
            if isinstance(error, RecordingError):
                raise
            raise WriteError(f'cannot write {self.folder}: {error.strerror or error}') from error
        on_idle = self._commit_if_free if timed_commits else None
        self.queue = WriteQueue(self._builder, live, min_free_bytes, on_idle)

    @property
    def layout(self) -> GridLayout:
        """The channels."""
        return self._manifest.layout

    @layout.setter
    def layout(self, layout: GridLayout) -> None:
        self._manifest.layout = layout

    @property
    def channel_meta(self) -> dict[str, dict[str, Any]]:
        """``unit``, ``label`` and ``columns`` by channel. Edits are saved."""
        return self.layout.meta

    @property
    def size(self) -> int:
        """About how many bytes the files would have if closed now, less what is queued."""
        journal = self._builder.journal
        state_log = self._builder.grid_bytes if 'sklog' in self.outputs else 0
        return state_log + (journal.archive_size + journal.row_bytes) * self._keeps_rows

    @property
    def waiting(self) -> int:
        """The bytes that are not written yet."""
        return self.queue.held + self._batch.size

    def write_frame(self, frame: int, time: float, channels: Mapping[str, Any]) -> None:
        """Add a frame. A channel that is left out is NaN."""
        with self._lock:
            arrays = {name: self._numbers(name, value, 0) for name, value in channels.items()}
            row = np.full(self.layout.width, np.nan)
            row[:2] = operator.index(frame), time
            for name, values in arrays.items():
                row[self.layout.channels[name].places] = values.reshape(-1)
            self.write_rows(row)

    def write_block(self, block: FrameBlock) -> None:
        """Add many frames."""
        with self._lock:
            arrays = {name: self._numbers(name, v, 1) for name, v in block.channels.items()}
            rows = np.full((len(block.times), self.layout.width), np.nan)
            rows[:, 0], rows[:, 1] = block.numbers, block.times
            for name, values in arrays.items():
                places = self.layout.channels[name].places
                rows[:, places] = values.reshape(len(rows), len(places))
            self.write_rows(rows)

    def _numbers(self, name: str, value: Any, frame_axes: int) -> np.ndarray:
        try:
            values = np.asarray(value, np.float64)
        except (TypeError, ValueError) as error:
            raise ParameterError(f'channel {name!r} takes numbers only: {error}') from error
        shape = values.shape[frame_axes:]
        channel = self.layout.channels.get(name) or self.layout.add(name, shape)
        if channel.shape != shape:
            raise ParameterError(f'channel {name!r} has the shape {channel.shape}, not {shape}')
        return values

    def write_rows(self, rows: np.ndarray) -> None:
        """Add one row of the grid, or a block of them, laid out as `layout` says."""
        with self._lock:
            self._batch.frames.append(rows)
            self._batch.size += rows.nbytes
            self._added(rows.nbytes)

    def write_record(self, name: str, frame: int, cells: Mapping[str, Any]) -> None:
        """Add a row to the table of this name."""
        with self._lock:
            self._add(self.catalog.record(name, operator.index(frame), cells))

    def write_image(
        self,
        camera: str,
        frame: int,
        time: float | None,
        pixels: Any,
        semantic: Any = None,
        cells: Mapping[str, Any] | None = None,
    ) -> None:
        """Add a copy of an image and its labels. With no `time` it has that of its frame."""
        labels = None if semantic is None else _copied_image(camera, semantic)
        image, cells = _copied_image(camera, pixels), dict(cells or {})
        if time is not None:
            cells['time_ns'] = self.metadata.start_ns + round(time * NS_PER_S)
        with self._lock:
            self._add(self.catalog.picture(camera, operator.index(frame), image, labels, cells))

    def write_message(self, topic: Topic, message: Message) -> None:
        """Add a message, whose values must not change afterwards."""
        if self._keeps_rows:
            with self._lock:
                self._add(self.catalog.message(topic, message))

    def _add(self, item: Row | Job) -> None:
        self._raise_if_stopped()
        if not self._keeps_rows:
            return
        if isinstance(item, Row):
            self._batch.rows.append(item)
            self._batch.size += len(item.text)
            self._added(len(item.text))
        else:
            self._batch.encodings.append(self.queue.encode(item))
            self._added(item.size)

    def _added(self, size: int) -> None:
        self._batch_bytes += size
        if self._live:
            return
        self._raise_if_stopped()
        # Only images gain by a long queue, which keeps several encoders busy.
        if self._batch.encodings:
            due, limit = BATCH_BYTES, BLOCKING_BYTES
        else:
            due, limit = BATCH_BYTES // 2, 3 * BATCH_BYTES // 4
        if self._batch_bytes >= due:
            self.commit()
            self.queue.wait_until(lambda: self.queue.held < limit)

    def _raise_if_stopped(self) -> None:
        if self._paths is not None:
            raise WriteError(f'the recording {self.folder.stem} is closed')
        if not self._live and (self.queue.error or self.queue.out_of_room):
            raise self.queue.error or WriteError(self.queue.out_of_room)

    @property
    def commit_is_due(self) -> bool:
        """Whether so much waits that a live owner should `commit` before its time."""
        return self._batch_bytes >= BATCH_BYTES

    def _snapshot(self, complete: bool) -> dict[str, Any]:
        return {**self._manifest.to_dict(), 'complete': complete and self.metadata.complete}

    def _commit_if_free(self) -> None:
        # A caller may hold the lock while it waits for this very thread.
        if self._lock.acquire(timeout=0.02):
            try:
                self.commit()
            finally:
                self._lock.release()

    def commit(self, provisional: Batch | None = None, complete: bool = False) -> None:
        """Hand over what has been added. `provisional` counts only until the next commit."""
        with self._lock:
            manifest = self._snapshot(complete)
            is_new = manifest != self._committed or provisional is not self._provisional
            if self._batch_bytes or complete or is_new:
                self._provisional = provisional
                batch = dataclasses.replace(
                    self._batch, manifest=manifest, provisional=provisional
                )
                self._batch, self._batch_bytes, self._committed = Batch(), 0, manifest
                self.queue.submit(batch)

    def flush(self) -> None:
        """Block until all that was added is on disk."""
        self.commit()
        self.queue.drain()

    def close(self) -> list[Path]:
        """Finish the files and return their paths. Repeating it is harmless."""
        with self._lock:
            if self._paths is not None:
                return self._paths
            self._paths = []
            if self.queue.out_of_room:
                self.metadata.complete = False
                self.metadata.ended_because = self.queue.out_of_room
            with contextlib.suppress(WriteError):
                self.flush()
                self.commit(complete=True)
                self.queue.drain()
            failure = self.queue.error
            try:
                if self.queue.stop():
                    self._paths = finish(self.folder, True, self._overwrite, str(failure or ''))
            except WriteError as error:
                raise WriteError(f'{failure}; {error}' if failure else error) from error
            finally:
                self._builder.journal.close()
            if failure:
                kept = ', '.join(map(str, self._paths or [self.folder]))
                raise WriteError(f'{failure}. What was written before is in {kept}')
            return self._paths

    @property
    def paths(self) -> list[Path]:
        """The finished files, after `close`."""
        return self._paths or []

    def discard(self) -> None:
        """Stop, and delete what was written."""
        with self._lock:
            if self._paths is None:
                self._paths = []
                self.queue.stop()
                self._builder.journal.close()
                shutil.rmtree(self.folder)


def _copied_image(camera: str, pixels: Any) -> np.ndarray:
    image = np.array(pixels, order='C')
    if image.ndim == 3 and image.shape[2] == 1:
        image = image[..., 0]
    if image.ndim not in (2, 3) or image.dtype.kind not in 'buif' or not image.size:
        raise ParameterError(
            f'an image of camera {camera!r} must be numbers shaped (height, width) or '
            f'(height, width, channels), not {image.dtype} of shape {image.shape}'
        )
    return image.astype(image.dtype.newbyteorder('='), copy=False)
