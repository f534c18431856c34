"""The playback node's services, parameters and keys."""

from __future__ import annotations

import functools
import sys
import threading
import time
from collections.abc import Callable, Mapping
from concurrent import futures
from typing import Any

from rclpy.node import Node
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger

from skelarm_recording.errors import ParameterError
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.playback.schedule import CLOCK_TOPIC
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.playback.terminal import progress_line, stepped_rate
from skelarm_recording.ros.parameters import watch
from skelarm_recording.ros.playback.playing import Playback
from skelarm_recording.ros.rosbag2_services import Handler, Rosbag2Services, doing

#: How long a service waits for the player before it reports a failure.
_REPLY_S = 5.0


class Controls:
    """Carries services, parameter changes and keys over to the playing thread."""

    def __init__(
        self, node: Node, playback: Playback, settings: PlaybackSettings, stop: threading.Event
    ) -> None:
        self._loops = settings.loop
        self._node = node
        self._playback = playback
        self._player = playback.player
        self._stop = stop
        self._warned_of_clock = False
        services = {
            'pause': lambda: self._pause(True),
            'resume': lambda: self._pause(False),
            'toggle_paused': lambda: self._pause(None),
            'play_next': self._play_next,
            'stop': self._end,
        }
        handlers: dict[str, Handler] = {
            **{name: doing(action) for name, action in services.items()},
            'is_paused': lambda _: {'paused': self._player.paused},
            'get_rate': lambda _: {'rate': float(self._player.rate)},
            'set_rate': self._set_rate,
            'seek': self._seek,
            'burst': self._burst,
            'play': lambda _: {'success': False},  # As rosbag2 answers while it is playing.
        }
        of_rosbag2 = Rosbag2Services(node, settings.rosbag2_name, handlers)
        for name, action in services.items():
            if name not in of_rosbag2.replaced:
                node.create_service(Trigger, f'~/{name}', functools.partial(self._serve, action))
        watch(node, ['rate', 'position'], self._change)
        self.keys: dict[str, Callable[[], object]] = {
            'space': lambda: playback.post(lambda: self._player.pause(not self._player.paused)),
            'right': lambda: playback.post(self._step),
            'up': lambda: self._step_rate(1),
            'down': lambda: self._step_rate(-1),
        }

    def status(self) -> str:
        """Return the progress line."""
        player = self._player
        schedule = self._playback.schedule
        length = (schedule.last_ns - schedule.begin_ns) / NS_PER_S
        return progress_line(player.position, length, player.rate, player.paused)

    def watch_clock(self) -> None:
        """Warn once if another node publishes the clock too."""
        clock = self._node.resolve_topic_name(CLOCK_TOPIC)
        if not self._warned_of_clock and self._node.count_publishers(clock) > 1:
            self._warned_of_clock = True
            self._node.get_logger().warning(
                f'another node also publishes {clock}, so time will jump between the two: '
                'stop it, or set publish_clock to false'
            )

    def _serve(self, action: Callable[[], str], _: Any, response: Any) -> Any:
        try:
            response.message = action()
            response.success = True
        except ParameterError as error:
            response.message = str(error)
        return response

    def _call(self, command: Callable[[], Any]) -> Any:
        """Run a command on the playing thread, and return its result."""
        future: futures.Future[Any] = futures.Future()
        self._playback.post(lambda: future.set_result(command()))
        self._wait(future.done)
        return future.result()

    def _wait(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _REPLY_S
        while not condition():
            if self._playback.ended:
                raise ParameterError('playback has ended')
            if time.monotonic() > deadline:
                raise ParameterError('playback is held up, and will do this when it can')
            time.sleep(0.001)

    def _pause(self, paused: bool | None) -> str:
        player = self._player
        self._call(lambda: player.pause(not player.paused if paused is None else paused))
        return f'{"paused" if player.paused else "playing"} at {player.position:.3f} s'

    def _step(self, count: int = 1) -> int:
        if self._player.paused:
            self._player.steps += count
        return self._player.stepped

    def _send_next(self, count: int) -> int:
        """Send up to so many messages at once, and return how many there were."""
        player = self._player
        before = self._call(lambda: self._step(count))
        seen = before
        while player.steps:
            self._wait(functools.partial(self._has_stepped_since, seen))
            seen = player.stepped
        return player.stepped - before

    def _has_stepped_since(self, stepped: int) -> bool:
        return not self._player.steps or self._player.stepped != stepped

    def _play_next(self) -> str:
        if not self._player.paused:
            raise ParameterError('play_next works only while paused')
        if not self._send_next(1):
            raise ParameterError('there is no next message')
        return f'paused at {self._player.position:.3f} s'

    def _burst(self, request: Any) -> Mapping[str, Any]:
        if not self._player.paused:
            raise ParameterError('burst works only while paused')
        if self._loops and not request.num_messages:
            raise ParameterError('with loop there is no end to burst to: give num_messages')
        return {'actually_burst': self._send_next(request.num_messages or sys.maxsize)}

    def _set_rate(self, request: Any) -> Mapping[str, Any]:
        if not request.rate > 0:
            raise ParameterError(f'the rate must be above 0, not {request.rate:g}')
        (result,) = self._node.set_parameters([Parameter('rate', value=request.rate)])
        if not result.successful:
            raise ParameterError(result.reason)
        return {}

    def _seek(self, request: Any) -> Mapping[str, Any]:
        """Go to a receive time. One before the beginning is the beginning."""
        schedule = self._playback.schedule
        time_ns = request.time.sec * NS_PER_S + request.time.nanosec
        if time_ns > schedule.end_ns:
            raise ParameterError(f'playback ends at {schedule.end_ns / NS_PER_S:.3f} s')
        self._call(lambda: self._player.seek(max(time_ns, schedule.begin_ns)))
        return {}

    def _end(self) -> str:
        self._stop.set()
        return f'stopped at {self._player.position:.3f} s'

    def _change(self, name: str, value: float) -> None:
        if name == 'rate':
            self._call(lambda: self._player.set_rate(value))
        else:
            position_ns = self._playback.schedule.seek_ns(value)
            self._call(lambda: self._player.seek(position_ns))

    def _step_rate(self, direction: int) -> None:
        rate = stepped_rate(self._player.rate, direction)
        self._node.set_parameters([Parameter('rate', value=rate)])
