import contextlib
import dataclasses
import fcntl
import inspect
import os
import pty
import select
import signal
import struct
import subprocess
import sys
import termios
import threading
import time

import numpy as np
import pytest

pytest.importorskip('rclpy')

from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import LivelinessPolicy, QoSProfile
from rclpy.serialization import serialize_message
from rclpy.utilities import get_rmw_implementation_identifier
from std_srvs.srv import SetBool
from support.harness import import_values
from support.played import MS, START, TOPICS, joints, pose, recording_of, static_frame, text, tick

from skelarm_recording.formats.bag.qos import QosProfile, profiles_text
from skelarm_recording.messages.cdr import LITTLE_ENDIAN_CDR, encode
from skelarm_recording.messages.images.pixels import array_to_image
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import make_header, to_json, to_values
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.ros.dds_profile import FAST_DDS_2, FAST_DDS_3
from skelarm_recording.ros.message_types import definition_of, message_class
from skelarm_recording.ros.playback.node_under_test import RosNodeUnderTest
from skelarm_recording.ros.playback.playing import Playback
from skelarm_recording.ros.runtime import ros_context
from skelarm_recording.writing.settings import RecorderSettings

JOINTS = ('/joint_states', 'sensor_msgs/JointState')
CLOCK = ('/clock', 'rosgraph_msgs/Clock')
WAIT = ('--wait-for-subscribers', '/joint_states')
TEN_SECONDS = [joints(ms) for ms in range(0, 10_001, 100)]

LISTENER = """
import rclpy
from sensor_msgs.msg import JointState

rclpy.init()
node, got = rclpy.create_node('listener'), []
node.create_subscription(JointState, 'joint_states', got.append, 200)
print('listening', flush=True)
while True:
    rclpy.spin_once(node)
    print('got', len(got), flush=True)
"""


@pytest.fixture
def archive(tmp_path):
    def write(entries, *extra_topics):
        known = {**TOPICS, **{topic.name: topic for topic in extra_topics}}
        topics = [known[name] for name in dict.fromkeys(entry[0] for entry in entries)]
        ordered = sorted(entries, key=lambda entry: entry[1])
        settings = RecorderSettings(rate=0.0, all=True)
        return import_values({'lac': tmp_path / 'run.lac'}, topics, ordered, settings)[0]

    return write


@pytest.fixture
def play(spawn):
    return lambda *words: spawn('skelarm_recording', 'play', *words)


@contextlib.contextmanager
def playing(entries, topics=TOPICS, **settings):
    """Play messages from memory, on a thread."""
    stop = threading.Event()
    with ros_context() as context:
        node = Node('playback', context=context)
        recording = recording_of(entries, topics)
        run = Playback(node, recording, PlaybackSettings(**settings), stop.is_set)
        thread = threading.Thread(target=run.run)
        thread.start()
        try:
            yield run
        finally:
            stop.set()
            thread.join()
            node.destroy_node()


def positions(messages):
    return [message.position[0] for message in messages]


def ms_of(time_message):
    return (time_message.sec * 1000 * MS + time_message.nanosec - START) / MS


def image(ms, pixels):
    header = make_header(START + ms * MS, 'lens')
    return (
        '/camera/image_raw',
        START + ms * MS,
        {'header': header, **array_to_image(pixels, 'bgr8')},
    )


def test_a_short_recording_waits_for_its_subscriber_and_arrives_whole(archive, play, audience):
    pixels = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    sent = [*(joints(ms) for ms in range(0, 201, 10)), image(0, pixels), image(200, pixels[::-1])]
    player = play(archive(sent), *WAIT, '/camera/*')
    player.wait_for('waiting for a subscriber on /joint_states, /camera/image_raw')
    audience.listen(*JOINTS)
    audience.listen('/camera/image_raw', 'sensor_msgs/Image', reliable=False)
    assert audience.until_exit(player) == 0
    audience.until(lambda: sum(map(len, audience.got.values())) == len(sent))
    for topic, messages in audience.got.items():
        got = [to_json(to_values(message, TOPICS[topic].schema)) for message in messages]
        assert got == [to_json(values) for name, _, values in sent if name == topic]


