"""A conversion changes no byte and no receive time, and loses no topic."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.bags import SECOND, START, Messages, read_directly
from support.harness import Harness, joints

from skelarm_recording import open_recording

ROS2 = Messages()
pytestmark = pytest.mark.filterwarnings('ignore::skelarm_recording.RecordingWarning')


def stored(*paths):
    """Return the topic, receive time and bytes of each message, in the order of the files."""
    from mcap.reader import make_reader

    found = []
    for path in paths:
        with path.open('rb') as file:
            records = make_reader(file).iter_messages(log_time_order=False)
            found += [(channel.topic, m.log_time, m.data) for _, channel, m in records]
    return found


def two_runs():
    """A second from 10 s on, and then after a reset a second from 2 s on."""
    runs = []
    for start_ns in (10 * SECOND, 2 * SECOND):
        run = []
        for name, time, message in ROS2.ramp(20, SECOND // 20, start_ns):
            moving = ROS2.transform(time, 'tool')
            moving.transforms[0].transform.translation.x = time / SECOND
            run += [(name, time, message), ('/tf', time, moving)]
        runs.append(run)
    return runs


def as_bytes(messages):
    return [(name, time, ROS2.serialised(message)) for name, time, message in messages]


@pytest.fixture
def reset(tmp_path, run_cli):
    """A folder with that run as ``bag``, and as the archives ``parts/run``."""
    first, second = two_runs()
    ROS2.write(tmp_path / 'bag', first + second, 'sqlite3')
    assert run_cli('convert', tmp_path / 'bag', tmp_path / 'parts/run.lac').code == 0
    return tmp_path


@pytest.mark.parametrize('source', ['bag', 'parts/run'])
def test_parts_that_are_joined_keep_their_bytes_and_their_transforms_find_their_time(
    reset, source
):
    first, second = two_runs()
    with open_recording(reset / source) as whole:
        assert [m.data for m in whole.messages()] == [m[2] for m in as_bytes(first + second)]
        places = whole.transform('base', 'tool')['x']
        assert_allclose(places, [*(10 + np.arange(20) / 20), *(2 + np.arange(20) / 20)])


@pytest.mark.parametrize('source', ['bag', 'parts/run'])
def test_a_bag_gets_a_file_for_each_run_of_the_clock(reset, run_cli, source):
    assert run_cli('convert', reset / source, reset / 'x.mcap').code == 0
    files = stored(reset / 'x.mcap'), stored(reset / 'x-part2.mcap')
    assert list(files) == list(map(as_bytes, two_runs()))
    assert len(open_recording(reset / 'x')) == 40


@pytest.mark.parametrize('source', ['bag', 'parts/run'])
def test_a_window_may_reach_across_a_reset(reset, run_cli, source):
    flags = '--start', 0.5, '--end', 1.18
    assert run_cli('convert', reset / source, reset / 'x.mcap', *flags).code == 0
    first, second = map(as_bytes, two_runs())
    assert stored(reset / 'x.mcap') == first[20:]
    assert stored(reset / 'x-part2.mcap') == second[:10]


@pytest.mark.parametrize(('flags', 'last'), [((), 'x-part2.mcap'), (('--start', 1.2), 'x.mcap')])
def test_what_was_latched_before_a_reset_holds_after_it(tmp_path, run_cli, flags, last):
    first, second = two_runs()
    modes = [('/mode', 10 * SECOND, ROS2.text(text)) for text in ('old', 'new')]
    bag = ROS2.write(tmp_path / 'bag', modes + first + second, 'sqlite3', latched=['/mode'])
    assert run_cli('convert', bag, tmp_path / 'x.mcap', *flags).code == 0
    found = [values for name, _, values in read_directly(tmp_path / last) if name == '/mode']
    assert found == [{'data': 'new'}]


@pytest.mark.slow
@pytest.mark.parametrize('kind', ['mcap', 'bag'])
def test_a_split_run_that_lagged_keeps_its_receive_times_and_order(tmp_path, run_cli, kind):
    harness = Harness(tmp_path, formats=(kind,))
    for step in range(120):
        now = 100 + step / 10
        harness.at(now).send('/joint_states', joints({'a': step}), stamp=now - step / 20)
        harness.send('/note', {'data': str(step)})
        harness.settle()
        if step in (40, 80):
            harness.recorder.split()()
    harness.recorder.stop()()
    files = sorted(tmp_path.rglob('*.mcap'), key=lambda path: (len(path.name), path))
    assert len(files) > 1
    assert run_cli('convert', tmp_path / 'run', tmp_path / 'x.mcap').code == 0
    assert stored(tmp_path / 'x.mcap') == sorted(stored(*files), key=lambda message: message[1])


@pytest.mark.parametrize('through', ['', 'x.lac', 'x.mcap'])
@pytest.mark.parametrize('storage', ['mcap', 'sqlite3'])
def test_a_topic_with_no_messages_is_kept(tmp_path, run_cli, storage, through):
    from rosbags.rosbag2 import Reader, StoragePlugin, Writer

    source = tmp_path / 'bag'
    with Writer(source, version=9, storage_plugin=StoragePlugin[storage.upper()]) as writer:
        writer.add_connection('/estop', 'std_msgs/msg/Bool', typestore=ROS2.store)
        spoken = writer.add_connection('/note', 'std_msgs/msg/String', typestore=ROS2.store)
        writer.write(spoken, START, ROS2.serialised(ROS2.text('hello')))
    if through:
        assert run_cli('convert', source, tmp_path / through).code == 0
        source = tmp_path / through
        assert run_cli('check', source).code == 0
    assert run_cli('convert', source, tmp_path / 'out', '--to', 'bag').code == 0
    with Reader(tmp_path / 'out') as reader:
        found = {c.topic: (c.msgtype, c.msgcount) for c in reader.connections}
    assert found == {'/estop': ('std_msgs/msg/Bool', 0), '/note': ('std_msgs/msg/String', 1)}


@pytest.mark.parametrize('source', ['bag', 'whole.lac'])
@pytest.mark.parametrize(('start', 'end'), [(0, 2), (2, 3)])
def test_a_window_is_of_the_messages_also_after_the_joints_have_stopped(
    tmp_path, run_cli, source, start, end
):
    notes = [('/note', START + n * SECOND // 2, ROS2.text(str(n / 2))) for n in range(9)]
    sent = sorted([*ROS2.ramp(10, SECOND // 10), *notes], key=lambda message: message[1])
    assert run_cli('convert', ROS2.write(tmp_path / 'bag', sent), tmp_path / 'whole.lac').code == 0
    flags = '--start', start, '--end', end
    assert run_cli('convert', tmp_path / source, tmp_path / 'x.lac', *flags).code == 0
    kept = open_recording(tmp_path / 'x.lac').table('/note')['data'].astype(float)
    assert kept.tolist() == np.arange(start, end + 0.1, 0.5).tolist()


@pytest.mark.parametrize('source', ['bag', 'whole.lac'])
def test_a_trim_carries_only_the_latched_messages_that_still_hold(tmp_path, run_cli, source):
    static = [('/tf_static', START + n, ROS2.transform(n, name)) for n, name in enumerate('uvu')]
    sent = sorted([*static, *ROS2.ramp(50)], key=lambda message: message[1])
    ROS2.write(tmp_path / 'bag', sent, latched=['/tf_static'])
    assert run_cli('convert', tmp_path / 'bag', tmp_path / 'whole.lac').code == 0
    assert run_cli('convert', tmp_path / source, tmp_path / 'x.mcap', '--start', 0.3).code == 0
    found = (v for name, _, v in read_directly(tmp_path / 'x.mcap') if name == '/tf_static')
    assert [values['transforms'][0]['header']['stamp']['nanosec'] for values in found] == [1, 2]


def test_a_copy_or_table_of_a_killed_bag_stays_marked(shared, tmp_path, run_cli):
    killed = shared / 'reference/bags/killed'
    assert run_cli('convert', killed, tmp_path / 'x.mcap').code == 0
    assert run_cli('check', tmp_path / 'x.mcap').code == 1
    assert run_cli('convert', killed, tmp_path / 'x.csv', '--table', '/joint_states').code == 0
    assert set(pd.read_csv(tmp_path / 'x.csv')['recording_incomplete']) == {1}
