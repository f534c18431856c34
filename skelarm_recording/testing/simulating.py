"""Record a running simulation until a condition holds or a time has passed."""

from __future__ import annotations

import dataclasses
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from skelarm_recording.errors import ParameterError, RecordingError
from skelarm_recording.reading.opening import open_recording
from skelarm_recording.recording.recording import Recording
from skelarm_recording.testing.commands import Command, running
from skelarm_recording.testing.parameters import settings_from
from skelarm_recording.writing.settings import DURATION_REACHED, RecorderSettings

#: The fixture needs one recording, from the start, in a file of its own choice.
_FIXED = ('output', 'formats', 'start_paused', 'black_box')
_SAVE_S = 120.0
_POLL_S = 0.02


def simulate_into(
    folder: Path,
    command: Command,
    topics: str | Sequence[str],
    *,
    until: str = '',
    timeout: float = 60.0,
    use_sim_time: bool = False,
    **parameters: Any,
) -> Recording:
    """Do what the fixture ``simulate`` does, with the recorder's files in `folder`.

    The other arguments are as that fixture describes them.
    """
    if fixed := [name for name in _FIXED if name in parameters]:
        raise ParameterError(f'a simulation test cannot set {fixed[0]}')
    chosen = {**parameters, 'topics': topics, 'output': str(folder / 'run'), 'formats': 'lac'}
    settings = settings_from(RecorderSettings, 'the recorder', chosen)
    if until:
        settings = dataclasses.replace(settings, snapshot_on=(*settings.snapshot_on, until))
    elif not settings.duration:
        raise ParameterError('a simulation test needs until, duration or both')
    if not timeout > 0:
        raise ParameterError(f'timeout must be above 0, not {timeout}')
    log = folder / 'recorder.log'
    failure = _record(command, _recorder(folder, settings, use_sim_time), log, until, timeout)
    try:
        run = open_recording(folder / 'run')
    except RecordingError as error:
        cause = failure or 'nothing was recorded'
        raise RecordingError(f'{cause}. The recorder said:\n{_read(log)}') from error
    if until and any(mark['text'] == until for mark in run.metadata.marks):
        return run
    if not (until or failure) and run.metadata.ended_because == DURATION_REACHED:
        return run
    cause = failure or run.metadata.ended_because
    run.close()
    awaited = f'{until!r} never held' if until else f'{settings.duration:g} s were not recorded'
    raise RecordingError(f'{awaited}: {cause}. The recorder said:\n{_read(log)}')


def _recorder(folder: Path, settings: RecorderSettings, use_sim_time: bool) -> list[Any]:
    """Write the settings to a parameter file, and return the command that records with them."""
    defaults: Mapping[str, Any] = dataclasses.asdict(RecorderSettings())
    values = {
        name: value
        for name, value in dataclasses.asdict(settings).items()
        if value != defaults[name]
    }
    path = folder / 'recorder.yaml'
    content = {'/**': {'ros__parameters': {**values, 'use_sim_time': use_sim_time}}}
    path.write_text(yaml.safe_dump(content), encoding='utf-8')
    # The log is read, so its level is not left to the environment.
    ros_args = '--ros-args', '--params-file', path, '--log-level', 'info'
    return [sys.executable, '-m', 'skelarm_recording', 'record', *ros_args]


def _record(command: Command, words: list[Any], log: Path, until: str, timeout: float) -> str:
    """Record until the condition leaves its mark or the recorder exits. Return what went wrong."""
    with running(None) as processes, log.open('wb') as output:
        recorder = processes.start(words, output)

        def has_said(text: str) -> bool:
            return recorder.poll() is not None or text in _read(log)

        if not _wait(lambda: has_said('recording to '), _SAVE_S) or recorder.poll() is not None:
            return 'the recorder did not start'
        with running(command) as nodes:

            def is_over() -> bool:
                if recorder.poll() is not None or (until and has_said(f'mark: {until!r}')):
                    return True
                nodes.check()
                return False

            try:
                failure = '' if _wait(is_over, timeout) else f'timed out after {timeout:g} s'
            except RecordingError as error:
                failure = str(error)
            # First, so that the recording does not hold the nodes' shutdown.
            recorder.terminate()
            _wait(lambda: recorder.poll() is not None, _SAVE_S)
    return failure or ('' if recorder.returncode == 0 else 'the recorder failed')


def _wait(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_S)
    return True


def _read(log: Path) -> str:
    return log.read_text('utf-8', errors='replace').strip()
