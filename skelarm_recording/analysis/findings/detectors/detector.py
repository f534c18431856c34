"""What a detector is, and how it says what it has looked at."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from skelarm_recording.analysis.findings.finding import Coverage, Results, listed
from skelarm_recording.analysis.findings.survey.survey import Survey
from skelarm_recording.analysis.findings.survey.watched import Watcher


class Detector(NamedTuple):
    """What a module of this folder offers, as its ``DETECTOR``.

    Attributes
    ----------
    judge
        Yields the findings and the coverage, once all messages are read.
    kinds
        The kinds of finding that it brings, each with what several of them are called.
    watchers
        The classes that must see the messages for it.
    needs_messages
        Whether it can say nothing of a file that has only frames.
    """

    judge: Callable[[Survey], Results]
    kinds: Mapping[str, str]
    watchers: tuple[type[Watcher], ...] = ()
    needs_messages: bool = True


def coverage_of(
    kind: str, rule: str, checked: Collection[str], unchecked: Collection[str] = (), why: str = ''
) -> Iterator[Coverage]:
    """Yield which topics were looked at for a kind of finding.

    Parameters
    ----------
    rule, checked
        What counts as a fault, and the topics that were held to it.
    unchecked, why
        The topics that might have the fault unnoticed, and the reason.
    """
    if checked:
        yield Coverage(kind, True, f'{rule}, in {listed(checked)}')
    if unchecked:
        yield Coverage(kind, False, f'{listed(unchecked)}: {why}')
    if not (checked or unchecked):
        yield Coverage(kind, False, 'no topic is of a type that shows it')
