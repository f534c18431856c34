"""The threads that encode and write, behind a queue that is bounded in bytes."""

from __future__ import annotations

import os
import shutil
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from skelarm_recording.background import in_background
from skelarm_recording.errors import WriteError
from skelarm_recording.formats.lac.builder import ArchiveBuilder
from skelarm_recording.formats.lac.catalog import Entries, Job, Row

#: Seconds between commits. A kill loses at most three of these, and the time to write.
FLUSH_INTERVAL = 0.25
#: Seconds without progress after which waiting for the disk is given up.
PATIENCE = 20.0
#: A live image that has waited this long for an encoder is stored uncompressed.
_HURRY_AFTER = 0.4
_SPARE_BYTES = 1 << 20

Encoding = tuple[Job, 'Future[tuple[Row, Entries]]']


@dataclass
class Batch:
    """What goes into one commit. `size` is the memory that its rows and frames hold."""

    rows: list[Row] = field(default_factory=list)
    frames: list[np.ndarray] = field(default_factory=list)
    encodings: list[Encoding] = field(default_factory=list)
    size: int = 0
    manifest: dict[str, Any] = field(default_factory=dict)
    provisional: Batch | None = None


class WriteQueue:
    """Commits batches in order on one thread, while others encode their images.

    `on_idle` is called on that thread every `FLUSH_INTERVAL`.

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
    """

    def __init__(
        self,
        builder: ArchiveBuilder,
        live: bool,
        min_free_bytes: int,
        on_idle: Callable[[], None] | None,
    ) -> None:
        self.held = 0
        self.error: WriteError | None = None
        self.out_of_room = ''
        self.rejected: Counter[str] = Counter()
        self.causes: dict[str, str] = {}
        self._builder, self._live, self._on_idle = builder, live, on_idle
        self._min_free_bytes = min_free_bytes
        self._batches: deque[Batch] = deque()
        self._encodings: deque[Encoding] = deque()
        self._changed = threading.Condition()
        self._busy = self._stopping = False
        self._progress_at = time.monotonic()
        self._encoders = ThreadPoolExecutor(min(os.cpu_count() or 1, 4), 'encoder')
        self._thread = threading.Thread(target=self._run, name='writer', daemon=True)
        self._thread.start()

    @property
    def stalled_for(self) -> float:
        """Seconds for which a write has been under way with no progress."""
        return time.monotonic() - self._progress_at if self._busy else 0.0

    def hold(self, size: int) -> None:
        """Count bytes that will come with a batch."""
        with self._changed:
            self.held += size

    def encode(self, job: Job) -> Encoding:
        """Start a job."""
        deadline = time.monotonic() + _HURRY_AFTER
        self.hold(job.size)
        return job, in_background(
            self._encoders, lambda: job.work(self._live and time.monotonic() > deadline)
        )

    def submit(self, batch: Batch) -> None:
        """Queue a batch."""
        with self._changed:
            self.held += batch.size
            self._batches.append(batch)
            self._changed.notify_all()

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Block while the writer makes progress. WriteError if it has failed or hangs."""
        with self._changed:
            while not self.error and not condition():
                self._changed.wait(FLUSH_INTERVAL)
                if self.stalled_for > PATIENCE:
                    folder = self._builder.journal.folder
                    self.error = WriteError(f'writing to {folder} has hung for {PATIENCE:g} s')
        if self.error:
            raise self.error

    def drain(self) -> None:
        """Block until all that was submitted is durable."""
        self.wait_until(lambda: not (self._batches or self._encodings or self._busy))

    def stop(self) -> bool:
        """End the threads without writing more. Return False if the writer hangs."""
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._encoders.shutdown(wait=False, cancel_futures=True)
        self._thread.join(max(PATIENCE - self.stalled_for, 0))
        return not self._thread.is_alive()

    def _run(self) -> None:
        last = Batch()
        idle_at = time.monotonic() + FLUSH_INTERVAL
        try:
            while not self._stopping:
                if self._on_idle and time.monotonic() >= idle_at:
                    idle_at = time.monotonic() + FLUSH_INTERVAL
                    self._on_idle()
                with self._changed:
                    if not self._batches and not self._stopping:
                        pause = idle_at - time.monotonic() if self._on_idle else None
                        self._changed.wait(0.03 if self._encodings else pause)
                    if self._stopping or not (self._batches or self._encodings):
                        continue
                    batches = list(self._batches)
                    self._batches.clear()
                    self._progress_at, self._busy = time.monotonic(), True
                last = self._write(batches, last)
        except Exception as error:  # Whatever ends this thread must reach the user.
            cause = getattr(error, 'strerror', None) or f'{type(error).__name__}: {error}'
            self.error = WriteError(f'cannot write to {self._builder.journal.folder}: {cause}')
            self._release(0, busy=False)

    def _write(self, batches: list[Batch], last: Batch) -> Batch:
        """Commit batches, and the images that are ready. Return what the next commit repeats."""
        for batch in batches:
            self._encodings += batch.encodings
            last = Batch(manifest=batch.manifest, provisional=batch.provisional)
        wrote, deadline = bool(batches), time.monotonic() + FLUSH_INTERVAL
        # However many images wait for a slow disk, the rows get their commit on time.
        while self._encodings and self._encodings[0][1].done() and time.monotonic() < deadline:
            self._write_encoded(*self._encodings.popleft())
            wrote = True
        if wrote:
            extra = last.provisional or Batch()
            rows = [row for batch in batches for row in batch.rows]
            frames = [frame for batch in batches for frame in batch.frames]
            self._builder.commit(last.manifest, rows, frames, extra.rows, extra.frames)
            self._check_room()
        self._release(sum(batch.size for batch in batches), busy=False)
        return last

    def _write_encoded(self, job: Job, future: Future[tuple[Row, Entries]]) -> None:
        try:
            row, entries = future.result()
        except Exception as error:  # No image may stop the recording of the others.
            self.rejected[job.name] += 1
            self.causes.setdefault(job.name, str(error))
        else:
            self._builder.add(row, entries)
        self._release(job.size, busy=True)

    def _release(self, size: int, busy: bool) -> None:
        with self._changed:
            self.held -= size
            self._progress_at, self._busy = time.monotonic(), busy
            self._changed.notify_all()

    def _check_room(self) -> None:
        journal = self._builder.journal
        free = shutil.disk_usage(journal.folder).free
        # Finishing copies the journal's rows and the grid, and what is queued is still to come.
        finishing = journal.row_bytes + self._builder.grid_bytes + 2 * self.held + _SPARE_BYTES
        if free < finishing + self._min_free_bytes and not self.out_of_room:
            self.out_of_room = (
                f'the disk of {journal.folder.parent} is nearly full: {free / 1e6:.0f} MB are '
                f'free, finishing needs {finishing / 1e6:.0f} MB, and '
                f'{self._min_free_bytes / 1e6:.0f} MB are to stay free'
            )
