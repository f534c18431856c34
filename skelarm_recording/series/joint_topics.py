"""A recording's ``JointState`` topics: which of them are commands, and the joints of each."""

from __future__ import annotations

import contextlib

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import JOINT_STATE
from skelarm_recording.recording.recording import Recording
from skelarm_recording.sampling.habits import Habit, reported_habit
from skelarm_recording.sampling.joint_roles import (
    JointTraits,
    is_named_like_command,
    is_ros_joint_states,
    joint_commands,
)


def recorded_commands(recording: Recording) -> set[str]:
    """Return the ``JointState`` topics that command the joints of another."""
    log = recording.recorded_log
    if log is None:
        return _reported_commands(recording)
    names = [name for name, topic in log.topics.items() if is_standard(topic, JOINT_STATE)]
    if len(names) < 2 or all(map(is_ros_joint_states, names)):
        return set()
    return joint_commands({name: _traits_of(recording, name) for name in names})


def measured_joint_topics(recording: Recording) -> list[str]:
    """Return the other ``JointState`` topics."""
    commands = recorded_commands(recording)
    return [name for name in _joint_topics(recording) if name not in commands]


def joints_of(recording: Recording, topic: str) -> set[str]:
    """Return the joints in the first messages of a ``JointState`` topic."""
    return _traits_of(recording, topic).joints


def _joint_topics(recording: Recording) -> list[str]:
    topics = recording.metadata.topics
    return sorted(name for name, topic in topics.items() if topic.type == JOINT_STATE)


def _traits_of(recording: Recording, topic: str) -> JointTraits:
    traits = JointTraits()
    # Whatever goes on to read the topic reports its damage.
    with contextlib.suppress(FormatError):
        for batch in recording.batches(topic):
            traits.add(batch)
            if traits.is_complete:
                break
    return traits


def _reported_commands(recording: Recording) -> set[str]:
    """A file with no messages has its recorder's verdict, unless an earlier release wrote it."""
    reports = recording.metadata.health.get('topics', {})
    names = _joint_topics(recording)
    if len(names) < 2:
        return set()
    commands = set()
    for name in names:
        report = reports.get(name, {})
        if 'habit' in report:
            is_command = reported_habit(name, report) is not Habit.STEADY
        else:
            is_command = is_named_like_command(name)
        if is_command and not is_ros_joint_states(name):
            commands.add(name)
    return commands
