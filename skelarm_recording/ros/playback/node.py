"""The playback node: its parameters, services and keys."""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any

from rclpy.node import Node
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger

from skelarm_recording.errors import ParameterError, RecordingWarning, report_errors
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.model.recording import Recording
from skelarm_recording.playback.schedule import CLOCK_TOPIC
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.playback.terminal import Terminal, progress_line, stepped_rate
from skelarm_recording.reading.finding import format_of
from skelarm_recording.reading.interleaved import interleave
from skelarm_recording.reading.opening import open_recording
from skelarm_recording.ros.parameters import declare_settings, watch
from skelarm_recording.ros.playback.run import PlaybackRun
from skelarm_recording.ros.runtime import ros_session
from skelarm_recording.ros.spinning import spinning

#: How long a service waits for the player before it reports a failure.
_REPLY_S = 5.0
#: How long a publish may block once playback has been asked to stop.
_STOP_S = 2.0


def main() -> int:
    """Run the ``playback`` executable."""
    return report_errors(lambda: play(sys.argv[1:], {}))


def play(ros_args: Sequence[str], defaults: Mapping[str, Any]) -> int:
    """Play with the settings that the ROS arguments, or else `defaults`, give."""
    with contextlib.ExitStack() as stack:
        session = stack.enter_context(ros_session(ros_args))
        # Under a launch file's use_sim_time, the node would wait for its own clock.
        on_wall_time = [Parameter('use_sim_time', value=False)]
        node = Node('playback', context=session.context, parameter_overrides=on_wall_time)
        stack.callback(node.destroy_node)
        settings = declare_settings(node, PlaybackSettings, defaults)
        if not settings.input:
            raise ParameterError('input is not set: name the recording to play')
        paths = (Path(name).expanduser() for name in (settings.input, *settings.more_inputs))
        recording, *others = (stack.enter_context(_open(path)) for path in paths)
        if others:
            recording = interleave([recording, *others])
            for note in recording.metadata.notes:
                node.get_logger().warning(note)
        run = PlaybackRun(node, recording, settings, session.stop.is_set)
        controls = _Controls(node, run, session.stop)
        stack.enter_context(spinning(node, controls.watch_clock if settings.sends_clock else None))
        terminal = stack.enter_context(contextlib.ExitStack())
        terminal.enter_context(
            Terminal(controls.keys if settings.keyboard else {}, controls.status)
        )
        # The read-ahead thread would otherwise hold up a due message for 5 ms.
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(0.0002)
        # A full garbage collection of all that ROS has imported would hold one up for 50 ms.
        stack.callback(gc.unfreeze)
        gc.freeze()
        if not _run_until_stopped(run, session.stop):
            terminal.close()
            text = 'playback is held up, as by a subscriber that does not read: exiting at once'
            warnings.warn(text, RecordingWarning, stacklevel=1)
            os._exit(0)  # A publisher cannot be destroyed while a thread is inside it.
    return 0


def _run_until_stopped(run: PlaybackRun, stop: threading.Event) -> bool:
    """Play on a thread, leaving the main one to signals. False if stuck in a publish."""
    pool = futures.ThreadPoolExecutor(1, 'playback')
    playing = pool.submit(run.run)
    pool.shutdown(wait=False)
    while not (playing.done() or stop.is_set()):
        futures.wait([playing], 0.2)
    if not (futures.wait([playing], _STOP_S).done or run.ended):
        return False
    playing.result()
    return True


def _open(path: Path) -> Recording:
    if format_of(path) != 'bag':
        return open_recording(path)
    from skelarm_recording.reading.bag_recording import open_bag_messages

    return open_bag_messages(path)


class _Controls:
    """Carries services, parameter changes and keys over to the playing thread."""

    def __init__(self, node: Node, run: PlaybackRun, stop: threading.Event) -> None:
        self._node, self._run, self._player, self._stop = node, run, run.player, stop
        self._warned_of_clock = False
        services = {
            'pause': lambda: self._pause(True),
            'resume': lambda: self._pause(False),
            'toggle_paused': lambda: self._pause(None),
            'play_next': self._play_next,
            'stop': self._end,
        }
        for name, action in services.items():
            node.create_service(Trigger, f'~/{name}', functools.partial(self._serve, action))
        watch(node, ['rate', 'position'], self._change)
        self.keys: dict[str, Callable[[], object]] = {
            'space': lambda: run.post(lambda: self._player.pause(not self._player.paused)),
            'right': lambda: run.post(self._step),
            'up': lambda: self._step_rate(1),
            'down': lambda: self._step_rate(-1),
        }

    def status(self) -> str:
        player, schedule = self._player, self._run.schedule
        length = (schedule.last_ns - schedule.begin_ns) / NS_PER_S
        return progress_line(player.position, length, player.rate, player.paused)

    def watch_clock(self) -> None:
        clock = self._node.resolve_topic_name(CLOCK_TOPIC)
        if not self._warned_of_clock and self._node.count_publishers(clock) > 1:
            self._warned_of_clock = True
            self._node.get_logger().warning(
                f'another node also publishes {clock}, so time will jump between the two: '
                'stop it, or set publish_clock to false'
            )

    def _serve(self, action: Callable[[], str], _: Any, response: Any) -> Any:
        try:
            response.message, response.success = action(), True
        except ParameterError as error:
            response.message = str(error)
        return response

    def _call(self, command: Callable[[], Any]) -> Any:
        """Run a command on the playing thread, and return its result."""
        future: futures.Future[Any] = futures.Future()
        self._run.post(lambda: future.set_result(command()))
        self._wait(future.done)
        return future.result()

    def _wait(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _REPLY_S
        while not condition():
            if self._run.ended:
                raise ParameterError('playback has ended')
            if time.monotonic() > deadline:
                raise ParameterError('playback is held up, and will do this when it can')
            time.sleep(0.001)

    def _pause(self, paused: bool | None) -> str:
        player = self._player
        self._call(lambda: player.pause(not player.paused if paused is None else paused))
        return f'{"paused" if player.paused else "playing"} at {player.position:.3f} s'

    def _step(self) -> int:
        if self._player.paused:
            self._player.steps += 1
        return self._player.stepped

    def _play_next(self) -> str:
        player = self._player
        if not player.paused:
            raise ParameterError('play_next works only while paused')
        before = self._call(self._step)
        self._wait(lambda: not player.steps)
        if player.stepped == before:
            raise ParameterError('there is no next message')
        return f'paused at {player.position:.3f} s'

    def _end(self) -> str:
        self._stop.set()
        return f'stopped at {self._player.position:.3f} s'

    def _change(self, name: str, value: float) -> None:
        if name == 'rate':
            self._call(lambda: self._player.set_rate(value))
        else:
            position_ns = self._run.schedule.seek_ns(value)
            self._call(lambda: self._player.seek(position_ns))

    def _step_rate(self, direction: int) -> None:
        rate = stepped_rate(self._player.rate, direction)
        self._node.set_parameters([Parameter('rate', value=rate)])
