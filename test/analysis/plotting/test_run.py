import threading

import numpy as np
import pytest
from support.plotted import JOINTS, URDF, lift_run, make_run

from skelarm_recording import (
    FormatError,
    ParameterError,
    Recording,
    RecordingWarning,
    open_recording,
)
from skelarm_recording.analysis.plotting import store
from skelarm_recording.analysis.plotting.run import PlottedRun
from skelarm_recording.recording.frames import ArrayFrames, FrameBlock
from skelarm_recording.writing.rewriting import save_archive


def line(run, id):
    return run.lines([[channel['id'] for channel in run.channels].index(id)])[0][0]


def described(run):
    return {channel['id']: tuple(channel.values())[2:] for channel in run.channels}


def test_every_number_gets_a_group_a_unit_and_the_limits_of_its_joint():
    shapes = {'age': (1,), 'dq': (3,), 'q': (3,), 'tau': (3,), 'gyro_x': (), 'jacobian': (1, 2)}
    shapes |= {'imu.angular_velocity.z': (), 'scan': (2000,)}
    meta = {'q': {'columns': [f'left/{name}' for name in JOINTS]}, 'jacobian': {'unit': 'm'}}
    channels = {name: np.zeros((1, *shape)) for name, shape in shapes.items()}
    run = PlottedRun(make_run([0], channels, meta, urdf=URDF))
    found = described(run)
    assert found['left/torso_lift'] == ('Torso', 'm', 0, 0.5)
    assert found['dq:left/torso_lift'] == ('Joint velocities', 'm/s', -0.3, 0.3, 'model')
    assert found['tau:left/shoulder'] == ('Joint torques', 'Nm', -20, 20, 'model')
    assert found['gyro_x'] == ('Angular velocity', 'rad/s')
    assert found['jacobian.0.1'] == ('jacobian', 'm')
    assert found['imu.angular_velocity.z'] == ('imu.angular_velocity', 'rad/s')
    assert list(found)[-1] == 'age.0'
    assert run.notes == ['not plotted, having over 1024 numbers: scan']


def test_limits_in_radians_are_not_drawn_over_degrees():
    meta = {'q': {'columns': ['shoulder'], 'unit': 'deg'}}
    run = PlottedRun(make_run([0], {'q': [[45]]}, meta, urdf=URDF))
    assert described(run) == {'shoulder': ('Arms', 'deg', None, None)}


def test_held_values_of_a_silent_source_are_a_gap_and_other_sources_go_on():
    times = np.arange(100) / 10
    age = np.where((times > 3) & (times < 6), times - 3, 0)
    ages = np.stack([age, 0 * age], 1)
    run = PlottedRun(
        make_run(
            times,
            {'q': np.ones((100, 2)), 'q_age': ages, 'imu.z': times, 'age': ages[:, ::-1]},
            {'imu.z': {'topic': '/imu'}, 'age': {'columns': ['/other', '/imu']}},
        )
    )
    for id in ('j1', 'imu.z'):
        assert np.flatnonzero(np.isnan(line(run, id)[0])).tolist() == list(range(32, 60))
    assert np.isfinite(line(run, 'j2')[0]).all()


def test_a_recorded_command_topic_is_the_reference_of_the_joints_that_it_names():
    meta = {
        'q': {'columns': ['a', 'b']},
        'goal.position': {'columns': ['b'], 'topic': '/goal', 'field': 'position'},
    }
    recording = make_run([0], {'q': [[1, 2]], 'goal.position': [[7]]}, meta)
    run = PlottedRun(recording, command_topic='goal')
    assert line(run, 'a')[1] is None
    assert line(run, 'b')[1].tolist() == [7]
    with pytest.raises(ParameterError, match='it has /goal'):
        PlottedRun(recording, command_topic='/gaol')


def test_runs_are_compared_from_their_first_frames():
    run = PlottedRun(make_run([0, 1], {'a': [0, 0]}), compare=make_run([50, 52], {'a': [2, 4]}))
    assert line(run, 'a')[1].tolist() == [2, 3]
    with pytest.raises(ParameterError, match='no channel in common'):
        PlottedRun(lift_run(1), compare=make_run([0], {'a': [0]}))


