"""``lac`` against lac-data, and ``testing.reader`` against the Artefacts toolkit.

A peer is used if it can be imported, or if LAC_DATA_PYTHON or ARTEFACTS_PYTHON names a Python
that has it. The larger archive takes 1.5 GB in the temporary folder.
"""

from __future__ import annotations

import importlib.util
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import RUNS, Result
from skelarm_recording import StateLog

OUR_LAC = 'skelarm_recording.lac'
OUR_READER = 'skelarm_recording.testing.reader'
LAC_DATA = 'lac_data'
TOOLKIT = 'artefacts_toolkit_rerun.reader'
VARIABLES = {LAC_DATA: 'LAC_DATA_PYTHON', TOOLKIT: 'ARTEFACTS_PYTHON'}
FRAMES = 30
PERIOD_S = 0.05

Figures = dict[str, float]


def _python_for(module: str) -> str | None:
    is_here = importlib.util.find_spec(module.partition('.')[0])
    return sys.executable if is_here else os.environ.get(VARIABLES[module])


def _run(job: str, module: str, *arguments: object, python: str | None = None) -> Figures:
    python = python or _python_for(module)
    command = [python, '-m', 'benchmarks.interface_work', job, module, *arguments]
    project = Path(__file__).resolve().parents[1]
    return json.loads(subprocess.check_output(list(map(str, command)), cwd=project))


def _absent(work: str, module: str) -> Result:
    name = module.partition('.')[0]
    return Result(work, f'against {name}', note=f'it is not installed: set {VARIABLES[module]}')


def _ratios(above: list[Figures], below: list[Figures], key: str) -> list[float]:
    return [one[key] / other[key] for one, other in zip(above, below, strict=True)]


def _ms(runs: list[Figures], key: str, count: int = 1) -> str:
    return f'{statistics.median(run[key] for run in runs) * 1e3 / count:.3g} ms'


def _recording(folder: Path) -> Iterator[Result]:
    work = '`lac.Recorder.record_all`, 1280x720 grey at 20 Hz'
    ours = []
    theirs = []
    for run in range(RUNS):
        ours.append(_run('record', OUR_LAC, folder / f'ours{run}.lac', FRAMES, PERIOD_S))
        if _python_for(LAC_DATA):
            theirs.append(_run('record', LAC_DATA, folder / f'peer{run}.lac', FRAMES, PERIOD_S))
    if not theirs:
        yield Result(work, 'CPU, ms a frame', [run['cpu'] * 1e3 / FRAMES for run in ours])
        yield _absent(work, LAC_DATA)
        return
    for key, figure, target in (('cpu', 'CPU', 10), ('caller', "time on the caller's thread", 50)):
        note = f'{_ms(ours, key, FRAMES)} against {_ms(theirs, key, FRAMES)} a frame'
        ratios = _ratios(theirs, ours, key)
        yield Result(
            work, f'times less {figure} than lac-data', ratios, at_least=target, note=note
        )
    yield Result(work, "size over lac-data's", _ratios(ours, theirs, 'size'), at_most=1.2)


def _random_image(folder: Path) -> Iterator[Result]:
    work = 'Opening an archive and reading one random image'
    cases = [(OUR_LAC, 300, 30), (OUR_LAC, 3000, 30)]
    cases += [(LAC_DATA, 300, 3)] * bool(_python_for(LAC_DATA))
    results: list[list[Figures]] = [[] for _ in cases]
    for run in range(RUNS):
        for (module, frames, repeats), figures in zip(cases, results, strict=True):
            path = folder / f'{module}{frames}.lac'
            if run == 0:
                _run('record', module, path, frames, 0)
            figures.append(_run('read_one', module, path, frames, repeats))
    small, large, *peer = results
    note = f'{_ms(large, "cpu")} against {_ms(small, "cpu")}'
    yield Result(work, 'at 3,000 images over 300', _ratios(large, small, 'cpu'), 1.5, note=note)
    if not peer:
        yield _absent(work, LAC_DATA)
        return
    note = f'{_ms(small, "cpu")} against {_ms(peer[0], "cpu")}'
    ratios = _ratios(peer[0], small, 'cpu')
    yield Result(work, 'times faster than lac-data at 300', ratios, at_least=3, note=note)


def _resampling(folder: Path) -> Iterator[Result]:
    work = '`reader.to_dataframe(step=0.02)`, 60 s of 30 scalars at 500 Hz'
    log = StateLog(channel_meta={'q': {'columns': [f'j{joint}' for joint in range(30)]}})
    noise = np.random.default_rng(0).normal(0, 1e-3, (30_000, 30))
    for frame, errors in enumerate(noise):
        log.record(frame / 500, q=np.sin(frame / 500 + np.arange(30)) + errors)
    log.save(folder / 'run.sklog.npz')
    ours = [_run('resample', OUR_READER, folder / 'run.sklog.npz') for _ in range(RUNS)]
    if not _python_for(TOOLKIT):
        yield Result(work, 'CPU, ms', [run['cpu'] * 1e3 for run in ours])
        yield _absent(work, TOOLKIT)
        return
    paths = (folder / 'run.rrd', folder / 'run.sklog.npz')
    _run('export', 'rerun', *paths, python=_python_for(TOOLKIT))
    theirs = [_run('resample', TOOLKIT, folder / 'run.rrd') for _ in range(RUNS)]
    assert all(math.isclose(ours[0][key], theirs[0][key]) for key in ('cells', 'sum'))
    note = f'{_ms(ours, "cpu")} against {_ms(theirs, "cpu")}'
    ratios = _ratios(theirs, ours, 'cpu')
    yield Result(work, 'times faster than the Artefacts toolkit', ratios, at_least=5, note=note)


def measure() -> Iterator[Result]:
    """Yield the figures of each interface."""
    for part in (_recording, _random_image, _resampling):
        with tempfile.TemporaryDirectory() as folder:
            yield from part(Path(folder))
