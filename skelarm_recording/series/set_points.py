"""Reading a trajectory controller's targets: from its state, or from the trajectories it got."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.trajectories import (
    CONTROLLER_STATE,
    TARGET_FIELDS,
    Plan,
    Spline,
    plan_of,
)
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.latest import latest_at
from skelarm_recording.recording.recording import Recording
from skelarm_recording.robot.model import Robot, load_urdf
from skelarm_recording.sampling.habits import STALE_S
from skelarm_recording.series.joint_topics import joints_of, measured_joint_topics
from skelarm_recording.series.signals import Reader, Readings, Signal, padded, sound_rows


def controlled_joints(recording: Recording, topic: str) -> list[str]:
    """Return the joints that a topic of trajectories or of a controller's state names."""
    if ('joint_names',) not in dict(recording.topics[topic].schema.leaves):
        return []
    joints: dict[str, None] = {}
    # Whatever goes on to read the topic reports its damage.
    with contextlib.suppress(FormatError):
        for batch in recording.batches(topic):
            for names in dict.fromkeys(batch.columns['joint_names',]):
                joints.update(dict.fromkeys(names))
            # A controller's joints are fixed, but each trajectory may be for others.
            if joints and batch.topic.type == CONTROLLER_STATE:
                break
    return list(joints)


def state_reader(topic: Topic, joint: str, fields: tuple[str, ...]) -> Reader:
    """Return the reader of a joint's position in the first of some fields that a state fills."""
    leaves = dict(topic.schema.leaves)
    paths = [(field, 'positions') for field in fields if (field, 'positions') in leaves]

    def read(batch: Batch) -> Readings:
        names = batch.columns['joint_names',]
        place_in = {joints: joints.index(joint) for joints in set(names) if joint in joints}
        places = np.array([place_in.get(joints, -1) for joints in names], int)
        values = np.full(len(places), np.nan)
        if not len(places):
            return Readings(places, values[:, None])
        for path in paths:
            numbers = padded(batch.columns[path])
            rows = np.flatnonzero(np.isnan(values) & (places >= 0) & (places < numbers.shape[1]))
            values[rows] = numbers[rows, places[rows]]
        return Readings(sound_rows(batch)[places >= 0], values[places >= 0, None])

    return read


def embedded_robot(recording: Recording) -> Robot:
    """Return the robot of a recording's URDF, which has no joints if that cannot be read."""
    with contextlib.suppress(FormatError):
        if recording.metadata.urdf:
            return load_urdf(recording.metadata.urdf)
    return Robot()


class SetPoints:
    """The targets on one topic of trajectories or of a controller's state."""

    def __init__(self, recording: Recording, topic: str) -> None:
        self._recording = recording
        self._topic = recording.topics[topic]

    def readers(self, joint: str) -> dict[str, Reader]:
        """Return how a joint's target is read: a trajectory's at each message of the joint."""
        if self._topic.type == CONTROLLER_STATE:
            return {self._topic.name: state_reader(self._topic, joint, TARGET_FIELDS)}
        if joint not in self._measured_on:
            return {}
        measured = self._measured_reader(joint, 'position')

        def read(batch: Batch) -> Readings:
            rows = measured(batch).rows if joint in self.splines else np.empty(0, int)
            if not len(rows):
                return Readings(rows, np.empty((0, 1)))
            return Readings(rows, self.splines[joint].at(self._times(batch)[rows])[:, None])

        return {self._measured_on[joint]: read}

    @functools.cached_property
    def plans(self) -> list[Plan]:
        """The trajectories that a controller would take, in order of arrival."""
        return sorted(self._read_plans(), key=lambda plan: plan.received)

    @functools.cached_property
    def splines(self) -> dict[str, Spline]:
        """By joint."""
        by_joint: dict[str, list[Plan]] = {}
        for plan in self.plans:
            for joint in dict.fromkeys(plan.joints):
                by_joint.setdefault(joint, []).append(plan)
        starts = self._starts(by_joint)
        robot = embedded_robot(self._recording)
        splines = {}
        for joint, plans in by_joint.items():
            model = robot.joint(joint)
            is_continuous = bool(model and not model.slide and model.position == (None, None))
            splines[joint] = Spline(joint, plans, starts[joint], is_continuous)
        return splines

    def notes(self) -> list[str]:
        """Say how many of the messages give no targets, if any."""
        total = self._recording.log.count(self._topic.name)
        if self._topic.type == CONTROLLER_STATE or len(self.plans) == total:
            return []
        return [
            f'{total - len(self.plans)} of {total} trajectories of {self._topic.name} are left '
            'out, as they have no positions, are malformed or had already ended'
        ]

    def _read_plans(self) -> Iterator[Plan]:
        for batch in self._recording.batches(self._topic.name):
            for message in batch.messages():
                with contextlib.suppress(FormatError):
                    plan = plan_of(message.values, message.receive_ns, self._recording.start_ns)
                    if plan:
                        yield plan

    @functools.cached_property
    def _measured_on(self) -> dict[str, str]:
        """Each joint's topic. Of two arms with the same names, that in this one's namespace."""
        recording = self._recording
        found = {}
        topics = [name for name in measured_joint_topics(recording) if name in recording.topics]
        topics.sort(key=lambda name: _shared_depth(name, self._topic.name))
        for topic in topics:
            found.update(dict.fromkeys(joints_of(recording, topic), topic))
        return found

    def _measured_reader(self, joint: str, field: str) -> Reader:
        topic = self._measured_on[joint]
        signal = Signal((topic, field, joint), ())
        signal.bind({topic: self._recording.topics[topic]})
        return signal.readers[topic]

    def _times(self, batch: Batch) -> np.ndarray:
        return (batch.time_ns - self._recording.start_ns) / NS_PER_S

    def _starts(self, by_joint: dict[str, list[Plan]]) -> dict[str, np.ndarray]:
        """Return each joint's position and velocity as each of its plans came."""
        asked = {
            joint: np.array([plan.received for plan in plans]) for joint, plans in by_joint.items()
        }
        starts = {joint: np.full((len(times), 2), np.nan) for joint, times in asked.items()}
        for topic in {self._measured_on[joint] for joint in asked if joint in self._measured_on}:
            readers = {
                (joint, column): self._measured_reader(joint, field)
                for joint in asked
                if self._measured_on.get(joint) == topic
                for column, field in enumerate(('position', 'velocity'))
            }
            for batch in self._recording.batches(topic):
                times = self._times(batch)
                for (joint, column), read in readers.items():
                    rows, values = read(batch)
                    _keep_latest(starts[joint][:, column], asked[joint], times[rows], values[:, 0])
        return starts


def _shared_depth(topic: str, other: str) -> tuple[int, int]:
    """Order topics by the namespaces that they share with another, and then by having no more."""
    pairs = zip(topic.split('/')[:-1], other.split('/'), strict=False)
    shared = list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
    return len(shared), -topic.count('/')


def _keep_latest(
    found: np.ndarray, asked: np.ndarray, times: np.ndarray, values: np.ndarray
) -> None:
    """Update the value at each asked time: with the latest reading, or else the very first."""
    if len(times):
        near = slice(*asked.searchsorted([times.min() - STALE_S, times.max() + STALE_S]))
        rows = latest_at(times, asked[near])
        is_fresh = np.where(rows < 0, np.isnan(found[near]), asked[near] - times[rows] <= STALE_S)
        rows = rows.clip(0)
        found[near] = np.where(is_fresh, values[rows], found[near])
