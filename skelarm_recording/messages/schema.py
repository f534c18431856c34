"""Message definitions, parsed from the ``ros2msg`` text that bags and archives embed."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from skelarm_recording.errors import FormatError

MAX_DEFINITION_CHARS = 1 << 20
MAX_NESTING = 32
MAX_LEAVES = 10_000
VARIABLE = -1
SEPARATOR = '=' * 80
COMPRESSED_VIDEO = 'foxglove_msgs/msg/CompressedVideo'

#: The numpy type of each numeric ROS type.
DTYPES = {
    'bool': 'bool',
    'byte': 'uint8',
    'char': 'uint8',
    **{f'{sign}int{bits}': f'{sign}int{bits}' for sign in ('', 'u') for bits in (8, 16, 32, 64)},
    'float32': 'float32',
    'float64': 'float64',
}
_TIME = 'int32 sec\nuint32 nanosec'
_IMPLIED = {'builtin_interfaces/msg/Time': _TIME, 'builtin_interfaces/msg/Duration': _TIME}
_ROS1_NAMES = {
    'time': 'builtin_interfaces/Time',
    'duration': 'builtin_interfaces/Duration',
    'Header': 'std_msgs/Header',
}
_SECTION = re.compile(r'(?m)^={3,}[ \t\r]*\nMSG:[ \t]*')
_FIELD = re.compile(r'([\w/]+)(?:<=\d+)?(\[(<=)?(\d{0,10})\])?\s+(\w+)\s*(=)?')


class MissingTypeError(FormatError):
    """A definition uses a type whose text it does not have."""


@dataclass(frozen=True, eq=False)
class Field:
    """One field. `length` is None for a single value, else a count or `VARIABLE`."""

    name: str
    type: str | Schema
    length: int | None = None

    @functools.cached_property
    def dtype(self) -> str | None:
        """The numpy type, or None for text and messages."""
        return DTYPES.get(self.type) if isinstance(self.type, str) else None


@dataclass(frozen=True, eq=False)
class Schema:
    """A message type, named like ``sensor_msgs/msg/Imu``."""

    name: str
    fields: tuple[Field, ...]

    @functools.cached_property
    def leaves(self) -> tuple[tuple[tuple[str, ...], Field], ...]:
        """Path and field of every value, with nested single messages opened up."""
        return tuple(self._walk(()))

    @functools.cached_property
    def stamped(self) -> bool:
        """Whether the message starts with a standard header, or with the fields of one."""
        first = self.fields[0] if self.fields else None
        if self.name == COMPRESSED_VIDEO:
            return bool(first and first.name == 'timestamp')
        return bool(
            first
            and first.name == 'header'
            and first.length is None
            and getattr(first.type, 'name', '') == 'std_msgs/msg/Header'
        )

    @functools.cached_property
    def size(self) -> int:
        """The number of leaves, counting those inside sequences once."""
        return sum(f.type.size if isinstance(f.type, Schema) else 1 for f in self.fields) or 1

    @functools.cached_property
    def alignment(self) -> int:
        """The largest alignment of any field when serialised, in bytes."""

        def of(field: Field) -> int:
            if isinstance(field.type, Schema):
                of_items = field.type.alignment
            else:
                of_items = np.dtype(field.dtype).itemsize if field.dtype else 4
            return max(of_items, 4 if field.length == VARIABLE else 1)

        return max(map(of, self.fields), default=1)

    @functools.cached_property
    def wire_form(self) -> tuple[object, ...]:
        """What two types must share for the bytes and values of one to be those of the other."""
        form: list[object] = []
        for field in self.fields:
            if isinstance(field.type, Schema):
                form.append((field.name, field.length, field.type.wire_form))
            else:
                form.append((field.name, field.length, field.dtype or field.type))
        return tuple(form)

    def _walk(self, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Field]]:
        for field in self.fields:
            if isinstance(field.type, Schema) and field.length is None:
                yield from field.type._walk((*path, field.name))
            else:
                yield (*path, field.name), field


def full_name(name: str, package: str = '') -> str:
    """Spell ``Imu`` or ``sensor_msgs/Imu`` as ``sensor_msgs/msg/Imu``."""
    parts = name.split('/')
    if len(parts) > 2:
        return name
    return f'{parts[0] if len(parts) == 2 else package}/msg/{parts[-1]}'


def own_texts(type_name: str, definition: str) -> dict[str, str]:
    """Return the ``.msg`` text of each type in a definition, by its full name."""
    if len(definition) > MAX_DEFINITION_CHARS:
        raise FormatError(
            f'the definition of {type_name} is over {MAX_DEFINITION_CHARS} characters'
        )
    first, *others = _SECTION.split(definition)
    texts = {full_name(type_name): first}
    for section in others:
        name, _, text = section.partition('\n')
        texts[full_name(name.strip())] = text
    return texts


@functools.lru_cache(maxsize=512)
def parse_schema(type_name: str, definition: str) -> Schema:
    """Parse a definition followed by those it uses, each under a ``MSG: package/Name`` line."""
    texts = {**_IMPLIED, **own_texts(type_name, definition)}
    done: dict[str, Schema] = {}

    def build(name: str, depth: int) -> Schema:
        if name in done:
            return done[name]
        if depth > MAX_NESTING:
            raise FormatError(f'{type_name} nests more than {MAX_NESTING} messages deep')
        if name not in texts:
            raise MissingTypeError(f'the definition of {type_name} lacks that of {name}')
        fields = []
        for line in texts[name].splitlines():
            line = line.partition('#')[0].strip()
            if not line:
                continue
            match = _FIELD.match(line)
            if match is None:
                raise FormatError(f'the definition of {name} has a bad line: {line[:80]!r}')
            base, array, bounded, count, field, constant = match.groups()
            if constant or field == 'structure_needs_at_least_one_member':
                continue
            length = None
            if array:
                length = VARIABLE if bounded or not count else int(count)
            if base in DTYPES or base in ('string', 'wstring'):
                fields.append(Field(field, base, length))
            else:
                nested = full_name(base, name.partition('/')[0])
                # A package's own type comes before the one that ROS 1 means by the bare name.
                if base in _ROS1_NAMES and (nested not in texts or nested == name):
                    nested = full_name(_ROS1_NAMES[base])
                fields.append(Field(field, build(nested, depth + 1), length))
        done[name] = Schema(name, tuple(fields))
        if done[name].size > MAX_LEAVES:
            raise FormatError(f'{type_name} has more than {MAX_LEAVES} fields')
        return done[name]

    return build(full_name(type_name), 0)
