"""The runs in a folder, and which of them meet a condition."""

from __future__ import annotations

import contextlib
import difflib
import functools
import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from skelarm_recording.analysis.listing.logged_errors import logged_errors
from skelarm_recording.analysis.listing.row import MetricCells, RunRow
from skelarm_recording.analysis.sweeps.expansion import expanded
from skelarm_recording.analysis.sweeps.metrics import Measured, Metrics, measure, require_one_value
from skelarm_recording.analysis.sweeps.table import metric_column
from skelarm_recording.errors import ParameterError, RecordingError, RecordingWarning
from skelarm_recording.files import existing
from skelarm_recording.formats.lac.summary import read_summary
from skelarm_recording.formats.lerobot.layout import episode_number, open_dataset
from skelarm_recording.formats.naming import ENDINGS, UNFINISHED, outputs_of, split_ending
from skelarm_recording.reading.finding import find_recordings, format_of
from skelarm_recording.reading.opening import open_recording
from skelarm_recording.recording.events import timed_marks
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import Recording
from skelarm_recording.series.conditions import Condition
from skelarm_recording.series.evaluation import Evaluator
from skelarm_recording.series.queries import (
    Query,
    reads_messages,
    run_condition,
)

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = (
    *('path', 'start', 'duration', 'size', 'task', 'labels', 'marks', 'health', 'problems'),
    *('host', 'causes'),
)
#: A clock that reads less than this, the year 2001, does not count from 1970.
_LEAST_WALL_NS = 10**18
_MAX_ERROR_CHARS = 200

#: Calls a function on each path, anywhere, and yields each path with its result or its error.
RunEach = Callable[[Callable[[Path], Any], list[Path]], Iterable[tuple[Path, Any]]]


class _Described(NamedTuple):
    """A run's labels, and its row if it meets the condition."""

    labels: Iterable[str]
    row: RunRow | None


