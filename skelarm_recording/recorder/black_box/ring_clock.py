"""The time of a black box: a clock that never jumps, and when a new segment is due."""

from __future__ import annotations

import time

import numpy as np

from skelarm_recording.formats.log.log_writer import SEGMENT_BYTES
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.sampling.epochs import is_jump
from skelarm_recording.sampling.events import ParametersEvent

#: A segment covers this share of the ring's time or size.
_SEGMENT_SHARE = 1 / 16
#: But it goes on until its opening, the initial state, is no more than this share of it.
_OPENING_SHARE = 1 / 4


class ElapsedClock:
    """Adds up the steps of the recorder's clock, other than its jumps.

    Attributes
    ----------
    now_ns
        The last reading, once there is one.
    moved_at
        When it last moved, on the monotonic clock.
    """

    def __init__(self, max_jump_ns: int) -> None:
        self.now_ns: int | None = None
        self.elapsed_ns = 0
        self.moved_at = time.monotonic()
        self._max_jump_ns = max_jump_ns

    def advance(self, drain: Drain) -> bool:
        """Take a drain's readings, and return whether the clock has moved."""
        readings_ns = drain.clock[1]
        if not len(readings_ns):
            return False
        previous_ns = readings_ns[0] if self.now_ns is None else self.now_ns
        steps_ns = np.diff(readings_ns, prepend=previous_ns)
        has_moved = bool(steps_ns.any())
        if self.now_ns is not None:
            steps_ns[0] -= drain.wall_step_ns
        self.elapsed_ns += int(steps_ns[~is_jump(steps_ns, self._max_jump_ns)].sum())
        self.now_ns = int(readings_ns[-1])
        if has_moved:
            self.moved_at = time.monotonic()
        return has_moved


class SegmentPlan:
    """Tells when the ring is to begin a segment, which repeats the initial state."""

    def __init__(self, length_ns: int, max_bytes: float) -> None:
        self._max_ns = length_ns * _SEGMENT_SHARE
        self._max_bytes = min(max_bytes * _SEGMENT_SHARE, SEGMENT_BYTES)
        self._start_ns: int | None = None
        self._opening_bytes = 0
        self._bytes = 0

    def is_due(self, elapsed_ns: int) -> bool:
        """Return whether the next entry belongs in a new segment."""
        if self._start_ns is None:
            return True
        is_full = elapsed_ns - self._start_ns >= self._max_ns or self._bytes >= self._max_bytes
        return is_full and self._opening_bytes <= self._bytes * _OPENING_SHARE

    def begin(self, elapsed_ns: int, opening: Drain) -> None:
        """Note that a segment has begun."""
        self._start_ns = elapsed_ns
        text_bytes = sum(
            len(event.values) for event in opening.events if isinstance(event, ParametersEvent)
        )
        self._opening_bytes = opening.size + text_bytes
        self._bytes = self._opening_bytes

    def add(self, drain: Drain) -> None:
        """Note what has been added to it."""
        self._bytes += drain.size

    def end(self) -> None:
        """Note that it has been closed."""
        self._start_ns = None
