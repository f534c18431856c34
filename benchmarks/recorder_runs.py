"""One run of a subscriber on a workload, over DDS: the recorder's command, the floor or a peer."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import floor
from benchmarks.harness import Result
from benchmarks.processes import Child, child
from benchmarks.tf2 import provide_tf2_msgs
from benchmarks.traffic import JOINT_TOPIC, topics_of, traffic
from benchmarks.verification import Sent, Tally, check_state_log, first_missing, tally
from skelarm_recording import open_recording
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.testing.domain import private_domain

SECONDS = float(os.environ.get('BENCH_SECONDS', '10'))
COMMAND = ('-m', 'skelarm_recording')
_PIP_ONLY = ('isal', 'zstandard', 'mcap', 'rosbags', 'lz4')
#: The command in an install that has only what rosdep gives.
ROSDEP_COMMAND = (
    '-c',
    f'import runpy, sys; sys.modules.update(dict.fromkeys({_PIP_ONLY})); '
    'runpy.run_module("skelarm_recording", run_name="__main__")',
)
#: How long the last messages have to arrive, before the subscriber is interrupted.
DELIVERY_SECONDS = 0.5
_START_TIMEOUT_S = 120

Part = Callable[[], Iterator[Result]]


class StartError(RuntimeError):
    """The subscriber ended before the first message, as it does for a missing extra."""


class Running(NamedTuple):
    """A publisher and a subscriber, and the variables that put a process in their domain."""

    publisher: Child
    subscriber: Child
    sent: Sent
    environment: Mapping[str, str]
    times_path: Path

    def publish_times_ns(self) -> tuple[np.ndarray, np.ndarray]:
        """Wait for the publisher, and return when each message was due and when it went out."""
        self.publisher.wait_for('finished')
        times_ns = np.load(self.times_path)
        return times_ns[:, 0], times_ns[:, 1]


class Run(NamedTuple):
    """What a subscriber used from the first message to its exit, and what it printed."""

    sent: Sent
    cpu_seconds: float
    peak_mib: float
    written_bytes: int
    closing_seconds: float
    #: The most by which the publisher fell behind its schedule.
    publisher_late_seconds: float
    output: str


class Recorded(NamedTuple):
    """A run, and what its file holds."""

    run: Run
    tallies: dict[str, Tally]
    file_bytes: int
    #: The most by which the recorder reports that its files fell behind.
    overload_seconds: float = 0.0
    #: The messages that the recorder reports as dropped by itself, and as lost on the way to it.
    dropped: int = 0
    lost: int = 0

    @property
    def size(self) -> float:
        """The file's size over the bytes sent."""
        return self.file_bytes / sum(len(data) for _, _, data in traffic(*self.run.sent))


def needs_ros(part: Part) -> Part:
    """Have a part of a benchmark say that it is not measured where there is no ROS."""

    @functools.wraps(part)
    def measure() -> Iterator[Result]:
        if importlib.util.find_spec('rclpy'):
            provide_tf2_msgs()
            yield from part()
        else:
            yield Result(part.__name__, 'all', note='rclpy is not installed')

    return measure


@contextlib.contextmanager
def started(
    name: str,
    words: Sequence[object],
    seconds: float,
    shipped_profile: bool = False,
    folder: Path | None = None,
) -> Iterator[Running]:
    """Start a publisher and a subscriber, and enter the block when the first message is due.

    Parameters
    ----------
    name, seconds
        The workload, and how much of it.
    words
        The subscriber's command, after ``python``.
    shipped_profile
        Whether the publisher has our DDS profile. A robot's drivers usually have the stock one.
    folder
        The subscriber's working folder.
    """
    with tempfile.TemporaryDirectory() as scratch, private_domain() as domain:
        times_path = Path(scratch, 'times.npy')
        publish = ['-m', 'benchmarks.workloads', name, seconds, '--times', times_path]
        if shipped_profile:
            publish.append('--shipped-profile')
        with (
            child(domain.env, *publish) as publisher,
            child(domain.env, *words, folder=folder) as subscriber,
        ):
            sent = Sent(name, seconds, _wait_for_start(publisher, subscriber))
            yield Running(publisher, subscriber, sent, domain.env, times_path)


