"""The topics of a recording that command its joints or its base."""

from __future__ import annotations

import dataclasses
import enum
import itertools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from skelarm_recording.convert.lerobot.features import topic_tracks
from skelarm_recording.convert.lerobot.tracks import Track, channel_tracks
from skelarm_recording.convert.lerobot.trajectories import has_plans
from skelarm_recording.errors import ParameterError
from skelarm_recording.messages.topics import JOINT_STATE, Topic
from skelarm_recording.messages.trajectories import CONTROLLER_STATE, TRAJECTORY
from skelarm_recording.recording.recording import Recording
from skelarm_recording.sampling.joint_roles import is_named_like_command
from skelarm_recording.series.base_velocity import ODOMETRY, velocity_fields
from skelarm_recording.series.field_names import channels_of

#: A command for these parts is one for joints, even if it is a single number.
_JOINT_PART = re.compile(r'joint|grip|finger|hand|jaw|controller', re.IGNORECASE)
_SIDE = re.compile(r'left|right', re.IGNORECASE)
_ARRAYS = ('std_msgs/msg/Float64MultiArray', 'std_msgs/msg/Float32MultiArray')
_NUMBERS = ('std_msgs/msg/Float64', 'std_msgs/msg/Float32', 'control_msgs/msg/GripperCommand')
_TWIST_STAMPED = 'geometry_msgs/msg/TwistStamped'

#: The seconds by which a measurement may lag behind its command. The others are those of an echo.
_LAGS_S = np.arange(-10, 51) / 100
#: A measurement follows a command if, at its lag, it is off by under this share of its deviation,
#: and by under this share of what it is off with no lag.
_MAX_ERROR = 0.3
_MAX_SHARE_OF_ECHO = 0.7
_MAX_SAMPLES = 2000


class _Evidence(enum.IntEnum):
    """Why a topic is taken for a command. Where two command one joint, the lower has its way."""

    DECLARED = 0
    REPORTED = 1
    FOLLOWED = 2
    PLANNED = 3


class Command(NamedTuple):
    """A topic, and the numbers that it commands."""

    topic: str
    tracks: list[Track]


def are_mirrored(one: str, other: str) -> bool:
    """Return whether two topics are named alike but for ``left`` and ``right``."""
    return _SIDE.sub('', one) == _SIDE.sub('', other)


def is_declared_command(topic: Topic) -> bool:
    """Return whether a topic's type and name say that it commands joints."""
    if not is_named_like_command(topic.name):
        return False
    if topic.type in _NUMBERS:
        return bool(_JOINT_PART.search(topic.name))
    return topic.type in (JOINT_STATE, *_ARRAYS)


def joint_command_topics(
    recording: Recording, state: Sequence[Track], notes: list[str]
) -> list[str]:
    """Return the topics that command the state. ParameterError if two command one joint.

    Parameters
    ----------
    recording
        Whose topics are searched.
    state
        The numbers that the commands must be for.
    notes
        Gets a sentence on each topic that could not be judged.
    """
    measured = [track for track in state if track.joint]
    state_topics = {track.topic for track in state}
    found: dict[_Evidence, dict[str, set[str]]] = {evidence: {} for evidence in _Evidence}
    for name, topic in sorted(recording.metadata.topics.items()):
        evidence = None if name in state_topics else _evidence_of(recording, topic, notes)
        if evidence is None:
            continue
        tracks = [track for track in topic_tracks(recording, name) if len(track.times)]
        joints = {track.joint for track in tracks if track.joint}
        if evidence is _Evidence.FOLLOWED:
            joints = _joints_led_by(tracks, measured) if len(tracks) <= len(state) else set()
            is_for_state = bool(joints)
        elif joints:
            is_for_state = any(track.joint in joints for track in measured)
        else:
            is_for_state = len(tracks) == len(state) or bool(_JOINT_PART.search(name))
        if tracks and is_for_state:
            found[evidence][name] = joints

    chosen: list[str] = []
    taken: set[str] = set()
    for commands in found.values():
        commands = {name: joints for name, joints in commands.items() if not joints & taken}
        _require_one_for_each_joint(commands)
        chosen += commands
        for name, joints in commands.items():
            taken |= joints or _joints_led_by(topic_tracks(recording, name), measured)
    return sorted(chosen)


def _evidence_of(recording: Recording, topic: Topic, notes: list[str]) -> _Evidence | None:
    """Return what would make a topic a command, or None if its type rules that out."""
    if topic.type in (TRAJECTORY, CONTROLLER_STATE):
        if recording.recorded_log is None:
            notes.append(f'the set points of {topic.name} are not in a state log')
        if recording.recorded_log is None or topic.name not in recording.topics:
            return None
        if topic.type == CONTROLLER_STATE:
            return _Evidence.REPORTED
        return _Evidence.PLANNED if has_plans(recording, topic.name) else _Evidence.DECLARED
    if is_declared_command(topic):
        return _Evidence.DECLARED
    return _Evidence.FOLLOWED if topic.type in (JOINT_STATE, *_ARRAYS, *_NUMBERS) else None


