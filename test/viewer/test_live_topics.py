import io

import numpy as np
import pytest
from PIL import Image
from support.plotted import URDF, decode_rows

from skelarm_recording import FormatError
from skelarm_recording.messages.cdr import encode
from skelarm_recording.messages.joint_targets import JointTargets
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.values import make_header
from skelarm_recording.plots import encode_rows
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.viewer.live_topics import LiveTopics, sampler_settings
from skelarm_recording.viewer.query import Query
from skelarm_recording.viewer.settings import LiveViewSettings

TICK_NS = 100_000_000
START_NS = 1000 * 10**9
TYPES = {
    '/joint_states': 'sensor_msgs/msg/JointState',
    '/goal': 'sensor_msgs/msg/JointState',
    '/level': 'std_msgs/msg/Float64',
    '/robot_description': 'std_msgs/msg/String',
    '/eye/compressed': 'sensor_msgs/msg/CompressedImage',
}


@pytest.fixture
def live():
    live = LiveTopics(sampler_settings(LiveViewSettings(rate=10)), '/goal')
    for name, kind in TYPES.items():
        live.add_topic(standard_topic(name, kind))
    return live


def joints(**positions):
    return {
        'header': make_header(0),
        'name': list(positions),
        'position': np.array(list(positions.values()), float),
        **dict.fromkeys(('velocity', 'effort'), np.empty(0)),
    }


