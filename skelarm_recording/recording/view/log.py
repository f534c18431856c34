"""The messages of a view: those of its slices, in one order of time."""

from __future__ import annotations

import functools
import heapq
import math
from collections.abc import Callable, Collection, Iterator, Sequence

from skelarm_recording.messages.topics import Message, MessageLog, Topic, arrival_order
from skelarm_recording.recording.view.slices import Slice

#: The first and last receive time of a slice's messages.
_Span = tuple[int, int]


class ViewLog(MessageLog):
    """The messages of slices that follow one another or overlap."""

    def __init__(self, slices: Sequence[Slice]) -> None:
        self._slices = slices

    @functools.cached_property
    def topics(self) -> dict[str, Topic]:  # type: ignore[override]
        return {name: topic for each in self._slices for name, topic in each.topics().items()}

    @functools.cached_property
    def _spans(self) -> list[tuple[Slice, _Span]]:
        spans = [(each, each.span_ns()) for each in self._slices]
        return [(each, span) for each, span in spans if span is not None]

    def count(self, topic: str) -> int:
        return sum(each.count(topic) for each in self._slices)

    def span_ns(self) -> _Span | None:
        if not self._spans:
            return None
        firsts, lasts = zip(*(span for _, span in self._spans), strict=True)
        return min(firsts), max(lasts)

    def shift_at(self, receive_ns: int) -> int:
        for each in reversed(self._slices[1:]):
            if each.start_ns <= receive_ns:
                return each.shift_at(receive_ns)
        return self._slices[0].shift_at(receive_ns)

    def read(self, topics: Collection[str], start_ns: int | None = None) -> Iterator[Message]:
        if len(self._slices) == 1:
            return self._slices[0].read(topics, start_ns)
        openings = [(first_ns, each) for each, (first_ns, _) in self._spans]
        return _merged(openings, lambda each: each.read(topics, start_ns), arrival_order)

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        if len(self._slices) == 1:
            return self._slices[0].before(topic, end_ns)
        openings = [(-last_ns, each) for each, (_, last_ns) in self._spans]
        return _merged(openings, lambda each: each.before(topic, end_ns), _newest_first)


def _newest_first(message: Message) -> tuple[int, int]:
    return -message.receive_ns, -message.arrival


def _merged(
    openings: list[tuple[int, Slice]],
    messages_of: Callable[[Slice], Iterator[Message]],
    key: Callable[[Message], tuple[int, int]],
) -> Iterator[Message]:
    """Merge the slices' messages, opening each slice only when it is reached.

    `heapq.merge` would open all at once, and each holds memory while it is open.

    Parameters
    ----------
    openings
        Each slice, after a number that no `key` of its messages begins below.
    messages_of
        Gives the messages of a slice, in the order of `key`.
    """
    waiting: list[tuple[tuple[int, int], int, Message, Iterator[Message]]] = []

    def queue_next(number: int, messages: Iterator[Message]) -> None:
        message = next(messages, None)
        if message is not None:
            heapq.heappush(waiting, (key(message), number, message, messages))

    def take_until(bound: float) -> Iterator[Message]:
        while waiting and waiting[0][0][0] < bound:
            _, number, message, messages = heapq.heappop(waiting)
            yield message
            queue_next(number, messages)

    for number, (bound, each) in sorted(enumerate(openings), key=lambda item: item[1][0]):
        yield from take_until(bound)
        queue_next(number, messages_of(each))
    yield from take_until(math.inf)
