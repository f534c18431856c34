"""Readers of the plot channels that no message holds: the ground speed, and a sole's height."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping

import numpy as np

from skelarm_recording.analysis.plotting.series import ground_speed, is_alternating
from skelarm_recording.analysis.plotting.traces import Arrays, Trace
from skelarm_recording.errors import RecordingWarning
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.latest import latest_at
from skelarm_recording.sampling.habits import STALE_S
from skelarm_recording.series.run_series import AGE_CHANNELS, RunSeries
from skelarm_recording.series.signals import Reader, Readings


class SpeedReader:
    """Reads the speed between the positions of a topic, and warns once if they have none."""

    def __init__(self, read_x: Reader, read_y: Reader) -> None:
        self._read_x = read_x
        self._read_y = read_y
        self._has_warned = False

    def __call__(self, batch: Batch) -> Readings:
        rows, xs = self._read_x(batch)
        if len(rows) < 2:  # One position has no speed.
            return Readings(rows[:0], np.empty((0, 1)))
        times = (batch.time_ns[rows] - batch.time_ns[0]) / NS_PER_S
        x = xs[:, 0]
        y = self._read_y(batch).values[:, 0]
        if not self._has_warned and is_alternating(times, x, y).any():
            self._has_warned = True
            warnings.warn(
                f'{batch.topic.name} leaps back and forth between several poses, as when sources '
                'share a topic: no speed is drawn there',
                RecordingWarning,
                stacklevel=1,
            )
        return Readings(rows, ground_speed(times, x, y)[:, None])


def named_trace(beside: Trace, series: RunSeries, name: str) -> Trace:
    """Return the trace of a number that no frame holds, to draw on the channel of another.

    Parameters
    ----------
    beside
        The trace whose channel it is drawn on.
    series, name
        The run's numbers, and the name of this one among them.
    """

    def compute(arrays: Arrays) -> np.ndarray:
        times = arrays['time']
        if not len(times):
            return np.empty(0)
        line = series.lines([name], times.min() - STALE_S, times.max() + STALE_S)[name]
        return np.append(line.values, np.nan)[latest_at(line.times, times)]

    return Trace(beside.channel, beside.needs, compute, name=name)


class TraceAtMessages:
    """Computes a trace at each message of one topic, from the latest values of all that it needs.

    Parameters
    ----------
    shapes
        Those of the stored channels.
    """

    def __init__(
        self, trace: Trace, series: RunSeries, shapes: Mapping[str, tuple[int, ...]]
    ) -> None:
        self._trace = trace
        self._series = series
        self._widths = {name: math.prod(shapes[name]) for name in trace.needs}
        self.columns = {
            name: column
            for name, column in series.columns.items()
            if column.channel in trace.needs
        }

    def __call__(self, batch: Batch) -> Readings:
        times = (batch.time_ns - self._series.recording.start_ns) / NS_PER_S
        # Stale values are NaN here already, so their ages may all be 0.
        arrays = {
            name: np.full((len(times), width), 0.0 if name in AGE_CHANNELS else np.nan)
            for name, width in self._widths.items()
        }
        lines = self._series.lines(self.columns, times.min() - STALE_S, times.max() + STALE_S)
        for name, column in self.columns.items():
            line = lines[name]
            if len(line.times):
                rows = latest_at(line.times, times)
                is_fresh = (rows >= 0) & (times - line.times[rows] <= STALE_S)
                arrays[column.channel][is_fresh, column.place] = line.values[rows[is_fresh]]
        values = self._trace.compute({**arrays, 'time': times})
        return Readings(np.arange(len(times)), values[:, None])
