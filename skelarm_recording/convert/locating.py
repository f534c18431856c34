"""A window that starts at a mark or a log line, as seconds of one source."""

from __future__ import annotations

import dataclasses
import warnings
from pathlib import Path

from skelarm_recording.convert.options import ReadOptions
from skelarm_recording.convert.retiming import extent_ns
from skelarm_recording.convert.sources import epochs_of, open_source
from skelarm_recording.errors import ParameterError, RecordingWarning
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.reading.finding import format_of
from skelarm_recording.recording.moments import find_moment
from skelarm_recording.recording.recording import Recording


def with_window_in_seconds(source: Path, options: ReadOptions) -> ReadOptions:
    """Return the options with the window in seconds. ParameterError if its text is not found."""
    selection = options.selection
    if not selection.start_at:
        return options
    with warnings.catch_warnings():
        warnings.simplefilter('ignore', RecordingWarning)  # Converting it will tell.
        with open_source(source, options) as recording:
            try:
                time = find_moment(recording, selection.start_at)
            except ParameterError as error:
                raise ParameterError(f'{source}: {error}') from None
            if format_of(source) == 'bag':
                time = _in_bag(recording, time)
            else:
                time -= (extent_ns(recording)[0] - recording.start_ns) / NS_PER_S
    start = time + selection.start
    end = min(selection.end, max(start + selection.duration, 0))
    window = dataclasses.replace(selection, start=max(start, 0), end=end, start_at='')
    return dataclasses.replace(options, selection=window)


def _in_bag(recording: Recording, time: float) -> float:
    """Move a time from the axis of frames to that of a bag's window, which counts messages."""
    before_ns = 0
    epochs = epochs_of(recording)
    for number, (epoch, begins) in enumerate(epochs, 1):
        log = epoch.log
        first_ns, last_ns = log.span_ns() or (0, 0)
        unlatched = [name for name, topic in log.topics.items() if not topic.latched]
        first_ns = next((message.receive_ns for message in log.read(unlatched)), first_ns)
        offset_ns = epoch.start_ns + round((time - begins) * NS_PER_S) - first_ns
        if first_ns + offset_ns <= last_ns or number == len(epochs):
            break
        before_ns += last_ns - first_ns
    return (before_ns + offset_ns) / NS_PER_S
