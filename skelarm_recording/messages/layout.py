"""The offsets of the fields in a serialised message.

Messages whose sequences and strings have the same lengths have the same layout, so one walk
serves them all.
"""

from __future__ import annotations

import copy
import functools
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.messages.cdr import (
    DECODE_ERRORS,
    FILLER,
    ORIGIN,
    TEXT_READERS,
    array_start,
    byte_order,
    decode_error,
    read_count,
    stored_dtype,
    word_start,
)
from skelarm_recording.messages.schema import VARIABLE, Field, Schema

_TIME = 'builtin_interfaces/msg/Time'
#: With fewer elements than this, walking each is quicker than comparing their structure.
_MIN_SKIPPED_ELEMENTS = 8
#: The leaves of a longer sequence would take too much memory in a layout that is cached.
_MAX_KEPT_ELEMENTS = 64
#: The roles of a byte, other than 0: it decides the layout, or is a character of a string.
_STRUCTURE = b'\1'
_CHARACTER = b'\2'


class Numbers(NamedTuple):
    """The offset and type of one number, or of an array of `length` numbers."""

    offset: int
    dtype: np.dtype
    length: int | None


class Texts(NamedTuple):
    """A string or a tuple of strings, and the start and end of each one's characters.

    Wide strings have no spans, as they are the same in all messages of a layout.
    """

    value: str | tuple[str, ...]
    spans: list[tuple[int, int]]


class Elements(NamedTuple):
    """The offset of a sequence of `length` messages."""

    offset: int
    length: int


class _Pattern(NamedTuple):
    """The offsets and values of the words with a role; their bits with any, and with structure."""

    places: np.ndarray
    words: np.ndarray
    mask: np.ndarray
    structure_mask: np.ndarray


