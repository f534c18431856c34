"""What to publish, in which order, and at what time of the recording."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.messages.stamps import time_ns
from skelarm_recording.messages.topics import Message, Topic, arrival_order
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.playback.requests import is_request, service_of
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.playback.state import state_before
from skelarm_recording.recording.moments import find_moment
from skelarm_recording.recording.recording import Recording

CLOCK_TOPIC = '/clock'
CLOCK_TYPE = 'rosgraph_msgs/msg/Clock'
#: A simulator stamps a message a little before its clock tick reaches the recorder.
MAX_STAMP_LEAD_NS = NS_PER_S // 10


class ScheduledMessage(NamedTuple):
    """A message or clock tick, and when to publish it.

    Attributes
    ----------
    due_ns
        Its position in the recording: a receive time.
    clock_ns
        The reading that ``/clock`` must have reached first.
    message
        What to publish; None for a tick of the recording's own clock.
    restored
        Whether the message restores earlier state, and so is published even while paused.
    """

    due_ns: int
    clock_ns: int
    message: Message | None
    restored: bool = False


class Schedule:
    """The chosen topics and time window of a recording.

    Attributes
    ----------
    begin_ns, last_ns
        The span of the whole recording. Offsets and positions count from `begin_ns`.
    start_ns, end_ns
        The window to play, both ends included.
    gap_ns
        The time between the end of a pass and the start of the next.
    follows_recorded_clock
        Whether the clock repeats the recording's ``/clock`` and not its receive times. When
        a simulator was recorded on wall time, only the recorded clock fits the stamps.
    """

    def __init__(
        self, recording: Recording, topics: Mapping[str, Topic], settings: PlaybackSettings
    ) -> None:
        log = recording.log
        self._log = log
        self.topics = dict(topics)
        span = log.span_ns()
        if span is None or not topics:
            raise ParameterError(f'{recording.path or "the recording"} has no messages to play')
        # A latched message may have been received long before the recording began.
        volatile = [name for name, topic in log.topics.items() if not topic.latched]
        first_ns, self.last_ns = span
        self.begin_ns = min(max(first_ns, recording.metadata.start_ns), self.last_ns)
        if self.begin_ns > first_ns and (first := next(log.read(volatile), None)):
            self.begin_ns = min(self.begin_ns, first.receive_ns)
        self.start_ns = self._position_ns('start_offset', self._start_offset(recording, settings))
        self.end_ns = self._end_of_window(settings)
        self._request_source = settings.service_requests
        self._services = {name for name, topic in topics.items() if service_of(topic)}
        intervals = max(map(log.count, topics)) - 1
        self.gap_ns = max((self.last_ns - self.begin_ns) // max(intervals, 1), 1_000_000)
        self._lead_ns = MAX_STAMP_LEAD_NS if recording.metadata.clock == 'simulated' else 0
        self.follows_recorded_clock = (
            settings.sends_clock
            and self._has_other_clock()
            and recording.metadata.clock != 'simulated'
        )

    def _start_offset(self, recording: Recording, settings: PlaybackSettings) -> float:
        """Return the seconds from `begin_ns` that ``start_at`` and ``start_offset`` ask for."""
        if not settings.start_at:
            return settings.start_offset
        axis_ns = recording.metadata.start_ns - self.begin_ns
        mark = axis_ns / NS_PER_S + find_moment(recording, settings.start_at)
        length = (self.last_ns - self.begin_ns) / NS_PER_S
        return max(min(mark, length) + settings.start_offset, 0)

    def _has_other_clock(self) -> bool:
        """Return whether ``/clock`` was recorded, with readings unlike its receive times."""
        topic = self._log.topics.get(CLOCK_TOPIC)
        if topic is None or topic.type != CLOCK_TYPE:
            return False
        tick = next(_ticks(self._log.read([CLOCK_TOPIC])), None)
        return tick is not None and abs(tick.clock_ns - tick.due_ns) > NS_PER_S

    def _end_of_window(self, settings: PlaybackSettings) -> int:
        """Return the later of the ends that ``duration`` and ``until_ns`` ask for."""
        end_ns = settings.until_ns or self.last_ns
        if settings.duration:
            end_ns = max(settings.until_ns, self.start_ns + round(settings.duration * NS_PER_S))
        if end_ns < self.start_ns:
            raise ParameterError(
                f'until_ns is {end_ns}, but playback starts later, at {self.start_ns}'
            )
        return min(end_ns, self.last_ns)

    def _position_ns(self, parameter: str, seconds: float) -> int:
        """Convert seconds from the start to a position. ParameterError if past the end."""
        position_ns = self.begin_ns + round(seconds * NS_PER_S)
        if position_ns > self.last_ns:
            length = (self.last_ns - self.begin_ns) / NS_PER_S
            raise ParameterError(
                f'{parameter} is {seconds:g} s, but the recording ends at {length:g} s'
            )
        return position_ns

    def seek_ns(self, seconds: float) -> int:
        """Convert the ``position`` parameter. ParameterError if past the window's end."""
        position_ns = self._position_ns('position', seconds)
        if position_ns > self.end_ns:
            end = (self.end_ns - self.begin_ns) / NS_PER_S
            raise ParameterError(f'position is {seconds:g} s, but playback ends at {end:g} s')
        return position_ns

    def clock_at(self, position_ns: int) -> int:
        """Return the clock's reading at a position."""
        if not self.follows_recorded_clock:
            return position_ns
        last = next(_ticks(self._log.before(CLOCK_TOPIC, position_ns + 1)), None)
        return (last or next(_ticks(self._log.read([CLOCK_TOPIC])))).clock_ns

    def join_shift_at(self, clock_ns: int) -> int:
        """Return what was added to a reading, to join parts across a jump of the clock."""
        return 0 if self.follows_recorded_clock else self._log.shift_at(clock_ns)

    def messages_from(self, position_ns: int, *, restore: bool) -> Iterator[ScheduledMessage]:
        """Yield latched messages from before a position, then all from there to the window's end.

        With `restore`, the state at that position is yielded first, whether latched or not.
        """
        first_ns = position_ns + 1 if restore else position_ns
        clock_ns = self.clock_at(position_ns)
        state = [
            message
            for topic in self.topics.values()
            if (restore or topic.latched) and topic.name not in self._services
            for message in state_before(self._log, topic, first_ns)
        ]
        state.sort(key=arrival_order, reverse=True)
        while state:  # Popped, so that the generator does not keep sent images in memory.
            yield ScheduledMessage(position_ns, clock_ns, state.pop(), restored=True)
        follows = self.follows_recorded_clock
        names = [*self.topics, CLOCK_TOPIC] if follows else list(self.topics)
        for message in self._log.read(names, first_ns):
            due_ns = message.receive_ns
            if due_ns > self.end_ns:
                return
            if (
                self._request_source
                and message.topic in self._services
                and not is_request(message, self._request_source)
            ):
                continue
            if not follows:
                leads = 0 < message.time_ns - due_ns <= self._lead_ns
                clock_ns = message.time_ns if leads else due_ns
            elif message.topic == CLOCK_TOPIC:
                for tick in _ticks([message]):
                    clock_ns = tick.clock_ns
                    yield tick
                continue
            yield ScheduledMessage(due_ns, clock_ns, message)


def _ticks(messages: Iterable[Message]) -> Iterator[ScheduledMessage]:
    """Yield a tick for each message of the recorded clock that is well formed."""
    for message in messages:
        with contextlib.suppress(FormatError):
            yield ScheduledMessage(message.receive_ns, time_ns(message.values['clock']), None)
