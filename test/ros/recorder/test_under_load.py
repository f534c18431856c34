"""The recorder node through stalls, bursts, kills and lost files, over real DDS."""

import shutil
import signal
import time

import numpy as np
import pytest
from support.harness import health, image, noise

from benchmarks.traffic import topics_of, traffic
from skelarm_recording import open_recording

pytest.importorskip('rclpy')

pytestmark = pytest.mark.filterwarnings('ignore::skelarm_recording.RecordingWarning')


def ready(speaker, *publishers):
    speaker.matched(*publishers)
    speaker.until_status(ready=True)


def test_a_suspended_recorder_keeps_one_part_and_true_times(speaker, record, tmp_path):
    publisher = speaker.advertise('/joint_states')
    recorder = record('/joint_states')
    ready(speaker, publisher)
    speaker.move(publisher, range(30), pause=0.02)
    recorder.send_signal(signal.SIGSTOP)
    speaker.move(publisher, range(30, 280), pause=0.02)
    recorder.send_signal(signal.SIGCONT)
    speaker.move(publisher, range(280, 330), pause=0.02)
    speaker.acknowledged(publisher)
    assert recorder.stop() == 0
    assert {path.name for path in tmp_path.glob('run*')} == {'run.lac', 'run.sklog.npz'}
    run = open_recording(tmp_path / 'run.lac')
    table = run.table('/joint_states')
    assert np.concatenate(table['position']).tolist() == list(range(330))
    assert np.median(np.abs(table['receive_ns'] - table['time_ns'])) < 0.05e9
    frames_ns = run.metadata.start_ns + np.round(run.times * 1e9).astype(np.int64)
    due = np.searchsorted(table['time_ns'], frames_ns, 'right') - 1
    assert (run.channel('q')[:, 0] == due).mean() > 0.95


def test_after_a_suspension_on_simulated_time_each_part_holds_its_own_messages(
    speaker, record, tmp_path
):
    clock = speaker.advertise('/clock', 'rosgraph_msgs/msg/Clock')
    odometry = speaker.advertise('/odom')
    recorder = record('/odom', '--split-duration', 2, '--ros-args', '-p', 'use_sim_time:=true')
    speaker.matched(clock, odometry)
    for step in range(600):
        if step in (100, 500):
            recorder.send_signal(signal.SIGSTOP if step == 100 else signal.SIGCONT)
        now_ns = (5000 + step) * 20_000_000
        speaker.send(
            clock, {'clock': dict(zip(('sec', 'nanosec'), divmod(now_ns, 10**9), strict=True))}
        )
        time.sleep(0.003)
        if step >= 50:
            speaker.send(odometry, {}, now_ns)
        time.sleep(0.007)
    speaker.acknowledged(odometry)
    assert recorder.stop() == 0
    parts = [open_recording(path) for path in sorted(tmp_path.glob('run*.lac'))]
    counts = [part.log.count('/odom') for part in parts]
    assert sum(counts) == 550, counts
    assert len(parts) == 6, counts
    assert max(counts) <= 110, counts


def test_bursts_from_two_reliable_publishers_are_stored_whole(speaker, record, tmp_path):
    kinds = {'/count': 'std_msgs/msg/Int64', '/cam/image_raw': 'sensor_msgs/msg/Image'}
    counters, cameras = (
        [speaker.advertise(topic, kind, depth=10_000) for _ in range(2)]
        for topic, kind in kinds.items()
    )
    recorder = record(*kinds)
    ready(speaker, *counters, *cameras)
    for number in range(400):
        speaker.send(cameras[number % 2], image(noise(number, (8, 8))))
    for number in range(20_000):
        counters[number % 2].publish(b'\0\1\0\0' + number.to_bytes(8, 'little'))
    speaker.acknowledged(*counters, *cameras)
    assert recorder.stop() == 0
    run = open_recording(tmp_path / 'run.lac')
    assert sorted(run.table('/count')['data']) == list(range(20_000))
    assert len(run.camera('/cam/image_raw')) == 400
    assert not any(health(run, topic)['lost'] for topic in kinds)


@pytest.mark.parametrize('workload', ['heavy', 'markers'])
def test_a_heavy_topic_costs_no_joints_in_a_kill(workload, speaker, record, tmp_path, run_cli):
    topics = topics_of(workload)
    publishers = {name: speaker.advertise(name, topic.type) for name, topic in topics.items()}
    recorder = record(*topics)
    sent = []
    ready(speaker, *publishers.values())
    for topic, time_ns, data in traffic(workload, 3, time.time_ns()):
        time.sleep(max(time_ns - time.time_ns(), 0) / 1e9)
        publishers[topic].publish(data)
        sent += [data] * (topic == '/joint_states')
    time.sleep(1)
    recorder.stop(signal.SIGKILL)
    assert run_cli('recover', tmp_path / 'run').code == 0
    assert [m.data for m in open_recording(tmp_path / 'run.lac').messages('/joint_states')] == sent


def test_deleting_the_unfinished_files_ends_the_node_with_an_error(speaker, record, tmp_path):
    publisher = speaker.advertise('/joint_states')
    recorder = record('/joint_states')
    ready(speaker, publisher)
    speaker.move(publisher, range(100))
    for path in (tmp_path / 'run.unfinished').iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    speaker.until(lambda: speaker.move(publisher, [0]) or recorder.poll() is not None)
    assert recorder.returncode == 1
    assert 'deleted' in recorder.output
    assert 'Traceback' not in recorder.output


def test_what_two_nodes_latched_on_one_topic_is_played_from_an_offset(
    speaker, record, spawn, tmp_path
):
    publisher = speaker.advertise('/joint_states')
    for text in ('left', 'right'):
        speaker.send(speaker.advertise('/note', latched=True), {'data': text})
    recorder = record('/joint_states', '/note')
    ready(speaker, publisher)
    speaker.move(publisher, range(100), pause=0.01)
    assert recorder.stop() == 0
    got = speaker.listen('/played/note', 'std_msgs/msg/String', latched=True)
    words = ('--start-offset', 0.5, '--ros-args', '-r', '/note:=/played/note')
    player = spawn(
        'skelarm_recording',
        'play',
        tmp_path / 'run.lac',
        '--wait-for-subscribers',
        '/note',
        *words,
    )
    assert speaker.until_exit(player) == 0
    speaker.until(lambda: len(got) == 2)
    assert {message.data for message in got} == {'left', 'right'}
