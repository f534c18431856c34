"""Position and effort limits by joint."""

from __future__ import annotations

import fnmatch
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from skelarm_recording.errors import ParameterError
from skelarm_recording.formats.robot_file import load_robot
from skelarm_recording.robot.model import Limit, bare_name

EffortLimit = tuple[float | None, float | None, str]


@dataclass(frozen=True)
class Actuator:
    """Motor limits that a simulator applies and its robot model does not hold.

    Attributes
    ----------
    joints
        The driven joints: names or globs.
    effort_limit
        In Nm or N, in both directions. Ignored unless finite and positive.
    peaks
        The two peaks of the torque-speed curve, in Nm or N, of which the larger is the limit.
    """

    joints: str | Sequence[str]
    effort_limit: float | None = None
    peaks: tuple[float | None, float | None] = (None, None)


def hinge_limits(model: Any) -> dict[str, tuple[float | None, float | None]]:
    """Return the range of each limited hinge (rad) and slide (m) joint, in model order.

    Parameters
    ----------
    model
        A URDF or MJCF (a path or its text), a skeleton (a path, an object or its dict; its
        joints are ``j1``, ``j2``...), or a ``mujoco.MjModel``.

    Returns
    -------
    dict
        ``(lower, upper)`` by joint name. A side with no limit is None.

    Raises
    ------
    FormatError, MissingFileError
        If the model cannot be read.
    """
    joints = load_robot(model).joints
    return {name: j.position for name, j in joints.items() if j.position != (None, None)}


def effort_limits(model: Any, actuators: Iterable[Actuator] = ()) -> dict[str, EffortLimit]:
    """Return the effort range of each joint that has one, in Nm or N.

    Parameters
    ----------
    model
        As for `hinge_limits`.
    actuators
        Further limits. Each side takes the tightest bound of the model and the actuators.

    Returns
    -------
    dict
        ``(lower, upper, note)`` by joint name. The note names the source of the limit.

    Raises
    ------
    FormatError, MissingFileError
        If the model cannot be read.
    ParameterError
        If an actuator names a joint that the model lacks.
    """
    candidates = {name: list(joint.efforts) for name, joint in load_robot(model).joints.items()}
    for actuator in actuators:
        bounds = [(actuator.effort_limit, 'actuator')]
        first, second = actuator.peaks
        if first is not None and second is not None:
            bounds.append((max(first, second), 'actuator peak (lower at speed)'))
        for pattern in [actuator.joints] if isinstance(actuator.joints, str) else actuator.joints:
            driven = _matching(candidates, pattern) or _matching(candidates, bare_name(pattern))
            if not driven:
                raise ParameterError(f'an actuator drives {pattern!r}, which the model lacks')
            for name in driven:
                candidates[name] += [(-top, top, note) for top, note in bounds if top and top > 0]
    limits = {name: tightest(bounds) for name, bounds in candidates.items()}
    return {name: limit for name, limit in limits.items() if limit[2]}


def _matching(names: Iterable[str], pattern: str) -> list[str]:
    return [name for name in names if name == pattern or fnmatch.fnmatchcase(name, pattern)]


def tightest(candidates: Iterable[Limit]) -> EffortLimit:
    """Intersect ranges, and name the source of each side; the earlier one wins a tie."""
    lower = -math.inf
    upper = math.inf
    lower_note = ''
    upper_note = ''
    for first, second, note in candidates:
        low, high = sorted((first, second))
        if not low < high:
            continue
        if low > lower:
            lower = float(low)
            lower_note = note
        if high < upper:
            upper = float(high)
            upper_note = note
    note = lower_note or upper_note
    if upper_note and upper_note != note:
        note = f'lower: {lower_note}; upper: {upper_note}'
    return (lower if lower_note else None, upper if upper_note else None, note)
