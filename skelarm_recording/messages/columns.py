"""Decoding a batch of one topic's messages into a column for each field."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.cdr import decode
from skelarm_recording.messages.layout import Layout, Texts
from skelarm_recording.messages.packed import PackedPayloads
from skelarm_recording.messages.schema import Field, Schema
from skelarm_recording.messages.values import Values, value_at

#: The names that lead to a field, such as ``('header', 'frame_id')``.
FieldPath = tuple[str, ...]

#: A larger message is read in place, and not copied into a matrix with the others.
_LARGE_BYTES = 1 << 14
#: For fewer small messages than this, finding a layout costs more than `decode` does.
_MIN_LAYOUT_MESSAGES = 3
#: Fewer than this do not replace a cached layout. Text that varies would do so all the time.
_MIN_EVICTING_MESSAGES = 32
_MAX_LAYOUTS_OF_A_SIZE = 8
_MAX_SIZES = 64
_MAX_CACHED_BYTES = 1 << 18


class _Group(NamedTuple):
    """Messages of one layout: their indices, their bytes, and whether its strings are theirs."""

    rows: np.ndarray
    layout: Layout
    matrix: np.ndarray
    has_same_texts: bool


class Columns:
    """The fields of the messages that can be read, each decoded when it is asked for.

    ``columns[path]`` has an item for each such message. Single numbers give an array of shape
    (N,), and sequences of numbers one of shape (N, length), or else a list of arrays. Anything
    else gives a list: of strings, of tuples of strings, or of lists of values. Arrays may be
    read-only views of the messages.

    Attributes
    ----------
    errors
        Why a message cannot be read, by its index in the batch.
    """

    def __init__(self, payloads: Sequence[bytes], schema: Schema) -> None:
        self.errors: dict[int, FormatError] = {}
        self._payloads = payloads
        self._schema = schema
        self._groups: list[_Group] = []
        self._plain: dict[int, Values] = {}
        self._decoded: dict[FieldPath, Any] = {}
        self._wasted_layouts = 0
        for rows in _by_size(payloads):
            self._group(rows)

    def __len__(self) -> int:
        return len(self._payloads) - len(self.errors)

    def _group(self, rows: np.ndarray) -> None:
        """Find the layouts of messages of one size."""
        payloads = self._payloads
        matrix = _matrix(payloads, rows)
        size = matrix.shape[1]
        known = _layouts_of(self._schema)
        untried = list(known.get(size, ()))
        while len(rows):
            if untried:
                layout = untried.pop()
                fits, has_same_texts = layout.fits(matrix)
            elif size <= _LARGE_BYTES and self._is_irregular(len(rows), known.get(size, ())):
                self._read_plainly(rows.tolist())
                return
            else:
                try:
                    layout = Layout(payloads[rows[0]], self._schema)
                except FormatError as error:
                    self.errors[int(rows[0])] = error
                    self._wasted_layouts += 1
                    rows = rows[1:]
                    matrix = matrix[1:]
                    continue
                if len(rows) > 1:
                    fits, has_same_texts = layout.fits(matrix)
                else:
                    fits = np.ones(1, bool)
                    has_same_texts = True
                if len(known) >= _MAX_SIZES:
                    known.clear()
                if size <= _MAX_CACHED_BYTES:
                    known[size] = [*known.get(size, ()), layout][-_MAX_LAYOUTS_OF_A_SIZE:]
                if fits.sum() < _MIN_LAYOUT_MESSAGES:
                    self._wasted_layouts += 1
            count = np.count_nonzero(fits)
            if count == len(rows):
                self._groups.append(_Group(rows, layout, matrix, has_same_texts))
                return
            if count:
                self._groups.append(_Group(rows[fits], layout, matrix[fits], has_same_texts))
                rows = rows[~fits]
                matrix = matrix[~fits]

    def _is_irregular(self, count: int, layouts: Sequence[Layout]) -> bool:
        """Tell whether a new layout, for `count` messages that fit none of these, is in vain."""
        if self._wasted_layouts > _MAX_LAYOUTS_OF_A_SIZE:
            return True
        return len(layouts) == _MAX_LAYOUTS_OF_A_SIZE and count < _MIN_EVICTING_MESSAGES

    def _read_plainly(self, rows: list[int]) -> None:
        for row in rows:
            try:
                self._plain[row] = decode(self._payloads[row], self._schema)
            except FormatError as error:
                self.errors[row] = error

    def __getitem__(self, path: FieldPath) -> Any:
        if path not in self._decoded:
            self._decoded[path] = self._column(path)
        return self._decoded[path]

    def _column(self, path: FieldPath) -> Any:
        number, field = _leaves_by_path(self._schema)[path]
        if isinstance(field.type, Schema):
            return [value_at(values, path) for values in self._values]
        parts = [_part(group.layout.leaves[number], field, group) for group in self._groups]
        if self._plain or not parts:
            parts.append(_plain_part([value_at(v, path) for v in self._plain.values()], field))
        if len(parts) == 1 and not self._plain:
            return parts[0]
        return _joined(parts, self._order)

    def elements(
        self, path: FieldPath, fields: Sequence[FieldPath] | None = None
    ) -> tuple[np.ndarray, list[Any]]:
        """For a sequence of messages, return its length in each message and a column per field.

        The `fields` of an element are by default all its leaves.
        """
        number, field = _leaves_by_path(self._schema)[path]
        kind = field.type
        assert isinstance(kind, Schema)
        wanted = {leaf: _leaves_by_path(kind)[leaf] for leaf in fields or _leaves_by_path(kind)}
        if all(inner.length is None for _, inner in wanted.values()):
            groups = self._groups
            decoded = list(self._plain.values())
            order = self._order
        else:  # Sequences within elements cannot be gathered from a matrix.
            groups = []
            decoded = self._values
            order = np.arange(len(self))
        plain = [value_at(values, path) for values in decoded]
        counts = []
        parts: list[list[Any]] = [[] for _ in wanted]
        for group in groups:
            elements = group.layout.leaves_in(group.layout.leaves[number], kind)
            counts += [len(elements)] * len(group.rows)
            for column, (place, inner) in zip(parts, wanted.values(), strict=True):
                if elements:
                    column.append(_gathered([leaves[place] for leaves in elements], inner, group))
        lengths = np.array(counts + list(map(len, plain)), np.int64)
        for column, (leaf, (_, inner)) in zip(parts, wanted.items(), strict=True):
            items = [value_at(element, leaf) for each in plain for element in each]
            column.append(items if isinstance(inner.type, Schema) else _plain_part(items, inner))
        places = np.argsort(np.repeat(np.argsort(order), lengths), kind='stable')
        return lengths[order], [_joined(column, places) for column in parts]

    @functools.cached_property
    def _order(self) -> np.ndarray:
        """The permutation from the groups' messages, then the plain ones, to batch order."""
        rows = [*(group.rows for group in self._groups), np.array(list(self._plain), np.int64)]
        return np.argsort(np.concatenate(rows))

    @functools.cached_property
    def _values(self) -> list[Values]:
        return [
            self._plain.get(row) or decode(payload, self._schema)
            for row, payload in enumerate(self._payloads)
            if row not in self.errors
        ]


