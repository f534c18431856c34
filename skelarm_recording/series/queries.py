"""Conditions on a whole recording: at each of its messages, or reduced over all of them."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from skelarm_recording.errors import MetricError, ParameterError
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.model.events import marks_of
from skelarm_recording.model.recording import Recording
from skelarm_recording.series.batches import batches_in_step
from skelarm_recording.series.condition_watch import ConditionWatch, Moments
from skelarm_recording.series.conditions import (
    REDUCTIONS,
    Condition,
    Name,
    as_value,
    is_known,
    name_text,
)
from skelarm_recording.series.run_series import Column, frame_columns
from skelarm_recording.series.signals import JOINT_TOPICS, spelling_hint

_RUN_FACTS = ('duration', 'task', 'description', 'complete', 'marks', 'labels')

Values = dict[Name | str, np.ndarray]


class UnknownNameError(MetricError):
    """A condition names something that one recording does not have."""


class Samples(NamedTuple):
    """Some moments in seconds, each name's value at them, and the names of a value's elements."""

    times: np.ndarray
    values: Values
    elements: Mapping[Name, list[str]]


def run_condition(text: str) -> Condition:
    """Parse a condition that may also speak of a whole run. ParameterError if it is wrong."""
    return Condition(text, REDUCTIONS)


def reads_messages(condition: Condition) -> bool:
    """Return whether a condition needs more than a recording's metadata and duration."""
    blank = Recording()
    return bool(condition.reductions) or any(_run_fact(blank, n) is None for n in condition.names)


def is_of_whole_run(condition: Condition) -> bool:
    """Return whether an expression gives one value, and not one at each moment."""
    blank = Recording()
    return all(_run_fact(blank, name) is not None for name in condition.names)


class Query:
    """One condition on one recording.

    Attributes
    ----------
    facts
        The value of each reduction, and of each name that is of the whole run.
    sees_frames_only
        Whether it has been read from the frames, for want of the messages.
    """

    def __init__(self, condition: Condition, recording: Recording) -> None:
        self.condition, self._recording = condition, recording
        self.sees_frames_only = False
        self.facts: Values = {}
        for name in condition.names:
            if (fact := _run_fact(recording, name)) is not None:
                self.facts[name] = fact
        self.names = [name for name in condition.names if name not in self.facts]
        for text, (function, argument) in condition.reductions.items():
            inner = Query(argument, recording)
            values = (argument.value(samples.values) for samples in inner.samples())
            try:
                self.facts[text] = _reduced(function, values)
            except TypeError as error:
                raise condition.error(f'{text} is of text, not of numbers') from error
            self.sees_frames_only |= inner.sees_frames_only

    def missing(self) -> MetricError:
        """Return the error for a value that is not known."""
        for key, value in self.facts.items():
            if not is_known(value).all():
                text = key if isinstance(key, str) else name_text(key)
                return self.condition.missing(f'the recording has no value of {text}')
        return self.condition.missing('the recording has no value to test it on')

    def is_truth(self) -> bool:
        """Return whether its value is true or false, and not a number."""
        node = self.condition.tree
        if isinstance(node, ast.Call):
            return ast.unparse(node.func) in ('any', 'all', 'isnan')
        if isinstance(node, ast.UnaryOp):
            return isinstance(node.op, ast.Not)
        return isinstance(node, ast.Compare | ast.BoolOp) or self.condition.text == 'complete'

    def holds_anywhere(self) -> bool:
        """Return whether it is true of the run, or at any of its messages."""
        return any((self.condition.truth(each.values) == 1).any() for each in self.samples())

    def samples(self) -> Iterator[Samples]:
        """Yield the values in order; one row with no time if all names are of the whole run.

        Raises
        ------
        UnknownNameError
            If a name matches nothing. For a joint, that is known only at the end.
        """
        if not self.names:
            yield Samples(np.full(1, np.nan), self.facts, {})
            return
        recording = self._recording
        watch = ConditionWatch(self.condition, joint_topics_of(recording), self.names)
        if recording.recorded_log is None:
            yield from self._of_frames()
            return
        try:
            watch.bind(recording.topics)
        except ParameterError as error:
            raise UnknownNameError(str(error)) from error
        if all(signal.readers for signal in watch.signals):
            yield from self._of_messages(watch)
        elif recording.format != 'bag' and all(self._columns_of(name) for name in self.names):
            yield from self._of_frames()
            return
        if unknown := watch.unknown_names():
            raise self.condition.missing('; '.join(unknown), UnknownNameError)

    def _of_messages(self, watch: ConditionWatch) -> Iterator[Samples]:
        recording = self._recording
        has_age = any(signal.is_age for signal in watch.signals)
        for batches in batches_in_step(recording, watch.topics):
            # An age is the time since a message was received. Other values have their stamp's.
            if not has_age:
                for batch in batches:
                    batch.receive_ns = batch.time_ns
            now_ns = max(int(batch.receive_ns[-1]) for batch in batches)
            yield from self._samples_at(watch, watch.advance(batches, now_ns))
        if has_age and (span_ns := recording.log.span_ns()):
            yield from self._samples_at(watch, watch.advance([], span_ns[1]))

    def _samples_at(self, watch: ConditionWatch, moments: Moments) -> Iterator[Samples]:
        if len(moments.times_ns):
            joints = {signal.name: signal.element_names() for signal in watch.signals}
            times = (moments.times_ns - self._recording.start_ns) / NS_PER_S
            yield Samples(times, {**self.facts, **moments.values}, joints)

    @functools.cached_property
    def _frame_columns(self) -> dict[str, Column]:
        return frame_columns(self._recording.grid, self._recording.grid.shapes)

    def _columns_of(self, name: Name) -> dict[str, Column]:
        return _columns_named(self._frame_columns, name)

    def _of_frames(self) -> Iterator[Samples]:
        self.sees_frames_only = bool(self._recording.metadata.topics)
        channels, places, elements = {}, {}, {}
        for name in self.names:
            if not (columns := self._columns_of(name)):
                known = [*map(_dotted, self._frame_columns), *_RUN_FACTS]
                cause = f'{name_text(name)} matches no column{spelling_hint(name, known)}'
                raise self.condition.missing(cause, UnknownNameError)
            channels[name] = next(iter(columns.values())).channel
            places[name] = [column.place for column in columns.values()]
            elements[name] = list(columns)
        for block in self._recording.grid.blocks(list(dict.fromkeys(channels.values()))):
            values = dict(self.facts)
            for name, channel in channels.items():
                flat = block.channels[channel].reshape(len(block.times), -1)
                values[name] = flat[:, places[name]]
            yield Samples(block.times, values, elements)


