"""The follower: the thread that makes a run's files from its log, a moment behind it."""

from __future__ import annotations

import functools
import math
import time

from skelarm_recording.formats.log.entry import Entry, Position
from skelarm_recording.formats.log.log_writer import LogWriter, Place
from skelarm_recording.recorder.pipeline.worker import Worker
from skelarm_recording.recording.health import HealthReport
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.writing.run_writer import RunWriter
from skelarm_recording.writing.settings import GB

#: Seconds between closing frames, and between commits. Larger batches cost less, and as the log
#: has every message neither decides what a kill costs.
SAMPLE_INTERVAL_S = 1.0
COMMIT_INTERVAL_S = 4.0
#: Seconds by which the files may lag before that counts as overload.
OVERLOAD_S = 2.0
#: Past this share of ``queue_size``, queued drains wait on disk.
_IN_MEMORY_SHARE = 0.2
#: Past this share, the messages that wait for their frames have those closed early.
_WAITING_SHARE = 0.1
#: A drain may come this much early, and still be the one that is due.
_EARLY_SHARE = 0.9


class Follower:
    """Gives drains to a run, and deletes the segments that its archive has synced.

    Attributes
    ----------
    health
        The report on the present part, as of the last frames.
    """

    def __init__(self, run_writer: RunWriter, log: LogWriter) -> None:
        self.run_writer = run_writer
        self.worker = Worker('follower', log.folder)
        self.health: HealthReport = {}
        self._log = log
        self._capacity_bytes = run_writer.files.settings.queue_size * GB
        self._waiting_bytes = 0
        self._sample_at = 0.0
        self._commit_at = time.monotonic() + COMMIT_INTERVAL_S
        run_writer.log = log

    @property
    def held(self) -> int:
        """The bytes of messages that it has in memory."""
        return self.worker.held + self._waiting_bytes + self.run_writer.part.writer.waiting

    @property
    def unplaced_bytes(self) -> int:
        """Those of them that wait for a clock, however long that takes."""
        return self._waiting_bytes if self.run_writer.timeline.is_holding else 0

    def put(self, drain: Drain, position: Position | None, place: Place | None) -> None:
        """Queue a drain. While much is queued, one that is in the log is read again in its turn.

        Parameters
        ----------
        position
            How far the log had come with this drain, which the next commit stores.
        place
            Where the log has it. Both are None for a drain that is not in the log.
        """
        queued_at = time.monotonic()
        is_crowded = self.worker.held + drain.size > _IN_MEMORY_SHARE * self._capacity_bytes
        if place and is_crowded and self.worker.lag:
            self.worker.submit(
                lambda: self._take(self._log.read(place).drain, position, queued_at)
            )
        else:
            self.worker.submit(
                functools.partial(self._take, drain, position, queued_at), drain.size
            )

    def _take(self, drain: Drain, position: Position | None, queued_at: float) -> None:
        run_writer = self.run_writer
        self._note_lag(time.monotonic() - queued_at)
        run_writer.position = position or run_writer.position
        run_writer.write(drain)
        self._waiting_bytes = run_writer.timeline.waiting_bytes
        # By the drains' own times, or a follower that lags would do both for every drain.
        if (
            queued_at >= self._sample_at
            or self._waiting_bytes > _WAITING_SHARE * self._capacity_bytes
        ):
            self._sample_at = queued_at + _EARLY_SHARE * SAMPLE_INTERVAL_S
            self._sample(drain.is_backlog)
            if queued_at >= self._commit_at:
                self._commit_at = queued_at + _EARLY_SHARE * COMMIT_INTERVAL_S
                run_writer.commit(self.health)
            self._release_segments()

    def put_unlogged(self, drain: Drain) -> None:
        """Queue a drain that is to go straight into the bag, and be logged only if it cannot."""
        self.worker.submit(functools.partial(self._store, drain, time.monotonic()), drain.size)

    def _store(self, drain: Drain, queued_at: float) -> None:
        run_writer = self.run_writer
        self._note_lag(time.monotonic() - queued_at)
        try:
            run_writer.write(drain)
            self._sample(is_backlog=False)
        except Exception:
            self._log_now(drain)
            raise
        if run_writer.timeline.waiting or run_writer.timeline.is_holding:
            run_writer.position = self._log_now(drain)
        run_writer.commit(self.health)
        run_writer.part.writer.queue.wait_until_idle()
        self._release_segments()

    def _log_now(self, drain: Drain) -> Position:
        if self._log.is_segment_full or self._log.is_segment_old:
            self._log.end_segment()
        self._log.write(Entry(drain))
        self._log.sync()
        return self._log.position

    def catch_up(self, is_backlog: bool) -> None:
        """On its own thread: close the frames that are due, and make all durable in the files."""
        self._sample(is_backlog)
        self.run_writer.commit(self.health)
        self.run_writer.part.writer.queue.wait_until_idle()
        self._release_segments()

    def _note_lag(self, seconds: float) -> None:
        if seconds > OVERLOAD_S:
            part = self.run_writer.part
            part.overload = max(part.overload, round(seconds, 1))

    def _sample(self, is_backlog: bool) -> None:
        run_writer = self.run_writer
        run_writer.sample(is_backlog)
        self._waiting_bytes = run_writer.timeline.waiting_bytes
        self.health = run_writer.report()
        run_writer.files.raise_failure()
        run_writer.part.writer.require_files()

    def _release_segments(self) -> None:
        # Until an earlier part has handed over the log, a kill goes back to that one's commit.
        durable = self.run_writer.files.writers[0].queue.durable
        arrivals = (min(waiting) for waiting in durable.waiting.values() if waiting)
        self._log.release(durable.entries, min(arrivals, default=math.inf))
