"""What the workloads' topics carry: smooth signals, with noise on every measured value.

Each function that takes a topic and its rate yields one cycle of its messages.
"""

from __future__ import annotations

import functools
import itertools
import zlib
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from benchmarks.photographs import photographs
from benchmarks.senders import BLANK, from_template, serialise
from skelarm_recording.messages.images.pixels import array_to_image
from skelarm_recording.messages.topics import Topic

#: Signals repeat after this long, too far apart for a compressor to gain by it.
CYCLE_SECONDS = 10
JOINT_NAMES = [
    f'{side}_{limb}_{n}_joint'
    for side in 'lr'
    for limb in ('arm', 'leg', 'hand')
    for n in range(5)
]
_VECTOR = dict.fromkeys('xyz', BLANK)
_QUATERNION = dict.fromkeys('xyzw', BLANK)
_POSE = {'position': _VECTOR, 'orientation': _QUATERNION}
_TWIST = {'linear': _VECTOR, 'angular': _VECTOR}


def _random(topic: Topic, rate: int) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(topic.name.encode()), rate])


def _phases(rate: int) -> np.ndarray:
    return np.linspace(0, 2 * np.pi, CYCLE_SECONDS * rate, endpoint=False)


def _waves(topic: Topic, rate: int, count: int, sigma: float) -> np.ndarray:
    """Return a row of `count` slow signals within ±1 for each message, plus noise."""
    random = _random(topic, rate)
    turns = random.integers(1, 6, (2, count))
    shifts = random.uniform(0, 2 * np.pi, (2, count))
    smooth = np.sin(_phases(rate)[:, None, None] * turns + shifts).mean(axis=1)
    return smooth + random.normal(0, sigma, smooth.shape)


def _quaternions(vectors: np.ndarray) -> np.ndarray:
    parts = np.concatenate([vectors, np.ones_like(vectors[..., :1])], axis=-1)
    return parts / np.linalg.norm(parts, axis=-1, keepdims=True)


def _poses(waves: np.ndarray) -> np.ndarray:
    return np.concatenate([waves[..., :3], _quaternions(waves[..., 3:6])], axis=-1)


def _ranges(bearings: np.ndarray, phase: float) -> np.ndarray:
    """Return the distances to the walls of a 12 m by 8 m room, from a robot that circles in it."""
    rays = np.stack([np.cos(bearings + phase), np.sin(bearings + phase)])
    place = np.array([[np.sin(phase)], [-np.cos(phase)]])
    return 1 / (rays / (np.copysign([[6], [4]], rays) - place)).max(axis=0)


@functools.cache
def _joint_table() -> np.ndarray:
    time_s = np.arange(4999)[:, None, None] / 1000
    phase = np.arange(3 * len(JOINT_NAMES)).reshape(3, -1)
    noise = np.random.default_rng(1).normal(0, 0.01, (len(time_s), *phase.shape))
    return np.sin(time_s + phase) + noise


def joint_values(index: int) -> np.ndarray:
    """Return the positions, velocities and efforts of a message. The first is its index."""
    values = _joint_table()[index % len(_joint_table())].copy()
    values[0, 0] = index
    return values


def _joint_template(topic: Topic, names: Sequence[str]) -> bytes:
    blanks = [BLANK] * len(names)
    return serialise(topic, name=names, position=blanks, velocity=blanks, effort=blanks)


def thirty_joints(topic: Topic, rate: int) -> Iterator[bytes]:
    rows = map(joint_values, range(len(_joint_table())))
    return from_template(_joint_template(topic, JOINT_NAMES), rows)


def arm_joints(topic: Topic, rate: int, count: int) -> Iterator[bytes]:
    names = [f'arm_{n}_joint' for n in range(count)]
    smooth = _waves(topic, rate, count, 0)
    velocity = np.gradient(smooth, 1 / rate, axis=0)
    rows = np.stack([smooth, velocity, 20 * np.sin(smooth)], axis=1)
    noise = _random(topic, rate).normal(0, [[1e-4], [1e-2], [0.1]], rows.shape)
    return from_template(_joint_template(topic, names), rows + noise)


def wrench(topic: Topic, rate: int) -> Iterator[bytes]:
    template = serialise(topic, 'tool0', wrench={'force': _VECTOR, 'torque': _VECTOR})
    return from_template(template, _waves(topic, rate, 6, 0.01) * np.repeat([20, 2], 3))


