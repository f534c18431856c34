"""A bag's time axis: its receive times, or the clock of its stamps where that is another one."""

from __future__ import annotations

import enum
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
#: Two clocks entries at different speeds if they part by this much, and by this share of the time.
_DRIFT_NS = NS_PER_S // 2
_DRIFT_SHARE = 0.05
_PROBED_MESSAGES = 25


class _Stamps(enum.Enum):
    """How a topic's stamps compare with its receive times."""

    #: They agree.
    SAME = enum.auto()
    #: They are far from them, at the same speed.
    APART = enum.auto()
    #: They are near them, at another speed.
    SLIPPING = enum.auto()
    #: They are far from them, at another speed.
    DRIFTING = enum.auto()


@dataclass(frozen=True, eq=False)
class BagEpoch:
    """Messages among which the time axis does not jump.

    Attributes
    ----------
    resets
        How often the clock of the receive times was reset before it.
    received_ns
        Its first and last receive time.
    knots
        Shape (2, N): receive times, and the stamps' clock at each. None if that is not the axis.
    """

    bag: Bag
    resets: int
    received_ns: tuple[int, int]
    knots: np.ndarray | None = None

    @property
    def extent_ns(self) -> tuple[int, int]:
        """The first and last time on the axis."""
        if self.knots is None:
            return self.received_ns
        return int(self.knots[1, 0]), int(self.knots[1, -1])

    def entry_groups(
        self,
        topics: Collection[str],
        start_ns: float = -math.inf,
        end_ns: float = math.inf,
        backwards: bool = False,
        at_least: int = 0,
    ) -> Iterator[np.ndarray]:
        """Yield as `Bag.entry_groups` does, with all times on the axis."""
        low, high = self.received_ns
        if self.knots is None:
            window = max(low, start_ns), min(high, end_ns)
            yield from self.bag.entry_groups(topics, self.resets, *window, backwards, at_least)
            return
        received, stamps = self.knots
        low = int(received[max(np.count_nonzero(stamps < start_ns) - 1, 0)])
        high = int(received[min(np.count_nonzero(stamps <= end_ns), len(stamps) - 1)])
        for entries in self.bag.entry_groups(topics, self.resets, low, high, backwards, at_least):
            entries = entries.copy()
            entries['time'] = _on_axis(entries['time'], self.knots)
            is_inside = (entries['time'] >= start_ns) & (entries['time'] <= end_ns)
            if is_inside.any():
                yield entries.compress(is_inside)


