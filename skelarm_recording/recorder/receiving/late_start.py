"""How much of a running stream went by while the recorder was starting, or had yet to find it.

This is no loss, as nobody listened. But a user who starts robot and recorder together should know.
"""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from skelarm_recording.messages.values import NS_PER_S

#: A stream's first message comes within this time of our subscription: one DDS heartbeat.
_MATCH_NS = 3_500_000_000
#: A publisher that began at most this long before our process was launched together with it.
_SAME_LAUNCH_NS = NS_PER_S
#: After this many messages with no successor of the first, the period stays unknown.
_MAX_MESSAGES = 100
#: The place of ``starttime`` in ``/proc/PID/stat``, counted from the field after the name.
_START_TIME_FIELD = 19


class StartTimes(NamedTuple):
    """When our process began, and when its node did, on the monotonic clock."""

    process_ns: int
    node_ns: int

    @classmethod
    def now(cls) -> StartTimes:
        """Return the times for a node that begins now."""
        now_ns = time.monotonic_ns()
        try:
            stat = Path('/proc/self/stat').read_text()
        except OSError:
            return cls(now_ns, now_ns)
        _, _, after_name = stat.rpartition(')')
        ticks = int(after_name.split()[_START_TIME_FIELD])
        began_ns = ticks * NS_PER_S // os.sysconf('SC_CLK_TCK')
        age_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME) - began_ns
        return cls(now_ns - age_ns, now_ns)


class _Sent(NamedTuple):
    number: int
    time_ns: int


class LateStart:
    """Estimates it for one topic, from the sequence number and period of its first messages.

    Attributes
    ----------
    is_decided
        Whether it needs no more messages.
    """

    def __init__(self, started: StartTimes, subscribed_ns: int) -> None:
        self.is_decided = False
        self._started = started
        self._subscribed_ns = subscribed_ns
        self._first: _Sent | None = None
        self._heard_ns = 0
        self._messages = 0

    def follow(self, numbers: Sequence[int], sent_ns: Sequence[int], now_ns: int) -> Counter[str]:
        """Take messages. Once they show a late start, return its ``unheard`` and ``late_ms``.

        Parameters
        ----------
        numbers, sent_ns
            The sequence number and the send time of each, in order of arrival.
        now_ns
            The time on the monotonic clock.
        """
        if self._first is None:
            self._first = _Sent(numbers[0], sent_ns[0])
            self._heard_ns = now_ns
        first = self._first
        last = first
        for message in map(_Sent, numbers, sent_ns):
            if message.number == last.number + 1:
                last = message
        self._messages += len(numbers)
        if last.time_ns <= first.time_ns:
            self.is_decided = self._messages > _MAX_MESSAGES
            return Counter()
        self.is_decided = True
        period_ns = (last.time_ns - first.time_ns) / (last.number - first.number)
        unheard = self._count_unheard(first.number - 1, period_ns)
        counts = {'unheard': unheard, 'late_ms': round(unheard * period_ns / 1e6)}
        return Counter({name: count for name, count in counts.items() if count > 0})

    def _count_unheard(self, earlier: int, period_ns: float) -> int:
        """Return how many of the publisher's earlier messages were sent since we began."""
        if self._heard_ns - self._subscribed_ns > _MATCH_NS + period_ns:
            return 0  # It was silent when we found it.
        if earlier * period_ns <= self._heard_ns - self._started.process_ns + _SAME_LAUNCH_NS:
            return earlier
        return min(earlier, int((self._subscribed_ns - self._started.node_ns) / period_ns))
