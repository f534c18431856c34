"""The ``live_view`` node, which is a separate process so that no page can slow a recorder."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

from rclpy.node import Node

from skelarm_recording.errors import report_errors
from skelarm_recording.messages.topics import (
    CAMERA_INFO,
    CAMERA_TYPES,
    JOINT_STATE,
    POINT_CLOUD,
    TF_MESSAGE,
)
from skelarm_recording.recorder.receiving.topic_filter import TopicFilter
from skelarm_recording.recording.selection import matches
from skelarm_recording.ros.parameters import declare_settings
from skelarm_recording.ros.receive_buffers import large_receive_buffers
from skelarm_recording.ros.rediscovery import request_announcements
from skelarm_recording.ros.runtime import ros_session
from skelarm_recording.ros.spinning import spinning
from skelarm_recording.ros.subscriptions import Subscriptions
from skelarm_recording.ros.topic_watch import with_resolved_names
from skelarm_recording.sampling.latched import STATIC_TOPICS
from skelarm_recording.viewer.live_events import LOG_TYPES
from skelarm_recording.viewer.live_topics import LiveTopics, sampler_settings
from skelarm_recording.viewer.runs import LiveRun
from skelarm_recording.viewer.scene import LiveScene, unavailable
from skelarm_recording.viewer.server import Viewer
from skelarm_recording.viewer.settings import LiveViewSettings

_DRAIN_PERIOD_S = 0.1
_DISCOVERY_PERIOD_S = 0.5
_NOT_DRAWN = (CAMERA_INFO, POINT_CLOUD, TF_MESSAGE)


def main() -> int:
    """Run the ``live_view`` executable."""
    return report_errors(lambda: run_live_view({}, sys.argv[1:]))


def run_live_view(defaults: Mapping[str, Any], ros_args: Sequence[str]) -> int:
    """Serve until signalled. The ROS arguments, or else `defaults`, give the settings."""
    with contextlib.ExitStack() as stack:
        session = stack.enter_context(ros_session(ros_args, publishes=False))
        node = Node('live_view', context=session.context)
        stack.callback(node.destroy_node)
        request_announcements(node)
        settings = declare_settings(node, LiveViewSettings, defaults)
        stack.enter_context(large_receive_buffers(node))
        subscriber = _Subscriber(node, settings)
        stack.callback(subscriber.close)
        topics = subscriber.topics
        run = LiveRun(
            topics.rows,
            'ROS topics',
            topics.status,
            topics.routes,
            topics.scene,
            topics.held_routes,
        )
        viewer = stack.enter_context(Viewer(run, settings.host, settings.port))
        stack.enter_context(spinning(node))
        node.get_logger().info(viewer.announcement)
        subscriber.run(session.stop)
    return 0


class _Subscriber:
    """Subscribes to the joints, the commands, the chosen topics or cameras, logs and the scene."""

    def __init__(self, node: Node, settings: LiveViewSettings) -> None:
        self._sampling = with_resolved_names(node, sampler_settings(settings))
        commands = (settings.command_topic,) if settings.command_topic else ()
        commanding = dataclasses.replace(self._sampling, topics=commands, exclude=())
        self._plot_filter = TopicFilter(self._sampling)
        self._command_filter = TopicFilter(with_resolved_names(node, commanding))
        self._command_topic = next(iter(self._command_filter.named), '')
        self._has_scene = not unavailable()
        self._subscriptions = Subscriptions(node, self._is_shown)
        self.topics = LiveTopics(self._sampling, self._command_topic, settings.robot_file)

    def _is_shown(self, name: str, kind: str) -> bool:
        if self._is_plotted(name, kind):
            return True
        is_used = kind in LOG_TYPES or (self._has_scene and LiveScene.wants(name, kind))
        if is_used and not matches(name, self._sampling.exclude):
            self.topics.unplotted.add(name)
        return name in self.topics.unplotted

    def _is_plotted(self, name: str, kind: str) -> bool:
        sampling = self._sampling
        if name == self._command_topic:
            return True
        if kind == JOINT_STATE and matches(name, sampling.joint_topics):
            return not matches(name, sampling.exclude)
        is_default = kind in CAMERA_TYPES or matches(name, STATIC_TOPICS)
        if kind in _NOT_DRAWN or not (sampling.topics or is_default):
            return False
        return self._plot_filter.matches(name, self._subscriptions.published)

    def run(self, stop: threading.Event) -> None:
        """Take messages until told to stop."""
        next_discovery = 0.0
        while not stop.wait(_DRAIN_PERIOD_S):
            self.topics.write(self._subscriptions.drain())
            if time.monotonic() >= next_discovery:
                next_discovery = time.monotonic() + _DISCOVERY_PERIOD_S
                self._discover()

    def close(self) -> None:
        """Stop taking messages."""
        self._subscriptions.close()

    def _discover(self) -> None:
        subscriptions = self._subscriptions
        absent = {}
        for topic in subscriptions.discover(recheck=True):
            self.topics.add_topic(topic)
        for topic_filter in (self._plot_filter, self._command_filter):
            absent.update(
                topic_filter.silence_causes(subscriptions.published, subscriptions.known)
            )
        hidden = {name for name, kind in subscriptions.published.items() if kind in _NOT_DRAWN}
        shown = {name: why for name, why in absent.items() if name not in hidden}
        self.topics.update_status({**shown, **subscriptions.refused})
