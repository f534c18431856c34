"""Evaluating a condition at every message that it reads, as the messages go by."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from skelarm_recording.errors import ParameterError
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.topics import LOG, Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.latest import latest_at
from skelarm_recording.series.conditions import Condition, Name
from skelarm_recording.series.signals import Signal

#: An age grows between messages, so it is also looked at this often, up to a number of times.
_AGE_STEP_NS = NS_PER_S // 100
_MAX_AGE_STEPS = 10_000
#: A log line is an event and not a state: its values hold for only this long.
LOG_LINE_HOLD_NS = 2 * NS_PER_S
#: Arrival numbers are doubled, so that a look between two messages has a number of its own.
_PLACES = 2


class Moments(NamedTuple):
    """The moments at which a condition is evaluated, and each name's value at them."""

    times_ns: np.ndarray
    values: dict[Name | str, np.ndarray]


class _Series(NamedTuple):
    """A signal's readings in order of arrival. A place is an arrival number times `_PLACES`."""

    places: np.ndarray
    times_ns: np.ndarray
    values: np.ndarray


class ConditionWatch:
    """Lines up the names of one condition. Each holds its last value until its next message.

    A message counts from when it was received.
    """

    def __init__(
        self, condition: Condition, joint_topics: Sequence[str], names: Sequence[Name] = ()
    ) -> None:
        """`names` are those to read, if not all of the condition's."""
        self.condition = condition
        self.signals = [Signal(name, joint_topics) for name in names or condition.names]
        self._joint_topics = joint_topics
        self._topics: dict[str, Topic] = {}
        self._last: dict[Name, _Series] = {}
        self._now_ns: int | None = None

    def bind(self, topics: Mapping[str, Topic]) -> None:
        """Look for the names among these topics. ParameterError if one lacks a named field."""
        if topics != self._topics:
            self._topics = dict(topics)
            for signal in self.signals:
                try:
                    signal.bind(topics)
                except ParameterError as error:
                    raise self.condition.error(str(error)) from error

    def also_read(self, name: Name) -> None:
        """Give the value of one more name at each moment. ParameterError as for `bind`."""
        if all(signal.name != name for signal in self.signals):
            signal = Signal(name, self._joint_topics)
            signal.bind(self._topics)
            self.signals.append(signal)

    @property
    def topics(self) -> set[str]:
        """The topics that it reads."""
        return {topic for signal in self.signals for topic in signal.readers}

    def unknown_names(self) -> list[str]:
        """Return a sentence on each name that has matched no topic or joint."""
        return list(filter(None, (signal.why_unknown(self._topics) for signal in self.signals)))

    def restart(self, now_ns: int) -> None:
        """Drop the values that are held, after a jump of the clock. Ages count from the jump."""
        ages = [signal.name for signal in self.signals if signal.is_age]
        at_jump = _Series(np.array([-_PLACES]), np.array([now_ns]), np.zeros((1, 1)))
        self._last = dict.fromkeys(self._last.keys() & ages, at_jump)
        self._now_ns = now_ns

    def advance(self, batches: Sequence[Batch], now_ns: int | None) -> Moments:
        """Take the next messages. Ages are looked at up to `now_ns`, or not at all if None."""
        read = {signal.name: _read(signal, batches) for signal in self.signals}
        fresh = [series for parts in read.values() for series in parts]
        places, firsts = np.unique(_joined([series.places for series in fresh]), return_index=True)
        times_ns = _joined([series.times_ns for series in fresh])[firsts]
        if now_ns is not None and any(signal.is_age for signal in self.signals):
            places, times_ns = self._with_age_steps(places, times_ns, now_ns)
        values: dict[Name | str, np.ndarray] = {}
        for signal in self.signals:
            values[signal.name] = self._held(signal, read[signal.name], places, times_ns)
        return Moments(times_ns, values)

    def _with_age_steps(
        self, places: np.ndarray, times_ns: np.ndarray, now_ns: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add moments just before each message, at which ages are greatest, and between them."""
        first_ns = times_ns.min(initial=now_ns) if self._now_ns is None else self._now_ns
        step_ns = max(_AGE_STEP_NS, (now_ns - first_ns) // _MAX_AGE_STEPS)
        steps_ns = np.arange(now_ns, first_ns, -step_ns)
        self._now_ns = now_ns
        before = np.append(places, -_PLACES)[latest_at(times_ns, steps_ns)]
        places = np.concatenate([places - 1, places, before + 1])
        times_ns = np.concatenate([times_ns, times_ns, steps_ns])
        order = np.lexsort((places, times_ns))
        return places[order], times_ns[order]

    def _held(
        self, signal: Signal, parts: list[_Series], places: np.ndarray, times_ns: np.ndarray
    ) -> np.ndarray:
        if signal.name in self._last:
            parts = [self._last[signal.name], *parts]
        if not parts:
            return np.full((len(places), 1), np.nan)
        width = max(part.values.shape[1] for part in parts)
        read_places = _joined([part.places for part in parts])
        read_ns = _joined([part.times_ns for part in parts])
        values = np.full((len(read_places) + 1, width), np.nan, parts[0].values.dtype)
        row = 0
        for part in parts:
            values[row : row + len(part.places), : part.values.shape[1]] = part.values
            row += len(part.places)
        last = [read_places.argmax()]
        self._last[signal.name] = _Series(np.array([-_PLACES]), read_ns[last], values[last])
        rows = latest_at(read_places, places)
        if signal.is_age:
            return np.where(rows < 0, np.nan, (times_ns - read_ns[rows]) / NS_PER_S)[:, None]
        if {self._topics[name].type for name in signal.readers} == {LOG}:
            rows[times_ns - read_ns[rows] > LOG_LINE_HOLD_NS] = -1
        return values[rows]


def _read(signal: Signal, batches: Sequence[Batch]) -> list[_Series]:
    found = []
    for batch in batches:
        if len(batch) and (reader := signal.readers.get(batch.topic.name)):
            rows, values = reader(batch)
            if len(rows):
                found.append(
                    _Series(batch.arrival[rows] * _PLACES, batch.receive_ns[rows], values)
                )
    return found


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int64), *arrays])
