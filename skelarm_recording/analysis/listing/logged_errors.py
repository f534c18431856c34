"""The errors on a run's ``/rosout``, found cheaply enough to list many runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.topics import LOG
from skelarm_recording.recording.logs import LogLine, rosout_line
from skelarm_recording.recording.recording import Recording

#: DEBUG, INFO and WARN, in ROS 1 and in ROS 2.
_HARMLESS_LEVELS = (1, 2, 4, 10, 20, 30)


def logged_errors(recording: Recording) -> list[LogLine]:
    """Return the lines of ``/rosout`` whose level is ERROR or FATAL, in order of time."""
    log = recording.recorded_log
    lines: list[LogLine] = []
    for name, topic in log.topics.items() if log else ():
        if topic.type == LOG:
            # Its definition may be missing, or not the standard one.
            with contextlib.suppress(FormatError, KeyError):
                for batch in recording.batches(name):
                    lines += _errors_in(batch, recording.start_ns)
    return sorted(lines)


def _errors_in(batch: Batch, start_ns: int) -> Iterator[LogLine]:
    # Levels are read a batch at a time, which is far quicker than making every line.
    is_harmless = np.isin(batch.columns['level',], _HARMLESS_LEVELS)
    rows = np.delete(np.arange(len(batch)), list(batch.columns.errors))
    for message in batch.take(rows[~is_harmless]).messages():
        line = rosout_line(message, start_ns)
        if line.level in ('ERROR', 'FATAL'):
            yield line
