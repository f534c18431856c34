"""The recorder's headline targets: CPU over the floor, writing, closing, memory and a kill.

Each part can be run alone, as ``speed.big``. BENCH_SECONDS is the length of a run,
BENCH_CLOSING_SECONDS that of the runs that are only closed, and BENCH_RUNS their number.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from benchmarks import feeding
from benchmarks.bench_closing import closing_after
from benchmarks.harness import RUNS, Result, cpu_seconds
from benchmarks.recorder_results import cpu_over_floor, share_kept
from benchmarks.recorder_runs import (
    SECONDS,
    Recorded,
    needs_ros,
    record,
    record_floor,
    seconds_lost_to_kill,
)
from benchmarks.traffic import JOINT_TOPIC

_MCAP_ALONE = ('--formats', 'mcap')
_MAX_CLOSING_SECONDS = 3
_TEN_MINUTES = 600
_MB_PER_MIB = 2**20 / 1e6


def _beside_floor(
    workload: str, *flags: str, shipped_profile: bool = False
) -> tuple[list[Recorded], list[Recorded]]:
    """Return runs of the recorder and of the floor, which take turns as the machine drifts."""
    runs = []
    floors = []
    for _ in range(RUNS):
        floors.append(record_floor(workload, shipped_profile))
        runs.append(record(workload, *flags, shipped_profile=shipped_profile))
    return runs, floors


def _keeping_up(work: str, runs: Sequence[Recorded]) -> Iterator[Result]:
    """A recorder has kept up if it has every message, reports no overload, and closes at once."""
    yield share_kept(work, [recorded.tallies for recorded in runs])
    behind = max(recorded.overload_seconds for recorded in runs)
    dropped = sum(recorded.dropped for recorded in runs)
    lost = sum(recorded.lost for recorded in runs)
    note = f'it counts {dropped} messages as dropped, and {lost} as lost on the way'
    yield Result(work, 'most seconds of overload that it reports', [behind], at_most=0, note=note)
    closing = [recorded.run.closing_seconds for recorded in runs]
    yield Result(work, 'closing: seconds from SIGINT to exit', closing, _MAX_CLOSING_SECONDS)


def _bytes_written(work: str, runs: Sequence[Recorded]) -> Result:
    figure = "bytes written / the file's size"
    ratios = [recorded.run.written_bytes / recorded.file_bytes for recorded in runs]
    if min(ratios) < 0.9:
        note = 'the kernel does not count writes to the temporary folder; set TMPDIR to a disk'
        return Result(work, figure, at_most=1.05, note=note)
    return Result(work, figure, ratios, at_most=1.05)


def _peak_memory(work: str, runs: Sequence[Recorded]) -> Result:
    peaks = [recorded.run.peak_mib * _MB_PER_MIB for recorded in runs]
    return Result(work, 'peak memory, MB', peaks, at_most=300)


@needs_ros
def robot() -> Iterator[Result]:
    """The mobile manipulator, in the default formats."""
    work = 'Robot, default files'
    runs, floors = _beside_floor('robot')
    yield cpu_over_floor(work, runs, floors, at_most=2.0)
    yield from _keeping_up(work, runs)


@needs_ros
def robot_mcap() -> Iterator[Result]:
    """The mobile manipulator, as a bag alone."""
    work = 'Robot, mcap alone'
    runs, floors = _beside_floor('robot', *_MCAP_ALONE)
    yield cpu_over_floor(work, runs, floors, at_most=1.4)
    yield from _keeping_up(work, runs)
    yield _bytes_written(work, runs)


@needs_ros
def robot_zstd() -> Iterator[Result]:
    """The mobile manipulator, as a bag alone whose chunks are compressed."""
    work = 'Robot, mcap alone with zstd'
    runs, floors = _beside_floor('robot', *_MCAP_ALONE, '--compression', 'zstd')
    yield cpu_over_floor(work, runs, floors, at_most=1.8)
    yield from _keeping_up(work, runs)
    yield Result(work, "the file's size / the bytes sent", [recorded.size for recorded in runs])


@needs_ros
def robot_profile() -> Iterator[Result]:
    """The mobile manipulator, whose publishers have our DDS profile, for the floor too."""
    work = 'Robot, default files, publishers on our DDS profile'
    runs, floors = _beside_floor('robot', shipped_profile=True)
    yield cpu_over_floor(work, runs, floors)
    yield from _keeping_up(work, runs)


@needs_ros
def big() -> Iterator[Result]:
    """The big robot, in the default formats."""
    work = 'Big, default files'
    runs, floors = _beside_floor('big')
    yield cpu_over_floor(work, runs, floors, at_most=3.0)
    yield from _keeping_up(work, runs)
    yield _peak_memory(work, runs)


@needs_ros
def big_mcap() -> Iterator[Result]:
    """The big robot, as a bag alone."""
    work = 'Big, mcap alone'
    runs, floors = _beside_floor('big', *_MCAP_ALONE)
    yield cpu_over_floor(work, runs, floors, at_most=1.5)
    yield from _keeping_up(work, runs)
    yield _peak_memory(work, runs)
    yield _bytes_written(work, runs)


@needs_ros
def overload() -> Iterator[Result]:
    """A 720p and a 1080p camera at 30 Hz, which are 270 MB a second, beside joints."""
    work = 'Overload, default files'
    runs = [record('overload') for _ in range(RUNS)]
    joints = [recorded.tallies[JOINT_TOPIC].share for recorded in runs]
    yield Result(work, 'least share of the joint messages kept', [min(joints)], at_least=1)
    least = [min(counts.share for counts in recorded.tallies.values()) for recorded in runs]
    yield Result(work, 'share kept of the camera that kept least', least)
    peaks = [recorded.run.peak_mib * _MB_PER_MIB for recorded in runs]
    yield Result(work, 'peak memory, MB', peaks)


def closing_big() -> Iterator[Result]:
    """Ten minutes of the big robot. That is 56 GB of messages, so it is run only once."""
    return closing_after('Big', 'big', _TEN_MINUTES, _MAX_CLOSING_SECONDS, runs=1)


def closing_topics() -> Iterator[Result]:
    """Ten minutes of 300 ``Imu`` topics at 10 Hz."""
    return closing_after('300 Imu topics', '300_imus', _TEN_MINUTES, _MAX_CLOSING_SECONDS)


def _cpu_without_dds(workload: str) -> tuple[float, float]:
    """Return the CPU seconds to record in real time and close, and the share of messages kept."""
    drains = list(feeding.drains(workload, SECONDS))
    with feeding.recording() as (recorder, prefix):
        used = cpu_seconds(lambda: feeding.feed_in_real_time(recorder, drains))
        used += cpu_seconds(lambda: feeding.close(recorder))
        return used, feeding.share_stored(prefix.with_suffix('.lac'), workload, SECONDS)


def topics() -> Iterator[Result]:
    """Whether the cost grows no faster than the number of ``Imu`` topics."""
    _cpu_without_dds('100_imus')  # What only a first run pays for would flatter the ratio.
    ratios = []
    shares = []
    for _ in range(RUNS):
        few_cpu, few_share = _cpu_without_dds('100_imus')
        many_cpu, many_share = _cpu_without_dds('1000_imus')
        ratios.append(many_cpu / (10 * few_cpu))
        shares += [few_share, many_share]
    work = '1,000 Imu topics, without DDS'
    note = f'{many_cpu / SECONDS:.1%} and {few_cpu / SECONDS:.1%} of a core in the last run'
    yield Result(work, 'CPU / ten times that of 100', ratios, at_most=1.1, note=note)
    yield Result(work, 'least share stored', [min(shares)], at_least=1)


def _kills(workload: str) -> Iterator[Result]:
    for files, flags in (('default files', ()), ('mcap alone', _MCAP_ALONE)):
        # Each kill falls at another moment between two syncs.
        lost = [seconds_lost_to_kill(workload, SECONDS + 0.17 * n, 0, *flags) for n in range(RUNS)]
        work = f'SIGKILL during {workload.title()}, {files}'
        note = f'the least was {min(lost):.2f}'
        yield Result(work, 'most seconds lost, of any topic', [max(lost)], at_most=1, note=note)


@needs_ros
def kill_robot() -> Iterator[Result]:
    """What a kill costs the mobile manipulator."""
    return _kills('robot')


@needs_ros
def kill_big() -> Iterator[Result]:
    """What a kill costs the big robot."""
    return _kills('big')


PARTS = (
    robot,
    robot_mcap,
    robot_zstd,
    robot_profile,
    big,
    big_mcap,
    overload,
    kill_robot,
    kill_big,
    topics,
    closing_topics,
    closing_big,
)


def measure() -> Iterator[Result]:
    """Yield the figures of every part."""
    for part in PARTS:
        yield from part()
