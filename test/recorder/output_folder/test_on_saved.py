"""``on_saved`` gets each finished recording, whatever fails, and holds nothing up."""

import os
import re
import shutil

import pytest
from support.harness import Harness
from support.processes import wait_until

from skelarm_recording import ParameterError
from skelarm_recording.recorder.output_folder import on_saved


class Program:
    """A script that notes its arguments, and fails while the file ``offline`` exists."""

    def __init__(self, folder, before=''):
        self.path = folder / 'my upload'
        self.offline = folder / 'offline'
        self._calls = folder / 'calls'
        self._calls.touch()
        self.path.write_text(
            f'#!/bin/sh\ncd "$(dirname "$0")"\n{before}\n[ -e offline ] && exit 3\n'
            'printf "%s|" "$@" >> calls\necho >> calls\n'
        )
        self.path.chmod(0o755)

    @property
    def calls(self):
        lines = self._calls.read_text().splitlines()
        return [[os.path.basename(word) for word in line.split('|')[:-1]] for line in lines]


def record(folder, program, name='run', formats=('lac',), **settings):
    output = str(folder / 'out' / name)
    harness = Harness(
        folder / 'out', output=output, on_saved=str(program), formats=formats, **settings
    )
    harness.move(1, 2, rate=10).recorder.stop()()
    return harness


def test_it_gets_the_files_of_a_recording_together_once_and_as_plain_text(tmp_path):
    program = Program(tmp_path)
    name = '$(touch x); *'
    record(tmp_path, '', 'earlier').recorder.close('')
    record(tmp_path, program.path, name, ('lac', 'sklog')).recorder.close('')
    record(tmp_path, program.path).recorder.close('')
    assert program.calls == [[f'{name}.lac', f'{name}.sklog.npz'], ['run.lac']]


def test_it_may_have_arguments_of_its_own_and_take_the_files_away(tmp_path):
    (tmp_path / 'the server').mkdir()
    harness = record(tmp_path, f'mv --backup=numbered -t "{tmp_path}/the server"')
    harness.recorder.wait_for_on_saved()
    harness.recorder.start()()
    harness.move(2, 3, rate=10).recorder.stop()()
    harness.recorder.close('')
    assert len(os.listdir(tmp_path / 'the server')) == 2
    assert not list(harness.folder.glob('*.lac'))


def test_each_part_is_handed_over_while_recording_goes_on(tmp_path):
    program = Program(tmp_path)
    harness = Harness(
        tmp_path / 'out', on_saved=str(program.path), formats=('lac',), split_duration=1
    )
    harness.move(1, 2.8, rate=10).settle()
    wait_until(lambda: harness.recorder.wait_for_on_saved() or program.calls)
    assert program.calls == [['run.lac']]
    assert harness.recorder.state == 'recording'
    harness.recorder.stop()()
    harness.recorder.close('')
    assert program.calls == [['run.lac'], ['run-part2.lac']]


def test_a_failure_is_logged_and_tried_again(tmp_path, monkeypatch):
    monkeypatch.setattr(on_saved, 'FIRST_RETRY_S', 0.02)
    program = Program(tmp_path)
    program.offline.touch()
    harness = record(tmp_path, program.path)
    wait_until(lambda: len(harness.warnings('exited with 3')) >= 2)
    assert harness.recorder.awaiting_on_saved == 1
    program.offline.unlink()
    wait_until(lambda: not harness.recorder.awaiting_on_saved)
    harness.recorder.close('')
    assert program.calls == [['run.lac']]


def test_what_has_failed_outlasts_newer_recordings_and_is_tried_after_a_restart(tmp_path):
    program = Program(tmp_path, before='case "$1" in */stuck.lac) [ -e fixed ] || exit 1;; esac')
    for name in ('stuck', 'b', 'c'):
        record(tmp_path, program.path, name).recorder.close('')
    assert program.calls == [['b.lac'], ['c.lac']]
    size = (tmp_path / 'out' / 'c.lac').stat().st_size / 1e9
    Harness(tmp_path / 'out', start_paused=True, keep_size=2.5 * size).recorder.close('')
    assert sorted(path.stem for path in tmp_path.glob('out/*.lac')) == ['c', 'stuck']
    (tmp_path / 'fixed').touch()
    Harness(tmp_path / 'out', start_paused=True, on_saved=str(program.path)).recorder.close('')
    assert program.calls[2:] == [['stuck.lac']]


