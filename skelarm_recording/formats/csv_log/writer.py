"""Write a recording's frames, or one of its tables, as CSV that a spreadsheet can open."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.formats.flat_table import column_names, row_blocks, streams_left_out
from skelarm_recording.formats.formulas import escape_formula
from skelarm_recording.messages.values import to_json
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Table

_CELLS_AT_ONCE = 1 << 15


def write_csv_log(recording: Recording, path: Path) -> list[str]:
    """Write a row per frame, empty where there is no value; return notes on what was left out."""
    names = column_names(recording)
    step = max(1, _CELLS_AT_ONCE // len(names))
    with path.open('w', encoding='utf-8', newline='') as file:
        file.write(_line(names))
        for block in row_blocks(recording):
            for first in range(0, len(block), step):
                lines = [','.join(map(repr, row)) for row in block[first : first + step].tolist()]
                file.write('\n'.join(lines).replace('nan', '') + '\n')
    metadata = recording.metadata
    lost = {
        'units': any({'unit', 'units'} & {*meta} for meta in recording.channel_meta.values()),
        'the start time': metadata.start_ns,
        'the robot': metadata.urdf or metadata.skeleton,
        'the other metadata': metadata.extra or metadata.description or metadata.task,
    }
    notes = streams_left_out(recording)
    if absent := ', '.join(name for name, present in lost.items() if present):
        notes.append(f'left out: {absent}')
    return notes


def write_csv_table(table: Table, path: Path) -> None:
    """Write a row per message, with lists and nested messages as JSON."""
    with path.open('w', encoding='utf-8', newline='') as file:
        file.write(_line(table.columns))
        file.writelines(map(_line, table.rows()))


def _line(cells: Any) -> str:
    return ','.join(map(_cell, cells)) + '\n'


def _cell(value: Any) -> str:
    if value is None:
        return ''
    if isinstance(value, int | float | np.number):
        return str(value)
    text = escape_formula(value if isinstance(value, str) else to_json(value))
    # Spreadsheets in much of the world split at a semicolon, which would begin a new cell.
    if any(mark in text for mark in ',;"\t\r\n'):
        return '"' + text.replace('"', '""') + '"'
    return text
