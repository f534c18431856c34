"""The recorder node against the counter, on the Joints, Cameras and Large workloads."""

from __future__ import annotations

import importlib.util
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import RUNS, Result
from benchmarks.processes import Child, child
from benchmarks.workloads import JOINT_TOPIC, WORKLOADS, images_of, joint_values
from skelarm_recording import open_recording
from skelarm_recording.recorder.recovery import recover
from skelarm_recording.testing.domain import private_domain

SECONDS = float(os.environ.get('BENCH_SECONDS', '10'))
#: After the last message, the recorder is still charged for this long, while it writes.
_TAIL_SECONDS = 0.8
_RECORD = ('-m', 'skelarm_recording', 'record')
_WITHOUT_ISAL = (
    '-c',
    'import sys; sys.modules["isal"] = None; '
    'from skelarm_recording.cli.main import main; sys.exit(main())',
    'record',
)


class Run(NamedTuple):
    """A subscriber's share of one core, its peak memory, and what was sent to it."""

    cpu: float
    mib: float
    sent: dict[str, int]
    output: str


class Recorded(NamedTuple):
    """A run of the recorder, the share of messages in its archive, and that archive's size."""

    run: Run
    kept: float
    size: float


def _subscribe(name: str, words: Sequence[object], seconds: float, *publishing: str) -> Run:
    publish = ('-m', 'benchmarks.workloads', 'publish', name, seconds, *publishing)
    with (
        private_domain() as domain,
        child(domain.env, *publish) as publisher,
        child(domain.env, *words) as subscriber,
    ):
        publisher.wait_for('started')
        before = subscriber.cpu
        time.sleep(seconds)
        sent = json.loads(publisher.wait_for('{'))
        time.sleep(_TAIL_SECONDS)
        cpu, mib = (subscriber.cpu - before) / seconds, subscriber.peak_mib
        _stop(subscriber)
        return Run(cpu, mib, sent, subscriber.output)


def _stop(subscriber: Child) -> None:
    if subscriber.stop():
        raise RuntimeError(f'the subscriber failed:\n{subscriber.output}')


def _count(name: str, *publishing: str) -> Run:
    return _subscribe(name, ('-m', 'benchmarks.workloads', 'count', name), SECONDS, *publishing)


def _record(
    name: str,
    *flags: object,
    command: Sequence[str] = _RECORD,
    seconds: float = SECONDS,
    publishing: Sequence[str] = (),
) -> Recorded:
    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder, 'run')
        run = _subscribe(name, (*command, '-o', prefix, *flags), seconds, *publishing)
        return Recorded(run, *_verify(name, prefix, run.sent, exact='jpg' not in flags))


def _verify(name: str, prefix: Path, sent: dict[str, int], exact: bool) -> tuple[float, float]:
    """Check every value and pixel. Return the share kept, and the size over the images' own."""
    workload, kept, raw_bytes = WORKLOADS[name], [], 0
    archive = prefix.with_suffix('.lac')
    with open_recording(archive) as run, open_recording(f'{prefix}.sklog.npz') as state_log:
        if workload.joint_rate:
            rows = np.stack([state_log.channel(channel) for channel in ('q', 'dq', 'tau')], 1)
            rows = rows[~np.isnan(rows[:, 0, 0])]
            assert all((row == joint_values(int(row[0, 0]))).all() for row in rows)
            indices = [int(m.values['position'][0]) for m in run.messages(JOINT_TOPIC)]
            assert set(indices) == set(rows[:, 0, 0].astype(int).tolist())
            heard = run.metadata.health['topics'][JOINT_TOPIC]['received']
            kept.append((heard if run.metadata.rate else len(set(indices))) / sent[JOINT_TOPIC])
        for topic in workload.cameras:
            camera, originals = run.cameras.get(topic, ()), images_of(workload)
            for pixels in camera:
                corners = (np.abs(pixels[:64].astype(int) - o[:64]).mean() for o in originals)
                error = np.abs(pixels.astype(np.int16) - originals[np.argmin(list(corners))])
                assert error.max() == 0 if exact else error.mean() < 4
                raw_bytes += pixels.nbytes
            kept.append(len(camera) / sent[topic])
    return min(kept), archive.stat().st_size / (raw_bytes or 1)


def _cpu(work: str, counters: list[Run], runs: list[Recorded], target: float) -> Result:
    ratios = [r.run.cpu / counter.cpu for r, counter in zip(runs, counters, strict=True)]
    ours, theirs = np.median([r.run.cpu for r in runs]), np.median([c.cpu for c in counters])
    return Result(
        work, 'CPU / counter', ratios, target, note=f'{ours:.1%} and {theirs:.1%} of a core'
    )


