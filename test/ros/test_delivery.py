"""Every message arrives, or is counted, whatever the publisher's settings and the machine's."""

import signal
import sys
import time

import pytest
from support.harness import health, image, noise
from support.processes import children_of, has_ended, wait_until

from skelarm_recording import open_recording

pytest.importorskip('rclpy')

from rclpy.duration import Duration
from rclpy.qos import QoSProfile
from rclpy.serialization import serialize_message
from rclpy.utilities import get_rmw_implementation_identifier
from std_msgs.msg import Float64, String
from support.speaker import has_sequence_numbers

from skelarm_recording.ros import dds_profile
from skelarm_recording.ros.message_types import to_message

pytestmark = pytest.mark.filterwarnings('ignore::skelarm_recording.RecordingWarning')
needs_fast_dds = pytest.mark.skipif(
    'fastrtps' not in get_rmw_implementation_identifier(), reason='it is about Fast DDS'
)
DATA_SHARING = """<dds xmlns="http://www.eprosima.com"><profiles>
  <data_writer profile_name="writer" is_default_profile="true">
    <qos><data_sharing><kind>AUTOMATIC</kind></data_sharing></qos>
    <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
  </data_writer>
  <data_reader profile_name="reader" is_default_profile="true">
    <qos><data_sharing><kind>AUTOMATIC</kind></data_sharing></qos>
    <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
  </data_reader>
</profiles></dds>"""
#: Sends 400 numbers from a history of 10.
COUNTER = """
import time, rclpy
from rclpy.duration import Duration
from std_msgs.msg import Float64
rclpy.init()
publisher = rclpy.create_node('counter').create_publisher(Float64, 'value', 10)
while not publisher.get_subscription_count():
    time.sleep(0.01)
time.sleep(0.5)
for number in range(400):
    publisher.publish(Float64(data=float(number)))
    time.sleep(0.005)
publisher.wait_for_all_acked(Duration(seconds=10))
"""
#: ``net.core.rmem_max`` on Ubuntu.
STOCK_BUFFER_BYTES = 212_992


def values(path):
    return open_recording(path).table('/value')['data'].tolist()


def count_up(publisher, numbers, pause=0.005):
    for number in numbers:
        publisher.publish(Float64(data=float(number)))
        time.sleep(pause)


def profile_variables(path):
    variable = dds_profile.FAST_DDS_2 if dds_profile._has_fast_dds_2() else dds_profile.FAST_DDS_3
    return {dds_profile.FAST_DDS_2: '', dds_profile.FAST_DDS_3: '', variable: str(path)}


@needs_fast_dds
def test_data_sharing_loses_nothing(spawn, record, tmp_path):
    (tmp_path / 'sharing.xml').write_text(DATA_SHARING)
    env = {**profile_variables(tmp_path / 'sharing.xml'), 'RMW_FASTRTPS_USE_QOS_FROM_XML': '1'}
    recorder = record('/value', env=env)
    assert spawn.command(sys.executable, '-c', COUNTER, env=env).finish() == 0
    assert recorder.stop() == 0
    assert values(tmp_path / 'run.lac') == list(range(400))


def test_messages_are_taken_before_their_lifespan_ends(speaker, record, tmp_path):
    qos = QoSProfile(depth=400, lifespan=Duration(seconds=0.1))
    publisher = speaker.node.create_publisher(Float64, '/value', qos)
    recorder = record('/value')
    speaker.matched(publisher)
    speaker.until_status(ready=True)
    count_up(publisher, range(400), pause=0.003)
    speaker.until(lambda: open_recording(tmp_path / 'run').log.count('/value') == 400, 20)
    assert recorder.stop() == 0
    assert values(tmp_path / 'run.lac') == list(range(400))


def test_a_stall_that_loses_messages_fails_check(speaker, record, tmp_path, run_cli):
    publisher = speaker.advertise('/value', 'std_msgs/msg/Float64', reliable=False)
    ballast = speaker.advertise('/note', reliable=False)
    recorder = record('/value', '/note', '--formats', 'lac')
    speaker.matched(publisher, ballast)
    speaker.until_status(ready=True)
    count_up(publisher, range(150), pause=0.01)
    recorder.send_signal(signal.SIGSTOP)
    for size in (30_000, 10):  # This fills the socket, so that what follows in the stall is lost.
        data = serialize_message(String(data='x' * size))
        for _ in range(5000):
            ballast.publish(data)
    count_up(publisher, range(150, 400))
    recorder.send_signal(signal.SIGCONT)
    count_up(publisher, range(400, 600))
    assert recorder.stop() == 0
    report = health(open_recording(tmp_path / 'run.lac'), '/value')
    if has_sequence_numbers():
        assert report['lost'] > 0
        assert report['lost'] + report['stored'] == 600
    else:
        assert report['stalls']
        assert not report['gaps']
    assert run_cli('check', tmp_path / 'run.lac').code == 1


def test_a_running_publishers_past_is_a_late_start_and_no_loss(speaker, record, tmp_path, run_cli):
    publisher = speaker.advertise('/value', 'std_msgs/msg/Float64', depth=10)
    recorder = record('/value')
    recorder.send_signal(signal.SIGSTOP)  # As on a machine that is too busy to load it.
    count_up(publisher, range(150), pause=0.01)
    recorder.send_signal(signal.SIGCONT)
    numbers = iter(range(150, 10**6))
    speaker.until(lambda: count_up(publisher, [next(numbers)], 0) or speaker.status.get('ready'))
    count_up(publisher, [next(numbers) for _ in range(60)], pause=0.01)
    assert recorder.stop() == 0
    stored = values(tmp_path / 'run.lac')
    assert stored == list(range(int(stored[0]), int(stored[-1]) + 1))
    report = health(open_recording(tmp_path / 'run.lac'), '/value')
    assert not report['lost']
    assert run_cli('check', tmp_path / 'run.lac').code == 0
    if has_sequence_numbers():
        assert report['unheard'] == stored[0]
        assert report['late_start'] > 1


@needs_fast_dds
def test_a_best_effort_720p_camera_is_whole_with_stock_socket_buffers(
    speaker, record, tmp_path, project
):
    # Asking for the stock limit gives the buffer that the kernel would grant under it.
    name = 'fastdds_listener.xml' if dds_profile._has_fast_dds_2() else 'fastdds3_listener.xml'
    shipped = (project / 'config' / name).read_text()
    assert '67108864' in shipped
    (tmp_path / 'stock.xml').write_text(shipped.replace('67108864', str(STOCK_BUFFER_BYTES)))
    camera = speaker.advertise('/image_raw', reliable=False)
    recorder = record(
        '/image_raw', '--formats', 'mcap', env=profile_variables(tmp_path / 'stock.xml')
    )
    speaker.matched(camera)
    speaker.until_status(ready=True)
    frames = [image(noise(seed, (720, 1280, 3))) for seed in range(3)]
    sent = [serialize_message(to_message(frame, camera.msg_type)) for frame in frames] * 10
    for number, data in enumerate(sent):
        if number in (0, 3):  # Three images outlast a recorder that does not run at all.
            recorder.send_signal(signal.SIGCONT if number else signal.SIGSTOP)
        camera.publish(data)
        time.sleep(1 / 15)
    speaker.until(lambda: open_recording(tmp_path / 'run').log.count('/image_raw') == 30, 20)
    children = children_of(recorder.pid)
    assert recorder.stop() == 0
    stored = [message.data for message in open_recording(tmp_path / 'run.mcap').messages()]
    assert stored == sent
    wait_until(lambda: all(map(has_ended, children)))
