"""The parts of one recording, read as a whole."""

from __future__ import annotations

import bisect
import collections
import functools
import heapq
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.topics import Message, MessageLog, arrival_order
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.frames import JOINT_CHANNELS, FrameBlock, Frames
from skelarm_recording.recording.joined_metadata import joined_metadata
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Camera, Stream, Table
from skelarm_recording.recording.video import VideoCamera
from skelarm_recording.recording.video_parts import LogWithoutRepeats, repeated_video

if TYPE_CHECKING:
    import pandas as pd


class _PlacedPart(NamedTuple):
    """A part, and what is added to its frame numbers, times, and clock readings."""

    part: Recording
    frames: int
    seconds: float
    shift_ns: int


class JoinedRecording(Recording):
    """Parts that are read as one."""

    #: The parts, in order.
    placed: Sequence[_PlacedPart] = ()

    def clock_runs(self) -> list[tuple[Recording, float]]:
        """Return what lies between the jumps of the clock, each with the time at which it begins.

        Each run is on its own clock. It is incomplete if the whole is.
        """
        runs: list[list[_PlacedPart]] = []
        for each in self.placed:
            if not runs or follows_jump(each.part.metadata):
                runs.append([])
            runs[-1].append(each)
        if len(runs) == 1:
            return [(self, 0.0)]
        found: list[tuple[Recording, float]] = []
        for run in runs:
            joined = _join([each.part for each in run], self.path, [])
            joined.metadata.complete &= self.metadata.complete
            joined.metadata.extra = dict(run[0].part.metadata.extra)
            found.append((joined, run[0].seconds))
        return found


def join_parts(parts: Sequence[Recording], path: Path) -> JoinedRecording:
    """Join parts in order. After a jump of the clock, time goes on from where it was."""
    numbers = [part.metadata.part for part in parts]
    return _join(parts, path, sorted(set(range(1, min(numbers[-1], 100_000))) - set(numbers)))


def follows_jump(metadata: Metadata) -> bool:
    """Return whether a part began because the clock jumped."""
    return 'clock jumped' in metadata.began_because


def _place(parts: Sequence[Recording], origin_ns: int) -> list[_PlacedPart]:
    placed: list[_PlacedPart] = []
    frames = shift_ns = 0
    end_ns = origin_ns
    for number, part in enumerate(parts):
        metadata = part.metadata
        if placed and follows_jump(metadata):
            # Messages may outlast the frames, and the runs must not overlap.
            log = parts[number - 1].recorded_log
            if log and (span := log.span_ns()):
                end_ns = max(end_ns, span[1] + shift_ns + 1)
            shift_ns = end_ns - metadata.start_ns
        start_ns = metadata.start_ns + shift_ns
        placed.append(_PlacedPart(part, frames, (start_ns - origin_ns) / NS_PER_S, shift_ns))
        if len(part):
            frames += int(part.frame_numbers[-1]) + 1
            step = 1 / metadata.rate if metadata.rate else 0.001
            last = max(part.times[-1], part.end_of_messages)
            end_ns = start_ns + round((last + step) * NS_PER_S)
    return placed


def _join(parts: Sequence[Recording], path: Path | None, missing: list[int]) -> JoinedRecording:
    first = next((part.metadata for part in parts if len(part)), parts[0].metadata)
    placed = _place(parts, first.start_ns)
    episodes = [{'time': p.seconds, 'label': f'part {p.part.metadata.part}'} for p in placed]
    whole = joined_metadata([(each.part.metadata, each.shift_ns) for each in placed], first)
    whole.complete &= not missing
    whole.extra = {**first.extra, 'episodes': episodes}

    repeats = [{}, *itertools.starmap(repeated_video, itertools.pairwise(parts))]

    def joined(kind: str, join: Any) -> dict[str, Any]:
        by_name = collections.defaultdict(list)
        for each, repeated in zip(placed, repeats, strict=True):
            for name, item in getattr(each.part, kind).items():
                if isinstance(item, VideoCamera) and name in repeated:
                    item = item.without_first(len(repeated[name]))
                by_name[name].append((each, item))
        return {name: join(name, items) for name, items in by_name.items()}

    has_log = any(part.recorded_log for part in parts)
    recording = JoinedRecording(
        _JoinedFrames(placed),
        whole,
        tables=joined('tables', _JoinedTable),
        cameras=joined('cameras', _JoinedCamera),
        clouds=joined('clouds', _JoinedStream),
        log=_JoinedLog(placed, repeats) if has_log else None,
        path=path,
        format='parts',
        warnings=[
            *(f'{path} lacks part {number}' for number in missing[:20]),
            *(text for part in parts for text in part.warnings),
        ],
        on_close=[part.close for part in parts],
    )
    recording.placed = placed
    return recording


