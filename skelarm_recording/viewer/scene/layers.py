"""What a topic shows at the cursor, as drawings. The last answer is kept for the next request."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.grid_updates import GridPatcher, updates_topic
from skelarm_recording.messages.topics import POINT_CLOUD, Message, arrival_order
from skelarm_recording.viewer.scene import gps
from skelarm_recording.viewer.scene.drawings import (
    CloudStyle,
    cloud_drawing,
    frame_and_stamp,
    message_drawing,
    standard_fields,
)
from skelarm_recording.viewer.scene.frames import STALE_S, PlacedFrames
from skelarm_recording.viewer.scene.marker_history import MARKER_TYPES, MarkerHistory, MarkerState
from skelarm_recording.viewer.scene.markers import marker_drawing
from skelarm_recording.viewer.scene.meshes import MeshReader
from skelarm_recording.viewer.scene.primitives import Drawing, Timing
from skelarm_recording.viewer.scene.robot_shapes import some_names
from skelarm_recording.viewer.scene.source import NAV_SAT_FIX, SceneRun


class Shown(NamedTuple):
    """A topic's drawings, each with a key. `problem` says what is not drawn, and why."""

    drawings: Sequence[Drawing] = ()
    remarks: Sequence[str] = ()
    problem: str = ''


class RunLayers:
    """The topics of one run. Any thread may call `shown`.

    Attributes
    ----------
    frames
        By topic, the frame that it was last drawn in.
    """

    def __init__(self, run: SceneRun) -> None:
        self.frames: dict[str, str] = {}
        self._lock = threading.Lock()
        self._meshes = MeshReader(run.folder)
        self._patcher = GridPatcher()
        self._histories: dict[str, MarkerHistory] = {}
        self._datum: gps.Datum | None = None
        #: By topic, its last drawings each under a key that says what it was made from.
        self._kept: dict[str, dict[str, Drawing]] = {}

    def shown(self, run: SceneRun, name: str, time: float, fixed: str, style: CloudStyle) -> Shown:
        """Return what a topic shows at a time on the run's own axis.

        Parameters
        ----------
        run, name
            The run as it stands now, and the topic.
        time
            In seconds.
        fixed, style
            For clouds: the frame in which height is measured, and how they are to look.
        """
        try:
            message = run.message_at(name, time)
            is_dropped = run.is_live and time < run.span[0] and run.span[0] > 0
            if message is None or is_dropped:
                is_past = run.is_live and time < run.span[1]
                return Shown(remarks=['none kept from then' if is_past else 'no message yet'])
            with self._lock:
                shown = self._draw(run, message, time, fixed, style)
        except FormatError as error:
            return Shown(problem=str(error))
        if shown.drawings and shown.drawings[0].frame:
            self.frames[name] = shown.drawings[0].frame
        return self._with_age(run, name, time, shown)

    @staticmethod
    def _with_age(run: SceneRun, name: str, time: float, shown: Shown) -> Shown:
        """Add the age of a message that tells of one moment. Markers last by design."""
        if run.topics[name].type in MARKER_TYPES or not shown.drawings:
            return shown
        age = time - run.seconds(shown.drawings[0].stamp_ns)
        if shown.drawings[0].timing == Timing.CURSOR or age <= STALE_S:
            return shown
        return shown._replace(remarks=[f'{age:.1f} s old', *shown.remarks])

    def _draw(
        self, run: SceneRun, message: Message, time: float, fixed: str, style: CloudStyle
    ) -> Shown:
        type = run.topics[message.topic].type
        if type in MARKER_TYPES:
            return self._markers(run, message, run.nanoseconds(time))
        if type == NAV_SAT_FIX:
            return self._gps(run, message)
        key = str(arrival_order(message))
        if type == POINT_CLOUD:
            key += f' {style} {fixed}'
            drawing = self._cached(message, key, lambda: _cloud(run, message, fixed, style))
            return Shown([drawing])
        if updates_topic(message.topic, run.log.topics):
            grid = self._patcher.patched(run.log, message, (run.nanoseconds(time), math.inf))
            key += f' {grid.last}'
            drawing = self._cached(
                message, key, lambda: message_drawing(type, message, grid.values)
            )
            return Shown([drawing], [grid.remark])
        drawing = self._cached(
            message, key, lambda: message_drawing(type, message, message.values)
        )
        return Shown([drawing])

    def _cached(self, message: Message, key: str, draw: Callable[[], Drawing]) -> Drawing:
        """Return the topic's last drawing if it was kept under this key, and else a new one."""
        if key not in self._kept.get(message.topic, {}):
            drawing = draw()
            self._kept[message.topic] = {key: drawing._replace(key=drawing.key or key)}
        return self._kept[message.topic][key]

    def _markers(self, run: SceneRun, message: Message, time_ns: int) -> Shown:
        history = self._histories.setdefault(message.topic, MarkerHistory())
        before = run.markers_before.get(message.topic, MarkerState())
        state = history.state(run.log, message, before)
        kept = self._kept.get(message.topic, {})
        drawings = {}
        faults = []
        for (namespace, number), marker in state.markers.items():
            if marker.expires_ns <= time_ns:
                continue
            try:
                drawings[marker.key] = kept.get(marker.key) or marker_drawing(marker, self._meshes)
            except FormatError as error:
                faults.append(f'{namespace}/{number}: {error}')
        self._kept[message.topic] = drawings
        return Shown(list(drawings.values()), state.remarks, some_names(faults, width=300))

    def _gps(self, run: SceneRun, message: Message) -> Shown:
        # Kept, so that a live track stays put when its first fix is dropped.
        self._datum = self._datum or gps.find_datum(run)
        datum = self._datum
        if datum is None:
            return Shown(remarks=['no fix'])
        newest = run.message_at(message.topic, run.span[1]) if run.is_live else None
        key = f'track {newest and newest.arrival}'
        track = self._cached(message, key, lambda: gps.track_drawing(run, message.topic, datum))
        fix = gps.fix_drawing(message, datum)._replace(key=str(arrival_order(message)))
        return Shown([fix, track])


def _cloud(run: SceneRun, message: Message, fixed: str, style: CloudStyle) -> Drawing:
    with standard_fields(POINT_CLOUD):
        frame, stamp_ns = frame_and_stamp(message.values, message)
    pose = PlacedFrames(run, fixed, run.seconds(stamp_ns)).poses.get(frame)
    if pose is not None:
        style = style._replace(pose=pose.tolist())
    return cloud_drawing(message, style)
