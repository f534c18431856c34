"""``ls``: list the runs in a folder."""

from __future__ import annotations

import argparse
import functools
import json
import math
import sys

from skelarm_recording.analysis.listing.row import RunRow
from skelarm_recording.analysis.listing.runs import describe_runs, runs_in
from skelarm_recording.analysis.listing.summary import json_safe
from skelarm_recording.analysis.sweeps.metrics import (
    grouped_notes,
    missing_notes,
    parse_metrics,
    value_text,
)
from skelarm_recording.analysis.sweeps.table import varied_labels, write_csv
from skelarm_recording.cli.metric_flags import add_metric_flag
from skelarm_recording.cli.parallel import add_job_flags, run_jobs_with_progress
from skelarm_recording.cli.printing import print_lines
from skelarm_recording.recording.causes import causes_text
from skelarm_recording.recording.labels import custom_data_of, labels_text

#: These are shown only where some run has a value.
_OPTIONAL_COLUMNS = ('HOST', 'CAUSE')
_MAX_CELL_CHARS = 48
_MAX_CAUSE_CHARS = 80


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the folders, which runs and columns to list, and in what form."""
    parser.add_argument('folders', nargs='*', default=['.'], metavar='FOLDER', help='default: .')
    parser.add_argument('--where', metavar='CONDITION', help='only the runs that meet this')
    add_metric_flag(parser, "add a column, such as 'peak=max(abs(tau))'")
    form = parser.add_mutually_exclusive_group()
    form.add_argument('--json', action='store_true', help='print all of each row as JSON')
    form.add_argument('--csv', action='store_true', help='print CSV, with a column for each label')
    add_job_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    """Print a row for each run."""
    metrics = parse_metrics(arguments.metrics)
    paths = runs_in(arguments.folders)
    run_each = functools.partial(run_jobs_with_progress, arguments, 'reading')
    rows = describe_runs(paths, arguments.where, metrics, run_each)
    if arguments.json:
        print(json.dumps(json_safe(rows), indent=2))
        return 0
    if arguments.csv:
        write_csv(rows, list(metrics), sys.stdout)
        return 0
    chosen = f'{len(rows)} of ' if arguments.where else ''
    count = f'{chosen}{len(paths)} run{"" if len(paths) == 1 else "s"}'
    if metrics and rows:
        _print_metrics(rows, count)
    else:
        _print_table(_table(rows))
        print(count)
    return 0


def _print_metrics(rows: list[RunRow], count: str) -> None:
    """Print the metrics beside the labels that tell the runs apart, and why any is missing."""
    varied = varied_labels(rows)
    table = [['RUN', 'DURATION', 'PROBLEMS', *varied, *rows[0]['metrics']]]
    for row in rows:
        cells = _cells(row)
        labels = custom_data_of(row['labels'])
        table.append(
            [
                *(cells[name] for name in ('RUN', 'DURATION', 'PROBLEMS')),
                *(_shortened(labels.get(key, '')) for key in varied),
                *(_shortened(value_text(value)) for value in row['metrics'].values()),
            ]
        )
    _print_table(table)
    shared = {key: value for key, value in rows[0]['labels'].items() if key not in varied}
    print_lines([f'{count}, with {labels_text(shared)}' if shared else count])
    print_lines(missing_notes({row['path']: row['missing'] for row in rows}))
    notes = grouped_notes({row['path']: row['notes'] for row in rows})
    print_lines(f'note: {note}' for note in notes)


def _print_table(table: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    print_lines('  '.join(map(str.ljust, cells, widths)).rstrip() for cells in table)


def _table(rows: list[RunRow]) -> list[list[str]]:
    """Return the header and the cells of each row."""
    if not rows:
        return []
    cells = [_cells(row) for row in rows]
    header = [
        name
        for name in cells[0]
        if name not in _OPTIONAL_COLUMNS or any(line[name] for line in cells)
    ]
    return [header, *([line[name] for name in header] for line in cells)]


def _cells(row: RunRow) -> dict[str, str]:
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
