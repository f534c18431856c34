"""From a name to its times and values: in the messages, or else in the frames."""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import ParameterError
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.trajectories import CONTROLLER_STATE, POSITION_FIELDS, TRAJECTORY
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.frames import JOINT_CHANNELS, Frames, flat_names
from skelarm_recording.recording.recording import Recording
from skelarm_recording.series.batches import KeptBatches, batches_near
from skelarm_recording.series.lines import NO_LINE, Line, in_order
from skelarm_recording.series.numbers import name_parts, number_reader
from skelarm_recording.series.set_points import SetPoints, state_reader
from skelarm_recording.series.signals import JOINT_TOPICS, Reader, Signal

AGE_CHANNELS = ('q_age', 'age')
#: A stored channel with more numbers than this is an image or a scan, not a set of lines.
MAX_COLUMNS = 1024


class ChannelColumn(NamedTuple):
    """One number of a stored channel."""

    channel: str
    place: int
    unit: str
    topic: str


class NamedValues(NamedTuple):
    """Some times in seconds, and a name's values at them."""

    name: str
    times: np.ndarray
    values: np.ndarray


def column_unit(meta: Mapping[str, Any], column: int) -> str:
    """Return the stored unit of one column, where a channel may have a unit per column."""
    units = meta.get('units', meta.get('unit', ''))
    if isinstance(units, list):
        return str(units[column]) if column < len(units) else ''
    return str(units)


def frame_columns(frames: Frames, channels: Iterable[str]) -> dict[str, ChannelColumn]:
    """Return the numbers of some channels, by the names that ``to_dataframe`` gives them."""
    found = {}
    for channel in channels:
        meta = frames.meta.get(channel, {})
        joint_meta = frames.meta.get('q', {}) if channel in JOINT_CHANNELS else {}
        topics = dict(enumerate(joint_meta.get('topics', ())))
        for place, name in enumerate(flat_names(channel, frames.shapes[channel], meta)):
            topic = str(topics.get(place, meta.get('topic', '')))
            found[name] = ChannelColumn(channel, place, column_unit(meta, place), topic)
    return found


def topic_named(recording: Recording, name: str) -> Topic:
    """Return a topic whose messages the file holds. ParameterError if there is none."""
    if recording.recorded_log is None or name not in recording.topics:
        raise ParameterError(f'there is no topic {name[:80]!r}')
    return recording.topics[name]


def is_message_path(name: str) -> bool:
    """Return whether a name has the form ``/topic:path``."""
    return name.startswith('/') and ':' in name


