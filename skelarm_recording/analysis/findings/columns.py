"""A recording's columns that tell most, and their extremes in each slice of a window of time."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from skelarm_recording.series.run_series import RunSeries

#: A column's name, some times in seconds, and its values at them.
Readings = tuple[str, np.ndarray, np.ndarray]


class Envelope(NamedTuple):
    """The least and greatest value in each slice of a window that has any, at its middle."""

    times: np.ndarray
    low: np.ndarray
    high: np.ndarray


def envelopes_of(
    readings: Iterable[Readings], start: float, end: float, slices: int
) -> dict[str, Envelope]:
    """Return an envelope for each name that has a finite value from `start` to `end`.

    Parameters
    ----------
    start, end, slices
        A window in seconds, and the number of equal slices that it is cut into.
    """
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


class RunColumns(RunSeries):
    """A run's named numbers as the report draws them."""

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
        return envelopes_of(self.read(names, start, end), start, end, slices)
