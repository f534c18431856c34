import dataclasses
import time

import pytest
from support.played import (
    MS,
    START,
    TOPICS,
    Bench,
    ListLog,
    joints,
    pose,
    recording_of,
    static_frame,
    text,
    tick,
)

from skelarm_recording import FormatError, ParameterError, Recording
from skelarm_recording.formats.bag.qos import TRANSIENT_LOCAL, QosProfile, profiles_text
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.playback.state import latched_depth
from skelarm_recording.recording.frames import ArrayFrames
from skelarm_recording.recording.joined import join_parts
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.sampling.latched import MAX_LOOK_BACK

SECOND = [joints(ms) for ms in range(0, 1001, 100)]
POSITIONS = list(range(0, 1001, 100))


def rising(numbers):
    return list(numbers) == sorted(numbers)


@pytest.mark.parametrize('rate', [1.0, 4.0, 0.5])
def test_messages_go_out_at_their_receive_times_divided_by_the_rate(rate):
    bench = Bench(SECOND, rate=rate).run()
    assert bench.times() == [ms / rate for ms in POSITIONS]
    assert bench.stamps() == bench.positions() == POSITIONS
    assert bench.player.finished


def test_rate_zero_never_waits():
    bench = Bench(SECOND, rate=0.0).run()
    assert bench.times() == [0] * 11
    assert bench.of('clock') == POSITIONS


def test_the_clock_is_published_at_its_rate_between_messages():
    bench = Bench([joints(0), joints(1000)], clock_rate=20.0).run()
    assert bench.of('clock') == bench.times('clock') == list(range(0, 1001, 50))


def test_the_clock_comes_before_each_message_and_never_passes_one_that_is_unsent():
    bench = Bench([joints(ms) for ms in range(0, 200, 7)], rate=3.0).run()
    clocks = [bench.sent[i - 1][2] for i, item in enumerate(bench.sent) if item[1] != 'clock']
    assert clocks == bench.stamps()


def test_the_clock_covers_a_stamp_that_ran_ahead_of_a_simulators_tick():
    bench = Bench([joints(0, stamp_ms=10), joints(10, stamp_ms=20)], clock='simulated').run()
    assert bench.of('clock')[0] == 10
    assert bench.sent[-2][1:] == ('clock', 20)


def test_latency_is_kept():
    bench = Bench([joints(0), pose(300, stamp_ms=100), joints(200)]).run()
    assert bench.times('/pose') == [300]
    assert bench.stamps('/pose') == [100]


def test_offset_and_duration_choose_a_window():
    bench = Bench(SECOND, start_offset=0.3, duration=0.4).run()
    assert bench.positions() == [300, 400, 500, 600, 700]
    assert bench.times() == [0, 100, 200, 300, 400]


def test_topics_and_exclude_take_globs():
    entries = [*SECOND, pose(5), text('/event', 6, 'x')]
    bench = Bench(entries, topics=('/*e', 'event'), exclude=('/pose', '/typo')).run()
    assert {topic for _, topic, _ in bench.sent} == {'clock', '/event'}
    assert bench.warnings == ['/typo fits no topic of the recording']


def test_an_offset_starts_with_the_last_latched_values_and_the_current_state():
    entries = [
        *(text('/mode', ms, mode) for ms, mode in [(0, 'idle'), (10, 'run'), (5500, 'stop')]),
        *(static_frame(ms, child) for ms, child in enumerate(['lidar', 'camera', 'lidar'])),
        text('/event', 100, 'open the gripper'),
        joints(4000, ['grip']),
        *(joints(ms) for ms in (4800, 4900, 5100)),
    ]
    bench = Bench(entries, start_offset=5.0, start_paused=True).run(100)
    assert bench.of('/mode') == [{'data': 'run'}]
    frames = [values['transforms'][0]['child_frame_id'] for values in bench.of('/tf_static')]
    assert frames == ['camera', 'lidar']
    assert bench.positions() == [4000, 4900]
    assert bench.of('/event') == []
    assert set(bench.of('clock')) == {5000}


