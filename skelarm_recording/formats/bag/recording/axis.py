"""The start and the frames that importing a bag would give, found from few of its messages."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skelarm_recording.formats.bag.reading.clocks import BagEpoch
from skelarm_recording.formats.bag.reading.entries import MESSAGE_HEAD, join_entries
from skelarm_recording.formats.bag.reading.reader import Loaded
from skelarm_recording.formats.bag.recording.index import NUMBERED_ENTRY, BagIndex, by_arrival
from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.packed_batch import PackedBatch, stamps_of
from skelarm_recording.messages.stamps import FOREIGN_NS, times_of_starts
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import JOINT_STATE
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.selection import matches
from skelarm_recording.sampling.defaults import DEFAULT_RATE
from skelarm_recording.sampling.frame_times import FrameTimes
from skelarm_recording.sampling.latched import STATIC_TOPICS, mark_descriptions
from skelarm_recording.sampling.sampler import Sampler, SamplerSettings
from skelarm_recording.sampling.stamps import MAX_WALL_LEAD_NS, set_times

#: Messages are read from this many chunks at once.
_CHUNKS_AT_ONCE = 16
#: And from this many for a topic that will be held whole in any case.
_CHUNKS_OF_A_WHOLE_TOPIC = 64
#: The earliest stamp of a topic is taken to be among this many of its first messages.
_FIRST_MESSAGES = 100
#: Fewer messages than this are quicker to read as an object each.
_MIN_PACKED = 64
_DOUBTFUL_AT_ONCE = 10_000


class _MessageFrames(NamedTuple):
    """The time of each frame that a message makes; and each row's own frame, or -1."""

    times_ns: np.ndarray
    by_row: np.ndarray


