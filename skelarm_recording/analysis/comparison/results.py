"""The results of a comparison, and the one place where numbers are compared."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.analysis.comparison.rules import Tolerance

Labels = tuple[str, str]
#: The way to a value: a topic or channel, then fields, indices and names.
Steps = tuple[str | int, ...]
_MAX_VALUE_CHARS = 80


class Mismatch(NamedTuple):
    """One value that differs: when it occurs in each recording, where, and what it is in each."""

    times: tuple[float, float]
    steps: Steps
    values: tuple[str, str]

    @property
    def path(self) -> str:
        """The steps as a dotted name."""
        return dotted(self.steps)


def dotted(steps: Steps) -> str:
    """Return a name like ``scan.ranges.540``."""
    return '.'.join(map(str, steps)).removeprefix('/')


def quoted(ours: Any, theirs: Any) -> tuple[str, str]:
    """Return two values as text. Of long ones, only the part where they first differ is kept."""
    texts = repr(ours), repr(theirs)
    if max(map(len, texts)) <= _MAX_VALUE_CHARS:
        return texts
    same = next((i for i, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), 0)
    start = max(same - _MAX_VALUE_CHARS // 4, 0)
    end = start + _MAX_VALUE_CHARS
    return _excerpt(texts[0], start, end), _excerpt(texts[1], start, end)


def _excerpt(text: str, start: int, end: int) -> str:
    before = '…' if start else ''
    after = '…' if len(text) > end else ''
    return before + text[start:end] + after


@dataclass
class Difference:
    """How one channel, or one field of a topic, compares.

    Attributes
    ----------
    problem
        Why it could not be compared, or an empty string.
    largest, largest_at
        The largest difference between two numbers, and the name of the number that has it.
    first
        The earliest value that is out of tolerance.
    exceeded, lone_nans, unequal
        How many numbers exceed the tolerance, how many are NaN on one side only, and how many
        texts, names and lengths differ.
    compared
        How many numbers both sides have. None for a field, as equal messages are not decoded.
    """

    name: str
    problem: str = ''
    largest: float = 0.0
    largest_at: str = ''
    first: Mismatch | None = None
    exceeded: int = 0
    lone_nans: int = 0
    unequal: int = 0
    compared: int | None = None

    @property
    def first_time(self) -> float | None:
        """The time of `first` in the first recording."""
        return self.first.times[0] if self.first else None

    @property
    def differs(self) -> bool:
        """Whether this fails the comparison."""
        return bool(self.problem or self.first)

    def note(self, times: np.ndarray, steps: Steps, values: tuple[str, str]) -> None:
        """Keep a mismatch if it is the earliest so far."""
        if self.first is None or times[0] < self.first.times[0]:
            self.first = Mismatch((float(times[0]), float(times[1])), steps, values)

    def add_numbers(
        self,
        ours: np.ndarray,
        theirs: np.ndarray,
        tolerance: Tolerance,
        times: np.ndarray,
        locate: Callable[[int, int], Steps],
        in_ns: bool = False,
    ) -> None:
        """Compare two matrices.

        Parameters
        ----------
        times
            Shape (rows, 2): each row's time on both sides, in seconds.
        locate
            Gives the way to the number in a row and a column.
        in_ns
            Whether the numbers are nanoseconds. The tolerance and the results are then in seconds.
        """
        rows, columns = np.nonzero(ours != theirs)
        if self.compared is not None:
            self.compared += ours.size - int(np.count_nonzero(np.isnan(ours) | np.isnan(theirs)))
        if not len(rows):
            return
        a = ours[rows, columns]
        b = theirs[rows, columns]
        with np.errstate(invalid='ignore', over='ignore'):
            gaps = _distances(a, b) / (1e9 if in_ns else 1)
            size = np.abs(b.astype(float)) / (1e9 if in_ns else 1)
            exceeded = np.isinf(gaps) | (gaps > tolerance.atol + tolerance.rtol * size)
        lone = np.isnan(a) != np.isnan(b)
        self.exceeded += int(exceeded.sum())
        self.lone_nans += int(lone.sum())
        worst = int(np.fmax(gaps, 0).argmax())
        if gaps[worst] > self.largest:
            self.largest = float(gaps[worst])
            self.largest_at = dotted(locate(int(rows[worst]), int(columns[worst])))
        if len(failing := np.flatnonzero(exceeded | lone)):
            at = failing[times[rows[failing], 0].argmin()]
            steps = locate(int(rows[at]), int(columns[at]))
            values = (_seconds(a[at]), _seconds(b[at])) if in_ns else _numbers(a[at], b[at])
            self.note(times[rows[at]], steps, values)

    def extent(self) -> str:
        """Return how much differs, in a few words."""
        if self.problem:
            return self.problem
        parts = []
        if self.compared == 0:
            parts = ['no numbers on both sides' if self.lone_nans else 'no numbers on either side']
        elif self.largest:
            where = f' in {self.largest_at}' if self.largest_at != self.name else ''
            parts = [f'largest difference {self.largest:.6g}{where}']
        elif not self.unequal:
            parts = ['equal where both have numbers' if self.lone_nans else 'identical']
        if self.exceeded:
            of = f'of {self.compared} values' if self.compared else _plural(self.exceeded, 'value')
            parts.append(f'{self.exceeded} {of} out of tolerance')
        if self.lone_nans:
            parts.append(f'{self.lone_nans} NaN on one side only')
        if self.unequal:
            parts.append(f'{self.unequal} {_plural(self.unequal, "value")} unequal')
        return ', '.join(parts)

    def describe(self, labels: Labels = ('A', 'B')) -> str:
        """Return `extent`, then the first time, the path and both values."""
        if not self.first:
            return self.extent()
        (ours, theirs) = self.first.values
        path = self.first.path
        subject = f'{path} is ' if path != self.name.removeprefix('/') else ''
        values = f'{subject}{ours} in {labels[0]} and {theirs} in {labels[1]}'
        return f'{self.extent()}, first at {self.first_time:.9g} s: {values}'


def _distances(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    if ours.dtype == theirs.dtype and ours.dtype.kind in 'iu' and ours.itemsize == 8:
        # A float cannot tell large integers apart, and their difference may overflow if signed.
        high = np.maximum(ours, theirs)
        low = np.minimum(ours, theirs)
        return (high.astype(np.uint64) - low.astype(np.uint64)).astype(float)
    return np.abs(ours.astype(float) - theirs.astype(float))


def _numbers(ours: Any, theirs: Any) -> tuple[str, str]:
    """Return two numbers as text, with six digits or as many as tell them apart."""
    for digits in range(6, 17) if isinstance(ours, np.floating) else ():
        a, b = (float(f'{side:.{digits}g}') for side in (ours, theirs))
        if a != b:
            return str(a), str(b)
    return str(ours), str(theirs)


def _seconds(ns: Any) -> str:
    whole, rest = divmod(abs(int(ns)), 10**9)
    sign = '-' if ns < 0 else ''
    return f'{sign}{whole}.{rest:09}'.rstrip('0').rstrip('.') + ' s'


def _plural(count: int, noun: str) -> str:
    return noun if count == 1 else f'{noun}s'


@dataclass
class ComparedSource:
    """How a topic, a camera or a table compares: `count` of its items were paired."""

    name: str
    kind: str = 'topic'
    count: int = 0
    fields: dict[str, Difference] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Difference:
        if name not in self.fields:
            self.fields[name] = Difference(name)
        return self.fields[name]

    @property
    def differs(self) -> bool:
        """Whether any field fails."""
        return any(each.differs for each in self.fields.values())

    def describe(self) -> str:
        """Return what was compared, of a source that matches."""
        noun = {'topic': 'message', 'camera': 'image', 'table': 'row'}[self.kind]
        worst = max(self.fields.values(), key=lambda each: each.largest, default=Difference(''))
        extent = f'largest difference {worst.largest:.6g} in {worst.largest_at}'
        return f'{self.count} {_plural(self.count, noun)}, {extent if worst.largest else "equal"}'


class Omission(NamedTuple):
    """Something that was not compared. It `is_chosen` if the options left it out."""

    what: str
    why: str
    is_chosen: bool = False

    def __str__(self) -> str:
        return f'not compared: {self.what} ({self.why})'


@dataclass
class Comparison:
    """The results for the channels at the frames, with ``time`` first, and for each source."""

    labels: Labels
    channels: list[Difference] = field(default_factory=list)
    sources: list[ComparedSource] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    #: Whether no recorded value was compared, which is a failure.
    is_empty: bool = False

    @property
    def differences(self) -> list[Difference]:
        """All that fails."""
        fields = (each for source in self.sources for each in source.fields.values())
        return [each for each in (*fields, *self.channels) if each.differs]

    @property
    def differs(self) -> bool:
        """Whether the comparison fails."""
        return self.is_empty or bool(self.differences)

    def verdict(self) -> str:
        """Return the outcome in one line."""
        if self.is_empty and not self.differences:
            return 'nothing was compared, which is a failure'
        kinds: dict[str, list[bool]] = {}
        for source in self.sources:
            kinds.setdefault(source.kind, []).append(source.differs)
        if self.channels:
            kinds['channel'] = [each.differs for each in self.channels]
        totals = [
            (sum(flags), f'{len(flags)} {_plural(len(flags), k)}') for k, flags in kinds.items()
        ]
        if self.differs:
            return ' and '.join(f'{bad} of {total}' for bad, total in totals if bad) + ' differ'
        counted = ' and '.join(total for _, total in totals)
        counts = [len(flags) for flags in kinds.values()]
        if counts == [1]:
            return f'{counted} matches'
        return f'{counted} match' if 1 in counts else f'all {counted} match'

    def matches(self) -> list[tuple[str, str]]:
        """Return the name and a description of each source and channel that matches."""
        both: list[ComparedSource | Difference] = [*self.sources, *self.channels]
        return [(each.name, each.describe()) for each in both if not each.differs]

    def lines(self, only_differences: bool = False) -> list[str]:
        """Return a line for each match, difference and omission, and then the verdict."""
        rows = [] if only_differences else [('ok', *match) for match in self.matches()]
        rows += [('DIFFERS', each.name, each.describe(self.labels)) for each in self.differences]
        width = max((len(name) for _, name, _ in rows), default=0)
        found = (f'{word:7}  {name:{width}}  {text}' for word, name, text in rows)
        return [*found, *map(str, self.omissions), self.verdict()]
