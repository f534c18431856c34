"""Playback: its CPU and punctuality, seeking in a large archive, and repeatable lockstep."""

from __future__ import annotations

import contextlib
import heapq
import importlib.util
import operator
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import floor
from benchmarks.harness import RUNS, Result
from benchmarks.photographs import photographs
from benchmarks.processes import child
from benchmarks.recorder_runs import floor_command
from benchmarks.tf2 import provide_tf2_msgs
from benchmarks.traffic import JOINT_TOPIC, START_NS, topics_of, traffic
from skelarm_recording import open_recording
from skelarm_recording.analysis.comparison.compare import compare
from skelarm_recording.messages.cdr import encode
from skelarm_recording.messages.images.pixels import array_to_image
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import NS_PER_S, make_header
from skelarm_recording.playback.schedule import Schedule
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.testing.domain import private_domain
from skelarm_recording.writing.importing import import_messages
from skelarm_recording.writing.settings import RecorderSettings

CAMERA = standard_topic('/camera/image_raw', 'sensor_msgs/Image')
EXAMPLE = Path(__file__).parents[1] / 'examples' / 'replay_test'
MS = 1_000_000
SECONDS = 8
LARGE_SECONDS = 48
REPLAYS = 20
PLAY = ('-m', 'skelarm_recording', 'play')
PLAY_WITHOUT_ISAL = (
    '-c',
    'import sys; sys.modules["isal"] = None; '
    'from skelarm_recording.cli.main import main; sys.exit(main())',
    'play',
)


def measure() -> Iterator[Result]:
    if importlib.util.find_spec('rclpy') is None:
        yield Result('Playback', 'all', note='rclpy is not installed')
        return
    with tempfile.TemporaryDirectory() as name, private_domain() as domain:
        os.environ.update(domain.env)
        for part in (robot, joints, large_archive, lockstep):
            yield from part(Path(name))


def robot(folder: Path) -> Iterator[Result]:
    provide_tf2_msgs()
    for work, command in _players(folder, 'robot'):
        ratios = [_cpu_over_floor(folder, 'robot', command) for _ in range(RUNS)]
        yield Result(work, 'CPU / floor', ratios)
    bare = ('-m', 'benchmarks.workloads', 'robot', SECONDS, '--shipped-profile')
    ratios = [_cpu_over_floor(folder, 'robot', bare) for _ in range(RUNS)]
    note = 'it reads no file'
    yield Result('Robot from a bare publishing loop', 'CPU / floor', ratios, note=note)


def joints(folder: Path) -> Iterator[Result]:
    for work, command in _players(folder, 'joints'):
        ratios = [_cpu_over_floor(folder, 'joints', command) for _ in range(RUNS)]
        yield Result(work, 'CPU / floor', ratios)
        lateness = [_lateness_ms(command) for _ in range(RUNS)]
        yield Result(work, 'p99 lateness, ms', lateness, at_most=0.6)
    bare = ('-m', 'benchmarks.workloads', 'joints', SECONDS, '--shipped-profile')
    lateness = [_lateness_ms(bare) for _ in range(RUNS)]
    note = 'what this machine allows'
    yield Result('Joints from a bare publishing loop', 'p99 lateness, ms', lateness, note=note)


def large_archive(folder: Path) -> Iterator[Result]:
    messages = heapq.merge(traffic('joints', LARGE_SECONDS), _images(), key=operator.itemgetter(1))
    path = _record(folder / 'large.lac', [*topics_of('joints').values(), CAMERA], messages)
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


def _players(folder: Path, workload: str) -> Iterator[tuple[str, Sequence[object]]]:
    """Yield, for each kind of install, its title and the command that plays the workload."""
    topics = topics_of(workload).values()
    path = _record(folder / f'{workload}.lac', topics, traffic(workload, SECONDS))
    commands = {'': PLAY} if importlib.util.find_spec('isal') else {}
    for install, play in {**commands, ', no isal': PLAY_WITHOUT_ISAL}.items():
        command = (*play, path, '--wait-for-subscribers', *topics_of(workload))
        yield f'Playing {workload.title()}{install}', command


