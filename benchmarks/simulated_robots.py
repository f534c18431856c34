"""Seeded healthy runs of a mobile robot or an arm, with varied names, rates and noise.

Each robot waits between its goals, and has what makes naive checks cry wolf: commands that stop,
joints that wrap or rest on a stop, jitter, lost messages, and sensors with no noise at all.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from skelarm_recording.messages.schema import SEPARATOR
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import Values

_STEP_S = 0.01
_ROOM = np.array([[9.0], [7.0]])
_CELL_M = 0.2
_WORDS = ('alpha', 'front', 'unit', 'data', 'raw', 'main', 'x7', 'out', 'cmd_echo', 'plan_b')


@dataclass
class Stream:
    """What one publisher sends.

    Attributes
    ----------
    role
        What it is for, which its topic's name need not tell.
    times, stamps, latency
        In seconds: when each message is sent, what it is stamped, and how long it takes to come.
    numbers, message
        A row for each message, and what makes the fields of a row and a stamp.
    subject
        What a finding calls it: its topic, or its tf link.
    """

    role: str
    topic: Topic
    times: np.ndarray
    stamps: np.ndarray
    latency: np.ndarray
    numbers: np.ndarray
    message: Callable[[np.ndarray, Values], Values]
    subject: str

    def keep(self, mask: np.ndarray) -> None:
        """Leave out the other messages."""
        self.times = self.times[mask]
        self.stamps = self.stamps[mask]
        self.latency = self.latency[mask]
        self.numbers = self.numbers[mask]


@dataclass
class Run:
    """A run's streams by their roles, and the spans of time in which the robot goes to a goal."""

    random: np.random.Generator
    seconds: float
    goals: list[tuple[float, float]]
    streams: dict[str, Stream] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.is_named_freely = self.random.random() < 0.6
        self.noise = self.pick([0, 0.5, 1, 1, 2])
        self.grid = np.arange(0, self.seconds + 1, _STEP_S)

    def pick(self, choices: Sequence[Any]) -> Any:
        """Return one of some choices."""
        return choices[self.random.integers(len(choices))]

    def noisy(self, values: np.ndarray, deviation: Any) -> np.ndarray:
        """Return values with the run's share of a sensor's noise."""
        return values + self.noise * deviation * self.random.normal(size=values.shape)

    def ticks(self, rates: Sequence[float], only_at_goals: bool = False) -> np.ndarray:
        """Return the times of a publisher at one of some rates, which now and then skips one."""
        period = 1 / self.pick(rates)
        times = np.arange(
            self.random.uniform(0, 0.8), self.seconds - self.random.uniform(0, 0.3), period
        )
        times += self.random.uniform(0, self.pick([0.01, 0.1, 0.3]) * period, len(times))
        times = times[self.random.random(len(times)) > self.pick([0, 0, 0.01])]
        if only_at_goals:
            return times[np.any([(times > a) & (times < b + 0.2) for a, b in self.goals], axis=0)]
        return times

    def at(self, times: np.ndarray, *curves: np.ndarray) -> np.ndarray:
        """Return curves over `grid` at other times, a column each."""
        return np.column_stack([np.interp(times, self.grid, curve) for curve in curves])

    def activity(self) -> np.ndarray:
        """Return, over `grid`, 1 on the way to a goal and 0 at rest, with ramps between."""
        ramps = [np.minimum(self.grid - a, b - self.grid) / 0.6 for a, b in self.goals]
        return np.clip(np.max(ramps, axis=0), 0, 1)

    def add(
        self,
        role: str,
        topic: Topic,
        times: np.ndarray,
        numbers: np.ndarray,
        message: Callable[[np.ndarray, Values], Values],
        link: str = '',
    ) -> None:
        """Add a stream. Unless ROS fixes its topic's name, that may become any other."""
        is_fixed = topic.name in ('/tf', '/tf_static', '/robot_description', '/joint_states')
        if self.is_named_freely and not is_fixed:
            name = f'/{self.pick(_WORDS)}/{self.pick(_WORDS)}_{len(self.streams)}'
            topic = Topic(name, topic.type, topic.definition, latched=topic.latched)
        delay = self.pick([0.001, 0.01, 0.08])
        latency = delay + self.random.exponential(self.pick([0.0002, 0.003]), len(times))
        self.streams[role] = Stream(
            role, topic, times, times.copy(), latency, numbers, message, link or topic.name
        )