def send(live, tick, messages=()):
    now_ns = START_NS + tick * TICK_NS
    topics = {n: standard_topic(n, TYPES[n]) for n in TYPES}
    sent = [
        (name, now_ns, encode(values, topics[name].schema))
        for name, values in dict(messages).items()
    ]
    # Frames close two ticks later.
    readings = [('', now_ns, b''), *sent, ('', now_ns + TICK_NS // 2, b'')]
    live.write(Drain.of_messages(topics, readings, 100 * tick))


def move(live, ticks):
    for tick in ticks:
        send(live, tick, {'/joint_states': joints(shoulder=tick, elbow=-tick)})


def by_id(result):
    ids = [channel['id'] for channel in result['channels']]
    return dict(zip(ids, result['data'].T, strict=True))


@pytest.mark.slow
def test_only_the_last_minute_is_kept_and_only_new_rows_are_sent(live):
    assert decode_rows(encode_rows(live.rows.fetch()))['channels'] == []
    move(live, range(700))
    first = live.rows.fetch()
    assert by_id(first)['shoulder'].tolist() == list(range(98, 698))
    move(live, range(700, 702))
    second = decode_rows(encode_rows(live.rows.fetch(0, first['end'], first['epoch'])))
    assert second['fresh'] is False
    assert second['data'][:, 0].tolist() == [698, 699]


def test_a_late_topic_and_a_late_robot_description_keep_the_history(live):
    move(live, range(10))
    first = live.rows.fetch()
    send(live, 10, {'/level': {'data': 7.0}, '/robot_description': {'data': URDF}})
    move(live, range(10, 15))
    second = live.rows.fetch(0, first['end'], first['epoch'])
    assert second['fresh'] is True
    assert second['start'] == 0
    assert second['channels'][0]['upper'] == 1
    np.testing.assert_array_equal(by_id(second)['level.data'], [np.nan] * 10 + [7] * 3)


def test_a_command_stands_as_the_reference_of_the_joints_that_it_names(live):
    move(live, range(2))
    send(live, 2, {'/goal': joints(elbow=0.5)})
    move(live, range(2, 40))
    result = live.rows.fetch()
    assert result['ref_cols'] == [0, 1]
    assert result['ref_label'] == '/goal'
    np.testing.assert_array_equal(result['ref'], [[np.nan] * 2] * 2 + [[np.nan, 0.5]] * 36)


def test_a_silent_source_is_a_gap_and_a_problem(live):
    move(live, [*range(30), *range(60, 70)])
    shoulder = by_id(live.rows.fetch())['shoulder']
    assert np.isnan(shoulder[36:60]).all()
    assert np.isfinite(shoulder[np.r_[:33, 60:67]]).all()
    live.update_status({'/imu': 'there is no such topic'})
    assert live.status()['health']['problems'] == [
        '/imu has no messages: there is no such topic',
        '/joint_states went silent from 2.90 s to 6.00 s',
    ]


def test_a_simulator_reset_starts_the_plots_afresh(live):
    move(live, range(500, 520))
    before = live.rows.fetch()
    move(live, range(6))
    after = live.rows.fetch(0, before['end'], before['epoch'])
    assert after['fresh'] is True
    assert by_id(after)['shoulder'].tolist() == [0, 1, 2, 3]
    live.update_status({})
    assert 'clock jumped back from 1051.950 s to 1000.000 s' in live.status()['notes'][0]


def test_a_message_in_flight_at_a_reset_is_not_drawn_in_the_next_run(live):
    move(live, range(70, 80))
    late = {**joints(shoulder=99, elbow=99), 'header': make_header(START_NS + 79 * TICK_NS)}
    send(live, 0, {'/joint_states': late})
    move(live, range(1, 90))
    assert 99 not in by_id(live.rows.fetch())['shoulder']
    assert 79 in by_id(live.rows.fetch())['shoulder']


def test_the_image_at_a_time_is_served_and_bad_messages_become_notes(live):
    def grey(level):
        file = io.BytesIO()
        Image.new('L', (8, 8), level).save(file, 'PNG')
        data = np.frombuffer(file.getvalue() if level else b'junk', np.uint8)
        return {'/eye/compressed': {'header': make_header(0), 'format': 'png', 'data': data}}

    for tick, level in ((0, 50), (10, 100), (20, 0)):
        send(live, tick, grey(level))
    send(live, 30, {'/robot_description': {'data': '<robot'}})
    for time, level in (('0.9', 50), ('2.5', 100)):
        reply = live.routes['image'](Query({'camera': '/eye/compressed', 'time': time}))
        assert Image.open(io.BytesIO(reply.body)).getpixel((0, 0)) == (level,) * 3
    live.update_status({})
    camera, robot = sorted(live.status()['notes'])
    assert camera.startswith('/eye/compressed cannot be shown')
    assert robot.startswith('no limits are taken from /robot_description')


def point(seconds, *positions):
    return {'positions': positions, 'time_from_start': {'sec': seconds, 'nanosec': 0}}


@pytest.mark.parametrize(
    'command',
    [
        joints(b=2, a=1),
        {'data': np.array([1.0, 2.0])},
        {'joint_names': ['b', 'a'], 'points': [point(0, 0, 0), point(4, 8, 4)]},
        {'joint_names': ['a', 'b'], 'reference': {'positions': [1, 2]}},
        {'joint_names': ['a', 'b'], 'desired': {'positions': [1, 2]}},
    ],
)
def test_every_kind_of_command_gives_targets_by_name(command):
    targets = JointTargets()
    targets.update(command, 5 * 10**9, ['a', 'b'])
    assert targets.at(6 * 10**9) == {'a': 1, 'b': 2}


@pytest.mark.parametrize(
    ('command', 'cause'),
    [({'data': np.zeros(3)}, '3 positions for 2 joints'), ({'linear': {}}, 'no joint positions')],
)
def test_a_message_that_commands_no_joints_is_refused(command, cause):
    with pytest.raises(FormatError, match=cause):
        JointTargets().update(command, 0, ['a', 'b'])


def test_a_video_stream_is_shown_from_its_first_key_frame(live):
    from support.footage import number_of, packets

    for number, packet in packets('h264')[3:]:
        values = {'header': make_header(0), 'format': 'h264', 'data': np.frombuffer(packet, 'u1')}
        send(live, number - 3, {'/eye/compressed': values})
    assert not live.routes['image'](Query({'camera': '/eye/compressed', 'time': '0.5'})).body
    reply = live.routes['image'](Query({'camera': '/eye/compressed', 'time': '2.05'}))
    assert number_of(np.array(Image.open(io.BytesIO(reply.body)))) in (22, 23)
