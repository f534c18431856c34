import json
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.processes import foreign_environment

from skelarm_recording import FormatError, RecordingWarning, list_recordings, open_recording
from skelarm_recording.playback.selection import select_topics
from skelarm_recording.playback.settings import PlaybackSettings

av = pytest.importorskip('av')
arrow = pytest.importorskip('pyarrow')
parquet = pytest.importorskip('pyarrow.parquet')

CAMERA = 'observation.images.wrist'
#: One run, as lerobot starts slowly: it writes, we append and export, and it loads the results.
WITH_LEROBOT = """
import json, subprocess, sys
from pathlib import Path
import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.scripts.convert_dataset_v21_to_v30 import convert_dataset
ours, environment = json.loads(sys.argv[1])
def camera(dtype, channels):
    names, info = ['height', 'width', 'channels'], {'is_depth_map': channels == 1}
    return {'dtype': dtype, 'shape': (64, 64, channels), 'names': names, 'info': info}
cameras = {'wrist': camera('video', 3), 'top': camera('image', 3),
           'depth': camera('video', 1), 'range': camera('image', 1)}
for root, names in (('rich', cameras), ('plain', ['wrist'])):
    features = {f'observation.images.{name}': dict(cameras[name]) for name in names}
    for key in ('observation.state', 'action'):
        features[key] = {'dtype': 'float32', 'shape': (2,), 'names': ['a.pos', 'b.pos']}
    dataset = LeRobotDataset.create('local/x', 30, features, root=root, robot_type='so101')
    for episode in range(2):
        for k in range(5):
            colour = np.full((64, 64, 3), [100 * episode + 20 * k, 50, 200], np.uint8)
            depth = np.full((64, 64, 1), 1000 + 100 * k, np.uint16)
            frame = {f'observation.images.{name}': depth if name in ('depth', 'range') else colour
                     for name in names}
            frame['observation.state'] = np.float32([episode, k])
            frame['action'] = np.float32([episode, k + 1])
            dataset.add_frame({**frame, 'task': f'task {episode}'})
        dataset.save_episode(parallel_encoding=False)
    dataset.finalize()
for words in ('rich/episode_1 plain --task new --exclude top depth range',
              'rich/episode_0 ours', 'rich/episode_1 ours'):
    subprocess.run([*ours, 'convert', *words.split(), '--to', 'lerobot', '--append'],
                   env=environment, check=True)
convert_dataset('local/x', root=Path('old').absolute(), push_to_hub=False)
loaded = {}
for root in ('plain', 'ours', 'old'):
    dataset = LeRobotDataset('local/x', root=root)
    items = [dataset[index] for index in range(len(dataset))]
    for item in items:
        item.update({key: item[key][0].mean() for key in dataset.meta.camera_keys})
    loaded[root] = [dataset.meta.robot_type, items]
print(json.dumps(loaded, default=lambda value: value.tolist()))
"""


def write_v21(root, scale=1.0, codec='libx264'):
    """Two episodes of 20 frames at 10 Hz. Each picture's red is 100 * episode + 5 * frame."""
    vector = {'dtype': 'float32', 'shape': [2], 'names': {'motors': ['a.pos', 'b.pos']}}
    counters = 'frame_index', 'episode_index', 'index', 'task_index'
    info = {
        'codebase_version': 'v2.1',
        'robot_type': 'so100',
        'fps': 10,
        'chunks_size': 1000,
        **{'total_episodes': 2, 'total_frames': 40, 'total_tasks': 2},
        **{'total_chunks': 1, 'total_videos': 2},
        'data_path': 'data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet',
        'video_path': 'videos/chunk-{episode_chunk:03d}/{video_key}/'
        'episode_{episode_index:06d}.mp4',
        'features': {
            'observation.state': vector,
            'action': vector,
            CAMERA: {'dtype': 'video', 'shape': [64, 64, 3], 'names': None},
            'timestamp': {'dtype': 'float32', 'shape': [1], 'names': None},
            **{name: {'dtype': 'int64', 'shape': [1], 'names': None} for name in counters},
        },
    }
    statistics = {
        'action': {**dict.fromkeys(('min', 'max', 'mean', 'std'), (1, 1)), 'count': [20]}
    }
    lines = {
        'tasks': [{'task_index': n, 'task': text} for n, text in enumerate(['pick', 'place'])],
        'episodes': [{'episode_index': n, 'tasks': ['pick'], 'length': 20} for n in (0, 1)],
        'episodes_stats': [{'episode_index': n, 'stats': statistics} for n in (0, 1)],
    }
    for folder in ('meta', 'data/chunk-000', f'videos/chunk-000/{CAMERA}'):
        (root / folder).mkdir(parents=True)
    (root / 'meta/info.json').write_text(json.dumps(info))
    for name, rows in lines.items():
        (root / f'meta/{name}.jsonl').write_text(''.join(json.dumps(r) + '\n' for r in rows))
    for number in (0, 1):
        k = np.arange(20)
        place = {'episode_chunk': 0, 'episode_index': number}
        state = np.float32([[number, scale * frame / 8] for frame in k])
        columns = {'observation.state': list(state), 'action': list(state + 1)}
        columns['timestamp'] = np.float32(k / 10)
        values = k, k * 0 + number, k + 20 * number, k // 15
        table = arrow.table(columns | dict(zip(counters, values, strict=True)))
        parquet.write_table(table, root / info['data_path'].format(**place))
        with av.open(
            str(root / info['video_path'].format(video_key=CAMERA, **place)), 'w'
        ) as file:
            stream = file.add_stream(codec, 10, options={'crf': '10', 'g': '8'})
            stream.width = stream.height = 64
            for frame in k:
                pixels = np.full((64, 64, 3), [100 * number + 5 * frame, 50, 200], np.uint8)
                file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format='rgb24')))
            file.mux(stream.encode())
    return root


