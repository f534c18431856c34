"""The black box: its cost beside plain recording, a kill, a simulated day and week, and labels.

Each part can be run alone, as ``black_box.day``. BENCH_DAY_HOURS is the length of the day, and
BENCH_SNAPSHOT_SECONDS that of the snapshot.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import psutil

from benchmarks.endpoints import endpoint, visiting_node
from benchmarks.harness import RUNS, Result
from benchmarks.processes import child
from benchmarks.recorder_runs import (
    COMMAND,
    needs_ros,
    record,
    seconds_lost_to_kill,
    started,
    subscribe,
)
from benchmarks.senders import serialise
from benchmarks.simulated_week import INCIDENTS, Week, incidents_in
from benchmarks.traffic import JOINT_TOPIC, START_NS, topics_of, traffic
from skelarm_recording import open_recording
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.values import NS_PER_S, make_header
from skelarm_recording.testing.domain import private_domain
from skelarm_recording.writing.importing import import_messages
from skelarm_recording.writing.settings import RecorderSettings

#: The workload sets off none of these.
TRIGGERS = ('rosout.level >= 40', 'abs(tau) > 1000', 'age.scan > 5')
#: This holds from the first message on, so that its snapshot has the whole run.
AT_ONCE = ('--black-box', 60, '--snapshot-after', 60, '--snapshot-on', *TRIGGERS, 'age.imu >= 0')
DAY_HOURS = int(os.environ.get('BENCH_DAY_HOURS', '24'))
SNAPSHOT_SECONDS = int(os.environ.get('BENCH_SNAPSHOT_SECONDS', '60'))
#: How many times faster than real time the simulated day passes.
_DAY_SPEED = 200
_STEPS_PER_SECOND = 10
_STEPS_PER_HOUR = 3600 * _STEPS_PER_SECOND
_STEPS_PER_INCIDENT = 600 * _STEPS_PER_SECOND
_CLOCK = standard_topic('/clock', 'rosgraph_msgs/Clock')
_TIMEOUT_S = 120
_WEEK_STEP_S = 30
_WEEK_KEEP_BYTES = 400_000


class Snapshot(NamedTuple):
    """The seconds until the reply, until the archive was there, and of the slowest mark."""

    reply: float
    saving: float
    slowest_mark: float


class Hour(NamedTuple):
    """The recorder's memory at the end of an hour, and the most disk that it took in it."""

    memory_bytes: int
    disk_bytes: int


def _armed_cpu() -> float:
    with tempfile.TemporaryDirectory() as folder:
        flags = ('--all', '-o', f'{folder}/', '--black-box', 5, '--snapshot-on', *TRIGGERS)
        run = subscribe('robot', (*COMMAND, 'record', *flags))
        assert 'mark:' not in run.output and 'matches no' not in run.output, run.output
    return run.cpu_seconds


@needs_ros
def cpu() -> Iterator[Result]:
    """The cost beside plain recording, with whatever is saved at shutdown."""
    armed = []
    saving = []
    intact = []
    for _ in range(RUNS):
        plain = record('robot').run.cpu_seconds
        incident = record('robot', *AT_ONCE)
        armed.append(_armed_cpu() / plain)
        saving.append(incident.run.cpu_seconds / plain)
        tallies = incident.tallies.values()
        intact.append(sum(own.intact for own in tallies) / sum(own.sent for own in tallies))
    yield Result('Robot, black box with three triggers', 'CPU / plain recording', armed, 1.1)
    yield Result('The same, saving the whole run as an incident', 'CPU / plain recording', saving)
    yield Result('The same', 'share of messages intact', intact, at_least=1)


@needs_ros
def kill() -> Iterator[Result]:
    """What SIGKILL costs."""
    lost = [seconds_lost_to_kill('robot', 6 + n / 7, 2, '--black-box', 60) for n in range(RUNS)]
    yield Result('Robot in the black box, every core busy', 'seconds lost to SIGKILL', lost, 1)


def _timed_call(client: Any, request: Any, executor: Any) -> float:
    """Return the seconds that a service takes to reply."""
    start = time.perf_counter()
    reply = client.call_async(request)
    executor.spin_until_future_complete(reply, _TIMEOUT_S)
    if not reply.done():
        raise TimeoutError(f'{client.srv_name} did not reply')
    return time.perf_counter() - start


