"""What the grid holds."""

import math
import tarfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support.harness import Harness, health, image, joints, noise, ns, same

NAN = math.nan
URDF = """<robot name="r"><link name="a"/><link name="b"/><link name="c"/>
<joint name="turn" type="continuous"><parent link="a"/><child link="b"/></joint>
<joint name="slide" type="prismatic"><parent link="b"/><child link="c"/>
<limit lower="0" upper="1" effort="1" velocity="1"/></joint></robot>"""


def test_a_frame_holds_the_latest_message_stamped_at_or_before_it(tmp_path):
    harness = Harness(tmp_path, rate=10)
    for stamp in (5.0, 5.04, 5.1, 5.100000001, 5.31):
        harness.at(stamp + 0.01).send('/joint_states', joints({'a': stamp}), stamp)
    run = harness.save()
    assert run.metadata.start_ns == ns(5)
    assert_array_equal(run.times, [0, 0.1, 0.2, 0.3, 0.4])
    assert_array_equal(run.channel('q')[:, 0], [5.0, 5.1, 5.100000001, 5.100000001, 5.31])
    assert_allclose(run.channel('q_age')[:, 0], [0, 0, 0.099999999, 0.199999999, 0.09])
    assert [m.values['position'][0] for m in run.messages()] == [5.0, 5.04, 5.1, 5.100000001, 5.31]
    with tarfile.open(run.path) as tar:  # The CSV stays at the frame rate.
        rows = pd.read_csv(tar.extractfile('custom/joint_states.csv'))
    assert list(rows['frame']) == [0, 1, 2, 4]
    assert list(run.table('/joint_states')['frame']) == [
        0,
        1,
        1,
        2,
        4,
    ]


def test_both_files_hold_the_same_grid(tmp_path):
    harness = Harness(tmp_path).move(1, 2)
    harness.send('/imu')
    archive = harness.save()
    state_log = harness.open('run.sklog.npz')
    assert archive.to_dataframe().equals(state_log.to_dataframe())
    assert archive.channel_meta == state_log.channel_meta
    with np.load(tmp_path / 'run.sklog.npz') as plain:
        assert_array_equal(plain['q'], archive.channel('q'))


def test_rows_before_a_topics_first_message_are_nan(tmp_path):
    harness = Harness(tmp_path, rate=1).move(1, 3)
    harness.at(3).send('/numbers', {'data': np.array([7.0])})
    assert_array_equal(harness.save().channel('numbers.data')[:, 0], [NAN, NAN, 7])


def test_two_nodes_on_one_topic_merge_by_name(tmp_path):
    harness = Harness(tmp_path, rate=10)
    for step in range(30):
        harness.at(1 + step / 100).send('/joint_states', joints({'a': step, 'b': -step}))
        harness.send(
            '/joint_states', joints({'grip': step / 10}), stamp=1 + step / 100 - 0.002 * (step > 0)
        )
    run = harness.save()
    assert run.channel_meta['q']['columns'] == ['a', 'b', 'grip']
    assert_array_equal(run.channel('q')[:3], [[0, 0, 0], [10, -10, 1], [20, -20, 2]])
    assert run.metadata.health['problems'] == []
    assert [m.values['name'] for m in run.messages()][:2] == [['a', 'b'], ['grip']]


def test_a_changed_order_of_names_keeps_the_columns(tmp_path):
    harness = Harness(tmp_path, rate=1)
    harness.at(1).send('/joint_states', joints({'a': 1, 'b': 2, 'c': 3}))
    harness.at(2).send('/joint_states', joints({'c': 3, 'a': 1, 'b': 2}))
    run = harness.save('run.sklog.npz')
    assert_array_equal(run.channel('q'), [[1, 2, 3], [1, 2, 3]])
    assert run.channel_meta['q']['columns'] == ['a', 'b', 'c']


