"""The errors in a run's log, found cheaply enough to list many runs."""

from __future__ import annotations

import numpy as np

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.topics import LOG
from skelarm_recording.model.logs import DIAGNOSTICS, LogLine, log_lines
from skelarm_recording.model.recording import Recording
from skelarm_recording.series.signals import Signal

#: By type, the field of the level, and its values that are no errors: in ROS 1 and in ROS 2.
_HARMLESS_LEVELS = {
    LOG: (('level',), (1, 2, 4, 10, 20, 30)),
    DIAGNOSTICS: (('status', 'level'), (0, 1)),
}


def logged_errors(recording: Recording) -> list[LogLine]:
    """Return the lines of ``Recording.logs`` whose level is ERROR or FATAL."""
    log = recording.recorded_log
    topics = log.topics.values() if log else ()
    names = (topic.name for topic in topics if topic.type in _HARMLESS_LEVELS)
    # Levels are read a batch at a time, which is far quicker than making the lines.
    if not any(_may_have_error(batch) for name in names for batch in recording.batches(name)):
        return []
    lines = log_lines(recording.metadata, log)
    return [line for line in lines if line.level in ('ERROR', 'FATAL')]


def _may_have_error(batch: Batch) -> bool:
    topic = batch.topic
    field, harmless = _HARMLESS_LEVELS[topic.type]
    signal = Signal((topic.name, *field), ())
    try:
        signal.bind({topic.name: topic})
    except (FormatError, ParameterError):  # Its definition is missing, or is not the standard one.
        return False
    levels = signal.readers[topic.name](batch).values
    return not np.isin(levels[~np.isnan(levels)], harmless).all()
