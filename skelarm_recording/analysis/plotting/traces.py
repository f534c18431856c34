"""Traces: how each plot channel is computed from a recording's stored channels."""

from __future__ import annotations

import dataclasses
import difflib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skelarm_recording.analysis.plotting import series
from skelarm_recording.analysis.plotting.channels import (
    JOINT_CHANNELS,
    ROOT_POSITION,
    ROOT_ROTATION,
    Channel,
    channel,
    column_names,
    joint_channel,
    make_ids_unique,
    plain_channels,
    root_channel,
    without_link,
)
from skelarm_recording.errors import ParameterError
from skelarm_recording.recording.frames import Frames
from skelarm_recording.robot.kinematics import euler_matrices, quaternion_matrices
from skelarm_recording.robot.model import JointModel, Robot, bare_name
from skelarm_recording.series.lines import unwrap
from skelarm_recording.series.run_series import AGE_CHANNELS, MAX_COLUMNS, column_unit
from skelarm_recording.series.targets import SKELARM_TARGETS

#: The id of the speed over the ground.
ROOT_SPEED = 'root_speed'
#: A clip's orientation, which stays exact where pitch is a quarter turn and Euler angles do not.
ROOT_QUATERNION = 'root_quat'

#: Stored channels as matrices with a row per frame, and ``time``.
Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Trace:
    """A plot channel, the stored channels that it `needs`, and how to `compute` its values.

    `origin` is the stored channel and column that a trace shows, unless the trace is derived.
    `age` is the stored channel and column that hold the age of its values, if there is one.
    `name` is that in `RunSeries` of a trace that only the messages have.
    """

    channel: Channel
    needs: tuple[str, ...]
    compute: Callable[[Arrays], np.ndarray]
    origin: tuple[str, int] | None = None
    age: tuple[str, int] | None = None
    name: str = ''


