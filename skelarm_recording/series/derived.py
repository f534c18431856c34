"""The series that no field of a message holds: latencies, poses, path and tracking errors."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from skelarm_recording.robot.kinematics import euler_angles
from skelarm_recording.series.conditions import Call, Name
from skelarm_recording.series.lines import Line
from skelarm_recording.series.path_errors import absolute_errors, paired_poses, relative_errors
from skelarm_recording.series.poses import poses_named
from skelarm_recording.series.run_series import RunSeries
from skelarm_recording.series.samples import Samples
from skelarm_recording.series.signals import topic_called
from skelarm_recording.series.timing import delays, latencies
from skelarm_recording.series.tracking import tracking_errors

_POSE_PARTS = ('x', 'y', 'z', 'roll', 'pitch', 'yaw')


def may_be_derived(name: Name) -> bool:
    """Return whether a name has the form of such a series."""
    if name[0] == 'tf':
        return len(name) == 4 and name[3] in _POSE_PARTS
    return name[0] == 'tracking' or (name[0] == 'latency' and len(name) > 1)


def derived_samples(run: RunSeries, source: Name | Call, notes: list[str]) -> Iterator[Samples]:
    """Yield the values of a call or of such a name, and add notes on what they leave out.

    Raises
    ------
    MetricError
        If the run cannot give them.
    """
    if isinstance(source, Call):
        line = _called(run, source, notes)
    elif source[0] == 'latency':
        line = latencies(run, topic_called(run.recording, source[1:]))
    elif source[0] == 'tf':
        line = _pose_part(run, source)
    else:
        yield from tracking_errors(run, source, notes)
        return
    if len(line.times):
        yield Samples(line.times, {source: line.values[:, None]}, {})


def _pose_part(run: RunSeries, name: Name) -> Line:
    poses = poses_named(run, name[:3])
    x, y, z, qx, qy, qz, qw = poses.values
    roll, pitch, yaw = euler_angles(np.column_stack([qw, qx, qy, qz])).T
    parts = dict(zip(_POSE_PARTS, (x, y, z, roll, pitch, yaw), strict=True))
    return Line(poses.times, parts[str(name[3])])


def _called(run: RunSeries, call: Call, notes: list[str]) -> Line:
    if call.function == 'delay':
        source = topic_called(run.recording, call.first)
        result = topic_called(run.recording, call.second)
        return delays(run, source, result, notes)
    estimate = poses_named(run, call.first)
    reference = poses_named(run, call.second)
    estimate, reference = paired_poses(estimate, reference, call.within, notes)
    if call.function == 'ape':
        return absolute_errors(estimate, reference, call.align)
    return relative_errors(estimate, reference, call.metres)
