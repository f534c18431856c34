"""One view of a robot's joints, from a URDF, a skeleton or a MuJoCo model."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.extras import require
from skelarm_recording.robot.kinematics import Poses, link_poses
from skelarm_recording.robot.urdf import parse_urdf

#: Lower bound, upper bound, and where they came from.
Limit = tuple[float, float, str]


@dataclass
class JointModel:
    """A hinge or slide joint, with every effort limit that its model gives."""

    slide: bool = False
    position: tuple[float | None, float | None] = (None, None)
    velocity: float | None = None
    efforts: list[Limit] = field(default_factory=list)


@dataclass
class Robot:
    """The hinge and slide joints in model order, the bodies, and the kinematics of a body."""

    joints: dict[str, JointModel] = field(default_factory=dict)
    bodies: tuple[str, ...] = ()
    poses: Callable[[str, Poses, Mapping[str, np.ndarray]], Poses] | None = None
    #: The URDF text or skeleton that the robot was read from, which a recording can embed.
    urdf: str = ''
    skeleton: dict[str, Any] = field(default_factory=dict)

    def joint(self, name: str) -> JointModel | None:
        """Look a joint up, with or without its namespace."""
        return self.joints.get(name) or self.joints.get(bare_name(name))


def bare_name(name: str) -> str:
    """Drop everything up to the last ``/``."""
    return name.rpartition('/')[2]


def load_urdf(text: str) -> Robot:
    """Read URDF text that came from a file or a topic, and so must never be taken for a path."""
    urdf = parse_urdf(text)
    joints = {}
    for name, joint in urdf.joints.items():
        if joint.type in ('revolute', 'continuous', 'prismatic'):
            effort = joint.effort or math.inf
            efforts = [(-effort, effort, 'model'), (*joint.command_effort, 'ros2_control')]
            slide = joint.type == 'prismatic'
            joints[name] = JointModel(slide, (joint.lower, joint.upper), joint.velocity, efforts)
    return Robot(joints, urdf.links, lambda *arguments: link_poses(urdf, *arguments), text)


def load_skeleton(skeleton: Mapping[str, Any]) -> Robot:
    """Return the joints ``j1``, ``j2``... of a skeleton in its stored form."""
    try:
        ranges = [sorted((float(link['qmin']), float(link['qmax']))) for link in skeleton['links']]
    except (KeyError, TypeError, ValueError) as error:
        raise FormatError(f'a skeleton needs links, each with qmin and qmax ({error})') from error
    joints = {f'j{n}': JointModel(position=_bounds(*pair)) for n, pair in enumerate(ranges, 1)}
    return Robot(joints, skeleton=dict(skeleton))


def _bounds(lower: float, upper: float) -> tuple[float | None, float | None]:
    if not lower < upper:
        return None, None
    return (lower if math.isfinite(lower) else None, upper if math.isfinite(upper) else None)


def load_mjcf(source: str | Path) -> Robot:
    """Compile MuJoCo's XML, from its text or its file."""
    mujoco = require('mujoco', 'mujoco', 'reading a MuJoCo model')
    try:
        if isinstance(source, Path):
            model = mujoco.MjModel.from_xml_path(str(source))
        else:
            model = mujoco.MjModel.from_xml_string(source)
    except ValueError as error:
        raise FormatError(f'MuJoCo cannot load it: {" ".join(str(error).split())}') from error
    return load_mujoco(model)


def load_mujoco(model: Any) -> Robot:
    """Return the joints and bodies of an ``MjModel``."""
    mujoco = require('mujoco', 'mujoco', 'reading a MuJoCo model')
    slide = int(mujoco.mjtJoint.mjJNT_SLIDE)
    hinge = int(mujoco.mjtJoint.mjJNT_HINGE)
    ids = [i for i in range(model.njnt) if model.jnt_type[i] in (slide, hinge)]
    names = _short_names([model.joint(i).name or f'joint{i}' for i in ids])
    joints = {i: JointModel(bool(model.jnt_type[i] == slide)) for i in ids}
    for i, joint in joints.items():
        if model.jnt_limited[i]:
            joint.position = _bounds(*model.jnt_range[i].tolist())
        if model.jnt_actfrclimited[i]:
            lower, upper = model.jnt_actfrcrange[i].tolist()
            joint.efforts.append((lower, upper, 'model'))
    on_joint = (int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT))
    for i in range(len(model.actuator_trntype)):
        driven = joints.get(int(model.actuator_trnid[i, 0]))
        if driven and model.actuator_trntype[i] in on_joint and model.actuator_forcelimited[i]:
            lower, upper = (model.actuator_forcerange[i] * model.actuator_gear[i, 0]).tolist()
            driven.efforts.append((lower, upper, 'model'))
    bodies = tuple(_short_names([model.body(i).name for i in range(model.nbody)]))
    addresses = {name: int(model.jnt_qposadr[i]) for name, i in zip(names, ids, strict=True)}

    def poses(body: str, root: Poses, positions: Mapping[str, np.ndarray]) -> Poses:
        data = mujoco.MjData(model)
        index = bodies.index(body)
        chain = [index]
        while chain[-1]:
            chain.append(int(model.body_parentid[chain[-1]]))
        moving = [name for name, i in zip(names, ids, strict=True) if model.jnt_bodyid[i] in chain]
        if absent := [name for name in moving if name not in positions]:
            raise ParameterError(f'joint {absent[0]!r} moves {body!r}, but has no positions')
        # With free joints at the identity, MuJoCo's world frame is that of the root.
        for address in model.jnt_qposadr[model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)]:
            data.qpos[address : address + 7] = 0, 0, 0, 1, 0, 0, 0
        root_position, root_rotation = root
        columns = np.array([positions[name] for name in moving])
        rows = columns.reshape(len(moving), len(root_position)).T
        slots = np.array([addresses[name] for name in moving], int)
        offset = np.full((len(rows), 3, 1), np.nan)
        turn = np.full((len(rows), 3, 3), np.nan)
        for frame in np.flatnonzero(np.isfinite(rows).all(1)):
            data.qpos[slots] = rows[frame]
            mujoco.mj_kinematics(model, data)
            offset[frame, :, 0] = data.xpos[index]
            turn[frame] = data.xmat[index].reshape(3, 3)
        return root_position + (root_rotation @ offset)[..., 0], root_rotation @ turn

    return Robot(dict(zip(names, joints.values(), strict=True)), bodies, poses)


def _short_names(names: list[str]) -> list[str]:
    """Drop namespaces, except from names that only their namespace tells apart."""
    bare = [bare_name(name) for name in names]
    pairs = zip(bare, names, strict=True)
    return [short if bare.count(short) == 1 else name for short, name in pairs]
