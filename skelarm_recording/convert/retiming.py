"""Trim and resample a recording, as a view that reads the source on demand."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skelarm_recording.convert.frame_map import FrameMap
from skelarm_recording.convert.options import Selection
from skelarm_recording.convert.retimed_log import RetimedLog
from skelarm_recording.convert.window_health import window_health
from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.messages.topics import TF_MESSAGE, TIMING_COLUMNS
from skelarm_recording.messages.values import NS_PER_S, to_json
from skelarm_recording.recording.frames import FrameBlock, FrameRange, Frames
from skelarm_recording.recording.latest import latest_at
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Camera, LoadedStream, Stream, Table
from skelarm_recording.sampling.trim import Trim


def extent_ns(recording: Recording) -> tuple[int, int]:
    """Return the clock readings of its first frame, and of its last frame or message."""
    times = next((block.times for block in recording.grid.blocks(()) if len(block.times)), [0.0])
    if not np.isfinite(times[0] + recording.duration()):
        raise FormatError(f'{recording.path}: its time does not always rise')
    first_ns = recording.start_ns + round(times[0] * NS_PER_S)
    # Seconds are rounded, and those since 1970 by more than a nanosecond.
    seconds = recording.duration() + 2 * math.ulp(times[0])
    return first_ns, first_ns + round(seconds * NS_PER_S)


def retime(recording: Recording, selection: Selection, trim: Trim | None = None) -> Recording:
    """Return the window of `selection` at its rate, with time and frames counted from 0 again.

    A new frame holds the values of the latest old frame at or before it. `trim` is the window,
    where the recording is one of several runs of a clock.
    """
    source_log = recording.recorded_log
    if not len(recording) and source_log is None:
        raise ParameterError(f'{recording.path} has no frames to trim or resample')
    if trim is None and selection.trims:
        (trim,) = selection.trims_over(recording.path, [extent_ns(recording)])
    frame_map = FrameMap(recording, trim or Trim(), selection.rate)
    old = recording.metadata
    metadata = dataclasses.replace(
        old, start_ns=old.start_ns + frame_map.shift_ns, rate=selection.rate or old.rate
    )
    log = None
    if source_log is not None:
        log = RetimedLog(source_log, frame_map, metadata.start_ns)
        metadata.examples = {**old.examples}
        for message in log.carried:
            name = message.topic
            if name in old.examples and source_log.topics[name].type != TF_MESSAGE:
                metadata.examples[name] = [to_json(message.values)]
    if not frame_map.length and (log is None or not log.topics):
        raise selection.empty_window_error(recording.path, recording.duration())

    def kept(stream: Stream) -> np.ndarray:
        """Tell which items lie in the window: messages by their times, the rest by frame."""
        if source_log is not None and stream.name in source_log.topics:
            times_ns = old.start_ns + np.round(stream.times * NS_PER_S).astype(np.int64)
            return np.flatnonzero(frame_map.trim.holds(times_ns))
        return np.flatnonzero(frame_map.holds(stream.frames))

    tables = {
        name: _RetimedTable(table, frame_map) if 'frame' in table.columns else table
        for name, table in recording.tables.items()
    }
    cameras = {n: _RetimedCamera(c, frame_map, kept(c)) for n, c in recording.cameras.items()}
    clouds = {n: _RetimedStream(c, frame_map, kept(c)) for n, c in recording.clouds.items()}
    window = Recording(
        _RetimedFrames(recording, frame_map),
        metadata,
        tables=tables,
        cameras={name: camera for name, camera in cameras.items() if len(camera)},
        clouds={name: cloud for name, cloud in clouds.items() if len(cloud)},
        log=log,
        path=recording.path,
        format=recording.format,
        warnings=recording.warnings,
    )
    if selection.trims:
        frame_map.trim.keep_events(metadata)
    if selection.trims and old.health.get('topics'):
        metadata.health = window_health(window, old.health)
    return window


class _RetimedFrames(Frames):
    def __init__(self, recording: Recording, frame_map: FrameMap) -> None:
        self._source = FrameRange(recording.grid, frame_map.rows.start, frame_map.rows.stop)
        self._frame_map = frame_map
        self.length = frame_map.length
        self.shapes = recording.grid.shapes
        self.meta = recording.grid.meta
        self._ages = ('age', 'q_age') if recording.metadata.topics else ()

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        frame_map = self._frame_map
        done = 0
        if not self.length:
            return
        if not frame_map.rate:
            for kept in self._source.blocks(names):
                numbers = np.arange(done, done + len(kept.times))
                yield self._with_times(
                    kept._replace(numbers=numbers), frame_map.elapsed(kept.times)
                )
                done += len(numbers)
            return
        step = self.block_rows(names)
        for old, following in itertools.pairwise(
            itertools.chain(self._source.blocks(names), [None])
        ):
            assert old is not None
            end = frame_map.first_frames(following.times[:1])[0] if following else self.length
            starts = frame_map.first_frames(old.times)
            end = min(end, self.length)
            for first in range(done, end, step):
                numbers = np.arange(first, min(first + step, end))
                held = old.take(latest_at(starts, numbers))
                yield self._with_times(held._replace(numbers=numbers), numbers / frame_map.rate)
            done = end

    def _with_times(self, old: FrameBlock, times: np.ndarray) -> FrameBlock:
        """Give frames their new times, and shift the ages and ``mission_time`` to match."""
        channels = dict(old.channels)
        held_for = times - self._frame_map.elapsed(old.times)
        for name, values in channels.items():
            column = (-1, *[1] * (values.ndim - 1))
            if name in self._ages and self._frame_map.rate:
                channels[name] = values + np.round(held_for, 9).reshape(column)
            elif name == 'mission_time':
                channels[name] = np.round(values + (times - old.times).reshape(column), 9)
        return FrameBlock(old.numbers, times, channels)


class _RetimedTable(Table):
    def __init__(self, source: Table, frame_map: FrameMap) -> None:
        self._source = source
        self._frame_map = frame_map
        self.columns = source.columns

    def __len__(self) -> int:
        return self._length

    @functools.cached_property
    def _length(self) -> int:
        return sum(1 for _ in self.rows())

    def rows(self) -> Iterator[Sequence[Any]]:
        column = self.columns.index('frame')
        is_of_messages = set(TIMING_COLUMNS) <= set(self.columns)
        time_column = self.columns.index('time_ns') if is_of_messages else None
        for row in self._source.rows():
            frame = row[column]
            if not isinstance(frame, int | float) or not math.isfinite(frame):
                yield row
                continue
            if time_column is None:
                is_kept = self._frame_map.holds(frame)
            else:
                is_kept = self._frame_map.trim.holds(row[time_column])
            if is_kept:
                yield [*row[:column], int(self._frame_map.renumber(frame)), *row[column + 1 :]]


class _RetimedStream(LoadedStream):
    def __init__(self, source: Any, frame_map: FrameMap, indexes: np.ndarray) -> None:
        frames = frame_map.renumber(source.frames[indexes])
        times = np.round(source.times[indexes] - frame_map.shift_ns / 1e9, 9)
        super().__init__(source.name, frames, times, lambda index: source[indexes[index]])
        self._source = source
        self._indexes = indexes


class _RetimedCamera(_RetimedStream, Camera):
    def __init__(self, source: Camera, frame_map: FrameMap, indexes: np.ndarray) -> None:
        super().__init__(source, frame_map, indexes)
        if (table := getattr(source, 'table', None)) is not None:
            self.table = _RetimedTable(table, frame_map)

    @property
    def info(self) -> dict[str, Any] | None:
        return self._source.info

    @property
    def has_semantic(self) -> bool:
        return self._source.has_semantic

    def row(self, index: int) -> dict[str, Any]:
        """Return an image's pose and light, where the source has them."""
        return self._source.row(self._indexes[index]) if hasattr(self._source, 'row') else {}

    def semantic(self, index: int) -> np.ndarray | None:
        return self._source.semantic(self._indexes[index])

    def encoding(self, index: int = 0) -> str:
        return self._source.encoding(self._indexes[index])
