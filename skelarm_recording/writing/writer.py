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
from skelarm_recording.files import refuse_existing
from skelarm_recording.formats.bag.note import recorder_note
from skelarm_recording.formats.finishing import finish
from skelarm_recording.formats.lac.builder import ArchiveBuilder
from skelarm_recording.formats.lac.encoder import ArchiveEncoder, CsvLines, EncodingJob
from skelarm_recording.formats.lac.journal import JournalContents
from skelarm_recording.formats.lac.manifest import Manifest, dump_json
from skelarm_recording.formats.naming import unfinished_folder
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.model.frames import FrameBlock
from skelarm_recording.model.grid_layout import GridLayout
from skelarm_recording.model.metadata import Metadata
from skelarm_recording.writing.write_queue import Commit, WriteQueue

#: A caller that may be blocked gets no further ahead than this, which bounds what a kill loses.
BLOCKING_BYTES = 32 << 20
#: A batch is handed over early once it holds this much.
BATCH_BYTES = 4 << 20


class RecordingWriter:
    """Writes one recording, whose files appear on `close`. Until then a kill loses under 1 s.

    Parameters
    ----------
    outputs
        The file of each format, all in one folder.
    commits
        Who calls `commit`: ``timer``, a thread of its own; ``size``, whichever call has added
        enough; or only the ``owner``, which may then change `layout` at any other time.
    live
        Whether an image that waits too long for an encoder is stored uncompressed.
    resumed
        A folder that the caller holds, and its content, to go on with.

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
        commits: str = 'timer',
        min_free_bytes: int = 0,
        resumed: tuple[Path, JournalContents] | None = None,
    ) -> None:
        self.outputs = {kind: Path(os.path.abspath(path)) for kind, path in outputs.items()}
        first = self.outputs.get('lac') or next(iter(self.outputs.values()))
        self.folder, committed = resumed or (unfinished_folder(first), None)
        self.metadata = metadata
        metadata.created_at = metadata.created_at or datetime.now(timezone.utc).isoformat()
        self._manifest = (
            Manifest.from_dict(committed.manifest) if committed else Manifest(metadata)
        )
        self._manifest.metadata = metadata
        quality = jpeg_quality if image_format == 'jpg' else None
        self.encoder = ArchiveEncoder(self._manifest, quality)
        if committed:
            self.encoder.resume(committed.state['catalog'])
        self._commits, self._overwrite, self._keeps_rows = commits, overwrite, 'lac' in outputs
        self._commit, self._commit_bytes, self._is_resumed = Commit(), 0, bool(resumed)
        self._lock = threading.RLock()
        self._paths: list[Path] | None = None
        self._committed: tuple[object, object] | None = None
        for path in () if overwrite or resumed else self.outputs.values():
            refuse_existing(path)
        try:
            self._builder = builder = ArchiveBuilder(self.folder, self.outputs, committed)
            if not resumed:
                if builder.bag:
                    builder.bag.write_note(
                        recorder_note(dataclasses.replace(metadata, complete=False))
                    )
                builder.commit(builder.describe(self._snapshot(False)), {})
        except OSError as error:
            if isinstance(error, RecordingError):
                raise
            raise WriteError(f'cannot write {self.folder}: {error.strerror or error}') from error
        on_idle = self._commit_if_free if commits == 'timer' else None
        self.queue = WriteQueue(builder, live, min_free_bytes, on_idle)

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
        bag = self._builder.bag.file.size if self._builder.bag else 0
        return state_log + bag + (journal.archive.size + journal.row_bytes) * self._keeps_rows

    @property
    def waiting(self) -> int:
        """The bytes that are not written yet."""
        return self.queue.held + self._commit.size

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
        if self.outputs.keys() != {'mcap'}:
            with self._lock:
                self._commit.frames.append(rows)
                self._added(rows.nbytes)

    def write_record(self, name: str, frame: int, cells: Mapping[str, Any]) -> None:
        """Add a row to the table of this name."""
        with self._lock:
            self._add(self.encoder.record(name, operator.index(frame), cells))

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
            self._add(self.encoder.picture(camera, operator.index(frame), image, labels, cells))

    def write_messages(self, batch: Batch) -> None:
        """Add messages of one topic."""
        with self._lock:
            if 'mcap' in self.outputs:
                self._commit.bagged.append(batch)
                self._added(batch.size)
            for job in self.encoder.messages(batch) if self._keeps_rows else ():
                self._add(job)

    def _add(self, item: CsvLines | EncodingJob) -> None:
        self._raise_if_stopped()
        if not self._keeps_rows:
            return
        if isinstance(item, CsvLines):
            self._commit.rows.append(item)
            self._added(len(item.text))
        else:
            self._commit.jobs.append((item, self.queue.start(item)))
            self._added(item.size, is_counted=True)

    def _added(self, size: int, is_counted: bool = False) -> None:
        self._commit.size += 0 if is_counted else size
        self._commit_bytes += size
        if self._commits == 'owner':
            return
        self._raise_if_stopped()
        # Only images gain by a long queue, which keeps several encoders busy.
        if any(job.has_images for job, _ in self._commit.jobs[-1:]):
            due, limit = BATCH_BYTES, BLOCKING_BYTES
        else:
            due, limit = BATCH_BYTES // 2, 3 * BATCH_BYTES // 4
        if self._commit_bytes >= due:
            self.commit()
            self.queue.wait_until(lambda: self.queue.held < limit)

    def _raise_if_stopped(self) -> None:
        if self._paths is not None:
            raise WriteError(f'the recording {self.folder.stem} is closed')
        if self._commits != 'owner' and (self.queue.error or self.queue.out_of_room):
            raise self.queue.error or WriteError(self.queue.out_of_room)

    def require_files(self) -> None:
        """Raise WriteError if writing has failed, or the files have been deleted or moved."""
        if self.queue.error:
            raise self.queue.error
        self._builder.require_files()

    def _snapshot(self, complete: bool) -> dict[str, Any]:
        return {**self._manifest.to_dict(), 'complete': complete and self.metadata.complete}

    def _commit_if_free(self) -> None:
        # A caller may hold the lock while it waits for this very thread.
        if self._lock.acquire(timeout=0.02):
            try:
                self.commit()
            finally:
                self._lock.release()

    def commit(self, checkpoint: dict[str, Any] | None = None, complete: bool = False) -> None:
        """Hand over what was added, with the `checkpoint` from which the spool is taken up."""
        with self._lock:
            manifest = self._snapshot(complete)
            state = {'health': manifest['health']}
            # Chunks that change nothing but their own count are no reason to write.
            now = manifest, dump_json({**(checkpoint or {}), 'chunks': 0})
            if checkpoint:
                state |= {'checkpoint': checkpoint, 'catalog': self.encoder.state()}
            if self._commit_bytes or complete or now != self._committed:
                self.queue.submit(
                    dataclasses.replace(self._commit, manifest=manifest, state=state)
                )
                self._commit, self._commit_bytes, self._committed = Commit(), 0, now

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
                    self._paths = finish(
                        self.folder, not self._is_resumed, self._overwrite, str(failure or '')
                    )
            except WriteError as error:
                raise WriteError(f'{failure}; {error}' if failure else error) from error
            finally:
                self._builder.close()
            if failure:
                kept = ', '.join(map(str, self._paths or [self.folder]))
                raise WriteError(f'{failure}. What was written before is in {kept}')
            return self._paths

    @property
    def paths(self) -> list[Path]:
        """The finished files, after `close`."""
        return self._paths or []

    def abandon(self) -> bool:
        """Stop, and leave the folder as a kill would. Return False if a write still hangs."""
        self._paths = self._paths or []
        if has_stopped := self.queue.stop():
            self._builder.close()
        return has_stopped

    def discard(self) -> None:
        """Stop, and delete what was written."""
        with self._lock:
            if self._paths is None:
                self.abandon()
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
