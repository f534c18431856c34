"""Topic names, globs and QoS overrides, as users type them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from skelarm_recording.errors import ParameterError

QOS_POLICIES = {
    'reliable': ('reliable', True),
    'best_effort': ('reliable', False),
    'transient_local': ('latched', True),
    'volatile': ('latched', False),
}
QOS_HELP = f'overrides, where a policy is one of {", ".join(QOS_POLICIES)}'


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


def check_regex(parameter: str, text: str) -> None:
    """Raise ParameterError unless a parameter's text is a regular expression."""
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ParameterError(f'{parameter} is not a regular expression: {error}') from error


def regex_advice(parameter: str, pattern: str) -> str:
    """Return what to do if an item of ``topics`` or ``exclude`` is a regular expression, or ''."""
    flag = {'topics': '--regex', 'exclude': '--exclude-regex'}.get(parameter)
    # No topic has these characters, and no glob gives them a meaning outside its brackets.
    if flag and re.search(r'[.^$|+()\\]', re.sub(r'\[.+?\]', '', pattern)):
        return f'{parameter} takes names and globs; for a regular expression, use {flag}'
    return ''


def qos_overrides(items: Iterable[str], topic: str) -> dict[str, bool]:
    """Return ``reliable`` and ``latched`` as ``TOPIC:POLICY`` items set them. The last wins."""
    overrides = []
    for item in items:
        pattern, _, policy = item.rpartition(':')
        if not pattern or policy not in QOS_POLICIES:
            raise ParameterError(
                f'qos takes TOPIC:POLICY, with one of {", ".join(QOS_POLICIES)}, not {item!r}'
            )
        if matches(topic, [pattern]):
            overrides.append(QOS_POLICIES[policy])
    return dict(overrides)
