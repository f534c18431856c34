"""The demo robot as a source of messages. Left to itself, it sends the same ones every run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from skelarm_recording.demo import camera
from skelarm_recording.demo.arm import JOINTS, LOWER, UPPER, Arm, joint_positions, urdf
from skelarm_recording.errors import FormatError
from skelarm_recording.messages.images.pixels import array_to_image
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import CAMERA_INFO, IMAGE, JOINT_STATE
from skelarm_recording.messages.values import NS_PER_S, Values, default_values, make_header

TICK_NS = 10_000_000
TICKS_PER_IMAGE = 10
_STEPS_PER_TICK = 5
TOPICS = {
    topic.name: topic
    for topic in (
        standard_topic('/robot_description', 'std_msgs/msg/String', latched=True),
        standard_topic('/joint_states', JOINT_STATE),
        standard_topic('/joint_targets', JOINT_STATE),
        standard_topic('/tip_pose', 'geometry_msgs/msg/PoseStamped'),
        standard_topic('/camera/camera_info', CAMERA_INFO),
        standard_topic('/camera/image_raw', IMAGE),
    )
}
_TOUR = np.array([[1.2, -1.5, -0.6], [0.5, -0.5, -1.2], [1.5, 0.3, 0.8], [2.3, 0.9, 0.4]])
_SECONDS_PER_POSE = 1.5
_SECONDS_MOVING = 1.1


def tour_target(seconds: float) -> np.ndarray:
    """Return the target on a round of poses, moving between them with minimum jerk."""
    count, elapsed = divmod(seconds, _SECONDS_PER_POSE)
    start = _TOUR[int(count) % len(_TOUR)]
    end = _TOUR[int(count + 1) % len(_TOUR)]
    share = min(elapsed / _SECONDS_MOVING, 1.0)
    return start + (end - start) * share**3 * (10 - 15 * share + 6 * share**2)


class SimulatedRobot:
    """The arm under its servos, which tours some poses until it is given a command.

    At a `speed` of 2 the tour takes half as long.
    """

    def __init__(self, speed: float = 1.0) -> None:
        self.now_ns = 0
        self._speed = speed
        self._target = tour_target(0)
        self._arm = Arm(self._target)
        self._touring = True

    def command(self, names: Sequence[str], positions: Sequence[float]) -> None:
        """Aim the named joints at angles in rad, kept within their limits; no names means all.

        Raises
        ------
        FormatError
            If a name is unknown, or the angles are not one finite number for each.
        """
        names = names or JOINTS
        if unknown := [name for name in names if name not in JOINTS]:
            raise FormatError(f'there is no joint {unknown[0]!r}, only {", ".join(JOINTS)}')
        if len(positions) != len(names) or not np.isfinite(positions).all():
            raise FormatError(f'it needs a finite position for each of {", ".join(names)}')
        target = self._target.copy()
        target[[JOINTS.index(name) for name in names]] = positions
        self._target = target.clip(LOWER, UPPER)
        self._touring = False

    def tick(self) -> list[tuple[str, Values]]:
        """Advance by `TICK_NS`, and return the messages of that moment with their topics."""
        ticks = self.now_ns // TICK_NS
        self.now_ns += TICK_NS
        if self._touring:
            self._target = tour_target(self._speed * self.now_ns / NS_PER_S)
        arm = self._arm
        none = np.empty(0)
        for _ in range(_STEPS_PER_TICK):
            torque = arm.servo(self._target)
            arm.step(torque, TICK_NS / NS_PER_S / _STEPS_PER_TICK)
        header = make_header(self.now_ns, 'base_link')
        joints = {'header': header, 'name': list(JOINTS), 'velocity': none, 'effort': none}
        messages: list[tuple[str, Values]] = [
            ('/joint_states', {**joints, 'position': arm.q, 'velocity': arm.dq, 'effort': torque}),
            ('/joint_targets', {**joints, 'position': self._target}),
            ('/tip_pose', {'header': header, 'pose': self._tip_pose()}),
        ]
        if ticks == 0:
            messages.insert(0, ('/robot_description', {'data': urdf()}))
        if ticks % TICKS_PER_IMAGE == 0:
            seen = {'header': make_header(self.now_ns, 'camera')}
            blank = default_values(TOPICS['/camera/camera_info'].schema)
            image = array_to_image(camera.render(arm.q, self._target))
            messages.append(('/camera/camera_info', {**blank, **seen, **camera.camera_info()}))
            messages.append(('/camera/image_raw', {**seen, **image}))
        return messages

    def _tip_pose(self) -> Values:
        x, z = joint_positions(self._arm.q)[-1].tolist()
        half = self._arm.q.sum() / 2
        turn = {'x': 0.0, 'y': float(-np.sin(half)), 'z': 0.0, 'w': float(np.cos(half))}
        return {'position': {'x': x, 'y': 0.0, 'z': z}, 'orientation': turn}


def simulate(seconds: float, speed: float = 1.0) -> Iterator[tuple[str, int, Values]]:
    """Yield the topic, time in ns and values of each message of a run with no commands."""
    robot = SimulatedRobot(speed)
    while robot.now_ns < round(seconds * NS_PER_S):
        for topic, values in robot.tick():
            yield topic, robot.now_ns, values