def healthy_run(seed: int, robot: str) -> Run:
    """Return a run of a ``mobile`` robot or an ``arm``."""
    random = np.random.default_rng(seed)
    goals = []
    time = random.uniform(1, 5)
    for _ in range(2):
        goals.append((time, time + random.uniform(11, 15)))
        time = goals[-1][1] + random.uniform(2, 8)
    run = Run(random, time, goals)
    (_add_base if robot == 'mobile' else _add_arm)(run)
    return run


def _xyz(x: float = 0.0, y: float = 0.0, z: float = 0.0) -> Values:
    return {'x': x, 'y': y, 'z': z}


def _turn(yaw: float) -> Values:
    return {**_xyz(z=math.sin(yaw / 2)), 'w': math.cos(yaw / 2)}


def _pose(row: np.ndarray) -> Values:
    return {'position': _xyz(row[0], row[1]), 'orientation': _turn(row[2])}


def _twist(speed: float, turn: float) -> Values:
    return {'linear': _xyz(speed), 'angular': _xyz(z=turn)}


def _wrapped(angles: np.ndarray) -> np.ndarray:
    return (angles + np.pi) % math.tau - np.pi


def _stamped(frame: str, **makers: Callable[[np.ndarray], Any]) -> Any:
    def message(row: np.ndarray, stamp: Values) -> Values:
        fields = {name: make(row) for name, make in makers.items()}
        return {'header': {'stamp': stamp, 'frame_id': frame}, **fields}

    return message


def _add_link(run: Run, role: str, frames: Sequence[str], times: np.ndarray, poses: Any) -> None:
    transform = _stamped(
        frames[0],
        child_frame_id=lambda row: frames[1],
        transform=lambda row: {'translation': _xyz(row[0], row[1]), 'rotation': _turn(row[2])},
    )
    is_static = len(times) == 1
    topic = standard_topic('/tf_static' if is_static else '/tf', 'tf2_msgs/TFMessage')
    link = ' -> '.join(frames)
    run.add(role, topic, times, poses, lambda *each: {'transforms': [transform(*each)]}, link)


def _add_joints(run: Run, role: str, topic: str, names: list[str], times: Any, rows: Any) -> None:
    count = len(names)
    message = _stamped(
        '',
        name=lambda row: names,
        position=lambda row: row[:count],
        velocity=lambda row: row[count:],
    )
    run.add(role, standard_topic(topic, 'sensor_msgs/JointState'), times, rows, message)


def _add_camera(run: Run, view: np.ndarray) -> None:
    times = run.ticks([5, 10, 15])
    stripes = 120 + 90 * np.sin(8 * run.at(times, view) + np.arange(16) / 2)
    pixels = run.noisy(np.tile(stripes, 12), 2).clip(0, 255)
    shape = {'height': 12, 'width': 16, 'step': 16, 'encoding': 'mono8'}
    image = _stamped('camera', data=lambda row: row.astype(np.uint8))
    topic = standard_topic('/camera/image_raw', 'sensor_msgs/Image')
    run.add('camera', topic, times, pixels, lambda *each: {**image(*each), **shape})


