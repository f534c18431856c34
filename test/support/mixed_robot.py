"""The mobile manipulator that the golden files named ``robot`` hold."""

import numpy as np

from skelarm_recording.messages.cdr import encode
from skelarm_recording.messages.images.pixels import array_to_image
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.values import default_values, make_header

_TYPES = {
    '/tf_static': 'tf2_msgs/TFMessage',
    '/joint_states': 'sensor_msgs/JointState',
    '/imu': 'sensor_msgs/Imu',
    '/odom': 'nav_msgs/Odometry',
    '/tf': 'tf2_msgs/TFMessage',
    '/points': 'sensor_msgs/PointCloud2',
    '/cam/image_raw': 'sensor_msgs/Image',
    '/cam/camera_info': 'sensor_msgs/CameraInfo',
    '/far/compressed': 'sensor_msgs/CompressedImage',
    '/mode': 'std_msgs/String',
}
TOPICS = {name: standard_topic(name, _TYPES[name], latched='static' in name) for name in _TYPES}
SETTINGS = {'rate': 20, 'description': 'golden robot'}
STEPS = 8


def _fields(name, step, header):
    ramp = np.arange(12) / 7 + step
    if name.startswith('/tf'):
        blank = {**default_values(TOPICS[name].schema.fields[0].type), 'header': header}
        return {'transforms': [{**blank, 'child_frame_id': child} for child in ('arm', name)]}
    axes = [{'name': a, 'offset': 4 * n, 'datatype': 7, 'count': 1} for n, a in enumerate('xyz')]
    cloud = {'height': 1, 'width': 4, 'point_step': 12, 'row_step': 48, 'fields': axes}
    return {
        '/joint_states': {'name': ['lift', 'elbow'], 'position': ramp[:2], 'effort': -ramp[:2]},
        '/imu': {'angular_velocity': dict(zip('xyz', ramp.tolist(), strict=False))},
        '/odom': {'child_frame_id': 'base'},
        '/points': {**cloud, 'data': ramp.astype('<f4').view(np.uint8)},
        '/cam/image_raw': array_to_image(ramp.astype(np.uint8).reshape(2, 2, 3), 'bgr8'),
        '/cam/camera_info': {'width': 2, 'height': 2},
        '/far/compressed': {'format': 'h264', 'data': ramp.astype(np.uint8)},
        '/mode': {'data': 'é' * step},
    }[name]


def messages():
    """Yield the topic, receive time and bytes of each message, one of each topic per frame."""
    for step in range(STEPS):
        header = make_header(time_ns := (2000 + step) * 50_000_000, 'map')
        for name, topic in list(TOPICS.items())[step > 0 :]:
            values = default_values(topic.schema) | _fields(name, step, header)
            yield name, time_ns, encode({**values, 'header': header}, topic.schema)
