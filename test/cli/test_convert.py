import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skelarm_recording import Recording, open_recording
from skelarm_recording.recording.frames import ArrayFrames
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.writing.rewriting import save_archive

LOG = 'time,hip_position\n0.0,{}\n0.5,2\n'


@pytest.fixture
def logs_folder(tmp_path, monkeypatch):
    """Three logs in two folders, one of them bad, below the working directory."""
    monkeypatch.chdir(tmp_path)
    for name, text in {
        'a/run': LOG.format(1),
        'b/bad': LOG.format('?'),
        'b/run': LOG.format(3),
    }.items():
        (tmp_path / 'logs' / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / 'logs' / f'{name}.csv').write_text(text)
    return tmp_path


def assert_converted(outcome, folder):
    assert outcome.code == 1
    assert "bad.csv: line 2: '?'" in outcome.err
    assert outcome.out.endswith('2 converted, 0 already there, 1 failed\n')
    made = sorted(path for path in folder.rglob('[!.]*') if path.is_file())
    assert made == [folder / 'a/run.sklog.npz', folder / 'b/run.sklog.npz']
    assert [open_recording(path).channel('q')[0, 0] for path in made] == [1, 3]


@pytest.mark.slow
@pytest.mark.parametrize('jobs', [1, 2])
def test_a_bad_file_does_not_stop_a_folder_and_a_rerun_skips_the_rest(logs_folder, run_cli, jobs):
    command = 'convert', 'logs', 'logs/out', '--to', 'sklog', '--jobs', jobs
    assert_converted(run_cli(*command), logs_folder / 'logs/out')
    before = (logs_folder / 'logs/out/a/run.sklog.npz').stat()
    (logs_folder / 'logs/b/bad.csv').write_text(LOG.format(2))
    code, out, _ = run_cli(*command)
    assert code == 0
    assert out.splitlines()[-1] == '1 converted, 2 already there, 0 failed'
    assert (logs_folder / 'logs/out/a/run.sklog.npz').stat().st_ino == before.st_ino


@pytest.mark.slow
def test_a_dask_cluster_does_the_same_work(logs_folder, run_cli, monkeypatch):
    distributed = pytest.importorskip('distributed')
    (logs_folder / 'elsewhere').mkdir()
    monkeypatch.chdir(logs_folder / 'elsewhere')
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, host='127.0.0.1', dashboard_address='127.0.0.1:0'
    ) as cluster:
        monkeypatch.chdir(logs_folder)
        where = '--scheduler', cluster.scheduler_address
        assert_converted(
            run_cli('convert', 'logs', 'out', '--to', 'sklog', *where), logs_folder / 'out'
        )
        assert run_cli('check', 'out', *where).code == 0
        assert cluster.scheduler.n_tasks >= 5


def test_converting_a_folder_in_place_can_be_repeated(logs_folder, run_cli):
    command = 'convert', 'logs/a', 'logs/a', '--to', 'lac'
    assert [run_cli(*command).code for _ in range(2)] == [0, 0]
    assert sorted(path.name for path in logs_folder.glob('logs/a/[!.]*')) == [
        'run.csv',
        'run.lac',
    ]


def test_sources_that_would_share_a_target_fail_and_the_rest_convert(logs_folder, run_cli):
    (logs_folder / 'logs/b/bad.csv').write_text(LOG.format(2))
    code, out, err = run_cli('convert', 'logs/a', 'logs/b', 'out', '--to', 'lac')
    assert code == 1
    assert out.splitlines()[-1] == '1 converted, 0 already there, 2 failed'
    assert 'logs/a/run.csv and logs/b/run.csv would share out/run.lac' in err
    assert [path.name for path in logs_folder.glob('out/[!.]*')] == ['bad.lac']


def save(path, value=1.0, **metadata):
    frames = ArrayFrames(np.arange(3) / 10, {'q': np.full((3, 1), value)})
    path.parent.mkdir(exist_ok=True)
    save_archive(Recording(frames, Metadata(task='wave', **metadata)), path)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob('*') if path.is_file()}


@pytest.mark.parametrize(
    'words',
    [
        'logs/a logs/a --to csv',
        'logs/a link --to csv',
        'logs/a/run.lac logs/a/run.csv logs/a --to csv',
        'logs/a/run logs/a/run.lac',
        'logs/a/run.lac logs --to lerobot',
    ],
)
def test_force_never_replaces_a_source(logs_folder, run_cli, words):
    save(logs_folder / 'logs/a/run.lac')
    (logs_folder / 'link').symlink_to('logs/a')
    before = contents(logs_folder)
    code, _, err = run_cli('convert', *words.split(), '--force')
    assert code == 1, err
    assert 'would replace a source' in err, err
    assert contents(logs_folder) == before


