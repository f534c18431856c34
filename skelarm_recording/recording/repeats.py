"""Telling a log line that is a repeat from one that says something new."""

from __future__ import annotations

import re

#: A line that comes again within this time, whatever its numbers, is a repeat.
REPEAT_S = 5.0
#: A UUID, such as a goal's; an address; a decimal. The digits of a name like ``joint_2`` are not.
_NUMBER = re.compile(
    r'(?<![\w.])([\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12}|0x[\da-f]+|[-+]?\d[\d.]*(e[-+]?\d+)?)',
    re.IGNORECASE,
)


def repeat_key(level: str | float, node: str, text: str) -> tuple[str | float, str, str]:
    """Return what a log line shares with its repeats: its level, its node and its words."""
    return level, node, _NUMBER.sub('0', text)
