import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.bags import SECOND, START, Messages
from support.processes import foreign_environment

from skelarm_recording import list_recordings, open_recording

av = pytest.importorskip('av')
pytest.importorskip('pyarrow')

ROS2 = Messages()
CAMERA = 'observation.images.wrist'
TO_LEROBOT = '--to', 'lerobot', '--task', 'x'
KILLED = """
import os, sys
from skelarm_recording.cli.main import main
from skelarm_recording.formats.lerobot import appending
appending._exchange = lambda *_: os.kill(os.getpid(), 9)
main(sys.argv[1:])
"""
LOAD = """
import json, sys
from lerobot.datasets.lerobot_dataset import LeRobotDataset
dataset = LeRobotDataset('local/test', root=sys.argv[1])
items = [dataset[index] for index in range(len(dataset))]
for item in items:
    item[sys.argv[2]] = item[sys.argv[2]].mean(dim=(1, 2)) * 255
print(json.dumps([items, dataset.meta.stats], default=lambda value: value.tolist()))
"""


def episode(path, offset=0, names=('a', 'b'), seconds=1, size=(24, 32), extra=()):
    """Jittery joints at 100 Hz and a camera at 30 Hz, all of which show the time."""
    jitter = np.random.default_rng(offset).integers(0, 3_000_000, 100 * seconds + 3)
    jitter[0], messages = 0, list(extra)
    for number, late_ns in enumerate(jitter.tolist()):
        elapsed_ns = number * SECOND // 100 + late_ns
        values = {'a': offset + elapsed_ns / SECOND, 'b': -1.0, 'c': 9.0}
        time = START + elapsed_ns
        state = ROS2.joints(time, [values[name] for name in names], names)
        target = ROS2.joints(time, [-2.0, values['a'] + 0.5], 'ba')
        messages += [('/joint_states', time, state), ('/targets', time, target)]
    for number in range(30 * seconds):
        time = START + 40_000_000 + number * SECOND // 30
        pixels = np.full((*size, 3), [8 * number % 256, 50, 200], np.uint8)
        messages.append(('/wrist/image_raw', time, ROS2.image(time, pixels)))
    return ROS2.write(path, sorted(messages, key=lambda message: message[1]))


def frames_of(root):
    return pd.concat(map(pd.read_parquet, sorted(root.glob('data/*/*.parquet'))))


def info_of(root):
    return json.loads((root / 'meta/info.json').read_text())


def assert_shows_the_time(rows, colours, offset):
    """The camera starts at 0.04 s, and frame k lies at the stamp of picture k."""
    count = len(rows)
    assert_array_equal(rows['frame_index'], range(count))
    assert_array_equal(rows['timestamp'], (np.arange(count) / 30).astype(np.float32))
    state = np.stack(rows['observation.state'])
    lag = 0.04 + np.arange(count) / 30 - (state[:, 0] - offset)
    assert lag.min() > -1e-6
    assert lag.max() < 0.0131
    assert set(state[:, 1]) == {-1}
    assert_allclose(colours, [[8 * k, 50, 200] for k in range(count)], atol=3.9)


@pytest.fixture
def two_episodes(tmp_path, run_cli):
    episode(tmp_path / 'runs/run_2')
    episode(tmp_path / 'runs/run_10', offset=5, names=('b', 'a'))
    flags = '--to', 'lerobot', '--task', 'Wave, "gently"', '--action', 'next'
    assert run_cli('convert', tmp_path / 'runs', tmp_path / 'set', *flags).code == 0
    return tmp_path / 'set'


