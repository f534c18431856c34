"""Where everything is at one time in one fixed frame, and why the rest is nowhere."""

from __future__ import annotations

import functools
import hashlib
import math
import secrets
import threading
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.messages.grid_updates import GridPatcher, updates_topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.robot.poses import IDENTITY
from skelarm_recording.robot.tf_tree import TransformTree
from skelarm_recording.viewer.scene.layers import Drawing, message_drawing, trail_content
from skelarm_recording.viewer.scene.robot_shapes import robot_shapes, some_names
from skelarm_recording.viewer.scene.source import LAYER_KINDS, SceneRun, SceneSource

#: A message or a transform that is older than this at the cursor is said to be.
STALE_S = 1.0
MAX_LAYERS = 64


class Choice(NamedTuple):
    """What one tab asks for. `time` is None for the newest; `have` lists the keys it holds."""

    time: float | None = None
    fixed: str = ''
    trail: str = ''
    hidden: Collection[str] = ()
    have: Collection[str] = ()


class Placer:
    """Makes views of a source. It holds nothing about a tab, so each has its own cursor."""

    def __init__(self, source: SceneSource) -> None:
        self._source, self._salt = source, secrets.token_hex(8)
        self._shapes, self._shapes_lock = functools.lru_cache(2)(robot_shapes), threading.Lock()
        self._drawings: dict[str, tuple[str, Drawing]] = {}
        self._patcher = GridPatcher()

    def view(self, choice: Choice) -> dict[str, Any]:
        """Return the ``frames``, the ``fixed`` one, ``robots``, ``layers`` and ``notes``.

        Each robot and layer has a ``key``, and its ``content`` unless the tab has that key.
        """
        runs = self._source.runs()
        main, notes = runs[0], []
        time = main.span[1] if choice.time is None else choice.time
        # Grids lie under the rest, and a map under its costmaps.
        names = sorted(main.topics, key=lambda n: (main.topics[n].type, 'costmap' in n, n))
        if names[MAX_LAYERS:]:
            notes.append(
                f'only {MAX_LAYERS} topics are drawn: not {some_names(names[MAX_LAYERS:])}'
            )
        drawn = [self._layer(main, name, time, choice) for name in names[:MAX_LAYERS]]
        # Of earlier views too, or a sensor's frame would go when its topic is unticked.
        headers = [drawing.frame for _, drawing in list(self._drawings.values()) if drawing.frame]
        frames = sorted({*main.tree.frames, *headers})
        fixed = choice.fixed if choice.fixed in frames else _default_frame(main.tree, headers)
        if choice.fixed not in ('', fixed):
            notes.append(f'there is no frame {choice.fixed[:80]}')
        layers, robots = [layer for layer, _ in drawn], []
        for number, run in enumerate(runs):
            placed = _Frames(run, fixed, time + run.shift_s)
            robot, said = self._robot(run, placed, choice)
            robots.append(robot)
            if number:
                said = [f'compared run: {note}' for note in said if note not in notes]
            else:
                for layer, drawing in drawn:
                    if drawing:
                        placed.place(layer, drawing)
            notes += said
            if choice.trail:
                layers.append(self._trail(run, number, fixed, choice))
        if not main.urdf:
            notes.append('no robot is drawn, for want of a URDF or skeleton: give --robot-file')
        view = {'time': time, 'frames': frames, 'fixed': fixed, 'notes': notes}
        return {**view, 'robots': robots, 'layers': layers}

    def _key(self, *parts: object) -> str:
        return hashlib.sha256(repr((self._salt, parts)).encode()).hexdigest()[:12]

    def _robot(
        self, run: SceneRun, placed: _Frames, choice: Choice
    ) -> tuple[dict[str, Any], list[str]]:
        with self._shapes_lock:
            shapes = self._shapes(run.urdf, run.folder)
        robot: dict[str, Any] = {'key': self._key(hash(run.urdf))}
        robot['poses'] = {frame: pose.tolist() for frame, pose in placed.poses.items()}
        if robot['key'] not in choice.have:
            robot['content'] = shapes
        return robot, [*placed.notes(), *run.notes, *run.tree.notes, *shapes['notes']]

    def _layer(
        self, run: SceneRun, name: str, time: float, choice: Choice
    ) -> tuple[dict[str, Any], Drawing | None]:
        topic = run.topics[name]
        layer: dict[str, Any] = {'name': name, 'kind': LAYER_KINDS[topic.type]}
        if name in choice.hidden:
            return layer, None
        try:
            message = run.message_at(name, time)
            if message is None:
                is_dropped = run.version and time < run.span[1]
                layer['remark'] = 'none kept from then' if is_dropped else 'no message yet'
                return layer, None
            patched = None
            if updates_topic(name, run.log.topics):
                until = run.start_ns + round(time * NS_PER_S), math.inf
                patched = self._patcher.patched(run.log, message, until)
            key = self._key(name, message.receive_ns, message.arrival, patched and patched.last)
            cached_key, drawing = self._drawings.get(name, ('', None))
            if drawing is None or key != cached_key:
                drawing = message_drawing(topic, message, patched)
                self._drawings[name] = key, drawing
        except FormatError as error:
            return {**layer, 'problem': str(error)}, None
        layer.update(key=key, remark=drawing.remark)
        if key not in choice.have:
            layer['content'] = drawing.content
        return layer, drawing

    def _trail(self, run: SceneRun, number: int, fixed: str, choice: Choice) -> dict[str, Any]:
        name, kind = ('compared trail', 'ghost') if number else ('trail', 'trail')
        layer: dict[str, Any] = {'name': name, 'kind': kind}
        key = self._key(number, fixed, choice.trail, run.version, run.start_ns)
        if key not in choice.have:
            try:
                layer['content'] = trail_content(run, fixed, choice.trail)
            except ParameterError:
                return {**layer, 'problem': _why_apart(run.tree, choice.trail[:80], fixed)}
        return {**layer, 'key': key, 'pose': IDENTITY[:, 0].tolist()}


