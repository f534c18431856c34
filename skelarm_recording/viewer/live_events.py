"""The log lines, recent rates and findings of live topics."""

from __future__ import annotations

import collections
import dataclasses
import math
import time
from collections.abc import Callable, Iterator, Mapping

from skelarm_recording.analysis.findings.finding import Finding
from skelarm_recording.errors import FormatError
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.topics import LOG, Message
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.health import TopicReport
from skelarm_recording.recording.logs import DIAGNOSTICS, LogLine, diagnostic_lines, rosout_line
from skelarm_recording.recording.loss_spans import loss_spans

LOG_TYPES = (LOG, DIAGNOSTICS)
MAX_LINES = 5000
MAX_ERRORS = 100
RATE_WINDOW_S = 3.0


@dataclasses.dataclass
class _ErrorBurst:
    """A node's errors in a row: the first, the time of the last, and how many there were."""

    first: LogLine
    end: float
    count: int = 1


class LiveLogs:
    """The last log lines of one epoch, and its errors. Times count from the first."""

    def __init__(self) -> None:
        self._lines: collections.deque[LogLine] = collections.deque(maxlen=MAX_LINES)
        self._errors: collections.deque[_ErrorBurst] = collections.deque(maxlen=MAX_ERRORS)
        self._states: dict[tuple[str, str], tuple[int, str]] = {}
        self._zero_ns: int | None = None

    def add(self, batch: Batch) -> None:
        """Take messages of one of `LOG_TYPES`."""
        for receive_ns, data in zip(batch.receive_ns.tolist(), batch.payloads, strict=True):
            if self._zero_ns is None:
                self._zero_ns = receive_ns
            zero_ns = self._zero_ns
            message = Message(batch.topic, 0, receive_ns, receive_ns, 0, data=data)
            received = (receive_ns - zero_ns) / NS_PER_S
            try:
                if batch.topic.type == LOG:
                    lines = [rosout_line(message, zero_ns)]
                else:
                    lines = list(diagnostic_lines(message, received, self._states))
            except (FormatError, KeyError) as error:
                text = f'a message of {batch.topic.name} cannot be read ({error})'
                lines = [LogLine(received, 'WARN', 'unreadable', '', text)]
            self._lines += lines
            for line in lines:
                if line.level in ('ERROR', 'FATAL'):
                    self._count_error(line)

    def _count_error(self, line: LogLine) -> None:
        """A node's errors in a row are one finding, until it has been quiet for a second."""
        for burst in self._errors:
            is_alike = burst.first.node == line.node and burst.first.level == line.level
            if is_alike and line.time - burst.end < 1:
                burst.end = max(burst.end, line.time)
                burst.count += 1
                return
        self._errors.append(_ErrorBurst(line, line.time))

    def _shift(self, start_ns: int) -> float:
        return ((self._zero_ns or 0) - start_ns) / NS_PER_S

    def lines(self, start_ns: int) -> list[LogLine]:
        """Return the lines in order, with times from `start_ns`."""
        shift = self._shift(start_ns)
        moved = (line._replace(time=line.time + shift) for line in list(self._lines))
        return sorted(moved, key=lambda line: line.time)

    def errors(self, start_ns: int) -> Iterator[Finding]:
        """Yield the errors, with times from `start_ns`."""
        shift = self._shift(start_ns)
        for burst in self._errors:
            line = burst.first
            start = line.time + shift
            text = f'{line.node}: {line.text}'
            if burst.count > 1:
                text += f' (and {burst.count - 1:,} more errors of this node)'
            yield Finding(start, burst.end + shift, start, 'error', line.level, text)


class RecentRates:
    """Messages per second of the wall clock, so that they fall to 0 when a simulator stops."""

    def __init__(self) -> None:
        self._counts: collections.deque[tuple[float, dict[str, int]]] = collections.deque()

    def update(self, received: dict[str, int]) -> dict[str, float]:
        """Take each topic's count so far, and return its rate."""
        now = time.monotonic()
        self._counts.append((now, received))
        while len(self._counts) > 1 and now - self._counts[1][0] >= RATE_WINDOW_S:
            self._counts.popleft()
        then, before = self._counts[0]
        seconds = (now - then) or math.nan
        return {name: (count - before.get(name, 0)) / seconds for name, count in received.items()}


def health_findings(
    reports: Mapping[str, TopicReport],
    start_ns: int,
    channels_of: Callable[[str], list[str]],
) -> Iterator[Finding]:
    """Yield the gaps and losses of the topics' reports.

    Parameters
    ----------
    start_ns
        The time that is 0 s on the page's axis.
    channels_of
        Gives the ids of the channels to plot for a topic.
    """
    for topic, report in reports.items():
        channels = tuple(channels_of(topic))
        for start, end in report['gaps']:
            text = f'a silence of {end - start:.1f} s in {topic}'
            yield Finding(start, end, start, 'gap', 'WARN', text, channels)
        for span in loss_spans(report):
            start = (span['start_ns'] - start_ns) / NS_PER_S
            end = (span['end_ns'] - start_ns) / NS_PER_S
            text = f'{span["count"]:,} messages of {topic} were lost before the viewer'
            if span['kind'] == 'overflows':
                text = f"the viewer's queue of {topic} was full, so messages may be lost"
            elif span['kind'] == 'stalls':
                text = f'the viewer stalled, and messages of {topic} are missing'
            yield Finding(start, end, start, 'loss', 'WARN', text, channels)
