"""What a view of the 3D scene costs the server, and how its memory goes with a run's length."""

from __future__ import annotations

import tempfile
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import RUNS, Result, cpu_seconds
from benchmarks.robot_bags import write_robot_bag
from benchmarks.traffic import topics_of, traffic
from skelarm_recording import open_recording
from skelarm_recording.viewer.scene import RecordedScene
from skelarm_recording.viewer.scene.placing import Choice, Placer
from skelarm_recording.writing.importing import import_messages
from skelarm_recording.writing.settings import RecorderSettings

PLAYED_S = 3
VIEWS_PER_S = 20
WORK = 'Playing Big in the scene'


def measure() -> Iterator[Result]:
    """Yield the figures."""
    for part in PARTS:
        yield from part()


def playing() -> Iterator[Result]:
    """Play Big, whose cloud has 64,000 points at 10 Hz."""
    topics = {name: topic for name, topic in topics_of('big').items() if not topic.is_image}
    messages = (sent for sent in traffic('big', PLAYED_S + 0.5) if sent[0] in topics)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / 'big.lac'
        import_messages({'lac': path}, topics.values(), messages, RecorderSettings(all=True))
        costs = [_cpu_per_view(path) for _ in range(RUNS)]
        yield Result(WORK, "the server's CPU seconds to place a view", costs)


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

        return cpu_seconds(play) / len(times)


def _cloud_frame(path: Path) -> str:
    with open_recording(path) as recording:
        return str(next(recording.log.read(['/points'])).values['header']['frame_id'])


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
