"""A recording's numbers by the names of ``to_dataframe``, and their values in a window of time."""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skelarm_recording.analysis.plotting.channels import AGE_CHANNELS, column_unit
from skelarm_recording.analysis.plotting.traces import MAX_COLUMNS
from skelarm_recording.errors import ParameterError
from skelarm_recording.messages.topics import Message, MessageLog
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.model.frames import JOINT_CHANNELS, flat_names
from skelarm_recording.model.recording import Recording
from skelarm_recording.sampling.chunk import chunks_of
from skelarm_recording.series.conditions import Name
from skelarm_recording.series.signals import Signal

#: A log is in order of receive time, so this much more is read to find a window's stamps.
_LATENCY_NS = 2 * NS_PER_S
_CHUNK_BYTES = 4 << 20

#: A column's name, some times in seconds, and its values at them.
Readings = tuple[str, np.ndarray, np.ndarray]


class Column(NamedTuple):
    """One number of a stored channel."""

    channel: str
    place: int
    unit: str
    topic: str


class Envelope(NamedTuple):
    """The least and greatest value in each slice of a window that has any, at its middle."""

    times: np.ndarray
    low: np.ndarray
    high: np.ndarray


def envelopes_of(
    readings: Iterable[Readings], start: float, end: float, slices: int
) -> dict[str, Envelope]:
    """Return an envelope for each name that has a finite value from `start` to `end`."""
    extremes = collections.defaultdict[str, np.ndarray](lambda: np.full((2, slices), np.nan))
    step = (end - start) / slices
    for name, times, values in readings:
        is_kept = (times >= start) & (times <= end) & np.isfinite(values)
        places = ((times[is_kept] - start) / step).astype(int).clip(0, slices - 1)
        np.fmin.at(extremes[name][0], places, values[is_kept])
        np.fmax.at(extremes[name][1], places, values[is_kept])
    return {
        name: Envelope(start + (places + 0.5) * step, low[places], high[places])
        for name, (low, high) in extremes.items()
        if len(places := np.flatnonzero(~np.isnan(low)))
    }


def messages_near(
    recording: Recording, topics: Collection[str], start: float, end: float
) -> Iterator[Message]:
    """Return the messages from `start` to `end` seconds, and some before and after."""
    first_ns, last_ns = (recording.start_ns + round(time * NS_PER_S) for time in (start, end))
    return itertools.takewhile(
        lambda message: min(message.time_ns, message.receive_ns) <= last_ns + _LATENCY_NS,
        recording.log.read(topics, first_ns - _LATENCY_NS) if topics else (),
    )


def name_parts(words: Iterable[str]) -> Name:
    """Return the words of a dotted name, with those that can be an index as numbers."""
    return tuple(int(word) if word.isdecimal() and len(word) < 19 else word for word in words)


class RunColumns:
    """Reads columns from every message, or from the frames where the file holds no messages."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording

    @functools.cached_property
    def columns(self) -> dict[str, Column]:
        """By name, all but ages and channels too wide to plot."""
        outline, found = self.recording.outline(), {}
        for channel, shape in outline.shapes.items():
            if channel not in AGE_CHANNELS and math.prod(shape) <= MAX_COLUMNS:
                meta = outline.meta.get(channel, {})
                own = outline.meta.get('q', {}) if channel in JOINT_CHANNELS else {}
                topics = dict(enumerate(own.get('topics', ())))
                for place, name in enumerate(flat_names(channel, shape, meta)):
                    topic = str(topics.get(place, meta.get('topic', '')))
                    found[name] = Column(channel, place, column_unit(meta, place), topic)
        return found

    def telling(self, topic: str | None = None, most: int = 64) -> tuple[str, ...]:
        """Return the columns that best show what a topic, or the whole robot, was doing."""
        names = [
            name
            for name, column in self.columns.items()
            if topic in (None, column.topic) and 'covariance' not in name
        ]
        joints = [name for name in names if self.columns[name].channel in ('q', 'tau')]
        # A topic's own fields come in vectors, and the standard columns only repeat them.
        fields = [name for name in names if '.' in name] if topic else []
        return tuple(joints[: 2 * most] or (fields or names)[:most])

    def envelopes(
        self, names: Sequence[str], start: float, end: float, slices: int
    ) -> dict[str, Envelope]:
        """Return those of the columns that have a finite value from `start` to `end` seconds.

        Besides `columns`, a name may be any number in a message, such as ``scan.ranges.540``.
        """
        return envelopes_of(
            self._readings(list(dict.fromkeys(names)), start, end), start, end, slices
        )

    def _readings(self, names: list[str], start: float, end: float) -> Iterator[Readings]:
        log, signals = self.recording.recorded_log, {}
        if log:
            signals = {name: own for name in names if (own := self.signal(name, log))}
            yield from self._of_messages(signals, log, start, end)
        others = {n: self.columns[n] for n in names if n not in signals and n in self.columns}
        if others:
            channels = list({column.channel for column in others.values()})
            for block in self.recording.grid.window(start, end).blocks(channels):
                for name, column in others.items():
                    flat = block.channels[column.channel].reshape(len(block.times), -1)
                    yield name, block.times, flat[:, column.place].astype(float)

    def signal(self, name: str, log: MessageLog) -> Signal | None:
        """Return how a column, or any other number in a message, is read, if it can be."""
        column = self.columns.get(name, Column(name, 0, '', ''))
        # A joint's name is one part, even if it has dots or is a number.
        words = [*column.channel.split('.'), *filter(None, [name[len(column.channel) + 1 :]])]
        is_joint = column.channel in JOINT_CHANNELS
        signal = Signal(tuple(words) if is_joint else name_parts(words), [column.topic])
        own = {column.topic: log.topics[column.topic]} if column.topic in log.topics else None
        try:
            signal.bind(own or log.topics)
        except ParameterError:
            return None
        return signal if signal.readers else None

    def _of_messages(
        self, signals: dict[str, Signal], log: MessageLog, start: float, end: float
    ) -> Iterator[Readings]:
        zero_ns = self.recording.start_ns
        topics = {topic for signal in signals.values() for topic in signal.readers}
        messages = messages_near(self.recording, topics, start, end)
        stamped = ((m.topic, m.time_ns, m.data) for m in messages)
        for chunk in chunks_of(log.topics, stamped, _CHUNK_BYTES):
            for batch in chunk.batches:
                times = (batch.receive_ns - zero_ns) / NS_PER_S
                for name, signal in signals.items():
                    if reader := signal.readers.get(batch.topic.name):
                        rows, values = reader(batch)
                        if values.dtype != object:
                            yield name, times[rows], values[:, 0]
