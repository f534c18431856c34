"""Labels, while recording and afterwards, and the deleting of old recordings."""

import os
import shutil
import subprocess
import tarfile

import pytest
from numpy.testing import assert_array_equal
from support.harness import Harness
from support.kills import copies_at_each_step

from skelarm_recording import ParameterError, open_recording
from skelarm_recording.formats.labelling import label_files, read_metadata
from skelarm_recording.recorder.output_folder.retention import Retention
from skelarm_recording.recording.labels import parse_labels

FORMS = ['run.lac', 'run.sklog.npz', 'run.mcap']


def labels(path):
    return read_metadata(path).labels


def record(folder, **settings):
    harness = Harness(folder, **{'formats': ('lac', 'sklog', 'mcap'), **settings}).move(1, 2)
    harness.recorder.stop()()
    return harness


def test_values_are_booleans_numbers_or_text():
    items = ['a=True', 'b=-3', 'c=1e-3', 'd=007', 'e="5"', 'f=nan', 'g= x=y, z ', 'h=', 'i=é']
    found = parse_labels(items)
    assert list(found.values()) == [True, -3, 0.001, '007', '5', 'nan', 'x=y, z', None, 'é']
    assert list(map(type, found.values()))[:3] == [bool, int, float]


def test_an_outcome_set_just_before_the_stop_is_on_that_episode_and_no_other(tmp_path):
    harness = (
        Harness(tmp_path, labels=('operator=ann', 'site=1'), split_duration=1)
        .move(1, 3.5)
        .settle()
    )
    harness.recorder.label(['success=true', 'site='])
    harness.recorder.start()()
    assert harness.move(4, 4.5).save('run_2.lac').metadata.labels == {'operator': 'ann', 'site': 1}
    for name in ('run.lac', 'run.sklog.npz', 'run-part3.lac', 'run'):
        assert harness.open(name).metadata.labels == {'operator': 'ann', 'success': True}


def test_the_last_episode_can_be_labelled_or_discarded_after_the_stop_but_only_once(tmp_path):
    harness = record(tmp_path)
    harness.recorder.start()()
    harness.move(3, 4).recorder.stop()()
    harness.recorder.label_outcome(False)()
    assert labels(tmp_path / 'run_2.mcap') == {'success': False}
    assert 'run_2.lac' in harness.recorder.discard()()
    with pytest.raises(ParameterError, match='nothing is being recorded'):
        harness.recorder.discard()
    assert {path.name for path in tmp_path.iterdir()} == set(FORMS)


@pytest.mark.parametrize('name', FORMS)
def test_label_sets_and_removes_inside_the_file_and_changes_no_data(tmp_path, run_cli, name):
    if name.endswith('mcap'):
        pytest.importorskip('rosbags')
    record(tmp_path, labels=('operator=ann', 'n=1'))
    path = tmp_path / name
    before = open_recording(tmp_path / name).channel('q')
    assert run_cli('label', path, 'success=false', 'operator=').code == 0
    said = run_cli('label', path, 'note=a "b"\x1b', 'n=true')
    assert said.out == f'{path}: n=true success=false note=a "b"\\x1b\n'
    run = open_recording(path)
    assert run.metadata.labels == {'n': True, 'success': False, 'note': 'a "b"\x1b'}
    assert run.metadata.labels['n'] is True
    assert run.metadata.complete
    assert_array_equal(run.channel('q'), before)
    assert run_cli('check', path).code == 0
    assert 'success=false' in run_cli('info', path).out
    assert {each.name for each in tmp_path.iterdir()} == set(FORMS)


def test_a_labelled_mcap_reads_in_the_mcap_library(tmp_path):
    reader = pytest.importorskip('mcap.reader')
    record(tmp_path)
    label_files([tmp_path / 'run.mcap'], {'a': 1})
    with (tmp_path / 'run.mcap').open('rb') as file:
        assert len(list(reader.make_reader(file, validate_crcs=True).iter_messages())) == 100


