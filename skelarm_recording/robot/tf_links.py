"""A coordinate frame in its parent over time: from transforms, or from a joint of the URDF."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from skelarm_recording.robot.poses import IDENTITY, compose, rotations, translations
from skelarm_recording.robot.urdf import Joint, Urdf

#: Seconds by which a time may miss a stamp, both having been rounded.
_ROUNDING_S = 2e-9

#: A joint's times in seconds, ascending, and its positions.
JointSeries = tuple[np.ndarray, np.ndarray]


class TfLink:
    """A frame's poses in its parent.

    Attributes
    ----------
    source
        Where they came from, for people.
    parents, parent_numbers
        Each parent that it has had, and which of them each pose is in.
    times
        In seconds, ascending. None for a static link, whose one pose holds at all times.
    """

    def __init__(
        self,
        source: str,
        parents: Sequence[str],
        poses: np.ndarray,
        times: np.ndarray | None = None,
        parent_numbers: np.ndarray | None = None,
    ) -> None:
        self.source = source
        self.parents = tuple(parents)
        self.times = times
        self.parent_numbers = parent_numbers
        self._poses = poses

    @property
    def is_empty(self) -> bool:
        """Whether it has no pose at any time."""
        return self.times is not None and not len(self.times)

    def poses(self, rows: np.ndarray) -> np.ndarray:
        """Return some of the stored poses."""
        return self._poses.take(rows, 1)

    def parent_at(self, times: np.ndarray) -> np.ndarray:
        """Return the index in `parents` at each time, or -1 outside the data."""
        if self.times is None:
            return np.full(len(times), 0)
        if self.is_empty:
            return np.full(len(times), -1)
        slack = self._slack_s()
        is_inside = (times >= self.times[0] - slack) & (times <= self.times[-1] + slack)
        if self.parent_numbers is None:
            return np.where(is_inside, 0, -1)
        return np.where(is_inside, self.parent_numbers[self.neighbours(times)[0]], -1)

    def neighbours(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows before and after each time, and the share of the way between them.

        As in tf2, the earlier pose holds until one with another parent.
        """
        if self.times is None:
            return np.zeros(len(times), int), np.zeros(len(times), int), np.zeros(len(times))
        before = np.maximum(self.times.searchsorted(times + self._slack_s(), 'right') - 1, 0)
        after = np.minimum(before + 1, len(self.times) - 1)
        if self.parent_numbers is not None:
            is_same = self.parent_numbers[before] == self.parent_numbers[after]
            after = np.where(is_same, after, before)
        start = self.times[before]
        step = self.times[after] - start
        return before, after, np.maximum(times - start, 0) / np.where(step > 0, step, np.inf)

    def _slack_s(self) -> float:
        assert self.times is not None
        return max(_ROUNDING_S, abs(self.times[-1]) * 4e-16)


class JointLink(TfLink):
    """The poses that ``robot_state_publisher`` would send for each position of a joint."""

    def __init__(self, joint: Joint, series: JointSeries | None) -> None:
        times, positions = series or (np.empty(0), np.empty(0))
        self._positions: np.ndarray = positions
        source = f'URDF joint {joint.name}' + ('' if len(times) else ', which has no positions')
        super().__init__(source, [joint.parent], _origin(joint), times)
        self._axis = np.array(joint.axis) / (np.linalg.norm(joint.axis) or 1)
        self._motion = translations if joint.type == 'prismatic' else rotations

    def poses(self, rows: np.ndarray) -> np.ndarray:
        return compose(self._poses[:, 0], self._motion(self._axis, self._positions[rows]))


def urdf_link(urdf: Urdf, joint: Joint, positions: Mapping[str, JointSeries]) -> TfLink:
    """Return the link of a joint's child. That of a floating or planar joint is empty."""
    if joint.type == 'fixed':
        return TfLink('URDF, fixed', [joint.parent], _origin(joint))
    is_free = joint.type in ('floating', 'planar')
    return JointLink(joint, None if is_free else _series(urdf, joint, positions))


def _series(urdf: Urdf, joint: Joint, positions: Mapping[str, JointSeries]) -> JointSeries | None:
    """Return a joint's own positions, or else those that it takes from the joints it mimics."""
    name = joint.name
    scale = 1.0
    shift = 0.0
    seen = set()
    while name not in positions:
        mimic = urdf.joints[name].mimic if name in urdf.joints else None
        if mimic is None or name in seen:
            return None
        seen.add(name)
        name = mimic.leader
        shift += scale * mimic.offset
        scale *= mimic.multiplier
    times, values = positions[name]
    if name == joint.name:
        return times, values
    return times, values * scale + shift


def _origin(joint: Joint) -> np.ndarray:
    pose = IDENTITY.copy()
    pose[:3, 0] = joint.xyz
    for axis, angle in zip(np.eye(3)[::-1], joint.rpy[::-1], strict=True):
        pose = compose(pose, rotations(axis, np.array([angle])))
    return pose
