"""A topic's message at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.model.recording import Recording
from skelarm_recording.series.batches import LATENCY_S
from skelarm_recording.series.run_series import topic_named

MAX_ELEMENTS, MAX_TEXT = 4096, 20_000
#: In place of `LATENCY_S` for images and clouds, which are slow to read.
_BULKY_LATENCY_S = 0.3


def message_at(recording: Recording, name: str, time: float) -> dict[str, Any]:
    """Return the ``time`` and ``values`` of a topic's latest message, or nothing before any."""
    latency_s = _BULKY_LATENCY_S if topic_named(recording, name).is_bulky else LATENCY_S
    time_ns = recording.start_ns + round((time + 1e-6) * NS_PER_S)
    for message in recording.log.before(name, time_ns + round(latency_s * NS_PER_S)):
        if message.time_ns <= time_ns:
            taken = (message.time_ns - recording.start_ns) / NS_PER_S
            return {'time': taken, 'values': _plain(message.values)}
    return {}


def _plain(value: Any) -> Any:
    """Return values for JSON. ``$number`` is one that JSON lacks; ``$more`` counts the rest."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | np.ndarray):
        first, more = value[:MAX_ELEMENTS], len(value) - MAX_ELEMENTS
        items = list(map(_plain, first.tolist() if isinstance(first, np.ndarray) else first))
        return [*items, {'$more': more}] if more > 0 else items
    if isinstance(value, str):
        more = len(value) - MAX_TEXT
        return f'{value[:MAX_TEXT]}... and {more:,} more characters' if more > 0 else value
    return value if abs(value) < 2**53 else {'$number': str(value)}
