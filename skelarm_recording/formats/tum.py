"""Poses as the text of the TUM RGB-D benchmark, which evo and most SLAM tools read."""

from __future__ import annotations

from pathlib import Path

from skelarm_recording.errors import MetricError, ParameterError
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.recording import Recording
from skelarm_recording.series.poses import pose_name, poses_named
from skelarm_recording.series.run_series import RunSeries


def write_tum(recording: Recording, name: str, path: Path) -> None:
    """Write a line for each pose of a topic or of ``tf.TARGET.SOURCE``, with every digit."""
    try:
        poses = poses_named(RunSeries(recording), pose_name(name))
    except MetricError as error:
        raise ParameterError(f'{recording.path}: {error}') from error
    with path.open('w', encoding='ascii') as file:
        if not recording.metadata.complete:
            file.write('# The recording is incomplete.\n')
        file.write('# timestamp tx ty tz qx qy qz qw\n')
        for stamp_ns, pose in zip(poses.stamps_ns.tolist(), poses.values.T, strict=True):
            seconds, nanoseconds = divmod(abs(stamp_ns), NS_PER_S)
            stamp = f'{"-" if stamp_ns < 0 else ""}{seconds}.{nanoseconds:09}'
            file.write(' '.join([stamp, *map(repr, pose.tolist())]) + '\n')
