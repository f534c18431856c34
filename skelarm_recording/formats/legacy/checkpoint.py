"""The checkpoint in a journal, which says how much of the spool the archive holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Checkpoint:
    """What the recorder knew at a commit.

    Attributes
    ----------
    settings
        The recorder's parameters, as they were stored.
    robot_is_given
        Whether the robot came from ``robot_file``, and not from a topic.
    drains
        How many drains of the spool had been taken.
    now_ns, is_paused
        The clock's last reading, and whether recording was paused then.
    heard
        By topic, the time of its last stored message, and when it was last heard.
    waiting
        The arrival numbers of the messages that had been taken, but not stored.
    """

    settings: Mapping[str, Any]
    robot_is_given: bool
    drains: int
    now_ns: int
    is_paused: bool
    heard: dict[str, list[int | None]]
    waiting: list[int]


def read_checkpoint(stored: Mapping[str, Any]) -> Checkpoint:
    """Read a checkpoint's JSON. LookupError, TypeError or ValueError if it is malformed."""
    now_ns, _, _, is_paused, _ = stored['times']
    health = stored['part']['health']
    return Checkpoint(
        settings=stored['settings'],
        robot_is_given=stored['robot_is_given'],
        drains=stored['chunks'],
        now_ns=now_ns,
        is_paused=is_paused,
        heard={name: [counts['last_ns'], counts['heard_ns']] for name, counts in health.items()},
        waiting=stored['waiting'],
    )
