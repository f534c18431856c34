"""The last seconds of every topic, in bounded memory."""

from __future__ import annotations

import heapq
from collections import Counter, deque

from skelarm_recording.recorder.sources import Payload, Source, size_of

#: Arrival, time on a clock that never jumps, source, receive time and payload.
Kept = tuple[int, int, Source, int, Payload]


class BlackBox:
    """Keeps messages for `span_ns`. When `max_bytes` is too little, old images go first."""

    def __init__(self, span_ns: int, max_bytes: float) -> None:
        self.size = 0
        self._span_ns, self._max_bytes = span_ns, max_bytes
        self._bulky: deque[Kept] = deque()
        self._other: deque[Kept] = deque()
        self._joints: deque[Kept] = deque()
        self._dropped: deque[tuple[int, str]] = deque(maxlen=1_000_000)
        self._elapsed_ns = 0

    def advance(self, step_ns: int) -> None:
        """Let time pass."""
        self._elapsed_ns += step_ns
        oldest = self._elapsed_ns - self._span_ns
        for queue in (self._bulky, self._other, self._joints):
            while queue and queue[0][1] < oldest:
                self.size -= size_of(queue.popleft()[4])
        while self._dropped and self._dropped[0][0] < oldest:
            self._dropped.popleft()

    def add(self, source: Source, receive_ns: int, arrival: int, payload: Payload) -> None:
        """Keep a message."""
        queue = (
            self._bulky if source.is_bulky else self._joints if source.is_joints else self._other
        )
        queue.append((arrival, self._elapsed_ns, source, receive_ns, payload))
        self.size += size_of(payload)
        while self.size > self._max_bytes:
            _, elapsed_ns, owner, _, old = (self._bulky or self._other or self._joints).popleft()
            self.size -= size_of(old)
            self._dropped.append((elapsed_ns, owner.name))

    def messages(self) -> list[tuple[str, int, Payload]]:
        """Return the topic, receive time and payload of all that is kept, as it arrived."""
        merged = heapq.merge(self._bulky, self._other, self._joints)
        return [(source.name, receive_ns, payload) for _, _, source, receive_ns, payload in merged]

    def arrivals(self) -> set[int]:
        """Return the arrival numbers of the latched messages among those kept."""
        kept = (*self._bulky, *self._other, *self._joints)
        return {arrival for arrival, _, source, _, _ in kept if source.topic.latched}

    def dropped(self) -> Counter[str]:
        """Return, by topic, how many messages of the last seconds did not fit."""
        oldest = self._elapsed_ns - self._span_ns
        return Counter(name for elapsed_ns, name in self._dropped if elapsed_ns >= oldest)
