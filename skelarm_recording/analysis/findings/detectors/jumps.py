"""A pose that moves further in one step than its motion so far allows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skelarm_recording.analysis.findings.detectors.detector import Detector, coverage_of
from skelarm_recording.analysis.findings.finding import Coverage, Finding, MeasureTrace, Results
from skelarm_recording.analysis.findings.survey.fields import Fields
from skelarm_recording.analysis.findings.survey.summaries import MAX_FINDINGS, Slices, ThinnedRows
from skelarm_recording.analysis.findings.survey.survey import Survey
from skelarm_recording.analysis.findings.survey.watched import Watcher
from skelarm_recording.analysis.top_view.layers import moved
from skelarm_recording.messages.topics import Topic
from skelarm_recording.series.base_velocity import ODOMETRY
from skelarm_recording.series.field_names import axes, channels_of, has_fields

POSE_STAMPED = 'geometry_msgs/msg/PoseStamped'
#: A step is a jump if it is longer than expected by this many metres, or radians.
JUMP_M = 0.5
JUMP_RAD = 0.5
#: What is expected: this many times the recent steps, and what these accelerations would add.
_OVER_RECENT = 1.5
_ACCELERATION = 2.0
_ANGULAR_ACCELERATION = 8.0
_RECENT = 3
_POSES = {
    ODOMETRY: 'pose.pose',
    'geometry_msgs/msg/PoseWithCovarianceStamped': 'pose.pose',
    POSE_STAMPED: 'pose',
}


def pose_fields(topic: Topic) -> list[str]:
    """Return the seven fields of a topic's pose, if it has one."""
    pose = _POSES.get(topic.type)
    fields = [*axes(f'{pose}.position'), *axes(f'{pose}.orientation', 'xyzw')]
    return fields if pose and has_fields(topic, *fields) else []


class _Jump(NamedTuple):
    time: float
    before: np.ndarray
    after: np.ndarray
    metres: float
    radians: float
    is_far: bool
    is_turned: bool
    was_still: bool


class PoseTrack:
    """The poses of a topic or a tf link, as position and quaternion.

    Attributes
    ----------
    travels
        Whether its position ever changed, which that of a hinge does not.
    """

    def __init__(self) -> None:
        self.travels = False
        self._samples = ThinnedRows(4)
        self._recent = np.empty((0, 8))
        self._jumps: list[_Jump] = []

    def add(self, times: np.ndarray, poses: np.ndarray) -> None:
        """Take the next poses, of shape (N, 7)."""
        rows = np.vstack([times, poses.T]).T  # With each column contiguous, which is quicker.
        if not np.isfinite(rows).all():
            rows = rows[np.isfinite(rows).all(axis=1)]
        self._samples.add(rows[:, :4])
        rows = np.hstack([self._recent.T, rows.T]).T
        self._recent = rows[-_RECENT - 1 :].copy()
        steps = np.diff(rows[:, 1:], axis=0)
        self.travels |= bool(steps[:, :3].any())
        # No pose jumps unless one of its numbers changes by a good part of the limit.
        if len(steps) > _RECENT and np.abs(steps).max() > min(JUMP_M, JUMP_RAD) / 5:
            self._find_jumps(rows)

    def _find_jumps(self, rows: np.ndarray) -> None:
        seconds = np.maximum(np.diff(rows[:, 0]), 1e-6)
        metres = np.linalg.norm(np.diff(rows[:, 1:4], axis=0), axis=1)
        turns = rows[:, 4:] / np.linalg.norm(rows[:, 4:], axis=1, keepdims=True)
        radians = 2 * np.arccos(np.abs((turns[1:] * turns[:-1]).sum(axis=1)).clip(0, 1))
        is_far = _excess(metres, seconds, _ACCELERATION) > JUMP_M
        is_turned = _excess(radians, seconds, _ANGULAR_ACCELERATION) > JUMP_RAD
        room = MAX_FINDINGS - len(self._jumps)
        for place in np.flatnonzero(is_far | is_turned)[:room].tolist():
            step = place + _RECENT
            self._jumps.append(
                _Jump(
                    float(rows[step + 1, 0]),
                    rows[step, 1:].copy(),
                    rows[step + 1, 1:].copy(),
                    metres[step],
                    radians[step],
                    is_far[place],
                    is_turned[place],
                    was_still=not metres[place:step].all(),
                )
            )

    @property
    def jumps_constantly(self) -> bool:
        """Whether it has more jumps than are kept."""
        return len(self._jumps) >= MAX_FINDINGS

    def position_at(self, time: float) -> np.ndarray:
        """Return about where it was, shape (1, 3)."""
        rows = self._samples.rows
        return rows[[np.abs(rows[:, 0] - time).argmin()], 1:]

    def findings(
        self, name: str, carried: PoseTrack | None = None, may_be_goal: bool = False
    ) -> Iterator[Finding]:
        """Yield its jumps.

        Parameters
        ----------
        carried
            The link below it that travels. Far from their origin, a slight turn of ``map`` to
            ``odom`` moves that frame by metres, so it is the robot's own jump that counts.
        may_be_goal
            Whether a pose that stood exactly still may step, as a goal does.
        """
        times = self._samples.rows[:, 0]
        positions = self._samples.rows[:, 1:]
        distances = np.linalg.norm(positions - positions[:1], axis=1)
        trace = MeasureTrace(f'{name}: distance from its first position (m)', times, distances)
        for jump in self._jumps:
            metres = jump.metres
            if carried:
                place = carried.position_at(jump.time)
                metres = float(
                    np.linalg.norm(moved(place, jump.after) - moved(place, jump.before))
                )
            is_jump = jump.is_turned or (jump.is_far and metres > JUMP_M)
            if is_jump and not (may_be_goal and jump.was_still):
                text = f'{name} jumps by {metres:.2f} m and {np.degrees(jump.radians):.0f}°'
                time = jump.time
                yield Finding(time, time, time, 'jump', 'ERROR', text, subject=name, trace=trace)