@pytest.mark.parametrize('repeats', [2, 900])
def test_an_offset_starts_with_the_last_message_of_each_latching_node(repeats):
    entries = [text('/mode', 0, 'arm off', 1), text('/mode', 1, 'arm on', 1)]
    entries += [text('/mode', 2 + n, f'base {n}', 2) for n in range(repeats)]
    bench = Bench([*entries, *SECOND], start_offset=0.95).run()
    assert [mode['data'] for mode in bench.of('/mode')] == ['arm on', f'base {repeats - 1}']


def test_a_seek_finds_what_was_latched_once_in_the_middle_of_a_long_stream():
    entries = [static_frame(ms, 'lidar' if ms == 600 else 'camera') for ms in range(1200)]
    entries += [
        text('/mode', ms, 'once' if ms == 600 else 'again', 1 + (ms == 600)) for ms in range(1200)
    ]
    bench = Bench(entries, start_offset=1.199).run()
    frames = [values['transforms'][0]['child_frame_id'] for values in bench.of('/tf_static')]
    assert frames == ['lidar', 'camera']
    assert [values['data'] for values in bench.of('/mode')] == ['once', 'again']


def test_the_latched_stream_of_one_publisher_is_searched_only_at_its_ends():
    def read(ms):
        decoded.append(ms)
        return joints(ms)[2]

    decoded = []
    offered = profiles_text([QosProfile(durability=TRANSIENT_LOCAL)])
    topic = dataclasses.replace(TOPICS['/joint_states'], latched=True, qos=offered)
    entries = [(topic.name, START + ms * MS, lambda ms=ms: read(ms)) for ms in range(3000)]
    recording = recording_of(entries, {topic.name: topic})
    assert Bench([], recording=recording, start_offset=2.999).run().positions() == [2999]
    assert len(decoded) <= 2 * MAX_LOOK_BACK


@pytest.mark.parametrize(('publishers', 'depth'), [((0, 0, 0), 1), ((1, 2, 2), 3)])
def test_a_latched_topic_keeps_old_messages_only_if_several_nodes_sent_them(publishers, depth):
    log = ListLog([text('/mode', 5000 * n, 'x', node) for n, node in enumerate(publishers)])
    assert latched_depth(log, TOPICS['/mode']) == depth


def test_a_latched_message_from_long_before_does_not_delay_the_start():
    bench = Bench([text('/mode', -60_000, 'idle'), *SECOND]).run()
    assert bench.times('/mode') == [0]
    assert bench.times()[0] == 0
    assert bench.of('clock')[0] == 0


def test_one_clock_that_never_steps_back_although_stamps_interleave():
    entries = [joints(ms) for ms in range(0, 500, 20)]
    entries += [pose(ms, stamp_ms=ms - 90) for ms in range(10, 500, 20)]
    entries += [tick(ms, START + (ms - 30) * MS) for ms in range(5, 500, 50)]
    bench = Bench(entries).run()
    assert bench.of('/clock') == []
    assert rising(bench.of('clock'))
    assert bench.of('clock')[-1] == 490


def test_a_simulator_recorded_on_wall_time_gets_its_own_clock_back():
    readings = [-50_000, -49_950, -49_960, -49_900]
    entries = [tick(100 * i, START + ms * MS) for i, ms in enumerate(readings)]
    bench = Bench([*entries, joints(150, stamp_ms=-49_950)]).run()
    assert list(dict.fromkeys(bench.of('clock'))) == [-50_000, -49_950, -49_900]


def test_without_publish_clock_a_recorded_clock_is_an_ordinary_topic():
    bench = Bench([tick(0, 5), *SECOND], publish_clock=False).run()
    assert bench.of('clock') == []
    assert len(bench.of('/clock')) == 1


def test_the_clock_is_published_but_stands_still_in_a_delay_and_a_pause():
    bench = Bench(SECOND, delay=3.0).run(3000)
    assert bench.of('clock') == [0] * 300
    assert bench.positions() == []
    bench.run(250).player.pause(True)
    bench.sent.clear()
    assert len(set(bench.run(5000).of('clock'))) == 1
    assert len(bench.of('clock')) == len(bench.sent) == 500
    bench.player.pause(False)
    assert bench.run().times()[0] - 8250 == pytest.approx(50, abs=10)