class _JoinedFrames(Frames):
    def __init__(self, placed: Sequence[_PlacedPart]) -> None:
        self._placed = placed
        self.length = sum(len(p.part) for p in placed)
        self.shapes = {}
        self.meta = {}
        self._keys: dict[str, dict[Any, int]] = {}
        for grid in (p.part.grid for p in placed):
            for name, shape in grid.shapes.items():
                meta = self.meta.setdefault(name, {})
                if len(shape) != 1:
                    if self.shapes.setdefault(name, shape) != shape:
                        raise FormatError(f'channel {name} has different shapes in the parts')
                    meta.update(grid.meta.get(name, {}))
                    continue
                known = self._keys.setdefault(name, {})
                keys = self._column_keys(grid, name)
                places = [known.setdefault(key, len(known)) for key in keys]
                self.shapes[name] = (len(known),)
                for key, value in grid.meta.get(name, {}).items():
                    if isinstance(value, list) and len(value) == len(places):
                        each = dict(enumerate(meta.get(key, ())))
                        each.update(zip(places, value, strict=True))
                        value = [each.get(place, '') for place in range(len(known))]
                    meta[key] = value

    @staticmethod
    def _column_keys(grid: Frames, name: str) -> list[Any]:
        """Return what tells a channel's columns apart, whatever their order in a part."""
        meta = grid.meta.get('q' if name in JOINT_CHANNELS else name, {})
        keys = list(zip(meta.get('topics', ()), meta.get('names', ()), strict=False))
        keys = keys or list(meta.get('columns', ()))
        return keys if len(keys) == grid.shapes[name][0] else list(range(grid.shapes[name][0]))

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        for part, frames, seconds, _ in self._placed:
            grid = part.grid
            for block in grid.blocks([name for name in names if name in grid.shapes]):
                count = len(block.times)
                channels = {name: np.full((count, *self.shapes[name]), np.nan) for name in names}
                for name, values in block.channels.items():
                    if name in self._keys:
                        places = [self._keys[name][key] for key in self._column_keys(grid, name)]
                        channels[name][:, places] = values
                    else:
                        channels[name][:] = values
                yield FrameBlock(block.numbers + frames, block.times + seconds, channels)


class _JoinedTable(Table):
    def __init__(self, name: str, tables: Sequence[tuple[_PlacedPart, Table]]) -> None:
        self.columns = list(dict.fromkeys(c for _, table in tables for c in table.columns))
        self._tables = tables

    def __len__(self) -> int:
        return sum(len(table) for _, table in self._tables)

    def rows(self) -> Iterator[Sequence[Any]]:
        for placed, table in self._tables:
            added = {
                'frame': placed.frames,
                'time_ns': placed.shift_ns,
                'receive_ns': placed.shift_ns,
            }
            for row in table.rows():
                cells = dict(zip(table.columns, row, strict=True))
                cells.update({key: cells[key] + added[key] for key in added if key in cells})
                yield [cells.get(column) for column in self.columns]

    def to_dataframe(self) -> pd.DataFrame:
        if not self._can_concatenate:
            return super().to_dataframe()
        return self._joined(lambda table: table.to_dataframe())

    def exploded(self, column: str) -> pd.DataFrame:
        if not self._can_concatenate:
            return super().exploded(column)
        return self._joined(lambda table: table.exploded(column))

    @property
    def _can_concatenate(self) -> bool:
        """Whether the parts are messages of one type, on one clock."""
        return 'arrival' in self.columns and all(
            table.columns == self.columns and not p.shift_ns for p, table in self._tables
        )

    def _joined(self, read: Callable[[Table], pd.DataFrame]) -> pd.DataFrame:
        import pandas as pd

        parts = [(placed, read(table)) for placed, table in self._tables]
        moved = [part.assign(frame=part['frame'] + placed.frames) for placed, part in parts]
        return pd.concat([part for part in moved if len(part)] or moved, ignore_index=True)


