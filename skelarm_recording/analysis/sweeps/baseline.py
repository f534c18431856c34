"""The metrics of a folder of good runs, which a gate compares other runs with."""

from __future__ import annotations

import statistics
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from skelarm_recording.analysis.listing.row import RunRow
from skelarm_recording.analysis.listing.runs import RunEach, describe_runs
from skelarm_recording.analysis.sweeps.metrics import (
    Metrics,
    MetricValue,
    measure,
    missing_notes,
    parse_settings,
    runs_text,
    value_text,
)
from skelarm_recording.analysis.sweeps.table import varied_labels
from skelarm_recording.errors import MetricError, ParameterError, RecordingWarning
from skelarm_recording.recording.labels import Label
from skelarm_recording.series.conditions import name_text
from skelarm_recording.series.evaluation import Evaluator

#: What a run has for each of the settings by which runs are matched; None where it has nothing.
Case = tuple[MetricValue | None, ...]


class GoodRun(NamedTuple):
    """One run of a baseline."""

    case: Case
    metrics: Mapping[str, MetricValue | None]


class Reference(NamedTuple):
    """The value of ``baseline.NAME``, and a phrase on where it comes from."""

    value: float
    origin: str


@dataclass(frozen=True)
class Baseline:
    """Good runs, and `by`, the expressions whose values make up a run's case."""

    by: Metrics
    runs: Sequence[GoodRun]

    def case_of(self, evaluator: Evaluator) -> Case:
        """Return the case of the run that is being checked."""
        return tuple(measure(evaluator, self.by).values.values())

    def reference(self, name: str, case: Case) -> Reference:
        """Return the median of a metric over the good runs of one case.

        Raises
        ------
        MetricError
            If no good run is of that case, or none of those has a number for the metric.
        """
        settings = ' and '.join(map(_setting_text, self.by, case))
        alike = [run for run in self.runs if run.case == case]
        if not alike:
            raise MetricError(f'no good run has {settings}; --by chooses what must be equal')
        having = f' with {settings}' if settings else ''
        values = [run.metrics[name] for run in alike]
        numbers = [float(value) for value in values if isinstance(value, float | bool)]
        if not numbers:
            raise MetricError(f'no good run{having} has a number for {name}')
        if len(numbers) == 1:
            return Reference(numbers[0], f'of the good run{having}')
        origin = f'the median of {len(numbers)} good runs{having}'
        return Reference(statistics.median(numbers), origin)


def read_baseline(
    paths: list[Path], metrics: Metrics, by: Sequence[str] | None, run_each: RunEach
) -> Baseline:
    """Measure good runs. If `by` is None, their case is the labels in which they differ.

    Parameters
    ----------
    by
        The labels or expressions whose values make a case.
    run_each
        Applies a function to each path, perhaps in other processes.

    Raises
    ------
    ParameterError
        If none of them is whole, or none has one of `by`.

    Warns
    -----
    RecordingWarning
        Of the runs that are not whole or lack a metric, which do not count; and of those
        with other problems, which do.
    """
    settings = parse_settings(by or ())
    rows = describe_runs(paths, None, {**metrics, **settings}, run_each)
    broken = [row['path'] for row in rows if not _is_whole(row)]
    rows = [row for row in rows if _is_whole(row)]
    if not rows:
        raise ParameterError(f'the good runs are incomplete or unreadable: {runs_text(broken)}')
    notes = missing_notes(
        {row['path']: {k: v for k, v in row['missing'].items() if k in metrics} for row in rows}
    )
    if broken:
        notes.append(f'left out as incomplete or unreadable: {runs_text(broken)}')
    if doubtful := [row['path'] for row in rows if row['problems']]:
        notes.append(f'used in spite of problems, which info names: {runs_text(doubtful)}')
    for note in notes:
        warnings.warn(f'among the good runs, {note}', RecordingWarning, stacklevel=2)
    if by is None:
        keys = varied_labels(rows)
        settings = parse_settings(name_text(('labels', key)) for key in keys)
        cases = [tuple(_as_metric(row['labels'].get(key)) for key in keys) for row in rows]
    else:
        for name in settings:
            if all(name in row['missing'] for row in rows):
                raise ParameterError(f'--by {name}, of the good runs: {rows[0]["missing"][name]}')
        cases = [tuple(row['metrics'][name] for name in settings) for row in rows]
    runs = [GoodRun(case, row['metrics']) for case, row in zip(cases, rows, strict=True)]
    return Baseline(settings, runs)


def _is_whole(row: RunRow) -> bool:
    """Return whether a run could be read, and was recorded to its end."""
    return not row['health'].startswith(('incomplete', 'unreadable', 'run recover'))


def _as_metric(label: Label | None) -> MetricValue | None:
    """Round a huge whole number, such as a seed, as an expression does."""
    return float(label) if type(label) is int else label


def _setting_text(expression: str, value: MetricValue | None) -> str:
    return f'no {expression}' if value is None else f'{expression}={value_text(value)}'
