"""The way from the subscriptions to an episode: a thread that logs each chunk, then the follower.

The first makes a chunk durable and does nothing else, so making files can cost no message. With
``mcap`` alone there is nothing to make, and chunks go straight into the bag.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from skelarm_recording.errors import WriteError
from skelarm_recording.formats.log.entry import Entry
from skelarm_recording.formats.log.log_writer import LogWriter, Place
from skelarm_recording.recorder.encoding import ChunkEncoder
from skelarm_recording.recorder.extra_images import ExtraImages
from skelarm_recording.recorder.follower import Follower
from skelarm_recording.recorder.overload import fitted
from skelarm_recording.recorder.worker import Worker
from skelarm_recording.sampling.chunk import Chunk
from skelarm_recording.writing.beginning import Setup
from skelarm_recording.writing.episode import Episode
from skelarm_recording.writing.recovery import salvage, what_was_kept
from skelarm_recording.writing.settings import GB
from skelarm_recording.writing.write_queue import write_error


class MessageQueue:
    """Takes an episode's chunks without ever blocking. What does not fit is dropped, and counted.

    Attributes
    ----------
    dropped
        How many messages have not fitted.
    """

    def __init__(self, episode: Episode, setup: Setup, encoder: ChunkEncoder) -> None:
        self.episode = episode
        self.dropped = 0
        self._encoder = encoder
        self._extra_images = ExtraImages(episode.timeline, setup.settings)
        self._is_bag_alone = setup.settings.is_bag_alone
        self._capacity = setup.settings.queue_size * GB
        folder = episode.part.writer.folder
        try:
            self._log = LogWriter(folder, setup.to_dict())
        except OSError as error:
            episode.files.discard()
            raise write_error(folder, error) from error
        self.follower = Follower(episode, self._log)
        self._logger = Worker('log', folder, self._sync_and_pass_on)
        self._log_error: WriteError | None = None
        self._is_backlog = False
        #: What is logged and not yet synced. An entry that is not in the log has no place.
        self._unsynced: list[tuple[Entry, Place | None]] = []

    @property
    def error(self) -> WriteError | None:
        """Why writing has failed, if it has."""
        return self._log_error or self._logger.error or self.follower.worker.error

    @property
    def held(self) -> int:
        """The bytes of messages in memory."""
        return self._logger.held + self.follower.held

    @property
    def lag(self) -> float:
        """Seconds since the oldest chunk came that the episode is not done with."""
        return max(self._logger.lag, self.follower.worker.lag)

    @property
    def stalled_for(self) -> float:
        """Seconds for which a write has been under way with no progress."""
        writers = (writer.queue.stalled_for for writer in list(self.episode.files.writers))
        return max([self._logger.busy_for, *writers])

    def put(self, chunk: Chunk) -> None:
        """Queue a chunk."""
        self._is_backlog = chunk.is_backlog
        follower = self.follower
        first = follower.worker if self._is_bag_alone else self._logger
        held = first.held + follower.unplaced_bytes
        chunk, dropped = fitted(chunk, held, self._capacity, spillable=self.held - held)
        self.dropped += dropped
        chunk = self._extra_images.stripped(chunk)
        if self._is_bag_alone:
            follower.put_unlogged(chunk)
        else:
            self._logger.submit(
                functools.partial(self._write, self._encoder.start(chunk)), chunk.size
            )

    def _write(self, encoded: Callable[[], Chunk]) -> None:
        entry = Entry(encoded())
        place = None
        with self._noting_log_error():
            if not self._log_error and not entry.chunk.is_only_clock:
                place = self._log.write(entry)
        self._unsynced.append((entry, place))

    def _sync_and_pass_on(self) -> None:
        log = self._log
        with self._noting_log_error():
            if not self._log_error and not self._is_bag_alone:
                log.sync()
                if log.is_segment_full or log.is_segment_old:
                    log.end_segment()
        for entry, place in self._unsynced:
            is_logged = place is not None and not self._log_error
            position = entry.position if is_logged else None
            self.follower.put(entry.chunk, position, place if is_logged else None)
        self._unsynced.clear()

    @contextlib.contextmanager
    def _noting_log_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The episode may still be able to take what is in memory.
            self._log_error = write_error(self._log.folder, error)

    def flushed(self) -> Callable[[], None]:
        """Return what waits, on any thread, until all that was queued so far is durable."""
        if self._is_bag_alone:
            return self.follower.worker.flushed(may_hang=False)
        logged = self._logger.flushed()

        def wait() -> None:
            logged()
            if self.error:
                raise self.error

        return wait

    def wait(self) -> None:
        """Block until the files have all that was queued and is due. WriteError if they cannot."""
        self._then_follow(functools.partial(self.follower.catch_up, self._is_backlog))
        self._join()
        if self.error:
            raise self.error

    def _then_follow(self, work: Callable[[], object]) -> None:
        """Have the follower do something after all of the chunks so far."""

        def pass_on() -> None:
            self._sync_and_pass_on()
            self.follower.worker.submit(work)

        self._logger.submit(pass_on)

    def _join(self) -> None:
        self._logger.flushed()()
        with contextlib.suppress(WriteError):
            self.follower.worker.flushed(may_hang=False)()

    def stop(self, because: str, complete: bool) -> None:
        """Have the episode saved once it has had all that was queued. `saved` waits for that."""
        if not self._is_bag_alone:  # The thread that writes it is done with it.
            self._logger.submit(self._close_log)
        self._then_follow(lambda: self.episode.stop(because, complete and not self.error))

    def _close_log(self) -> None:
        self._sync_and_pass_on()
        self._log.close()

    def saved(self) -> list[Path]:
        """Return the files of all parts once they are saved. WriteError if writing had failed."""
        self._end()
        files = self.episode.files
        if self.follower.worker.error:
            with contextlib.suppress(WriteError):
                files.wait()
            salvaged = salvage(files.writers, str(self.error))
            kept = [path for paths, _ in files.saved for path in paths] + salvaged
            files.saved.append((salvaged, self.follower.health))
        else:
            kept = files.wait()
        if self.error:
            raise WriteError(what_was_kept(self.error, kept))
        return kept

    def discard(self) -> None:
        """Delete the episode."""
        self.follower.worker.cancel()
        self._then_follow(tuple)
        self._end()
        self.episode.files.discard()

    def _end(self) -> None:
        self._join()
        self._logger.stop()
        self.follower.worker.stop()
        self._log.close()
