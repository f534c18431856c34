"""A recording's marks and parameters: as tables, and across trims and joins."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.metadata import Metadata

if TYPE_CHECKING:
    import pandas as pd


def marks_of(metadata: Metadata) -> list[tuple[float, str]]:
    """Return the time in seconds and the text of each mark, in order of time."""
    marks = (((m['time_ns'] - metadata.start_ns) / NS_PER_S, m['text']) for m in metadata.marks)
    return sorted(marks, key=lambda mark: mark[0])


def find_mark(metadata: Metadata, text: str) -> float:
    """Return the time of the first mark that is this text, or else has it in any letter case."""
    marks = marks_of(metadata)
    found = [time for time, own in marks if own == text]
    found += (time for time, own in marks if text.casefold() in own.casefold())
    if not found:
        known = ', '.join(map(repr, list(dict.fromkeys(own for _, own in marks))[:10]))
        raise ParameterError(f'there is no mark {text!r}; the recording has {known or "none"}')
    return found[0]


def parameters_of(metadata: Metadata) -> Iterator[tuple[float, str, str, Any]]:
    """Yield the time, node, name and value of each parameter: those of the start at time 0."""
    for event in sorted(metadata.parameters, key=lambda event: event['time_ns']):
        time = max(event['time_ns'] - metadata.start_ns, 0) / NS_PER_S
        yield from ((time, event['node'], *item) for item in _values(event).items())


def _values(event: dict[str, Any]) -> dict[str, Any]:
    try:
        return dict(json.loads(event['values']))
    except (ValueError, TypeError, RecursionError) as error:
        raise FormatError(f'the parameters of {event["node"]} are malformed') from error


def timed_rows(rows: Sequence[tuple[Any, ...]], *columns: str) -> pd.DataFrame:
    """Return rows as a table whose first column is ``time``. The others keep their types."""
    import pandas as pd

    return pd.DataFrame(rows, columns=['time', *columns], dtype=object).astype({'time': float})


def trim_events(metadata: Metadata, first_ns: float, last_ns: float) -> None:
    """Keep the marks of a window, and the parameters as they were at its start and within it."""
    metadata.marks = [m for m in metadata.marks if first_ns <= m['time_ns'] <= last_ns]
    at_start: dict[str, dict[str, Any]] = {}
    for event in metadata.parameters:
        if event['time_ns'] < first_ns:
            at_start.setdefault(event['node'], {}).update(_values(event))
    metadata.parameters = [
        *(
            {'time_ns': 0, 'node': node, 'values': json.dumps(own)}
            for node, own in at_start.items()
        ),
        *(event for event in metadata.parameters if first_ns <= event['time_ns'] <= last_ns),
    ]


def join_events(whole: Metadata, parts: Sequence[tuple[Metadata, int]]) -> None:
    """Give `whole` the labels, marks, parameters and nodes of parts, each with its shift in ns."""
    whole.labels = {}
    whole.marks = []
    whole.parameters = []
    whole.system = {}
    known: dict[tuple[str, str], str] = {}
    for part, shift_ns in parts:
        whole.labels.update(part.labels)
        whole.marks += ({**mark, 'time_ns': mark['time_ns'] + shift_ns} for mark in part.marks)
        for key, value in part.system.items():
            is_list = key in ('nodes', 'unanswered')
            whole.system[key] = sorted({*whole.system.get(key, ()), *value}) if is_list else value
        for event in part.parameters:
            node = event['node']
            values = _values(event)
            new = {k: v for k, v in values.items() if known.get((node, k)) != repr(v)}
            known.update({(node, name): repr(value) for name, value in new.items()})
            if new:
                time_ns = event['time_ns'] + shift_ns if event['time_ns'] else 0
                whole.parameters.append({**event, 'time_ns': time_ns, 'values': json.dumps(new)})
