"""``label`` after an earlier one was cut short."""

import json
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.harness import Harness
from support.kills import copies_at_each_step

from skelarm_recording.formats.labelling import label_files, read_metadata

ENDINGS = ('.lac', '.mcap', '.sklog.npz')
FILES = sorted(f'{part}{ending}' for part in ('run', 'run-part2') for ending in ENDINGS)


def record(folder):
    harness = Harness(folder, formats=('lac', 'sklog', 'mcap'), labels=('old=1',))
    harness.move(1, 2, rate=20).recorder.split()()
    harness.move(2, 2.8, rate=20).recorder.stop()()
    return folder


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def labels_in(folder):
    return [read_metadata(folder / name).labels for name in FILES]


@pytest.fixture(scope='module')
def killed(tmp_path_factory):
    """The folder as a kill would leave it at each step of labelling a run of six files."""
    top = tmp_path_factory.mktemp('killed')
    live = record(top / 'live')
    with copies_at_each_step(live, top / 'copies') as copies:
        label_files([live / name for name in FILES], {'new': 2, 'old': None})
    return [folder for folder, _ in copies]


@pytest.fixture
def half_done(killed, tmp_path):
    def is_half_done(folder):
        return {'new': 2} in labels_in(folder) and any(folder.glob('.partial-*'))

    return shutil.copytree(next(filter(is_half_done, killed)), tmp_path / 'half')


@pytest.mark.slow
@pytest.mark.parametrize(
    ('words', 'added'), [(['run'], {}), (['run', 'more=3'], {'more': 3}), (['run.mcap'], {})]
)
def test_a_kill_at_any_step_is_mended_by_the_next_label(killed, tmp_path, run_cli, words, added):
    for source in killed:
        folder = shutil.copytree(source, tmp_path / source.name)
        had_begun = {'new': 2} in labels_in(folder)
        assert run_cli('label', folder / words[0], *words[1:]).code == 0
        assert names_in(folder) == FILES
        found = labels_in(folder)
        assert found == [found[0]] * len(FILES)
        if had_begun:
            assert found[0] == {'new': 2, **added}
            with tarfile.open(folder / 'run.lac') as archive:
                assert json.load(archive.extractfile('skelarm_recording/labels.json')) == found[0]


def test_a_later_run_under_the_same_name_does_not_get_the_change(half_done, run_cli):
    for name in FILES:
        (half_done / name).unlink()
    assert run_cli('label', record(half_done) / 'run').code == 0
    assert labels_in(half_done) == [{'old': 1}] * len(FILES)
    assert names_in(half_done) == FILES


def test_a_file_damaged_meanwhile_does_not_block_the_others(half_done, run_cli):
    (half_done / 'run.mcap').write_bytes(b'junk')
    assert run_cli('label', half_done / 'run.lac').code == 0
    assert read_metadata(half_done / 'run.sklog.npz').labels == {'new': 2}


def test_no_file_changes_if_one_of_the_run_cannot_hold_labels(tmp_path, run_cli):
    (record(tmp_path) / 'run-part2.mcap').write_bytes(b'junk')
    assert run_cli('label', tmp_path / 'run', 'new=2').code == 1
    assert read_metadata(tmp_path / 'run.lac').labels == {'old': 1}
    assert names_in(tmp_path) == FILES


@pytest.mark.parametrize(
    'content',
    [
        '',
        '{"changes": {"a"',
        '[]',
        '{"changes": {"a": 1}, "files": ["run.lac"]}',
        '{"changes": {"a": 1}, "files": {"../run.lac": ""}}',
    ],
)
def test_a_malformed_record_and_an_old_copy_go_but_not_anothers_copy(tmp_path, run_cli, content):
    (record(tmp_path) / '.labelling-run').write_text(content)
    (tmp_path / '.partial-0123abcd-run.mcap').touch()
    (tmp_path / '.partial-0123abcd-run.csv').touch()
    assert run_cli('label', tmp_path / 'run').code == 0
    assert names_in(tmp_path) == ['.partial-0123abcd-run.csv', *FILES]
    assert labels_in(tmp_path) == [{'old': 1}] * len(FILES)


def test_changes_made_at_the_same_time_all_reach_every_file(tmp_path):
    paths = [record(tmp_path) / FILES[0], *(tmp_path / name for name in FILES[1:])]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda key: label_files(paths, {key: 1}), 'abc'))
    assert labels_in(tmp_path) == [{'old': 1, 'a': 1, 'b': 1, 'c': 1}] * len(FILES)
