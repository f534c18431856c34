"""Bags as scripts and other libraries write them."""

import re
import struct
import tarfile

import numpy as np
import pandas as pd
import pytest
from support.bags import (
    CUSTOM,
    JOINT_STATE,
    SECOND,
    START,
    Messages,
    Stores,
    read_directly,
    without_definitions,
)

from skelarm_recording import open_recording
from skelarm_recording.messages.grid_updates import GRID_UPDATE
from skelarm_recording.messages.schema import SEPARATOR, parse_schema

ROS2 = Messages()
ROS1 = Messages(Stores.ROS1_NOETIC)
URDF = '<robot name="r"><link name="base"/></robot>'
pytestmark = pytest.mark.filterwarnings('ignore::skelarm_recording.RecordingWarning')


def assert_whole(path, count):
    assert len(read_directly(path)) == count
    with open_recording(path) as bag:
        positions = [message.values['position'][0] for message in bag.messages()]
        assert positions == list(range(count))
        assert bag.metadata.complete
        assert not bag.warnings


def write_mcap(path, *topics):
    """Write one message for each (topic, type, definition, bytes)."""
    from mcap.writer import Writer

    with path.open('wb') as file:
        writer = Writer(file)
        writer.start('ros2')
        for topic, kind, text, data in topics:
            schema = writer.register_schema(kind, 'ros2msg', text.encode())
            writer.add_message(writer.register_channel(topic, 'cdr', schema), START, data, START)
        writer.finish()
    return path


def with_bytes_at(data, at, spare):
    """Put bytes into a ROS 1 bag, and move the offsets of all that follows them."""

    def moved(found):
        (offset,) = struct.unpack('<Q', found[2])
        return found[1] + struct.pack('<Q', offset + len(spare) * (offset >= at))

    return re.sub(rb'(?s)(index_pos=|chunk_pos=)(.{8})', moved, data[:at] + spare + data[at:])


def offsets(data, name):
    return [struct.unpack('<Q', own)[0] for own in re.findall(rb'(?s)%s=(.{8})' % name, data)]


@pytest.mark.parametrize('compression', ['', 'BZ2', 'LZ4'])
@pytest.mark.parametrize('size', [0, 1, 2**32 - 1])
def test_a_ros1_chunk_that_states_a_wrong_size_is_read(tmp_path, compression, size):
    path = ROS1.write(tmp_path / 'x.bag', ROS1.ramp(40), compression=compression)
    field = b'\t\0\0\0size='
    stated = re.compile(re.escape(field) + b'.{4}', re.DOTALL)
    data, count = stated.subn(lambda _: field + struct.pack('<I', size), path.read_bytes())
    assert count > 1
    path.write_bytes(data)
    assert_whole(path, 40)


@pytest.mark.parametrize('spare', [bytes(49), b'\xff' * 49, b'\x01'])
@pytest.mark.parametrize('before', [b'index_pos', b'chunk_pos'])
def test_spare_bytes_between_the_records_of_a_ros1_bag_are_no_damage(tmp_path, before, spare):
    path = ROS1.write(tmp_path / 'x.bag', ROS1.ramp(40))
    data = path.read_bytes()
    path.write_bytes(with_bytes_at(data, offsets(data, before)[-1], spare))
    assert_whole(path, 40)


def test_a_ros1_chunk_that_is_overwritten_is_damage_and_costs_no_other(tmp_path):
    path = ROS1.write(tmp_path / 'x.bag', ROS1.ramp(80))
    data = bytearray(path.read_bytes())
    _, start, end, *_ = offsets(data, b'chunk_pos')
    for filling in (b'\0', b'\xff'):
        data[start:end] = filling * (end - start)
        path.write_bytes(data)
        with open_recording(path) as bag:
            positions = [message.values['position'][0] for message in bag.messages()]
            assert not bag.metadata.complete
        assert len(positions) < 80
        assert positions[0] == 0
        assert positions[-1] == 79


