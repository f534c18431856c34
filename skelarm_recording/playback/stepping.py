"""Stepped playback: the clock moves in steps, and the nodes finish with each before the next."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from skelarm_recording.messages.topics import Message
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.playback.lockstep import NodeUnderTest, OutputMessage, PlaybackError
from skelarm_recording.playback.schedule import ScheduledMessage

_SHORTEST_POLL_NS = 30_000
_LONGEST_POLL_NS = 2_000_000


def with_steps(
    messages: Iterable[ScheduledMessage],
    step_ns: int,
    first: ScheduledMessage,
    last: ScheduledMessage,
) -> Iterator[ScheduledMessage]:
    """Yield the ticks `first` and `last`, and between them messages and a tick for each step.

    Steps are whole multiples of `step_ns`, because a timer that was made before the first tick is
    due at whole multiples of its period.
    """
    yield first._replace(restored=True)
    due_ns = first.due_ns
    clock_ns = first.clock_ns
    for items in (messages, [last]):
        for item in items:
            next_step_ns = (clock_ns // step_ns + 1) * step_ns
            for tick_ns in range(next_step_ns, item.clock_ns, step_ns):
                due_ns = max(due_ns, item.due_ns - (item.clock_ns - tick_ns))
                yield ScheduledMessage(due_ns, tick_ns, None)
            due_ns = item.due_ns
            clock_ns = max(clock_ns, item.clock_ns)
            yield item


class Stepping:
    """Holds each message and tick back until the nodes under test have finished with the last.

    Attributes
    ----------
    outputs : list of OutputMessage, or None
        The caller may set a list here, to collect what the nodes publish.
    poll_ns : int
        How long to wait before asking again. It grows with the wait.
    """

    def __init__(self, nodes: NodeUnderTest, clock_ns: Callable[[], int], timeout: float) -> None:
        self.outputs: list[OutputMessage] | None = None
        self.poll_ns = _SHORTEST_POLL_NS
        self._nodes = nodes
        self._clock_ns = clock_ns
        self._timeout = timeout
        self._topic = ''
        self._waiting_since_ns: int | None = None

    def sent(self, topic: str, message: Message | None = None) -> None:
        """Note that a message, or a tick of the clock, was published."""
        self._topic = topic
        self._nodes.sent(topic)

    def allows(self, upcoming: Message | None, now_ns: int) -> bool:
        """Return whether the next message or tick may be sent.

        Raises
        ------
        PlaybackError
            If the wait has lasted longer than the timeout.
        """
        busy = self._nodes.busy()
        if not busy:
            self._waiting_since_ns = None
            for topic, payload in self._nodes.received():
                if self.outputs is not None:
                    self.outputs.append(OutputMessage(topic, payload, None, self._clock_ns()))
            return True
        if self._waiting_since_ns is None:
            self._waiting_since_ns = now_ns
        waited_ns = now_ns - self._waiting_since_ns
        self.poll_ns = min(max(waited_ns // 16, _SHORTEST_POLL_NS), _LONGEST_POLL_NS)
        if self._timeout and waited_ns > self._timeout * NS_PER_S:
            raise PlaybackError(
                f'{", ".join(busy)} did not finish with {self._topic} within {self._timeout:g} s, '
                f'with the clock at {self._clock_ns() / NS_PER_S:.3f} s'
            )
        return False