def test_a_raw_subscriber_gets_the_very_bytes_that_were_recorded(audience):
    def string(data):
        return LITTLE_ENDIAN_CDR + struct.pack('<I', len(data) + 1) + data + b'\0'

    kinds = {'/text': 'std_msgs/msg/String', '/range': 'sensor_msgs/msg/Range'}
    kinds['/number'] = 'std_msgs/msg/Int32'
    topics = {name: Topic(name, kind, definition_of(kind)) for name, kind in kinds.items()}
    topics['/undefined'] = Topic('/undefined', kinds['/text'])
    schema = topics['/range'].schema
    far = {field.name: float(np.finfo('f4').max) for field in schema.fields}
    far |= {'header': make_header(START, 'sonar'), 'radiation_type': 0}
    sent = {
        '/text': [string(b'55 \xb0C!!'), string(b'a\0b'), LITTLE_ENDIAN_CDR + b'\xff' * 4],
        '/range': [encode(far, schema), encode(far, schema) + b'spare bytes!'],
        '/number': [b'\0\0\0\0' + struct.pack('>i', 7)],
        '/undefined': [string(b'abc')],
    }
    got = {name: [] for name in topics}
    for name, topic in topics.items():
        kind = message_class(topic.type)
        audience.node.create_subscription(kind, name, got[name].append, 10, raw=True)
    entries = [(name, START, data) for name, payloads in sent.items() for data in payloads]
    with playing(entries, topics, wait_for_subscribers=tuple(topics)):
        audience.until(lambda: sum(map(len, got.values())) == len(entries))
    assert got == sent


def test_spare_bytes_after_a_type_of_fixed_size_do_not_stop_playback(audience):
    topic = Topic('/number', 'std_msgs/msg/Int32', 'int32 data')
    got = audience.listen(topic.name, topic.type)
    payloads = [encode({'data': 1}, topic.schema) + bytes(400), encode({'data': 2}, topic.schema)]
    entries = [(topic.name, START, data) for data in payloads]
    with playing(entries, {topic.name: topic}, wait_for_subscribers=(topic.name,)):
        audience.until(lambda: len(got) == 2)
    assert [number.data for number in got] == [1, 2]


def test_a_type_that_has_changed_goes_by_field_names_and_is_restamped(audience, capfd):
    definition = definition_of('sensor_msgs/msg/Temperature').partition('=' * 80)
    fields = 'int8 gone\nfloat32 temperature\nstd_msgs/Header header\n'
    old = Topic('/heat', 'sensor_msgs/msg/Temperature', fields + ''.join(definition[1:]))
    values = {'gone': 1, 'temperature': 21.5, 'header': make_header(START, 'probe')}
    got = audience.listen(old.name, old.type)
    entries = [(old.name, START, encode(values, old.schema))]
    with playing(entries, {old.name: old}, wait_for_subscribers=(old.name,), stamps='now'):
        audience.until(lambda: got)
    assert got[0].temperature == 21.5
    assert got[0].variance == 0
    assert got[0].header.frame_id == 'probe'
    assert got[0].header.stamp.sec == pytest.approx(time.time(), abs=60)
    assert 'fields go by name' in capfd.readouterr().err


def test_a_late_subscriber_gets_what_each_of_two_nodes_latched_before_the_offset(audience):
    latched = [text('/mode', 0, 'arm', 1), text('/mode', 1, 'old', 2), text('/mode', 2, 'base', 2)]
    with playing([*latched, *TEN_SECONDS], start_offset=5.0, start_paused=True) as run:
        audience.until(lambda: run.player.sent == 3)
        modes = audience.listen('/mode', 'std_msgs/String', latched=True)
        audience.until(lambda: len(modes) == 2)
    assert [mode.data for mode in modes] == ['arm', 'base']


def test_a_subscriber_that_asks_for_the_recorded_deadline_and_liveliness_is_served(audience):
    recorded = QosProfile(deadline=(2, 0), liveliness=3, liveliness_lease_duration=(4, 0))
    topic = dataclasses.replace(TOPICS['/joint_states'], qos=profiles_text([recorded]))
    asked = QoSProfile(
        depth=200,
        deadline=Duration(seconds=2),
        liveliness=LivelinessPolicy.MANUAL_BY_TOPIC,
        liveliness_lease_duration=Duration(seconds=4),
    )
    got = []
    audience.node.create_subscription(message_class(topic.type), topic.name, got.append, asked)
    with playing(TEN_SECONDS, {topic.name: topic}, rate=0.0):
        audience.until(lambda: len(got) == len(TEN_SECONDS))
    assert positions(got) == list(range(0, 10_001, 100))


