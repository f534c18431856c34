"""A bag's time axis: its receive times, or the clock of its stamps where that is another one."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from skelarm_recording.formats.bag.reading.reader import Bag
from skelarm_recording.formats.bag.reading.resets import RESET_NS
from skelarm_recording.messages.stamps import FOREIGN_NS, STAMPS_ARE_THE_AXIS, leading_times_ns
from skelarm_recording.messages.topics import JOINT_STATE, TF_MESSAGE
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.sampling.epochs import is_jump

#: A longer silence of all topics is taken for a leap of the clock.
LEAP_NS = 3600 * NS_PER_S
_CLOCK = 'rosgraph_msgs/msg/Clock'
#: Two clocks run at different speeds if they part by this much, and by this share of the time.
_DRIFT_NS, _DRIFT_SHARE = NS_PER_S // 2, 0.05
_PROBED_MESSAGES = 25


@dataclass(frozen=True, eq=False)
class Span:
    """Messages among which the time axis does not jump.

    Attributes
    ----------
    segment, received_ns
        The number of the bag's clock segment, and the span's first and last receive time.
    knots
        Shape (2, N): receive times, and the stamps' clock at each. None if that is not the axis.
    """

    bag: Bag
    segment: int
    received_ns: tuple[int, int]
    knots: np.ndarray | None = None

    @property
    def extent_ns(self) -> tuple[int, int]:
        """The first and last time on the axis."""
        return self.received_ns if self.knots is None else tuple(self.knots[1, [0, -1]].tolist())

    def runs(
        self,
        topics: Collection[str],
        start_ns: float = -math.inf,
        end_ns: float = math.inf,
        backwards: bool = False,
        at_least: int = 0,
    ) -> Iterator[np.ndarray]:
        """Yield as `Bag.runs` does, with all times on the axis."""
        low, high = self.received_ns
        if self.knots is None:
            window = max(low, start_ns), min(high, end_ns)
            yield from self.bag.runs(topics, self.segment, *window, backwards, at_least)
            return
        received, stamps = self.knots
        low = int(received[max(np.count_nonzero(stamps < start_ns) - 1, 0)])
        high = int(received[min(np.count_nonzero(stamps <= end_ns), len(stamps) - 1)])
        for run in self.bag.runs(topics, self.segment, low, high, backwards, at_least):
            run, near = run.copy(), received.searchsorted(run['time'][[0, -1]] + [0, 1])
            xs, ys = self.knots[:, max(near[0] - 1, 0) : near[1] + 1]
            elapsed = np.interp(run['time'] - xs[0], xs - xs[0], ys - ys[0])
            run['time'] = ys[0] + elapsed.round().astype(np.int64)
            run = run.compress((run['time'] >= start_ns) & (run['time'] <= end_ns))
            if len(run):
                yield run


def spans_of(bag: Bag, clock: str = '') -> tuple[list[Span], list[str]]:
    """Return the spans on the axis ``stamps`` or ``received``, or on the better one; and notes."""
    spans = list[Span]()
    notes = list[str]()
    for segment in range(len(bag.segments_ns)):
        for span in _between_leaps(bag, segment):
            topic = '' if clock == 'received' else _clock_topic(span, is_forced=clock == 'stamps')
            own = _on_stamps(span, topic) if topic else []
            spans += own or [span]
            if own and not notes:
                notes.append(_note(own[0], topic))
    return spans, notes


def _note(span: Span, topic: str) -> str:
    (first, last) = span.received_ns
    (start, end) = span.extent_ns
    return (
        f'the stamps of {topic} are on another clock than the receive times, which it follows at '
        f'{(end - start) / max(last - first, 1):.3g} times their speed. '
        f'{STAMPS_ARE_THE_AXIS}; convert --clock received gives the other'
    )


def _between_leaps(bag: Bag, segment: int) -> list[Span]:
    first_ns, last_ns = bag.segments_ns[segment]
    edges = [first_ns]
    if last_ns - first_ns > LEAP_NS:
        extents = bag.extents(segment)
        if (np.abs(np.diff(extents.ravel())) > LEAP_NS).any():
            times = np.empty(0, np.int64)
            for run in bag.runs(bag.names, segment):
                times = np.concatenate([times[-1:], run['time']])
                for row in np.flatnonzero(np.diff(times) > LEAP_NS).tolist():
                    edges += times[row : row + 2].tolist()
    edges.append(last_ns)
    return [Span(bag, segment, ends) for ends in zip(edges[::2], edges[1::2], strict=True)]


def _stamps(span: Span, topic: str, run: np.ndarray) -> np.ndarray:
    """Return, shaped (2, N), the receive time and stamp of each message that has one."""
    payloads = [data or b'' for data in span.bag.load(run)]
    if span.bag.topics[topic].type == TF_MESSAGE:  # Use the first transform's stamp.
        payloads = [data[:4] + data[8:16] for data in payloads]
    stamps = leading_times_ns(payloads)
    return np.vstack([run['time'], stamps])[:, stamps > 0]


def _clock_topic(span: Span, is_forced: bool) -> str:
    """Return the topic whose stamps should be the time axis, if the receive times should not."""
    ranks = {JOINT_STATE: 0, TF_MESSAGE: 2, _CLOCK: 3}
    stamped = [
        (ranks.get(topic.type, 1), topic.is_bulky, not name.endswith('/joint_states'), name)
        for name, topic in span.bag.topics.items()
        if (topic.schema.stamped or topic.type in ranks) and not name.endswith('/tf_static')
    ]
    probes = ((rank[-1], _probe(span, rank[-1])) for rank in sorted(stamped))
    verdicts = ((name, verdict) for name, verdict in probes if verdict)
    name, verdict = next(verdicts, ('', 'same'))
    # One device with a clock of its own is no reason to move all the others.
    may_be_one_device = verdict in ('apart', 'slipping') and not is_forced
    if may_be_one_device and any(own == 'same' for _, own in verdicts):
        return ''
    return '' if verdict == 'same' else name


def _probe(span: Span, topic: str) -> str:
    """Compare stamps with receive times: ``same``, ``apart``, ``drifting``, or '' if unknown.

    They are ``slipping`` if they drift, but stay near the receive times.
    """
    ends = []
    for backwards in (False, True):
        run = next(span.runs([topic], backwards=backwards), None)
        if run is None:
            return ''
        probed = min(max(len(run) // 3, 1), _PROBED_MESSAGES)
        pairs = _stamps(span, topic, run[-probed:] if backwards else run[: probed + 1])
        if not pairs.size:
            return ''
        # A message with little delay; the very least may be an outlier.
        order = np.argsort(pairs[0] - pairs[1], kind='stable')
        ends.append(pairs[:, order[len(order) // 4]].tolist())
    (first_ns, first_stamp), (last_ns, last_stamp) = ends
    if first_stamp == last_stamp or last_ns <= first_ns:
        return ''
    drift_ns = abs((last_stamp - first_stamp) - (last_ns - first_ns))
    is_apart = max(abs(first_stamp - first_ns), abs(last_stamp - last_ns)) > FOREIGN_NS
    if drift_ns > max(_DRIFT_NS, _DRIFT_SHARE * (last_ns - first_ns)):
        if is_apart:
            return 'drifting'
        return 'slipping' if _drifts_throughout(span, topic) else 'same'
    return 'apart' if is_apart else 'same'


def _all_stamps(span: Span, topic: str) -> np.ndarray:
    return np.hstack([_stamps(span, topic, run) for run in span.runs([topic])])


def _drifts_throughout(span: Span, topic: str) -> bool:
    """Tell another clock from a stall at one end, after which the two agree again."""
    received, stamps = _all_stamps(span, topic)
    quarters = [np.median(part) for part in np.array_split(received - stamps, 4) if len(part)]
    steps = np.abs(np.diff(quarters))
    return bool(np.count_nonzero(steps > _DRIFT_SHARE * (received[-1] - received[0]) / 4) > 1)


def _on_stamps(span: Span, topic: str) -> list[Span]:
    """Return spans on a topic's stamps, cut at their jumps; none if they jump too often."""
    pairs = _all_stamps(span, topic)
    jumps = is_jump(np.diff(pairs[1]), LEAP_NS, RESET_NS)
    across = pairs[1, 2:] - pairs[1, :-2]
    is_stray = (jumps[:-1] | jumps[1:]) & (across >= 0) & (across < RESET_NS)
    pairs = np.delete(pairs, 1 + np.flatnonzero(is_stray), axis=1)
    steps = np.diff(pairs[1])
    cuts = 1 + np.flatnonzero(is_jump(steps, LEAP_NS, RESET_NS))
    if len(cuts) > len(steps) // 10:
        return []
    starts = [span.received_ns[0], *pairs[0, cuts].tolist(), span.received_ns[1] + 1]
    spans = []
    for (start, end), own in zip(itertools.pairwise(starts), np.hsplit(pairs, cuts), strict=True):
        received = own[0]
        stamps = np.maximum.accumulate(own[1])
        speed = (stamps[-1] - stamps[0]) / max(received[-1] - received[0], 1)
        before = max(int(stamps[0]) - round(speed * (received[0] - start)), 0)
        # Up to a reset the old clock is only known to have reached its last stamp.
        after = int(stamps[-1])
        if end == starts[-1]:
            after += round(speed * (end - 1 - received[-1]))
        knots = np.column_stack([(start, before), np.vstack([received, stamps]), (end - 1, after)])
        if end > start:
            spans.append(Span(span.bag, span.segment, (start, end - 1), knots))
    return spans
