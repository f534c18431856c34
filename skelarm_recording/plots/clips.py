"""The plot channels of a finished motion."""

from __future__ import annotations

import base64
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skelarm_recording.analysis.plotting.channels import ROOT_POSITION, ROOT_ROTATION
from skelarm_recording.analysis.plotting.run import PlottedRun
from skelarm_recording.analysis.plotting.traces import ROOT_QUATERNION
from skelarm_recording.errors import ParameterError, RecordingWarning
from skelarm_recording.formats.robot_file import load_robot
from skelarm_recording.recording.frames import ArrayFrames
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import Recording
from skelarm_recording.robot.kinematics import euler_angles
from skelarm_recording.robot.model import Robot


@dataclass(frozen=True, eq=False)
class Clip:
    """A motion at a fixed rate.

    Attributes
    ----------
    name
        The title of its plots.
    fps
        Frames per second.
    root_pos, root_quat, joint_pos
        A row per frame: metres (N, 3), wxyz (N, 4), and radians or metres (N, joints).
    joints
        The columns of `joint_pos`. By default the model's hinge and slide joints, in its order.
    """

    name: str
    fps: float
    root_pos: ArrayLike
    root_quat: ArrayLike
    joint_pos: ArrayLike
    joints: Sequence[str] | None = None


def clip_channels(
    clip: Clip | Recording,
    model: Any = None,
    *,
    feet: Sequence[str] = (),
    sole_z: float = 0.0,
    compare: Clip | Recording | None = None,
) -> dict[str, Any]:
    """Return root pose, ground speed, joints and sole heights, ready for ``json.dumps``.

    Parameters
    ----------
    clip
        The motion: a `Clip` or a `Recording`.
    model
        As for `hinge_limits`. A recording's own robot is the default.
    feet, sole_z
        The foot bodies, and where the sole lies on a foot's own z axis: metres, negative below.
    compare
        A second run, resampled as the reference. Channels are paired by id, and a
        `RecordingWarning` names those without a partner.

    Returns
    -------
    dict
        ``source``, ``title``, ``fps``, ``frames``, ``start``, ``channels``, ``data``, ``ref`` and
        ``ref_label``. The matrices are base64 of little-endian float32, frames x channels. A
        recording, whose frames need not be evenly spaced, adds ``times`` as base64 of float64.

    Raises
    ------
    ParameterError
        If shapes disagree, a foot is unknown, or the two runs have no channel in common.
    FormatError, MissingFileError
        If the model cannot be read.
    """
    run = as_plotted_run(clip, model, feet=feet, sole_z=sole_z, compare=compare, motion_only=True)
    for note in run.notes:
        warnings.warn(note, RecordingWarning, stacklevel=2)
    lines, _ = run.lines(range(len(run.channels)))
    data, ref = np.full((2, len(run.times), len(lines)), np.nan, '<f4')
    for column, (values, reference) in enumerate(lines):
        data[:, column] = values
        ref[:, column] = np.nan if reference is None else reference
    step = float(np.median(np.diff(run.times))) if len(run.times) > 1 else 0.0
    result = {
        'source': 'clip',
        'title': run.title,
        'fps': float(run.recording.metadata.rate or (1 / step if step else 0)),
        'frames': len(run.times),
        'start': 0,
        'channels': run.channels,
        'data': _base64(data),
        'ref': None if compare is None else _base64(ref),
        'ref_label': '' if compare is None else 'raw source',
    }
    if isinstance(clip, Recording):
        result['times'] = _base64(run.times.astype('<f8'))
    return result


def as_plotted_run(
    run: Clip | Recording, model: Any, *, compare: Clip | Recording | None, **options: Any
) -> PlottedRun:
    """Return the `PlottedRun` of a clip or a recording. A clip has motion channels only.

    Parameters
    ----------
    model, compare
        As for `clip_channels`.
    options
        Further arguments of `PlottedRun`.
    """
    robot = None if model is None else load_robot(model)
    other = None if compare is None else _as_recording(compare, robot)
    options.setdefault('motion_only', not isinstance(run, Recording))
    return PlottedRun(_as_recording(run, robot), robot, compare=other, **options)


def _as_recording(clip: Clip | Recording, robot: Robot | None) -> Recording:
    if isinstance(clip, Recording):
        return clip
    if not hasattr(clip, 'joint_pos'):
        raise ParameterError(f'expected a Clip or a Recording, not a {type(clip).__name__}')
    if not 0 < clip.fps < math.inf:
        raise ParameterError(f'the fps of clip {clip.name!r} must be positive, not {clip.fps}')
    joints = getattr(clip, 'joints', None)
    if joints is not None:
        names = list(joints)
    elif robot is not None:
        names = list(robot.joints)
    else:
        raise ParameterError(f'clip {clip.name!r} needs a model or the names of its joints')
    if len(set(names)) < len(names):
        raise ParameterError(f'clip {clip.name!r} names a joint twice')
    arrays: dict[str, np.ndarray] = {}
    for field, width in (('root_pos', 3), ('root_quat', 4), ('joint_pos', len(names))):
        arrays[field] = np.asarray(getattr(clip, field), np.float64)
        wanted = (*arrays['root_pos'].shape[:1], width)
        if arrays[field].shape != wanted or len(wanted) != 2:
            raise ParameterError(
                f'{field} of clip {clip.name!r} has shape {arrays[field].shape}, not {wanted}'
            )
    pose = np.hstack([arrays['root_pos'], euler_angles(arrays['root_quat'])])
    channels = dict(zip((*ROOT_POSITION, *ROOT_ROTATION), pose.T, strict=True))
    channels.update({'q': arrays['joint_pos'], ROOT_QUATERNION: arrays['root_quat']})
    meta = {'q': {'columns': names, 'unit': 'rad'}}
    frames = ArrayFrames(np.arange(len(pose)) / clip.fps, channels, meta)
    return Recording(frames, Metadata(description=clip.name, rate=float(clip.fps)))


def _base64(matrix: np.ndarray) -> str:
    return base64.b64encode(matrix.tobytes()).decode()
