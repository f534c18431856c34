"""The conditions of ``snapshot_on``, tested on every live message."""

from __future__ import annotations

import time
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from skelarm_recording.errors import ParameterError
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.topics import LOG, Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.repeats import REPEAT_S, repeat_key
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.sampling.events import MAX_MARK_CHARS
from skelarm_recording.series.condition_watch import ConditionWatch, Moments
from skelarm_recording.series.conditions import Condition, Name
from skelarm_recording.series.values import is_known

#: A condition fires again once it has been false for this long, so noise at a limit fires once.
REARM_NS = NS_PER_S // 10
#: How many distinct log lines a condition remembers. The one not seen for longest is forgotten.
MAX_REMEMBERED_LINES = 10_000
#: Each mark is synced to disk, so a node whose every line is new must not set their pace.
MAX_MARKS_PER_NODE_AND_SECOND = 20
#: The mark of a log line gives this much of the condition, which leaves room for the line.
_MAX_CONDITION_CHARS = 200
_LONG_AGO_NS = -(2**62)
_LINE_FIELDS = ('level', 'name', 'msg')
#: How any recorder's log line on a mark begins. Two would otherwise quote each other for ever.
_MARK_LINE_STARTS = ("mark: '", 'mark: "')


class Firing(NamedTuple):
    """A moment at which a condition calls for a mark.

    Attributes
    ----------
    text
        That of the mark.
    source, summary
        For a log line, its node, and the node with the text. Otherwise both are the condition.
    key
        What its repeats share.
    """

    time_ns: int
    text: str
    source: str
    summary: str
    key: str
    is_log_line: bool


class _RecentLines:
    """The log lines that have met a condition, each until it has not come for `repeat_ns`."""

    def __init__(self, repeat_ns: int) -> None:
        self._repeat_ns = repeat_ns
        self._seen_ns: OrderedDict[int, int] = OrderedDict()
        self._second = 0
        self._marks_in_second: Counter[str] = Counter()

    def fires(self, time_ns: int, level: float, node: str, text: str) -> bool:
        """Note a line, and return whether it is to leave a mark."""
        key = hash(repeat_key(level, node, text))  # The text may be of any length.
        is_new = key not in self._seen_ns or time_ns - self._seen_ns[key] > self._repeat_ns
        if is_new and not self._count_mark(time_ns, node):
            return False  # It is not noted, so it fires if it comes again.
        self._seen_ns[key] = time_ns
        self._seen_ns.move_to_end(key)
        if len(self._seen_ns) > MAX_REMEMBERED_LINES:
            self._seen_ns.popitem(last=False)
        return is_new

    def _count_mark(self, time_ns: int, node: str) -> bool:
        """Count one more mark of a node, and return whether it is within the limit."""
        if time_ns // NS_PER_S != self._second:
            self._second = time_ns // NS_PER_S
            self._marks_in_second.clear()
        self._marks_in_second[node] += 1
        return self._marks_in_second[node] <= MAX_MARKS_PER_NODE_AND_SECOND


class _Trigger:
    """One condition. It fires for each new log line that makes it true, or else as it turns true.

    Attributes
    ----------
    error
        Why it cannot be tested; empty if it can.
    """

    def __init__(self, watch: ConditionWatch, repeat_ns: int) -> None:
        self.watch = watch
        self.error = ''
        self._repeat_ns = repeat_ns
        self.rearm()

    def rearm(self) -> None:
        """Forget what has fired."""
        self._lines = _RecentLines(self._repeat_ns)
        self._is_true = False
        #: When it last became true, or stopped being so.
        self._changed_ns = _LONG_AGO_NS

    def test(
        self, batches: Sequence[Batch], topics: Mapping[str, Topic], now_ns: int | None
    ) -> list[Firing]:
        """Take the next messages. ParameterError if the condition does not suit them."""
        self.watch.bind(topics)
        logs = self._names_by_log_topic(topics)
        for topic in logs:
            for field in _LINE_FIELDS:
                self.watch.also_read((topic, field))
        moments = self.watch.advance(batches, now_ns)
        holds_anyway = self._holds(moments, unknown=logs.values())
        fired = list(self._rising_edges(moments.times_ns, holds_anyway))
        if not logs:
            return fired
        holds_by_lines = self._holds(moments, unknown=[]) & ~holds_anyway
        for topic, names in logs.items():
            is_cause = holds_by_lines
            if len(logs) > 1:
                others = [logs[other] for other in logs if other != topic]
                is_enough = self._holds(moments, unknown=others)
                is_needed = ~self._holds(moments, unknown=[names])
                is_cause = holds_by_lines & (is_enough | is_needed)
            fired += self._new_lines(moments, topic, is_cause)
        return fired

    def _names_by_log_topic(self, topics: Mapping[str, Topic]) -> dict[str, list[Name]]:
        """Return those of the condition's names that are fields of a log line."""
        found: dict[str, list[Name]] = {}
        for signal in self.watch.signals:
            if signal.name in self.watch.condition.names and not signal.is_age:
                for topic in signal.readers:
                    if topics[topic].type == LOG:
                        found.setdefault(topic, []).append(signal.name)
        return found

    def _holds(self, moments: Moments, unknown: Iterable[list[Name]]) -> np.ndarray:
        """Tell at which moments the condition would hold if some names were not known."""
        values = dict(moments.values)
        for names in unknown:
            for name in names:
                values[name] = np.full_like(values[name], np.nan)
        holds = (self.watch.condition.truth(values) == 1).any(axis=1)
        return np.resize(holds, len(moments.times_ns))

    def _rising_edges(self, times_ns: np.ndarray, holds: np.ndarray) -> Iterator[Firing]:
        for time_ns in times_ns[np.diff(holds, prepend=self._is_true)].tolist():
            self._is_true = not self._is_true
            if self._is_true and time_ns - self._changed_ns >= REARM_NS:
                text = self.watch.condition.text
                summary = _shortened(text, _MAX_CONDITION_CHARS)
                yield Firing(time_ns, text, summary, summary, key=text, is_log_line=False)
            self._changed_ns = time_ns

    def _new_lines(self, moments: Moments, topic: str, is_cause: np.ndarray) -> Iterator[Firing]:
        levels, nodes, texts = (moments.values[topic, field][:, 0] for field in _LINE_FIELDS)
        condition = _shortened(self.watch.condition.text, _MAX_CONDITION_CHARS)
        for row in np.flatnonzero(is_cause & is_known(levels)):
            time_ns = int(moments.times_ns[row])
            if self._lines.fires(time_ns, levels[row], nodes[row], texts[row]):
                line = f'{nodes[row]}: {texts[row]}'
                key = repeat_key(float(levels[row]), str(nodes[row]), texts[row])
                yield Firing(
                    time_ns,
                    text=_shortened(f'{condition}: {line}', MAX_MARK_CHARS),
                    source=_shortened(str(nodes[row]), _MAX_CONDITION_CHARS),
                    summary=_shortened(line, _MAX_CONDITION_CHARS),
                    key=f'{condition}: {key}',
                    is_log_line=True,
                )


