"""Listing 1,000 runs, and checking every message of Robot against a condition."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import RUNS, Result, cpu_seconds
from benchmarks.traffic import topics_of, traffic
from skelarm_recording import list_recordings, open_recording
from skelarm_recording.formats.naming import DEFAULT_FORMATS, outputs_of
from skelarm_recording.writing.importing import import_messages
from skelarm_recording.writing.settings import RecorderSettings

COUNT = 1000


def _seconds(*words: object) -> float:
    start = time.perf_counter()
    subprocess.run([*map(str, words)], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def measure() -> Iterator[Result]:
    """Yield the figures. The runs are links to one minute of Robot, in the page cache."""
    with tempfile.TemporaryDirectory() as folder:
        files = outputs_of(Path(folder, 'run0'), DEFAULT_FORMATS)
        import_messages(
            files, topics_of('robot').values(), traffic('robot', 60), RecorderSettings()
        )

        def read() -> None:
            with open_recording(files['lac']) as run:
                run.table('/joint_states')

        read()
        where = [
            cpu_seconds(lambda: list_recordings(folder, 'max(abs(tau)) > 0')) / cpu_seconds(read)
            for _ in range(RUNS)
        ]
        for number in range(1, COUNT):
            for kind, path in outputs_of(Path(folder, f'run{number}'), files).items():
                os.link(files[kind], path)
        assert len(list_recordings(folder)) == COUNT
        command = sys.executable, '-m', 'skelarm_recording'
        listing = [_seconds(*command, 'ls', folder) for _ in range(RUNS)]
        one = [own / _seconds(*command, 'info', files['lac']) for own in listing]
    yield Result(f'`ls` of {COUNT} runs of Robot', 'seconds, with starting Python', listing, 2)
    yield Result('The same', 'time / `info` of one', one)
    yield Result('`--where` on every joint message', 'CPU / reading their table', where)
