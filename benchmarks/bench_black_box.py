"""The black box: its cost beside plain recording, a kill, a simulated day, and labelling."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import RUNS, Result
from benchmarks.recorder_runs import COMMAND, record, seconds_lost_to_kill, subscribe
from benchmarks.tf2 import provide_tf2_msgs
from benchmarks.traffic import JOINT_TOPIC, START_NS, topics_of, traffic
from skelarm_recording import open_recording
from skelarm_recording.messages.cdr import encode
from skelarm_recording.messages.values import NS_PER_S, make_header
from skelarm_recording.recorder.control import Recorder
from skelarm_recording.sampling.chunk import Chunk, chunks_of
from skelarm_recording.writing.importing import import_messages
from skelarm_recording.writing.settings import RecorderSettings

#: The workload sets off none of these.
TRIGGERS = ('rosout.level >= 40', 'abs(tau) > 1000', 'age.scan > 5')
#: This holds from the first message on, so that its snapshot has the whole run.
AT_ONCE = ('--black-box', 60, '--snapshot-after', 60, '--snapshot-on', *TRIGGERS, 'age.imu >= 0')
DAY_HOURS = int(os.environ.get('BENCH_DAY_HOURS', '24'))


def _armed_cpu() -> float:
    with tempfile.TemporaryDirectory() as folder:
        flags = ('--all', '-o', f'{folder}/', '--black-box', 5, '--snapshot-on', *TRIGGERS)
        run = subscribe('robot', (*COMMAND, 'record', *flags))
        assert not os.listdir(folder) and 'matches no' not in run.output, run.output
    return run.cpu_seconds


def _cpu() -> Iterator[Result]:
    armed, saving, intact = [], [], []
    for _ in range(RUNS):
        plain, incident = record('robot').run.cpu_seconds, record('robot', *AT_ONCE)
        armed.append(_armed_cpu() / plain)
        saving.append(incident.run.cpu_seconds / plain)
        tallies = incident.tallies.values()
        intact.append(sum(own.intact for own in tallies) / sum(own.sent for own in tallies))
    yield Result('Robot, black box with three triggers', 'CPU / plain recording', armed, 1.1)
    yield Result('The same, saving the whole run as an incident', 'CPU / plain recording', saving)
    yield Result('The same', 'share of messages intact', intact, at_least=1)


def _snapshot() -> tuple[float, float, float]:
    """Return the seconds to reply, to save a minute of Robot, and of the longest write."""
    with tempfile.TemporaryDirectory() as folder:
        settings = RecorderSettings(output=f'{folder}/run', black_box=60, snapshot_on=TRIGGERS)
        recorder = Recorder(settings, 'simulated', lambda level, text: None)
        recorder.registry.topics.update(topics_of('robot'))
        chunks = chunks_of(topics_of('robot'), traffic('robot', 200), 1_800_000)
        while (recorder.now_ns or 0) < START_NS + 61 * NS_PER_S:
            recorder.write(next(chunks))
            recorder.black_box.flushed()()
        start, longest = time.perf_counter(), 0.0
        recorder.snapshot()()
        reply = time.perf_counter() - start
        while recorder.black_box.pending_files:
            chunk, before = next(chunks), time.perf_counter()
            recorder.write(chunk)
            recorder.black_box.flushed()()
            longest = max(longest, time.perf_counter() - before)
            time.sleep(0.5)
            recorder.tick()
        saving = time.perf_counter() - start
        recorder.close('the benchmark ended')
        with open_recording(f'{folder}/run.lac') as run:
            assert abs(run.log.count(JOINT_TOPIC) - 30_000) <= 1
    return reply, saving, longest


def _day() -> list[tuple[int, int]]:
    """Return the memory and the most disk in each hour, with an incident every ten minutes."""
    topics, hours = topics_of('one_joint'), []
    with tempfile.TemporaryDirectory() as folder:
        options = {'black_box': 60, 'snapshot_after': 10, 'keep_size': 0.001}
        settings = RecorderSettings(output=f'{folder}/', snapshot_on=TRIGGERS, **options)
        recorder = Recorder(settings, 'simulated', lambda level, text: None)
        recorder.registry.topics.update(topics)
        values = {'name': ['a'], 'position': np.zeros(1), 'velocity': np.zeros(1)}
        for hour in range(DAY_HOURS):
            disk = 0
            for first in range(hour * 36_000, (hour + 1) * 36_000, 20):
                messages = []
                for step in range(first, first + 20):
                    time_ns = START_NS + step * NS_PER_S // 10
                    effort = np.array([2000.0 * (step % 6000 == 3000)])
                    own = {**values, 'header': make_header(time_ns), 'effort': effort}
                    messages.append(
                        (JOINT_TOPIC, time_ns, encode(own, topics[JOINT_TOPIC].schema))
                    )
                recorder.write(Chunk.of_messages(topics, messages, first))
                recorder.black_box.flushed()()
                recorder.wait_for_files()
                if first % 3000 == 0:
                    files = filter(Path.is_file, Path(folder).rglob('*'))
                    disk = max(disk, sum(path.stat().st_size for path in files))
            hours.append((psutil.Process().memory_info().rss, disk))
        recorder.close('the day ended')
        assert not recorder.failure and list(Path(folder).glob('*.lac'))
    return hours


def _label() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        path, topics = Path(folder, 'run.lac'), topics_of('robot').values()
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
        copying, work = (
            time.perf_counter() - start,
            f'`label` on {path.stat().st_size / 1e9:.2f} GB',
        )
    yield Result(work, 'seconds, with starting Python', seconds, 1)
    yield Result(work, 'time / copying the file', [own / copying for own in seconds])


def measure() -> Iterator[Result]:
    """Yield the figures of the black box."""
    provide_tf2_msgs()
    hours = _day()
    (memory, disk), (last_memory, last_disk) = hours[len(hours) // 4], hours[-1]
    work, note = (
        f'{DAY_HOURS} simulated hours',
        f'{last_memory >> 20} MiB, {last_disk / 1e6:.2f} MB',
    )
    yield Result(
        work, 'memory at the end / after a quarter', [last_memory / memory], 1.05, note=note
    )
    yield Result(work, 'disk at the end / after a quarter', [last_disk / disk], 1.05)
    yield from _cpu()
    lost = [seconds_lost_to_kill('robot', 6 + n / 7, 2, '--black-box', 60) for n in range(RUNS)]
    yield Result('Robot in the black box, every core busy', 'seconds lost to SIGKILL', lost, 1)
    reply, saving, longest = zip(*(_snapshot() for _ in range(RUNS)), strict=True)
    yield Result('A snapshot of 60 s of Robot', 'seconds to reply', reply)
    yield Result('The same', 'seconds to save', saving)
    yield Result('The same', 'longest wait of new messages for the disk, seconds', longest)
    yield from _label()