def _on_axis(received_ns: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Interpolate the stamps' clock at rising receive times."""
    first, last = knots[0].searchsorted([received_ns[0], received_ns[-1] + 1])
    near_ns, stamps_ns = knots[:, max(first - 1, 0) : last + 1]
    # Floats hold only the differences exactly.
    elapsed = np.interp(received_ns - near_ns[0], near_ns - near_ns[0], stamps_ns - stamps_ns[0])
    return stamps_ns[0] + elapsed.round().astype(np.int64)


def epochs_of(bag: Bag, clock: str = '') -> tuple[list[BagEpoch], list[str]]:
    """Return the epochs on the axis ``stamps`` or ``received``, or the better one; and notes."""
    epochs = list[BagEpoch]()
    notes = list[str]()
    for resets in range(len(bag.between_resets_ns)):
        for epoch in _between_leaps(bag, resets):
            topic = '' if clock == 'received' else _clock_topic(epoch, is_forced=clock == 'stamps')
            on_stamps = _on_stamps(epoch, topic) if topic else []
            epochs += on_stamps or [epoch]
            if on_stamps and not notes:
                notes.append(_note(on_stamps[0], topic))
    return epochs, notes


def _note(epoch: BagEpoch, topic: str) -> str:
    first, last = epoch.received_ns
    start, end = epoch.extent_ns
    return (
        f'the stamps of {topic} are on another clock than the receive times, which it follows at '
        f'{(end - start) / max(last - first, 1):.3g} times their speed. '
        f'{STAMPS_ARE_THE_AXIS}; convert --clock received gives the other'
    )


def _between_leaps(bag: Bag, resets: int) -> list[BagEpoch]:
    first_ns, last_ns = bag.between_resets_ns[resets]
    edges = [first_ns]
    if last_ns - first_ns > LEAP_NS:
        extents = bag.chunk_extents(resets)
        if (np.abs(np.diff(extents.ravel())) > LEAP_NS).any():
            times = np.empty(0, np.int64)
            for entries in bag.entry_groups(bag.names, resets):
                times = np.concatenate([times[-1:], entries['time']])
                for row in np.flatnonzero(np.diff(times) > LEAP_NS).tolist():
                    edges += times[row : row + 2].tolist()
    edges.append(last_ns)
    return [BagEpoch(bag, resets, ends) for ends in zip(edges[::2], edges[1::2], strict=True)]


def _stamps(epoch: BagEpoch, topic: str, entries: np.ndarray) -> np.ndarray:
    """Return, shaped (2, N), the receive time and stamp of each message that has one."""
    payloads = [data or b'' for data in epoch.bag.load(entries)]
    if epoch.bag.topics[topic].type == TF_MESSAGE:  # Use the first transform's stamp.
        payloads = [data[:4] + data[8:16] for data in payloads]
    stamps = leading_times_ns(payloads)
    return np.vstack([entries['time'], stamps])[:, stamps > 0]


def _clock_topic(epoch: BagEpoch, is_forced: bool) -> str:
    """Return the topic whose stamps should be the time axis, if the receive times should not."""
    ranks = {JOINT_STATE: 0, TF_MESSAGE: 2, _CLOCK: 3}
    stamped = [
        (ranks.get(topic.type, 1), topic.is_bulky, not name.endswith('/joint_states'), name)
        for name, topic in epoch.bag.topics.items()
        if (topic.schema.stamped or topic.type in ranks) and not name.endswith('/tf_static')
    ]
    names = (rank[-1] for rank in sorted(stamped))
    for name in names:
        verdict = _probe(epoch, name)
        if verdict is None:
            continue
        if verdict is _Stamps.SAME:
            return ''
        # One device with a clock of its between_jumps is no reason to move all the others.
        may_be_one_device = verdict is not _Stamps.DRIFTING and not is_forced
        if may_be_one_device and any(_probe(epoch, other) is _Stamps.SAME for other in names):
            return ''
        return name
    return ''


def _probe(epoch: BagEpoch, topic: str) -> _Stamps | None:
    """Compare a topic's first and last stamps with their receive times. None if it has too few."""
    ends = []
    for backwards in (False, True):
        entries = next(epoch.entry_groups([topic], backwards=backwards), None)
        if entries is None:
            return None
        probed = min(max(len(entries) // 3, 1), _PROBED_MESSAGES)
        pairs = _stamps(epoch, topic, entries[-probed:] if backwards else entries[: probed + 1])
        if not pairs.size:
            return None
        # A message with little delay; the very least may be an outlier.
        order = np.argsort(pairs[0] - pairs[1], kind='stable')
        ends.append(pairs[:, order[len(order) // 4]].tolist())
    (first_ns, first_stamp), (last_ns, last_stamp) = ends
    if first_stamp == last_stamp or last_ns <= first_ns:
        return None
    drift_ns = abs((last_stamp - first_stamp) - (last_ns - first_ns))
    is_apart = max(abs(first_stamp - first_ns), abs(last_stamp - last_ns)) > FOREIGN_NS
    is_drifting = drift_ns > max(_DRIFT_NS, _DRIFT_SHARE * (last_ns - first_ns))
    if is_apart:
        return _Stamps.DRIFTING if is_drifting else _Stamps.APART
    if is_drifting and _drifts_throughout(epoch, topic):
        return _Stamps.SLIPPING
    return _Stamps.SAME


def _all_stamps(epoch: BagEpoch, topic: str) -> np.ndarray:
    return np.hstack([_stamps(epoch, topic, entries) for entries in epoch.entry_groups([topic])])


def _drifts_throughout(epoch: BagEpoch, topic: str) -> bool:
    """Tell another clock from a stall at one end, after which the two agree again."""
    received, stamps = _all_stamps(epoch, topic)
    quarters = [np.median(part) for part in np.array_split(received - stamps, 4) if len(part)]
    steps = np.abs(np.diff(quarters))
    return bool(np.count_nonzero(steps > _DRIFT_SHARE * (received[-1] - received[0]) / 4) > 1)


def _on_stamps(epoch: BagEpoch, topic: str) -> list[BagEpoch]:
    """Return epochs on a topic's stamps, cut at their jumps; none if they jump too often."""
    pairs = _all_stamps(epoch, topic)
    jumps = is_jump(np.diff(pairs[1]), LEAP_NS, RESET_NS)
    across = pairs[1, 2:] - pairs[1, :-2]
    is_stray = (jumps[:-1] | jumps[1:]) & (across >= 0) & (across < RESET_NS)
    pairs = np.delete(pairs, 1 + np.flatnonzero(is_stray), axis=1)
    steps = np.diff(pairs[1])
    cuts = 1 + np.flatnonzero(is_jump(steps, LEAP_NS, RESET_NS))
    if len(cuts) > len(steps) // 10:
        return []
    starts = [epoch.received_ns[0], *pairs[0, cuts].tolist(), epoch.received_ns[1] + 1]
    epochs = []
    for (start, end), between_jumps in zip(
        itertools.pairwise(starts), np.hsplit(pairs, cuts), strict=True
    ):
        received = between_jumps[0]
        stamps = np.maximum.accumulate(between_jumps[1])
        speed = (stamps[-1] - stamps[0]) / max(received[-1] - received[0], 1)
        before = max(int(stamps[0]) - round(speed * (received[0] - start)), 0)
        # Up to a reset the old clock is only known to have reached its last stamp.
        after = int(stamps[-1])
        if end == starts[-1]:
            after += round(speed * (end - 1 - received[-1]))
        knots = np.column_stack([(start, before), np.vstack([received, stamps]), (end - 1, after)])
        if end > start:
            epochs.append(BagEpoch(epoch.bag, epoch.resets, (start, end - 1), knots))
    return epochs
