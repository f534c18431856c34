"""Values at ascending times, in which NaN means no value, and the points that draw them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Line(NamedTuple):
    """Values at ascending times, with NaN for a gap. A held value stands until the next."""

    times: np.ndarray
    values: np.ndarray
    is_held: bool = False

    def within(
        self, start: float, end: float, width: int, breaks: np.ndarray | None = None
    ) -> Line:
        """Return the points that draw it on `width` pixels, keeping each spike and gap."""
        if breaks is None:
            breaks = np.zeros(len(self.times), bool)
        drawn = plot_window(self.times, breaks, start, end, width)
        return Line(drawn.times, drawn.points(self.values), self.is_held)

    def shifted(self, seconds: float) -> Line:
        """Return it that much later."""
        return self._replace(times=self.times + seconds)

    def stepped(self, end: float) -> Line:
        """Return the corners of a held line, which stands until `end`. Any other is unchanged."""
        if not (self.is_held and len(self.times)):
            return self
        times = np.append(self.times.repeat(2)[1:], max(end, self.times[-1]))
        return Line(times, self.values.repeat(2))


NO_LINE = Line(np.empty(0), np.empty(0))


def in_order(parts: Sequence[Line]) -> Line:
    """Return one line of the values of several, sorted by time."""
    times = np.concatenate([part.times for part in parts])
    values = np.concatenate([part.values for part in parts])
    if (np.diff(times) < 0).any():
        order = np.argsort(times, kind='stable')
        return Line(times[order], values[order])
    return Line(times, values)


def unwrap(angles: np.ndarray) -> np.ndarray:
    """Remove jumps of a whole turn, also across gaps."""
    known = np.isfinite(angles)
    result = np.full(len(angles), np.nan)
    result[known] = np.unwrap(angles[known])
    return result


class PlotWindow(NamedTuple):
    """The rows to draw for a span of time.

    Attributes
    ----------
    times
        The time of each point.
    rows
        The rows of the run that the window covers.
    starts
        Where each bucket begins within `rows`, or None if every sample is a point.
    breaks
        For each bucket or sample, whether frames are missing in it or after it.
    """

    times: np.ndarray
    rows: slice
    starts: np.ndarray | None
    breaks: np.ndarray

    def points(self, values: np.ndarray) -> np.ndarray:
        """Return a value for each of `times`: the samples, or each bucket's extremes and end."""
        values = values[self.rows]
        if self.starts is None:
            return np.insert(values, np.flatnonzero(self.breaks) + 1, np.nan)
        low = np.fmin.reduceat(values, self.starts)
        high = np.fmax.reduceat(values, self.starts)
        first = values[self.starts]
        last = values[np.r_[self.starts[1:], len(values)] - 1]
        broken = self.breaks | np.isnan(np.add.reduceat(values, self.starts))
        falling = first > last
        extremes = [np.where(falling, high, low), np.where(falling, low, high)]
        return np.stack([*extremes, np.where(broken, np.nan, last)], 1).ravel()


def plot_window(
    times: np.ndarray, breaks: np.ndarray, start: float, end: float, width: int
) -> PlotWindow:
    """Choose the points to draw on `width` pixels, keeping spikes and gaps of one sample."""
    # One row beyond each edge lets the line run to the border.
    first = max(int(np.searchsorted(times, start, 'right')) - 1, 0)
    rows = slice(first, max(int(np.searchsorted(times, end, 'left')), first) + 1)
    times = times[rows]
    breaks = breaks[rows].copy()
    breaks[-1:] = False
    if len(times) <= 3 * width:
        after = np.flatnonzero(breaks)
        return PlotWindow(np.insert(times, after + 1, times[after]), rows, None, breaks)
    edges = np.searchsorted(times, np.linspace(start, end, width, endpoint=False))
    starts = np.unique(np.r_[0, edges[edges < len(times)], len(times) - 1])
    begin = times[starts]
    finish = times[np.r_[starts[1:], len(times)] - 1]
    points = np.stack([begin, finish, finish], 1).ravel()
    return PlotWindow(points, rows, starts, np.logical_or.reduceat(breaks, starts))