class Triggers:
    """Finds the moments at which conditions become true, or a new log line meets them.

    Parameters
    ----------
    conditions
        The text of each.
    joint_topics
        The names and globs of the topics that give ``q``, ``dq`` and ``tau``.
    logger
        The recorder's own name in ``/rosout``. Its lines repeat the conditions, so are ignored.
    black_box_s
        The seconds before its trigger that a snapshot holds. A line that comes again within them
        is a repeat, as each of its snapshots would otherwise run into the next for ever.
    """

    def __init__(
        self,
        conditions: Sequence[str],
        joint_topics: Sequence[str],
        logger: str = '',
        black_box_s: float = 0.0,
    ) -> None:
        repeat_ns = round(max(REPEAT_S, black_box_s) * NS_PER_S)
        self._triggers = [
            _Trigger(ConditionWatch(Condition(text), joint_topics), repeat_ns)
            for text in conditions
        ]
        self._logger = logger
        self._began_ns = time.time_ns()
        self._began_monotonic_ns = time.monotonic_ns()

    def wants(self, topic: str, kind: str) -> bool:
        """Return whether a condition may read a topic of this type."""
        signals = (signal for trigger in self._triggers for signal in trigger.watch.signals)
        return any(signal.wants(topic, kind) for signal in signals)

    def problems(self) -> list[str]:
        """Return a sentence on each condition that is not being tested in full."""
        found = [trigger.error for trigger in self._triggers if trigger.error]
        for trigger in self._triggers:
            if not trigger.error:
                watch = trigger.watch
                found += [str(watch.condition.error(text)) for text in watch.unknown_names()]
        return found

    def restart(self, now_ns: int) -> None:
        """Start afresh, after a jump of the clock to this reading."""
        for trigger in self._triggers:
            trigger.watch.restart(now_ns)
            trigger.rearm()

    def test(self, drain: Drain, topics: Mapping[str, Topic]) -> list[Firing]:
        """Return the marks that a drain's messages call for, in order of time."""
        if not self._triggers:
            return []
        batches = [
            self._live_lines(batch) if batch.topic.type == LOG else batch
            for batch in drain.batches
        ]
        # Behind a backlog, a topic may only seem to be silent.
        now_ns = None if drain.is_backlog else drain.now_ns
        fired: list[Firing] = []
        for trigger in self._triggers:
            try:
                fired += trigger.test(batches, topics, now_ns)
            except ParameterError as error:
                trigger.error = str(error)
        return sorted(fired, key=lambda firing: firing.time_ns)

    def _live_lines(self, batch: Batch) -> Batch:
        """Leave out the recorders' lines, and old ones that ``/rosout`` repeats to a newcomer."""
        columns = batch.columns
        if columns.errors:
            is_malformed = np.isin(range(len(batch)), list(columns.errors))
            return self._live_lines(batch.where(~is_malformed))
        stamps_ns = (
            columns['stamp', 'sec'].astype(np.int64) * NS_PER_S + columns['stamp', 'nanosec']
        )
        # If the wall clock has been set back, new lines have stamps from before our start.
        running_ns = time.monotonic_ns() - self._began_monotonic_ns
        began_ns = min(self._began_ns, time.time_ns() - running_ns)
        is_old = (stamps_ns > 0) & (stamps_ns < began_ns) & batch.topic.latched
        is_ours = [
            node == self._logger or text.startswith(_MARK_LINE_STARTS)
            for node, text in zip(columns['name',], columns['msg',], strict=True)
        ]
        return batch.where(~is_old & ~np.array(is_ours, bool))


def _shortened(text: str, max_chars: int) -> str:
    return text if len(text) <= max_chars else text[: max_chars - 3] + '...'
