"""The scene of a recording."""

from __future__ import annotations

import dataclasses
import math
import threading
from pathlib import Path

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.memory import release_freed_memory
from skelarm_recording.messages.topics import Message
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.frames import flat_names
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.transforms import TreeReader
from skelarm_recording.robot.model import Robot
from skelarm_recording.robot.skeleton import Skeleton
from skelarm_recording.robot.visuals import skeleton_urdf
from skelarm_recording.viewer.scene.robot_shapes import some_names
from skelarm_recording.viewer.scene.source import LAYER_KINDS, SceneRun
from skelarm_recording.viewer.scene.topic_cursor import TopicCursor


class RecordedScene:
    """A recording as a `SceneSource`. Nothing is read until the panel asks.

    Parameters
    ----------
    recording
        It must stay open, and is not closed here.
    robot
        Drawn in place of the recording's own robot, if it has a URDF or a skeleton.
    compare
        A second run, drawn as a ghost. The first frames of the two runs coincide.
    folder
        The folder of the robot file, where meshes are looked for. By default the recording's.
    """

    def __init__(
        self,
        recording: Recording,
        robot: Robot | None = None,
        compare: Recording | None = None,
        folder: Path | str | None = None,
    ) -> None:
        self._recording = recording
        self._robot = robot or Robot()
        self._compare = compare
        beside = recording.path.parent if recording.path else None
        self._folder = beside if folder is None else Path(folder)
        self._lock = threading.Lock()
        self._runs: list[SceneRun] = []

    def runs(self) -> list[SceneRun]:
        """Return the run and the compared run. The first call reads their transforms."""
        with self._lock:
            if not self._runs:
                runs = [self._read(self._recording, '')]
                if self._compare is not None:
                    ghost = self._read(self._compare, runs[0].urdf)
                    runs.append(ghost._replace(shift_s=ghost.span[0] - runs[0].span[0]))
                self._runs = runs
                release_freed_memory()
            return self._runs

    def _read(self, recording: Recording, default_urdf: str) -> SceneRun:
        metadata = recording.metadata
        # Numbering the frames of a bag would read and keep the time of every joint message.
        log = recording.log.without_frames()
        notes = []
        described = self._robot if self._robot.urdf or self._robot.skeleton else metadata
        urdf = described.urdf
        if not urdf and described.skeleton:
            try:
                urdf = _planar_arm(recording, Skeleton.from_dict(described.skeleton))
            except FormatError as error:
                notes.append(f'the arm is left out: {error}')
        urdf = urdf or default_urdf
        if self._robot.joints and described is metadata:
            notes.append('a MuJoCo model is not drawn')
        tree = TreeReader(
            log,
            dataclasses.replace(metadata, urdf=urdf),
            None if recording.format == 'bag' else recording.grid,
            recording.recorded_log is not None,
        ).read()
        recorded = log.topics if recording.recorded_log is not None else {}
        topics = {name: topic for name, topic in recorded.items() if topic.type in LAYER_KINDS}
        sensed = [name for name, topic in metadata.topics.items() if topic.type in LAYER_KINDS]
        if sensed and recording.recorded_log is None:
            notes.append(f'this file does not hold {some_names(sensed)}')
        start_ns = recording.start_ns

        cursors = {name: TopicCursor(log, name) for name in topics}

        def message_at(topic: str, time: float) -> Message | None:
            message = cursors[topic].newest_at(start_ns + round(time * NS_PER_S))
            if message is None and topics[topic].latched:
                # It was published before the recorder found it.
                return next(log.read([topic]), None)
            return message

        span = _span(recording)
        run = SceneRun(tree, urdf, self._folder, span, start_ns, topics, message_at, log, notes)
        return run._replace(next_ns=lambda topic: cursors[topic].next_ns())


def _span(recording: Recording) -> tuple[float, float]:
    """Return the first and last time of the frames and the messages."""
    if recording.format == 'bag':
        # Its frames begin at 0, and listing their times would read and keep every joint message's.
        return 0.0, recording.duration()
    times = recording.times
    if not len(times):
        start_ns = recording.start_ns
        times = (np.array(recording.log.span_ns() or [start_ns]) - start_ns) / NS_PER_S
    return float(times[0]), max(float(times[-1]), recording.end_of_messages or -math.inf)


def _planar_arm(recording: Recording, skeleton: Skeleton) -> str:
    shape = recording.grid.shapes.get('q', ())
    if shape != (skeleton.num_joints,):
        found = f'has the shape {list(shape)}' if shape else 'is not recorded'
        raise FormatError(f'the skeleton has {skeleton.num_joints} joints, and q {found}')
    names = flat_names('q', shape, recording.channel_meta.get('q', {}))
    return skeleton_urdf(skeleton, [name[2:] for name in names])