def imu(topic: Topic, rate: int) -> Iterator[bytes]:
    fields = {'orientation': _QUATERNION, 'angular_velocity': _VECTOR}
    fields['linear_acceleration'] = _VECTOR
    covariances = {f'{name}_covariance': 1e-4 * np.eye(3).ravel() for name in fields}
    waves = _waves(topic, rate, 9, 0.01)
    rows = np.hstack([_quaternions(waves[:, :3]), waves[:, 3:6], waves[:, 6:] + (0, 0, 9.81)])
    return from_template(serialise(topic, 'imu_link', **fields, **covariances), rows)


def pose(topic: Topic, rate: int) -> Iterator[bytes]:
    template = serialise(topic, 'map', pose=_POSE)
    return from_template(template, _poses(_waves(topic, rate, 6, 1e-3)))


def temperature(topic: Topic, rate: int) -> Iterator[bytes]:
    template = serialise(topic, 'housing', temperature=BLANK, variance=0.01)
    return from_template(template, 45 + 10 * _waves(topic, rate, 1, 0.01))


def odometry(topic: Topic, rate: int) -> Iterator[bytes]:
    covariance = {'covariance': 1e-3 * np.eye(6).ravel()}
    pose = {'pose': _POSE, **covariance}
    twist = {'twist': _TWIST, **covariance}
    template = serialise(topic, 'odom', child_frame_id='base_link', pose=pose, twist=twist)
    waves = _waves(topic, rate, 12, 1e-3)
    return from_template(template, np.hstack([_poses(waves), waves[:, 6:]]))


def velocity_command(topic: Topic, rate: int) -> Iterator[bytes]:
    template = serialise(topic, linear={'x': BLANK}, angular={'z': BLANK})
    return from_template(template, _waves(topic, rate, 2, 1e-3))


def transforms(topic: Topic, rate: int, chain: Sequence[str]) -> Iterator[bytes]:
    """Each frame of `chain` is the parent of the next."""
    transform = {'translation': _VECTOR, 'rotation': _QUATERNION}
    links = [
        {'header': {'frame_id': parent}, 'child_frame_id': child, 'transform': transform}
        for parent, child in itertools.pairwise(chain)
    ]
    waves = _waves(topic, rate, 6 * len(links), 1e-4).reshape(-1, len(links), 6)
    return from_template(serialise(topic, transforms=links), _poses(waves))


def scan(topic: Topic, rate: int) -> Iterator[bytes]:
    random = _random(topic, rate)
    bearings = np.radians(np.linspace(-135, 135, 1081))
    for phase in _phases(rate):
        yield serialise(
            topic,
            'laser',
            angle_min=bearings[0],
            angle_max=bearings[-1],
            angle_increment=bearings[1] - bearings[0],
            time_increment=1 / rate / 1440,
            scan_time=1 / rate,
            range_min=0.1,
            range_max=30,
            ranges=random.normal(_ranges(bearings, phase), 0.01),
            intensities=random.integers(4000, size=len(bearings)),
        )


def _lidar_points(topic: Topic, rate: int, rings: int, width: int) -> Iterator[np.ndarray]:
    random = _random(topic, rate)
    bearings = np.linspace(0, 2 * np.pi, width, endpoint=False)
    slopes = np.tan(np.radians(np.linspace(-15, 15, rings)))[:, None]
    rays = np.stack(np.broadcast_arrays(np.cos(bearings), np.sin(bearings), slopes), axis=-1)
    for phase in _phases(rate):
        yield random.normal(rays * _ranges(bearings, phase)[:, None], 0.01)


def cloud(topic: Topic, rate: int, rings: int = 16, width: int = 1024) -> Iterator[bytes]:
    random = _random(topic, rate)
    fields = [
        {'name': name, 'offset': 4 * n, 'datatype': 7, 'count': 1}
        for n, name in enumerate(('x', 'y', 'z', 'intensity'))
    ]
    shape = {'height': rings, 'width': width, 'point_step': 16, 'row_step': 16 * width}
    for xyz in _lidar_points(topic, rate, rings, width):
        points = np.dstack([xyz, random.integers(100, size=(rings, width))])
        data = points.astype('<f4').ravel().view(np.uint8)
        yield serialise(topic, 'lidar', fields=fields, data=data, is_dense=True, **shape)


