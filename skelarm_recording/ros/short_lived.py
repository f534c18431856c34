"""Taking messages before their lifespan ends. Cyclone DDS discards them from our queue then."""

from __future__ import annotations

import threading

from skelarm_recording.ros.topic_reader import TopicReader

#: A message that lives at least this many seconds outlasts a late drain.
LONG_LIFESPAN_S = 3.0
_TAKES_PER_LIFESPAN = 10
_MIN_INTERVAL_S = 0.001


class ShortLivedTopics:
    """Empties the queues of such topics often, on a thread that starts with the first of them."""

    def __init__(self) -> None:
        self._readers: tuple[TopicReader, ...] = ()
        self._lifespan = LONG_LIFESPAN_S
        self._is_closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name='short-lived', daemon=True)

    def add(self, reader: TopicReader, lifespan: float) -> None:
        """Watch a topic, if this lifespan in seconds is short. 0 stands for no limit."""
        if not 0 < lifespan < LONG_LIFESPAN_S:
            return
        self._lifespan = min(self._lifespan, lifespan)
        if reader not in self._readers:
            self._readers = (*self._readers, reader)
        if self._thread.ident is None:
            self._thread.start()

    def _run(self) -> None:
        interval = 0.0
        while not self._is_closed.wait(interval):
            for reader in self._readers:
                reader.hold()
            interval = max(self._lifespan / _TAKES_PER_LIFESPAN, _MIN_INTERVAL_S)

    def close(self) -> None:
        """End the thread. Call this before the node is destroyed."""
        self._is_closed.set()
        if self._thread.ident is not None:
            self._thread.join()
