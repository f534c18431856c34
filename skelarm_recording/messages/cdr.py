"""One message at a time: from CDR to values, and back.

This is the plain path, for a message that is asked for by itself and for text that changes in
every message. `columns.py` reads batches. As in ROS, bytes after the last field are ignored.

Each ``read_`` function takes the whole message, the offset to read `at`, and the byte `order`.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.schema import VARIABLE, Field, Schema
from skelarm_recording.messages.values import Values

LITTLE_ENDIAN_CDR = b'\x00\x01\x00\x00'
#: Alignment counts from the end of the encapsulation header.
ORIGIN = len(LITTLE_ENDIAN_CDR)
#: The exceptions that a malformed message causes. `decode_error` makes a FormatError of each.
DECODE_ERRORS = (struct.error, ValueError, IndexError, OverflowError)
#: A message with no fields is sent as one byte.
FILLER = Field('', 'uint8')

_ORDERS = {b'\x00\x01': '<', b'\x00\x00': '>'}
_COUNTS = {order: struct.Struct(f'{order}I').unpack_from for order in '<>'}
_Reader = Callable[[bytes, int], tuple[Values, int]]


def byte_order(data: bytes) -> str:
    """Return ``<`` or ``>``. ValueError unless the data is plain CDR."""
    if (order := _ORDERS.get(data[:2])) is None:
        raise ValueError(f'it starts with {data[:2].hex() or "nothing"}, which is not CDR')
    return order


def decode_error(schema: Schema, error: Exception) -> FormatError:
    """Return the error for a malformed message."""
    cause = 'it is too short' if isinstance(error, struct.error | IndexError) else error
    return FormatError(f'a message does not fit {schema.name} ({cause})')


def word_start(at: int) -> int:
    """Return the first offset from `at` on at which a 4-byte number may lie."""
    return at + -at % 4


def read_count(data: bytes, at: int, order: str, length: int = VARIABLE) -> tuple[int, int]:
    """Return a sequence's length, read from the data unless fixed, and its first offset."""
    if length == VARIABLE:
        at = word_start(at) + 4
        length = _COUNTS[order](data, at - 4)[0]
    elif not length:
        raise ValueError('its definition has an array of no elements')
    if length > len(data) - at:
        raise ValueError(f'{length} elements cannot lie in its last {len(data) - at} bytes')
    return length, at


def read_string(data: bytes, at: int, order: str) -> tuple[str, int]:
    """Return a string, with U+FFFD for what is not UTF-8, and its end."""
    at = word_start(at) + 4
    end = at + _COUNTS[order](data, at - 4)[0]
    if end > at and data[end - 1]:
        raise ValueError('a string has no end')
    return data[at : end - 1].decode(errors='replace'), end


def read_wstring(data: bytes, at: int, order: str) -> tuple[str, int]:
    """Return a wide string, which ROS sends as four bytes for each UTF-16 unit, and its end."""
    count, at = read_count(data, at, order)
    units = np.frombuffer(data, f'{order}u4', count, at).astype('<u2')
    return units.tobytes().decode('utf-16-le', errors='replace'), at + 4 * count


TEXT_READERS = {'string': read_string, 'wstring': read_wstring}


def array_start(at: int, count: int, item_size: int) -> int:
    """Return the aligned offset of an array. An empty sequence has no padding."""
    return at + (ORIGIN - at) % item_size if count else at


def decode(data: bytes, schema: Schema) -> Values:
    """Return a message's values, which share no memory with `data`.

    Raises
    ------
    FormatError
        If the bytes are no such message.
    """
    try:
        return _reader(schema, byte_order(data))(data, ORIGIN)[0]
    except DECODE_ERRORS as error:
        raise decode_error(schema, error) from error


