import collections

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support.bags import SECOND, START, Messages, Stores, plain, read_directly, without_definitions

from skelarm_recording import RecordingWarning, open_recording
from skelarm_recording.formats.bag.reading.reader import Bag
from skelarm_recording.reading.opening import open_bag_messages

ROS2 = Messages()
WHOLE_BAGS = [
    'public/bags/lbr_med7',
    'public/bags/images',
    'public/bags/array_msgs',
    'public/bags/cdr_test',
    'reference/bags/clean',
]


def unsigned(messages):
    """rosbags reads a `byte` as signed; ROS 2 defines it as an octet."""
    for _, _, values in messages:
        for part in [values, *values.get('basic_types_values', ())]:
            for name in [name for name in part if name.startswith('byte_')]:
                part[name] = (np.array(part[name]) % 256).tolist()
    return messages


def held(recording):
    return [(m.topic, m.receive_ns, plain(m.values)) for m in recording.messages()]


def by_topic(messages):
    grouped = collections.defaultdict(list)
    for topic, time, values in messages:
        # A description that was latched before the first frame is dated to that frame.
        grouped[topic].append((time * (topic != '/robot_description'), values))
    return grouped


@pytest.mark.slow
@pytest.mark.parametrize('name', WHOLE_BAGS)
def test_every_sample_bag_goes_to_an_archive_and_back_unchanged(shared, tmp_path, run_cli, name):
    expected = by_topic(unsigned(read_directly(shared / name)))
    assert run_cli('convert', shared / name, tmp_path / 'x.lac')[::2] == (0, '')
    with open_recording(tmp_path / 'x.lac') as archive:
        assert by_topic(held(archive)) == expected
    assert run_cli('convert', tmp_path / 'x.lac', tmp_path / 'back', '--to', 'bag')[::2] == (0, '')
    assert by_topic(unsigned(read_directly(tmp_path / 'back'))) == expected


def test_the_killed_bag_gives_315_messages_and_says_that_it_is_unfinished(shared):
    with pytest.warns(RecordingWarning, match='unfinished'):
        recording = open_recording(shared / 'reference/bags/killed')
    with recording:
        assert len(held(recording)) == 315
        assert recording.metadata.complete is False
        assert recording.channel_meta['q']['columns'] == ['shoulder', 'elbow', 'wrist', 'finger']
        assert recording.camera('/camera/image_raw')[3][2, 1].tolist() == [8, 20, 15]


def test_an_opened_bag_leaves_no_files_behind(tmp_path, monkeypatch):
    bag = ROS2.write(tmp_path / 'bag', ROS2.ramp(20), 'sqlite3', 'FILE')
    (tmp_path / 'temp').mkdir()
    monkeypatch.setattr('tempfile.tempdir', str(tmp_path / 'temp'))
    with open_recording(bag) as recording:
        assert recording.format == 'bag'
        assert recording.path == bag
        assert recording.channel('q')[:, 0].tolist() == list(range(20))
    assert list((tmp_path / 'temp').iterdir()) == []


def test_the_messages_of_a_bag_are_there_without_importing_it(shared):
    bag = shared / 'reference/bags/clean'
    with open_bag_messages(bag) as recording:
        assert by_topic(held(recording)) == by_topic(read_directly(bag))
        (description,) = recording.log.read(['/robot_description'], recording.metadata.start_ns)
        assert 'tiny' in description.values['data']


