"""A state log that is encoded during the run, read by NumPy and by `zipfile`."""

import contextlib
import tracemalloc
import zipfile
import zlib

import numpy as np
import pytest

from skelarm_recording.formats.sklog import StateLogDraft, npz, read_sklog
from skelarm_recording.formats.sklog import draft as draft_module
from skelarm_recording.formats.sklog.deflate_fragments import END_OF_STREAM, repeated_fragment
from skelarm_recording.recording.grid_layout import GridLayout
from skelarm_recording.recording.metadata import Metadata


@pytest.fixture
def draft(tmp_path):
    with contextlib.closing(StateLogDraft(tmp_path)) as draft:
        yield draft


def frames(first, count, layout, fill=0.0):
    rows = np.full((count, layout.width), fill)
    rows[:, 0] = np.arange(first, first + count)
    rows[:, 1] = rows[:, 0] / 50
    return rows


def change_layout(layout, random):
    """Add a channel, or give one a column at any position."""
    vectors = [name for name, channel in layout.channels.items() if len(channel.shape) == 1]
    if vectors and random.random() < 0.4:
        name = random.choice(vectors)
        layout.grow(name, 1)
        places = layout.channels[name].places
        places.insert(random.integers(len(places)), places.pop())
    else:
        shape = [(), (0,), (3,), (2, 5), (70,)][random.integers(5)]
        layout.add(f'c{len(layout.channels)}', shape, (random.integers(3), ''))


@pytest.mark.slow
@pytest.mark.parametrize('seed', range(12))
def test_numpy_reads_every_bit_while_channels_appear_and_grow(tmp_path, monkeypatch, draft, seed):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(draft_module, 'SECTION_FRAMES', (7, 100, 400)[seed % 3])
    layout = GridLayout()
    history = []
    for _ in range(25):
        while random.random() < 0.4:
            change_layout(layout, random)
        rows = frames(sum(map(len, history)), random.integers(1, 150), layout)
        for number, channel in enumerate(layout.channels.values()):
            size = len(channel.places)
            constant = np.resize([0.1, np.nan, -0.0, np.inf], (len(rows), size))[:1]
            noise = random.normal(size=(len(rows), size))
            slow = noise[np.arange(len(rows)) // 20]
            rows[:, channel.places] = (constant, noise, slow)[number % 3]
        draft.add(rows, layout)
        history.append(rows)
    change_layout(layout, random)
    assert draft.write(Metadata(), layout, tmp_path / 'run.npz') == []

    whole = np.full((sum(map(len, history)), layout.width), np.nan)
    for rows in history:
        whole[rows[:, 0].astype(int), : rows.shape[1]] = rows
    with zipfile.ZipFile(tmp_path / 'run.npz') as archive:
        assert archive.testzip() is None
    with np.load(tmp_path / 'run.npz') as arrays, read_sklog(tmp_path / 'run.npz') as run:
        assert arrays.files == ['time', *(item['name'] for item in layout.to_list()), '__meta__']
        assert arrays['time'].tobytes() == whole[:, 1].tobytes()
        for name, channel in layout.channels.items():
            assert arrays[name].shape == (len(whole), *channel.shape)
            assert arrays[name].tobytes() == whole[:, channel.places].tobytes()
            assert run.channel(name).tobytes() == arrays[name].tobytes()


@pytest.mark.parametrize('numbers', [1, 2, 3, 9, 32, 33, 129, 256, 1000, 4096, 4097])
@pytest.mark.parametrize('count', [1, 2, 33, 130])
def test_zlib_inflates_a_repeated_row_of_any_width(numbers, count):
    row = np.random.default_rng(numbers).bytes(8 * numbers)
    assert zlib.decompress(repeated_fragment(row, count) + END_OF_STREAM, -15) == row * count


@pytest.mark.slow
def test_constants_take_little_disk_and_memory_and_stay_within_the_readers_limit(
    tmp_path, monkeypatch, draft
):
    layout = GridLayout()
    for number in range(10):
        layout.add(f'c{number}', (200,))
    tracemalloc.start()
    for first in range(0, 10_000, 100):
        rows = frames(first, 100, layout)
        rows[:, 2:1502] = first // 1500
        draft.add(rows, layout)
    draft.write(Metadata(), layout, tmp_path / 'run.npz')
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    plain_bytes = 8 * 10_000 * layout.width
    assert peak < plain_bytes / 5
    assert (tmp_path / 'run.npz').stat().st_size < plain_bytes / 40
    monkeypatch.setattr(npz, 'MAX_INFLATED_BYTES', 0)
    assert read_sklog(tmp_path / 'run.npz').channel('c0')[-1, 0] == 6


def test_noise_is_stored_plainly_and_its_size_is_known_beforehand(tmp_path, draft):
    layout = GridLayout()
    layout.add('q', (30,))
    rows = frames(0, 3000, layout)
    rows[:, 2:] = np.random.default_rng(0).normal(size=(3000, 30))
    draft.add(rows, layout)
    expected_size = draft.size
    draft.write(Metadata(), layout, tmp_path / 'run.npz')
    assert (tmp_path / 'run.npz').stat().st_size == pytest.approx(expected_size, rel=0.02)
    with zipfile.ZipFile(tmp_path / 'run.npz') as archive:
        assert archive.getinfo('q.npy').compress_type == zipfile.ZIP_STORED


def test_the_metadata_and_frame_numbers_are_kept_and_no_scratch_file_shows(tmp_path, draft):
    layout = GridLayout()
    layout.add('time', ())
    layout.meta['time'] = {'unit': 's'}
    draft.add(frames(4, 2, layout), layout)
    draft.add(frames(9, 1, layout), layout)
    assert len(draft.write(Metadata(task='reach'), layout, tmp_path / 'run.npz')) == 1
    run = read_sklog(tmp_path / 'run.npz')
    assert run.frame_numbers.tolist() == [4, 5, 9]
    assert run.metadata.task == 'reach'
    assert run.channel_meta == {'time_': {'unit': 's'}}
    assert [path.name for path in tmp_path.iterdir()] == ['run.npz']


def test_a_draft_with_no_frames_gives_empty_channels(tmp_path, draft):
    layout = GridLayout()
    layout.add('q', (2,))
    draft.write(Metadata(), layout, tmp_path / 'run.npz')
    with np.load(tmp_path / 'run.npz') as arrays:
        assert arrays['q'].shape == (0, 2)


def test_members_past_the_limit_of_plain_zip_use_zip64(tmp_path, monkeypatch, draft):
    layout = GridLayout()
    layout.add('q', (30,))
    draft.add(frames(0, 2000, layout, fill=7.0), layout)
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, 'ZIP64_LIMIT', 10_000)
        draft.write(Metadata(), layout, tmp_path / 'run.npz')
    with np.load(tmp_path / 'run.npz') as arrays:
        assert arrays['q'][-1, -1] == read_sklog(tmp_path / 'run.npz').channel('q')[-1, -1] == 7


@pytest.mark.slow
def test_the_real_skelarm_reads_it(tmp_path, draft, skelarm):
    layout = GridLayout()
    layout.add('q', (2,))
    draft.add(frames(0, 500, layout, fill=7.0), layout)
    draft.write(Metadata(), layout, tmp_path / 'run.sklog.npz')
    script = """
        import sys
        from skelarm import StateLog
        print(StateLog.load(sys.argv[1]).channel('q').tolist())
    """
    assert skelarm(script, tmp_path / 'run.sklog.npz') == [[7.0, 7.0]] * 500
