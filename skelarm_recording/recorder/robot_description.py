"""The robot that a recording embeds: from ``robot_file``, or from ``/robot_description``."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field, replace
from pathlib import Path

from skelarm_recording.errors import FormatError, ParameterError, RecordingError
from skelarm_recording.formats.files import existing
from skelarm_recording.formats.skeleton_file import read_skeleton
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.model.urdf import MAX_URDF_BYTES, parse_urdf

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
        try:
            return cls._read(existing(robot_file)) if robot_file else cls()
        except (RecordingError, OSError) as error:
            raise ParameterError(f'robot_file: {error}') from error

    @classmethod
    def _read(cls, path: Path) -> RobotDescription:
        with open(path, 'rb') as file:
            content = file.read(4 * MAX_URDF_BYTES)
        is_wide = content.startswith((b'\xff\xfe', b'\xfe\xff'))
        text = content.decode('utf-16' if is_wide else 'utf-8-sig', errors='replace').lstrip()
        if not text.startswith('<'):
            return cls(skeleton=read_skeleton(path).to_dict())
        try:
            return cls(text, joint_types=_joint_types(text), is_given=True)
        except FormatError as error:
            raise FormatError(f'{path}: {error}') from error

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
        robot, topic = self, batch.topic
        is_description = topic.latched and topic.name.endswith('/robot_description')
        if is_description and is_standard(topic, 'std_msgs/msg/String'):
            for text in batch.columns['data',]:
                robot = robot.with_urdf(text)
        return robot


def _joint_types(urdf: str) -> dict[str, str]:
    return {name: joint.type for name, joint in parse_urdf(urdf).joints.items()}