def test_what_a_message_leaves_out_is_nan_and_stays_empty_in_the_archive(tmp_path):
    harness = Harness(tmp_path, rate=1)
    harness.at(1).send('/joint_states', joints({'a': 1, 'b': 2}, [3, 4], [5, 6]))
    harness.at(2).send('/joint_states', joints({'a': 1, 'b': 2}, [], [NAN]))
    run = harness.save()
    assert_array_equal(run.channel('q')[1], [1, 2])
    assert np.isnan([run.channel('dq')[1], run.channel('tau')[1]]).all()
    assert len(list(run.messages())[1].values['velocity']) == 0


def test_10_hz_sampled_at_8_hz_gives_an_exact_grid(tmp_path):
    run = Harness(tmp_path, rate=8).move(100, 110, rate=10).save()
    assert_array_equal(run.times, np.arange(81) / 8)
    assert_allclose(run.channel('q')[:80, 0], 100 + np.floor(np.arange(80) * 1.25) / 10)


def test_a_rate_with_no_whole_period_does_not_drift(tmp_path):
    harness = Harness(tmp_path, rate=29.97, max_clock_jump=1000)
    harness.at(1).send('/joint_states', joints({'a': 0}))
    run = harness.at(1001).save()
    assert len(run) == 29971
    assert run.times[-1] == 1000.0


def test_a_joint_that_appears_late_gets_a_column(tmp_path):
    harness = Harness(tmp_path, rate=1).move(1, 3, tick_every=50)
    harness.at(3).send('/joint_states', joints({'a': 3, 'late': 9}))
    assert_array_equal(harness.save('run.sklog.npz').channel('q'), [[1, NAN], [2, NAN], [3, 9]])


def test_equal_names_of_two_robots_are_told_apart_and_commands_stay_out_of_q(tmp_path):
    harness = Harness(tmp_path).at(1)
    harness.send('/left/joint_states', joints({'elbow': 1, 'own': 2}))
    harness.send('/right/joint_states', joints({'elbow': 3}))
    harness.send('/joint_commands', joints({'elbow': 4}))
    run = harness.save()
    assert run.channel_meta['q']['columns'] == ['left/elbow', 'own', 'right/elbow']
    assert run.to_dataframe().loc[0, 'joint_commands.position.elbow'] == 4


def test_nameless_joints_are_numbered(tmp_path):
    harness = Harness(tmp_path).at(1)
    harness.send('/joint_states', {'position': np.array([1.0, 2.0])})
    assert harness.save().channel_meta['q']['columns'] == ['j1', 'j2']


def test_units_follow_a_urdf_that_comes_late(tmp_path):
    harness = Harness(tmp_path).at(1)
    harness.send('/joint_states', joints({'turn': 1, 'slide': 2}))
    harness.at(2).send('/robot_description', {'data': URDF})
    run = harness.save('run.sklog.npz')
    assert run.metadata.urdf == URDF
    assert run.channel_meta['q']['units'] == ['rad', 'm']
    assert run.channel_meta['tau']['unit'] == 'N*m or N'


def test_rate_0_makes_a_frame_of_every_joint_message(tmp_path):
    harness = Harness(tmp_path, rate=0)
    stamps = [1.0, 1.003, 1.004, 1.004, 1.02]
    for number, stamp in enumerate(stamps):
        harness.at(stamp).send('/joint_states', joints({'a': number}))
        if number == 1:
            harness.send('/imu', stamp=1.01)
    run = harness.save()
    assert_allclose(run.times, np.array(stamps) - 1)
    assert_array_equal(run.channel('q')[:, 0], range(5))
    assert list(run.table('/joint_states')['frame']) == [0, 1, 2, 3, 4]
    assert list(run.table('/imu')['frame']) == [4]


def test_rate_0_with_no_joints_makes_a_frame_of_every_message(tmp_path):
    harness = Harness(tmp_path, rate=0)
    for step in range(3):
        harness.at(1 + step).send('/numbers', {'data': np.array([step], float)})
    assert_array_equal(harness.save().channel('numbers.data'), [[0], [1], [2]])


