"""The recorder node: its parameters, services and loop."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter
from std_msgs.msg import String
from std_srvs.srv import Trigger

from skelarm_recording.errors import RecordingError, WriteError, report_errors
from skelarm_recording.memory import tune_allocator, tune_collector
from skelarm_recording.playback.terminal import Terminal
from skelarm_recording.recorder.control import RecorderControl, Wait
from skelarm_recording.ros.parameters import declare_settings, watch
from skelarm_recording.ros.receive_buffers import large_receive_buffers
from skelarm_recording.ros.recorder.marking import MARK, MarkReceiver
from skelarm_recording.ros.recorder.node_watch import NodeWatch
from skelarm_recording.ros.recorder.reports import Reports
from skelarm_recording.ros.rediscovery import request_announcements
from skelarm_recording.ros.rosbag2_services import Handler, Rosbag2Services, doing
from skelarm_recording.ros.runtime import ros_session
from skelarm_recording.ros.spinning import spinning
from skelarm_recording.ros.topic_watch import TopicWatch, with_resolved_names
from skelarm_recording.writing.settings import RecorderSettings

SERVICES = ('start', 'stop', 'discard', 'pause', 'resume', 'split', 'snapshot')
KEYS_HELP = (
    'space: pause   s: start   e: end and save   D: discard   m: mark   y: success   n: failure'
)
#: Seconds between passes of the main loop, each of which polls the graph.
_GRAPH_INTERVAL = 0.1
#: Seconds between reviews of the health.
_REVIEW_INTERVAL = 0.5


@dataclass
class _PeriodicTask:
    """Work for the main loop, every `interval` seconds."""

    work: Callable[[], object]
    interval: float
    due_at: float = 0.0

    def run_if_due(self, now: float) -> None:
        """Do the work in that pass of the loop which is nearest to its time."""
        if now >= self.due_at:
            self.due_at = now + self.interval - _GRAPH_INTERVAL / 2
            self.work()


def main() -> int:
    """Run the ``recorder`` executable."""

    return report_errors(lambda: record(sys.argv[1:], {}))


def record(ros_args: Sequence[str], defaults: Mapping[str, Any]) -> int:
    """Record with the settings that the ROS arguments, or else `defaults`, give."""
    tune_allocator()
    with contextlib.ExitStack() as stack:
        session = stack.enter_context(ros_session(ros_args, publishes=False))
        node = Node('recorder', context=session.context)
        stack.callback(node.destroy_node)
        request_announcements(node)
        # A Python package cannot define a service that takes text, but can refuse a parameter.
        about = ParameterDescriptor(description='set it to mark this moment', dynamic_typing=True)
        node.declare_parameter(MARK, '', about, ignore_override=True)
        settings = with_resolved_names(node, declare_settings(node, RecorderSettings, defaults))
        stack.enter_context(large_receive_buffers(node))
        recorder = _RecorderNode(node, settings)
        stack.callback(recorder.subscriptions.close)
        stack.enter_context(spinning(node))
        stack.enter_context(recorder.terminal())
        tune_collector()
        recorder.run(session.stop)
    return 0


class _RecorderNode:
    """The main thread drains the subscriptions. Services run on the executor's, under one lock."""

    def __init__(self, node: Node, settings: RecorderSettings) -> None:
        self._node = node
        self._logger = node.get_logger()
        self._lock = threading.RLock()
        self._is_closing = False
        self._reviews = 0
        convert = None
        if settings.image_encoding:
            from skelarm_recording.ros.recorder.image_conversion import image_converter

            warn = functools.partial(self._log, 'warning')
            convert = image_converter(settings.image_encoding, warn)
        clock = 'simulated' if node.get_parameter('use_sim_time').value else 'wall'
        recorder = RecorderControl(settings, clock, self._log, convert, self._logger.name)
        self._recorder = recorder
        self._topics = TopicWatch(node, recorder, self._log)
        self.subscriptions = self._topics.subscriptions
        self._nodes = NodeWatch(node, recorder, (MARK,))
        self._reports = Reports(node, recorder)
        if self.subscriptions.is_simulated:
            self._log('info', 'use_sim_time is on: waiting for /clock')
        of_rosbag2 = Rosbag2Services(node, settings.rosbag2_name, self._rosbag2_handlers())
        for name in SERVICES:
            if name not in of_rosbag2.replaced:
                serve = functools.partial(self._serve, getattr(recorder, name))
                node.create_service(Trigger, f'~/{name}', serve)
        watch(node, ('task', 'description', 'output', 'labels'), self._change)
        node.create_subscription(String, '~/mark', self._take_mark, 100)
        node.add_on_set_parameters_callback(MarkReceiver(node, self._mark).on_set_parameters)

    def _log(self, level: str, text: str) -> None:
        # rclpy ties a level to each line that logs.
        if level == 'error':
            self._logger.error(text)
        elif level == 'warning':
            self._logger.warning(text)
        else:
            self._logger.info(text)

    def _change(self, name: str, value: Any) -> None:
        with self._lock:
            if name == 'labels':
                self._recorder.label(value)
            else:
                self._recorder.configure(**{name: value})

    def _command(self, command: Callable[[], Wait]) -> tuple[bool, str]:
        """Run a command. Return whether it succeeded, and its reply or the cause."""
        recorder = self._recorder
        try:
            with self._lock:
                if self._is_closing:
                    raise RecordingError('the recorder is shutting down')
                self._drain(last=True)  # What came before the call belongs before it.
                queue_before = recorder.queue
                wait = command()
                if queue_before and queue_before is not recorder.queue:  # Its labels went with it.
                    labels = list(recorder.settings.labels)
                    self._node.set_parameters(
                        [Parameter('labels', Parameter.Type.STRING_ARRAY, labels)]
                    )
            result = True, wait()
        except RecordingError as error:
            result = False, str(error)
        with self._lock:
            self._reports.publish_status(self._topics.is_ready)
        return result

    def _serve(self, command: Callable[[], Wait], _: Any, response: Any) -> Any:
        response.success, response.message = self._command(command)
        return response

    def _rosbag2_handlers(self) -> dict[str, Handler]:
        recorder = self._recorder

        def require(command: Callable[[], Wait]) -> None:
            is_done, reply = self._command(command)
            if not is_done:
                raise RecordingError(reply)

        return {
            'pause': doing(lambda: require(recorder.pause)),
            'resume': doing(lambda: require(recorder.resume)),
            'is_paused': lambda _: {'paused': recorder.state in ('paused', 'stopped')},
            'split_bagfile': doing(lambda: require(recorder.split)),
            'snapshot': doing(lambda: require(recorder.snapshot)),
        }

    def _mark(self, text: str) -> str:
        """Mark this moment. Return why that is refused, or ''."""
        is_done, reply = self._command(lambda: self._recorder.mark(text))
        return '' if is_done else reply

    def _take_mark(self, message: String) -> None:
        if refusal := self._mark(message.data):
            self._log('warning', f'the mark {message.data[:80]!r} is not recorded: {refusal}')

    def terminal(self) -> Terminal:
        """Return the keys and the status line."""
        recorder = self._recorder
        commands = {
            'space': recorder.toggle_paused,
            's': recorder.start,
            'e': lambda: recorder.stop('a key ended it'),
            'D': recorder.discard,
            'm': lambda: recorder.mark('key press'),
            'y': lambda: recorder.label_outcome(True),
            'n': lambda: recorder.label_outcome(False),
        }

        def press(command: Callable[[], Wait]) -> None:
            is_done, reply = self._command(command)
            if not is_done or reply.startswith('labelled'):
                self._log('info' if is_done else 'warning', reply)

        keys = {key: functools.partial(press, command) for key, command in commands.items()}
        return Terminal(
            keys if recorder.settings.keyboard else {}, lambda: recorder.state, KEYS_HELP
        )

    def _drain(self, last: bool = False) -> None:
        self._recorder.write(self.subscriptions.drain(last))
        self._nodes.update()
        self._recorder.tick()

    def run(self, stop: threading.Event) -> None:
        """Record until asked to stop or a limit is reached, and save. WriteError on a failure."""
        recorder = self._recorder
        topics = self._topics
        draining = _PeriodicTask(self._drain, self.subscriptions.interval)
        tasks = [
            draining,
            _PeriodicTask(lambda: topics.update(recorder), _GRAPH_INTERVAL),
            _PeriodicTask(self._review, _REVIEW_INTERVAL),
            _PeriodicTask(lambda: self._reports.publish_status(topics.is_ready), _GRAPH_INTERVAL),
        ]
        because = 'the recorder met an unexpected error'
        try:
            while not stop.is_set() and not recorder.limit:
                now = time.monotonic()
                with self._lock:
                    draining.interval = self.subscriptions.interval
                    for task in tasks:
                        task.run_if_due(now)
                time.sleep(max(now + _GRAPH_INTERVAL - time.monotonic(), 0.001))
            because = recorder.limit or 'the recorder was shut down'
        except BaseException:
            recorder.failure = because
            raise
        finally:
            self._close(because)
        if recorder.failure:
            raise WriteError(f'recording stopped: {recorder.failure}')

    def _review(self) -> None:
        self._recorder.review(time.monotonic(), self._topics.is_ready)
        self._reviews += 1
        if self._reviews % 2:
            self._publish_diagnostics()

    def _publish_diagnostics(self) -> None:
        reader = self.subscriptions.readers.get(self._reports.diagnostics_topic)
        self._reports.publish_diagnostics(own_subscriptions=len(reader.offers) if reader else 0)

    def _close(self, because: str) -> None:
        recorder = self._recorder
        wait = None
        if recorder.limit:
            self._log('error' if recorder.failure else 'info', f'stopping: {because}')
        try:
            with self._lock:
                self._is_closing = True
                self._reports.publish_status(self._topics.is_ready)
                if not recorder.failure:
                    self._drain(last=True)
                    self._topics.update(recorder, last=True)
                    self._drain(last=True)  # With the losses that the update has found.
                if recorder.queue:
                    wait = recorder.stop(because)
            if wait:
                wait()
        finally:
            recorder.close(because)
            self._reports.publish_status(self._topics.is_ready)
            self._publish_diagnostics()
