"""What a recording notes beside its messages: marks, labels, and the system that was running.

An event is a dict that JSON can hold, and travels in a drain, so it is as durable as a message.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.sampling.drain import Event

#: The most that one part keeps. Its manifest is written again for each.
MAX_EVENTS = {'marks': 10_000, 'parameters': 20_000}
MAX_MARK_CHARS = 1000
_MAX_PARAMETER_CHARS = 8 << 20
_SETTABLE = ('labels', 'system', 'task', 'description')
#: The key of ``system`` that says, for each published topic that is not recorded, why not.
LEFT_OUT = 'left_out'
#: How that reason begins if the topic was wanted. The words are part of the file format.
UNREADABLE = 'it cannot be read: '


def mark_event(time_ns: int, text: str) -> Event:
    """Return the event of a mark."""
    return {'kind': 'marks', 'time_ns': time_ns, 'text': text}


def parameters_event(time_ns: int, node: str, values: Mapping[str, Any]) -> Event:
    """Return the event of some of a node's parameters. At time 0 they hold from the start."""
    return {'kind': 'parameters', 'time_ns': time_ns, 'node': node, 'values': json.dumps(values)}


def set_event(**keys: Any) -> Event:
    """Return an event that replaces the labels, system, task or description."""
    return {'kind': 'set', **keys}


def left_out_event(reasons: Mapping[str, str]) -> Event:
    """Return an event that replaces the topics that are left out, each with the reason."""
    return {'kind': 'set', LEFT_OUT: dict(reasons)}


def left_out_topics(system: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return, by reason, the topics that a recording's ``system`` names as left out."""
    reasons = system.get(LEFT_OUT)
    topics: dict[str, list[str]] = {}
    if isinstance(reasons, dict):
        for name in sorted(reasons):
            topics.setdefault(str(reasons[name]), []).append(name)
    return topics


def apply_event(metadata: Metadata, event: Event) -> None:
    """Note an event. Lists are replaced and not changed, as a commit may still refer to them."""
    kind = event['kind']
    if kind == 'set':
        for key in event.keys() & _SETTABLE:
            is_added = key == 'system'
            setattr(
                metadata, key, _with_nodes_seen(metadata, event[key]) if is_added else event[key]
            )
        if LEFT_OUT in event:
            metadata.system = {**metadata.system, LEFT_OUT: event[LEFT_OUT]}
    elif kind in MAX_EVENTS:
        items = [*getattr(metadata, kind), {key: event[key] for key in event if key != 'kind'}]
        size = sum(len(item.get('values', '')) for item in items)
        if len(items) <= MAX_EVENTS[kind] and size <= _MAX_PARAMETER_CHARS:
            setattr(metadata, kind, items)
        elif (
            note := f'it had too many {kind}: the later ones are left out'
        ) not in metadata.notes:
            metadata.notes = [*metadata.notes, note]


def _with_nodes_seen(metadata: Metadata, system: dict[str, Any]) -> dict[str, Any]:
    """Return the system with every node that the part has seen, also those that have ended."""
    before = set(metadata.system.get('nodes', ()))
    now = set(system.get('nodes', ()))
    unanswered = {*system.get('unanswered', ()), *set(metadata.system.get('unanswered', ())) - now}
    if not system:
        return {}
    seen = {'nodes': sorted(before | now), 'unanswered': sorted(unanswered)}
    return {**metadata.system, **system, **seen}


def hand_over(earlier: Metadata, later: Metadata, end_ns: int | None) -> None:
    """Give the next part what still holds, and the events from after `end_ns`."""
    moved: list[Event] = []
    for kind in MAX_EVENTS if end_ns is not None else ():
        items = getattr(earlier, kind)
        moved += ({'kind': kind, **item} for item in items if item['time_ns'] > end_ns)
        setattr(earlier, kind, [item for item in items if item['time_ns'] <= end_ns])
    state = SystemState()
    state.apply(set_event(**{key: getattr(earlier, key) for key in _SETTABLE}))
    for item in earlier.parameters:
        state.apply({'kind': 'parameters', **item})
    later.marks = []
    later.parameters = []
    for event in (*state.events(), *moved):
        apply_event(later, event)


class SystemState:
    """What the events so far leave in force.

    Attributes
    ----------
    keys
        The labels, system, task, description and topics left out, as far as they were set.
    parameters
        The values of each node.
    """

    def __init__(self) -> None:
        self.keys: dict[str, Any] = {}
        self.parameters: dict[str, dict[str, Any]] = {}

    def apply(self, event: Event) -> None:
        """Take the next event."""
        if event['kind'] == 'set':
            if 'system' in event:
                for node in set(self.keys.get('system', {}).get('nodes', ())):
                    if node not in event['system'].get('nodes', ()):
                        self.parameters.pop(node, None)
            self.keys.update({key: event[key] for key in event.keys() & {*_SETTABLE, LEFT_OUT}})
        elif event['kind'] == 'parameters':
            values = self.parameters.get(event['node'], {}) | json.loads(event['values'])
            self.parameters[event['node']] = {k: v for k, v in values.items() if v is not None}

    def events(self) -> list[Event]:
        """Return the events with which a recording that begins now must begin."""
        nodes = self.parameters.items()
        return [set_event(**self.keys), *(parameters_event(0, *node) for node in nodes)]
