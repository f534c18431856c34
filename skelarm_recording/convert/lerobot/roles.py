"""Which numbers are the state and which the action, where the user does not say."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass, replace

from skelarm_recording.convert.lerobot.commands import (
    are_mirrored,
    base_command,
    is_declared_command,
    joint_command_topics,
    lone_velocity_command,
    odometry_topics,
    velocity_tracks,
)
from skelarm_recording.convert.lerobot.features import feature_of
from skelarm_recording.convert.lerobot.tracks import Track
from skelarm_recording.errors import ParameterError
from skelarm_recording.formats.lerobot.episode import NEXT_STATE
from skelarm_recording.formats.lerobot.layout import ACTION
from skelarm_recording.messages.topics import JOINT_STATE
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.selection import matches
from skelarm_recording.robot.joint_groups import is_wheel
from skelarm_recording.series.joint_topics import measured_joint_topics

_LEADER = re.compile(r'(?<![a-z])(leader|master|teleop|gello)', re.IGNORECASE)
_Names = tuple[str, ...]


@dataclass(frozen=True)
class Roles:
    """The numbers of an episode.

    Attributes
    ----------
    commands
        The numbers of the action that were recorded, and `command_sources` their origin.
    uncommanded
        The numbers of the state whose next value is their action.
    is_chosen
        Whether the user named the action.
    """

    state: list[Track]
    commands: list[Track]
    command_sources: _Names
    uncommanded: list[Track]
    is_chosen: bool

    @property
    def action_sources(self) -> _Names:
        """The topics or channels of the action, and `NEXT_STATE` if that is part of it."""
        return (*self.command_sources, NEXT_STATE) if self.uncommanded else self.command_sources


def roles_in(recording: Recording, state: _Names, action: _Names, notes: list[str]) -> Roles:
    """Fill in the defaults. ParameterError if the recording leaves a doubt about them.

    Parameters
    ----------
    recording
        The source of the episodes.
    state, action
        The channels or topics that the user named. Either may be empty.
    notes
        Gets a sentence on each guess.
    """
    joints = _joints_by_topic(recording)
    leaders = _leader_arms(recording, joints)
    if state:
        state_tracks = feature_of(recording, state, '--state')
    else:
        topics = recording.metadata.topics.values()
        declared = [] if action else [topic.name for topic in topics if is_declared_command(topic)]
        state_tracks = _default_state(recording, joints, (*leaders, *action, *declared))
    if action == (NEXT_STATE,):
        return Roles(state_tracks, [], (), state_tracks, is_chosen=True)
    if not action and recording.channel_meta.get(ACTION, {}).get('feature') == ACTION:
        action = (ACTION,)
    if action:
        commands = feature_of(recording, action, '--action')
        return Roles(state_tracks, commands, action, [], is_chosen=True)
    leaders = [topic for topic in leaders if not matches(topic, state)]
    if leaders:
        notes.append(f'{", ".join(leaders)} is taken for a leader arm, and is the action')
        commands = feature_of(recording, leaders, '--action')
        return Roles(state_tracks, commands, tuple(leaders), [], is_chosen=False)
    return _as_commanded(recording, state_tracks, notes)


def _as_commanded(recording: Recording, state: list[Track], notes: list[str]) -> Roles:
    sources = joint_command_topics(recording, state, notes)
    commands = feature_of(recording, sources, '--action')
    measuring = {track.topic for track in state}
    arm = [track for track in state if track.joint and not is_wheel(track.joint)]
    has_wheels = any(is_wheel(track.joint) for track in state)
    base = base_command(recording, measuring)
    twist = None if base else lone_velocity_command(recording, measuring)
    if base is None and has_wheels:
        base = twist
    if base:
        driving = [replace(track, at_rest=0.0) for track in base.tracks]
        uncommanded = _uncommanded(arm, commands)
        return Roles(
            state, commands + driving, (*sources, base.topic), uncommanded, is_chosen=False
        )
    if twist and not sources:
        return Roles(state, twist.tracks, (twist.topic,), [], is_chosen=False)
    return Roles(state, commands, tuple(sources), _uncommanded(state, commands), is_chosen=False)


def _default_state(
    recording: Recording, joints: dict[str, set[str]], of_action: _Names
) -> list[Track]:
    """Return the measured joints or, where there are none, the velocity of the base."""
    if 'q' in recording.channel_names:
        return feature_of(recording, _measured_joints(joints, of_action), '--state')
    measured = measured_joint_topics(recording)
    if topics := [topic for topic in measured if not matches(topic, of_action)] or measured:
        return feature_of(recording, topics, '--state')
    for odometry in odometry_topics(recording):
        if tracks := velocity_tracks(recording, odometry):
            return tracks
    raise ParameterError('it has no joints and no odometry: name its state with --state')


def _joints_by_topic(recording: Recording) -> dict[str, set[str]]:
    meta = recording.channel_meta.get('q', {})
    joints: dict[str, set[str]] = {}
    for topic, name in zip(meta.get('topics', ()), meta.get('names', ()), strict=False):
        joints.setdefault(topic, set()).add(name)
    return joints


def _leader_arms(recording: Recording, joints: dict[str, set[str]]) -> list[str]:
    others = [name for name, t in recording.metadata.topics.items() if t.type == JOINT_STATE]
    leaders = [topic for topic in dict.fromkeys([*joints, *others]) if _LEADER.search(topic)]
    return [] if set(joints) <= set(leaders) else leaders


def _measured_joints(joints: dict[str, set[str]], of_action: _Names) -> _Names:
    """Return the names of the default state. ParameterError if one arm may lead another."""
    measuring = [topic for topic in joints if not matches(topic, of_action)]
    for one, other in itertools.combinations(measuring, 2):
        if joints[one] & joints[other] and not are_mirrored(one, other):
            raise ParameterError(
                f'{one} and {other} have joints of the same name, so one may lead the other: '
                f'say which is which, as in --state {one} --action {other}; '
                'or give --state q for both'
            )
    return tuple(measuring) if 0 < len(measuring) < len(joints) else ('q',)


def _uncommanded(state: list[Track], commands: list[Track]) -> list[Track]:
    """Return the numbers of the state that the commands leave out."""
    joints = {track.joint for track in commands if track.joint}
    left = [track for track in state if track.joint not in joints]
    # Numbers with no names are for the joints that are left, unless they are far too few.
    unnamed = sum(not track.joint for track in commands)
    return [] if unnamed and 2 * unnamed >= len(left) else left
