import numpy as np
import pytest

from skelarm_recording import ParameterError, Recording, StateLog
from skelarm_recording.analysis.comparison.compare import compare
from skelarm_recording.formats.sklog import write_sklog
from skelarm_recording.recording import frames
from skelarm_recording.testing.assertions import assert_recordings_match

NAN = np.nan
INF = np.inf


def run(columns=('a', 'b'), times=None, **channels):
    arrays = {name: np.array(values, float) for name, values in channels.items()}
    times = np.arange(len(next(iter(arrays.values())))) / 10 if times is None else times
    return Recording(frames.ArrayFrames(times, arrays, {'q': {'columns': list(columns)}}))


def findings(first, second, **options):
    return {item.name: item for item in compare(first, second, **options).channels}


def test_the_largest_difference_and_the_first_time_past_the_tolerance_are_reported():
    changed = run(q=[[0, 0], [0.05, 0], [0, 0.2], [0, -0.7]])
    q = findings(changed, run(q=np.zeros((4, 2))), atol=0.1)['q']
    assert q.largest == 0.7
    assert q.largest_at == 'q.b'
    assert q.first_time == 0.2
    assert q.exceeded == 2


def test_a_relative_tolerance_is_a_share_of_the_second_recording():
    assert not compare(run(x=[1, 50]), run(x=[2, 100]), rtol=0.5).differs
    assert compare(run(x=[2, 100]), run(x=[1, 50]), rtol=0.5).differs


def test_nan_matches_only_nan_and_infinity_only_itself_whatever_the_tolerance():
    same = run(x=[NAN, INF, -INF])
    assert not compare(same, same).differs
    x = findings(run(x=[1, NAN, 5]), run(x=[1, 2, INF]), atol=1e9, rtol=1)['x']
    assert x.lone_nans == 1
    assert x.exceeded == 1
    assert x.first_time == 0.1
    assert '1 NaN on one side only' in x.describe()


def test_named_columns_are_paired_by_name():
    assert not compare(run(q=[[1, 2]]), run(('b', 'a'), q=[[2, 1]])).differs
    q = findings(run(q=[[1, 2]]), run(('a', 'c'), q=[[1, 2]]))['q']
    assert q.problem == 'A lacks q.c; B lacks q.b'


def test_missing_channels_other_shapes_and_other_frames_are_differences():
    found = findings(run(x=[1, 2], y=[1, 2], m=[[1], [2]]), run(x=[1], z=[1], m=[[1, 2]]))
    assert {name: item.problem for name, item in found.items() if item.differs} == {
        'time': 'A has 2 frames and B has 1',
        'y': 'missing from B',
        'z': 'missing from A',
        'm': 'shape (1,) in A and (2,) in B',
    }


def test_the_tolerance_for_values_does_not_excuse_other_times():
    first = run(x=[1, 2])
    second = run(times=[0, 0.11], x=[1, 2])
    assert findings(first, second, atol=1)['time'].first_time == 0.1
    assert not compare(first, second, exclude=['time']).differs


def test_blocks_of_different_lengths_are_lined_up():
    values = np.random.default_rng(0).normal(size=1000)
    first = run(x=values)
    second = run(x=values + (np.arange(1000) == 777))
    first.grid.block_rows = lambda names: 7
    second.grid.block_rows = lambda names: 130
    x = findings(first, second)['x']
    assert x.first_time == 77.7
    assert x.exceeded == 1
    assert x.compared == 1000


@pytest.mark.parametrize(
    'options', [{'channels': ['typo']}, {'exclude': ['*']}, {'atol': -1}, {'rtol': NAN}]
)
def test_a_comparison_that_could_not_fail_is_refused(options):
    with pytest.raises(ParameterError):
        compare(run(x=[1]), run(x=[2]), **options)


@pytest.fixture
def saved(tmp_path):
    for name, last in (('a', 1.0), ('b', 1.5)):
        log = StateLog()
        log.record(0.0, speed=0.0, load=2.0)
        log.record(0.5, speed=last, load=2.0)
        log.save(tmp_path / f'{name}.sklog.npz')
    return tmp_path / 'a.sklog.npz', tmp_path / 'b.sklog.npz'


def test_the_command_exits_non_zero_only_on_a_difference(run_cli, saved):
    code, out, _ = run_cli('compare', *saved)
    assert code == 1
    assert 'speed  largest difference 0.5, 1 of 2 values out of tolerance, first at 0.5 s' in out
    assert run_cli('compare', *saved, '--atol', '0.5').code == 0
    assert run_cli('compare', *saved, '--exclude', 'sp*').code == 0
    assert run_cli('compare', *saved, '--channels', 'load').code == 0


def test_the_command_spells_out_control_characters_in_names(run_cli, tmp_path):
    for name, value in (('a', 0), ('b', 1)):
        write_sklog(run(['red\x1b[31m'], q=[[value]]), tmp_path / f'{name}.sklog.npz')
    out = run_cli('compare', tmp_path / 'a.sklog.npz', tmp_path / 'b.sklog.npz').out
    assert r'q.red\x1b[31m' in out
    assert '\x1b' not in out


def test_the_assertion_names_what_differs(saved):
    assert_recordings_match(*saved, atol=0.5)
    with pytest.raises(AssertionError, match=r'1 of 3 channels differ\nDIFFERS  speed'):
        assert_recordings_match(*saved)