def test_disordered_frames_and_a_broken_urdf_are_plotted_with_a_note():
    run = PlottedRun(make_run([2, np.nan, 1], {'a': [20, 5, np.inf]}, urdf='/etc/robot.urdf'))
    np.testing.assert_array_equal([run.times, line(run, 'a')[0]], [[1, 2], [np.nan, 20]])
    assert 'not well-formed' in run.notes[0]
    assert 'not in order of time' in run.notes[1]


class SlowFrames(ArrayFrames):
    """Yields half of its rows, and the rest or an error when released."""

    def __init__(self, error=None):
        super().__init__([0, 1], {'a': np.array([5.0, 6.0])})
        self.halfway = threading.Event()
        self.release = threading.Event()
        self.error = error

    def blocks(self, names):
        yield FrameBlock([0], [0], {'a': np.array([5.0])})
        self.halfway.set()
        self.release.wait(30)
        if self.error:
            raise self.error
        yield FrameBlock([1], [1], {'a': np.array([6.0])})


def test_the_rows_read_so_far_are_drawn_while_the_rest_load():
    frames = SlowFrames()
    run = PlottedRun(Recording(frames))
    run.lines([0], timeout_s=0)
    assert frames.halfway.wait(30)
    np.testing.assert_equal(run.lines([0], timeout_s=0), ([([5, np.nan], None)], 0.5))
    frames.release.set()
    np.testing.assert_equal(run.lines([0]), ([([5, 6], None)], 1))


def test_an_error_in_the_background_read_reaches_the_caller():
    frames = SlowFrames(FormatError('damaged'))
    frames.release.set()
    with pytest.raises(FormatError, match='damaged'):
        PlottedRun(Recording(frames)).lines([0])


def test_channels_past_the_memory_budget_are_dropped_and_read_again(monkeypatch):
    monkeypatch.setattr(store, 'MAX_CACHE_BYTES', 16)
    channels = store.ChannelStore(make_run([0], {'a': [1], 'b': [2], 'c': [3]}))
    first = {name: channels.read([name])[name] for name in 'abc'}
    assert np.shares_memory(channels.read(['c'])['c'], first['c'])
    again = channels.read(['a'])['a']
    assert again.tolist() == [[1]]
    assert not np.shares_memory(again, first['a'])


def test_a_skelarm_log_has_its_limits_and_its_targets_as_the_reference(shared):
    with open_recording(shared / 'reference/sklog/reach.sklog.npz') as recording:
        run = PlottedRun(recording)
        link = recording.metadata.skeleton['links'][1]
        assert described(run)['j2'] == ('Joints', 'rad', link['qmin'], link['qmax'])
        np.testing.assert_array_equal(line(run, 'j2')[1], recording.channel('q_ref')[:, 1])


@pytest.mark.parametrize('times', [np.arange(50) / 10, np.r_[:20, 70:100] / 10])
def test_with_an_assumed_rate_even_a_paused_archive_gives_the_same_lines(tmp_path, times):
    save_archive(make_run(times, {'a': times**2}, rate=10.0), tmp_path / 'run.lac')
    with open_recording(tmp_path / 'run.lac') as one, open_recording(tmp_path / 'run.lac') as two:
        run = PlottedRun(one, compare=two, assume_rate=True)
        assert run.times[-1] == 4.9
        np.testing.assert_allclose(line(run, 'a'), [times**2] * 2)
        np.testing.assert_allclose(run.times, times)


def test_with_an_assumed_rate_a_damaged_block_is_left_out_as_it_is_otherwise(tmp_path):
    noise = np.random.default_rng(0).normal(size=(3000, 500))
    path = tmp_path / 'run.lac'
    save_archive(make_run(np.arange(3000) / 10, {'a': noise}, rate=10.0), path)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.warns(RecordingWarning), open_recording(path) as recording:
        run = PlottedRun(recording, assume_rate=True)
        values, _ = line(run, 'a.0')
        assert 0 < len(values) < 3000
        np.testing.assert_array_equal(values, noise[np.rint(10 * run.times).astype(int), 0])
