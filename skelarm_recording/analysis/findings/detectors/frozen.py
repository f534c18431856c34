"""A sensor that repeats its data under fresh stamps.

A simulated sensor at rest rightly repeats itself, so a repeat is a finding only with evidence that
the data should have changed: the sensor's noise, its own velocity, or the robot's motion.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from skelarm_recording.analysis.findings.detectors.detector import Detector, coverage_of
from skelarm_recording.analysis.findings.finding import Finding, MeasureTrace, Results
from skelarm_recording.analysis.findings.survey.fields import Fields
from skelarm_recording.analysis.findings.survey.motion import (
    MOVING_SPEED,
    BaseSpeed,
    JointMotion,
    base_motion,
    joint_motion,
)
from skelarm_recording.analysis.findings.survey.summaries import (
    FaultStreak,
    FaultStreaks,
    Peaks,
    Slices,
)
from skelarm_recording.analysis.findings.survey.survey import Survey
from skelarm_recording.analysis.findings.survey.watched import Watcher
from skelarm_recording.analysis.top_view.layers import LASER_SCAN
from skelarm_recording.errors import FormatError
from skelarm_recording.messages.buffers import deflate
from skelarm_recording.messages.topics import (
    COMPRESSED_IMAGE,
    IMAGE,
    JOINT_STATE,
    POINT_CLOUD,
    Topic,
)
from skelarm_recording.messages.video.encoding import ImageNote
from skelarm_recording.series.base_velocity import ODOMETRY
from skelarm_recording.series.field_names import axes, has_fields

FROZEN_S = 1.0
_MIN_REPEATS = 3
#: Noise turns a value's direction in two of three messages, and a smooth signal in next to none.
_NOISY_TURNS = 0.4
_MIN_CHANGES = 20
_SCAN_RAYS = 64
_READINGS = {
    LASER_SCAN: ['ranges'],
    IMAGE: ['data'],
    COMPRESSED_IMAGE: ['data'],
    POINT_CLOUD: ['data'],
    JOINT_STATE: ['position'],
    ODOMETRY: [*axes('pose.pose.position'), *axes('pose.pose.orientation', 'zw')],
    'sensor_msgs/msg/Imu': [*axes('linear_acceleration'), *axes('angular_velocity')],
    'geometry_msgs/msg/WrenchStamped': [*axes('wrench.force'), *axes('wrench.torque')],
}
_ODOMETRY_SPEEDS = ['twist.twist.linear.x', 'twist.twist.linear.y', 'twist.twist.angular.z']
_OTHER_FIELDS = {ODOMETRY: _ODOMETRY_SPEEDS, JOINT_STATE: ['name', 'velocity']}


class Repeats(Watcher):
    """Watches one topic for messages whose readings are those of the one before."""

    def __init__(self, topic: Topic, slices: Slices) -> None:
        super().__init__(topic, slices)
        self._streaks = FaultStreaks(FROZEN_S)
        self._changes = Peaks(slices)
        self._last = np.empty(0)
        self._last_time = 0.0
        self._changed = 0
        self._turns = 0

    @staticmethod
    def suits(topic: Topic) -> bool:
        if topic.is_encoded_images:
            return True
        if topic.type not in _READINGS:
            return False
        return has_fields(topic, *_READINGS[topic.type], *_OTHER_FIELDS.get(topic.type, ()))

    @property
    def sees_surroundings(self) -> bool:
        """Whether the readings change when the robot moves."""
        return self.topic.is_bulky or self.topic.type == LASER_SCAN

    @property
    def is_noisy(self) -> bool:
        """Whether the readings are too noisy ever to repeat."""
        return self._changed >= _MIN_CHANGES and self._turns > _NOISY_TURNS * self._changed

    def add(self, fields: Fields) -> None:
        readings, should_change = self._readings(fields)
        before = self._last if self._last.shape == readings[0].shape else readings[0] + np.nan
        is_same = np.empty(len(readings), bool)
        is_same[0] = (readings[0] == before).all()
        is_same[1:] = (readings[1:] == readings[:-1]).all(axis=1)
        # A streak begins with the message that is then repeated.
        times = np.append(self._last_time, fields.received[:-1])
        self._streaks.add(times, is_same & should_change)
        self._changes.add(fields.received, 1.0 - is_same)
        self._last = readings[-1].copy()
        self._last_time = float(fields.received[-1])
        if not self.topic.is_bulky:
            steps = np.diff(readings.sum(axis=1)[~is_same])
            self._changed += len(steps)
            self._turns += int(np.count_nonzero(steps[1:] * steps[:-1] < 0))

    def _readings(self, fields: Fields) -> tuple[np.ndarray, np.ndarray]:
        """Return a row of numbers for each message, and in which of them a repeat counts."""
        kind = self.topic.type
        if self.topic.is_encoded_images:  # Equal images give unequal packets.
            readings = np.array([[_checksum_in(bytes(data))] for data in fields['data']], float)
            return readings, ~np.isnan(readings[:, 0])
        if self.topic.is_bulky:
            arrays = map(np.ascontiguousarray, fields['data'])
            sums = [(deflate.crc32(data.data), len(data)) for data in arrays]
            readings = np.array(sums, float)
            return readings, readings[:, 1] > 0
        if kind == JOINT_STATE:
            speeds = np.abs(_padded(fields['velocity'])).max(axis=1)
            return _padded(fields['position']), speeds > MOVING_SPEED
        if kind == LASER_SCAN:
            readings = _padded(fields['ranges'], _SCAN_RAYS)
            readings[~np.isfinite(readings)] = 0
        else:
            readings = fields.matrix(_READINGS[kind])
        if kind == ODOMETRY:
            return readings, np.abs(fields.matrix(_ODOMETRY_SPEEDS)).max(axis=1) > MOVING_SPEED
        # Nothing in range, or nothing touched, may rightly last.
        return readings, (readings != 0).any(axis=1)

    def findings(self, base: np.ndarray | None, joints: np.ndarray | None) -> Iterator[Finding]:
        """Yield the repeats that are faults, given the slices in which base and joints moved."""
        name = self.topic.name
        title = f'{name}: 1 where its data changes, 0 where it repeats'
        trace = MeasureTrace(title, self._changes.times, self._changes.values)
        for each in self._streaks.finish():
            if each.count >= _MIN_REPEATS and (cause := self._evidence(each, base, joints)):
                start, words = cause
                text = (
                    f'{name} is frozen: it repeats its data under fresh stamps for '
                    f'{each.end - start:.1f} s, {words}'
                )
                yield Finding(
                    start, each.end, start, 'frozen', 'ERROR', text, subject=name, trace=trace
                )

    def _evidence(
        self, streak: FaultStreak, base: np.ndarray | None, joints: np.ndarray | None
    ) -> tuple[float, str] | None:
        """Return from when, and why, the readings should have changed; None if they need not."""
        if self.topic.type in (JOINT_STATE, ODOMETRY):
            return streak.start, 'while its own velocity is not zero'
        moving = base
        if moving is None and np.nansum(self._changes.values) > _MIN_REPEATS:
            moving = joints  # It has seen something move, so the arm may be in its view.
        if self.sees_surroundings and moving is not None:
            within = self.slices.between(streak.start, streak.end)
            starts = self.slices.starts[within][moving[within]]
            if len(starts) * self.slices.width >= FROZEN_S:
                is_known = self.is_noisy or starts[0] - streak.start <= 2 * self.slices.width
                is_known = is_known or self._changed_at_rest(moving)
                return streak.start if is_known else float(starts[0]), 'while the robot moves'
        if self.is_noisy:
            return streak.start, 'though it is noisy at other times'
        return None

    def _changed_at_rest(self, moving: np.ndarray) -> bool:
        """Tell whether the readings changed for a while with no motion near, as real ones do."""
        is_near = np.convolve(moving, np.ones(5))[2:-2] > 0
        return np.nansum(self._changes.values[~is_near]) > _MIN_REPEATS


def _checksum_in(packet: bytes) -> float:
    try:
        return ImageNote.of_packet(packet).checksum
    except FormatError:
        return np.nan


def _padded(column: np.ndarray | list[np.ndarray], most: int = 0) -> np.ndarray:
    """Return sequences as the rows of a matrix, thinned to about `most` numbers unless 0."""
    longest = max(map(len, column[:1] if isinstance(column, np.ndarray) else column))
    step = max(longest // most, 1) if most else 1
    if isinstance(column, np.ndarray) and longest:
        return column[:, ::step].astype(float, order='F')  # Quicker to reduce along rows.
    matrix = np.zeros((len(column), longest // step + 1))
    for row, values in zip(matrix, column, strict=True):
        row[: len(values[::step])] = values[::step]
    return matrix


def _judge(survey: Survey) -> Results:
    base = base_motion(survey)
    joints = joint_motion(survey)
    watchers = survey.watchers(Repeats)
    joint_watchers = survey.watchers(JointMotion)
    base_watchers = survey.watchers(BaseSpeed)
    checked = []
    sampled = []
    unchecked = []
    for name, watched in survey.steady.items():
        if watched.is_video and not watched.topic.is_encoded_images:
            unchecked.append(name)  # Equal pictures differ in it.
            continue
        if name not in watchers:
            continue
        repeats = watchers[name]
        yield from repeats.findings(base, joints)
        if repeats.sees_surroundings:
            has_evidence = repeats.is_noisy or base is not None or joints is not None
        elif name in joint_watchers:
            has_evidence = 'velocity' in joint_watchers[name].fields
        else:
            has_evidence = repeats.is_noisy or name in base_watchers
        if not has_evidence:
            unchecked.append(name)
        elif watched.topic.is_bulky:
            sampled.append(f'{name} (a message each {survey.sample_step:.2g} s)')
        else:
            checked.append(name)
    rule = f'the same data for {FROZEN_S:g} s'
    why = 'nothing shows when it should change'
    yield from coverage_of('frozen', rule, checked + sampled, unchecked, why)


DETECTOR = Detector(
    _judge, {'frozen': 'frozen sensors'}, watchers=(Repeats, BaseSpeed, JointMotion)
)
