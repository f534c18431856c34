"""The recorder and the player answer the clients of rosbag2's."""

import importlib
import shutil

import pytest

pytest.importorskip('rclpy')

import rclpy
from builtin_interfaces.msg import Time
from support.custom_msgs import environment_with
from support.harness import import_values
from support.played import MS, START, TOPICS, joints

from skelarm_recording import open_recording
from skelarm_recording.writing.settings import RecorderSettings


@pytest.fixture(scope='module')
def srv():
    """The module ``rosbag2_interfaces.srv``, for children too."""
    if not shutil.which('c++'):
        pytest.skip('building rosbag2_interfaces needs a C++ compiler')
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment_with('rosbag2_interfaces').items():
            patch.setenv(name, value)
            if name == 'PYTHONPATH':
                patch.syspath_prepend(value.rpartition(':')[2])
        yield importlib.import_module('rosbag2_interfaces.srv')


def call(audience, kind, name, **fields):
    client = audience.node.create_client(kind, name)
    audience.until(client.service_is_ready)
    answer = client.call_async(kind.Request(**fields))
    audience.until(answer.done)
    return answer.result()


def test_the_player_seeks_bursts_and_gives_way_to_a_real_one(srv, audience, spawn, tmp_path):
    entries = [joints(ms) for ms in range(0, 100_000, 1000)]
    outputs = {'lac': tmp_path / 'run.lac'}
    import_values(outputs, [TOPICS['/joint_states']], entries, RecorderSettings(rate=0.0))
    got = audience.listen('/moved', 'sensor_msgs/JointState')
    player = spawn(
        *('skelarm_recording', 'play', '-p', '-i', tmp_path / 'run.lac', '--clock', '-r', '2'),
        *('-m', '/joint_states:=/moved', '--wait-for-subscribers', '/joint_states'),
        *('--playback-until-sec', str((START + 90_000 * MS) // 10**9)),
    )
    assert call(audience, srv.IsPaused, '/rosbag2_player/is_paused').paused

    def seek(ms):
        sec, nanosec = divmod(START + ms * MS, 10**9)
        time = Time(sec=sec, nanosec=nanosec)
        return call(audience, srv.Seek, '/rosbag2_player/seek', time=time).success

    def burst(count):
        return call(audience, srv.Burst, '/rosbag2_player/burst', num_messages=count)

    assert burst(3).actually_burst == 3
    assert not seek(95_000)
    assert seek(85_500)
    assert burst(0).actually_burst == 5
    audience.until(lambda: len(got) == 9)
    assert [message.position[0] / 1000 for message in got] == [0, 1, 2, 85, 86, 87, 88, 89, 90]
    rates = [call(audience, srv.SetRate, '/rosbag2_player/set_rate', rate=r) for r in (0.0, 4.0)]
    assert [answer.success for answer in rates] == [False, True]

    real = rclpy.create_node('rosbag2_player', context=audience.context)
    client = audience.node.create_client(srv.Resume, '/rosbag2_player/resume')
    audience.until(lambda: not client.service_is_ready())
    real.destroy_node()
    call(audience, srv.Resume, '/rosbag2_player/resume')
    assert audience.until_exit(player) == 0


def test_a_script_for_rosbag2_records_splits_and_labels_a_bag(srv, speaker, record, tmp_path):
    arm = speaker.advertise('/joint_states')
    excluded = speaker.advertise('/left/joint_states')
    recorder = record(
        *('-a', '-s', 'mcap', '-x', '^/left', '--storage-preset-profile', 'zstd_fast'),
        *('--start-paused', '--node-name', 'recorder', '--custom-data', 'version=1.10'),
        *('--exclude', '/camera/.*'),
    )
    assert call(speaker, srv.IsPaused, '/recorder/is_paused').paused
    call(speaker, srv.Resume, '/recorder/resume')
    assert not call(speaker, srv.IsPaused, '/recorder/is_paused').paused
    speaker.matched(arm)
    speaker.until_status(ready=True)
    for positions in (range(10), range(10, 20)):
        speaker.move(arm, positions)
        speaker.acknowledged(arm)
        call(speaker, srv.SplitBagfile, '/recorder/split_bagfile')
    assert excluded.get_subscription_count() == 0
    assert recorder.stop() == 0
    assert '/camera/.* can match no topic' in recorder.output
    assert '--exclude-regex' in recorder.output
    with open_recording(tmp_path / 'run') as run:
        messages = run.messages('/joint_states')
        assert [message.values['position'][0] for message in messages] == list(range(20))
        assert run.metadata.labels == {'version': '1.10'}
    assert (tmp_path / 'run' / 'run_1.mcap').exists()
