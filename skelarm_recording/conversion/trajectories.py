"""The set points of a trajectory controller: those it reports, or those that plans give it."""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from skelarm_recording.conversion.tracks import Track, channel_tracks, track_of
from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.messages.joint_targets import JointTargets
from skelarm_recording.messages.values import NS_PER_S, Values
from skelarm_recording.model.recording import Recording

TRAJECTORY = 'trajectory_msgs/msg/JointTrajectory'
CONTROLLER_STATE = 'control_msgs/msg/JointTrajectoryControllerState'
#: A plan gives a set point this often, as a controller takes them.
_STEP_NS = 10_000_000


def has_plans(recording: Recording, topic: str) -> bool:
    """Tell plans, which have several points, from a stream of set points."""
    return any(len(values.get('points', ())) > 1 for _, values in _decoded(recording, topic))


def set_point_tracks(recording: Recording, topic: str) -> list[Track]:
    """Return each joint's set points, from trajectories or from a controller's state."""
    if recording.recorded_log is None or topic not in recording.topics:
        raise ParameterError(f'the points of {topic} are in the archive, not in the state log')
    readings: dict[str, list[tuple[int, float]]] = collections.defaultdict(list)
    set_points = _along_plans if has_plans(recording, topic) else _as_sent
    try:
        for time_ns, targets in set_points(recording, topic):
            for joint, position in targets.items():
                readings[joint].append((time_ns - recording.start_ns, position))
    except FormatError as error:
        raise FormatError(f'{topic}: {error}') from error
    tracks = []
    for joint, own in readings.items():
        times_ns, positions = np.array(own).T
        tracks.append(track_of(joint, topic, times_ns / NS_PER_S, positions, joint))
    return tracks


def _decoded(recording: Recording, topic: str) -> Iterator[tuple[int, Values]]:
    for batch in recording.batches(topic):
        for message in batch.messages():
            # The health report counts those that are malformed.
            with contextlib.suppress(FormatError):
                yield message.time_ns, message.values


def _as_sent(recording: Recording, topic: str) -> Iterator[tuple[int, Mapping[str, float]]]:
    for time_ns, values in _decoded(recording, topic):
        targets = JointTargets()
        targets.update(values, time_ns, ())
        yield time_ns, targets.goals()


def _along_plans(recording: Recording, topic: str) -> Iterator[tuple[int, Mapping[str, float]]]:
    """A plan begins where the joints stand, and runs to its end or until the next begins."""
    measured = channel_tracks(recording, 'q') if 'q' in recording.channel_names else []
    measured = [track for track in measured if len(track.times)]
    run_end_ns = recording.start_ns + round(recording.duration() * NS_PER_S)
    plans = sorted(_decoded(recording, topic), key=lambda plan: plan[0])
    targets = JointTargets()
    for (start_ns, plan), (next_ns, _) in itertools.pairwise([*plans, (run_end_ns + 1, {})]):
        start = (start_ns - recording.start_ns) / NS_PER_S
        standing = {own.joint: float(np.interp(start, own.times, own.values)) for own in measured}
        targets.update(plan, start_ns, (), standing)
        end_ns = min(next_ns, run_end_ns + 1, targets.end_ns() + _STEP_NS + 1)
        for time_ns in range(max(start_ns, recording.start_ns), end_ns, _STEP_NS):
            yield time_ns, targets.at(time_ns)
