"""The two halves of the ``demo`` verb, each with the real nodes in processes of their own."""

from __future__ import annotations

import contextlib
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import HistoryPolicy, QoSProfile

from skelarm_recording.errors import RecordingError
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import Values, to_values
from skelarm_recording.ros.message_types import message_class
from skelarm_recording.ros.runtime import ros_session

_TIMEOUT_S = 120.0
#: How long the subscriber goes on listening after playback has ended.
_QUIET_S = 0.5


def record_robot(prefix: Path, seconds: float, incident: Path, black_box: Sequence[str]) -> None:
    """Record the demo robot, until a second recorder has saved a snapshot too.

    Parameters
    ----------
    prefix, seconds
        The ``output`` and ``duration`` of the first recorder.
    incident
        The file that the second is to save.
    black_box
        The flags that make the second a black box with a trigger.
    """
    record = 'skelarm_recording', 'record', '--all', '--use-sim-time'
    flags = f'--duration={seconds}', f'--output={prefix}'
    other = *black_box, f'--output={incident}', '--ros-args', '-r', '__node:=black_box'
    with (
        ros_session(publishes=False) as session,
        _started('the recorder', *record, *flags) as recorder_ended,
        _started('the black box', *record, *other) as black_box_ended,
        _started('the demo robot', 'skelarm_recording.ros.demo_robot') as robot_ended,
    ):
        while not session.stop.wait(0.05) and not (recorder_ended() and incident.exists()):
            if (robot_ended() or black_box_ended()) and not session.stop.is_set():
                raise RecordingError('the demo was stopped')
        if session.stop.is_set():
            raise KeyboardInterrupt


def replay_and_listen(path: Path, topics: Collection[Topic]) -> dict[str, list[Values]]:
    """Play a file, and return what a subscriber heard on each topic."""
    heard: dict[str, list[Values]] = {topic.name: [] for topic in topics}
    with ros_session(publishes=False) as session, contextlib.ExitStack() as stack:
        node = Node('demo_listener', context=session.context)
        stack.callback(node.destroy_node)
        executor = SingleThreadedExecutor(context=session.context)
        stack.callback(executor.shutdown)
        executor.add_node(node)
        for topic in topics:
            node.create_subscription(
                message_class(topic.type),
                topic.name,
                _appender(topic, heard[topic.name]),
                QoSProfile(history=HistoryPolicy.KEEP_ALL),
            )
        words = ['play', str(path), '--wait-for-subscribers', *heard]
        playback_ended = stack.enter_context(_started('playback', 'skelarm_recording', *words))
        count = 0
        active = time.monotonic()
        while time.monotonic() < active + _QUIET_S:
            if session.stop.is_set():
                raise KeyboardInterrupt
            executor.spin_once(0.05)
            before = count
            count = sum(map(len, heard.values()))
            if not playback_ended() or count > before:
                active = time.monotonic()
    return heard


def _appender(topic: Topic, kept: list[Values]) -> Callable[[object], None]:
    return lambda message: kept.append(to_values(message, topic.schema))


@contextlib.contextmanager
def _started(name: str, *words: str) -> Iterator[Callable[[], bool]]:
    """Run ``python -m``, and yield a test of whether it has ended, which raises if it failed."""
    with tempfile.TemporaryFile('a+', errors='replace') as log:
        command = [sys.executable, '-m', *words]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        deadline = time.monotonic() + _TIMEOUT_S

        def ended() -> bool:
            code = process.poll()
            if code or (code is None and time.monotonic() > deadline):
                log.seek(0)
                cause = f'exited with code {code}' if code else f'took over {_TIMEOUT_S:g} s'
                raise RecordingError(f'{name} {cause}:\n{log.read().strip()}')
            return code == 0

        try:
            yield ended
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
