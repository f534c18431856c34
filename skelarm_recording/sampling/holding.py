"""Filling frames with the latest values of each topic."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.batch import MessageFlag
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import CAMERA_INFO, JOINT_STATE
from skelarm_recording.sampling.channels import GridChannels, Rejection
from skelarm_recording.sampling.field_columns import NO_PLACE, DecodedTopics
from skelarm_recording.sampling.joint_holding import JointMessages, place_joints
from skelarm_recording.sampling.topic_groups import TopicGroup, running_maximum


class _Fill(NamedTuple):
    """Numbers for the frames, from topics of one type.

    Attributes
    ----------
    places, numbers
        A row of places for each topic, and a row of numbers for each message.
    latest
        For each frame and topic, the row of `numbers` that shows; -1 before its first message.
    """

    places: np.ndarray
    numbers: np.ndarray
    latest: np.ndarray


class _DecodedGroup:
    """The messages of a group that could be decoded."""

    def __init__(self, group: TopicGroup, start_ns: int) -> None:
        is_decoded = ~group.batch.has(MessageFlag.MALFORMED)
        self.batch = group.batch.where(is_decoded)
        owners = group.owners[is_decoded]
        has_messages = np.bincount(owners, minlength=len(group.topics)) > 0
        topics = [group.topics[owner] for owner in np.flatnonzero(has_messages).tolist()]
        owners = (np.cumsum(has_messages) - 1)[owners]
        self.decoded = DecodedTopics(topics, group.batch.columns, owners)
        self.stamps = (self.batch.time_ns - start_ns).astype(np.float64)
        self.shown = np.flatnonzero(~self.batch.has(MessageFlag.THINNED))
        #: Those of `shown` that are not older than what their topic already holds.
        self.fresh = self.shown[:0]


def hold_latest(
    channels: GridChannels,
    held: np.ndarray,
    groups: Sequence[TopicGroup],
    merged: Collection[str],
    count: int,
    start_ns: int,
    rejected: list[Rejection],
) -> np.ndarray:
    """Return the rows of some frames, and one more: the `held` of the next call.

    Parameters
    ----------
    channels
        Gets any channels that the messages need.
    held
        The row of the latest values so far.
    groups
        Each topic's messages, sorted by ``shown_in``, which indexes the rows returned.
    merged
        The topics that make up ``q``.
    count
        The number of frames.
    start_ns
        The time of frame 0. The age channels get stamps, in nanoseconds since then.
    rejected
        Gets the messages that do not fit the grid.
    """
    decoded = [_DecodedGroup(group, start_ns) for group in groups]
    decoded = [group for group in decoded if len(group.shown)]
    joints = {
        group: JointMessages(
            group.batch, group.decoded.columns, group.stamps, group.batch.topic.name in merged
        )
        for group in decoded
        if is_standard(group.batch.topic, JOINT_STATE)
    }
    place_joints(channels, list(joints.values()), rejected)
    fills: list[_Fill] = []
    for group in decoded:
        errors: dict[int, FormatError] = {}
        fills += _fills(group, channels, held, count, errors)
        for owner, error in errors.items():
            messages = int(np.count_nonzero(group.decoded.owners[group.shown] == owner))
            rejected.append((group.decoded.topics[owner].name, messages, error))

    held = _widened(held, channels.layout.width)
    rows = np.empty((count + 1, len(held)))
    rows[:] = held
    for places, numbers, latest in fills:
        values = numbers.take(latest, axis=0)
        frames, owners = np.nonzero(latest < 0)
        values[frames, owners] = held[places][owners]
        _set_columns(rows, places.ravel(), values.reshape(len(rows), -1))
    rows[:, NO_PLACE] = np.nan
    for group, messages_of_joints in joints.items():
        # In q, an older message still counts for the joints that have no newer value.
        counted = group.shown if messages_of_joints.merges else group.fresh
        messages_of_joints.fill(rows, counted, held)
    return rows


def _widened(row: np.ndarray, width: int) -> np.ndarray:
    if len(row) == width:
        return row
    return np.append(row, np.full(width - len(row), np.nan))


def _set_columns(rows: np.ndarray, places: np.ndarray, values: np.ndarray) -> None:
    if len(places) and (np.diff(places) == 1).all():  # A slice is several times quicker.
        rows[:, places[0] : places[-1] + 1] = values
    else:
        rows[:, places] = values


def _fills(
    group: _DecodedGroup,
    channels: GridChannels,
    held: np.ndarray,
    count: int,
    errors: dict[int, FormatError],
) -> Iterator[_Fill]:
    """Yield the ages and the fields of a group's topics, and set its `fresh`."""
    topics, _, owners = group.decoded
    ages = np.full(len(topics), NO_PLACE)
    for owner, topic in enumerate(topics):
        try:
            ages[owner] = channels.age_place(topic.name)
        except FormatError as error:
            errors[owner] = error
    # A message that comes after one with a later stamp changes nothing.
    stamps = group.stamps[group.shown]
    held_stamps = _widened(held, channels.layout.width)[ages[owners[group.shown]]]
    newest = np.fmax(running_maximum(stamps, owners[group.shown]), held_stamps)
    group.fresh = group.shown[stamps >= newest]
    used, latest = _latest_messages(group, count)
    if len(used):
        yield _Fill(ages[:, None], group.stamps[used, None], latest)

    kind = group.batch.topic
    if kind.is_bulky or kind.type == CAMERA_INFO or is_standard(kind, JOINT_STATE):
        return
    places, numbers = channels.fields.numbers(group.decoded, used, errors)
    if len(used):
        yield _Fill(places, numbers, latest)
        for owner, places, numbers in channels.standard_numbers(group.decoded, used, errors):
            yield _Fill(places[None], numbers, latest[:, [owner]])


def _latest_messages(group: _DecodedGroup, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the messages that show in any frame, and the `latest` of a `_Fill` for them."""
    slots = group.batch.shown_in[group.fresh]
    owners = group.decoded.owners[group.fresh]
    is_used = np.ones(len(slots), bool)
    is_used[:-1] = (slots[:-1] != slots[1:]) | (owners[:-1] != owners[1:])
    used = group.fresh[is_used]
    latest = np.full((count + 1, len(group.decoded.topics)), -1)
    latest[slots[is_used], owners[is_used]] = np.arange(len(used))
    return used, np.maximum.accumulate(latest, axis=0)
