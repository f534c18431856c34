"""The tree of coordinate frames over a whole run, with lookups as tf2 does them."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypedDict

import numpy as np

from skelarm_recording.errors import ParameterError
from skelarm_recording.robot.poses import IDENTITY, compose, interpolate, invert
from skelarm_recording.robot.tf_links import TfLink
from skelarm_recording.text import printable

#: This many lookups at a time stay in the processor's cache.
_BLOCK = 8192
_MAX_LINES = 200
_MAX_INDENT = 40


class OutlineEntry(TypedDict):
    """A coordinate frame under one parent, with where its poses came from. A root has neither."""

    frame: str
    parent: str
    source: str
    depth: int


class TransformTree:
    """Frames and the links between them. It does not change, so threads may share it.

    Attributes
    ----------
    links
        By child frame.
    frames
        All frames, sorted.
    notes
        What was left out of it.
    """

    def __init__(
        self, links: Mapping[str, TfLink], frames: Sequence[str] = (), notes: Sequence[str] = ()
    ) -> None:
        self.links = dict(links)
        self.notes = list(notes)
        parents = (parent for link in links.values() for parent in link.parents)
        self.frames = sorted({*frames, *links, *parents})
        self._numbers = {frame: number for number, frame in enumerate(self.frames)}

    @property
    def roots(self) -> list[str]:
        """The frames that have no parent."""
        return [frame for frame in self.frames if frame not in self.links]

    def lookup(self, target: str, source: str, times: np.ndarray) -> np.ndarray:
        """Return the pose of `source` in `target`, shape (N, 7); NaN where there is none.

        Parameters
        ----------
        target, source
            Coordinate frames, with or without a leading ``/``.
        times
            In seconds, in any order, shape (N,).

        Raises
        ------
        ParameterError
            If a frame is unknown, or the two are never connected.
        """
        target = self._known(target)
        source = self._known(source)
        if not ancestors(self.links, target) & ancestors(self.links, source):
            raise self._error(f'the frames {target!r} and {source!r} are not connected')
        poses = np.full((len(times), 7), np.nan)
        order = np.argsort(times, kind='stable')
        order = order[np.isfinite(times[order])]
        for start in range(0, len(order), _BLOCK):
            for some, up in self._chains(source, times, order[start : start + _BLOCK]):
                for rows, down in self._chains(target, times, some):
                    pose = self._across(up, down, times[rows])
                    if pose is not None:
                        poses[rows] = pose.T
        return poses

    def _across(self, up: list[str], down: list[str], times: np.ndarray) -> np.ndarray | None:
        """Return the pose of the first frame of `up` in that of `down`, if the chains meet."""
        common = next((frame for frame in up if frame in down), None)
        if common is None:
            return None
        pose = self._along(up[: up.index(common)], times)
        back = down[: down.index(common)]
        if back:
            pose = compose(invert(self._along(back, times)), pose)
        return pose

    def poses_at(self, time: float, target: str, hold: bool = False) -> dict[str, np.ndarray]:
        """Return, shaped (7,), the pose in `target` of each frame that is connected to it then.

        Parameters
        ----------
        time
            In seconds.
        target
            The coordinate frame that the poses are given in.
        hold
            Whether a link keeps its first pose before its data, and its last pose after.
        """
        origin = self._numbers[self._known(target)]
        count = len(self.frames)
        above = np.arange(count)
        shares = np.zeros(count)
        ends = np.tile(IDENTITY[:, :, None], (1, count, 2))
        for frame, link in self.links.items():
            at = np.array([time], float)
            number = self._numbers[frame]
            if hold and link.times is not None and not link.is_empty:
                at = at.clip(link.times[0], link.times[-1])
            parent = link.parent_at(at)[0]
            if parent >= 0:
                before, after, share = link.neighbours(at)
                shares[number] = share[0]
                above[number] = self._numbers[link.parents[parent]]
                ends[:, number] = link.poses(np.concatenate([before, after]))
        poses = interpolate(ends[..., 0], ends[..., 1], shares)
        is_root = above == np.arange(count)
        # Each pass doubles the number of links that a pose spans.
        for _ in range(count.bit_length()):
            poses = compose(poses[:, above], poses)
            above = above[above]
        poses = compose(invert(poses[:, [origin]]), poses).T
        connected = np.flatnonzero((above == above[origin]) & is_root[above])
        return {self.frames[number]: poses[number] for number in connected}

    def _chains(
        self, frame: str, times: np.ndarray, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, list[str]]]:
        """Yield each way from a frame up to a root, with the rows of the times when it holds."""
        pending = [(rows, [frame])]
        while pending:
            rows, chain = pending.pop()
            link = self.links.get(chain[-1])
            if link is None or chain[-1] in chain[:-1]:
                yield rows, chain
                continue
            numbers = link.parent_at(times[rows])
            for number in np.flatnonzero(np.bincount(numbers + 1)) - 1:
                if number < 0:
                    yield rows[numbers < 0], chain
                else:
                    pending.append((rows[numbers == number], [*chain, link.parents[number]]))

    def _along(self, chain: list[str], times: np.ndarray) -> np.ndarray:
        """Return the pose of a chain's first frame in the parent of its last."""
        pose = IDENTITY
        for frame in chain:
            link = self.links[frame]
            if link.times is None:
                step = link.poses(np.zeros(1, int))
            else:
                before, after, shares = link.neighbours(times)
                step = interpolate(link.poses(before), link.poses(after), shares)
            pose = step if pose is IDENTITY else compose(step, pose)
        return pose

    def _known(self, frame: str) -> str:
        name = str(frame).removeprefix('/')
        if name not in self._numbers:
            near = ' or '.join(map(repr, difflib.get_close_matches(name, self.frames)))
            raise self._error(f'there is no frame {name!r}' + (f' (try {near})' if near else ''))
        return name

    def _error(self, cause: str) -> ParameterError:
        if self.frames:
            lines = [f'{cause}. The tree is:', *tree_lines(self.outline(), _MAX_LINES)]
        else:
            lines = [f'{cause}: it has no transforms on /tf or /tf_static, and no URDF']
        lines += (f'note: {note}' for note in self.notes)
        return ParameterError('\n'.join(map(printable, lines)))

    def outline(self) -> list[OutlineEntry]:
        """Return an entry for each frame, parents first.

        A frame that has had several parents is listed under each.
        """
        children = defaultdict(list)
        for frame in sorted(self.links, reverse=True):
            for parent in self.links[frame].parents:
                children[parent].append(frame)
        entries: list[OutlineEntry] = []
        seen = set()
        # The frames of a loop hang from no root.
        for top in (*self.roots, *self.frames):
            pending = [] if top in seen else [(top, '', 0)]
            while pending:
                frame, parent, depth = pending.pop()
                source = self.links[frame].source if parent else ''
                entries.append(
                    {'frame': frame, 'parent': parent, 'source': source, 'depth': depth}
                )
                if frame not in seen:
                    seen.add(frame)
                    pending += ((child, frame, depth + 1) for child in children[frame])
        return entries


def tree_lines(outline: Sequence[OutlineEntry], limit: int) -> Iterator[str]:
    """Yield an outline as indented text, of at most `limit` frames."""
    for entry in outline[:limit]:
        source = f'  ({entry["source"]})' if entry['source'] else ''
        yield '  ' * min(entry['depth'] + 1, _MAX_INDENT) + entry['frame'] + source
    if len(outline) > limit:
        yield f'  and {len(outline) - limit} more; info --json lists all'


def ancestors(links: Mapping[str, TfLink], frame: str) -> set[str]:
    """Return a frame, and all that are above it at any time."""
    found = {frame}
    pending = [frame]
    while pending:
        link = links.get(pending.pop())
        if link and not link.is_empty:
            pending += set(link.parents) - found
            found.update(link.parents)
    return found
