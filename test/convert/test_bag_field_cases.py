"""Bags as they come from robots and simulators: their clocks, their oddities, and their health."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.bags import SECOND, START, Messages, read_directly
from support.harness import Harness, health

from skelarm_recording import RecordingWarning, open_recording

ROS2 = Messages()
pytestmark = pytest.mark.filterwarnings('ignore::skelarm_recording.RecordingWarning')


@pytest.fixture
def convert(run_cli, tmp_path):
    def run(*words, to='x.lac'):
        sources = [w for w in words if hasattr(w, 'exists')]
        flags = [w for w in words if not hasattr(w, 'exists')]
        said = run_cli('convert', *sources, tmp_path / to, '--force', *flags)
        assert said.code == 0, said.err
        run.said = said.err
        return open_recording(tmp_path / to)

    return run


def by_time(messages):
    return sorted(messages, key=lambda message: message[1])


def simulated(first_stamp, speed=0.25, count=200, received=START):
    """Joints at 1 rad/s of simulated time, and unstamped numbers, bagged on wall time."""
    messages = []
    for step in range(count):
        time = received + round(step * SECOND / 100 / speed)
        messages.append(
            ('/joint_states', time, ROS2.joints(first_stamp + step * 10**7, [step / 100, 0]))
        )
        messages += [('/grip', time + 1, ROS2.grip(step))] * (step % 10 == 0)
    return messages


@pytest.mark.slow
@pytest.mark.parametrize('speed', [0.25, 3])
@pytest.mark.parametrize('first_stamp', [0, 50 * SECOND, START])
def test_a_simulator_bagged_on_wall_time_has_its_stamps_as_the_axis(
    tmp_path, convert, first_stamp, speed
):
    bag = ROS2.write(tmp_path / 'bag', simulated(first_stamp, speed))
    with pytest.warns(RecordingWarning, match='stamps of /joint_states are on another clock'):
        in_place = open_recording(bag)
    for run in (in_place, convert(bag)):
        assert_allclose(run.channel('q')[:, 0], run.times, atol=1e-6)
        assert_allclose(run.table('/grip')['time'], np.arange(20) / 10, atol=1e-6)
        assert abs(run.log.span_ns()[0] - first_stamp) < 1000
        assert not run.warnings
        assert '--clock received' in run.metadata.notes[0]
    assert_allclose(
        convert(bag, '--start', 1, '--end', 1.5).channel('q')[[0, -1], 0], [1, 1.5], atol=0.011
    )
    received = convert(bag, '--clock', 'received')
    assert_allclose(received.channel('q')[:, 0], speed * received.times, atol=1e-6)
    assert received.metadata.start_ns == START
    assert not received.metadata.notes
    assert convert(bag, to='x.mcap')
    assert read_directly(tmp_path / 'x.mcap') == read_directly(bag)


def test_a_reset_of_the_stamps_alone_makes_a_part(tmp_path, convert):
    messages = simulated(9 * SECOND) + simulated(SECOND, count=50, received=START + 10 * SECOND)
    bag = ROS2.write(tmp_path / 'bag', messages)
    assert len(convert(bag)) == 200
    assert len(open_recording(tmp_path / 'x-part2.lac')) == 50
    whole = open_recording(bag)
    assert len(whole) == 250
    assert (np.diff(whole.times) > 0).all()
    assert whole.times[-1] < 2.6


def test_one_device_with_a_clock_of_its_own_moves_no_other(tmp_path, convert):
    pictures = [
        ('/eye', t, ROS2.image(t, np.zeros((2, 2, 3), np.uint8))) for _, t, _ in ROS2.ramp(200)
    ]
    bag = ROS2.write(tmp_path / 'bag', by_time(simulated(SECOND, speed=1) + pictures))
    assert convert(bag).metadata.start_ns == START
    assert convert(bag, '--clock', 'stamps').metadata.start_ns == SECOND


@pytest.mark.slow
@pytest.mark.parametrize('stall', [(70, 130), (0, 60), (140, 200), (50, 1500)])
def test_messages_that_were_logged_in_a_burst_are_in_their_own_frames(
    tmp_path, convert, monkeypatch, stall
):
    monkeypatch.setattr('skelarm_recording.writing.importing._DRAIN_BYTES', 2000)
    count = max(200, stall[1] + 50 * (stall[1] > 200))
    messages = [
        (name, START + stall[1] * 10**7 + n if stall[0] <= n < stall[1] else time + 2000, joints)
        for n, (name, time, joints) in enumerate(ROS2.ramp(count))
    ]
    others = [('/grip', START + n * 10**7, ROS2.grip(n)) for n in range(stall[0] > 0 and count)]
    run = convert(ROS2.write(tmp_path / 'bag', by_time(messages + others)), '--rate', 100)
    assert run.channel('q')[:count, 0].tolist() == list(range(count))
    assert not run.metadata.health['problems']
    assert not run.metadata.notes


def test_spare_bytes_and_latin_1_are_read(tmp_path, convert):
    messages = [
        (name, time, ROS2.serialised(joints).replace(b'base', b'b\xe4se') + bytes(n % 13))
        for n, (name, time, joints) in enumerate(ROS2.ramp(40))
    ]
    bag = ROS2.write(tmp_path / 'bag', messages)
    for run in (open_recording(bag), convert(bag), convert(bag, '--rate', 100, to='x.mcap')):
        assert [message.data for message in run.messages()] == [data for _, _, data in messages]
        assert set(run.table('/joint_states')['header.frame_id']) == {'b\ufffdse'}
        assert run.channel('q')[:, 0].tolist() == list(range(40))
        assert not run.warnings


@pytest.mark.parametrize(
    ('names', 'columns'),
    [(['', '', ''], ['j1', 'j2', 'j3']), (['a', 'a', ' '], ['a', 'a_2', 'j3'])],
)
def test_joints_with_blank_or_repeated_names_get_columns_and_a_problem(
    tmp_path, convert, run_cli, names, columns
):
    messages = [(n, t, ROS2.joints(t, [1, 2, 3], names)) for n, t, _ in ROS2.ramp(5)]
    run = convert(bag := ROS2.write(tmp_path / 'bag', messages))
    assert run.channel_meta['q']['columns'] == columns
    assert run.channel('q')[0].tolist() == [
        1,
        2,
        3,
    ]
    assert 'blank or repeated' in run.metadata.health['problems'][0]
    assert all('blank or repeated' in run_cli('check', path).out for path in (bag, run.path))


def test_a_renamed_file_with_all_the_messages_is_whole(tmp_path, run_cli):
    bag = ROS2.write(tmp_path / 'bag', ROS2.ramp(5), 'sqlite3')
    next(bag.glob('*.db3')).rename(bag / 'mine.db3')
    checked = run_cli('check', bag)
    assert checked.code == 0
    assert 'other names than metadata.yaml' in checked.out
    assert open_recording(bag).metadata.complete


@pytest.fixture
def gappy(tmp_path):
    """Ten seconds of joints. The IMU speaks for the first two, and from the sixth on."""
    harness = Harness(tmp_path / 'live', formats=('sklog', 'lac', 'mcap')).at(100)
    harness.send('/robot_description', {'data': '<robot name="r"><link name="a"/></robot>'})
    harness.send('/tf_static')
    for step in range(200):
        harness.move(100 + step / 20, 100 + (step + 1) / 20, rate=20)
        if not 40 < step < 120:
            harness.send('/imu')
    harness.recorder.stop()()
    return harness.folder


@pytest.mark.parametrize('source', ['run.lac', 'run.sklog.npz', 'run.mcap'])
def test_health_describes_the_window_on_its_own_axis(gappy, convert, run_cli, source):
    silent = convert(gappy / source, '--start', 3, '--end', 5, to='x.sklog.npz')
    assert health(silent, '/joint_states')['received'] == 41
    assert run_cli('check', silent.path, '--require', '/imu').code == 1
    assert run_cli('check', silent.path, '--max-gap', 0.06).code == 0
    across = convert(gappy / source, '--start', 1)
    assert_allclose(health(across, '/imu')['gaps'], [[1, 5]], atol=1e-5)
    assert across.metadata.health['problems'] == ['/imu went silent from 1.00 s to 5.00 s']
    last = convert(gappy / source, '--start', -2)
    assert last.times[-1] == pytest.approx(2, abs=0.051)
    assert not last.metadata.health['problems']
    assert last.channel('q')[-1, 0] == pytest.approx(109.95)


@pytest.mark.parametrize('source', ['run.lac', 'run.mcap'])
def test_choosing_topics_keeps_the_robots_description_unless_it_is_excluded(
    gappy, convert, source
):
    chosen = convert(gappy / source, '--topics', '/joint_states')
    assert set(chosen.topics) == {'/joint_states', '/robot_description', '/tf_static'}
    assert not chosen.metadata.health['problems']
    rest = convert(gappy / source, '--exclude', '/joint*', '/tf_static')
    assert (
        set(rest.topics) == set(rest.metadata.health['topics']) == {'/imu', '/robot_description'}
    )
    assert 'q' not in rest.channel_names
    assert 'imu.orientation.x' in rest.channel_names


@pytest.fixture
def hand(tmp_path):
    grips = [('/grip', START + n * SECOND // 10 + 1, ROS2.grip(n)) for n in range(10)]
    return ROS2.write(tmp_path / 'hand', grips, 'sqlite3')


@pytest.fixture
def arm(tmp_path, convert):
    return convert(ROS2.write(tmp_path / 'arm', ROS2.ramp(100)), to='arm.lac').path


def test_recordings_merge_by_time(arm, hand, tmp_path, convert):
    convert(arm, hand, '--merge', to='both.mcap')
    expected = by_time(read_directly(tmp_path / 'arm') + read_directly(hand))
    assert read_directly(tmp_path / 'both.mcap') == expected
    assert not convert.said


def test_a_merge_is_resampled_and_trimmed_as_one_recording(arm, hand, convert, run_cli):
    run = convert(hand, arm, '--merge', '--rate', 10, '--start', -0.5)
    assert run.channel('q')[1:3, 0].tolist() == [59, 69]
    assert run.log.count('/grip') == 5
    assert json.loads(run_cli('info', '--json', run.path).out)['complete']


def test_a_topic_of_two_types_is_not_merged(hand, tmp_path, run_cli):
    other = ROS2.write(tmp_path / 'other', [('/grip', START, ROS2.text('x'))])
    refused = run_cli('convert', hand, other, tmp_path / 'no.lac', '--merge')
    assert refused.code == 1
    assert '/grip is a acme_msgs/msg/Grip in' in refused.err
    assert not (tmp_path / 'no.lac').exists()


def test_a_csv_with_no_time_column_takes_the_rate(tmp_path, convert):
    (tmp_path / 'x.csv').write_text('joint_0,joint_1\n1,2\n3,4\n5,6\n')
    run = convert(tmp_path / 'x.csv', '--rate', 50)
    assert run.times.tolist() == [0, 0.02, 0.04]
    assert run.channel('q')[:, 0].tolist() == [1, 3, 5]
