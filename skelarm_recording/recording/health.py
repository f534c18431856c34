"""The health report of a recording, in the form that files store and users read.

docs/reference/health.md says what each key means.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypedDict

LossKind = Literal['dropped', 'lost', 'damaged', 'overflows', 'stalls']
Count = Literal[
    LossKind,
    'received',
    'stored',
    'bad',
    'late',
    'backward',
    'leaps',
    'foreign_clock',
    'unstamped',
    'unnamed',
    'miscounted',
    'unheard',
]

LOSS_KINDS: tuple[LossKind, ...] = ('dropped', 'lost', 'damaged', 'overflows', 'stalls')
#: The counts that come from a topic's header stamps.
STAMP_COUNTS: tuple[Count, ...] = ('late', 'backward', 'foreign_clock', 'unstamped')

#: Problems are stored as sentences and found again by these words, so they are part of the format.
WENT_SILENT = ' went silent from '
MAY_LACK_MESSAGES = 'may lack messages'


class LossSpan(TypedDict):
    """Messages that went missing between two readings of the clock."""

    kind: LossKind
    count: int
    start_ns: int
    end_ns: int


class TopicReport(TypedDict, total=False):
    """The health of one topic. A count that was not made is None or absent.

    Only ``received``, ``rate`` and ``longest_gap`` are in the files of every release.
    """

    type: str
    losses: list[LossSpan]
    received: int
    stored: int
    dropped: int | None
    lost: int | None
    damaged: int
    overflows: int
    stalls: int
    bad: int
    late: int
    backward: int
    leaps: int
    foreign_clock: int
    unnamed: int
    miscounted: int
    unstamped: int
    unheard: int
    late_start: float
    rate: float
    longest_gap: float
    gaps: list[list[float]]
    latched: bool
    habit: str
    cause: str


class HealthReport(TypedDict, total=False):
    """The health of a run. It is empty where a file has no report.

    Only earlier releases counted ``dropped_frames``.
    """

    topics: dict[str, TopicReport]
    overload: float
    problems: list[str]
    failures: list[str]
    dropped_frames: int


def silence_text(topic: str, gaps: Sequence[Sequence[float]]) -> str:
    """Return the sentence of a health report on a topic's gaps."""
    start, end = max(gaps, key=lambda gap: gap[1] - gap[0])
    others = f', the longest of {len(gaps)} gaps' if len(gaps) > 1 else ''
    return f'{topic}{WENT_SILENT}{start:.2f} s to {end:.2f} s{others}'
