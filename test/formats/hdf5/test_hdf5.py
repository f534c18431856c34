import json

import numpy as np
import pytest
from support.peers import run_under
from support.scenes import arm_recording, depth, picture

from skelarm_recording import FormatError, Recording
from skelarm_recording.formats.hdf5 import read_hdf5, write_hdf5
from skelarm_recording.recording import frames
from skelarm_recording.recording.frames import ArrayFrames
from skelarm_recording.recording.steps import TEXT_TABLE
from skelarm_recording.recording.streams import ListTable, LoadedCamera

h5py = pytest.importorskip('h5py')


def test_the_reference_episode_gives_the_steps_that_mbodied_gave(shared):
    path = shared / 'reference' / 'hdf5' / 'reach.h5'
    steps = json.loads(path.with_suffix('.expected.json').read_text())['steps']
    with read_hdf5(path) as run:
        assert run.times.tolist() == [0, 1, 2, 3, 4]
        assert run.metadata.task == 'reach the cup'
        assert len(run.channel_names) == 4
        for name in run.channel_names:
            group, key = name.split('.')
            assert run.channel(name).tolist() == [step[group][key] for step in steps]
        images = [image.tolist() for image in run.camera('observation.image')]
        assert images == [step['observation']['image'] for step in steps]


def test_an_episode_keeps_its_layout_when_written_again(shared, tmp_path):
    path = shared / 'reference' / 'hdf5' / 'reach.h5'
    with read_hdf5(path) as run:
        assert write_hdf5(run, tmp_path / 'again.h5') == []
    with h5py.File(path) as old, h5py.File(tmp_path / 'again.h5') as new:
        assert {x: list(old[x]) for x in old} == {x: list(new[x]) for x in new}
        for name in (f'{group}/{key}' for group in old for key in old[group]):
            np.testing.assert_array_equal(new[name][:], old[name][:5])


def test_a_round_trip_in_small_blocks_keeps_channels_times_and_images(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, 'BLOCK_BYTES', 500)
    source = arm_recording()
    notes = '\n'.join(write_hdf5(source, tmp_path / 'a.h5'))
    assert all(x in notes for x in ('control', "next frame's q", 'repeats 5 images over 20'))
    with read_hdf5(tmp_path / 'a.h5') as back:
        assert back.metadata == source.metadata
        assert back.channel_meta == source.channel_meta
        assert back.channel_names == [*source.channel_names, 'action.q']
        for name in ['time', *source.channel_names]:
            np.testing.assert_array_equal(back.channel(name), source.channel(name))
        following = source.channel('q')[[*range(1, 20), 19]]
        np.testing.assert_array_equal(back.channel('action.q'), following)
        np.testing.assert_array_equal(back.camera('/cam')[7], picture(1))
        np.testing.assert_array_equal(back.camera('/depth')[8], depth(2))


@pytest.mark.slow
def test_the_real_replayer_reads_an_export(tmp_path):
    write_hdf5(arm_recording(), tmp_path / 'a.h5')
    script = """
        import json, sys
        from mbodied.data.replaying import Replayer
        steps = list(Replayer(sys.argv[1]))
        seen, action, state = steps[4]
        found = [seen['instruction'], seen['image'], action['q'], state['q']]
        print(json.dumps([len(steps), *found], default=lambda array: array.tolist()))
    """
    q = arm_recording().channel('q').tolist()
    expected = [20, 'wave', picture(1).tolist(), q[5], q[4]]
    assert run_under('MBODIED_PYTHON', script, tmp_path / 'a.h5') == expected


def test_times_past_one_attribute_and_awkward_names_survive(tmp_path):
    times = np.cumsum(np.random.default_rng(0).random(90_000))
    names = ['a/b', 'a_b', 'state.x', 'state.x.y', 'x', '.', 'action', 'observation.instruction']
    channels = {name: times + index for index, name in enumerate(names)}
    channels['none'] = np.empty((len(times), 0))
    write_hdf5(Recording(ArrayFrames(times, channels)), tmp_path / 'a.h5')
    with read_hdf5(tmp_path / 'a.h5') as back:
        assert back.channel_names == list(channels)
        for name, values in {'time': times, **channels}.items():
            np.testing.assert_array_equal(back.channel(name), values)


def test_steps_with_no_image_and_images_in_no_step_are_reported(tmp_path):
    camera = LoadedCamera('c', [1, 1, 2], [0.5, 0.6, 2], lambda i: picture(i, 8 + (i == 2)))
    source = Recording(ArrayFrames([0, 1, 2], numbers=[0, 1, 5]), cameras={'c': camera})
    numbers, blank, unused = write_hdf5(source, tmp_path / 'a.h5')
    assert numbers == 'frame numbers are not kept'
    assert 'blank in 2 steps' in blank
    assert '2 images that are in no step' in unused


def test_short_foreign_and_external_datasets_are_reported_or_padded(tmp_path):
    (tmp_path / 'other').write_bytes(bytes(24))
    with h5py.File(tmp_path / 'a.h5', 'w') as file:
        file.attrs['size'] = 9
        file['state/long'] = [1, 2, 3]
        file['state/short'] = [1]
        file['state/lone'] = 5
        file.create_dataset('state/far', (3,), 'f8', external=str(tmp_path / 'other'))
        file['observation/image'] = np.full((3, 4, 4, 3), 200.0)
        file['observation/image'].attrs['json_schema'] = '{}'
    with read_hdf5(tmp_path / 'a.h5') as run:
        assert run.channel_names == ['state.long', 'state.short']
        np.testing.assert_array_equal(run.channel('state.short'), [1, np.nan, np.nan])
        assert run.camera('observation.image')[0].dtype == np.uint8
        for word, warning in zip(('far', 'lone', 'declares 9'), run.warnings, strict=True):
            assert word in warning


@pytest.mark.parametrize(
    ('fault', 'cause'),
    [('cut', 'truncated'), ('foreign', 'none of the groups'), ('huge', 'far more data')],
)
def test_a_bad_file_is_refused_by_name(tmp_path, fault, cause):
    path = tmp_path / 'bad.h5'
    with h5py.File(path, 'w') as file:
        name = 'weights' if fault == 'foreign' else 'state/q'
        file.create_dataset(name, (10**12 if fault == 'huge' else 3,), 'f8', chunks=(1,))
    if fault == 'cut':
        path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(FormatError, match=rf'bad\.h5.*{cause}'):
        read_hdf5(path)


def test_a_name_like_a_path_stays_in_its_group_and_reads_back(tmp_path):
    names = ['../../up', '/abs', '..', 'a\\b', 'a\0b', 'state./x']
    texts = ['state./../up', 'state..', 'state.a', 'state.a.b', 'state.\0']
    grid = ArrayFrames([0.0], {name: np.array([1.0]) for name in names})
    table = ListTable(['frame', *texts], [[0, *'vwxyz']])
    write_hdf5(Recording(grid, tables={TEXT_TABLE: table}), tmp_path / 'a.h5')
    with h5py.File(tmp_path / 'a.h5') as file:
        assert [type(x) for x in file['state'].values()] == [h5py.Dataset] * 11
    with read_hdf5(tmp_path / 'a.h5') as run:
        assert run.channel_names == names
        assert run.table(TEXT_TABLE)[texts].values.tolist() == [list('vwxyz')]
