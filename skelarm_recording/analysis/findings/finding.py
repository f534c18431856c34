"""A finding, and the statement of what was or was not looked at."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class MeasureTrace(NamedTuple):
    """A measure that is in no message, such as a topic's rate: its title, times and values."""

    title: str
    times: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Finding:
    """One thing that happened.

    Attributes
    ----------
    time, end, peak
        In seconds on the run's axis: its first, last and worst moment. NaN if it has no time.
    kind, level
        One of ``search.KINDS``; and ``INFO``, ``WARN``, ``ERROR`` or ``FATAL``.
    channels
        The numbers that it concerns, if any, named as ``to_dataframe`` names them.
    reference, limits
        The column that its one channel should have followed, or the limits that it has.
    subject
        The topic, tf link, joint or node that it is about.
    trace
        The measure that it was found in.
    """

    time: float
    end: float
    peak: float
    kind: str
    level: str
    text: str
    channels: tuple[str, ...] = ()
    reference: str = ''
    limits: tuple[float, ...] = ()
    subject: str = ''
    trace: MeasureTrace | None = field(default=None, compare=False, repr=False)


class Coverage(NamedTuple):
    """Something that was looked at for a kind of finding; or that was not, and why."""

    kind: str
    is_checked: bool
    text: str


Results = Iterator[Finding | Coverage]


def listed(names: Collection[str], most: int = 12) -> str:
    """Return the first names, and how many more there are."""
    more = f' and {len(names) - most:,} more' if len(names) > most else ''
    return ', '.join(list(names)[:most]) + more
