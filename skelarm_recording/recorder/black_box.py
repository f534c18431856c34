"""The black box: the last seconds of every topic, on disk, and the snapshots that are taken of it.

The caller's thread only keeps accounts. One thread writes the ring, and another saves snapshots.
"""

from __future__ import annotations

import dataclasses
import functools
import os
import shutil
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from concurrent.futures import TimeoutError as FutureTimeoutError
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import WriteError
from skelarm_recording.formats import naming, ring
from skelarm_recording.formats.lac.journal import lock_folder
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recorder.message_queue import fitted
from skelarm_recording.sampling.chunk import Chunk
from skelarm_recording.sampling.clock_segments import is_jump
from skelarm_recording.writing.settings import GB
from skelarm_recording.writing.snapshots import Snapshot, SnapshotMaker, hold_name, move_out
from skelarm_recording.writing.write_queue import WRITE_TIMEOUT_S, write_error

#: A segment covers this share of the ring's time or size, but is larger than its first record.
_SEGMENT_SHARE, _FIRST_RECORD_SHARE = 1 / 16, 1 / 4
#: An open snapshot is saved once the clock has stood still for this many seconds.
STANDSTILL_S = 5.0

#: The files of a snapshot, and the health report of each of its parts.
Saved = tuple[list[Path], list[dict[str, Any]]]


@dataclass
class _Segment:
    number: int
    start_ns: int
    first_bytes: int
    other_bytes: int = 0
    image_bytes: int = 0

    @property
    def size(self) -> int:
        return self.first_bytes + self.other_bytes + self.image_bytes


@dataclass
class _Pending:
    """A snapshot that is not saved yet. `written` is what the ring had taken when it began."""

    snapshot: Snapshot
    output: str
    holder: Path
    lock: int | None
    record: Path
    written: int
    saving: Future[Saved] | None = None


