"""A window costs what it draws, and looks as it does when the whole run is read."""

import math

import numpy as np
import pytest
from support.plotted import make_run

from skelarm_recording import RecordingWarning, open_recording
from skelarm_recording.analysis.plotting.figure import draw_figure
from skelarm_recording.analysis.plotting.run import PlottedRun
from skelarm_recording.formats.lac import builder
from skelarm_recording.formats.lac.members import IndexedMembers
from skelarm_recording.formats.sklog import write_sklog

pytest.importorskip('matplotlib')


def rover(times):
    """It turns all the time. Odometry comes at 2 Hz, and the joints are silent for 40-70 s."""
    elapsed = times - times[0]
    odometry = np.floor(2 * elapsed) / 2
    joints = np.where((elapsed > 40) & (elapsed < 70), 40, elapsed)
    channels = {
        'x': odometry**2 / 100,
        'y': np.sin(odometry),
        'yaw': (odometry + np.pi) % (2 * np.pi) - np.pi,
        'age': (elapsed - odometry)[:, None],
        'q': np.stack([np.sin(joints), np.cos(joints)], 1),
        'q_age': np.stack([elapsed - joints] * 2, 1),
    }
    meta = {name: {'topic': '/odom'} for name in ('x', 'y', 'yaw')}
    meta |= {'age': {'columns': ['/odom']}, 'q': {'columns': ['hip', 'knee']}}
    return make_run(times, channels, meta)


@pytest.fixture
def write(tmp_path, monkeypatch, run_cli):
    """Write a run, with many small blocks if it is an archive."""

    def groups(frames):
        rows = np.vstack(list(frames) or [np.empty((0, 2))])
        return [[rows[first : first + 50]] for first in range(0, len(rows), 50)]

    def write(times, name):
        log = tmp_path / f'{name.partition(".")[0]}.sklog.npz'
        write_sklog(rover(times), log)
        if log.name != name:
            assert run_cli('convert', log, tmp_path / name).code == 0
        return tmp_path / name

    monkeypatch.setattr(builder, '_groups', groups)
    return write


@pytest.mark.slow
@pytest.mark.parametrize(
    ('name', 'start', 'end', 'channels'),
    [
        ('run.lac', 20.01, 21, ['knee']),
        ('run.lac', 50, 72, ['knee']),
        ('run.lac', 90.3, 93, ['root_yaw']),
        ('run.sklog.npz', 90.3, 93, ['root_speed']),
        ('run.sklog.npz', 97, 200, ['hip']),
    ],
)
def test_a_window_looks_as_it_does_in_the_whole_run(
    write, run_cli, tmp_path, name, start, end, channels
):
    path = write(np.arange(5000) / 50, name)
    other = write(7 + np.arange(4000) / 40, 'other.lac')
    flags = ['--start', start, '--end', end, '--compare', other, '--channels', *channels]
    assert run_cli('plot', path, *flags, '-o', tmp_path / 'part.png').code == 0
    with open_recording(path) as run, open_recording(other) as second:
        draw_figure(PlottedRun(run, compare=second), tmp_path / 'whole.png', channels, start, end)
    assert (tmp_path / 'part.png').read_bytes() == (tmp_path / 'whole.png').read_bytes()


def test_a_window_within_a_long_silence_has_no_values(write, run_cli, tmp_path):
    flags = ['--start', 55, '--end', 56, '--channels', 'knee', '-o', tmp_path / 'out.png']
    assert 'hold no values' in run_cli('plot', write(np.arange(5000) / 50, 'a.lac'), *flags).err


@pytest.mark.slow
def test_ten_times_the_archive_takes_a_few_more_blocks(write, run_cli, tmp_path, monkeypatch):
    paths = [write(np.arange(50 * seconds) / 50, f'{seconds}.lac') for seconds in (100, 1000)]
    content = IndexedMembers.content
    read = []
    counts = []
    monkeypatch.setattr(IndexedMembers, 'content', lambda *a: read.append(a) or content(*a))
    for path in paths:
        flags = ['--start', 80, '--end', 81, '--channels', 'knee', '--force']
        assert run_cli('plot', path, *flags, '-o', tmp_path / 'out.svg').code == 0
        counts.append(len(read) - sum(counts))
    assert counts[0] < 40
    assert counts[1] <= 1.3 * counts[0]


def test_only_the_window_of_a_state_log_is_kept(write):
    with open_recording(write(np.arange(5000) / 50, 'run.sklog.npz')) as recording:
        run = PlottedRun(recording, span=(80, 81))
        [(knee, _)], _ = run.lines([[each['id'] for each in run.channels].index('knee')])
    assert run.times[[0, -1]].tolist() == [79, 82]
    assert knee == pytest.approx(np.cos(run.times))


@pytest.mark.parametrize(
    'times', [np.arange(500) / 50, np.arange(500) // 120 * 1.0, np.arange(500) % 300 / 50]
)
def test_bisection_finds_the_frames_that_streaming_does(write, times):
    with open_recording(write(times, 'run.lac')) as run:
        edges = [-math.inf, -1, 0, 0.98, 0.99, 1, 2, 4.5, 9.98, 11, math.inf]
        for start, end in [(a, b) for a in edges for b in edges if a <= b]:
            expected = rover(times).grid.window(start, end).read(()).numbers
            assert run.grid.window(start, end).read(()).numbers.tolist() == expected.tolist()


def test_a_damaged_block_is_left_out_of_a_window_with_a_warning(write):
    path = write(np.arange(500) / 50, 'run.lac')
    index_row = IndexedMembers.of_file(path).index_rows(builder.GRID)[5]
    with path.open('r+b') as file:
        file.seek(index_row.offset + index_row.length // 2)
        file.write(b'damage')
    with open_recording(path) as run, pytest.warns(RecordingWarning, match='left out'):
        assert run.grid.window(5.2, 5.4).read(()).numbers.tolist() == [249, 300]
