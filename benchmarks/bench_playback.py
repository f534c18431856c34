"""Playback: its CPU and punctuality, seeking in a large archive, and repeatable lockstep."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import RUNS, Result
from benchmarks.photographs import photographs
from benchmarks.workloads import JOINT_NAMES, joint_values
from skelarm_recording import open_recording
from skelarm_recording.analysis.compare import compare
from skelarm_recording.messages.images import array_to_image
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.values import NS_PER_S, make_header
from skelarm_recording.recorder.importing import import_messages
from skelarm_recording.recorder.settings import RecorderSettings
from skelarm_recording.replay.schedule import Schedule
from skelarm_recording.replay.settings import PlaybackSettings
from skelarm_recording.testing.domain import private_domain

JOINTS = standard_topic('/joint_states', 'sensor_msgs/JointState')
CAMERA = standard_topic('/camera/image_raw', 'sensor_msgs/Image')
EXAMPLE = Path(__file__).parents[1] / 'examples' / 'replay_test'
START_NS = 1_700_000_000 * NS_PER_S
MS = 1_000_000
JOINT_SECONDS = 6
LARGE_SECONDS = 48
REPLAYS = 20


def measure() -> Iterator[Result]:
    if importlib.util.find_spec('rclpy') is None:
        yield Result('Playback', 'all', note='rclpy is not installed')
        return
    with tempfile.TemporaryDirectory() as name, private_domain() as domain:
        os.environ.update(domain.env)
        for part in (joints, large_archive, lockstep):
            yield from part(Path(name))


def joints(folder: Path) -> Iterator[Result]:
    path = _record(folder / 'joints.lac', JOINT_SECONDS, [])
    play = ('skelarm_recording', 'play', path, '--wait-for-subscribers', JOINTS.name)
    bare = ('benchmarks.workloads', 'publish', 'joints', JOINT_SECONDS)
    runs = [(*_count(play), _count(bare)[1]) for _ in range(RUNS)]
    ratios, lateness, floor = zip(*runs, strict=True)
    work = 'Playing Joints recorded at `rate: 0`'
    yield Result(work, "CPU, x the counter's", ratios, at_most=1.0)
    yield Result(work, 'p99 lateness, ms', lateness, at_most=2.0)
    note = 'what this machine allows'
    yield Result(work, 'p99 lateness of a bare publishing loop, ms', floor, note=note)


def large_archive(folder: Path) -> Iterator[Result]:
    path = _record(folder / 'large.lac', LARGE_SECONDS, photographs(1280, 720, 3))
    work = f'Playing an archive of {path.stat().st_size / 1e9:.1f} GB'
    places = np.linspace(LARGE_SECONDS - 2, 2, RUNS)
    opening = [_open_at(path, place) for place in places]
    yield Result(work, 'open and decode the state at an offset, s', opening, at_most=1.0)
    starts, seeks = zip(*(_start_and_seek(path, place) for place in places), strict=True)
    yield Result(work, 'seek, from the request to the image, s', seeks, at_most=1.0)
    note = 'with Python, ROS and a wait of 0.25 s for discovery'
    yield Result(work, 'start of the process until it plays, s', starts, at_most=1.0, note=note)
    path.unlink()


def lockstep(folder: Path) -> Iterator[Result]:
    from skelarm_recording.testing.replaying import replay_into

    node = [sys.executable, EXAMPLE / 'controller.py', '--ros-args', '-p', 'use_sim_time:=true']
    with contextlib.ExitStack() as stack:
        for _ in range(os.cpu_count() or 1):
            busy = stack.enter_context(
                subprocess.Popen([sys.executable, '-c', 'while True: pass'])
            )
            stack.callback(busy.kill)
        runs = [
            replay_into(folder / f'{run}.lac', EXAMPLE / 'reach.lac', node, '/efforts', {})
            for run in range(REPLAYS)
        ]
    same = sum(not compare(run, runs[0]).differs for run in runs)
    work = f'{REPLAYS} lockstep replays with every core busy'
    yield Result(work, 'with identical outputs', [same], at_least=REPLAYS)


def _record(path: Path, seconds: int, images: list[np.ndarray]) -> Path:
    """Record 30 joints at 1 kHz, and any images at 30 Hz."""

    def messages() -> Iterator[tuple[str, int, dict[str, Any]]]:
        for ms in range(seconds * 1000):
            header = make_header(START_NS + ms * MS)
            fields = dict(zip(('position', 'velocity', 'effort'), joint_values(ms), strict=True))
            yield (
                JOINTS.name,
                START_NS + ms * MS,
                {'header': header, 'name': JOINT_NAMES, **fields},
            )
            if images and ms * 30 % 1000 < 30:
                image = array_to_image(images[ms % len(images)])
                yield CAMERA.name, START_NS + ms * MS, {'header': header, **image}

    return import_messages(
        {'lac': path}, [JOINTS, CAMERA], messages(), RecorderSettings(rate=0.0)
    )[0]


@contextlib.contextmanager
def _running(*words: object) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, '-m', *map(str, words)]
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as player:
        try:
            yield player
        finally:
            player.send_signal(signal.SIGINT)
            player.communicate()


@contextlib.contextmanager
def _listening(topic: Any, callback: Callable[[Any], object]) -> Iterator[tuple[Any, Callable]]:
    """Yield a node on the default executor, and a function that spins it until a condition."""
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.node import Node

    from skelarm_recording.ros.message_types import message_class
    from skelarm_recording.ros.runtime import ros_context

    with ros_context(publishes=False) as context:
        node, executor = Node('counter', context=context), SingleThreadedExecutor(context=context)
        node.create_subscription(message_class(topic.type), topic.name, callback, 1000)
        executor.add_node(node)

        def until(condition: Callable[[], object]) -> None:
            deadline = time.monotonic() + 60
            while not condition():
                if time.monotonic() > deadline:
                    raise TimeoutError(f'playback did not deliver all of {topic.name}')
                executor.spin_once(0.1)

        yield node, until
        node.destroy_node()


def _cpu_of(pid: int) -> float:
    user, system = Path(f'/proc/{pid}/stat').read_text().rpartition(')')[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf('SC_CLK_TCK')


def _count(command: Sequence[object]) -> tuple[float, float]:
    """Return a publisher's CPU over the counter's, and its p99 lateness, from 1 s on."""
    count = JOINT_SECONDS * 1000
    arrivals: list[int] = []
    with (
        _listening(JOINTS, lambda _: arrivals.append(time.monotonic_ns())) as (_, until),
        _running(*command) as player,
    ):
        until(lambda: len(arrivals) >= 1000)
        before = _cpu_of(player.pid), time.process_time()
        until(lambda: len(arrivals) >= count - 1000)
        ratio = (_cpu_of(player.pid) - before[0]) / (time.process_time() - before[1])
        until(lambda: len(arrivals) == count)
    offsets = (np.array(arrivals) - np.arange(count) * MS)[1000:]
    return ratio, float(np.percentile(offsets - offsets.min(), 99)) / MS


def _open_at(path: Path, seconds: float) -> float:
    began = time.perf_counter()
    with open_recording(path) as recording:
        schedule = Schedule(recording, recording.topics, PlaybackSettings(start_offset=seconds))
        for cue in schedule.cues(schedule.start_ns, restore=True):
            if not (cue.restored and cue.message and cue.message.values):
                break
    return time.perf_counter() - began


def _start_and_seek(path: Path, seconds: float) -> tuple[float, float]:
    from rcl_interfaces.srv import SetParameters
    from rclpy.parameter import Parameter

    images: list[Any] = []
    with _listening(CAMERA, images.append) as (node, until):
        client = node.create_client(SetParameters, '/playback/set_parameters')
        began = time.perf_counter()
        with _running('skelarm_recording', 'play', path, '--start-paused') as player:
            next(line for line in player.stderr or () if 'paused' in line)
            start = time.perf_counter() - began
            until(client.service_is_ready)
            for place in (0.0, float(seconds)):  # The first shows that discovery is over.
                images.clear()
                began = time.perf_counter()
                change = Parameter('position', value=place).to_parameter_msg()
                client.call_async(SetParameters.Request(parameters=[change]))
                until(lambda: images)
            assert abs(images[0].header.stamp.sec - START_NS // NS_PER_S - seconds) <= 1
            return start, time.perf_counter() - began
