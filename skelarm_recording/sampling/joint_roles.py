"""Which ``JointState`` topics measure joints, and which command them.

The type serves for both. Health, the findings and the exports all tell them apart here, from each
topic's first messages.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.sampling.field_columns import lengths_of

#: The traits are those of this many first messages, which several publishers may share.
TRAIT_MESSAGES = 100
#: Of two topics that are alike in all else, the state is sent at least this many times as often.
_FASTER = 1.5
_COMMAND_WORD = re.compile(
    r'(?<![a-z])'
    r'(command(s|ed)?|cmds?|targets?|set_?points?|desired|references?|goals?|actions?)'
    r'(?![a-z])',
    re.IGNORECASE,
)


@dataclass
class JointTraits:
    """What the first messages of a ``JointState`` topic hold.

    Attributes
    ----------
    has_feedback
        Whether it has velocities or efforts beside its positions.
    """

    joints: set[str] = field(default_factory=set)
    has_positions: bool = False
    has_feedback: bool = False
    is_stamped: bool = False
    received_ns: list[int] = field(default_factory=list)

    @property
    def is_complete(self) -> bool:
        """Whether further messages are of no use."""
        return len(self.received_ns) >= TRAIT_MESSAGES

    @property
    def period(self) -> float:
        """The median interval in seconds, or 0 if there is none."""
        if len(self.received_ns) < 2:
            return 0.0
        return float(np.median(np.diff(self.received_ns))) / NS_PER_S

    def add(self, batch: Batch) -> None:
        """Learn from the next messages."""
        if self.is_complete:
            return
        wanted = TRAIT_MESSAGES - len(self.received_ns)
        if len(batch) > wanted:
            batch = batch.take(range(wanted))
        self.received_ns += batch.receive_ns.tolist()
        columns = batch.columns
        if len(columns.errors) == len(batch):
            return
        self.joints.update(*columns['name',])
        self.has_positions |= bool(lengths_of(columns['position',]).any())
        for name in ('velocity', 'effort'):
            self.has_feedback |= bool(lengths_of(columns[name,]).any())
        for name in ('sec', 'nanosec'):
            self.is_stamped |= bool(np.any(columns['header', 'stamp', name]))


def is_ros_joint_states(name: str) -> bool:
    """Return whether a topic has the name that ROS gives to a robot's state."""
    return name.endswith('/joint_states')


def is_named_like_command(name: str) -> bool:
    """Return whether a topic's name has a word such as ``cmd`` or ``target``."""
    return bool(_COMMAND_WORD.search(name))


def joint_commands(topics: Mapping[str, JointTraits]) -> set[str]:
    """Return the topics whose joints another topic measures, and that are so on demand."""
    commands = set()
    for name, traits in topics.items():
        if is_ros_joint_states(name):
            continue
        if any(_commands(name, traits, other, topics[other]) for other in topics):
            commands.add(name)
    return commands


def _commands(name: str, traits: JointTraits, other: str, other_traits: JointTraits) -> bool:
    """Tell whether the `other` topic is more plainly the state of the same joints."""
    if not (traits.received_ns and other_traits.received_ns):
        return is_ros_joint_states(other)
    could_be_measured = traits.joints and traits.has_positions and traits.is_stamped
    if could_be_measured and traits.joints.isdisjoint(other_traits.joints):
        return is_named_like_command(name) and not traits.has_feedback
    rank = _rank(name, traits)
    other_rank = _rank(other, other_traits)
    if rank != other_rank:
        return rank < other_rank
    return 0 < _FASTER * other_traits.period < traits.period


def _rank(name: str, traits: JointTraits) -> tuple[bool, ...]:
    """Return the signs of a measurement, the strongest first."""
    return (
        is_ros_joint_states(name),
        traits.has_positions,
        traits.has_feedback,
        traits.is_stamped,
        not is_named_like_command(name),
    )