def _joined(parts: Sequence[Any], order: np.ndarray) -> Any:
    if all(isinstance(part, np.ndarray) for part in parts):
        is_small = all(part[:1].nbytes <= _LARGE_BYTES for part in parts)
        if is_small and len({part.shape[1:] for part in parts}) == 1:
            return np.concatenate(parts)[order]
    items = list(itertools.chain(*parts))
    return [items[place] for place in order.tolist()]


def _gathered(leaves: Sequence[Any], field: Field, group: _Group) -> Any:
    """Return one field of every element of every message, given its leaf in each element."""
    matrix = group.matrix
    if field.dtype is None and group.has_same_texts:
        return [leaf.value for leaf in leaves] * len(matrix)
    if field.dtype is None:
        by_message = zip(*(_texts(leaf, group) for leaf in leaves), strict=True)
        return list(itertools.chain.from_iterable(by_message))
    dtype = leaves[0].dtype
    shape = len(matrix), matrix.shape[1] - dtype.itemsize + 1
    anywhere = np.ndarray(shape, dtype, matrix, 0, matrix.strides)
    return anywhere[:, [leaf.offset for leaf in leaves]].astype(field.dtype).ravel()


def _by_size(payloads: Sequence[bytes]) -> Iterator[np.ndarray]:
    """Yield the indices of the small messages of each size, and of each large message alone."""
    if isinstance(payloads, PackedPayloads):
        sizes = payloads.sizes
        keys = np.where(sizes <= _LARGE_BYTES, sizes, -1 - np.arange(len(sizes)))
        order = keys.argsort(kind='stable')
        groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
        yield from sorted(filter(len, groups), key=len, reverse=True)
        return
    distinct = set(map(len, payloads))
    if len(distinct) == 1 and distinct.pop() <= _LARGE_BYTES:
        yield np.arange(len(payloads))
        return
    rows = defaultdict(list)
    for row, size in enumerate(map(len, payloads)):
        rows[size if size <= _LARGE_BYTES else -1 - row].append(row)
    yield from map(np.array, sorted(rows.values(), key=len, reverse=True))


