import enum
import json
import math
import tarfile

import numpy as np
import pytest
from support.lac_answers import answers
from support.rover import Rover, SensorPosition, grey

from skelarm_recording import FormatError, lac, open_recording
from skelarm_recording.lac.simulator import transform_of

FRONT, BACK = SensorPosition


@pytest.fixture(scope='module')
def path(tmp_path_factory):
    """Frames 1, 2, 3, 6 and 7, with images at 2 and 6; the camera is off at 7."""
    rover = Rover()
    with lac.Recorder(rover, tmp_path_factory.mktemp('lac')) as recorder:
        rover.drive(recorder, [1, 2, 3, 6])
        rover.on.clear()
        rover.drive(recorder, [7])
    return recorder.tar_path


@pytest.mark.parametrize('name', ['two_cameras_png', 'one_camera_jpg', 'no_cameras'])
def test_reference_archives_give_what_lac_data_gave(shared, name):
    path = shared / 'reference' / 'lac' / f'{name}.lac'
    expected = json.loads(path.with_suffix('.expected.json').read_text())
    found = answers(lac, path)
    if 'jpg' in name:  # Decoders differ in the last bit.
        for ours, theirs in zip(found['images'], expected['images'], strict=True):
            assert ours.pop('mean') == pytest.approx(theirs.pop('mean'), abs=0.5)
            del ours['sha256'], theirs['sha256']
    assert found == {key: expected[key] for key in found}


def test_rows_are_found_by_frame_and_absence_is_plain(path):
    images = lac.CameraDataReader(path)
    assert images.get_cameras() == [str(FRONT)]
    assert images.get_frame(FRONT, 5) is images.get_frame(FRONT, 1, True) is None
    assert images.get_frame(FRONT, 5, use_previous_frame=True)['camera_z'] == 1
    assert images.get_image(FRONT, 3) is images.get_image(BACK, 2) is None
    assert images.get_image('unknown', 2) is None
    with pytest.raises(IndexError, match='no frame 4'):
        lac.FrameDataReader(path)[4]


@pytest.mark.parametrize(
    ('method', 'arguments', 'error'),
    [
        ('get_frame', (BACK, 2), ValueError),
        ('get_image', (BACK, 2, 'semantic'), ValueError),
        ('get_image', ('unknown', 2, 'semantic'), KeyError),
        ('get_image', (FRONT, 2, 'enable'), ValueError),
    ],
)
def test_wrong_questions_raise_what_lac_data_raises(path, method, arguments, error):
    with pytest.raises(error), lac.CameraDataReader(path) as images:
        getattr(images, method)(*arguments)


@pytest.mark.parametrize('kind', ['grayscale', 'semantic'])
def test_an_image_missing_from_the_archive_is_a_runtime_error(path, tmp_path, kind):
    with tarfile.open(path) as whole, tarfile.open(tmp_path / 'a.lac', 'w:gz') as cut:
        for member in whole:
            if not member.name.endswith(f'{kind}_2.png'):
                cut.addfile(member, whole.extractfile(member))
    with pytest.raises(RuntimeError, match=f'{kind}_2.png'):
        lac.CameraDataReader(tmp_path / 'a.lac').get_image(FRONT, 2, kind)


@pytest.mark.parametrize('recorded_as', ['Front', FRONT, enum.IntEnum('Place', 'Front').Front])
def test_a_camera_answers_to_its_name_and_to_its_enum(tmp_path, recorded_as):
    rover = Rover((recorded_as,))
    with lac.Recorder(rover, tmp_path) as recorder:
        rover.drive(recorder, [2])
    agent = lac.PlaybackAgent(recorder.tar_path)
    for camera in (recorded_as, str(recorded_as), *(['Front', FRONT] * (recorded_as != 1))):
        np.testing.assert_array_equal(agent.input_data()['Grayscale'][camera], grey(2))
        assert agent.get_camera_state(camera) is True
        assert camera in agent.sensors()
    assert agent.sensors().get(BACK) is None