class BlackBox:
    """Keeps ``black_box`` seconds, in at most ``max_size``. Past that, images go first.

    Attributes
    ----------
    error
        Why writing or saving has failed, if it has.
    dropped
        How many messages have not fitted in memory on their way to the disk.
    is_cramped
        Whether the size has been the limit, and not the time.
    """

    def __init__(self, maker: SnapshotMaker, state: Callable[[], Chunk]) -> None:
        """`state` gives the latched messages and the events that are in force."""
        self.maker, self._state = maker, state
        self.error: WriteError | None = None
        self.dropped, self.is_cramped = 0, False
        settings = maker.settings
        self._span_ns = round(settings.black_box * NS_PER_S)
        self._max_bytes = settings.max_size * GB or np.inf
        self._segments: deque[_Segment] = deque()
        self._pending: list[_Pending] = []
        self._now_ns: int | None = None
        self._elapsed_ns = self._written = self._snapshots = 0
        self._moved_at, self._free_bytes = time.monotonic(), np.inf
        #: For each write that is not done: when it was queued, its bytes, and its future.
        self._writes: deque[tuple[float, int, Future[None]]] = deque()
        self._ring = ring.RingWriter(maker.folder)
        try:
            maker.folder.mkdir(parents=True)
            self.lock = lock_folder(maker.folder)
            maker.describe()
        except OSError as error:
            raise write_error(maker.folder, error) from error
        self._writer, self._saver = (
            ThreadPoolExecutor(1, 'ring'),
            ThreadPoolExecutor(1, 'snapshot'),
        )

    @property
    def size(self) -> int:
        """About how many bytes the ring holds."""
        return sum(segment.size for segment in self._segments)

    @property
    def is_empty(self) -> bool:
        """Whether no message has come yet."""
        return not any(segment.other_bytes or segment.image_bytes for segment in self._segments)

    @property
    def stalled_for(self) -> float:
        """Seconds for which the oldest write has waited."""
        self._collect_writes()
        return time.monotonic() - self._writes[0][0] if self._writes else 0.0

    @property
    def pending_files(self) -> list[Path]:
        """The files of the snapshots that are not saved yet."""
        prefixes = (naming.split_ending(pending.holder)[0] for pending in self._pending)
        formats = self.maker.settings.formats
        return [path for p in prefixes for path in naming.outputs_of(p, formats).values()]

    def add(self, chunk: Chunk) -> None:
        """Keep a chunk. Before the first reading of the clock there is nothing to keep."""
        if self._now_ns is None and not chunk.clock.size:
            return
        readings = chunk.clock[1]
        before_ns = int(readings[0]) if self._now_ns is None else self._now_ns
        if self._is_segment_due():
            self._begin_segment(before_ns)
        steps = np.diff(readings, prepend=before_ns)
        if steps.any():
            jumps = is_jump(steps, self.maker.settings.max_clock_jump * NS_PER_S)
            self._elapsed_ns += int(steps[~jumps].sum())
            self._moved_at = time.monotonic()
        self._now_ns = before_ns if chunk.now_ns is None else chunk.now_ns
        if chunk.batches or chunk.events or steps.any():
            self._collect_writes()
            held = sum(size for _, size, _ in self._writes)
            chunk, dropped = fitted(chunk, held, self.maker.settings.queue_size * GB)
            self.dropped += dropped
            self._append(chunk)
            self._trim()

    def _is_segment_due(self) -> bool:
        if not self._segments:
            return True
        last = self._segments[-1]
        is_long = self._elapsed_ns - last.start_ns >= self._span_ns * _SEGMENT_SHARE
        is_large = last.size >= self._max_bytes * _SEGMENT_SHARE
        return (is_long or is_large) and last.first_bytes <= last.size * _FIRST_RECORD_SHARE

    def _begin_segment(self, now_ns: int) -> None:
        number, first = self._segments[-1].number + 1 if self._segments else 0, self._state()
        size = first.size + sum(len(event.get('values', '')) for event in first.events)
        self._segments.append(_Segment(number, self._elapsed_ns, size))
        self._in_writer(functools.partial(self._ring.begin, number))
        item = ring.RingChunk(first, self._elapsed_ns, now_ns, is_first=True)
        self._in_writer(functools.partial(self._ring.write, item))

    def _append(self, chunk: Chunk) -> None:
        image_bytes = sum(batch.size for batch in chunk.batches if batch.topic.is_bulky)
        self._segments[-1].image_bytes += image_bytes
        self._segments[-1].other_bytes += chunk.size - image_bytes + 100 * len(chunk.losses)
        self._written += chunk.size
        # Another thread may be flagging the same messages for an episode.
        copies = [batch.take(range(len(batch))) for batch in chunk.batches]
        item = ring.RingChunk(
            dataclasses.replace(chunk, batches=copies), self._elapsed_ns, self._now_ns or 0
        )

        def write() -> None:
            self._ring.write(item)
            self._ring.sync()
            self._free_bytes = shutil.disk_usage(self.maker.folder).free

        self._in_writer(write, chunk.size)

    def _trim(self) -> None:
        segments = self._segments
        starts = (pending.snapshot.start_ns for pending in self._pending)
        # A trigger is found up to a chunk after its time, and its snapshot reaches back from that.
        needed_ns = min([self._elapsed_ns - self._span_ns - NS_PER_S, *starts])
        while len(segments) > 1 and segments[1].start_ns < needed_ns:
            self._delete(segments[0], images_only=False)
        room = self._free_bytes - self.maker.settings.min_free_space * GB
        self._free_bytes = np.inf
        for segment in list(segments)[:-1]:
            if segment.image_bytes and (self.size > self._max_bytes or room < 0):
                self.is_cramped, room = True, room + segment.image_bytes
                self._delete(segment, images_only=True)
        while len(segments) > 1 and self.size > self._max_bytes:
            self.is_cramped = True
            self._delete(segments[0], images_only=False)
        if room + segments[-1].image_bytes < 0:
            self.error = self.error or WriteError(
                f'the disk of {self.maker.folder.parent} has less than min_free_space: '
                'make room, and run recover on that folder'
            )

    def _delete(self, segment: _Segment, images_only: bool) -> None:
        segment.image_bytes = 0
        if not images_only:
            self._segments.remove(segment)
        folder = self.maker.folder
        self._in_writer(lambda: ring.delete_segment(folder, segment.number, images_only))

    def _in_writer(self, work: Callable[[], None], size: int = 0) -> None:
        def run() -> None:
            try:
                if not self.error:
                    work()
            except Exception as error:  # Whatever fails on this thread must reach the user.
                self.error = write_error(self.maker.folder, error)

        self._writes.append((time.monotonic(), size, self._writer.submit(run)))

    def _collect_writes(self) -> None:
        while self._writes and self._writes[0][2].done():
            self._writes.popleft()

    def flushed(self) -> Callable[[], None]:
        """Return what waits, on any thread, until all that was added so far is durable."""
        last = self._writer.submit(int)

        def wait() -> None:
            try:
                last.result(WRITE_TIMEOUT_S)
            except FutureTimeoutError:
                text = f'writing to {self.maker.folder} has hung for {WRITE_TIMEOUT_S:g} s'
                self.error = self.error or WriteError(text)
            if self.error:
                raise self.error

        return wait

    def trigger(self, time_ns: int, because: str, output: str) -> Path:
        """Have the span around a recent time saved, and return the prefix of its files.

        It extends a snapshot that it overlaps, unless that one is being saved already.
        """
        at_ns = self._elapsed_ns - max((self._now_ns or 0) - time_ns, 0)
        end_ns = at_ns + round(self.maker.settings.snapshot_after * NS_PER_S)
        last = self._pending[-1] if self._pending else None
        if last and not last.saving and at_ns - self._span_ns <= last.snapshot.end_ns:
            last.snapshot.end_ns = max(last.snapshot.end_ns, end_ns)
            self._write_record(last)
        else:
            last = self._open(output, at_ns - self._span_ns, end_ns, because)
        return naming.split_ending(last.holder)[0]

    def _open(self, output: str, start_ns: int, end_ns: int, because: str) -> _Pending:
        prefix = naming.prefix_for(output)
        try:
            holder = hold_name(prefix, self.maker.folder)
        except OSError:  # Its folder is gone, as a stick may be. The ring's may still be there.
            holder = hold_name(self.maker.folder.with_name(prefix.name), self.maker.folder)
        self._snapshots += 1
        snapshot = Snapshot(naming.split_ending(holder)[0].name, start_ns, end_ns, because)
        record = ring.pending_path(self.maker.folder, self._snapshots)
        self._pending.append(
            _Pending(snapshot, output, holder, lock_folder(holder), record, self._written)
        )
        self._write_record(self._pending[-1])
        return self._pending[-1]

    def _write_record(self, pending: _Pending) -> None:
        stored = dict(vars(pending.snapshot))
        self._in_writer(lambda: ring.write_json(pending.record, stored))

    def poll(self) -> list[Saved]:
        """Begin to save the next snapshot that is over. Return those saved since last time."""
        saved = []
        while self._pending and not self.error:
            first = self._pending[0]
            if first.saving is None:
                self._begin_saving_if_due(first)
            if first.saving is None or not first.saving.done():
                break
            try:
                saved.append(first.saving.result())
            except Exception as error:  # The ring keeps the snapshot, for `recover`.
                self.error = write_error(first.holder, error)
            else:
                self._pending.pop(0)
        return saved

    def _begin_saving_if_due(self, pending: _Pending) -> None:
        snapshot = pending.snapshot
        if snapshot.end_ns > self._elapsed_ns:
            if time.monotonic() - self._moved_at > STANDSTILL_S:
                self._cut_short(pending, 'the clock stood still')
            elif self._written - pending.written > self._max_bytes / 4:
                # Triggers that go on and on would otherwise outgrow the ring.
                start_ns = self._elapsed_ns - NS_PER_S
                self._open(pending.output, start_ns, snapshot.end_ns, snapshot.because)
                self._cut_short(pending, 'the next file went on with it')
            else:
                return
        pending.saving = self._saver.submit(self._save, pending, self.flushed())

    def _cut_short(self, pending: _Pending, because: str) -> None:
        pending.snapshot.end_ns = self._elapsed_ns
        pending.snapshot.because += f', and then {because}'
        self._write_record(pending)

    def _save(self, pending: _Pending, flushed: Callable[[], None]) -> Saved:
        try:
            flushed()
            self.maker.damage.clear()
            reports = self.maker.make(pending.snapshot, pending.holder)
            pending.record.unlink()
            return move_out(pending.holder), reports
        finally:
            _release(pending)

    def wait(self) -> list[Saved]:
        """Block until every snapshot whose span is over has been saved, and return those."""
        saved = self.poll()
        while self._pending and (saving := self._pending[0].saving) and not self.error:
            saving.exception()
            saved += self.poll()
        return saved

    def close(self, because: str, keep: bool = False) -> list[Saved]:
        """Save the open snapshots, and delete the ring unless told not to or it has failed."""
        for pending in self._pending:
            if pending.snapshot.end_ns > self._elapsed_ns:
                self._cut_short(pending, because)
        saved = self.wait()
        try:
            self.flushed()()
            self._ring.close()
            if not keep:
                ring.remove_ring(self.maker.folder)
        except OSError as error:
            self.error = write_error(self.maker.folder, error)
        for executor in (self._writer, self._saver):
            executor.shutdown(wait=False)
        for holder in (*self._pending, self):
            _release(holder)
        return saved


def _release(holder: Any) -> None:
    lock, holder.lock = holder.lock, None
    if lock is not None:
        os.close(lock)