@pytest.fixture
def dataset(tmp_path):
    return write_v21(tmp_path / 'set')


def change_info(root, **changes):
    path = root / 'meta/info.json'
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def ordinary_scheduling():
    """As root, SVT-AV1 makes its caller a real-time thread, which later children would inherit."""
    yield
    if hasattr(os, 'sched_setscheduler'):
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


@pytest.mark.usefixtures('ordinary_scheduling')
@pytest.mark.parametrize('codec', ['libx264', 'libsvtav1'])
def test_an_episode_has_joints_an_action_tasks_and_pictures_in_any_order(tmp_path, codec):
    if codec not in av.codecs_available:
        pytest.skip(f'this PyAV lacks {codec}')
    with open_recording(write_v21(tmp_path / 'set', codec=codec) / 'episode_1') as run:
        assert run.to_dataframe().iloc[4].to_dict() == {
            **{'time': 0.4, 'q.a': 1, 'q.b': 0.5, 'action.a': 2, 'action.b': 1.5}
        }
        assert run.metadata.task == 'pick'
        assert run.metadata.labels == {'robot_type': 'so100'}
        assert run.marks.values.tolist() == [[1.5, 'task: place']]
        order = [19, 0, 7, 7, 8, 6, 15, 16, 1]
        with av.open(str(max(tmp_path.rglob('*.mp4')))) as file:
            pictures = [picture.to_ndarray(format='rgb24') for picture in file.decode(video=0)]
        assert_array_equal([run.camera('wrist')[k] for k in order], [pictures[k] for k in order])
        assert next(run.messages('/joint_states')).values['name'] == ['a', 'b']
        assert run.topics['/action'].type == 'std_msgs/msg/Float64MultiArray'
        assert next(run.messages('/action')).values['data'].tolist() == [2, 1]


def test_a_dataset_is_a_folder_of_runs(dataset, tmp_path, run_cli):
    names = [str(dataset / f'episode_{number}') for number in (0, 1)]
    assert list_recordings(tmp_path)['path'].tolist() == names
    assert list_recordings(names[1])['size'][0] > 0
    code, out, _ = run_cli('check', dataset, '--assert', 'q.a < 1')
    assert code == 1
    assert f'BAD {names[1]}' in out
    assert f'ok  {names[0]}' in out
    assert run_cli('convert', dataset, tmp_path / 'runs', '--to', 'lac').code == 0
    assert run_cli('compare', names[1], tmp_path / 'runs/episode_1.lac').code == 0
    with pytest.raises(FormatError, match=r'holds 2 episodes.*episode_0'):
        open_recording(dataset)
    with pytest.raises(FormatError, match='episodes 0 to 1'):
        open_recording(dataset / 'episode_2')


def test_playing_warns_of_unknown_units_however_small_the_values(tmp_path):
    warnings = []
    with open_recording(write_v21(tmp_path / 'set') / 'episode_0') as run:
        select_topics(run, PlaybackSettings(), warnings.append)
    assert len(warnings) == 1
    assert 'q and action' in warnings[0]


@pytest.mark.parametrize('name', ['set', 'set/episode_0'])
def test_label_says_how_a_dataset_gets_its_labels(tmp_path, run_cli, name):
    write_v21(tmp_path / 'set')
    code, _, error = run_cli('label', tmp_path / name, 'success=true')
    assert code != 0
    assert 'label its sources' in error


