"""The recorder beside other processes that start and end with it."""

import signal
import socket
import sys

import pytest
from support.processes import children_of, has_ended, wait_until

from skelarm_recording import open_recording

pytest.importorskip('rclpy')

from skelarm_recording.ros.dds_sockets import discovery_ports, own_sockets
from skelarm_recording.ros.rediscovery import request_announcements

WAIT = 'skelarm_recording.ros.recorder.waiting'
IDLE_NODE = "import rclpy; rclpy.init(); rclpy.spin(rclpy.create_node('idle'))"
#: Stands for ``ros2 launch``, which on SIGTERM leaves its nodes running.
LAUNCHER = """
import subprocess, sys
subprocess.run([sys.executable, '-m', 'skelarm_recording', 'record', '-o', sys.argv[2]])
"""


def test_a_running_node_answers_a_second_greeting(ros_domain, speaker, spawn):
    ports = discovery_ports(ros_domain.id)
    if not own_sockets(ports):
        pytest.skip('it is about Fast DDS')
    spawn.command(sys.executable, '-c', IDLE_NODE)
    speaker.until(lambda: 'idle' in speaker.node.get_node_names())
    # No regular announcement goes to so high a port.
    with socket.socket(type=socket.SOCK_DGRAM) as newcomer:
        newcomer.bind(('127.0.0.1', ports[-1]))
        newcomer.settimeout(30)
        request_announcements(speaker.node)
        assert b'enclave=/;' in newcomer.recv(9000)


def test_waiting_ends_once_the_recorder_is_ready_with_no_warning_before(speaker, record, spawn):
    absent = spawn(WAIT, '--ros-args', '-p', 'recorder:=other', '-p', 'timeout:=0.2')
    waiting = spawn(WAIT)
    recorder = record('/joint_states')
    speaker.until_status(state='recording')
    speaker.until(lambda: absent.poll() is not None)
    assert absent.returncode == 1
    assert 'other was not ready' in absent.output
    publisher = speaker.advertise('/joint_states')
    speaker.matched(publisher)
    speaker.move(publisher, range(5))
    assert waiting.finish() == 0
    assert '[recorder]: ready' in recorder.output
    assert recorder.stop() == 0
    # Only a machine that took 5 s to advertise the topic may be told that it is missing.
    lines = [line for line in recorder.output.splitlines() if line.startswith('[')]
    assert not any(
        'has no messages' in line for line in lines[line_with('/joint_states (', lines) :]
    )


def line_with(text, lines):
    return next(number for number, line in enumerate(lines) if text in line)


def test_the_recorder_saves_and_exits_when_its_launcher_is_gone(speaker, spawn, tmp_path):
    publisher = speaker.advertise('/joint_states')
    (tmp_path / 'ros2').write_text(LAUNCHER)
    launcher = spawn.command(sys.executable, tmp_path / 'ros2', 'launch', tmp_path / 'run')
    speaker.matched(publisher)
    speaker.move(publisher, range(20))
    speaker.acknowledged(publisher)
    [recorder] = children_of(launcher.pid)
    launcher.stop(signal.SIGTERM)
    wait_until(lambda: has_ended(recorder))
    run = open_recording(tmp_path / 'run.lac')
    assert run.metadata.complete
    assert run.log.count('/joint_states') == 20


def test_a_mark_reaches_four_recorders_or_names_the_one_that_it_did_not(spawn, speaker, tmp_path):
    publisher = speaker.advertise('/joint_states')
    names = ['twin', 'twin', 'third', 'slow']
    recorders = [
        spawn(
            *('skelarm_recording', 'record', '/joint_states', '-o', tmp_path / f'run{number}'),
            *('--ros-args', '-r', f'__node:={name}'),
        )
        for number, name in enumerate(names)
    ]
    speaker.until(lambda: publisher.get_subscription_count() == 4)
    speaker.move(publisher, range(5))
    for recorder in recorders:
        recorder.wait_for('ready')

    # A recorder that does not run cannot be discovered, but the others know of it.
    recorders[-1].send_signal(signal.SIGSTOP)
    partial = spawn('skelarm_recording', 'mark', 'first', '--timeout', 2)
    partial.finish()
    whole = spawn('skelarm_recording', 'mark', 'second', '--timeout', 30)
    recorders[0].wait_for("mark: 'second'")
    recorders[-1].send_signal(signal.SIGCONT)
    assert whole.finish() == 0
    assert whole.output.count(': marked') == 4
    assert '/slow: no such node' in partial.output

    for recorder in recorders:
        recorder.send_signal(signal.SIGINT)
    assert [recorder.finish() for recorder in recorders] == [0] * 4
    marks = [open_recording(tmp_path / f'run{n}.lac').marks['text'].tolist() for n in range(4)]
    assert marks == [['first', 'second']] * 3 + [['second']]
