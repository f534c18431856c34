"""Closing after an hour of the Joints workload, sampled at 100 Hz, on a fast simulated clock.

A real ``/clock`` cannot carry 3.6 million messages in reasonable time, so those that the sampler
would choose are given to the recorder's core, with its usual four commits per recorded second.
"""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import RUNS, Result
from benchmarks.workloads import JOINT_NAMES, JOINT_TOPIC, joint_values
from skelarm_recording import open_recording
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import JOINT_STATE
from skelarm_recording.messages.values import make_header
from skelarm_recording.recorder.control import Control
from skelarm_recording.recorder.settings import RecorderSettings
from skelarm_recording.recorder.world import World

FRAMES = 360_000


def _close_an_hour(folder: Path) -> tuple[float, float]:
    """Return the seconds to close, and to copy and sync as many bytes as closing wrote."""
    settings = RecorderSettings(output=str(folder / 'run'), rate=100)
    world = World(settings, None, live=True)
    world.add_topic(standard_topic(JOINT_TOPIC, JOINT_STATE))
    control = Control(settings, world, 'simulated', lambda level, text: None)
    writer = control.feed.session.stretch.part.writer  # type: ignore[union-attr]
    for index in range(FRAMES):
        now_ns = (100 + index) * 10**7
        numbers = dict(zip(('position', 'velocity', 'effort'), joint_values(index), strict=True))
        control.feed.advance(now_ns)
        values = {'header': make_header(now_ns), 'name': JOINT_NAMES, **numbers}
        control.feed.offer(JOINT_TOPIC, now_ns, values)
        if index % 25 == 0:
            control.tick()
            writer.queue.drain()
    in_place = (writer.folder / 'archive').stat().st_size
    start = time.perf_counter()
    control.stop()()
    closing = time.perf_counter() - start
    for name in ('run.lac', 'run.sklog.npz'):
        with open_recording(folder / name) as run:
            assert (run.channel('q')[:, 0] == range(FRAMES)).all()
    start = time.perf_counter()
    with open(folder / 'copy', 'wb') as copy:
        for name, offset in (('run.lac', in_place), ('run.sklog.npz', 0)):
            with open(folder / name, 'rb') as source:
                source.seek(offset)
                shutil.copyfileobj(source, copy, 1 << 20)
        os.fsync(copy.fileno())
    return closing, time.perf_counter() - start


def measure() -> Iterator[Result]:
    """Yield the time to close."""
    runs = []
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as folder:
            runs.append(_close_an_hour(Path(folder)))
    work = 'Closing an hour of Joints'
    yield Result(work, 'seconds', [closing for closing, _ in runs], 3)
    yield Result(work, 'time / copying as many bytes', [closing / copy for closing, copy in runs])
