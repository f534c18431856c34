"""A reader who follows a page: one shell and one Python, in a folder of their own."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.manual.pages import PYTHON_LANGUAGES, commands_of
from support.processes import Spawner, wait_until

TIMEOUT_S = 240
#: A page is skipped from the command that lacks one of these, an extra or ROS.
OPTIONAL_PROGRAMS = ('colcon', 'dask', 'rclone')
MISSING_EXTRA = re.compile(r"(?m)(?:^error|MissingExtraError): (.* run: pip install '\.\[.*)")
PYTHON = shlex.quote(sys.executable)
#: The commands mean this Python and this checkout, whatever is on PATH. CI has no ``ros2``.
STAND_INS = {
    'python': f'exec {PYTHON} "$@"',
    'python3': f'exec {PYTHON} "$@"',
    'pytest': f'exec {PYTHON} -m pytest "$@"',
    'skelarm-recording': '[ "$1" != view ] || { shift; set -- view --port 0 "$@"; }\n'
    'exec python -m skelarm_recording "$@"',
    'ros2': '[ "$1" = recording ] || { echo "CI has no ros2 $1"; exit 2; }\n'
    'shift; exec skelarm-recording "$@"',
}
#: Runs each block that arrives on stdin, so that later ones see the names of earlier ones.
INTERPRETER = """
import json, sys
names = {'__name__': '__main__'}
for request in sys.stdin:
    page, line, code = json.loads(request)
    exec(compile('\\n' * (line - 1) + code, page, 'exec'), names)
    print(f'finished the block at line {line}.')
"""


class Session:
    """Follows the steps of the page `name` in `folder`. `private` is for its own files."""

    def __init__(self, name, folder, private, project):
        self.name = name
        self.folder = folder
        self.private = private
        #: The script that restores the folder and variables of the last command that finished.
        self.shell_state = Path(os.devnull)
        self.spawn = Spawner(private)
        self.environment = _environment(folder, private / 'bin', project)
        self.python = None
        self.running = []

    def follow(self, step):
        if step.kind == 'Ctrl-C':
            self._interrupt(self.running.pop(), f'{self.name}:{step.line}')
        elif step.kind == 'wait for':
            self.running[-1].wait_for(step.text, TIMEOUT_S)
        elif 'saved as' in step.marks:
            path = self.folder / step.marks['saved as']
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(step.text)
        elif step.kind in PYTHON_LANGUAGES:
            self._run_python(step)
        else:
            commands = commands_of(step)
            for command in commands:
                code = int(step.marks.get('exits with', 0)) if command is commands[-1] else 0
                self._run_command(command, step.marks, code)

    def finish(self):
        """End what the page has left running, which must still be sound."""
        while self.running:
            self._interrupt(self.running.pop(), self.name)
        if self.python:
            self.python.stdin.close()
            self._check_exit(self.python, 0, self.name)

    def close(self):
        if self.python:
            self.python.stdin.close()
        self.spawn.close()

    def _run_python(self, step):
        if self.python is None:
            self.python = self._start_shell(
                f'exec python -c {shlex.quote(INTERPRETER)}', stdin=subprocess.PIPE
            )
        request = json.dumps([self.name, step.line, step.text])
        self.python.stdin.write(f'{request}\n'.encode())
        self.python.stdin.flush()
        if not _prints(self.python, f'finished the block at line {step.line}.'):
            self._fail(self.python, f'{self.name}:{step.line} ended Python')

    def _run_command(self, command, marks, expected_code):
        place = f'{self.name}:{command.line}: {command.text}'
        program = command.words[0]
        if program in OPTIONAL_PROGRAMS and not shutil.which(
            program, path=self.environment['PATH']
        ):
            pytest.skip(f'{program} is not installed')
        if command.words[-1] == '&':
            self.running.append(self._start_shell(command.text.rpartition('&')[0]))
            return
        process = self._start_shell(command.text)
        if 'left running at' in marks and _prints(process, marks['left running at']):
            self.running.append(process)
        elif 'stopped at' in marks and _prints(process, marks['stopped at']):
            self._interrupt(process, place)
        else:
            self._check_exit(process, expected_code, place)
            if expected_code == 0:
                self.shell_state = self.private / f'{process.pid}.sh'
        for line in missing_lines(command.shown, process.output):
            self._fail(process, f'{place}\ndid not print: {line}')

    def _start_shell(self, text, **options):
        private = shlex.quote(str(self.private))
        script = [
            f'. {shlex.quote(str(self.shell_state))}',
            'set -a -e -o pipefail',
            'trap : INT',  # As in a terminal, Ctrl-C is for the program and not for the shell.
            text,
            'status=$?',
            f'{{ export -p; printf "cd %q\\n" "$PWD"; }} > {private}/$$.sh',
            'exit $status',
        ]
        return self.spawn.command(
            'bash', '-c', '\n'.join(script), cwd=self.folder, env=self.environment, **options
        )

    def _interrupt(self, process, place):
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)
        self._check_exit(process, 0, f'{place}, after Ctrl-C')

    def _check_exit(self, process, expected_code, place):
        code = process.finish(TIMEOUT_S)
        if code != expected_code:
            self._fail(process, f'{place}\nexited with {code}, and not {expected_code}')

    def _fail(self, process, message):
        missing = MISSING_EXTRA.search(process.output)
        if missing:
            pytest.skip(missing[1])
        raise AssertionError(f'{message}\n{process.output[-4000:]}')


def missing_lines(shown, output):
    """Return the shown lines that `output` lacks. Numbers may differ, and ``...`` is any text."""
    printed = [_without_numbers(line) for line in output.splitlines()]
    missing = []
    for line in filter(str.strip, shown):
        fragments = [fragment.strip() for fragment in _without_numbers(line).split('...')]
        pattern = re.compile('.*'.join(map(re.escape, fragments)))
        if not any(map(pattern.fullmatch, printed)):
            missing.append(line)
    return missing


def _without_numbers(line):
    return ' '.join(re.sub(r'-?\d+([.,]\d+)*(e[-+]\d+)?', '0', line).split())


def _prints(process, text):
    """Wait until a process prints `text` or exits, and tell whether it has printed it."""
    wait_until(
        lambda: process.poll() is not None or text in process.output,
        TIMEOUT_S,
        lambda: f'{text!r} in:\n{process.output}',
    )
    return text in process.output


def _environment(home, programs, project):
    programs.mkdir()
    for name, script in STAND_INS.items():
        (programs / name).write_text(f'#!/bin/sh\n{script}\n')
        (programs / name).chmod(0o755)
    path = [programs, Path(sys.executable).parent, os.environ['PATH']]
    python_path = filter(None, [project, os.environ.get('PYTHONPATH')])
    return {
        'PATH': os.pathsep.join(map(str, path)),
        'PYTHONPATH': os.pathsep.join(map(str, python_path)),
        'HOME': str(home),
        'XDG_CONFIG_HOME': str(home / '.config'),
        # With the new home, these keep pip's user packages and matplotlib's list of fonts.
        'PYTHONUSERBASE': os.environ.get('PYTHONUSERBASE', str(Path.home() / '.local')),
        'XDG_CACHE_HOME': os.environ.get('XDG_CACHE_HOME', str(Path.home() / '.cache')),
        # The plugins of a sourced ROS fail to load in a recent pytest.
        'PYTEST_DISABLE_PLUGIN_AUTOLOAD': '1',
        'PYTEST_PLUGINS': 'skelarm_recording.testing.fixtures',
    }
