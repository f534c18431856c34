"""The times of frames: on a regular grid or, at rate 0, those of the messages."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.sampling.topic_groups import TopicGroup


class FrameTimes:
    """Frame k lies at `start_ns` + k/`rate`, rounded once to nanoseconds and so with no drift."""

    def __init__(self, start_ns: int, rate: float) -> None:
        fraction = Fraction(rate).limit_denominator(10**9) or Fraction(1, 10**9)
        self._start_ns = start_ns
        self._nanoseconds = NS_PER_S * fraction.denominator
        self._frames = fraction.numerator

    def time_of(self, number: int) -> int:
        """Return the time of a frame."""
        offset_ns = (2 * number * self._nanoseconds + self._frames) // (2 * self._frames)
        return self._start_ns + offset_ns

    def first_from(self, time_ns: int) -> int:
        """Return the first frame at or after a time."""
        number = max((time_ns - self._start_ns) * self._frames // self._nanoseconds, 0)
        return number if self.time_of(number) >= time_ns else number + 1

    def times_between(self, first: int, end: int) -> np.ndarray:
        """Return the times of a range of frames."""
        whole, rest = divmod(self._nanoseconds, self._frames)
        numbers = np.arange(first, end, dtype=np.int64 if end * self._frames < 2**61 else object)
        offsets = numbers * whole + (2 * numbers * rest + self._frames) // (2 * self._frames)
        return self._start_ns + offsets.astype(np.int64)

    def firsts_from(self, times_ns: np.ndarray) -> np.ndarray:
        """Return the first frame at or after each time."""
        low = self.first_from(int(times_ns.min()))
        high = self.first_from(int(times_ns.max()))
        if high - low > 16 * len(times_ns):
            return np.array([self.first_from(time) for time in times_ns.tolist()])
        return low + self.times_between(low, high + 1).searchsorted(times_ns)


def frames_of_messages(
    groups: list[TopicGroup], are_joints: list[bool], joints_from_ns: int, shares_frames: bool
) -> tuple[np.ndarray, list[np.ndarray]]:
    """At rate 0, return the time of each frame, and for each group the row of each message.

    Parameters
    ----------
    groups, are_joints
        The messages that are due, and for each group whether it is a part of ``q``. Each of
        those messages makes a frame.
    joints_from_ns
        Any other message makes a frame if it is due before this reading.
    shares_frames
        Whether messages of different topics at one time make one frame.
    """
    if not groups:
        return np.empty(0, np.int64), []
    batches = [group.batch for group in groups]
    lengths = [len(batch) for batch in batches]
    every = Batch(batches[0].topic, [], np.hstack([batch.table for batch in batches]))
    is_joints = np.repeat(are_joints, lengths)
    makes_frame = is_joints | (every.shown_in < joints_from_ns)
    is_opening = every.has(MessageFlag.STATIC) & (every.shown_in < every.time_ns)
    makes_frame &= ~(is_opening | every.has(MessageFlag.MALFORMED))
    # A frame holds all that is stamped at its time, so joints go last.
    order = np.lexsort((every.arrival, is_joints, every.time_ns, every.shown_in))
    makes_frame = makes_frame[order]
    times_ns = every.time_ns[order]
    if shares_frames:
        firsts = np.cumsum([0, *(len(group.topics) for group in groups[:-1])])
        topics = np.concatenate([group.owners for group in groups]) + np.repeat(firsts, lengths)
        _share_frames(makes_frame, times_ns, topics[order])
    slots = np.empty(len(order), np.int64)
    slots[order] = np.cumsum(makes_frame) - makes_frame
    frames_ns = np.maximum.accumulate(times_ns[makes_frame])
    return frames_ns, np.split(slots, np.cumsum(lengths[:-1], dtype=np.intp))


def _share_frames(makes_frame: np.ndarray, times_ns: np.ndarray, topics: np.ndarray) -> None:
    """Clear `makes_frame` so that messages of different topics at one time make one frame."""
    taken = set()
    for row in range(len(topics) - 1):
        taken.add(topics[row])
        is_shared = times_ns[row + 1] == times_ns[row] and topics[row + 1] not in taken
        if is_shared and makes_frame[row + 1]:
            makes_frame[row] = False
        elif makes_frame[row]:
            taken.clear()
