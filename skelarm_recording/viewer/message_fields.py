"""A topic's message at a time: its outline, and any part that is too long for that."""

from __future__ import annotations

from typing import Any

import numpy as np

from skelarm_recording.errors import ParameterError
from skelarm_recording.messages.topics import Message
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.recording import Recording
from skelarm_recording.series.batches import LATENCY_S
from skelarm_recording.series.run_series import topic_named
from skelarm_recording.viewer.query import Query, Reply, json_reply

#: A longer sequence or text is sent only when it is asked for; a sequence by the `PAGE`.
MAX_ELEMENTS = 500
MAX_TEXT = 2000
PAGE = 100
#: In place of `LATENCY_S` for images and clouds, which are slow to read.
_BULKY_LATENCY_S = 0.3


def message_reply(query: Query, recording: Recording) -> Reply:
    """Send the ``time`` and ``values`` of the latest message of ``topic``, or nothing before any.

    With a ``path`` of names and indices, the values are the whole text there, or a page of the
    sequence there from ``first`` on.
    """
    time = min(max(query.number('time'), -4e9), 4e9)
    message = _message_at(recording, query.text('topic'), time)
    if message is None:
        return json_reply({})
    path = query.text('path', '')
    if not path:
        values = _outline(message.values)
    elif isinstance(part := _part_at(message.values, path), str):
        values = part
    else:
        first = query.integer('first', 0, len(part), '0')
        values = _outline(part[first : first + PAGE])
    taken = (message.time_ns - recording.start_ns) / NS_PER_S
    return json_reply({'time': taken, 'values': values})


def _message_at(recording: Recording, name: str, time: float) -> Message | None:
    latency_s = _BULKY_LATENCY_S if topic_named(recording, name).is_bulky else LATENCY_S
    time_ns = recording.start_ns + round((time + 1e-6) * NS_PER_S)
    log = recording.log.without_frames()
    earlier = log.before(name, time_ns + round(latency_s * NS_PER_S))
    return next((message for message in earlier if message.time_ns <= time_ns), None)


def _part_at(values: Any, path: str) -> Any:
    try:
        for key in path.split('.'):
            values = values[key if isinstance(values, dict) else int(key)]
    except (LookupError, TypeError, ValueError):
        values = None
    if not isinstance(values, str | list | np.ndarray):
        raise ParameterError(f'the message has no text or sequence {path[:80]!r}')
    return values


def _outline(value: Any) -> Any:
    """Return values for JSON.

    ``$number`` is one that JSON lacks. ``$length`` stands for a long sequence, or for a long text
    that begins with ``$text``.
    """
    if isinstance(value, dict):
        return {name: _outline(item) for name, item in value.items()}
    if isinstance(value, list | np.ndarray):
        if len(value) > MAX_ELEMENTS:
            return {'$length': len(value)}
        return list(map(_outline, value.tolist() if isinstance(value, np.ndarray) else value))
    if isinstance(value, str):
        if len(value) > MAX_TEXT:
            return {'$text': value[:MAX_TEXT], '$length': len(value)}
        return value
    return value if abs(value) < 2**53 else {'$number': str(value)}
