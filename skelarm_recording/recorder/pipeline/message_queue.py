"""The way from the subscriptions to a run: a thread that logs each drain, then the follower.

The first makes a drain durable and does nothing else, so making files can cost no message. With
``mcap`` alone there is nothing to make, and drains go straight into the bag.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from skelarm_recording.errors import WriteError
from skelarm_recording.formats.log.entry import Entry
from skelarm_recording.formats.log.log_writer import LogWriter, Place
from skelarm_recording.recorder.pipeline.encoding import DrainEncoder
from skelarm_recording.recorder.pipeline.extra_images import ExtraImages
from skelarm_recording.recorder.pipeline.follower import Follower
from skelarm_recording.recorder.pipeline.overload import shed_overload
from skelarm_recording.recorder.pipeline.worker import Worker
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.writing.parts.part_files import SavedPart
from skelarm_recording.writing.parts.write_queue import write_error
from skelarm_recording.writing.recovery.recover import salvage, what_was_kept
from skelarm_recording.writing.run_setup import Setup
from skelarm_recording.writing.run_writer import RunWriter
from skelarm_recording.writing.settings import GB


class MessageQueue:
    """Takes a run's drains without ever blocking. What does not fit is dropped, and counted.

    Attributes
    ----------
    dropped
        How many messages have not fitted.
    """

    def __init__(self, run_writer: RunWriter, setup: Setup, encoder: DrainEncoder) -> None:
        self.run_writer = run_writer
        self.dropped = 0
        self._encoder = encoder
        self._extra_images = ExtraImages(run_writer.timeline, setup.settings)
        self._is_bag_alone = setup.settings.is_bag_alone
        self._capacity_bytes = setup.settings.queue_size * GB
        folder = run_writer.part.writer.folder
        try:
            self._log = LogWriter(folder, setup.to_dict())
        except OSError as error:
            run_writer.files.discard()
            raise write_error(folder, error) from error
        self.follower = Follower(run_writer, self._log)
        self._log_worker = Worker('log', folder, self._sync_and_pass_on)
        self._log_error: WriteError | None = None
        self._is_backlog = False
        #: What is logged and not yet synced. An entry that is not in the log has no place.
        self._unsynced: list[tuple[Entry, Place | None]] = []

    @property
    def error(self) -> WriteError | None:
        """Why writing has failed, if it has."""
        return self._log_error or self._log_worker.error or self.follower.worker.error

    @property
    def held(self) -> int:
        """The bytes of messages in memory."""
        return self._log_worker.held + self.follower.held

    @property
    def lag(self) -> float:
        """Seconds since the oldest drain came that the run is not done with."""
        return max(self._log_worker.lag, self.follower.worker.lag)

    @property
    def stalled_for(self) -> float:
        """Seconds for which a write has been under way with no progress."""
        writers = (writer.queue.stalled_for for writer in list(self.run_writer.files.writers))
        return max([self._log_worker.busy_for, *writers])

    def put(self, drain: Drain) -> None:
        """Queue a drain."""
        self._is_backlog = drain.is_backlog
        follower = self.follower
        first_worker = follower.worker if self._is_bag_alone else self._log_worker
        held_bytes = first_worker.held + follower.unplaced_bytes
        drain, dropped = shed_overload(
            drain, held_bytes, self._capacity_bytes, spillable_bytes=self.held - held_bytes
        )
        self.dropped += dropped
        drain = self._extra_images.stripped(drain)
        if self._is_bag_alone:
            follower.put_unlogged(drain)
        else:
            self._log_worker.submit(
                functools.partial(self._write, self._encoder.start(drain)), drain.size
            )

    def _write(self, encoded: Callable[[], Drain]) -> None:
        entry = Entry(encoded())
        place = None
        with self._noting_log_error():
            if not self._log_error and not entry.drain.is_only_clock:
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
            if place is None or self._log_error:
                self.follower.put(entry.drain, position=None, place=None)
            else:
                self.follower.put(entry.drain, entry.position, place)
        self._unsynced.clear()

    @contextlib.contextmanager
    def _noting_log_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The run may still be able to take what is in memory.
            self._log_error = write_error(self._log.folder, error)

    def flushed(self) -> Callable[[], None]:
        """Return what waits, on any thread, until all that was queued so far is durable."""
        if self._is_bag_alone:
            return self.follower.worker.flushed(has_timeout=False)
        logged = self._log_worker.flushed()

        def wait() -> None:
            logged()
            if self.error:
                raise self.error

        return wait

    def wait(self) -> None:
        """Block until the files have all that was queued and is due. WriteError if they cannot."""
        self._submit_to_follower(functools.partial(self.follower.catch_up, self._is_backlog))
        self._wait_for_threads()
        if self.error:
            raise self.error

    def _submit_to_follower(self, work: Callable[[], object]) -> None:
        """Have the follower do something after all of the drains so far."""

        def pass_on() -> None:
            self._sync_and_pass_on()
            self.follower.worker.submit(work)

        self._log_worker.submit(pass_on)

    def _wait_for_threads(self) -> None:
        self._log_worker.wait_until_idle()
        with contextlib.suppress(WriteError):
            self.follower.worker.wait_until_idle(has_timeout=False)

    def stop(self, because: str, complete: bool) -> None:
        """Have the run saved once it has had all that was queued. `saved` waits for that."""
        if not self._is_bag_alone:  # The thread that writes it is done with it.
            self._log_worker.submit(self._close_log)
        self._submit_to_follower(
            lambda: self.run_writer.stop(because, complete and not self.error)
        )

    def _close_log(self) -> None:
        self._sync_and_pass_on()
        self._log.close()

    def saved(self) -> list[Path]:
        """Return the files of all parts once they are saved. WriteError if writing had failed."""
        self._stop_threads()
        files = self.run_writer.files
        if self.follower.worker.error:
            with contextlib.suppress(WriteError):
                files.wait()
            salvaged = salvage(files.writers, str(self.error))
            kept = [path for part in files.saved for path in part.paths] + salvaged
            files.saved.append(SavedPart(salvaged, self.follower.health))
        else:
            kept = files.wait()
        if self.error:
            raise WriteError(what_was_kept(self.error, kept))
        return kept

    def discard(self) -> None:
        """Delete the run."""
        self.follower.worker.cancel()
        self._submit_to_follower(lambda: None)
        self._stop_threads()
        self.run_writer.files.discard()

    def _stop_threads(self) -> None:
        self._wait_for_threads()
        self._log_worker.stop()
        self.follower.worker.stop()
        self._log.close()
