"""Where a recording fails an assertion or passes a joint's limit: the value, when, and how far."""

from __future__ import annotations

import ast
import keyword
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skelarm_recording.formats.lerobot.reading import UNKNOWN_UNIT
from skelarm_recording.formats.robot_file import load_robot
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.selection import matches
from skelarm_recording.robot.model import JointModel, Robot, load_urdf
from skelarm_recording.series.conditions import Condition, Name, name_text
from skelarm_recording.series.joint_topics import measured_joint_topics
from skelarm_recording.series.origins import UnknownNameError, joint_topics_of
from skelarm_recording.series.queries import Query
from skelarm_recording.series.samples import Samples
from skelarm_recording.series.values import is_known

#: Failures with less than this many seconds between them are one violation.
MERGE_S = 0.5
#: The most violations that are kept of one assertion or limit. The last takes in all later ones.
MAX_VIOLATIONS = 20
#: How far a joint that rests on a stop may read past it: three counts of a 12-bit encoder, in
#: radians. For a slide it is a tenth as many metres; for a velocity or effort, that share.
LIMIT_TOLERANCE = 0.005
_ROUNDING = 1e-6
FRAMES_ONLY = 'only its frames were checked, as it holds no messages; the archive has them all'
_QUANTITIES = {'q': 'position', 'dq': 'velocity', 'tau': 'effort'}
_UNITS = {False: ('rad', 'rad/s', 'N*m'), True: ('m', 'm/s', 'N')}


@dataclass
class Violation:
    """A span of failures, and the worst of them.

    Attributes
    ----------
    start, end, time
        In seconds: the first and last failure, and the worst. NaN for a fact of the whole run.
    detail
        The value at `time`, and how far off it is.
    column
        The name of that value, such as ``tau.elbow``, where it is one name.
    quantity, joint
        Of a limit: ``q``, ``dq`` or ``tau``, and whose it is.
    """

    start: float
    end: float
    time: float
    excess: float
    detail: str
    column: str = ''
    count: int = 0
    quantity: str = ''
    joint: str = ''

    def __str__(self) -> str:
        if math.isnan(self.time):
            return self.detail
        span = f' ({self.count} times from {self.start:.3f} s to {self.end:.3f} s)'
        return f'at {self.time:.3f} s, {self.detail}{span if self.count > 1 else ""}'


def _extend(found: list[Violation], times: np.ndarray, excess: np.ndarray) -> Iterator[int]:
    """Add failures. Yield each one that becomes the worst of the last violation, to describe."""
    for rows in np.split(np.arange(len(times)), np.flatnonzero(np.diff(times) > MERGE_S) + 1):
        first = float(times[rows[0]])
        worst = int(rows[excess[rows].argmax()])
        if not found or (first - found[-1].end > MERGE_S and len(found) < MAX_VIOLATIONS):
            found.append(Violation(first, first, first, -math.inf, ''))
        last = found[-1]
        last.end = float(times[rows[-1]])
        last.count += len(rows)
        if excess[worst] > last.excess:
            last.time = float(times[worst])
            last.excess = float(excess[worst])
            yield worst


def assertion_violations(
    recording: Recording, condition: Condition
) -> tuple[list[Violation], list[str]]:
    """Return where a condition is false, and notes on what was not looked at.

    Raises
    ------
    ParameterError
        If a name matches nothing, or the condition is never known to be true or false.
    """
    query = Query(condition, recording)
    found = list[Violation]()
    is_tested = False
    for samples in query.samples():
        truth = condition.truth(samples.values)
        is_tested |= bool(is_known(truth).any())
        if (truth == 0).any():
            margins = _margins(condition, samples, truth)
            excess = np.where(truth == 0, np.fmax.reduce([0 * truth, *margins.values()]), -1)
            rows = np.flatnonzero((truth == 0).any(axis=1))
            for place in _extend(found, samples.times[rows], excess[rows].max(axis=1)):
                cell = int(rows[place]), int(excess[rows[place]].argmax())
                found[-1].detail, found[-1].column = _explained(condition, samples, margins, cell)
    if not is_tested:
        raise query.missing()
    notes = list(dict.fromkeys(query.notes))
    return found, [FRAMES_ONLY, *notes] if query.sees_frames_only else notes