@pytest.mark.parametrize(('source', 'asked'), [('server', [True, False]), ('client', [False])])
def test_recorded_requests_are_sent_once_and_none_from_before_the_start(audience, source, asked):
    if not hasattr(SetBool, 'Event'):
        pytest.skip('Humble has no service introspection')
    kind = 'std_srvs/srv/SetBool_Event'
    topic = Topic('/enable/_service_event', kind, definition_of(kind))

    def event(ms, event_type, *requests):
        message = SetBool.Event(request=[SetBool.Request(data=data) for data in requests])
        message.info.event_type = event_type
        return topic.name, START + ms * MS, serialize_message(message)

    got = []
    audience.node.create_service(
        SetBool, '/enable', lambda request, reply: got.append(request.data) or reply
    )
    events = [event(0, 0, True), event(1, 1, True), event(20, 1, True), event(21, 2)]
    events += [event(30, 0, False), event(31, 1, False), event(32, 2), event(33, 3)]
    unused = dataclasses.replace(topic, name='/unused/_service_event')
    events.append((unused.name, *event(40, 2)[1:]))
    topics = {topic.name: topic, unused.name: unused}
    with playing(events, topics, service_requests=source, start_offset=0.01) as run:
        audience.until(lambda: run.ended)
    assert got == asked
    assert run.player.sent == len(asked)
    assert run.warnings == [f'/unused was not called: no request was reported by a {source}']


def test_playback_waits_for_a_subscriber_that_is_slow_to_answer_discovery(spawn):
    listener = spawn.command(sys.executable, '-c', LISTENER)
    listener.wait_for('listening')
    listener.send_signal(signal.SIGSTOP)
    try:
        with playing(TEN_SECONDS, rate=0.0) as run:
            time.sleep(1)
            assert not run.player.sent
            listener.send_signal(signal.SIGCONT)
            listener.wait_for(f'got {len(TEN_SECONDS)}', 15)
    finally:
        listener.send_signal(signal.SIGCONT)


def test_a_wait_that_times_out_names_the_topic(archive, play):
    player = play(archive(TEN_SECONDS), *WAIT, '--timeout', '0.2')
    assert player.finish() == 1
    assert 'error: waited 0.2 s in vain for a subscriber on /joint_states' in player.output


def test_latched_values_from_before_the_offset_reach_a_late_subscriber(archive, play, audience):
    latched = [text('/mode', 0, 'idle'), text('/mode', 1, 'run'), static_frame(0, 'lidar')]
    player = play(
        archive([*latched, *TEN_SECONDS]), '--start-offset', '5', '--start-paused', *WAIT
    )
    got = audience.listen(*JOINTS)
    audience.until(lambda: got)
    modes = audience.listen('/mode', 'std_msgs/String', latched=True)
    audience.until(lambda: modes)
    assert [mode.data for mode in modes] == ['run']
    assert positions(got) == [5000]
    assert player.stop() == 0


def test_a_recorded_clock_gives_one_clock_that_never_steps_back(archive, play, audience):
    entries = [joints(ms) for ms in range(0, 500, 20)]
    entries += [pose(ms, stamp_ms=ms - 90) for ms in range(110, 480, 20)]
    entries += [tick(ms, START + (ms - 30) * MS) for ms in range(35, 480, 50)]
    ticks, counts = audience.listen(*CLOCK), set()
    words = ('--wait-for-subscribers', '/clock', '--ros-args', '-p', 'use_sim_time:=true')
    player = play(archive(entries), *words)
    audience.until(
        lambda: counts.add(audience.node.count_publishers('/clock')) or player.poll() is not None
    )
    audience.until(lambda: ticks and ms_of(ticks[-1].clock) == 480)
    readings = [ms_of(message.clock) for message in ticks]
    assert readings == sorted(readings)
    assert max(counts) == 1
    assert player.returncode == 0
    assert 'also publishes' not in player.output


