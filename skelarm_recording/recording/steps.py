"""Steps of an episode: nested observations, actions and states, as leaves by path."""

from __future__ import annotations

import contextlib
import dataclasses
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from skelarm_recording.errors import ParameterError, RecordingWarning
from skelarm_recording.messages.values import to_json

GROUPS = ('observation', 'action', 'state', 'supervision')
INSTRUCTION = ('observation', 'instruction')
#: The table of a recording that holds the text of each step.
TEXT_TABLE = 'steps'
MAX_NESTING = 32
_IMAGE_WORDS = re.compile('image|img|rgb|depth|cam|pixel', re.IGNORECASE)

Key = tuple[str, ...]
Leaves = dict[Key, np.ndarray | str]


class _JsonSequence(str):
    """A sequence that is no array, as JSON with a list per key: how mbodied stores a Tuple."""

    length: int


def flatten(key: Key, value: Any) -> Leaves:
    """Copy the numbers and text in `value`, which lies at `key`. None has no leaves.

    Mappings, dataclasses, named tuples and pydantic models are opened. A bare value at the top
    of a group goes under ``datum``.
    """
    if value is None:
        return {}
    if len(key) > MAX_NESTING:
        raise ParameterError(f'{key[0]} nests more than {MAX_NESTING} deep')
    if isinstance(getattr(value, 'array', None), np.ndarray):
        value = value.array
    members = _members(value)
    if members is None:
        return {key if len(key) > 1 else (*key, 'datum'): _leaf(key, value)}
    if len(key) > 1 and hasattr(value, 'space') and list(members) == ['value']:
        return flatten(key, members['value'])  # mbodied stores a JointControl as its number.
    leaves: Leaves = {}
    for name, member in members.items():
        leaves.update(flatten((*key, *_key_parts(name)), member))
    return leaves


def _key_parts(name: Any) -> list[str]:
    parts = [part for part in str(name).split('/') if part]
    if not parts or '.' in parts or '\0' in str(name):
        raise ParameterError(f'{name!r} cannot be a key of a step')
    return parts


def _members(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value):
        return {item.name: getattr(value, item.name) for item in dataclasses.fields(value)}
    if hasattr(value, 'model_dump'):
        return dict(value)
    return value._asdict() if hasattr(value, '_asdict') else None


def _leaf(key: Key, value: Any) -> np.ndarray | str:
    if isinstance(value, str):
        return str.__str__(value)
    with contextlib.suppress(ValueError):  # A ragged list.
        array = np.asarray(value)
        if array.dtype.kind in 'biuf':
            return array.copy()
    if isinstance(value, list | tuple):
        return _json_sequence(key, value)
    raise ParameterError(f'{"/".join(key)} is a {type(value).__name__}: give numbers or text')


def _json_sequence(key: Key, items: Any) -> _JsonSequence:
    rows = [_members(item) or {'datum': item} for item in items]
    names = dict.fromkeys(name for row in rows for name in row)
    try:
        packed = _JsonSequence(to_json({name: [row.get(name) for row in rows] for name in names}))
    except (TypeError, RecursionError) as error:
        raise ParameterError(f'{"/".join(key)}: {error}') from error
    packed.length = len(rows)
    return packed


def same_leaves(one: Leaves, other: Leaves) -> bool:
    """Return whether two values are equal, taking NaN to equal NaN."""
    return one.keys() == other.keys() and all(_same_leaf(one[key], other[key]) for key in one)


def _same_leaf(one: np.ndarray | str, other: np.ndarray | str) -> bool:
    has_text = isinstance(one, str) or isinstance(other, str)
    return np.array_equal(one, other, equal_nan=not has_text)


def is_image(key: Key, shape: tuple[int, ...]) -> bool:
    """Return whether a leaf is a picture: by its shape, and if it is small, by its name too."""
    if not (len(shape) >= 2 and shape[2:] in ((), (1,), (3,), (4,)) and all(shape)):
        return False
    is_named = bool(_IMAGE_WORDS.search('/'.join(key[1:])))
    return key[0] == 'observation' and (is_named or min(shape[:2]) >= 32)


@dataclass(frozen=True)
class Slot:
    """What one leaf holds in every step. Text has no `dtype`; `attributes` describe its space."""

    shape: tuple[int, ...] = ()
    dtype: np.dtype | None = None
    attributes: dict[str, Any] = field(default_factory=dict)