def test_what_recover_has_saved_is_handed_over_by_the_next_recorder(tmp_path, run_cli):
    program = Program(tmp_path)
    settings = {'on_saved': str(program.path), 'formats': ('lac',)}
    harness = Harness(tmp_path / 'out', black_box=1, **settings).move(1, 2, rate=10)
    harness.recorder.failure = 'it is to leave its ring'
    harness.recorder.close('')
    assert run_cli('recover', harness.folder).code == 0
    assert program.calls == []
    Harness(harness.folder, start_paused=True, **settings).recorder.close('')
    assert program.calls == [['run.lac']]


@pytest.mark.parametrize('limit', ['CLOSING_S', 'TIMEOUT_S'])
def test_a_program_that_hangs_holds_nothing_up_and_is_ended(tmp_path, monkeypatch, limit):
    psutil = pytest.importorskip('psutil')
    program = Program(tmp_path, before='sleep 600 & echo $! > new; mv new pid; wait')
    harness = record(tmp_path, program.path)
    wait_until((tmp_path / 'pid').exists)
    sleeper = psutil.Process(int((tmp_path / 'pid').read_text()))
    harness.recorder.start()()
    assert len(harness.move(2, 3, rate=10).save('run_2.lac').table('/joint_states')) == 10
    monkeypatch.setattr(on_saved, 'CLOSING_S', 0)
    if limit == 'TIMEOUT_S':
        harness.recorder.close('')
        monkeypatch.undo()
        monkeypatch.setattr(on_saved, 'TIMEOUT_S', 0)
        harness = Harness(harness.folder, start_paused=True, on_saved=str(program.path))
    harness.recorder.close('')
    assert harness.warnings('was ended after' if limit == 'TIMEOUT_S' else 'is closing')
    assert harness.warnings('yet to succeed with 2')
    wait_until(lambda: not sleeper.is_running() or sleeper.status() == psutil.STATUS_ZOMBIE)


def test_a_missing_program_is_named_at_once_and_costs_no_recording(tmp_path):
    harness = record(tmp_path, tmp_path / 'absent')
    harness.recorder.close('')
    assert harness.said[0][0] == 'error'
    assert str(tmp_path / 'absent') in harness.said[0][1]
    assert harness.warnings('cannot be started')
    assert (harness.folder / 'run.lac').exists()
    with pytest.raises(ParameterError, match='on_saved: no closing quotation'):
        record(tmp_path, 'cp -t "somewhere')


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which('rclone'), reason='rclone is not installed')
def test_the_script_of_the_how_to_uploads_with_rclone_and_overwrites_nothing(
    project, tmp_path, monkeypatch
):
    page = (project / 'docs' / 'how-to' / 'fleet.md').read_text()
    script = tmp_path / 'upload'
    script.write_text(re.search(r'(?s)```sh\n(#!/bin/sh.*?)```', page)[1])
    script.chmod(0o755)
    (tmp_path / 'rclone.conf').write_text(f'[fleet]\ntype = alias\nremote = {tmp_path}/server\n')
    monkeypatch.setenv('RCLONE_CONFIG', str(tmp_path / 'rclone.conf'))
    (tmp_path / 'server').touch()  # No folder can be made there.
    harness = record(tmp_path, script, formats=('lac', 'sklog'))
    harness.recorder.close('')
    assert harness.warnings('on_saved failed')
    (tmp_path / 'server').unlink()
    Harness(harness.folder, start_paused=True, on_saved=str(script)).recorder.close('')
    sent = []
    for path in harness.folder.glob('run.*'):
        sent.append(path.read_bytes())
        path.unlink()
    record(tmp_path, script).recorder.close('')
    sent.append((harness.folder / 'run.lac').read_bytes())
    received = [path.read_bytes() for path in (tmp_path / 'server').rglob('*') if path.is_file()]
    assert sorted(received) == sorted(sent)
    assert len(sent) == 3