def test_rate_0_keeps_a_joint_message_that_comes_too_late(tmp_path):
    harness = Harness(tmp_path, rate=0).move(1, 2)
    harness.send('/joint_states', joints({'a': -1}), stamp=1.2)
    run = harness.save()
    assert len(run.table('/joint_states')) == 101
    assert (np.diff(run.times) >= 0).all()
    assert -1 not in run.channel('q')


@pytest.mark.slow
@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32), st.sampled_from([0, 30]), st.sampled_from([0.001, 0.07, 0.5]))
def test_messages_inside_the_window_give_the_same_grid_at_any_pace(
    tmp_path_factory, seed, rate, step
):
    random = np.random.default_rng(seed)
    stamps = 10 + np.sort(random.uniform(0, 1.5, 150)).round(6)
    topics = ['/joint_states', *random.choice(['/joint_states', '/pose'], 149)]

    def record(delays, clock_step, tick_every):
        harness = Harness(tmp_path_factory.mktemp('pace'), rate=rate)
        for count, index in enumerate(np.argsort(stamps + delays, kind='stable')):
            harness.at((stamps[index] + delays[index]) // clock_step * clock_step)
            pose = {
                'position': {'x': index, 'y': 0, 'z': 0},
                'orientation': dict.fromkeys('xyzw', 0.5),
            }
            fields = {'pose': pose} if topics[index] == '/pose' else joints({'a': index})
            harness.send(topics[index], fields, stamps[index])
            if count > 40 and count % tick_every == 0:
                harness.recorder.tick()
        run = harness.save()
        table = run.to_dataframe()
        kept = sorted(m.time_ns for m in run.messages())
        return table[table['time'] <= stamps[-1] - stamps[0]], kept

    prompt = record(np.zeros(150), 1e-6, 1000)
    delayed = record(random.uniform(0, 0.14, 150), step, 7)
    assert prompt[0].equals(delayed[0])
    assert prompt[1] == delayed[1]


def test_late_backward_foreign_and_missing_stamps_are_counted(tmp_path):
    harness = Harness(tmp_path, rate=10).move(100, 101)
    harness.at(101).send('/imu', stamp=100.9)
    harness.send('/imu', stamp=100.1)
    harness.send('/pose', stamp=1.7e9)
    harness.send('/odom', stamp=0)
    run = harness.save()
    imu = health(run, '/imu')
    pose = health(run, '/pose')
    assert imu['late'] == 1
    assert imu['backward'] == 1
    assert imu['stored'] == 2
    assert pose['foreign_clock'] == 1
    assert health(run, '/odom')['unstamped'] == 1
    assert list(run.table('/pose')['time_ns']) == [ns(101)]
    assert sorted(run.table('/imu')['frame']) == [1, 9]
    assert [m.time_ns for m in run.messages('/imu')] == [ns(100.9), ns(100.1)]


def test_standard_messages_fill_the_columns_of_frames_csv(tmp_path):
    harness = Harness(tmp_path).at(1)
    vector = lambda x, y, z: {'x': x, 'y': y, 'z': z}  # noqa: E731
    quarter = {'x': 0.0, 'y': 0.0, 'z': math.sin(0.25), 'w': math.cos(0.25)}
    pose = {'position': vector(1.0, 2.0, 3.0), 'orientation': quarter}
    twist = {'linear': vector(3.0, 4.0, 0.0), 'angular': vector(0.0, 0.0, -2.0)}
    harness.send('/pose', {'pose': {**pose, 'position': vector(9.0, 9.0, 9.0)}})
    covariance = {'covariance': np.zeros(36)}
    harness.send(
        '/odom', {'pose': {'pose': pose, **covariance}, 'twist': {'twist': twist, **covariance}}
    )
    harness.send(
        '/imu',
        {
            'linear_acceleration': vector(0.0, 0.0, 9.8),
            'angular_velocity_covariance': np.full(9, -1.0),
        },
    )
    harness.send('/battery', {'voltage': 24.0, 'charge': NAN, 'capacity': 10.0, 'percentage': 0.5})
    row = harness.save().frame_table.to_dataframe().iloc[0]
    names = ['x', 'y', 'z', 'yaw', 'linear_speed', 'angular_speed', 'accel_z', 'power']
    assert_allclose(row[names], [1, 2, 3, 0.5, 5, 2, 9.8, 120])
    assert row[['gyro_x', 'cover_angle']].isna().all()


def test_a_sequence_grows_its_channel_and_a_long_one_fills_the_columns_that_it_has(tmp_path):
    harness = Harness(tmp_path, rate=1)
    for step, length in enumerate((1, 2, 5000, 0)):
        harness.at(1 + step).send('/numbers', {'data': np.ones(length)})
    run = harness.save()
    assert_array_equal(run.channel('numbers.data'), [[1, NAN], [1, 1], [1, 1], [NAN, NAN]])
    assert [len(m.values['data']) for m in run.messages()] == [1, 2, 5000, 0]


@pytest.mark.parametrize('rate', [0, 10])
def test_on_static_omit_leaves_out_still_frames_with_their_images(tmp_path, rate):
    harness = Harness(tmp_path, rate=rate, on_static='omit', static_tolerance=0.01)
    for step, position in enumerate([0, 0, 0.006, 0.012, 1, 1, 1, 2]):
        harness.at(1 + step / 10).send('/image_raw', image(noise(step)))
        harness.send('/joint_states', joints({'a': position}))
        harness.send('/note', {'data': 'kept'})
    run = harness.save()
    assert_allclose(run.times, [0, 0.3, 0.4, 0.7])
    assert_allclose(run.camera('/image_raw').times, run.times)
    assert_array_equal(run.camera('/image_raw').frames, run.frame_numbers)
    assert len(run.table('/joint_states')) == 4
    assert len(run.table('/note')) == 8


def test_a_message_that_cannot_be_read_is_counted_and_kept_and_stops_nothing(tmp_path):
    harness = Harness(tmp_path).move(1, 1.5)
    malformed = [b'\x00\x01\x00\x00\x01', b'\x00\x01\x00\x00\xff' + bytes(7) + b'\xff' * 9]
    for topic in ('/joint_states', '/imu', '/note'):
        for data in malformed:
            harness.send_bytes(topic, data)
    short = harness.send('/image_raw', {**image(noise(0)), 'data': np.zeros(5, np.uint8)})
    run = harness.move(1.5, 2).save()
    assert len(run.table('/joint_states')) == 100
    assert list(run.tables) == ['/joint_states']
    bad = [health(run, t)['bad'] for t in ('/joint_states', '/imu', '/note', '/image_raw')]
    assert bad == [2, 2, 2, 1]
    assert not run.cameras
    assert [message.data for message in run.messages('/imu')] == malformed
    assert same(next(run.messages('/image_raw')).values, short)
    assert any(
        '/imu' in text and 'does not fit' in text for text in run.metadata.health['problems']
    )


def test_joints_past_the_limit_stay_off_the_grid_but_in_the_archive(tmp_path):
    harness = Harness(tmp_path, rate=0).move(1, 1.02)
    harness.send('/joint_states', joints(dict.fromkeys(map(str, range(5000)), 1)))
    run = harness.move(1.03, 1.05).save()
    assert run.channel('q').shape == (5, 1)
    assert len(run.table('/joint_states')) == 5
    assert '4096 joints' in health(run, '/joint_states')['cause']


def test_at_rate_0_a_frame_holds_what_is_stamped_with_it_but_came_after(tmp_path):
    harness = Harness(tmp_path, rate=0)
    for step in range(5):
        harness.at(1 + step).send('/joint_states', joints({'a': step}))
        harness.send('/joint_commands', joints({'a': step}))
    run = harness.save()
    assert_array_equal(run.channel('joint_commands.position'), run.channel('q'))
    assert list(run.table('/joint_commands')['frame']) == [0, 1, 2, 3, 4]
