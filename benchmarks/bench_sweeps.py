"""Four metrics over 1,000 one-minute runs, beside reading the tables that they are made of."""

from __future__ import annotations

import contextlib
import functools
import io
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.harness import RUNS, Result, cpu_seconds
from benchmarks.traffic import topics_of, traffic
from skelarm_recording import open_recording
from skelarm_recording.cli.main import main
from skelarm_recording.demo import robot
from skelarm_recording.messages.cdr import encode
from skelarm_recording.writing.importing import import_messages
from skelarm_recording.writing.settings import RecorderSettings

COUNT = 1000
#: Reading Robot's tables takes most of a second, so there are fewer of those runs.
ROBOT_COUNT = 30
_SECONDS = 60


def _list_metrics(folder: Path, metrics: Sequence[str]) -> None:
    flags = [f'--metric={metric}' for metric in metrics]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        main(['ls', str(folder), '--json', *flags])
    rows = json.loads(output.getvalue())
    if not rows or any(row['missing'] for row in rows):
        raise RuntimeError(f'runs or metrics are missing: {rows[:1]}')


def _read_tables(folder: Path, topics: Sequence[str]) -> None:
    for path in folder.iterdir():
        with open_recording(path) as run:
            for topic in topics:
                run.table(topic)


def _compare(
    name: str, first: Path, count: int, metrics: Sequence[str], topics: Sequence[str]
) -> Iterator[Result]:
    """Yield the figures for links to one run, which is in the page cache."""
    _read_tables(first.parent, topics)  # Its imports do not count.
    for number in range(1, count):
        os.link(first, first.with_name(f'run{number}.lac'))
    own = []
    tables = []
    for _ in range(RUNS):
        own.append(cpu_seconds(functools.partial(_list_metrics, first.parent, metrics)))
        tables.append(cpu_seconds(functools.partial(_read_tables, first.parent, topics)))
    ratios = [metrics_s / tables_s for metrics_s, tables_s in zip(own, tables, strict=True)]
    work = f'`ls` with four metrics, {count} one-minute runs of {name}'
    yield Result(work, 'CPU / reading their tables', ratios, at_most=1.5, note=', '.join(topics))
    yield Result('The same', 'seconds of CPU', own)


def mobile_robot() -> Iterator[Result]:
    """Robot's path error, torque, shaking and latency."""
    metrics = (
        'path_error=rms(ape(odom, tf.map.base_link))',
        'torque=max(abs(tau))',
        'shaking=std(imu.linear_acceleration.z)',
        'latency=percentile(latency.scan, 95)',
    )
    with tempfile.TemporaryDirectory() as folder:
        first = Path(folder, 'run0.lac')
        messages = traffic('robot', _SECONDS)
        import_messages({'lac': first}, topics_of('robot').values(), messages, RecorderSettings())
        topics = '/odom', '/tf', '/joint_states', '/imu', '/scan'
        yield from _compare('Robot', first, ROBOT_COUNT, metrics, topics)


def demo_arm() -> Iterator[Result]:
    """The demo robot's tracking, torque, speed and time to get somewhere."""
    metrics = (
        'error=rms(tracking)',
        'torque=max(abs(tau))',
        'speed=percentile(abs(dq.elbow), 95)',
        'reached=time_of(tip_pose.pose.position.x < 0)',
    )
    topics = '/joint_states', '/joint_targets', '/tip_pose'
    messages = (
        (topic, time_ns, encode(values, robot.TOPICS[topic].schema))
        for topic, time_ns, values in robot.simulate(_SECONDS)
        if topic in topics
    )
    with tempfile.TemporaryDirectory() as folder:
        first = Path(folder, 'run0.lac')
        described = [robot.TOPICS[topic] for topic in topics]
        import_messages({'lac': first}, described, messages, RecorderSettings())
        yield from _compare('the demo robot', first, COUNT, metrics, topics)


PARTS = (demo_arm, mobile_robot)


def measure() -> Iterator[Result]:
    """Yield the figures."""
    for part in PARTS:
        yield from part()
