"""Where a joint was too far from its target."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skelarm_recording.analysis.checks.violations import MERGE_S
from skelarm_recording.analysis.findings.finding import Coverage, Finding, Results, listed
from skelarm_recording.messages.trajectories import CONTROLLER_STATE, TRAJECTORY
from skelarm_recording.recording.latest import latest_at
from skelarm_recording.recording.recording import Recording
from skelarm_recording.robot.model import JointModel, Robot
from skelarm_recording.series.lines import NO_LINE, Line
from skelarm_recording.series.run_series import RunSeries
from skelarm_recording.series.targets import MeasuredJoint, targets_of, turn_of

#: In radians. A sliding joint may be off by a tenth as many metres.
TRACKING_TOLERANCE = 0.1
#: A joint may lag this far behind its command, as every servo does by a little.
MAX_LAG_S = 0.25
#: A joint follows a topic if it is with it for this many seconds and this many tolerances.
_FOLLOWED_S = 1.5
_FOLLOWED_TOLERANCES = 3
#: A joint is on its way to a goal if it closes in by this share of the tolerance in `MAX_LAG_S`.
_CLOSING_IN = 0.1
#: A controller's state says what a joint's target is for this many seconds.
_REPORT_S = 0.05
#: A run is read this many seconds at a time, so that its length takes no memory.
_WINDOW_S = 60.0
_JOINT_JOG = 'control_msgs/msg/JointJog'


def tracking_results(run: RunSeries, robot: Robot, topic: str, tolerance: float) -> Results:
    """Yield the errors from the targets on `topic`, or else on every topic that commands joints.

    Parameters
    ----------
    tolerance
        How far a hinge may be from its target, in radians.

    Raises
    ------
    ParameterError
        If there is no such `topic`.
    """
    measured, commands = targets_of(run, topic)
    yield from _unread(run.recording)
    if not commands:
        yield Coverage('tracking', False, 'no topic commands the positions of its joints')
    for command in commands:
        trackers = [
            _JointTracker(
                joint,
                target,
                command.name,
                robot.joint(joint.name),
                run.columns[joint.column].unit,
                tolerance,
            )
            for joint, target in command.followers.items()
        ]
        _read(run, trackers, is_reported=command.type == CONTROLLER_STATE)
        if command.is_certain or _is_followed(trackers):
            yield from _results(command.name, trackers, measured, tolerance)
            notes = run.set_points(command.name).notes() if command.type == TRAJECTORY else ()
            yield from (Coverage('tracking', False, text) for text in notes)
        else:
            text = f'the joints never follow {command.name}; if they should, give --command-topic'
            yield Coverage('tracking', False, text)


def _unread(recording: Recording) -> Results:
    types = {name: topic.type for name, topic in recording.metadata.topics.items()}
    if jogs := [name for name, kind in types.items() if kind == _JOINT_JOG]:
        yield Coverage('tracking', False, f'{listed(jogs)}: only targets of positions are read')
    controllers = [name for name, kind in types.items() if kind in (TRAJECTORY, CONTROLLER_STATE)]
    if controllers and recording.recorded_log is None:
        yield Coverage('tracking', False, f'{listed(controllers)}: this file holds no messages')


def _read(run: RunSeries, trackers: Sequence[_JointTracker], is_reported: bool) -> None:
    """A controller that has stopped reporting has let go of its joints. Other targets stand."""
    if not trackers:
        return
    names = {name for tracker in trackers for name in (tracker.joint.column, tracker.target)}
    for start, end in run.windows(_WINDOW_S):
        lines = run.lines(names, start, end + MAX_LAG_S)
        for tracker in trackers:
            times, positions, _ = lines[tracker.joint.column]
            targets = lines[tracker.target]
            is_kept = times < end
            if is_reported:
                reported = np.append(targets.times, -math.inf)[latest_at(targets.times, times)]
                is_kept &= times - reported <= _REPORT_S
            tracker.add(Line(times[is_kept], positions[is_kept]), targets)


def _is_followed(trackers: Sequence[_JointTracker]) -> bool:
    """Tell a command from, say, a second arm with the same names for its joints."""
    moved = [tracker for tracker in trackers if tracker.is_asked_to_move]
    return bool(moved) and 2 * sum(tracker.has_followed for tracker in moved) >= len(moved)


def _results(
    command: str,
    trackers: Sequence[_JointTracker],
    measured: Sequence[MeasuredJoint],
    tolerance: float,
) -> Results:
    checked = [tracker.joint for tracker in trackers if tracker.is_checked]
    for tracker in trackers:
        yield from tracker.findings
    if checked:
        rule = f'over {tolerance:g} rad or {tolerance / 10:g} m, beyond a lag of {MAX_LAG_S:g} s,'
        names = listed([joint.name for joint in checked])
        yield Coverage('tracking', True, f'errors of {rule} from {command}, of {names}')
    columns = {joint.column for joint in checked}
    others = [joint.name for joint in measured if joint.column not in columns]
    if others or not checked:
        yield Coverage('tracking', False, f'{command} has no target for {listed(others) or "any"}')


class _JointTracker:
    """Compares one joint with its target, a window of time after the other.

    Attributes
    ----------
    is_checked, has_followed
        Whether it ever had a position and a target; and whether it has travelled with the target.
    """

    def __init__(
        self,
        joint: MeasuredJoint,
        target: str,
        command: str,
        model: JointModel | None,
        unit: str,
        tolerance: float,
    ) -> None:
        self.joint = joint
        self.target = target
        self.findings: list[Finding] = []
        self.is_checked = False
        self.has_followed = False
        self._command = command
        self._unit = 'm' if model and model.slide else unit or 'rad'
        scale = _scale_of(self._unit)
        self._tolerance = tolerance * scale
        self._turn = turn_of(model, self._unit)
        self._positions = NO_LINE
        self._targets = NO_LINE
        self._target_range = (math.inf, -math.inf)
        self._worst_error = 0.0

    @property
    def is_asked_to_move(self) -> bool:
        """Whether its target has moved far enough to tell if it follows."""
        low, high = self._target_range
        return high - low >= _FOLLOWED_TOLERANCES * self._tolerance

    def add(self, positions: Line, targets: Line) -> None:
        """Take the positions of the next window, and its targets up to `MAX_LAG_S` later."""
        known = len(self._positions.times)
        positions = _continued(self._positions, positions)
        targets = _continued(self._targets, targets)
        if self._turn:
            targets = Line(targets.times, np.unwrap(targets.values, period=self._turn))
        if len(targets.times):
            low, high = self._target_range
            self._target_range = min(low, targets.values.min()), max(high, targets.values.max())
            # Until a target has stood for the lag, the joint may be anywhere.
            first = positions.times.searchsorted(targets.times[0] + MAX_LAG_S - 1e-9)
            if max(known, first) < len(positions.times):
                self._compare(positions, targets, max(known, int(first)))
        self._positions = _tail(positions, MAX_LAG_S)
        self._targets = _tail(targets, 3 * MAX_LAG_S)

    def _compare(self, positions: Line, targets: Line, first: int) -> None:
        self.is_checked = True
        times = positions.times[first:]
        wanted = targets.values[_held_at(targets, times)]
        errors = self._errors(positions.values[first:], wanted)
        rows = np.flatnonzero(np.abs(errors) > self._tolerance)
        rows = rows[self._is_off(targets, times[rows], wanted[rows] + errors[rows])]
        self.has_followed |= self._travels_between(times, wanted + errors, rows)
        rows = rows[~self._is_under_way(positions, targets, times[rows], errors[rows])]
        if len(rows):
            for span in np.split(rows, np.flatnonzero(np.diff(times[rows]) > MERGE_S) + 1):
                self._note(times[span], np.abs(errors[span]))

    def _is_off(self, targets: Line, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Tell which values are far from all recent targets, and from one that is just coming.

        A joint is ahead of the last recorded target where the recorder has missed some.
        """
        lasts = np.minimum(_held_at(targets, times) + 1, _held_at(targets, times + MAX_LAG_S))
        low, high = _ranges(targets.values, _held_at(targets, times - MAX_LAG_S), lasts + 1)
        return np.fmax(low - values, values - high) > self._tolerance

    def _is_under_way(
        self, positions: Line, targets: Line, times: np.ndarray, errors: np.ndarray
    ) -> np.ndarray:
        """Tell where a joint closes in on a goal that stands still, or turns to a new one."""
        latest = _held_at(targets, times)
        goals = targets.values[latest]
        errors_before = self._errors(
            positions.values[_held_at(positions, times - MAX_LAG_S)], goals
        )
        least = _CLOSING_IN * self._tolerance
        low, high = _ranges(targets.values, _held_at(targets, times - MAX_LAG_S), latest + 1)
        closes_in = (low == high) & (np.abs(errors_before) - np.abs(errors) > least)
        steps = np.cumsum(np.abs(np.diff(targets.values, prepend=np.nan)) > self._tolerance)
        is_new_goal = steps[latest] > steps[_held_at(targets, times - 2 * MAX_LAG_S)]
        return closes_in | (is_new_goal & (np.abs(errors_before - errors) > least))

    def _travels_between(self, times: np.ndarray, values: np.ndarray, off: np.ndarray) -> bool:
        """Tell whether it goes far enough, for long enough, between the rows where it is `off`."""
        edges = np.unique(np.concatenate([[0], off, [len(times)]]))
        low, high = _ranges(values, edges[:-1], edges[1:])
        is_long = times[edges[1:] - 1] - times[edges[:-1]] >= _FOLLOWED_S
        return bool((is_long & (high - low >= _FOLLOWED_TOLERANCES * self._tolerance)).any())

    def _errors(self, positions: np.ndarray, targets: np.ndarray) -> np.ndarray:
        errors = positions - targets
        if self._turn:
            errors -= self._turn * np.round(errors / self._turn)
        return errors

    def _note(self, times: np.ndarray, errors: np.ndarray) -> None:
        """Begin a finding, or extend the last."""
        if not self.findings or times[0] - self.findings[-1].end > MERGE_S:
            start = float(times[0])
            column = self.joint.column
            finding = Finding(start, start, start, 'tracking', 'WARN', '', (column,), self.target)
            self.findings.append(replace(finding, subject=column))
            self._worst_error = 0.0
        finding = replace(self.findings[-1], end=float(times[-1]))
        if (worst := float(errors.max())) > self._worst_error:
            self._worst_error = worst
            text = f'{self.joint.name} is up to {worst:.3g} {self._unit} from {self._command}'
            finding = replace(finding, peak=float(times[errors.argmax()]), text=text)
        self.findings[-1] = finding