def test_a_prefix_labels_every_form(tmp_path, run_cli):
    record(tmp_path)
    assert run_cli('label', tmp_path / 'run', 'keep=true').code == 0
    assert [labels(tmp_path / name) for name in FORMS] == [{'keep': True}] * 3


def test_a_labelled_archive_is_only_appended_to_and_tar_unpacks_its_labels(tmp_path):
    record(tmp_path)
    path = tmp_path / 'run.lac'
    before = (tmp_path / 'run.lac').read_bytes()
    for value in (1, 2):
        label_files([path], {'try': value})
    assert path.read_bytes().startswith(before[:-128])
    assert path.stat().st_size < len(before) + 600
    with tarfile.open(path) as archive:
        assert archive.getnames()[-1] == 'skelarm_recording/labels.json'
    (tmp_path / 'unpacked').mkdir()
    subprocess.run(['tar', 'xzf', path, '-C', tmp_path / 'unpacked'], check=True)
    run = open_recording(tmp_path / 'unpacked')
    assert run.metadata.labels == {'try': 2}
    assert run.metadata.complete


@pytest.mark.parametrize(
    'name', ['archive_v1.lac', 'robot_archive_v2.lac', 'state_log_v1.sklog.npz']
)
def test_the_files_of_earlier_releases_take_labels(project, tmp_path, name):
    golden = project / 'test' / 'golden' / name
    path = shutil.copy(golden, tmp_path / name)
    label_files([path], {'old': True})
    run = open_recording(path)
    old = open_recording(golden)
    assert run.metadata.labels == {'old': True}
    assert run.to_dataframe().equals(old.to_dataframe())


def test_another_programs_file_is_refused_and_unchanged(tmp_path, run_cli):
    (tmp_path / 'frames.csv').write_text('frame,x\n1,2\n')
    with tarfile.open(tmp_path / 'theirs.lac', 'w:gz') as archive:
        archive.add(tmp_path / 'frames.csv', 'frames.csv')
    for path in (tmp_path / 'theirs.lac', tmp_path / 'frames.csv'):
        before = path.read_bytes()
        said = run_cli('label', path, 'a=1')
        assert said.code == 1
        assert f'{path} cannot hold labels' in said.err
        assert path.read_bytes() == before
    assert 'is a folder' in run_cli('label', tmp_path, 'a=1').err
    assert 'no such file' in run_cli('label', tmp_path / 'gone', 'a=1').err


def test_an_archive_cut_at_any_byte_of_its_labelling_has_the_old_labels(tmp_path):
    record(tmp_path)
    path = tmp_path / 'run.lac'
    label_files([path], {'try': 1})
    before = path.read_bytes()
    label_files([path], {'try': 2})
    added = path.read_bytes()[len(before) :]
    for tail in [*(added[:size] for size in range(len(added))), bytes(4096)]:
        path.write_bytes(before + tail)
        with open_recording(path) as run:
            assert run.metadata.labels == {'try': 1}
            assert run.metadata.complete
    label_files([path], {'try': 3})
    with tarfile.open(path) as archive:
        assert archive.extractfile('skelarm_recording/labels.json').read() == b'{"try": 3}'


@pytest.mark.parametrize('name', FORMS)
def test_a_kill_at_any_step_of_labelling_leaves_the_old_labels_or_the_new(tmp_path, name):
    record(tmp_path / 'live', labels=('try=1',))
    with copies_at_each_step(tmp_path / 'live', tmp_path / 'copies') as copies:
        label_files([tmp_path / 'live' / name], {'try': 2})
    found = [labels(folder / name)['try'] for folder, _ in copies]
    assert len(found) > 1
    assert found == sorted(found)
    assert found[-1] == 2
    assert all(read_metadata(folder / name).complete for folder, _ in copies)


def runs_in(folder):
    return sorted({path.name.split('.')[0] for path in folder.glob('[!.]*')})


def five_runs(folder):
    for number in range(5):
        record(folder, output=str(folder / f'run{number}'))
    return sum(path.stat().st_size for path in folder.glob('run0.*')) / 1e9


