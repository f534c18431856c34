"""How far the 3D scene trails the cursor on Big, and how its memory goes with a run's length."""

from __future__ import annotations

import sys
import tempfile
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import RUNS, Result, cpu_seconds
from benchmarks.robot_bags import write_robot_bag
from benchmarks.traffic import topics_of, traffic
from skelarm_recording import open_recording
from skelarm_recording.viewer.scene import RecordedScene, unavailable
from skelarm_recording.viewer.scene.placing import Choice, Placer
from skelarm_recording.viewer.scene.routes import pack
from skelarm_recording.writing.importing import import_messages
from skelarm_recording.writing.settings import RecorderSettings

sys.path.append(str(Path(__file__).parents[1] / 'test'))
from support.browser import Page, chromium, why_no_browser
from support.scene_page import served

PLAYED_S = 3
VIEWS_PER_S = 20
WORK = 'Playing Big in the scene'
#: Moves the cursor at 1x, and gives how far the drawn time is behind it at each paint.
_PLAY = """
const [seconds, done] = arguments;
const panel = document.querySelector('.scene-panel');
const start = performance.now();
const lags = [];
(function look() {
  const cursor = 0.2 + (performance.now() - start) / 1000;
  lags.push(cursor - Number(panel.dataset.time));
  scene.setTime(cursor);
  if (cursor < seconds) requestAnimationFrame(look);
  else done(lags);
})();
"""


def measure() -> Iterator[Result]:
    """Yield the figures."""
    for part in PARTS:
        yield from part()


def playing() -> Iterator[Result]:
    """Play Big, whose cloud has 64,000 points at 10 Hz, without and with a browser."""
    topics = {name: topic for name, topic in topics_of('big').items() if not topic.is_image}
    messages = (sent for sent in traffic('big', PLAYED_S + 0.5) if sent[0] in topics)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / 'big.lac'
        import_messages({'lac': path}, topics.values(), messages, RecorderSettings(all=True))
        costs = [_cpu_per_view(path) for _ in range(RUNS)]
        yield Result(WORK, "the server's CPU seconds for a view", costs)
        figure = 'seconds that the scene trails the cursor, 95th percentile'
        if reason := why_no_browser() or unavailable():
            yield Result(WORK, figure, note=reason)
            return
        with chromium() as driver:
            lags = [_lag(Page(driver), path) for _ in range(RUNS)]
        yield Result(WORK, figure, lags, at_most=0.1, note='with software WebGL, and no cameras')


def _cpu_per_view(path: Path) -> float:
    with open_recording(path) as recording:
        placer = Placer(RecordedScene(recording))
        fixed = _cloud_frame(path)
        times = np.arange(0.2, PLAYED_S, 1 / VIEWS_PER_S).tolist()

        def play() -> None:
            have: list[str] = []
            for time in times:
                view = placer.view(Choice(time, fixed, have=have))
                have = [each['key'] for each in (*view['robots'], *view['layers'])]
                pack(view)

        return cpu_seconds(play) / len(times)


def _cloud_frame(path: Path) -> str:
    with open_recording(path) as recording:
        return str(next(recording.log.read(['/points'])).values['header']['frame_id'])


def _lag(page: Page, path: Path) -> float:
    with open_recording(path) as recording, served(RecordedScene(recording)) as url:
        page.driver.get(f'{url}?time=0.2&fixed={_cloud_frame(path)}')
        page.wait(lambda: page.texts('.scene-panel[data-time]'))
        lags = page.driver.execute_async_script(_PLAY, PLAYED_S)
        page.driver.get('about:blank')
    return float(np.percentile(lags, 95))


def memory() -> Iterator[Result]:
    """Compare what the scene holds, after views all through a Robot bag, at two lengths."""
    held = []
    with tempfile.TemporaryDirectory() as folder:
        for seconds in (120, 600):
            with open_recording(write_robot_bag(Path(folder) / str(seconds), seconds)) as bag:
                times = np.linspace(0, seconds, 10).tolist()
                # The first scene fills the reader's own index and caches.
                _viewed(RecordedScene(bag), times)
                tracemalloc.start()
                placer = _viewed(RecordedScene(bag), times)
                with_scene = tracemalloc.get_traced_memory()[0]
                del placer
                held.append(with_scene - tracemalloc.get_traced_memory()[0])
                tracemalloc.stop()
    yield Result(
        'The scene of a Robot bag',
        'MB more that it holds for 10 minutes than for 2',
        [(held[1] - held[0]) / 1e6],
        at_most=1,
        note=f'{held[0] / 1e6:.2f} MB for 2 minutes',
    )


def _viewed(scene: RecordedScene, times: list[float]) -> Placer:
    placer = Placer(scene)
    for time in times:
        placer.view(Choice(time))
    return placer


PARTS = (playing, memory)
