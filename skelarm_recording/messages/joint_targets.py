"""Joint targets, from the kinds of message that command joints."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.values import NS_PER_S, Values


class JointTargets:
    """The latest target of each joint. A message changes only the joints that it names."""

    def __init__(self) -> None:
        self._trajectories: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def update(
        self,
        values: Values,
        time_ns: int,
        joints: Sequence[str],
        standing: Mapping[str, float] | None = None,
    ) -> None:
        """Take a JointState, JointTrajectory, trajectory controller state or array of numbers.

        An array has no names, so it is taken to be in the order of `joints`. A trajectory whose
        first point lies ahead begins where each joint is `standing`, or else at its last target.

        Raises
        ------
        FormatError
            If the message is none of these, or its positions do not match its joints.
        """
        offsets = [0.0]
        try:
            if 'points' in values:
                names, points = values['joint_names'], values['points']
                waits = (point['time_from_start'] for point in points)
                offsets = [wait['sec'] + wait['nanosec'] / NS_PER_S for wait in waits]
                rows = [point['positions'] for point in points]
            elif 'joint_names' in values:
                goal = values.get('reference') or values['desired']
                names, rows = values['joint_names'], [goal['positions']]
            elif 'position' in values:
                names, rows = values['name'] or joints, [values['position']]
            else:
                names, rows = joints, [np.asarray(values['data'], float).ravel()]
        except (KeyError, TypeError, ValueError) as error:
            raise FormatError('its messages hold no joint positions') from error
        if not (names and any(map(len, rows))):  # A command of velocities only, or a stop.
            return
        if wrong := [len(row) for row in rows if len(row) != len(names)]:
            raise FormatError(f'a message has {wrong[0]} positions for {len(names)} joints')
        times = time_ns / NS_PER_S + np.array(offsets)
        starts = {**self.at(time_ns), **(standing or {})}
        for name, positions in zip(names, np.array(rows, float).T, strict=True):
            self._trajectories[name] = times, positions
            if offsets[0] > 0:
                first = starts.get(name, np.nan)
                self._trajectories[name] = (
                    np.r_[time_ns / NS_PER_S, times],
                    np.r_[first, positions],
                )

    def goals(self) -> dict[str, float]:
        """Return the targets at which the joints' trajectories end."""
        return {name: positions[-1] for name, (_, positions) in self._trajectories.items()}

    def end_ns(self) -> int:
        """Return the time at which the last trajectory ends."""
        ends = (times[-1] for times, _ in self._trajectories.values())
        return round(max(ends, default=0) * NS_PER_S)

    def at(self, time_ns: int) -> dict[str, float]:
        """Return the targets, going in straight lines between the points of a trajectory."""
        time = time_ns / NS_PER_S
        return {
            name: positions[-1] if time >= times[-1] else np.interp(time, times, positions)
            for name, (times, positions) in self._trajectories.items()
        }
