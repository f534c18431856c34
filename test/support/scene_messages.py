"""Messages that the scene draws, for `support.played.recording_of`."""

import numpy as np
import pytest

pytest.importorskip('rosbags')

from rosbags.typesys import Stores, get_typestore

from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import default_values, make_header
from support import transforms
from support.played import MS, START

_STORE = get_typestore(Stores.ROS2_HUMBLE)


def _ros_topic(name, type):
    return Topic(name, type, _STORE.generate_msgdef(type, ros_version=2)[0])


TOPICS = {
    '/marker': _ros_topic('/marker', 'visualization_msgs/msg/Marker'),
    '/markers': _ros_topic('/markers', 'visualization_msgs/msg/MarkerArray'),
    '/amcl_pose': _ros_topic('/amcl_pose', 'geometry_msgs/msg/PoseWithCovarianceStamped'),
    '/particles': _ros_topic('/particles', 'geometry_msgs/msg/PoseArray'),
    '/footprint': _ros_topic('/footprint', 'geometry_msgs/msg/PolygonStamped'),
    '/sonar': _ros_topic('/sonar', 'sensor_msgs/msg/Range'),
    '/fix': _ros_topic('/fix', 'sensor_msgs/msg/NavSatFix'),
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


def _point(x, y, z=0.0):
    return {'x': float(x), 'y': float(y), 'z': float(z)}


def _pose(x, y, z=0.0, yaw=0.0):
    orientation = dict(zip('xyzw', map(float, transforms.yaw(yaw)), strict=True))
    return {'position': _point(x, y, z), 'orientation': orientation}


def scan(ms, ranges, frame='laser'):
    """Ranges all the way round, from straight ahead."""
    fields = {'angle_increment': 2 * np.pi / len(ranges), 'range_max': 100.0}
    return _message('/scan', ms, frame, ranges=np.array(ranges, np.float32), **fields)


def cloud(ms, points, frame='laser', names='xyz'):
    data = np.array(points, '<f4').view(np.uint8).ravel()
    fields = [{'name': n, 'offset': 4 * i, 'datatype': 7, 'count': 1} for i, n in enumerate(names)]
    shape = {
        'height': 1,
        'width': len(points),
        'point_step': 4 * len(names),
        'row_step': len(data),
    }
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


def marker(ms, id, type=1, at=(0, 0), size=(1, 1, 1), seconds=0, frame='map', **fields):
    """A cyan cube, unless `fields` say otherwise."""
    fields = {'color': {'r': 0.0, 'g': 1.0, 'b': 1.0, 'a': 1.0}, **fields}
    fields['points'] = [_point(*point) for point in fields.get('points', ())]
    fields.update(pose=_pose(*at), scale=_point(*size), lifetime={'sec': seconds, 'nanosec': 0})
    return _message('/marker', ms, frame, id=id, type=type, **fields)


def marker_array(*markers):
    return '/markers', markers[0][1], {'markers': [values for _, _, values in markers]}


def estimate(ms, pose, covariance):
    values = {'pose': _pose(*pose), 'covariance': np.ravel(covariance).astype(float)}
    return _message('/amcl_pose', ms, 'map', pose=values)


def particles(ms, poses):
    return _message('/particles', ms, 'map', poses=[_pose(*pose) for pose in poses])


def footprint(ms, corners, frame='base'):
    return _message('/footprint', ms, frame, polygon={'points': [_point(*at) for at in corners]})


def sonar(ms, distance, frame='base'):
    limits = {'min_range': 0.1, 'max_range': 4.0, 'field_of_view': 0.5}
    return _message('/sonar', ms, frame, range=distance, **limits)


def fix(ms, latitude, longitude, status=0):
    place = {'latitude': latitude, 'longitude': longitude}
    return _message('/fix', ms, 'base', status={'status': status, 'service': 1}, **place)
