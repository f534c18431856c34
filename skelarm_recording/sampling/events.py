"""What a recording notes beside its messages: marks, labels, and the system that was running.

An event travels in a drain, so it is as durable as a message.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from typing import Any

from skelarm_recording.recording.labels import Label
from skelarm_recording.recording.metadata import Mark, Metadata, NodeParameters, System

#: The most that one part keeps. Its manifest is written again for each.
MAX_MARKS = 10_000
_MAX_PARAMETER_EVENTS = 20_000
_MAX_PARAMETER_CHARS = 8 << 20
MAX_MARK_CHARS = 1000
#: How the reason for leaving out a topic begins if it was wanted. It is part of the file format.
UNREADABLE = 'it cannot be read: '


@dataclass(frozen=True)
class MarkEvent:
    """A mark at a reading of the clock."""

    time_ns: int
    text: str


@dataclass(frozen=True)
class ParametersEvent:
    """Some of a node's parameters, as JSON text. At time 0 they hold from the start."""

    time_ns: int
    node: str
    values: str


@dataclass(frozen=True)
class SetEvent:
    """New values for some of the metadata. What is None stays as it is.

    Attributes
    ----------
    left_out
        For each published topic that is not recorded, why not.
    """

    labels: dict[str, Label] | None = None
    system: System | None = None
    task: str | None = None
    description: str | None = None
    left_out: dict[str, str] | None = None

    def then(self, later: SetEvent) -> SetEvent:
        """Return the values that hold after this event and a later one."""
        changes = {name: value for name, value in vars(later).items() if value is not None}
        return replace(self, **changes)


Event = MarkEvent | ParametersEvent | SetEvent


def left_out_topics(system: System) -> dict[str, list[str]]:
    """Return, by reason, the topics that a recording's ``system`` names as left out."""
    reasons = system.get('left_out')
    topics: dict[str, list[str]] = {}
    if isinstance(reasons, dict):
        for name in sorted(reasons):
            topics.setdefault(str(reasons[name]), []).append(name)
    return topics


def apply_event(metadata: Metadata, event: Event) -> None:
    """Note an event. Lists are replaced and not changed, as a commit may still refer to them."""
    if isinstance(event, MarkEvent):
        _add_mark(metadata, event)
    elif isinstance(event, ParametersEvent):
        _add_parameters(metadata, event)
    else:
        _set_values(metadata, event)


def _add_mark(metadata: Metadata, event: MarkEvent) -> None:
    if len(metadata.marks) < MAX_MARKS:
        metadata.marks = [*metadata.marks, Mark(time_ns=event.time_ns, text=event.text)]
    else:
        _note_too_many(metadata, 'marks')


def _add_parameters(metadata: Metadata, event: ParametersEvent) -> None:
    new = NodeParameters(time_ns=event.time_ns, node=event.node, values=event.values)
    parameters = [*metadata.parameters, new]
    chars = sum(len(item['values']) for item in parameters)
    if len(parameters) <= _MAX_PARAMETER_EVENTS and chars <= _MAX_PARAMETER_CHARS:
        metadata.parameters = parameters
    else:
        _note_too_many(metadata, 'parameters')


def _note_too_many(metadata: Metadata, kind: str) -> None:
    note = f'it had too many {kind}: the later ones are left out'
    if note not in metadata.notes:
        metadata.notes = [*metadata.notes, note]


def _set_values(metadata: Metadata, event: SetEvent) -> None:
    if event.labels is not None:
        metadata.labels = event.labels
    if event.task is not None:
        metadata.task = event.task
    if event.description is not None:
        metadata.description = event.description
    if event.system is not None:
        metadata.system = _with_nodes_seen(metadata.system, event.system)
    if event.left_out is not None:
        metadata.system = metadata.system | System(left_out=event.left_out)


def _with_nodes_seen(before: System, now: System) -> System:
    """Return the system with every node that the part has seen, also those that have ended."""
    if not now:
        return {}
    running = set(now.get('nodes', ()))
    ended_unanswered = set(before.get('unanswered', ())) - running
    seen = System(
        nodes=sorted(running.union(before.get('nodes', ()))),
        unanswered=sorted(ended_unanswered.union(now.get('unanswered', ()))),
    )
    return before | now | seen


def hand_over(earlier: Metadata, later: Metadata, end_ns: int | None) -> None:
    """Give the next part what still holds, and the events that belong to it.

    Parameters
    ----------
    earlier, later
        The metadata of the two parts. Both are changed.
    end_ns
        The clock at the end of the earlier part. With None, it keeps all of its events.
    """
    moved = [] if end_ns is None else _take_events_after(earlier, end_ns)
    state = SystemState()
    state.apply(SetEvent(earlier.labels, earlier.system, earlier.task, earlier.description))
    for item in earlier.parameters:
        state.apply(_parameters_event(item))
    later.marks = []
    later.parameters = []
    for event in (*state.events(), *moved):
        apply_event(later, event)


def _take_events_after(metadata: Metadata, end_ns: int) -> list[Event]:
    marks = metadata.marks
    parameters = metadata.parameters
    metadata.marks = [mark for mark in marks if mark['time_ns'] <= end_ns]
    metadata.parameters = [item for item in parameters if item['time_ns'] <= end_ns]
    return [
        *(MarkEvent(mark['time_ns'], mark['text']) for mark in marks if mark['time_ns'] > end_ns),
        *(_parameters_event(item) for item in parameters if item['time_ns'] > end_ns),
    ]


def _parameters_event(item: NodeParameters) -> ParametersEvent:
    return ParametersEvent(item['time_ns'], item['node'], item['values'])


class SystemState:
    """What still holds after the events so far.

    Attributes
    ----------
    latest
        The latest of each value that a `SetEvent` has given.
    parameters
        The values of each node.
    """

    def __init__(self) -> None:
        self.latest = SetEvent()
        self.parameters: dict[str, dict[str, Any]] = {}

    def apply(self, event: Event) -> None:
        """Take the next event."""
        if isinstance(event, SetEvent):
            if event.system is not None and self.latest.system is not None:
                before = set(self.latest.system.get('nodes', ()))
                for ended in before.difference(event.system.get('nodes', ())):
                    self.parameters.pop(ended, None)
            self.latest = self.latest.then(event)
        elif isinstance(event, ParametersEvent):
            values = self.parameters.get(event.node, {}) | json.loads(event.values)
            self.parameters[event.node] = {
                name: value for name, value in values.items() if value is not None
            }

    def events(self) -> list[Event]:
        """Return the events with which a recording that begins now must begin."""
        events: list[Event] = [self.latest]
        for node, values in self.parameters.items():
            events.append(ParametersEvent(0, node, json.dumps(values)))
        return events
