"""How soon the viewer shows long runs and in how much memory, and how far its pictures trail.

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
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import RUNS, Result, cpu_seconds
from benchmarks.robot_bags import write_robot_bag
from benchmarks.traffic import topics_of, traffic
from skelarm_recording import open_recording
from skelarm_recording.convert.files import ConversionJob, convert
from skelarm_recording.convert.options import ReadOptions
from skelarm_recording.convert.transcoding import CodecOptions
from skelarm_recording.formats.sklog import write_sklog
from skelarm_recording.plots import PlayRecorder
from skelarm_recording.recording.frames import ArrayFrames
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import Recording
from skelarm_recording.viewer.scene import unavailable
from skelarm_recording.writing.importing import import_messages
from skelarm_recording.writing.rewriting import save_archive
from skelarm_recording.writing.settings import RecorderSettings

sys.path.append(str(Path(__file__).parents[1] / 'test'))
from support.browser import Page, chromium, why_no_browser

RATE = 100
FRAMES = 360_000
JOINTS = 30
WORK = 'Viewing an hour of 100 channels at 100 Hz'
BAG_GB = float(os.environ.get('BENCH_BAG_GB', '2'))
ROBOT_BYTES_PER_S = 3.68e6
PLAYED_S = 5
MEMORY_RUNS_S = 120, 1200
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
        yield from measure_pictures(Page(driver), Path(folder))
        yield from measure_memory(Page(driver), Path(folder))
        for name, write in (('hour.sklog.npz', write_sklog), ('hour.lac', save_archive)):
            path = Path(folder) / name
            write(_hour(), path)
            yield from _viewing(Page(driver), path)
            path.unlink()


def _robot_bag(page: Any, folder: Path) -> Iterator[Result]:
    bag = write_robot_bag(folder / 'robot', BAG_GB * 1e9 / ROBOT_BYTES_PER_S, clouds=True)
    size = sum(file.stat().st_size for file in bag.iterdir())

    def visit() -> tuple[float, float, float]:
        with _opened(page, bag) as visit:
            page.findings()
            return visit.first_s, visit.whole_s, time.perf_counter() - visit.began

    first, whole, found = np.transpose([visit() for _ in range(RUNS + 1)][1:]).tolist()
    shutil.rmtree(bag)
    work = f'Viewing a Robot bag of {size / 1e9:.2g} GB'
    yield Result(work, 'seconds from the command to the first plot', first, at_most=2)
    yield Result(work, 'seconds until the first plots are whole', whole)
    yield Result(work, 'seconds until the findings are listed', found)


def measure_pictures(page: Any, folder: Path) -> Iterator[Result]:
    """Yield how far the pictures trail the cursor."""
    yield _trail(page, folder, 'cameras', 'png', 'Playing two 640x480 cameras at 30 Hz')
    yield _trail(page, folder, 'big', 'png', 'Playing Big')
    yield _trail(page, folder, 'big', 'h264', 'Playing Big, with H.264 cameras')


def _trail(page: Any, folder: Path, workload: str, image_format: str, work: str) -> Result:
    path = folder / f'{workload}.lac'
    messages = traffic(workload, PLAYED_S + 0.5)
    topics = topics_of(workload).values()
    import_messages({'lac': path}, topics, messages, RecorderSettings(all=True))
    if image_format != 'png':
        plain = path
        path = folder / f'{workload}_{image_format}.lac'
        options = ReadOptions(codecs=CodecOptions(image_format))
        convert(ConversionJob(plain, path, 'lac', options))
        plain.unlink()

    def trail() -> float:
        with _opened(page, path, '#scene=closed'):
            page.findings()
            page.wait(lambda: [text[:1] for text in page.texts('.taken')] == ['0', '0'])
            return float(np.percentile(page.driver.execute_async_script(_PLAY, PLAYED_S), 95))

    trails = [trail() for _ in range(RUNS)]
    path.unlink()
    return Result(
        work,
        'seconds that the pictures trail the cursor, 95th percentile',
        trails,
        at_most=0.1,
        note="with a picture's own age of up to 0.033 s, and the scene closed",
    )


def measure_memory(page: Any, folder: Path) -> Iterator[Result]:
    """Yield the server's memory for a long run over that for a short one, less cached files."""

    def memory_mb(bag: Path, scene: str) -> float:
        with _opened(page, bag, f'#scene={scene}') as visit:
            page.findings()
            page.click('#scrub')
            page.wait(lambda: scene == 'closed' or page.texts('#scene [data-state=current]'))
            status = Path(f'/proc/{visit.server_pid}/status').read_text()
        return int(re.findall(r'RssAnon:\s+(\d+)', status)[0]) * 1024 / 1e6

    bags = [write_robot_bag(folder / f'robot_{seconds}', seconds) for seconds in MEMORY_RUNS_S]
    for scene in ['closed'] if unavailable() else ['closed', 'open']:
        short, long = (memory_mb(bag, scene) for bag in bags)
        yield Result(
            f'Viewing Robot without clouds, with the scene {scene}',
            "the server's own memory for 20 minutes over that for 2",
            [long / short],
            at_most=1.25,
            note=f'{short:.0f} MB and {long:.0f} MB',
        )
    for bag in bags:
        shutil.rmtree(bag)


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


class _Visit(NamedTuple):
    """When the command began, and the seconds until the first plots show and are whole."""

    began: float
    first_s: float
    whole_s: float
    server_pid: int


@contextlib.contextmanager
def _opened(page: Any, path: Path, view: str = '') -> Iterator[_Visit]:
    """Start a viewer, and open its page with `view` after the address."""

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
            page.open(re.findall(r'http\S+', server.stdout.readline())[0] + view, drawn=False)
            page.wait(share_read)
            first = time.perf_counter() - began
            page.wait(lambda: share_read() == 1)
            yield _Visit(began, first, time.perf_counter() - began, server.pid)
        finally:
            page.driver.get('about:blank')
            server.terminate()


def _visit(page: Any, path: Path) -> tuple[float, float, float]:
    with _opened(page, path) as visit:
        steps = []
        while (view := page.view())[1] - view[0] > 0.2:
            steps.append(_seconds(lambda: page.drag(0.45, 0.55)))
        samples = (view[1] - view[0]) * RATE
        if not samples <= view[2] <= samples + 3:
            raise RuntimeError(f'{view[2]} points are drawn for {samples} samples')
    return visit.first_s, visit.whole_s, max(steps)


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