def test_a_custom_type_is_read_by_name_and_exported(tmp_path, run_cli):
    grips = [('/grip', START + number * SECOND // 10, ROS2.grip(number)) for number in range(5)]
    bag = ROS2.write(tmp_path / 'bag', grips)
    assert run_cli('convert', bag, tmp_path / 'frames.csv', '--rate', 10).code == 0
    assert pd.read_csv(tmp_path / 'frames.csv')['grip.left.force'].tolist() == [0, 0.5, 1, 1.5, 2]
    assert run_cli('convert', bag, tmp_path / 'grip.csv', '--table', 'grip').code == 0
    table = pd.read_csv(tmp_path / 'grip.csv')
    assert table['serial'].tolist() == [2**60 + number for number in range(5)]
    assert set(table['state']) == {"'=1+1"}


def test_a_topic_with_no_definition_is_kept_as_bytes_and_named(tmp_path, run_cli):
    bag = ROS2.write(tmp_path / 'bag', [*ROS2.ramp(9), ('/grip', START, ROS2.grip(1))], 'sqlite3')
    without_definitions(bag)
    code, _, err = run_cli('convert', bag, tmp_path / 'x.lac')
    assert code == 0
    assert all(word in err for word in ('/grip', 'acme_msgs/msg/Grip', '--msg-path'))
    (kept,) = open_recording(tmp_path / 'x.lac').messages('/grip')
    assert kept.data == next(Bag(bag).read(['/grip']))[2]
    for path in (bag, tmp_path / 'x.lac'):
        checked = run_cli('check', path, '--require', '/grip')
        assert checked.code == 0
        assert '/grip is kept, but not decoded' in checked.out
    # Copying needs no definition.
    assert run_cli('convert', bag, tmp_path / 'x.mcap')[::2] == (0, '')
    copy = Bag(tmp_path / 'x.mcap')
    source = Bag(bag)
    assert list(copy.read(['/grip'])) == list(source.read(['/grip'])) != []


@pytest.fixture
def exported(tmp_path, run_cli):
    """The bag ``in`` as ``convert`` writes it, under a name that YAML must quote."""
    messages = [('/note', START, ROS2.text('hello')), *ROS2.ramp(30)]
    source = ROS2.write(tmp_path / 'in', messages, 'sqlite3', latched=['/note'])
    assert run_cli('convert', source, tmp_path / 'out: 1', '--to', 'bag').code == 0
    return tmp_path / 'out: 1'


def load_yaml(source):
    from ruamel.yaml import YAML

    return YAML(typ='safe').load(source)


def test_an_exported_bag_has_the_messages_of_its_source(exported, tmp_path):
    assert read_directly(exported) == read_directly(tmp_path / 'in')


def test_an_exported_bag_has_metadata_that_humble_reads(exported):
    stated = load_yaml(exported / 'metadata.yaml')['rosbag2_bagfile_information']
    assert stated['version'] == 8
    assert stated['message_count'] == 31
    assert stated['duration']['nanoseconds'] == 29 * SECOND // 100


def test_an_exported_bag_says_which_topics_are_latched(exported):
    from rosbags.rosbag2 import Reader

    with Reader(exported) as reader:
        offered = {c.topic: c.ext.offered_qos_profiles[0].durability for c in reader.connections}
    assert offered['/note'].name == 'TRANSIENT_LOCAL'
    assert offered['/joint_states'].name == 'VOLATILE'


def test_the_file_of_an_exported_bag_reads_in_mcap_with_its_metadata(exported):
    from mcap.reader import make_reader

    stated = load_yaml(exported / 'metadata.yaml')['rosbag2_bagfile_information']
    times = [START, *(time for _, time, _ in ROS2.ramp(30))]
    with (exported / stated['relative_file_paths'][0]).open('rb') as file:
        reader = make_reader(file, validate_crcs=True)
        assert [message.log_time for _, _, message in reader.iter_messages()] == times
        (record,) = (each for each in reader.iter_metadata() if each.name == 'rosbag2')
        assert load_yaml(record.metadata['serialized_metadata']) == stated


def test_our_cdr_is_what_rclpy_reads(tmp_path, run_cli):
    serialization = pytest.importorskip('rclpy.serialization')
    from sensor_msgs.msg import JointState

    (tmp_path / 'x.csv').write_text('time,hip_position\n1.0,0.5\n1.5,0.75\n')
    assert run_cli('convert', tmp_path / 'x.csv', tmp_path / 'x.mcap').code == 0
    _, (_, time, data) = Bag(tmp_path / 'x.mcap').read(['/joint_states'])
    message = serialization.deserialize_message(data, JointState)
    assert message.name == ['hip']
    assert list(message.position) == [0.75]
    assert time == 3 * SECOND // 2
    assert message.header.stamp.nanosec == SECOND // 2


def test_a_ros1_bag_converts(tmp_path, run_cli):
    ros1 = Messages(Stores.ROS1_NOETIC)
    ros1.write(tmp_path / 'x.bag', ros1.ramp(40), compression='BZ2')
    assert run_cli('convert', tmp_path / 'x.bag', tmp_path / 'x.sklog.npz').code == 0
    assert_array_equal(
        open_recording(tmp_path / 'x.sklog.npz').channel('dq')[:, 0], range(0, 80, 2)
    )


@pytest.mark.parametrize('ending', ['.sklog.npz', '.lac', '.sklog.toml', '.mcap'])
def test_a_bag_is_trimmed_resampled_and_selected(tmp_path, run_cli, ending):
    notes = [('/note', START - (9 - n) * SECOND, ROS2.text(f'note {n}')) for n in range(2)]
    messages = [*notes, *ROS2.ramp(100), ('/grip', START + SECOND // 2, ROS2.grip(1))]
    bag = ROS2.write(tmp_path / 'bag', messages, latched=['/note'])
    flags = '--start', 0.2, '--end', 0.6, '--rate', 10, '--topics', 'joint_*,/note'
    assert run_cli('convert', bag, tmp_path / f'x{ending}', *flags).code == 0
    with open_recording(tmp_path / f'x{ending}') as recording:
        step = 1 if ending == '.mcap' else 10  # A bag has every message, and no frames.
        assert recording.channel('q')[:, 0].tolist() == list(range(20, 61, step))
        assert recording.metadata.start_ns == START + SECOND // 5
        assert [m.values['data'] for m in recording.messages('/note')] == ['note 1']
        assert '/grip' not in recording.topics


@pytest.mark.parametrize('source', ['bag', 'whole.lac'])
def test_a_rate_sets_the_frames_and_keeps_every_joint_message(tmp_path, run_cli, source):
    sent = ROS2.ramp(200, SECOND // 500)
    assert run_cli('convert', ROS2.write(tmp_path / 'bag', sent), tmp_path / 'whole.lac').code == 0
    assert run_cli('convert', tmp_path / source, tmp_path / 'x.lac', '--rate', 50).code == 0
    with open_recording(tmp_path / 'x.lac') as run:
        assert run.channel('q')[:, 0].tolist() == [*range(0, 200, 10), 199]
        assert [m.data for m in run.messages()] == [ROS2.serialised(m) for _, _, m in sent]


def test_a_misspelt_topic_and_an_empty_window_are_refused(tmp_path, run_cli):
    bag = ROS2.write(tmp_path / 'bag', ROS2.ramp(10))
    code, _, err = run_cli('convert', bag, tmp_path / 'x.lac', '--topics', '/joint_state')
    assert code == 1
    assert '/joint_state;' in err
    assert '/joint_states' in err
    code, _, err = run_cli('convert', bag, tmp_path / 'x.mcap', '--start', 5)
    assert code == 1
    assert 'lasts 0.09 s' in err
    assert [path.name for path in tmp_path.iterdir()] == ['bag']


def test_other_topics_can_be_the_joints(tmp_path, run_cli):
    bag = ROS2.write(tmp_path / 'bag', [('/arm/state', t, m) for _, t, m in ROS2.ramp(5)])
    assert run_cli('convert', bag, tmp_path / 'x.npz', '--joint-topics', '/arm/*').code == 0
    assert open_recording(tmp_path / 'x.npz').channel('q')[:, 0].tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize('ending', ['.lac', '.csv'])
@pytest.mark.parametrize('second_start_ns', [SECOND, START])
def test_a_clock_that_jumps_gives_parts(tmp_path, run_cli, ending, second_start_ns):
    messages = ROS2.ramp(30, start_ns=50 * SECOND) + ROS2.ramp(20, start_ns=second_start_ns)
    bag = ROS2.write(tmp_path / 'bag', messages, 'sqlite3')
    code, _, err = run_cli('convert', bag, tmp_path / f'x{ending}')
    assert code == 0
    assert '2 parts' in err
    for name, count in (('x', 30), ('x-part2', 20)):
        with open_recording(tmp_path / f'{name}{ending}') as part:
            assert part.channel('q')[:, 0].tolist() == list(range(count))
    with open_recording(bag) as whole:
        assert whole.channel('q')[:, 0].tolist() == [*range(30), *range(20)]


@pytest.mark.parametrize('first', ['bag', 'whole.lac'])
def test_trimming_keeps_the_static_transforms_of_every_publisher(tmp_path, run_cli, first):
    static = [
        ('/tf_static', START + n, ROS2.transform(START, name)) for n, name in enumerate('uv')
    ]
    moving = [('/tf', time, ROS2.transform(time, 'tool')) for _, time, _ in ROS2.ramp(100)]
    messages = sorted([*static, *moving, *ROS2.ramp(100)], key=lambda message: message[1])
    ROS2.write(tmp_path / 'bag', messages, latched=['/tf_static'])
    assert run_cli('convert', tmp_path / 'bag', tmp_path / 'whole.lac').code == 0
    assert run_cli('convert', tmp_path / first, tmp_path / 'x.mcap', '--start', 0.5).code == 0
    found = by_topic(read_directly(tmp_path / 'x.mcap'))
    assert found['/tf_static'] == [(START + SECOND // 2, plain(m)) for _, _, m in static]
    assert found['/tf'] == [(time, plain(message)) for _, time, message in moving[50:]]


def test_a_point_cloud_survives_the_archive(tmp_path, run_cli):
    points = np.arange(12, dtype=np.float32)
    fields = [ROS2.make('sensor_msgs/PointField', n, 4 * i, 7, 1) for i, n in enumerate('xyz')]
    layout = 1, 4, fields, False, 12, 48, points.view(np.uint8), True
    cloud = ROS2.make('sensor_msgs/PointCloud2', ROS2.header(START), *layout)
    bag = ROS2.write(tmp_path / 'bag', [('/points', START, cloud), *ROS2.ramp(5)])
    assert run_cli('convert', bag, tmp_path / 'x.lac').code == 0
    assert run_cli('convert', tmp_path / 'x.lac', tmp_path / 'x.mcap', '--end', 0.02).code == 0
    assert by_topic(read_directly(tmp_path / 'x.mcap'))['/points'] == [(START, plain(cloud))]
    assert 'point clouds of /points' in run_cli('convert', bag, tmp_path / 'x.csv').err
