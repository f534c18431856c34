"""Counting a topic's lost messages, and telling its publishers apart, by sequence numbers.

A message does not say who sent it. But each publisher counts up by one, so the numbers form a run
for each, and every run beyond the number of publishers begins after a loss.
"""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

_MAX_RUNS = 256


@dataclass(eq=False)
class _Run:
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
        self._by_next: dict[int, list[_Run]] = {}
        self._unsettled: list[_Run] = []
        self._explained = 0
        self._ids = itertools.count(1)

    @property
    def has_new_runs(self) -> bool:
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
        if runs := self._by_next.get(first):
            run = runs.pop()
            if not runs:
                del self._by_next[first]
        else:
            # A lone publisher takes the place of the one before it.
            run = _Run(first, last, next(self._ids) if self._publishers() > 1 else 0)
            self._unsettled.append(run)
        run.last = last
        self._by_next.setdefault(last + 1, []).append(run)
        return run.publisher

    def settle(self, publishers_ever: int) -> None:
        """Count what is missing before each new run that no new publisher accounts for."""
        runs = sorted(itertools.chain(*self._by_next.values()), key=lambda run: run.last)
        ends = [run.last for run in runs]
        gaps = []
        for run in self._unsettled:
            if before := bisect.bisect_left(ends, run.first):
                gaps.append((run.first - ends[before - 1] - 1, runs[before - 1]))
        self._explained += len(self._unsettled) - len(gaps)
        gaps.sort(key=lambda gap: gap[0])
        while gaps and gaps[-1][0] and self._explained < publishers_ever:
            self._explained += 1
            gaps.pop()
        self.lost += sum(count for count, _ in gaps)
        ended = {run for _, run in gaps}
        going = [run for run in itertools.chain(*self._by_next.values()) if run not in ended]
        self._unsettled = []
        self._by_next = {}
        for run in going[-_MAX_RUNS:]:
            self._by_next.setdefault(run.last + 1, []).append(run)
