"""The channels that a bag's frames would have, found from a few messages of each topic."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np

from skelarm_recording.formats.bag.reading.entries import join_entries
from skelarm_recording.formats.bag.recording.axis import BagAxis
from skelarm_recording.formats.bag.recording.index import NUMBERED_ENTRY
from skelarm_recording.formats.robot_description import RobotDescription
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.schema import VARIABLE
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import (
    JOINT_STATE,
    Topic,
)
from skelarm_recording.recording.frames import ArrayFrames, Frames
from skelarm_recording.recording.grid_layout import GridLayout
from skelarm_recording.sampling.joint_columns import joint_groups
from skelarm_recording.sampling.sampler import Sampler

#: This many joint messages are read to find all joints, which several publishers may share.
_FIRST_JOINTS = 200
#: A topic is searched for new columns until its messages have had this many shapes.
_MAX_SHAPES = 256


def outline_of(axis: BagAxis, urdf: str, more_rows: Mapping[str, list[int]]) -> Frames:
    """Return a grid with no frames, and the channels of each topic's first and last messages.

    Parameters
    ----------
    axis
        The bag's messages.
    urdf
        The robot's description, which gives the joints' units. It may be empty.
    more_rows
        By topic, the rows of other messages that may add channels.
    """
    settings = dataclasses.replace(axis.settings, rate=1, uses_stamps=False)
    sampler = Sampler(settings, axis.topics)
    sampler.channels.set_joint_types(RobotDescription().with_urdf(urdf).joint_types)
    for name, entries in axis.entries.items():
        first_count = _FIRST_JOINTS if name in axis.joints else 1
        groups = [entries[:first_count], entries[-1:]]
        if name in more_rows:
            for block in entries.blocks():
                groups.append(block.compress(np.isin(block['row'], more_rows[name])))
        chosen = join_entries(groups, NUMBERED_ENTRY)
        chosen = chosen.take(np.unique(chosen['row'], return_index=True)[1])
        batch = axis.read_timed(name, chosen)
        if len(batch):
            batch.time_ns = 0
            batch.receive_ns = 0
            sampler.add(batch)
    sampler.start(0, is_forced=True)
    for _ in sampler.finish(0):
        pass
    layout = GridLayout.from_list(sampler.channels.layout.to_list())
    channels = {name: np.empty((0, *channel.shape)) for name, channel in layout.channels.items()}
    return ArrayFrames((), channels, layout.meta)


def rows_of_each_shape(batches: Iterable[Batch], first_arrival: int) -> list[int]:
    """Return the row of a topic's first message with each list of joints, or of each size."""
    firsts: dict[object, int] = {}
    for batch in batches:
        rows = batch.arrival - first_arrival
        shapes: Iterable[tuple[object, int]]
        if is_standard(batch.topic, JOINT_STATE):
            rows = np.delete(rows, list(batch.columns.errors))
            shapes = ((names, places[0]) for names, places in joint_groups(batch.columns).items())
        else:
            sizes = list(map(len, batch.payloads))
            shapes = zip(*np.unique(sizes, return_index=True), strict=True)
        for shape, place in shapes:
            firsts.setdefault(shape, int(rows[place]))
        if len(firsts) > _MAX_SHAPES:
            break
    return list(firsts.values())


def may_add_columns(topic: Topic) -> bool:
    """Return whether a later message of a topic may add columns to the grid."""
    fields = (field for _, field in topic.schema.leaves if field.dtype is not None)
    return not topic.is_bulky and any(field.length == VARIABLE for field in fields)
