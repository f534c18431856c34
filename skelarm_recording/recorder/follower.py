"""The follower: the thread that makes an episode's files from its log, a moment behind it."""

from __future__ import annotations

import functools
import math
import time
from typing import Any

from skelarm_recording.formats.log.entry import Entry, Position
from skelarm_recording.formats.log.log_writer import LogWriter, Place
from skelarm_recording.recorder.worker import Worker
from skelarm_recording.sampling.chunk import Chunk
from skelarm_recording.writing.episode import Episode
from skelarm_recording.writing.settings import GB

#: Seconds between closing frames, and between commits. Larger batches cost less, and as the log
#: has every message neither decides what a kill costs.
SAMPLE_INTERVAL_S, COMMIT_INTERVAL_S = 1.0, 4.0
#: Seconds by which the files may lag before that counts as overload.
OVERLOAD_S = 2.0
#: The shares of ``queue_size`` past which chunks wait on disk, and frames are closed early.
_IN_MEMORY_SHARE, _WAITING_SHARE = 0.2, 0.1
#: A chunk may come this much early, and still be the one that is due.
_EARLY_SHARE = 0.9


class Follower:
    """Gives chunks to an episode, and deletes the segments that its archive has synced.

    Attributes
    ----------
    health
        The report on the present part, as of the last frames.
    """

    def __init__(self, episode: Episode, log: LogWriter) -> None:
        self.episode = episode
        self.worker = Worker('follower', log.folder)
        self.health: dict[str, Any] = {}
        self._log = log
        self._capacity = episode.files.settings.queue_size * GB
        self._waiting_bytes = 0
        self._sample_at = 0.0
        self._commit_at = time.monotonic() + COMMIT_INTERVAL_S
        episode.log = log

    @property
    def held(self) -> int:
        """The bytes of messages that it has in memory."""
        return self.worker.held + self._waiting_bytes + self.episode.part.writer.waiting

    @property
    def unplaced_bytes(self) -> int:
        """Those of them that wait for a clock, however long that takes."""
        return self._waiting_bytes if self.episode.timeline.is_holding else 0

    def put(self, chunk: Chunk, position: Position | None, place: Place | None) -> None:
        """Queue a chunk. If it has a place in the log, and much is queued, it waits there."""
        queued_at = time.monotonic()
        is_crowded = self.worker.held + chunk.size > _IN_MEMORY_SHARE * self._capacity
        if place and is_crowded and self.worker.lag:
            self.worker.submit(
                lambda: self._take(self._log.read(place).chunk, position, queued_at)
            )
        else:
            self.worker.submit(
                functools.partial(self._take, chunk, position, queued_at), chunk.size
            )

    def _take(self, chunk: Chunk, position: Position | None, queued_at: float) -> None:
        episode = self.episode
        self._note_lag(time.monotonic() - queued_at)
        episode.position = position or episode.position
        episode.write(chunk)
        self._waiting_bytes = episode.timeline.waiting_bytes
        # By the chunks' own times, or a follower that lags would do both for every chunk.
        if queued_at >= self._sample_at or self._waiting_bytes > _WAITING_SHARE * self._capacity:
            self._sample_at = queued_at + _EARLY_SHARE * SAMPLE_INTERVAL_S
            self._sample(chunk.is_backlog)
            if queued_at >= self._commit_at:
                self._commit_at = queued_at + _EARLY_SHARE * COMMIT_INTERVAL_S
                episode.commit(self.health)
            self._release_segments()

    def put_unlogged(self, chunk: Chunk) -> None:
        """Queue a chunk that is to go straight into the bag, and be logged only if it cannot."""
        self.worker.submit(functools.partial(self._store, chunk, time.monotonic()), chunk.size)

    def _store(self, chunk: Chunk, queued_at: float) -> None:
        episode = self.episode
        self._note_lag(time.monotonic() - queued_at)
        try:
            episode.write(chunk)
            self._sample(is_backlog=False)
        except Exception:
            self._log_now(chunk)
            raise
        if episode.timeline.waiting or episode.timeline.is_holding:
            episode.position = self._log_now(chunk)
        episode.commit(self.health)
        episode.part.writer.queue.drain()
        self._release_segments()

    def _log_now(self, chunk: Chunk) -> Position:
        if self._log.is_segment_full or self._log.is_segment_old:
            self._log.end_segment()
        self._log.write(Entry(chunk))
        self._log.sync()
        return self._log.position

    def catch_up(self, is_backlog: bool) -> None:
        """On its own thread: close the frames that are due, and make all durable in the files."""
        self._sample(is_backlog)
        self.episode.commit(self.health)
        self.episode.part.writer.queue.drain()
        self._release_segments()

    def _note_lag(self, seconds: float) -> None:
        if seconds > OVERLOAD_S:
            part = self.episode.part
            part.overload = max(part.overload, round(seconds, 1))

    def _sample(self, is_backlog: bool) -> None:
        episode = self.episode
        episode.sample(is_backlog)
        self._waiting_bytes = episode.timeline.waiting_bytes
        self.health = episode.report()
        episode.files.raise_failure()
        episode.part.writer.require_files()

    def _release_segments(self) -> None:
        # Until an earlier part has handed over the log, a kill goes back to that one's commit.
        durable = self.episode.files.writers[0].queue.durable
        arrivals = (min(own) for own in durable.waiting.values() if own)
        self._log.release(durable.entries, min(arrivals, default=math.inf))
