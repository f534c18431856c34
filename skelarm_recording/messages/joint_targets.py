"""Joint targets, from the kinds of message that command joints, as the messages come."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.trajectories import STREAM_S, TARGET_FIELDS, Spline, plan_of
from skelarm_recording.messages.values import NS_PER_S, Values


class JointTargets:
    """The latest target of each joint. A message changes only the joints that it names.

    Attributes
    ----------
    goals
        The targets at which the joints' trajectories end.
    """

    def __init__(self) -> None:
        self.goals: dict[str, float] = {}
        self._splines: dict[str, Spline] = {}
        self._last_plan = -math.inf

    def update(
        self,
        values: Values,
        time_ns: int,
        joints: Sequence[str],
        standing: Mapping[str, float] | None = None,
    ) -> None:
        """Take a JointState, JointTrajectory, trajectory controller state or array of numbers.

        An array has no names, so it is taken to be in the order of `joints`. A trajectory begins
        at rest where each joint is `standing`; in a stream, or failing that, at its last target.

        Raises
        ------
        FormatError
            If the message is none of these, or its positions do not match its joints.
        """
        try:
            if 'points' in values:
                self._follow(values, time_ns, standing or {})
                return
            names, positions = _positions(values, joints)
        except (KeyError, TypeError) as error:
            raise FormatError('its messages hold no joint positions') from error
        if not (len(names) and len(positions)):  # A command of velocities only, or a stop.
            return
        if len(positions) != len(names):
            raise FormatError(f'a message has {len(positions)} positions for {len(names)} joints')
        self.goals.update(zip(names, map(float, positions), strict=True))

    def _follow(self, values: Values, time_ns: int, standing: Mapping[str, float]) -> None:
        if plan := plan_of(values, time_ns):
            if plan.received - self._last_plan <= STREAM_S:
                standing = {
                    joint: position
                    for joint, position in standing.items()
                    if joint not in self.goals
                }
            self._last_plan = plan.received
            for joint, goal in zip(plan.joints, plan.states[-1, 0].tolist(), strict=True):
                start = standing[joint] if joint in standing else self._target(joint, time_ns)
                self._splines[joint] = Spline(joint, [plan], np.array([[start, 0]]))
                self.goals[joint] = goal

    def at(self, time_ns: int) -> dict[str, float]:
        """Return the targets at a time since the last message."""
        return {joint: self._target(joint, time_ns) for joint in self.goals}

    def _target(self, joint: str, time_ns: int) -> float:
        if spline := self._splines.get(joint):
            return float(spline.at(np.array([time_ns / NS_PER_S]))[0])
        return self.goals.get(joint, math.nan)


def _positions(values: Values, joints: Sequence[str]) -> tuple[Sequence[str], Sequence[float]]:
    if 'joint_names' in values:
        given = [values[field]['positions'] for field in TARGET_FIELDS if field in values]
        if not given:
            raise KeyError(TARGET_FIELDS)
        return values['joint_names'], next(filter(len, given), ())
    if 'position' in values:
        return values['name'] or joints, values['position']
    try:
        return joints, np.asarray(values['data'], float).ravel().tolist()
    except ValueError as error:
        raise TypeError from error
