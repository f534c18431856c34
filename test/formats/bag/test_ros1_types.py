"""ROS 1 messages whose ROS 2 types have other fields."""

import importlib
import math

import numpy as np
import pytest
from support.bags import START, Messages, Stores, get_typestore, plain

from skelarm_recording import FormatError
from skelarm_recording.formats.bag.reading.definitions import Definitions, type_of
from skelarm_recording.formats.bag.reading.ros1_messages import Ros1Converter
from skelarm_recording.formats.bag.storage.base import Connection
from skelarm_recording.messages.cdr import decode
from skelarm_recording.messages.schema import SEPARATOR
from skelarm_recording.messages.topics import Topic

ROS1 = Messages(
    Stores.ROS1_NOETIC, {'acme_msgs/msg/Ring': 'sensor_msgs/Range[2] Sonars\nbyte mode\n'}
)
JAZZY = get_typestore(Stores.ROS2_JAZZY)
SHARED = sorted(set(ROS1.store.fielddefs) & set(JAZZY.fielddefs) - {'std_msgs/msg/Header'})


def filled(name):
    """Return a ROS 1 message in which nothing is empty or zero."""

    def value(node, seed):
        kind = node[0].name
        detail = node[1]
        if kind == 'NAME':
            return filled(detail)
        if kind == 'BASE':
            return {'string': f'text {seed}', 'bool': True}.get(detail[0], seed)
        items = [value(detail[0], seed + at) for at in range(detail[1] or 2)]
        if not isinstance(items[0], int):
            return items
        base = detail[0][1][0]
        return np.array(items, {'byte': 'int8', 'char': 'uint8'}.get(base, base))

    fields = ROS1.store.fielddefs[name][1]
    return ROS1.store.types[name](*(value(node, 1 + at) for at, (_, node) in enumerate(fields)))


def opened(name, text):
    connection = Connection('/t', name.replace('/msg/', '/'), 'ros1', text, 'ros1msg')
    topic = Topic('/t', type_of(connection), Definitions().of(connection, ''))
    return topic, Ros1Converter(connection, topic)


def converted(message):
    name = message.__msgtype__
    topic, converter = opened(name, ROS1.store.generate_msgdef(name)[0])
    data = converter.from_ros1(bytes(ROS1.store.serialize_ros1(message, name)))
    return topic, data, converter.notes


def assert_carried(old, new):
    if isinstance(old, dict):
        for name in old.keys() - {'seq'}:
            assert_carried(old[name], new[name])
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            assert_carried(*pair)
    else:
        assert old == new


def by_rclpy(data, name):
    serialization = pytest.importorskip('rclpy.serialization')
    package, _, kind = name.split('/')
    pytest.importorskip(package)
    message_class = getattr(importlib.import_module(f'{package}.msg'), kind)
    return serialization.deserialize_message(data, message_class)


@pytest.mark.slow
@pytest.mark.parametrize('name', SHARED)
def test_every_standard_type_becomes_its_ros2_type_with_its_values(name):
    message = filled(name)
    topic, data, notes = converted(message)
    values = plain(JAZZY.deserialize_cdr(data, name))
    assert plain(decode(data, topic.schema)) == values
    assert not notes
    assert_carried(plain(message), values)
    if not name.startswith('tf2_msgs'):
        by_rclpy(data, name)


def test_new_fields_have_defaults_in_nested_types_too():
    topic, data, _ = converted(filled('visualization_msgs/msg/MarkerArray'))
    marker = plain(decode(data, topic.schema))['markers'][1]
    assert marker['mesh_file'] == {'filename': '', 'data': []}
    assert marker['text'] == 'text 13'
    ring = filled('acme_msgs/msg/Ring')
    ring.mode = -3
    topic, data, _ = converted(ring)
    values = decode(data, topic.schema)
    assert [(s['range'], s['variance']) for s in values['sonars']] == [(6, 0)] * 2
    assert values['mode'] == -3


def test_camera_info_keeps_its_matrices():
    info = filled('sensor_msgs/msg/CameraInfo')
    topic, data, _ = converted(info)
    assert list(decode(data, topic.schema)['k']) == list(info.K)


@pytest.mark.parametrize(('old', 'new'), [(1, 10), (2, 20), (4, 30), (8, 40), (16, 50)])
def test_a_log_becomes_that_of_ros2_and_names_what_it_loses(old, new):
    log = filled('rosgraph_msgs/msg/Log')
    log.header = ROS1.header(START + 5)
    log.level = old
    topic, data, (note,) = converted(log)
    assert topic.type == 'rcl_interfaces/msg/Log'
    assert note.startswith('/t: ')
    assert note.endswith('fields: topics, header.frame_id')
    read = by_rclpy(data, topic.type)
    assert read.level == new
    assert read.msg == log.msg
    assert read.line == log.line
    assert read.stamp.nanosec == 5


@pytest.mark.parametrize('kind', ['Time', 'Duration'])
def test_a_time_becomes_the_builtin_type(kind):
    topic, data, notes = converted(filled(f'std_msgs/msg/{kind}'))
    assert topic.type == f'builtin_interfaces/msg/{kind}'
    assert not notes
    assert decode(data, topic.schema) == {'sec': 1, 'nanosec': 2}


def test_an_older_or_altered_type_is_matched_by_name():
    header = f'{SEPARATOR}\nMSG: std_msgs/Header\nuint32 seq\ntime stamp\nstring frame_id\n'
    fields = 'Header header\nfloat32 current\nfloat32 voltage\nfloat64 charge\nint32 cycles\n'
    topic, converter = opened('sensor_msgs/msg/BatteryState', fields + header)
    data = bytes(16) + np.array([2, 12], '<f4').tobytes() + bytes(12)
    values = decode(converter.from_ros1(data), topic.schema)
    assert values['voltage'] == 12
    assert values['current'] == 2
    assert values['charge'] == 0
    assert math.isnan(values['temperature'])
    assert converter.notes[0].endswith('fields: charge, cycles')
    with pytest.raises(FormatError, match='does not fit sensor_msgs/msg/BatteryState'):
        converter.from_ros1(data[:-1])


def test_a_ros2_bag_keeps_the_names_of_its_types():
    assert type_of(Connection('/t', 'rosgraph_msgs/msg/Log')) == 'rosgraph_msgs/msg/Log'
