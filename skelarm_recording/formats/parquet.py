"""Write a recording's frames, or one of its tables, as Parquet."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.extras import require
from skelarm_recording.formats.flat_table import column_names, row_blocks, streams_left_out
from skelarm_recording.formats.stored_metadata import metadata_to_dict
from skelarm_recording.messages.values import to_json
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Table

#: The key of the schema's metadata under which JSON describes the recording and its channels.
METADATA_KEY = 'skelarm_recording'
_GROUP_ROWS = 4096


def write_parquet(recording: Recording, path: Path) -> list[str]:
    """Write a row per frame, and return notes on what was left out."""
    arrow, parquet = _libraries()
    about = {'metadata': metadata_to_dict(recording.metadata), 'channels': recording.channel_meta}
    schema = arrow.schema(
        [(name, arrow.float64()) for name in column_names(recording)],
        {METADATA_KEY: json.dumps(about, default=str)},  # TOML has dates, which JSON lacks.
    )
    # Measurements seldom repeat, so a dictionary would only cost time.
    with parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for rows in row_blocks(recording):
            writer.write_table(arrow.table(list(np.ascontiguousarray(rows.T)), schema=schema))
    return streams_left_out(recording)


def write_parquet_table(table: Table, path: Path) -> None:
    """Write a row per message. Lists of numbers stay lists; other nested cells become JSON."""
    arrow, parquet = _libraries()
    # The type of a column has to be known before its first row is written.
    kinds: list[set[Any]] = [set() for _ in table.columns]
    for row in table.rows():
        for seen, cell in zip(kinds, row, strict=True):
            seen.add(_kind(cell))
    types, casts = zip(*(_column_type(arrow, seen - {None}) for seen in kinds), strict=True)
    schema = arrow.schema(list(zip(table.columns, types, strict=True)))
    rows = table.rows()
    with parquet.ParquetWriter(path, schema) as writer:
        while group := list(itertools.islice(rows, _GROUP_ROWS)):
            columns = [
                arrow.array([None if cell is None else cast(cell) for cell in cells], kind)
                for cells, kind, cast in zip(zip(*group, strict=True), types, casts, strict=True)
            ]
            writer.write_table(arrow.table(columns, schema=schema))


def _libraries() -> tuple[Any, Any]:
    purpose = 'Writing Parquet'
    return require('pyarrow', 'parquet', purpose), require('pyarrow.parquet', 'parquet', purpose)


def _kind(cell: Any) -> Any:
    if isinstance(cell, np.ndarray) and cell.ndim == 1:
        return cell.dtype.name
    if type(cell) is int and cell >= 2**63:
        return np.uint64
    return None if cell is None else type(cell)


def _column_type(arrow: Any, kinds: set[Any]) -> tuple[Any, Callable[[Any], Any]]:
    if kinds == {bool}:
        return arrow.bool_(), bool
    if kinds and kinds <= {int, np.uint64}:
        return arrow.uint64() if np.uint64 in kinds else arrow.int64(), int
    if kinds <= {int, float}:
        return arrow.float64(), float
    if len(kinds) == 1 and isinstance(dtype := next(iter(kinds)), str):
        return arrow.list_(arrow.from_numpy_dtype(np.dtype(dtype))), np.asarray
    return arrow.string(), lambda cell: cell if isinstance(cell, str) else to_json(cell)
