"""The parameters that the recorded nodes had, for the nodes that a replay runs in their place."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.events import parameters_of
from skelarm_recording.recording.node_parameters import PARAMETER_EVENT, changed_values
from skelarm_recording.recording.recording import Recording

_SIM_TIME = 'use_sim_time'


class ParameterChange(NamedTuple):
    """A new value, and the position in the recording from which it held."""

    time_ns: int
    node: str
    name: str
    value: Any


class RecordedParameters:
    """Each node's parameters at a position, and their changes after it.

    A parameter that was first seen later has its first value from the start, as the recorder may
    have asked for it late. An empty list has no type, and so is left to the node's default.

    Attributes
    ----------
    at_start : dict
        The values by node and name.
    changes : list of ParameterChange
    withheld : dict
        By node, the names of the parameters whose values the recorder left out.
    """

    def __init__(self, recording: Recording, start_ns: int) -> None:
        self.at_start: dict[str, dict[str, Any]] = {}
        self.changes: list[ParameterChange] = []
        self.withheld: dict[str, set[str]] = {}
        latest: dict[tuple[str, str], str] = {}
        for change in _values_of(recording):
            time_ns, node, name, value = change
            is_first = (node, name) not in latest
            if name == _SIM_TIME or latest.get((node, name)) == repr(value):
                continue
            latest[node, name] = repr(value)
            if isinstance(value, str) and value.startswith('(left out: '):
                self.withheld.setdefault(node, set()).add(name)
                value = None
            is_usable = value is not None and value != []
            if time_ns <= start_ns or is_first:
                of_node = self.at_start.setdefault(node, {})
                of_node.pop(name, None)
                if is_usable:
                    of_node[name] = value
            elif is_usable:
                self.changes.append(change)

    def file_text(self) -> str:
        """Return a ROS parameter file of `at_start`, which puts every node on simulated time."""
        lines = []
        for node, values in {'/**': {_SIM_TIME: True}, **self.at_start}.items():
            if values:
                lines += [f'{_scalar(node)}:', '  ros__parameters:']
                lines += (f'    {_scalar(name)}: {_yaml(value)}' for name, value in values.items())
        return '\n'.join(lines) + '\n'


def _values_of(recording: Recording) -> Iterator[ParameterChange]:
    """Yield every value in order of time: those that our recorder stored, or else the events."""
    metadata = recording.metadata
    log = recording.recorded_log
    for seconds, node, name, value in parameters_of(metadata):
        yield ParameterChange(metadata.start_ns + round(seconds * NS_PER_S), node, name, value)
    if metadata.parameters or log is None:
        return
    event_topics = [name for name, topic in log.topics.items() if topic.type == PARAMETER_EVENT]
    for message in log.read(event_topics):
        with contextlib.suppress(FormatError):
            for name, value in changed_values(message.values).items():
                yield ParameterChange(message.receive_ns, message.values['node'], name, value)


def _yaml(value: Any) -> str:
    if isinstance(value, list):
        return f'[{", ".join(map(_scalar, value))}]'
    return _scalar(value)


def _scalar(value: Any) -> str:
    """Spell a value so that ROS reads it with its type: text such as ``on`` must be in quotes."""
    if isinstance(value, float):
        return {'nan': '.nan', 'inf': '.inf', '-inf': '-.inf'}.get(repr(value), repr(value))
    return json.dumps(value, ensure_ascii=False)