@pytest.mark.parametrize('number', [signal.SIGINT, signal.SIGTERM])
def test_the_clock_stands_in_a_delay_and_a_signal_ends_the_paused_node(
    archive, play, audience, number
):
    ticks, got = audience.listen(*CLOCK), audience.listen(*JOINTS)
    audience.connect('pause')
    player = play(archive(TEN_SECONDS), '--delay', '300', *WAIT)
    audience.until(lambda: 'playing' in player.output)
    assert audience.call('pause').success
    seen = len(ticks)
    audience.until(lambda: len(ticks) > seen + 10)
    assert {ms_of(message.clock) for message in ticks} == {0}
    assert got == []
    assert player.stop(number, timeout=10) == 0
    assert 'Traceback' not in player.output


def test_three_passes_keep_clock_and_stamps_rising(archive, play, audience):
    ticks = audience.listen(*CLOCK)
    got = audience.listen(*JOINTS)
    player = play(archive(TEN_SECONDS[:21]), '--loop', '--stamps', 'rising', '--rate', '20', *WAIT)
    audience.until(lambda: len(got) >= 63)
    assert player.stop() == 0
    assert positions(got[:63]) == list(range(0, 2001, 100)) * 3
    assert [ms_of(message.header.stamp) for message in got[:63]] == list(range(0, 6300, 100))
    readings = [ms_of(message.clock) for message in ticks]
    assert readings == sorted(readings)


def test_large_frames_at_ten_times_all_reach_a_subscriber_that_froze(archive, spawn, play):
    psutil = pytest.importorskip('psutil')
    pixels = np.zeros((480, 640, 3), np.uint8)
    path = archive([image(10 * i, pixels) for i in range(400)])
    listener = spawn.command(sys.executable, '-c', FREEZING_LISTENER)
    player = play(path, '--rate', '10', '--wait-for-subscribers', '/camera/image_raw')
    listener.wait_for('freezing')
    player.wait_for('cannot keep up with rate 10')
    process = psutil.Process(player.pid)
    held = process.memory_info().rss
    listener.send_signal(signal.SIGCONT)
    listener.wait_for('400 in order: True')
    assert player.finish() == 0
    assert held < 400 * pixels.size


FREEZING_LISTENER = """
import os, signal, rclpy
from rclpy.qos import HistoryPolicy, QoSProfile
from sensor_msgs.msg import Image

def receive(image):
    stamps.append((image.header.stamp.sec, image.header.stamp.nanosec))
    if len(stamps) == 1:
        print('freezing')
        os.kill(os.getpid(), signal.SIGSTOP)

stamps = []
rclpy.init()
node = rclpy.create_node('listener')
keep_all = QoSProfile(history=HistoryPolicy.KEEP_ALL)
node.create_subscription(Image, '/camera/image_raw', receive, keep_all)
while len(stamps) < 400:
    rclpy.spin_once(node)
print('400 in order:', stamps == sorted(set(stamps)))
node.destroy_node()
"""


#: Fast DDS made to behave as Cyclone DDS does: a full writer blocks without limit.
BLOCKING_PROFILE = """
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <data_writer profile_name="blocking" is_default_profile="true">
    <topic><resourceLimitsQos>
      <max_samples>2</max_samples><allocated_samples>2</allocated_samples>
      <max_instances>1</max_instances><max_samples_per_instance>2</max_samples_per_instance>
    </resourceLimitsQos></topic>
    <qos><reliability>
      <kind>RELIABLE</kind><max_blocking_time><sec>3600</sec></max_blocking_time>
    </reliability></qos>
  </data_writer>
</profiles>
"""


def test_ctrl_c_ends_playback_that_is_blocked_in_a_publish(archive, spawn, tmp_path):
    if 'fastrtps' not in get_rmw_implementation_identifier():
        pytest.skip('the profile is for Fast DDS')
    (profile := tmp_path / 'blocking.xml').write_text(BLOCKING_PROFILE)
    path = archive([image(10 * i, np.zeros((2, 2, 3), np.uint8)) for i in range(400)])
    listener = spawn.command(sys.executable, '-c', FREEZING_LISTENER)
    words = ('play', path, '--rate', '0', '--wait-for-subscribers', '/camera/image_raw')
    player = spawn('skelarm_recording', *words, env={FAST_DDS_2: profile, FAST_DDS_3: profile})
    listener.wait_for('freezing')
    try:
        assert player.stop(timeout=8) == 0
    finally:
        listener.send_signal(signal.SIGCONT)
    assert 'playback is held up' in player.output


