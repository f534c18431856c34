"""The black box: the last seconds of every topic, and the snapshots that are taken of it.

The caller's thread only keeps accounts. One thread writes the ring, another saves snapshots, and a
third copies segments for them where they cannot be linked.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from skelarm_recording.errors import WriteError
from skelarm_recording.formats import naming, unfinished
from skelarm_recording.formats.log.entry import Entry
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recorder.black_box.pending_snapshot import PendingSnapshot
from skelarm_recording.recorder.black_box.ring import Ring
from skelarm_recording.recorder.black_box.ring_clock import ElapsedClock, SegmentPlan
from skelarm_recording.recorder.pipeline.encoding import DrainEncoder
from skelarm_recording.recorder.pipeline.overload import shed_overload
from skelarm_recording.recorder.pipeline.worker import Worker
from skelarm_recording.recording.causes import SHUTDOWN, Cause, with_cause
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.writing.parts.write_queue import write_error
from skelarm_recording.writing.settings import GB
from skelarm_recording.writing.snapshot_window import Window
from skelarm_recording.writing.snapshots import Saved, SnapshotMaker, write_window

#: An open snapshot is saved once the clock has stood still for this many seconds.
STANDSTILL_S = 5.0


class BlackBox:
    """Keeps ``black_box`` seconds, and saves the window around each trigger.

    Parameters
    ----------
    initial_state
        Gives the latched messages and the events that hold now.

    Attributes
    ----------
    dropped
        How many messages have not fitted in memory on their way to the disk.
    is_empty
        Whether no message has come yet.
    """

    def __init__(
        self,
        folder: Path,
        maker: SnapshotMaker,
        encoder: DrainEncoder,
        initial_state: Callable[[], Drain],
    ) -> None:
        self.dropped = 0
        self.is_empty = True
        self._maker = maker
        self._encoder = encoder
        self._initial_state = initial_state
        settings = maker.setup.settings
        self._settings = settings
        try:
            self.ring = Ring(folder, maker.setup)
        except WriteError:
            raise
        except OSError as error:
            raise write_error(folder, error) from error
        self._length_ns = round(settings.black_box * NS_PER_S)
        self._clock = ElapsedClock(settings.limits.max_jump_ns)
        self._plan = SegmentPlan(self._length_ns, self.ring.max_bytes)
        self._given_bytes = 0
        #: The elapsed time of the last message, and the end of the last window.
        self._last_message_ns = -1
        self._covered_ns = -1
        self._pending: list[PendingSnapshot] = []
        self._saving_error: WriteError | None = None
        self._has_lost_trigger = False
        #: Only the ring's thread uses this: the snapshots whose windows are still open.
        self._collecting: list[PendingSnapshot] = []
        self._writer = Worker('ring', folder, self.ring.log.sync)
        self._saver = ThreadPoolExecutor(1, 'snapshot')
        self._copier = Worker('copier', folder.parent)

    @property
    def error(self) -> WriteError | None:
        """Why writing or saving has failed, if it has."""
        return self._writer.error or self._copier.error or self._saving_error

    @property
    def elapsed_ns(self) -> int:
        """The time for which it has run, without the jumps of the clock."""
        return self._clock.elapsed_ns

    @property
    def stalled_for(self) -> float:
        """Seconds for which the oldest write has waited."""
        return max(self._writer.lag, self._writer.busy_for)

    @property
    def pending_files(self) -> list[Path]:
        """The files of the snapshots that are not saved yet."""
        paths: list[Path] = []
        for pending in self._pending:
            paths += naming.outputs_of(pending.prefix, self._settings.formats).values()
        return paths

    def flushed(self) -> Callable[[], None]:
        """Return what waits, on any thread, until all that was added so far is durable."""
        written = self._writer.flushed()

        def wait() -> None:
            written()
            self._copier.wait_until_idle(has_timeout=False)

        return wait

    def add(self, drain: Drain) -> None:
        """Keep a drain."""
        clock = self._clock
        # What comes before the clock's first reading waits for it in memory, when it is saved.
        held_bytes = self._writer.held
        if clock.now_ns is None:
            held_bytes += self._given_bytes
        drain, dropped = shed_overload(drain, held_bytes, self._settings.queue_size * GB)
        self.dropped += dropped
        if clock.now_ns is None and drain.clock.size:
            clock.advance(Drain(clock=drain.clock[:, :1]))
        elif clock.now_ns is None and not drain.batches:  # The initial state has its events.
            return
        # A trigger is found up to a drain after its time, and its snapshot reaches back from that.
        needed_ns = clock.elapsed_ns - self._length_ns - NS_PER_S
        if self._plan.is_due(clock.elapsed_ns):
            opening = Entry(self._initial_state(), clock.elapsed_ns, clock.now_ns, is_opening=True)
            self._encoder.restart_streams()  # Each segment can then be decoded by itself.
            self._plan.begin(clock.elapsed_ns, opening.drain)
            self._writer.submit(functools.partial(self.ring.write, opening))
        has_moved = clock.advance(drain)
        if not has_moved and drain.is_only_clock:
            return
        if drain.batches:
            self.is_empty = False
            self._last_message_ns = max(clock.elapsed_ns, self._covered_ns + 1)
        self._plan.add(drain)
        self._given_bytes += drain.size
        encoded = self._encoder.start(drain)
        # The clock goes on before the ring's thread comes to this drain.
        elapsed_ns = clock.elapsed_ns
        now_ns = clock.now_ns

        def write() -> None:
            self.ring.write(Entry(encoded(), elapsed_ns, now_ns))
            self._collect_segments()
            self.ring.trim(needed_ns)

        self._writer.submit(write, drain.size)

    def _collect_segments(self) -> None:
        for pending in self._collecting:
            pending.collect(self.ring.files_from(pending.window.start_ns), self._copier)

    def trigger(self, time_ns: int, because: str, cause: Cause, output: str) -> Path:
        """Have the window around a recent time saved, and return the prefix of its files.

        It extends a snapshot that it overlaps, unless that one is being saved already.
        WriteError if not even its folder can be made.

        Parameters
        ----------
        time_ns
            When it happened, on the recorder's clock.
        because
            The sentence that a new snapshot stores as its reason.
        cause
            What triggered it, in the form by which ``keep_size`` ranks snapshots.
        output
            The parameter ``output``, which names a new snapshot.
        """
        age_ns = max((self._clock.now_ns or 0) - time_ns, 0)
        at_ns = self._clock.elapsed_ns - age_ns
        end_ns = at_ns + round(self._settings.snapshot_after * NS_PER_S)
        last = self._pending[-1] if self._pending else None
        if last and not last.saving and at_ns - self._length_ns <= last.window.end_ns:
            causes = with_cause(last.window.causes, cause)
            last.window = dataclasses.replace(last.window, causes=causes)
            self._change_window(last, max(last.window.end_ns, end_ns))
        else:
            window = Window(at_ns - self._length_ns, end_ns, because, causes=[cause])
            last = self._open(output, window)
        return last.prefix

    def _open(self, output: str, window: Window) -> PendingSnapshot:
        window.ring = self.ring.folder.name
        try:
            pending = PendingSnapshot(output, self.ring.folder, window, self._given_bytes)
        except OSError as error:
            self._has_lost_trigger = True
            self._saving_error = write_error(self.ring.folder.parent, error)
            raise self._saving_error from error
        self._pending.append(pending)
        self._change_window(pending, window.end_ns)

        def begin_collecting() -> None:
            self._collecting.append(pending)
            self._collect_segments()

        self._writer.submit(begin_collecting)
        return pending

    def _change_window(self, pending: PendingSnapshot, end_ns: int, and_then: str = '') -> None:
        reasons = [reason for reason in (pending.window.because, and_then) if reason]
        because = ', and then '.join(reasons)
        pending.window = dataclasses.replace(pending.window, end_ns=end_ns, because=because)
        self._writer.submit(functools.partial(write_window, pending.folder, pending.window))

    def poll(self) -> list[Saved]:
        """Begin to save the next snapshot that is over. Return those saved since last time."""
        saved = []
        while self._pending and not self.error:
            first = self._pending[0]
            if first.saving is None and self._end_window_if_due(first):
                self._begin_saving(first)
            if first.saving is None or not first.saving.done():
                break
            try:
                saved.append(first.saving.result())
            except Exception as error:  # Its folder stays, for `recover`.
                self._saving_error = write_error(first.folder, error)
            else:
                self._pending.pop(0)
        return saved

    def _end_window_if_due(self, pending: PendingSnapshot) -> bool:
        window = pending.window
        elapsed_ns = self._clock.elapsed_ns
        if window.end_ns <= elapsed_ns:
            return True
        if time.monotonic() - self._clock.moved_at > STANDSTILL_S:
            self._change_window(pending, elapsed_ns, 'the clock stood still')
        elif self._given_bytes - pending.ring_bytes > self.ring.max_bytes / 4:
            # Triggers that go on and on would otherwise fill the disk with one snapshot.
            rest = dataclasses.replace(window, start_ns=elapsed_ns - NS_PER_S)
            with contextlib.suppress(WriteError):  # It is in `error`.
                self._open(pending.output, rest)
            self._change_window(pending, elapsed_ns, 'the next file went on with it')
        else:
            return False
        return True

    def _begin_saving(self, pending: PendingSnapshot) -> None:
        def end_collecting() -> None:
            self.ring.log.end_segment()
            self._collect_segments()
            self._collecting.remove(pending)

        self._covered_ns = max(pending.window.end_ns, -1)
        if pending.window.end_ns >= self._clock.elapsed_ns:
            self._covered_ns = max(self._covered_ns, self._last_message_ns)
        self._plan.end()
        self._writer.submit(end_collecting)
        pending.saving = self._saver.submit(self._save, pending, self.flushed())

    def _save(self, pending: PendingSnapshot, flushed: Callable[[], None]) -> Saved:
        try:
            flushed()
            return self._maker.save(pending.folder, pending.window)
        finally:
            if not self._writer.error:  # Or the copier may still be at work on it.
                pending.release()

    def wait(self) -> list[Saved]:
        """Block until every snapshot whose window is over has been saved, and return those."""
        saved = self.poll()
        while self._pending and not self.error:
            saving = self._pending[0].saving
            if saving is None:
                break
            saving.exception()  # This waits for it, and `poll` deals with the outcome.
            saved += self.poll()
        return saved

    def close(self, because: str, output: str, keep: bool = False) -> list[Saved]:
        """Save the open snapshots and the last seconds, and delete the ring.

        Parameters
        ----------
        because
            Why the recorder is closing, which those snapshots store.
        output
            The parameter ``output``, which names the snapshot of the last seconds.
        keep
            Leave the ring for `recover`, as is also done after a failure.
        """
        elapsed_ns = self._clock.elapsed_ns
        has_open_window = any(
            pending.window.end_ns >= elapsed_ns for pending in self._pending if not pending.saving
        )
        has_unsaved_messages = self._last_message_ns > self._covered_ns
        if has_unsaved_messages and not (has_open_window or keep or self.error):
            cause = Cause(kind=SHUTDOWN, source='', text=because)
            window = Window(elapsed_ns - self._length_ns, elapsed_ns, because, causes=[cause])
            with contextlib.suppress(WriteError):  # It is in `error`.
                self._open(output, window)
        saved = self._save_open_snapshots(because)
        if not (keep or self.error):
            self._writer.submit(self.ring.remove)
        self._stop_threads()
        self._release()
        return saved

    def give_up(self, because: str) -> list[Saved]:
        """Close it for lack of room. The ring is left only for the snapshots that need it."""
        saved = self._save_open_snapshots(because)
        self._stop_threads()
        # An incident that has no window on disk is saved as the ring's last seconds.
        has_windows = all(
            (pending.folder / unfinished.WINDOW).exists() for pending in self._pending
        )
        if has_windows and not self._has_lost_trigger:
            with contextlib.suppress(OSError):
                if self._pending:
                    (self.ring.folder / unfinished.GIVEN_UP).touch()
                else:
                    self.ring.remove()
        self._release()
        return saved

    def _save_open_snapshots(self, because: str) -> list[Saved]:
        for pending in self._pending:
            if pending.window.end_ns > self._clock.elapsed_ns:
                self._change_window(pending, self._clock.elapsed_ns, because)
        return self.wait()

    def _stop_threads(self) -> None:
        for worker in (self._writer, self._copier):
            with contextlib.suppress(WriteError):  # It is in `error`.
                worker.wait_until_idle()
            worker.stop()
        self._saver.shutdown()

    def _release(self) -> None:
        for pending in self._pending:
            pending.release()
        self.ring.release()