def _require_one_for_each_joint(commands: dict[str, set[str]]) -> None:
    for one, other in itertools.combinations(commands, 2):
        if commands[one] & commands[other] and not are_mirrored(one, other):
            raise ParameterError(
                f'{one} and {other} command the same joints: say which is the action, as in '
                f'--action {one}'
            )


def _joints_led_by(tracks: Sequence[Track], measured: Sequence[Track]) -> set[str]:
    """Return the joints that follow some numbers; none unless most that move are followed."""
    moving = [track for track in tracks if _moves(track)]
    led: list[str] = []
    for track in moving:
        for follower in measured:
            if track.joint in ('', follower.joint) and _leads(track, follower):
                led.append(follower.joint)
                break
    return set(led) if 2 * len(led) > len(moving) else set()


def _moves(track: Track) -> bool:
    known = track.values[np.isfinite(track.values)]
    return len(known) > 1 and bool(known.min() < known.max())


def _errors_by_lag(command: Track, measured: Track) -> np.ndarray:
    """Return the mean distance of a measurement from a command, at each of `_LAGS_S`."""
    rows = np.flatnonzero((measured.times >= command.times[0]) & np.isfinite(measured.values))
    rows = rows[:: len(rows) // _MAX_SAMPLES + 1]
    if not len(rows):
        return np.full(len(_LAGS_S), np.inf)
    held = command.times.searchsorted(measured.times[rows] - _LAGS_S[:, None], 'right') - 1
    return np.abs(command.values[held.clip(0)] - measured.values[rows]).mean(axis=1)


def _leads(command: Track, measured: Track) -> bool:
    """Tell whether a measurement follows a number a moment later, so that it is not its echo."""
    errors = _errors_by_lag(command, measured)
    least = errors[_LAGS_S > 0].min()
    is_near = least < _MAX_ERROR * np.nanstd(measured.values)
    return bool(is_near and least < _MAX_SHARE_OF_ECHO * errors[_LAGS_S <= 0].min())


def velocity_tracks(recording: Recording, topic: Topic) -> list[Track]:
    """Return the numbers with which a topic measures or commands the velocity of a base."""
    fields = velocity_fields(topic)
    channels = channels_of(topic.name, fields)
    return [
        dataclasses.replace(track, name='.'.join(field.split('.')[-2:]))
        for channel, field in zip(channels, fields, strict=True)
        if channel in recording.channel_names
        for track in channel_tracks(recording, channel)
        if len(track.times)
    ]


def odometry_topics(recording: Recording) -> list[Topic]:
    """Return the topics that measure the velocity of a base."""
    topics = recording.metadata.topics
    return [topics[name] for name in sorted(topics) if topics[name].type == ODOMETRY]


def base_command(recording: Recording, taken: Collection[str]) -> Command | None:
    """Return the velocity command that the odometry follows most closely, if there is any."""
    measured = [velocity_tracks(recording, topic) for topic in odometry_topics(recording)]
    errors: list[tuple[float, str, list[Track]]] = []
    for topic in _velocity_commands(recording, taken):
        tracks = velocity_tracks(recording, topic)
        is_planar = sum(map(_moves, topic_tracks(recording, topic.name))) <= 3
        if not (tracks and is_planar):
            continue
        for odometry in measured:
            pairs = list(zip(tracks, odometry, strict=False))
            if pairs and (_is_plainly_a_command(topic) or any(itertools.starmap(_leads, pairs))):
                error = sum(_errors_by_lag(*pair)[_LAGS_S >= 0].min() for pair in pairs)
                errors.append((error, topic.name, tracks))
    if not errors:
        return None
    _, name, tracks = min(errors, key=lambda each: each[:2])
    return Command(name, tracks)


def lone_velocity_command(recording: Recording, taken: Collection[str]) -> Command | None:
    """Return a recording's only velocity command, such as the twist that steers a tool."""
    topics = list(filter(_is_plainly_a_command, _velocity_commands(recording, taken)))
    tracks = topic_tracks(recording, topics[0].name) if len(topics) == 1 else []
    if not (tracks and all(len(track.times) for track in tracks)):
        return None
    return Command(topics[0].name, tracks)


def _velocity_commands(recording: Recording, taken: Collection[str]) -> list[Topic]:
    return [
        topic
        for name, topic in sorted(recording.metadata.topics.items())
        if name not in taken and topic.type != ODOMETRY and velocity_fields(topic)
    ]


def _is_plainly_a_command(topic: Topic) -> bool:
    """Drivers also send a measured velocity as ``TwistStamped``."""
    return topic.type != _TWIST_STAMPED or is_named_like_command(topic.name)
