"""Assertions on a run's metrics and messages, each with what it measured."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from skelarm_recording.analysis.checks.violations import assertion_violations
from skelarm_recording.analysis.sweeps.baseline import Baseline, Case, Reference
from skelarm_recording.analysis.sweeps.expansion import BASELINE, baseline_names, expanded
from skelarm_recording.analysis.sweeps.metrics import (
    Measured,
    Metrics,
    cause_of,
    measure,
    value_text,
)
from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.recording.labels import Label
from skelarm_recording.recording.recording import Recording
from skelarm_recording.series.evaluation import Evaluator


@dataclass
class Outcome:
    """How one assertion fared on one run.

    Attributes
    ----------
    subject, value, bound, time
        What was compared with what, where it came nearest to failing or failed by the most.
    missing
        Why it could not be tested, which fails it.
    baseline
        The value of each ``baseline.NAME`` in it, by that name.
    """

    assertion: str
    subject: str = ''
    value: float | None = None
    bound: float | None = None
    time: float | None = None
    missing: str | None = None
    baseline: dict[str, Reference] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    @classmethod
    def untested(cls, assertion: str, cause: str) -> Outcome:
        """Return that of an assertion which has nothing to look at."""
        fault = f'the condition {assertion!r} cannot be tested: {cause}'
        return cls(assertion, missing=cause, faults=[fault])

    def summary(self) -> str:
        """Return a sentence with the value."""
        if self.missing is not None:
            return self.faults[0]
        verdict = f'{self.assertion} {"fails" if self.faults else "holds"}'
        if self.value is None:
            return verdict
        when = '' if self.time is None else f'at {self.time:.3f} s, '
        return f'{verdict}: {when}{self.subject} is {value_text(self.value)}{self.origins()}'

    def origins(self) -> str:
        """Return what the good runs had, to end a sentence with."""
        return ''.join(
            f'; {BASELINE}.{name} is {value_text(reference.value)}, {reference.origin}'
            for name, reference in self.baseline.items()
        )

    def to_dict(self) -> dict[str, Any]:
        """Return it as ``check --json`` prints it."""
        baseline = {name: reference.value for name, reference in self.baseline.items()}
        return {
            'assertion': self.assertion,
            'subject': self.subject,
            'value': self.value,
            'bound': self.bound,
            'time': self.time,
            'missing': self.missing,
            'baseline': baseline,
            'faults': self.faults,
            'ok': not self.faults,
        }


@dataclass
class CheckResult:
    """All that ``check`` found in one recording.

    Attributes
    ----------
    faults
        Those of the recording itself, such as damage or lost messages.
    limit_faults
        Those of the joints' limits, or None if these were not checked.
    """

    path: str = ''
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    labels: Mapping[str, Label] = field(default_factory=dict)
    measured: Measured = field(default_factory=Measured)
    assertions: list[Outcome] = field(default_factory=list)
    limit_faults: list[str] | None = None
    recording_id: str = ''
    part: int = 1

    def add_notes(self, notes: Sequence[str]) -> None:
        """Add those that it does not have yet."""
        self.notes = list(dict.fromkeys([*self.notes, *notes]))

    def missing_text(self, name: str) -> str:
        """Return the fault that a missing metric is."""
        return f'{name} is missing: {self.measured.missing[name]}'

    def all_faults(self) -> list[str]:
        """Return a sentence on each way in which it is bad."""
        return [
            *self.faults,
            *map(self.missing_text, self.measured.missing),
            *(text for outcome in self.assertions for text in outcome.faults),
            *(self.limit_faults or ()),
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return it as plain data."""
        faults = self.all_faults()
        return {
            'path': self.path,
            'ok': not faults,
            'labels': dict(self.labels),
            'metrics': self.measured.values,
            'missing': self.measured.missing,
            'assertions': [outcome.to_dict() for outcome in self.assertions],
            'faults': faults,
            'notes': self.notes,
        }


@dataclass(frozen=True)
class Gate:
    """Metrics that every run must have, and assertions, which may name them and their baseline."""

    metrics: Metrics
    assertions: Sequence[str]
    baseline: Baseline | None = None

    def judge(self, recording: Recording, verdict: CheckResult) -> None:
        """Add the metrics and the assertions' outcomes to the verdict on a recording."""
        evaluator = Evaluator(recording)
        verdict.measured = measure(evaluator, self.metrics)
        verdict.add_notes(verdict.measured.notes)
        case = self.baseline.case_of(evaluator) if self.baseline else ()
        for text in self.assertions:
            try:
                outcome, notes = self._outcome(text, recording, evaluator, case)
            except (ParameterError, FormatError) as error:
                outcome = Outcome.untested(text, cause_of(error))
                notes = []
            verdict.assertions.append(outcome)
            already_noted = {note.partition(': ')[2] for note in verdict.measured.notes}
            verdict.add_notes([note for note in notes if note not in already_noted])

    def unreadable(self, error: Exception) -> CheckResult:
        """Return the verdict on a recording that cannot be read, which fails every part."""
        cause = 'the recording cannot be read'
        return CheckResult(
            faults=[str(error)],
            measured=Measured.failed(self.metrics, cause),
            assertions=[Outcome.untested(text, cause) for text in self.assertions],
        )

    def _outcome(
        self, text: str, recording: Recording, evaluator: Evaluator, case: Case
    ) -> tuple[Outcome, list[str]]:
        references = {}
        if self.baseline:
            for name in baseline_names(text, self.metrics):
                references[name] = self.baseline.reference(name, case)
        values = {name: reference.value for name, reference in references.items()}
        condition = expanded(text, self.metrics, values)
        found = evaluator.measure(condition)
        outcome = Outcome(text, found.subject, found.value, found.bound, found.time)
        outcome.baseline = references
        if found.holds and recording.recorded_log is not None:
            return outcome, list(found.notes)
        violations, notes = assertion_violations(recording, condition)
        if not found.holds:
            details = [str(violation) for violation in violations] or ['it is false']
            outcome.faults = [f'{text} fails: {detail}{outcome.origins()}' for detail in details]
        return outcome, notes
