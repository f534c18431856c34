"""Where parts are joined, leaving out the video that each repeats so as to be decoded alone."""

from __future__ import annotations

import itertools

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.topics import Message, MessageLog
from skelarm_recording.recording.recording import LATEST_NS, Recording
from skelarm_recording.recording.video import VideoCamera


def repeated_video(earlier: Recording, part: Recording) -> dict[str, list[Message]]:
    """Return by topic the messages that a part begins with, and that the one before ends with."""
    before = earlier.recorded_log
    log = part.recorded_log
    repeated = {}
    for name, camera in part.cameras.items():
        if isinstance(camera, VideoCamera) and before and log and name in before.topics:
            repeated[name] = _repeated(before, log, name)
    return {name: messages for name, messages in repeated.items() if messages}


def _repeated(before: MessageLog, log: MessageLog, name: str) -> list[Message]:
    """They have one receive time, and end with the last message of the earlier part."""
    last = next(before.before(name, LATEST_NS), None)
    _, opening = next(itertools.groupby(log.read([name]), lambda own: own.receive_ns), (0, ()))
    found = []
    try:
        for message in opening:
            found.append(message)
            if last and message.data == last.data:
                return found
    except FormatError:  # What is damaged repeats nothing.
        pass
    return []
