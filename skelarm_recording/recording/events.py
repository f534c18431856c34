"""A recording's marks and parameters: as tables, and across trims and joins."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.metadata import Metadata, NodeParameters, System

if TYPE_CHECKING:
    import pandas as pd


class TimedMark(TypedDict):
    """A mark as JSON output gives it: at seconds on the run's axis."""

    time: float
    text: str


def timed_marks(metadata: Metadata) -> list[TimedMark]:
    """Return the marks, in order of time."""
    return [TimedMark(time=time, text=text) for time, text in marks_of(metadata)]


def marks_of(metadata: Metadata) -> list[tuple[float, str]]:
    """Return the time in seconds and the text of each mark, in order of time."""
    marks = [
        ((mark['time_ns'] - metadata.start_ns) / NS_PER_S, mark['text']) for mark in metadata.marks
    ]
    return sorted(marks, key=lambda mark: mark[0])


def find_mark(metadata: Metadata, text: str) -> float:
    """Return the time of the first mark that is this text, or else has it in any letter case."""
    marks = marks_of(metadata)
    found = [time for time, mark in marks if mark == text]
    found += (time for time, mark in marks if text.casefold() in mark.casefold())
    if not found:
        distinct = list(dict.fromkeys(mark for _, mark in marks))
        known = ', '.join(map(repr, distinct[:10]))
        raise ParameterError(f'there is no mark {text!r}; the recording has {known or "none"}')
    return found[0]


def parameters_of(metadata: Metadata) -> Iterator[tuple[float, str, str, Any]]:
    """Yield the time, node, name and value of each parameter: those of the start at time 0."""
    for event in sorted(metadata.parameters, key=lambda event: event['time_ns']):
        time = max(event['time_ns'] - metadata.start_ns, 0) / NS_PER_S
        for name, value in _values(event).items():
            yield time, event['node'], name, value


def _values(event: NodeParameters) -> dict[str, Any]:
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
    metadata.marks = [mark for mark in metadata.marks if first_ns <= mark['time_ns'] <= last_ns]
    at_start: dict[str, dict[str, Any]] = {}
    within = []
    for event in metadata.parameters:
        if event['time_ns'] < first_ns:
            at_start.setdefault(event['node'], {}).update(_values(event))
        elif event['time_ns'] <= last_ns:
            within.append(event)
    initial = [
        NodeParameters(time_ns=0, node=node, values=json.dumps(values))
        for node, values in at_start.items()
    ]
    metadata.parameters = initial + within


def join_events(whole: Metadata, parts: Sequence[tuple[Metadata, int]]) -> None:
    """Give `whole` the labels, marks, parameters and nodes of parts, each with its shift in ns."""
    whole.labels = {}
    whole.marks = []
    whole.system = {}
    for part, shift_ns in parts:
        whole.labels.update(part.labels)
        whole.marks += ({**mark, 'time_ns': mark['time_ns'] + shift_ns} for mark in part.marks)
        whole.system = _joined_system(whole.system, part.system)
    whole.parameters = list(_parameter_changes(parts))


def _joined_system(earlier: System, later: System) -> System:
    system = earlier | later
    if 'nodes' in later:
        system['nodes'] = sorted({*earlier.get('nodes', ()), *later['nodes']})
    if 'unanswered' in later:
        system['unanswered'] = sorted({*earlier.get('unanswered', ()), *later['unanswered']})
    return system


def _parameter_changes(parts: Sequence[tuple[Metadata, int]]) -> Iterator[NodeParameters]:
    """Yield the parts' parameters, without the values that each part repeats from the last."""
    known: dict[tuple[str, str], str] = {}
    for part, shift_ns in parts:
        for event in part.parameters:
            node = event['node']
            changed = {}
            for name, value in _values(event).items():
                if known.get((node, name)) != repr(value):
                    known[node, name] = repr(value)
                    changed[name] = value
            if changed:
                time_ns = event['time_ns'] + shift_ns if event['time_ns'] else 0
                yield NodeParameters(time_ns=time_ns, node=node, values=json.dumps(changed))
