"""Closing after a long run, which is fed to the recorder's core faster than real time.

BENCH_CLOSING_SECONDS replaces the length of every run.
"""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import feeding
from benchmarks.harness import RUNS, Result
from benchmarks.traffic import traffic

_HOUR = 3600


class Closing(NamedTuple):
    """How long closing took, how long its bytes take to write, and the share of messages kept."""

    seconds: float
    writing_seconds: float
    share_stored: float


def _written_bytes() -> int:
    counters = Path('/proc/self/io').read_text()
    return int(counters.partition('wchar:')[2].split()[0])


def _seconds_to_write(path: Path, size: int) -> float:
    block = memoryview(os.urandom(1 << 20))
    start = time.perf_counter()
    with path.open('wb') as file:
        for offset in range(0, size, len(block)):
            file.write(block[: size - offset])
        file.flush()
        os.fsync(file.fileno())
    return time.perf_counter() - start


def _close(workload: str, seconds: float, **settings: Any) -> Closing:
    with feeding.recording(**settings) as (recorder, prefix):
        feeding.feed_quickly(recorder, workload, seconds)
        written_before = _written_bytes()
        start = time.perf_counter()
        feeding.close(recorder)
        closing_seconds = time.perf_counter() - start
        written = _written_bytes() - written_before
        path = prefix.with_suffix('.mcap' if 'formats' in settings else '.lac')
        return Closing(
            seconds=closing_seconds,
            writing_seconds=_seconds_to_write(prefix.with_name('plain'), written),
            share_stored=feeding.share_stored(path, workload, seconds),
        )


def closing_after(
    title: str, workload: str, seconds: float, at_most: float, runs: int = RUNS, **settings: Any
) -> Iterator[Result]:
    """Yield the time to close a recording.

    Parameters
    ----------
    title
        What the rows call the work.
    workload, seconds
        What is recorded, and how much of it.
    at_most
        The target, in seconds.
    runs
        How many times it is measured.
    settings
        Those of the recorder.
    """
    seconds = float(os.environ.get('BENCH_CLOSING_SECONDS', seconds))
    work = f'Closing after {seconds:g} s of {title}, without DDS'
    raw_bytes = seconds * sum(len(data) for _, _, data in traffic(workload, 1))
    if raw_bytes > shutil.disk_usage(tempfile.gettempdir()).free:
        note = f'it needs {raw_bytes / 1e9:.0f} GB free in {tempfile.gettempdir()}'
        yield Result(work, 'seconds', at_most=at_most, note=note)
        return
    closings = [_close(workload, seconds, **settings) for _ in range(runs)]
    note = 'one run' if runs < RUNS else ''
    yield Result(work, 'seconds', [each.seconds for each in closings], at_most, note=note)
    ratios = [each.seconds / each.writing_seconds for each in closings]
    yield Result(work, 'time / writing and syncing as many bytes', ratios)
    least_share = min(each.share_stored for each in closings)
    yield Result(work, 'least share stored', [least_share], at_least=1)


def robot() -> Iterator[Result]:
    """An hour of the mobile manipulator, in the default formats."""
    return closing_after('Robot', 'robot', _HOUR, at_most=5)


def mcap() -> Iterator[Result]:
    """The same as a bag alone."""
    return closing_after('Robot, mcap alone', 'robot', _HOUR, at_most=5, formats=('mcap',))


def joints() -> Iterator[Result]:
    """An hour of thirty joints at 1 kHz."""
    return closing_after('Joints, 100 Hz', 'joints', _HOUR, at_most=3, rate=100)


PARTS = (robot, mcap, joints)


def measure() -> Iterator[Result]:
    """Yield the times to close."""
    for part in PARTS:
        yield from part()
