"""Why a black box saved a snapshot."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict

#: A person's mark or request.
MARK = 'mark'
#: An error or condition that is new.
FIRST = 'first'
#: The recorder's death.
CRASH = 'crash'
#: An error or condition that has been saved before.
REPEAT = 'repeat'
#: An orderly end.
SHUTDOWN = 'shutdown'
#: From the kind that matters most.
KINDS = (MARK, FIRST, CRASH, REPEAT, SHUTDOWN)
MAX_CAUSES = 50


class Cause(TypedDict):
    """One cause, as a file stores it.

    Attributes
    ----------
    kind
        One of `KINDS`.
    source
        The node of a log line, or else the condition. Empty for the other kinds.
    text
        What happened.
    """

    kind: str
    source: str
    text: str


def with_cause(causes: Sequence[Cause], new: Cause) -> list[Cause]:
    """Return the first cause of each kind and source, with those that matter most in front."""
    if any((cause['kind'], cause['source']) == (new['kind'], new['source']) for cause in causes):
        return list(causes)
    return sorted([*causes, new], key=lambda cause: KINDS.index(cause['kind']))[:MAX_CAUSES]


def is_cause(stored: object) -> bool:
    """Return whether a value from a file has the form of a cause."""
    return isinstance(stored, dict) and all(
        isinstance(stored.get(key), str) for key in ('kind', 'source', 'text')
    )


def causes_text(causes: Sequence[Cause]) -> str:
    """Return a line such as ``planner: collision ahead; repeat: lidar: no scan``."""
    texts = []
    for cause in causes:
        if cause['kind'] in (MARK, REPEAT):
            texts.append(f'{cause["kind"]}: {cause["text"]}')
        else:
            texts.append(cause['text'])
    return '; '.join(texts)
