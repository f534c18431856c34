import re
import signal
import sys
import tarfile

import numpy as np
import pytest
from support.lac_answers import answers
from support.peers import run_under
from support.processes import Process, wait_until
from support.rover import Rover, SensorPosition, grey, labels, transform

from skelarm_recording import RecordingWarning, WriteError, lac, open_recording
from skelarm_recording.formats.lac.builder import ArchiveBuilder

FRONT = SensorPosition.Front
UNSTOPPED = """
import sys
from support.rover import Rover
from skelarm_recording.lac import Recorder
rover = Rover()
rover.drive(Recorder(rover, 'run.lac'), range(10))
print('driven')
if sys.argv[1] == 'wait':
    import signal
    signal.pause()
"""


@pytest.fixture
def rover():
    return Rover()


@pytest.fixture
def path(tmp_path):
    return tmp_path / 'run.lac'


def test_lac_data_reads_our_archive_as_it_reads_its_own_of_the_same_run(rover, path, project):
    script = """
        import json, sys
        sys.path.insert(0, sys.argv[1])
        import lac_data
        from support.lac_answers import answers
        from support.rover import Rover
        rover = Rover()
        recorder = lac_data.Recorder(rover, 'theirs.lac')
        rover.drive(recorder, range(1, 8))
        recorder.record_custom(3, 'control', {'speed': 0.5, 'mode': 'a, "b"', 'ok': True})
        recorder.stop()
        print(json.dumps([answers(lac_data, name) for name in ('theirs.lac', 'run.lac')]))
    """
    with lac.Recorder(rover, path) as recorder:
        rover.drive(recorder, range(1, 8))
        recorder.record_custom(3, 'control', {'speed': 0.5, 'mode': 'a, "b"', 'ok': True})
    theirs, ours = run_under('LAC_DATA_PYTHON', script, project / 'test', cwd=path.parent)
    assert ours.pop('metadata').keys() >= theirs.pop('metadata').keys()
    assert ours == theirs


def test_what_is_recorded_is_read_back(rover, path):
    with lac.Recorder(rover, path) as recorder:
        recorder.description('C:\\x1 \x1b')
        recorder.metadata['seed'] = 7
        rover.drive(recorder, [1, 2, 6])
    tables = lac.FrameDataReader(path)
    images = lac.CameraDataReader(path)
    assert tables.metadata['description'] == 'C:\\x1 \x1b'
    assert tables.metadata['seed'] == 7
    assert tables.metadata['frames'] == 3
    assert tables.initial['rover'][5] == 0.25
    assert list(tables[6].values()) == [
        *(6, 1.5, 1, 0, 0, 0, 0.25),
        *(0, 0, 1.625, 0, 0, 0.75),
        *(0.375, 274, 0.25, 0.125, 0.75),
    ]
    np.testing.assert_array_equal(images.get_image(FRONT, 6), grey(6))
    np.testing.assert_array_equal(images.get_image(FRONT, 2, 'semantic'), labels(2))
    assert open_recording(path).camera(str(FRONT)).times.tolist() == [0.125, 0.375]
    with tarfile.open(path) as archive:
        assert f'cameras/{FRONT}/grayscale/{FRONT}_grayscale_6.png' in archive.getnames()


def test_a_playback_agent_can_be_recorded_into_the_same_archive(shared, path):
    source = shared / 'reference' / 'lac' / 'two_cameras_png.lac'
    agent = lac.PlaybackAgent(source)
    with lac.Recorder(agent, path) as recorder:
        recorder(1, agent.input_data())
        while not agent.at_end():
            recorder(agent.step_frame(), agent.input_data())
    old = answers(lac, source)
    new = answers(lac, path)
    for key in ('initial', 'frames', 'camera_frames', 'images', 'playback'):
        assert new[key] == old[key]


def test_buffers_that_the_caller_reuses_are_copied(rover, path):
    image = np.zeros((4, 4), np.uint8)
    goal = [0]
    with lac.Recorder(rover, path) as recorder:
        for frame in range(20):
            image[:] = frame
            goal[0] = frame
            recorder(frame, {'Grayscale': {FRONT: image}})
            recorder.record_custom(frame, 'plan', {'goal': goal})
    assert [x[0, 0] for x in open_recording(path).camera(str(FRONT))] == list(range(20))
    goals = lac.FrameDataReader(path).custom_records['plan']['goal']
    assert goals.tolist() == [f'[{frame}]' for frame in range(20)]


def test_pausing_skips_everything_and_stopping_is_final(rover, path):
    recorder = lac.Recorder(rover, path)
    for frame, switch in enumerate([recorder.pause, recorder.resume]):
        switch()
        rover.drive(recorder, [frame])
        recorder.record_custom(frame, 'note', {'frame': 99, 'id': '007'})
    recorder.stop()
    recorder.stop()
    rover.drive(recorder, [2])
    with pytest.warns(RecordingWarning, match="'note' is not recorded"):
        recorder.record_custom(2, 'note', {})
    for call in (recorder.resume, lambda: recorder.description('late')):
        with pytest.raises(RuntimeError, match='closed'):
            call()
    tables = lac.FrameDataReader(path)
    assert recorder.is_done()
    assert tables.frames['frame'].tolist() == [1]
    notes = tables.custom_records['note'].to_dict('records')
    assert notes == [{'frame': 1, 'frame_': 99, 'id': '007'}]