@functools.lru_cache(maxsize=2048)
def _reader(schema: Schema, order: str) -> _Reader:
    """Compile a function from data and an offset to a message's values and its end offset."""
    names: dict[str, Any] = {'order': order}
    lines = ['def read(data, at):']
    numbers: list[tuple[str, str]] = []

    def constant(value: Any) -> str:
        names[f'c{len(names)}'] = value
        return f'c{len(names) - 1}'

    def read_numbers() -> None:
        if numbers:
            form = struct.Struct(order + ''.join(code for _, code in numbers))
            targets = ''.join(f'{target}, ' for target, _ in numbers)
            lines.append(f'at += ({ORIGIN} - at) % {form.size // len(numbers)}')
            lines.append(f'{targets}= {constant(form.unpack_from)}(data, at); at += {form.size}')
            numbers.clear()

    def value_of(field: Field) -> str:
        if isinstance(field.type, Schema) and field.length is None:
            return message(field.type)
        target = f'v{constant(None)}'
        if field.dtype and field.length is None:
            code = _struct_code(field.dtype)
            if numbers and struct.calcsize(f'<{numbers[0][1]}') != struct.calcsize(f'<{code}'):
                read_numbers()
            numbers.append((target, code))
        else:
            read_numbers()
            read = constant(_field_reader(field, order))
            lines.append(f'{target}, at = {read}(data, at, order)')
        return target

    def message(of: Schema) -> str:
        if not of.fields:
            value_of(FILLER)
        return '{' + ', '.join(f'{field.name!r}: {value_of(field)}' for field in of.fields) + '}'

    result = message(schema)
    read_numbers()
    # Of the definition, only its field names reach the source, and those as quoted strings.
    exec('\n '.join([*lines, f'return {result}, at']), names)
    return names['read']


@functools.cache
def _struct_code(dtype: str) -> str:
    return {'int64': 'q', 'uint64': 'Q'}.get(dtype, np.dtype(dtype).char)


def _field_reader(field: Field, order: str) -> Callable[[bytes, int, str], tuple[Any, int]]:
    if field.length is None:
        return TEXT_READERS[str(field.type)]
    length = field.length
    if field.dtype:
        stored = stored_dtype(field.dtype, order)
        native = np.dtype(field.dtype)

        def read_array(data: bytes, at: int, order: str) -> tuple[Any, int]:
            count, at = read_count(data, at, order, length)
            at = array_start(at, count, stored.itemsize)
            numbers = np.frombuffer(data, stored, count, at)
            return numbers.astype(native), at + numbers.nbytes

        return read_array
    read_item: Any
    if isinstance(field.type, Schema):
        read_item = _reader(field.type, order)
    else:
        read_item = functools.partial(TEXT_READERS[field.type], order=order)

    def read_list(data: bytes, at: int, order: str) -> tuple[Any, int]:
        count, at = read_count(data, at, order, length)
        items = []
        for _ in range(count):
            item, at = read_item(data, at)
            items.append(item)
        return items, at

    return read_list


@functools.cache
def stored_dtype(dtype: str, order: str) -> np.dtype:
    """Return the dtype of numbers in serialised form. A bool is a byte of any value."""
    return np.dtype(order + np.dtype('uint8' if dtype == 'bool' else dtype).str[1:])


def encode(values: Values, schema: Schema) -> bytes:
    """Return a message as little-endian CDR.

    Raises
    ------
    FormatError
        If a field is missing, or its value does not fit.
    """
    data = bytearray(LITTLE_ENDIAN_CDR)
    try:
        _write_message(data, values, schema)
    except (struct.error, ValueError, OverflowError, KeyError, TypeError) as error:
        raise FormatError(f'the values do not fit {schema.name} ({error})') from error
    return bytes(data)


def _write_count(data: bytearray, count: int) -> None:
    data += bytes(-len(data) % 4) + count.to_bytes(4, 'little')


def _write_message(data: bytearray, values: Values, schema: Schema) -> None:
    if not schema.fields:
        data.append(0)
    for field in schema.fields:
        value = values[field.name]
        kind = field.type
        dtype = field.dtype
        if field.length == VARIABLE:
            _write_count(data, len(value))
        elif field.length == 0:
            raise ValueError(f'{field.name} is defined as an array of no elements')
        elif field.length is not None and len(value) != field.length:
            raise ValueError(f'{field.name} has {len(value)} elements, not {field.length}')
        if dtype:
            if field.length is None:
                packed = struct.pack(f'<{_struct_code(dtype)}', value)
            else:
                packed = np.asarray(value, stored_dtype(dtype, '<')).tobytes()
            start = array_start(len(data), len(packed), stored_dtype(dtype, '<').itemsize)
            data += bytes(start - len(data))
            data += packed
            continue
        for item in [value] if field.length is None else value:
            if isinstance(kind, Schema):
                _write_message(data, item, kind)
            elif kind == 'string':
                text = item.encode() + b'\0'
                _write_count(data, len(text))
                data += text
            else:
                units = np.frombuffer(item.encode('utf-16-le'), '<u2')
                _write_count(data, len(units))
                data += units.astype('<u4').tobytes()
