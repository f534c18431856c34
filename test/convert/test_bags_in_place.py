"""A bag that is read where it lies gives what its import gives, and reads little."""

import random

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.bags import SECOND, START, Messages, Stores
from support.harness import same

from benchmarks.robot_bags import write_robot_bag
from skelarm_recording import RecordingWarning, open_recording
from skelarm_recording.formats.bag.storage.mcap_file import McapFile

ROS2 = Messages()


def assert_same_table(found, expected):
    assert found.dtypes.to_dict() == expected.dtypes.to_dict()
    assert same(found.to_dict('list'), expected.to_dict('list'))


def assert_same_run(bag, archive):
    assert bag.extent() == pytest.approx(archive.extent())
    assert bag.metadata.start_ns == archive.metadata.start_ns
    assert_array_equal(bag.times, archive.times)
    assert bag.tables.keys() == archive.tables.keys()
    for name in archive.tables:
        assert_same_table(bag.table(name), archive.table(name))
    for name in archive.channel_names[::7]:
        assert_array_equal(bag.channel(name), archive.channel(name))
    pd.testing.assert_frame_equal(bag.to_dataframe(), archive.to_dataframe())
    for name, camera in archive.cameras.items():
        for key in ('frames', 'times'):
            assert_array_equal(getattr(bag.camera(name), key), getattr(camera, key))
        assert_array_equal(list(bag.camera(name)), list(camera))
    found, expected = (
        [(m.topic, m.frame, m.time_ns, m.receive_ns, m.data) for m in run.messages()]
        for run in (bag, archive)
    )
    assert found == expected


@pytest.fixture
def imported(run_cli, tmp_path):
    def convert(bag, *flags, name='x.lac'):
        said = run_cli('convert', bag, tmp_path / name, '--force', *flags)
        assert said.code == 0, said.err
        return open_recording(tmp_path / name)

    return convert


@pytest.mark.slow
@pytest.mark.parametrize('storage', ['mcap', 'zstd', 'sqlite3'])
def test_a_whole_robot_reads_as_its_import_does(tmp_path, imported, storage):
    path = write_robot_bag(tmp_path / 'bag', 1.5, storage, clouds=True)
    with open_recording(path) as bag:
        assert_same_run(bag, archive := imported(path))
        assert_array_equal(bag.cloud('/points')[3], archive.cloud('/points')[3])
        assert bag.outline().shapes == archive.grid.shapes


@pytest.mark.slow
@pytest.mark.filterwarnings('ignore::skelarm_recording.RecordingWarning')
@pytest.mark.parametrize(
    'name', ['lbr_med7', 'images', 'array_msgs', 'cdr_test', '../../reference/bags/clean']
)
def test_a_public_bag_reads_as_its_import_does(shared, imported, name):
    with open_recording(shared / 'public/bags' / name) as bag:
        assert_same_run(bag, imported(bag.path))


@pytest.mark.slow
@pytest.mark.parametrize('seed', range(12))
def test_late_and_lagging_topics_read_as_their_import_does(tmp_path, imported, seed):
    dice, messages = random.Random(seed), [('/robot_description', START - SECOND, ROS2.text('r'))]
    makers = {
        '/joint_states': lambda t: ROS2.joints(t, [dice.random(), 1]),
        '/hand/joint_states': lambda t: ROS2.joints(t, [dice.random()], ['c']),
        '/eye': lambda t: ROS2.image(t, np.full((2, 2, 3), t % 251, np.uint8)),
        '/grip': lambda t: ROS2.grip(t % 100),
    }
    for name in dice.sample(sorted(makers), dice.randint(1, 4)):
        first, lag, period = (dice.choice(ms) for ms in ([0, 0, 40, 700], [0, 3, 300], [10, 70]))
        for ms in range(first, first + dice.choice([500, 1500]), period):
            messages.append((name, START + (ms + lag) * 10**6, makers[name](START + ms * 10**6)))
    messages.sort(key=lambda message: message[1])
    path = ROS2.write(tmp_path / 'bag', messages, latched=['/robot_description'])
    with open_recording(path) as bag:
        assert_same_run(bag, imported(path))


