"""The units that people write beside a column's name, and their factors to SI."""

from __future__ import annotations

import math
import re

_GRAVITY = 9.80665
_TURN = 2 * math.pi


def _spelt(factors: dict[str, float]) -> dict[str, float]:
    """Return the factor of each word, given those of words with spaces between them."""
    return {word: factor for words, factor in factors.items() for word in words.split()}


def _per(amounts: dict[str, float], times: dict[str, float]) -> dict[str, float]:
    return {
        f'{amount}/{time}': factor / seconds
        for amount, factor in amounts.items()
        for time, seconds in times.items()
    }


_ANGLES = _spelt(
    {
        'rad rads radian radians': 1,
        'mrad': 1e-3,
        'deg degs degree degrees': _TURN / 360,
        'mdeg': _TURN / 360e3,
        'r rev revs revolution revolutions rot rotations turn turns': _TURN,
    }
)
_LENGTHS = _spelt(
    {
        'm meter meters metre metres': 1,
        'km': 1e3,
        'cm': 1e-2,
        'mm': 1e-3,
        'um': 1e-6,
        'in inch inches': 0.0254,
        'ft': 0.3048,
    }
)
_POUND_FORCE = 0.45359237 * _GRAVITY
_FORCES = {'n': 1, 'mn': 1e-3, 'kn': 1e3, 'kgf': _GRAVITY, 'lbf': _POUND_FORCE}
# On a lever, a mass stands for its weight.
_WEIGHTS = _FORCES | _spelt({'kg': _GRAVITY, 'lb': _POUND_FORCE, 'oz ozf': _POUND_FORCE / 16})
_TIMES = _spelt({'s sec second': 1, 'min': 60, 'h': 3600})


def _torques() -> dict[str, float]:
    factors = {}
    for force, newtons in _WEIGHTS.items():
        for arm in ('m', 'cm', 'mm', 'in', 'ft'):
            factors[force + arm] = newtons * _LENGTHS[arm]
        for arm in ('in', 'ft'):  # As in ft-lb.
            factors[arm + force] = newtons * _LENGTHS[arm]
    return factors


#: By SI unit, the factor of each spelling as `_plain` leaves it.
_FACTORS = {
    'rad': _ANGLES,
    'm': _LENGTHS,
    'rad/s': _per(_ANGLES, _TIMES) | {'rpm': _TURN / 60, 'rps': _TURN, 'dps': _TURN / 360},
    'm/s': _per(_LENGTHS, _TIMES),
    'm/s^2': _per(_LENGTHS, {'s2': 1, 'sec2': 1}) | {'g': _GRAVITY, 'mg': _GRAVITY / 1e3},
    'N': _FORCES,
    'N*m': _torques(),
}
_SIGNS = str.maketrans({'\u00b0': 'deg', '\u00b5': 'u', '\u03bc': 'u', '\u00b2': '2'})


def _plain(unit: str) -> str:
    return re.sub(r'[\s*.^\u00b7\u22c5-]', '', unit.lower().translate(_SIGNS))


def to_si(unit: str, wanted: tuple[str, ...] = tuple(_FACTORS)) -> tuple[str, float] | None:
    """Return which of the `wanted` units this one converts to, and the factor; or None."""
    plain = _plain(unit)
    for si in wanted:
        if factor := _FACTORS.get(si, {_plain(si): 1.0}).get(plain):
            return si, factor
    return None
