"""A recording's frames in blocks, and the rules that say which frames hold a topic's message."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import NS_PER_S, Values
from skelarm_recording.recording.frames import ArrayFrames, Frames
from skelarm_recording.recording.metadata import Metadata

#: One frame's values, by channel.
Row = dict[str, np.ndarray]
#: The row of each message in a block, and its stamp in nanoseconds.
MessageRows = tuple[np.ndarray, np.ndarray]

_NO_STAMP = np.iinfo(np.int64).min
#: Ages are floats, so a stamp that is worked out from an age may be off by this much.
_STAMP_TOLERANCE_NS = 100


class GridBlock(NamedTuple):
    """Consecutive frames, with clock readings that never fall."""

    numbers: np.ndarray
    times_ns: np.ndarray
    channels: dict[str, np.ndarray]
    #: The one frame before the block, which shows what is new in the block's first frame.
    previous: GridBlock | None = None


class Grid:
    """Frames, and the metadata that says when they began and which topics they came from."""

    def __init__(self, frames: Frames, metadata: Metadata) -> None:
        self.metadata = metadata
        self.shapes = frames.shapes
        self._frames = frames
        self.meta = {name: frames.meta.get(name, {}) for name in self.shapes}
        self._first_time = _first_finite_time(frames)

    def blocks(self, channels: Sequence[str]) -> Iterator[GridBlock]:
        """Yield all frames. A frame whose time is missing or falls back gets the latest so far."""
        latest = self._first_time
        previous = None
        for numbers, times, values in self._frames.blocks(channels):
            if not len(times):
                continue
            rising = np.maximum.accumulate(
                np.where(np.isfinite(times), times, latest).clip(latest)
            )
            times_ns = self.metadata.start_ns + _to_ns(rising)
            yield GridBlock(numbers, times_ns, values, previous)
            last_row = {name: array[[-1]] for name, array in values.items()}
            latest = rising[-1]
            previous = GridBlock(numbers[[-1]], times_ns[[-1]], last_row)

    def at_start(self, topic: Topic, messages: Sequence[Values]) -> RebuiltTopic:
        """Make a topic whose messages all come with the first frame."""
        count = len(messages)
        frame = next((block.numbers[0] for block in self.blocks(())), 0)
        items = {'index': np.arange(count)}
        frames = ArrayFrames([self._first_time] * count, items, numbers=[frame] * count)
        grid = Grid(frames, self.metadata)
        return filled_topic(topic, grid, ['index'], lambda row, *_: messages[int(row['index'])])


class FilledFrames(NamedTuple):
    """A message in each frame where any, or by `rule` all, of the channels' numbers are there."""

    channels: Sequence[str]
    rule: Callable = np.any

    def find(self, block: GridBlock) -> MessageRows:
        """Return the messages of a block, each stamped with its frame's time."""
        count = len(block.times_ns)
        missing = [np.isnan(block.channels[name]).reshape(count, -1) for name in self.channels]
        rows = np.flatnonzero(self.rule(~np.hstack(missing), axis=1))
        return rows, block.times_ns[rows]


class NewStamps(NamedTuple):
    """A message for each new stamp that some columns of an age channel reveal."""

    age_channel: str
    columns: Sequence[int]

    @property
    def channels(self) -> Sequence[str]:
        """The channels that `find` reads."""
        return [self.age_channel]

    def find(self, block: GridBlock) -> MessageRows:
        """Return the messages of a block. A frame has several if its columns' stamps differ."""
        stamps = self._stamps(block)
        earlier = np.roll(stamps, 1, axis=0)
        earlier[:1] = self._stamps(block.previous) if block.previous else _NO_STAMP
        is_held = (earlier != _NO_STAMP) & same_stamp(stamps, earlier)
        new = np.sort(np.where(is_held, _NO_STAMP, stamps), axis=1)
        distinct = new != _NO_STAMP
        distinct[:, 1:] &= new[:, 1:] != new[:, :-1]
        return np.nonzero(distinct)[0], new[distinct]

    def _stamps(self, block: GridBlock) -> np.ndarray:
        ages = block.channels[self.age_channel][:, self.columns]
        known = np.isfinite(ages)
        stamps_ns = block.times_ns[:, None] - _to_ns(np.where(known, ages, 0))
        return np.where(known, stamps_ns, _NO_STAMP)


class RebuiltTopic(NamedTuple):
    """A topic whose messages are ``build(row of channels, stamp_ns, frame_time_ns)``."""

    topic: Topic
    grid: Grid
    channels: Sequence[str]
    finder: FilledFrames | NewStamps
    build: Callable[[Row, int, int], Values]

    def count_messages(self) -> int:
        """Count the messages, in a pass over the grid."""
        blocks = self.grid.blocks(self.finder.channels)
        return sum(len(self.finder.find(block)[0]) for block in blocks)


def filled_topic(
    topic: Topic, grid: Grid, channels: Sequence[str], build: Callable[[Row, int, int], Values]
) -> RebuiltTopic:
    """Make a topic with a message in each frame where the channels have any number.

    Parameters
    ----------
    topic
        The topic to make.
    grid, channels
        The frames, and the channels that its messages are built from.
    build
        Gives a message's values from a frame's channels, its stamp and the frame's time, both
        in nanoseconds.
    """
    return RebuiltTopic(topic, grid, channels, FilledFrames(channels), build)


def same_stamp(first_ns: np.ndarray | int, second_ns: np.ndarray | int) -> np.ndarray:
    """Tell where stamps that were worked out from ages are equal."""
    return np.abs(np.subtract(first_ns, second_ns)) <= _STAMP_TOLERANCE_NS


def _first_finite_time(frames: Frames) -> float:
    for block in frames.blocks(()):
        if len(times := block.times[np.isfinite(block.times)]):
            return float(times[0])
    return 0.0


def _to_ns(seconds: np.ndarray) -> np.ndarray:
    # Whole seconds go separately: times since the epoch have more digits than a float product.
    whole = np.floor(seconds)
    return whole.astype(np.int64) * NS_PER_S + np.rint((seconds - whole) * 1e9).astype(np.int64)
