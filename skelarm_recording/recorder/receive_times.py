"""When messages arrived, on the wall clock and on a simulated one.

Fast DDS reports each message's receive time, but after a stall it reports the stall's end.
Cyclone DDS gives 0, or the moment of taking. The senders' own times then give the spacing.
"""

from __future__ import annotations

import numpy as np


class ReceiveTimes:
    """The wall times of one subscription's messages."""

    def __init__(self) -> None:
        #: What is added to a sender's time to get ours.
        self._offset_ns = self._latest_ns = 0
        self._step_ns = 0

    def shift(self, step_ns: int) -> None:
        """Follow a step of the wall clock. Waiting messages have stamps from both sides."""
        self._latest_ns += step_ns
        self._step_ns += step_ns

    def of(
        self,
        received_ns: np.ndarray,
        sent_ns: np.ndarray,
        since_ns: int,
        taking_ns: tuple[int, int],
        is_backlog: bool,
    ) -> np.ndarray:
        """Return non-decreasing receive times for the messages of one take.

        They came after `since_ns`. `taking_ns` is when the take began and ended.
        """
        began_ns, ended_ns = taking_ns
        if self._step_ns:
            received_ns = _after_step(received_ns, self._step_ns, since_ns, ended_ns)
            sent_ns = _after_step(
                sent_ns, self._step_ns, since_ns - self._offset_ns, ended_ns - self._offset_ns
            )
            self._step_ns = 0
        is_known = (received_ns > 0) & (received_ns < began_ns) & (not is_backlog)
        if is_known.any():
            self._offset_ns = int((received_ns - sent_ns)[is_known].min())
        elif sent_ns.all():
            # Change the offset only enough to put every message between the two takes.
            least_ns, most_ns = since_ns - int(sent_ns.min()), ended_ns - int(sent_ns.max())
            self._offset_ns = min(max(self._offset_ns, least_ns), most_ns)
        estimates = np.where(sent_ns, sent_ns + self._offset_ns, ended_ns)
        # A topic keeps its order, unless the wall clock has been set back.
        least_ns = max(since_ns, self._latest_ns) if self._latest_ns <= ended_ns else since_ns
        times_ns = np.where(is_known, received_ns, estimates).clip(least_ns, ended_ns)
        times_ns = np.maximum.accumulate(times_ns)
        self._latest_ns = int(times_ns[-1])
        return times_ns


def _after_step(times_ns: np.ndarray, step_ns: int, first_ns: int, last_ns: int) -> np.ndarray:
    """Add a step to the times from before it: those that it brings nearer to where they belong."""

    def distance_ns(values_ns: np.ndarray) -> np.ndarray:
        return np.abs(values_ns - values_ns.clip(first_ns, last_ns))

    is_before = (times_ns > 0) & (distance_ns(times_ns + step_ns) < distance_ns(times_ns))
    return np.where(is_before, times_ns + step_ns, times_ns)


class SimulatedClock:
    """The recent readings of ``/clock``, and the wall time at which each came."""

    def __init__(self) -> None:
        self._wall_ns = self._readings_ns = np.empty(0, np.int64)

    def shift(self, step_ns: int) -> None:
        """Follow a step of the wall clock."""
        self._wall_ns = self._wall_ns + step_ns

    def add(self, wall_ns: np.ndarray, readings_ns: np.ndarray, since_ns: int) -> None:
        """Take readings, and forget those that no message from `since_ns` on can need."""
        first = max(int(self._wall_ns.searchsorted(since_ns)) - 1, 0)
        earlier_ns = np.minimum(self._wall_ns[first:], wall_ns.min(initial=2**62))
        self._wall_ns = np.append(earlier_ns, wall_ns)
        self._readings_ns = np.append(self._readings_ns[first:], readings_ns)

    def at(self, wall_ns: np.ndarray, is_backlog: bool) -> np.ndarray:
        """Return the latest reading at each wall time, or 0 before the first.

        In a backlog readings may be missing, so the clock is taken to have run evenly between two.
        """
        after = self._wall_ns.searchsorted(wall_ns, 'right')
        readings_ns = np.append(0, self._readings_ns)[after]
        if is_backlog:
            inner = np.flatnonzero((after > 0) & (after < len(self._wall_ns)))
            later = after[inner]
            share = (wall_ns[inner] - self._wall_ns[later - 1]) / np.diff(self._wall_ns)[later - 1]
            steps_ns = np.diff(self._readings_ns)[later - 1].clip(0)
            readings_ns[inner] += (share * steps_ns).astype(np.int64)
        return readings_ns
