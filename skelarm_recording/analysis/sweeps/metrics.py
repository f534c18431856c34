"""Named expressions, and what they come to on one run."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from skelarm_recording.errors import MetricError, ParameterError, RecordingError
from skelarm_recording.series.conditions import Condition
from skelarm_recording.series.evaluation import Evaluator
from skelarm_recording.series.queries import is_of_whole_run, run_condition

#: Expressions by their names.
Metrics = Mapping[str, Condition]
MetricValue = float | bool | str

_MAX_RUNS_NAMED = 3
_MAX_SENTENCES = 20


@dataclass
class Measured:
    """The metrics of one run. One that has no value is None, and `missing` has its cause.

    The `notes` say what a value leaves out, such as poses that have no partner.
    """

    values: dict[str, MetricValue | None] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def failed(cls, metrics: Metrics, cause: str) -> Measured:
        """Return those of a run that cannot be read."""
        return cls(dict.fromkeys(metrics), dict.fromkeys(metrics, cause))


def parse_metrics(items: Iterable[str]) -> dict[str, Condition]:
    """Read ``NAME=EXPRESSION`` items. An expression alone is its own name.

    Raises
    ------
    ParameterError
        If an expression is wrong, or a name is given twice.
    """
    metrics = {}
    for item in items:
        name, condition = _named_expression(item)
        if name in metrics:
            raise ParameterError(f'two metrics are named {name}')
        metrics[name] = condition
    return metrics


def _named_expression(item: str) -> tuple[str, Condition]:
    name, equals, expression = (part.strip() for part in item.partition('='))
    # The first '=' may be that of a comparison, or of an argument such as align=true.
    is_comparison = name.endswith(('<', '>', '!')) or expression.startswith('=')
    is_argument = name.count('(') > name.count(')')
    if not equals or is_comparison or is_argument:
        return item.strip(), parse_unquoted(item)
    if not (name and expression and name.isprintable()):
        raise ParameterError(f'a metric is NAME=EXPRESSION, not {item!r}')
    return name, parse_unquoted(expression)


def parse_unquoted(text: str) -> Condition:
    """Parse an expression, but not one that is still in the quotes which a shell would take."""
    condition = run_condition(text)
    if isinstance(condition.tree, ast.Constant) and isinstance(condition.tree.value, str):
        raise condition.error('it is only text, and the same for every run; take off its quotes')
    return condition


def parse_settings(expressions: Iterable[str]) -> dict[str, Condition]:
    """Read the expressions of ``--by``. ParameterError if one is wrong, or is a series."""
    settings = {text.strip(): parse_unquoted(text) for text in expressions}
    for text, condition in settings.items():
        if not is_of_whole_run(condition):
            raise ParameterError(
                f'--by {text} is not one value of a whole run; a label is written labels.{text}'
            )
    return settings


def require_one_value(metrics: Metrics) -> None:
    """Raise ParameterError if a metric is a series."""
    for name, condition in metrics.items():
        if not is_of_whole_run(condition):
            raise ParameterError(
                f'the metric {name} must be one value of a whole run: write max({condition.text})'
                ', or rms, mean, last or the like'
            )


def measure(evaluator: Evaluator, metrics: Metrics) -> Measured:
    """Return each metric of a run, or why it has none."""
    measured = Measured()
    for name, condition in metrics.items():
        try:
            measured.values[name] = evaluator.metric(condition)
        except (RecordingError, OSError) as error:
            measured.values[name] = None
            measured.missing[name] = cause_of(error)
        else:
            measured.notes += [f'{name}: {note}' for note in evaluator.notes]
    return measured


def cause_of(error: Exception) -> str:
    """Return why a value is missing, without the expression where the error tells them apart."""
    return error.cause if isinstance(error, MetricError) else str(error)


def value_text(value: MetricValue | None, digits: int = 6) -> str:
    """Spell a value for people. Whole numbers are not rounded, as they may be counts or seeds."""
    if value is None:
        return 'missing'
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return value
    if abs(value) < 1e15 and (value == round(value) or abs(value) >= 10**digits):
        return str(round(value))
    return f'{value:.{digits}g}'


def missing_notes(missing_by_run: Mapping[str, Mapping[str, str]]) -> list[str]:
    """Return a sentence for each cause, with the metrics and the runs that lack them for it."""
    runs_by_cause: dict[tuple[str, str], list[str]] = {}
    for run, missing in missing_by_run.items():
        for name, cause in missing.items():
            runs_by_cause.setdefault((name, cause.removeprefix(f'{run}: ')), []).append(run)
    names_by_lack: dict[tuple[str, str], list[str]] = {}
    for (name, cause), runs in runs_by_cause.items():
        names_by_lack.setdefault((runs_text(runs), cause), []).append(name)
    return _first_few(
        [
            f'{", ".join(names)} {"is" if len(names) == 1 else "are"} missing in {runs}: {cause}'
            for (runs, cause), names in names_by_lack.items()
        ]
    )


def grouped_notes(notes_by_run: Mapping[str, Iterable[str]]) -> list[str]:
    """Return each note once, with the runs that have it."""
    runs_by_note: dict[str, list[str]] = {}
    for run, notes in notes_by_run.items():
        for note in notes:
            runs_by_note.setdefault(note, []).append(run)
    return _first_few([f'in {runs_text(runs)}, {note}' for note, runs in runs_by_note.items()])


def _first_few(sentences: list[str]) -> list[str]:
    if len(sentences) <= _MAX_SENTENCES:
        return sentences
    rest = f'and {len(sentences) - _MAX_SENTENCES} more of this kind; ls --json has them all'
    return [*sentences[:_MAX_SENTENCES], rest]


def runs_text(runs: list[str]) -> str:
    """Name the first few of some runs, and count the rest."""
    named = ', '.join(runs[:_MAX_RUNS_NAMED])
    if len(runs) > _MAX_RUNS_NAMED:
        return f'{named} and {len(runs) - _MAX_RUNS_NAMED} more'
    return named
