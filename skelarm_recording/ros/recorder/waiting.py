"""The ``wait_for_recorder`` executable, which exits once a recorder is ready."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import time
from dataclasses import dataclass

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

from skelarm_recording.errors import ParameterError, RecordingError, report_errors
from skelarm_recording.ros.parameters import declare_settings
from skelarm_recording.ros.rediscovery import request_announcements
from skelarm_recording.ros.runtime import ros_cause, ros_session
from skelarm_recording.setting import setting


@dataclass(frozen=True)
class WaitSettings:
    """Which recorder to wait for, and how long."""

    recorder: str = setting('recorder', "the recorder's node name, relative to our namespace")
    timeout: float = setting(60.0, 'seconds after which to give up')


def main() -> int:
    """Run the ``wait_for_recorder`` executable."""
    return report_errors(_run)


def _run() -> int:
    with contextlib.ExitStack() as stack:
        session = stack.enter_context(ros_session(sys.argv[1:], publishes=False))
        node = Node(f'_wait_for_recorder_{os.getpid()}', context=session.context)
        stack.callback(node.destroy_node)
        request_announcements(node)
        settings = declare_settings(node, WaitSettings, {})
        status = _follow_status(node, settings.recorder)
        executor = SingleThreadedExecutor(context=session.context)
        stack.callback(executor.shutdown)
        executor.add_node(node)
        deadline = time.monotonic() + settings.timeout
        while not session.stop.is_set() and time.monotonic() < deadline:
            executor.spin_once(timeout_sec=0.1)
            if status.get('error'):
                raise RecordingError(f'{settings.recorder} has failed: {status["error"]}')
            if status.get('ready'):
                return 0
        if session.stop.is_set():
            raise RecordingError(f'stopped before {settings.recorder} was ready')
        raise RecordingError(f'{settings.recorder} was not ready in {settings.timeout:g} s')


def _follow_status(node: Node, recorder: str) -> dict[str, object]:
    """Return a dict that holds the recorder's latest status while the node spins."""
    status: dict[str, object] = {}

    def take(message: String) -> None:
        with contextlib.suppress(ValueError, TypeError):  # It is not a recorder's.
            status.update(json.loads(message.data))

    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    try:
        topic = node.resolve_topic_name(f'{recorder}/status')
    except (RuntimeError, ValueError) as error:
        raise ParameterError(f'{recorder!r} is no node name ({ros_cause(error)})') from error
    node.create_subscription(String, topic, take, latched)
    return status


if __name__ == '__main__':
    sys.exit(main())