@pytest.mark.slow
def test_each_episode_starts_at_0_on_an_exact_grid_with_a_state_a_frame(two_episodes):
    frames = frames_of(two_episodes)
    info = info_of(two_episodes)
    assert info['fps'] == 30
    assert info['total_episodes'] == 2
    assert info['total_frames'] == 58
    assert frames['index'].tolist() == list(range(58))
    assert info['features']['observation.state']['names'] == ['a', 'b']
    for number, offset in enumerate((0, 5)):
        rows = frames[frames['episode_index'] == number]
        with av.open(str(two_episodes / f'videos/{CAMERA}/chunk-000/file-00{number}.mp4')) as file:
            pictures = list(file.decode(video=0))
        assert_allclose([picture.time for picture in pictures], rows['timestamp'], atol=1e-6)
        colours = [picture.to_ndarray(format='rgb24').mean(axis=(0, 1)) for picture in pictures]
        assert_shows_the_time(rows, colours, offset)
        assert_array_equal(np.stack(rows['action'])[:-1], np.stack(rows['observation.state'])[1:])
    statistics = json.loads((two_episodes / 'meta/stats.json').read_text())
    assert statistics.keys() == info['features'].keys()
    assert_allclose(statistics['action']['std'], np.stack(frames['action']).std(axis=0), atol=1e-5)
    assert pd.read_parquet(two_episodes / 'meta/tasks.parquet').index.tolist() == [
        'Wave, "gently"'
    ]


