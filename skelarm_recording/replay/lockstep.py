"""Lockstep: a frame is sent, and the next waits until the node under test has answered."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple, Protocol

from skelarm_recording.model.errors import RecordingError
from skelarm_recording.model.messages import JOINT_STATE, Message, MessageLog
from skelarm_recording.model.values import NS_PER_S


class PlaybackError(RecordingError):
    """Playback could not go on, or did not deliver all that it should."""


class Answer(NamedTuple):
    """A message of the node under test, and the played message whose frame caused it."""

    topic: str
    payload: bytes
    cause: Message | None


class Peer(Protocol):
    """The nodes under test."""

    def sent(self, topic: str) -> None:
        """Note that a message was published."""

    def busy(self) -> list[str]:
        """Return the nodes that have yet to finish with what was published."""

    def received(self) -> Iterable[tuple[str, bytes]]:
        """Return what they have published since the last call."""


def default_trigger(log: MessageLog, candidates: Collection[str]) -> str:
    """Choose joint states, which is what frames are made of, or else the busiest topic."""
    return max(candidates, key=lambda t: (log.topics[t].type == JOINT_STATE, log.count(t), t))


class Lockstep:
    """Says when the next message may go.

    A frame runs from a message on `trigger` to the last message that was recorded in the same
    frame, and never holds two messages on `trigger`.

    Attributes
    ----------
    answers : list of Answer, or None
        Set it to a list to collect what the nodes publish.
    """

    def __init__(self, peer: Peer, topics: Collection[str], trigger: str, timeout: float) -> None:
        self.answers: list[Answer] | None = None
        self.trigger = trigger
        self._peer = peer
        self._topics = topics
        self._timeout = timeout
        self._silent: list[str] = []
        self._cause: Message | None = None
        self._frames = 0
        self._waiting_since_ns: int | None = None

    def sent(self, topic: str, message: Message | None = None) -> None:
        """Note that a message, or a tick of the clock, was published."""
        self._peer.sent(topic)
        if topic == self.trigger:
            self._cause, self._silent = message, list(self._topics)
            self._frames += 1

    def allows(self, upcoming: Message | None, now_ns: int) -> bool:
        """Return whether a message may be sent now; None stands for the end of a pass.

        Raises
        ------
        PlaybackError
            If the wait has lasted longer than the timeout.
        """
        busy = self._peer.busy()
        for topic, payload in self._peer.received():
            if topic in self._silent:
                self._silent.remove(topic)
            if self.answers is not None:
                self.answers.append(Answer(topic, payload, self._cause))
        ends_frame = (
            upcoming is None
            or upcoming.topic == self.trigger
            or (self._cause is not None and upcoming.frame > self._cause.frame)
        )
        if not busy and not (ends_frame and self._silent):
            self._waiting_since_ns = None
            return True
        if self._waiting_since_ns is None:
            self._waiting_since_ns = now_ns
        if self._timeout and now_ns - self._waiting_since_ns > self._timeout * NS_PER_S:
            silent = f'on {", ".join(self._silent)}' if self._silent else f'from {", ".join(busy)}'
            hint = '' if busy else '. If the node answers another topic, name that as trigger'
            raise PlaybackError(
                f'no answer {silent} within {self._timeout:g} s of message {self._frames} '
                f'on {self.trigger}{hint}'
            )
        return False
