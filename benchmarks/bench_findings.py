"""How often the findings are right, and how long they take on a large bag."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.faulty_runs import FAULTS, WALL_START_NS, Fault, make_run, write_run
from benchmarks.harness import RUNS, Result
from benchmarks.robot_bags import write_robot_bag
from skelarm_recording import open_recording
from skelarm_recording.analysis.findings.finding import Finding
from skelarm_recording.analysis.findings.search import find
from skelarm_recording.messages.values import NS_PER_S

#: The detectors' thresholds were set on seeds under 11,000.
FIRST_SEED = int(os.environ.get('FINDINGS_SEED', '20000'))
RUN_COUNT = 200
#: Twelve runs for each fault; the rest are healthy.
_FAULTY_COUNT = 12 * len(FAULTS)
_BAG_SECONDS = 544


def judged(seed: int, fault: str, folder: Path) -> tuple[list[Finding], Fault | None, bool]:
    """Return a run's findings, its fault, and whether the first finding, or none, is right."""
    run, expected = make_run(seed, fault)
    path = write_run(run, folder / f'{seed}.mcap')
    with open_recording(path) as recording:
        items = find(recording).items
        offset = (recording.start_ns - WALL_START_NS) / NS_PER_S
    path.unlink()
    if expected is None:
        return items, None, not items
    return items, expected, bool(items) and expected.is_named_by(items[0], offset)


def accuracy() -> Iterator[Result]:
    """Yield the shares of right first findings and of false alarms."""
    faults = [*FAULTS] * (_FAULTY_COUNT // len(FAULTS)) + [''] * (RUN_COUNT - _FAULTY_COUNT)
    missed = []
    alarms = []
    counts = []
    with tempfile.TemporaryDirectory() as folder:
        for seed, fault in enumerate(faults, FIRST_SEED):
            items, _, is_right = judged(seed, fault, Path(folder))
            if fault:
                counts.append(len(items))
            if not is_right:
                (missed if fault else alarms).append(f'{seed} ({fault or items[0].text})')
    work = f'Findings of {_FAULTY_COUNT} runs with a fault'
    right = 100 * (1 - len(missed) / _FAULTY_COUNT)
    yield Result(work, '% whose first is right', [right], at_least=95, note=', '.join(missed))
    yield Result(work, 'findings in a run, mean', [sum(counts) / len(counts)])
    yield Result(work, 'findings in a run, most', [max(counts)])
    work = f'Findings of {RUN_COUNT - _FAULTY_COUNT} healthy runs'
    yield Result(work, 'runs with any', [len(alarms)], at_most=0, note=', '.join(alarms))


def _report(bag: Path) -> tuple[float, float, float]:
    """Return the seconds, the CPU seconds and the peak MiB of ``report --json``."""
    began = time.perf_counter()
    words = [sys.executable, '-m', 'skelarm_recording', 'report', str(bag), '--json']
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f'report failed on {bag}')
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def speed() -> Iterator[Result]:
    """Yield the time and memory for a Robot bag of 2 GB, and for a tenth of that."""
    for seconds, target in ((_BAG_SECONDS, 3), (_BAG_SECONDS / 10, None)):
        with tempfile.TemporaryDirectory() as folder:
            bag = write_robot_bag(Path(folder, 'robot'), seconds, clouds=True)
            size = sum(file.stat().st_size for file in bag.iterdir())
            times, cpu, peaks = zip(*(_report(bag) for _ in range(RUNS)), strict=True)
        work = f'report --json of a Robot bag of {size / 1e9:.2g} GB'
        yield Result(work, 'seconds, with starting Python', times, at_most=target)
        yield Result(work, 'CPU seconds', cpu)
        yield Result(work, 'peak MiB', peaks)


PARTS = (accuracy, speed)


def measure() -> Iterator[Result]:
    """Yield the figures."""
    for part in PARTS:
        yield from part()