def _excess(steps: np.ndarray, seconds: np.ndarray, acceleration: float) -> np.ndarray:
    """Return by how much each step, after the first few, is longer than expected."""

    def recent(values: np.ndarray) -> np.ndarray:
        return np.sort(sliding_window_view(values[:-1], _RECENT), axis=1)[:, _RECENT // 2]

    now = seconds[_RECENT:]
    usual = np.maximum(recent(steps), recent(steps / seconds) * now)
    return steps[_RECENT:] - _OVER_RECENT * usual - acceleration / 2 * now**2


class PoseJumps(Watcher):
    """Watches one topic of poses."""

    def __init__(self, topic: Topic, slices: Slices) -> None:
        super().__init__(topic, slices)
        self._fields = pose_fields(topic)
        self._track = PoseTrack()

    @staticmethod
    def suits(topic: Topic) -> bool:
        return bool(pose_fields(topic))

    def add(self, fields: Fields) -> None:
        self._track.add(fields.times, fields.matrix(self._fields))

    @property
    def is_mixed(self) -> bool:
        """Whether it alternates between several poses, as a topic that sources share does."""
        return self.topic.type == POSE_STAMPED and self._track.jumps_constantly

    def findings(self) -> Iterator[Finding]:
        """Yield its jumps."""
        name = self.topic.name
        for each in self._track.findings(name, may_be_goal=self.topic.type == POSE_STAMPED):
            yield replace(each, channels=channels_of(name, self._fields[:3]), trace=None)


def _judge(survey: Survey) -> Results:
    checked = []
    for name, poses in survey.watchers(PoseJumps).items():
        if poses.is_mixed:
            yield Coverage('jump', False, f'{name}: it alternates between several poses')
        elif name not in survey.steady and poses.topic.type == POSE_STAMPED:
            yield Coverage('jump', False, f'{name}: it is sent on demand, as goals are')
        else:
            checked.append(name)
            yield from poses.findings()
    rule = f'steps of {JUMP_M:g} m or {JUMP_RAD:g} rad beyond the motion so far'
    yield from coverage_of('jump', rule, checked)


DETECTOR = Detector(_judge, {'jump': 'jumps'}, watchers=(PoseJumps,))
