"""The times of a regular grid."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from skelarm_recording.messages.values import NS_PER_S


class FrameTimes:
    """Frame k lies at `start_ns` + k/`rate`, rounded once to nanoseconds and so with no drift."""

    def __init__(self, start_ns: int, rate: float) -> None:
        fraction = Fraction(rate).limit_denominator(10**9) or Fraction(1, 10**9)
        self._start_ns = start_ns
        self._nanoseconds, self._frames = NS_PER_S * fraction.denominator, fraction.numerator

    def time_of(self, number: int) -> int:
        """Return the time of a frame."""
        return self._start_ns + (2 * number * self._nanoseconds + self._frames) // (
            2 * self._frames
        )

    def first_from(self, time_ns: int) -> int:
        """Return the first frame at or after a time."""
        number = max((time_ns - self._start_ns) * self._frames // self._nanoseconds, 0)
        return number if self.time_of(number) >= time_ns else number + 1

    def times_between(self, first: int, end: int) -> np.ndarray:
        """Return the times of a range of frames."""
        whole, rest = divmod(self._nanoseconds, self._frames)
        numbers = np.arange(first, end, dtype=np.int64 if end * self._frames < 2**61 else object)
        offsets = numbers * whole + (2 * numbers * rest + self._frames) // (2 * self._frames)
        return self._start_ns + offsets.astype(np.int64)

    def firsts_from(self, times_ns: np.ndarray) -> np.ndarray:
        """Return the first frame at or after each time."""
        low, high = (self.first_from(int(time)) for time in (times_ns.min(), times_ns.max()))
        if high - low > 16 * len(times_ns):
            return np.array([self.first_from(time) for time in times_ns.tolist()])
        return low + self.times_between(low, high + 1).searchsorted(times_ns)
