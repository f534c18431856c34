"""Stepped replay: whether it repeats, and its speed. ``BENCH_REPLAYS`` sets how many replays."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import RUNS, Result
from skelarm_recording import open_recording
from skelarm_recording.analysis.comparison.compare import compare
from skelarm_recording.messages.cdr import encode
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.values import NS_PER_S, make_header
from skelarm_recording.testing.domain import private_domain
from skelarm_recording.testing.replaying import replay_into
from skelarm_recording.writing.importing import import_messages
from skelarm_recording.writing.settings import RecorderSettings

EXAMPLE = Path(__file__).parents[1] / 'examples' / 'arm_control'
REPLAYS = int(os.environ.get('BENCH_REPLAYS', '50'))
SECONDS = 30
STEP = {'step': 0.01}
STEP_NS = NS_PER_S // 100


def measure() -> Iterator[Result]:
    if importlib.util.find_spec('rclpy') is None:
        yield Result('Stepped replay', 'all', note='rclpy is not installed')
        return
    with tempfile.TemporaryDirectory() as name, private_domain() as domain:
        os.environ.update(domain.env)
        yield from speed(Path(name))
        yield from repeats(Path(name))


def speed(folder: Path) -> Iterator[Result]:
    controller = _node('controller', '-p', 'rate:=100.0')
    alone = [[*controller, '-r', 'filtered_joint_states:=joint_states']]
    for work, nodes, offset_ns, target in (
        ('A 100 Hz timer fed at 100 Hz', alone, 0, 3),
        ('The same, with messages between the steps', alone, STEP_NS // 3, None),
        (
            'The same, on the steps and behind a filter',
            [controller, _node('joint_filter')],
            0,
            None,
        ),
    ):
        path = _joints(folder / 'joints.lac', offset_ns)
        speeds = []
        for _ in range(RUNS):
            began = time.perf_counter()
            with replay_into(folder / 'outputs.lac', path, nodes, '/efforts', STEP) as outputs:
                speeds.append(SECONDS / (time.perf_counter() - began))
                assert outputs.log.count('/efforts') == SECONDS * 100
            (folder / 'outputs.lac').unlink()
        path.unlink()
        note = f'{SECONDS} s, with starting and ending the nodes'
        yield Result(work, 'stepped replay, x real time', speeds, at_least=target, note=note)


def repeats(folder: Path) -> Iterator[Result]:
    nodes = [_node('joint_filter'), _node('controller')]
    source = EXAMPLE / 'test' / 'reach.lac'
    with contextlib.ExitStack() as stack:
        for _ in range(os.cpu_count() or 1):
            busy = subprocess.Popen([sys.executable, '-c', 'while True: pass'])
            stack.enter_context(busy)
            stack.callback(busy.kill)
        runs = [
            stack.enter_context(
                replay_into(folder / f'{run}.lac', source, nodes, '/efforts', STEP)
            )
            for run in range(REPLAYS)
        ]
        golden = stack.enter_context(open_recording(EXAMPLE / 'test' / 'golden.lac'))
        same = sum(not compare(run, golden).differs for run in runs)
    work = f'{REPLAYS} stepped replays of the example with every core busy'
    yield Result(work, 'identical to its golden run', [same], at_least=REPLAYS)


def _node(name: str, *ros_args: str) -> list[object]:
    script = EXAMPLE / 'arm_control' / f'{name}.py'
    return [sys.executable, script, '--ros-args', '-p', 'use_sim_time:=true', *ros_args]


def _joints(path: Path, offset_ns: int) -> Path:
    """Record one target, and joint states at 100 Hz."""
    topics = [
        standard_topic(name, 'sensor_msgs/JointState')
        for name in ('/joint_targets', '/joint_states')
    ]
    messages = []
    for topic, index in [(topics[0], 0), *((topics[1], i) for i in range(SECONDS * 100 + 1))]:
        time_ns = NS_PER_S + index * STEP_NS + offset_ns
        numbers = dict.fromkeys(('position', 'velocity', 'effort'), np.sin(np.arange(3) + index))
        values = {'header': make_header(time_ns), 'name': ['a', 'b', 'c'], **numbers}
        messages.append((topic.name, time_ns, encode(values, topic.schema)))
    return import_messages({'lac': path}, topics, messages, RecorderSettings(all=True))[0]
