import os
import shutil
import socket
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from skelarm_recording import RecordingWarning, open_recording

pytest.importorskip('rclpy')
from skelarm_recording.ros import dds_profile
from skelarm_recording.ros.dds_profile import FAST_DDS_2, FAST_DDS_3, use_publisher_profile
from skelarm_recording.testing.commands import running

CAMERA = """
import array, os, signal, sys, time, rclpy
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
from skelarm_recording.ros.dds_profile import use_publisher_profile
use_publisher_profile()
rclpy.init()
node = rclpy.create_node('camera')
outlet = node.create_publisher(Image, 'image', qos_profile_sensor_data)
image = Image(data=array.array('B', bytes(3 << 20)))
def send_while_the_watcher_is_busy():
    os.kill(int(sys.argv[1]), signal.SIGSTOP)
    outlet.publish(image)
    os.kill(int(sys.argv[1]), signal.SIGCONT)
node.create_timer(0.3, send_while_the_watcher_is_busy)
rclpy.spin(node)
"""
WATCHER = """
import rclpy
from rclpy.qos import qos_profile_sensor_data as qos
from sensor_msgs.msg import Image
rclpy.init()
node = rclpy.create_node('watcher')
node.create_subscription(Image, 'image', lambda image: print('got', len(image.data) >> 20), qos)
rclpy.spin(node)
"""
TALKER = """
import rclpy
from sensor_msgs.msg import JointState
rclpy.init()
node = rclpy.create_node('talker')
publisher = node.create_publisher(JointState, 'joint_states', 10)
def talk():
    publisher.publish(JointState(name=['a'], position=[1.0]))
    heard.append(publisher.get_subscription_count())
    if sum(heard) == 20:
        print('heard')
heard = []
node.create_timer(0.05, talk)
rclpy.spin(node)
"""


@pytest.fixture
def environment(monkeypatch):
    """An empty environment in place of the real one."""
    monkeypatch.setattr(dds_profile, 'os', SimpleNamespace(environ={}, pathsep=os.pathsep))
    return dds_profile.os.environ


@pytest.mark.parametrize(
    ('given', 'variable', 'file'),
    [
        ({'ROS_DISTRO': 'jazzy'}, FAST_DDS_2, 'fastdds.xml'),
        ({'ROS_DISTRO': 'humble', 'ROS_LOCALHOST_ONLY': '1'}, FAST_DDS_2, 'fastdds_localhost.xml'),
        (
            {'ROS_DISTRO': 'jazzy', 'ROS_AUTOMATIC_DISCOVERY_RANGE': 'LOCALHOST'},
            FAST_DDS_2,
            'fastdds_localhost.xml',
        ),
        ({'ROS_DISTRO': 'kilted'}, FAST_DDS_3, 'fastdds3.xml'),
    ],
)
def test_each_version_of_fast_dds_gets_its_own_file(environment, given, variable, file):
    environment.update(given)
    use_publisher_profile()
    assert environment.keys() - given.keys() == {variable}
    profile = ElementTree.parse(environment[variable])
    assert os.path.basename(environment[variable]) == file
    assert int(profile.findtext('.//{*}segment_size')) == dds_profile.SEGMENT_BYTES
    assert ('UDPv4' in [kind.text for kind in profile.findall('.//{*}type')]) == (len(given) == 1)


@pytest.mark.parametrize(
    'given',
    [{FAST_DDS_2: 'own.xml'}, {FAST_DDS_3: 'own.xml'}, {'RMW_IMPLEMENTATION': 'rmw_zenoh'}],
)
def test_the_choice_of_the_user_is_left_alone(environment, given):
    environment.update(given)
    use_publisher_profile()
    assert environment == given
    assert dds_profile.variables_for_tests() == {}


def test_small_shared_memory_gives_a_warning_and_the_defaults(environment, monkeypatch):
    monkeypatch.setattr('shutil.disk_usage', lambda path: SimpleNamespace(free=64 << 20))
    with pytest.warns(RecordingWarning, match='--shm-size'):
        use_publisher_profile()
    assert environment == {}


def test_the_recorder_finds_topics_through_a_discovery_server(spawn, tmp_path):
    program = shutil.which('fast-discovery-server', path=f'{sys.prefix}/bin:{os.environ["PATH"]}')
    if program is None or not dds_profile._has_fast_dds_2():
        pytest.skip("Fast DDS 2's fast-discovery-server is not installed")
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(('127.0.0.1', 0))
        port = probe.getsockname()[1]
    spawn.command(program, '-i', 0, '-l', '127.0.0.1', '-p', port)
    env = {'ROS_DISCOVERY_SERVER': f'127.0.0.1:{port}', 'ROS_SUPER_CLIENT': ''}
    talker = spawn.command(sys.executable, '-c', TALKER, env=env)
    recorder = spawn('skelarm_recording', 'record', '--output', tmp_path / 'run', env=env)
    talker.wait_for('heard', timeout=30)
    assert recorder.stop() == 0
    with open_recording(tmp_path / 'run.lac') as run:
        assert run.log.count('/joint_states')


@pytest.mark.parametrize('is_ours', [False, True])
def test_a_node_that_missed_a_greeting_soon_hears_another(ros_domain, is_ours):
    script = f'import {dds_profile.__name__} as p; p.use_publisher_profile()' * is_ours + WATCHER
    with socket.socket(type=socket.SOCK_DGRAM) as newcomer:
        newcomer.bind(('127.0.0.1', 7416 + 250 * ros_domain.id))  # The fourth participant's port.
        with running([sys.executable, '-c', script]):
            newcomer.settimeout(30)
            newcomer.recv(9000)
            newcomer.settimeout(2.5)  # By default there are 3 s between all but the first six.
            assert {newcomer.recv(9000)[:4] for _ in range(8)} == {b'RTPS'}


def test_a_users_own_choice_of_a_plain_client_stands_with_a_warning(environment):
    environment.update(ROS_DISCOVERY_SERVER='127.0.0.1:11811', ROS_SUPER_CLIENT='FALSE')
    with pytest.warns(RecordingWarning, match='will hide'), dds_profile.profile_for(False):
        assert environment['ROS_SUPER_CLIENT'] == 'FALSE'


def test_a_large_image_waits_whole_for_a_busy_plain_subscriber(spawn, monkeypatch):
    for variable in (FAST_DDS_2, FAST_DDS_3):
        monkeypatch.delenv(variable, raising=False)
    watcher = spawn.command(sys.executable, '-c', WATCHER)
    camera = spawn.command(sys.executable, '-c', CAMERA, watcher.pid)
    watcher.wait_for('got 3')
    assert 'Error' not in camera.output


@pytest.mark.parametrize(
    ('given', 'file'),
    [
        ({'ROS_DISTRO': 'jazzy'}, 'fastdds_listener.xml'),
        ({'ROS_DISTRO': 'kilted'}, 'fastdds3_listener.xml'),
        ({'ROS_DISTRO': 'humble', 'ROS_LOCALHOST_ONLY': '1'}, None),
        ({'ROS_DISTRO': 'jazzy', 'FASTDDS_BUILTIN_TRANSPORTS': 'SHM'}, None),
    ],
)
def test_a_listener_turns_to_udp_only_where_that_helps(environment, given, file):
    environment.update(given)
    dds_profile.use_listener_profile()
    added = [environment[key] for key in environment.keys() - given.keys()]
    assert [os.path.basename(path) for path in added] == ([file] if file else [])
    assert all(ElementTree.parse(path).findtext('.//{*}type') == 'UDPv4' for path in added)
