"""The way in for messages and clock readings, live or from a file."""

from __future__ import annotations

from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recorder.black_box import BlackBox
from skelarm_recording.recorder.session import MAX_STEP_BACK_NS, Session
from skelarm_recording.recorder.settings import RecorderSettings
from skelarm_recording.recorder.sources import Payload
from skelarm_recording.recorder.world import World


class Feed:
    """Numbers messages, remembers the latched ones, and passes all to a session or black box."""

    def __init__(self, settings: RecorderSettings, world: World) -> None:
        self.world = world
        self.session: Session | None = None
        self.black_box: BlackBox | None = None
        self._max_jump_ns = settings.max_clock_jump * NS_PER_S
        self._arrival = 0

    def advance(self, now_ns: int) -> None:
        """Take a reading of the clock."""
        before, self.world.now_ns = self.world.now_ns, now_ns
        if self.session:
            self.session.advance(now_ns)
        step_ns = 0 if before is None else now_ns - before
        if self.black_box and -MAX_STEP_BACK_NS <= step_ns <= self._max_jump_ns:
            self.black_box.advance(step_ns)

    def offer(self, topic: str, receive_ns: int, payload: Payload) -> None:
        """Take a message. Before the clock has been read, only latched ones are kept."""
        source, arrival = self.world.sources[topic], self._arrival
        self._arrival += 1
        if source.topic.latched and self.world.remember(source, receive_ns, arrival, payload):
            if self.session:
                self.session.offer_static(source, receive_ns, arrival, payload)
            return
        if self.world.now_ns is None:
            return
        if self.session:
            self.session.offer(source, receive_ns, arrival, payload)
        if self.black_box:
            self.black_box.add(source, receive_ns, arrival, payload)
