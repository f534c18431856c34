"""The parameter ``on_saved``: running the user's program on each finished recording."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from skelarm_recording.errors import ParameterError
from skelarm_recording.recorder.output_folder.importance import importance_of
from skelarm_recording.recorder.output_folder.inventory import HandedOver, OwnRecording

#: Seconds until the next try after a failure. They double with each failure in a row.
FIRST_RETRY_S = 5.0
LAST_RETRY_S = 300.0
#: The program is ended after so many seconds, and as many again for each earlier failure.
TIMEOUT_S = 3600.0
#: Seconds that a recorder that is closing still gives to the program.
CLOSING_S = 20.0
#: Seconds between SIGTERM and SIGKILL.
_GRACE_S = 2.0
#: Seconds between checks of whether the program has to be ended.
_POLL_S = 0.2


def command_of(text: str) -> list[str]:
    """Return the program and any arguments of its own. ParameterError if a quote is left open."""
    if shutil.which(os.path.expanduser(text)):  # Its path may have spaces.
        return [os.path.expanduser(text)]
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise ParameterError(f'on_saved: {str(error).lower()} in {text!r}') from error
    if not words:
        raise ParameterError(f'on_saved: {text!r} names no program')
    return [os.path.expanduser(word) for word in words]


@dataclass
class _Job:
    recording: OwnRecording
    failures: int = 0


class OnSaved:
    """Runs the program on a thread of its own, on one recording at a time.

    It keeps no queue on disk. A recording says that it is to be handed over, and `handed_over`
    that it has been, so whatever a kill cuts short is offered again.
    """

    def __init__(
        self, program: str, handed_over: HandedOver, log: Callable[[str, str], None]
    ) -> None:
        self._program = program
        self._handed_over = handed_over
        self._log = log
        name = command_of(program)[0]
        if not shutil.which(name):
            log('error', f'on_saved: there is no executable {name}; recordings will wait for it')
        self._jobs: dict[Path, _Job] = {}
        self._is_running = False
        self._due_at = 0.0
        self._retry_s = FIRST_RETRY_S
        self._ends_at: float | None = None
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, name='on_saved', daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        """How many recordings it has yet to succeed with."""
        return len(self._jobs)

    def offer(self, folder: Path, recordings: Iterable[OwnRecording]) -> None:
        """Take all of a folder's recordings. One that is new is tried at once."""
        with self._changed:
            jobs = {prefix: job for prefix, job in self._jobs.items() if prefix.parent != folder}
            for recording in recordings:
                if not recording.awaits_on_saved:
                    continue
                if recording.prefix not in self._jobs:
                    self._due_at = 0.0
                job = self._jobs.get(recording.prefix, _Job(recording))
                job.recording = recording
                jobs[recording.prefix] = job
            self._jobs = jobs
            self._changed.notify_all()

    def wait(self) -> None:
        """Block until all is handed over, or has to wait for its next try."""
        with self._changed:
            self._changed.wait_for(lambda: not (self._is_running or self._is_due()))

    def close(self) -> None:
        """Give what is due `CLOSING_S` to succeed, and leave the rest to the next recorder."""
        with self._changed:
            self._ends_at = time.monotonic() + CLOSING_S
            self._changed.notify_all()
        self._thread.join()
        if self._jobs:
            text = f'on_saved has yet to succeed with {len(self._jobs)} of the recordings'
            self._log('warning', f'{text}; the next recorder in their folder will try again')

    def _is_due(self) -> bool:
        return bool(self._jobs) and time.monotonic() >= self._due_at and not self._has_ended()

    def _has_ended(self) -> bool:
        return self._ends_at is not None and time.monotonic() >= self._ends_at

    def _work(self) -> None:
        while job := self._next_job():
            recording = job.recording
            failure = self._hand_over(recording, TIMEOUT_S * (1 + job.failures))
            with self._changed:
                if failure:
                    self._retry_later(job, failure)
                else:
                    self._retry_s = FIRST_RETRY_S
                    if job.recording.metadata.recording_id == recording.metadata.recording_id:
                        self._jobs.pop(recording.prefix, None)
                self._is_running = False
                self._changed.notify_all()

    def _next_job(self) -> _Job | None:
        """Wait for one that is due. None once it is closed."""
        with self._changed:
            while not self._is_due():
                if self._ends_at is not None:
                    return None
                self._changed.wait(self._due_at - time.monotonic() if self._jobs else None)
            self._is_running = True
            # One that can never succeed must not stand in the way of the others.
            return min(
                self._jobs.values(), key=lambda job: (job.failures, -importance_of(job.recording))
            )

    def _retry_later(self, job: _Job, failure: str) -> None:
        job.failures += 1
        self._due_at = time.monotonic() + self._retry_s
        text = f'on_saved failed with {job.recording.prefix}: {failure}'
        if self._ends_at is None:
            text += f'; the next try is in {self._retry_s:g} s'
        self._log('warning', text)
        self._retry_s = min(2 * self._retry_s, LAST_RETRY_S)

    def _hand_over(self, recording: OwnRecording, timeout_s: float) -> str:
        """Return how that has failed, if it has."""
        files = [str(path) for path in recording.files if os.path.exists(path)]
        if not files or self._handed_over.has(recording):  # Its offer was out of date.
            return ''
        if failure := self._run(files, timeout_s):
            return failure
        self._handed_over.add(recording)
        self._log('info', f'on_saved succeeded with {", ".join(files)}')
        return ''

    def _run(self, files: list[str], timeout_s: float) -> str:
        try:
            # In a session of its own, the Ctrl-C that ends the recorder does not cut it short.
            process = subprocess.Popen(
                [*command_of(self._program), *files],
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
        except (OSError, ParameterError) as error:
            return f'it cannot be started: {error}'
        deadline = time.monotonic() + timeout_s
        while not _exits_within(process, _POLL_S):
            if self._has_ended():
                _end(process)
                return 'it was ended, as the recorder is closing'
            if time.monotonic() > deadline:
                _end(process)
                return f'it was ended after {timeout_s:g} s'
        if process.returncode < 0:
            return f'it was killed by signal {-process.returncode}'
        return f'it exited with {process.returncode}' if process.returncode else ''


def _exits_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True


def _end(process: subprocess.Popen[bytes]) -> None:
    """End a program, and those that it has started."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, number)
        _exits_within(process, _GRACE_S)