class TraceMaker:
    """Derives traces from the shapes and metadata of `grid`, without reading its values."""

    def __init__(self, grid: Frames, robot: Robot) -> None:
        self._shapes = grid.shapes
        self._meta = grid.meta
        self._robot = robot
        self._scalars = {name for name, shape in grid.shapes.items() if not shape}
        self._age_columns = {
            name: {label: column for column, label in enumerate(self.columns(name))}
            for name in AGE_CHANNELS
            if name in grid.shapes
        }

    def motion(self, feet: Sequence[str] = (), sole_z: float = 0.0) -> list[Trace]:
        """Return root pose, ground speed, joint positions and sole heights."""
        root = {
            axis: self.stored(root_channel(axis), axis)
            for axis in (*ROOT_POSITION, *ROOT_ROTATION)
            if axis in self._scalars
        }
        traces = [
            _unwrapped(trace) if axis in ROOT_ROTATION else trace for axis, trace in root.items()
        ]
        if 'x' in root and 'y' in root:
            traces.append(self._speed(root['x'], root['y']))
        joints = list(self._joints('q'))
        fixed = [trace.channel for trace in traces]
        traces += [*joints, *(self._sole(foot, sole_z, root, joints) for foot in feet)]
        make_ids_unique([trace.channel for trace in traces], fixed)
        return traces

    def everything(self, feet: Sequence[str] = (), sole_z: float = 0.0) -> list[Trace]:
        """Return `motion`, then joint velocities and efforts, then all the rest."""
        traces = self.motion(feet, sole_z)
        fixed = [trace.channel for trace in traces]
        others = [trace.channel for trace in traces if trace.channel['group'] == 'Other']
        for other in others:  # Beside channels that are not joints, "Other" is ambiguous.
            other['group'] = 'Joints' if len(others) == len(self.columns('q')) else 'Other joints'
        traces += [*self._joints('dq'), *self._joints('tau')]
        shown = self._scalars & {*ROOT_POSITION, *ROOT_ROTATION}
        shown |= {name for name in JOINT_CHANNELS if self.columns(name)}
        for name in sorted(self._shapes, key=lambda name: name in AGE_CHANNELS):
            if name not in shown and math.prod(self._shapes[name]) <= MAX_COLUMNS:
                described = plain_channels(name, self._shapes[name], self._meta.get(name, {}))
                traces += [self.stored(each, name, i) for i, each in enumerate(described)]
        make_ids_unique([trace.channel for trace in traces], fixed)
        return traces

    def columns(self, name: str) -> list[str]:
        """Return the column names of a stored vector, or [] for any other shape."""
        shape = self._shapes.get(name, ())
        if len(shape) != 1 or shape[0] > MAX_COLUMNS:
            return []
        meta = self._meta.get(name, {})
        if name in (*JOINT_CHANNELS, SKELARM_TARGETS) and 'columns' not in meta:
            names = list(self._robot.joints)
            usual = names if len(names) == shape[0] else [f'j{i + 1}' for i in range(shape[0])]
            meta = {'columns': self._meta.get('q', {}).get('columns', usual)}
        return column_names(name, shape, meta)

    def stored(self, described: Channel, name: str, column: int = 0, hold: bool = False) -> Trace:
        """Return one stored column, NaN where its source was silent unless told to `hold`."""
        age = None if hold else self._age_of(name, column)

        def compute(arrays: Arrays) -> np.ndarray:
            values = arrays[name][:, column]
            absent = np.isinf(values)
            if age:
                absent |= series.silent(arrays['time'], arrays[age[0]][:, age[1]])
            return np.where(absent, np.nan, values) if absent.any() else values

        return Trace(described, (name, age[0]) if age else (name,), compute, (name, column), age)

    def _age_of(self, name: str, column: int) -> tuple[str, int] | None:
        if name in JOINT_CHANNELS:
            shape = self._shapes[name]
            return ('q_age', column) if shape and shape == self._shapes.get('q_age') else None
        age_column = self._age_columns.get('age', {}).get(
            str(self._meta.get(name, {}).get('topic'))
        )
        return None if age_column is None else ('age', age_column)

    def _joints(self, kind: str) -> Iterator[Trace]:
        meta = self._meta.get(kind, {})
        for column, name in enumerate(self.columns(kind)):
            joint = self._joint_model(name, column)
            described = joint_channel(kind, name, joint)
            unit = column_unit(meta, column)
            # Only a model tells a slide from a hinge, and its limits do not suit degrees.
            if unit.lower().startswith('deg') or joint is None:
                described = {**joint_channel(kind, name, None), 'unit': unit.replace('N*m', 'Nm')}
            yield self.stored(described, kind, column)

    def _joint_model(self, name: str, column: int) -> JointModel | None:
        joints = self._robot.joints
        # A skeleton's joints have no names of their own, and pair off with the columns.
        if self._robot.poses is None and (len(joints),) == self._shapes.get('q'):
            return joints.get(f'j{column + 1}')
        return self._robot.joint(name)

    def _speed(self, x: Trace, y: Trace) -> Trace:
        source = self._age_of('x', 0)

        def compute(arrays: Arrays) -> np.ndarray:
            age = arrays[source[0]][:, source[1]] if source else None
            return series.ground_speed(arrays['time'], x.compute(arrays), y.compute(arrays), age)

        described = channel(ROOT_SPEED, 'root speed (xy)', 'Root speed', 'm/s')
        return Trace(described, x.needs + y.needs, compute, age=source)

    def _sole(
        self, foot: str, sole_z: float, root: dict[str, Trace], joints: list[Trace]
    ) -> Trace:
        robot = self._robot
        poses = robot.poses
        body = foot if foot in robot.bodies else bare_name(foot)
        if poses is None:
            raise ParameterError('sole heights need a URDF or a MuJoCo model')
        if body not in robot.bodies:
            near = ', '.join(difflib.get_close_matches(body, robot.bodies))
            hint = f'; try {near}' if near else ''
            raise ParameterError(f'the model has no body {foot!r}{hint}')
        has_quaternion = self._shapes.get(ROOT_QUATERNION) == (4,)
        names = [trace.channel['name'] for trace in joints]
        known = [name if name in robot.joints else bare_name(name) for name in names]

        def compute(arrays: Arrays) -> np.ndarray:
            zeros = np.zeros(len(arrays['time']))
            pose: Any = {axis: trace.compute(arrays) for axis, trace in root.items()}
            position = np.stack([zeros, zeros, pose.get('z', zeros)], 1)
            if has_quaternion:
                rotation = quaternion_matrices(arrays[ROOT_QUATERNION])
            else:
                rotation = euler_matrices(pose.get('roll', zeros), pose.get('pitch', zeros), zeros)
            angles = {name: t.compute(arrays) for name, t in zip(known, joints, strict=True)}
            position, rotation = poses(body, (position, rotation), angles)
            return position[:, 2] + rotation[:, 2, 2] * sole_z

        needs = {name for trace in (*root.values(), *joints) for name in trace.needs}
        if has_quaternion:
            needs.add(ROOT_QUATERNION)
        # A dry run reports a missing joint now, and not when the plot is first opened.
        empty = {name: np.empty((0, math.prod(self._shapes[name]))) for name in needs}
        compute({**empty, 'time': np.empty(0)})
        described = channel(f'foot_{body}', without_link(body), 'Feet (sole height)', 'm')
        return Trace(described, tuple(needs), compute)


def _unwrapped(trace: Trace) -> Trace:
    return dataclasses.replace(trace, compute=lambda arrays: unwrap(trace.compute(arrays)))
