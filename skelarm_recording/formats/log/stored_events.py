"""Events as the note of a log's entry stores them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from skelarm_recording.sampling.events import Event, MarkEvent, ParametersEvent, SetEvent


def event_to_dict(event: Event) -> dict[str, Any]:
    """Return the stored form."""
    if isinstance(event, MarkEvent):
        return {'kind': 'marks', 'time_ns': event.time_ns, 'text': event.text}
    if isinstance(event, ParametersEvent):
        return {
            'kind': 'parameters',
            'time_ns': event.time_ns,
            'node': event.node,
            'values': event.values,
        }
    stored = {
        'kind': 'set',
        'labels': event.labels,
        'system': event.system,
        'task': event.task,
        'description': event.description,
        'left_out': event.left_out,
    }
    return {key: value for key, value in stored.items() if value is not None}


def events_from_list(items: Iterable[Mapping[str, Any]]) -> list[Event]:
    """Read stored events, passing over those of other kinds."""
    events: list[Event] = []
    for stored in items:
        kind = stored.get('kind')
        if kind == 'marks':
            events.append(MarkEvent(stored['time_ns'], stored['text']))
        elif kind == 'parameters':
            events.append(ParametersEvent(stored['time_ns'], stored['node'], stored['values']))
        elif kind == 'set':
            event = SetEvent(
                labels=stored.get('labels'),
                system=stored.get('system'),
                task=stored.get('task'),
                description=stored.get('description'),
                left_out=stored.get('left_out'),
            )
            events.append(event)
    return events