def list_recordings(
    folder: str | os.PathLike[str],
    where: str | None = None,
    metrics: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """List the runs in a folder, at any depth, in the order of their names.

    Parameters
    ----------
    folder
        Of the files of one run, only the fullest is listed.
    where
        A condition, such as ``max(abs(tau.elbow)) > 10 and labels.success``.
    metrics
        Expressions of a whole run by name, such as ``{'error': 'rms(tracking.elbow)'}``.

    Returns
    -------
    DataFrame
        ``path``; ``start`` in ISO 8601, or empty; ``duration`` in seconds; ``size`` in bytes, of
        all its files; ``task``; ``labels``, a dict; ``marks``, a list of dicts of ``time`` and
        ``text``; ``health``, a few words; ``problems``, a list of sentences, one of which
        counts any errors that were logged; ``host``; and ``causes``, why a black box saved it, as
        dicts of ``kind``, ``source`` and ``text``. With `metrics`, a column for each, which is NaN
        where a run has no value; ``missing``, a dict of the causes of that; and ``notes``, a list
        of what the values leave out.

    Raises
    ------
    MissingFileError, ParameterError
        If there is no such folder; if an expression is wrong; if the condition names what no run
        has.

    Warns
    -----
    RecordingWarning
        Of each run that is left out because the condition could not be tested on it.
    """
    import pandas as pd

    parsed = {name: run_condition(text) for name, text in (metrics or {}).items()}
    rows = describe_runs(runs_in([folder]), where, parsed)
    table = pd.DataFrame(rows, columns=COLUMNS)
    for name in parsed:
        values = [row['metrics'][name] for row in rows]
        column = metric_column(name, [*COLUMNS, 'missing', 'notes'])
        table[column] = [math.nan if value is None else value for value in values]
    if parsed:
        table['missing'] = [row['missing'] for row in rows]
        table['notes'] = [row['notes'] for row in rows]
    return table


def runs_in(folders: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Return the runs in some folders. An empty folder has none."""
    paths = [Path(folder).expanduser() for folder in folders]
    paths = [p if p.exists() or episode_number(p) is not None else existing(p) for p in paths]
    found = find_recordings(paths)
    return [p for p in found if p not in paths or not p.is_dir() or _is_one_run(p)]


def _is_one_run(folder: Path) -> bool:
    return format_of(folder) != 'parts'


def _in_turn(function: Callable[[Path], Any], paths: list[Path]) -> Iterator[tuple[Path, Any]]:
    for path in paths:
        try:
            yield path, function(path)
        except (RecordingError, OSError) as error:
            yield path, error


def describe_runs(
    paths: Iterable[Path],
    where: str | None = None,
    metrics: Metrics | None = None,
    run_each: RunEach = _in_turn,
) -> list[RunRow]:
    """Return the row of each run that meets a condition. An unreadable one says so.

    With `metrics`, a row has ``metrics``, ``missing`` and ``notes``, as `Measured` has them.

    Parameters
    ----------
    where
        The condition, as for ``ls --where``.
    run_each
        Applies a function to each path, perhaps in other processes.
    """
    metrics = metrics or {}
    require_one_value(metrics)
    condition = None if where is None else expanded(where, metrics, {})
    expressions = [*metrics.values(), *([condition] if condition else [])]
    needs_data = any(map(reads_messages, expressions))
    describe = functools.partial(_describe, condition, metrics, needs_data)
    rows: list[RunRow] = []
    untested = list[tuple[Path, Exception]]()
    labels = set[str]()
    tested = 0
    for path, result in run_each(describe, list(paths)):
        if isinstance(result, _Described):
            tested += 1
            labels.update(result.labels)
            if result.row is not None:
                # A cluster's worker knows it by its absolute path.
                rows.append({**result.row, 'path': str(path)})
        elif condition:
            untested.append((path, result))
        else:
            measured = Measured.failed(metrics, str(result))
            rows.append({**_unreadable_row(path, result), **_metric_cells(measured)})
    if untested and not tested:
        raise ParameterError(f'{untested[0][0]}: {untested[0][1]}')
    for name in condition.names if condition and tested else ():
        if name[0] == 'labels' and (key := '.'.join(map(str, name[1:]))) not in labels:
            near = difflib.get_close_matches(key, labels, 3, 0.5)
            hint = f'; did you mean {" or ".join(near)}?' if near else ''
            raise ParameterError(f'no run has the label {key}{hint}')
    for path, cause in untested:
        warnings.warn(f'{path} is left out: {cause}', RecordingWarning, stacklevel=3)
    return rows


def _describe(
    condition: Condition | None, metrics: Metrics, needs_data: bool, path: Path
) -> _Described:
    with _quietly_opened(path, needs_data) as recording:
        labels = list(recording.metadata.labels)
        if condition is not None and not Query(condition, recording).holds_anywhere():
            return _Described(labels, None)
        # First, so that the row has any damage that reading the messages brings to light.
        measured = measure(Evaluator(recording), metrics)
        return _Described(labels, {**_row(path, recording), **_metric_cells(measured)})


def _metric_cells(measured: Measured) -> MetricCells:
    if not measured.values:
        return {}
    return {'metrics': measured.values, 'missing': measured.missing, 'notes': measured.notes}


@contextlib.contextmanager
def _quietly_opened(path: Path, needs_data: bool) -> Iterator[Recording]:
    with warnings.catch_warnings():
        warnings.simplefilter('ignore', RecordingWarning)  # They are among the row's problems.
        summary = None if needs_data else read_summary(path)
        with open_recording(path) if summary is None else summary as recording:
            yield recording


def _row(path: Path, recording: Recording) -> RunRow:
    metadata = recording.metadata
    duration = recording.duration()
    errors = logged_errors(recording)
    problems = [*recording.warnings, *metadata.health.get('problems', ())]
    if errors:
        first = errors[0]
        problems.append(
            f'{_counted(len(errors), "error")} logged, the first at {first.time:.2f} s: '
            f'{first.node}: {first.text[:_MAX_ERROR_CHARS]}'
        )
    if not metadata.complete:
        health = 'incomplete'
        if not recording.warnings:
            problems.append(f'it is incomplete: {metadata.ended_because}')
    elif problems:
        health = _counted(len(problems), 'problem')
    else:  # Only `check` reads the data, so this is what the recorder saw.
        health = 'none noted' if metadata.health and metadata.recording_id else 'not checked'
    if errors:
        health += f' ({_counted(len(errors), "error")} logged)'
    return {
        'path': str(path),
        'start': _start(metadata),
        'duration': duration,
        'size': _size(path),
        'task': metadata.task,
        'labels': metadata.labels,
        'marks': timed_marks(metadata),
        'health': health,
        'problems': problems,
        'host': str(metadata.system.get('host', '')),
        'causes': metadata.causes,
    }


def _counted(count: int, noun: str) -> str:
    return f'{count} {noun}' if count == 1 else f'{count} {noun}s'


def _unreadable_row(path: Path, error: Exception) -> RunRow:
    return {
        'path': str(path),
        'start': '',
        'duration': math.nan,
        'size': _size(path),
        'task': '',
        'labels': {},
        'marks': [],
        'health': 'run recover' if path.name.endswith(UNFINISHED) else 'unreadable',
        'problems': [str(error)],
        'host': '',
        'causes': [],
    }


def _start(metadata: Metadata) -> str:
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if metadata.clock != 'simulated' and metadata.start_ns >= _LEAST_WALL_NS:
            start = datetime.fromtimestamp(metadata.start_ns / 1e9)
        else:
            start = datetime.fromisoformat(metadata.created_at)
        return start.astimezone().isoformat(timespec='seconds')
    return ''


def _size(path: Path) -> int:
    if (episode := episode_number(path)) is not None:
        with contextlib.suppress(RecordingError, OSError, KeyError):
            return open_dataset(path.parent).share_bytes(episode)
    prefix, ending = split_ending(path)
    files = path.rglob('*') if path.is_dir() else [path]
    size = 0
    for file in outputs_of(prefix, ENDINGS).values() if ending in ENDINGS.values() else files:
        with contextlib.suppress(OSError):
            size += file.stat().st_size
    return size
