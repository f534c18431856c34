"""`WindowSlice`: a slice that takes a window of a recording, perhaps at another rate."""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.convert.frame_map import FrameMap
from skelarm_recording.messages.topics import TIMING_COLUMNS, Message, Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.messages.video.lead_in import has_video
from skelarm_recording.recording.frames import FrameBlock, FrameRange
from skelarm_recording.recording.latest import latest_at
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Stream, Table
from skelarm_recording.recording.view.slices import Slice
from skelarm_recording.series.run_series import AGE_CHANNELS

#: How far a message's receive time may lie from its time. Reading skips what is further out.
MAX_LAG_NS = 60 * NS_PER_S


class _WindowContents(NamedTuple):
    """What only reading all of a window's messages can tell."""

    counts: collections.Counter[str]
    span_ns: tuple[int, int] | None


class WindowSlice(Slice):
    """The window of `frame_map`, with time and frames counted from 0 again.

    Attributes
    ----------
    carried
        The latched messages that still held when the window began, in order of arrival.
    """

    def __init__(self, source: Recording, frame_map: FrameMap) -> None:
        super().__init__(source)
        self._frame_map = frame_map
        self._trim = frame_map.trim
        self.length = frame_map.length
        streams = [*self.cameras.values(), *self.clouds.values()]
        self._indexes = {stream: self._find_indexes(stream) for stream in streams}
        self.cameras = {name: each for name, each in self.cameras.items() if self._indexes[each]}
        self.clouds = {name: each for name, each in self.clouds.items() if self._indexes[each]}
        self.carried: list[Message] = []
        self._videos: set[str] = set()
        if self.has_messages:
            topics = self.log.topics.values()
            self._videos = {topic.name for topic in topics if has_video(self.log, topic)}
            self.carried = self._trim.carried(self.log, topics)

    @property
    def start_ns(self) -> int:
        return self.source.start_ns + self._frame_map.shift_ns

    def changes(self, item: Table | Stream) -> bool:
        return isinstance(item, Stream) or 'frame' in item.columns

    # The grid

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        if not self.length:
            return iter(())
        rows = self._frame_map.rows
        inside = FrameRange(self.source.grid, rows.start, rows.stop)
        if self._frame_map.rate:
            return self._resampled(inside.blocks(names), inside.block_rows(names))
        return self._renumbered(inside.blocks(names))

    def _renumbered(self, blocks: Iterator[FrameBlock]) -> Iterator[FrameBlock]:
        done = 0
        for block in blocks:
            numbers = np.arange(done, done + len(block.times))
            yield self._retimed(block, numbers, self._frame_map.elapsed(block.times))
            done += len(numbers)

    def _resampled(self, blocks: Iterator[FrameBlock], block_rows: int) -> Iterator[FrameBlock]:
        """Yield new frames, each with the values of the latest old frame at or before it."""
        frame_map = self._frame_map
        done = 0
        for old, following in itertools.pairwise(itertools.chain(blocks, [None])):
            assert old is not None
            end = self.length
            if following is not None:
                end = min(end, frame_map.first_frames(following.times[:1])[0])
            starts = frame_map.first_frames(old.times)
            for first in range(done, end, block_rows):
                numbers = np.arange(first, min(first + block_rows, end))
                held = old.take(latest_at(starts, numbers))
                yield self._retimed(held, numbers, numbers / frame_map.rate)
            done = end

    def _retimed(self, old: FrameBlock, numbers: np.ndarray, times: np.ndarray) -> FrameBlock:
        """Give frames new numbers and times, and shift the ages and ``mission_time`` to match."""
        has_ages = self._frame_map.rate and self.source.metadata.topics
        held_for = np.round(times - self._frame_map.elapsed(old.times), 9)
        channels = dict(old.channels)
        for name, values in old.channels.items():
            column = (-1, *[1] * (values.ndim - 1))
            if has_ages and name in AGE_CHANNELS:
                channels[name] = values + held_for.reshape(column)
            elif name == 'mission_time':
                channels[name] = np.round(values + (times - old.times).reshape(column), 9)
        return FrameBlock(numbers, times, channels)

    # Tables

    def rows(self, table: Table) -> Iterator[Sequence[Any]]:
        """Yield the rows in the window: messages by their times, and other rows by their frame."""
        frame_column = table.columns.index('frame')
        is_of_messages = set(TIMING_COLUMNS) <= set(table.columns)
        time_column = table.columns.index('time_ns') if is_of_messages else None
        for row in table.rows():
            frame = row[frame_column]
            if not isinstance(frame, int | float) or not math.isfinite(frame):
                yield row
                continue
            if time_column is None:
                is_inside = self._frame_map.holds(frame)
            else:
                is_inside = self._trim.holds(row[time_column])
            if is_inside:
                cells = list(row)
                cells[frame_column] = int(self._frame_map.renumber(frame))
                yield cells

    def count_rows(self, table: Table) -> int:
        return sum(1 for _ in self.rows(table))

    # Cameras and clouds

    def indexes(self, stream: Stream) -> Sequence[int]:
        return self._indexes[stream]

    def _find_indexes(self, stream: Stream) -> list[int]:
        """Return the items in the window: messages by their times, and others by their frame."""
        if self.has_messages and stream.name in self.log.topics:
            times_ns = self.source.start_ns + np.round(stream.times * NS_PER_S).astype(np.int64)
            is_inside = self._trim.holds(times_ns)
        else:
            is_inside = self._frame_map.holds(stream.frames)
        return np.flatnonzero(is_inside).tolist()

    def frame_numbers(self, numbers: np.ndarray) -> np.ndarray:
        return self._frame_map.renumber(numbers)

    def times(self, seconds: np.ndarray) -> np.ndarray:
        return np.round(seconds - self._frame_map.shift_ns / NS_PER_S, 9)

    # Messages

    @functools.cached_property
    def _survey(self) -> _WindowContents:
        counts: collections.Counter[str] = collections.Counter()
        first_ns = None
        last_ns = 0
        for message in self.read(self.log.topics, None):
            counts[message.topic] += 1
            last_ns = message.receive_ns
            if first_ns is None:
                first_ns = last_ns
        return _WindowContents(counts, None if first_ns is None else (first_ns, last_ns))

    def topics(self) -> dict[str, Topic]:
        return {name: topic for name, topic in self.log.topics.items() if self.count(name)}

    def count(self, topic: str) -> int:
        return self._survey.counts[topic]

    def span_ns(self) -> tuple[int, int] | None:
        return self._survey.span_ns

    def read(self, topics: Collection[str], start_ns: int | None) -> Iterator[Message]:
        inside = self._inside(topics)
        first = next(inside, None)
        # At their own receive times, latched messages would make playback begin too early.
        begin_ns = min(self.start_ns, first.receive_ns) if first else self.start_ns
        carried = (old for old in self.carried if old.topic in topics)
        opening = [old.moved(0, old.time_ns, begin_ns) for old in carried]
        if first:
            opening.append(first)
        for message in itertools.chain(opening, inside):
            if start_ns is None or message.receive_ns >= start_ns:
                yield message

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        messages = self.read([topic], None)
        earlier = itertools.takewhile(lambda message: message.receive_ns < end_ns, messages)
        return reversed(list(earlier))

    def _inside(self, topics: Collection[str]) -> Iterator[Message]:
        trim = self._trim
        renumber = functools.lru_cache(256)(lambda frame: int(self._frame_map.renumber(frame)))
        latched = {name for name, topic in self.log.topics.items() if topic.latched}
        from_ns = trim.first_ns - MAX_LAG_NS if trim.cuts_start else None
        for old in super().read(topics, from_ns):
            if old.topic in self._videos:  # It goes on where its lead-in ends.
                is_inside = old.receive_ns >= trim.first_ns and old.time_ns <= trim.last_ns
            elif old.topic in latched:  # It takes effect when received, however old its stamp is.
                is_inside = trim.holds(old.receive_ns)
            else:
                is_inside = trim.holds(old.time_ns)
            if is_inside:
                yield old.moved(renumber(old.frame), old.time_ns, old.receive_ns)
            elif old.receive_ns > trim.last_ns + MAX_LAG_NS:
                return
