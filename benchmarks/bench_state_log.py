"""`StateLog` beside skelarm and ``numpy.load``, and the state log of an hour's recording.

skelarm needs Python 3.12: name one that has it in ``SKELARM_PYTHON``.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.harness import RUNS, Result, cpu_seconds
from skelarm_recording import Recording, StateLog
from skelarm_recording.formats.sklog import read_sklog, write_sklog
from skelarm_recording.recording.frames import FrameBlock, Frames

FRAMES = 100_000
WORK = f'StateLog, {FRAMES:,} frames of 30 joints'

#: The same loop runs on each side, in a process of its own.
RECORD_AND_SAVE = f"""
import importlib, json, sys, time
import numpy as np
log = importlib.import_module(sys.argv[1]).StateLog()
rows = np.random.default_rng(0).normal(0, 0.01, ({FRAMES}, 3, 30)).cumsum(0)
start = time.process_time()
for k, (q, dq, tau) in enumerate(rows):
    log.record(k / 100, q=q, dq=dq, tau=tau)
recorded = time.process_time()
log.save(sys.argv[2])
print(json.dumps({{'record': recorded - start, 'save': time.process_time() - recorded}}))
"""


def record_and_save(python: str, package: str, path: Path) -> dict[str, float]:
    """Return the CPU seconds of each step."""
    environment = {**os.environ, 'QT_QPA_PLATFORM': 'offscreen'}
    if python != sys.executable:
        environment.pop('PYTHONPATH', None)
    command = [python, '-c', RECORD_AND_SAVE, package, str(path)]
    return json.loads(subprocess.check_output(command, env=environment))


def bare_load(path: Path) -> dict[str, np.ndarray]:
    with np.load(path) as arrays:
        return dict(arrays)


def load_ratios(path: Path) -> list[float]:
    """Return our load's CPU time over NumPy's, having checked that they agree."""
    expected = bare_load(path)
    for name, values in StateLog.load(path).to_arrays().items():
        np.testing.assert_array_equal(values, expected[name])

    def ratio() -> float:
        ours = min(cpu_seconds(lambda: StateLog.load(path).to_arrays()) for _ in range(5))
        return ours / min(cpu_seconds(lambda: bare_load(path)) for _ in range(5))

    return [ratio() for _ in range(RUNS)]


def peaks(source: Path, target: Path) -> tuple[float, float]:
    """Return the peak memory, over the data's size, of recording and saving, and of loading."""
    arrays = StateLog.load(source).to_arrays()
    size = sum(values.nbytes for values in arrays.values())
    tracemalloc.start()
    log = StateLog()
    for time, q, dq, tau in zip(*arrays.values(), strict=True):
        log.record(time, q=q, dq=dq, tau=tau)
    log.save(target)
    saving = tracemalloc.get_traced_memory()[1]
    del log
    tracemalloc.reset_peak()
    StateLog.load(target)
    loading = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return saving / size, loading / size


class Noise(Frames):
    """100 scalar channels at 100 Hz, cut from the rows of one table as a reader's are."""

    def __init__(self, seconds: int) -> None:
        self.length = seconds * 100
        self.meta = {}
        self.shapes = {f'channel{index}': () for index in range(100)}
        self._table = np.random.default_rng(0).normal(size=(4000, 100))

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        for first in range(0, self.length, len(self._table)):
            numbers = np.arange(first, first + len(self._table))
            yield FrameBlock(numbers, numbers / 100, dict(zip(names, self._table.T, strict=True)))


def write_and_read(seconds: int, path: Path) -> tuple[float, float]:
    """Return the CPU seconds of writing a recording, and of reading all of it."""
    recording = Recording(Noise(seconds))
    rows = []
    path.unlink(missing_ok=True)
    writing = cpu_seconds(lambda: write_sklog(recording, path))
    with read_sklog(path) as found:
        blocks = found.grid.blocks(found.channel_names)
        reading = cpu_seconds(lambda: rows.extend(len(block.times) for block in blocks))
    assert sum(rows) == len(recording)
    return writing, reading


def measure() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as name:
        ours, theirs, scratch = (Path(name, f'{stem}.npz') for stem in ('ours', 'theirs', 'other'))
        own = [record_and_save(sys.executable, 'skelarm_recording', ours) for _ in range(RUNS)]
        if python := os.environ.get('SKELARM_PYTHON'):
            peer = [record_and_save(python, 'skelarm', theirs) for _ in range(RUNS)]
            save, record = (
                [p[step] / o[step] for p, o in zip(peer, own, strict=True)]
                for step in ('save', 'record')
            )
            size = f'the file is {ours.stat().st_size / theirs.stat().st_size:.2f}x the size'
            yield Result(WORK, 'save, times faster than skelarm', save, at_least=5, note=size)
            yield Result(WORK, 'record, times faster than skelarm', record)
            figure = "load and to_arrays of skelarm's file, over numpy.load"
            yield Result(WORK, figure, load_ratios(theirs), at_most=1.2)
        else:
            note = 'skelarm is not installed: set SKELARM_PYTHON'
            yield Result(WORK, 'save, times faster than skelarm', at_least=5, note=note)
        yield Result(WORK, 'load and to_arrays, over numpy.load', load_ratios(ours), at_most=1.2)
        saving, loading = peaks(ours, scratch)
        yield Result(WORK, 'peak memory of record and save, over the data', [saving], at_most=2)
        note = 'to_arrays returns a copy, which adds 1'
        yield Result(WORK, 'peak memory of load, over the data', [loading], at_most=2, note=note)

        work = 'State log, one hour of 100 channels at 100 Hz'
        hour, tenth = (
            np.array([write_and_read(seconds, scratch) for _ in range(RUNS)])
            for seconds in (3600, 360)
        )
        yield Result(work, 'CPU seconds to write', hour[:, 0].tolist())
        for index, step in enumerate(('write', 'read')):
            ratios = (hour / tenth)[:, index].tolist()
            yield Result(work, f'time to {step}, over that of a tenth', ratios, at_most=15)
