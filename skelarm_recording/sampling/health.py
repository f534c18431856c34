"""How good a run was: what is counted per topic, and the report that is stored and printed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.model.selection import matches

#: A steady topic has a gap when it is silent this many times its period, and this long.
GAP_PERIODS, GAP_NS = 5, NS_PER_S
_STEADY_AFTER = 4
_MAX_GAPS = 50
#: A latched topic with this many messages is a stream, of which a steady rate is expected.
_STREAM_MESSAGES = 20
_NEVER_STEADY = ('*/rosout', '*/tf_static')

#: The counts that spell trouble, and how to say each.
TROUBLES = {
    'dropped': 'dropped because the disk or encoder fell behind',
    'lost': 'lost by the middleware',
    'bad': 'could not be read or encoded',
    'late': 'came too late for their frame (raise reorder_window)',
    'backward': 'had a stamp before the previous one',
    'foreign_clock': 'were stamped on another clock, so their receive time was used',
}


@dataclass
class TopicHealth:
    """The counts of one topic in one file. See docs/health.md for their meaning."""

    received: int = 0
    stored: int = 0
    dropped: int = 0
    lost: int = 0
    bad: int = 0
    late: int = 0
    backward: int = 0
    foreign_clock: int = 0
    unstamped: int = 0
    cause: str = ''
    #: The time of the latest message, and when the last one was received.
    last_ns: int | None = None
    heard_ns: int | None = None
    intervals: int = 0
    span_ns: int = 0
    longest_ns: int = 0
    gaps: list[tuple[int, int]] = field(default_factory=list)

    def saw(self, time_ns: int) -> None:
        """Count a message, in order of time."""
        self.received += 1
        if self.last_ns is None:
            self.last_ns = time_ns
            return
        self.intervals += 1
        interval = time_ns - self.last_ns
        if interval > 0:
            if interval > GAP_NS and self.is_gap(interval) and len(self.gaps) < _MAX_GAPS:
                self.gaps.append((self.last_ns, time_ns))
            if interval > self.longest_ns:
                self.longest_ns = interval
            self.span_ns += interval
            self.last_ns = time_ns

    def reject(self, error: Exception) -> None:
        """Count a message that is of no use, and keep the first reason."""
        self.bad, self.cause = self.bad + 1, self.cause or str(error)

    def is_gap(self, silence_ns: int) -> bool:
        """Return whether a silence is out of character for this topic."""
        usual = self.span_ns - sum(end - start for start, end in self.gaps)
        enough = self.intervals >= _STEADY_AFTER and silence_ns > GAP_NS
        return enough and silence_ns * self.intervals > GAP_PERIODS * usual

    def report(self, start_ns: int, end_ns: int, topic: Topic | None) -> dict[str, Any]:
        """Return the stored form. The topic has been silent since it was heard, up to `end_ns`."""
        latched = bool(topic and topic.latched)
        if topic and self.received >= _STREAM_MESSAGES and not matches(topic.name, _NEVER_STEADY):
            latched = False
        silence = 0 if latched or self.heard_ns is None else max(end_ns - self.heard_ns, 0)
        gaps = [] if latched else list(self.gaps)
        if self.is_gap(silence):
            gaps.append((end_ns - silence, end_ns))
        counts = ('received', 'stored', *TROUBLES, 'unstamped')
        return {
            **{name: getattr(self, name) for name in counts},
            'rate': self.intervals * NS_PER_S / self.span_ns if self.span_ns else 0.0,
            'longest_gap': 0.0 if latched else max(self.longest_ns, silence) / NS_PER_S,
            'gaps': [[(time - start_ns) / NS_PER_S for time in gap] for gap in gaps],
            'latched': latched,
            'cause': self.cause,
        }


def troubles(topics: Mapping[str, Mapping[str, Any]]) -> Iterator[tuple[tuple[str, str], str]]:
    """Yield the topic and kind of each thing that went wrong, and a sentence on it."""
    for topic, report in topics.items():
        if not report['received'] and report['cause'] and not report['bad']:
            yield (topic, 'silent'), f'{topic} never spoke: {report["cause"]}'
        for kind, words in TROUBLES.items():
            if report[kind]:
                cause = f' ({report["cause"]})' if kind == 'bad' else ''
                yield (topic, kind), f'{topic}: {report[kind]} messages {words}{cause}'
        if gaps := report['gaps']:
            start, end = max(gaps, key=lambda gap: gap[1] - gap[0])
            others = f', the longest of {len(gaps)} gaps' if len(gaps) > 1 else ''
            yield (topic, 'gap'), f'{topic} went silent from {start:.2f} s to {end:.2f} s{others}'


def report_lines(health: Mapping[str, Any]) -> list[str]:
    """Return a stored report as a table, and then its problems."""
    counts = ('received', 'stored', 'dropped', 'lost')
    rows: list[tuple[str, ...]] = [('topic', *counts, 'Hz', 'longest gap')]
    for topic, report in health.get('topics', {}).items():
        steady = report.get('received', 0) > 1 and not report.get('latched')
        timing = f'{report.get("rate", 0):.1f}', f'{report.get("longest_gap", 0):.3f} s'
        cells = (str(report.get(name, 0)) for name in counts)
        rows.append((topic, *cells, *(timing if steady else ('-', '-'))))
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ['  '.join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]
    problems = [f'problem: {text}' for text in health.get('problems', ())]
    return [*(lines if len(rows) > 1 else ()), *problems]
