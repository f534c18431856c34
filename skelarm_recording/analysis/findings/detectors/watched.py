"""A topic, and the detectors that suit its type."""

from __future__ import annotations

import numpy as np

from skelarm_recording.analysis.findings.detectors.fields import Fields
from skelarm_recording.analysis.findings.detectors.frozen import Repeats, can_freeze
from skelarm_recording.analysis.findings.detectors.impacts import Impacts, feels_impacts
from skelarm_recording.analysis.findings.detectors.jumps import Poses, pose_fields
from skelarm_recording.analysis.findings.detectors.links import Links
from skelarm_recording.analysis.findings.detectors.motion import BaseSpeed, JointMotion
from skelarm_recording.analysis.findings.detectors.nans import Nans, float_fields
from skelarm_recording.analysis.findings.detectors.stamps import StampAges
from skelarm_recording.analysis.findings.detectors.statuses import Statuses
from skelarm_recording.analysis.findings.detectors.summaries import Slices
from skelarm_recording.analysis.findings.detectors.timing import Arrivals
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import JOINT_STATE, TF_MESSAGE, Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.messages.video_packets import is_video
from skelarm_recording.recording.logs import DIAGNOSTICS
from skelarm_recording.sampling.habits import Habit, habit_of
from skelarm_recording.series.base_velocity import velocity_fields


class Watched:
    """A topic and its detectors, of which those that do not suit it are None.

    Attributes
    ----------
    damage
        Why some of its messages could not be read, if so.
    """

    def __init__(self, topic: Topic, slices: Slices, start_ns: int) -> None:
        self.topic = topic
        self.damage = ''
        self.is_video = topic.is_video
        self.arrivals = Arrivals()
        has_stamps = topic.schema.stamped and habit_of(topic) is not Habit.ON_DEMAND
        self.stamps = StampAges(topic.name, slices, start_ns) if has_stamps else None
        self.nans = Nans(topic) if float_fields(topic) and not topic.is_bulky else None
        self.repeats = Repeats(topic, slices) if can_freeze(topic) else None
        self.impacts = Impacts(topic, slices) if feels_impacts(topic) else None
        self.poses = Poses(topic) if pose_fields(topic) else None
        self.speed = BaseSpeed(topic, slices) if velocity_fields(topic) else None
        self.joints = JointMotion(slices) if is_standard(topic, JOINT_STATE) else None
        self.links = Links(topic) if is_standard(topic, TF_MESSAGE) else None
        self.statuses = Statuses() if is_standard(topic, DIAGNOSTICS) else None
        self._start_ns = start_ns
        readers = self.nans, self.repeats, self.impacts, self.poses, self.speed, self.joints
        self._readers = [reader for reader in (*readers, self.links, self.statuses) if reader]

    @property
    def needs_content(self) -> bool:
        """Whether any detector looks into the messages."""
        return bool(self.stamps or self._readers)

    def add_arrivals(self, receive_ns: np.ndarray) -> None:
        """Take the receive times of the next messages."""
        self.arrivals.add((receive_ns - self._start_ns) / NS_PER_S)

    def add_content(self, batch: Batch) -> None:
        """Take the next messages, or a sample of them."""
        self.is_video |= is_video(batch)
        if self.stamps:
            self.stamps.add(batch)
        if self._readers and len(fields := Fields(batch, self._start_ns)):
            for reader in self._readers:
                reader.add(fields)
