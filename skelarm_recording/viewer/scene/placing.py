"""A view: the robots and the drawings of every topic, placed in one fixed frame at one time."""

from __future__ import annotations

import collections
import functools
import hashlib
import math
import secrets
import threading
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import ParameterError
from skelarm_recording.messages.topics import POINT_CLOUD
from skelarm_recording.robot.poses import compose
from skelarm_recording.viewer.scene.drawings import MAX_DRAWN_POINTS, CloudStyle, joined_remarks
from skelarm_recording.viewer.scene.frames import STALE_S, PlacedFrames, default_frame, robot_frame
from skelarm_recording.viewer.scene.layers import RunLayers, Shown
from skelarm_recording.viewer.scene.primitives import Drawing, Timing, Track, centred, to_dict
from skelarm_recording.viewer.scene.robot_shapes import robot_shapes, some_names
from skelarm_recording.viewer.scene.source import LAYER_KINDS, SceneRun, SceneSource

MAX_LAYERS = 64
MAX_TRAIL_POINTS = 20_000
TRAIL_STEP_S = 0.02
#: As `Choice.trail`, for none where there would be one by default.
NO_TRAIL = '-'
#: How many layers, as they were sent, are remembered.
_KEPT_LAYERS = 4 * MAX_LAYERS


class Choice(NamedTuple):
    """What one tab asks for.

    Attributes
    ----------
    time
        The cursor in seconds, or None for the newest.
    fixed, trail
        Frames, each '' for its default.
    hidden
        The topics that are not to be read, and ``ghost`` for those of a compared run.
    have
        The keys of the robots and layers that the tab holds already.
    colouring, max_cloud_points
        As in `CloudStyle`.
    """

    time: float | None = None
    fixed: str = ''
    trail: str = ''
    hidden: Collection[str] = ()
    have: Collection[str] = ()
    colouring: str = ''
    max_cloud_points: int = MAX_DRAWN_POINTS