def _against_counter(
    name: str, cases: dict[str, tuple[tuple[object, ...], float, float]]
) -> Iterator[Result]:
    commands = {'': _RECORD, ', no isal': _WITHOUT_ISAL}
    if not importlib.util.find_spec('isal'):
        commands = {', no isal': _RECORD}
    counters: list[Run] = []
    runs: dict[tuple[str, str], list[Recorded]] = {(c, k): [] for c in cases for k in commands}
    for _ in range(RUNS):
        counters.append(_count(name))
        for (case, kind), done in runs.items():
            done.append(_record(name, *cases[case][0], command=commands[kind]))
    for (case, kind), done in runs.items():
        _, most_cpu, most_size = cases[case]
        yield _cpu(case + kind, counters, done, most_cpu)
        yield Result(case + kind, 'share of messages', [r.kept for r in done], at_least=1)
        if most_size:
            yield Result(case + kind, 'size / raw', [r.size for r in done], most_size)


def joints() -> Iterator[Result]:
    """Thirty joints at 1 kHz."""
    cases = {
        'Joints, 100 Hz': (('--rate', 100), 0.2, 0),
        'Joints, rate 0': (('--rate', 0), 0.6, 0),
    }
    yield from _against_counter('joints', cases)  # type: ignore[arg-type]


def cameras() -> Iterator[Result]:
    """Joints at 500 Hz and two 640x480 cameras."""
    cases = {
        'Cameras, PNG': (('--rate', 100), 1.5, 0.65),
        'Cameras, JPEG': (('--rate', 100, '--image-format', 'jpg'), 1.0, 0.15),
    }
    yield from _against_counter('cameras', cases)  # type: ignore[arg-type]


def large() -> Iterator[Result]:
    """One best-effort 1280x720 camera, whose publisher has our DDS profile or the default one."""
    for work, publishing in (('our', ()), ('default', ('default-dds',))):
        kept = [_record('large', publishing=publishing).kept for _ in range(RUNS)]
        counter = _count('large', *publishing)
        counted = sum(json.loads(counter.output.splitlines()[-1]).values())
        note = f'the counter got {counted} of {sum(counter.sent.values())}'
        work = f'Large, publisher on {work} DDS settings'
        yield Result(work, 'share of images', kept, at_least=0.99, note=note)


def memory() -> Iterator[Result]:
    """Peak resident memory, on a run and on one ten times as long."""
    short, long = (
        [_record('joints', '--rate', 100, seconds=seconds).run.mib for _ in range(RUNS)]
        for seconds in (SECONDS / 2, 5 * SECONDS)
    )
    yield Result('Recorder memory, Joints', 'peak MiB', long, 150)
    ratios = [after / before for before, after in zip(short, long, strict=True)]
    yield Result('Recorder memory, Joints', 'ten times as long / short', ratios, 1.1)


def kill() -> Iterator[Result]:
    """The seconds of joints that SIGKILL costs."""
    lost = []
    for run in range(RUNS):
        publish = ('-m', 'benchmarks.workloads', 'publish', 'joints', 60)
        with (
            tempfile.TemporaryDirectory() as folder,
            private_domain() as domain,
            child(domain.env, *publish) as publisher,
            child(domain.env, *_RECORD, '-o', f'{folder}/run', '--rate', 100) as recorder,
        ):
            publisher.wait_for('started')
            time.sleep(3 + 0.09 * run)  # Each falls at another moment between two commits.
            killed_ns = time.time_ns()
            recorder.process.kill()
            recorder.process.wait()
            with open_recording(recover(Path(folder, 'run.unfinished'))[-1]) as recording:
                lost.append((killed_ns - max(m.time_ns for m in recording.messages())) / 1e9)
    yield Result('SIGKILL during Joints', 'seconds lost', lost, 1)


def rosbag2() -> Iterator[Result]:
    """The peer on the Joints workload, with its default options."""
    work, ros2 = 'rosbag2, Joints', shutil.which('ros2')
    if not ros2 or not importlib.util.find_spec('rosbag2_py'):
        yield Result(work, 'CPU / counter', note='rosbag2 is not installed')
        return
    ratios = []
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as folder:
            words = (ros2, 'bag', 'record', '-o', f'{folder}/bag', JOINT_TOPIC)
            ratios.append(_subscribe('joints', words, SECONDS).cpu / _count('joints').cpu)
    yield Result(work, 'CPU / counter', ratios)


def measure() -> Iterator[Result]:
    """Yield the recorder's figures. BENCH_ONLY picks among them."""
    if not importlib.util.find_spec('rclpy'):
        yield Result('Recorder', 'all', note='rclpy is not installed')
        return
    for work in (joints, cameras, large, memory, kill, rosbag2):
        if work.__name__ in os.environ.get('BENCH_ONLY', work.__name__):
            yield from work()
