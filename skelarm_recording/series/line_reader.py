"""Lines through every message, read in blocks so that a long run takes little memory."""

from __future__ import annotations

import collections
import functools
import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.recording import EARLIEST_NS, LATEST_NS, Recording
from skelarm_recording.sampling import habits
from skelarm_recording.series.joint_topics import recorded_commands
from skelarm_recording.series.lines import NO_LINE, Line, in_order, unwrap
from skelarm_recording.series.signals import Reader

#: About this many messages of a topic make a block.
_BLOCK_MESSAGES = 4000
_BULKY_BLOCK_MESSAGES = 50
#: A block's overview has at most this many pixels.
_BUCKETS = 64
#: Samples that no view needs are kept up to this many, at 16 bytes each.
_MAX_SAMPLES = 1 << 20
_TURN = 2 * math.pi


class LineSource(NamedTuple):
    """How a line is read. An angle is unwrapped, and a command stands however old it is.

    An age is the time since the last of the messages that are read, whatever their values.
    """

    topic: str
    read: Reader
    is_angle: bool = False
    is_command: bool = False
    is_age: bool = False


class Viewport(NamedTuple):
    """From `start` to `end` seconds, on `width` pixels."""

    start: float
    end: float
    width: int


class _Overview(NamedTuple):
    """What is always kept of a block.

    Attributes
    ----------
    line
        Its extremes.
    gap_s
        How long a silence is a gap there: infinite with no steady rate.
    angles
        Of an angle, its first and last known value.
    """

    line: Line
    gap_s: float
    angles: tuple[float, ...]


#: The blocks that a view needs, and whether it needs the samples of each.
_Plan = dict[int, bool]


