"""``keep_size`` deletes what was saved first, whatever the wall clock says."""

import contextlib
import datetime
import errno
import json
import os
import shutil
from pathlib import Path

import pytest
from support.harness import Harness
from support.kills import copies_at_each_step

from skelarm_recording.formats.labelling import label_files, read_metadata
from skelarm_recording.recorder.output_folder.retention import Retention
from skelarm_recording.recorder.output_folder.saving_order import ORDER_FILE
from skelarm_recording.writing.parts import part_files, part_writer

ROOMY = 1.0


@contextlib.contextmanager
def machine(days_behind=0, boot=None, uptime=None):
    """Record as a machine would whose clock is behind. A `boot` of '' is an earlier release."""

    class Clock(datetime.datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.datetime.now(tz) - datetime.timedelta(days_behind)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(part_writer, 'datetime', Clock)
        if boot is not None:
            patch.setattr(part_files, 'boot_id', lambda: boot)
        if uptime is not None:
            patch.setattr(part_files, 'uptime_ns', lambda: uptime)
        yield


def record(folder, name, formats=('lac',), **settings):
    harness = Harness(folder, output=str(folder / name), formats=formats, **settings)
    harness.move(1, 2, rate=10).recorder.stop()()
    harness.recorder.wait_for_files()


def names_in(folder):
    return sorted({path.name.split('.')[0] for path in folder.glob('[!.]*')})


def order_of_deletion(folder):
    """Have a new recorder delete all that it may. Return the names, and last the one left."""
    for number, path in enumerate(sorted(folder.iterdir())):
        os.utime(path, (number, number))
    said = []
    Retention(1e-9, lambda _, text: said.append(text)).enforce(folder)
    deleted = [Path(text.split()[1]) for text in said if text.startswith('deleted')]
    return [*dict.fromkeys(path.name.split('.')[0] for path in deleted), *names_in(folder)]


@pytest.mark.parametrize('kind', ['lac', 'sklog', 'mcap'])
def test_the_run_after_a_boot_with_the_clock_a_day_behind_is_kept(tmp_path, kind):
    with machine(boot='earlier'):
        record(tmp_path, 'old', [kind])
    with machine(days_behind=1):
        record(tmp_path, 'new', [kind], keep_size=1e-9)
    assert names_in(tmp_path) == ['new']


def test_the_order_holds_across_boots_that_each_set_the_clock_further_back(tmp_path):
    for days, name in enumerate('cadb'):
        with machine(days, boot=name, uptime=100 - days):
            record(tmp_path, name, keep_size=ROOMY)
    assert order_of_deletion(tmp_path) == list('cadb')


@pytest.mark.parametrize('kind', ['lac', 'sklog', 'mcap'])
def test_runs_made_without_keep_size_go_by_boot_and_uptime(tmp_path, kind):
    for days, (name, boot) in enumerate(
        [('e', ''), ('c', 'x'), ('a', 'x'), ('d', None), ('b', None)]
    ):
        with machine(days, boot):
            record(tmp_path, name, [kind])
    assert order_of_deletion(tmp_path) == list('ecadb')


def test_files_of_earlier_releases_go_by_their_date_and_a_runs_parts_in_turn(tmp_path):
    with machine(days_behind=9, boot='', uptime=0):
        record(tmp_path, 'z')
    with machine(boot='', uptime=0):
        harness = Harness(tmp_path, formats=('lac',), split_duration=1).move(1, 2.8).settle()
        with machine(days_behind=1):
            harness.move(2.8, 3.8).recorder.stop()()
    assert order_of_deletion(tmp_path) == ['z', 'run', 'run-part2', 'run-part3']


def test_two_machines_in_one_folder_share_the_order_of_runs_and_snapshots(tmp_path):
    box = Harness(tmp_path, formats=('lac',), black_box=1, keep_size=ROOMY)
    for turn, name in enumerate('ba'):
        with machine(days_behind=turn, boot='laptop'):
            record(tmp_path, name, keep_size=ROOMY)
        with machine(days_behind=5 + turn, boot='robot'):
            box.move(1 + turn * 2, 3 + turn * 2, rate=10).recorder.snapshot()()
            box.recorder.wait_for_files()
    box.recorder.close('the test ended')
    listed = [name for name, _ in json.loads((tmp_path / ORDER_FILE).read_text())]
    assert listed == ['b', 'run', 'a', 'run_2']


def test_a_new_run_under_the_name_of_a_deleted_one_is_the_newest(tmp_path):
    for name in 'ab':
        record(tmp_path, name, keep_size=ROOMY)
    (tmp_path / 'a.lac').unlink()
    record(tmp_path, 'a')
    assert order_of_deletion(tmp_path) == ['b', 'a']


@pytest.mark.parametrize('content', ['', '[["a"', '7', '[1, 2]', '[[[], 1]]'])
def test_a_damaged_list_is_made_again(tmp_path, content):
    for days, name in enumerate('ba'):
        with machine(days):
            record(tmp_path, name, keep_size=ROOMY)
    (tmp_path / ORDER_FILE).write_text(content)
    assert order_of_deletion(tmp_path) == ['b', 'a']


def test_room_is_made_on_a_disk_too_full_for_the_list(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, 'No space left on device')

    for name in 'ba':
        record(tmp_path, name)
    monkeypatch.setattr(Path, 'write_text', fail)
    assert order_of_deletion(tmp_path) == ['b', 'a']
    assert os.listdir(tmp_path) == ['a.lac']


def test_a_run_whose_keep_label_was_cut_short_is_kept_whole(tmp_path):
    live = tmp_path / 'live'
    Harness(live, formats=('lac',), split_duration=1).move(1, 2.8, rate=20).recorder.stop()()
    record(live, 'new')
    with copies_at_each_step(live, tmp_path / 'copies') as copies:
        label_files([live / 'run.lac', live / 'run-part2.lac'], {'keep': True})
    half = next(folder for folder, _ in copies if read_metadata(folder / 'run.lac').labels)
    folder = shutil.copytree(half, tmp_path / 'half')
    Retention(1e-9, lambda *_: None).enforce(folder)
    assert names_in(folder) == ['new', 'run', 'run-part2']