def _record(
    path: Path, topics: Iterable[Topic], messages: Iterable[tuple[str, int, bytes]]
) -> Path:
    return import_messages({'lac': path}, topics, messages, RecorderSettings(all=True))[0]


def _images() -> Iterator[tuple[str, int, bytes]]:
    """Yield 1280x720 photographs at 30 Hz."""
    images = [array_to_image(pixels) for pixels in photographs(1280, 720, 3)]
    for index in range(LARGE_SECONDS * 30):
        time_ns = START_NS + index * NS_PER_S // 30
        values = {'header': make_header(time_ns), **images[index % len(images)]}
        yield CAMERA.name, time_ns, encode(values, CAMERA.schema)


@contextlib.contextmanager
def _running(*words: object) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, *map(str, words)]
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
def _listening(callbacks: dict[Topic, Callable[[Any], object]]) -> Iterator[tuple[Any, Callable]]:
    """Yield a node on the default executor, and a function that spins it until a condition."""
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.node import Node

    from skelarm_recording.ros.message_types import message_class

    with contextlib.ExitStack() as stack:
        context = rclpy.Context()  # With none of our DDS profiles, as a user's node has none.
        context.init([])
        stack.callback(context.try_shutdown)
        node = Node('listener', context=context)
        executor = SingleThreadedExecutor(context=context)
        for topic, callback in callbacks.items():
            node.create_subscription(message_class(topic.type), topic.name, callback, 1000)
        executor.add_node(node)

        def until(condition: Callable[[], object]) -> None:
            deadline = time.monotonic() + 60
            while not condition():
                if time.monotonic() > deadline:
                    raise TimeoutError('playback did not deliver every message')
                executor.spin_once(0.1)

        yield node, until
        node.destroy_node()


def _cpu_over_floor(folder: Path, workload: str, command: Sequence[object]) -> float:
    """Return a player's CPU over that of the floor that takes its messages, from 1 s on."""
    path = folder / f'played{floor.SUFFIX}'
    with child({}, *floor_command(workload, path)) as taker, child({}, *command) as player:
        taker.wait_for(floor.FIRST_MESSAGE)
        time.sleep(1)
        player_before = player.cpu
        floor_before = taker.cpu
        # The player reads ahead, so its last seconds would flatter it.
        time.sleep(SECONDS - 3)
        return (player.cpu - player_before) / (taker.cpu - floor_before)


def _lateness_ms(command: Sequence[object]) -> float:
    """Return the p99 lateness of a publisher of Joints, from 1 s on."""
    due = [time_ns for _, time_ns, _ in traffic('joints', SECONDS)]
    arrivals: list[int] = []
    callbacks = {topics_of('joints')[JOINT_TOPIC]: lambda _: arrivals.append(time.monotonic_ns())}
    with _listening(callbacks) as (_, until), _running(*command):
        until(lambda: len(arrivals) == len(due))
    offsets = (np.array(arrivals) - due)[len(due) // SECONDS :]
    return float(np.percentile(offsets - offsets.min(), 99)) / MS


def _open_at(path: Path, seconds: float) -> float:
    began = time.perf_counter()
    with open_recording(path) as recording:
        schedule = Schedule(recording, recording.topics, PlaybackSettings(start_offset=seconds))
        for cue in schedule.messages_from(schedule.start_ns, restore=True):
            if not (cue.restored and cue.message and cue.message.data):
                break
    return time.perf_counter() - began


def _start_and_seek(path: Path, seconds: float) -> tuple[float, float]:
    from rcl_interfaces.srv import SetParameters
    from rclpy.parameter import Parameter

    images: list[Any] = []
    with _listening({CAMERA: images.append}) as (node, until):
        client = node.create_client(SetParameters, '/playback/set_parameters')
        began = time.perf_counter()
        with _running(*PLAY, path, '--start-paused') as player:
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
