"""What the settings choose: topics, windows, several recordings, requests and QoS."""

import dataclasses
import itertools

import pytest
from support.bags import SECOND, Messages
from support.played import MS, START, TOPICS, Bench, joints, pose, recording_of, text

from skelarm_recording import ParameterError
from skelarm_recording.formats.bag import qos
from skelarm_recording.formats.bag.qos_file import read_qos_file
from skelarm_recording.playback.offered_qos import offered_profile
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.reading.interleaved import interleave
from skelarm_recording.reading.opening import open_bag_messages

ROS2 = Messages()
TENTHS = [joints(ms) for ms in range(0, 1001, 100)]


@pytest.mark.parametrize(
    ('settings', 'played'),
    [
        ({'regex': '/(pose|ev.*)'}, {'/pose', '/event'}),
        ({'regex': '/pose', 'topics': ('/event',)}, {'/pose', '/event'}),
        ({'exclude_regex': '.*_states'}, {'/pose', '/event'}),
        ({'regex': '/.*e.*', 'exclude_regex': '/p.*', 'exclude': ('/event',)}, {'/joint_states'}),
    ],
)
def test_regular_expressions_add_to_the_named_topics_and_exclusions_win(settings, played):
    bench = Bench([joints(0), pose(0), text('/event', 0, 'go')], **settings).run()
    assert {topic for _, topic, _ in bench.sent} == {'clock', *played}
    assert bench.warnings == []


def test_a_regular_expression_that_fits_only_part_of_a_name_is_reported():
    with pytest.raises(ParameterError, match='regex joint fits no whole name among /joint_states'):
        Bench(TENTHS, regex='joint')
    assert 'exclude_regex joint fits no' in Bench(TENTHS, exclude_regex='joint').warnings[0]


@pytest.mark.parametrize(('duration', 'last'), [(0.0, 300), (0.1, 300), (0.4, 500)])
def test_the_later_of_until_and_duration_ends_playback(duration, last):
    bench = Bench(TENTHS, start_offset=0.1, until_ns=START + 300 * MS, duration=duration).run()
    assert bench.positions() == list(range(100, last + 1, 100))


def test_an_end_before_the_start_is_refused():
    with pytest.raises(ParameterError, match='until_ns is 5, but playback starts later'):
        Bench(TENTHS, until_ns=5)


def test_each_pass_of_a_loop_has_the_delay():
    bench = Bench([joints(0), joints(100)], delay=1.0, loop=True).run(2400)
    assert bench.times() == [1000, 1100, 2200, 2300]


def test_several_recordings_play_in_one_order_and_each_brings_its_latched_state():
    first = recording_of([text('/mode', 0, 'arm'), joints(0), joints(200), joints(400)])
    second = recording_of([text('/mode', 1, 'base'), joints(100), joints(300), pose(500)])
    bench = Bench([], recording=interleave([first, second]), start_offset=0.15).run()
    assert [values['data'] for values in bench.of('/mode')] == ['arm', 'base']
    assert bench.positions() == [100, 200, 300, 400]
    assert bench.times() == [0, 50, 150, 250]
    assert bench.times('/pose') == [350]


def test_recordings_that_disagree_about_a_type_are_refused():
    other = {'/pose': dataclasses.replace(TOPICS['/event'], name='/pose')}
    with pytest.raises(ParameterError, match='/pose is a geometry_msgs/msg/PoseStamped in'):
        interleave([recording_of([pose(0)]), recording_of([text('/pose', 0, 'x')], other)])


@pytest.mark.parametrize(('stamps', 'jumps'), [('original', 1), ('rising', 0)])
def test_a_bag_plays_on_after_its_clock_is_reset(tmp_path, stamps, jumps):
    runs = [ROS2.ramp(20, SECOND // 20, start_ns) for start_ns in (10 * SECOND, 2 * SECOND)]
    with open_bag_messages(ROS2.write(tmp_path / 'bag', runs[0] + runs[1], 'sqlite3')) as bag:
        bench = Bench([], recording=bag, stamps=stamps).run()
        with pytest.raises(ParameterError, match='bag jumps, so its messages have no one order'):
            interleave([bag, recording_of(TENTHS)])
    assert bench.positions() == [*range(20), *range(20)]
    assert bench.times()[-1] == pytest.approx(1920, abs=50)
    for times in (bench.of('clock'), bench.stamps()):
        assert sum(b < a for a, b in itertools.pairwise(times)) == jumps


def test_the_offer_suits_whoever_any_recorded_publisher_suited():
    strict = qos.QosProfile(deadline=(0, 100 * MS), lifespan=(1, 0), reliability=qos.BEST_EFFORT)
    manual = qos.QosProfile(
        deadline=(0, 0), lifespan=(2, 0), liveliness=3, liveliness_lease_duration=(5, 0)
    )
    topic = dataclasses.replace(TOPICS['/pose'], qos=qos.profiles_text([strict, manual]))
    offered = offered_profile(topic, PlaybackSettings(), {})
    assert offered == manual._replace(history=qos.KEEP_ALL, depth=0, deadline=(0, 100 * MS))
    assert offered_profile(topic, PlaybackSettings(step=0.1), {}).lifespan == qos.INFINITE


def test_a_qos_file_sets_any_policy_and_the_parameter_wins_over_it(tmp_path):
    path = tmp_path / 'qos.yaml'
    path.write_text(
        'pose:\n  reliability: best_effort\n  durability: transient_local\n  depth: 3\n'
        '  deadline: {sec: 0, nsec: 1500000000}\n'
    )
    settings = PlaybackSettings(qos=('/pose:reliable',))
    offered = offered_profile(TOPICS['/pose'], settings, read_qos_file(path)['/pose'])
    assert offered == qos.QosProfile(depth=3, durability=1, deadline=(1, 500 * MS))


@pytest.mark.parametrize(
    ('content', 'cause'),
    [
        (None, 'No such file'),
        ('', 'must map topics'),
        ('/a: [', 'line 1: expected'),
        ('/a:\n\tdepth: 1', 'line 2: found character'),
        ('/a: reliable', '/a must have policies'),
        ('/a: {reliabilty: reliable}', 'policy reliabilty, which is not among'),
        ('/a: {history: all}', 'history of /a must be one of system_default, keep_last, keep_all'),
        ('/a: {depth: -1}', 'depth of /a must be a whole number'),
        ('/a: {deadline: {sec: 1}}', 'deadline of /a must have sec and nsec'),
    ],
)
def test_a_wrong_qos_file_is_refused_with_the_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / 'qos.yaml').write_text(content)
    with pytest.raises(ParameterError, match=f'qos.yaml: .*{cause}'):
        read_qos_file(tmp_path / 'qos.yaml')