def test_the_oldest_own_recordings_go_and_each_is_logged(tmp_path):
    size = five_runs(tmp_path)
    label_files([tmp_path / 'run1.sklog.npz'], {'keep': True})
    label_files([tmp_path / 'run0.lac'], {'keep': False})
    shutil.copy(tmp_path / 'run0.lac', tmp_path / 'copy.lac')
    (tmp_path / 'foreign.mcap').write_bytes(bytes(10**6))
    (tmp_path / 'link.lac').symlink_to(tmp_path / 'run4.lac')
    harness = record(tmp_path, keep_size=3.5 * size, output=str(tmp_path / 'run5'))
    harness.recorder.wait_for_files()
    assert runs_in(tmp_path) == ['copy', 'foreign', 'link', 'run1', 'run4', 'run5']
    assert sum(text.startswith('deleted') for _, text in harness.said) == 9


def test_nothing_is_deleted_by_default_and_never_the_newest(tmp_path):
    five_runs(tmp_path)
    assert len(runs_in(tmp_path)) == 5
    harness = Harness(tmp_path, keep_size=1e-9, start_paused=True)
    harness.recorder.tick()
    harness.recorder.wait_for_files()
    assert runs_in(tmp_path) == ['run4']
    assert harness.warnings('over keep_size')


@pytest.mark.slow
def test_old_parts_of_the_running_episode_go_too(tmp_path):
    harness = Harness(tmp_path, keep_size=0.00003, split_duration=1, formats=('lac',))
    harness.move(1, 13, tick_every=100).recorder.stop()()
    harness.recorder.wait_for_files()
    left = list(tmp_path.glob('*.lac'))
    assert sum(path.stat().st_size for path in left) <= 30_000
    assert tmp_path / 'run-part12.lac' in left


@pytest.mark.slow
def test_a_kill_at_any_step_of_deleting_harms_nothing_that_should_stay(tmp_path):
    size = five_runs(folder := tmp_path / 'live')
    label_files([folder / 'run1.mcap'], {'keep': True})
    with copies_at_each_step(folder, tmp_path / 'copies') as copies:
        Retention(3.1 * size, lambda *_: None).enforce(folder)
    assert len(copies) >= 7
    for copy, _ in copies:
        Retention(3.1 * size, lambda *_: None).enforce(copy)
        assert set(os.listdir(copy)) >= set(os.listdir(folder))
        assert all(read_metadata(path).complete for path in copy.glob('run*'))
    assert runs_in(folder) == ['run1', 'run3', 'run4']


def test_the_golden_labelled_archive_has_its_later_labels(project):
    run = open_recording(project / 'test' / 'golden' / 'labelled_archive_v2.lac')
    assert run.metadata.labels == {'robot': 7, 'success': False, 'note': 'é'}
    assert run.marks.values.tolist() == [[1, 'q.a >= 3']]
    assert len(run) == 76


@pytest.mark.slow
def test_keep_on_a_running_episode_spares_its_earlier_parts(tmp_path):
    harness = (
        Harness(tmp_path, keep_size=0.00003, split_duration=1, formats=('lac',))
        .move(1, 3.5)
        .settle()
    )
    harness.recorder.label(['keep=yes'])
    for second in range(4, 13):
        harness.move(second, second + 1).settle().recorder._housekeeping.scan(tmp_path, True)
        harness.recorder.wait_for_files()
    harness.recorder.stop()()
    assert labels(tmp_path / 'run.lac') == {'keep': 'yes'}
    assert not any('deleted' in t for _, t in harness.said)


def test_another_programs_unfinished_folder_is_not_counted(tmp_path):
    size = five_runs(tmp_path)
    (tmp_path / 'theirs.unfinished').mkdir()
    (tmp_path / 'theirs.unfinished' / 'data').write_bytes(bytes(10**6))
    Retention(6 * size, lambda *_: None).enforce(tmp_path)
    assert len(runs_in(tmp_path)) == 6
