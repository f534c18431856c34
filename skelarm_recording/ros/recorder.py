"""The recorder node: its parameters, services and loop."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rclpy.node import Node
from std_srvs.srv import Trigger

from skelarm_recording.errors import RecordingError, WriteError
from skelarm_recording.recorder.control import Control, Wait
from skelarm_recording.recorder.settings import RecorderSettings
from skelarm_recording.recorder.world import World
from skelarm_recording.recorder.write_queue import FLUSH_INTERVAL
from skelarm_recording.ros.parameters import declare_settings, watch
from skelarm_recording.ros.recorder_reports import Reports
from skelarm_recording.ros.recorder_topics import TopicWatch, with_resolved_names
from skelarm_recording.ros.runtime import ros_session
from skelarm_recording.ros.spinning import spinning

SERVICES = ('start', 'stop', 'discard', 'pause', 'resume', 'split', 'snapshot')
#: Seconds between drains of the subscriptions, between looks at the graph, and between reviews.
DRAIN_INTERVAL, _GRAPH_INTERVAL, _REVIEW_INTERVAL = 0.05, 0.1, 1.0


def main() -> int:
    """Run the ``recorder`` executable."""
    from skelarm_recording.cli.main import report_errors

    return report_errors(lambda: record(sys.argv[1:], {}))


def record(ros_args: Sequence[str], defaults: Mapping[str, Any]) -> int:
    """Record with the settings that the ROS arguments, or else `defaults`, give."""
    with contextlib.ExitStack() as stack:
        session = stack.enter_context(ros_session(ros_args, publishes=False))
        node = Node('recorder', context=session.context)
        stack.callback(node.destroy_node)
        settings = with_resolved_names(node, declare_settings(node, RecorderSettings, defaults))
        recorder = _Recorder(node, settings)
        stack.enter_context(spinning(node))
        recorder.run(session.stop)
    return 0


class _Recorder:
    """The main thread drains and samples. Services run on the executor's, under the same lock."""

    def __init__(self, node: Node, settings: RecorderSettings) -> None:
        self._logger = node.get_logger()
        self._lock = threading.Lock()
        self._is_closing, self._taken_at = False, time.monotonic()
        self._topics = TopicWatch(node, settings, self._log)
        intake = self._topics.intake
        world = World(settings, intake.decode, live=True)
        world.now_ns = intake.now_ns
        if settings.image_encoding:
            from skelarm_recording.ros.image_conversion import image_converter

            warn = functools.partial(self._log, 'warning')
            world.convert = image_converter(settings.image_encoding, warn)
        clock = 'simulated' if intake.is_simulated else 'wall'
        self._control = Control(settings, world, clock, self._log)
        self._reports = Reports(node, self._control)
        if intake.is_simulated:
            self._log('info', 'use_sim_time is on: waiting for /clock')
        for name in SERVICES:
            serve = functools.partial(self._serve, getattr(self._control, name))
            node.create_service(Trigger, f'~/{name}', serve)
        watch(node, ('task', 'description', 'output'), self._change)

    def _log(self, level: str, text: str) -> None:
        # rclpy ties a level to each line that logs.
        if level == 'error':
            self._logger.error(text)
        elif level == 'warning':
            self._logger.warning(text)
        else:
            self._logger.info(text)

    def _change(self, name: str, value: Any) -> None:
        self._control.settings = dataclasses.replace(self._control.settings, **{name: value})

    def _serve(self, command: Callable[[], Wait], _: Any, response: Any) -> Any:
        try:
            with self._lock:
                if self._is_closing:
                    raise RecordingError('the recorder is shutting down')
                self._take(last=True)  # What came before the call belongs before it.
                wait = command()
            response.message, response.success = wait(), True
        except RecordingError as error:
            response.message, response.success = str(error), False
        with self._lock:
            self._reports.publish_status(self._topics.is_ready)
        return response

    def _take(self, last: bool = False) -> None:
        before, self._taken_at = self._taken_at, time.monotonic()
        if self._taken_at - before > FLUSH_INTERVAL and (session := self._control.feed.session):
            session.catch_up()
        try:
            self._topics.intake.deliver(self._control.feed, last)
        except WriteError as error:  # The next part could not be opened.
            self._control.failure = str(error)

    def run(self, stop: threading.Event) -> None:
        """Record until asked to stop or a limit is reached, and save. WriteError on a failure."""
        control, topics = self._control, self._topics
        chores: dict[Callable[[], object], list[float]] = {
            lambda: topics.update(control): [_GRAPH_INTERVAL, 0.0],
            control.tick: [FLUSH_INTERVAL, 0.0],
            self._review: [_REVIEW_INTERVAL, 0.0],
            lambda: self._reports.publish_status(topics.is_ready): [_GRAPH_INTERVAL, 0.0],
        }
        because = 'the recorder met an unexpected error'
        try:
            while not stop.is_set() and not control.limit:
                now = time.monotonic()
                with self._lock:
                    self._take()
                    for chore, timing in chores.items():
                        if now >= timing[1]:
                            timing[1] = now + timing[0] - DRAIN_INTERVAL / 2
                            chore()
                time.sleep(max(now + DRAIN_INTERVAL - time.monotonic(), 0.001))
            because = control.limit or 'the recorder was shut down'
        except BaseException:
            control.failure = because
            raise
        finally:
            self._close(because)
        if control.failure:
            raise WriteError(f'recording stopped: {control.failure}')

    def _review(self) -> None:
        self._control.review(time.monotonic(), self._topics.is_ready)
        self._reports.publish_diagnostics()

    def _close(self, because: str) -> None:
        control, wait = self._control, None
        if control.limit:
            self._log('error' if control.failure else 'info', f'stopping: {because}')
        try:
            with self._lock:
                self._is_closing = True
                self._reports.publish_status(self._topics.is_ready)
                if control.feed.session:
                    if not control.failure:
                        self._take(last=True)
                        self._topics.update(control, last=True)
                    wait = control.stop(because)
            if wait:
                wait()
        finally:
            self._reports.publish_status(self._topics.is_ready)
            self._reports.publish_diagnostics()


if __name__ == '__main__':
    sys.exit(main())
