import json

import numpy as np
import pytest
from support.peers import run_under
from support.scenes import arm_recording, depth, picture
from support.toolkit_answers import answers

from skelarm_recording import Recording, RecordingWarning, open_recording
from skelarm_recording.formats.rrd import read_rrd, write_rrd
from skelarm_recording.recording import frames
from skelarm_recording.recording.frames import ArrayFrames
from skelarm_recording.recording.streams import ListTable, LoadedCamera
from skelarm_recording.testing import reader

rr = pytest.importorskip('rerun')


@pytest.fixture
def written(tmp_path):
    assert write_rrd(arm_recording(), tmp_path / 'arm.rrd') == []
    return tmp_path / 'arm.rrd'


def test_channels_cameras_records_and_metadata_survive_a_round_trip(written):
    source = arm_recording()
    with read_rrd(written) as back:
        assert back.metadata == source.metadata
        assert back.warnings == []
        assert back.channel_names == source.channel_names
        assert back.channel_meta == source.channel_meta
        for name in ['time', *source.channel_names]:
            np.testing.assert_array_equal(back.channel(name), source.channel(name), strict=True)
        for name, make in {'/cam': picture, '/depth': depth}.items():
            assert back.camera(name).frames.tolist() == [0, 4, 8, 12, 16]
            np.testing.assert_array_equal(back.camera(name)[3], make(3), strict=True)
        assert list(back.tables['/control'].rows()) == [
            (2, 0.2, 'go', 1),
            (5, 0.5, None, 0.5),
            (9, 0.9, 'stop', None),
        ]


def test_an_export_has_the_columns_that_the_reader_shows_for_its_source(written):
    source = reader.load(arm_recording())
    export = reader.load(written)
    assert reader.get_columns(export) == reader.get_columns(source)
    for column in reader.get_columns(source):
        ours = reader.get_column(source, column)
        theirs = reader.get_column(export, column)
        np.testing.assert_array_equal(ours[0], theirs[0])
        assert ours[1].dtype == theirs[1].dtype
        assert ours[1].shape == theirs[1].shape
        if ours[1].dtype == float:
            np.testing.assert_allclose(ours[1], theirs[1], rtol=1e-6)


@pytest.mark.slow
def test_the_real_toolkit_reads_an_export(written, project, tmp_path):
    script = """
        import json, sys
        import numpy as np
        from artefacts_toolkit_rerun import reader, video
        from PIL import Image
        path = sys.argv[1]
        video.extract_video(path, '/cam', 'cam.mp4')
        print(json.dumps([
            reader.get_columns(path),
            reader.get_column(path, '/q/shoulder:Scalars:scalars')[1].tolist(),
            reader.get_final_message(path, '/pose:Transform3D:quaternion').tolist(),
            np.array(Image.open(video.extract_camera_image(path, '/cam'))).tolist(),
        ]))
    """
    columns, shoulder, turn, last = run_under('ARTEFACTS_PYTHON', script, written, cwd=tmp_path)
    assert columns == reader.get_columns(written)
    assert shoulder == arm_recording().channel('q')[:, 0].tolist()
    assert turn == pytest.approx([0, 0, np.sin(0.95), np.cos(0.95)])
    assert last == picture(4).tolist()


@pytest.mark.slow
def test_the_older_rerun_writes_the_same_export(written, project, tmp_path):
    script = """
        import sys
        sys.path[:0] = [sys.argv[1], sys.argv[1] + '/test']
        from support.scenes import arm_recording
        from skelarm_recording.formats.rrd import write_rrd
        from pathlib import Path
        print(write_rrd(arm_recording(), Path(sys.argv[2])))
    """
    assert run_under('ARTEFACTS_PYTHON', script, project, tmp_path / 'old.rrd') == []
    assert answers(reader, tmp_path / 'old.rrd', [{}]) == answers(reader, written, [{}])


def test_the_reference_run_opens_as_channels_a_camera_and_a_cloud(shared):
    path = shared / 'reference' / 'rrd' / 'sim_run.rrd'
    expected = json.loads(path.with_suffix('.expected.json').read_text())
    translation = expected['get_column']['default']['/base:Transform3D:translation']
    with read_rrd(path) as run:
        assert run.times.tolist() == translation['times']
        assert run.channel('base.translation').tolist() == translation['values']
        np.testing.assert_array_equal(run.channel('cmd/fwd')[[14, 15, 99]], [np.nan, 0.65, 1.25])
        assert run.camera('/cam')[-1].tolist() == expected['cameras']['/cam']['last_rgb']
        assert run.cloud('/waypoints')[0]['z'].tolist() == [0, 0, 0.5]


