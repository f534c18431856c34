"""The newest message of a recorded topic at a time that mostly moves forward."""

from __future__ import annotations

import threading
from collections.abc import Iterator

from skelarm_recording.messages.topics import Message, MessageLog
from skelarm_recording.messages.values import NS_PER_S

#: Up to this far ahead, reading on is taken to cost less than seeking.
_READ_ON_NS = NS_PER_S


class TopicCursor:
    """Reads on from its last answer, since each seek decodes a whole block of the topic.

    Any thread may ask.
    """

    def __init__(self, log: MessageLog, topic: str) -> None:
        self._log = log
        self._topic = topic
        self._lock = threading.Lock()
        self._time_ns: int | None = None
        self._newest: Message | None = None
        #: The message after `_newest`, and the rest. They are read only once time moves on.
        self._next: Message | None = None
        self._later: Iterator[Message] | None = None

    def newest_at(self, time_ns: int) -> Message | None:
        """Return the last message that was received at or before a time, if there is one."""
        with self._lock:
            previous_ns = self._time_ns
            # A read that fails leaves no position to go on from.
            self._time_ns = None
            if previous_ns is None or not 0 <= time_ns - previous_ns <= _READ_ON_NS:
                self._later = None
                self._next = None
                self._newest = next(self._log.before(self._topic, time_ns + 1), None)
            elif time_ns > previous_ns:
                self._read_on(previous_ns, time_ns)
            self._time_ns = time_ns
            return self._newest

    def next_ns(self) -> int | None:
        """Return when the message after the last answer was received, if reading on has met it."""
        with self._lock:
            return None if self._next is None else self._next.receive_ns

    def _read_on(self, previous_ns: int, time_ns: int) -> None:
        if self._later is None:
            self._later = self._log.read([self._topic], previous_ns + 1)
            self._next = next(self._later, None)
        while self._next is not None and self._next.receive_ns <= time_ns:
            self._newest = self._next
            self._next = next(self._later, None)
