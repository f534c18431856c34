"""The parameters of the playback node, which are also the flags of ``play``."""

from __future__ import annotations

import dataclasses
import math
import re
from dataclasses import dataclass

from skelarm_recording.errors import ParameterError
from skelarm_recording.playback.requests import REQUEST_EVENTS
from skelarm_recording.recording.selection import QOS_HELP, qos_overrides
from skelarm_recording.setting import setting

STAMPS = ('original', 'rising', 'now')
MAX_NUMBER = 1e9
MIN_STEP = 1e-6


@dataclass(frozen=True)
class PlaybackSettings:
    """What to play and how. Times are in seconds."""

    input: str = setting('', 'the recording to play')
    more_inputs: tuple[str, ...] = setting((), 'recordings to play along with it', 'FILE')
    rate: float = setting(1.0, 'speed as a multiple of real time; 0 is as fast as possible')
    loop: bool = setting(False, 'start again at the end')
    topics: tuple[str, ...] = setting((), 'names or globs to play; all if empty', 'TOPIC')
    exclude: tuple[str, ...] = setting((), 'names or globs to leave out', 'TOPIC')
    regex: str = setting('', 'also play the topics whose whole name fits this', 'REGEX')
    exclude_regex: str = setting('', 'leave out the topics whose whole name fits this', 'REGEX')
    service_requests: str = setting(
        '', 'call services with the requests that the server or the client reported', 'SOURCE'
    )
    start_paused: bool = setting(False, 'wait for a resume or a step')
    start_at: str = setting('', 'start at the first mark or log line with this text', 'TEXT')
    start_offset: float = setting(
        0.0, 'seconds to skip; with start_at, from the mark, and negative for before it', 'SECONDS'
    )
    duration: float = setting(0.0, 'seconds of the recording to play; 0 is all', 'SECONDS')
    until_ns: int = setting(0, 'the last receive time to play, in nanoseconds; 0 is off', 'NS')
    delay: float = setting(0.0, 'seconds to wait before each pass', 'SECONDS')
    position: float = setting(0.0, 'set it to seek to this many seconds into the recording')
    wait_for_subscribers: tuple[str, ...] = setting(
        (), 'topics that must have a subscriber before playback starts', 'TOPIC'
    )
    lockstep: tuple[str, ...] = setting(
        (), 'topics on which each frame must be answered before the next is sent', 'TOPIC'
    )
    trigger: str = setting(
        '', 'in lockstep, the played topic whose every message is answered', 'TOPIC'
    )
    step: float = setting(
        0.0,
        'move the clock by at most this many seconds, and let every node finish with each '
        'message and tick before the next; 0 is off',
        'SECONDS',
    )
    timeout: float = setting(
        30.0, 'seconds to wait for a subscriber or an answer; 0 is for ever', 'SECONDS'
    )
    publish_clock: bool = setting(True, 'publish /clock')
    clock_rate: float = setting(100.0, 'the least rate at which /clock is published', 'HZ')
    stamps: str = setting(
        'original',
        'original; rising, to keep clock and stamps rising over loops and seeks; '
        'or now, to restamp to the wall clock',
    )
    qos: tuple[str, ...] = setting((), QOS_HELP, 'TOPIC:POLICY')
    qos_file: str = setting('', "a file of QoS overrides, in rosbag2's form", 'FILE')
    keyboard: bool = setting(True, 'take keys from the terminal')
    rosbag2_name: str = setting(
        'rosbag2_player', "offer rosbag2's services under this name; empty is off", 'NAME'
    )

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.name == 'start_offset' and self.start_at:
                value = abs(value)
            if isinstance(field.default, float) and not 0 <= value <= MAX_NUMBER:
                raise ParameterError(f'{field.name} must be from 0 to {MAX_NUMBER:g}, not {value}')
        if not self.clock_rate or math.isinf(1e9 / self.clock_rate):
            raise ParameterError('clock_rate must be above 0; publish_clock turns the clock off')
        if self.stamps.lower() not in STAMPS:
            raise ParameterError(f'stamps must be one of {", ".join(STAMPS)}, not {self.stamps!r}')
        object.__setattr__(self, 'stamps', self.stamps.lower())
        if self.trigger and not self.lockstep:
            raise ParameterError('trigger needs lockstep, the topics on which it is answered')
        if 0 < self.step < MIN_STEP:
            raise ParameterError(f'step must be 0 or at least {MIN_STEP:g} s, not {self.step:g}')
        if self.step and self.trigger:
            raise ParameterError('with step no message needs an answer, so there is no trigger')
        if self.step and not self.sends_clock:
            raise ParameterError(
                'step moves /clock, so it needs publish_clock, and stamps not now'
            )
        if self.until_ns < 0:
            raise ParameterError(f'until_ns must be 0 or more, not {self.until_ns}')
        if self.service_requests and self.service_requests not in REQUEST_EVENTS:
            raise ParameterError(
                f'service_requests must be server or client, not {self.service_requests!r}'
            )
        for name in ('regex', 'exclude_regex'):
            try:
                re.compile(getattr(self, name))
            except (re.error, OverflowError, RecursionError) as error:
                raise ParameterError(f'{name} is not a regular expression: {error}') from error
        qos_overrides(self.qos, '')

    @property
    def sends_clock(self) -> bool:
        """Whether there is a simulated clock: messages restamped to the present need none."""
        return self.publish_clock and self.stamps != 'now'

    def qos_of(self, topic: str) -> dict[str, bool]:
        """Return the overrides of ``reliable`` and ``latched`` for a topic; the last one wins."""
        return qos_overrides(self.qos, topic)
