"""Operations on the values of frames, which hold each source's last message."""

from __future__ import annotations

import numpy as np

from skelarm_recording.recording.latest import latest_at
from skelarm_recording.sampling.habits import (
    GAP_PERIODS,
    MIN_GAP_S,
    MIN_INTERVALS,
    gap_after,
    rhythm_of,
)
from skelarm_recording.series.ages import is_new_sample

#: This many frames or messages tell their usual period as well as the whole run does.
TYPICAL_COUNT = 32
_TOLERANCE_S = 1e-6
#: A step is a leap if it is longer than this many metres, and faster than this many a second.
_LEAP_M = 0.05
_LEAP_SPEED = 3.0
#: Positions alternate where this many leaps are undone within this many seconds.
_MIN_RETURNS = 3
_NEARBY_S = 0.5


def ground_speed(
    times: np.ndarray, x: np.ndarray, y: np.ndarray, age: np.ndarray | None = None
) -> np.ndarray:
    """Return the length of the velocity by central differences, one-sided at the ends.

    With `age`, differences are taken between the source's own samples, since held values would
    give a comb of zeros and spikes. Where positions `is_alternating`, it is NaN.

    Parameters
    ----------
    times, age
        In seconds.
    x, y
        In metres.
    """
    known = np.isfinite(x + y)
    stamps = times if age is None else np.where(np.isfinite(age), times - age, times)
    new = known & is_new_sample(stamps)
    rows = np.flatnonzero(new)
    if len(rows) < 2:
        return np.where(known, 0.0, np.nan)
    before = np.r_[rows[0], rows[:-1]]
    after = np.r_[rows[1:], rows[-1]]
    with np.errstate(divide='ignore', invalid='ignore'):
        speed = np.hypot(x[after] - x[before], y[after] - y[before])
        speed /= stamps[after] - stamps[before]
    speed[is_alternating(stamps[rows], x[rows], y[rows])] = np.nan
    return np.where(known, speed[np.cumsum(new) - 1], np.nan)


def is_alternating(times: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Mark where positions leap back and forth, as those of two robots on one topic do."""
    steps = np.column_stack([np.diff(x), np.diff(y)])
    lengths = np.hypot(*steps.T)
    leaps = np.flatnonzero((lengths > _LEAP_M) & (lengths > _LEAP_SPEED * np.diff(times)))
    is_undone = (steps[leaps[1:]] * steps[leaps[:-1]]).sum(axis=1) < 0
    returns = np.sort(times[leaps[1:][is_undone]])
    nearby = returns.searchsorted(times + _NEARBY_S) - returns.searchsorted(times - _NEARBY_S)
    return nearby >= _MIN_RETURNS


def silent(times: np.ndarray, age: np.ndarray) -> np.ndarray:
    """Mark the rows that hold an old value of a regular source which had stopped sending."""
    quiet = np.zeros(len(age), bool)
    if not (age > MIN_GAP_S).any():
        return quiet
    stamps = times - age
    starts = np.flatnonzero(is_new_sample(stamps))
    period = rhythm_of(stamps[starts])[0].period
    if not period:
        return quiet
    # Counted from a message's first row, not its stamp, so that latency is not taken for silence.
    ends = np.r_[starts[1:], len(times)]
    waited = times[ends - 1] - times[starts]
    long = waited > gap_after(period)
    for start, end in zip(starts[long], ends[long], strict=True):
        quiet[start:end] = times[start:end] - times[start] > 1.5 * period
    return quiet


def can_find_silence(times: np.ndarray, age: np.ndarray, margin_s: float) -> bool:
    """Return whether a window, read with this margin, has enough messages for `silent`.

    Parameters
    ----------
    times, age
        Each frame's time, and the age of the message that it holds, in seconds.
    margin_s
        How much was read before the window.
    """
    if not (age > MIN_GAP_S).any():
        return True
    stamps = times - age
    periods = np.diff(stamps[is_new_sample(stamps)])
    return len(periods) >= TYPICAL_COUNT and bool(margin_s > gap_after(np.median(periods)))


class SilenceDetector:
    """Finds silent sources in live rows, each of which has the ages of `count` sources."""

    def __init__(self, count: int) -> None:
        self._stamps, self._shown, self._periods = np.full((3, count), np.nan)
        self._messages = np.zeros(count, int)

    def silent(self, time: float, ages: np.ndarray) -> np.ndarray:
        """Take a row, and mark the sources that have stopped sending."""
        stamps = time - ages
        new = np.isfinite(ages) & ~(np.abs(stamps - self._stamps) < _TOLERANCE_S)
        # A running mean that one long silence cannot drag far.
        interval = np.fmin(stamps - self._stamps, GAP_PERIODS * self._periods)
        mean = np.where(np.isnan(self._periods), interval, 0.8 * self._periods + 0.2 * interval)
        self._periods[new] = mean[new]
        self._stamps[new] = stamps[new]
        self._shown[new] = time
        self._messages += new
        timeout_s = np.fmax(GAP_PERIODS * self._periods, MIN_GAP_S)
        return (self._messages > MIN_INTERVALS) & (time - self._shown > timeout_s)


def usual_step(times: np.ndarray) -> float:
    """Return the median of the positive steps between times, or 0 if there is none."""
    steps = np.diff(times)
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0


def missing_frames(times: np.ndarray) -> np.ndarray:
    """Mark each row after which frames are missing."""
    steps = np.diff(times)
    usual = usual_step(times)
    if not usual:
        return np.zeros(len(times), bool)
    regular = np.mean(np.abs(steps - usual) < 0.01 * usual) > 0.9
    return np.r_[steps > (1.5 * usual if regular else gap_after(usual)), False]


def resample(
    times: np.ndarray, source_times: np.ndarray, values: np.ndarray, breaks: np.ndarray
) -> np.ndarray:
    """Interpolate linearly, with NaN outside the source's span and within its gaps.

    Parameters
    ----------
    times
        Where values are wanted, in seconds.
    source_times, values
        The samples, in order of time.
    breaks
        For each sample, whether a gap follows it.
    """
    if not len(source_times):
        return np.full(len(times), np.nan)
    left = latest_at(source_times, times + _TOLERANCE_S)
    early = left < 0
    left = np.maximum(left, 0)
    right = np.minimum(left + 1, len(values) - 1)
    offset = times - source_times[left]
    with np.errstate(divide='ignore', invalid='ignore'):
        fraction = offset / (source_times[right] - source_times[left])
        between = values[left] + fraction * (values[right] - values[left])
    between[breaks[left] | (left == right)] = np.nan
    return np.where(early, np.nan, np.where(offset <= _TOLERANCE_S, values[left], between))
