"""A workload given to the recorder's core without DDS, in the drains that a node would take."""

from __future__ import annotations

import contextlib
import itertools
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.traffic import START_NS, WORKLOADS, topics_of, traffic
from skelarm_recording import open_recording
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recorder.control import RecorderControl
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.writing.settings import RecorderSettings

DRAIN_SECONDS = 0.5
_DRAIN_NS = round(DRAIN_SECONDS * NS_PER_S)
#: The end of a run goes in real time, so that closing finds as much left to do as in a live run.
_REAL_TIME_SECONDS = 3
#: A thread that waits for the interpreter's lock looks asleep, so one look would not do.
_IDLE_LOOKS = 3


def drains(workload: str, seconds: float) -> Iterator[Drain]:
    """Yield the messages of each `DRAIN_SECONDS`, with a reading of the clock at their end."""
    topics = topics_of(workload)
    arrivals = itertools.count()
    steps = itertools.groupby(traffic(workload, seconds), lambda sent: sent[1] // _DRAIN_NS)
    for step, messages in steps:
        rows_of = defaultdict(list)
        for topic, time_ns, payload in messages:
            rows_of[topic].append((payload, time_ns, next(arrivals)))
        batches = []
        for topic, rows in rows_of.items():
            payloads, times_ns, numbers = zip(*rows, strict=True)
            batches.append(Batch.received(topics[topic], list(payloads), times_ns, numbers))
        first_arrival = batches[0].arrival[0]
        yield Drain(batches, _reading(first_arrival, (step + 1) * _DRAIN_NS))


def _reading(arrival: int, now_ns: int) -> np.ndarray:
    return np.array([[arrival], [now_ns]], np.int64)


@contextlib.contextmanager
def recording(**settings: Any) -> Iterator[tuple[RecorderControl, Path]]:
    """Yield a recorder with these settings that has started, and the prefix of its files."""
    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder, 'run')
        chosen = RecorderSettings(output=str(prefix), max_size=0, **settings)
        recorder = RecorderControl(chosen, 'wall', lambda level, text: None)
        recorder.write(Drain(clock=_reading(0, START_NS)))
        yield recorder, prefix


def close(recorder: RecorderControl) -> None:
    """Save the recording, as a node does when it is shut down."""
    recorder.stop()()
    recorder.close('the benchmark ended')


def feed_in_real_time(recorder: RecorderControl, given: Iterable[Drain]) -> None:
    """Write a drain every `DRAIN_SECONDS`."""
    due = time.monotonic()
    for drain in given:
        time.sleep(max(due - time.monotonic(), 0))
        recorder.write(drain)
        due += DRAIN_SECONDS


def feed_quickly(recorder: RecorderControl, workload: str, seconds: float) -> None:
    """Write drains as fast as the recorder gets through them, and the last ones in real time."""
    given = drains(workload, seconds)
    quick_count = round(max(seconds - _REAL_TIME_SECONDS, 0) / DRAIN_SECONDS)
    for drain in itertools.islice(given, quick_count):
        recorder.write(drain)
        _wait_until_idle()
    feed_in_real_time(recorder, list(given))


def _wait_until_idle() -> None:
    """Wait until no other thread runs or waits for the disk. `write` itself never blocks."""
    idle_looks = 0
    while idle_looks < _IDLE_LOOKS:
        time.sleep(0.001)
        if _other_thread_is_busy():
            idle_looks = 0
            time.sleep(0.01)  # Each look takes the interpreter's lock from the recorder.
        else:
            idle_looks += 1


def _other_thread_is_busy() -> bool:
    for task in Path('/proc/self/task').iterdir():
        if int(task.name) == threading.get_native_id():
            continue
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
            state = (task / 'stat').read_text().rpartition(')')[2].split()[0]
            if state in ('R', 'D'):
                return True
    return False


def share_stored(path: Path, workload: str, seconds: float) -> float:
    """Return the share of the messages that a file's health report counts as stored."""
    with open_recording(path) as run:
        stored = sum(report['stored'] for report in run.metadata.health['topics'].values())
    return stored / sum(np.ceil(sender.rate * seconds) for sender in WORKLOADS[workload])