class _JoinedStream(Stream):
    def __init__(self, name: str, streams: Sequence[tuple[_PlacedPart, Any]]) -> None:
        self.name = name
        self._streams = streams
        self._starts = [0, *itertools.accumulate(len(stream) for _, stream in streams)]

    def __len__(self) -> int:
        return self._starts[-1]

    def _locate(self, index: int) -> tuple[Any, int]:
        number = bisect.bisect_right(self._starts, self._checked(index)) - 1
        return self._streams[number][1], self._checked(index) - self._starts[number]

    def _read(self, index: int) -> np.ndarray:
        stream, index = self._locate(index)
        return stream[index]

    @functools.cached_property
    def frames(self) -> np.ndarray:
        return np.concatenate([stream.frames + p.frames for p, stream in self._streams])

    @functools.cached_property
    def times(self) -> np.ndarray:
        return np.concatenate([stream.times + p.seconds for p, stream in self._streams])


class _JoinedCamera(_JoinedStream, Camera):
    @property
    def table(self) -> Table:
        return _JoinedTable(self.name, [(p, camera.table) for p, camera in self._streams])

    @property
    def info(self) -> dict[str, Any] | None:
        return next(filter(None, (camera.info for _, camera in reversed(self._streams))), None)

    @property
    def has_semantic(self) -> bool:
        return any(camera.has_semantic for _, camera in self._streams)

    def semantic(self, index: int) -> np.ndarray | None:
        camera, index = self._locate(index)
        return camera.semantic(index)

    def encoding(self, index: int = 0) -> str:
        camera, index = self._locate(index)
        return camera.encoding(index)


class _JoinedLog(MessageLog):
    def __init__(
        self, placed: Sequence[_PlacedPart], repeats: Sequence[dict[str, list[Message]]]
    ) -> None:
        self._logs = [
            (each, LogWithoutRepeats(log, repeated) if repeated else log)
            for each, repeated in zip(placed, repeats, strict=True)
            if (log := each.part.recorded_log)
        ]
        self.topics = {name: topic for _, log in self._logs for name, topic in log.topics.items()}

    def count(self, topic: str) -> int:
        return sum(log.count(topic) for _, log in self._logs if topic in log.topics)

    def span_ns(self) -> tuple[int, int] | None:
        ends = [end + p.shift_ns for p, log in self._logs for end in log.span_ns() or ()]
        return (min(ends), max(ends)) if ends else None

    def shift_at(self, receive_ns: int) -> int:
        for placed, _ in reversed(self._logs):
            if placed.part.start_ns + placed.shift_ns <= receive_ns:
                return placed.shift_ns
        return self._logs[0][0].shift_ns

    def read(self, topics: Collection[str], start_ns: int | None = None) -> Iterator[Message]:
        # An open stream holds memory, so each part is opened only when it is reached.
        waiting: list[tuple[tuple[int, int], int, Message, Iterator[Message]]] = []

        def queue(number: int, stream: Iterator[Message]) -> None:
            if (message := next(stream, None)) is not None:
                heapq.heappush(waiting, (arrival_order(message), number, message, stream))

        def before(end_ns: float) -> Iterator[Message]:
            while waiting and waiting[0][2].receive_ns < end_ns:
                _, number, message, stream = heapq.heappop(waiting)
                yield message
                queue(number, stream)

        for first_ns, number in self._openings:
            yield from before(first_ns)
            placed, log = self._logs[number]
            start = None if start_ns is None else start_ns - placed.shift_ns
            messages = log.read([topic for topic in topics if topic in log.topics], start)
            queue(number, self._shifted(messages, number))
        yield from before(math.inf)

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        for number, (placed, log) in reversed(list(enumerate(self._logs))):
            if topic in log.topics:
                yield from self._shifted(log.before(topic, end_ns - placed.shift_ns), number)

    @functools.cached_property
    def _openings(self) -> list[tuple[int, int]]:
        """The first receive time and the number of each log that has messages, in that order."""
        spans = ((log.span_ns(), placed.shift_ns) for placed, log in self._logs)
        return sorted((span[0] + shift, n) for n, (span, shift) in enumerate(spans) if span)

    @functools.cached_property
    def _first_arrivals(self) -> list[int]:
        """What is added to each log's arrival numbers. Those of every bag begin at 0."""
        are_bags = all(placed.part.format == 'bag' for placed, _ in self._logs)
        counts = (sum(map(log.count, log.topics)) if are_bags else 0 for _, log in self._logs)
        return [0, *itertools.accumulate(counts)]

    def _shifted(self, messages: Iterator[Message], number: int) -> Iterator[Message]:
        placed, _ = self._logs[number]
        shift_ns = placed.shift_ns
        for old in messages:
            new = old.moved(
                old.frame + placed.frames, old.time_ns + shift_ns, old.receive_ns + shift_ns
            )
            new.arrival += self._first_arrivals[number]
            new.shift_ns += shift_ns
            yield new
