"""A run's ``/rosout``, diagnostics, parameter changes and marks, in one list."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from typing import NamedTuple

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.stamps import FOREIGN_NS
from skelarm_recording.messages.topics import LOG, Message, MessageLog
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.events import marks_of, parameters_of
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.node_parameters import PARAMETER_EVENT, changed_values

DIAGNOSTICS = 'diagnostic_msgs/msg/DiagnosticArray'
#: In rising order.
LEVELS = ('DEBUG', 'INFO', 'WARN', 'ERROR', 'FATAL')
#: The word and the level of each level of a diagnostic status.
_STATES = {0: ('OK', 'INFO'), 1: ('WARN', 'WARN'), 2: ('ERROR', 'ERROR'), 3: ('STALE', 'ERROR')}


class LogLine(NamedTuple):
    """One row of `Recording.logs`."""

    time: float
    level: str
    source: str
    node: str
    text: str


def log_lines(
    metadata: Metadata, log: MessageLog | None, without: Collection[str] = ()
) -> list[LogLine]:
    """Return the lines in order of time.

    Parameters
    ----------
    metadata
        Gives the marks, the parameters and time 0.
    log
        With None, there are only marks and parameters.
    without
        Topics that are not to be read.
    """
    lines = [LogLine(time, 'INFO', 'mark', '', text) for time, text in marks_of(metadata)]
    known: dict[tuple[str, str], object] = {}
    for time, node, name, value in parameters_of(metadata):
        if time > 0 and (node, name) in known:
            lines.append(
                LogLine(time, 'INFO', 'parameter', node, _change(name, value, known[node, name]))
            )
        known[node, name] = value
    if log:
        lines += _message_lines(metadata, log, without)
    return sorted(lines, key=lambda line: line.time)


def _message_lines(metadata: Metadata, log: MessageLog, without: Collection[str]) -> list[LogLine]:
    kinds = {LOG, DIAGNOSTICS}
    if not metadata.parameters:
        kinds.add(PARAMETER_EVENT)
    topics = {
        name: topic.type
        for name, topic in log.topics.items()
        if topic.type in kinds and name not in without
    }
    if not topics:
        return []
    lines = []
    states: dict[tuple[str, str], tuple[int, str]] = {}
    for message in log.without_frames().read(topics):
        time = (message.time_ns - metadata.start_ns) / NS_PER_S
        try:
            if topics[message.topic] == LOG:
                lines.append(rosout_line(message, metadata.start_ns))
            elif topics[message.topic] == DIAGNOSTICS:
                lines += diagnostic_lines(message, time, states)
            else:
                lines += _parameter_changes(message, time)
        except (FormatError, KeyError) as error:
            text = f'a message of {message.topic} cannot be read ({error})'
            lines.append(LogLine(time, 'WARN', 'unreadable', '', text))
    return lines


def rosout_line(message: Message, start_ns: int) -> LogLine:
    """Return the line of a ``Log`` message, on an axis that begins at `start_ns`."""
    values = message.values
    time_ns = message.receive_ns
    stamp = values['stamp'] if 'stamp' in values else values['header']['stamp']
    stamp_ns = stamp['sec'] * NS_PER_S + stamp['nanosec']
    number = int(values['level'])
    if stamp_ns and abs(stamp_ns + message.shift_ns - time_ns) <= FOREIGN_NS:
        stamp_ns += message.shift_ns
    # Lines are stamped with the wall clock even in a simulation. An old one is sent to a newcomer.
    is_old = 0 < time_ns - stamp_ns < 365 * 86400 * NS_PER_S
    if stamp_ns and (is_old or abs(stamp_ns - time_ns) <= FOREIGN_NS):
        time_ns = stamp_ns
    # ROS 1 counts its levels 1, 2, 4, 8 and 16, and ROS 2 from 10 to 50.
    place = number.bit_length() - 1 if number in (1, 2, 4, 8, 16) else number // 10 - 1
    level = LEVELS[min(max(place, 0), len(LEVELS) - 1)]
    return LogLine((time_ns - start_ns) / NS_PER_S, level, 'rosout', values['name'], values['msg'])


def diagnostic_lines(
    message: Message, time: float, states: dict[tuple[str, str], tuple[int, str]]
) -> Iterator[LogLine]:
    """Yield a line for a new level, and for a new message of a status that is not OK.

    Parameters
    ----------
    message, time
        A ``DiagnosticArray``, and its time in seconds on the run's axis.
    states
        By name and hardware id, the last level and message. It is brought up to date.
    """
    for status in message.values['status']:
        key = (status['name'], status['hardware_id'])
        level = int(status['level'])
        state = level, status['message'] if level else ''
        if states.get(key, (0, '')) != state:
            states[key] = state
            word, severity = _STATES.get(level, (str(level), 'ERROR'))
            text = f'{word}: {status["message"]}'.removesuffix(': ')
            yield LogLine(time, severity, 'diagnostics', status['name'], text)


def _parameter_changes(message: Message, time: float) -> Iterator[LogLine]:
    event = {**message.values, 'new_parameters': []}
    for name, value in changed_values(event).items():
        yield LogLine(time, 'INFO', 'parameter', event['node'], _change(name, value, None))


def _change(name: str, value: object, before: object) -> str:
    now = 'was deleted' if value is None else f'= {json.dumps(value, ensure_ascii=False)}'
    was = '' if before is None else f' (was {json.dumps(before, ensure_ascii=False)})'
    return f'{name} {now}{was}'