class LineReader:
    """Reads the lines of one recording. Overviews are all kept, and samples within a budget.

    Parameters
    ----------
    is_one_view
        Keep only what one view needs, and nothing for zooming in.
    """

    def __init__(self, recording: Recording, is_one_view: bool = False) -> None:
        self._recording = recording
        self._is_one_view = is_one_view
        log = recording.recorded_log
        self._first_ns, self._last_ns = (log and log.span_ns()) or (0, 0)
        self._block_counts: dict[str, int] = {}
        self._overviews: dict[tuple[LineSource, int], _Overview] = {}
        self._samples = collections.OrderedDict[tuple[LineSource, int], Line]()
        self._sample_count = 0

    def lines(
        self, sources: Sequence[LineSource], view: Viewport, deadline: float = math.inf
    ) -> tuple[list[Line], float]:
        """Read until the monotonic `deadline`, and return the lines and the fraction read.

        Parameters
        ----------
        sources
            The lines to read.
        view
            What is shown of them.
        deadline
            A reading of `time.monotonic`. At least one block is read, even after it.
        """
        is_late = False
        while True:
            plans = {source: self._plan(source, view) for source in sources}
            missing = self._missing(plans)
            if is_late or not missing:
                break
            for topic, block in sorted(missing, key=lambda key: key[1] / self._blocks(key[0])):
                unread = {source: plans[source] for source in missing[topic, block]}
                self._read(topic, block, unread, view)
                is_late = time.monotonic() > deadline
                if is_late:
                    break
        lines = [self._joined(source, plans[source]).within(*view) for source in sources]
        self._forget_samples(plans)
        planned = sum(map(len, plans.values()))
        return lines, 1 - sum(map(len, missing.values())) / max(planned, 1)

    def _seconds(self, time_ns: int) -> float:
        return (time_ns - self._recording.start_ns) / NS_PER_S

    def _blocks(self, topic: str) -> int:
        if topic not in self._block_counts:
            is_bulky = self._recording.topics[topic].is_bulky
            messages = _BULKY_BLOCK_MESSAGES if is_bulky else _BLOCK_MESSAGES
            self._block_counts[topic] = self._recording.log.count(topic) // messages + 1
        return self._block_counts[topic]

    def _block_ns(self, topic: str) -> int:
        """Return the span of receive times that each block of a topic has."""
        return (self._last_ns - self._first_ns) // self._blocks(topic) + 1

    def _block_at(self, topic: str, seconds: float) -> int:
        block_s = self._block_ns(topic) / NS_PER_S
        blocks = (seconds - self._seconds(self._first_ns)) / block_s
        return int(min(max(blocks, 0), self._blocks(topic) - 1))

    def _pixels_per_block(self, topic: str, view: Viewport) -> float:
        return view.width * self._block_ns(topic) / NS_PER_S / max(view.end - view.start, 1e-9)

    def _plan(self, source: LineSource, view: Viewport) -> _Plan:
        count = self._blocks(source.topic)
        first = self._block_at(source.topic, view.start)
        last = self._block_at(source.topic, view.end)
        # A line runs to the edges of the view. The samples there may be far away, in a silence,
        # or may have been received long before or after their stamps.
        while first > 0 and self._lies_between(source, first, after=view.start):
            first -= 1
        while last < count - 1 and self._lies_between(source, last, before=view.end):
            last += 1
        is_close = self._pixels_per_block(source.topic, view) > _BUCKETS
        earliest = 0 if source.is_angle else first
        return {block: is_close and block >= first for block in range(earliest, last + 1)}

    def _lies_between(
        self, source: LineSource, block: int, after: float = -math.inf, before: float = math.inf
    ) -> bool:
        """Return whether a block has been read, and has no sample outside two times."""
        if (overview := self._overviews.get((source, block))) is None:
            return False
        times = overview.line.times
        return not len(times) or bool(after < times[0] and times[-1] < before)

    def _missing(self, plans: dict[LineSource, _Plan]) -> dict[tuple[str, int], list[LineSource]]:
        """Return the sources that are still to be read, by topic and block."""
        missing = collections.defaultdict(list)
        for source, plan in plans.items():
            for block, needs_samples in plan.items():
                if (source, block) not in (self._samples if needs_samples else self._overviews):
                    missing[source.topic, block].append(source)
        return missing

    def _read(
        self, topic: str, block: int, plans: dict[LineSource, _Plan], view: Viewport
    ) -> None:
        first_ns = self._first_ns + block * self._block_ns(topic)
        end_ns = first_ns + self._block_ns(topic)
        if block == 0:
            first_ns = EARLIEST_NS
        if block == self._blocks(topic) - 1:
            end_ns = LATEST_NS
        found = {source: [NO_LINE] for source in plans}
        for batch in self._recording.batches(topic, first_ns, end_ns):
            times = (batch.time_ns - self._recording.start_ns) / NS_PER_S
            for source, parts in found.items():
                rows, values = source.read(batch)
                parts.append(Line(times[rows], values[:, 0].astype(float)))
        buckets = _BUCKETS
        if self._is_one_view:
            buckets = min(math.ceil(2 * self._pixels_per_block(topic, view)), _BUCKETS)
        gap_s = math.inf
        gap_times = None
        for source, parts in found.items():
            line = in_order(parts)
            # The sources of a topic mostly have the same times, and so the same gaps.
            if gap_times is None or not np.array_equal(line.times, gap_times):
                gap_s = self._gap_s(topic, line.times)
                gap_times = line.times
            source_gap_s = math.inf if source.is_command or source.is_age else gap_s
            if source.is_age:
                line = _ages_between(line.times)
            line = self._keep_overview(source, block, line, source_gap_s, buckets)
            if plans[source][block] or not self._is_one_view:
                self._samples[source, block] = line
                self._sample_count += len(line.times)

    @functools.cached_property
    def _joint_commands(self) -> set[str]:
        return recorded_commands(self._recording)

    def _gap_s(self, topic: str, times: np.ndarray) -> float:
        topics = self._recording.topics
        rhythm, _ = habits.rhythm_of(times)
        if not rhythm.period or topic in self._joint_commands:
            return math.inf
        return habits.stale_after(rhythm.period, habits.habit_of(topics[topic], rhythm))

    def _keep_overview(
        self, source: LineSource, block: int, line: Line, gap_s: float, buckets: int
    ) -> Line:
        """Keep a block's overview, and return its samples with their gaps marked."""
        values = np.where(np.isinf(line.values), np.nan, line.values)
        angles: tuple[float, ...] = ()
        if source.is_angle:
            values = unwrap(values)
            if len(known := values[np.isfinite(values)]):
                angles = known[0], known[-1]
        rows = np.flatnonzero(np.diff(line.times) > gap_s) + 1
        times = np.insert(line.times, rows, line.times[rows - 1])
        line = extremes = Line(times, np.insert(values, rows, np.nan))
        if len(times):
            extremes = line.within(times[0], times[-1], buckets)
        self._overviews[source, block] = _Overview(extremes, gap_s, angles)
        return line

    def _joined(self, source: LineSource, plan: _Plan) -> Line:
        known = [block for block in plan if (source, block) in self._overviews]
        gap_s = min((self._overviews[source, block].gap_s for block in known), default=math.inf)
        parts: list[Line] = []
        last_angle = None
        for block in known:
            line, _, angles = self._overviews[source, block]
            if plan[block] and (source, block) in self._samples:
                self._samples.move_to_end((source, block))
                line = self._samples[source, block]
            if angles:
                turns = 0 if last_angle is None else round((last_angle - angles[0]) / _TURN)
                line = Line(line.times, line.values + turns * _TURN)
                last_angle = angles[1] + turns * _TURN
            if len(line.times):
                if parts and line.times[0] - parts[-1].times[-1] > gap_s:
                    parts.append(_no_value(parts[-1].times[-1]))
                if parts and source.is_age:
                    parts.append(_age_at(line.times[0], parts[-1]))
                parts.append(line)
        if source.is_age:
            if parts and known[-1] == self._blocks(source.topic) - 1:
                parts.append(_age_at(self._seconds(self._last_ns), parts[-1]))
            return in_order([NO_LINE, *parts])
        if parts:
            parts += self._silent_ends(source, known, parts, max(gap_s, habits.MIN_FINAL_GAP_S))
        return in_order([NO_LINE, *parts])._replace(is_held=math.isinf(gap_s))

    def _silent_ends(
        self, source: LineSource, known: list[int], parts: list[Line], gap_s: float
    ) -> list[Line]:
        """Return the points that mark a gap before a line's first message, and after its last."""
        start = self._seconds(self._first_ns)
        end = self._seconds(self._last_ns)
        ends = []
        if known[0] == 0 and parts[0].times[0] - start > gap_s:
            ends.append(_no_value(start))
        if known[-1] == self._blocks(source.topic) - 1 and end - parts[-1].times[-1] > gap_s:
            ends.append(_no_value(end))
        return ends

    def _forget_samples(self, plans: dict[LineSource, _Plan]) -> None:
        """Drop the least recently used samples, down to the budget or to those that are in use."""
        while self._sample_count > _MAX_SAMPLES:
            source, block = next(iter(self._samples))
            if plans.get(source, {}).get(block):
                return
            self._sample_count -= len(self._samples.pop((source, block)).times)


def _ages_between(times: np.ndarray) -> Line:
    """Return the saw that rises from each time to the next."""
    peaks = np.diff(times, prepend=times[:1])
    return Line(times.repeat(2), np.column_stack([peaks, np.zeros(len(times))]).ravel())


def _age_at(time: float, earlier: Line) -> Line:
    time = max(time, earlier.times[-1])
    return Line(np.array([time]), np.array([time - earlier.times[-1]]))


def _no_value(time: float) -> Line:
    return Line(np.array([time]), np.array([np.nan]))