class BagAxis:
    """The messages of an epoch, in order of arrival, and their places in time.

    Attributes
    ----------
    index, entries
        The entries of all messages; and by topic, those of each that has any.
    joints
        The topics whose messages make the frames. With none, frames are at `rate`.
    """

    def __init__(self, epoch: BagEpoch, settings: SamplerSettings, first_arrival: int) -> None:
        self.bag = epoch.bag
        self.settings = settings
        self.first_arrival = first_arrival
        self.uses_stamps = settings.uses_stamps
        self.index = BagIndex(epoch)
        self.entries = self.index.topics
        self.topics = {name: epoch.bag.topics[name] for name in self.entries}
        self.joints = [
            name
            for name, topic in self.topics.items()
            if not settings.rate
            and matches(name, settings.joint_topics)
            and is_standard(topic, JOINT_STATE)
        ]
        self.rate = 0.0 if self.joints else settings.rate or DEFAULT_RATE
        self._window_ns = settings.window_ns
        self._static = {
            name
            for name, topic in self.topics.items()
            if topic.latched and matches(name, STATIC_TOPICS)
        }
        self._last_ns = max((index.last_ns for index in self.entries.values()), default=0)
        firsts_ns = (
            index.first_ns for name, index in self.entries.items() if name not in self._static
        )
        self._opened_ns = min(firsts_ns, default=self._last_ns)
        self._frames: _MessageFrames | None = None

    def groups(self, name: str, chunks: int = 0) -> Iterator[np.ndarray]:
        """Yield a topic's entries in groups that each lie in at most `chunks` chunks."""
        chunks = chunks or (1 if self.topics[name].is_bulky else _CHUNKS_AT_ONCE)
        for entries in self.entries[name].blocks():
            changes = np.flatnonzero(np.diff(entries['slice'])) + 1
            yield from np.split(entries, changes[chunks - 1 :: chunks])

    def _read(self, name: str, entries: np.ndarray) -> Batch:
        topic = self.topics[name]
        if len(entries) >= _MIN_PACKED and not topic.is_bulky:
            return self._packed(name, self.bag.load_packed(entries))
        loaded = self.bag.load(entries)
        payloads = [data for data in loaded if data is not None]
        if len(payloads) < len(loaded):
            entries = entries.compress([data is not None for data in loaded])
        arrivals = entries['row'] + self.first_arrival
        batch = Batch.received(topic, payloads, entries['time'], arrivals)
        mark_descriptions(batch)
        return batch

    def _packed(self, name: str, loaded: Loaded) -> Batch:
        arrivals = loaded.entries['row'] + self.first_arrival
        batch = PackedBatch.arrived(
            self.topics[name], loaded.payloads, loaded.entries['time'], arrivals
        )
        mark_descriptions(batch)
        return batch

    def count_before(self, name: str, time_ns: int) -> int:
        """Return how many of a topic's `receive_times` are before a time."""
        if name in self._static:
            if time_ns <= self._opened_ns:
                return 0
            time_ns = max(time_ns, self._opened_ns + self._window_ns + 1)
        return self.entries[name].count_before(time_ns)

    @functools.cached_property
    def start_ns(self) -> int:
        """The time of frame 0."""
        firsts = (
            self.read_timed(name, self.entries[name][:_FIRST_MESSAGES]).time_ns
            for name in self.joints
        )
        times_ns = np.concatenate([self.early_frames[0], *firsts])
        return int(times_ns.min()) if len(times_ns) else self._origin_ns

    @functools.cached_property
    def _origin_ns(self) -> int:
        """When the sampler starts, which at a rate is frame 0."""
        sampler = Sampler(self.settings, self.topics)
        for name in self.entries.keys() - self._static:
            entries = self.entries[name].until(self._opened_ns + self._window_ns)
            if len(batch := self._read(name, entries)):
                sampler.add(batch)
        sampler.start(self._opened_ns, is_forced=True)
        return sampler.state.start_ns or 0

    def receive_times(self, name: str, received_ns: np.ndarray) -> np.ndarray:
        """Return receive times, with those of the first static messages moved to the start."""
        is_early = (received_ns <= self._opened_ns + self._window_ns) & (name in self._static)
        return np.where(is_early, self._opened_ns, received_ns)

    def read_timed(self, name: str, entries: np.ndarray) -> Batch:
        """Return the undamaged messages, with their times but no frames."""
        return self._timed(self._read(name, entries), entries)

    def _timed(self, batch: Batch, entries: np.ndarray) -> Batch:
        name = batch.topic.name
        if name in self._static:
            batch.receive_ns = self.receive_times(name, batch.receive_ns)
            batch.time_ns[batch.receive_ns == self._opened_ns] = self._origin_ns
        elif batch.topic.schema.stamped and self.uses_stamps and len(batch):
            is_first = entries['row'][0] == self.entries[name].first_row
            set_times(batch, None if is_first else 0, FOREIGN_NS, 0, stamps_of(batch))
        return batch

    def read_all_timed(self, name: str) -> Iterator[Batch]:
        """Yield a whole topic as `read_timed` does, and prepare `frames_of` on the way.

        The frames need the stamps of all joint messages, which lie in the same chunks.
        """
        groups = self.groups(name, 1 if self.topics[name].is_bulky else _CHUNKS_OF_A_WHOLE_TOPIC)
        if self.rate or self._frames:
            yield from (self.read_timed(name, entries) for entries in groups)
            return
        joints = self._joint_entries()
        joint_rows = np.ascontiguousarray(joints['row'])
        heads = []
        done = 0
        for entries in groups:
            end = joint_rows.searchsorted(entries['row'][-1], 'right')
            loaded = self.bag.load_packed(entries, joints[done:end])
            heads.append(loaded.heads)
            done = end
            yield self._timed(self._packed(name, loaded), entries)
        heads.append(self.bag.load_packed(joints[:0], joints[done:]).heads)
        self._frames = self._frames_from(joints, join_entries(heads, MESSAGE_HEAD))

    def read_placed(self, name: str, entries: np.ndarray) -> Batch:
        """Return the undamaged messages, with their times and frames."""
        batch = self.read_timed(name, entries)
        if len(batch):
            batch.frame = self.frames_of(batch.time_ns, batch.arrival)
        return batch

    def frames_of(self, times_ns: np.ndarray, arrivals: np.ndarray) -> np.ndarray:
        """Return the frames of the messages that have these times and arrival numbers."""
        if self.rate:
            return FrameTimes(self.start_ns, self.rate).firsts_from(times_ns)
        frames = self._message_frames()
        made = frames.by_row[arrivals - self.first_arrival]
        return np.where(made >= 0, made, frames.times_ns.searchsorted(times_ns))

    @functools.cached_property
    def early_frames(self) -> np.ndarray:
        """Shape (2, N): the time and row of each message that is a frame before the joints."""
        found = [np.empty((2, 0), np.int64)]
        if self.joints:
            first_ns = min(self.entries[name].first_ns for name in self.joints)
            for name in self.entries.keys() - self.joints:
                found += self._earlier_than(name, first_ns - self._window_ns)
        return np.hstack(found)

    def _earlier_than(self, name: str, end_ns: int) -> Iterator[np.ndarray]:
        """Yield the times and rows of a topic's messages, until they are past a time."""
        is_stamped = self.topics[name].schema.stamped
        entries = self.entries[name]
        end = entries.count_before(end_ns + 1 + (FOREIGN_NS if is_stamped else 0))
        first = 0
        count = 1
        while first < end:
            batch = self.read_timed(name, entries[first : min(first + count, end)])
            is_early = batch.time_ns < end_ns
            is_opening = batch.has(MessageFlag.STATIC) & (batch.receive_ns == self._opened_ns)
            is_frame = is_early & ~is_opening
            if is_frame.any():
                yield self._valid_times(batch.where(is_frame))
            if is_stamped and name not in self._static and not is_early[-1:].all():
                return
            first = first + count
            count = min(4 * count, 16 if batch.topic.is_bulky else 4096)

    def _valid_times(self, batch: Batch) -> np.ndarray:
        """Shape (2, N): the time and row of each well-formed message."""
        pairs = np.vstack([batch.time_ns, batch.arrival - self.first_arrival])
        return np.delete(pairs, list(batch.columns.errors), axis=1)

    def _joint_entries(self) -> np.ndarray:
        """Return the entries of all joint topics, in order of arrival."""
        blocks = [block for name in self.joints for block in self.entries[name].blocks()]
        entries = join_entries(blocks, NUMBERED_ENTRY)
        return by_arrival(entries) if len(self.joints) > 1 else entries

    def _are_valid(self, name: str, entries: np.ndarray) -> np.ndarray:
        """Tell which of some messages are undamaged and well-formed."""
        return np.isin(entries['row'], self._valid_times(self._read(name, entries))[1])

    def _joint_times(self, name: str, entries: np.ndarray, heads: np.ndarray) -> np.ndarray:
        """Return the times and rows of valid joint messages. Most are judged by their size."""
        _, firsts, kinds, counts = np.unique(
            heads['size'], return_index=True, return_inverse=True, return_counts=True
        )
        is_usual = self._are_valid(name, entries.take(firsts)) & (counts > len(entries) / 20)
        is_valid = is_usual[kinds]
        doubtful = np.flatnonzero(~is_valid)
        for first in range(0, len(doubtful), _DOUBTFUL_AT_ONCE):
            some = doubtful[first : first + _DOUBTFUL_AT_ONCE]
            is_valid[some] = self._are_valid(name, entries.take(some))
        batch = Batch.received(self.topics[name], [b''] * len(entries), entries['time'], 0)
        if self.uses_stamps:
            set_times(batch, None, FOREIGN_NS, 0, times_of_starts(heads['start'].tobytes()))
        return np.vstack([batch.time_ns, entries['row']]).compress(is_valid, axis=1)

    def _message_frames(self) -> _MessageFrames:
        if not self._frames:
            joints = self._joint_entries()
            heads = self.bag.load_packed(joints[:0], joints).heads
            self._frames = self._frames_from(joints, heads)
        return self._frames

    def _frames_from(self, joints: np.ndarray, heads: np.ndarray) -> _MessageFrames:
        """Return the frames, given the entry and the head of each joint message."""
        found = [self.early_frames]
        for name in self.joints:
            is_of_topic = joints['topic'] == self.bag.names.index(name)
            found.append(
                self._joint_times(name, joints.compress(is_of_topic), heads.compress(is_of_topic))
            )
        times_ns, rows = np.hstack(found)
        if (times_ns[1:] <= times_ns[:-1]).any():
            is_joint = np.arange(len(rows)) >= self.early_frames.shape[1]
            order = np.lexsort((rows, is_joint, times_ns))
            times_ns = times_ns[order]
            rows = rows[order]
        by_row = np.full(len(self.index), -1, np.int32)
        by_row[rows] = np.arange(len(rows))
        return _MessageFrames(times_ns, by_row)

    @functools.cached_property
    def _end_ns(self) -> int:
        """The time of the last frame."""
        names = self.joints or self.entries
        lasts = (self.read_timed(name, self.entries[name][-1:]) for name in names)
        ends_ns = [time_ns for batch in lasts for time_ns in batch.time_ns.tolist()]
        now_ns = self._last_ns
        if self.joints:
            return max(ends_ns, default=now_ns)
        grid = FrameTimes(self.start_ns, self.rate)
        last_ns = max((end for end in ends_ns if end <= now_ns + MAX_WALL_LEAD_NS), default=now_ns)
        return grid.time_of(max(grid.first_from(last_ns), grid.first_from(now_ns + 1) - 1))

    def last_message_ns(self) -> int:
        """Return the time of the last joint message, or of any message that outlasts it."""
        end_ns = self._end_ns
        joints_ns = max(self.entries[name].last_ns for name in self.joints)
        # A chunk is not unpacked for a topic that ended before the joints, by either clock.
        ended_ns = min(end_ns, joints_ns)
        for name, entries in self.entries.items():
            if name not in self.joints and entries.last_ns > ended_ns:
                end_ns = max([end_ns, *self.read_timed(name, entries[-1:]).time_ns.tolist()])
        return end_ns

    def extent(self) -> tuple[int, float]:
        """Return the count of frames and their seconds, taking every joint message as valid."""
        seconds = (self._end_ns - self.start_ns) / NS_PER_S
        if self.joints:
            count = sum(len(self.entries[name]) for name in self.joints)
            return self.early_frames.shape[1] + count, seconds
        return FrameTimes(self.start_ns, self.rate).first_from(self._end_ns) + 1, seconds

    def times(self) -> np.ndarray:
        """Return the time of each frame in seconds."""
        if self.joints:
            return (self._message_frames().times_ns - self.start_ns) / NS_PER_S
        times_ns = FrameTimes(self.start_ns, self.rate).times_between(0, self.extent()[0])
        return (times_ns - self.start_ns) / NS_PER_S

    def deciding_rows(self) -> np.ndarray:
        """Return a mask of the messages that decide when the frames are."""
        mask = np.zeros(len(self.index), bool)
        mask[self.early_frames[1]] = True
        for name, entries in self.entries.items():
            if name in self.joints or name in self._static:
                blocks = list(entries.blocks())
            else:
                opening = entries.until(self._opened_ns + self._window_ns)
                blocks = [opening, entries[:1], entries[-1:]]
            for block in blocks:
                mask[block['row']] = True
        return mask
