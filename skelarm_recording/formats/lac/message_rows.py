"""A message as a row of cells, and back, with every value exact."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac.cells import quote, unquote
from skelarm_recording.messages.schema import Field, Schema
from skelarm_recording.messages.topics import TIMING_COLUMNS
from skelarm_recording.messages.values import Values, from_plain, to_json, value_at

#: A longer sequence of numbers is an ``.npy`` member, which its cell names.
MAX_INLINE_NUMBERS = 4096

StoreArray = Callable[[int, np.ndarray], str]
LoadArray = Callable[[str], np.ndarray]


class MessageRows:
    """The cells of one message type. Fields named in `skip` are stored elsewhere."""

    def __init__(self, schema: Schema, skip: Sequence[str] = ()) -> None:
        self._schema = schema
        self._leaves = [(path, field) for path, field in schema.leaves if path[0] not in skip]
        names = ('.'.join(path) for path, _ in self._leaves)
        # No ROS field name ends in an underscore.
        self.columns = [name + '_' if name in TIMING_COLUMNS else name for name in names]
        self._writers = [
            (path, bool(field.length and field.dtype), _writer(field))
            for path, field in self._leaves
        ]
        self._readers = [_reader(field) for _, field in self._leaves]

    def to_cells(self, values: Values, store: StoreArray | None = None) -> list[str]:
        """Return a message's cells. `store` takes long arrays by column, and names them."""
        cells: list[str] = []
        for path, is_numbers, write in self._writers:
            value = value_at(values, path)
            if is_numbers and store and _is_long(value):
                cells.append(quote(store(len(cells), np.asarray(value))))
            else:
                cells.append(write(value))
        return cells

    def parse(self, cells: Sequence[str], load: LoadArray) -> list[Any]:
        """Return the value of each cell."""
        try:
            if len(cells) != len(self._readers):
                raise ValueError(f'it has {len(cells)} fields, not {len(self._readers)}')
            return [read(cell, load) for read, cell in zip(self._readers, cells, strict=True)]
        except FormatError:
            raise
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
            raise FormatError(f'a row is no {self._schema.name} ({error})') from error

    def to_values(self, cells: Sequence[str], load: LoadArray) -> Values:
        """Return the message of a row."""
        return _nest(self._shape, iter(self.parse(cells, load)))

    @functools.cached_property
    def _shape(self) -> dict[str, Any]:
        """The message with None for each leaf. Empty nested messages have no leaf."""
        kept = {path for path, _ in self._leaves}

        def shape(schema: Schema, path: tuple[str, ...]) -> dict[str, Any]:
            fields: dict[str, Any] = {}
            for field in schema.fields:
                if isinstance(field.type, Schema) and field.length is None:
                    fields[field.name] = shape(field.type, (*path, field.name))
                elif (*path, field.name) in kept:
                    fields[field.name] = None
            return fields

        return shape(self._schema, ())


def _nest(shape: dict[str, Any], leaves: Any) -> Values:
    return {
        name: next(leaves) if inner is None else _nest(inner, leaves)
        for name, inner in shape.items()
    }


def _is_long(numbers: Any) -> bool:
    """Return whether numbers are too many for a cell, or are a cloud's points."""
    return len(numbers) > MAX_INLINE_NUMBERS or (
        isinstance(numbers, np.ndarray) and numbers.dtype.kind == 'V'
    )


# Joint names repeat in every message, and cost as much to write and read as the numbers do.
@functools.lru_cache(maxsize=64)
def _texts_cell(texts: tuple[str, ...]) -> str:
    return quote(to_json(texts))


@functools.lru_cache(maxsize=64)
def _cell_texts(cell: str) -> tuple[str, ...]:
    return tuple(json.loads(unquote(cell)))


def _numbers_cell(numbers: Any) -> str:
    if isinstance(numbers, np.ndarray) and numbers.dtype.kind in 'iuf':
        text = ','.join(map(repr, numbers.tolist()))
        if 'n' not in text:  # JSON spells nan and inf otherwise.
            return f'"[{text}]"'
    return f'"{to_json(numbers)}"'


def _writer(field: Field) -> Callable[[Any], str]:
    if field.length is None:
        return quote if field.dtype is None else str
    if field.dtype is not None:
        return _numbers_cell
    if isinstance(field.type, str):
        return lambda texts: _texts_cell(tuple(texts))
    return lambda messages: quote(to_json(messages))


def _reader(field: Field) -> Callable[[str, LoadArray], Any]:
    dtype = field.dtype
    if field.length is None:
        kind = 'text' if dtype is None else np.dtype(dtype).kind
        kinds = {'text': unquote, 'b': {'True': True, 'False': False}.__getitem__, 'f': float}
        parse: Any = kinds.get(kind, int)
        return lambda cell, load: parse(cell)
    if dtype is not None:
        return lambda cell, load: (
            np.array(json.loads(cell[1:-1]), dtype)
            if cell.startswith('"[')
            else load(unquote(cell)).reshape(-1).view(dtype)
        )
    if isinstance(field.type, str):
        return lambda cell, load: list(_cell_texts(cell))
    return lambda cell, load: from_plain(json.loads(unquote(cell)), field)
