"""Where parts are joined, leaving out the video that each repeats so as to be decoded alone."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.topics import Message, MessageLog, arrival_order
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


class LogWithoutRepeats(MessageLog):
    """A part's messages, without those that `repeated_video` gives."""

    def __init__(self, log: MessageLog, repeated: Mapping[str, list[Message]]) -> None:
        self._log = log
        self._counts = {name: len(messages) for name, messages in repeated.items()}
        self._ends = {name: arrival_order(messages[-1]) for name, messages in repeated.items()}
        self.topics = log.topics

    def count(self, topic: str) -> int:
        return self._log.count(topic) - self._counts.get(topic, 0)

    def span_ns(self) -> tuple[int, int] | None:
        return self._log.span_ns()

    def read(self, topics: Collection[str], start_ns: int | None = None) -> Iterator[Message]:
        return filter(self._is_new, self._log.read(topics, start_ns))

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        return filter(self._is_new, self._log.before(topic, end_ns))

    def _is_new(self, message: Message) -> bool:
        end = self._ends.get(message.topic)
        return end is None or arrival_order(message) > end
