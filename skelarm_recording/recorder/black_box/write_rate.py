"""How fast a black box writes, which decides how long its flash lasts."""

from __future__ import annotations

from skelarm_recording.writing.settings import GB

#: The seconds of the first measurement, and of each later one.
FIRST_SPAN_S = 10.0
LATER_SPAN_S = 600.0
#: A later rate is reported if it differs by this factor from the last that was.
_CHANGE_FACTOR = 1.5
_SECONDS_A_DAY = 86400


class WriteRate:
    """Measures one span of the wall clock after another."""

    def __init__(self) -> None:
        self._began_at: float | None = None
        self._began_bytes = 0
        self._reported: float | None = None

    def describe_if_changed(self, wall: float, written_bytes: int) -> str:
        """Take the total so far. Return the rate in words, if it is known and has changed."""
        if self._began_at is None:
            self._begin(wall, written_bytes)
            return ''
        seconds = wall - self._began_at
        if seconds < (FIRST_SPAN_S if self._reported is None else LATER_SPAN_S):
            return ''
        rate = (written_bytes - self._began_bytes) / seconds
        self._begin(wall, written_bytes)
        reported = self._reported
        if reported is not None and reported / _CHANGE_FACTOR <= rate <= reported * _CHANGE_FACTOR:
            return ''
        self._reported = rate
        gb_a_day = rate * _SECONDS_A_DAY / GB
        figure = f'{gb_a_day:,.0f}' if gb_a_day >= 100 else f'{gb_a_day:.3g}'
        return f'{figure} GB a day ({rate / 1e6:.3g} MB/s)'

    def _begin(self, wall: float, written_bytes: int) -> None:
        self._began_at = wall
        self._began_bytes = written_bytes
