"""What a comparison looks at, and with which tolerance."""

from __future__ import annotations

import enum
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

from skelarm_recording.errors import ParameterError
from skelarm_recording.recording.selection import matches

#: Frame times that differ by less than this are equal but for rounding.
TIME_TOLERANCE_S = 1e-9


class Tolerance(NamedTuple):
    """Numbers match if ``abs(a - b) <= atol + rtol * abs(b)``."""

    atol: float = 0.0
    rtol: float = 0.0


class ValueKind(enum.Enum):
    """Which tolerance applies to a value."""

    NUMBER = enum.auto()
    PIXEL = enum.auto()
    TIME = enum.auto()
    EXACT = enum.auto()


def prefixes(name: str) -> Iterator[str]:
    """Yield ``a``, ``a.b`` and ``a.b.c`` for ``a.b.c``."""
    return itertools.accumulate(name.split('.'), '{}.{}'.format)


def covers(patterns: Sequence[str], names: Iterable[str]) -> bool:
    """Return whether a pattern fits any of the names, or a topic or field that holds one."""
    return bool(patterns) and any(matches(p, patterns) for name in names for p in prefixes(name))


def checked_tolerance(given: Any, what: str) -> Tolerance:
    """Return the tolerance that an ``atol``, or a pair of ``atol`` and ``rtol``, stands for."""
    pair = tuple(given) if isinstance(given, tuple | list) else (given, 0.0)
    if len(pair) != 2 or not all(isinstance(n, Real) and 0 <= float(n) < math.inf for n in pair):
        raise ParameterError(f'{what} must be one or two numbers from 0 up, not {given!r}')
    return Tolerance(*map(float, pair))


class Rules:
    """The user's choices. A *field* is a dotted name; its *path* also names joints and the like.

    Attributes
    ----------
    aliases
        Other names of a field, such as ``q`` for ``joint_states.position``.
    skipped
        Fields that cannot be compared, whatever the user chose.
    added
        Fields that an option of their own asks for, so that `channels` need not name them.
    """

    def __init__(
        self,
        defaults: Mapping[ValueKind, Tolerance],
        tolerances: Mapping[str, Any],
        channels: Sequence[str],
        exclude: Sequence[str],
    ) -> None:
        self.channels = channels
        self.exclude = exclude
        self.tolerances = {
            pattern: checked_tolerance(given, f'the tolerance of {pattern}')
            for pattern, given in tolerances.items()
        }
        self.aliases: dict[str, list[str]] = {}
        self.skipped: set[str] = set()
        self.added: set[str] = set()
        self._defaults = defaults

    def names(self, field: str, path: str = '') -> list[str]:
        """Return all that a pattern may call a value."""
        column = path[len(field) :] if path.startswith(field) else ''
        return [field, path or field, *(name + column for name in self.aliases.get(field, ()))]

    def includes(self, field: str, path: str = '') -> bool:
        """Return whether a value is to be compared."""
        names = self.names(field, path)
        is_chosen = not self.channels or field in self.added or covers(self.channels, names)
        return is_chosen and field not in self.skipped and not covers(self.exclude, names)

    def tolerance(self, kind: ValueKind, field: str, path: str = '') -> Tolerance:
        """Return the last tolerance that fits. One for a time must end with that time's name."""
        for pattern, tolerance in reversed(self.tolerances.items()):
            is_meant = kind != ValueKind.TIME or pattern.endswith(field.rpartition('.')[2])
            if kind != ValueKind.EXACT and is_meant and covers([pattern], self.names(field, path)):
                return tolerance
        return self._defaults.get(kind, Tolerance())