def test_a_step_sends_one_message_and_the_end_waits_for_a_resume():
    bench = Bench(SECOND[:2], start_paused=True)
    for expected in ([0], [0, 100], [0, 100]):
        bench.player.steps += 1
        assert bench.run(1).positions() == expected
        assert bench.player.steps == 0
    assert not bench.player.finished
    bench.player.pause(False)
    assert bench.run(1).player.finished


def test_a_new_rate_applies_from_the_present_position():
    bench = Bench(SECOND).run(501)
    bench.player.set_rate(5.0)
    assert bench.run().times()[6:] == [521, 541, 561, 581, 601]


def test_a_seek_while_paused_publishes_the_state_there_and_play_goes_on_from_it():
    bench = Bench(SECOND, start_paused=True).run(10)
    bench.player.seek(bench.schedule.seek_ns(0.75))
    assert bench.run(10).positions() == [700]
    assert bench.of('clock')[-1] == 750
    bench.player.pause(False)
    assert bench.run().times() == [10, 70, 170, 270]


@pytest.mark.parametrize(
    ('stamps', 'seen'), [('original', [500, 600, 0, 100]), ('rising', [500, 600, 601, 701])]
)
def test_parts_keep_their_stamps_across_a_reset_unless_asked(tmp_path, stamps, seen):
    parts = [
        Recording(
            ArrayFrames([0, 0.1]),
            Metadata(start_ns=START + ms * MS, part=number, began_because='the clock jumped'),
            log=ListLog([joints(ms), joints(ms + 100)]),
        )
        for number, ms in ((1, 500), (2, 0))
    ]
    bench = Bench([], recording=join_parts(parts, tmp_path), stamps=stamps, rate=0.0).run()
    assert bench.stamps() == bench.of('clock') == seen


def test_a_loop_jumps_the_clock_back_and_says_so():
    bench = Bench(SECOND, loop=True).run(3250)
    assert bench.stamps() == POSITIONS * 3
    assert bench.times() == list(range(0, 3300, 100))
    assert len(bench.warnings) == 2
    assert 'jumps back by 1.000 s' in bench.warnings[0]


@pytest.mark.parametrize('offset', [0.0, 0.25])
def test_rising_keeps_clock_and_stamps_rising_over_three_passes(offset):
    entries = [*SECOND, static_frame(0, 'lidar')]
    bench = Bench(entries, loop=True, stamps='rising', start_offset=offset).run(3250)
    stamps = bench.stamps()
    assert bench.positions().count(1000) == 3
    assert rising(bench.of('clock'))
    assert stamps == sorted(set(stamps))
    assert stamps[-1] == pytest.approx(bench.of('clock')[-1], abs=100)
    assert bench.of('/tf_static')[-1]['transforms'][0]['header']['stamp']['sec'] >= 102
    assert bench.warnings == []


def test_rising_also_covers_a_seek_back():
    bench = Bench(SECOND, stamps='rising').run(650)
    bench.player.seek(bench.schedule.seek_ns(0.2))
    assert bench.run().positions()[6:9] == [600, 200, 300]
    assert rising(bench.stamps())
    assert rising(bench.of('clock'))


@pytest.mark.parametrize('rate', [2.0, 0.0])
def test_now_restamps_to_the_wall_clock_and_keeps_equal_stamps_equal(rate):
    bench = Bench([joints(0), joints(100), pose(140, stamp_ms=100)], stamps='now', rate=rate)
    bench.now_ns = time.monotonic_ns()
    bench.send_cost_ns = MS
    stamps = bench.run().stamps()
    assert stamps[0] + START / MS == pytest.approx(time.time() * 1000, abs=60_000)
    assert stamps[1] - stamps[0] == pytest.approx(50 if rate else 1, abs=0.01)
    assert bench.stamps('/pose') == stamps[1:]
    assert bench.of('clock') == []


