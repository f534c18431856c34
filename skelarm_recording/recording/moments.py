"""A moment of a recording, found by what was said then."""

from __future__ import annotations

from skelarm_recording.errors import ParameterError
from skelarm_recording.recording.events import find_mark
from skelarm_recording.recording.logs import log_lines
from skelarm_recording.recording.recording import Recording


def find_moment(recording: Recording, text: str) -> float:
    """Return the time of a mark as `find_mark` does, or else of the first log line with the text.

    Raises
    ------
    ParameterError
        If there is neither.
    """
    try:
        return find_mark(recording.metadata, text)
    except ParameterError as error:
        wanted = text.casefold()
        for line in log_lines(recording.metadata, recording.recorded_log):
            if wanted in line.text.casefold():
                return line.time
        raise ParameterError(f'{error}, and no log line has that text') from None
