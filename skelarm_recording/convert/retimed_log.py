"""The messages of a trimmed or resampled recording."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Collection, Iterator

from skelarm_recording.convert.frame_map import FrameMap
from skelarm_recording.messages.topics import Message, MessageLog
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.messages.video_lead_in import has_video

#: How far a message's receive time may lie from its time. Reading skips what is further out.
MAX_LAG_NS = 60 * NS_PER_S


class RetimedLog(MessageLog):
    """The messages of a window, after the latched ones that still held when it began.

    Attributes
    ----------
    carried
        The latched messages from before the window, in order of arrival.
    """

    def __init__(self, source: MessageLog, frame_map: FrameMap, start_ns: int) -> None:
        self._source = source
        self._frame_map = frame_map
        self._start_ns = start_ns
        self._videos = {name for name, own in source.topics.items() if has_video(source, own)}
        self.carried = frame_map.trim.carried(source, source.topics.values())

    @functools.cached_property
    def _survey(self) -> tuple[collections.Counter[str], tuple[int, int] | None]:
        counts: collections.Counter[str] = collections.Counter()
        span = None
        for message in self.read(self._source.topics):
            counts[message.topic] += 1
            span = span[0] if span else message.receive_ns, message.receive_ns
        return counts, span

    @functools.cached_property
    def topics(self) -> dict:  # type: ignore[override]
        return {name: topic for name, topic in self._source.topics.items() if self.count(name)}

    def count(self, topic: str) -> int:
        return self._survey[0][topic]

    def span_ns(self) -> tuple[int, int] | None:
        return self._survey[1]

    def read(self, topics: Collection[str], start_ns: int | None = None) -> Iterator[Message]:
        inside = self._inside(topics)
        first = next(inside, None)
        # At their own receive times, latched messages would make playback begin too early.
        begin_ns = min(self._start_ns, first.receive_ns) if first else self._start_ns
        carried = (old for old in self.carried if old.topic in topics)
        opening = [old.moved(0, old.time_ns, begin_ns) for old in carried]
        if first:
            opening.append(first)
        for message in itertools.chain(opening, inside):
            if start_ns is None or message.receive_ns >= start_ns:
                yield message

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        earlier = itertools.takewhile(lambda m: m.receive_ns < end_ns, self.read([topic]))
        return reversed(list(earlier))

    def _inside(self, topics: Collection[str]) -> Iterator[Message]:
        trim = self._frame_map.trim
        renumber = functools.lru_cache(256)(lambda frame: int(self._frame_map.renumber(frame)))
        latched = {name for name, topic in self._source.topics.items() if topic.latched}
        from_ns = trim.first_ns - MAX_LAG_NS if trim.cuts_start else None
        for old in self._source.read(topics, from_ns):
            # What is latched takes effect when it is received, however old its stamp is.
            is_inside = trim.holds(old.receive_ns if old.topic in latched else old.time_ns)
            if old.topic in self._videos:  # It goes on where its lead-in ends.
                is_inside = old.receive_ns >= trim.first_ns and old.time_ns <= trim.last_ns
            if is_inside:
                yield old.moved(renumber(old.frame), old.time_ns, old.receive_ns)
            elif old.receive_ns > trim.last_ns + MAX_LAG_NS:
                return
