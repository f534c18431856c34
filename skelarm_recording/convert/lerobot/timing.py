"""When an episode's frames are, and which picture or message of each source goes with each."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.recording.latest import SAME_TIME_S, latest_at
from skelarm_recording.sampling.habits import MIN_FINAL_GAP_S, gap_after

#: A camera whose rate is within this share of the dataset's gives a frame for each picture.
_RATE_TOLERANCE = 0.1
#: How far after a frame a message may be stamped and still be its own, as shares of a period.
_LEADS = (0.0, 0.125, 0.25, 0.375, 0.5)


@dataclass(frozen=True, eq=False)
class TimedSource:
    """A camera, or a number that is measured steadily. `times` are rising seconds."""

    name: str
    times: np.ndarray

    @functools.cached_property
    def period(self) -> float:
        """The usual seconds between its items; 0 if it has only one."""
        return usual_period(self.times)

    def within(self, first: float, last: float) -> TimedSource:
        """Return its items from one time to another."""
        return TimedSource(self.name, self.times[(self.times >= first) & (self.times <= last)])


def usual_period(times: np.ndarray) -> float:
    """Return the mean interval of some times, leaving out those in which an item was missed."""
    steps = np.diff(np.unique(times))
    if not len(steps):
        return 0.0
    middle = np.sort(steps)[(len(steps) - 1) // 2]
    usual = steps[steps < 1.5 * middle]
    unbroken = steps[steps <= gap_after(middle)]
    # Items that come in bursts have no usual interval, and their mean is all there is to go by.
    return float(usual.mean() if usual.sum() > unbroken.sum() / 2 else unbroken.mean())


def has_rate(period: float, fps: int) -> bool:
    """Return whether items of this period can each be a frame."""
    return period > 0 and (round(1 / period) == fps or abs(period * fps - 1) <= _RATE_TOLERANCE)


def between_pauses(sources: Sequence[TimedSource]) -> list[tuple[float, float]]:
    """Return the first and last time of each stretch. A pause is a gap of all the sources."""
    times = np.unique(np.concatenate([source.times for source in sources]))
    longest = min((gap_after(each.period) for each in sources if each.period), default=math.inf)
    starts = [0, *(np.flatnonzero(np.diff(times) > longest) + 1).tolist(), len(times)]
    return [(float(times[a]), float(times[b - 1])) for a, b in itertools.pairwise(starts)]


def require_unbroken(source: TimedSource, first: float, last: float) -> None:
    """Raise FormatError if a source, once it has begun, is silent while the others go on."""
    longest = gap_after(source.period)
    times = source.within(first, last).times
    advice = 'cut it with --start and --end'
    is_gap = np.diff(times) > longest
    if is_gap.any():
        row = is_gap.argmax()
        raise FormatError(
            f'{source.name} is silent from {times[row]:.2f} s to {times[row + 1]:.2f} s, '
            f'which would give frozen frames: {advice}'
        )
    heard = source.times[source.times <= last]
    if len(heard) and last - max(heard[-1], first) > max(longest, MIN_FINAL_GAP_S):
        raise FormatError(
            f'{source.name} stops at {heard[-1]:.2f} s of {last:.2f} s, '
            f'which would give frozen frames: {advice}'
        )


def frame_times(camera: TimedSource | None, first: float, last: float, fps: int) -> np.ndarray:
    """Return the times of a camera's pictures, or of those nearest to `fps` if it is faster.

    With no camera, or a slower one, the frames are on a grid.

    Parameters
    ----------
    camera
        The one that the frames follow.
    first, last
        The stretch, in seconds of the recording.
    fps
        The dataset's frames per second.
    """
    if camera is None:
        return _grid(first, last, fps)
    times = np.unique(camera.within(first, last).times)
    if has_rate(camera.period, fps) or len(times) < 2:
        return times
    grid = _grid(times[0], times[-1] + min(camera.period, 1 / fps) / 2, fps)
    if camera.period > 1 / fps:
        return grid
    return times[np.unique(((times[:-1] + times[1:]) / 2).searchsorted(grid))]


def _grid(first: float, last: float, fps: int) -> np.ndarray:
    return first + np.arange(math.floor((last - first + 1e-6) * fps) + 1) / fps


def paired(times: np.ndarray, frames: np.ndarray, beats: np.ndarray) -> np.ndarray:
    """Return for each frame the index of the latest of some `times`, or -1 before the first.

    `beats` are the frames, or all the pictures that they were chosen from. Items that come in step
    with those fall now just before one and now just after it, so that some would be shown twice
    and others never. They are given the least lead that cures it.
    """
    period = min(usual_period(times), usual_period(beats))
    if not period:
        return latest_at(times, frames)
    shared = beats[(beats >= times[0] - SAME_TIME_S) & (beats <= times[-1] + SAME_TIME_S)]

    def slips(lead: float) -> int:
        steps = np.diff(latest_at(times, shared + lead * period))
        return int(min(np.count_nonzero(steps == 0), np.count_nonzero(steps > 1)))

    return latest_at(times, frames + min(_LEADS, key=slips) * period)