def joint_topics_of(recording: Recording) -> tuple[str, ...]:
    """Return the topics of ``q``. A bag would have to be sampled to tell, and has the default."""
    is_stored = recording.format != 'bag'
    topics = recording.channel_meta.get('q', {}).get('topics') if is_stored else None
    return tuple(dict.fromkeys(topics or JOINT_TOPICS))


def _run_fact(recording: Recording, name: Name) -> np.ndarray | None:
    if name[0] not in _RUN_FACTS:
        return None
    metadata = recording.metadata
    if name[0] == 'labels' and len(name) > 1:
        return as_value(metadata.labels.get('.'.join(map(str, name[1:]))))
    if name == ('duration',):
        return as_value(recording.duration())
    if name == ('marks',):
        return as_value('\n'.join(text for _, text in marks_of(metadata)))
    return None if name[1:] or name == ('labels',) else as_value(getattr(metadata, str(name[0])))


def _dotted(text: str) -> str:
    return '.'.join(filter(None, text.replace('/', '.').split('.')))


def _columns_named(columns: Mapping[str, Column], name: Name) -> dict[str, Column]:
    """Return the one column that a name stands for, or all those of a channel."""
    wanted = _dotted('.'.join(map(str, name)))
    for text, column in columns.items():
        if _dotted(text) == wanted:
            return {text: column}
    return {text: own for text, own in columns.items() if _dotted(own.channel) == wanted}


def _reduced(function: str, blocks: Iterator[np.ndarray]) -> np.ndarray:
    """Return one value of all the known items, which is not known if there are none."""
    partial, count = [], 0
    for block in blocks:
        if len(known := block[is_known(block)]):
            count += len(known)
            if function in ('first', 'last'):
                partial.append(known[0 if function == 'first' else -1])
            elif known.dtype == object:
                raise TypeError
            elif function in ('mean', 'rms'):
                partial.append(np.sum(known if function == 'mean' else np.square(known)))
            else:
                partial.append(getattr(np, function)(known))
    if not count:
        return as_value(None)
    if function in ('first', 'last'):
        return as_value(partial[0 if function == 'first' else -1])
    if function in ('mean', 'rms'):
        return as_value((sum(partial) / count) ** (1 if function == 'mean' else 0.5))
    return as_value(getattr(np, function)(partial))
