import subprocess
import sys

import pytest
from support.played import MS, START, Bench, joints, pose, tick
from support.processes import wait_until

from skelarm_recording import ParameterError
from skelarm_recording.playback.lockstep import PlaybackError
from skelarm_recording.playback.processes import ProcessWatch
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.playback.stepping import Stepping


class SlowNode:
    """Takes a while over each message and tick, and then publishes its topic's name."""

    def __init__(self, bench, delay_ms):
        self.bench = bench
        self.delay_ns = delay_ms * MS
        self.done_ns = 0
        self.outputs = []

    def sent(self, topic):
        assert not self.busy()
        self.done_ns = self.bench.now_ns + self.delay_ns
        self.outputs.append((topic, b''))

    def busy(self):
        return ['/slow'] if self.bench.now_ns < self.done_ns else []

    def received(self):
        outputs = self.outputs
        self.outputs = []
        return outputs


def stepped(entries, delay_ms=0, **settings):
    bench = Bench(entries, **{'step': 0.01, 'rate': 0.0, **settings})
    clock_ns = bench.player.published_clock.reading_ns
    bench.player.lockstep = Stepping(SlowNode(bench, delay_ms), clock_ns, timeout=1.0)
    bench.player.lockstep.outputs = []
    return bench


@pytest.mark.parametrize(('rate', 'delay_ms'), [(0.0, 0), (0.0, 70), (1.0, 0), (1.0, 70)])
def test_the_clock_stops_once_at_each_step_and_message_at_any_speed(rate, delay_ms):
    bench = stepped([joints(3), joints(20), pose(20), joints(45)], delay_ms, rate=rate).run()
    assert bench.of('clock') == [3, 10, 20, 30, 40, 45]
    outputs = bench.player.lockstep.outputs
    assert [(item.time_ns - START) / MS for item in outputs if item.topic != '/clock'] == [
        *(3, 20, 20, 45)
    ]
    assert [item.topic for item in outputs[3:6]] == ['/clock', '/joint_states', '/pose']


def test_steps_keep_to_the_rate():
    bench = stepped([joints(0), joints(40)], rate=0.5).run()
    assert bench.times('clock') == [0, 20, 40, 60, 80]


def test_steps_fill_the_window_beyond_the_messages_that_are_played():
    entries = [pose(0), joints(25), pose(90)]
    bench = stepped(entries, topics=('/joint_states',), duration=0.045).run()
    assert bench.of('clock') == [0, 10, 20, 25, 30, 40, 45]


def test_steps_lie_between_the_readings_of_a_recorded_clock():
    bench = stepped([tick(0, 1000 * MS), joints(1), tick(90, 1030 * MS)]).run()
    assert [ms + START / MS for ms in bench.of('clock')] == [1000, 1010, 1020, 1030]


def test_each_pass_of_a_loop_is_stepped():
    bench = stepped([joints(0), joints(20)], rate=1.0, loop=True).run(70)
    assert bench.of('clock')[:6] == [0, 10, 20, 0, 10, 20]


def test_a_timeout_names_the_node_and_the_time():
    with pytest.raises(PlaybackError, match=r'/slow did not finish with /clock .* at 100\.000 s'):
        stepped([joints(0), joints(20)], 2000).run()


@pytest.mark.parametrize(
    ('settings', 'cause'),
    [
        ({'step': -1.0}, 'step must be from 0'),
        ({'step': 1e-12}, 'at least 1e-06'),
        ({'step': 0.01, 'stamps': 'now'}, 'needs publish_clock'),
        ({'step': 0.01, 'lockstep': ('/a',), 'trigger': '/b'}, 'no trigger'),
    ],
)
def test_a_step_that_cannot_work_is_refused(settings, cause):
    with pytest.raises(ParameterError, match=cause):
        PlaybackSettings(**settings)


@pytest.mark.skipif(sys.platform != 'linux', reason='it reads /proc')
def test_a_process_is_at_work_while_any_of_its_threads_is():
    code = """
import hashlib, threading
input()
threading.Thread(target=hashlib.pbkdf2_hmac, args=('sha1', b'', b'', 10**9)).start()
print(flush=True)
input()
"""
    watch = ProcessWatch()
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, '-c', code], stdin=pipe, stdout=pipe) as child:
        try:
            watch.watch([child.pid])
            wait_until(lambda: watch.running() is None)
            child.stdin.write(b'\n')
            child.stdin.flush()
            child.stdout.readline()
            assert {watch.running() for _ in range(200)} == {child.pid}
        finally:
            child.kill()
    wait_until(lambda: watch.running() is None)
    watch.close()


def test_a_process_that_wakes_and_sleeps_again_is_known_to_have_run():
    watch = ProcessWatch()
    pipes = {'stdin': subprocess.PIPE, 'stdout': subprocess.PIPE}
    with subprocess.Popen(['cat'], bufsize=0, **pipes) as echo:
        watch.watch([echo.pid])
        wait_until(lambda: watch.running() is None and not watch.has_run_since())
        echo.stdin.write(b'x')
        echo.stdout.read(1)
        wait_until(lambda: watch.is_asleep(echo.pid))
        assert watch.has_run_since()
    watch.close()
