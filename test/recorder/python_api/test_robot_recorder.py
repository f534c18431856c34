import dataclasses
import itertools
import json
import signal
import sys
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from support.peers import run_under
from support.processes import Process, wait_until
from support.scenes import picture

from skelarm_recording import (
    ParameterError,
    RecordingWarning,
    RobotRecorder,
    open_recording,
)
from skelarm_recording.recorder.python_api import robot_recorder

h5py = pytest.importorskip('h5py')

REPLAY = """
    import json, sys
    from mbodied.data.replaying import Replayer
    replayer = Replayer(sys.argv[1])
    steps = [dict(zip(replayer.file_keys, step)) for step in replayer]
    print(json.dumps(steps, default=lambda array: array.tolist()))
"""
UNSTOPPED = """
import itertools, signal, sys
from skelarm_recording import RobotRecorder
count = itertools.count()
recorder = RobotRecorder(
    count.__next__, lambda: [[0]], lambda a, b: b - a, recorder_kwargs={'name': sys.argv[1]}
)
for _ in range(11):
    recorder.record_current_state()
recorder.recording_queue.join()
print('queued')
if sys.argv[2] == 'wait':
    signal.pause()
"""


class Arm:
    """Moves one step each time that it is asked where it is, and reuses its buffers."""

    def __init__(self):
        self.samples = 0
        self.joints = np.zeros(2)
        self.image = np.zeros((6, 8, 3), np.uint8)

    def state(self):
        self.joints[:] = self.image[:] = self.samples % 256
        self.samples += 1
        return self.joints

    def recorder(self, folder, name='run.h5', frequency_hz=200, **options):
        keywords = {'name': name, 'out_dir': folder, **options}
        return RobotRecorder(self.state, lambda: self.image, subtract, frequency_hz, keywords)


def subtract(old, new):
    new -= old
    return new


def sample(recorder, count):
    for _ in range(count):
        recorder.record_current_state()
    recorder.stop_recording()


def states(path):
    with open_recording(path) as run:
        return run.channel('state.datum')[:, 0].tolist() if len(run) else []


@pytest.fixture
def reach(shared, tmp_path):
    """The reference episode's samples, recorded by us, and what mbodied made of them."""
    expected = json.loads((shared / 'reference' / 'hdf5' / 'reach.expected.json').read_text())
    first = np.array(expected['steps'][0]['observation']['image'], np.uint8)
    images = (first + np.array([0, 0, 20 * index], np.uint8) for index in range(8))
    recorder = RobotRecorder(
        iter(expected['input']['states']).__next__,
        images.__next__,
        lambda a, b: {'delta': np.subtract(b['joints'], a['joints']), 'grasp': b['gripper']},
        recorder_kwargs={'name': 'reach.v1', 'out_dir': tmp_path},
    )
    sample(recorder.record(expected['input']['task']), 8)
    return tmp_path / 'reach.h5', expected['steps']


def test_the_reference_samples_become_the_reference_steps(reach):
    path, steps = reach
    with h5py.File(path) as file:
        assert file.attrs['size'] == 5
        assert list(file) == ['action', 'observation', 'state']
        for group, key in ((x, y) for x in steps[0] for y in steps[0][x]):
            dataset = file[group][key]
            values = dataset.asstr()[:] if key == 'instruction' else dataset[:]
            assert values.tolist() == [step[group][key] for step in steps]
        assert file['observation/image'].dtype == np.uint8
    saved = np.array(Image.open(path.with_name('reach_frames') / '4.png'))
    assert saved.tolist() == steps[4]['observation']['image']


@pytest.mark.slow
def test_the_real_replayer_yields_the_reference_steps_from_our_file(reach):
    assert run_under('MBODIED_PYTHON', REPLAY, reach[0]) == reach[1]


@pytest.mark.slow
def test_mbodieds_own_types_and_spaces_give_the_steps_that_its_recorder_gives(project, tmp_path):
    script = """
        import json, sys
        sys.path.insert(0, sys.argv[1])
        import numpy as np
        from gymnasium import spaces
        from mbodied.data.replaying import Replayer
        from mbodied.robots.robot_recording import RobotRecorder as Theirs
        from mbodied.types.motion.control import HandControl
        from mbodied.types.sense.vision import Image
        from skelarm_recording import RobotRecorder as Ours
        results = []
        for kind, declared in [(Theirs, True), (Ours, True), (Ours, False)]:
            poses = (HandControl.unflatten([n / 4] * 7) for n in range(9))
            image = Image(np.full((4, 4, 3), 9, np.uint8))
            pixels = spaces.Box(0, 255, (4, 4, 3), np.uint8)
            seen = spaces.Dict(image=pixels, instruction=spaces.Text(9))
            options = {'observation_space': seen, 'action_space': HandControl().space()}
            recorder = kind(
                poses.__next__, lambda: image, lambda old, new: new,
                recorder_kwargs={'name': str(len(results)), **(options if declared else {})},
            ).record('lift')
            for _ in range(4):
                recorder.record_current_state()
            recorder.recording_queue.join()
            recorder.recorder.close()
            results.append(list(Replayer(recorder.recorder.filename)))
        print(json.dumps(results, default=lambda array: array.tolist()))
    """
    theirs, declared, inferred = run_under('MBODIED_PYTHON', script, project, cwd=tmp_path)
    assert len(theirs) == 3
    assert declared == inferred == theirs