def test_a_killed_writers_file_opens_and_is_marked_incomplete(shared):
    path = shared / 'reference' / 'rrd' / 'killed_writer.rrd'
    with pytest.warns(RecordingWarning, match='unfinished'), open_recording(path) as run:
        assert len(run) == 100
        assert run.channel('joint/pos')[-1] == 49.5
        assert not run.metadata.complete
        assert 'unfinished' in run.warnings[0]


def test_small_blocks_over_overlapping_chunks_hold_the_latest_value(tmp_path, monkeypatch):
    random = np.random.default_rng(2)
    stream = rr.RecordingStream('test')
    stream.save(tmp_path / 'a.rrd')
    for row in range(200):
        stream.set_time('t', duration=row + int(random.integers(-15, 15)))
        stream.log('fast' if row % 9 else 'slow', rr.Scalars(row))
        if row % 11 == 0:
            stream.flush()
    stream.disconnect()
    monkeypatch.setattr(frames, 'BLOCK_BYTES', 200)
    with read_rrd(tmp_path / 'a.rrd') as run:
        expected = reader.to_dataframe(tmp_path / 'a.rrd')
        np.testing.assert_array_equal(run.to_dataframe(), expected)


def test_what_is_on_another_timeline_is_named_and_timestamps_start_at_zero(tmp_path):
    stream = rr.RecordingStream('test')
    stream.save(tmp_path / 'a.rrd')
    stream.log('early', rr.Scalars(1))
    for seconds in (100, 102):
        stream.set_time('clock', timestamp=seconds)
        stream.log('pair', rr.Scalars([1, 2] if seconds == 100 else [3]))
    stream.disconnect()
    with read_rrd(tmp_path / 'a.rrd') as run:
        assert run.metadata.start_ns == 100 * 10**9
        assert run.times.tolist() == [0, 2]
        np.testing.assert_array_equal(run.channel('pair'), [[1, 2], [3, np.nan]])
        assert '/early:Scalars:scalars' in run.warnings[0]


def test_awkward_names_shapes_and_cells_survive(tmp_path):
    channels = {
        'a': np.ones((2, 1)),
        'a/b': np.full(2, 2.0),
        'é: "x"\n': np.full(2, 3.0),
        'none': np.empty((2, 0)),
        '/': np.full(2, 4.0),
    }
    source = Recording(
        ArrayFrames([0, 1], channels, {'a': {'columns': ['b']}}, numbers=[5, 7]),
        tables={'log': ListTable(['frame', 'x'], [(5, 1), (7, 'text'), (7, [{'k': 1}])])},
    )
    assert write_rrd(source, tmp_path / 'a.rrd') == ['frame numbers are not kept']
    with read_rrd(tmp_path / 'a.rrd') as back:
        assert back.channel_names == list(channels)
        for name, values in channels.items():
            np.testing.assert_array_equal(back.channel(name), values, strict=True)
        assert len(back.tables['/log']) == 3


def test_an_empty_recording_round_trips(tmp_path):
    write_rrd(Recording(ArrayFrames([], {'q': np.empty((0, 2))})), tmp_path / 'a.rrd')
    with read_rrd(tmp_path / 'a.rrd') as back:
        assert len(back) == 0
        assert back.warnings == []


def test_an_error_in_the_source_comes_through_unchanged(tmp_path):
    def load(index):
        if index:
            raise OSError('the disk is gone')
        return picture(0)

    source = Recording(cameras={'c': LoadedCamera('c', [0, 1], [0, 1], load)})
    with pytest.raises(OSError, match=r'^the disk is gone$'):
        write_rrd(source, tmp_path / 'a.rrd')


def test_times_that_repeat_are_reported(tmp_path):
    source = Recording(ArrayFrames([0, 1, 1], {'x': np.arange(3.0)}))
    [note] = write_rrd(source, tmp_path / 'a.rrd')
    assert 'times do not rise' in note
