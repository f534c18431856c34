import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip('rclpy')

from support.played import MS, START, joints, recording_of
from support.processes import wait_until

from skelarm_recording import RecordingError, open_recording
from skelarm_recording.playback.processes import read_process_file
from skelarm_recording.testing import assert_recordings_match, fixtures

replay = fixtures.replay

TIMER_NODE = """
import rclpy
from geometry_msgs.msg import PointStamped
from rclpy.clock import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import Int32

def on_timer():
    point = PointStamped()
    point.header.stamp = Clock().now().to_msg()
    point.point.x = node.get_clock().now().nanoseconds / 1e9
    points.publish(point)

def on_state(state):
    states.append(state)
    if len(states) % 2 == 0:
        counts.publish(Int32(data=len(states)))

rclpy.init(args=['--ros-args', '-p', 'use_sim_time:=true'])
node, states = rclpy.create_node('timed'), []
points = node.create_publisher(PointStamped, 'point', 1)
counts = node.create_publisher(Int32, 'count', 1)
node.create_subscription(JointState, 'joint_states', on_state, 1)
node.create_timer(0.01, on_timer)
rclpy.spin(node)
"""


@pytest.fixture
def example(project):
    return project / 'examples' / 'replay_test'


def run_example(folder):
    # The plugin is named as well, for a checkout that is not installed.
    words = ['-p', 'skelarm_recording.testing.fixtures', '-p', 'no:cacheprovider', '--tb=short']
    environment = {**os.environ, 'PYTEST_DISABLE_PLUGIN_AUTOLOAD': '1'}
    command = [sys.executable, '-m', 'pytest', *words, str(folder)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


@pytest.mark.slow
def test_the_example_passes(example):
    result = run_example(example)
    assert result.returncode == 0, result.stdout
    assert '1 passed' in result.stdout


@pytest.mark.slow
def test_the_example_fails_when_its_gain_is_changed(example, tmp_path):
    controller = shutil.copytree(example, tmp_path / 'example') / 'controller.py'
    controller.write_text(controller.read_text().replace("'gain', 20.0", "'gain', 20.1"))
    result = run_example(controller.parent)
    assert result.returncode == 1
    assert 'DIFFERS  efforts.effort  largest difference' in result.stdout


def test_replays_are_identical_with_every_core_busy(replay, example, spawn):
    node = [sys.executable, example / 'controller.py', '--ros-args', '-p', 'use_sim_time:=true']
    calm = replay(example / 'reach.lac', node, '/efforts')
    for _ in range(min(os.cpu_count(), 2)):
        spawn.command(sys.executable, '-c', 'while True: pass')
    assert_recordings_match(replay(example / 'reach.lac', node, '/efforts'), calm)
    np.testing.assert_array_equal(calm.times, open_recording(example / 'reach.lac').times)


def test_a_timer_and_an_occasional_output_land_on_the_frames_that_caused_them(
    replay,
    example,
):
    node = [sys.executable, '-c', TIMER_NODE]
    topics = {'lockstep': '/point', 'topics': '/joint_states'}
    outputs = replay(example / 'reach.lac', node, ['/point', '/count'], duration=0.1, **topics)
    np.testing.assert_allclose(outputs.times, np.arange(6) * 0.02)
    np.testing.assert_allclose(outputs.channel('point.point.x'), 0.01 + outputs.times)
    np.testing.assert_array_equal(outputs.channel('count.data'), [np.nan, 2, 2, 4, 4, 6])
    assert outputs.table('/point')['header.stamp.sec'].min() > 10**9  # The node's wall clock.


def test_a_node_gets_the_parameters_of_the_incident_and_its_outputs_the_incidents_times(
    replay, project, request
):
    def event(ms, **values):
        return {'time_ns': START + ms * MS, 'node': '/a_node', 'values': json.dumps(values)}

    events = [event(0, gain=1.0, use_sim_time=False, key='(left out: it may be a secret)')]
    events += [event(150, gain=2.0), event(599, gain=3.0)]
    incident = recording_of([joints(ms) for ms in range(0, 801, 100)], parameters=events)
    node = [sys.executable, project / 'test/support/stepped_nodes.py', 'plain', 'joint_states']
    node += ['a', '--params-file', '{parameters}']
    table = replay(incident, node, '/a', start_offset=0.4).table('/a')
    assert table['point.z'].tolist() == [2, 2, 3, 3, 3]
    np.testing.assert_allclose(table['time'], [0.4, 0.5, 0.6, 0.7, 0.8])
    np.testing.assert_allclose(table['point.x'], START / 1e9 + table['time'])
    assert request.node.user_properties.pop()[1] == 'the recording lacks key of /a_node'


def test_the_nodes_end_when_the_test_is_killed(spawn, tmp_path):
    script = 'setsid sleep 600 & echo $! $$ > pids; echo up; exec env -i sleep 600'
    test = f"""
import os, time
from skelarm_recording.testing.commands import running
os.chdir({str(tmp_path)!r})
with running(['sh', '-c', {script!r}]):
    time.sleep(600)
"""
    process = spawn.command(sys.executable, '-c', test)
    process.wait_for('up')
    pids = list(map(int, (tmp_path / 'pids').read_text().split()))
    assert all(read_process_file(pid, 'stat') for pid in pids)
    process.kill()
    wait_until(lambda: not any(read_process_file(pid, 'cmdline') for pid in pids))


@pytest.mark.parametrize(
    ('command', 'parameters', 'cause'),
    [
        ([sys.executable, '-c', 'raise SystemExit(3)'], {}, 'exited with code 3'),
        ('no_such_program --flag', {}, 'cannot start'),
        (None, {'timeout': 0.2}, 'in vain for a publisher on /efforts'),
        ('node --params-file {parameters}', {}, 'reach.lac holds no parameters'),
        (None, {'loop': True}, 'neither loop'),
        (None, {'speed': 2}, 'no parameter speed'),
    ],
)
def test_a_replay_that_cannot_work_says_why(replay, example, command, parameters, cause):
    with pytest.raises(RecordingError, match=cause):
        replay(example / 'reach.lac', command, ['/efforts'], **parameters)