def _add_base(run: Run) -> None:
    top_speed = run.random.uniform(0.2, 1.2)
    wanted = run.activity() * top_speed * (0.85 + 0.15 * np.sin(run.grid / 2))
    curvature = 0.4 + 0.1 * np.sin(run.grid / 3)
    speed = np.interp(run.grid - run.random.uniform(0.05, 0.4), run.grid, wanted)
    turn = speed * curvature
    yaw = np.cumsum(turn) * _STEP_S
    x = np.cumsum(speed * np.cos(yaw)) * _STEP_S
    y = np.cumsum(speed * np.sin(yaw)) * _STEP_S
    world, odom, base = run.pick([('map', 'odom', 'base_link'), ('w', 'r1/drift', 'r1/body')])

    times = run.ticks([10, 20], only_at_goals=run.random.random() < 0.8)
    topic = standard_topic('/cmd_vel', 'geometry_msgs/Twist')
    rows = run.at(times, wanted, wanted * curvature)
    run.add('command', topic, times, rows, lambda row, _: _twist(*row))

    times = run.ticks([10, 20, 50])
    rows = run.noisy(run.at(times, x, y, yaw, speed, turn), np.array([0, 0, 0, 0.005, 0.005]))
    message = _stamped(
        odom, pose=lambda row: {'pose': _pose(row)}, twist=lambda row: {'twist': _twist(*row[3:])}
    )
    run.add('odometry', standard_topic('/odom', 'nav_msgs/Odometry'), times, rows, message)
    _add_link(run, 'odometry link', (odom, base), times, rows[:, :3].copy())
    _add_link(run, 'mount', (base, 'laser'), np.zeros(1), np.zeros((1, 3)))

    times = run.ticks([5, 10, 20])
    updates = np.cumsum(run.random.normal(0, [0.02, 0.02, 0.004], (200, 3)), axis=0)
    travelled = np.cumsum(speed) * _STEP_S
    drift = updates[(run.at(times, travelled)[:, 0] / 0.25).astype(int)]
    _add_link(run, 'localisation link', (world, odom), times, drift)
    is_update = np.diff(drift[:, 0], prepend=np.nan) != 0
    rows = (run.at(times, x, y, yaw) + drift)[is_update]
    message = _stamped(world, pose=lambda row: {'pose': _pose(row)})
    run.add('localisation', _estimate_topic(), times[is_update], rows, message)

    times = run.ticks([1], only_at_goals=True)
    message = _stamped(world, poses=lambda row: [{'pose': _pose(row)}])
    run.add(
        'plan', standard_topic('/plan', 'nav_msgs/Path'), times, run.at(times, x, y, yaw), message
    )

    times = run.ticks([50, 100])
    still = np.zeros(len(run.grid))
    rows = run.at(times, np.gradient(speed, _STEP_S), speed * turn, still + 9.81, turn)
    rows = run.noisy(rows, (0.05 + run.pick([0, 0.8]) * run.at(times, speed)) * [1, 1, 1, 0.05])
    message = _stamped(
        base,
        linear_acceleration=lambda row: _xyz(*row[:3]),
        angular_velocity=lambda row: _xyz(z=row[3]),
    )
    run.add('imu', standard_topic('/imu', 'sensor_msgs/Imu'), times, rows, message)

    times = run.ticks([20, 30])
    rows = run.at(times, travelled * 10, travelled * 11, speed * 10, speed * 11)
    rows[:, :2] = _wrapped(rows[:, :2])
    _add_joints(run, 'joints', '/joint_states', ['left_wheel', 'right_wheel'], times, rows)
    _add_room(run, world, (x, y, yaw))
    _add_camera(run, yaw + x)


def _estimate_topic() -> Topic:
    odometry = standard_topic('/odom', 'nav_msgs/Odometry').definition
    fields = 'std_msgs/Header header\ngeometry_msgs/PoseWithCovariance pose\n'
    definition = fields + odometry[odometry.index(SEPARATOR) :]
    return Topic('/amcl_pose', 'geometry_msgs/msg/PoseWithCovarianceStamped', definition)


def _add_room(run: Run, world: str, path: Sequence[np.ndarray]) -> None:
    """Add the map of a bare room, and the scans of its walls, of which some rays miss."""
    times = run.ticks([5, 10, 15])
    bearings = np.linspace(0, math.tau, 90, endpoint=False)
    ranges = []
    for x, y, yaw in run.at(times, *path):
        rays = np.stack([np.cos(bearings + yaw), np.sin(bearings + yaw)])
        ranges.append(1 / (rays / (np.copysign(_ROOM, rays) - [[x], [y]])).max(axis=0))
    rows = run.noisy(np.array(ranges), 0.01)
    rows[run.random.random(rows.shape) < 0.02 * run.noise] = run.pick([np.inf, np.nan])
    scan = _stamped('laser', ranges=lambda row: row)
    about = {'angle_max': bearings[-1], 'angle_increment': bearings[1], 'range_max': 30.0}
    topic = standard_topic('/scan', 'sensor_msgs/LaserScan')
    run.add('scan', topic, times, rows, lambda *each: {**scan(*each), **about})

    width, height = (2 * _ROOM[:, 0] / _CELL_M).astype(int).tolist()
    cells = np.pad(np.zeros((height - 2, width - 2)), 1, constant_values=100)
    origin = _pose(np.append(-_ROOM, 0))
    info = {'resolution': _CELL_M, 'width': width, 'height': height, 'origin': origin}
    grid = _stamped(world, info=lambda row: info, data=lambda row: row.astype(np.int8))
    topic = standard_topic('/map', 'nav_msgs/OccupancyGrid', latched=True)
    run.add('map', topic, np.zeros(1), cells.reshape(1, -1), grid)


