"""The columns of a topic's table, which its CSV and its DataFrame share, and their CSV text."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from skelarm_recording.formats.formulas import escape_formula
from skelarm_recording.formats.lac.cells import quote
from skelarm_recording.formats.lac.float_text import MIN_FLOATS, float_texts
from skelarm_recording.formats.lac.manifest import CAMERA_COLUMNS, CAMERA_STATE_COLUMNS, TableSpec
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.schema import Field, Schema
from skelarm_recording.messages.topics import IMAGE, TIMING_COLUMNS, Topic
from skelarm_recording.messages.values import to_json

#: A longer sequence of numbers, like any sequence of messages, leaves its CSV cell empty.
MAX_CELL_NUMBERS = 256


def _leaves(topic: Topic) -> list[tuple[tuple[str, ...], Field]]:
    return [leaf for leaf in topic.schema.leaves if not (topic.is_image and leaf[0] == ('data',))]


def column_names(topic: Topic) -> list[str]:
    """Return the header of a topic's table."""
    dotted = ('.'.join(path) for path, _ in _leaves(topic))
    # No ROS field name ends in an underscore.
    fields = [name + '_' if name in TIMING_COLUMNS else name for name in dotted]
    if not topic.is_image:
        return [*TIMING_COLUMNS, *fields]
    if topic.type != IMAGE:
        fields.append('prefix')
    return [*CAMERA_COLUMNS, *TIMING_COLUMNS[1:], *fields]


def nested_columns(topic: Topic) -> list[str]:
    """Return the columns that are sequences of messages."""
    return ['.'.join(path) for path, field in _leaves(topic) if isinstance(field.type, Schema)]


def table_columns(
    batch: Batch, spec: TableSpec | None, file_names: Sequence[str], without: Collection[str] = ()
) -> list[Any]:
    """Return an array or a list for each column, of messages that can all be decoded.

    Parameters
    ----------
    batch
        The messages. Those of an archive's camera are stubs, with no pixels.
    spec, file_names
        For such a camera, its table and the file of each image.
    without
        The columns that are not decoded, and hold None.
    """
    topic = batch.topic
    absent: list[Any] = [None] * len(batch)
    fields = [
        absent if '.'.join(path) in without else batch.columns[path] for path, _ in _leaves(topic)
    ]
    timing = [batch.time_ns, batch.receive_ns, batch.arrival]
    if not (topic.is_image and spec):
        return [batch.frame, *timing, *fields]
    images = list(file_names)
    labels = absent
    if spec.labels_of:
        labels = images
        images = absent
    elif spec.config.get('use_semantic'):  # The name that labels of the same frame will have.
        labels = [
            re.sub(r'_grayscale_([^.]*)\.\w+$', r'_semantic_\1.png', name) for name in images
        ]
    if topic.type != IMAGE:
        fields.append([prefix.tobytes().hex() for prefix in batch.columns['data',]])
    state = [absent] * len(CAMERA_STATE_COLUMNS)
    return [batch.frame, np.ones(len(batch), bool), *state, images, labels, *timing, *fields]


def csv_rows(columns: Sequence[Any], rows: np.ndarray) -> str:
    """Return the `rows`, which ascend, as CSV lines. Constant cells are formatted only once."""
    cells = []
    varying: list[Any] = []
    for column in columns:
        if isinstance(column, np.ndarray):
            cell, values = _number_cells(column, rows)
        elif len(rows) == len(column):
            cell, values = _other_cells(column)
        else:
            cell, values = _other_cells([column[row] for row in rows.tolist()])
        cells.append(cell)
        varying += values
    template = ','.join(cells)
    if not varying:
        return '\n'.join([template % ()] * len(rows))
    return '\n'.join(map(template.__mod__, zip(*_printable(varying), strict=True)))


def _printable(columns: list[Any]) -> list[list[Any]]:
    """Return each column as a list for ``%s``. The floats of all are made text together."""
    lists = list(columns)
    floats = {}
    for number, column in enumerate(columns):
        if isinstance(column, np.ndarray) and column.dtype.kind == 'f':
            floats[number] = column
        elif isinstance(column, np.ndarray):
            lists[number] = column.tolist()
    if floats:
        values = np.concatenate(list(floats.values()), dtype=np.float64)
        items = float_texts(values) if len(values) >= MIN_FLOATS else values.tolist()
        count = len(columns[0])
        for position, number in enumerate(floats):
            lists[number] = items[position * count : (position + 1) * count]
    return lists


def _number_cells(column: np.ndarray, rows: np.ndarray) -> tuple[str, list[Any]]:
    if column.ndim == 2 and column.shape[1] > MAX_CELL_NUMBERS:
        return '', []
    if len(rows) < len(column):
        column = column[rows]
    data = column.tobytes()
    first = data[: len(data) // len(rows)]
    if data == first * len(rows):
        if column.ndim == 1:
            return repr(column[0].item()), []
        return _sequence_cell(first, column.dtype), []
    if column.ndim == 1:
        return '%s', [column]
    if column.dtype == bool or not np.isfinite(column).all():  # JSON spells these otherwise.
        return '%s', [list(map(_cell, column))]
    return f'"[{",".join(["%s"] * column.shape[1])}]"', list(column.T)


@functools.lru_cache(maxsize=256)
def _sequence_cell(data: bytes, dtype: np.dtype) -> str:
    """Return the cell of numbers that, like a covariance, will most likely come again."""
    return _cell(np.frombuffer(data, dtype))


def _other_cells(items: list[Any]) -> tuple[str, list[list[Any]]]:
    if not isinstance(items[0], np.ndarray) and items.count(items[0]) == len(items):
        return _cell(items[0]).replace('%', '%%'), []
    return '%s', [list(map(_cell, items))]


def _cell(item: Any) -> str:
    if item is None or (isinstance(item, np.ndarray) and len(item) > MAX_CELL_NUMBERS):
        return ''
    return quote(escape_formula(item) if isinstance(item, str) else to_json(item))


def cells_of(column: Any) -> Iterator[Any]:
    """Yield the cells of a column as plain values, which share no memory with the block."""
    if isinstance(column, np.ndarray):
        return iter(column.tolist() if column.ndim == 1 else column.copy())
    if column and isinstance(column[0], tuple):
        return map(list, column)
    return map(np.array, column) if column and isinstance(column[0], np.ndarray) else iter(column)
