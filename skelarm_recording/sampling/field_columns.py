"""The numeric fields of a topic as channels, and what is too long to be one."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.columns import Columns
from skelarm_recording.messages.schema import VARIABLE, Field, Schema
from skelarm_recording.messages.topics import Topic
from skelarm_recording.recording.grid_layout import GridLayout
from skelarm_recording.sampling.topic_groups import running_maximum

#: The longest sequences that go on the grid: of fixed length, and of varying length.
MAX_FIXED_LENGTH = 256
MAX_VARIABLE_LENGTH = 64
#: Takes the numbers that have no place. It is the frame number's, which the writer fills.
NO_PLACE = 0

FieldPath = tuple[str, ...]


class DecodedTopics(NamedTuple):
    """The messages of some topics of one type, and the index of each message's topic."""

    topics: list[Topic]
    columns: Columns
    owners: np.ndarray


@dataclass
class _TopicPlaces:
    """The places of all fields of fixed length in a row, and those of each other field."""

    schema: Schema
    fixed: np.ndarray
    variable: list[list[int]]


class FieldColumns:
    """Adds the channels of numeric fields to a layout, with this `rank`.

    Attributes
    ----------
    notes
        By topic and field, a sentence on the first numbers that were left out for their count.
    """

    def __init__(self, layout: GridLayout, rank: int) -> None:
        self.notes: dict[tuple[str, str], str] = {}
        self._layout = layout
        self._rank = rank
        self._places: dict[str, _TopicPlaces] = {}

    def numbers(
        self, decoded: DecodedTopics, rows: np.ndarray, errors: dict[int, FormatError]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a row of places for each topic, and a row of numbers for each of `rows`.

        Parameters
        ----------
        decoded, rows
            Some messages, and the indices of those that are each to give a row of numbers.
        errors
            Gets an error for the index of each topic that the grid has no room for. Such a
            topic has `NO_PLACE`.
        """
        topics, columns, owners = decoded
        fixed_paths, variable_paths = _paths_of(topics[0].schema)
        lengths = np.zeros((len(variable_paths), len(columns)), np.intp)
        for number, path in enumerate(variable_paths):
            lengths[number] = lengths_of(columns[path])
        storable = np.where(lengths <= MAX_VARIABLE_LENGTH, lengths, 0)
        longest = np.maximum.reduceat(storable, owners.searchsorted(range(len(topics))), axis=1)
        earlier_widths = [self._widths(topics, path) for path in variable_paths]

        found: dict[int, _TopicPlaces] = {}
        for owner, (topic, widths) in enumerate(zip(topics, longest.T.tolist(), strict=True)):
            try:
                found[owner] = self._places_of(topic, widths)
            except FormatError as error:
                errors[owner] = error

        numbers = [np.empty((len(rows), 0)), *(columns[path][rows] for path in fixed_paths)]
        fixed = np.column_stack(numbers)
        places = [np.full((len(topics), fixed.shape[1]), NO_PLACE)]
        if found:
            places[0][list(found)] = [known.fixed for known in found.values()]
        numbers = [fixed]
        for number, path in enumerate(variable_paths):
            # A message that is too long fills the columns that there were when it came.
            counts = lengths[number]
            if (counts > MAX_VARIABLE_LENGTH).any():
                widths = running_maximum(storable[number], owners)
                counts = np.minimum(counts, np.maximum(widths, earlier_widths[number][owners]))
                self._note_cuts(decoded, path, lengths[number], counts)
            by_owner = {owner: known.variable[number] for owner, known in found.items()}
            places.append(_place_matrix(by_owner, len(topics)))
            if width := places[-1].shape[1]:
                matrix = padded(columns[path], rows, width)
                numbers.append(np.where(np.arange(width) < counts[rows, None], matrix, np.nan))
        return np.hstack(places), np.hstack(numbers)

    def _widths(self, topics: Sequence[Topic], path: FieldPath) -> np.ndarray:
        return np.array([len(self._known_places(topic, path)) for topic in topics])

    def _known_places(self, topic: Topic, path: FieldPath) -> list[int]:
        channel = self._layout.channels.get(_channel_name(topic, path))
        return channel.places if channel else []

    def _places_of(self, topic: Topic, widths: list[int]) -> _TopicPlaces:
        """Return a topic's places, with each field of varying length at least that wide."""
        known = self._places.get(topic.name)
        if known is None or known.schema is not topic.schema or _is_too_narrow(known, widths):
            known = self._places[topic.name] = self._add_channels(topic, widths)
        return known

    def _add_channels(self, topic: Topic, widths: list[int]) -> _TopicPlaces:
        fixed: list[int] = []
        variable: list[list[int]] = []
        for path, field in _numeric_fields(topic.schema):
            if field.length == VARIABLE:
                missing = widths[len(variable)] - len(self._known_places(topic, path))
                if missing > 0:
                    self._add_channel(topic, path, (0,))
                    self._layout.grow(_channel_name(topic, path), missing)
                variable.append(self._known_places(topic, path))
            elif field.length is None:
                fixed += self._add_channel(topic, path, ())
            elif field.length <= MAX_FIXED_LENGTH:
                fixed += self._add_channel(topic, path, (field.length,))
            else:
                self.note(topic, path, field.length, 0, f'the limit is {MAX_FIXED_LENGTH}')
        return _TopicPlaces(topic.schema, np.array(fixed, np.intp), variable)

    def _add_channel(self, topic: Topic, path: FieldPath, shape: tuple[int, ...]) -> list[int]:
        name = _channel_name(topic, path)
        if name not in self._layout.channels:
            self._layout.add(name, shape, (self._rank, topic.name))
            self._layout.meta[name] = {'topic': topic.name, 'field': '.'.join(path)}
        return self._layout.channels[name].places

    def _note_cuts(
        self, decoded: DecodedTopics, path: FieldPath, lengths: np.ndarray, counts: np.ndarray
    ) -> None:
        cut = np.flatnonzero(counts < lengths)
        _, firsts = np.unique(decoded.owners[cut], return_index=True)
        reason = f'the limit for a varying length is {MAX_VARIABLE_LENGTH}'
        for row in cut[firsts].tolist():
            self.note(decoded.topics[decoded.owners[row]], path, lengths[row], counts[row], reason)

    def note(self, topic: Topic, path: FieldPath, length: int, kept: int, reason: str) -> None:
        """Note that some numbers of a field are left out, unless that has been noted.

        Parameters
        ----------
        topic, path
            The field.
        length, kept
            How many numbers it had, and how many of them are on the grid.
        reason
            The end of the sentence, like ``the limit is 64``.
        """
        field = '.'.join(path)
        left_out = f'{field}[{kept}:]' if kept else field
        self.notes.setdefault(
            (topic.name, field),
            f'{topic.name}: {left_out} is not in the frames or the state log, '
            f'as {field} had {length} numbers and {reason}',
        )


def _channel_name(topic: Topic, path: FieldPath) -> str:
    return '.'.join((topic.name.lstrip('/'), *path))


def _is_too_narrow(known: _TopicPlaces, widths: list[int]) -> bool:
    return any(len(places) < width for places, width in zip(known.variable, widths, strict=True))


@functools.lru_cache(maxsize=512)
def _numeric_fields(schema: Schema) -> list[tuple[FieldPath, Field]]:
    return [
        (path, field)
        for path, field in schema.leaves
        if field.dtype is not None and not (schema.stamped and path[0] == 'header')
    ]


@functools.lru_cache(maxsize=512)
def _paths_of(schema: Schema) -> tuple[list[FieldPath], list[FieldPath]]:
    """Return the fields that go on the grid: those of fixed length, and the others."""
    fixed = []
    variable = []
    for path, field in _numeric_fields(schema):
        if field.length == VARIABLE:
            variable.append(path)
        elif (field.length or 0) <= MAX_FIXED_LENGTH:
            fixed.append(path)
    return fixed, variable


def _place_matrix(places: dict[int, list[int]], topics: int) -> np.ndarray:
    matrix = np.full((topics, max(map(len, places.values()), default=0)), NO_PLACE)
    for owner, row in places.items():
        matrix[owner, : len(row)] = row
    return matrix


def lengths_of(column: Any) -> np.ndarray:
    """Return the length of each sequence in a column."""
    if isinstance(column, np.ndarray):
        return np.full(len(column), column.shape[1])
    return np.array([len(numbers) for numbers in column], np.intp)


def padded(column: Any, rows: np.ndarray, width: int) -> np.ndarray:
    """Return some sequences of a column as a matrix, each cut or padded with NaN to a width.

    Parameters
    ----------
    column
        A sequence for each message: as a matrix, or as a list if their lengths differ.
    rows
        The indices of the messages.
    width
        The number of columns to return.
    """
    if isinstance(column, np.ndarray) and column.shape[1] >= width:
        return column[rows, :width]
    matrix = np.full((len(rows), width), np.nan)
    if isinstance(column, np.ndarray):
        matrix[:, : column.shape[1]] = column[rows]
    else:
        for number, row in enumerate(rows.tolist()):
            matrix[number, : len(column[row])] = column[row][:width]
    return matrix