def _margins(
    condition: Condition, samples: Samples, truth: np.ndarray
) -> dict[tuple[ast.expr, ast.expr], np.ndarray]:
    """Return how far each comparison of numbers is from holding, where it does not hold."""
    margins = {}
    for node in condition.comparisons():
        for left, op, right in zip([node.left, *node.comparators], node.ops, node.comparators):  # noqa: B905
            if isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE | ast.Eq):
                a, b = (condition.value(samples.values, side) for side in (left, right))
                if object not in (a.dtype, b.dtype):
                    fails = condition.value(samples.values, ast.Compare(left, [op], [right])) == 0
                    with np.errstate(invalid='ignore'):
                        margin = np.where(fails, np.abs(a - b), np.nan)
                    sides = (right, left) if _is_constant(left) else (left, right)
                    margins[sides] = np.broadcast_to(margin, truth.shape)
    return margins


def _is_constant(node: ast.expr) -> bool:
    return not any(isinstance(inner, ast.Name) for inner in ast.walk(node))


def _explained(
    condition: Condition,
    samples: Samples,
    margins: dict[tuple[ast.expr, ast.expr], np.ndarray],
    cell: tuple[int, int],
) -> tuple[str, str]:
    """Return the values in one row and element as a phrase, and the first name among them."""

    def item(values: np.ndarray) -> float | str:
        return values[min(cell[0], len(values) - 1), min(cell[1], values.shape[1] - 1)]

    named = {}
    for key, values in samples.values.items():
        text = condition.key_text(key)
        elements = samples.elements.get(key, ())
        if values.shape[1] > 1:
            text = elements[cell[1]] if cell[1] < len(elements) else f'{text}[{cell[1]}]'
        named[text] = item(values)
    phrases = {text: f'{text} is {_spelt(value)}' for text, value in named.items()}
    failed = [sides for sides, margin in margins.items() if not np.isnan(margin[cell])]
    if not failed:
        return ' and '.join(phrases.values()) or 'it is false', next(iter(named), '')
    subject, limit = max(failed, key=lambda sides: margins[sides][cell])
    value, bound = (float(item(condition.value(samples.values, n))) for n in (subject, limit))
    if not isinstance(subject, ast.Name | ast.Attribute | ast.Subscript):
        phrases[condition.part(subject)] = f'{condition.part(subject)} is {value:.6g}'
    distance = f'{abs(value - bound):.4g} {"over" if value > bound else "under"} {bound:.6g}'
    if value == bound:
        distance = 'which is the bound itself'
    return f'{" and ".join(phrases.values())}, {distance}', next(iter(named), '')


def _spelt(value: float | str) -> str:
    return repr(value[:200]) if isinstance(value, str) else f'{value:.6g}'


def robot_of(recording: Recording) -> Robot:
    """Return the robot that a recording embeds, which has no joints if it embeds none."""
    metadata = recording.metadata
    if metadata.urdf:
        return load_urdf(metadata.urdf)
    return load_robot(metadata.skeleton) if metadata.skeleton else Robot()


def _limits(joint: JointModel | None, channel: str) -> tuple[float, float]:
    if joint is None:
        return -math.inf, math.inf
    if channel == 'q':
        lower, upper = joint.position
        return -math.inf if lower is None else lower, math.inf if upper is None else upper
    if channel == 'dq':
        return -(joint.velocity or math.inf), joint.velocity or math.inf
    lowers = [-math.inf]
    uppers = [math.inf]
    for lower, upper, _ in joint.efforts:
        lowers.append(lower)
        uppers.append(upper)
    return max(lowers), min(uppers)


class _JointVector(NamedTuple):
    """A value of all joints: its channel, which of `_QUANTITIES` it is, and its name."""

    channel: str
    quantity: str
    name: Name


def _joint_vectors(recording: Recording) -> Iterator[_JointVector]:
    """Yield ``q``, ``dq`` and ``tau``, and the fields of the measured joints that those lack."""
    for quantity in _QUANTITIES:
        yield _JointVector(quantity, quantity, (quantity,))
    merged = joint_topics_of(recording)
    for topic in measured_joint_topics(recording):
        for quantity, field in () if matches(topic, merged) else _QUANTITIES.items():
            name = (*topic.strip('/').split('/'), field)
            # A condition cannot spell every name that a bag may give to a topic.
            if all(word.isidentifier() and not keyword.iskeyword(word) for word in name):
                yield _JointVector(f'{topic[1:]}.{field}', quantity, name)


