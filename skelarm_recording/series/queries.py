"""Conditions on a whole recording: at each of its moments, or reduced over all of them.

Numbers that one term combines are paired by stamp, and terms hold their last value. So
``odom.x - truth.x`` compares like with like, and ``tau > 9 and speed > 1`` sees every message.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skelarm_recording.errors import MetricError
from skelarm_recording.recording.events import marks_of
from skelarm_recording.recording.recording import Recording
from skelarm_recording.series.conditions import Condition, Name, Reduction, Use, name_text
from skelarm_recording.series.origins import RUN_FACTS, Origin, Origins
from skelarm_recording.series.reductions import reduced
from skelarm_recording.series.run_series import RunSeries
from skelarm_recording.series.samples import Samples, SampleStream, merged, paired
from skelarm_recording.series.values import as_value, is_known

_TIME = ('time',)
#: Pairing leaves messages of a topic unseen if it is this many times as fast as the other.
_FASTER = 1.5


def run_condition(text: str) -> Condition:
    """Parse a condition that may also speak of a whole run. ParameterError if it is wrong."""
    condition = Condition(text, is_of_a_run=True)
    _check_times(condition)
    return condition


def _check_times(condition: Condition) -> None:
    for text, reduction in condition.reductions.items():
        if reduction.function == 'time_of' and is_of_whole_run(reduction.argument):
            raise condition.error(f'{text} needs a condition that changes over time')
        _check_times(reduction.argument)


def reads_messages(condition: Condition) -> bool:
    """Return whether a condition needs more than a recording's metadata and duration."""
    return bool(condition.reductions) or not is_of_whole_run(condition)


def is_of_whole_run(condition: Condition) -> bool:
    """Return whether an expression gives one value, and not one at each moment."""
    return not condition.calls and all(map(_is_run_fact, condition.names))