@pytest.mark.parametrize('call', ['record_all', 'record_sensors', 'record_custom'])
def test_every_record_call_stops_at_max_size(rover, path, call):
    recorder = lac.Recorder(rover, path, max_size=4000 / 2**30)
    noise = np.random.default_rng(0)
    with pytest.warns(RecordingWarning, match='max_size'):
        for rover.frame in range(2000):
            arguments = {
                'record_all': [{'Grayscale': {FRONT: grey(rover.frame)}}],
                'record_sensors': [],
                'record_custom': ['noise', {'x': noise.random()}],
            }
            getattr(recorder, call)(rover.frame, *arguments[call])
            if recorder.is_done():
                break
    assert 'max_size' in open_recording(path).metadata.ended_because


def test_names_in_use_are_never_overwritten(rover, path, tmp_path):
    path.write_text('mine')
    recorders = [lac.Recorder(rover, output) for output in [path] * 3 + [tmp_path] * 3]
    for recorder in recorders:
        recorder.stop()
    assert path.read_text() == 'mine'
    assert len(list(tmp_path.iterdir())) == 7
    assert re.fullmatch(r'run-\d\d\.\d\d\.\d\d\.lac', recorders[0].tar_path.name)
    assert re.fullmatch(r'sim-[\d-]{10}_[\d.]{8}\.lac', recorders[3].tar_path.name)
    assert len(lac.FrameDataReader(recorders[0].tar_path).frames) == 0


@pytest.mark.parametrize(
    'image',
    [
        np.full((4, 6), 0.5, np.float32),
        np.full((4, 6), 0.1),
        np.full((4, 6), 40_000, np.uint16),
        np.full((4, 6, 1), 128, np.uint8),
    ],
    ids=lambda image: f'{image.dtype}{image.shape}',
)
def test_jpg_keeps_labels_and_what_it_cannot_hold_exact(rover, path, image):
    with lac.Recorder(rover, path, image_format='jpg') as recorder:
        recorder(1, {'Grayscale': {FRONT: image}, 'Semantic': {FRONT: labels(1)}})
    images = lac.CameraDataReader(path)
    found = images.get_image(FRONT, 1)
    assert found.dtype == image.dtype
    assert found.tolist() == image.squeeze().tolist()
    np.testing.assert_array_equal(images.get_image(FRONT, 1, 'semantic'), labels(1))
    assert images.get_frame(FRONT, 1)['grayscale'].endswith('.jpg') == (image.dtype == np.uint8)


def test_gaps_in_the_input_and_numpy_poses_are_recorded(path):
    rover = Rover(('arm/wrist', 'b'))
    rover.on = {'arm/wrist', 'b'}
    rover.get_initial_position = lambda: transform(np.float32(0.5), 0, 1, 2, 3, np.int64(4))
    with lac.Recorder(rover, path) as recorder:
        recorder(1.0, {'Grayscale': {'arm/wrist': grey(1)}, 'Semantic': {'arm/wrist': None}})
        recorder(np.int64(2), {})
        with pytest.raises(ValueError, match='arm/wrist'):
            recorder.record_cameras(3, {'Grayscale': {'arm/wrist': 'no image'}})
    agent = lac.PlaybackAgent(path)
    assert agent.get_initial_position().location.x == 0.5
    np.testing.assert_array_equal(agent.input_data()['Grayscale']['arm/wrist'], grey(1))
    assert agent.input_data()['Semantic'] == {'arm/wrist': None}
    assert agent.step_frame() == 2


def test_a_wrong_image_format_is_refused_before_anything_is_made(rover, path):
    with pytest.raises(ValueError, match="not 'gif'"):
        lac.Recorder(rover, path, image_format='gif')
    assert not list(path.parent.iterdir())


def test_a_failed_write_reaches_the_caller(rover, path, monkeypatch):
    def fail(*arguments):
        raise OSError(28, 'No space left on device')

    recorder = lac.Recorder(rover, path)
    monkeypatch.setattr(ArchiveBuilder, 'add_entry', fail)
    with pytest.raises(WriteError, match='No space left'), recorder:
        rover.drive(recorder, range(4))


@pytest.mark.slow
@pytest.mark.filterwarnings('ignore::skelarm_recording.RecordingWarning')
@pytest.mark.parametrize('ending', ['exit', 'wait'])
def test_a_run_that_is_never_stopped_is_kept(tmp_path, path, project, run_cli, ending):
    command = [sys.executable, '-c', UNSTOPPED, ending]
    environment = {'PYTHONPATH': f'{project}:{project / "test"}'}
    simulator = Process(command, tmp_path / 'log', environment, cwd=tmp_path)
    try:
        simulator.wait_for('driven')
        if ending == 'wait':
            [folder] = [x for x in tmp_path.iterdir() if x.is_dir()]
            wait_until(lambda: sum(map(len, open_recording(folder).cameras.values())) == 5)
            wait_until(lambda: len(open_recording(folder)) == 10)
            simulator.stop(signal.SIGKILL)
            assert run_cli('recover', folder).code == 0
        else:
            assert simulator.finish() == 0
            assert simulator.output == 'driven\n'
    finally:
        simulator.end_group()
    assert len(lac.FrameDataReader(path).frames) == 10
    np.testing.assert_array_equal(lac.CameraDataReader(path).get_image(FRONT, 8), grey(8))
