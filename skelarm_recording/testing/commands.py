"""Start the nodes of a test, and end every process that they started."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from skelarm_recording.errors import ParameterError, RecordingError
from skelarm_recording.playback.processes import environments, read_process_file
from skelarm_recording.ros.dds_profile import variables_for_tests

#: A string to split, a list of words, a list of such lists, or None for nothing to start.
Command = str | Sequence[Any] | None

_GRACE_S = 5.0
_CHECK_S = 0.05
#: Inherited, so it also finds a process that has left the session or lost its parent.
_MARKER = 'SKELARM_RECORDING_TEST'
#: Waits for the end of its input, which only the death of the test's process brings about.
_GUARD = 'sessions=$(cat); exec "$@" $sessions'


class Processes:
    """The commands of a test, each in a session of its own, and their descendants."""

    def __init__(self, test_id: str = '', sessions: Iterable[int] = ()) -> None:
        """The arguments are those of a test whose process has died."""
        self._commands: dict[subprocess.Popen[bytes], str] = {}
        self._id = test_id or uuid.uuid4().hex
        self._sessions = set(sessions)
        self._guard: subprocess.Popen[bytes] | None = None
        self._checked_at = 0.0

    def start(
        self, command: Sequence[Any], output: IO[bytes] | None = None
    ) -> subprocess.Popen[bytes]:
        """Start a command, printing to `output` if given. ParameterError if it cannot start."""
        if self._guard is None:
            self._guard = self._start_guard()
        guard = self._guard
        words = list(map(str, command))
        try:
            process = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, **variables_for_tests(), _MARKER: self._id},
                start_new_session=True,
            )
        except (OSError, IndexError, ValueError) as error:
            raise ParameterError(f'cannot start {shlex.join(words)!r}: {error}') from error
        self._commands[process] = shlex.join(words)
        self._sessions.add(process.pid)
        assert guard.stdin is not None
        guard.stdin.write(b'%d\n' % process.pid)
        return process

    def pids(self) -> set[int]:
        """Return the processes that are alive."""
        found = {process.pid for process in self._commands if process.poll() is None}
        marker = f'{_MARKER}={self._id}'.encode()
        for pid, variables in environments():
            with contextlib.suppress(OSError):
                if marker in variables or os.getsid(pid) in self._sessions:
                    found.add(pid)
        return found

    def check(self) -> None:
        """Raise a RecordingError if a command has failed, or nothing is left running."""
        if time.monotonic() - self._checked_at < _CHECK_S:
            return
        self._checked_at = time.monotonic()
        for process, text in self._commands.items():
            if process.poll() or (process.returncode == 0 and not self.pids()):
                raise RecordingError(f'{text} exited with code {process.returncode}')

    def end(self) -> None:
        """Interrupt every process, as Ctrl-C does, and then terminate and kill what is left."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
            deadline = time.monotonic() + _GRACE_S
            signalled: set[int] = set()
            while time.monotonic() < deadline:
                alive = {pid for pid in self.pids() if not _ignores(pid, number)}
                if not alive:
                    break
                for pid in alive - signalled:
                    with contextlib.suppress(ProcessLookupError, PermissionError):
                        os.kill(pid, number)
                signalled |= alive
                time.sleep(0.02)
        if guard := self._guard:
            self._guard = None
            with contextlib.suppress(ProcessLookupError):
                os.killpg(guard.pid, signal.SIGKILL)
            guard.communicate()

    def _start_guard(self) -> subprocess.Popen[bytes]:
        """Start a shell that runs this module, and so `end`, should this process be killed."""
        folders = (str(Path(__file__).parents[2]), os.environ.get('PYTHONPATH'))
        return subprocess.Popen(
            ['/bin/sh', '-c', _GUARD, 'sh', sys.executable, '-m', __name__, self._id],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={**os.environ, 'PYTHONPATH': os.pathsep.join(filter(None, folders)), _MARKER: ''},
            start_new_session=True,
        )


def _ignores(pid: int, number: int) -> bool:
    """Return whether a signal is ignored, as SIGINT is by what a script starts with ``&``."""
    _, _, rest = read_process_file(pid, 'status').partition(b'SigIgn:')
    words = rest.split()
    if not words:
        return False
    mask = int(words[0], 16)
    return bool(mask & (1 << (number - 1)))


def words_of(command: Command) -> list[list[str]]:
    """Return the words of each command. ParameterError if a string cannot be split."""
    if command is None:
        return []
    if isinstance(command, str):
        try:
            return [shlex.split(command)]
        except ValueError as error:
            raise ParameterError(f'cannot start {command!r}: {error}') from error
    is_several = command and all(isinstance(item, list | tuple) for item in command)
    commands = command if is_several else [command]
    return [list(map(str, words)) for words in commands]


@contextlib.contextmanager
def running(command: Command) -> Iterator[Processes]:
    """Run one command or several until the block ends."""
    processes = Processes()
    try:
        for words in words_of(command):
            processes.start(words)
        yield processes
    finally:
        processes.end()


if __name__ == '__main__':
    Processes(sys.argv[1], map(int, sys.argv[2:])).end()
