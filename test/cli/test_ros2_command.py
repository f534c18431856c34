"""``ros2 recording`` and tab completion. Only the last three tests need the real ``ros2``."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import EntryPoint, entry_points

import pytest

from skelarm_recording import open_recording
from skelarm_recording.cli.main import VERBS
from skelarm_recording.cli.ros2_command import RecordingCommand

needs_ros2 = pytest.mark.skipif(
    not shutil.which('ros2') or 'recording' not in entry_points(group='ros2cli.command').names,
    reason='needs ros2cli and a sourced colcon build of this package',
)
COMMAND_LINES = ['info run.lac', 'info absent.lac', 'check --min-duration 60 run.lac', 'info', '']
COMMAND_LINES += ['-h', 'convert -h', 'nonsense', 'info --nonsense run.lac', 'info -- -x.lac']
COMPLETIONS = {
    '': set(VERBS),
    'rec': {'record', 'recover'},
    'play --start-p': {'--start-paused'},
    'info run.': {'run.lac', 'run.sklog.npz'},
    'plot run.lac --compare run.s': {'run.sklog.npz'},
}


def parser_like_ros2():
    parser = argparse.ArgumentParser(prog='ros2')
    command_parser = parser.add_subparsers().add_parser('recording')
    RecordingCommand().add_arguments(command_parser, 'ros2 recording')
    return parser


def run_command_class(words):
    parser = parser_like_ros2()
    try:
        return RecordingCommand().main(
            parser=parser, args=parser.parse_args(['recording', *words])
        )
    except SystemExit as stop:
        return stop.code


def without_program(code, *texts):
    """Drop the command's name, and the line breaks that its length moves."""
    return code, [re.sub('ros2 recording|skelarm-recording', '', text).split() for text in texts]


def completions(command, line, folder, tmp_path):
    """Ask as argcomplete's shell hook does."""
    answer = tmp_path / 'completions'
    request = {'_ARGCOMPLETE': '1', 'COMP_LINE': line, 'COMP_POINT': str(len(line))}
    request |= {'_ARGCOMPLETE_STDOUT_FILENAME': str(answer), '_ARGCOMPLETE_IFS': '\n'}
    subprocess.run(command, env={**os.environ, **request}, cwd=folder, check=True, timeout=60)
    return set(answer.read_text().split()) - {'-h', '--help'}


@pytest.mark.parametrize('line', COMMAND_LINES)
def test_the_command_class_gives_the_same_output_and_exit_code(
    line, run_cli, capsys, demo_run, monkeypatch
):
    monkeypatch.chdir(demo_run)
    expected = run_cli(*line.split())
    code = run_command_class(line.split())
    assert without_program(code, *capsys.readouterr()) == without_program(*expected)


def test_ros_arguments_reach_the_verb(monkeypatch):
    received = []
    monkeypatch.setattr('skelarm_recording.cli.play.run', received.append)
    run_command_class(['play', '--ros-args', '-r', '/a:=/b', '--', 'run.lac', '--loop'])
    (arguments,) = received
    assert arguments.ros_args == ['--ros-args', '-r', '/a:=/b', '--']
    assert arguments.files == ['run.lac']
    assert arguments.loop is True


def test_the_command_class_offers_the_flags_of_the_verb_being_completed(monkeypatch):
    argcomplete = pytest.importorskip('argcomplete')
    monkeypatch.setenv('_ARGCOMPLETE', '1')
    monkeypatch.setenv('COMP_LINE', 'ros2 recording info --j')
    finder = argcomplete.CompletionFinder(parser_like_ros2(), append_space=False)
    assert finder.rl_complete('recording info --j', 0) == 'recording info --json'


def test_the_entry_point_loads_no_verb_and_so_does_not_slow_ros2(project):
    target = re.search(r"'recording = {NAME}(\S+)'", (project / 'setup.py').read_text())[1]
    entry = EntryPoint('recording', f'skelarm_recording{target}', 'ros2cli.command')
    assert entry.load() is RecordingCommand
    code = f'import sys, {entry.module}; print(*sys.modules)'
    loaded = subprocess.check_output([sys.executable, '-c', code], cwd=project, text=True).split()
    assert not {'numpy', *(f'skelarm_recording.cli.{verb}' for verb in VERBS)} & set(loaded)


@pytest.mark.slow
@pytest.mark.parametrize('line', COMPLETIONS)
def test_tab_completes_verbs_flags_and_files(line, demo_run, tmp_path):
    pytest.importorskip('argcomplete')
    command = [sys.executable, '-m', 'skelarm_recording']
    assert (
        completions(command, f'skelarm-recording {line}', demo_run, tmp_path) == COMPLETIONS[line]
    )


@needs_ros2
@pytest.mark.parametrize('line', COMPLETIONS)
def test_tab_completes_under_the_real_ros2(line, demo_run, tmp_path):
    assert completions(['ros2'], f'ros2 recording {line}', demo_run, tmp_path) == COMPLETIONS[line]


@needs_ros2
@pytest.mark.parametrize('line', COMMAND_LINES)
def test_the_real_ros2_gives_the_same_output_and_exit_code(line, run_cli, demo_run, monkeypatch):
    monkeypatch.chdir(demo_run)
    done = subprocess.run(['ros2', 'recording', *line.split()], capture_output=True, text=True)
    expected = without_program(*run_cli(*line.split()))
    assert without_program(done.returncode, done.stdout, done.stderr) == expected


@needs_ros2
def test_the_real_ros2_records_what_it_plays_under_another_name(spawn, demo_run, tmp_path):
    recorder = spawn.command('ros2', 'recording', 'record', '/renamed', '-o', tmp_path / 'again')
    flags = '--topics', '/tip_pose', '--rate', 3, '--wait-for-subscribers', '/renamed'
    remapping = '--ros-args', '-r', '/tip_pose:=/renamed'
    player = spawn.command('ros2', 'recording', 'play', demo_run / 'run.lac', *flags, *remapping)
    assert player.finish() == 0
    assert recorder.stop() == 0
    with open_recording(demo_run / 'run.lac') as sent, open_recording(tmp_path / 'again') as heard:
        assert len(heard.table('/renamed')) == len(sent.table('/tip_pose'))