def test_a_ros1_bag_reads_as_its_import_does(tmp_path, imported):
    ros1 = Messages(Stores.ROS1_NOETIC)
    path = ros1.write(tmp_path / 'x.bag', ros1.ramp(90), compression='LZ4')
    assert_same_run(open_recording(path), imported(path))


@pytest.fixture(scope='module')
def robot(tmp_path_factory):
    return write_robot_bag(tmp_path_factory.mktemp('robot') / 'bag', 12, chunk_bytes=1 << 17)


@pytest.mark.slow
def test_info_and_a_window_read_few_chunks(robot, tmp_path, run_cli, monkeypatch):
    read = set()
    content = McapFile._content
    monkeypatch.setattr(McapFile, '_content', lambda *args: read.add(args[1]) or content(*args))
    shown = run_cli('info', robot).out
    assert '6000, over 11.998 s' in shown
    assert 'imu.angular_velocity.x' in shown
    for_info = len(read)
    read.clear()
    flags = '--table', '/imu', '--start', 5, '--end', 6
    assert run_cli('convert', robot, tmp_path / 'x.csv', *flags).code == 0
    assert len(pd.read_csv(tmp_path / 'x.csv')) in (400, 401)
    for_window = len(read)
    assert run_cli('check', robot, '--min-rate', '/imu=399').code == 0
    assert max(for_info, for_window) < len(read) / 4


@pytest.mark.slow
@pytest.mark.parametrize('source', ['bag', 'archive', 'parts'])
def test_a_sequence_of_messages_explodes_to_flat_columns(robot, imported, source, project):
    run = open_recording(robot) if source == 'bag' else imported(robot, '--end', 1)
    if source == 'parts':  # Version 1 keeps such sequences as JSON.
        run = open_recording(project / 'test/golden/robot_archive_v1.lac')
    for name, field in [('/tf', 'transforms'), ('/plan', 'poses'), ('/diagnostics', 'status')]:
        if name in run.tables:
            table = run.table(name)
            flat = run.table(name, explode=field)
            expected = pd.json_normalize([item for items in table[field] for item in items])
            assert len(flat) == len(expected) > 0
            assert field not in flat
            for column in expected:
                own = f'{field}.{column}' if column in table else column
                assert same(flat[own].tolist(), expected[column].tolist()), column
            assert_array_equal(flat['arrival'], table['arrival'].repeat(table[field].map(len)))
            assert flat['element'].tolist() == [n for x in table[field] for n in range(len(x))]
    with pytest.raises(KeyError, match='try transforms'):
        run.table('/tf', explode='frame')


def test_time_is_on_the_axis_of_the_frames_and_a_transform_has_its_own(tmp_path):
    ahead = [('/tf', t, ROS2.transform(t + SECOND // 2, 'tool')) for _, t, _ in ROS2.ramp(50)]
    messages = sorted(ROS2.ramp(50) + ahead, key=lambda message: message[1])
    run = open_recording(ROS2.write(tmp_path / 'bag', messages))
    assert_allclose(run.table('/joint_states')['time'], run.times)
    assert_allclose(run.table('/tf')['time'], run.times)
    assert_allclose(run.table('/tf', explode='transforms')['time'], run.times + 0.5)


def test_a_malformed_message_is_named_and_has_no_row(tmp_path, run_cli):
    messages = ROS2.ramp(10)
    messages[4] = (*messages[4][:2], ROS2.serialised(messages[4][2])[:-9])
    path = ROS2.write(tmp_path / 'bag', messages)
    with pytest.warns(RecordingWarning, match='/joint_states is left out.*too short'):
        table = open_recording(path).table('/joint_states')
    assert [row[0] for row in table['position']] == [0, 1, 2, 3, 5, 6, 7, 8, 9]
    checked = run_cli('check', path)
    assert checked.code == 1
    assert '1 bad' in checked.out
    assert '"bad"' not in run_cli('info', '--json', path).out
