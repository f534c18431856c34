"""Closing after an hour of Robot and of Joints.

The hour is fed to the recorder's core as fast as it goes, in the chunks and commits of a live run.
"""

from __future__ import annotations

import itertools
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import RUNS, Result
from benchmarks.traffic import START_NS, topics_of, traffic
from skelarm_recording import open_recording
from skelarm_recording.formats.naming import DEFAULT_FORMATS
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recorder.control import Recorder
from skelarm_recording.recorder.message_queue import SAMPLE_INTERVAL
from skelarm_recording.sampling.chunk import Chunk, one_reading
from skelarm_recording.writing.settings import RecorderSettings

SECONDS = float(os.environ.get('BENCH_CLOSING_SECONDS', '3600'))


def _feed(recorder: Recorder, workload: str) -> None:
    queue, topics, arrival = recorder.queue, topics_of(workload), 0
    assert queue
    step_ns = round(SAMPLE_INTERVAL * NS_PER_S)
    for step, group in itertools.groupby(traffic(workload, SECONDS), lambda m: m[1] // step_ns):
        messages = list(group)
        chunk = Chunk.of_messages(topics, messages, arrival)
        chunk.clock, arrival = one_reading((step + 1) * step_ns), arrival + len(messages)
        queue.sample_at = 0
        recorder.write(chunk)
        queue.wait()
    queue.episode.part.writer.queue.drain()  # In a live run the disk keeps up.


def _close(workload: str, rate: int, formats: tuple[str, ...]) -> tuple[float, float]:
    """Return the seconds to close, and to copy and sync as many bytes as closing wrote."""
    with tempfile.TemporaryDirectory() as folder:
        settings = RecorderSettings(output=f'{folder}/run', rate=rate, formats=formats, max_size=0)
        recorder = Recorder(settings, 'simulated', lambda level, text: None)
        recorder.write(Chunk(clock=one_reading(START_NS)))
        _feed(recorder, workload)
        unfinished = Path(folder, 'run.unfinished')
        in_place = {
            f'run.{ending}': (unfinished / name).stat().st_size
            for ending, name in (('lac', 'archive'), ('mcap', 'bag'))
            if ending in formats
        }
        start = time.perf_counter()
        recorder.stop()()
        closing = time.perf_counter() - start
        for path in (path for path in recorder.files if not path.endswith('.mcap')):
            with open_recording(path) as run:
                assert len(run) == SECONDS * rate + 1
        start = time.perf_counter()
        with open(f'{folder}/copy', 'wb') as copy:
            for path in recorder.files:
                with open(path, 'rb') as source:
                    source.seek(in_place.get(Path(path).name, 0))
                    shutil.copyfileobj(source, copy, 1 << 20)
            os.fsync(copy.fileno())
        return closing, time.perf_counter() - start


def measure() -> Iterator[Result]:
    """Yield the times to close."""
    for work, most, case in (
        ('Robot', 5, ('robot', 50, DEFAULT_FORMATS)),
        ('Robot, mcap alone', 5, ('robot', 50, ('mcap',))),
        ('Joints, 100 Hz', 3, ('joints', 100, DEFAULT_FORMATS)),
    ):
        runs, work = [_close(*case) for _ in range(RUNS)], f'Closing an hour of {work}'
        yield Result(work, 'seconds', [closing for closing, _ in runs], most)
        yield Result(work, 'time / copying as many bytes', [a / b for a, b in runs])
