"""The recorder node in a process of its own, over real DDS."""

import contextlib
import os
import resource
import signal
import time
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.harness import health, image, joints, noise

from skelarm_recording import FormatError, MissingFileError, open_recording

pytest.importorskip('rclpy')

pytestmark = pytest.mark.filterwarnings('ignore::skelarm_recording.RecordingWarning')
CLOCK = 'rosgraph_msgs/msg/Clock'


def rows(path, topic):
    """Return how many messages of a topic are on disk now."""
    with contextlib.suppress(MissingFileError, FormatError, KeyError), warnings.catch_warnings():
        warnings.simplefilter('ignore')
        return open_recording(path).log.count(topic)
    return 0


def positions(run):
    return [message.values['position'][0] for message in run.messages('/joint_states')]


def test_joints_pixels_and_a_nested_message_come_back_from_record_and_replay(
    custom_msgs, speaker, record, spawn, tmp_path
):
    kinds = {
        '/joint_states': 'sensor_msgs/msg/JointState',
        '/cam/image_raw': 'sensor_msgs/msg/Image',
        '/report': 'skelarm_test_msgs/msg/Report',
    }
    publishers = {topic: speaker.advertise(topic, kind) for topic, kind in kinds.items()}
    recorder = record(*kinds, '--rate', 0)
    speaker.matched(*publishers.values())
    sent = {topic: [] for topic in kinds}
    for step in range(20):
        reading = {'label': 'a,"b"\n', 'value': step / 7, 'axis': [0.1, 2, 3], 'ticks': [-(2**63)]}
        report = {
            **{
                'count': 2**63 - 1,
                'serial': 2**64 - 1,
                'enabled': True,
                'flags': 200,
                'note': 'NA',
            },
            **{'main': reading, 'readings': [reading] * (step % 3), 'pair': [reading, reading]},
            **{'samples': [np.inf, 1e-300], 'bounded': [-1], 'tags': ['', 'é']},
            'blob': noise(step, 5000 * (step % 2)),
        }
        fields = (
            joints({'a': step / 3, 'b': 1e-9}, [], [1, 2]),
            image(noise(step), 'bgr8'),
            report,
        )
        for topic, values in zip(kinds, fields, strict=True):
            sent[topic].append(speaker.send(publishers[topic], values))
    speaker.until(lambda: all(rows(tmp_path / 'run', topic) == 20 for topic in kinds))
    assert recorder.stop() == 0
    assert f'{tmp_path}/run.lac' in recorder.output
    assert open_recording(tmp_path / 'run.sklog.npz').channel('report.main.value')[-1] >= 18 / 7

    got = {topic: speaker.listen(topic, kind) for topic, kind in kinds.items()}
    waits = ('--wait-for-subscribers', *kinds)
    assert (
        speaker.until_exit(spawn('skelarm_recording', 'play', tmp_path / 'run.lac', *waits)) == 0
    )
    speaker.until(lambda: all(len(messages) == 20 for messages in got.values()))
    assert got == sent


def test_publishers_of_any_qos_are_recorded_once_each_whenever_they_appear(
    speaker, record, tmp_path
):
    reliable = speaker.advertise('/joint_states')
    description = speaker.advertise('/robot_description', latched=True)
    speaker.send(description, {'data': '<robot name="r"><link name="a"/></robot>'})
    speaker.advertise('/note'), speaker.advertise('/clock', CLOCK)
    recorder = record('--rate', 0, '--exclude', '/note')
    speaker.matched(reliable)
    speaker.move(reliable, range(20))
    best_effort = speaker.advertise('/joint_states', reliable=False)
    camera = speaker.advertise('/cam/image_raw', reliable=False)
    speaker.matched(best_effort, camera)
    speaker.until(lambda: reliable.get_subscription_count() == 2)
    for step in range(20, 40):
        speaker.move(reliable, [step])
        speaker.send(best_effort, joints({'grip': 100 + step}))
        speaker.send(camera, image(noise(step)))
    speaker.until(lambda: rows(tmp_path / 'run', '/joint_states') >= 60)
    assert recorder.stop(signal.SIGTERM) == 0
    run = open_recording(tmp_path / 'run.lac')
    assert sorted(positions(run)) == [*range(40), *range(120, 140)]
    assert np.isnan(run.channel('q')[:20, 1]).all()
    assert len(run.camera('/cam/image_raw')) == 20
    assert run.topics['/robot_description'].latched
    assert not run.topics['/cam/image_raw'].reliable
    assert 'robot' in run.metadata.urdf
    assert health(run, '/joint_states')['lost'] == 0
    assert 'leaving out /note' in recorder.output
    assert 'use_sim_time is off' in recorder.output


