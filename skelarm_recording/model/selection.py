"""Topic names and globs, as users type them."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase


def is_glob(pattern: str) -> bool:
    """Return whether a pattern can match more than one name."""
    return any(mark in pattern for mark in '*?[')


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Return whether a name fits any pattern. A leading ``/`` is optional; ``*`` spans ``/``."""
    bare = name.removeprefix('/')
    return any(
        pattern in (name, bare) or fnmatchcase('/' + bare, pattern) or fnmatchcase(bare, pattern)
        for pattern in patterns
    )
