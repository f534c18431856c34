"""Where a run's frames are at one time in one fixed frame, and why the rest are nowhere."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from skelarm_recording.robot.poses import IDENTITY
from skelarm_recording.robot.tf_links import TfLink
from skelarm_recording.robot.tf_tree import TransformTree
from skelarm_recording.viewer.scene.robot_shapes import some_names
from skelarm_recording.viewer.scene.source import SceneRun

#: A link has a pose this long before and after a message, or 1.5 of its periods if that is more.
STALE_S = 1.0
#: A link's period is the median of this many steps on each side of the cursor.
_NEARBY_STEPS = 10
_MAX_NOTES = 5
_BASE_FRAMES = ('base_link', 'base_footprint', 'base')


class PlacedFrames:
    """The frames of a run at `time`, on its own axis.

    Attributes
    ----------
    poses
        By frame, the pose in `fixed`, shape (7,). A frame that hangs from a link with no data
        for this time has none.
    """

    def __init__(self, run: SceneRun, fixed: str, time: float) -> None:
        self.run = run
        self.fixed = fixed
        self.time = time
        self._silences = {
            frame: silence
            for frame, link in run.tree.links.items()
            if (silence := _silence(link, time, run.shift_s))
        }
        self.poses = self._poses()

    def _poses(self) -> dict[str, np.ndarray]:
        tree = self.run.tree
        if self.fixed not in tree.frames:
            return {self.fixed: IDENTITY[:, 0]} if self.fixed else {}
        if self._silences:
            links = {name: link for name, link in tree.links.items() if name not in self._silences}
            tree = TransformTree(links, tree.frames)
        with np.errstate(all='ignore'):
            poses = tree.poses_at(self.time, self.fixed, hold=True)
        return {frame: pose for frame, pose in poses.items() if np.isfinite(pose).all()}

    def why_not_placed(self, frame: str) -> str:
        """Say what parts a frame from the fixed frame."""
        tree = self.run.tree
        if frame not in tree.frames:
            return f'no transform names the frame {frame}'
        chains = _chain(tree, frame), _chain(tree, self.fixed)
        tops = chains[0][-1], chains[1][-1]
        if tops[0] == tops[1]:
            between = set(chains[0]) ^ set(chains[1])
            for child in (*reversed(chains[0]), *chains[1]):
                if child in between and child in self._silences:
                    parent = tree.links[child].parents[-1]
                    return f'{parent} to {child} has no data {self._silences[child]}'
            return f'no transform leads to {self.fixed} at this time'
        for top in tops:
            if link := tree.links.get(top):
                cause = f'by {link.source}' if link.is_empty else 'in a loop'
                return f'{top} hangs from {link.parents[-1]} {cause}'
        return f'no transform connects {tops[0]} to {self.fixed}'

    def notes(self) -> list[str]:
        """Say which frames have no pose."""
        groups = defaultdict(list)
        for frame in self.run.tree.frames:
            if frame not in self.poses:
                groups[self.why_not_placed(frame)].append(frame)
        notes = [f'{some_names(frames)}: not placed: {why}' for why, frames in groups.items()]
        if rest := [frame for frames in list(groups.values())[_MAX_NOTES:] for frame in frames]:
            notes[_MAX_NOTES:] = [f'{some_names(rest)}: not placed, for like reasons']
        return notes

    def readout(self, frame: str) -> dict[str, Any]:
        """Return a ``frame``, and if it is placed its ``xyz`` in metres and ``rpy`` in radians."""
        if frame not in self.poses:
            return {'frame': frame}
        *xyz, x, y, z, w = self.poses[frame].tolist()
        roll = math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
        pitch = math.asin(max(-1, min(1, 2 * (w * y - z * x))))
        yaw = math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
        return {'frame': frame, 'xyz': xyz, 'rpy': [roll, pitch, yaw]}


def _silence(link: TfLink, time: float, shift_s: float) -> str:
    """Return when a link has no data, in words and on the cursor's axis, if `time` is then."""
    times = link.times
    if times is None or link.is_empty:
        return ''
    after = int(times.searchsorted(time))
    ends = times[max(after - 1, 0) : after + 1].tolist()
    distance = min(abs(time - end) for end in ends)
    if distance <= STALE_S:
        return ''
    steps = np.diff(times[max(after - _NEARBY_STEPS, 0) : after + _NEARBY_STEPS])
    period = float(np.median(steps)) if len(steps) else 0.0
    if distance <= 1.5 * period:
        return ''
    if len(ends) == 2:
        return f'from {ends[0] - shift_s:.1f} s to {ends[1] - shift_s:.1f} s'
    return f'{"after" if after else "before"} {ends[0] - shift_s:.1f} s'


def _chain(tree: TransformTree, frame: str) -> list[str]:
    """Return a frame and those above it. That of a loop ends where it meets itself."""
    chain = [frame]
    while (link := tree.links.get(chain[-1])) and not link.is_empty:
        chain.append(link.parents[-1])
        if chain[-1] in chain[:-1]:
            break
    return chain


def top_frame(tree: TransformTree, frame: str) -> str:
    """Return the highest frame that a frame hangs from."""
    return _chain(tree, frame)[-1]


def default_frame(tree: TransformTree, headers: Sequence[str]) -> str:
    """Return the top of the part of the tree that has the most frames and messages."""
    tops = Counter(top_frame(tree, frame) for frame in (*tree.roots, *tree.frames, *headers))
    return max(tops, key=lambda top: (tops[top], top == 'map'), default='')


def robot_frame(tree: TransformTree) -> str:
    """Return the frame that stands for the robot: its base, or a moving chain's end, or ''."""
    for name in _BASE_FRAMES:
        for frame in tree.links:
            if frame.rpartition('/')[2] == name and _moving_links(tree, frame):
                return frame
    return max(
        (frame for frame in sorted(tree.links) if _moving_links(tree, frame)),
        key=lambda frame: (_moving_links(tree, frame), len(_chain(tree, frame))),
        default='',
    )


def _moving_links(tree: TransformTree, frame: str) -> int:
    return sum(tree.links[child].times is not None for child in _chain(tree, frame)[:-1])
