"""The robot that a recording embeds: from ``robot_file``, or from ``/robot_description``."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field, replace
from pathlib import Path

from skelarm_recording.errors import FormatError, ParameterError, RecordingError
from skelarm_recording.formats.robot_file import load_robot
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.robot.urdf import parse_urdf

#: A longer description is recorded as a message, but would take up too much of the manifest.
MAX_EMBEDDED_BYTES = 8 << 20


@dataclass(frozen=True)
class RobotDescription:
    """A URDF with the type of each joint, or a skeleton. One that `is_given` is never replaced."""

    urdf: str = ''
    skeleton: dict = field(default_factory=dict)
    joint_types: dict[str, str] = field(default_factory=dict)
    is_given: bool = False

    @classmethod
    def of_file(cls, robot_file: str) -> RobotDescription:
        """Read the parameter ``robot_file``, which may be empty. ParameterError if it is wrong."""
        if not robot_file:
            return cls()
        try:
            robot = load_robot(Path(robot_file))
        except (RecordingError, OSError) as error:
            raise ParameterError(f'robot_file: {error}') from error
        if robot.urdf:
            return cls(robot.urdf, joint_types=_joint_types(robot.urdf), is_given=True)
        if not robot.skeleton:
            raise ParameterError(f'robot_file: {robot_file}: a MuJoCo model cannot be embedded')
        return cls(skeleton=robot.skeleton)

    def with_urdf(self, text: str) -> RobotDescription:
        """Return the robot with this description, which need not be a sound URDF."""
        if self.is_given or text == self.urdf or len(text.encode()) > MAX_EMBEDDED_BYTES:
            return self
        types = {}
        with contextlib.suppress(FormatError):
            types = _joint_types(text)
        return replace(self, urdf=text, joint_types=self.joint_types | types)

    def after(self, batch: Batch) -> RobotDescription:
        """Return the robot as it is once these messages have come."""
        robot = self
        topic = batch.topic
        is_description = topic.latched and topic.name.endswith('/robot_description')
        if is_description and is_standard(topic, 'std_msgs/msg/String'):
            for text in batch.columns['data',]:
                robot = robot.with_urdf(text)
        return robot


def _joint_types(urdf: str) -> dict[str, str]:
    return {name: joint.type for name, joint in parse_urdf(urdf).joints.items()}