class Layout:
    """The layout of one message.

    Attributes
    ----------
    leaves
        For each of ``schema.leaves``: `Numbers`, `Texts` or `Elements`.
    stamps
        The offset of every time named ``stamp``, at any depth.

    Raises
    ------
    FormatError
        If the bytes are no such message.
    """

    def __init__(self, data: bytes, schema: Schema) -> None:
        self.leaves: list[Any] = []
        self.stamps: list[int] = []
        self._data = data
        self._element_leaves: dict[Elements, list[list[Any]]] = {}
        # It ends with the last byte that has a role, so the bulk of an image costs nothing.
        self._roles = bytearray(2 * _STRUCTURE)
        try:
            self.order = byte_order(data)
            if self._walk(schema, ORIGIN, self.leaves) > len(data):
                raise IndexError
        except DECODE_ERRORS as error:
            raise decode_error(schema, error) from error

    @functools.cached_property
    def _pattern(self) -> _Pattern:
        size = 8 if len(self._data) >= 8 else 1
        data = np.frombuffer(self._data, np.uint8)[None, : len(self._roles) + size]
        roles = np.frombuffer(self._roles.ljust(data.size, b'\0'), np.uint8)[None]
        places = np.unique(np.flatnonzero(roles) // size * size).clip(0, data.size - size)

        def mask(is_compared: np.ndarray) -> np.ndarray:
            return _words(is_compared * np.uint8(255))[:, places]

        structure = mask(roles == ord(_STRUCTURE))
        return _Pattern(places, _words(data)[:, places], mask(roles != 0), structure)

    def fits(self, messages: np.ndarray) -> tuple[np.ndarray, bool]:
        """Tell which rows of a uint8 matrix, each a message of this size, have this layout.

        Also tell whether all of those have the very strings that are in `leaves`.
        """
        pattern = self._pattern
        differences = _words(messages)[:, pattern.places]
        differences ^= pattern.words
        differences &= pattern.mask
        if not np.count_nonzero(differences):
            return np.ones(len(messages), bool), True
        fits = ~(differences & pattern.structure_mask).any(axis=1)
        return fits, not np.count_nonzero(differences[fits])

    def leaves_in(self, sequence: Elements, schema: Schema) -> list[list[Any]]:
        """Return the leaves of each element of a sequence."""
        if sequence not in self._element_leaves:
            walker = copy.copy(self)
            at = sequence.offset
            walker.stamps = []
            elements: list[list[Any]] = [[] for _ in range(sequence.length)]
            for leaves in elements:
                at = walker._walk(schema, at, leaves)
            if sequence.length > _MAX_KEPT_ELEMENTS:
                return elements
            self._element_leaves[sequence] = elements
        return self._element_leaves[sequence]

    def _mark(self, start: int, end: int) -> None:
        start = word_start(start)
        self._set_roles(start, _STRUCTURE * (end - start))

    def _set_roles(self, start: int, roles: bytes | bytearray) -> None:
        if start > len(self._roles):
            self._roles += bytes(start - len(self._roles))
        self._roles[start : start + len(roles)] = roles

    def _walk(self, schema: Schema, at: int, leaves: list[Any]) -> int:
        for field in schema.fields or (FILLER,):
            if isinstance(field.type, Schema) and field.length is None:
                if field.name == 'stamp' and field.type.name == _TIME:
                    self.stamps.append(word_start(at))
                at = self._walk(field.type, at, leaves)
            else:
                leaf, at = self._leaf(field, at)
                if field is not FILLER:
                    leaves.append(leaf)
        return at

    def _leaf(self, field: Field, at: int) -> tuple[Any, int]:
        count = 1
        if field.length is not None:
            count, at = read_count(self._data, at, self.order, field.length)
            if field.length == VARIABLE:
                self._mark(at - 4, at)
        if field.dtype:
            dtype = stored_dtype(field.dtype, self.order)
            at = array_start(at, count, dtype.itemsize)
            length = None if field.length is None else count
            return Numbers(at, dtype, length), at + count * dtype.itemsize
        if isinstance(field.type, Schema):
            return Elements(at, count), self._elements(field.type, count, at)
        texts = []
        spans = []
        for _ in range(count):
            text, end = TEXT_READERS[field.type](self._data, at, self.order)
            self._mark(at, end)
            if field.type == 'string':  # Its length and its final NUL stay structure.
                start = word_start(at) + 4
                length = max(end - 1 - start, 0)
                self._roles[start : start + length] = _CHARACTER * length
                spans.append((start, start + length))
            texts.append(text)
            at = end
        return Texts(texts[0] if field.length is None else tuple(texts), spans), at

    def _elements(self, schema: Schema, left: int, at: int) -> int:
        """Return the end of a sequence of messages. Neighbours of one layout are skipped."""
        misses = 0
        while left:
            start = at
            first_stamp = len(self.stamps)
            at = self._walk(schema, start, [])
            left -= 1
            size = at - start
            if at > len(self._data):
                raise IndexError
            if (
                left < _MIN_SKIPPED_ELEMENTS
                or size % schema.alignment
                or misses > _MIN_SKIPPED_ELEMENTS
            ):
                continue
            count = min(left, (len(self._data) - at) // size)
            elements = np.ndarray((count + 1, size), np.uint8, self._data, start)
            roles = self._roles[start:at]
            places = np.flatnonzero(np.frombuffer(roles, np.uint8) == ord(_STRUCTURE))
            if len(places):
                same = (elements[:, places] == elements[0, places]).all(axis=1)
                count = count if same.all() else int(same.argmin()) - 1
                self._set_roles(at, roles.ljust(size, b'\0') * count)
            if stamps := self.stamps[first_stamp:]:
                self.stamps += (np.arange(1, count + 1)[:, None] * size + stamps).ravel().tolist()
            at += count * size
            left -= count
            if count < 2:
                misses += 1
        return at


def _words(matrix: np.ndarray) -> np.ndarray:
    """Return a view of the 8-byte word at each offset of each row; shorter rows stay bytes."""
    count, size = matrix.shape
    return matrix if size < 8 else np.ndarray((count, size - 7), 'u8', matrix, 0, matrix.strides)