def test_the_agent_steps_over_gaps_and_stays_on_the_last_frame(path):
    agent = lac.PlaybackAgent(path)
    assert not agent.at_end()
    assert repr([agent.step_frame() for _ in range(5)]) == '[2, 3, 6, 7, 7]'
    assert agent.at_end()
    for frame in (0, 4, 8):
        with pytest.raises(ValueError, match='from 1 to 7'):
            agent.set_frame(frame)
    assert agent.get_mission_time() == 7 / 16


def test_the_agent_answers_as_the_recorded_one_did(path):
    agent = lac.PlaybackAgent(path)
    rover = Rover()
    agent.set_frame(6)
    rover.frame = 6
    for name in (x for x in dir(rover) if x.startswith(('get_', 'use_'))):
        arguments = [FRONT] * ('camera' in name or 'light' in name)
        ours, theirs = (getattr(x, name)(*arguments) for x in (agent, rover))
        if hasattr(theirs, 'location'):
            ours, theirs = ([vars(x.location), vars(x.rotation)] for x in (ours, theirs))
        assert ours == theirs, name


def test_camera_getters_before_the_first_image_and_after_switching_off(path):
    agent = lac.PlaybackAgent(path)
    assert agent.get_camera_state(FRONT)
    assert not agent.get_camera_state(BACK)
    assert agent.get_light_state(FRONT) == 0.5
    assert agent.get_camera_position(FRONT).location.x == 0
    agent.set_frame(7)
    assert not agent.get_camera_state(FRONT)
    assert agent.get_light_state(FRONT) == 6 / 32
    with pytest.raises(KeyError):
        agent.get_light_state('unknown')


def test_what_no_archive_holds_is_not_implemented(path):
    agent = lac.PlaybackAgent(path)
    parts = [f'{end}_{part}' for end in ('front', 'back') for part in ('arm_angle', 'drums_speed')]
    for name in ('consumed_power', 'light_position', *parts):
        with pytest.raises(NotImplementedError):
            getattr(agent, f'get_{name}')(*[FRONT] * ('light' in name))


def test_a_start_pose_that_lac_data_wrote_as_text_is_read():
    pose = transform_of(['np.float64(0.5)', '1.5', 2, 0, 0, 'np.float32(-1e-3)'])
    assert pose.location.x == 0.5
    assert pose.location.y == 1.5
    assert pose.rotation.yaw == -1e-3


def test_the_readers_and_the_agent_work_on_a_ros_recording(demo_run):
    path = demo_run / 'run.lac'
    run = open_recording(path)
    agent = lac.PlaybackAgent(path)
    topic, camera = next(iter(run.cameras.items()))
    frame = int(camera.frames[2])
    agent.set_frame(frame)
    np.testing.assert_array_equal(agent.input_data()['Grayscale'][topic], camera[2])
    np.testing.assert_array_equal(
        lac.CameraDataReader(path).get_image(topic[1:], frame), camera[2]
    )
    assert agent.get_mission_time() == run.times[frame]
    assert agent.get_camera_state(topic)
    assert math.isnan(agent.get_radiator_cover_angle())
    joints = lac.FrameDataReader(path).custom_records['/joint_states']
    assert joints['position'].iloc[-1].tolist() == run.channel('q')[-1].tolist()


def test_a_missing_file_a_state_log_and_an_empty_run_are_refused(tmp_path, demo_run):
    with pytest.raises(FileNotFoundError):
        lac.FrameDataReader(tmp_path / 'none.lac')
    with pytest.raises(FormatError, match='open_recording'):
        lac.FrameDataReader(demo_run / 'run.sklog.npz')
    lac.Recorder(Rover(), tmp_path / 'empty.lac').stop()
    with pytest.raises(FormatError, match='no frames'):
        lac.PlaybackAgent(tmp_path / 'empty.lac')


def test_images_found_by_file_name_are_those_that_the_table_lists_first(tmp_path):
    frames = np.random.default_rng(3).integers(-3, 25, 40).tolist()
    with lac.Recorder(Rover(), tmp_path) as recorder:
        for index, frame in enumerate(frames):
            recorder.record_cameras(frame, {'Grayscale': {FRONT: grey(index)}})
    images = lac.CameraDataReader(recorder.tar_path)
    for frame in range(-4, 26):
        expected = grey(frames.index(frame)) if frame in frames else None
        np.testing.assert_array_equal(images.get_image(FRONT, frame), expected)
