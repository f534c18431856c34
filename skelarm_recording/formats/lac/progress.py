"""The member that ends each commit of an archive, and says how much of the log it holds.

It has nothing of the sampler's state. After a kill, that is made again from the last frame.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.log.entry import Position
from skelarm_recording.recording.health import HealthReport

#: The part goes on.
OPEN = 'open'
#: The next part has taken over.
ENDED = 'ended'
#: The recording is over.
STOPPED = 'stopped'

#: A ``key`` of the manifest, and its ``value``, an ``update`` to it, or its ``items`` ``from`` on.
Change = TypedDict(
    'Change',
    {'key': str, 'value': Any, 'update': dict[str, Any], 'from': int, 'items': list[Any]},
    total=False,
)


@dataclass
class Progress:
    """What an archive holds, up to this member.

    Attributes
    ----------
    entries, totals
        The position in the log of the last entry that was taken.
    waiting
        By topic, the arrival numbers of the messages in those entries that are not stored yet.
    has_frames
        False where none are stored, or making them has failed.
    logs_rows
        Whether the log is a Python recorder's, and holds the rows of its tables.
    heard
        By topic, the time of its latest message, and when its last was received.
    bag_bytes
        The size of the bag that holds the same messages.
    changes
        What has changed in the manifest in this commit and, in case of damage, the one before.
    """

    state: str = OPEN
    entries: int = 0
    totals: dict[str, int] = field(default_factory=dict)
    waiting: dict[str, list[int]] = field(default_factory=dict)
    now_ns: int | None = None
    is_paused: bool = False
    has_frames: bool = True
    logs_rows: bool = False
    heard: dict[str, list[int | None]] = field(default_factory=dict)
    health: HealthReport = field(default_factory=HealthReport)
    bag_bytes: int = 0
    changes: list[Change] = field(default_factory=list)

    @property
    def position(self) -> Position:
        """The position in the log."""
        return Position(self.entries, self.totals)

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form."""
        return {
            'state': self.state,
            'entries': self.entries,
            'totals': self.totals,
            'waiting': self.waiting,
            'now_ns': self.now_ns,
            'is_paused': self.is_paused,
            'has_frames': self.has_frames,
            'logs_rows': self.logs_rows,
            'heard': self.heard,
            'health': self.health,
            'bag_bytes': self.bag_bytes,
            'changes': self.changes,
        }

    @classmethod
    def from_dict(cls, stored: Any) -> Progress:
        """Read the stored form. FormatError if it is malformed, or has a later release's key."""
        if not isinstance(stored, dict):
            raise FormatError('its progress is malformed (it is no JSON object)')
        if unknown := sorted(stored.keys() - cls().to_dict().keys()):
            raise FormatError(f'its progress is malformed (unknown key {unknown[0]!r})')
        return cls(
            state=stored.get('state', OPEN),
            entries=stored.get('entries', 0),
            totals=stored.get('totals', {}),
            waiting=stored.get('waiting', {}),
            now_ns=stored.get('now_ns'),
            is_paused=stored.get('is_paused', False),
            has_frames=stored.get('has_frames', True),
            logs_rows=stored.get('logs_rows', False),
            heard=stored.get('heard', {}),
            health=stored.get('health', {}),
            bag_bytes=stored.get('bag_bytes', 0),
            changes=stored.get('changes', []),
        )


def changes_between(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[Change]:
    """Return what turns one manifest into the next, without repeating a list that only grew."""
    changes: list[Change] = []
    for key, value in new.items():
        before = old.get(key)
        if key in old and value == before:
            continue
        if isinstance(value, list) and isinstance(before, list) and value[: len(before)] == before:
            changes.append({'key': key, 'from': len(before), 'items': value[len(before) :]})
        elif (
            isinstance(value, dict) and isinstance(before, dict) and before.keys() <= value.keys()
        ):
            update = {
                name: item for name, item in value.items() if (name, item) not in before.items()
            }
            changes.append({'key': key, 'update': update})
        else:
            changes.append({'key': key, 'value': value})
    return changes


def apply_changes(manifest: dict[str, Any], changes: Iterable[Change]) -> None:
    """Make the changes. Making some of them twice does no harm."""
    for change in changes:
        key = change['key']
        if 'items' in change:
            manifest[key] = manifest.get(key, [])[: change['from']] + change['items']
        elif 'update' in change:
            manifest[key] = {**manifest.get(key, {}), **change['update']}
        else:
            manifest[key] = change['value']
