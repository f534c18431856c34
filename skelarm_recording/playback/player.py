"""The player decides when each message goes out. It never sleeps: callers pass the time in."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator
from typing import Protocol

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.playback.clock import PlayClock
from skelarm_recording.playback.lockstep import Lockstep
from skelarm_recording.playback.published_clock import PublishedClock
from skelarm_recording.playback.read_ahead import EncodedMessage, ReadAhead
from skelarm_recording.playback.schedule import CLOCK_TOPIC, Schedule, ScheduledMessage
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.playback.stepping import Stepping, with_steps

#: A message later than this slows the clock. A smaller lag is caught up.
MAX_LAG_NS = 100_000_000
POLL_NS = 500_000
#: Messages that were received within this time go out together.
TOGETHER_NS = 100_000
_MAX_TOGETHER = 64
_LAG_REPORT_NS = 10 * NS_PER_S


class Publishers(Protocol):
    """What the player needs of the ROS publishers."""

    def send(self, topic: str, payload: bytes) -> bool:
        """Publish a message; False if subscribers must first take more of what was sent.

        Raises FormatError if the message can never be sent.
        """

    def send_clock(self, clock_ns: int) -> bool:
        """Publish the clock, and return whether anyone listens."""


class Player:
    """Sends a schedule to publishers. Call `advance` repeatedly until `finished`.

    Attributes
    ----------
    paused, finished : bool
    steps, stepped : int
        How many messages are still to be sent while paused, and how many have been.
    sent : int
    unreadable : Counter
        By topic, the messages that were too damaged to send.
    slowed_ns : int
        The wall time lost by not keeping up.
    """

    def __init__(
        self,
        schedule: Schedule,
        settings: PlaybackSettings,
        publishers: Publishers,
        read_ahead: Callable[[Iterator[ScheduledMessage]], ReadAhead],
        warn: Callable[[str], object],
    ) -> None:
        self.paused = settings.start_paused
        self.finished = False
        self.steps = 0
        self.stepped = 0
        self.sent = 0
        self.slowed_ns = 0
        self.unreadable: collections.Counter[str] = collections.Counter()
        self.lockstep: Lockstep | Stepping | None = None
        #: In lockstep, changes a parameter that is due by a position, and tells whether it did.
        self.change_parameters: Callable[[int], bool] | None = None
        self._schedule = schedule
        self._settings = settings
        self._publishers = publishers
        self._start_read_ahead = read_ahead
        self._warn = warn
        start_ns = schedule.seek_ns(settings.position) if settings.position else schedule.start_ns
        self._clock = PlayClock(start_ns, settings.rate)
        self.published_clock = PublishedClock(
            settings, schedule.clock_at(start_ns), publishers.send_clock, schedule.join_shift_at
        )
        self._queue = self._read_from(start_ns, restore=start_ns > schedule.begin_ns)
        self._reached_ns = start_ns
        self._delay_end_ns: int | None = None
        self._next_report_ns = 0
        #: Whether the clock runs, and messages go out as they are with nothing to wait for.
        self._has_fast_path = False

    @property
    def rate(self) -> float:
        """The speed, as a multiple of real time."""
        return self._clock.rate

    @property
    def position(self) -> float:
        """How far playback has come, in seconds from the start of the recording."""
        return (self._reached_ns - self._schedule.begin_ns) / NS_PER_S

    def time_ns(self) -> int:
        """Return the time on the recording's axis that the clock's last reading stands for."""
        if self._schedule.follows_recorded_clock:
            return self._reached_ns
        return self.published_clock.reached_ns

    def pause(self, paused: bool) -> None:
        """Pause or resume."""
        if paused != self.paused:
            self.paused = paused
            self.steps = 0
            self._stop_at(self._reached_ns)

    def set_rate(self, rate: float) -> None:
        """Change the speed from here on."""
        self._stop_at(self._reached_ns)
        self._clock.rate = rate

    def seek(self, position_ns: int) -> None:
        """Go to a position, and publish the state there even if paused."""
        self._jump(position_ns, restore=True)

    def close(self) -> None:
        """Stop reading ahead."""
        self._queue.close()

    def advance(self, now_ns: int) -> int:
        """Send what is due, and return the time at which to call again."""
        if self._has_fast_path:
            wake_ns = self._send_together(now_ns)
            if wake_ns is not None:
                return wake_ns
        if self._delay_end_ns is None:
            self._delay_end_ns = now_ns + round(self._settings.delay * NS_PER_S)
        if now_ns < self._delay_end_ns:
            return self._idle(now_ns, self._delay_end_ns)
        item = self._queue.peek()
        if item is None:
            return self._end_pass(now_ns) if self._queue.exhausted else self._idle(now_ns)
        scheduled = item.scheduled
        if self.paused and not (self.steps or scheduled.restored):
            return self._idle(now_ns)
        if self.lockstep and not self.lockstep.allows(scheduled.message, now_ns):
            return now_ns + self.lockstep.poll_ns  # A repeat of the clock would keep nodes busy.
        if self.change_parameters and self.change_parameters(scheduled.due_ns):
            return now_ns
        if not (self.paused or scheduled.restored):
            due_ns = self._due_ns(scheduled.due_ns, now_ns)
            if due_ns > now_ns:
                return self._idle(now_ns, due_ns, moving=True)
            if now_ns - due_ns > MAX_LAG_NS:
                self._slow_down(scheduled.due_ns, now_ns - due_ns, now_ns)
        return self._send(item, now_ns)

    def _read_from(self, position_ns: int, *, restore: bool) -> ReadAhead:
        schedule = self._schedule
        messages = schedule.messages_from(position_ns, restore=restore)
        step_ns = round(self._settings.step * NS_PER_S)
        if step_ns:
            first = ScheduledMessage(position_ns, schedule.clock_at(position_ns), None)
            last = ScheduledMessage(schedule.end_ns, schedule.clock_at(schedule.end_ns), None)
            messages = with_steps(messages, step_ns, first, last)
        return self._start_read_ahead(messages)

    def _due_ns(self, position_ns: int, now_ns: int) -> int:
        # The clock starts only now, so the time taken to open and decode is not made up for.
        if not self._clock.running:
            self._clock.start(now_ns)
            self._has_fast_path = not (self.lockstep or self.published_clock.moves_stamps)
        return self._clock.due_ns(position_ns, now_ns)

    def _stop_at(self, position_ns: int) -> None:
        self._reached_ns = position_ns
        self._has_fast_path = False
        self._clock.stop_at(position_ns)

    def _send_together(self, now_ns: int) -> int | None:
        """Send the next message and those received with it, behind one reading of the clock.

        Nearly all messages go this short way. None if the next is not due, or needs more care.
        """
        ready = self._queue.ready
        if not (ready and ready[0].plain_topic):
            return None
        first_ns, clock_ns, _, _ = ready[0].scheduled
        if not 0 <= now_ns - self._clock.due_ns(first_ns, now_ns) <= MAX_LAG_NS:
            return None
        count = 1
        while count < len(ready) and count < _MAX_TOGETHER and ready[count].plain_topic:
            due_ns, next_clock_ns, _, _ = ready[count].scheduled
            if due_ns - first_ns > TOGETHER_NS:
                break
            if next_clock_ns > clock_ns:
                clock_ns = next_clock_ns
            count += 1
        self.published_clock.advance_quickly_to(clock_ns, now_ns)
        send = self._publishers.send
        for _ in range(count):
            item = ready[0]
            try:
                if not send(item.plain_topic, item.payload):
                    return self._idle(now_ns, now_ns + POLL_NS)
            except FormatError as error:
                item.mark_unsendable(str(error))
                return now_ns
            self._reached_ns = ready.popleft().scheduled.due_ns
            self.sent += 1
        return self._wake_ns(now_ns)

    def _wake_ns(self, now_ns: int) -> int:
        """Return when to go on, now that messages have been taken from the queue."""
        self._queue.refill()
        if not self._queue.ready or self.paused or self.lockstep:
            return now_ns
        due_ns = self._clock.due_ns(self._queue.ready[0].scheduled.due_ns, now_ns)
        return min(due_ns, self.published_clock.next_tick_ns)

    def _send(self, item: EncodedMessage, now_ns: int) -> int:
        scheduled = item.scheduled
        message = item.scheduled.message
        self._reached_ns = scheduled.due_ns
        if self.paused:
            self._clock.stop_at(scheduled.due_ns)
        if self.published_clock.advance_to(scheduled.clock_ns, now_ns) and self.lockstep:
            self.lockstep.sent(CLOCK_TOPIC)
            return now_ns
        if message is not None and item.error:
            if not self.unreadable[message.topic]:
                self._warn(f'skipping a message of {message.topic}: {item.error}')
            self.unreadable[message.topic] += 1
        elif message is not None:
            payload = item.payload
            if message.shift_ns and self._settings.stamps != 'original':
                payload = message.data_on_axis()
            if self.published_clock.moves_stamps:
                payload = self._restamped(scheduled, payload, now_ns)
            try:
                if not self._publishers.send(message.topic, payload):
                    return self._idle(now_ns, now_ns + POLL_NS)
            except FormatError as error:
                item.mark_unsendable(str(error))
                return now_ns
            self.sent += 1
            if self.steps and not scheduled.restored:
                self.stepped += 1
                self.steps -= 1
            if self.lockstep:
                self.lockstep.sent(message.topic, message)
        self._queue.ready.popleft()
        return self._wake_ns(now_ns)

    def _restamped(self, scheduled: ScheduledMessage, payload: bytes, now_ns: int) -> bytes:
        assert scheduled.message is not None
        return self.published_clock.restamped(
            payload,
            self._schedule.topics[scheduled.message.topic].schema,
            scheduled.clock_ns,
            lambda lead_ns: self._clock.due_ns(scheduled.due_ns + lead_ns, now_ns),
        )

    def _idle(self, now_ns: int, until_ns: int | None = None, *, moving: bool = False) -> int:
        """Keep the clock published. In lockstep only messages move it, so that runs repeat."""
        if moving:
            self._reached_ns = max(self._reached_ns, self._clock.position_ns(now_ns))
        if self.lockstep:
            self.published_clock.repeat(now_ns)
        else:
            follows_position = moving and not self._schedule.follows_recorded_clock
            self.published_clock.tick(now_ns, self._reached_ns if follows_position else None)
        next_tick_ns = self.published_clock.next_tick_ns
        return next_tick_ns if until_ns is None else min(until_ns, next_tick_ns)

    def _slow_down(self, position_ns: int, lag_ns: int, now_ns: int) -> None:
        self._clock.stop_at(position_ns)
        self._clock.start(now_ns)
        self.slowed_ns += lag_ns
        if now_ns >= self._next_report_ns and not self.lockstep:
            self._next_report_ns = now_ns + _LAG_REPORT_NS
            self._warn(
                f'cannot keep up with rate {self.rate:g} at {self.position:.1f} s: '
                'slowing the clock, and skipping nothing'
            )

    def _end_pass(self, now_ns: int) -> int:
        if self.paused and not (self.steps and self._settings.loop):
            self.steps = 0
            return self._idle(now_ns)
        if self.lockstep and not self.lockstep.allows(None, now_ns):
            return now_ns + self.lockstep.poll_ns
        if not (self._settings.loop and self.sent):
            self.finished = True
            return now_ns
        if not self.paused:
            due_ns = self._due_ns(self._schedule.end_ns + self._schedule.gap_ns, now_ns)
            if due_ns > now_ns:
                return self._idle(now_ns, due_ns)
        # Earlier state would bring stamps from before those of the pass that has just ended.
        restore = (
            self._settings.stamps == 'original'
            and self._schedule.start_ns > self._schedule.begin_ns
        )
        self._jump(self._schedule.start_ns, restore=restore)
        self._delay_end_ns = None
        return now_ns

    def _jump(self, position_ns: int, *, restore: bool) -> None:
        self._queue.close()
        self._stop_at(position_ns)
        clock_ns = self._schedule.clock_at(position_ns)
        back_ns = self.published_clock.jump(clock_ns, self._schedule.gap_ns)
        self._queue = self._read_from(position_ns, restore=restore)
        if back_ns and self._settings.sends_clock:
            self._warn(
                f'the clock jumps back by {back_ns / NS_PER_S:.3f} s; '
                'set stamps to rising to keep it going forward'
            )
