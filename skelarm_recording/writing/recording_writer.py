"""`RecordingWriter`: frames, records and images from Python, which a kill spares."""

from __future__ import annotations

import contextlib
import operator
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import ParameterError, WriteError
from skelarm_recording.formats.lac.manifest import Manifest
from skelarm_recording.formats.lac.progress import STOPPED, Progress
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.codecs import Codecs
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.frames import FrameBlock
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.writing.parts.part_writer import (
    BATCH_BYTES,
    BLOCKING_BYTES,
    PartWriter,
    WriterOptions,
    new_folder,
)
from skelarm_recording.writing.recovery.recover import salvage, what_was_kept
from skelarm_recording.writing.row_log import RowLog


class RecordingWriter(PartWriter):
    """Writes one recording, whose files appear on `close`. Any thread may call it.

    Parameters
    ----------
    outputs
        The file of each format, all in one folder.
    is_durable
        Whether it commits by itself, so that a kill loses under a second.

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
        is_durable: bool = True,
    ) -> None:
        folder = new_folder(outputs, metadata, overwrite)
        codecs = Codecs(image_format, jpeg_quality)
        super().__init__(folder, Manifest(metadata), WriterOptions(codecs, overwrite=overwrite))
        self._lock = threading.RLock()
        #: The bytes that were added since the last delivery.
        self._added_bytes = 0
        self._is_durable = is_durable
        if is_durable:
            folder.row_log = RowLog(folder.path)
            self.queue.on_idle = self._commit_if_free

    @property
    def channel_meta(self) -> dict[str, dict[str, Any]]:
        """``unit``, ``label`` and ``columns`` by channel. Edits are saved."""
        return self.layout.meta

    def write_frame(self, frame: int, time: float, channels: Mapping[str, Any]) -> None:
        """Add a frame.

        Parameters
        ----------
        frame, time
            Its number, and its seconds from the start.
        channels
            A number or an array by name. A channel that is left out is NaN.
        """
        with self._lock:
            arrays = {
                name: self._numbers(name, value, frame_axes=0) for name, value in channels.items()
            }
            row = np.full(self.layout.width, np.nan)
            row[:2] = operator.index(frame), time
            for name, values in arrays.items():
                row[self.layout.channels[name].places] = values.reshape(-1)
            self.write_rows(row)

    def write_block(self, block: FrameBlock) -> None:
        """Add many frames."""
        with self._lock:
            arrays = {
                name: self._numbers(name, values, frame_axes=1)
                for name, values in block.channels.items()
            }
            rows = np.full((len(block.times), self.layout.width), np.nan)
            rows[:, 0] = block.numbers
            rows[:, 1] = block.times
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
        with self._adding():
            super().write_rows(rows)
            self._added_bytes += rows.nbytes

    def write_messages(self, batch: Batch, to_bag: bool = True) -> None:
        with self._adding(has_images=batch.topic.is_image):
            super().write_messages(batch, to_bag)
            self._added_bytes += batch.size

    def write_record(self, name: str, frame: int, cells: Mapping[str, Any]) -> None:
        """Add a row to the table `name`, with the number of its `frame` and `cells` by column."""
        with self._adding():
            row = self.encoder.record(name, operator.index(frame), cells)
            if 'lac' in self.outputs:
                self._delivery.rows.append(row)
                self._delivery.size += len(row.text)
                self._added_bytes += len(row.text)

    def write_image(
        self,
        camera: str,
        frame: int,
        time: float | None,
        pixels: Any,
        semantic: Any = None,
        cells: Mapping[str, Any] | None = None,
    ) -> None:
        """Add a copy of an image to a camera.

        Parameters
        ----------
        frame
            The number of the frame that it belongs to.
        time
            Its seconds from the start. With None it has the time of its frame.
        pixels
            Shape (height, width) or (height, width, channels).
        semantic
            An image of its labels, if it has any.
        cells
            More values for its row of the camera's table, by column.
        """
        labels = None if semantic is None else _copied_image(camera, semantic)
        image = _copied_image(camera, pixels)
        cells = dict(cells or {})
        if time is not None:
            cells['time_ns'] = self.metadata.start_ns + round(time * NS_PER_S)
        with self._adding(has_images=True):
            job = self.encoder.picture(camera, operator.index(frame), image, labels, cells)
            if 'lac' in self.outputs:
                self._start(job)
                self._added_bytes += job.size

    @contextlib.contextmanager
    def _adding(self, has_images: bool = False) -> Iterator[None]:
        """Hold the lock while something is added, and then block while too much is waiting."""
        with self._lock:
            if self.is_closed:
                raise WriteError(f'the recording {self.folder.stem} is closed')
            if self.queue.error or self.queue.out_of_room:
                raise self.queue.error or WriteError(self.queue.out_of_room)
            yield
            # Only images gain by a long queue, which keeps several encoders busy.
            if has_images:
                due_bytes = BATCH_BYTES
                max_held_bytes = BLOCKING_BYTES
            else:
                due_bytes = BATCH_BYTES // 2
                max_held_bytes = 3 * BATCH_BYTES // 4
            if self._added_bytes >= due_bytes:
                self._hand_over()
                self.queue.wait_until(lambda: self.queue.held < max_held_bytes)

    def _hand_over(self) -> None:
        """Deliver what was added, as a commit if it is to be durable."""
        if self._is_durable:
            self.commit(Progress(health=self.metadata.health))
        else:
            self.deliver()
        self._added_bytes = 0

    def _commit_if_free(self) -> None:
        # A caller may hold the lock while it waits for this very thread.
        if self._lock.acquire(timeout=0.02):
            try:
                if not self.is_closed:
                    self._hand_over()
            finally:
                self._lock.release()

    def flush(self) -> None:
        """Block until all that was added is on disk."""
        with self._lock:
            self._hand_over()
        self.queue.wait_until_idle()

    def close(self) -> list[Path]:
        """Finish the files and return their paths. Repeating it is harmless."""
        with self._lock:
            if self.is_closed:
                return self.paths
            if self.queue.out_of_room:
                self.metadata.complete = False
                self.metadata.ended_because = self.queue.out_of_room
            try:
                self.flush()
                if self.problems:
                    self.metadata.complete = False
                self.metadata.notes = [*self.metadata.notes, *self.problems]
                self.commit(Progress(STOPPED, health=self.metadata.health))
                self.queue.wait_until_idle()
            except WriteError as failure:
                self.paths = salvage([self], str(failure))
                raise WriteError(what_was_kept(failure, self.paths)) from failure
            paths = self.finish()
            if self.problems:
                raise WriteError(
                    f'{self.problems[0]}; all else is in {", ".join(map(str, paths))}'
                )
            return paths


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