def test_rate_zero_loses_nothing_on_the_way_to_a_keep_all_subscriber(archive, play, audience):
    got = audience.listen(*JOINTS)
    player = play(archive([joints(ms) for ms in range(7000)]), '--rate', '0', *WAIT)
    player.wait_for('playing')
    audience.until(lambda: len(got) == 7000)
    assert positions(got) == list(range(7000))
    assert player.finish() == 0


def test_a_type_that_is_not_installed_is_skipped_with_one_warning(archive, play, audience):
    absent = Topic('/odd', 'absent_msgs/msg/Odd', 'string data')
    path = archive([*TEN_SECONDS, text('/odd', 1, 'x'), text('/odd', 2, 'y')], absent)
    got, player = audience.listen(*JOINTS), play(path, '--rate', '0', *WAIT)
    audience.until(lambda: len(got) == len(TEN_SECONDS))
    assert player.finish() == 0
    assert player.output.count('/odd') == 1
    assert 'absent_msgs/msg/Odd is not installed' in player.output


@pytest.fixture
def paused_node(archive, spawn, audience):
    """The node, started paused by ROS arguments alone, with its joints on ``/old/joints``."""
    audience.listen('/old/joints', JOINTS[1])
    audience.connect('pause', 'resume', 'toggle_paused', 'play_next', 'stop', 'set_parameters')
    given = (
        f'input:={archive(TEN_SECONDS)}',
        'start_paused:=true',
        'wait_for_subscribers:=/old/*',
    )
    words = [word for item in given for word in ('-p', item)]
    player = spawn(
        'skelarm_recording.ros.playback', '--ros-args', '-r', '/joint_states:=/old/joints', *words
    )
    player.wait_for('paused: ')
    return player


def test_a_paused_node_steps_and_seeks_until_the_end(paused_node, audience):
    got = audience.got['/old/joints']
    assert audience.call('play_next').message == 'paused at 0.000 s'
    assert audience.call('play_next').message == 'paused at 0.100 s'
    assert audience.set('position', 7.25).successful
    audience.until(lambda: len(got) == 3)
    assert positions(got) == [0, 100, 7200]
    assert audience.set('position', 10).successful
    assert audience.call('play_next').message == 'there is no next message'


def test_the_node_refuses_a_position_or_a_rate_out_of_range(paused_node, audience):
    assert 'recording ends at 10 s' in audience.set('position', 11).reason
    assert not audience.set('rate', -1).successful


def test_services_resume_pause_and_stop_the_node(paused_node, audience):
    assert audience.set('rate', 0.001).successful
    assert audience.call('resume').message.startswith('playing')
    assert not audience.call('play_next').success
    assert audience.call('toggle_paused').message.startswith('paused')
    assert audience.call('stop').success
    assert paused_node.finish() == 0


def test_qos_can_be_overridden_and_a_second_clock_is_warned_of(archive, play, audience):
    audience.node.create_publisher(message_class(CLOCK[1]), '/clock', 1)
    qos = ('--qos', '/joint*:best_effort', '/joint_states:transient_local')
    player = play(archive(TEN_SECONDS), '--start-paused', *qos)
    player.wait_for('another node also publishes /clock')
    audience.until(lambda: audience.node.get_publishers_info_by_topic('/joint_states'))
    offered = audience.node.get_publishers_info_by_topic('/joint_states')[0].qos_profile
    assert offered.reliability.name == 'BEST_EFFORT'
    assert offered.durability.name == 'TRANSIENT_LOCAL'


