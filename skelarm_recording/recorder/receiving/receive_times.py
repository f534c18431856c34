"""When messages arrived, on the wall clock and on a simulated one.

Fast DDS reports each message's receive time, but after a stall it reports the stall's end.
Cyclone DDS gives 0, or the moment of taking. The senders' own times then give the spacing.
"""

from __future__ import annotations

import itertools
import operator

import numpy as np


class ReceiveTimes:
    """The wall times of one subscription's messages."""

    def __init__(self) -> None:
        #: What is added to a sender's time to get ours.
        self._offset_ns = 0
        self._latest_ns = 0
        self._step_ns = 0

    def shift(self, step_ns: int) -> None:
        """Follow a step of the wall clock. Waiting messages have stamps from both sides."""
        self._latest_ns += step_ns
        self._step_ns += step_ns

    def of(
        self,
        received_ns: list[int],
        sent_ns: list[int],
        since_ns: int,
        taking_ns: tuple[int, int],
        is_backlog: bool,
    ) -> list[int]:
        """Return non-decreasing receive times for the messages of one take.

        Parameters
        ----------
        received_ns, sent_ns
            The wall times that the middleware gives for each message; 0 where it gives none.
        since_ns
            The wall time after which they all came.
        taking_ns
            When the take began and ended.
        is_backlog
            Whether a stall may have held them up, so that `received_ns` tells nothing.
        """
        began_ns, ended_ns = taking_ns
        if self._step_ns:
            received_ns = _after_step(received_ns, self._step_ns, since_ns, ended_ns)
            sent_ns = _after_step(
                sent_ns, self._step_ns, since_ns - self._offset_ns, ended_ns - self._offset_ns
            )
            self._step_ns = 0
        # A topic keeps its order, unless the wall clock has been set back.
        least_ns = since_ns
        if self._latest_ns <= ended_ns:
            least_ns = max(since_ns, self._latest_ns)
        is_sound = (
            not is_backlog
            and max(least_ns, 1) <= received_ns[0] <= received_ns[-1] < began_ns
            and received_ns == sorted(received_ns)
        )
        if is_sound:
            self._offset_ns = min(map(operator.sub, received_ns, sent_ns))
            times_ns = received_ns
        else:
            known_ns = [
                time_ns if time_ns < began_ns and not is_backlog else 0 for time_ns in received_ns
            ]
            times_ns = self._estimate(known_ns, sent_ns, since_ns, ended_ns)
            times_ns = [min(max(time_ns, least_ns), ended_ns) for time_ns in times_ns]
            times_ns = list(itertools.accumulate(times_ns, max))
        self._latest_ns = times_ns[-1]
        return times_ns

    def _estimate(
        self, known_ns: list[int], sent_ns: list[int], since_ns: int, ended_ns: int
    ) -> list[int]:
        """Return the receive times, with an estimate from the send time for each that is 0."""
        pairs = list(zip(known_ns, sent_ns, strict=True))
        if any(known_ns):
            self._offset_ns = min(known - sent for known, sent in pairs if known)
        elif all(sent_ns):
            # Change the offset only enough to put every message between the two takes.
            least_ns = since_ns - min(sent_ns)
            most_ns = ended_ns - max(sent_ns)
            self._offset_ns = min(max(self._offset_ns, least_ns), most_ns)
        times_ns = []
        for known, sent in pairs:
            if known:
                times_ns.append(known)
            elif sent:
                times_ns.append(sent + self._offset_ns)
            else:
                times_ns.append(ended_ns)
        return times_ns


def _after_step(times_ns: list[int], step_ns: int, first_ns: int, last_ns: int) -> list[int]:
    """Add a step to the times from before it: those that it brings nearer to where they belong."""

    def distance_ns(time_ns: int) -> int:
        return max(first_ns - time_ns, time_ns - last_ns, 0)

    return [
        min(time_ns, time_ns + step_ns, key=distance_ns) if time_ns else 0 for time_ns in times_ns
    ]


class SimulatedClock:
    """The recent readings of ``/clock``, and the wall time at which each came."""

    def __init__(self) -> None:
        self._wall_ns = np.empty(0, np.int64)
        self._readings_ns = np.empty(0, np.int64)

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