def test_once_ready_no_topic_of_twenty_lacks_a_sample(speaker, record, tmp_path):
    topics = [f'/t{number}' for number in range(20)]
    recorder = record(*topics)
    speaker.until_status(state='recording')
    publishers = [speaker.advertise(topic, 'std_msgs/msg/Int32') for topic in topics]
    speaker.until_status(ready=True, topics=sorted(topics))
    message = publishers[0].msg_type()
    for message.data in range(500):
        for publisher in publishers:
            publisher.publish(message)
        time.sleep(0.0002)
    speaker.until(lambda: all(rows(tmp_path / 'run', topic) == 500 for topic in topics[-2:]))
    assert recorder.stop() == 0
    run = open_recording(tmp_path / 'run.lac')
    assert all(list(run.table(topic)['data']) == list(range(500)) for topic in topics)


def test_an_unknown_type_and_a_misspelt_topic_are_each_named_and_stop_nothing(
    custom_msgs, speaker, record, tmp_path, run_cli
):
    good = speaker.advertise('/joint_states')
    speaker.advertise('/report', 'skelarm_test_msgs/msg/Report'), speaker.advertise('/imu')
    folders = os.environ['PYTHONPATH'].split(os.pathsep)[:-1]
    recorder = record(
        '/joint_states', '/report', '/imuu', env={'PYTHONPATH': os.pathsep.join(folders)}
    )
    speaker.matched(good)
    speaker.move(good, range(10))
    recorder.wait_for('/imuu has no messages')
    assert recorder.stop() == 0
    log, summary = recorder.output.split('saved ')
    assert log.count('/report') == log.count('/imuu') == 1
    assert 'not installed' in summary
    assert 'did you mean /imu?' in summary
    assert positions(open_recording(tmp_path / 'run.lac'))[-1] == 9
    checked = run_cli('check', tmp_path / 'run.lac')
    assert checked.code == 1
    assert '/report' in checked.out
    assert '/imuu' in checked.out


@pytest.fixture
def paused_recorder(speaker, record):
    """A recorder that was started paused, and a publisher of joints that it has found."""
    publisher = speaker.advertise('/joint_states')
    speaker.connect('start', 'stop', 'discard', 'pause', 'resume', 'snapshot', 'set_parameters')
    recorder = record('--start-paused', '--rate', 0)
    speaker.until_status(state='paused', ready=True)
    speaker.matched(publisher)
    return recorder, publisher


def record_ten_joints(speaker, publisher, first, ending):
    """Start a run, wait until it has ten positions from `first` on, and call `ending`."""
    assert speaker.call('start').success
    speaker.until_status(state='recording')
    speaker.move(publisher, range(first, first + 10))
    speaker.until(lambda: rows(speaker.status['files'][-1], '/joint_states') == 10)
    assert speaker.call(ending).success
    speaker.until_status(state='stopped')


def test_a_recorder_that_has_not_begun_refuses_what_it_cannot_do(paused_recorder, speaker):
    assert not speaker.call('stop').success
    assert 'black_box' in speaker.call('snapshot').message
    assert not speaker.set('rate', 5.0).successful


def test_services_make_a_run_for_each_task_or_discard_it(paused_recorder, speaker, tmp_path):
    _, publisher = paused_recorder
    for number, ending in enumerate(('stop', 'discard', 'stop')):
        assert speaker.set('task', f'try {number}').successful
        record_ten_joints(speaker, publisher, 10 * number, ending)
    first = open_recording(tmp_path / 'run.lac')
    second = open_recording(tmp_path / 'run_2.lac')
    assert positions(first) == [*range(10)]
    assert positions(second) == [*range(20, 30)]
    assert first.metadata.task == 'try 0'
    assert second.metadata.task == 'try 2'