class Query:
    """One condition on one recording, or on the series that several queries share.

    Attributes
    ----------
    facts
        The value of each reduction, and of each name that is of the whole run.
    notes
        What it has left out so far.
    """

    def __init__(self, condition: Condition, run: Recording | RunSeries) -> None:
        self.condition = condition
        self._run = run if isinstance(run, RunSeries) else RunSeries(run)
        self._recording = self._run.recording
        self._origins = Origins(condition, self._run)
        self.notes = self._origins.notes
        self.facts: dict[Any, np.ndarray] = {
            name: as_value(_run_fact(self._recording, name))
            for name in filter(_is_run_fact, condition.names)
        }
        self._causes: dict[str, str] = {}
        for text, reduction in condition.reductions.items():
            self._reduce(text, reduction)

    @property
    def sees_frames_only(self) -> bool:
        """Whether it has been read from the frames, for want of the messages."""
        return self._origins.sees_frames_only

    def _reduce(self, text: str, reduction: Reduction) -> None:
        inner = Query(reduction.argument, self._run)
        try:
            self.facts[text] = reduced(reduction, inner.samples())
        except TypeError as error:
            raise self.condition.error(f'{text} is of text, not of numbers') from error
        self._origins.sees_frames_only |= inner.sees_frames_only
        self.notes += inner.notes
        argument = reduction.argument.text
        lack = 'never holds' if reduction.function == 'time_of' else 'has no value'
        self._causes[text] = inner._unknown_fact() or f'{argument} {lack}'

    def _unknown_fact(self) -> str:
        for key, value in self.facts.items():
            if not is_known(value).all():
                return self._causes.get(key) or f'the recording has no value of {name_text(key)}'
        return ''

    def missing(self) -> MetricError:
        """Return the error for a value that is not known."""
        if cause := self._unknown_fact():
            return self.condition.missing(cause)
        if is_of_whole_run(self.condition):
            return self.condition.missing('it is not a number, as 0 / 0 is not')
        return self.condition.missing('the recording has no value to test it on')

    def is_truth(self) -> bool:
        """Return whether its value is true or false, and not a number."""
        node = self.condition.tree
        if isinstance(node, ast.Call):
            return ast.unparse(node.func) in ('any', 'all', 'isnan')
        if isinstance(node, ast.UnaryOp):
            return isinstance(node.op, ast.Not)
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
            facts = (_run_fact(self._recording, name) for name in self.condition.names)
            return any(isinstance(fact, bool) for fact in facts)
        return isinstance(node, ast.Compare | ast.BoolOp)

    def holds_anywhere(self) -> bool:
        """Return whether it is true of the run, or at any of its messages."""
        return any((self.condition.truth(each.values) == 1).any() for each in self.samples())

    def samples(self) -> Iterator[Samples]:
        """Yield the values in order; one row with no time if all names are of the whole run.

        A value's key is its name or call, or its node in the tree where a term has paired it.

        Raises
        ------
        UnknownNameError
            If a name matches nothing. For a joint, that is known only at the end.
        MetricError
            If a derived series cannot be computed.
        """
        if is_of_whole_run(self.condition):
            yield Samples(np.full(1, np.nan), self.facts, {})
            return
        for times, values, elements in merged(self._streams()):
            values = {**self.facts, **values}
            if _TIME in self.condition.names:
                values[_TIME] = times[:, None]
            yield Samples(times, values, elements)

    def _streams(self) -> list[SampleStream]:
        streams = []
        unpaired = {}
        for term in self.condition.terms():
            uses = [use for use in term if use.source not in (*self.facts, _TIME)]
            if stream := self._paired(uses):
                streams.append(stream)
            else:
                unpaired.update(dict.fromkeys(use.source for use in uses))
        derived = [source for source in unpaired if self._origins.is_derived(source)]
        streams += (self._origins.stream(Origin(derived=source), [source]) for source in derived)
        if names := [source for source in unpaired if source not in derived]:
            streams.append(self._origins.stream(Origin(), names))
        return streams or [SampleStream((), [Samples(self._recording.times, {}, {})])]

    def _paired(self, uses: Sequence[Use]) -> SampleStream | None:
        """Return a term's values at the stamps of its slowest measurement, if it has a choice."""
        if len({use.source for use in uses}) < 2:
            return None
        by_origin: dict[Origin, list[Use]] = {}
        for use in uses:
            by_origin.setdefault(self._origins.origin_of(use.source), []).append(use)
        if len(by_origin) < 2 or Origin() in by_origin:
            return None
        streams = {
            origin: self._origins.stream(origin, list(dict.fromkeys(use.source for use in group)))
            for origin, group in by_origin.items()
        }
        measured = [
            origin
            for origin in streams
            if self._origins.is_measured(origin, streams[origin].rhythm)
        ]
        leaders = [
            origin for origin in measured if not all(use.is_test for use in by_origin[origin])
        ]
        if not leaders:
            return None
        periods = {origin: streams[origin].rhythm.period or math.inf for origin in leaders}
        leader = max(leaders, key=periods.__getitem__)
        self.notes += (
            f'{origin} is taken only at the stamps of {leader}'
            for origin in leaders
            if _FASTER * periods[origin] < periods[leader]
        )
        blocks = paired(
            streams[leader],
            [streams[origin] for origin in measured if origin != leader],
            [streams[origin] for origin in streams if origin not in measured],
        )
        return SampleStream(
            [use.node for use in uses], (_by_node(block, uses) for block in blocks)
        )


def _by_node(block: Samples, uses: Sequence[Use]) -> Samples:
    values = {use.node: block.values[use.source] for use in uses}
    elements = {use.node: block.elements.get(use.source, []) for use in uses}
    return Samples(block.times, values, elements)


def _is_run_fact(name: Name) -> bool:
    return name[0] in RUN_FACTS and (len(name) > 1) == (name[0] == 'labels')


def _run_fact(recording: Recording, name: Name) -> object:
    if name[0] == 'labels':
        return recording.metadata.labels.get('.'.join(map(str, name[1:])))
    if name == ('duration',):
        return recording.duration()
    if name == ('marks',):
        return '\n'.join(text for _, text in marks_of(recording.metadata))
    return getattr(recording.metadata, str(name[0]))
