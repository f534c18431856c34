"""``tracking``: each joint's position less its target."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skelarm_recording.errors import MetricError
from skelarm_recording.messages.trajectories import CONTROLLER_STATE, TRAJECTORY
from skelarm_recording.recording.latest import latest_at
from skelarm_recording.series.conditions import Name, name_text
from skelarm_recording.series.lines import NO_LINE, Line, in_order
from skelarm_recording.series.run_series import RunSeries
from skelarm_recording.series.samples import Samples
from skelarm_recording.series.set_points import embedded_robot
from skelarm_recording.series.signals import spelling_hint
from skelarm_recording.series.targets import (
    MeasuredJoint,
    Targets,
    TargetSource,
    targets_of,
    turn_of,
)

#: A run is read this many seconds at a time, so that its length takes no memory.
_WINDOW_S = 120.0


class _Tracked(NamedTuple):
    """A joint, the names of its position and of its target, and the turn that is no error."""

    joint: str
    position: str
    target: str
    turn: float


def tracking_errors(run: RunSeries, name: Name, notes: list[str]) -> Iterator[Samples]:
    """Yield the errors of ``tracking.JOINT``, or of all joints that have a target."""
    targets = targets_of(run)
    tracked = _all_tracked(run, targets)
    wanted = '/'.join(map(str, name[1:]))
    chosen = [each for each in tracked if wanted in ('', each.joint)]
    if not chosen:
        raise MetricError(_why_untracked(run, targets, name, tracked))
    _require_one_command(targets, chosen)
    elements = {name: [] if wanted else [f'tracking.{each.joint}' for each in chosen]}
    names = {own for each in chosen for own in (each.position, each.target)}
    standing = dict.fromkeys(chosen, NO_LINE)
    with_errors = set()
    for start, end in run.windows(_WINDOW_S):
        lines = run.lines(names, start, end)
        errors = []
        for each in chosen:
            sent = in_order([standing[each], lines[each.target]])
            standing[each] = Line(sent.times[-1:], sent.values[-1:])
            errors.append(_errors(lines[each.position], sent, each.turn))
            if np.isfinite(errors[-1].values).any():
                with_errors.add(each.joint)
        times, values = _side_by_side(errors)
        if len(times):
            yield Samples(times, {name: values}, elements)
    for command in targets.commands:
        if command.type == TRAJECTORY and names.intersection(command.targets.values()):
            notes += run.set_points(command.name).notes()
    if not with_errors:
        joint = wanted or 'any joint'
        raise MetricError(f'no position of {joint} comes after a valid target of positions')
    if not wanted and (others := [j.name for j in targets.joints if j.name not in with_errors]):
        notes.append(f'tracking leaves out {", ".join(others)}, for want of a target')


def _all_tracked(run: RunSeries, targets: Targets) -> list[_Tracked]:
    robot = embedded_robot(run.recording)
    drawn = targets.drawn()
    tracked = []
    for joint in filter(drawn.__contains__, targets.joints):
        target = drawn[joint].followers[joint]
        position = _position_of(joint, drawn[joint], target)
        turn = turn_of(robot.joint(joint.name), run.columns[joint.column].unit)
        tracked.append(_Tracked(joint.name, position, target, turn))
    # A controller's state needs no other topic.
    taken = {each.target for each in tracked}
    for command in targets.commands:
        for name, target in command.targets.items() if command.type == CONTROLLER_STATE else ():
            if target not in taken:
                position = _position_of(MeasuredJoint(name, ''), command, target)
                tracked.append(_Tracked(name, position, target, turn_of(robot.joint(name), '')))
    return tracked


def _position_of(joint: MeasuredJoint, command: TargetSource, target: str) -> str:
    """A controller's state has the position of the very moment of its target."""
    is_reported = command.type == CONTROLLER_STATE
    return target.replace(':target.@', ':position.@', 1) if is_reported else joint.column


def _require_one_command(targets: Targets, chosen: Sequence[_Tracked]) -> None:
    wanted = {each.joint for each in chosen}
    for joint in (joint for joint in targets.joints if joint.name in wanted):
        rivals = [own for own in targets.commands if own.is_certain and joint in own.followers]
        rivals = [own for own in rivals if own.type == CONTROLLER_STATE] or rivals
        if len(rivals) > 1:
            raise MetricError(f'both {rivals[0].name} and {rivals[1].name} command {joint.name}')


def _why_untracked(
    run: RunSeries, targets: Targets, name: Name, tracked: Sequence[_Tracked]
) -> str:
    wanted = '/'.join(map(str, name[1:]))
    for command in targets.commands:
        for joint, target in command.followers.items():
            if wanted in ('', joint.name):
                advice = '' if ':' in target else f'; if it does, write {joint.column} - {target}'
                return f'the name of {command.name} does not say that it commands joints{advice}'
    if tracked:
        hint = spelling_hint(name, [name_text(('tracking', each.joint)) for each in tracked])
        return f'no target is for a joint {wanted}{hint}'
    types = {topic.type for topic in run.recording.metadata.topics.values()}
    if run.recording.recorded_log is None and types & {TRAJECTORY, CONTROLLER_STATE}:
        return "this file holds no messages, and so no controller's targets; the archive has them"
    return 'no topic gives targets for the positions of its joints'


def _errors(positions: Line, targets: Line, turn: float) -> Line:
    """A target stands until the next."""
    rows = latest_at(targets.times, positions.times)
    with np.errstate(invalid='ignore'):
        errors = positions.values - np.append(targets.values, math.nan)[rows]
        if turn:
            errors -= turn * np.round(errors / turn)
    return Line(positions.times, errors)


def _side_by_side(lines: Sequence[Line]) -> tuple[np.ndarray, np.ndarray]:
    """Return a column for each line, which is NaN at the times that only others have."""
    if all(np.array_equal(line.times, lines[0].times) for line in lines):
        return lines[0].times, np.column_stack([line.values for line in lines])
    times = functools.reduce(np.union1d, (line.times for line in lines))
    values = np.full((len(times), len(lines)), np.nan)
    for column, line in enumerate(lines):
        values[times.searchsorted(line.times), column] = line.values
    return times, values