def test_lockstep_gives_a_slow_node_with_a_queue_of_one_every_frame(archive, play, audience):
    answers = audience.node.create_publisher(message_class('std_msgs/Empty'), '/done', 1)

    def work_slowly(message):
        time.sleep(0.02)
        got.append(message)
        if len(got) < 30:
            answers.publish(answers.msg_type())

    got = audience.listen(*JOINTS, depth=1, callback=work_slowly)
    entries = [*(joints(ms) for ms in range(0, 80, 2)), pose(3), text('/done', 1, 'old')]
    path = archive(entries, Topic('/done', 'std_msgs/msg/String', 'string data'))
    player = play(path, '--lockstep', '/done', '--timeout', '4')
    assert audience.until_exit(player) == 1
    assert positions(got) == list(range(0, 60, 2))
    assert 'not playing /done' in player.output
    assert 'no answer on /done within 4 s of message 30 on /joint_states' in player.output


def test_lockstep_subscribes_with_a_callback_that_python_3_10_can_inspect(audience):
    audience.node.create_publisher(message_class('std_msgs/Empty'), '/done', 1)
    with contextlib.closing(RosNodeUnderTest(audience.node, ['/done'])) as node:
        audience.until(lambda: not node.subscribe())
        assert inspect.isfunction(node._subscriptions['/done'].callback)


@pytest.mark.parametrize(
    ('words', 'cause'),
    [
        (['absent.lac'], 'absent.lac'),
        ([], 'input is not set'),
        (['{}', '--wait-for-subscribers', '/typo'], '/typo, which is not among /joint_states'),
        (['{}', '--ros-args', '--loop'], 'Put other flags before --ros-args'),
        (['{}', '--lockstep', '/not a name'], 'not a topic name'),
        (['{}', '--ros-args', '-p', 'start_offest:=1'], 'did you mean start_offset'),
    ],
)
def test_bad_input_gives_its_cause_and_no_traceback(archive, ros_domain, run_cli, words, cause):
    path = archive(TEN_SECONDS[:2])
    code, _, err = run_cli('play', *(word.format(path) for word in words))
    assert code == 1
    assert err.startswith('error: ')
    assert cause in err


def test_no_progress_line_is_drawn_on_a_terminal_that_launch_emulates(archive, ros_domain):
    screen, terminal = pty.openpty()
    command = [sys.executable, '-m', 'skelarm_recording', 'play', archive(TEN_SECONDS[:3])]
    try:
        subprocess.run(command, stdin=subprocess.DEVNULL, stderr=terminal, check=True, timeout=60)
        shown = os.read(screen, 4096)
    finally:
        os.close(screen)
        os.close(terminal)
    assert b'playing: ' in shown
    assert b'0.20 s' not in shown


@pytest.mark.parametrize('ending', ['ctrl-c', 'sigterm', 'end'])
def test_keys_work_in_a_terminal_which_is_restored(archive, audience, ending):
    got, screen = audience.listen(*JOINTS), bytearray()
    keyboard, terminal = pty.openpty()
    before = termios.tcgetattr(terminal)
    before[3] |= termios.NOFLSH  # Or Ctrl-C may discard the output that follows it.
    termios.tcsetattr(terminal, termios.TCSANOW, before)

    def shows(text):
        while select.select([keyboard], [], [], 0)[0]:
            screen.extend(os.read(keyboard, 4096))
        return text in screen

    def press(keys, expected):
        screen.clear()
        os.write(keyboard, keys)
        audience.until(lambda: shows(expected))

    words = ['play', str(archive(TEN_SECONDS[:6])), '--start-paused', *WAIT]
    player = subprocess.Popen(
        [sys.executable, '-m', 'skelarm_recording', *words],
        **dict.fromkeys(('stdin', 'stdout', 'stderr'), terminal),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    try:
        press(b'', b'0.00 / 0.50 s  1x  paused')
        assert termios.tcgetattr(terminal) != before
        press(b'\x1b[C\x1b[C', b'0.10 / 0.50 s')
        press(b'\x1b[A\x1b[A\x1b[B', b'1.1x')
        audience.until(lambda: positions(got) == [0, 100])
        if ending == 'sigterm':
            player.terminate()
        press({'ctrl-c': b'\x03', 'sigterm': b'', 'end': b' '}[ending], b'played')
        assert audience.until_exit(player) == 0
        assert (b'played 6' if ending == 'end' else b'played 2') in screen
        assert termios.tcgetattr(terminal) == before
    finally:
        print(screen.decode())
        player.kill()
        player.wait()
        os.close(keyboard)
        os.close(terminal)
