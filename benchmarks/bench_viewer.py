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
PLAYED_S = 8
MEMORY_RUNS_S = 120, 1200
#: Plays the run. Whenever the cursor moves, it gives its new time beside those that were on
#: screen until then: the scene's, and then each picture's. So a slow page counts as lag.
_PLAY = """
const [seconds, done] = arguments;
const figures = [...document.querySelectorAll('figure')];
const timeOf = (id) => Number(document.getElementById(id).dataset.time ?? 0);
const rows = [];
let shown = null;
document.getElementById('play').click();
(function look() {
  const cursor = timeOf('time');
  if (shown && cursor !== rows.at(-1)?.[0]) rows.push([cursor, ...shown]);
  shown = [timeOf('scene-panel'), ...figures.map((figure) => Number(figure.dataset.taken))];
  if (cursor < seconds) requestAnimationFrame(look);
  else done(rows);
})();
"""


def measure() -> Iterator[Result]:
    """Yield the figures."""
    yield _live_step()
    for part in PARTS:
        yield from part()


def _in_browser(*measures: Callable[[Any, Path], Iterator[Result]]) -> Iterator[Result]:
    """Give each function a page and an empty folder."""
    if reason := why_no_browser():
        yield Result('The viewer', 'figures that need a browser', note=reason)
        return
    with tempfile.TemporaryDirectory() as folder, chromium() as driver:
        for each in measures:
            yield from each(Page(driver), Path(folder))


def opening() -> Iterator[Result]:
    """Yield how soon long runs are plotted."""
    return _in_browser(_robot_bag, _hours)


def playing() -> Iterator[Result]:
    """Yield how far the pictures and the cloud lag behind the cursor at 1x."""
    return _in_browser(_play_workloads)


def memory() -> Iterator[Result]:
    """Yield the server's memory for a long run over that for a short one, less cached files."""
    return _in_browser(_memory_by_length)


def _hours(page: Any, folder: Path) -> Iterator[Result]:
    for name, write in (('hour.sklog.npz', write_sklog), ('hour.lac', save_archive)):
        path = folder / name
        write(_hour(), path)
        yield from _viewing(page, path)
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


def _play_workloads(page: Any, folder: Path) -> Iterator[Result]:
    cameras = _record(folder, 'cameras')
    big = _record(folder, 'big')
    video = folder / 'big_h264.lac'
    convert(ConversionJob(big, video, 'lac', ReadOptions(codecs=CodecOptions('h264'))))
    yield from _lags(page, cameras, 'Playing Cameras', 'closed')
    for scene in ['closed'] if unavailable() else ['closed', 'open']:
        yield from _lags(page, big, f'Playing Big, with the scene {scene}', scene)
        yield from _lags(page, video, f'Playing Big in H.264, with the scene {scene}', scene)


def _record(folder: Path, workload: str) -> Path:
    path = folder / f'{workload}.lac'
    messages = traffic(workload, PLAYED_S + 0.5)
    topics = topics_of(workload).values()
    import_messages({'lac': path}, topics, messages, RecorderSettings(all=True))
    return path


class _Lags(NamedTuple):
    """What one play gave. All but the last are seconds, at the 95th percentile of the paints."""

    pictures: float
    picture_ages: float
    cloud: float
    scene: float
    paints_per_s: float


def _lags(page: Any, path: Path, work: str, scene: str) -> Iterator[Result]:
    plays = [_play(page, path, scene) for _ in range(RUNS)]
    usual = _Lags(*np.median(plays, axis=0))
    yield Result(
        work,
        'seconds that a newer picture has been due, 95th percentile',
        [play.pictures for play in plays],
        at_most=0.1,
        note=f"{usual.picture_ages:.3f} with a picture's own age; "
        f'{usual.paints_per_s:.0f} paints a second',
    )
    if scene == 'open':
        yield Result(
            work,
            'seconds that a newer cloud has been due, 95th percentile',
            [play.cloud for play in plays],
            at_most=0.1,
            note=f'with software WebGL; the rest of the scene is {usual.scene:.3f} s behind',
        )


def _play(page: Any, path: Path, scene: str) -> _Lags:
    with _opened(page, path, f'#t=0.2&scene={scene}'):
        page.settle()
        page.wait(lambda: len(page.texts('figure[data-state=current]')) == 2)
        page.wait(lambda: scene == 'closed' or page.texts('#scene [data-state=current]'))
        names = page.texts('figure .name')
        cursor, scene_times, *taken = np.transpose(
            page.driver.execute_async_script(_PLAY, PLAYED_S)
        )
    with open_recording(path) as run:
        pictures = [
            _overdue(cursor, shown, run.camera(name).times)
            for name, shown in zip(names, taken, strict=True)
        ]
        cloud = np.nan
        if scene == 'open':
            received_ns = np.array([message.receive_ns for message in run.messages('/points')])
            cloud = _overdue(cursor, scene_times, (received_ns - run.start_ns) / 1e9)
    return _Lags(
        pictures=np.percentile(np.max(pictures, axis=0), 95),
        picture_ages=np.percentile(cursor - np.min(taken, axis=0), 95),
        cloud=np.percentile(cloud, 95),
        scene=np.percentile(cursor - scene_times, 95),
        paints_per_s=len(cursor) / np.ptp(cursor),
    )


def _overdue(cursor: np.ndarray, shown: np.ndarray, message_times: np.ndarray) -> np.ndarray:
    """Return for how long, at each cursor time, a later message than that shown has been due."""
    following = np.append(message_times, np.inf)[message_times.searchsorted(shown + 1e-6)]
    return np.maximum(cursor - following, 0)


def _memory_by_length(page: Any, folder: Path) -> Iterator[Result]:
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


PARTS = (opening, playing, memory)
