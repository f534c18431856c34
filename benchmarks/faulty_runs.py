"""Seeded runs with one fault or none, written as bags, and whether a finding names that fault."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.senders import serialise
from benchmarks.simulated_robots import Run, Stream, healthy_run
from skelarm_recording.analysis.findings.finding import Finding
from skelarm_recording.formats.bag.writing.writer import write_bag
from skelarm_recording.messages.values import NS_PER_S

WALL_START_NS = 1_700_000_000 * NS_PER_S
#: A finding has its fault's time if it is within this many seconds of it.
TIME_TOLERANCE_S = 1.0
_SENSORS = {
    'mobile': ('scan', 'imu', 'odometry', 'camera', 'joints'),
    'arm': ('joints', 'wrench', 'camera'),
}


class Fault(NamedTuple):
    """The kind, subject and time in seconds that the first finding should have."""

    kind: str
    subject: str
    time: float

    def is_named_by(self, finding: Finding, offset: float) -> bool:
        """Tell whether a finding is right, in a recording that begins `offset` into the run."""
        time = finding.peak if self.kind == 'late' else finding.time
        is_on_time = abs(time + offset - self.time) <= TIME_TOLERANCE_S
        return (finding.kind, finding.subject) == (self.kind, self.subject) and is_on_time


def _stop(run: Run, stream: Stream, start: float, end: float) -> str:
    end = run.pick([end, math.inf])
    stream.keep((stream.times < start) | (stream.times > end))
    return 'gap'


def _start_late(run: Run, stream: Stream, start: float, end: float) -> str:
    stream.keep(stream.times > start)
    return 'late'


def _slow_down(run: Run, stream: Stream, start: float, end: float) -> str:
    stream.keep((stream.times < start) | (np.arange(len(stream.times)) % run.pick([2, 3]) == 0))
    return 'rate'


def _freeze(run: Run, stream: Stream, start: float, end: float) -> str:
    rows = np.flatnonzero((stream.times > start) & (stream.times < run.pick([end, math.inf])))
    stream.numbers[rows] = stream.numbers[rows[0]]
    return 'frozen'


def _lag(run: Run, stream: Stream, start: float, end: float) -> str:
    growth = run.pick([0.1, 0.3, 0.9])
    stream.stamps -= np.clip((stream.times - start) * growth, 0, run.random.uniform(0.8, 5))
    return 'stamps'


def _leap(run: Run, stream: Stream, start: float, end: float) -> str:
    stream.stamps[stream.times > start] += run.random.uniform(1, 10)
    return 'stamps'


def _turn_nan(run: Run, stream: Stream, start: float, end: float) -> str:
    rows = np.flatnonzero((stream.times > start) & (stream.times < end))[: run.pick([1, 1000])]
    stream.numbers[rows, slice(None) if stream.role == 'scan' else 0] = np.nan
    return 'nan'


def _jump(run: Run, stream: Stream, start: float, end: float) -> str:
    direction = run.random.uniform(0, math.tau)
    step = run.random.uniform(1, 4) * np.array([math.cos(direction), math.sin(direction)])
    for own in (stream, run.streams['localisation']):
        own.numbers[own.times > start, :2] += step
    return 'jump'


def _hit(run: Run, stream: Stream, start: float, end: float) -> str:
    size = run.random.uniform(20, 60) * (1 if stream.role == 'imu' else 5)
    ringing = np.array([1, -0.5, 0.2])[: run.pick([1, 3])]
    first = stream.times.searchsorted(start)
    stream.numbers[first : first + len(ringing), run.pick([0, 1])] -= size * ringing
    return 'impact'


def _block(run: Run, stream: Stream, start: float, end: float) -> str:
    """The base stands from `start` on, and all that sees or measures it agrees."""
    speeds = {'odometry': slice(3, None), 'joints': slice(2, None)}
    for role in ('odometry', 'odometry link', 'joints', 'scan', 'camera'):
        own = run.streams[role]
        rows = np.flatnonzero(own.times > start)
        own.numbers[rows] = own.numbers[rows[0]]
        if role in speeds:
            own.numbers[rows, speeds[role]] = run.noisy(0 * own.numbers[rows, speeds[role]], 0.005)
        elif role in ('scan', 'camera'):
            own.numbers[rows] = run.noisy(own.numbers[rows], 0.01 if role == 'scan' else 2).clip(
                0, 255
            )
    estimates = run.streams['localisation']
    estimates.keep(estimates.times < start)
    return 'stuck'


_Injection = Callable[[Run, Stream, float, float], str]
#: Each fault, and the roles of each robot that may have it.
FAULTS: dict[str, tuple[_Injection, dict[str, tuple[str, ...]]]] = {
    'a topic stops': (_stop, _SENSORS),
    'a topic starts late': (_start_late, _SENSORS),
    'a topic slows down': (_slow_down, _SENSORS),
    'a tf link stops': (
        _stop,
        {'mobile': ('localisation link', 'odometry link'), 'arm': ('link 1',)},
    ),
    'a sensor freezes': (_freeze, _SENSORS),
    'stamps lag': (_lag, _SENSORS),
    'stamps leap': (_leap, _SENSORS),
    'values turn NaN': (
        _turn_nan,
        {'mobile': ('scan', 'imu', 'odometry'), 'arm': ('joints', 'wrench')},
    ),
    'localisation jumps': (_jump, {'mobile': ('localisation link',)}),
    'an impact': (_hit, {'mobile': ('imu',), 'arm': ('wrench',)}),
    'the base does not move': (_block, {'mobile': ('command',)}),
}


def make_run(seed: int, fault: str = '', robot: str = '') -> tuple[Run, Fault | None]:
    """Return a run with one of `FAULTS`, which begins on the way to a goal, or with none."""
    robots = list(FAULTS[fault][1] if fault else _SENSORS)
    robot = robot or robots[np.random.default_rng([seed, 1]).integers(len(robots))]
    run = healthy_run(seed, robot)
    if not fault:
        return run, None
    inject, roles = FAULTS[fault]
    stream = run.streams[run.pick(roles[robot])]
    first, last = run.pick(run.goals)
    start = run.random.uniform(max(first + 1, 6), last - 5)
    kind = inject(run, stream, start, start + run.random.uniform(2, 10))
    return run, Fault(kind, stream.subject, start)


def write_run(run: Run, path: Path, start_ns: int = WALL_START_NS) -> Path:
    """Write an MCAP file, in which the run's time 0 is at `start_ns`."""
    messages = []
    for stream in run.streams.values():
        received = np.maximum.accumulate(stream.times + stream.latency)
        for time, stamp, row in zip(received, stream.stamps, stream.numbers, strict=True):
            sec, nanosec = divmod(start_ns + round(stamp * NS_PER_S), NS_PER_S)
            fields = stream.message(row, {'sec': sec, 'nanosec': nanosec})
            data = serialise(stream.topic, **fields)
            messages.append((stream.topic.name, start_ns + round(time * NS_PER_S), data))
    messages.sort(key=lambda message: message[1])
    topics = {stream.topic.name: stream.topic for stream in run.streams.values()}
    write_bag(topics, messages, path, path.name, 'mcap')
    return path
