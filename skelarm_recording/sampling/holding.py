"""Filling frames with the latest values of each topic."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.batch import Batch, Flag
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import JOINT_STATE
from skelarm_recording.sampling.channels import GridChannels, padded
from skelarm_recording.sampling.joint_columns import FIELDS, joint_groups

#: Takes a topic, how many of its messages do not fit the grid, and why.
Reject = Callable[[str, int, FormatError], object]
#: The first row to write, places, and their numbers in each row from there on.
_Write = tuple[int, Any, np.ndarray]


class _Readable:
    """The messages of a batch that have columns."""

    def __init__(self, batch: Batch, start_ns: int, merges: bool) -> None:
        self.topic, self.columns, self.merges = batch.topic, batch.columns, merges
        own = batch.where(~batch.has(Flag.MALFORMED))
        self.slots, self.arrivals = own.shown_in, own.arrival
        self.stamps = (own.time_ns - start_ns).astype(np.float64)
        self.shown = np.flatnonzero(~own.has(Flag.THINNED))
        self.in_frame = ~own.has(Flag.BETWEEN_FRAMES)
        #: For each list of joint names: its rows, and its places.
        self.groups: list[tuple[np.ndarray, np.ndarray]] = []


def hold_latest(
    channels: GridChannels,
    held: np.ndarray,
    batches: Sequence[Batch],
    merged: Collection[str],
    count: int,
    start_ns: int,
    reject: Reject,
) -> np.ndarray:
    """Return the rows of `count` frames, and then one more that is the next `held`.

    The batches are in the order that they show, and their ``shown_in`` counts these rows. In the
    age channels, rows have stamps: nanoseconds since `start_ns`. `merged` topics make up ``q``.
    """
    topics = [_Readable(batch, start_ns, batch.topic.name in merged) for batch in batches]
    topics = [topic for topic in topics if len(topic.shown)]
    _place_joints(channels, [t for t in topics if is_standard(t.topic, JOINT_STATE)], reject)
    writes: list[_Write] = []
    for topic in topics:
        try:
            writes += _writes(topic, channels, held, count)
        except FormatError as error:
            reject(topic.topic.name, len(topic.shown), error)
    rows = np.empty((count + 1, channels.layout.width))
    rows[:] = _widened(held, channels.layout.width)
    for first, places, numbers in writes:
        rows[first:, places] = numbers
    return rows


def _widened(row: np.ndarray, width: int) -> np.ndarray:
    return row if len(row) == width else np.append(row, np.full(width - len(row), np.nan))


def _place_joints(channels: GridChannels, topics: list[_Readable], reject: Reject) -> None:
    """Give joints their columns, in the order that they first show in a frame."""
    groups = []
    for topic in topics:
        for names, rows in joint_groups(topic.columns).items():
            first = rows[topic.in_frame[rows].argmax()]
            order = topic.slots[first], topic.stamps[first], topic.arrivals[first]
            groups.append((order, topic, names, rows))
    for _, topic, names, rows in sorted(groups, key=lambda group: group[0]):
        try:
            places = channels.joint_places(topic.topic.name, names, topic.merges)
        except FormatError as error:
            reject(topic.topic.name, len(rows), error)
        else:
            topic.groups.append((rows, places))


def _writes(
    topic: _Readable, channels: GridChannels, held: np.ndarray, count: int
) -> Iterator[_Write]:
    age = channels.age_place(topic.topic.name)
    held = _widened(held, channels.layout.width)
    # A message that comes after one with a later stamp changes nothing.
    stamps = topic.stamps[topic.shown]
    fresh = topic.shown[stamps >= np.fmax(np.maximum.accumulate(stamps), held[age])]
    if len(fresh):
        first, latest = _latest(topic.slots[fresh], count)
        yield first, age, topic.stamps[fresh[latest]]
        if not is_standard(topic.topic, JOINT_STATE):
            yield first, *channels.numbers(topic.topic, topic.columns, fresh[latest])
    # Other than for the joints in q that have no newer value.
    counted = topic.shown if topic.merges else fresh
    if topic.groups and len(counted):
        yield _joint_write(topic, counted, held, count)


def _latest(slots: np.ndarray, count: int) -> tuple[int, np.ndarray]:
    """Return the first row that shows one of some messages, and the last in each row since."""
    return int(slots[0]), slots.searchsorted(np.arange(slots[0], count + 1), 'right') - 1


def _joint_write(topic: _Readable, counted: np.ndarray, held: np.ndarray, count: int) -> _Write:
    """Give each joint the numbers of the latest message that names it."""
    first, latest = _latest(topic.slots[counted], count)
    by_time = np.lexsort((topic.arrivals, topic.stamps))
    ranks = np.empty(len(by_time), np.intp)
    ranks[by_time] = np.arange(len(by_time))
    every = np.hstack([places for _, places in topic.groups])
    places = every[:, np.unique(every[0], return_index=True)[1]]
    numbers = np.empty((len(latest), *places.shape))
    numbers[:] = held[places]
    winners = np.full((len(latest), places.shape[1]), -1)
    for rows, own in topic.groups:
        candidates = np.full(len(ranks), -1)
        candidates[rows] = ranks[rows]
        rank = np.maximum.accumulate(candidates[counted])[latest]
        chosen, joints = by_time[rank], places[0].searchsorted(own[0])
        values = np.empty((len(latest), *own.shape))
        for number, field in enumerate(FIELDS):
            column = topic.columns[field,]
            picked = (
                column[chosen] if isinstance(column, np.ndarray) else [column[r] for r in chosen]
            )
            values[:, number] = padded(picked, len(joints), keeps_start=True)
        wins = rank[:, None] > winners[:, joints]
        if topic.merges:
            values[:, -1] = topic.stamps[chosen, None]
            wins &= ~(values[:, -1] < held[own[-1]])
        if len(topic.groups) == 1 and wins.all():
            return first, own, values
        winners[:, joints] = np.where(wins, rank[:, None], winners[:, joints])
        numbers[:, :, joints] = np.where(wins[:, None], values, numbers[:, :, joints])
    return first, places, numbers
