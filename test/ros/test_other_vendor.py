"""Recording from, and playing to, a peer on another vendor's DDS."""

import importlib.util
import json
import subprocess
import sys

import pytest
from support.harness import health

from skelarm_recording import open_recording

pytest.importorskip('rclpy')
if importlib.util.find_spec('cyclonedds') is None:
    pytest.skip("PyPI's cyclonedds is not installed", allow_module_level=True)


@pytest.fixture
def peer(spawn, project):
    def start(role):
        script = project / 'test' / 'support' / 'cyclone_peer.py'
        # Its own Cyclone library must not give way to that of a sourced ROS.
        env = {'LD_LIBRARY_PATH': '', 'LD_PRELOAD': '', 'CYCLONEDDS_URI': ''}
        return spawn.command(sys.executable, script, role, env=env, stdin=subprocess.PIPE)

    return start


def bytes_of(process):
    """Return a peer's messages by topic, each padded to four bytes, as it is on the wire."""
    process.stdin.close()
    assert process.finish() == 0
    found = json.loads(process.output.rpartition('bytes ')[2])
    return {name: [padded(bytes.fromhex(text)) for text in texts] for name, texts in found.items()}


def padded(data):
    return data + bytes(-len(data) % 4)


def test_what_cyclone_sends_is_stored_and_played_back_to_it_byte_for_byte(
    peer, record, spawn, tmp_path, run_cli
):
    publisher = peer('publish')
    publisher.wait_for('advertised')
    recorder = record()
    recorder.wait_for('[recorder]: ready')
    sent = bytes_of(publisher)
    assert recorder.stop() == 0
    run = open_recording(tmp_path / 'run.lac')
    assert {name: [message.data for message in run.messages(name)] for name in run.topics} == sent
    assert run.table('/joint_states')['position'][19][0] == 19 / 3
    assert run.topics['/mode'].latched
    assert not health(run, '/cam/image_raw')['lost']
    assert run_cli('check', run.path).code == 0

    player = spawn('skelarm_recording', 'play', run.path, '--wait-for-subscribers', *sent)
    player.wait_for('waiting for a subscriber')
    assert bytes_of(peer('subscribe')) == sent
    assert player.finish() == 0
