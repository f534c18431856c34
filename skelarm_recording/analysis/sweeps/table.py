"""The rows of a listing as flat columns, with one for each label and each metric."""

from __future__ import annotations

import csv
import math
from collections.abc import Iterable, Sequence
from typing import Final, TextIO

from skelarm_recording.analysis.listing.row import RunRow
from skelarm_recording.formats.formulas import escape_formula

_CSV_COLUMNS: Final = ('path', 'host', 'start', 'duration', 'size', 'health', 'task')


def label_keys(rows: Iterable[RunRow]) -> list[str]:
    """Return the key of each label that some run has."""
    return list(dict.fromkeys(key for row in rows for key in row['labels']))


def varied_labels(rows: Sequence[RunRow]) -> list[str]:
    """Return the keys of the labels that are not the same in all runs."""
    return [key for key in label_keys(rows) if len({row['labels'].get(key) for row in rows}) > 1]


def metric_column(name: str, taken: Iterable[str]) -> str:
    """Return the name of a metric's column: its own, unless another column has that."""
    return f'metrics.{name}' if name in taken else name


def write_csv(rows: Sequence[RunRow], metrics: Sequence[str], file: TextIO) -> None:
    """Write a line for each run. A missing metric is an empty cell, with its cause at the end."""
    keys = label_keys(rows)
    header = [*_CSV_COLUMNS, *(f'labels.{key}' for key in keys)]
    if metrics:
        taken = [*header, 'missing', 'notes']
        header += [*(metric_column(name, taken) for name in metrics), 'missing', 'notes']
    writer = csv.writer(file, lineterminator='\n')
    writer.writerow(map(_csv_cell, header))
    for row in rows:
        values: list[object] = [row[column] for column in _CSV_COLUMNS]
        values += [row['labels'].get(key) for key in keys]
        if metrics:
            values += [row['metrics'][name] for name in metrics]
            values.append('; '.join(f'{name}: {why}' for name, why in row['missing'].items()))
            values.append('; '.join(row['notes']))
        writer.writerow(map(_csv_cell, values))


def _csv_cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ''
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        # A file's name need not be valid UTF-8.
        return escape_formula(value.encode(errors='backslashreplace').decode())
    return str(value)
