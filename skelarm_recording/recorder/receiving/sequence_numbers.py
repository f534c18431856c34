"""Counting a topic's lost messages, and telling its publishers apart, by sequence numbers.

A message does not say who sent it. But each publisher counts up by one, so the numbers form an
unbroken streak for each, and every streak beyond the number of publishers begins after a loss.
"""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

_MAX_STREAKS = 256


class _Gap(NamedTuple):
    """How many numbers are missing between a new streak and the one that it may continue."""

    missing: int
    after: _Streak


@dataclass(eq=False)
class _Streak:
    first: int
    last: int
    publisher: int


class SequenceNumbers:
    """Tracks one topic's sequence numbers. `publishers` returns its current publisher count.

    Attributes
    ----------
    lost
        The messages that are missing, as of the last `settle`.
    """

    def __init__(self, publishers: Callable[[], int]) -> None:
        self.lost = 0
        self._publishers = publishers
        self._by_next: dict[int, list[_Streak]] = {}
        self._unsettled: list[_Streak] = []
        self._explained = 0
        self._ids = itertools.count(1)

    @property
    def has_new_streaks(self) -> bool:
        """Whether a loss or a new publisher awaits `settle`."""
        return bool(self._unsettled)

    def continues(self, number: int) -> bool:
        """Return whether a number is the next one of some publisher."""
        return number in self._by_next

    def follow(self, numbers: Sequence[int]) -> list[int]:
        """Take numbers in arrival order. Return each one's publisher id."""
        first = numbers[0]
        last = numbers[-1]
        if list(numbers) == list(range(first, first + len(numbers))):
            return [self._extend(first, last)] * len(numbers)
        return [self._extend(number, number) for number in numbers]

    def _extend(self, first: int, last: int) -> int:
        if streaks := self._by_next.get(first):
            streak = streaks.pop()
            if not streaks:
                del self._by_next[first]
        else:
            # A lone publisher takes the place of the one before it.
            streak = _Streak(first, last, next(self._ids) if self._publishers() > 1 else 0)
            self._unsettled.append(streak)
        streak.last = last
        self._by_next.setdefault(last + 1, []).append(streak)
        return streak.publisher

    def settle(self, publishers_ever: int) -> None:
        """Count what is missing before each new streak that no new publisher accounts for."""
        streaks = sorted(itertools.chain(*self._by_next.values()), key=lambda streak: streak.last)
        ends = [streak.last for streak in streaks]
        gaps = []
        for streak in self._unsettled:
            earlier_count = bisect.bisect_left(ends, streak.first)
            if earlier_count:
                nearest = streaks[earlier_count - 1]
                gaps.append(_Gap(streak.first - nearest.last - 1, nearest))
        self._explained += len(self._unsettled) - len(gaps)
        gaps.sort(key=lambda gap: gap.missing)
        # The widest gaps are the likeliest to be new publishers.
        while gaps and gaps[-1].missing and self._explained < publishers_ever:
            self._explained += 1
            gaps.pop()
        self.lost += sum(gap.missing for gap in gaps)
        ended = {gap.after for gap in gaps}
        going = [
            streak for streak in itertools.chain(*self._by_next.values()) if streak not in ended
        ]
        self._unsettled = []
        self._by_next = {}
        for streak in going[-_MAX_STREAKS:]:
            self._by_next.setdefault(streak.last + 1, []).append(streak)
