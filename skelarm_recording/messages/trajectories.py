"""The positions that ros2_control's ``joint_trajectory_controller`` makes of trajectories.

Between two points it goes in a line, in a cubic if both have velocities, and in a quintic if both
also have accelerations. It gets to the first point in the same way, from where the joint is when
the trajectory comes. It then holds the last point, until the next trajectory replaces this one.

In a stream of trajectories, as MoveIt Servo sends, each would so begin at the joint, and a joint
that is stuck would have no error. There the target stays on the path of the points that were sent.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.stamps import FOREIGN_NS, time_ns
from skelarm_recording.messages.values import NS_PER_S, Values

TRAJECTORY = 'trajectory_msgs/msg/JointTrajectory'
CONTROLLER_STATE = 'control_msgs/msg/JointTrajectoryControllerState'
#: The fields of a controller's state. Humble's message also has the older names.
TARGET_FIELDS = ('reference', 'desired')
POSITION_FIELDS = ('feedback', 'actual')
#: The controller refuses a trajectory that has ended. It may have had it this much before we did.
_LATE_NS = NS_PER_S // 10
#: Trajectories are a stream if they come at most this many seconds apart.
STREAM_S = 0.25
#: A stream's points are due at most this many seconds after they come.
_STREAM_LEAD_S = 1.0
_DERIVATIVES = ('positions', 'velocities', 'accelerations')


class Plan(NamedTuple):
    """One trajectory.

    Attributes
    ----------
    received, times
        In seconds: when it came, and when each point is due.
    states
        Of shape (points, 3, joints): position, velocity and acceleration, NaN where not given.
    """

    joints: Sequence[str]
    received: float
    times: np.ndarray
    states: np.ndarray


def plan_of(values: Values, received_ns: int, origin_ns: int = 0) -> Plan | None:
    """Return a ``JointTrajectory`` with times from `origin_ns`, or None if it commands nothing.

    Parameters
    ----------
    values
        The message.
    received_ns
        When it came, which is its start unless its stamp gives one.
    origin_ns
        The reading of the clock that is 0 s in the plan.

    Raises
    ------
    FormatError
        If it is not well formed, for which the controller refuses it.
    """
    joints = values['joint_names']
    points = values['points']
    if not (len(joints) and any(len(point['positions']) for point in points)):
        return None
    states = np.full((len(points), 3, len(joints)), np.nan)
    for row, point in enumerate(points):
        for order, field in enumerate(_DERIVATIVES):
            numbers = point.get(field, ())
            if len(numbers) == len(joints):
                states[row, order] = numbers
            elif len(numbers) or not order:
                raise FormatError(f'a message has {len(numbers)} {field} for {len(joints)} joints')
    waits_ns = [time_ns(point['time_from_start']) for point in points]
    if sorted(set(waits_ns)) != waits_ns:
        raise FormatError('the times of a trajectory do not rise')
    start_ns = time_ns(values['header']['stamp']) if 'header' in values else 0
    if not start_ns or abs(start_ns - received_ns) > FOREIGN_NS:
        start_ns = received_ns
    if start_ns + waits_ns[-1] < received_ns - _LATE_NS:
        return None
    times = (np.array(waits_ns) + (start_ns - origin_ns)) / NS_PER_S
    return Plan(joints, (received_ns - origin_ns) / NS_PER_S, times, states)


class Spline:
    """One joint's target over time.

    Parameters
    ----------
    plans
        In order of arrival. Each names the joint.
    starts
        Of shape (plans, 2): the joint's position and velocity as each came, NaN if not known.
    is_continuous
        Whether the joint turns without end, and so takes the shorter way to a first point.
    """

    def __init__(
        self, joint: str, plans: Sequence[Plan], starts: np.ndarray, is_continuous: bool = False
    ) -> None:
        counts = np.array([len(plan.times) for plan in plans])
        firsts = np.cumsum(counts) - counts
        received = np.array([plan.received for plan in plans])
        states = np.concatenate([plan.states[:, :, plan.joints.index(joint)] for plan in plans])
        times = np.concatenate([plan.times for plan in plans])
        positions = _starts_in_streams(received, times[firsts], states[firsts, 0], starts[:, 0])
        if is_continuous:
            positions = positions + math.tau * np.round((states[firsts, 0] - positions) / math.tau)
        origins = np.column_stack([positions, np.nan_to_num(starts[:, 1]), np.zeros(len(plans))])
        self._states = np.insert(states, firsts, origins, axis=0)
        self._times = np.insert(times, firsts, received)
        # A point applies from its time on, but only from its plan's arrival to the next one's.
        replaced = np.append(received[1:], math.inf)
        self._begins = self._times.clip(received.repeat(counts + 1), replaced.repeat(counts + 1))
        self._nexts = np.arange(1, len(self._times) + 1)
        self._nexts[np.cumsum(counts + 1) - 1] -= 1

    def at(self, times: np.ndarray) -> np.ndarray:
        """Return the targets at some times in seconds. There are none before the first plan."""
        rows = self._begins.searchsorted(times, 'right') - 1
        nexts = self._nexts[rows]
        duration = self._times[nexts] - self._times[rows]
        share = (times - self._times[rows]) / np.where(duration > 0, duration, math.inf)
        targets = _hermite(self._states[rows].T, self._states[nexts].T, duration, share)
        return np.where(rows < 0, np.nan, targets)


def _starts_in_streams(
    received: np.ndarray, due: np.ndarray, points: np.ndarray, measured: np.ndarray
) -> np.ndarray:
    """Return where each plan begins: on its stream's path of first points, or else as measured."""
    streams = np.cumsum(np.diff(received, prepend=-math.inf) > STREAM_S)
    rising = np.maximum.accumulate(np.minimum(due, received + _STREAM_LEAD_S))
    passed = np.minimum(rising.searchsorted(received, 'right'), np.arange(len(due))) - 1
    is_on_path = (passed >= 0) & (streams[passed] == streams) & (rising[passed] == due[passed])
    return np.where(is_on_path, np.interp(received, rising, points), measured)


def _hermite(
    first: np.ndarray, second: np.ndarray, duration: np.ndarray, share: np.ndarray
) -> np.ndarray:
    """Return the polynomial of the highest degree for which both ends have derivatives."""
    start, v0, a0 = first
    end, v1, a1 = second
    s = share
    r = 1 - share
    rise = end - start
    line = start + s * rise
    cubic = start + s**2 * (3 - 2 * s) * rise + duration * s * r * (r * v0 - s * v1)
    quintic = (
        start
        + s**3 * (10 - 15 * s + 6 * s**2) * rise
        + duration * s * r * (r**2 * (1 + 3 * s) * v0 - s**2 * (1 + 3 * r) * v1)
        + (duration * s * r) ** 2 / 2 * (r * a0 + s * a1)
    )
    return np.where(np.isnan(cubic), line, np.where(np.isnan(quintic), cubic, quintic))