def marker(topic: Topic, rate: int) -> Iterator[bytes]:
    rings = 20
    width = 1000
    template = serialise(
        topic,
        'map',
        type=8,  # POINTS
        pose={'orientation': {'w': 1}},
        scale=dict.fromkeys('xyz', 0.02),
        color=dict.fromkeys('rgba', 1),
        points=[_VECTOR] * (rings * width),
    )
    return from_template(template, _lidar_points(topic, rate, rings, width))


def diagnostics(topic: Topic, rate: int) -> Iterator[bytes]:
    for temperatures in 45 + 10 * _waves(topic, rate, 8, 0.01):
        statuses = [
            {
                'name': f'drive {n}: temperature',
                'message': 'OK',
                'hardware_id': f'drive_{n}',
                'values': [{'key': 'celsius', 'value': f'{celsius:g}'}],
            }
            for n, celsius in enumerate(temperatures)
        ]
        yield serialise(topic, status=statuses)


def path(topic: Topic, rate: int, count: int) -> Iterator[bytes]:
    poses = [{'header': {'frame_id': 'map'}, 'pose': _POSE}] * count
    along = _phases(rate)[:, None] + np.linspace(0, 5, count)
    curve = np.sin(along[..., None] + np.arange(6)) * (5, 3, 0.05, 0.02, 0.02, 1)
    rows = _poses(_random(topic, rate).normal(curve, 1e-3))
    return from_template(serialise(topic, 'map', poses=poses), rows)


def images(
    topic: Topic, rate: int, width: int, height: int, mirrored: bool = False
) -> Iterator[bytes]:
    """A cycle of only eight, since each image is compressed by itself."""
    for pixels in photographs(width, height, 3):
        yield serialise(topic, **array_to_image(pixels[:, ::-1] if mirrored else pixels, 'rgb8'))


def _room_depths(width: int, height: int, focal_px: float, phase: float) -> np.ndarray:
    """Return the metres to the room's walls, floor and ceiling, and to five balls in view."""
    right = (np.arange(width) - width / 2) / focal_px
    down = (np.arange(height)[:, None] + 0.5 - height / 2) / focal_px
    walls = _ranges(-np.arctan(right), phase) / np.hypot(1, right)
    depths = np.minimum(walls, np.where(down > 0, 0.8, -1.8) / down)
    ray_squared = right**2 + down**2 + 1
    for ball in range(5):
        x = np.sin(phase + 2 * ball)
        y = 0.5 - 0.2 * ball
        z = 1.2 + 0.4 * ball
        along = (right * x + down * y + z) / ray_squared
        inside = along**2 - (x**2 + y**2 + z**2 - 0.25**2) / ray_squared
        depths = np.where(inside > 0, np.minimum(depths, along - np.sqrt(abs(inside))), depths)
    return depths


def stereo_depths(width: int, height: int, count: int = 8) -> Iterator[np.ndarray]:
    """Yield uint16 millimetres, as a stereo camera with a 5 cm baseline and an 80° view gives.

    Disparity has noise of 0.08 pixels, most of it shared by the pixels of a matching window, and
    comes in 32nds of a pixel. So noise and steps both grow with the square of the range. Zeros
    are where only one eye sees, and in patches where matching fails.
    """
    random = np.random.default_rng(0)
    focal_px = 0.6 * width
    metres_by_disparity = 0.05 * focal_px

    def blobs(size_px: int) -> np.ndarray:
        coarse = random.standard_normal((height // size_px, width // size_px), np.float32)
        smooth = np.asarray(Image.fromarray(coarse).resize((width, height), Image.BICUBIC))
        return smooth / smooth.std()

    for phase in np.linspace(0, 2 * np.pi, count, endpoint=False):
        disparity = metres_by_disparity / _room_depths(width, height, focal_px, phase)
        in_other_eye = np.arange(width) - disparity
        leftmost_so_far = np.minimum.accumulate(in_other_eye[:, ::-1], axis=1)[:, ::-1]
        is_hole = (in_other_eye < 0) | (in_other_eye > leftmost_so_far) | (blobs(10) > 1.75)
        noisy = disparity + 0.078 * blobs(5) + 0.018 * blobs(1)
        millimetres = 1000 * metres_by_disparity / (np.rint(32 * noisy) / 32)
        yield np.where(is_hole, 0, np.rint(millimetres)).astype(np.uint16)


def depth_images(topic: Topic, rate: int, width: int, height: int) -> Iterator[bytes]:
    for millimetres in stereo_depths(width, height):
        yield serialise(topic, **array_to_image(millimetres, '16UC1'))