def test_a_kill_spares_the_saved_run_and_the_resumed_one_is_recovered(
    paused_recorder, speaker, tmp_path, run_cli
):
    recorder, publisher = paused_recorder
    record_ten_joints(speaker, publisher, 0, 'stop')
    assert speaker.call('start').success
    assert speaker.call('pause').success
    files = [f'{tmp_path}/run_2.sklog.npz', f'{tmp_path}/run_2.lac']
    speaker.until_status(state='paused', files=files)
    assert speaker.call('resume').success
    speaker.move(publisher, range(300))
    speaker.until(lambda: rows(tmp_path / 'run_2', '/joint_states') > 30)
    recorder.stop(signal.SIGKILL)

    assert positions(open_recording(tmp_path / 'run.lac')) == [*range(10)]
    assert run_cli('recover', tmp_path).code == 0
    killed = open_recording(tmp_path / 'run_2.lac')
    assert not killed.metadata.complete
    assert positions(killed)[:31] == [*range(31)]


def test_simulated_time_waits_stands_still_and_resets(speaker, record, tmp_path):
    publisher, clock = speaker.advertise('/joint_states'), speaker.advertise('/clock', CLOCK)
    speaker.connect('split', 'stop')
    recorder = record('--ros-args', '-p', 'use_sim_time:=true', '-p', 'rate:=10')
    speaker.until_status(state='waiting_for_clock', ready=True)
    speaker.matched(publisher, clock)

    def run_clock(first):
        for step in range(11):
            now_ns = first * 10**9 + step * 10**8
            speaker.send(clock, {'clock': make_stamp(now_ns)})
            time.sleep(0.01)
            speaker.send(publisher, joints({'a': first + step / 10}), now_ns)
            time.sleep(0.01)

    def make_stamp(time_ns):
        return dict(zip(('sec', 'nanosec'), divmod(time_ns, 10**9), strict=True))

    run_clock(100)
    speaker.until(lambda: rows(tmp_path / 'run', '/joint_states') == 11)
    run_clock(1)
    speaker.until(lambda: rows(tmp_path / 'run-part2', '/joint_states') == 11)
    reply = speaker.call('stop')
    assert reply.success
    assert 'run-part2.lac' in reply.message
    assert recorder.poll() is None
    assert 'waiting for /clock' in recorder.output
    assert 'jumped back' in recorder.output
    for name, first in (('run', 100), ('run-part2', 1)):
        run = open_recording(tmp_path / f'{name}.sklog.npz')
        assert run.metadata.start_ns == first * 10**9
        assert_array_equal(run.channel('q')[:, 0], first + np.arange(11) / 10)


def test_a_storm_of_signals_gives_whole_files_and_exit_0(speaker, record, tmp_path, run_cli):
    publisher = speaker.advertise('/joint_states')
    recorder = record()
    speaker.matched(publisher)
    speaker.move(publisher, range(100))
    while recorder.poll() is None:
        recorder.send_signal(signal.SIGINT)
        recorder.send_signal(signal.SIGTERM)
        time.sleep(0.002)
    assert recorder.returncode == 0
    assert 'Traceback' not in recorder.output
    assert run_cli('check', tmp_path, '--require', '/joint_states').code == 0


def test_a_failed_write_stops_the_node_with_its_cause(speaker, record, tmp_path, run_cli):
    camera = speaker.advertise('/image_raw')
    recorder = record()
    speaker.matched(camera)
    resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    steps = iter(range(10**6))
    speaker.until(
        lambda: (
            speaker.send(camera, image(noise(next(steps), (100, 100))))
            and recorder.poll() is not None
        )
    )
    assert recorder.returncode == 1
    assert 'File too large' in recorder.output
    assert 'Traceback' not in recorder.output
    speaker.until(
        lambda: speaker.status['state'] == 'failed' and 'too large' in speaker.status['error']
    )
    assert run_cli('recover', tmp_path / 'run').code == 0
    assert_array_equal(
        open_recording(tmp_path / 'run.lac').camera('/image_raw')[5], noise(5, (100, 100))
    )


def test_messages_that_overflow_the_middleware_are_reported_lost(speaker, record, tmp_path):
    camera = speaker.advertise('/image_raw')
    diagnostics = speaker.listen('/diagnostics', 'diagnostic_msgs/msg/DiagnosticArray')
    recorder = record()
    speaker.matched(camera)
    speaker.send(camera, image(noise(0, (2, 2))))
    speaker.until(lambda: rows(tmp_path / 'run', '/image_raw') == 1)
    recorder.send_signal(signal.SIGSTOP)
    for step in range(300):
        speaker.send(camera, image(noise(step, (2, 2))))
    recorder.send_signal(signal.SIGCONT)

    def reported():
        entries = diagnostics[-1].status if diagnostics else ()
        values = {v.key: v.value for e in entries if '/image_raw' in e.name for v in e.values}
        return int(values.get('received', 0)) + int(values.get('lost', 0))

    if os.environ.get('ROS_DISTRO') != 'humble':  # Its rclpy gives no sequence numbers.
        speaker.until(lambda: reported() == 301)
    assert recorder.stop() == 0
    report = health(open_recording(tmp_path / 'run.lac'), '/image_raw')
    assert report['received'] == report['stored']
    assert bool(report['lost']) == ('lost by' in recorder.output)


