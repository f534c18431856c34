"""Telling a first occurrence from a repeat, and holding repeats back, also across restarts."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from skelarm_recording.files import write_json

#: A cause that has stayed away for this long is cooled down no further.
CALM_S = 3600.0
#: One that has stayed away for this long is new again.
FORGOTTEN_S = 86400.0
#: The longest that doubling makes a cool-down.
MAX_WAIT_S = 86400.0
#: Of more causes, the one not seen for longest is forgotten.
MAX_CAUSES = 1000
#: A kill costs the file up to this many seconds of running time.
_STORING_INTERVAL_S = 60.0


@dataclass
class _History:
    """When a cause last came, when it was last saved, and the cool-down that began then."""

    seen_s: float
    saved_s: float
    wait_s: float


class Verdict(NamedTuple):
    """Whether a cause has come before, and the seconds for which it is not to be saved yet."""

    is_repeat: bool
    held_for_s: float = 0.0


class CoolDown:
    """Its time is the seconds for which the recorder has run, which no step of a clock changes.

    Parameters
    ----------
    path
        The file through which the next recorder goes on from here.
    first_wait_s
        The cool-down after a first snapshot.
    """

    def __init__(self, path: Path, first_wait_s: float) -> None:
        self._path = path
        self._first_wait_s = first_wait_s
        self._now_s = 0.0
        #: By a digest of each cause's key, from the one not seen for longest.
        self._histories = _read(path)
        #: When the file is next to be written.
        self._store_at_s = _STORING_INTERVAL_S if self._histories else math.inf

    def advance(self, seconds: float) -> None:
        """Let running time pass."""
        self._now_s += seconds

    def judge(self, key: str, cools_down: bool) -> Verdict:
        """Note that a cause has come. Unless the verdict holds it back, it counts as saved."""
        digest = hashlib.sha256(key.encode(errors='replace')).hexdigest()[:16]
        history = self._histories.pop(digest, None)
        away_s = math.inf if history is None else self._now_s - history.seen_s
        wait_s = self._first_wait_s if cools_down else 0.0
        if history and wait_s and away_s < max(CALM_S, wait_s):
            held_for_s = history.saved_s + history.wait_s - self._now_s
            if held_for_s > 0:
                self._histories[digest] = dataclasses.replace(history, seen_s=self._now_s)
                return Verdict(is_repeat=True, held_for_s=held_for_s)
            wait_s = max(wait_s, min(2 * history.wait_s, MAX_WAIT_S))
        self._histories[digest] = _History(self._now_s, self._now_s, wait_s)
        if len(self._histories) > MAX_CAUSES:
            del self._histories[next(iter(self._histories))]
        self._store_at_s = self._now_s
        return Verdict(is_repeat=away_s < FORGOTTEN_S)

    def storing(self, is_last: bool = False) -> Callable[[], None] | None:
        """Return what writes the file, on any thread, if it is time for that."""
        if self._now_s < self._store_at_s and not (is_last and self._histories):
            return None
        now_s = self._now_s
        kept_s = max(FORGOTTEN_S, self._first_wait_s)
        self._histories = {
            digest: history
            for digest, history in self._histories.items()
            if now_s - history.seen_s < kept_s
        }
        self._store_at_s = now_s + _STORING_INTERVAL_S if self._histories else math.inf
        # The next recorder's time begins at 0.
        stored = {}
        for digest, history in self._histories.items():
            seen_s = round(history.seen_s - now_s, 1)
            saved_s = round(history.saved_s - now_s, 1)
            stored[digest] = [seen_s, saved_s, history.wait_s]

        def write() -> None:
            with contextlib.suppress(OSError):  # At worst, a repeat is saved once more.
                write_json(self._path, stored)

        return write


def _read(path: Path) -> dict[str, _History]:
    try:
        stored = json.loads(path.read_bytes())
        return {digest: _History(*map(float, values)) for digest, values in stored.items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}