class StepLayout:
    """The slots of a file: declared by gymnasium spaces, or set by each leaf's first value."""

    def __init__(self, spaces: Mapping[str, Any]) -> None:
        self.slots: dict[Key, Slot] = {}
        self._declared = {group for group, space in spaces.items() if space is not None}
        self._skipped: set[Key] = set()
        for group in GROUPS:
            if group not in self._declared:
                continue
            if not isinstance(getattr(spaces[group], 'spaces', None), Mapping):
                raise ParameterError(f'{group}_space must be a gymnasium Dict')
            self.slots.update(_declared_slots((group,), spaces[group]))

    def conform(self, leaves: Leaves) -> Leaves:
        """Return the leaves as their slots hold them. ParameterError if one does not fit."""
        added: dict[Key, Slot] = {}
        conformed: Leaves = {}
        for key, value in leaves.items():
            if key not in self.slots and key[0] in self._declared:
                if key not in self._skipped:
                    self._skipped.add(key)
                    problem = f'{"/".join(key)} is not in {key[0]}_space, and is not recorded'
                    warnings.warn(problem, RecordingWarning, stacklevel=2)
                continue
            if key not in self.slots:
                if clash := _overlapping(key, [*self.slots, *added]):
                    raise ParameterError(f'{"/".join(key)} cannot lie beside {"/".join(clash)}')
                added[key] = _inferred_slot(key, value)
            conformed[key] = _cast_to_slot(key, value, self.slots.get(key) or added[key])
        self.slots.update(added)
        return conformed


def _overlapping(key: Key, others: Iterable[Key]) -> Key | None:
    return next((x for x in others if x[: len(key)] == key[: len(x)]), None)


def _declared_slots(key: Key, space: Any) -> dict[Key, Slot]:
    members = getattr(space, 'spaces', None)
    if isinstance(members, Mapping):
        nested = (_declared_slots((*key, *_key_parts(name)), x) for name, x in members.items())
        return {path: slot for slots in nested for path, slot in slots.items()}
    attributes = {'space_type': type(space).__name__}
    attributes |= {x: getattr(space, x) for x in ('n', 'nvec', 'max_length') if hasattr(space, x)}
    if members is not None:
        return {key: Slot(attributes={**attributes, 'tuple_length': len(members)})}
    if hasattr(space, 'low') and np.size(space.low):
        bounds = {'low': np.ravel(space.low)[0], 'high': np.ravel(space.high)[0]}
        attributes |= {**bounds, 'shape': space.shape}
    is_numeric = space.dtype is not None and np.dtype(space.dtype).kind in 'biuf'
    return {
        key: Slot(space.shape or (), np.dtype(space.dtype) if is_numeric else None, attributes)
    }


def _inferred_slot(key: Key, value: np.ndarray | str) -> Slot:
    if isinstance(value, _JsonSequence):
        return Slot(attributes={'space_type': 'Tuple', 'tuple_length': value.length})
    if isinstance(value, str):
        return Slot(attributes={'space_type': 'Text'})
    if value.dtype == bool and not value.ndim:
        return Slot((), np.dtype(np.int64), {'space_type': 'Discrete', 'n': 2})
    # A first value of 0 says nothing about later ones, so only pictures keep a narrow type.
    is_narrow = is_image(key, value.shape) and value.dtype not in (bool, np.int64)
    return Slot(value.shape, value.dtype if is_narrow else np.dtype(float), {'space_type': 'Box'})


def _cast_to_slot(key: Key, value: np.ndarray | str, slot: Slot) -> np.ndarray | str:
    name = '/'.join(key)
    if 'tuple_length' in slot.attributes and np.ndim(value):
        value = _json_sequence(key, value)
    if isinstance(value, str) != (slot.dtype is None):
        raise ParameterError(f'{name} must be {"text" if slot.dtype is None else "numbers"}')
    if isinstance(value, str):
        # HDF5 text ends at a NUL, and neither format takes a lone surrogate.
        return value.replace('\0', '\ufffd').encode(errors='replace').decode()
    if [n for n in value.shape if n != 1] != [n for n in slot.shape if n != 1]:
        raise ParameterError(f'{name} has shape {value.shape}, but must have {slot.shape}')
    with np.errstate(invalid='ignore', over='ignore'):
        cast = value.astype(slot.dtype, copy=False)
    if cast.dtype.kind != 'f' and cast is not value and not np.array_equal(cast, value):
        raise ParameterError(f'{name} has values that {slot.dtype} cannot hold')
    return cast.reshape(slot.shape)
