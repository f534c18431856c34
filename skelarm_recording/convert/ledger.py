"""What each file of a batch was made from, so that a rerun can tell whether it is up to date."""

from __future__ import annotations

import contextlib
import enum
import hashlib
import json
import os
from pathlib import Path

from skelarm_recording.convert.protection import files_of
from skelarm_recording.errors import WriteError
from skelarm_recording.formats.lerobot.layout import episode_number

LEDGER = '.converted.jsonl'


class TargetState(enum.Enum):
    """What a rerun does about a target."""

    ABSENT = enum.auto()
    CURRENT = enum.auto()
    #: Its source has changed, and it is as it was made, so replacing it loses nothing.
    OUTDATED = enum.auto()


class Ledger:
    """A hidden file in the folder of a batch, with a line for each conversion.

    Parameters
    ----------
    settings
        Text that differs whenever the options give another result.
    """

    def __init__(self, folder: Path, settings: str) -> None:
        self._folder = folder
        self._settings = _digest(settings)
        self._entries: dict[str, dict[str, str]] = {}
        self._sources: dict[Path, str] = {}
        with contextlib.suppress(OSError):
            for line in (folder / LEDGER).read_bytes().splitlines():
                # A kill may cut a line short.
                with contextlib.suppress(ValueError, LookupError, TypeError):
                    entry = json.loads(line)
                    self._entries[entry['target']] = entry

    def note_source(self, source: Path, target: Path) -> None:
        """Note the state of a source before it is read, as it may go on changing."""
        self._sources[target] = _fingerprint(source)

    def state_of(self, source: Path, target: Path) -> TargetState:
        """Judge a target, after `note_source`. WriteError if only ``--force`` may replace it."""
        if not target.exists():
            return TargetState.ABSENT
        entry = self._entries.get(self._name(target))
        advice = 'delete it, or give --force'
        if entry is None:
            if _last_change_ns(source) > _last_change_ns(target):
                raise WriteError(f'{target} is older than {source}: {advice}')
            return TargetState.CURRENT
        if entry.get('settings') != self._settings:
            raise WriteError(f'{target} was made with other options: {advice}')
        if entry.get('source') == self._sources[target]:
            return TargetState.CURRENT
        if entry.get('made') != _fingerprint(target):
            raise WriteError(f'{source} and {target} have both changed since: {advice}')
        return TargetState.OUTDATED

    def add(self, target: Path) -> None:
        """Record that a target has been made. Failing that, a rerun goes by the files' dates."""
        entry = {
            'target': self._name(target),
            'source': self._sources[target],
            'settings': self._settings,
            'made': _fingerprint(target),
        }
        with contextlib.suppress(OSError), (self._folder / LEDGER).open('a') as file:
            file.write(json.dumps(entry) + '\n')

    def _name(self, target: Path) -> str:
        return str(target.relative_to(self._folder))


def _statuses(path: Path) -> list[os.stat_result]:
    """Return the status of each file that a recording is made of."""
    if episode_number(path) is not None:
        path = path.parent / 'meta'
    found = []
    for file in sorted(set(files_of(path))):
        with contextlib.suppress(OSError):
            if file.is_file():
                found.append(file.stat())
    return found


def _fingerprint(path: Path) -> str:
    return _digest(repr([(status.st_size, status.st_mtime_ns) for status in _statuses(path)]))


def _last_change_ns(path: Path) -> int:
    return max((status.st_mtime_ns for status in _statuses(path)), default=0)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors='replace')).hexdigest()[:16]