class Placer:
    """Makes views of a source. It holds nothing about a tab, so each has its own cursor."""

    def __init__(self, source: SceneSource) -> None:
        self._source = source
        self._salt = secrets.token_hex(8)
        self._lock = threading.Lock()
        self._shapes = functools.lru_cache(2)(robot_shapes)
        self._layers: dict[int, tuple[int, RunLayers]] = {}
        self._trails: dict[int, Drawing] = {}
        #: By the key of a layer, those of its parts.
        self._sent: collections.OrderedDict[str, Collection[str]] = collections.OrderedDict()

    def view(self, choice: Choice) -> dict[str, Any]:
        """Return the ``frames``, the ``fixed`` one, ``robots``, ``layers`` and ``notes``.

        A robot has a ``key``, and its ``content`` unless the tab has that key. A layer has a
        ``key`` and ``parts``, each with a ``key`` and a ``pose``, and with its ``primitives``
        unless it was in a layer whose key the tab has.
        """
        runs = self._source.runs()
        main = runs[0]
        time = main.span[1] if choice.time is None else choice.time
        notes: list[str] = []
        # Topics name frames too, and they have to be read to learn them.
        guessed = self._fixed_frame(main, choice)
        shown = [
            self._topics(number, run, time, guessed, choice) for number, run in enumerate(runs)
        ]
        fixed = self._fixed_frame(main, choice)
        if fixed != guessed:
            shown[0] = self._topics(0, main, time, fixed, choice)
        if choice.fixed and choice.fixed != fixed:
            notes.append(f'there is no frame {choice.fixed[:80]}')
        if left_out := _topic_names(main)[MAX_LAYERS:]:
            notes.append(f'only {MAX_LAYERS} topics are drawn: not {some_names(left_out)}')

        # Without a body to draw, only trails show how two runs differ.
        usual_trail = robot_frame(main.tree) if len(runs) > 1 and not main.urdf else ''
        trail = '' if choice.trail == NO_TRAIL else choice.trail or usual_trail
        held = self._held_parts(choice)
        shown_frame = trail or robot_frame(main.tree)
        layers = []
        robots = []
        for number, run in enumerate(runs):
            placed = PlacedFrames(run, fixed, time + run.shift_s)
            robot, said = self._robot(placed, shown_frame, choice)
            robots.append(robot)
            if number:
                said = [f'compared run: {note}' for note in said if note not in notes]
            notes += said
            for name, topic in shown[number].items():
                kind = 'ghost' if number else LAYER_KINDS[run.topics[name].type]
                label = f'compared {name}' if number else name
                layers.append({**self._layer(label, topic, placed, held), 'kind': kind})
            if trail:
                layers.append(self._trail(placed, number, trail, held))
        if not main.urdf:
            notes.append('no robot is drawn, for want of a URDF or skeleton: give --robot-file')
        return {
            'time': time,
            'frames': sorted({*main.tree.frames, *self._header_frames(main)}),
            'fixed': fixed,
            'usual_trail': usual_trail,
            'next_cloud': _next_cloud_time(main, choice),
            'notes': notes,
            'robots': robots,
            'layers': layers,
        }

    def _header_frames(self, main: SceneRun) -> list[str]:
        return list(self._run_layers(0, main).frames.values())

    def _fixed_frame(self, main: SceneRun, choice: Choice) -> str:
        """Return the chosen frame if it is known so far, and else the default."""
        headers = self._header_frames(main)
        if choice.fixed in main.tree.frames or choice.fixed in headers:
            return choice.fixed
        return default_frame(main.tree, headers)

    def _key(self, *parts: object) -> str:
        return hashlib.sha256(repr((self._salt, parts)).encode()).hexdigest()[:12]

    def _run_layers(self, number: int, run: SceneRun) -> RunLayers:
        """Return what is known of a run's topics. A live run that starts afresh forgets it."""
        with self._lock:
            if number not in self._layers or self._layers[number][0] != run.start_ns:
                self._layers[number] = run.start_ns, RunLayers(run)
            return self._layers[number][1]

    def _topics(
        self, number: int, run: SceneRun, time: float, fixed: str, choice: Choice
    ) -> dict[str, Shown]:
        """Return what each topic shows. Of a compared run, only its poses are drawn."""
        layers = self._run_layers(number, run)
        style = CloudStyle(choice.colouring, choice.max_cloud_points)
        shown = {}
        for name in _topic_names(run)[:MAX_LAYERS]:
            if number and LAYER_KINDS[run.topics[name].type] != 'pose':
                continue
            if name in choice.hidden or (number and 'ghost' in choice.hidden):
                shown[name] = Shown()
            else:
                shown[name] = layers.shown(run, name, time + run.shift_s, fixed, style)
        return shown

    def _robot(
        self, placed: PlacedFrames, frame: str, choice: Choice
    ) -> tuple[dict[str, Any], list[str]]:
        run = placed.run
        with self._lock:
            shapes = self._shapes(run.urdf, run.folder)
        robot: dict[str, Any] = {'key': self._key(hash(run.urdf))}
        robot['poses'] = {name: pose.tolist() for name, pose in placed.poses.items()}
        robot['readout'] = placed.readout(frame) if frame else None
        if robot['key'] not in choice.have:
            robot['content'] = shapes
        return robot, [*placed.notes(), *run.notes, *run.tree.notes, *shapes['notes']]

    def _layer(
        self, name: str, shown: Shown, placed: PlacedFrames, held: Collection[str]
    ) -> dict[str, Any]:
        """Return a layer with those of its drawings that can be placed."""
        by_frame = collections.defaultdict(list)
        for drawing in shown.drawings:
            by_frame[drawing.frame].append(drawing)
        remarks = [*shown.remarks, *(drawing.remark for drawing in shown.drawings)]
        problems = [shown.problem]
        parts = []
        for frame, drawings in by_frame.items():
            poses, remark = _poses(drawings, placed)
            remarks.append(remark)
            for drawing, pose in zip(drawings, poses.tolist(), strict=True):
                if math.isnan(pose[0]):
                    problems.append(_why_not_drawn(drawing, placed))
                    continue
                part = {'key': self._key(name, frame, drawing.key), 'pose': pose}
                if part['key'] not in held:
                    part['primitives'] = list(map(to_dict, drawing.primitives))
                parts.append(part)
        return {
            'name': name,
            'key': self._remember([part['key'] for part in parts]),
            'parts': parts,
            'remark': joined_remarks(*remarks),
            'problem': '; '.join(list(dict.fromkeys(filter(None, problems)))[:3]),
        }

    def _held_parts(self, choice: Choice) -> set[str]:
        with self._lock:
            return {part for key in choice.have for part in self._sent.get(key, ())}

    def _remember(self, parts: Sequence[str]) -> str:
        """Return a layer's key, by which a tab can say that it has all of these parts."""
        key = self._key(parts)
        with self._lock:
            self._sent[key] = parts
            self._sent.move_to_end(key)
            if len(self._sent) > _KEPT_LAYERS:
                self._sent.popitem(last=False)
        return key

    def _trail(
        self, placed: PlacedFrames, number: int, frame: str, held: Collection[str]
    ) -> dict[str, Any]:
        name = 'compared trail' if number else 'trail'
        kind = 'ghost' if number else 'trail'
        run = placed.run
        key = repr((placed.fixed, frame, run.version, run.start_ns))
        try:
            drawing = self._trails.get(number)
            if drawing is None or drawing.key != key:
                drawing = _trail_drawing(run, placed.fixed, frame)._replace(key=key)
                self._trails[number] = drawing
            shown = Shown([drawing])
        except ParameterError:
            shown = Shown(problem=placed.why_not_placed(frame[:80]))
        return {**self._layer(name, shown, placed, held), 'kind': kind}