def limit_violations(
    recording: Recording, robot: Robot, tolerance: float = LIMIT_TOLERANCE
) -> tuple[list[Violation], list[str]]:
    """Return where a joint is past its position, velocity or effort limit, in order of time.

    The notes name what was not checked, for want of a limit or of values.

    Parameters
    ----------
    tolerance
        How far a hinge may read past a position limit, in radians. A slide may be off by a tenth
        of that in metres, and a velocity or effort by that share of its limit.

    Raises
    ------
    UnknownNameError
        If nothing could be checked.
    """
    found: dict[str, list[Violation]] = {}
    joints: dict[str, set[str]] = {}
    notes = []
    for stem, channel, name in _joint_vectors(recording):
        if not _is_in_si(recording, stem):
            notes.append(f'not checked: {stem} is not known to be in the units of the limits')
            continue
        query = Query(Condition(name_text(name)), recording)
        try:
            for samples in query.samples():
                values = samples.values[name]
                for element, readings in zip(samples.elements[name], values.T, strict=False):
                    joint_name = element[len(stem) + 1 :]
                    joint = robot.joint(joint_name)
                    limits = _limits(joint, channel)
                    lower, upper = limits
                    checked = joints.setdefault(joint_name, set())
                    has_limit = math.isfinite(min(-lower, upper))
                    if joint and has_limit and not np.isnan(readings).all():
                        checked.add(channel)
                        column = f'{stem}.{joint_name}'
                        unit = _UNITS[joint.slide][list(_QUANTITIES).index(channel)]
                        violations = found.setdefault(column, [])
                        allowed = tolerance * _tolerance_scale(joint, channel, limits)
                        _check_limit(
                            violations, column, samples.times, readings, limits, unit, allowed
                        )
                        for violation in violations:
                            violation.quantity = channel
                            violation.joint = joint_name
        except UnknownNameError:
            continue
        if query.sees_frames_only and FRAMES_ONLY not in notes:
            notes.append(FRAMES_ONLY)
    if not any(joints.values()):
        if robot.joints:
            cause = "none of its joints has a limit in the robot's description"
        else:
            cause = 'it has no robot description; give --robot-file'
        raise UnknownNameError(
            f'no limit was checked: {cause if joints else next(iter(notes), "it has no joints")}'
        )
    for channel, quantity in _QUANTITIES.items():
        if left := [name for name, checked in joints.items() if channel not in checked]:
            names = 'any joint' if len(left) == len(joints) else ', '.join(left)
            notes.append(
                f'not checked, for want of a limit or of values: the {quantity} of {names}'
            )
    return sorted(
        (v for violations in found.values() for v in violations), key=lambda v: v.start
    ), notes


def _tolerance_scale(joint: JointModel, channel: str, limits: tuple[float, float]) -> float:
    if channel == 'q':
        return 0.1 if joint.slide else 1.0
    return max(abs(limit) for limit in limits if math.isfinite(limit))


def _is_in_si(recording: Recording, channel: str) -> bool:
    """Messages are, by ROS's convention. A dataset may say that its unit is not known."""
    meta = {} if recording.recorded_log else recording.channel_meta.get(channel, {})
    return meta.get('unit') != UNKNOWN_UNIT


def _check_limit(
    found: list[Violation],
    column: str,
    times: np.ndarray,
    values: np.ndarray,
    limits: tuple[float, float],
    unit: str,
    tolerance: float,
) -> None:
    excess = np.fmax(limits[0] - values, values - limits[1])
    if len(rows := np.flatnonzero(excess > max(tolerance, _ROUNDING))):
        for place in _extend(found, times[rows], excess[rows]):
            value = values[rows[place]]
            limit = limits[int(value > limits[1])]
            found[-1].column = column
            distance = f'{found[-1].excess:.4g} past its limit of {limit:.6g}'
            found[-1].detail = f'{column} is {value:.6g} {unit}, {distance}'
