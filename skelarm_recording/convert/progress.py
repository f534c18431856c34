"""Progress reports for long conversions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from skelarm_recording.messages.topics import Message, MessageLog
from skelarm_recording.recording.frames import FrameBlock, Frames

#: Takes items, how many there are if that is known, and what is being done; yields the items.
Progress = Callable[[Iterable[Any], 'int | None', str], Iterator[Any]]


def no_progress(items: Iterable[Any], total: int | None, label: str) -> Iterator[Any]:
    """Show nothing."""
    return iter(items)


class ProgressFrames(Frames):
    """Frames that report each pass over all their channels."""

    def __init__(self, source: Frames, progress: Progress) -> None:
        self._source = source
        self._progress = progress
        self.length = source.length
        self.shapes = source.shapes
        self.meta = source.meta

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        if len(names) < len(self.shapes) or self.length <= self.block_rows(names):
            yield from self._source.blocks(names)
            return
        ticks = self._progress(range(self.length), self.length, 'writing frames')
        for block in self._source.blocks(names):
            yield block
            for _ in zip(range(len(block.times)), ticks, strict=False):
                pass
        next(ticks, None)


class ProgressLog(MessageLog):
    """A log that reports each pass over its messages."""

    def __init__(self, source: MessageLog, progress: Progress) -> None:
        self._source = source
        self._progress = progress
        self.topics = source.topics

    def count(self, topic: str) -> int:
        return self._source.count(topic)

    def span_ns(self) -> tuple[int, int] | None:
        return self._source.span_ns()

    def read(self, topics: Collection[str], start_ns: int | None = None) -> Iterator[Message]:
        total = sum(map(self.count, topics))
        return self._progress(self._source.read(topics, start_ns), total, 'writing messages')

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        return self._source.before(topic, end_ns)