@pytest.mark.parametrize('kind', ['mcap', 'sqlite3', 'ros1'])
def test_without_qos_the_robots_description_counts_as_latched(tmp_path, run_cli, kind):
    ros = ROS1 if kind == 'ros1' else ROS2
    messages = [
        ('/robot_description', START, ros.text(URDF)),
        ('/arm/tf_static', START, ros.text('a namespace')),
        ('/chatter', START, ros.text('hello')),
        *ros.ramp(30, SECOND // 10),
    ]
    if kind != 'ros1':
        messages.insert(0, ('/tf_static', START, ros.transform(START, 'laser')))
    path = ros.write(tmp_path / ('x.bag' if kind == 'ros1' else 'x'), messages, kind)
    with open_recording(path) as bag:
        assert bag.metadata.urdf == URDF
    assert run_cli('convert', path, tmp_path / 'end.mcap', '--start', 2).code == 0
    kept = {topic for topic, _, _ in read_directly(tmp_path / 'end.mcap')}
    assert kept == {topic for topic, _, _ in messages} - {'/chatter'}


def test_in_ros2_a_bare_header_is_the_packages_own(tmp_path):
    custom = {'acme_msgs/msg/Header': 'uint8 id\n', 'acme_msgs/msg/Ping': 'acme_msgs/Header top\n'}
    ros = Messages(custom=custom)
    data = ros.serialised(ros.make('acme_msgs/Ping', ros.make('acme_msgs/Header', 9)))
    text = f'Header top\n{SEPARATOR}\nMSG: acme_msgs/Header\nuint8 id\n'
    write_mcap(tmp_path / 'x.mcap', ('/ping', 'acme_msgs/msg/Ping', text, data))
    with open_recording(tmp_path / 'x.mcap') as bag:
        assert bag.table('/ping')['top.id'].tolist() == [9]


def test_a_bare_header_is_the_standard_one_if_the_package_has_none():
    text = f'Header header\n{SEPARATOR}\nMSG: std_msgs/Header\ntime stamp\nstring frame_id\n'
    assert parse_schema('acme_msgs/msg/Ping', text).stamped


def test_in_ros1_a_bare_header_is_the_standard_one(tmp_path):
    custom = {
        'acme_msgs/msg/Header': 'uint8 id\n',
        'acme_msgs/msg/Ping': 'std_msgs/Header header\nacme_msgs/Header own\n',
    }
    ros = Messages(Stores.ROS1_NOETIC, custom)
    ping = ros.make('acme_msgs/Ping', ros.header(START), ros.make('acme_msgs/Header', 9))
    path = ros.write(tmp_path / 'x.bag', [('/ping', START, ping)])
    qualified = b'std_msgs/Header header'
    assert qualified in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(qualified, b'Header header'.ljust(len(qualified))))
    with open_recording(path) as bag:
        (message,) = bag.messages()
        assert message.values['header']['frame_id'] == 'base'
        assert message.values['own'] == {'id': 9}


def test_a_costmaps_updates_are_decoded_from_a_bag_with_no_definitions(tmp_path):
    text = 'std_msgs/Header header\nint32 x\nint32 y\nuint32 width\nuint32 height\nint8[] data\n'
    ros = Messages(custom={GRID_UPDATE: text})
    fields = ros.header(START), 1, 2, 1, 1, np.array([100], np.int8)
    update = ros.make('map_msgs/OccupancyGridUpdate', *fields)
    path = without_definitions(ros.write(tmp_path / 'x', [('/u', START, update)], 'sqlite3'))
    with open_recording(path) as bag:
        assert bag.table('/u')[['x', 'y']].to_numpy().tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ('ros', 'options', 'is_noted'),
    [
        (ROS2, {'storage': 'sqlite3'}, True),
        (ROS2, {'storage': 'mcap'}, True),
        (ROS1, {}, True),
        (ROS1, {'compression': 'BZ2'}, False),
    ],
)
def test_check_notes_a_bag_that_has_no_checksums(tmp_path, run_cli, ros, options, is_noted):
    path = ros.write(tmp_path / ('x.bag' if ros.ros1 else 'x'), ros.ramp(5), **options)
    checked = run_cli('check', path)
    assert checked.code == 0
    assert ('no checksums' in checked.out) == is_noted
    assert run_cli('convert', path, tmp_path / 'ours.mcap').code == 0
    assert 'no checksums' not in run_cli('check', tmp_path / 'ours.mcap').out