class RunSeries:
    """The named numbers of a recording.

    A name is a column of ``to_dataframe``, such as ``q.elbow``; any other number in a message, as
    in ``scan.ranges.540``; or ``/topic:path``, with a path for `number_reader`. A trajectory
    controller's topics also have the paths ``target.@JOINT``, and its state ``position.@JOINT``.

    Parameters
    ----------
    outline
        The channels that give the `columns`, if not ``recording.outline()``.
    keep_bytes
        Whole topics of this many bytes in all are kept once they have been read.
    """

    def __init__(
        self, recording: Recording, outline: Frames | None = None, keep_bytes: int = 0
    ) -> None:
        self.recording = recording
        self._outline = outline
        self._kept = KeptBatches(recording, keep_bytes)
        self._set_points: dict[str, SetPoints] = {}

    @property
    def outline(self) -> Frames:
        """The channels' shapes and meta."""
        return self._outline or self.recording.outline()

    @functools.cached_property
    def columns(self) -> dict[str, ChannelColumn]:
        """By name, all but ages and channels too wide to plot."""
        outline = self.outline
        channels = [
            channel
            for channel, shape in outline.shapes.items()
            if channel not in AGE_CHANNELS and math.prod(shape) <= MAX_COLUMNS
        ]
        return frame_columns(outline, channels)

    @functools.cached_property
    def _ages(self) -> dict[str, ChannelColumn]:
        """How old the values of the frames are, which `read` gives at the frames."""
        outline = self.outline
        return frame_columns(outline, (name for name in AGE_CHANNELS if name in outline.shapes))

    def readers(self, name: str) -> dict[str, Reader]:
        """Return how a name is read from each topic that has it: from none, if no message does.

        Raises
        ------
        ParameterError
            If a name of the form ``/topic:path`` is no number.
        """
        column = self.columns.get(name)
        if column is None and is_message_path(name):
            stem, _, path = name.partition(':')
            return self._path_readers(topic_named(self.recording, stem), path)
        log = self.recording.recorded_log
        if log is None:
            return {}
        if column is None:
            signal = Signal(name_parts(name.split('.')), JOINT_TOPICS)
            topics = log.topics
        elif column.topic in log.topics:
            signal = _signal_of(name, column)
            topics = {column.topic: log.topics[column.topic]}
        else:
            return {}
        try:
            signal.bind(topics)
        except ParameterError:
            return {}
        # An age grows between messages, so no message has it.
        return {} if signal.is_age else signal.readers

    def _path_readers(self, topic: Topic, path: str) -> dict[str, Reader]:
        head, _, joint = path.partition('.@')
        if head == 'target' and topic.type in (TRAJECTORY, CONTROLLER_STATE):
            return self.set_points(topic.name).readers(joint)
        if head == 'position' and topic.type == CONTROLLER_STATE:
            return {topic.name: state_reader(topic, joint, POSITION_FIELDS)}
        return {topic.name: number_reader(topic, path)}

    def set_points(self, topic: str) -> SetPoints:
        """Return the targets on a topic of trajectories or of a controller's state."""
        if topic not in self._set_points:
            self._set_points[topic] = SetPoints(self.recording, topic)
        return self._set_points[topic]

    def batches(
        self, topic: str, start: float = -math.inf, end: float = math.inf
    ) -> Iterator[Batch]:
        """Return a topic's messages from `start` to `end` seconds, and some before and after."""
        if (start, end) == (-math.inf, math.inf):
            return self._kept.batches(topic)
        return batches_near(self.recording, topic, start, end)

    def windows(self, seconds: float) -> Iterator[tuple[float, float]]:
        """Return spans of about this length that cover all times, in order."""
        recording = self.recording
        first = 0.0 if recording.recorded_log else float(recording.times.min(initial=0))
        inner = np.arange(first, first + recording.duration(), seconds)[1:].tolist()
        return itertools.pairwise([-math.inf, *inner, math.inf])

    def read(
        self, names: Iterable[str], start: float = -math.inf, end: float = math.inf
    ) -> Iterator[NamedValues]:
        """Yield the values of some names a batch at a time. One that is no number has none.

        Parameters
        ----------
        names
            Only their topics are read.
        start, end
            In seconds. The values may reach somewhat beyond these.
        """
        by_topic = collections.defaultdict[str, dict[str, Reader]](dict)
        of_frames = {}
        for name in names:
            readers = self.readers(name)
            for topic, reader in readers.items():
                by_topic[topic][name] = reader
            if not readers and (column := self.columns.get(name) or self._ages.get(name)):
                of_frames[name] = column
        for topic, readers in by_topic.items():
            yield from self._of_messages(topic, readers, start, end)
        if of_frames:
            yield from self._of_frames(of_frames, start, end)

    def lines(
        self, names: Iterable[str], start: float = -math.inf, end: float = math.inf
    ) -> dict[str, Line]:
        """Return each name's values from `start` seconds and before `end`, in order of time."""
        parts = {name: [NO_LINE] for name in names}
        for name, times, values in self.read(parts, start, end):
            is_within = (times >= start) & (times < end)
            parts[name].append(Line(times[is_within], values[is_within]))
        return {name: in_order(lines) for name, lines in parts.items()}

    def _of_messages(
        self, topic: str, readers: Mapping[str, Reader], start: float, end: float
    ) -> Iterator[NamedValues]:
        for batch in self.batches(topic, start, end):
            times = (batch.time_ns - self.recording.start_ns) / NS_PER_S
            for name, reader in readers.items():
                rows, values = reader(batch)
                if values.dtype != object and values.size:
                    yield NamedValues(name, times[rows], values[:, 0])

    def _of_frames(
        self, columns: Mapping[str, ChannelColumn], start: float, end: float
    ) -> Iterator[NamedValues]:
        channels = list({column.channel for column in columns.values()})
        for block in self.recording.grid.window(start, end).blocks(channels):
            for name, column in columns.items():
                flat = block.channels[column.channel].reshape(len(block.times), -1)
                yield NamedValues(name, block.times, flat[:, column.place].astype(float))


def _signal_of(name: str, column: ChannelColumn) -> Signal:
    words = column.channel.split('.')
    if element := name[len(column.channel) + 1 :]:
        words.append(element)
    if column.channel in JOINT_CHANNELS:
        # A joint's name is one part, even if it has dots or is a number.
        return Signal(tuple(words), [column.topic])
    return Signal(name_parts(words), [column.topic])