def test_values_that_are_no_radians_are_warned_of(tmp_path):
    with pytest.warns(RecordingWarning, match='not in radians'):
        run = open_recording(write_v21(tmp_path / 'set', scale=50) / 'episode_0')
    assert run.channel('q')[8, 1] == 50
    assert run.channel_meta['q']['unit'] == 'unknown'


@pytest.mark.parametrize(
    ('changes', 'cause'),
    [
        ({'data_path': '../outside.parquet'}, 'leads out'),
        ({'data_path': 'link.parquet'}, 'leads out'),
        ({'video_path': '{video_key}/../../outside.parquet'}, 'leads out'),
        ({'data_path': '{episode_index.__class__}'}, '__class__}'),
        ({'data_path': '{other}'}, "lacks 'other'"),
        ({'codebase_version': 'v9'}, 'its version is v9'),
        ({'fps': 0}, 'its fps is 0'),
        ({'features': {'x': 3}}, 'not readable'),
    ],
)
def test_bad_metadata_is_refused(dataset, tmp_path, run_cli, changes, cause):
    outside = tmp_path / 'outside.parquet'
    outside.write_bytes((dataset / 'data/chunk-000/episode_000000.parquet').read_bytes())
    (dataset / 'link.parquet').symlink_to(outside)
    change_info(dataset, **changes)
    code, _, err = run_cli('info', dataset / 'episode_0')
    assert code == 1, err
    assert cause in err, err
    assert str(dataset) in err, err


def test_a_snapshot_in_hugging_faces_cache_opens(tmp_path):
    root = write_v21(tmp_path / 'snapshots/abc')
    (tmp_path / 'blobs').mkdir()
    for number, path in enumerate([path for path in root.rglob('*') if path.is_file()]):
        path.symlink_to(path.rename(tmp_path / f'blobs/{number}'))
    with open_recording(root / 'episode_1') as run:
        assert run.camera('wrist')[3].shape == (64, 64, 3)


def test_check_finds_a_missing_and_a_damaged_video(dataset, run_cli):
    missing, damaged = sorted(dataset.rglob('*.mp4'))
    missing.unlink()
    damaged.write_bytes(damaged.read_bytes()[:500])
    code, out, _ = run_cli('check', dataset)
    assert code == 1, out
    assert 'is missing' in out, out
    assert '2 of 2 are bad' in out, out


@pytest.mark.slow
def test_the_real_lerobot_writes_what_we_read_and_loads_what_we_append(tmp_path):
    python = os.environ.get('LEROBOT_PYTHON')
    if not python:
        pytest.skip('set LEROBOT_PYTHON to a Python that has lerobot')
    write_v21(tmp_path / 'old')
    own = {**os.environ, 'PYTHONPATH': os.pathsep.join(map(os.path.abspath, sys.path))}
    offline = {'HF_HUB_OFFLINE': '1', 'HF_HOME': str(tmp_path / 'cache')}
    done = subprocess.run(
        [
            python,
            '-c',
            WITH_LEROBOT,
            json.dumps([[sys.executable, '-m', 'skelarm_recording'], own]),
        ],
        env={**foreign_environment(), **offline},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    with open_recording(tmp_path / 'rich/episode_1') as run:
        assert run.metadata.task == 'task 1'
        assert run.channel('q')[3].tolist() == [1, 3]
        found = [run.camera(name)[3].flat[0] for name in ('wrist', 'top', 'range')]
        assert_allclose(
            [*found, run.camera('depth')[3][0, 0] * 1000], [160, 160, 1300, 1300], atol=4
        )
    loaded = json.loads(done.stdout.splitlines()[-1])
    for root, episodes, tasks in (
        ('plain', [0, 1, 1], ['task 0', 'task 1', 'new']),
        ('ours', [0, 1], ['task 0', 'task 1']),
    ):
        robot, items = loaded[root]
        frames = [(episode, k) for episode in episodes for k in range(5)]
        assert robot == 'so101'
        assert [item['task'] for item in items[::5]] == tasks
        assert [item['action'] for item in items] == [[episode, k + 1] for episode, k in frames]
        reds = [255 * item[CAMERA] for item in items]
        assert_allclose(reds, [100 * episode + 20 * k for episode, k in frames], atol=6)
    ranges = [item['observation.images.range'] for item in loaded['ours'][1]]
    assert ranges == [1000, 1100, 1200, 1300, 1400] * 2
    # LeRobot's own converter takes this module's v2.1 dataset, so that is of the real layout.
    with open_recording(tmp_path / 'old/episode_1') as run:
        items = loaded['old'][1][20:]
        assert run.channel('action').tolist() == [item['action'] for item in items]
        reds = [picture[..., 0].mean() for picture in run.camera('wrist')]
        assert_allclose(reds, [255 * item[CAMERA] for item in items], atol=1)
