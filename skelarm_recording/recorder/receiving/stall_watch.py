"""Whether a stall of the recorder left a hole in a topic that has no sequence numbers.

Most stalls cost nothing, as the middleware's threads and the kernel go on receiving. So a stall
counts only against a topic that was streaming, and whose messages then break off.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

_MIN_RECENT = 5
_MAX_RECENT = 16
#: A hole is this many times the longest recent interval, and at least this long.
_HOLE_INTERVALS = 1.5
_MIN_HOLE_NS = 100_000_000
#: Messages that have kept coming for less than this are a burst, which may end at any time.
_MIN_STREAM_NS = 500_000_000


class StallWatch:
    """Follows one topic's receive times."""

    def __init__(self) -> None:
        self._recent_ns: list[int] = []
        #: While the messages of a stall are awaited: its end, and the interval that is a hole.
        self._stall_end_ns: int | None = None
        self._hole_ns = 0.0
        #: When the messages began to come with no drain between them that had none.
        self._streak_ns: int | None = None

    def shift(self, step_ns: int) -> None:
        """Follow a step of the wall clock."""
        self._recent_ns = [time_ns + step_ns for time_ns in self._recent_ns]
        if self._stall_end_ns is not None:
            self._stall_end_ns += step_ns
        if self._streak_ns is not None:
            self._streak_ns += step_ns

    def note_stall(self, start_ns: int, end_ns: int) -> None:
        """Watch for a hole between these times, before the messages that waited are given."""
        if self._stall_end_ns is not None:
            self._stall_end_ns = end_ns
        elif len(self._recent_ns) >= _MIN_RECENT and self._is_stream():
            longest_ns = max(
                later - earlier for earlier, later in itertools.pairwise(self._recent_ns)
            )
            self._hole_ns = max(_HOLE_INTERVALS * longest_ns, _MIN_HOLE_NS)
            if start_ns - self._recent_ns[-1] <= self._hole_ns:
                self._stall_end_ns = end_ns

    def _is_stream(self) -> bool:
        began_ns = self._recent_ns[0]
        if self._streak_ns is not None:
            began_ns = min(began_ns, self._streak_ns)
        return self._recent_ns[-1] - began_ns >= _MIN_STREAM_NS

    def follow(self, times_ns: Sequence[int], may_await_more: bool) -> bool:
        """Take the times of one drain. Return True, once for a stall, if they show its hole."""
        has_hole = False
        if (end_ns := self._stall_end_ns) is not None:
            known_ns = [self._recent_ns[-1], *times_ns]
            if not may_await_more:
                known_ns.append(end_ns)
            has_hole = any(
                earlier < end_ns and later - earlier > self._hole_ns
                for earlier, later in itertools.pairwise(known_ns)
            )
            if has_hole or known_ns[-1] >= end_ns:
                self._stall_end_ns = None
        if not times_ns:
            self._streak_ns = None
        elif self._streak_ns is None:
            self._streak_ns = times_ns[0]
        if has_hole:
            self._recent_ns = []  # The hole must not pass for a usual interval.
            times_ns = times_ns[-1:]
        self._recent_ns = [*self._recent_ns, *times_ns[-_MAX_RECENT:]][-_MAX_RECENT:]
        return has_hole
