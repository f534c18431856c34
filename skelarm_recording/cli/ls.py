"""``ls``: list the runs in a folder."""

from __future__ import annotations

import argparse
import json
import math
from typing import Any

from skelarm_recording.analysis.listing import describe_runs, runs_in
from skelarm_recording.analysis.summary import json_safe
from skelarm_recording.cli.printing import print_lines
from skelarm_recording.model.causes import causes_text
from skelarm_recording.model.labels import labels_text

#: These are shown only where some run has a value.
_OPTIONAL_COLUMNS = ('HOST', 'CAUSE')
_MAX_CELL_CHARS = 48
_MAX_CAUSE_CHARS = 80


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the folders, ``--where`` and ``--json``."""
    parser.add_argument('folders', nargs='*', default=['.'], metavar='FOLDER', help='default: .')
    parser.add_argument('--where', metavar='CONDITION', help='only the runs that meet this')
    parser.add_argument('--json', action='store_true', help='print all of each row as JSON')


def run(arguments: argparse.Namespace) -> int:
    """Print a row for each run."""
    paths = runs_in(arguments.folders)
    rows = describe_runs(paths, arguments.where)
    if arguments.json:
        print(json.dumps(json_safe(rows), indent=2))
        return 0
    table = _table(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        print_lines(['  '.join(map(str.ljust, cells, widths)).rstrip()])
    chosen = f'{len(rows)} of ' if arguments.where else ''
    print(f'{chosen}{len(paths)} run{"" if len(paths) == 1 else "s"}')
    return 0


def _table(rows: list[dict[str, Any]]) -> list[list[str]]:
    """Return the header and the cells of each row."""
    if not rows:
        return []
    cells = [_cells(row) for row in rows]
    header = [
        name
        for name in cells[0]
        if name not in _OPTIONAL_COLUMNS or any(own[name] for own in cells)
    ]
    return [header, *([own[name] for name in header] for own in cells)]


def _cells(row: dict[str, Any]) -> dict[str, str]:
    duration = '' if math.isnan(row['duration']) else f'{row["duration"]:.1f} s'
    marks = [mark['text'] for mark in row['marks']]
    return {
        'RUN': row['path'],
        'HOST': _shortened(row['host']),
        'START': row['start'][:19].replace('T', ' '),
        'DURATION': duration,
        'SIZE': f'{row["size"] / 1e6:.1f} MB',
        'CAUSE': _shortened(causes_text(row['causes']), _MAX_CAUSE_CHARS),
        'PROBLEMS': row['health'],
        'TASK': _shortened(row['task']),
        'LABELS': _shortened(labels_text(row['labels'])),
        'MARKS': _shortened(f'{len(marks)}: {", ".join(dict.fromkeys(marks))}' if marks else ''),
    }


def _shortened(text: str, max_chars: int = _MAX_CELL_CHARS) -> str:
    return text if len(text) <= max_chars else text[: max_chars - 3] + '...'
