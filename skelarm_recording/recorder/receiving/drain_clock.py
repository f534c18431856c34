"""Timing the drains of the subscriptions, through stalls and steps of the wall clock."""

from __future__ import annotations

import time
from dataclasses import dataclass

from skelarm_recording.messages.values import NS_PER_S

#: The wall clock has been set if it moves by more than this against the monotonic one.
MIN_WALL_STEP_NS = NS_PER_S // 5
#: A drain that is this much overdue is a stall.
_STALL_NS = 400_000_000
#: The messages that a stall held up are awaited for three times its length, but no longer than a
#: reliable publisher takes to learn that it must resend them.
_MAX_BACKLOG_NS = 4 * NS_PER_S
#: Readings of the two clocks count as simultaneous if they take less than this.
_MAX_READING_NS = 100_000
_MAX_READINGS = 10


@dataclass(frozen=True)
class DrainTiming:
    """When a drain took place. Its times are on the wall clock as that is set now.

    Attributes
    ----------
    since_ns
        The time after which its messages came: the last drain, or the last before a stall.
    is_backlog
        Whether messages that were held up by a stall may still be on their way.
    ends_stall
        Whether it is the first after a stall.
    wall_step_ns
        By how much the wall clock was set since the last drain, or 0.
    wall_offset_ns
        The wall clock less the monotonic one.
    """

    since_ns: int
    now_ns: int
    is_backlog: bool
    ends_stall: bool
    wall_step_ns: int
    wall_offset_ns: int

    def read_wall_ns(self) -> int:
        """Return the wall time, without any step that came after the drain began."""
        return time.monotonic_ns() + self.wall_offset_ns


class DrainClock:
    """Describes each drain by the ones before it."""

    def __init__(self) -> None:
        self._wall_offset_ns = _wall_offset_ns()
        #: On the monotonic clock: the last drain, the last before a stall, and its backlog's end.
        now_ns = time.monotonic_ns()
        self._drained_ns = now_ns
        self._stalled_ns = now_ns
        self._backlog_end_ns = now_ns

    def begin(self, interval: float) -> DrainTiming:
        """Time the drain that begins now, which was due `interval` seconds after the last."""
        offset_ns = _wall_offset_ns()
        step_ns = offset_ns - self._wall_offset_ns
        self._wall_offset_ns = offset_ns

        steady_ns = time.monotonic_ns()
        pause_ns = steady_ns - self._drained_ns
        ends_stall = pause_ns > interval * NS_PER_S + _STALL_NS
        if ends_stall:
            if self._drained_ns >= self._backlog_end_ns:
                self._stalled_ns = self._drained_ns
            self._backlog_end_ns = steady_ns + min(3 * pause_ns, _MAX_BACKLOG_NS)
        is_backlog = steady_ns < self._backlog_end_ns
        since_ns = self._stalled_ns if is_backlog else self._drained_ns
        self._drained_ns = steady_ns
        return DrainTiming(
            since_ns=since_ns + offset_ns,
            now_ns=steady_ns + offset_ns,
            is_backlog=is_backlog,
            ends_stall=ends_stall,
            wall_step_ns=step_ns if abs(step_ns) > MIN_WALL_STEP_NS else 0,
            wall_offset_ns=offset_ns,
        )


def _wall_offset_ns() -> int:
    """Return the wall clock less the monotonic one. A pause between the two must not count."""
    for _ in range(_MAX_READINGS):
        before_ns = time.monotonic_ns()
        wall_ns = time.time_ns()
        if time.monotonic_ns() - before_ns < _MAX_READING_NS:
            break
    return wall_ns - before_ns
