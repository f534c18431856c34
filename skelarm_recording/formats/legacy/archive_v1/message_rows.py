"""From a row of cells to a message."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac.cells import unquote
from skelarm_recording.messages.schema import Field, Schema
from skelarm_recording.messages.values import Values, from_plain

LoadArray = Callable[[str], np.ndarray]


class MessageRows:
    """The cells of one message type. Fields named in `skip` are stored elsewhere."""

    def __init__(self, schema: Schema, skip: Sequence[str] = ()) -> None:
        self._schema = schema
        self._kept = [field for field in schema.fields if field.name not in skip]
        self._leaves = [(path, field) for path, field in schema.leaves if path[0] not in skip]
        self.count = len(self._leaves)
        self._readers = [_reader(field) for _, field in self._leaves]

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
        return _nest(self._kept, iter(self.parse(cells, load)))


def _nest(fields: Iterable[Field], leaves: Iterator[Any]) -> Values:
    """Return the values of a message, taking each leaf in turn."""
    values = {}
    for field in fields:
        if field.length is None and isinstance(field.type, Schema):
            values[field.name] = _nest(field.type.fields, leaves)
        else:
            values[field.name] = next(leaves)
    return values


# Joint names repeat in every message, and cost as much to read as the numbers do.
@functools.lru_cache(maxsize=64)
def _cell_texts(cell: str) -> tuple[str, ...]:
    return tuple(json.loads(unquote(cell)))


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