@pytest.mark.parametrize('name', ['run.h5', 'run.lac'])
def test_each_step_pairs_a_sample_with_the_action_that_followed(tmp_path, name):
    arm = Arm()
    with arm.recorder(tmp_path, name).record('wave') as recorder:
        wait_until(lambda: arm.samples > 10)
        assert recorder.recording
    with open_recording(tmp_path / name) as run:
        steps = [n % 256 for n in range(arm.samples - 1)]
        assert run.channel('state.datum')[:, 0].tolist() == steps
        assert [image[0, 0, 0] for image in run.camera('observation.image')] == steps
        assert run.channel('action.datum')[:10].tolist() == [[1, 1]] * 10
        assert (
            set(run.table('steps')['observation.instruction']) == {run.metadata.task} == {'wave'}
        )
        assert run.times[0] == 0 < np.diff(run.times).min()


def test_a_state_log_takes_the_numbers_and_says_that_it_has_no_images(tmp_path):
    with pytest.warns(RecordingWarning, match=r'observation\.image needs'):
        sample(Arm().recorder(tmp_path, 'run.sklog.npz'), 4)
    assert states(tmp_path / 'run.sklog.npz') == [0, 1, 2]


def test_samples_keep_to_an_absolute_schedule_and_skip_what_they_overrun(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    taken = []

    def slow_state():
        taken.append(round(clock.now, 3))
        clock.now += 0.33 if len(taken) == 3 else 0.02
        recorder.recording = len(taken) < 6
        return 0

    def oversleep(seconds):
        clock.now += max(seconds, 0) + 0.004

    recorder = RobotRecorder(slow_state, list, max, 10, {'out_dir': tmp_path})
    monkeypatch.setattr(robot_recorder, 'time', SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(recorder._stopping, 'wait', oversleep)
    recorder.recording = True
    recorder.record_from_robot()
    assert taken == [0, 0.104, 0.204, 0.538, 0.604, 0.704]


@pytest.mark.parametrize(('on_static', 'steps'), [('omit', [1]), ('record', [1, 1, 1, 2])])
def test_on_static_compares_numpy_states_with_nan(tmp_path, on_static, steps):
    source = (np.array([n, np.nan]) for n in (1, 1, 1, 2, 2))
    recorder = RobotRecorder(
        source.__next__, list, np.subtract, 5, {'out_dir': tmp_path}, on_static
    )
    sample(recorder, 5)
    assert states(tmp_path / 'dataset.h5') == steps


def test_no_step_spans_two_tasks(tmp_path):
    recorder = Arm().recorder(tmp_path)
    for task in 'ab':
        sample(recorder.record(task), 3)
    assert states(tmp_path / 'run.h5') == [0, 1, 3, 4]
    with open_recording(tmp_path / 'run.h5') as run:
        assert ''.join(run.table('steps')['observation.instruction']) == 'aabb'
        assert (np.diff(run.times) > 0).all()


def test_each_episode_in_our_formats_is_a_file_of_its_own(tmp_path):
    recorder = Arm().recorder(tmp_path, 'run.lac')
    for task in 'ab':
        sample(recorder.record(task), 3)
    assert recorder.recorder.filename == tmp_path / 'run_2.lac'
    assert [states(tmp_path / name) for name in ('run.lac', 'run_2.lac')] == [[0, 1], [3, 4]]


def test_quick_resets_lose_no_episode_and_keep_the_declared_spaces(tmp_path):
    spaces = pytest.importorskip('gymnasium').spaces
    space = spaces.Dict({'datum': spaces.Box(0, 99, (2,), np.float32)})
    recorder = Arm().recorder(tmp_path, state_space=space)
    for _ in range(3):
        sample(recorder, 3)
        recorder.reset_recorder()
    assert sorted(map(states, tmp_path.glob('*.h5'))) == [[], [0, 1], [3, 4], [6, 7]]
    assert len(list(tmp_path.glob('run?*_frames/1.png'))) == 3
    with h5py.File(tmp_path / 'run.h5') as file:
        assert file['state/datum'].dtype == np.float32
        assert file['state/datum'].attrs['high'] == 99


@pytest.mark.parametrize('name', ['run.h5', 'run.lac'])
@pytest.mark.parametrize('fault', ['callback', 'writer'])
def test_a_failure_stops_sampling_reaches_the_caller_and_keeps_the_steps(tmp_path, name, fault):
    arm = Arm()
    recorder = arm.recorder(tmp_path, name)

    def observe():
        if fault == 'callback' and arm.samples > 4:
            raise ConnectionError('the camera is gone')
        return arm.image[: 1 if fault == 'writer' and arm.samples > 3 else None]

    recorder.get_observation = observe
    error = ConnectionError if fault == 'callback' else ParameterError
    with pytest.raises(error, match=r'camera is gone|observation/image has shape'), recorder:
        wait_until(lambda: not recorder.recording)
    assert states(tmp_path / name) == [0, 1, 2]
    recorder.stop_recording()


def test_a_slow_writer_holds_the_sampler_back_and_stopping_drains_the_queue(tmp_path):
    arm = Arm()
    may_write = threading.Event()
    recorder = arm.recorder(tmp_path, frequency_hz=2000)
    write = recorder.recorder.write
    recorder.recorder.write = lambda *step: may_write.wait(30) and write(*step)
    with recorder:
        wait_until(recorder.recording_queue.full)
        assert arm.samples <= robot_recorder.QUEUE_STEPS + 3
        may_write.set()
    assert len(states(tmp_path / 'run.h5')) == arm.samples - 1


def test_a_callback_can_end_the_episode_and_a_reset_waits_for_that(tmp_path):
    arm = Arm()
    recorder = arm.recorder(tmp_path)
    recorder.get_observation = lambda: recorder.stop_recording() if arm.samples == 5 else None
    recorder.start_recording('a')
    recorder.reset_recorder()
    assert sorted(map(states, tmp_path.glob('*.h5'))) == [[], [0, 1, 2, 3]]


def test_stopping_does_not_wait_out_a_long_period(tmp_path):
    arm = Arm()
    with arm.recorder(tmp_path, frequency_hz=1e-4):
        wait_until(lambda: arm.samples)
    assert arm.samples == 1


def test_nested_late_and_absent_values_are_kept(tmp_path):
    Grip = dataclasses.make_dataclass('Grip', ['closed', 'force'])
    file = Arm().recorder(tmp_path).recorder
    file.record({'image': Image.fromarray(picture(0))}, 1, {'grip': Grip(True, None)})
    file.record(None, 0.5, {'grip': Grip(False, 2)}, supervision={'path': [{'x': 1}, {'x': 2}]})
    file.close()
    with open_recording(file.filename) as run:
        np.testing.assert_array_equal(
            run.to_dataframe().iloc[:, 1:], [[1, 1, np.nan], [0.5, 0, 2]]
        )
        np.testing.assert_array_equal(run.camera('observation.image')[0], picture(0))
        assert run.table('steps')['supervision.path'].tolist() == ['', '{"x":[1,2]}']


def test_a_declared_space_skips_other_keys_and_refuses_what_it_would_round(tmp_path):
    spaces = pytest.importorskip('gymnasium').spaces
    file = Arm().recorder(tmp_path, action_space=spaces.Dict(grasp=spaces.Discrete(2))).recorder
    with pytest.warns(RecordingWarning, match='action/speed is not in action_space'):
        file.record(action={'grasp': 1.0, 'speed': 3})
    with pytest.raises(ParameterError, match='action/grasp has values that int64 cannot hold'):
        file.record(action={'grasp': 0.5})
    file.close()
    with open_recording(file.filename) as run:
        assert run.channel_names == ['action.grasp']
        assert len(run) == 1


@pytest.mark.parametrize(
    ('options', 'error'),
    [
        ({'on_static': 'Record'}, ValueError),
        ({'frequency_hz': 0}, ValueError),
        ({'recorder_kwargs': {'nmae': 'x'}}, TypeError),
        ({'recorder_kwargs': {'state_space': 'box'}}, ValueError),
    ],
)
def test_wrong_arguments_are_refused_before_anything_is_made(
    tmp_path, monkeypatch, options, error
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error):
        RobotRecorder(time.time, list, max, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ('name', 'ending'), [*itertools.product(['run.h5', 'run.lac'], ['exit']), ('run.h5', 'wait')]
)
def test_steps_outlive_an_exit_with_no_stop_and_a_kill(tmp_path, name, ending):
    path = tmp_path / 'saved_datasets' / name
    robot = Process(
        [sys.executable, '-c', UNSTOPPED, name, ending], tmp_path / 'log', cwd=tmp_path
    )

    def flushed_steps():
        with h5py.File(path, locking=False) as file:
            return file.attrs['size']

    try:
        robot.wait_for('queued')
        if ending == 'wait':
            wait_until(lambda: flushed_steps() == 10)
            robot.stop(signal.SIGKILL)
        else:
            assert robot.finish() == 0
            assert robot.output == 'queued\n'
    finally:
        robot.end_group()
    with open_recording(path) as run:
        assert run.channel('state.datum').tolist() == list(range(10))