@pytest.mark.slow
def test_the_real_lerobot_returns_the_right_picture_with_the_right_state(two_episodes, tmp_path):
    python = os.environ.get('LEROBOT_PYTHON')
    if not python:
        pytest.skip('set LEROBOT_PYTHON to a Python that has lerobot')
    offline = {'HF_HUB_OFFLINE': '1', 'HF_HOME': str(tmp_path / 'cache')}
    done = subprocess.run(
        [python, '-c', LOAD, two_episodes, CAMERA],
        env={**foreign_environment(), **offline},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    items, statistics = json.loads(done.stdout.splitlines()[-1])
    frames = pd.DataFrame(items)
    assert len(frames) == 58
    assert set(frames['task']) == {'Wave, "gently"'}
    for number, offset in enumerate((0, 5)):
        rows = frames[frames['episode_index'] == number]
        assert_shows_the_time(rows, np.stack(rows[CAMERA]), offset)
    assert_allclose(np.ravel(statistics[CAMERA]['mean']) * 255, [112, 50, 200], atol=1e-3)


def test_the_action_may_be_a_topic_whose_joints_come_in_another_order(tmp_path, run_cli):
    flags = '--to', 'lerobot', '--task', 'x', '--action', '/targets', '--rate', 10
    assert run_cli('convert', episode(tmp_path / 'run'), tmp_path / 'set', *flags).code == 0
    frames = frames_of(tmp_path / 'set')
    difference = np.stack(frames['action']) - np.stack(frames['observation.state'])
    assert_allclose(difference, [[0.5, -1]] * 10, atol=1e-6)


@pytest.mark.parametrize('kind', ['array', 'trajectory'])
def test_the_action_may_be_a_controllers_command(tmp_path, run_cli, kind):
    def command(value):
        numbers = np.array([value, 7.0])
        if kind == 'array':
            layout = ROS2.make('std_msgs/MultiArrayLayout', [], 0)
            return ROS2.make('std_msgs/Float64MultiArray', layout, numbers)
        soon = ROS2.make('builtin_interfaces/Duration', 0, 1)
        point = ROS2.make(
            'trajectory_msgs/JointTrajectoryPoint', numbers, *[numbers[:0]] * 3, soon
        )
        return ROS2.make('trajectory_msgs/JointTrajectory', ROS2.header(0), ['a', 'b'], [point])

    commands = [('/command', START + ms * 1_000_000, command(ms)) for ms in (250, 550)]
    bag = episode(tmp_path / 'run', extra=commands)
    flags = '--to', 'lerobot', '--task', 'x', '--action', 'command', '--rate', 10
    code, _, err = run_cli('convert', bag, tmp_path / 'set', *flags)
    assert code == 0
    assert 'begins at 0.34 s' in err
    assert 'targets' in err
    assert np.stack(frames_of(tmp_path / 'set')['action']).tolist() == (
        [[250, 7]] * 3 + [[550, 7]] * 4
    )


@pytest.mark.slow
@pytest.mark.parametrize('fault', ['damaged', 'other joints', 'other camera'])
def test_a_failed_episode_is_named_and_the_dataset_is_of_whole_ones(tmp_path, run_cli, fault):
    second = {'other joints': {'names': 'ac'}, 'other camera': {'size': (48, 64)}}.get(fault, {})
    bags = [episode(tmp_path / 'one'), episode(tmp_path / 'two', **second)]
    bags.append(episode(tmp_path / 'three', offset=3))
    if fault == 'damaged':
        next(bags[1].glob('*.mcap')).write_bytes(b'no bag')
    code, _, err = run_cli('convert', *bags, tmp_path / 'set', '--to', 'lerobot', '--task', 'x')
    (error,) = (line for line in err.splitlines() if line.startswith('error'))
    assert code == 1
    assert str(bags[1]) in error
    frames = frames_of(tmp_path / 'set')
    assert frames['episode_index'].tolist() == [0] * 30 + [1] * 30
    assert frames['observation.state'].iloc[30][0] > 3
    assert info_of(tmp_path / 'set')['total_episodes'] == 2
    assert len(list((tmp_path / 'set').rglob('*.mp4'))) == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ['one', 'set', 'three', 'two']


@pytest.mark.parametrize(
    ('rows', 'flags', 'cause'),
    [
        ('0,1,2\n0.1,1,2\n', (), '--task'),
        ('0,1,2\n0.1,1,\n0.2,1,2\n', ('--task', 'x'), 'b has no value at 0.1 s'),
        ('0,1,\n0.1,1,\n', ('--task', 'x'), 'b never has a value'),
        ('0,1,2\n', ('--task', 'x'), 'no frame has'),
        ('0,1,2\n0.1,1,2\n', ('--task', 'x', '--action', '/nope'), '/nope'),
        ('0,1,2\n0.1,1,2\n', ('--task', 'x', '--rate', 29.97), 'whole --rate'),
    ],
)
def test_with_no_good_episode_there_is_no_dataset(tmp_path, run_cli, rows, flags, cause):
    (tmp_path / 'x.csv').write_text('t,q.a,q.b\n' + rows)
    code, _, err = run_cli(
        'convert', tmp_path / 'x.csv', tmp_path / 'set', '--to', 'lerobot', *flags
    )
    assert code == 1
    assert cause in err
    assert [path.name for path in tmp_path.iterdir()] == ['x.csv']


@pytest.mark.parametrize('jobs', [1, 2])
@pytest.mark.parametrize(('names', 'last'), [('abc', 1.0), ('ab', np.nan)])
def test_a_bad_part_of_a_bag_does_not_cost_its_good_ones(tmp_path, run_cli, names, last, jobs):
    sent = []
    for part, (own, value) in enumerate([('ab', 1.0), (names, last)]):
        for number in range(5):
            time = START + part * 7200 * SECOND + number * SECOND // 10
            values = [part] * (len(own) - 1) + [value]
            sent.append(('/joint_states', time, ROS2.joints(time, values, own)))
    bag = ROS2.write(tmp_path / 'leap', sent)
    flags = '--to', 'lerobot', '--task', 'x', '--rate', 10, '--jobs', jobs
    code, _, err = run_cli('convert', bag, tmp_path / 'set', *flags)
    assert code == 1, err
    assert f'error: {bag}, part 2: ' in err, err
    assert np.stack(frames_of(tmp_path / 'set')['action']).tolist() == [[0, 1]] * 4


def test_the_first_part_is_the_first_episode(tmp_path, run_cli):
    for value, name in enumerate(['run', 'run-part2']):
        (tmp_path / f'{name}.csv').write_text(f't,q.a\n0,{value}\n0.1,{value}\n')
    flags = '--to', 'lerobot', '--task', 'x', '--rate', 10
    assert run_cli('convert', tmp_path, tmp_path / 'set', *flags).code == 0
    assert frames_of(tmp_path / 'set')['action'].tolist() == [0, 1]


def test_one_joint_is_a_plain_number_and_data_files_roll_over(tmp_path, run_cli, monkeypatch):
    monkeypatch.setattr('skelarm_recording.formats.lerobot.dataset.DATA_FILE_MB', 0)
    monkeypatch.setattr('skelarm_recording.recording.frames.BLOCK_BYTES', 50)
    for name in 'ab':
        (tmp_path / f'{name}.csv').write_text(
            't,q.a\n' + ''.join(f'0.{i},{i}\n' for i in range(9))
        )
    flags = '--to', 'lerobot', '--task', 'x', '--rate', 10
    assert run_cli('convert', tmp_path, tmp_path / 'set', *flags).code == 0
    assert frames_of(tmp_path / 'set')['action'].tolist() == [*range(1, 9)] * 2
    listed = pd.read_parquet(tmp_path / 'set/meta/episodes/chunk-000/file-000.parquet')
    assert listed['data/file_index'].tolist() == [0, 1]
    assert listed['dataset_to_index'].tolist() == [8, 16]


def test_what_a_video_cannot_hold_is_reported(tmp_path, run_cli):
    bag = episode(tmp_path / 'run', size=(25, 33))
    code, _, err = run_cli('convert', bag, tmp_path / 'set', '--to', 'lerobot', '--task', 'x')
    assert code == 0
    assert 'padded to 34x26' in err
    assert info_of(tmp_path / 'set')['features'][CAMERA]['shape'] == [26, 34, 3]


@pytest.mark.slow
@pytest.mark.parametrize(
    ('dtype', 'encoding', 'sent'),
    [(np.uint16, '16UC1', [0, 0, 1234, 60000]), (np.float32, '32FC1', [np.nan, 70, 1.234, 60])],
)
def test_depth_comes_back_in_millimetres(tmp_path, run_cli, dtype, encoding, sent):
    times = [START + k * SECOND // 30 for k in range(60)]
    images = [
        ROS2.image(t, np.array([sent, [k] * 4], dtype), encoding) for k, t in enumerate(times)
    ]
    extra = [('/depth', time, image) for time, image in zip(times, images, strict=True)]
    bag = episode(tmp_path / 'run', seconds=2, extra=extra)
    assert run_cli('convert', bag, tmp_path / 'set', *TO_LEROBOT).code == 0
    with open_recording(tmp_path / 'set') as back:
        depth = back.camera('depth')
        assert depth.encoding() == '16UC1'
        assert depth[0][0].tolist() == [0, 0, 1234, 60000]
        scale = 1 if dtype is np.uint16 else 1000
        assert [image[1, 0] for image in depth][:58] == [k * scale for k in range(2, 60)]


def two_arms(path, first, second):
    times = [START + k * SECOND // 10 for k in range(4)]
    arms = (first, [1.0, 2.0], 'ab'), (second, [4.0, 3.0], 'ba')
    return ROS2.write(path, [(a, t, ROS2.joints(t, q, n)) for t in times for a, q, n in arms])


@pytest.mark.parametrize(
    ('second', 'flags', 'action'),
    [
        ('/leader/joint_states', (), [3, 4]),
        ('/leader/joint_states', ('--action', 'next'), [1, 2]),
        ('/other/joint_states', ('--action', '/other/joint_states'), [3, 4]),
    ],
)
def test_a_leader_arm_stays_out_of_the_state(tmp_path, run_cli, second, flags, action):
    bag = two_arms(tmp_path / 'run', '/joint_states', second)
    code, _, err = run_cli('convert', bag, tmp_path / 'set', *TO_LEROBOT, *flags)
    assert code == 0, err
    assert (second in err) == ('other' not in second), err
    with open_recording(tmp_path / 'set') as back:
        assert back.channel('q')[0].tolist() == [1, 2]
        assert back.channel('action')[0].tolist() == action
        assert [meta['columns'] for meta in back.channel_meta.values()] == [['a', 'b']] * 2
        assert back.channel_meta['q']['unit'] == 'rad'
        assert back.metadata.notes == []


def test_of_two_like_arms_it_asks_which_is_which_unless_they_are_left_and_right(tmp_path, run_cli):
    bag = two_arms(tmp_path / 'run', '/one/joint_states', '/two/joint_states')
    code, _, err = run_cli('convert', bag, tmp_path / 'set', *TO_LEROBOT)
    assert code == 1
    assert '--state /one/joint_states --action /two/joint_states' in err
    bag = two_arms(tmp_path / 'both', '/left/joint_states', '/right/joint_states')
    assert run_cli('convert', bag, tmp_path / 'set', *TO_LEROBOT).code == 0
    assert info_of(tmp_path / 'set')['features']['observation.state']['shape'] == [4]


def contents(root):
    return {path: path.read_bytes() for path in root.rglob('*') if path.is_file()}


@pytest.mark.slow
def test_appending_gives_what_one_export_would_with_labels_and_robot(tmp_path, run_cli):
    runs = tmp_path / 'one.lac', tmp_path / 'two.lac'
    for offset, (run, names) in enumerate(zip(runs, ('ab', 'ba'), strict=True)):
        run_cli('convert', episode(tmp_path / f'bag{offset}', offset, names), run)
        run_cli('label', run, f'success={bool(offset)}')
    whole = tmp_path / 'whole'
    grown = tmp_path / 'grown'
    first = *TO_LEROBOT, '--rate', 10, '--robot-type', 'arm'
    assert run_cli('convert', *runs, whole, *first).code == 0
    assert run_cli('convert', runs[0], grown, *first, '--append').code == 0
    (grown / 'README.md').write_text('mine')
    assert run_cli('convert', runs[1], grown, *TO_LEROBOT, '--append').code == 0
    assert info_of(grown) == info_of(whole)
    assert (grown / 'README.md').read_text() == 'mine'
    pd.testing.assert_frame_equal(*(frames_of(r).reset_index(drop=True) for r in (whole, grown)))
    wanted, found = (json.loads((r / 'meta/stats.json').read_text()) for r in (whole, grown))
    for feature, named in wanted.items():
        for name, value in named.items():
            assert_allclose(found[feature][name], value, atol=1e-9)
    rows = list_recordings(grown, 'labels.success')
    assert rows['path'].tolist() == [str(grown / 'episode_1')]
    assert rows['labels'][0] == {'robot_type': 'arm', 'success': True}


@pytest.mark.slow
@pytest.mark.parametrize(
    ('other', 'flags', 'cause'),
    [
        ({'names': 'ac'}, (), 'is float32 a, c, and that of the dataset is float32 a, b'),
        ({'size': (48, 64)}, (), 'is 64x48 video, and that of the dataset is 32x24 video'),
        ({}, ('--exclude', '/wrist/*'), f'it lacks {CAMERA}'),
        ({}, ('--rate', 10), 'has 30 frames a second, not 10'),
        ({}, ('--force',), 'give one'),
        ({}, (), "its action is /targets, and the dataset's is the next state"),
    ],
)
def test_what_does_not_fit_is_not_appended(two_episodes, tmp_path, run_cli, other, flags, cause):
    before = contents(two_episodes)
    bag = episode(tmp_path / 'new', **other)
    code, _, err = run_cli('convert', bag, two_episodes, *TO_LEROBOT, '--append', *flags)
    assert code == 1, err
    assert cause in err, err
    assert contents(two_episodes) == before
    assert not list(tmp_path.glob('.partial*'))


@pytest.mark.slow
def test_a_kill_after_all_is_written_leaves_the_old_dataset(two_episodes, tmp_path, run_cli):
    before = contents(two_episodes)
    flags = *TO_LEROBOT, '--append', '--action', 'next'
    words = ['convert', tmp_path / 'runs/run_2', two_episodes, *flags]
    assert subprocess.run([sys.executable, '-c', KILLED, *words]).returncode == -9
    assert contents(two_episodes) == before
    assert run_cli(*words).code == 0
    assert len(list_recordings(two_episodes)) == 3
