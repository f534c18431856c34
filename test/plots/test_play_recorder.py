import concurrent.futures
import runpy
import struct

import numpy as np
import pytest
from support.plotted import decode_rows

from skelarm_recording import ParameterError
from skelarm_recording.plots import PlayRecorder, encode_rows


def small(**options):
    return PlayRecorder(['knee'], **{'fps': 10, 'num_envs': 3, 'horizon_s': 0.5, **options})


def steps(recorder, count):
    """Record rows whose knee is 100 x env + row, and whose target is a half more."""
    for _ in range(count):
        knee = 100 * np.arange(recorder.num_envs)[:, None] + recorder.count
        recorder.record(joint_pos=knee, ref_joint_pos=knee + 0.5)


def knees(result, key='data'):
    return result[key][:, 6].tolist()


def full():
    return PlayRecorder(
        ['left_knee', 'rail'],
        fps=50,
        num_envs=2,
        position_limits={'left_knee': (0, 2)},
        effort_limits={'rail': (-9, 8, 'model')},
        slide_joints=['rail'],
        friction=True,
        actions={'position': ['left_knee'], 'grip': 2},
        bodies=['pelvis', 'foot_link'],
        rewards={'total': 2.0, 'off': 0.0},
        clips=['walk'],
    )


def test_channels_come_in_order_with_units_limits_and_distinct_ids():
    channels = {channel['id']: channel for channel in full().fetch()['channels']}
    assert ' '.join(channels) == (
        'root_x root_y root_z root_roll root_pitch root_yaw left_knee rail '
        'target:left_knee target:rail tau:left_knee tau:rail fric:left_knee fric:rail '
        'act:left_knee act:grip[0] act:grip[1] err:pelvis err:foot '
        'rew:total#2 rew:off rew:total raw:total raw:off'
    )
    described = {id: tuple(channel.values())[1:] for id, channel in channels.items()}
    assert described['root_yaw'] == ('root yaw', 'Root rotation', 'rad', True)
    assert described['target:left_knee'] == ('left_knee', 'PD targets', 'rad', 0, 2)
    assert described['rail'] == ('rail', 'Other', 'm', None, None)
    assert described['tau:rail'] == ('rail', 'Joint torques', 'N', -9, 8, 'model')
    assert described['tau:left_knee'] == ('left_knee', 'Joint torques', 'Nm', None, None, '')


def test_a_row_pairs_the_robot_with_the_target_given_one_step_before():
    recorder = full()
    for step in range(2):
        given = {
            'origins': [10, 20, 0],
            'root_pos': [11, 22, 3],
            'root_quat': [np.cos(0.25), 0, 0, np.sin(0.25)],
            'joint_pos': [0.1, 0.2],
            'joint_target': [0.3, 0.4],
            'joint_torque': [5, 6],
            'friction': [0.5, 0],
            'actions': [7, 8, 9],
            'body_pos': [[11, 22, 3], [11, 22, 0]],
            'rewards': [3, 0],
            'ref_body_pos': [[14 + step, 26, 3], [11, 22, 0.25 + step]],
            'ref_root_quat': [np.cos(0.1), np.sin(0.1), 0, 0],
            'ref_joint_pos': [1 + step, 2],
            'clip_frame': 40 + step,
            'episode_step': 7 * (1 - step),
        }
        recorder.record(**{name: [np.ones_like(value), value] for name, value in given.items()})
    result = recorder.fetch(1)
    state = [1, 2, 3, 0, 0, 0.5, 0.1, 0.2, 0.3, 0.4, 5.5, 6, 0.5, 0, 7, 8, 9]
    rewards = [3, 0, 3, 1.5, np.nan]
    expected = [[*state, np.nan, np.nan, *rewards], [*state, 5, 0.25, *rewards]]
    np.testing.assert_allclose(result['data'], expected, atol=1e-6)
    np.testing.assert_allclose(
        result['ref'], [[np.nan] * 8, [4, 6, 3, 0.2, 0, 0, 1, 2]], atol=1e-6
    )
    assert result['meta'].tolist() == [[0, 40, 7], [0, 41, 0]]


@pytest.fixture
def fetched():
    """A recorder after three steps, and its answer to the first fetch of environment 2."""
    recorder = small()
    steps(recorder, 3)
    return recorder, recorder.fetch(2)


def test_the_first_fetch_returns_every_row(fetched):
    _, first = fetched
    assert first['fresh'] is True
    assert first['history_s'] == 0.5
    assert knees(first) == [200, 201, 202]


def test_a_later_fetch_returns_only_new_rows(fetched):
    recorder, first = fetched
    steps(recorder, 1)
    second = recorder.fetch(2, first['end'], first['epoch'])
    assert second['fresh'] is False
    assert second['lost'] == 0
    assert second['end'] == 4
    assert knees(second) == [203]
    assert 'channels' not in second


def test_a_fetch_counts_the_rows_that_were_overwritten(fetched):
    recorder, first = fetched
    steps(recorder, 8)
    later = recorder.fetch(2, 4, first['epoch'])
    assert later['start'] == 6
    assert later['lost'] == 2
    assert knees(later) == [206, 207, 208, 209, 210]


def test_fetched_rows_do_not_change_when_they_are_overwritten(fetched):
    recorder, first = fetched
    steps(recorder, 8)
    assert knees(first) == [200, 201, 202]


def test_a_fetch_beyond_the_last_row_is_empty(fetched):
    recorder, first = fetched
    assert knees(recorder.fetch(2, 99, first['epoch'])) == []


