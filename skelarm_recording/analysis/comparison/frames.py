"""Comparing what is not stored as messages: channels at the frames, cameras and tables."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.analysis.comparison.fields import FieldComparer, Pairs, aligned
from skelarm_recording.analysis.comparison.results import ComparedSource, Difference, Labels
from skelarm_recording.analysis.comparison.rules import (
    TIME_TOLERANCE_S,
    Rules,
    Tolerance,
    ValueKind,
)
from skelarm_recording.recording.frames import flat_names
from skelarm_recording.recording.recording import Recording

_BATCH_ROWS = 4096
_UNIT_LENGTH_TOLERANCE = 0.01


class _PairedColumns(NamedTuple):
    """The numbers of a channel that share a tolerance, and their places on each side."""

    channel: str
    tolerance: Tolerance
    names: Sequence[str]
    ours: np.ndarray
    theirs: np.ndarray


class _IncomparableError(Exception):
    """Two channels cannot be compared."""


def compare_frames(
    names: Sequence[str], recordings: Sequence[Recording], rules: Rules, labels: Labels
) -> list[Difference]:
    """Compare channels frame by frame. The frames' number counts even without ``time``.

    Parameters
    ----------
    names
        The channels.
    recordings, labels
        The two sides, and what the results call them.
    """
    first, second = recordings
    differences = {name: Difference(name, compared=0) for name in names}
    groups: list[_PairedColumns] = []
    for name in names:
        try:
            groups += _column_groups(name, recordings, rules, labels)
        except _IncomparableError as problem:
            differences[name].problem = str(problem)
    read = dict.fromkeys(group.channel for group in groups if group.channel != 'time')
    quaternions = [
        parts
        for parts in dict.fromkeys(tuple(f'{name[:-2]}.{n}' for n in 'xyzw') for name in read)
        if all(each.grid.shapes.get(part) == () for each in recordings for part in parts)
    ]
    read.update(dict.fromkeys(itertools.chain(*quaternions)))
    for ours, theirs in _paired_blocks(recordings, list(read)):
        times = np.hstack([ours['time'], theirs['time']])
        for parts in quaternions:
            both = (np.array([side[part] for part in parts]) for side in (ours, theirs))
            ours.update(zip(parts, _rotations_aligned(*both), strict=True))
        for name, tolerance, columns, our_places, their_places in groups:
            differences[name].add_numbers(
                ours[name][:, our_places],
                theirs[name][:, their_places],
                tolerance,
                times,
                lambda _, column, columns=columns: (columns[column],),  # type: ignore[misc]
            )
    if len(first) != len(second):
        lengths = f'{labels[0]} has {len(first)} frames and {labels[1]} has {len(second)}'
        differences.setdefault('time', Difference('time')).problem = lengths
    return list(differences.values())


def _rotations_aligned(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Align those of length 1. Channels have no type, and a box has an x, y, z and w too."""
    with np.errstate(all='ignore'):
        is_rotation = abs(np.linalg.norm(ours, axis=0) - 1) < _UNIT_LENGTH_TOLERANCE
    return np.where(is_rotation, aligned(ours, theirs), ours)


def _column_groups(
    name: str, recordings: Sequence[Recording], rules: Rules, labels: Labels
) -> list[_PairedColumns]:
    if name == 'time':
        atol, rtol = rules.tolerance(ValueKind.TIME, name)
        place = np.zeros(1, int)
        return [
            _PairedColumns(
                name, Tolerance(max(atol, TIME_TOLERANCE_S), rtol), [name], place, place
            )
        ]
    columns, places = _pair_columns(name, recordings, rules, labels)
    groups = collections.defaultdict(list)
    for index, column in enumerate(columns):
        if column in places and (not rules.exclude or rules.includes(name, column)):
            groups[rules.tolerance(ValueKind.NUMBER, name, column)].append(index)
    return [
        _PairedColumns(
            name,
            tolerance,
            [columns[index] for index in indices],
            np.array(indices),
            np.array([places[columns[index]] for index in indices]),
        )
        for tolerance, indices in groups.items()
    ]


def _pair_columns(
    name: str, recordings: Sequence[Recording], rules: Rules, labels: Labels
) -> tuple[list[str], dict[str, int]]:
    """Return the names of a channel's numbers in the first, and where the second has each."""
    for recording, label in zip(recordings, labels, strict=True):
        if name not in recording.grid.shapes:
            raise _IncomparableError(f'missing from {label}')
    shapes = [side.grid.shapes[name] for side in recordings]
    ours, theirs = (
        flat_names(name, shape, side.channel_meta.get(name, {}))
        for side, shape in zip(recordings, shapes, strict=True)
    )
    if ours != flat_names(name, shapes[0], {}) and theirs != flat_names(name, shapes[1], {}):
        lacking = [
            sorted(column for column in lone if rules.includes(name, column))
            for lone in (set(theirs) - set(ours), set(ours) - set(theirs))
        ]
        if any(lacking):
            pairs = zip(labels, lacking, strict=True)
            raise _IncomparableError(
                '; '.join(f'{who} lacks {", ".join(cut)}' for who, cut in pairs if cut)
            )
    elif shapes[0] != shapes[1]:
        raise _IncomparableError(
            f'shape {shapes[0]} in {labels[0]} and {shapes[1]} in {labels[1]}'
        )
    else:
        theirs = ours
    return ours, {column: index for index, column in enumerate(theirs)}