class _Frames:
    """The poses of one run's frames in the fixed frame, at one time."""

    def __init__(self, run: SceneRun, fixed: str, time: float) -> None:
        self._run, self._fixed, self._time = run, fixed, time
        self.poses = self._poses_at(time)

    def _poses_at(self, time: float) -> dict[str, np.ndarray]:
        if self._fixed in self._run.tree.frames:
            with np.errstate(all='ignore'):
                poses = self._run.tree.poses_at(time, self._fixed, hold=True)
            return {frame: pose for frame, pose in poses.items() if np.isfinite(pose).all()}
        return {self._fixed: IDENTITY[:, 0]} if self._fixed else {}

    def place(self, layer: dict[str, Any], drawing: Drawing) -> None:
        """Give a layer its ``pose``, or else the ``problem`` that keeps it from having one."""
        run, frame = self._run, drawing.frame
        pose = self.poses.get(frame)
        # A grid or a path stays true of its frame, whereas points were true when measured.
        if layer['kind'] in ('scan', 'cloud'):
            taken = (drawing.stamp_ns - run.start_ns) / NS_PER_S
            if pose is not None and frame != self._fixed:
                pose = run.tree.lookup(self._fixed, frame, np.array([taken]))[0]
                if not np.isfinite(pose).all():
                    pose = self._poses_at(taken).get(frame)
            if (age := self._time - taken) > STALE_S:
                layer['remark'] = ', '.join(filter(None, [f'{age:.1f} s old', drawing.remark]))
        if pose is not None:
            layer['pose'] = pose.tolist()
        else:
            layer.pop('content', None)
            why = f'{_why_apart(run.tree, frame, self._fixed)}. Pick {frame} as the fixed frame'
            layer['problem'] = why if frame else 'its frame_id is empty'

    def notes(self) -> list[str]:
        """Say which frames have no pose, and which have one that is held from another time."""
        tree, groups = self._run.tree, defaultdict(list)
        for frame in tree.frames:
            link = tree.links.get(frame)
            if frame not in self.poses:
                groups[f'not placed: {_why_apart(tree, frame, self._fixed)}'].append(frame)
            elif link and link.times is not None and not link.is_empty:
                if self._time > link.times[-1] + STALE_S:
                    when = link.times[-1] - self._run.shift_s
                    groups[f'held at the last pose, of {when:.1f} s'].append(frame)
                elif self._time < link.times[0] - STALE_S:
                    when = link.times[0] - self._run.shift_s
                    groups[f'held at the first pose, of {when:.1f} s'].append(frame)
        notes = [f'{some_names(frames)}: {what}' for what, frames in groups.items()]
        if rest := [frame for frames in list(groups.values())[5:] for frame in frames]:
            notes[5:] = [f'{some_names(rest)}: not placed or held, for like reasons']
        return notes


def _top(tree: TransformTree, frame: str) -> str:
    """Return the highest frame that a frame hangs from."""
    seen = set()
    while (link := tree.links.get(frame)) and not link.is_empty and frame not in seen:
        seen.add(frame)
        frame = link.parents[-1]
    return frame


def _default_frame(tree: TransformTree, headers: list[str]) -> str:
    """Return the top of the part of the tree that has the most frames and messages."""
    tops = Counter(_top(tree, frame) for frame in (*tree.roots, *tree.frames, *headers))
    return max(tops, key=tops.__getitem__, default='')


def _why_apart(tree: TransformTree, frame: str, fixed: str) -> str:
    if frame not in tree.frames:
        return f'no transform names the frame {frame}'
    tops = _top(tree, frame), _top(tree, fixed)
    if tops[0] == tops[1]:
        return f'no transform leads to {fixed} at this time'
    for top in tops:
        if link := tree.links.get(top):
            cause = f'by {link.source}' if link.is_empty else 'in a loop'
            return f'{top} hangs from {link.parents[-1]} {cause}'
    return f'no transform connects {tops[0]} to {fixed}'
