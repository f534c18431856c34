"""Filling frames with the latest values of each joint."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.columns import Columns
from skelarm_recording.sampling.channels import GridChannels, Rejection
from skelarm_recording.sampling.field_columns import lengths_of, padded
from skelarm_recording.sampling.joint_columns import FIELDS, joint_groups


class JointMessages:
    """The messages of one joint topic that could be decoded, sorted by ``shown_in``.

    Attributes
    ----------
    stamps
        Their times, as the age channels hold them.
    merges
        Whether the topic is a part of ``q``.
    placed
        For each list of joint names: its messages, and its places.
    """

    def __init__(self, batch: Batch, columns: Columns, stamps: np.ndarray, merges: bool) -> None:
        self.batch = batch
        self.columns = columns
        self.stamps = stamps
        self.merges = merges
        self.placed: list[tuple[np.ndarray, np.ndarray]] = []

    def fill(self, frames: np.ndarray, counted: np.ndarray, held: np.ndarray) -> None:
        """Give each joint the numbers of the latest message that names it.

        Parameters
        ----------
        frames
            The rows of the frames, which are changed.
        counted
            The indices of the messages that may show.
        held
            The row of the values from before these frames.
        """
        if not (self.placed and len(counted)):
            return
        slots = self.batch.shown_in[counted]
        first = int(slots[0])
        latest = slots.searchsorted(np.arange(first, len(frames)), 'right') - 1
        by_time = np.lexsort((self.batch.arrival, self.stamps))
        ranks = np.empty(len(by_time), np.intp)
        ranks[by_time] = np.arange(len(by_time))
        every = np.hstack([places for _, places in self.placed])
        places = every[:, np.unique(every[0], return_index=True)[1]]
        numbers = np.empty((len(latest), *places.shape))
        numbers[:] = held[places]
        winners = np.full((len(latest), places.shape[1]), -1)
        for rows, named_places in self.placed:
            candidates = np.full(len(ranks), -1)
            candidates[rows] = ranks[rows]
            rank = np.maximum.accumulate(candidates[counted])[latest]
            chosen = by_time[rank]
            joints = places[0].searchsorted(named_places[0])
            values = np.empty((len(latest), *named_places.shape))
            for number, field in enumerate(FIELDS):
                values[:, number] = padded(self.columns[field,], chosen, len(joints))
            wins = rank[:, None] > winners[:, joints]
            if self.merges:
                values[:, -1] = self.stamps[chosen, None]
                wins &= ~(values[:, -1] < held[named_places[-1]])
            if len(self.placed) == 1 and wins.all():
                frames[first:, named_places] = values
                return
            winners[:, joints] = np.where(wins, rank[:, None], winners[:, joints])
            numbers[:, :, joints] = np.where(wins[:, None], values, numbers[:, :, joints])
        frames[first:, places] = numbers


def place_joints(
    channels: GridChannels, topics: Sequence[JointMessages], rejected: list[Rejection]
) -> None:
    """Give joints their columns, in the order that they first show in a frame.

    Parameters
    ----------
    channels
        Gets the new columns.
    topics
        The messages of each topic. Their ``placed`` is filled.
    rejected
        Gets the messages whose joints the grid has no room for.
    """
    name_lists = []
    for messages in topics:
        batch = messages.batch
        is_in_frame = ~batch.has(MessageFlag.BETWEEN_FRAMES)
        for names, rows in joint_groups(messages.columns).items():
            first = rows[is_in_frame[rows].argmax()]
            order = batch.shown_in[first], messages.stamps[first], batch.arrival[first]
            name_lists.append((order, messages, names, rows))
    for _, messages, names, rows in sorted(name_lists, key=lambda item: item[0]):
        topic = messages.batch.topic
        try:
            places = channels.joint_places(topic.name, names, messages.merges)
        except FormatError as error:
            rejected.append((topic.name, len(rows), error))
            continue
        messages.placed.append((rows, places))
        for field in FIELDS:
            lengths = lengths_of(messages.columns[field,])[rows]
            too_long = lengths[lengths > len(names)]
            if len(too_long):
                reason = f'name had {len(names)}'
                channels.fields.note(topic, (field,), too_long[0], len(names), reason)
