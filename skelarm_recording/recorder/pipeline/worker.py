"""A thread that does jobs in order, and that can be watched and given up on if the disk hangs."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from skelarm_recording.errors import WriteError
from skelarm_recording.writing.parts import write_queue

#: While jobs keep coming, `sync` is still called this often.
_SYNC_INTERVAL_S = 0.2


@dataclass
class _Job:
    work: Callable[[], object]
    size: int
    queued_at: float


class Worker:
    """Does no more jobs once one has raised.

    Parameters
    ----------
    folder
        What its errors name.
    sync
        Called when no job waits. Jobs are done only once it has made their writes durable.

    Attributes
    ----------
    held
        The bytes that its jobs hold in memory.
    """

    def __init__(self, name: str, folder: Path, sync: Callable[[], object] = lambda: None) -> None:
        self.held = 0
        self.error: WriteError | None = None
        self._folder = folder
        self._sync = sync
        self._jobs: deque[_Job] = deque()
        self._submitted = 0
        self._done = 0
        self._busy_since: float | None = None
        self._is_stopping = False
        self._is_cancelled = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    @property
    def lag(self) -> float:
        """Seconds since the oldest job that is not done was queued."""
        with self._changed:
            return time.monotonic() - self._jobs[0].queued_at if self._jobs else 0.0

    @property
    def busy_for(self) -> float:
        """Seconds for which the present job has run."""
        since = self._busy_since
        return 0.0 if since is None else time.monotonic() - since

    def submit(self, work: Callable[[], object], size: int = 0) -> None:
        """Queue a job that holds so many bytes."""
        with self._changed:
            self._jobs.append(_Job(work, size, time.monotonic()))
            self._submitted += 1
            self.held += size
            self._changed.notify_all()

    def flushed(self, has_timeout: bool = True) -> Callable[[], None]:
        """Return what waits, on any thread, for the jobs so far. That raises any WriteError.

        With `has_timeout`, a job that takes longer than a write may is such an error.
        """
        count = self._submitted

        def wait() -> None:
            with self._changed:
                while not self._changed.wait_for(lambda: self._done >= count, 0.05):
                    if has_timeout and self.busy_for > write_queue.WRITE_TIMEOUT_S:
                        self.error = self.error or write_queue.hang_error(self._folder)
                        break
            if self.error:
                raise self.error

        return wait

    def wait_until_idle(self, has_timeout: bool = True) -> None:
        """Block until the jobs so far are done, as `flushed` says."""
        wait = self.flushed(has_timeout)
        wait()

    def cancel(self) -> None:
        """Skip every job from now on."""
        self._is_cancelled = True

    def stop(self) -> None:
        """Have the thread end once its jobs are done."""
        with self._changed:
            self._is_stopping = True
            self._changed.notify_all()

    def _run(self) -> None:
        unsynced = 0
        synced_at = time.monotonic()
        while self._wait_for_job():
            self._call(self._jobs[0].work)
            with self._changed:
                self.held -= self._jobs.popleft().size
            unsynced += 1
            if not self._jobs or time.monotonic() > synced_at + _SYNC_INTERVAL_S:
                self._call(self._sync)
                with self._changed:
                    self._done += unsynced
                    self._changed.notify_all()
                unsynced = 0
                synced_at = time.monotonic()

    def _wait_for_job(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._is_stopping)
            return bool(self._jobs)

    def _call(self, work: Callable[[], object]) -> None:
        self._busy_since = time.monotonic()
        try:
            if not (self.error or self._is_cancelled):
                work()
        except Exception as error:  # Whatever fails on this thread must reach the user.
            self.error = write_queue.write_error(self._folder, error)
        self._busy_since = None
