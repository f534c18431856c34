"""What is done to every drain before it is kept, and what holds at any moment."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from skelarm_recording.messages.topics import Topic
from skelarm_recording.recorder.triggers import Firing, Triggers
from skelarm_recording.recording.node_parameters import ParameterScreen
from skelarm_recording.sampling.drain import Drain, one_reading
from skelarm_recording.sampling.epochs import is_jump, split_at_jumps
from skelarm_recording.sampling.events import SystemState
from skelarm_recording.sampling.latched import LatchedCache, mark_descriptions
from skelarm_recording.sampling.throttle import Throttle
from skelarm_recording.writing.settings import RecorderSettings


class Preprocessed(NamedTuple):
    """A drain that is to be kept, and each trigger that fired in it."""

    drain: Drain
    fired: list[Firing]


class Preprocessor:
    """Tests the triggers, takes out secrets, throttles, and remembers latched messages.

    Attributes
    ----------
    now_ns
        The clock, once it has been read.
    next_arrival
        The arrival number after the last message.
    """

    def __init__(
        self, settings: RecorderSettings, topics: Mapping[str, Topic], logger: str
    ) -> None:
        self.now_ns: int | None = None
        self.next_arrival = 0
        self.is_backlog = False
        self.latched = LatchedCache()
        self.system = SystemState()
        self.triggers = Triggers(
            settings.snapshot_on, settings.joint_topics, logger, settings.black_box
        )
        self._topics = topics
        self._max_jump_ns = settings.limits.max_jump_ns
        self._throttle = Throttle(settings.throttle)
        self._screen = ParameterScreen(keeps_harmless=settings.node_parameters)

    def initial_state(self) -> Drain:
        """Return the latched messages and the events with which a recording begins."""
        latched = self.latched.messages(self.now_ns)
        return Drain(latched, one_reading(self.now_ns), events=self.system.events())

    def take(self, received: Drain) -> Iterator[Preprocessed]:
        """Yield a drain for each epoch, as a mark's time holds only on its side of a jump."""
        self.latched.mark_static(received, has_clock=self.now_ns is not None)
        for drain in split_at_jumps(received, self._max_jump_ns):
            self._follow_clock(drain)
            for batch in drain.batches:
                mark_descriptions(batch)
                self.next_arrival = max(self.next_arrival, int(batch.arrival[-1]) + 1)
            fired = [] if self.now_ns is None else self.triggers.test(drain, self._topics)
            screened = [self._screen.without_secrets(batch) for batch in drain.batches]
            batches = self._throttle.apply(screened)
            yield Preprocessed(dataclasses.replace(drain, batches=batches), fired)

    def remember(self, drain: Drain) -> None:
        """Add a drain's latched messages to the initial state, once that drain has been kept."""
        for batch in drain.batches:
            self.latched.remember(batch)

    def _follow_clock(self, drain: Drain) -> None:
        self.is_backlog = drain.is_backlog
        if drain.now_ns is None:
            return
        first_ns = drain.clock[1, :1]
        if self.now_ns is not None:
            has_jumped = is_jump(first_ns - self.now_ns, self._max_jump_ns).any()
            if has_jumped or drain.wall_step_ns:
                self.triggers.restart(int(first_ns[0]))
        self.now_ns = drain.now_ns