def _take_snapshot(node: Any, archive: Path) -> Snapshot:
    """Wait until the ring is full, ask for a snapshot, and set marks while it is being saved."""
    from rcl_interfaces.srv import SetParameters
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.parameter import Parameter
    from std_srvs.srv import Trigger

    executor = SingleThreadedExecutor(context=node.context)
    executor.add_node(node)
    snapshots = node.create_client(Trigger, '/recorder/snapshot')
    parameters = node.create_client(SetParameters, '/recorder/set_parameters')
    mark = SetParameters.Request(parameters=[Parameter('mark', value='probe').to_parameter_msg()])
    time.sleep(SNAPSHOT_SECONDS + 1)
    start = time.perf_counter()
    reply = _timed_call(snapshots, Trigger.Request(), executor)
    mark_seconds = [0.0]
    while not archive.exists():
        elapsed = time.perf_counter() - start
        if elapsed > _TIMEOUT_S:
            raise TimeoutError('the snapshot was not saved')
        # A mark is answered once it is on disk, so it waits as long as new messages do.
        if elapsed > 0.5 * len(mark_seconds):
            mark_seconds.append(_timed_call(parameters, mark, executor))
        time.sleep(0.02)
    return Snapshot(reply, time.perf_counter() - start, max(mark_seconds))


def _snapshot() -> Snapshot:
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, 'run.lac')
        flags = ('--all', '-o', f'{folder}/run', '--black-box', SNAPSHOT_SECONDS)
        words = (*COMMAND, 'record', *flags, '--snapshot-on', *TRIGGERS)
        with (
            started('robot', words, SNAPSHOT_SECONDS + _TIMEOUT_S) as running,
            visiting_node('operator', running.environment) as node,
        ):
            taken = _take_snapshot(node, archive)
        with open_recording(archive) as run:
            assert len(run.table(JOINT_TOPIC)) >= 0.98 * 500 * SNAPSHOT_SECONDS
    return taken


@needs_ros
def snapshot() -> Iterator[Result]:
    """Saving a full ring of Robot, while recording goes on."""
    runs = [_snapshot() for _ in range(RUNS)]
    work = f'A snapshot of {SNAPSHOT_SECONDS} s of Robot'
    yield Result(work, 'seconds to reply', [run.reply for run in runs])
    yield Result(work, 'seconds to save', [run.saving for run in runs])
    slowest = [run.slowest_mark for run in runs]
    yield Result(work, 'longest wait of a mark for the disk meanwhile, seconds', slowest)


def _publish_day(node: Any) -> Iterator[int]:
    """Publish the clock and one joint, which strains every ten minutes, and yield each step."""
    joint_topic = topics_of('one_joint')[JOINT_TOPIC]
    joints = node.create_publisher(**endpoint(joint_topic, depth=10_000))
    clock = node.create_publisher(**endpoint(_CLOCK, depth=10_000))
    deadline = time.monotonic() + _TIMEOUT_S
    while not (joints.get_subscription_count() and clock.get_subscription_count()):
        if time.monotonic() > deadline:
            raise TimeoutError('the recorder did not subscribe')
        time.sleep(0.05)
    start = time.monotonic()
    for step in range(DAY_HOURS * _STEPS_PER_HOUR):
        time.sleep(max(start + step / _STEPS_PER_SECOND / _DAY_SPEED - time.monotonic(), 0))
        header = make_header(START_NS + step * NS_PER_S // _STEPS_PER_SECOND)
        is_incident = step % _STEPS_PER_INCIDENT == _STEPS_PER_INCIDENT // 2
        effort = 2000.0 if is_incident else 0.0
        values = {'name': ['a'], 'position': [0.0], 'velocity': [0.0], 'effort': [effort]}
        clock.publish(serialise(_CLOCK, clock=header['stamp']))
        joints.publish(serialise(joint_topic, header=header, **values))
        yield step


def _disk_bytes(folder: str) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):  # The ring turns meanwhile.
                total += Path(parent, name).stat().st_size
    return total