def _matrix(payloads: Sequence[bytes], rows: np.ndarray) -> np.ndarray:
    """Return some messages of one size as the rows of a uint8 matrix."""
    if isinstance(payloads, PackedPayloads):
        return payloads.take(rows).matrix()
    chosen = payloads if len(rows) == len(payloads) else [payloads[row] for row in rows.tolist()]
    data = b''.join(chosen)
    return np.frombuffer(data, np.uint8).reshape(len(rows), len(data) // len(rows))


def _part(leaf: Any, field: Field, group: _Group) -> Any:
    if isinstance(leaf, Texts):
        return _texts(leaf, group)
    matrix = group.matrix
    offset, dtype, length = leaf
    shape = matrix.shape[:1]
    strides = matrix.strides[:1]
    if length is not None:
        shape = (*shape, length)
        strides = (*strides, dtype.itemsize)
    if length == 0:
        return np.empty(shape, field.dtype)
    return np.ndarray(shape, dtype, matrix, offset, strides).astype(field.dtype, copy=False)


def _texts(leaf: Texts, group: _Group) -> list[Any]:
    """Return a field's string, or tuple of strings, in each message."""
    if group.has_same_texts or not leaf.spans:
        return [leaf.value] * len(group.matrix)
    first = leaf.spans[0][0]
    size = leaf.spans[-1][1] - first
    if not size:
        return [leaf.value] * len(group.matrix)
    stretches = group.matrix[:, first : first + size].copy()
    # Padding may hold anything, and would make equal strings look different.
    spans = [(start - first, end - first) for start, end in leaf.spans]
    for (_, end), (start, _) in itertools.pairwise(spans):
        stretches[:, end:start] = 0
    keys = stretches.view(f'V{size}').ravel().tolist()
    values: dict[bytes, Any] = {}
    for key in set(keys):
        texts = [key[start:end].decode(errors='replace') for start, end in spans]
        values[key] = texts[0] if isinstance(leaf.value, str) else tuple(texts)
    return list(map(values.__getitem__, keys))


def _plain_part(items: list[Any], field: Field) -> Any:
    if field.dtype is None:
        return items if field.length is None else list(map(tuple, items))
    if field.length is None or len(set(map(len, items))) == 1:
        return np.array(items, field.dtype)
    return items


@functools.lru_cache(maxsize=512)
def _layouts_of(schema: Schema) -> dict[int, list[Layout]]:
    """Return a schema's cache of recent layouts, by message size."""
    return {}


@functools.lru_cache(maxsize=512)
def _leaves_by_path(schema: Schema) -> dict[FieldPath, tuple[int, Field]]:
    return {path: (number, field) for number, (path, field) in enumerate(schema.leaves)}