def test_check_names_the_fields_of_a_cloud_that_are_not_read(tmp_path, run_cli):
    places = {'x': 0, 'y': 4, 'z': 8, 'ring': 12}
    fields = [ROS2.make('sensor_msgs/PointField', name, at, 7, 1) for name, at in places.items()]
    data = np.array([1, 2, 3], '<f4').view(np.uint8)
    values = ROS2.header(START), 1, 1, fields, False, 12, 12, data, True
    cloud = ROS2.make('sensor_msgs/PointCloud2', *values)
    path = ROS2.write(tmp_path / 'x', [('/points', START, cloud)])
    assert run_cli('convert', path, tmp_path / 'x.lac').code == 0
    for source in (path, tmp_path / 'x.lac'):
        assert re.search(r'note: /points: .* ring ', run_cli('check', source).out)
        with open_recording(source) as run:
            assert run.clouds['/points'][0].tolist() == [(1, 2, 3)]


@pytest.mark.parametrize(('positions', 'count'), [([1, 2], 5), ([1, 2, 3, 4], 5), ([], None)])
def test_joint_values_that_do_not_match_the_names_are_a_problem(
    tmp_path, run_cli, positions, count
):
    faulty = [(name, t, ROS2.joints(t, positions, 'abc')) for name, t, _ in ROS2.ramp(5)]
    later = ROS2.ramp(5, start_ns=START + SECOND // 20)
    sound = [(name, t, ROS2.joints(t, [1, 2, 3], 'abc')) for name, t, _ in later]
    path = ROS2.write(tmp_path / 'x', faulty + sound)
    assert run_cli('convert', path, tmp_path / 'x.lac').code == 0
    with open_recording(tmp_path / 'x.lac') as run:
        assert run.metadata.health['topics']['/joint_states'].get('miscounted') == count
        assert len(run.metadata.health['problems']) == bool(count)
    for source in (path, tmp_path / 'x.lac'):
        assert ('/joint_states: 5 messages' in run_cli('check', source).out) == bool(count)


def test_text_is_no_formula_in_an_archives_csv_and_comes_back_exact(tmp_path, run_cli):
    texts = ['=1+1', "'=1", '-5', '@x', 'plain']
    messages = [('/say', START + i, ROS2.text(text)) for i, text in enumerate(texts)]
    messages += [('/same', START + i, ROS2.text('=A1')) for i in range(2)]
    assert run_cli('convert', ROS2.write(tmp_path / 'x', messages), tmp_path / 'x.lac').code == 0
    with tarfile.open(tmp_path / 'x.lac') as archive:
        say, same = (pd.read_csv(archive.extractfile(f'custom/{n}.csv')) for n in ('say', 'same'))
    assert say['data'].tolist() == ["'=1+1", "''=1", "'-5", "'@x", 'plain']
    assert same['data'].tolist() == ["'=A1"] * 2
    with open_recording(tmp_path / 'x.lac') as run:
        assert run.table('/say')['data'].tolist() == texts


def test_a_definition_without_its_nested_types_is_completed(tmp_path):
    grip = ROS2.grip(3)
    joints = ROS2.joints(START, [1, 2])
    joint_text = ROS2.store.generate_msgdef(JOINT_STATE, ros_version=2)[0].partition(SEPARATOR)[0]
    path = write_mcap(
        tmp_path / 'x.mcap',
        ('/grip', grip.__msgtype__, CUSTOM[grip.__msgtype__], ROS2.serialised(grip)),
        (
            '/left',
            grip.left.__msgtype__,
            CUSTOM[grip.left.__msgtype__],
            ROS2.serialised(grip.left),
        ),
        ('/joint_states', JOINT_STATE, joint_text, ROS2.serialised(joints)),
    )
    with open_recording(path) as bag:
        assert bag.table('/grip')['left.force'].tolist() == [1.5]
        assert bag.channel('q').tolist() == [[1, 2]]


def test_a_folder_s_listed_file_may_have_any_ending(tmp_path):
    bag = ROS2.write(tmp_path / 'bag', ROS2.ramp(5), 'sqlite3')
    (data,) = bag.glob('*.db3')
    data.rename(bag / 'x.sqlite')
    listing = bag / 'metadata.yaml'
    listing.write_text(listing.read_text().replace(data.name, 'x.sqlite'))
    with open_recording(bag) as run:
        assert len(run.channel('q')) == 5
        assert run.warnings == []
