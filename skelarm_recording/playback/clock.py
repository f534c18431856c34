"""The relation between wall time and the position in a recording."""

from __future__ import annotations


class PlayClock:
    """A position in the recording, anchored to a wall time, and the rate at which it moves.

    All times are nanoseconds, and the caller passes in the wall time.
    """

    def __init__(self, position_ns: int, rate: float) -> None:
        self.rate = rate
        self._position_ns = position_ns
        self._wall_ns: int | None = None

    @property
    def running(self) -> bool:
        """Whether the position moves with wall time."""
        return self._wall_ns is not None

    def position_ns(self, now_ns: int) -> int:
        """Return the position in the recording at a wall time."""
        if self._wall_ns is None:
            return self._position_ns
        return self._position_ns + round((now_ns - self._wall_ns) * self.rate)

    def due_ns(self, position_ns: int, now_ns: int) -> int:
        """Return when a position is due: now, if the clock is stopped or its rate is 0."""
        if self._wall_ns is None or not self.rate:
            return now_ns
        return self._wall_ns + round((position_ns - self._position_ns) / max(self.rate, 1e-9))

    def start(self, now_ns: int) -> None:
        """Run the clock from its current position."""
        self._position_ns = self.position_ns(now_ns)
        self._wall_ns = now_ns

    def stop_at(self, position_ns: int) -> None:
        """Stop the clock at a position."""
        self._position_ns = position_ns
        self._wall_ns = None
