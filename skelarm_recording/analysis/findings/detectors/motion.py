"""When the robot moved, and a base that is commanded and does not move."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from skelarm_recording.analysis.findings.detectors.fields import Fields
from skelarm_recording.analysis.findings.detectors.summaries import Means, Slices, runs_of
from skelarm_recording.analysis.findings.finding import Coverage, Finding, Results, listed
from skelarm_recording.messages.topics import Topic
from skelarm_recording.series.base_velocity import ODOMETRY, TWIST, velocity_fields
from skelarm_recording.series.field_names import channels_of

#: A base or a joint moves if it is faster than this, in metres or radians a second.
MOVING_SPEED = 0.05
#: A base is stuck if it makes under this share of the commanded speed, for this many seconds.
STUCK_SHARE = 0.2
STUCK_S = 2.0
#: A turn counts as the speed of a point this many metres from the centre.
_RADIUS_M = 0.3
#: Base controllers drop a command after about this many seconds.
_COMMAND_HOLDS_S = 0.5
_MEASUREMENT_HOLDS_S = 1.0
_MAX_JOINT_SETS = 16


class BaseSpeed:
    """The velocity that a topic measures or commands, in each slice."""

    def __init__(self, topic: Topic, slices: Slices) -> None:
        self.topic = topic
        self.fields = velocity_fields(topic)
        self._means = Means(slices, len(self.fields))

    def add(self, fields: Fields) -> None:
        """Take the next messages."""
        self._means.add(fields.received, fields.matrix(self.fields))

    def speeds(self) -> np.ndarray:
        """Return the speed in each slice, or NaN."""
        is_measured = self.topic.type == ODOMETRY
        means = self._means.held(_MEASUREMENT_HOLDS_S if is_measured else _COMMAND_HOLDS_S)
        return np.linalg.norm(means * (1, 1, _RADIUS_M)[: len(self.fields)], axis=1)


class JointMotion:
    """When the joints of a ``JointState`` topic moved.

    Attributes
    ----------
    fields
        Those of ``velocity`` and ``effort`` that it fills.
    """

    def __init__(self, slices: Slices) -> None:
        self.fields: set[str] = set()
        self._slices = slices
        self._positions: dict[tuple[tuple[str, ...], int], Means] = {}

    def add(self, fields: Fields) -> None:
        """Take the next messages."""
        self.fields.update(name for name in ('velocity', 'effort') if len(fields[name][0]))
        for names, rows, values in fields.joints('position'):
            key = names, values.shape[1]
            if key not in self._positions and len(self._positions) < _MAX_JOINT_SETS:
                self._positions[key] = Means(self._slices, values.shape[1])
            if key in self._positions:
                self._positions[key].add(fields.received[rows], values)

    def is_moving(self) -> np.ndarray:
        """Tell in which slices any joint moved."""
        found = np.zeros(self._slices.count, bool)
        for means in self._positions.values():
            steps = np.abs(np.diff(means.held(_MEASUREMENT_HOLDS_S), axis=0))
            found[1:] |= (steps > MOVING_SPEED * self._slices.width).any(axis=1)
        return found


def base_motion(bases: list[BaseSpeed]) -> np.ndarray | None:
    """Tell in which slices odometry shows motion. None if there is no odometry."""
    speeds = [own.speeds() for own in bases if own.topic.type == ODOMETRY]
    return np.logical_or.reduce(np.array(speeds) > MOVING_SPEED) if speeds else None


def stuck_findings(bases: list[BaseSpeed], slices: Slices) -> Results:
    """Yield where a base did not follow a command."""
    measured = {own: own.speeds() for own in bases if own.topic.type == ODOMETRY}
    measured = {own: speeds for own, speeds in measured.items() if not np.isnan(speeds).all()}
    commands = [own for own in bases if own.topic.type != ODOMETRY]
    if not (measured and commands):
        yield Coverage('stuck', False, 'it takes an Odometry topic and a velocity command')
        return
    pairs = []
    unfollowed = []
    for command in commands:
        wanted = command.speeds()
        agreement = {
            own: np.count_nonzero((wanted > MOVING_SPEED) & (speeds > STUCK_SHARE * wanted))
            for own, speeds in measured.items()
        }
        odometry = max(agreement, key=agreement.__getitem__)
        # A twist that no base ever follows may be meant for an arm or a gimbal.
        is_only_one = len(commands) == 1 and command.topic.type == TWIST
        if agreement[odometry] * slices.width < 1 and not is_only_one:
            unfollowed.append(command.topic.name)
            continue
        pairs.append(f'{command.topic.name} against {odometry.topic.name}')
        yield from _stuck(command, odometry, slices)
    if pairs:
        rule = f'under {STUCK_SHARE:.0%} of the commanded speed for {STUCK_S:g} s'
        yield Coverage('stuck', True, f'{rule}: {listed(pairs)}')
    if unfollowed:
        yield Coverage('stuck', False, f'{listed(unfollowed)}: no odometry ever follows it')


def _stuck(command: BaseSpeed, odometry: BaseSpeed, slices: Slices) -> Iterator[Finding]:
    wanted = command.speeds()
    speeds = odometry.speeds()
    name = command.topic.name
    channels = channels_of(name, command.fields) + channels_of(
        odometry.topic.name, odometry.fields
    )
    is_stuck = (wanted > MOVING_SPEED) & (speeds < STUCK_SHARE * wanted)
    spans: list[list[int]] = []
    for first, end in runs_of(is_stuck):
        if (end - first) * slices.width < STUCK_S:
            continue
        # A base that has not moved since it was stuck is stuck still.
        if spans and not (speeds[spans[-1][1] : first] > MOVING_SPEED).any():
            spans[-1][1] = end
        else:
            spans.append([first, end])
    for first, end in spans:
        rows = first + np.flatnonzero(is_stuck[first:end])
        text = (
            f'the base is commanded and does not move: {name} asks for '
            f'{wanted[rows].mean():.2f} m/s, and {odometry.topic.name} shows '
            f'{speeds[rows].mean():.2f} m/s'
        )
        times = first * slices.width, end * slices.width, first * slices.width
        yield Finding(*times, 'stuck', 'ERROR', text, channels, subject=name)
