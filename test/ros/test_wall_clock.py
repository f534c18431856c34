"""A step of the wall clock, in a process whose clock alone is stepped."""

import json
import os
import shutil
import subprocess
import sys

import pytest

pytest.importorskip('rclpy')

#: Prints each of three drains. The clock steps between the two messages of the second.
SCRIPT = """
import ctypes, json, sys, time, rclpy
from rclpy.parameter import Parameter
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Int32
from skelarm_recording.ros.subscriptions import Subscriptions

step, is_simulated = int(sys.argv[1]), sys.argv[2] == 'simulated'
rclpy.init()
robot = rclpy.create_node('robot')
values, clock = robot.create_publisher(Int32, 'n', 10), robot.create_publisher(Clock, 'clock', 10)
overrides = [Parameter('use_sim_time', value=is_simulated)]
node = rclpy.create_node('listener', parameter_overrides=overrides)
subscriptions = Subscriptions(node, lambda name, _: name == '/n')
while not values.get_subscription_count() or clock.get_subscription_count() < is_simulated:
    subscriptions.discover()
    time.sleep(0.01)
subscriptions.drain()

def send(second):
    tick = Clock()
    tick.clock.sec = second
    clock.publish(tick)
    time.sleep(0.02)
    before_ns = time.monotonic_ns()
    values.publish(Int32())
    time.sleep(0.02)
    return before_ns, time.monotonic_ns()

for seconds in ([1], [2, 3], [4]):
    spans_ns = []
    for second in seconds:
        if second == 3:
            ctypes.c_long.in_dll(ctypes.CDLL(None), 'wall_step_s').value = step
        spans_ns.append(send(second))
    drain = subscriptions.drain()
    print('drain', json.dumps({
        'step_ns': drain.wall_step_ns,
        'receive_ns': drain.batches[0].receive_ns.tolist(),
        'spans_ns': spans_ns,
        'offset_ns': time.time_ns() - time.monotonic_ns(),
    }))
"""
SLACK_NS = 200_000_000


@pytest.fixture
def drains(spawn, project, tmp_path):
    if not shutil.which('cc'):
        pytest.skip('stepping the clock of a process needs a C compiler')
    source = project / 'test' / 'support' / 'stepped_clock.c'
    library = tmp_path / 'clock.so'
    subprocess.run(['cc', '-shared', '-fPIC', source, '-o', library, '-ldl'], check=True)

    def run(step, clock):
        preload = f'{library} {os.environ.get("LD_PRELOAD", "")}'
        process = spawn.command(
            sys.executable, '-c', SCRIPT, step, clock, env={'LD_PRELOAD': preload}
        )
        assert process.finish() == 0
        lines = process.output.splitlines()
        return [json.loads(line[6:]) for line in lines if line.startswith('drain ')]

    return run


@pytest.mark.parametrize('step', [40, -40])
def test_a_step_is_given_once_and_its_drain_is_on_the_new_clock(drains, step):
    found = drains(step, 'wall')
    before, across, after = (drain['step_ns'] for drain in found)
    assert before == 0
    assert after == 0
    assert across == pytest.approx(step * 1e9, abs=1e6)
    for drain in found:
        for receive_ns, span_ns in zip(drain['receive_ns'], drain['spans_ns'], strict=True):
            steady_ns = receive_ns - drain['offset_ns']
            assert span_ns[0] - SLACK_NS < steady_ns < span_ns[1] + SLACK_NS
    first_ns, second_ns = found[1]['receive_ns']
    assert second_ns - first_ns > 0.03e9


@pytest.mark.parametrize('step', [40, -40])
def test_simulated_time_is_untouched_by_a_step(drains, step):
    found = drains(step, 'simulated')
    assert [drain['step_ns'] for drain in found] == [0, 0, 0]
    seconds = [[time_ns // 10**9 for time_ns in drain['receive_ns']] for drain in found]
    assert seconds == [[1], [2, 3], [4]]
