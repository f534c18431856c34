"""The threads that encode and write, behind a queue that is bounded in bytes."""

from __future__ import annotations

import functools
import os
import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.background import in_background
from skelarm_recording.errors import WriteError
from skelarm_recording.formats.lac.encoder import CsvLines, EncodingJob, EncodingResult
from skelarm_recording.formats.lac.progress import Progress
from skelarm_recording.messages.batch import Batch
from skelarm_recording.writing.parts.part_folder import PartFolder

#: Seconds between the commits of a writer that makes them by itself.
FLUSH_INTERVAL = 0.25
#: Seconds without progress after which waiting for the disk is given up.
WRITE_TIMEOUT_S = 20.0
#: A live image that has waited this long for an encoder is stored uncompressed.
_HURRY_AFTER = 0.4
_SPARE_BYTES = 1 << 20


def write_error(folder: Path, error: Exception) -> WriteError:
    """Return the error that tells the user why a thread that writes has ended."""
    if isinstance(error, WriteError):
        return error
    if isinstance(error, FileNotFoundError) and not folder.exists():
        return WriteError(f'{folder} has been deleted or moved')
    cause = getattr(error, 'strerror', None) or f'{type(error).__name__}: {error}'
    failure = WriteError(f'cannot write to {folder}: {cause}')
    failure.__cause__ = error
    return failure


def hang_error(folder: Path) -> WriteError:
    """Return the error of a disk that has not answered in time."""
    return WriteError(f'writing to {folder} has hung for {WRITE_TIMEOUT_S:g} s')


@dataclass
class Delivery:
    """What is handed over together. `size` is the memory that it holds, outside its jobs.

    With a `progress` it is a commit, and all up to it is made durable.
    """

    rows: list[CsvLines] = field(default_factory=list)
    frames: list[np.ndarray] = field(default_factory=list)
    jobs: list[tuple[EncodingJob, Callable[[], EncodingResult]]] = field(default_factory=list)
    bag_batches: list[Batch] = field(default_factory=list)
    size: int = 0
    manifest: dict[str, Any] = field(default_factory=dict)
    progress: Progress | None = None

    @property
    def is_empty(self) -> bool:
        """Whether it has no data."""
        return not (self.rows or self.frames or self.jobs or self.bag_batches)