def _wait_for_start(publisher: Child, subscriber: Child) -> int:
    """Wait until the first message is due, and return that time."""
    deadline = time.monotonic() + _START_TIMEOUT_S
    while 'started' not in publisher.output and time.monotonic() < deadline:
        if subscriber.process.poll() is not None:
            raise StartError(subscriber.output.strip().rpartition('\n')[2])
        if publisher.process.poll() is not None:
            break
        time.sleep(0.02)
    start_ns = int(publisher.wait_for('started', timeout=0).split()[1])
    time.sleep(max(start_ns - time.time_ns(), 0) / NS_PER_S)
    return start_ns


def subscribe(
    name: str, words: Sequence[object], seconds: float = SECONDS, shipped_profile: bool = False
) -> Run:
    """Run ``python WORDS`` while a workload is published."""
    with started(name, words, seconds, shipped_profile) as running:
        subscriber = running.subscriber
        cpu_before = subscriber.cpu
        written_before = subscriber.written_bytes
        time.sleep(seconds)
        due_ns, published_ns = running.publish_times_ns()
        time.sleep(DELIVERY_SECONDS)
        usage = subscriber.finish()
        return Run(
            sent=running.sent,
            cpu_seconds=usage.cpu_seconds - cpu_before,
            peak_mib=usage.peak_mib,
            written_bytes=usage.written_bytes - written_before,
            closing_seconds=usage.closing_seconds,
            publisher_late_seconds=(published_ns - due_ns).max() / NS_PER_S,
            output=subscriber.output,
        )


def floor_command(name: str, path: Path) -> tuple[object, ...]:
    """Return the words that run the floor on a workload."""
    return ('-m', 'benchmarks.floor', name, path)


def record_floor(name: str, shipped_profile: bool = False) -> Recorded:
    """Run the floor on a workload, and compare its file with what was sent."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f'run{floor.SUFFIX}')
        run = subscribe(name, floor_command(name, path), shipped_profile=shipped_profile)
        return Recorded(run, tally(path, run.sent), path.stat().st_size)


def _messages_file(prefix: Path, flags: Sequence[object]) -> Path:
    return prefix.with_suffix('.mcap' if 'mcap' in flags else '.lac')


def _is_lossy(flags: Sequence[object]) -> bool:
    return '--image-format' in flags


def record(
    name: str,
    *flags: object,
    command: Sequence[str] = COMMAND,
    seconds: float = SECONDS,
    shipped_profile: bool = False,
) -> Recorded:
    """Record a workload, and compare the files with what was sent."""
    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder, 'run')
        words = (*command, 'record', '--all', '-o', prefix, *flags)
        run = subscribe(name, words, seconds, shipped_profile)
        path = _messages_file(prefix, flags)
        if '--formats' not in flags and JOINT_TOPIC in topics_of(name):
            check_state_log(prefix.with_suffix('.sklog.npz'), run.sent)
        with open_recording(path) as recording:
            health = recording.metadata.health
        return Recorded(
            run=run,
            tallies=tally(path, run.sent, _is_lossy(flags)),
            file_bytes=path.stat().st_size,
            overload_seconds=health.get('overload') or 0.0,
            dropped=sum(report.get('dropped') or 0 for report in health['topics'].values()),
            lost=sum(report.get('lost') or 0 for report in health['topics'].values()),
        )


@contextlib.contextmanager
def _busy(cores: int) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in range(cores):
            stack.callback(stack.enter_context(child({}, '-c', 'while True: pass')).process.kill)
        yield


def seconds_lost_to_kill(name: str, seconds: float, busy_cores: int, *flags: object) -> float:
    """Kill the recorder after `seconds`, and recover.

    Returns how long before the kill the first missing message, of any topic, had been published.
    """
    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder, 'run')
        words = (*COMMAND, 'record', '--all', '-o', prefix, *flags)
        with started(name, words, seconds + 1) as running:
            with _busy(busy_cores):
                time.sleep(seconds)
                running.subscriber.process.kill()
                killed_ns = time.time_ns()
            _, published_ns = running.publish_times_ns()
        recover = [sys.executable, *COMMAND, 'recover', prefix]
        subprocess.run(recover, stdout=subprocess.DEVNULL, check=True)
        path = _messages_file(prefix, flags)
        index = first_missing(path, running.sent, _is_lossy(flags)) if path.exists() else 0
    if index is None:
        return 0.0
    return max(killed_ns - published_ns[index], 0) / NS_PER_S
