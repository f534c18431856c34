import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skelarm_recording import FormatError, ParameterError, Recording, open_recording
from skelarm_recording.convert.options import Selection
from skelarm_recording.convert.retiming import retime
from skelarm_recording.convert.selecting import require_names, select
from skelarm_recording.recording.frames import ArrayFrames
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.streams import ListTable, LoadedCamera


class SmallBlocks(ArrayFrames):
    def block_rows(self, names):
        return 3


@pytest.mark.slow
@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    steps=st.lists(st.integers(0, 40), min_size=1, max_size=30),
    start=st.integers(0, 60),
    length=st.integers(0, 600),
    period=st.sampled_from([0, 1, 8, 25, 100]),
)
def test_a_window_equals_one_worked_out_in_whole_milliseconds(steps, start, length, period):
    times = np.cumsum(steps)
    source = Recording(SmallBlocks(times / 1000, {'row': np.arange(len(times), dtype=float)}))
    selection = Selection(start / 1000, (start + length) / 1000, period and 1000 / period)
    inside = [row for row, time in enumerate(times) if 0 <= time - times[0] - start <= length]
    if not inside:
        with pytest.raises(ParameterError, match='has nothing from'):
            retime(source, selection)
        return
    wanted = times[inside]
    rows = inside
    if period:
        wanted = np.arange(wanted[0], wanted[-1] + period, period)
        rows = [max(row for row in inside if times[row] <= time) for time in wanted]
    view = retime(source, selection)
    assert view.channel('row').tolist() == rows
    assert_allclose(view.times, (wanted - wanted[0]) / 1000, rtol=0, atol=1e-12)
    assert view.metadata.start_ns == wanted[0] * 1_000_000
    assert view.frame_numbers.tolist() == list(range(len(rows)))


def test_tables_and_cameras_follow_the_frames():
    numbers = np.arange(10) * 2 + 100
    times = np.arange(10) / 10
    camera = LoadedCamera('front', numbers[::3], times[::3], lambda i: np.full((1, 1), i))
    source = Recording(
        ArrayFrames(times, {'mission_time': times}, numbers=numbers),
        tables={'events': ListTable(['frame', 'what'], [[100, 'a'], [107, 'b'], [118, 'c']])},
        cameras={'front': camera},
    )
    view = retime(source, Selection(0.2, 0.8, 5))
    assert view.table('events').values.tolist() == [[1, 'b', 0.2]]
    assert [image.item() for image in view.camera('front')] == [1, 2]
    assert view.camera('front').frames.tolist() == [1, 2]
    assert view.camera('front').times.tolist() == [0.1, 0.4]
    assert_array_equal(view.channel('mission_time'), view.times)


def test_time_that_falls_cannot_be_cut():
    with pytest.raises(FormatError, match='does not always rise'):
        retime(Recording(ArrayFrames([0, 2, 1])), Selection(rate=1))


@pytest.mark.parametrize(
    'wrong', [{'start': -1, 'end': -2}, {'start': math.nan}, {'start': 2, 'end': 1}, {'rate': -5}]
)
def test_an_impossible_selection_is_refused(wrong):
    with pytest.raises(ParameterError, match=f'--{list(wrong)[-1]}'):
        Selection(**wrong)


def test_selecting_a_joint_topic_keeps_its_columns():
    meta = {
        'q': {'columns': ['a', 'b', 'c'], 'topics': ['/l/joints', '/r/joints', '/l/joints']},
        'dq': {'columns': ['a', 'b', 'c']},
        'imu.z': {'topic': '/imu'},
    }
    channels = {'q': np.array([[1.0, 2, 3]]), 'dq': np.array([[4.0, 5, 6]]), 'imu.z': np.ones(1)}
    source = Recording(ArrayFrames([0], channels, meta), Metadata())
    left = select(source, Selection(topics=('/l/*',))).to_dataframe()
    assert left.to_dict('records') == [{'time': 0, 'q.a': 1, 'q.c': 3, 'dq.a': 4, 'dq.c': 6}]
    assert select(source, Selection(topics=('dq', '/imu'))).channel_names == ['dq', 'imu.z']
    assert source.channel_meta['q']['columns'] == ['a', 'b', 'c']
    with pytest.raises(ParameterError, match=r'nothing called /imo.*/imu'):
        require_names(source, Selection(topics=('/imo',)))
    assert select(source, Selection(exclude=('/r/*', 'dq'))).to_dataframe().columns.tolist() == [
        'time',
        'q.a',
        'q.c',
        'imu.z',
    ]


def test_a_cut_archive_has_the_messages_of_its_window(demo_run, tmp_path, run_cli):
    flags = '--start', 1, '--end', 2, '--rate', 10
    assert run_cli('convert', demo_run / 'run.lac', tmp_path / 'x.lac', *flags)[::2] == (0, '')
    with (
        open_recording(demo_run / 'run.lac') as whole,
        open_recording(tmp_path / 'x.lac') as selection,
    ):
        assert_array_equal(selection.channel('q'), whole.channel('q')[50:101:5])
        assert selection.metadata.start_ns == whole.metadata.start_ns + 10**9
        kept = [message.data for message in selection.messages('/joint_states')]
        window_ns = range(whole.start_ns + 10**9, whole.start_ns + 2 * 10**9 + 1)
        assert kept == [m.data for m in whole.messages('/joint_states') if m.time_ns in window_ns]
        (description,) = selection.messages('/robot_description')
        assert description.values['data'] == selection.metadata.urdf == whole.metadata.urdf
        assert description.receive_ns >= selection.metadata.start_ns - 10**8
        camera, original = (each.camera('/camera/image_raw') for each in (selection, whole))
        assert len(camera) in (10, 11)
        assert_array_equal(camera[-1], original[original.index_at(2.0)])
        assert camera.info['width'] == original.info['width']


def test_a_held_value_grows_older(demo_run):
    with open_recording(demo_run / 'run.sklog.npz') as whole:
        doubled = retime(whole, Selection(rate=100))
        assert_allclose(doubled.channel('q_age')[1::2], whole.channel('q_age')[:-1] + 0.01)
        assert doubled.log.count('/joint_states') == whole.log.count('/joint_states')
