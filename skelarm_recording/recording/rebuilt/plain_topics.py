"""Topics for channels and cameras that did not come from ROS."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.images.pixels import array_to_image, pixel_layout
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import IMAGE, Topic
from skelarm_recording.messages.values import Values, make_header
from skelarm_recording.recording.frames import ArrayFrames
from skelarm_recording.recording.rebuilt.grid import (
    FilledFrames,
    Grid,
    RebuiltTopic,
    Row,
    filled_topic,
)
from skelarm_recording.recording.rebuilt.recorded_topics import joint_channels
from skelarm_recording.recording.streams import Camera

_POSE = ('x', 'y', 'z', 'roll', 'pitch', 'yaw')
_IMU = {
    'angular_velocity': ('gyro_x', 'gyro_y', 'gyro_z'),
    'linear_acceleration': ('accel_x', 'accel_y', 'accel_z'),
}
_RESERVED = {'/clock', '/rosout', '/parameter_events', '/tf', '/tf_static'}


def plain_topics(
    grid: Grid, cameras: Mapping[str, Camera], taken: set[str]
) -> Iterator[RebuiltTopic]:
    """Yield topics for what no recorded topic accounts for, under names that are not `taken`."""
    taken = taken | _RESERVED

    def topic(wanted_name: str, type_name: str, latched: bool = False) -> Topic:
        name = base = _topic_name(wanted_name)
        number = 1
        while name in taken:
            number += 1
            name = f'{base}_{number}'
        taken.add(name)
        return standard_topic(name, type_name, latched=latched)

    if grid.metadata.urdf and '/robot_description' not in taken:
        description = topic('robot_description', 'std_msgs/String', latched=True)
        yield grid.at_start(description, [{'data': grid.metadata.urdf}])
    for name, camera in cameras.items():
        yield from _camera_topics(grid, name, camera, topic)
    if grid.metadata.topics:
        return
    shapes = {name: shape for name, shape in grid.shapes.items() if math.prod(shape)}
    used = [*joint_channels(grid).values(), 'q_age', 'mission_time']
    if all(shapes.get(name) == () for name in _POSE):
        used += _POSE
        pose = topic('pose', 'geometry_msgs/PoseStamped')
        yield RebuiltTopic(pose, grid, _POSE, FilledFrames(_POSE, np.all), _pose)
    imu: list[str] = []
    for names in _IMU.values():
        if all(shapes.get(name) == () for name in names):
            imu += names
    if imu:
        used += imu
        yield filled_topic(topic('imu', 'sensor_msgs/Imu'), grid, imu, _imu)
    for name, shape in shapes.items():
        if name not in used:
            kind = 'std_msgs/Float64MultiArray' if shape else 'std_msgs/Float64'
            yield filled_topic(topic(name, kind), grid, [name], _numbers)


def _topic_name(text: str) -> str:
    """Make a legal ROS name, in which dots and slashes part the namespaces."""
    words = [re.sub(r'[\W_]+', '_', word, flags=re.ASCII) for word in re.split('[./]', text[:200])]
    legal = [f'n{word}' if word[0] in '_0123456789' else word for word in words if word]
    return '/' + ('/'.join(legal) or 'channel')


def _camera_topics(
    grid: Grid, name: str, camera: Camera, topic: Callable[[str, str], Topic]
) -> Iterator[RebuiltTopic]:
    frame_id = _topic_name(name)[1:]
    encoding = functools.cache(camera.encoding)

    def image(row: Row, stamp_ns: int, _: int) -> Values:
        pixels = camera[int(row['image'])]
        layout = pixels.dtype, pixels.shape[2] if pixels.ndim == 3 else 1
        fields = array_to_image(pixels, encoding() if pixel_layout(encoding()) == layout else '')
        return {'header': make_header(stamp_ns, frame_id), **fields}

    def labels(row: Row, stamp_ns: int, _: int) -> Values:
        index = int(row['labels'])
        pixels = camera.semantic(index)
        if pixels is None:
            raise FormatError(f'image {index} of {name} has no semantic image')
        return {'header': make_header(stamp_ns, frame_id), **array_to_image(pixels)}

    # The camera is a grid of its own, whose channels hold the index of each image.
    indexes = {'image': np.arange(len(camera))}
    if camera.has_semantic:
        indexes['labels'] = np.where(_has_labels(camera), indexes['image'], np.nan)
    camera_grid = Grid(ArrayFrames(camera.times, indexes, numbers=camera.frames), grid.metadata)
    wanted_name = name if name in grid.metadata.topics else f'{name}/image_raw'
    yield filled_topic(topic(wanted_name, IMAGE), camera_grid, ['image'], image)
    if camera.has_semantic:
        yield filled_topic(topic(f'{name}/semantic', IMAGE), camera_grid, ['labels'], labels)


def _has_labels(camera: Camera) -> list[bool]:
    table = camera.table
    if table is None or 'semantic' not in table.columns or len(table) != len(camera):
        return [True] * len(camera)
    column = table.columns.index('semantic')
    return [isinstance(row[column], str) and row[column] != '' for row in table.rows()]


def _vector(numbers: Sequence[float] | np.ndarray) -> Values:
    return dict(zip('xyzw', map(float, numbers), strict=False))


def _pose(row: Row, stamp_ns: int, _: int) -> Values:
    halves = np.array([row[name] for name in _POSE[3:]]) / 2
    cr, cp, cy = np.cos(halves)
    sr, sp, sy = np.sin(halves)
    quaternion = (
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
        cr * cp * cy + sr * sp * sy,
    )
    position = _vector([float(row[name]) for name in _POSE[:3]])
    return {
        'header': make_header(stamp_ns, 'map'),
        'pose': {'position': position, 'orientation': _vector(quaternion)},
    }


def _imu(row: Row, stamp_ns: int, _: int) -> Values:
    # A covariance that starts with -1 is how an Imu says that it has no such measurement.
    absent = np.array([-1.0] + [0.0] * 8)
    values = {
        'header': make_header(stamp_ns, 'imu'),
        'orientation': _vector([0, 0, 0, 1]),
        'orientation_covariance': absent,
    }
    for field, names in _IMU.items():
        numbers = np.array([row.get(name, np.nan) for name in names])
        missing = np.isnan(numbers).all()
        values[field] = _vector(np.zeros(3) if missing else numbers)
        values[f'{field}_covariance'] = absent if missing else np.zeros(9)
    return values


def _numbers(row: Row, *_: int) -> Values:
    (numbers,) = row.values()
    if not numbers.ndim:
        return {'data': float(numbers)}
    dim = [
        {'label': '', 'size': size, 'stride': math.prod(numbers.shape[axis:])}
        for axis, size in enumerate(numbers.shape)
    ]
    return {'layout': {'dim': dim, 'data_offset': 0}, 'data': numbers.reshape(-1)}