def _paired_blocks(
    recordings: Sequence[Recording], names: Sequence[str]
) -> Iterator[list[dict[str, np.ndarray]]]:
    """Yield the same frames from both, as 2-D arrays, until the shorter one ends."""
    sources = [_flat_blocks(recording, names) for recording in recordings]
    pending: list[dict[str, np.ndarray]] = [{'time': np.empty(0)}] * 2
    while True:
        for side, source in enumerate(sources):
            while not len(pending[side]['time']):
                pending[side] = next(source, {})
                if not pending[side]:
                    return
        rows = min(len(block['time']) for block in pending)
        yield [{name: values[:rows] for name, values in block.items()} for block in pending]
        pending = [{name: values[rows:] for name, values in block.items()} for block in pending]


def _flat_blocks(recording: Recording, names: Sequence[str]) -> Iterator[dict[str, np.ndarray]]:
    for block in recording.grid.blocks(names):
        yield {
            name: np.asarray(values, float).reshape(len(values), math.prod(values.shape[1:]))
            for name, values in {**block.channels, 'time': block.times}.items()
        }


def _counted(
    name: str, kind: str, noun: str, sides: Sequence[Any], labels: Labels
) -> ComparedSource:
    ours, theirs = map(len, sides)
    source = ComparedSource(name, kind, min(ours, theirs))
    if ours != theirs:
        source[name].problem = f'{labels[0]} has {ours} {noun} and {labels[1]} has {theirs}'
    return source


def _pairs(name: str, times: np.ndarray) -> Pairs:
    return Pairs(name.removeprefix('/'), (name,), times, np.zeros(times.shape, int))


def compare_camera(
    name: str, recordings: Sequence[Recording], rules: Rules, labels: Labels
) -> ComparedSource:
    """Compare a camera's images, and its label images, in order."""
    cameras = [recording.cameras[name] for recording in recordings]
    source = _counted(name, 'camera', 'images', cameras, labels)
    fields = FieldComparer(source, rules)
    times = np.column_stack([camera.times[: source.count] for camera in cameras])
    for index in range(source.count):
        pair = _pairs(name, times[index : index + 1])
        fields.arrays(pair.inside('data'), cameras[0][index], cameras[1][index], ValueKind.PIXEL)
        if any(camera.has_semantic for camera in cameras):
            found = (camera.semantic(index) for camera in cameras)
            ours, theirs = (np.empty(0) if image is None else image for image in found)
            fields.arrays(pair.inside('semantic'), ours, theirs, ValueKind.EXACT)
    return source


def compare_table(
    name: str, recordings: Sequence[Recording], rules: Rules, labels: Labels
) -> ComparedSource:
    """Compare a custom record's cells, in order."""
    tables = [recording.tables[name] for recording in recordings]
    source = _counted(name, 'table', 'rows', tables, labels)
    for table, other, label in zip(tables, tables[::-1], labels, strict=True):
        for column in other.columns:
            if column not in table.columns and rules.includes(f'{name}.{column}'):
                source[f'{name}.{column}'].problem = f'missing from {label}'
    fields = FieldComparer(source, rules)
    rows = zip(*(table.rows() for table in tables), strict=False)
    while batch := list(itertools.islice(rows, _BATCH_ROWS)):
        ours = _by_column(tables[0].columns, [row for row, _ in batch])
        theirs = _by_column(tables[1].columns, [row for _, row in batch])
        times = [
            _frame_times(side, cells.get('frame', [0] * len(batch)))
            for side, cells in zip(recordings, (ours, theirs), strict=True)
        ]
        pairs = _pairs(name, np.column_stack(times))
        for column in (column for column in ours if column in theirs):
            _compare_cells(fields, pairs.inside(column), ours[column], theirs[column])
    return source


def _by_column(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> dict[str, Sequence[Any]]:
    return dict(zip(names, zip(*rows, strict=True), strict=True))


def _frame_times(recording: Recording, frames: Sequence[Any]) -> np.ndarray:
    numbers = np.array([frame if isinstance(frame, int | float) else 0 for frame in frames], float)
    if not len(recording):
        return numbers
    return np.interp(numbers, recording.frame_numbers, recording.times)


def _compare_cells(fields: FieldComparer, pairs: Pairs, *sides: Sequence[Any]) -> None:
    if not all(isinstance(cell, int | float | None) for cell in itertools.chain(*sides)):
        texts = [[str(c.tolist() if isinstance(c, np.ndarray) else c) for c in s] for s in sides]
        fields.texts(pairs, *texts)
        return
    rows = collections.defaultdict(list)
    for row, cells in enumerate(zip(*sides, strict=True)):
        rows[_exact_type(*cells)].append(row)
    for dtype, picks in rows.items():
        ours, theirs = ([cells[row] for row in picks] for cells in sides)
        group = pairs.take(np.array(picks))
        if dtype is object:
            fields.texts(group, ours, theirs)
        else:
            fields.numbers(group, np.array(ours, dtype), np.array(theirs, dtype))


def _exact_type(*cells: Any) -> type:
    """Return a type that keeps these numbers apart, as a float does not with large integers."""
    if any(type(cell) is not int for cell in cells):
        return float
    return np.int64 if max(map(abs, cells)) < 2**63 else object
