"""Lockstep: a frame is sent, and the next waits until the node under test has answered."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple, Protocol

from skelarm_recording.errors import RecordingError
from skelarm_recording.messages.topics import Message, MessageLog
from skelarm_recording.messages.values import NS_PER_S


class PlaybackError(RecordingError):
    """Playback could not go on, or did not deliver all that it should."""


class OutputMessage(NamedTuple):
    """A message of the node under test, and the played message whose frame caused it.

    Stepped playback gives no `cause`, but the time on the recording's axis.
    """

    topic: str
    payload: bytes
    cause: Message | None
    time_ns: int = 0


class NodeUnderTest(Protocol):
    """What lockstep needs to know of the nodes that answer."""

    def sent(self, topic: str) -> None:
        """Note that a message was published."""

    def busy(self) -> list[str]:
        """Return the nodes that have yet to finish with what was published."""

    def received(self) -> Iterable[tuple[str, bytes]]:
        """Return the topic and payload of what the nodes published since the last call."""


def default_trigger(log: MessageLog, candidates: Collection[str]) -> str:
    """Choose ``joint_states``, which is what frames are made of, or else the busiest topic."""
    return max(
        candidates, key=lambda topic: (topic.endswith('/joint_states'), log.count(topic), topic)
    )


class Lockstep:
    """Holds each frame back until the node under test has answered the previous one.

    A frame runs from a message on `trigger` to the last message that was recorded in the same
    frame, and never holds two messages on `trigger`. What the node publishes after one frame has
    ended belongs to the next, because a timer answers as soon as the clock moves.

    Attributes
    ----------
    outputs : list of OutputMessage, or None
        The caller may set a list here, to collect what the nodes publish.
    """

    poll_ns = 500_000

    def __init__(
        self, node_under_test: NodeUnderTest, topics: Collection[str], trigger: str, timeout: float
    ) -> None:
        self.outputs: list[OutputMessage] | None = None
        self.trigger = trigger
        self._node_under_test = node_under_test
        self._topics = topics
        self._timeout = timeout
        self._received: list[tuple[str, bytes]] = []
        self._cause: Message | None = None
        self._frames = 0
        self._waiting_since_ns: int | None = None

    def sent(self, topic: str, message: Message | None = None) -> None:
        """Note that a message, or a tick of the clock, was published."""
        self._node_under_test.sent(topic)
        if topic == self.trigger:
            self._cause = message
            self._frames += 1

    def allows(self, upcoming: Message | None, now_ns: int) -> bool:
        """Return whether a message may be sent now; None stands for the end of a pass.

        Raises
        ------
        PlaybackError
            If the wait has lasted longer than the timeout.
        """
        busy = self._node_under_test.busy()
        self._received += self._node_under_test.received()
        cause = self._cause
        silent = []
        if cause and self._frame_ends(cause, upcoming):
            answered = {topic for topic, _ in self._received}
            silent = [topic for topic in self._topics if topic not in answered]
            if not (busy or silent):
                if self.outputs is not None:
                    self.outputs += [
                        OutputMessage(topic, data, cause) for topic, data in self._received
                    ]
                self._cause = None
                self._received = []
        if not (busy or silent):
            self._waiting_since_ns = None
            return True
        if self._waiting_since_ns is None:
            self._waiting_since_ns = now_ns
        if self._timeout and now_ns - self._waiting_since_ns > self._timeout * NS_PER_S:
            where = f'on {", ".join(silent)}' if silent else f'from {", ".join(busy)}'
            hint = '' if busy else '. If the node answers another topic, name that as trigger'
            raise PlaybackError(
                f'no answer {where} within {self._timeout:g} s of message {self._frames} '
                f'on {self.trigger}{hint}'
            )
        return False

    def _frame_ends(self, cause: Message, upcoming: Message | None) -> bool:
        return upcoming is None or upcoming.topic == self.trigger or upcoming.frame > cause.frame