def _hours() -> list[Hour]:
    hours = []
    with tempfile.TemporaryDirectory() as folder, private_domain() as domain:
        flags = ('--black-box', 60, '--snapshot-after', 10, '--keep-size', 0.001)
        words = ('record', JOINT_TOPIC, '-o', f'{folder}/', *flags, '--snapshot-on', *TRIGGERS)
        simulated = ('--ros-args', '-p', 'use_sim_time:=true')
        with (
            child(domain.env, *COMMAND, *words, *simulated) as recorder,
            visiting_node('day', domain.env) as node,
        ):
            disk_bytes = 0
            for step in _publish_day(node):
                if step % 500 == 0:
                    disk_bytes = max(disk_bytes, _disk_bytes(folder))
                if (step + 1) % _STEPS_PER_HOUR == 0:
                    memory_bytes = psutil.Process(recorder.process.pid).memory_info().rss
                    hours.append(Hour(memory_bytes, disk_bytes))
                    disk_bytes = 0
            assert list(Path(folder).glob('*.lac')), recorder.output
            recorder.finish()
    return hours


@needs_ros
def day() -> Iterator[Result]:
    """Whether memory and disk level off, with an incident every ten minutes."""
    hours = _hours()
    early = hours[len(hours) // 4]
    last = hours[-1]
    work = f'{DAY_HOURS} simulated hours'
    note = f'{last.memory_bytes >> 20} MiB, {last.disk_bytes / 1e6:.2f} MB'
    memory_growth = last.memory_bytes / early.memory_bytes
    yield Result(work, 'memory at the end / after a quarter', [memory_growth], 1.05, note=note)
    disk_growth = last.disk_bytes / early.disk_bytes
    yield Result(work, 'disk at the end / after a quarter', [disk_growth], 1.05)


def _live_through(planned: Week) -> Week:
    planned.run()
    return planned


def week() -> Iterator[Result]:
    """What a week of nuisance, restarts and clock steps leaves, with the shipped configuration."""
    with (
        tempfile.TemporaryDirectory() as folder,
        # A process of its own, with the one arena that the node gives glibc.
        mock.patch.dict(os.environ, MALLOC_ARENA_MAX='1'),
        ProcessPoolExecutor(1, multiprocessing.get_context('spawn')) as pool,
    ):
        robot = Path(folder, 'robot')
        server = Path(folder, 'server')
        planned = Week(robot, server, _WEEK_STEP_S, _WEEK_KEEP_BYTES / 1e9)
        lived = pool.submit(_live_through, planned).result()
        kept = len(incidents_in(lived.robot))
        handed_over = len(incidents_in(lived.server))
        saved = len(list(lived.server.rglob('*.lac')))
    work = 'A simulated week'
    note = f'{lived.nuisance_errors} nuisance errors, {lived.restarts} restarts, {saved} snapshots'
    yield Result(work, 'incidents kept', [kept], at_least=len(INCIDENTS), note=note)
    yield Result(work, 'incidents handed over', [handed_over], at_least=len(INCIDENTS))
    memory = [day.memory_bytes for day in lived.days]
    note = f'MiB by day: {", ".join(str(size >> 20) for size in memory)}'
    yield Result(
        work, 'memory at the end / after two days', [memory[-1] / memory[1]], 1.05, note=note
    )
    disk = [day.disk_bytes / _WEEK_KEEP_BYTES for day in lived.days]
    note = f'by day: {", ".join(f"{share:.2f}" for share in disk)}'
    yield Result(work, 'most in the folder / keep_size', [max(disk)], note=note)
    yield Result(work, 'disk on the last day / on the third', [disk[-1] / disk[2]], 1.05)


def label() -> Iterator[Result]:
    """Labelling a large archive."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, 'run.lac')
        topics = topics_of('robot').values()
        import_messages({'lac': path}, topics, traffic('robot', 820), RecorderSettings(all=True))
        seconds = []
        for number in range(RUNS):
            start = time.perf_counter()
            command = [sys.executable, *COMMAND, 'label', path, f'try={number}']
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
            seconds.append(time.perf_counter() - start)
        with open_recording(path) as run:
            assert run.metadata.labels == {'try': RUNS - 1}
        start = time.perf_counter()
        shutil.copyfile(path, Path(folder, 'copy'))
        copying = time.perf_counter() - start
        work = f'`label` on {path.stat().st_size / 1e9:.2f} GB'
    yield Result(work, 'seconds, with starting Python', seconds, 1)
    yield Result(work, 'time / copying the file', [own / copying for own in seconds])


PARTS = (day, week, cpu, kill, snapshot, label)


def measure() -> Iterator[Result]:
    """Yield the figures of the black box."""
    for part in PARTS:
        yield from part()
