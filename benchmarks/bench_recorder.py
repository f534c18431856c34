"""The recorder's command on every workload: CPU, size, memory, and the messages that it keeps.

BENCH_ONLY picks among the parts in `measure`, and BENCH_SECONDS is the length of a run.
"""

from __future__ import annotations

import importlib.util
import os
import shutil
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.harness import RUNS, Result
from benchmarks.recorder_runs import (
    COMMAND,
    ROSDEP_COMMAND,
    SECONDS,
    Recorded,
    Run,
    StartError,
    count,
    record,
    seconds_lost_to_kill,
    subscribe,
)
from benchmarks.tf2 import provide_tf2_msgs
from benchmarks.traffic import topics_of

_INSTALLS = {'': COMMAND, ', rosdep only': ROSDEP_COMMAND}


class Case(NamedTuple):
    """A way to record, and its targets: CPU over the counter's, and size over the bytes sent."""

    work: str
    flags: tuple[object, ...]
    max_cpu: float | None = None
    max_size: float | None = None


def _kept(work: str, runs: Sequence[Recorded]) -> Result:
    """Report the worst topic of the worst run, since a median would hide a loss."""
    tallies = (item for recorded in runs for item in recorded.tallies.items())
    topic, worst = min(tallies, key=lambda item: item[1].share)
    note = f'{topic}: {worst.sent} sent, {worst.intact} intact, {worst.repeated} repeated'
    note = note if worst.share < 1 else ''
    return Result(work, 'least share kept', [worst.share], at_least=1, note=note)


def _share_of_core(runs: Sequence[Run]) -> str:
    return f'{statistics.median(run.cpu_seconds for run in runs) / SECONDS:.1%}'


def _against_counter(name: str, *cases: Case) -> Iterator[Result]:
    recordings: dict[tuple[Case, str], list[Recorded]] = {
        (case, install): [] for case in cases for install in _INSTALLS
    }
    counts, refusals = [], {}
    for _ in range(RUNS):  # The cases take turns, because the machine's speed drifts.
        counts.append(count(name))
        for (case, install), done in recordings.items():
            try:
                done.append(record(name, *case.flags, command=_INSTALLS[install]))
            except StartError as error:
                refusals[case, install] = str(error)
    counters, shares = zip(*counts, strict=True)
    for (case, install), done in recordings.items():
        work, runs = case.work + install, [recorded.run for recorded in done]
        if (case, install) in refusals:
            yield Result(work, 'CPU / counter', (), case.max_cpu, note=refusals[case, install])
            continue
        ratios = [a.cpu_seconds / b.cpu_seconds for a, b in zip(runs, counters, strict=True)]
        note = f'{_share_of_core(runs)} and {_share_of_core(counters)} of a core'
        note += f'; the counter got only {min(shares):.1%}' if min(shares) < 1 else ''
        yield Result(work, 'CPU / counter', ratios, case.max_cpu, note=note)
        yield _kept(work, done)
        yield Result(work, 'size / bytes sent', [r.size for r in done], case.max_size)


def robot() -> Iterator[Result]:
    """The mobile manipulator, in the default formats."""
    return _against_counter('robot', Case('Robot', (), 0.22, 0.8))


def mcap() -> Iterator[Result]:
    """The mobile manipulator, as a bag alone."""
    return _against_counter('robot', Case('Robot, mcap alone', ('--formats', 'mcap'), 0.15))


def joints() -> Iterator[Result]:
    """Thirty joints at 1 kHz."""
    return _against_counter(
        'joints',
        Case('Joints, 100 Hz', ('--rate', 100), 0.22),
        Case('Joints, rate 0', ('--rate', 0)),
    )


def cameras() -> Iterator[Result]:
    """Joints at 500 Hz and two 640x480 cameras."""
    return _against_counter(
        'cameras',
        Case('Cameras, lossless', ('--rate', 100), 1.0, 0.65),
        Case('Cameras, JPEG', ('--rate', 100, '--image-format', 'jpg'), 1.0, 0.15),
    )


def large() -> Iterator[Result]:
    """One best-effort 1280x720 camera, whose publisher has our DDS profile or the default one."""
    for settings, default_dds in (('our', False), ('default', True)):
        runs = [record('large', default_dds=default_dds) for _ in range(RUNS)]
        shares = [tally.share for recorded in runs for tally in recorded.tallies.values()]
        note = f'the counter got {count("large", default_dds)[1]:.1%}'
        work = f'Large, publisher on {settings} DDS settings'
        yield Result(work, 'share of images', shares, at_least=0.99, note=note)


def heavy() -> Iterator[Result]:
    """What a Path of 1,000 poses adds to a run of one joint."""
    for install, command in _INSTALLS.items():
        runs, costs_ms = [], []
        for _ in range(RUNS):
            both, alone = record('heavy', command=command), record('one_joint', command=command)
            added = both.run.cpu_seconds - alone.run.cpu_seconds
            costs_ms.append(1000 * added / both.tallies['/plan'].sent)
            runs += [both, alone]
        yield Result(f'Heavy{install}', 'CPU for one Path, ms', costs_ms, 1)
        yield _kept(f'Heavy{install}', runs)


def kill() -> Iterator[Result]:
    """The seconds of joints that SIGKILL costs, alone and beside a heavy topic."""
    for name in ('joints', 'heavy', 'markers'):
        for load, cores in (('', 0), (', every core busy', len(os.sched_getaffinity(0)))):
            # Each kill falls at another moment between two commits.
            lost = [seconds_lost_to_kill(name, SECONDS + 0.09 * n, cores) for n in range(RUNS)]
            yield Result(f'SIGKILL during {name.title()}{load}', 'seconds of joints lost', lost, 1)


def memory() -> Iterator[Result]:
    """Peak resident memory, closing included, on a run and on one ten times as long."""
    short, long = (
        [record('robot', seconds=seconds) for _ in range(RUNS)]
        for seconds in (SECONDS / 2, 5 * SECONDS)
    )
    work = 'Recorder memory, Robot'
    yield Result(work, 'peak MiB', [recorded.run.peak_mib for recorded in long], 150)
    ratios = [b.run.peak_mib / a.run.peak_mib for a, b in zip(short, long, strict=True)]
    yield Result(work, 'ten times as long / short', ratios, 1.1)
    yield _kept(work, short + long)


def rosbag2() -> Iterator[Result]:
    """The peer, with its default options."""
    ros2 = shutil.which('ros2')
    if not ros2 or not importlib.util.find_spec('rosbag2_py'):
        yield Result('rosbag2', 'CPU / counter', note='rosbag2 is not installed')
        return
    for name in ('robot', 'joints'):
        ratios = []
        for _ in range(RUNS):
            with tempfile.TemporaryDirectory() as folder:
                words = (ros2, 'bag', 'record', '-o', f'{folder}/bag', *topics_of(name))
                ratios.append(subscribe(name, words).cpu_seconds / count(name)[0].cpu_seconds)
        yield Result(f'rosbag2, {name.title()}', 'CPU / counter', ratios)


def measure() -> Iterator[Result]:
    """Yield the recorder's figures."""
    if not importlib.util.find_spec('rclpy'):
        yield Result('Recorder', 'all', note='rclpy is not installed')
        return
    provide_tf2_msgs()
    for part in (robot, mcap, joints, cameras, large, heavy, kill, memory, rosbag2):
        if part.__name__ in os.environ.get('BENCH_ONLY', part.__name__):
            yield from part()
