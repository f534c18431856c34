"""The set points of a trajectory controller: those it reports, or those that plans give it."""

from __future__ import annotations

import collections
import contextlib
import math
from collections.abc import Iterator, Mapping

import numpy as np

from skelarm_recording.convert.lerobot.tracks import Track, track_of
from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.messages.joint_targets import JointTargets
from skelarm_recording.messages.values import NS_PER_S, Values
from skelarm_recording.recording.recording import Recording
from skelarm_recording.series.set_points import SetPoints

#: A plan gives this many set points a second, as a controller takes them.
_RATE = 100


def has_plans(recording: Recording, topic: str) -> bool:
    """Tell plans, which have several points, from a stream of set points."""
    return any(len(values.get('points', ())) > 1 for _, values in _decoded(recording, topic))


def set_point_tracks(recording: Recording, topic: str) -> list[Track]:
    """Return each joint's set points, from trajectories or from a controller's state."""
    if recording.recorded_log is None or topic not in recording.topics:
        raise ParameterError(f'the points of {topic} are in the archive, not in the state log')
    if has_plans(recording, topic):
        return _along_plans(recording, topic)
    readings: dict[str, list[tuple[int, float]]] = collections.defaultdict(list)
    try:
        for time_ns, targets in _as_sent(recording, topic):
            for joint, position in targets.items():
                readings[joint].append((time_ns - recording.start_ns, position))
    except FormatError as error:
        raise FormatError(f'{topic}: {error}') from error
    tracks = []
    for joint, pairs in readings.items():
        times_ns, positions = np.array(pairs).T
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
        yield time_ns, targets.goals


def _along_plans(recording: Recording, topic: str) -> list[Track]:
    splines = SetPoints(recording, topic).splines
    times = np.arange(math.floor(recording.duration() * _RATE) + 1) / _RATE
    return [
        track_of(joint, topic, times, spline.at(times), joint) for joint, spline in splines.items()
    ]
