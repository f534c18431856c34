"""Messages that the scene draws, for `support.played.recording_of`."""

import numpy as np

from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.values import default_values, make_header
from support import transforms
from support.played import MS, START

TOPICS = {
    **transforms.TOPICS,
    '/plan': standard_topic('/plan', 'nav_msgs/Path'),
    '/points': standard_topic('/points', 'sensor_msgs/PointCloud2'),
    '/map': standard_topic('/map', 'nav_msgs/OccupancyGrid', latched=True),
    '/map_updates': standard_topic('/map_updates', 'map_msgs/OccupancyGridUpdate'),
    '/robot_description': standard_topic('/robot_description', 'std_msgs/String', latched=True),
}


def _message(topic, ms, frame, **fields):
    values = {**default_values(TOPICS[topic].schema), **fields}
    return topic, START + ms * MS, {**values, 'header': make_header(START + ms * MS, frame)}


def _pose(x, y, z=0.0):
    position = {'x': float(x), 'y': float(y), 'z': float(z)}
    return {'position': position, 'orientation': {'x': 0.0, 'y': 0.0, 'z': 0.0, 'w': 1.0}}


def scan(ms, ranges, frame='laser'):
    """Ranges all the way round, from straight ahead."""
    fields = {'angle_increment': 2 * np.pi / len(ranges), 'range_max': 100.0}
    return _message('/scan', ms, frame, ranges=np.array(ranges, np.float32), **fields)


def cloud(ms, points, frame='laser'):
    data = np.array(points, '<f4').view(np.uint8).ravel()
    fields = [{'name': n, 'offset': 4 * i, 'datatype': 7, 'count': 1} for i, n in enumerate('xyz')]
    shape = {'height': 1, 'width': len(points), 'point_step': 12, 'row_step': len(data)}
    return _message('/points', ms, frame, fields=fields, data=data, **shape)


def path(ms, points, frame='map'):
    poses = [{'header': make_header(0, frame), 'pose': _pose(*point)} for point in points]
    return _message('/plan', ms, frame, poses=poses)


def grid(ms, cells, resolution=1.0, corner=(0, 0)):
    cells = np.array(cells, np.int8)
    info = default_values(TOPICS['/map'].schema)['info']
    info.update(height=len(cells), width=cells.shape[1], resolution=resolution)
    info['origin'] = _pose(*corner)
    return _message('/map', ms, 'map', info=info, data=cells.ravel())


def grid_update(ms, x, y, cells):
    cells = np.array(cells, np.int8)
    place = {'x': x, 'y': y, 'height': len(cells), 'width': cells.shape[1]}
    return _message('/map_updates', ms, 'map', data=cells.ravel(), **place)