@pytest.mark.parametrize(('asked', 'given'), [(-5, 0), (99, 2)])
def test_a_fetch_of_an_absent_environment_gives_the_nearest(fetched, asked, given):
    recorder, _ = fetched
    assert recorder.fetch(asked)['env'] == given


def test_a_new_environment_takes_the_least_recently_used_track():
    recorder = small(num_envs=9, max_bytes=2 * 5 * (9 + 7 + 3) * 4)
    assert recorder.num_tracks == 2
    steps(recorder, 2)
    recorder.follow(0)
    recorder.follow(99)
    assert knees(recorder.fetch(7)) == []
    steps(recorder, 2)
    taken = recorder.fetch(7)
    assert taken['start'] == 2
    assert knees(taken) == [702, 703]
    np.testing.assert_array_equal(knees(taken, 'ref'), [np.nan, 702.5])
    assert knees(recorder.fetch(0)) == [0, 1, 2, 3]
    assert knees(recorder.fetch(1)) == []
    assert recorder.fetch(7, 4, taken['epoch'])['fresh']


def test_clear_restarts_every_track_but_not_the_count():
    recorder = small()
    steps(recorder, 2)
    before = recorder.fetch(1)
    recorder.clear()
    steps(recorder, 1)
    after = recorder.fetch(1, before['end'], before['epoch'])
    assert after['fresh'] is True
    assert after['start'] == 2
    assert knees(after) == [102]
    assert np.isnan(after['ref']).all()


def test_a_client_that_outlives_a_recorder_is_told_to_start_over():
    assert small().fetch(0, 0, small().fetch()['epoch'])['fresh']


def test_the_budget_bounds_the_tracks():
    assert small(num_envs=4096).num_tracks == 32
    joints = [f'j{i}' for i in range(200)]
    assert PlayRecorder(joints, fps=50, num_envs=64).num_tracks == 2**27 // (3000 * 815 * 4)
    with pytest.raises(ParameterError, match='over max_bytes'):
        small(horizon_s=1e6)


@pytest.mark.parametrize(
    'options',
    [{'fps': 0}, {'fps': np.nan}, {'num_envs': 0}, {'horizon_s': np.inf}, {'bodies': ['a', 'a']}],
)
def test_bad_settings_are_refused_by_name(options):
    with pytest.raises(ParameterError, match=next(iter(options))):
        small(**options)


@pytest.mark.parametrize(
    'given',
    [
        {'joint_pos': [1, 2, 3]},
        {'ref_joint_pos': [['a']] * 3},
        {'friction': [[0]] * 3},
        {'episode_step': [0, 0, 2**31]},
    ],
)
def test_a_bad_array_is_named_and_records_nothing(given):
    recorder = small()
    steps(recorder, 1)
    with pytest.raises(ParameterError, match=next(iter(given))):
        recorder.record(**given)
    steps(recorder, 1)
    assert knees(recorder.fetch()) == [0, 1]
    assert knees(recorder.fetch(), 'ref')[1] == 0.5


def test_a_reused_buffer_does_not_change_the_pending_target():
    recorder = small(bodies=['base'])
    buffer = np.ones((3, 1, 3))
    recorder.record(ref_body_pos=buffer)
    buffer[:] = 0
    recorder.record(body_pos=buffer)
    assert recorder.fetch()['data'][1, -1] == pytest.approx(3**0.5)


@pytest.mark.slow
def test_rows_fetched_while_recording_are_whole_and_in_order():
    recorder = small(horizon_s=2)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        writing = pool.submit(steps, recorder, 1000)
        result = recorder.fetch(1)
        while result['end'] < 1000 and not (writing.done() and writing.exception()):
            result = recorder.fetch(1, result['end'], result['epoch'])
            assert knees(result) == list(range(100 + result['start'], 100 + result['end']))
        writing.result()


@pytest.mark.parametrize(('step', 'dtype'), [(5, '<f4'), (2**24 + 1, '<f8')])
def test_encoded_rows_are_aligned_and_keep_large_counters_exact(step, dtype):
    recorder = small()
    assert decode_rows(encode_rows(recorder.fetch()))['data'].shape == (0, 9)
    recorder.record(joint_pos=[[0.1]] * 3, episode_step=[step] * 3)
    result = recorder.fetch()
    body = encode_rows(result)
    decoded = decode_rows(body)
    assert struct.unpack_from('<I', body)[0] % 4 == 0
    assert decoded.pop('cols') == [9, 7, 3]
    assert decoded.pop('dtypes') == ['<f4', '<f4', dtype]
    np.testing.assert_equal(decoded, result)


def test_the_example_records_real_mujoco_simulations(project):
    mujoco = pytest.importorskip('mujoco')
    example = runpy.run_path(str(project / 'examples' / 'mujoco_live_plots.py'))
    model = mujoco.MjModel.from_xml_string(example['MJCF'])
    envs = [example['Environment'](model, seed) for seed in range(3)]
    recorder = example['make_recorder'](model, 3)
    for _ in range(40):
        example['step_all'](envs, recorder)
    ids = [channel['id'] for channel in recorder.channels]
    for number, env in enumerate(envs):
        last = dict(zip(ids, recorder.fetch(number)['data'][-1], strict=True))
        assert last['left_knee'] == pytest.approx(env.data.joint('left_knee').qpos[0], abs=1e-6)
        assert 0 < last['err:pelvis'] < 0.2