class WriteQueue:
    """Writes deliveries in order on one thread, while others encode their images.

    Attributes
    ----------
    held
        The bytes waiting.
    error
        Why writing stopped, if it has.
    out_of_room
        Set when only the space needed for finishing is left.
    rejected, causes
        By topic or camera: how many images could not be encoded, and the first reason.
    durable
        The progress of the last commit on disk.
    on_idle
        If set, it is called on that thread every `FLUSH_INTERVAL`.
    """

    def __init__(self, folder: PartFolder, live: bool, min_free_bytes: int) -> None:
        self.held = 0
        self.error: WriteError | None = None
        self.out_of_room = ''
        self.rejected: Counter[str] = Counter()
        self.causes: dict[str, str] = {}
        self.durable = Progress()
        self.on_idle: Callable[[], None] | None = None
        self._folder = folder
        self._live = live
        self._min_free_bytes = min_free_bytes
        self._deliveries: list[Delivery] = []
        self._changed = threading.Condition()
        self._busy = False
        self._stopping = False
        self._progress_at = time.monotonic()
        self._encoders = ThreadPoolExecutor(min(os.cpu_count() or 1, 4), 'encoder')
        self._thread = threading.Thread(target=self._run, name='writer', daemon=True)
        self._thread.start()

    @property
    def stalled_for(self) -> float:
        """Seconds for which a write has been under way with no progress."""
        return time.monotonic() - self._progress_at if self._busy else 0.0

    def start(self, job: EncodingJob) -> Callable[[], EncodingResult]:
        """Count a job's bytes, begin it if it has images, and return what gives its result."""
        deadline = time.monotonic() + _HURRY_AFTER
        with self._changed:
            self.held += job.size

        def must_hurry() -> bool:
            return self._live and time.monotonic() > deadline

        work = functools.partial(job.work, must_hurry)
        if job.has_images:
            return in_background(self._encoders, work).result
        return work

    def submit(self, delivery: Delivery) -> None:
        """Queue a delivery."""
        with self._changed:
            self.held += delivery.size
            self._deliveries.append(delivery)
            self._changed.notify_all()

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Block while the writer makes progress. WriteError if it has failed or hangs."""
        with self._changed:
            while not self.error and not condition():
                self._changed.wait(FLUSH_INTERVAL)
                if self.stalled_for > WRITE_TIMEOUT_S:
                    self.error = hang_error(self._folder.path)
        if self.error:
            raise self.error

    def wait_until_idle(self) -> None:
        """Block until all that was submitted is written."""
        self.wait_until(lambda: not (self._deliveries or self._busy))

    def stop(self) -> bool:
        """End the threads without writing more. Return False if the writer hangs."""
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._encoders.shutdown(wait=False, cancel_futures=True)
        self._thread.join(max(WRITE_TIMEOUT_S - self.stalled_for, 0))
        return not self._thread.is_alive()

    def _run(self) -> None:
        idle_at = time.monotonic() + FLUSH_INTERVAL
        try:
            while not self._stopping:
                if time.monotonic() >= idle_at:
                    idle_at = time.monotonic() + FLUSH_INTERVAL
                    if self.on_idle:
                        self.on_idle()
                with self._changed:
                    if not self._deliveries and not self._stopping:
                        self._changed.wait(idle_at - time.monotonic())
                    if self._stopping or not self._deliveries:
                        continue
                    delivery = self._deliveries.pop(0)
                    self._progress_at = time.monotonic()
                    self._busy = True
                self._write(delivery)
                del delivery
        except Exception as error:  # Whatever ends this thread must reach the user.
            self.error = write_error(self._folder.path, error)
            self._release(0, busy=False)

    def _write(self, delivery: Delivery) -> None:
        folder = self._folder
        folder.archive.describe(delivery.manifest)
        folder.add(EncodingResult(delivery.rows))
        while delivery.jobs:
            job, result = delivery.jobs.pop(0)
            self._write_job(job, result)
            del job, result  # Its images leave memory now.
        folder.add_frames(delivery.frames)
        folder.add_messages(delivery.bag_batches)
        folder.archive.flush()
        if delivery.progress:
            folder.commit(delivery.progress)
            self.durable = delivery.progress
        elif self._live:
            folder.sync_early()
        self._check_room()
        self._release(delivery.size, busy=False)

    def _write_job(self, job: EncodingJob, result: Callable[[], EncodingResult]) -> None:
        try:
            encoded = result()
        except Exception as error:  # No image or message may stop the recording of the others.
            encoded = EncodingResult(failures=[str(error)] * job.messages)
        for cause in encoded.failures:
            self.rejected[job.name] += 1
            self.causes.setdefault(job.name, cause)
        self._folder.add(encoded)
        self._release(job.size, busy=True)

    def _release(self, size: int, busy: bool) -> None:
        with self._changed:
            self.held -= size
            self._progress_at = time.monotonic()
            self._busy = busy
            self._changed.notify_all()

    def _check_room(self) -> None:
        folder = self._folder
        free = shutil.disk_usage(folder.path).free
        # What is queued is still to come, in the log and in the files.
        finishing = folder.finishing_bytes + 2 * self.held + _SPARE_BYTES
        if free < finishing + self._min_free_bytes and not self.out_of_room:
            self.out_of_room = (
                f'the disk of {folder.path.parent} is nearly full: {free / 1e6:.0f} MB are '
                f'free, finishing needs {finishing / 1e6:.0f} MB, and '
                f'{self._min_free_bytes / 1e6:.0f} MB are to stay free'
            )
