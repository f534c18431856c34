"""What ``plot`` does with a folder of runs, or with ``--metric``."""

from __future__ import annotations

import argparse
import collections
import functools
import warnings
from pathlib import Path

from skelarm_recording.analysis.listing.runs import describe_runs, runs_in
from skelarm_recording.analysis.plotting.figure_style import require_matplotlib
from skelarm_recording.analysis.sweeps.curves import Curves, DrawnWindow, read_curves
from skelarm_recording.analysis.sweeps.figure import DrawnRun, draw_runs
from skelarm_recording.analysis.sweeps.metrics import (
    grouped_notes,
    missing_notes,
    parse_metrics,
    parse_settings,
    runs_text,
)
from skelarm_recording.cli.parallel import run_jobs_with_progress
from skelarm_recording.errors import FormatError, ParameterError, RecordingWarning
from skelarm_recording.files import atomic_output
from skelarm_recording.reading.finding import parts_of
from skelarm_recording.reading.opening import open_recording
from skelarm_recording.series.queries import is_of_whole_run

_FLAGS_OF_ONE_RUN = ('tf', 'compare', 'feet', 'robot_file', 'command_topic')


def is_of_many_runs(arguments: argparse.Namespace) -> bool:
    """Return whether the flags ask for metrics, or the path is a folder of several runs."""
    if arguments.metrics or arguments.by or arguments.where is not None:
        return True
    folder = Path(arguments.file).expanduser()
    if not folder.is_dir() or len(runs_in([folder])) < 2:
        return False
    try:
        with warnings.catch_warnings():
            warnings.simplefilter('ignore', RecordingWarning)
            open_recording(folder).close()
    except FormatError:
        return True
    return False  # They are the parts of one recording.


def plot_runs(arguments: argparse.Namespace, span: DrawnWindow) -> list[str]:
    """Draw the figure, and return notes on what it lacks."""
    _check_flags(arguments, span)
    by = parse_settings(arguments.by)
    named = parse_metrics(arguments.metrics)
    metrics = {
        name: expression for name, expression in named.items() if is_of_whole_run(expression)
    }
    series = {name: expression for name, expression in named.items() if name not in metrics}
    if span != DrawnWindow() and metrics:
        raise ParameterError(
            f'--start and --end choose what is drawn over time, and {next(iter(metrics))} is of '
            'the whole run'
        )
    require_matplotlib()
    with atomic_output(arguments.output, arguments.force) as output:
        run_each = functools.partial(run_jobs_with_progress, arguments, 'reading')
        paths = _runs_at(Path(arguments.file).expanduser())
        rows = describe_runs(paths, arguments.where, {**metrics, **by}, run_each)
        if not rows:
            cause = f'no run meets {arguments.where!r}' if paths else 'it holds no recording'
            raise ParameterError(f'{arguments.file}: {cause}')
        missing = {row['path']: dict(row.get('missing', {})) for row in rows}
        curves = {row['path']: Curves() for row in rows}
        if arguments.channels or series:
            read = functools.partial(read_curves, arguments.channels, series, span)
            for path, result in run_each(read, [Path(row['path']) for row in rows]):
                if isinstance(result, Exception):
                    lacking = dict.fromkeys([*arguments.channels, *series], str(result))
                    result = Curves(missing=lacking)
                curves[str(path)] = result
                missing[str(path)].update(result.missing)
        for name in dict.fromkeys([*by, *named, *arguments.channels]):
            _require_in_some_run(name, missing)
        runs = [
            DrawnRun(Path(row['path']), row.get('metrics', {}), curves[row['path']].curves)
            for row in rows
        ]
        notes = draw_runs(output, arguments.file, runs, metrics, list(by), span)
    if doubtful := [row['path'] for row in rows if row['problems'] and row['duration'] > 0]:
        notes.append(f'drawn in spite of problems, which info names: {runs_text(doubtful)}')
    left_out = {row['path']: row.get('notes', []) + curves[row['path']].notes for row in rows}
    return [*missing_notes(missing), *grouped_notes(left_out), *notes]


def _runs_at(path: Path) -> list[Path]:
    is_prefix = not path.exists() and parts_of(path)
    return [path] if is_prefix else runs_in([path])


def _check_flags(arguments: argparse.Namespace, span: DrawnWindow) -> None:
    for name in _FLAGS_OF_ONE_RUN:
        if getattr(arguments, name):
            raise ParameterError(
                f'--{name.replace("_", "-")} is for the channels of one recording, and does not '
                'go with a folder of runs, --metric, --by or --where'
            )
    if not (arguments.metrics or arguments.channels):
        raise ParameterError(
            f'{arguments.file}: say what to draw of each run, with --metric or --channels; '
            'or name one recording'
        )
    if not span.start < span.end:
        raise ParameterError(f'there is nothing from {span.start:g} s to {span.end:g} s')


def _require_in_some_run(name: str, missing: dict[str, dict[str, str]]) -> None:
    if all(name in of_run for of_run in missing.values()):
        causes = {path: of_run[name] for path, of_run in missing.items()}
        # A file that cannot be read says nothing of a mistake in the name.
        telling = [cause for path, cause in causes.items() if path not in cause]
        [(cause, _)] = collections.Counter(telling or causes.values()).most_common(1)
        raise ParameterError(f'no run has {name}: {cause}')
