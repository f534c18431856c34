"""How fast a black box writes, which decides how long its flash lasts."""

from __future__ import annotations

from skelarm_recording.writing.settings import GB

#: The seconds of the first measurement, and of each later one.
FIRST_SPAN_S, LATER_SPAN_S = 10.0, 600.0
#: A later rate is news if it differs from the last that was by this factor.
_NEWS_FACTOR = 1.5
_SECONDS_A_DAY = 86400


class WriteRate:
    """Measures one span of the wall clock after another."""

    def __init__(self) -> None:
        self._began_at: float | None = None
        self._began_bytes = 0
        self._told: float | None = None

    def news(self, wall: float, written_bytes: int) -> str:
        """Take the total so far. Return the rate in words, if it is known and has changed."""
        if self._began_at is None:
            self._begin(wall, written_bytes)
            return ''
        seconds = wall - self._began_at
        if seconds < (FIRST_SPAN_S if self._told is None else LATER_SPAN_S):
            return ''
        rate = (written_bytes - self._began_bytes) / seconds
        self._begin(wall, written_bytes)
        told = self._told
        if told is not None and told / _NEWS_FACTOR <= rate <= told * _NEWS_FACTOR:
            return ''
        self._told = rate
        a_day = rate * _SECONDS_A_DAY / GB
        figure = f'{a_day:,.0f}' if a_day >= 100 else f'{a_day:.3g}'
        return f'{figure} GB a day ({rate / 1e6:.3g} MB/s)'

    def _begin(self, wall: float, written_bytes: int) -> None:
        self._began_at = wall
        self._began_bytes = written_bytes