def test_playback_that_cannot_keep_up_slows_the_clock_says_so_and_skips_nothing():
    bench = Bench([joints(ms) for ms in range(0, 2000, 10)], rate=10.0)
    bench.send_cost_ns = 20 * MS
    assert bench.run().positions() == list(range(0, 2000, 10))
    assert len(bench.warnings) == 1
    assert 'cannot keep up with rate 10' in bench.warnings[0]
    assert bench.player.slowed_ns / MS == pytest.approx(3800, abs=150)


def test_a_stall_is_not_made_up_for_with_a_burst():
    bench = Bench(SECOND).run(50)
    bench.blocked_until_ns = 2000 * MS
    gaps = [b - a for a, b in zip(bench.run().times()[1:], bench.times()[2:], strict=False)]
    assert gaps[1:] == pytest.approx([100] * 8)


@pytest.mark.parametrize('stamps', ['original', 'now'])
def test_a_malformed_message_is_sent_as_it_was_received(stamps):
    cut = b'\0\1\0\0cut'
    entries = [(topic, START + 50 * MS, cut) for topic in ('/joint_states', '/clock')]
    entries += [tick(60, 5), joints(0), joints(100)]
    bench = Bench(entries, start_offset=0.07, stamps=stamps).run()
    assert len(bench.of('/joint_states')) == 3
    assert bench.of('/joint_states')[1] == cut
    assert not bench.player.unreadable


def test_a_damaged_message_is_counted_and_the_rest_play():
    def damaged():
        raise FormatError('bad PNG')

    broken = [('/camera/image_raw', START + ms * MS, damaged) for ms in (10, 20)]
    bench = Bench([*SECOND, *broken]).run()
    assert bench.positions() == POSITIONS
    assert bench.warnings == ['skipping a message of /camera/image_raw: bad PNG']
    assert bench.player.unreadable == {'/camera/image_raw': 2}


def test_a_message_that_the_middleware_refuses_is_counted_and_the_rest_play():
    def send(topic, payload):
        if topic == '/event':
            raise FormatError('refused')
        return Bench.send(bench, topic, payload)

    bench = Bench([*SECOND, text('/event', 50, 'x')])
    bench.send = send
    assert bench.run().positions() == POSITIONS
    assert bench.player.unreadable == {'/event': 1}


@pytest.mark.parametrize(
    ('entries', 'settings', 'message'),
    [
        (SECOND, {'start_offset': 2.0}, 'start_offset is 2 s, but the recording ends at 1 s'),
        (SECOND, {'duration': 0.5, 'position': 0.7}, 'playback ends at 0.5 s'),
        (SECOND, {'topics': ('/joints',)}, '/joints, which is not among /joint_states'),
        (SECOND, {'exclude': ('*',)}, 'no messages to play'),
        ([], {}, 'no messages to play'),
    ],
)
def test_a_choice_that_leaves_nothing_to_play_is_refused(entries, settings, message):
    with pytest.raises(ParameterError, match=message):
        Bench(entries, **settings)


@pytest.mark.parametrize(
    'wrong',
    [
        {'rate': -1.0},
        {'delay': float('nan')},
        {'duration': float('inf')},
        {'clock_rate': 0.0},
        {'stamps': 'new'},
        {'qos': ('reliable',)},
        {'qos': ('/a:fast',)},
        {'trigger': '/a'},
        {'regex': '('},
        {'until_ns': -1},
        {'service_requests': 'all'},
    ],
)
def test_a_wrong_setting_is_refused_by_name(wrong):
    with pytest.raises(ParameterError, match=next(iter(wrong))):
        PlaybackSettings(**wrong)


def test_messages_that_came_together_share_a_reading_that_none_is_ahead_of():
    topic, receive_ns, values = pose(10)
    bench = Bench([joints(0), joints(10), (topic, receive_ns + 50_000, values), joints(11)]).run()
    assert [values if name == 'clock' else name for _, name, values in bench.sent] == [
        *(0, '/joint_states'),
        *(10.05, '/joint_states', '/pose'),
        *(11, '/joint_states'),
    ]
