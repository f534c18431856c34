"""The recorder's command on every workload: CPU, size, memory, and the messages that it keeps.

The targets for CPU are in `bench_speed`. Each part can be run alone, as ``recorder.cameras``, and
BENCH_SECONDS is the length of a run.
"""

from __future__ import annotations

import importlib.util
import os
import shutil
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.harness import RUNS, Result
from benchmarks.recorder_results import cpu_over_floor, share_kept
from benchmarks.recorder_runs import (
    COMMAND,
    ROSDEP_COMMAND,
    SECONDS,
    Recorded,
    StartError,
    needs_ros,
    record,
    record_floor,
    seconds_lost_to_kill,
    subscribe,
)
from benchmarks.traffic import topics_of

_INSTALLS = {'': COMMAND, ', rosdep only': ROSDEP_COMMAND}


class Case(NamedTuple):
    """A way to record, and its target for the size over the bytes sent."""

    work: str
    flags: tuple[object, ...]
    max_size: float | None = None


def _against_floor(name: str, *cases: Case, shipped_profile: bool = False) -> Iterator[Result]:
    recordings: dict[tuple[Case, str], list[Recorded]] = {
        (case, install): [] for case in cases for install in _INSTALLS
    }
    floors = []
    refusals = {}
    for _ in range(RUNS):  # The cases take turns, because the machine's speed drifts.
        floors.append(record_floor(name, shipped_profile))
        for (case, install), runs in recordings.items():
            command = _INSTALLS[install]
            try:
                runs.append(
                    record(name, *case.flags, command=command, shipped_profile=shipped_profile)
                )
            except StartError as error:
                refusals[case, install] = str(error)
    for (case, install), runs in recordings.items():
        work = case.work + install
        if (case, install) in refusals:
            yield Result(work, 'CPU / floor', note=refusals[case, install])
            continue
        yield cpu_over_floor(work, runs, floors)
        yield share_kept(work, [recorded.tallies for recorded in runs])
        yield Result(work, 'size / bytes sent', [each.size for each in runs], case.max_size)


@needs_ros
def robot() -> Iterator[Result]:
    """The mobile manipulator, in the default formats and as a bag alone."""
    return _against_floor(
        'robot',
        Case('Robot', (), max_size=0.8),
        Case('Robot, mcap alone', ('--formats', 'mcap')),
    )


@needs_ros
def joints() -> Iterator[Result]:
    """Thirty joints at 1 kHz."""
    return _against_floor(
        'joints',
        Case('Joints, 100 Hz', ('--rate', 100)),
        Case('Joints, rate 0', ('--rate', 0)),
    )


@needs_ros
def cameras() -> Iterator[Result]:
    """Joints at 500 Hz and two 640x480 cameras, whose publisher has our DDS profile."""
    return _against_floor(
        'cameras',
        Case('Cameras, lossless', ('--rate', 100), max_size=0.65),
        Case('Cameras, JPEG', ('--rate', 100, '--image-format', 'jpg'), max_size=0.15),
        shipped_profile=True,
    )


@needs_ros
def large() -> Iterator[Result]:
    """One best-effort 1280x720 camera, whose publisher has our DDS profile or the default one."""
    for settings, shipped_profile in (('our', True), ('default', False)):
        runs = [record('large', shipped_profile=shipped_profile) for _ in range(RUNS)]
        shares = [tally.share for recorded in runs for tally in recorded.tallies.values()]
        (floor_tally,) = record_floor('large', shipped_profile).tallies.values()
        note = f'the floor got {floor_tally.share:.1%}'
        work = f'Large, publisher on {settings} DDS settings'
        yield Result(work, 'share of images', shares, at_least=0.99, note=note)


@needs_ros
def heavy() -> Iterator[Result]:
    """What a Path of 1,000 poses adds to a run of one joint."""
    for install, command in _INSTALLS.items():
        runs = []
        costs_ms = []
        for _ in range(RUNS):
            both = record('heavy', command=command)
            alone = record('one_joint', command=command)
            added = both.run.cpu_seconds - alone.run.cpu_seconds
            costs_ms.append(1000 * added / both.tallies['/plan'].sent)
            runs += [both, alone]
        yield Result(f'Heavy{install}', 'CPU for one Path, ms', costs_ms, 1)
        yield share_kept(f'Heavy{install}', [recorded.tallies for recorded in runs])


@needs_ros
def kill() -> Iterator[Result]:
    """The seconds that SIGKILL costs, of joints alone and beside a heavy topic."""
    for name in ('joints', 'heavy', 'markers'):
        for load, cores in (('', 0), (', every core busy', len(os.sched_getaffinity(0)))):
            # Each kill falls at another moment between two commits.
            lost = [seconds_lost_to_kill(name, SECONDS + 0.09 * n, cores) for n in range(RUNS)]
            yield Result(f'SIGKILL during {name.title()}{load}', 'seconds lost', lost, 1)


@needs_ros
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
    yield share_kept(work, [recorded.tallies for recorded in short + long])


@needs_ros
def rosbag2() -> Iterator[Result]:
    """The peer, with its default options."""
    ros2 = shutil.which('ros2')
    if not ros2 or not importlib.util.find_spec('rosbag2_py'):
        yield Result('rosbag2', 'CPU / floor', note='rosbag2 is not installed')
        return
    for name in ('robot', 'joints', 'big'):
        ratios = []
        for _ in range(RUNS):
            with tempfile.TemporaryDirectory() as folder:
                words = (ros2, 'bag', 'record', '-o', f'{folder}/bag', *topics_of(name))
                run = subscribe(name, words)
            ratios.append(run.cpu_seconds / record_floor(name).run.cpu_seconds)
        yield Result(f'rosbag2, {name.title()}', 'CPU / floor', ratios)


PARTS = (robot, joints, cameras, large, heavy, kill, memory, rosbag2)


def measure() -> Iterator[Result]:
    """Yield the recorder's figures."""
    for part in PARTS:
        yield from part()
