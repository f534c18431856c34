"""How soon the viewer shows an hour of 100 channels at 100 Hz, and what a live step costs."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import RUNS, Result, cpu_seconds
from skelarm_recording import open_recording
from skelarm_recording.formats.sklog import write_sklog
from skelarm_recording.model.frames import ArrayFrames
from skelarm_recording.model.metadata import Metadata
from skelarm_recording.model.recording import Recording
from skelarm_recording.plots import PlayRecorder
from skelarm_recording.recorder.rewriting import save_archive

sys.path.append(str(Path(__file__).parents[1] / 'test'))
from support.browser import Page, chromium, why_no_browser

RATE, FRAMES, JOINTS = 100, 360_000, 30
WORK = 'Viewing an hour of 100 channels at 100 Hz'


def measure() -> Iterator[Result]:
    """Yield the figures."""
    yield _live_step()
    if reason := why_no_browser():
        yield Result(WORK, 'seconds to the first plot', note=reason)
        return
    with tempfile.TemporaryDirectory() as folder, chromium() as driver:
        for name, write in (('hour.sklog.npz', write_sklog), ('hour.lac', save_archive)):
            path = Path(folder) / name
            write(_hour(), path)
            yield from _viewing(Page(driver), path)
            path.unlink()


def _viewing(page: Any, path: Path) -> Iterator[Result]:
    _visit(page, path)  # Fills the bytecode cache.
    runs = [(*_visit(page, path), _seconds(lambda: _read(path))) for _ in range(RUNS)]
    first, whole, zoom, reading = np.transpose(runs).tolist()
    work = f'{WORK}, {"".join(path.suffixes)}'
    yield Result(work, 'seconds from the command to the first plot', first, at_most=2)
    yield Result(work, 'seconds until the first plots are whole', whole)
    yield Result(work, 'that, over reading every channel', np.divide(whole, reading).tolist())
    yield Result(work, 'seconds for the slowest zoom step down to single samples', zoom)


def _hour() -> Recording:
    """Position, velocity and effort of 30 joints and ten other channels, all noisy, and ages."""
    random, times = np.random.default_rng(0), np.arange(FRAMES) / RATE

    def waves(count: int) -> np.ndarray:
        slow = np.sin(np.outer(times, random.uniform(0.01, 1, count)))
        return slow + random.normal(0, 0.01, slow.shape)

    channels = {name: waves(JOINTS) for name in ('q', 'dq', 'tau')}
    channels.update({f'sensor.value_{i}': values for i, values in enumerate(waves(10).T)})
    channels['q_age'] = np.repeat(random.uniform(0, 1e-3, (FRAMES, 1)), JOINTS, 1)
    limbs = [f'{side}_{limb}' for side in ('left', 'right') for limb in ('leg', 'arm')]
    meta = {'q': {'columns': [f'{limbs[i % 4]}_{i // 4}' for i in range(JOINTS)]}}
    return Recording(ArrayFrames(times, channels, meta), Metadata(rate=RATE))


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _read(path: Path) -> None:
    with open_recording(path) as run:
        run.grid.read(run.channel_names)


def _visit(page: Any, path: Path) -> tuple[float, float, float]:
    def share_read() -> float:
        return float(page.driver.execute_script('return document.body.dataset.read') or 0)

    page.driver.get('about:blank')
    command = [sys.executable, '-m', 'skelarm_recording', 'view', os.fspath(path), '--port', '0']
    # An installed package has its bytecode, even where this environment forbids writing any.
    cached = {'PYTHONPYCACHEPREFIX': str(path.with_name('cache')), 'PYTHONDONTWRITEBYTECODE': ''}
    began = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env={**os.environ, **cached}
    ) as server:
        try:
            page.open(re.findall(r'http\S+', server.stdout.readline())[0], drawn=False)
            page.wait(share_read)
            first = time.perf_counter() - began
            page.wait(lambda: share_read() == 1)
            whole = time.perf_counter() - began
            steps = []
            while (view := page.view())[1] - view[0] > 0.2:
                steps.append(_seconds(lambda: page.drag(0.45, 0.55)))
            samples = (view[1] - view[0]) * RATE
            if not samples <= view[2] <= samples + 3:
                raise RuntimeError(f'{view[2]} points are drawn for {samples} samples')
        finally:
            server.terminate()
    return first, whole, max(steps)


def _live_step() -> Result:
    """Compare a step of 4,096 environments, of which 32 are kept, with a step of one."""

    def cost(envs: int) -> float:
        recorder = PlayRecorder(
            [f'joint_{i}' for i in range(29)],
            fps=50,
            num_envs=envs,
            actions={'position': 29},
            bodies=[f'body_{i}' for i in range(14)],
            rewards={f'term_{i}': 1.0 for i in range(10)},
        )
        shapes = {
            **dict.fromkeys(('joint_pos', 'joint_target', 'joint_torque', 'actions'), (29,)),
            **dict.fromkeys(('body_pos', 'ref_body_pos'), (14, 3)),
            **{'root_pos': (3,), 'root_quat': (4,), 'rewards': (10,), 'ref_joint_pos': (29,)},
        }
        random = np.random.default_rng(0)
        step = {name: random.random((envs, *shape), np.float32) for name, shape in shapes.items()}
        return cpu_seconds(lambda: [recorder.record(**step) for _ in range(3000)]) / 3000

    pairs = [(cost(4096), cost(1)) for _ in range(RUNS)]
    return Result(
        'PlayRecorder.record, a humanoid',
        'CPU for 4,096 environments over that for one',
        [many / one for many, one in pairs],
        note=f'{1e6 * pairs[0][0]:.0f} µs a step',
    )
