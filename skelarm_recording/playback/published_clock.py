"""The time that subscribers see: the published clock, and the stamps that go with it."""

from __future__ import annotations

import time
from collections.abc import Callable

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.schema import Schema
from skelarm_recording.messages.stamps import restamp
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.playback.settings import PlaybackSettings

#: A stamp further than this from its message's clock reading is on another clock.
MAX_STAMP_OFFSET_NS = 60 * NS_PER_S
_REMEMBERED_STAMPS = 4096


class PublishedClock:
    """Keeps the published clock from stepping back within a pass, and moves stamps to match."""

    def __init__(
        self,
        settings: PlaybackSettings,
        clock_ns: int,
        send_clock: Callable[[int], bool],
        join_shift_at: Callable[[int], int] = lambda clock_ns: 0,
    ) -> None:
        """`send_clock` returns whether anyone listens.

        `join_shift_at` gives what joining parts has added to a reading.
        """
        self._settings = settings
        self._join_shift_at = join_shift_at
        self._send_clock = send_clock
        self._period_ns = round(NS_PER_S / settings.clock_rate)
        #: Added to the player's monotonic time, this gives wall time.
        self._wall_offset_ns = time.time_ns() - time.monotonic_ns()
        self._wall_stamps: dict[int, int] = {}
        self._clock_ns = clock_ns
        self._shift_ns = 0
        self._sent_ns: int | None = None
        self._sends_clock = settings.sends_clock
        self._no_listener_until_ns = 0
        self.next_tick_ns = 0
        #: Whether messages need `restamped` before they are sent.
        self.moves_stamps = settings.stamps == 'now'

    @property
    def reached_ns(self) -> int:
        """The reading before any shift, which goes on across a jump of the recorded clock."""
        return self._clock_ns

    def reading_ns(self) -> int:
        """Return the reading that was published last."""
        return max(self._sent_ns or 0, 0)

    def advance_to(self, clock_ns: int, now_ns: int) -> bool:
        """Move forward to a reading. If the clock changed, publish it and return True."""
        if clock_ns > self._clock_ns:
            self._clock_ns = clock_ns
        reading_ns = self._reading_to_send_ns()
        if reading_ns == self._sent_ns:
            return False
        self._publish(reading_ns, now_ns)
        return True

    def advance_quickly_to(self, clock_ns: int, now_ns: int) -> None:
        """Move forward as `advance_to` does, but look for a first listener only once a period."""
        if now_ns >= self._no_listener_until_ns:
            self.advance_to(clock_ns, now_ns)
            return
        if clock_ns > self._clock_ns:
            self._clock_ns = clock_ns
        self.next_tick_ns = now_ns + self._period_ns

    def tick(self, now_ns: int, clock_ns: int | None = None) -> None:
        """Publish the clock if a period has passed, first moving it forward to `clock_ns`."""
        if now_ns >= self.next_tick_ns:
            if clock_ns is not None:
                self._clock_ns = max(self._clock_ns, clock_ns)
            self._publish(self._reading_to_send_ns(), now_ns)

    def repeat(self, now_ns: int) -> None:
        """Publish the last reading again if a period has passed. Never publish a new one."""
        # In steps, a repeat would be work for the nodes that nothing waits for.
        if self._reading_to_send_ns() == self._sent_ns and not self._settings.step:
            self.tick(now_ns)
        else:
            self.next_tick_ns = now_ns + self._period_ns

    def jump(self, clock_ns: int, gap_ns: int) -> int:
        """Go to another reading, and return how far back subscribers will see the clock step."""
        back_ns = 0 if self._sent_ns is None else self._clock_ns - clock_ns
        self._clock_ns = clock_ns
        self._wall_stamps.clear()
        self.next_tick_ns = 0
        if self._settings.stamps == 'original':
            return max(back_ns, 0)
        if back_ns + gap_ns > 0 and self._sent_ns is not None:
            self._shift_ns += back_ns + gap_ns
            self.moves_stamps = True
        return 0

    def restamped(
        self, data: bytes, schema: Schema, clock_ns: int, due_at: Callable[[int], int]
    ) -> bytes:
        """Return a message with its stamps moved, or unchanged if the message is malformed.

        Parameters
        ----------
        data, schema
            The message in CDR, and its definition.
        clock_ns
            The recording's clock when the message is due.
        due_at
            Maps nanoseconds from the message, in the recording, to the player's monotonic time.
        """

        def move(stamp_ns: int) -> int:
            # A zero stamp means "none", unless the recording itself is at time zero.
            if not stamp_ns and clock_ns:
                return 0
            if self._settings.stamps != 'now':
                return stamp_ns + self._shift_ns
            # Remembered, because messages that shared a stamp are paired by it.
            if stamp_ns not in self._wall_stamps:
                lead_ns = stamp_ns - clock_ns
                if abs(lead_ns) > MAX_STAMP_OFFSET_NS:
                    return self._wall_offset_ns + due_at(0)
                if len(self._wall_stamps) >= _REMEMBERED_STAMPS:
                    del self._wall_stamps[next(iter(self._wall_stamps))]
                self._wall_stamps[stamp_ns] = self._wall_offset_ns + due_at(lead_ns)
            return self._wall_stamps[stamp_ns]

        try:
            return restamp(data, schema, move)
        except FormatError:
            return data

    def _reading_to_send_ns(self) -> int:
        """Return the reading to publish. With the original stamps, it jumps as it did."""
        if self._settings.stamps == 'original':
            return self._clock_ns - self._join_shift_at(self._clock_ns)
        return self._clock_ns + self._shift_ns

    def _publish(self, reading_ns: int, now_ns: int) -> None:
        self._sent_ns = reading_ns
        self.next_tick_ns = now_ns + self._period_ns
        has_listener = self._sends_clock and self._send_clock(max(reading_ns, 0))
        self._no_listener_until_ns = 0 if has_listener else self.next_tick_ns