def leaping_bag(path):
    pytest.importorskip('rosbags')
    from support.bags import SECOND, START, Messages

    ros2 = Messages()
    times = [START + s * SECOND + n * SECOND // 10 for s in (0, 7200) for n in range(3)]
    sent = [('/joint_states', time, ros2.joints(time, [n], 'a')) for n, time in enumerate(times)]
    return ros2.write(path, sent)


def test_force_replaces_no_file_of_a_source_bag_and_no_source_by_a_later_part(
    logs_folder, run_cli
):
    bag = leaping_bag(logs_folder / 'logs/a/leap')
    (logs_folder / 'logs/a/leap-part2.csv').write_text(LOG.format(1))
    before = contents(logs_folder)
    for words in ((bag, next(bag.glob('*.mcap'))), ('logs/a', 'logs/a', '--to', 'csv')):
        code, _, err = run_cli('convert', *words, '--force')
        assert code == 1, err
        assert 'would replace a source' in err, err
    assert contents(logs_folder) == before


@pytest.mark.slow
@pytest.mark.parametrize('ending', ['.csv', '.lac', '.sklog.npz', '.mcap'])
@pytest.mark.parametrize('words', ['parts', 'parts/run', 'parts/run-part2.lac parts/run.lac'])
def test_the_parts_of_a_recording_are_converted_as_one(logs_folder, run_cli, words, ending):
    assert run_cli('convert', leaping_bag(logs_folder / 'leap'), 'parts/run.lac').code == 0
    code, _, err = run_cli('convert', *words.split(), f'one{ending}')
    assert code == 0, err
    with open_recording('one.csv' if ending == '.csv' else 'one') as whole:
        assert whole.channel('q')[:, 0].tolist() == [*range(6)]


def test_files_that_are_only_named_like_parts_are_not_joined(logs_folder, run_cli):
    save(logs_folder / 'parts/run.lac', recording_id='one')
    save(logs_folder / 'parts/run-part2.lac', recording_id='other', part=2)
    code, _, err = run_cli('convert', 'parts', 'one.csv')
    assert code == 1
    assert '2 recordings' in err
    assert not (logs_folder / 'one.csv').exists()


@pytest.mark.parametrize('complete', [True, False])
@pytest.mark.parametrize('format', ['csv', 'parquet', 'bag', 'mcap', 'lerobot'])
def test_an_incomplete_run_stays_marked(logs_folder, run_cli, format, complete):
    pytest.importorskip({'csv': 'numpy', 'bag': 'mcap', 'mcap': 'mcap'}.get(format, 'pyarrow'))
    save(logs_folder / 'k.lac', complete=complete)
    code, _, err = run_cli('convert', 'k.lac', 'out', '--to', format)
    assert code == 0
    assert ('note: k.lac: it is incomplete' in err) == (not complete)
    (made,) = logs_folder.glob('out*')
    if format == 'parquet':
        assert ('recording_incomplete' in pd.read_parquet(made)) == (not complete)
        return
    assert run_cli('check', made).code == (not complete)
    assert run_cli('convert', made, 'back.lac').code == 0
    assert open_recording('back.lac').metadata.complete == complete


def test_a_bag_has_joints_in_si_and_the_other_units_are_named(logs_folder, run_cli):
    pytest.importorskip('mcap')
    (logs_folder / 'u.csv').write_text('time,lift_pos [cm],a_torque [mNm],load [N]\n0,10,60,1\n')
    code, _, err = run_cli('convert', 'u.csv', 'u.mcap')
    assert code == 0
    assert 'the units of a_torque (mNm), whose' in err
    with open_recording('u.mcap') as bag:
        assert bag.channel('q').tolist() == [[0.1]]


def test_the_two_files_of_a_run_count_once(demo_run, tmp_path, run_cli):
    code, out, _ = run_cli('convert', demo_run, tmp_path, '--to', 'csv')
    assert code == 0
    assert out == f'{demo_run}/run.lac -> {tmp_path}/run.csv\n'


@pytest.mark.slow
@pytest.mark.parametrize(
    ('ending', 'library'),
    [
        ('.sklog.npz', 'numpy'),
        ('.sklog.toml', 'numpy'),
        ('.lac', 'numpy'),
        ('.csv', 'numpy'),
        ('.mcap', 'mcap'),
        ('.h5', 'h5py'),
        ('.rrd', 'rerun'),
    ],
)
def test_the_joints_survive_each_format(demo_run, tmp_path, run_cli, ending, library):
    pytest.importorskip(library)
    there = tmp_path / f'there{ending}'
    back = tmp_path / 'back.csv'
    code, _, err = run_cli('convert', demo_run / 'run.lac', there, '--end', 1)
    assert code == 0, err
    with open_recording(there) as converted:
        assert converted.cameras or re.search('left out.*/camera/image_raw', err)
    assert run_cli('convert', there, back, '--topics', '/joint_states').code == 0
    with open_recording(demo_run / 'run.lac') as source, open_recording(back) as found:
        assert found.channel_meta['q']['columns'] == source.channel_meta['q']['columns']
        # A bag has every joint message, which is two for each frame.
        step = 2 if ending == '.mcap' else 1
        assert_array_equal(found.channel('q')[::step], source.channel('q')[:51])


def test_a_table_goes_to_parquet(demo_run, tmp_path, run_cli):
    pytest.importorskip('pyarrow')
    target = tmp_path / 'tip.parquet'
    assert run_cli('convert', demo_run / 'run.lac', target, '--table', '/tip_pose').code == 0
    with open_recording(demo_run / 'run.lac') as source:
        assert_array_equal(pd.read_parquet(target), source.table('/tip_pose'))


def test_output_is_replaced_only_with_force_and_only_by_a_whole_file(logs_folder, run_cli):
    target = logs_folder / 'x.lac'
    target.write_text('precious')
    code, _, err = run_cli('convert', 'logs/a/run.csv', target)
    assert code == 1
    assert '--force' in err
    assert run_cli('convert', 'logs/b/bad.csv', target, '--force').code == 1
    assert target.read_text() == 'precious'
    assert run_cli('convert', 'logs/a/run.csv', target, '--force').code == 0
    assert len(open_recording(target)) == 2
    assert sorted(path.name for path in logs_folder.iterdir()) == ['logs', 'x.lac']


def test_force_replaces_a_bag_but_no_folder_of_other_files(logs_folder, run_cli):
    pytest.importorskip('mcap')
    for name, value in (('a', 1), ('b', 3)):
        assert (
            run_cli('convert', f'logs/{name}/run.csv', 'bag', '--to', 'bag', '--force').code == 0
        )
        assert open_recording('bag').channel('q')[0, 0] == value
    shutil.copy('logs/a/run.csv', 'bag/notes.csv')
    for format in ('bag', 'lerobot'):
        code, _, err = run_cli('convert', 'logs/a/run.csv', 'bag', '--to', format, '--force')
        assert code == 1
        assert 'other files' in err
    assert (logs_folder / 'bag/notes.csv').exists()


@pytest.mark.parametrize(
    ('words', 'cause'),
    [
        ('absent.lac x.csv', 'absent.lac: no such file'),
        ('logs/a/run.csv x.xlsx', 'give --to'),
        ('logs/a/run.csv x.csv --to lac', 'named as csv'),
        ('logs x.lac', '3 recordings cannot go into the one file'),
        ('logs/a/run.csv logs/a/run.csv --force', 'would replace a source'),
        ('logs/a/run.csv x.lac --table t', '--table is for'),
        ('logs/a/run.csv x.csv --table t', 'has no table t'),
        ('logs/a/run.csv x.lac --task t', '--to lerobot'),
        ('logs/a/run.csv x.lac --rate nan', '--rate'),
        ('logs/a/run.csv logs/a/run.csv/x.lac', 'run.csv'),
    ],
)
def test_bad_arguments_get_one_line_and_leave_nothing(logs_folder, run_cli, words, cause):
    before = sorted(logs_folder.rglob('*'))
    code, _, err = run_cli('convert', *words.split())
    assert code == 1, err
    assert cause in err, err
    assert err.count('\n') == 1, err
    assert sorted(logs_folder.rglob('*')) == before


def test_progress_shows_on_a_terminal(demo_run, tmp_path, run_cli, monkeypatch):
    monkeypatch.setattr('sys.stderr.isatty', lambda: True)
    monkeypatch.setattr('skelarm_recording.recording.frames.BLOCK_BYTES', 4096)
    code, _, err = run_cli('convert', demo_run / 'run.sklog.npz', tmp_path / 'x.csv')
    frames = len(open_recording(demo_run / 'run.sklog.npz'))
    assert code == 0
    assert f'{frames}/{frames}' in err
    assert 'writing messages' in run_cli('convert', demo_run / 'run.lac', tmp_path / 'x.lac').err


@pytest.mark.parametrize('keeps_date', [False, True])
def test_a_rerun_makes_again_what_has_a_changed_source(logs_folder, run_cli, keeps_date):
    command = 'convert', 'logs/a', 'out', '--to', 'sklog'
    source = logs_folder / 'logs/a/run.csv'
    assert run_cli(*command).code == 0
    source.write_text(LOG.format(77))
    if keeps_date:  # As when it is copied from the robot with rsync.
        os.utime(source, (1e9, 1e9))
    assert run_cli(*command).code == 0
    assert open_recording('out/run.sklog.npz').channel('q')[0, 0] == 77
    assert '1 already there' in run_cli(*command).out


@pytest.mark.parametrize('doubt', ['labelled', 'unknown', 'other options'])
def test_a_rerun_fails_on_stale_output_that_it_may_not_replace(logs_folder, run_cli, doubt):
    command = ['convert', 'logs/a', 'out', '--to', 'lac']
    assert run_cli(*command).code == 0
    if doubt == 'other options':
        command += ['--rate', '5']
    else:
        (logs_folder / 'logs/a/run.csv').write_text(LOG.format(77))
    if doubt == 'labelled':
        assert run_cli('label', 'out/run.lac', 'good=true').code == 0
    if doubt == 'unknown':
        (logs_folder / 'out/.converted.jsonl').unlink()
        os.utime('out/run.lac', (1e9, 1e9))
    before = contents(logs_folder)
    assert run_cli(*command).code == 1
    assert contents(logs_folder) == before
    assert [run_cli(*command, '--force').code, run_cli(*command).code] == [0, 0]
