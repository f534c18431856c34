"""What went missing from one topic before it reached the recorder, by every means of telling."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Sequence

from skelarm_recording.recorder.receiving.drain_clock import DrainTiming
from skelarm_recording.recorder.receiving.late_start import LateStart, StartTimes
from skelarm_recording.recorder.receiving.sequence_numbers import SequenceNumbers
from skelarm_recording.recorder.receiving.stall_watch import StallWatch

#: Seconds within which a publisher and a subscription have met: one DDS heartbeat.
_MEETING_S = 3.5


class TopicLosses:
    """Counts by sequence numbers, by the middleware's own reports, and by stalls.

    Parameters
    ----------
    count_publishers
        Returns how many publishers are to be told apart.
    count_reported
        Returns how many messages the middleware has reported as lost, in all.
    started
        When we began, if a late start is to be counted.
    """

    def __init__(
        self,
        count_publishers: Callable[[], int],
        count_reported: Callable[[], int],
        started: StartTimes | None = None,
    ) -> None:
        self.stalls = StallWatch()
        self._count_publishers = count_publishers
        self._count_reported = count_reported
        self._numbers = SequenceNumbers(count_publishers)
        self._late_start = LateStart(started, time.monotonic_ns()) if started else None
        self._publishers: set[bytes] = set()
        self._has_numbers = False
        #: The messages so far, and as of the last `settle`.
        self._messages = 0
        self._settled_messages = 0
        #: The middleware's last total, and how much of that we take for true.
        self._reported = 0
        self._believed = 0
        self._has_newcomer = True
        self._met_at = 0.0
        self._counted_lost = 0
        self._uncollected: dict[str, int] = {}

    def follow(self, numbers: Sequence[int], sent_ns: Sequence[int], is_full: bool) -> list[int]:
        """Take the messages of one subscription. Return each one's publisher id.

        Parameters
        ----------
        numbers
            Their sequence numbers, or 0 where the middleware gives none.
        is_full
            Whether they filled the middleware's queue.
        """
        earlier = self._messages
        self._messages += len(numbers)
        self._has_numbers = numbers[0] > 0
        if is_full and not self._numbers.continues(numbers[0]):
            self._uncollected['overflows'] = 1
        if not self._has_numbers:
            # With nothing to go by, the last messages stand for the last of each publisher.
            publishers = max(self._count_publishers(), 1)
            return [number % publishers for number in range(earlier, self._messages)]
        if self._late_start and not self._late_start.is_decided:
            self._uncollected |= self._late_start.follow(numbers, sent_ns, time.monotonic_ns())
        return self._numbers.follow(numbers)

    @property
    def needs_publishers(self) -> bool:
        """Whether the numbers show a loss or a new publisher, which `settle` must tell apart."""
        return self._numbers.has_new_streaks

    def settle_if_unnumbered(self) -> None:
        """Count what the middleware reports, if there is nothing else to go by."""
        if not self._has_numbers and self._messages > self._settled_messages:
            self.settle(())

    def settle(self, publishers: Collection[bytes]) -> None:
        """Count what is lost, given the ids of the publishers that the graph now has."""
        if not self._publishers.issuperset(publishers):
            self._publishers.update(publishers)
            self._has_newcomer = True
            self._met_at = time.monotonic()
        self._numbers.settle(len(self._publishers))
        # As it meets a running publisher, Fast DDS may report what was sent before we listened.
        reported = max(self._count_reported(), self._reported)
        if not self._has_newcomer:
            self._believed += reported - self._reported
        elif self._messages > self._settled_messages:
            # Of several publishers, it may have been another that delivered.
            is_recent = time.monotonic() - self._met_at < _MEETING_S
            self._has_newcomer = is_recent and len(self._publishers) > 1
        self._reported = reported
        self._settled_messages = self._messages

    def collect(
        self, timing: DrainTiming, times_ns: Sequence[int], is_last: bool
    ) -> dict[str, int]:
        """Return what has gone missing since the last drain. ``lost`` is absent if it is unknown.

        Parameters
        ----------
        times_ns
            The receive times of this drain's messages, on the wall clock.
        is_last
            Whether no drain follows, so that what a stall held up can no longer come.
        """
        losses = self._uncollected
        self._uncollected = {}
        if not self._has_numbers:
            if timing.ends_stall:
                self.stalls.note_stall(timing.since_ns, timing.now_ns)
            if self.stalls.follow(times_ns, may_await_more=timing.is_backlog and not is_last):
                losses['stalls'] = 1
        lost = max(self._numbers.lost, self._believed)
        if self._has_numbers or lost > self._counted_lost:
            losses['lost'] = lost - self._counted_lost
        self._counted_lost = lost
        return losses
