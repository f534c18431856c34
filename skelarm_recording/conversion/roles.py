"""Which numbers are the state and which the action, where the user does not say."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass

from skelarm_recording.conversion.features import TRAJECTORY, feature_of, topic_tracks
from skelarm_recording.conversion.tracks import Track
from skelarm_recording.errors import ParameterError
from skelarm_recording.formats.lerobot.episode import NEXT_STATE
from skelarm_recording.formats.lerobot.layout import ACTION
from skelarm_recording.messages.topics import JOINT_STATE
from skelarm_recording.model.recording import Recording
from skelarm_recording.model.selection import matches

_LEADER = re.compile(r'(?<![a-z])(leader|master|teleop|gello)', re.IGNORECASE)
_COMMAND = re.compile(
    r'(?<![a-z])(command(s|ed)?|cmds?|targets?|set_?points?|desired|goals?|actions?)(?![a-z])',
    re.IGNORECASE,
)
#: A command for these parts is one for joints, even if it is a single number.
_JOINT_PART = re.compile(r'joint|grip|finger|hand|jaw|controller', re.IGNORECASE)
_SIDE = re.compile(r'left|right', re.IGNORECASE)
_ARRAYS = ('std_msgs/msg/Float64MultiArray', 'std_msgs/msg/Float32MultiArray')
_NUMBERS = ('std_msgs/msg/Float64', 'std_msgs/msg/Float32', 'control_msgs/msg/GripperCommand')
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
    """Fill in the defaults. ParameterError if the recording leaves a doubt about them."""
    joints = _joints_by_topic(recording)
    leaders = _leader_arms(recording, joints)
    candidates = [] if action else _command_topics(recording, state, notes)
    state = state or _measured_joints(joints, (*leaders, *action, *candidates))
    state_tracks = feature_of(recording, state, '--state')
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
    sources = _commands_for(recording, candidates, state_tracks)
    commands = feature_of(recording, sources, '--action')
    return Roles(state_tracks, commands, sources, _uncommanded(state_tracks, commands), False)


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
    own = [topic for topic in joints if not matches(topic, of_action)]
    for one, other in itertools.combinations(own, 2):
        if joints[one] & joints[other] and _SIDE.sub('', one) != _SIDE.sub('', other):
            raise ParameterError(
                f'{one} and {other} have joints of the same name, so one may lead the other: '
                f'say which is which, as in --state {one} --action {other}; '
                'or give --state q for both'
            )
    return tuple(own) if 0 < len(own) < len(joints) else ('q',)


def _command_topics(recording: Recording, state: _Names, notes: list[str]) -> list[str]:
    """Return the topics that command joints, going by their types and names."""
    found = []
    for name, topic in recording.metadata.topics.items():
        if matches(name, state):
            continue
        if topic.type == TRAJECTORY:
            if _has_set_points(recording, name):
                found.append(name)
            else:
                notes.append(f'{name} is not known to have a set point for each frame')
        elif _COMMAND.search(name) and (
            topic.type in (JOINT_STATE, *_ARRAYS)
            or (topic.type in _NUMBERS and _JOINT_PART.search(name))
        ):
            found.append(name)
    return sorted(found)


def _has_set_points(recording: Recording, topic: str) -> bool:
    """Tell a stream of set points from plans, whose last point is a goal that is far ahead."""
    log = recording.recorded_log
    if log is None or topic not in log.topics:
        return False
    return all(len(message.values['points']) <= 1 for message in log.read([topic]))


def _commands_for(recording: Recording, topics: list[str], state: list[Track]) -> _Names:
    """Return the topics that command the state. ParameterError if two command one joint."""
    measured = {track.joint for track in state}
    commanded: dict[str, set[str]] = {}
    for topic in topics:
        tracks = [track for track in topic_tracks(recording, topic) if len(track.times)]
        joints = {track.joint for track in tracks if track.joint}
        if joints:
            is_for_state = not joints.isdisjoint(measured)
        else:
            is_for_state = len(tracks) == len(state) or bool(_JOINT_PART.search(topic))
        if tracks and is_for_state:
            commanded[topic] = joints
    for one, other in itertools.combinations(commanded, 2):
        if commanded[one] & commanded[other] and _SIDE.sub('', one) != _SIDE.sub('', other):
            raise ParameterError(
                f'{one} and {other} command the same joints: say which is the action, as in '
                f'--action {one}'
            )
    return tuple(commanded)


def _uncommanded(state: list[Track], commands: list[Track]) -> list[Track]:
    """Return the numbers of the state that the commands leave out."""
    joints = {track.joint for track in commands if track.joint}
    left = [track for track in state if track.joint not in joints]
    # Numbers with no names are for the joints that are left, unless they are far too few.
    unnamed = sum(not track.joint for track in commands)
    return [] if unnamed and 2 * unnamed >= len(left) else left
