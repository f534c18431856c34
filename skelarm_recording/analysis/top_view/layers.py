"""The topics of a top view: their messages by index, placed in the fixed frame."""

from __future__ import annotations

import array
import contextlib
import sys
from collections.abc import Iterator

import numpy as np

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.messages.geometry import (
    UNKNOWN,
    OccupancyGrid,
    cloud_points,
    occupancy_grid,
    scan_points,
)
from skelarm_recording.messages.grid_updates import OCCUPANCY_GRID, GridPatcher, updates_topic
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import POINT_CLOUD, Message, Topic, arrival_order
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.latest import latest_at
from skelarm_recording.recording.recording import Recording
from skelarm_recording.robot.kinematics import quaternion_matrices
from skelarm_recording.robot.poses import IDENTITY, POSE_FIELDS

LASER_SCAN = 'sensor_msgs/msg/LaserScan'
#: Reading on through this many messages costs less than seeking.
_MAX_SKIPPED = 16


def drawable_topics(recording: Recording) -> list[str]:
    """Return the topics of scans, point clouds and occupancy grids."""
    topics = recording.recorded_log.topics if recording.recorded_log else {}
    return sorted(name for name, topic in topics.items() if _is_drawable(topic))


def _is_drawable(topic: Topic) -> bool:
    return any(is_standard(topic, kind) for kind in (LASER_SCAN, POINT_CLOUD, OCCUPANCY_GRID))


def moved(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Return points, shape (N, 3), in the frame in which their own has `pose`."""
    return points @ quaternion_matrices(np.roll(pose[3:], 1)).T + pose[:3]


class Layer:
    """One topic. It keeps a few numbers for each message, and one message.

    Attributes
    ----------
    times, frames, frame_ids
        Each message's time in seconds, frame number and ``header.frame_id``, in order of arrival.
        Each update of a grid counts as a message.
    malformed
        How many messages are left out of those.
    shown, poses
        After `place`: the message in each picture, or -1, and its pose in the fixed frame.
    """

    shown: np.ndarray
    poses: np.ndarray

    def __init__(self, recording: Recording, name: str) -> None:
        self.name = name
        self._recording = recording
        self._topic = recording.topics[name]
        self.is_grid = self._topic.type == OCCUPANCY_GRID
        self.is_cloud = self._topic.type == POINT_CLOUD
        numbers = array.array('q')
        frame_ids: list[str] = []
        self.malformed = 0
        updates = updates_topic(name, recording.log.topics)
        whole = -1  # The index of the last message that is no update.
        for message in recording.log.read([name, updates] if updates else [name]):
            if message.topic == name:
                try:
                    frame_id = message.values['header']['frame_id']
                except FormatError:
                    self.malformed += 1
                    continue
                whole = len(frame_ids)
                frame_ids.append(sys.intern(frame_id.lstrip('/')))
            elif frame_ids:
                frame_ids.append(frame_ids[whole])
            else:
                continue
            numbers.extend((message.frame, message.time_ns, *arrival_order(message), whole))
        if not frame_ids:
            raise FormatError(f'{recording.path}: no message of {name} can be read')
        table = np.array(numbers, np.int64).reshape(-1, 5)
        self.frames = table[:, 0]
        self._arrivals = table[:, 2:4]
        self._wholes = table[:, 4]
        self.times = (table[:, 1] - recording.start_ns) / NS_PER_S
        self.frame_ids = np.array(frame_ids, object)
        self._index = -1
        self._last_read: Message | None = None
        self._patcher = GridPatcher()
        self._following: Iterator[Message] | None = None

    def poses_in(self, frame: str, indices: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return the pose of each message's frame at a time, shape (N, 7); NaN without one."""
        poses = np.tile(IDENTITY.T, (len(indices), 1))
        frame_ids = self.frame_ids[indices]
        for source in sorted(set(frame_ids) - {frame}):
            rows = frame_ids == source
            try:
                found = self._recording.transform(frame, source, times[rows])
            except ParameterError as error:
                raise ParameterError(f'cannot draw {self.name} in {frame!r}: {error}') from None
            poses[rows] = found[list(POSE_FIELDS)].to_numpy()
        return poses

    def placeable(self, frame: str) -> np.ndarray:
        """Return the indices of the messages that have a pose in `frame` at their own time."""
        indices = np.arange(len(self.times))
        if self.is_grid:
            return indices
        return indices[np.isfinite(self.poses_in(frame, indices, self.times)).all(axis=1)]

    def place(self, frame: str, indices: np.ndarray, times: np.ndarray | None) -> None:
        """Choose the latest of `indices` for a picture at each time; by default, each in turn."""
        if times is None:
            self.shown = indices
            times = self.times[indices]
        else:
            self.shown = np.append(indices, -1)[latest_at(self.times[indices], times)]
        if self.is_grid and self._topic.latched:
            # It was published before the recorder found it.
            self.shown[self.shown < 0] = indices[0]
        # A grid stays true of its frame, whereas points were true when they were measured.
        self.poses = self.poses_in(
            frame, self.shown, times if self.is_grid else self.times[self.shown]
        )
        self.poses[self.shown < 0] = np.nan

    def points(self, picture: int) -> np.ndarray:
        """Return a picture's points in the fixed frame; of a grid, its known area's corners."""
        if self.is_grid:
            grid, _ = self.grid(picture)
            known = [np.flatnonzero(grid.cells.max(n, initial=UNKNOWN) > UNKNOWN) for n in (0, 1)]
            xs, ys = ((cells[0], cells[-1] + 1) if len(cells) else () for cells in known)
            corners = np.array([(x, y, 0) for x in xs for y in ys]).reshape(-1, 3)
            points = moved(corners * grid.resolution, grid.origin)
        else:
            with self._message(picture) as message:
                values = message.values
                points = cloud_points(values) if self.is_cloud else scan_points(values)
        return moved(points, self.poses[picture])

    def grid(self, picture: int) -> tuple[OccupancyGrid, str]:
        """Return a picture's grid in its own frame, and a remark on updates that are left out."""
        receive_ns, arrival = self._arrivals[self.shown[picture]].tolist()
        with self._message(picture) as message:
            patched = self._patcher.patched(self._recording.log, message, (receive_ns, arrival))
            return occupancy_grid(patched.values), patched.remark

    @contextlib.contextmanager
    def _message(self, picture: int) -> Iterator[Message]:
        index = int(self.shown[picture])
        try:
            yield self._read(int(self._wholes[index]))
        except FormatError as error:
            where = f'{self._recording.path}: {self.name} at {self.times[index]:g} s'
            raise FormatError(f'{where}: {error}') from error

    def _read(self, index: int) -> Message:
        if self._last_read is None or index != self._index:
            wanted = tuple(self._arrivals[index].tolist())
            following = self._following
            self._following = None
            if following is None or not 0 < index - self._index <= _MAX_SKIPPED:
                following = self._recording.log.read([self.name], wanted[0])
            message = next((m for m in following if arrival_order(m) >= wanted), None)
            if message is None or arrival_order(message) != wanted:
                raise FormatError('the message can no longer be read')
            self._index = index
            self._last_read = message
            self._following = following
        return self._last_read
