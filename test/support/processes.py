"""Child processes, and waiting with a deadline."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def wait_until(condition, timeout=30.0, what=None, pause=0.02):
    """Return the first true result of `condition`; `what` is text, or gives it on failure."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            detail = what() if callable(what) else what or condition
            raise AssertionError(f'still waiting after {timeout} s: {detail}')
        time.sleep(pause)
    return result


def _state_and_parent(pid):
    try:
        state, parent = Path(f'/proc/{pid}/stat').read_text().rpartition(')')[2].split()[:2]
    except OSError:
        return 'gone', 0
    return state, int(parent)


def has_ended(pid):
    """Tell whether a process has exited. An orphan may never be reaped."""
    return _state_and_parent(pid)[0] in ('gone', 'Z')


def children_of(pid):
    """Return the ids of a process's children."""
    pids = (int(name) for name in os.listdir('/proc') if name.isdigit())
    return [each for each in pids if _state_and_parent(each)[1] == pid]


def foreign_environment():
    """Return the environment for a Python other than this one."""
    own = ('PYTHONPATH', 'PYTHONHOME', 'LD_LIBRARY_PATH', '_ROS_WHEELS_BOOTSTRAP_COMPLETE')
    return {name: value for name, value in os.environ.items() if name not in own}


class Process(subprocess.Popen):
    """A child in its own process group, with both output streams in the file `log`."""

    def __init__(self, command, log, env=None, cwd=None, stdin=subprocess.DEVNULL):
        self.log = log
        with log.open('wb') as file:
            super().__init__(
                [str(word) for word in command],
                stdin=stdin,
                stdout=file,
                stderr=subprocess.STDOUT,
                env={**os.environ, 'PYTHONUNBUFFERED': '1', **(env or {})},
                cwd=cwd,
                start_new_session=True,
            )

    @property
    def output(self):
        """All that it has printed so far."""
        return self.log.read_text(errors='replace')

    def wait_for(self, text, timeout=60.0):
        """Wait until it prints `text`, failing at once if it exits first."""
        wait_until(
            lambda: self.poll() is not None or text in self.output,
            timeout,
            lambda: f'{text!r} in:\n{self.output}',
        )
        assert text in self.output, f'exit {self.returncode} before {text!r}:\n{self.output}'

    def finish(self, timeout=60.0):
        """Wait for it to exit, and return its exit code."""
        wait_until(lambda: self.poll() is not None, timeout, lambda: f'exit of:\n{self.output}')
        return self.returncode

    def stop(self, signal_number=signal.SIGINT, timeout=60.0):
        """Signal it, and return its exit code."""
        self.send_signal(signal_number)
        return self.finish(timeout)

    def end_group(self):
        """End it and its children, gently first: a killed node leaves its shared memory."""
        for signal_number in (signal.SIGINT, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal_number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.wait(3)


class Spawner:
    """``spawn('package.module', *arguments)`` runs ``python -m``; `command` runs anything."""

    def __init__(self, log_folder):
        self.log_folder = log_folder
        self.processes = []

    def __call__(self, module, *arguments, **options):
        return self.command(sys.executable, '-m', module, *arguments, **options)

    def command(self, *words, **options):
        log = self.log_folder / f'{len(self.processes)}.log'
        self.processes.append(Process(words, log, **options))
        return self.processes[-1]

    def close(self):
        for process in self.processes:
            process.end_group()
            # pytest shows this only beside a failure.
            print(f'--- {" ".join(process.args)}\n{process.output[-4000:]}')
