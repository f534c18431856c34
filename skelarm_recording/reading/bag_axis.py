"""The start and the frames that importing a bag would give, found from few of its messages."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from skelarm_recording.formats.bag.clocks import Span
from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.stamps import FOREIGN_NS, times_of_starts
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import JOINT_STATE
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.model.selection import matches
from skelarm_recording.sampling.frame_times import FrameTimes
from skelarm_recording.sampling.latched import STATIC_TOPICS, mark_descriptions
from skelarm_recording.sampling.sampler import Sampler
from skelarm_recording.sampling.stamps import MAX_WALL_LEAD_NS, set_times
from skelarm_recording.writing.settings import RecorderSettings

#: Messages are read from this many chunks at once.
_CHUNKS_AT_ONCE = 16
#: The earliest stamp of a topic is taken to be among this many of its first messages.
_FIRST_MESSAGES = 100


class BagAxis:
    """The messages of a span, in order of arrival, and their places in time.

    Attributes
    ----------
    rows
        For each topic that has messages, their places in `entries`.
    joints
        The topics whose messages make the frames. With none, frames are at `rate`.
    """

    def __init__(
        self, span: Span, settings: RecorderSettings, uses_stamps: bool, first_arrival: int
    ) -> None:
        self.bag, self.settings, self.first_arrival = span.bag, settings, first_arrival
        self.uses_stamps = uses_stamps
        self.entries = span.entries()
        self.received_ns = np.ascontiguousarray(self.entries['time'])
        numbers = np.ascontiguousarray(self.entries['topic'])
        rows = {name: np.flatnonzero(numbers == n) for n, name in enumerate(span.bag.names)}
        self.rows = {name: own for name, own in rows.items() if len(own)}
        self.topics = {name: span.bag.topics[name] for name in self.rows}
        self.joints = [
            name
            for name, topic in self.topics.items()
            if not settings.rate
            and matches(name, settings.joint_topics)
            and is_standard(topic, JOINT_STATE)
        ]
        self.rate = 0.0 if self.joints else settings.rate or RecorderSettings().rate
        self._window_ns = settings.sampling.window_ns
        self._static = {
            n for n, t in self.topics.items() if t.latched and matches(n, STATIC_TOPICS)
        }
        firsts = (own[0] for name, own in self.rows.items() if name not in self._static)
        self._opened_ns = int(self.received_ns[min(firsts, default=-1)]) if self.rows else 0

    def row_groups(self, name: str, chunks: int = 0) -> list[np.ndarray]:
        """Split a topic's rows into groups that each lie in `chunks` chunks of the bag."""
        rows = self.rows[name]
        chunks = chunks or (1 if self.topics[name].is_bulky else _CHUNKS_AT_ONCE)
        changes = np.flatnonzero(np.diff(self.entries['piece'][rows])) + 1
        return np.split(rows, changes[chunks - 1 :: chunks])

    def _read(self, name: str, rows: np.ndarray) -> Batch:
        payloads = self.bag.load(self.entries.take(rows))
        if not all(payloads):
            rows = rows[[data is not None for data in payloads]]
            payloads = [data for data in payloads if data is not None]
        arrivals = rows + self.first_arrival
        batch = Batch.received(self.topics[name], payloads, self.received_ns[rows], arrivals)  # type: ignore[arg-type]
        mark_descriptions(batch)
        return batch

    def _rows_until(self, name: str, end_ns: int) -> np.ndarray:
        rows = self.rows[name]
        return rows[: rows.searchsorted(self.received_ns.searchsorted(end_ns, 'right'))]

    def rows_between(self, name: str, start_ns: int, end_ns: int) -> np.ndarray:
        """Return the rows of a topic's messages received from `start_ns`, and before `end_ns`."""
        rows = self.rows[name]
        if name in self._static:
            times_ns = self.receive_times(name, self.received_ns[rows])
            first, end = times_ns.searchsorted([start_ns, end_ns])
        else:
            first, end = rows.searchsorted(self.received_ns.searchsorted([start_ns, end_ns]))
        return rows[first:end]

    @functools.cached_property
    def start_ns(self) -> int:
        """The time of frame 0."""
        firsts = (
            self.read_timed(name, self.rows[name][:_FIRST_MESSAGES]).time_ns
            for name in self.joints
        )
        times_ns = np.concatenate([self.early_frames[0], *firsts])
        return int(times_ns.min()) if len(times_ns) else self._origin_ns

    @functools.cached_property
    def _origin_ns(self) -> int:
        """When the sampler starts, which at a rate is frame 0."""
        sampler = Sampler(
            replace(self.settings.sampling, uses_stamps=self.uses_stamps), self.topics
        )
        for name in self.rows.keys() - self._static:
            rows = self._rows_until(name, self._opened_ns + self._window_ns)
            if len(batch := self._read(name, rows)):
                sampler.add(batch)
        sampler.start(self._opened_ns, is_forced=True)
        return sampler.state.start_ns or 0

    def receive_times(self, name: str, received_ns: np.ndarray) -> np.ndarray:
        """Return receive times, with those of the first static messages moved to the start."""
        is_early = (received_ns <= self._opened_ns + self._window_ns) & (name in self._static)
        return np.where(is_early, self._opened_ns, received_ns)

    def read_timed(self, name: str, rows: np.ndarray) -> Batch:
        """Return the undamaged messages, with their times but no frames."""
        batch = self._read(name, rows)
        if name in self._static:
            batch.receive_ns = self.receive_times(name, batch.receive_ns)
            batch.time_ns[batch.receive_ns == self._opened_ns] = self._origin_ns
        elif batch.topic.schema.stamped and self.uses_stamps and len(batch):
            set_times(batch, None if rows[0] == self.rows[name][0] else 0, FOREIGN_NS, 0)
        return batch

    def read_placed(self, name: str, rows: np.ndarray) -> Batch:
        """Return the undamaged messages, with their times and frames."""
        batch = self.read_timed(name, rows)
        if self.rate and len(batch):
            batch.frame = FrameTimes(self.start_ns, self.rate).firsts_from(batch.time_ns)
        elif len(batch):
            times_ns, own_frames = self._message_frames
            own = own_frames[batch.arrival - self.first_arrival]
            batch.frame = np.where(own >= 0, own, times_ns.searchsorted(batch.time_ns))
        return batch

    @functools.cached_property
    def early_frames(self) -> np.ndarray:
        """Shape (2, N): the time and row of each message that is a frame before the joints."""
        found = [np.empty((2, 0), np.int64)]
        if self.joints:
            first_ns = min(self.received_ns[self.rows[name][0]] for name in self.joints)
            for name in self.rows.keys() - self.joints:
                found += self._earlier_than(name, first_ns - self._window_ns)
        return np.hstack(found)

    def _earlier_than(self, name: str, end_ns: int) -> Iterator[np.ndarray]:
        """Yield the times and rows of a topic's messages, until they are past a time."""
        is_stamped = self.topics[name].schema.stamped
        rows = self._rows_until(name, end_ns + FOREIGN_NS if is_stamped else end_ns)
        first, count = 0, 1
        while first < len(rows):
            batch = self.read_timed(name, rows[first : first + count])
            is_early = batch.time_ns < end_ns
            is_opening = batch.has(MessageFlag.STATIC) & (batch.receive_ns == self._opened_ns)
            yield self._valid_times(batch.where(is_early & ~is_opening))
            if is_stamped and name not in self._static and not is_early[-1:].all():
                return
            first, count = first + count, min(4 * count, 16 if batch.topic.is_bulky else 4096)

    def _valid_times(self, batch: Batch) -> np.ndarray:
        """Shape (2, N): the time and row of each well-formed message."""
        pairs = np.vstack([batch.time_ns, batch.arrival - self.first_arrival])
        return np.delete(pairs, list(batch.columns.errors), axis=1)

    def _joint_times(self, name: str) -> np.ndarray:
        """Return the times and rows of valid joint messages. Most are judged by their size."""
        rows = self.rows[name]
        heads = self.bag.heads(self.entries.take(rows))
        _, firsts, kinds, counts = np.unique(
            heads['size'], return_index=True, return_inverse=True, return_counts=True
        )
        is_valid = np.isin(rows, self._valid_times(self._read(name, rows[firsts]))[1])
        is_valid = (is_valid[firsts] & (counts > len(rows) / 20))[kinds]
        doubtful = np.flatnonzero(~is_valid)
        for some in np.array_split(doubtful, len(doubtful) // 10_000 + 1):
            is_valid[some] = np.isin(
                rows[some], self._valid_times(self._read(name, rows[some]))[1]
            )
        batch = Batch.received(self.topics[name], [b''] * len(rows), self.received_ns[rows], rows)
        if self.uses_stamps:
            set_times(batch, None, FOREIGN_NS, 0, times_of_starts(heads['start'].tobytes()))
        return np.vstack([batch.time_ns, rows]).compress(is_valid, axis=1)

    @functools.cached_property
    def _message_frames(self) -> tuple[np.ndarray, np.ndarray]:
        """The time of each frame that a message makes; and each row's own frame, or -1."""
        times_ns, rows = np.hstack([self.early_frames, *map(self._joint_times, self.joints)])
        order = np.lexsort((rows, np.arange(len(rows)) >= self.early_frames.shape[1], times_ns))
        own_frames = np.full(len(self.entries), -1, np.int32)
        own_frames[rows[order]] = np.arange(len(rows))
        return times_ns[order], own_frames

    @functools.cached_property
    def _end_ns(self) -> int:
        """The time of the last frame."""
        lasts = (self.read_timed(name, self.rows[name][-1:]) for name in self.joints or self.rows)
        ends_ns = [time_ns for batch in lasts for time_ns in batch.time_ns.tolist()]
        now_ns = int(self.received_ns[-1])
        if self.joints:
            return max(ends_ns, default=now_ns)
        grid = FrameTimes(self.start_ns, self.rate)
        last_ns = max((end for end in ends_ns if end <= now_ns + MAX_WALL_LEAD_NS), default=now_ns)
        return grid.time_of(max(grid.first_from(last_ns), grid.first_from(now_ns + 1) - 1))

    def last_message_ns(self) -> int:
        """Return the time of the last joint message, or of any message that outlasts it."""
        end_ns = self._end_ns
        joints_ns = max(int(self.received_ns[self.rows[name][-1]]) for name in self.joints)
        # A chunk is not unpacked for a topic that ended before the joints, by either clock.
        ended_ns = min(end_ns, joints_ns)
        for name, rows in self.rows.items():
            if name not in self.joints and self.received_ns[rows[-1]] > ended_ns:
                end_ns = max([end_ns, *self.read_timed(name, rows[-1:]).time_ns.tolist()])
        return end_ns

    def extent(self) -> tuple[int, float]:
        """Return the count of frames and their seconds, taking every joint message as valid."""
        seconds = (self._end_ns - self.start_ns) / NS_PER_S
        if self.joints:
            return self.early_frames.shape[1] + sum(
                len(self.rows[name]) for name in self.joints
            ), seconds
        return FrameTimes(self.start_ns, self.rate).first_from(self._end_ns) + 1, seconds

    def times(self) -> np.ndarray:
        """Return the time of each frame in seconds."""
        if self.joints:
            return (self._message_frames[0] - self.start_ns) / NS_PER_S
        times_ns = FrameTimes(self.start_ns, self.rate).times_between(0, self.extent()[0])
        return (times_ns - self.start_ns) / NS_PER_S

    def deciding_rows(self) -> np.ndarray:
        """Return a mask of the messages that decide when the frames are."""
        mask = self.received_ns <= self._opened_ns + self._window_ns
        mask[self.early_frames[1]] = True
        for name, rows in self.rows.items():
            mask[rows if name in self.joints or name in self._static else rows[[0, -1]]] = True
        return mask