def test_duration_saves_and_exits_by_itself(speaker, record, tmp_path):
    publisher = speaker.advertise('/arm/joint_states')
    recorder = record(
        'joint_states', '--duration', 1, '--use-sim-time', '--ros-args', '-r', '__ns:=/arm'
    )
    clock = speaker.advertise('/clock', CLOCK)
    speaker.matched(publisher, clock)
    steps = iter(range(10**6))

    def step():
        now_ns = 10**9 + next(steps) * 10**7
        speaker.send(publisher, joints({'a': 0}), now_ns)
        speaker.send(clock, {'clock': {'sec': now_ns // 10**9, 'nanosec': now_ns % 10**9}})
        return recorder.poll() is not None

    speaker.until(step)
    run = open_recording(tmp_path / 'run.lac')
    assert recorder.returncode == 0
    assert len(run) == 51
    assert list(run.topics) == ['/arm/joint_states']


def test_a_snapshot_of_the_black_box_is_saved_by_service(speaker, record, tmp_path):
    publisher = speaker.advertise('/joint_states')
    speaker.connect('snapshot')
    recorder = record('--black-box', 60, '--rate', 0)
    speaker.until_status(state='buffering', ready=True)
    speaker.matched(publisher)
    speaker.move(publisher, range(30))
    assert [path.name for path in tmp_path.iterdir()] == ['run-black-box.unfinished']
    speaker.until(lambda: speaker.call('snapshot').success)
    speaker.until((tmp_path / 'run.lac').exists)
    assert positions(open_recording(tmp_path / 'run.lac'))[:20] == list(range(20))
    assert recorder.stop() == 0


@pytest.mark.parametrize(
    ('words', 'cause'),
    [
        (['--rate', '-5'], 'rate must be'),
        (['--ros-args', '-p', 'rates:=5'], 'did you mean rate?'),
        (['bad topic!'], "'bad topic!' is no topic name"),
        (['--image-encoding', 'sepia'], 'image_encoding must be'),
        (['--ros-args', '-p', 'output:=/dev/null/run'], 'cannot write /dev/null'),
    ],
)
def test_a_wrong_parameter_is_named_with_no_traceback_and_no_file(spawn, tmp_path, words, cause):
    recorder = spawn('skelarm_recording', 'record', *words, cwd=tmp_path)
    assert recorder.finish() == 1
    assert cause in recorder.output
    assert 'Traceback' not in recorder.output
    assert list(tmp_path.iterdir()) == []


def test_a_large_best_effort_image_arrives_from_a_publisher_on_default_settings(
    speaker, record, tmp_path
):
    camera, pixels = speaker.advertise('/image_raw', reliable=False), noise(0, (720, 1280, 3))
    recorder = record()
    speaker.matched(camera)
    speaker.until(
        lambda: (
            speaker.send(camera, image(pixels[:1, :1])) and rows(tmp_path / 'run', '/image_raw')
        )
    )
    recorder.send_signal(signal.SIGSTOP)  # Shared memory would not outlast a busy subscriber.
    speaker.send(camera, image(pixels))
    recorder.send_signal(signal.SIGCONT)
    speaker.until(
        lambda: open_recording(tmp_path / 'run').camera('/image_raw')[-1].shape == pixels.shape
    )
    assert recorder.stop() == 0
    assert_array_equal(open_recording(tmp_path / 'run.lac').camera('/image_raw')[-1], pixels)


def test_a_publisher_of_a_second_type_is_reported(speaker, record, tmp_path, run_cli):
    whole = speaker.advertise('/x', 'std_msgs/msg/Int32')
    recorder = record('/x')
    speaker.matched(whole)
    speaker.send(whole, {'data': 1})
    speaker.node.destroy_publisher(whole)
    speaker.advertise('/x', 'std_msgs/msg/Float64')
    recorder.wait_for('cannot record /x as std_msgs/msg/Float64')
    assert recorder.stop() == 0
    assert run_cli('check', tmp_path / 'run.lac').code == 1
