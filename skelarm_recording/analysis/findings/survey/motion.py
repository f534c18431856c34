"""When the robot's base and joints moved, and when the base was asked to."""

from __future__ import annotations

import numpy as np

from skelarm_recording.analysis.findings.survey.fields import Fields
from skelarm_recording.analysis.findings.survey.summaries import Means, Slices
from skelarm_recording.analysis.findings.survey.survey import Survey
from skelarm_recording.analysis.findings.survey.watched import Watcher
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import JOINT_STATE, Topic
from skelarm_recording.series.base_velocity import ODOMETRY, velocity_fields

#: A base or a joint moves if it is faster than this, in metres or radians a second.
MOVING_SPEED = 0.05
#: A turn counts as the speed of a point this many metres from the centre.
_RADIUS_M = 0.3
#: Base controllers drop a command after about this many seconds.
_COMMAND_HOLDS_S = 0.5
_MEASUREMENT_HOLDS_S = 1.0
_MAX_JOINT_SETS = 16


class BaseSpeed(Watcher):
    """The velocity that a topic measures or commands, in each slice."""

    def __init__(self, topic: Topic, slices: Slices) -> None:
        super().__init__(topic, slices)
        self.fields = velocity_fields(topic)
        self._means = Means(slices, len(self.fields))

    @staticmethod
    def suits(topic: Topic) -> bool:
        return bool(velocity_fields(topic))

    def add(self, fields: Fields) -> None:
        self._means.add(fields.received, fields.matrix(self.fields))

    def speeds(self) -> np.ndarray:
        """Return the speed in each slice, or NaN."""
        is_measured = self.topic.type == ODOMETRY
        means = self._means.held(_MEASUREMENT_HOLDS_S if is_measured else _COMMAND_HOLDS_S)
        return np.linalg.norm(means * (1, 1, _RADIUS_M)[: len(self.fields)], axis=1)


class JointMotion(Watcher):
    """When the joints of a ``JointState`` topic moved.

    Attributes
    ----------
    fields
        Those of ``velocity`` and ``effort`` that it fills.
    """

    def __init__(self, topic: Topic, slices: Slices) -> None:
        super().__init__(topic, slices)
        self.fields: set[str] = set()
        self._positions: dict[tuple[tuple[str, ...], int], Means] = {}

    @staticmethod
    def suits(topic: Topic) -> bool:
        return is_standard(topic, JOINT_STATE)

    def add(self, fields: Fields) -> None:
        self.fields.update(name for name in ('velocity', 'effort') if len(fields[name][0]))
        for names, rows, values in fields.joints('position'):
            key = names, values.shape[1]
            if key not in self._positions and len(self._positions) < _MAX_JOINT_SETS:
                self._positions[key] = Means(self.slices, values.shape[1])
            if key in self._positions:
                self._positions[key].add(fields.received[rows], values)

    def is_moving(self) -> np.ndarray:
        """Tell in which slices any joint moved."""
        found = np.zeros(self.slices.count, bool)
        for means in self._positions.values():
            steps = np.abs(np.diff(means.held(_MEASUREMENT_HOLDS_S), axis=0))
            found[1:] |= (steps > MOVING_SPEED * self.slices.width).any(axis=1)
        return found


def base_motion(survey: Survey) -> np.ndarray | None:
    """Tell in which slices odometry shows motion. None if there is no odometry."""
    bases = survey.watchers(BaseSpeed).values()
    speeds = [base.speeds() for base in bases if base.topic.type == ODOMETRY]
    return np.logical_or.reduce(np.array(speeds) > MOVING_SPEED) if speeds else None


def joint_motion(survey: Survey) -> np.ndarray | None:
    """Tell in which slices a steady topic shows a joint moving. None if there is no such topic."""
    watchers = survey.watchers(JointMotion)
    moves = [joints.is_moving() for name, joints in watchers.items() if name in survey.steady]
    return np.any(moves, axis=0) if moves else None
