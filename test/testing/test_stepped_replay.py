import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.paths import PROJECT

pytest.importorskip('rclpy')

from skelarm_recording import RecordingError
from skelarm_recording.testing import fixtures

replay = fixtures.replay
REACH = PROJECT / 'examples' / 'replay_test' / 'reach.lac'
#: Joint states come at 0.01 s and then every 0.02 s.
SHORT = {'step': 0.01, 'duration': 0.39, 'topics': '/joint_states'}
STATE_TIMES = 0.01 + 0.02 * np.arange(20)


def node(*words):
    return [sys.executable, str(PROJECT / 'test' / 'support' / 'stepped_nodes.py'), *words]


def clocks_and_counts(outputs, topic):
    table = outputs.table(topic)
    np.testing.assert_allclose(table['point.x'], table['time_ns'] / 1e9)
    return table['point.x'].to_numpy(), table['point.y'].tolist()


def test_an_output_that_stays_silent_is_named(replay, request):
    nodes = [node('burst', 'joint_states', 'a'), node('sleepy', 'c', 'b')]
    nodes.append(node('sleepy', 'b', 'c'))
    assert list(replay(REACH, nodes, ['/a', '/b'], **SHORT).topics) == ['/a']
    assert request.node.user_properties.pop() == ('recordings', 'nothing was published on /b')


def test_a_chain_with_bursts_and_sleeping_callbacks_finishes_before_the_next_tick(replay):
    nodes = [node('burst', 'joint_states', 'a'), node('sleepy', 'a', 'b'), node('timer', 'b', 'c')]
    outputs = replay(REACH, nodes, '/c', **SHORT)
    clocks, counts = clocks_and_counts(outputs, '/c')
    np.testing.assert_allclose(clocks, 0.01 * np.arange(1, 41))
    assert counts == [3 * (tick // 2) for tick in range(1, 41)]
    assert not outputs.table('/c')[['header.stamp.sec', 'header.stamp.nanosec']].to_numpy().any()


@pytest.mark.parametrize('kinds', [('clock_thread', 'worker'), ('polling',)])
def test_threads_and_polling_loops_are_waited_for(replay, kinds):
    outputs = replay(REACH, [node(kind, 'joint_states', kind) for kind in kinds], kinds, **SHORT)
    for kind in kinds:
        clocks, counts = clocks_and_counts(outputs, f'/{kind}')
        np.testing.assert_allclose(clocks, STATE_TIMES)
        assert counts == list(range(1, 21))


def test_timers_on_clocks_of_their_own_fire_in_the_order_of_the_names(replay):
    nodes = [
        node('timer', 'joint_states', 'a', '-r', '/clock:=/clock/second'),
        node('timer', 'a', 'b', '-r', '/clock:=/clock/first'),
        node('timer', 'a', 'c', '-r', '/clock:=/clock/third'),
    ]
    outputs = replay(REACH, nodes, ['/b', '/c'], **SHORT)
    assert clocks_and_counts(outputs, '/b')[1] == list(range(40))
    assert clocks_and_counts(outputs, '/c')[1] == list(range(1, 41))


def test_a_node_in_the_test_itself_is_stepped_by_calls_alone(replay, capfd):
    from geometry_msgs.msg import PointStamped
    from rclpy.node import Node

    from skelarm_recording.ros.runtime import ros_context
    from skelarm_recording.ros.spinning import spinning

    def publish():
        message = PointStamped()
        message.point.x = own.get_clock().now().nanoseconds / 1e9
        points.publish(message)

    with ros_context(['--ros-args', '-p', 'use_sim_time:=true']) as context:
        own = Node('own', context=context)
        points = own.create_publisher(PointStamped, 'a', 1)
        own.create_timer(0.01, publish)
        with spinning(own):
            outputs = replay(REACH, None, '/a', **SHORT)
        own.destroy_node()
    np.testing.assert_allclose(clocks_and_counts(outputs, '/a')[0], 0.01 * np.arange(1, 41))
    assert 'the threads of /own cannot be watched' in capfd.readouterr().err


def test_play_steps_a_node_that_it_did_not_start(spawn):
    spawn.command(*node('timer', 'joint_states', 'a'))
    words = 'play', REACH, '--step', '0.01', '--rate', '0', '--duration', '0.2'
    player = spawn('skelarm_recording', *words)
    assert player.finish() == 0, player.output
    assert 'steps of 0.01 s for /a_node' in player.output
    assert 'WARN' not in player.output


@pytest.mark.parametrize(
    ('kind', 'cause'),
    [
        ('quitter', '/a_node ended before the playback did'),
        ('latecomer', '/a_node on /joint_states came after the start'),
    ],
)
def test_a_failure_is_named_and_every_process_ends(replay, tmp_path, kind, cause):
    pid = tmp_path / 'pid'
    script = f'setsid sleep 600 & echo $! > {pid}; {shlex.join(node(kind, "joint_states", "a"))}'
    with pytest.raises(RecordingError, match=cause):
        replay(REACH, ['sh', '-c', f'{script} & wait'], '/a', **SHORT)
    command = Path('/proc', pid.read_text().strip(), 'cmdline')
    assert not command.exists() or not command.read_bytes()


def test_the_example_package_passes_under_colcon_until_its_gain_changes(ros_domain, tmp_path):
    pytest.importorskip('colcon_ros')
    package = shutil.copytree(PROJECT / 'examples' / 'arm_control', tmp_path / 'src')
    environment = {
        **os.environ,
        'PYTEST_DISABLE_PLUGIN_AUTOLOAD': '1',
        'PYTEST_PLUGINS': 'skelarm_recording.testing.fixtures',
    }

    def colcon(*words):
        command = [sys.executable, '-m', 'colcon', *words, '--event-handlers', 'console_direct+']
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
        )

    built = colcon('build')
    assert built.returncode == 0, built.stderr
    passed = colcon('test', '--return-code-on-test-failure')
    assert passed.returncode == 0, passed.stdout + passed.stderr
    assert '1 passed' in passed.stdout, passed.stdout + passed.stderr
    controller = package / 'arm_control' / 'controller.py'
    controller.write_text(controller.read_text().replace("'gain', 20.0", "'gain', 20.1"))
    failed = colcon('test', '--return-code-on-test-failure')
    assert failed.returncode == 1
    assert 'DIFFERS' in failed.stdout
    assert 'effort' in failed.stdout
