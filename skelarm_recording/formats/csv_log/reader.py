"""Read a CSV log once, into a temporary file of numbers."""

from __future__ import annotations

import array
import math
import warnings
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError, ParameterError, RecordingWarning
from skelarm_recording.files import existing
from skelarm_recording.formats.csv_log.cells import decimal_mark
from skelarm_recording.formats.csv_log.channels import group_channels
from skelarm_recording.formats.csv_log.clock import find_time_columns
from skelarm_recording.formats.csv_log.dialect import MAX_COLUMNS, find_dialect
from skelarm_recording.formats.csv_log.frames import SpooledFrames
from skelarm_recording.formats.csv_log.long_format import (
    frames_by_order,
    frames_by_time,
    names_joints,
    wide_rows,
)
from skelarm_recording.formats.csv_log.rows import RowReader
from skelarm_recording.formats.flat_table import distinct
from skelarm_recording.formats.formulas import unescape_formula
from skelarm_recording.formats.registry import INCOMPLETE_COLUMN
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Table


class CsvOptions(NamedTuple):
    """Settings for an ambiguous file. An empty setting is detected from the file.

    `rate`, in rows a second, is used only if the file has no time column.
    """

    time_column: str = ''
    time_unit: str = ''
    decimal: str = ''
    joint_columns: tuple[str, ...] = ()
    rate: float = 0.0


def read_csv_log(path: Path, options: CsvOptions | None = None) -> Recording:
    """Open a table with a time column or a known rate. Time counts from its earliest row."""
    path = existing(path)
    try:
        return _read(path, options or CsvOptions())
    except (FormatError, ParameterError) as error:
        raise type(error)(f'{path}: {error}') from error


def _read(path: Path, options: CsvOptions) -> Recording:
    if not 0 <= options.rate < math.inf:
        raise ParameterError(f'--rate must be a positive number, not {options.rate:g}')
    dialect = find_dialect(path, min_columns=2 if options.time_column else 1)
    try:
        mark = options.decimal or decimal_mark(cell for row in dialect.sample for cell in row)
    except ValueError as error:
        raise FormatError(
            f'{error} may be a fraction or thousands: convert it with --decimal , or --decimal .'
        ) from None
    rows = (cells for _, cells in dialect.rows())
    clock = find_time_columns(
        dialect.names,
        dialect.sample,
        rows,
        mark,
        options.time_column,
        options.time_unit,
        options.rate,
    )
    reader = RowReader(dialect, clock, mark, options.joint_columns)
    result = _read_long(reader) if reader.long else _read_wide(reader, options.joint_columns)
    first = result.first_time
    if abs(first) * NS_PER_S >= 2**63:
        raise FormatError(f'its first time, {first:.3g} s, is out of range: check --time-unit')
    is_complete = not reader.cut_off and INCOMPLETE_COLUMN not in dialect.names
    metadata = Metadata(start_ns=round(first * NS_PER_S), rate=clock.rate, complete=is_complete)
    if reader.late_rows:
        metadata.notes.append(
            f'its rows are sorted by time: {reader.late_rows} of them came late, '
            f'the first at line {reader.first_late_line}'
        )
        warnings.warn(f'{path}: {metadata.notes[-1]}', RecordingWarning, stacklevel=2)
    remarks = [*clock.remarks, *reader.remarks, *result.remarks]
    return Recording(
        result.frames,
        metadata,
        tables={'text': _CsvTextTable(reader, result.row_frames)} if reader.textual else {},
        path=path,
        format='csv',
        warnings=[f'{path}: {remark}' for remark in remarks],
        on_close=[result.frames.close],
    )


class _ReadResult(NamedTuple):
    frames: SpooledFrames
    first_time: Decimal
    row_frames: range | np.ndarray
    remarks: list[str]


def _read_wide(reader: RowReader, joint_columns: Sequence[str]) -> _ReadResult:
    names = reader.dialect.names
    frames = SpooledFrames(len(reader.numeric))
    first = frames.fill((time, values) for time, values, _ in reader.numbers())
    row_frames: range | np.ndarray = range(frames.length)
    if reader.late_rows:
        earliest, row_frames = frames.sort()
        first += Decimal(repr(earliest))
    titles = {
        place: names[index] or f'column_{index + 1}'
        for place, index in enumerate(reader.numeric)
        if names[index] or frames.filled[place]
    }
    channels, remarks = group_channels(titles, joint_columns, reader.joint_names())
    if 'q' not in channels and (named := [x for x in names if names_joints(x)]):
        remarks.append(
            f'if {named[0]!r} names the joint of each row, '
            'say which column is its position with --joint-columns NAME'
        )
    frames.describe(channels)
    return _ReadResult(frames, first, row_frames, remarks)


def _read_long(reader: RowReader) -> _ReadResult:
    assert reader.long
    column, titles = reader.long
    numbers: dict[str, int] = {}
    stored = array.array('d')
    origin = None
    for time, values, name in reader.numbers():
        origin = time if origin is None else origin
        joint = numbers.setdefault(name, len(numbers))
        stored.fromlist([float(time - origin), joint, *values])
    if origin is None:
        raise FormatError('no row has a time')
    if len(numbers) * len(titles) > MAX_COLUMNS:
        raise FormatError(
            f'{reader.dialect.names[column]!r} names {len(numbers)} joints, '
            f'which would make over {MAX_COLUMNS} columns'
        )
    rows = np.frombuffer(stored).reshape(-1, 2 + len(titles))
    times = rows[:, 0]
    joints = rows[:, 1].astype(np.int64)
    row_frames = frames_by_time(times, joints) if reader.clock.columns else frames_by_order(joints)
    if reader.clock.rate:
        times = row_frames / reader.clock.rate
    frames = SpooledFrames(len(numbers) * len(titles))
    wide = wide_rows(row_frames, times, joints, rows[:, 2:])
    first = origin + frames.fill((Decimal(repr(time)), values) for time, values in wide)
    names = [f'joint_{name}' if name.isdecimal() else name for name in numbers]
    filled = frames.filled.reshape(len(titles), -1)
    wide_titles = {
        place * len(names) + joint: title.replace('{}', f'.{joint}')
        for place, (index, title) in enumerate(titles.items())
        for joint in range(len(names))
        if reader.dialect.names[index] or filled[place].any()
    }
    channels, remarks = group_channels(wide_titles, (), {str(i): x for i, x in enumerate(names)})
    for channel in channels.values():
        if channel.shape:
            channel.meta['columns'] = list(names)
    frames.describe(channels)
    if absent := frames.length * len(names) - len(rows):
        remarks.append(
            f'{absent} of {absent + len(rows)} joint readings have no row: '
            'a joint keeps its last values, and has none before its first row'
        )
    return _ReadResult(frames, first, row_frames, remarks)


class _CsvTextTable(Table):
    """The columns that are not numbers, read from the file again on demand."""

    def __init__(self, reader: RowReader, row_frames: range | np.ndarray) -> None:
        self._reader = reader
        self._frames = row_frames
        names = {'frame': None}
        for index in reader.textual:
            names[distinct(reader.dialect.names[index] or f'column_{index + 1}', names)] = None
        self.columns = list(names)

    def __len__(self) -> int:
        return len(self._frames)

    def rows(self) -> Iterator[Sequence[Any]]:
        for frame, (_, _, cells) in zip(self._frames, self._reader.rows(), strict=False):
            yield [
                int(frame),
                *(
                    unescape_formula(cells[index].strip()) or None
                    for index in self._reader.textual
                ),
            ]
