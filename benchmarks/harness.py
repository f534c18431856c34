"""What a benchmark reports, and how it is printed."""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

#: How many times each figure is taken.
RUNS = int(os.environ.get('BENCH_RUNS', '3'))


@dataclass(frozen=True)
class Result:
    """One figure. With no `values` it was not measured, and `note` says why."""

    work: str
    figure: str
    values: Sequence[float] = ()
    at_most: float | None = None
    at_least: float | None = None
    note: str = ''

    @property
    def missed(self) -> bool:
        """Whether the median is outside the target."""
        if not self.values:
            return False
        median = statistics.median(self.values)
        too_high = self.at_most is not None and median > self.at_most
        return too_high or (self.at_least is not None and median < self.at_least)

    def row(self) -> str:
        """Return a row of a Markdown table."""
        bounds = (('at most', self.at_most), ('at least', self.at_least))
        target = ', '.join(f'{word} {bound:g}' for word, bound in bounds if bound is not None)
        measured = 'not measured'
        if self.values:
            median = statistics.median(self.values)
            measured = f'{median:.3g}'
            if float(measured) in (self.at_most, self.at_least):  # Show which side it is on.
                measured = f'{median:.7g}'
        if len(self.values) > 1:
            measured += f' ({min(self.values):.3g} to {max(self.values):.3g})'
        verdict = 'MISSED' if self.missed else 'met' if self.values and target else ''
        cells = (self.work, self.figure, measured, target, verdict, self.note)
        return f'| {" | ".join(cells)} |'


def cpu_seconds(work: Callable[[], object]) -> float:
    """Return the CPU time of `work`, in every thread and every child that it waited for."""

    def used() -> float:
        spent = os.times()
        return time.process_time() + spent.children_user + spent.children_system

    before = used()
    work()
    return used() - before