def _next_cloud_time(run: SceneRun, choice: Choice) -> float | None:
    """Return when a shown cloud is next replaced, so that a slow page can ask for that time."""
    clouds = [name for name, topic in run.topics.items() if topic.type == POINT_CLOUD]
    times_ns = [run.next_ns(name) for name in clouds if name not in choice.hidden]
    return min((run.seconds(each) for each in times_ns if each is not None), default=None)


def _topic_names(run: SceneRun) -> list[str]:
    """Return the topics in the order of drawing: a map lies under its costmaps."""

    def order(name: str) -> tuple[bool, str, bool, str]:
        type = run.topics[name].type
        return LAYER_KINDS[type] != 'grid', type, 'costmap' in name, name

    return sorted(run.topics, key=order)


def _poses(drawings: Sequence[Drawing], placed: PlacedFrames) -> tuple[np.ndarray, str]:
    """Return as rows the origins of drawings in one frame, NaN if unknown, and any remark."""
    run = placed.run
    frame = drawings[0].frame
    origins = np.array([drawing.origin for drawing in drawings], float)
    if frame and frame == placed.fixed:
        return origins, ''
    poses = np.tile(placed.poses.get(frame, np.full(7, np.nan)), (len(drawings), 1))
    remark = ''
    rows = [row for row, drawing in enumerate(drawings) if drawing.timing != Timing.CURSOR]
    if rows and frame in placed.poses:
        times = np.array([run.seconds(drawings[row].stamp_ns) for row in rows])
        stamped = run.tree.lookup(placed.fixed, frame, times)
        for row, time, pose in zip(rows, times.tolist(), stamped, strict=True):
            if np.isfinite(pose).all():
                poses[row] = pose
            elif drawings[row].timing == Timing.MEASURED:
                poses[row] = PlacedFrames(run, placed.fixed, time).poses.get(frame, np.nan)
            elif abs(placed.time - time) > STALE_S:
                remark = 'placed as of the cursor, for want of transforms at its stamp'
    return compose(poses.T, origins.T).T, remark


def _why_not_drawn(drawing: Drawing, placed: PlacedFrames) -> str:
    if not drawing.frame:
        return 'its frame_id is empty'
    if drawing.frame in placed.poses:
        return f'no transform leads to {placed.fixed} at its stamp'
    return f'{placed.why_not_placed(drawing.frame)}. Pick {drawing.frame} as the fixed frame'


def _trail_drawing(run: SceneRun, fixed: str, frame: str) -> Drawing:
    """Return the places that a frame passes. ParameterError if it never has one in `fixed`."""
    first, last = run.span
    count = min(math.ceil((last - first) / TRAIL_STEP_S) + 1, MAX_TRAIL_POINTS)
    times = np.linspace(first, last, max(count, 1))
    points = run.tree.lookup(fixed, frame, times)[:, :3]
    known = np.isfinite(points).all(axis=1)
    offsets, origin = centred(points[known])
    return Drawing(fixed, 0, Timing.CURSOR, [Track(offsets, times[known] - run.shift_s)], origin)
