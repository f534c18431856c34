"""Installed message types: their classes, their definitions, and messages made from values."""

from __future__ import annotations

import array
import contextlib
import functools
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from rosidl_parser import definition as idl

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.messages.schema import DTYPES, SEPARATOR, Schema, full_name, parse_schema

_TYPE_NAME = re.compile(r'([a-z]\w*)/(msg|srv|action)/([A-Z]\w*)', re.ASCII)
_MSG_NAMES = {'boolean': 'bool', 'octet': 'byte', 'float': 'float32', 'double': 'float64'}
_SCALARS: dict[str, Callable[[Any], Any]] = {
    'bool': bool,
    'byte': lambda value: bytes([value]),
    'float32': float,
    'float64': float,
}


@functools.cache
def message_class(type_name: str) -> Any:
    """Return the class of a type such as ``sensor_msgs/msg/Imu``.

    Raises
    ------
    ParameterError
        If the type is not installed.
    """
    match = _TYPE_NAME.fullmatch(full_name(type_name))
    if match is None:
        raise ParameterError(f'{type_name!r} is not the name of a message type')
    package, kind, name = match.groups()
    try:
        # The name may come from a file, so import nothing but a package of interfaces.
        folders = getattr(importlib.util.find_spec(package), 'submodule_search_locations', None)
        if not any(Path(folder, kind).is_dir() for folder in folders or ()):
            raise ImportError(f'no package {package} is sourced')
        outer = getattr(importlib.import_module(f'{package}.{kind}'), name.partition('_')[0])
        # The parts of a service or an action are exported only by the module that defines it.
        found = getattr(sys.modules[outer.__module__], name)
        found.get_fields_and_field_types()
        found.__class__.__import_type_support__()
        if found.__class__._TYPE_SUPPORT is None:
            raise ImportError('its type support library does not load')
    except (ImportError, AttributeError, ValueError) as error:
        raise ParameterError(f'the type {type_name} is not installed ({error})') from error
    return found


@functools.cache
def definition_of(type_name: str) -> str:
    """Return the ``ros2msg`` text of a type and of all that it uses. ParameterError if absent."""
    used = [full_name(type_name)]
    generated: list[str] = []
    installed: list[str] = []
    for name in used:
        title = f'{SEPARATOR}\nMSG: {name.replace("/msg/", "/")}\n' if generated else ''
        lines = ''
        for field, kind in _fields(message_class(name)):
            lines += f'{_msg_type(kind)} {field}\n'
            nested = _nested_name(getattr(kind, 'value_type', kind))
            if nested and nested not in used:
                used.append(nested)
        generated.append(title + lines)
        installed.append(title + (_msg_file(name) or lines))
    # The files add constants and comments, but may have been edited since the classes were built.
    plain = ''.join(generated)
    full = ''.join(installed)
    with contextlib.suppress(FormatError):
        if layout(parse_schema(type_name, full)) == layout(parse_schema(type_name, plain)):
            return full
    return plain


def layout(schema: Schema) -> list[tuple[str, Any, int | None]]:
    """Return the names, types and lengths of a type's fields, for comparing two schemas."""
    described: list[tuple[str, Any, int | None]] = []
    for field in schema.fields:
        if isinstance(field.type, Schema):
            described.append((field.name, layout(field.type), field.length))
        else:
            described.append((field.name, field.dtype or field.type, field.length))
    return described


def to_message(values: Mapping[str, Any], message_class: Any) -> Any:
    """Return a message with these values. A field not in `values` keeps its default.

    Raises
    ------
    FormatError
        If a value does not fit its field.
    """
    return _fill(message_class(), values)


def _fill(message: Any, values: Mapping[str, Any]) -> Any:
    for name, attribute, convert in _converters(message.__class__):
        if name not in values:
            continue
        try:
            if convert is None:
                _fill(getattr(message, name), values[name])
            else:
                setattr(message, attribute, convert(values[name]))
        except FormatError:
            raise
        except (AssertionError, OverflowError, TypeError, ValueError) as error:
            raise FormatError(f'{type(message).__name__}.{name} does not fit: {error}') from error
    return message


def _fields(message_class: Any) -> list[tuple[str, Any]]:
    names = message_class.get_fields_and_field_types()
    return list(zip(names, message_class.SLOT_TYPES, strict=False))


def _nested_name(kind: Any) -> str:
    return '/'.join(kind.namespaced_name()) if isinstance(kind, idl.NamespacedType) else ''


def _msg_type(kind: Any) -> str:
    """Write a field's type as a ``.msg`` file would."""
    bound = f'<={kind.maximum_size}' if hasattr(kind, 'maximum_size') else ''
    if isinstance(kind, idl.AbstractNestedType):
        return f'{_msg_type(kind.value_type)}[{getattr(kind, "size", bound)}]'
    if isinstance(kind, idl.AbstractGenericString):
        return ('wstring' if isinstance(kind, idl.AbstractWString) else 'string') + bound
    return _nested_name(kind).replace('/msg/', '/') or _MSG_NAMES.get(kind.typename, kind.typename)


def _msg_file(type_name: str) -> str:
    module = Path(sys.modules[message_class(type_name).__module__].__file__ or '')
    sourced = os.environ.get('AMENT_PREFIX_PATH', '').split(os.pathsep)
    for prefix in [*module.parents, *(Path(folder) for folder in sourced if folder)]:
        with contextlib.suppress(OSError, UnicodeError):
            return Path(prefix, 'share', f'{type_name}.msg').read_text('utf-8').rstrip() + '\n'
    return ''


@functools.cache
def _converters(message_class: Any) -> list[tuple[str, str, Callable[[Any], Any] | None]]:
    """Return each field's name, the attribute to set, and its converter; None for a message."""

    def attribute(name: str, kind: Any) -> str:
        # The setter refuses FLT_MAX when fields are checked, which on Humble is always.
        return f'_{name}' if _msg_type(kind).partition('[')[0] == 'float32' else name

    return [
        (name, attribute(name, kind), None if _nested_name(kind) else _converter(kind))
        for name, kind in _fields(message_class)
    ]


def _converter(kind: Any) -> Callable[[Any], Any]:
    """Give each value its exact Python type, because rclpy serialises any other as garbage."""
    if isinstance(kind, idl.AbstractNestedType):
        return _sequence_converter(kind)
    if isinstance(kind, idl.AbstractGenericString):
        return str
    if nested := _nested_name(kind):
        return functools.partial(to_message, message_class=message_class(nested))
    if kind.typename in ('char', 'wchar'):  # Only IDL has these; a .msg char is a uint8.
        return lambda value: value if isinstance(value, str) else chr(value)
    return _SCALARS.get(_msg_type(kind), int)


def _sequence_converter(kind: Any) -> Callable[[Any], Any]:
    element = _msg_type(kind.value_type)
    dtype = None if element in ('bool', 'byte', 'char') else DTYPES.get(element)
    convert = _converter(kind.value_type)
    size = getattr(kind, 'size', None)
    bound = getattr(kind, 'maximum_size', None)
    # numpy calls int64 'l', where rclpy insists on 'q'.
    code = np.dtype(dtype).char.replace('l', 'q').replace('L', 'Q')

    def sequence(items: Any) -> Any:
        if size not in (None, len(items)) or (bound is not None and len(items) > bound):
            raise ValueError(f'{len(items)} items in a {_msg_type(kind)}')
        if dtype is None:
            return list(map(convert, items))
        numbers = np.ascontiguousarray(items, dtype)
        if size is not None:
            return numbers
        packed = array.array(code)
        packed.frombytes(numbers.view(np.uint8).data)
        return packed

    return sequence
