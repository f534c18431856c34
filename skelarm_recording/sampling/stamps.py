"""A message's place in time: its stamp, unless that is missing or plainly on another clock."""

from __future__ import annotations

from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recorder.sources import Payload, Source
from skelarm_recording.sampling.health import TopicHealth

#: A stamp further than this from its receive time is on another clock.
FOREIGN_NS = 30 * NS_PER_S
#: Data can outrun a simulator's ``/clock``, but nothing outruns the wall clock.
WALL_LEAD_NS = 2 * NS_PER_S
#: A stamp that is older than this on arrival does not tell when a recording begins.
FRESH_NS = NS_PER_S


class Stamps:
    """Times messages, and counts what is odd about their stamps."""

    def __init__(self, window_ns: int) -> None:
        self.max_lead_ns = FOREIGN_NS
        self._window_ns = window_ns
        self._latest: dict[Source, int] = {}

    def is_usable(self, source: Source, stamp: int, receive_ns: int) -> bool:
        """Return whether a stamp is on the recorder's clock."""
        # The first message of a latched topic may have been stamped long before it was sent.
        oldest = -FRESH_NS if source.topic.latched and source not in self._latest else -FOREIGN_NS
        return stamp != 0 and oldest <= stamp - receive_ns <= self.max_lead_ns

    def time_of(
        self, source: Source, receive_ns: int, payload: Payload, health: TopicHealth
    ) -> int:
        """Return the time of a message that has a header. FormatError if it cannot be read."""
        stamp = source.stamp_ns(payload)
        if self.is_usable(source, stamp, receive_ns):
            # Two publishers of different joints interleave, which is no fault.
            if stamp < self._latest.get(source, 0) - self._window_ns * source.is_joints:
                health.backward += 1
            self._latest[source] = stamp
            return stamp
        if stamp:
            health.foreign_clock += source in self._latest or not source.topic.latched
            self._latest.setdefault(source, 0)
        else:
            health.unstamped += 1
        return receive_ns