def _scale_of(unit: str) -> float:
    """Return the tolerance in a unit, for one of a radian."""
    if unit == 'm':
        return 0.1
    return math.degrees(1) if unit.lower().startswith('deg') else 1.0


def _continued(earlier: Line, line: Line) -> Line:
    is_known = np.isfinite(line.values) & (line.times > earlier.times.max(initial=-math.inf))
    times = np.append(earlier.times, line.times[is_known])
    return Line(times, np.append(earlier.values, line.values[is_known]))


def _held_at(line: Line, times: np.ndarray) -> np.ndarray:
    """Return the row of the latest value at each time, or else the first."""
    return (line.times.searchsorted(times, 'right') - 1).clip(0)


def _tail(line: Line, seconds: float) -> Line:
    """Return what the next window needs of this one."""
    if not len(line.times):
        return line
    first = max(int(line.times.searchsorted(line.times[-1] - seconds)) - 1, 0)
    return Line(line.times[first:].copy(), line.values[first:].copy())


def _ranges(
    values: np.ndarray, firsts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and the greatest of each slice. Slices may overlap, and none is empty."""
    bounds = np.column_stack([firsts, ends]).ravel()
    padded = np.append(values, np.nan)
    return np.minimum.reduceat(padded, bounds)[::2], np.maximum.reduceat(padded, bounds)[::2]