def _urdf(names: Sequence[str]) -> str:
    """The last two joints are a wrist that turns freely, and a finger."""
    hinge = 'revolute', '<limit lower="-2.5" upper="2.5" velocity="4" effort="50"/>'
    finger = 'prismatic', '<limit lower="0" upper="0.04" velocity="1" effort="50"/>'
    kinds = [hinge] * (len(names) - 2) + [('continuous', ''), finger]
    parts = ['<link name="link0"/>']
    for number, (name, (kind, limit)) in enumerate(zip(names, kinds, strict=True)):
        parts.append(
            f'<link name="link{number + 1}"/><joint name="{name}" type="{kind}">{limit}'
            f'<parent link="link{number}"/><child link="link{number + 1}"/></joint>'
        )
    return f'<robot name="arm">{"".join(parts)}</robot>'


def _add_arm(run: Run) -> None:
    prefix = run.pick(['joint_', 'arm_a', 'J'])
    names = [f'{prefix}{number}' for number in range(run.random.integers(4, 9))]
    progress = np.cumsum(run.activity()) * _STEP_S
    swings = [
        run.random.uniform(0.4, 1.5) * np.sin(progress * run.random.uniform(0.3, 0.9) + number)
        for number in range(len(names) - 2)
    ]
    targets = [*swings, 2 + 0.7 * progress, 0.04 * np.clip(np.sin(progress / 2), 0, 1)]
    lag = run.random.uniform(0.01, 0.12)
    angles = [np.interp(run.grid - lag, run.grid, target) for target in targets]
    speeds = [np.gradient(angle, _STEP_S) for angle in angles]

    topic = standard_topic('/robot_description', 'std_msgs/String', latched=True)
    run.add('urdf', topic, np.zeros(1), np.zeros((1, 1)), lambda *_: {'data': _urdf(names)})

    times = run.ticks([50, 100])
    deviations = np.tile([*[2e-4] * (len(names) - 1), 2e-5], 2) * np.repeat([1, 20], len(names))
    rows = run.noisy(run.at(times, *angles, *speeds), deviations)
    rows[:, len(names) - 2] = _wrapped(rows[:, len(names) - 2])
    _add_joints(run, 'joints', run.pick(['/joint_states'] * 3 + ['/state']), names, times, rows)

    times = run.ticks([20, 50], only_at_goals=run.random.random() < 0.8)
    rows = run.at(times, *targets)
    if run.random.random() < 0.5:
        rows[:, -2] = _wrapped(rows[:, -2])
    _add_joints(run, 'command', '/joint_commands', names, times, rows)

    times = run.ticks([20, 30])
    for number in range(2):
        poses = run.at(times, np.full(len(run.grid), 0.3), 0 * run.grid, angles[number])
        _add_link(run, f'link {number}', (f'link{number}', f'link{number + 1}'), times, poses)

    times = run.ticks([50, 100])
    pressing = run.pick([0, 20, 60]) * np.clip(np.sin(progress), 0, 1)
    rows = run.noisy(run.at(times, 3 * np.sin(angles[0]), 0 * pressing, pressing - 8), 0.3)
    message = _stamped('tool', wrench=lambda row: {'force': _xyz(*row)})
    run.add(
        'wrench', standard_topic('/wrench', 'geometry_msgs/WrenchStamped'), times, rows, message
    )
    _add_camera(run, progress / 4)
