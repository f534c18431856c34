"""How soon the viewer shows long runs, how far its pictures trail, and what a live step costs.

``BENCH_BAG_GB`` sets the size of the Robot bag.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import RUNS, Result, cpu_seconds
from benchmarks.robot_bags import write_robot_bag
from benchmarks.traffic import topics_of, traffic
from skelarm_recording import open_recording
from skelarm_recording.formats.sklog import write_sklog
from skelarm_recording.model.frames import ArrayFrames
from skelarm_recording.model.metadata import Metadata
from skelarm_recording.model.recording import Recording
from skelarm_recording.plots import PlayRecorder
from skelarm_recording.writing.importing import import_messages
from skelarm_recording.writing.rewriting import save_archive
from skelarm_recording.writing.settings import RecorderSettings

sys.path.append(str(Path(__file__).parents[1] / 'test'))
from support.browser import Page, chromium, why_no_browser

RATE, FRAMES, JOINTS = 100, 360_000, 30
WORK = 'Viewing an hour of 100 channels at 100 Hz'
BAG_GB = float(os.environ.get('BENCH_BAG_GB', '2'))
ROBOT_BYTES_PER_S = 3.68e6
PLAYED_S = 5
#: Plays the run, and gives how much older than the cursor the older picture is at each paint.
_PLAY = """
const [seconds, done] = arguments;
const [figures, ages] = [[...document.querySelectorAll('figure')], []];
document.getElementById('play').click();
(function look() {
  const cursor = Number(document.getElementById('scrub').value);
  ages.push(cursor - Math.min(...figures.map((figure) => Number(figure.dataset.taken))));
  if (cursor < seconds) requestAnimationFrame(look);
  else done(ages);
})();
"""


def measure() -> Iterator[Result]:
    """Yield the figures."""
    yield _live_step()
    if reason := why_no_browser():
        yield Result(WORK, 'seconds to the first plot', note=reason)
        return
    with tempfile.TemporaryDirectory() as folder, chromium() as driver:
        yield from _robot_bag(Page(driver), Path(folder))
        yield _cameras(Page(driver), Path(folder))
        for name, write in (('hour.sklog.npz', write_sklog), ('hour.lac', save_archive)):
            path = Path(folder) / name
            write(_hour(), path)
            yield from _viewing(Page(driver), path)
            path.unlink()


def _robot_bag(page: Any, folder: Path) -> Iterator[Result]:
    bag = write_robot_bag(folder / 'robot', BAG_GB * 1e9 / ROBOT_BYTES_PER_S, clouds=True)
    size = sum(file.stat().st_size for file in bag.iterdir())

    def visit() -> tuple[float, float, float]:
        with _opened(page, bag) as (began, first, whole):
            page.findings()
            return first, whole, time.perf_counter() - began

    first, whole, found = np.transpose([visit() for _ in range(RUNS + 1)][1:]).tolist()
    shutil.rmtree(bag)
    work = f'Viewing a Robot bag of {size / 1e9:.2g} GB'
    yield Result(work, 'seconds from the command to the first plot', first, at_most=2)
    yield Result(work, 'seconds until the first plots are whole', whole)
    yield Result(work, 'seconds until the findings are listed', found)


def _cameras(page: Any, folder: Path) -> Result:
    path, topics = folder / 'cameras.lac', topics_of('cameras').values()
    messages = traffic('cameras', PLAYED_S + 0.5)
    import_messages({'lac': path}, topics, messages, RecorderSettings(all=True))

    def trail() -> float:
        with _opened(page, path):
            page.findings()
            page.wait(lambda: [text[:1] for text in page.texts('.taken')] == ['0', '0'])
            return float(np.percentile(page.driver.execute_async_script(_PLAY, PLAYED_S), 95))

    return Result(
        'Playing two 640x480 cameras at 30 Hz',
        'seconds that the pictures trail the cursor, 95th percentile',
        [trail() for _ in range(RUNS)],
        at_most=0.1,
        note="with a picture's own age of up to 0.033 s",
    )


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


@contextlib.contextmanager
def _opened(page: Any, path: Path) -> Iterator[tuple[float, float, float]]:
    """Give when the command began, and the seconds until the first plots show and are whole."""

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
            yield began, first, time.perf_counter() - began
        finally:
            page.driver.get('about:blank')
            server.terminate()


def _visit(page: Any, path: Path) -> tuple[float, float, float]:
    with _opened(page, path) as (_, first, whole):
        steps = []
        while (view := page.view())[1] - view[0] > 0.2:
            steps.append(_seconds(lambda: page.drag(0.45, 0.55)))
        samples = (view[1] - view[0]) * RATE
        if not samples <= view[2] <= samples + 3:
            raise RuntimeError(f'{view[2]} points are drawn for {samples} samples')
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
