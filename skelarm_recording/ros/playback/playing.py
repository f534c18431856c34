"""Playback from start to end: wait for subscribers, play, and see the last message delivered."""

from __future__ import annotations

import collections
import contextlib
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from rclpy.node import Node

from skelarm_recording.errors import ParameterError
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.playback.lockstep import (
    Lockstep,
    OutputMessage,
    PlaybackError,
    default_trigger,
)
from skelarm_recording.playback.player import Player
from skelarm_recording.playback.read_ahead import ReadAhead
from skelarm_recording.playback.recorded_parameters import ParameterChange
from skelarm_recording.playback.schedule import CLOCK_TOPIC, Schedule, ScheduledMessage
from skelarm_recording.playback.selection import find_topics, select_topics
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.playback.stepping import Stepping
from skelarm_recording.recording.recording import Recording
from skelarm_recording.ros.message_types import definition_of
from skelarm_recording.ros.playback.graph_under_test import GraphUnderTest
from skelarm_recording.ros.playback.publishers import RosPublishers
from skelarm_recording.ros.playback.subscriber_discovery import (
    LONGEST_WAIT_S,
    SETTLE_S,
    SubscriberDiscovery,
)
from skelarm_recording.ros.rediscovery import request_announcements
from skelarm_recording.ros.runtime import ros_context

#: How long a node's services may take to appear, once the graph is steady.
_SERVICES_S = 1.0
_POLL_NS = 5_000_000
_LONGEST_WAIT_NS = 50_000_000


class _Stopped(Exception):
    """Playback was asked to end."""


class Playback:
    """Plays a recording through a node. Other threads reach the player only through `post`.

    Parameters
    ----------
    stopped
        Polled throughout; a true result ends playback.
    outputs
        In lockstep, the topics whose messages are collected in the attribute `outputs`.
    started
        Returns the processes that were started for a test, which playback waits for.
    changes
        In lockstep or steps, what to change in the parameters of the nodes under test, and when.
    """

    def __init__(
        self,
        node: Node,
        recording: Recording,
        settings: PlaybackSettings,
        stopped: Callable[[], object],
        outputs: Sequence[str] = (),
        started: Callable[[], Collection[int]] = tuple,
        changes: Sequence[ParameterChange] = (),
    ) -> None:
        request_announcements(node)
        self._changes = changes
        self._node = node
        self._settings = settings
        self._stopped = stopped
        self._log = recording.log
        self._logger = node.get_logger()
        self._commands: collections.deque[Callable[[], object]] = collections.deque()
        # The playing thread sleeps on a bare lock, which costs far less than a queue or an event.
        self._asleep = threading.Lock()
        self.ended = False
        self.warnings: list[str] = []
        self.outputs: list[OutputMessage] | None = [] if outputs else None
        self._lockstep = list(map(self._absolute, settings.lockstep))
        output_topics = list(dict.fromkeys([*self._lockstep, *map(self._absolute, outputs)]))
        topics = select_topics(recording, settings, self._warn)
        if settings.sends_clock:
            topics.pop(CLOCK_TOPIC, None)
        for name in list(topics):
            if output_topics and self._remapped(name) in output_topics:
                self._logger.info(f'not playing {name}: the node under test publishes it')
                del topics[name]
        # Cameras of other formats may be video, which decodes well only in order.
        stored = recording.recorded_log is not None
        self._cameras = {name for name, topic in topics.items() if topic.is_image and stored}
        self._publishers = RosPublishers(node, self._log, topics, settings)
        callers = self._publishers.callers.values()
        self._discovery = SubscriberDiscovery(
            node, list(self._publishers.publishers.values()), callers
        )
        self.schedule = Schedule(recording, self._publishers.topics, settings)
        self._awaited = [
            name
            for pattern in settings.wait_for_subscribers
            for name in self._find('wait_for_subscribers', pattern)
        ]
        self._trigger = self._find('trigger', settings.trigger)[0] if settings.trigger else ''
        self.player = Player(
            self.schedule, settings, self._publishers, self._read_ahead, self._warn
        )
        self.node_under_test: GraphUnderTest | None = None
        if settings.step or output_topics:
            self.node_under_test = GraphUnderTest(
                node,
                output_topics,
                self._publishers.publishers,
                self.player.published_clock.reading_ns,
                started,
                None if settings.step else self._lockstep,
            )

    def post(self, command: Callable[[], object]) -> None:
        """Have the playing thread run a command."""
        self._commands.append(command)
        self._wake()

    def run(self) -> None:
        """Play to the end, or until stopped.

        Raises
        ------
        PlaybackError
            If a wait timed out, or messages were too damaged to send.
        """
        player = self.player
        try:
            self._wait_for_subscribers()
            state = 'paused' if player.paused else 'playing'
            self._logger.info(f'{state}: {", ".join(self.schedule.topics)}')
            while not player.finished:
                self._wait_until(player.advance(time.monotonic_ns()))
            if self.node_under_test:
                self.node_under_test.check_for_wall_timers()
                self._report_latecomers(self.node_under_test)
            self._wait_for('an acknowledgement on', self._publishers.unacknowledged)
            self._wait_for('a reply from', self._publishers.unanswered)
            self._report_uncalled()
            self._sleep(0.05)  # Best-effort subscribers may still be reading shared memory.
        except _Stopped:
            pass
        finally:
            self.ended = True
            player.close()
            if self.node_under_test:
                self.node_under_test.close()
        slowed = player.slowed_ns / NS_PER_S
        in_lockstep = self.node_under_test is not None
        note = f'; the clock was slowed by {slowed:.1f} s' if slowed and not in_lockstep else ''
        self._logger.info(f'played {player.sent} messages, up to {player.position:.3f} s{note}')
        if player.unreadable:
            counts = ', '.join(f'{count} of {name}' for name, count in player.unreadable.items())
            raise PlaybackError(f'some messages could not be played: {counts}')

    def _warn(self, text: str) -> None:
        self.warnings.append(text)
        self._logger.warning(text)

    def _absolute(self, name: str) -> str:
        return name if name.startswith('/') else f'{self._node.get_namespace().rstrip("/")}/{name}'

    def _remapped(self, name: str) -> str:
        try:
            return self._node.resolve_topic_name(name)
        except RuntimeError:
            return name  # RosPublishers warns of a name that is not legal.

    def _find(self, parameter: str, pattern: str) -> list[str]:
        """Return the played topics that a pattern names, before remapping or else after."""
        publishers = self._publishers.publishers
        names = {publisher.topic_name: name for name, publisher in publishers.items()}
        names.update({name: name for name in publishers})
        return list(dict.fromkeys(names[name] for name in find_topics(parameter, pattern, names)))

    def _read_ahead(self, messages: Iterator[ScheduledMessage]) -> ReadAhead:
        return ReadAhead(messages, self._publishers.encode, self._wake, self._cameras)

    def _wake(self) -> None:
        with contextlib.suppress(RuntimeError):  # The thread is awake already.
            self._asleep.release()

    def _wait_until(self, until_ns: int) -> None:
        """Run a posted command, or else sleep until `until_ns` or the next `post`."""
        if self._stopped():
            raise _Stopped
        if self._commands:
            command = self._commands.popleft()
            command()
            return
        wait_ns = until_ns - time.monotonic_ns()
        if wait_ns > 0:
            self._asleep.acquire(True, min(wait_ns, _LONGEST_WAIT_NS) / NS_PER_S)

    def _poll(self, missing: Callable[[], Sequence[str]], seconds: float) -> Sequence[str]:
        """Wait up to `seconds` for `missing` to return nothing, and return its last result."""
        deadline = time.monotonic() + seconds
        while (names := missing()) and time.monotonic() < deadline:
            now_ns = time.monotonic_ns()
            # In lockstep an early tick would fire the node's timers before anyone listens.
            if not (self.player.finished or self.node_under_test):
                self.player.published_clock.tick(now_ns)
            self._wait_until(now_ns + _POLL_NS)
        return names

    def _sleep(self, seconds: float) -> None:
        self._poll(lambda: ['time'], seconds)

    def _wait_for(self, what: str, missing: Callable[[], Sequence[str]]) -> None:
        timeout = self._settings.timeout or float('inf')
        quiet = min(timeout, 1.0)
        names = self._poll(missing, quiet)
        if not names:
            return
        self._logger.info(f'waiting for {what} {", ".join(names)}')
        names = self._poll(missing, timeout - quiet)
        if names:
            raise PlaybackError(f'waited {timeout:g} s in vain for {what} {", ".join(names)}')

    def _unsubscribed(self, topics: Sequence[str]) -> list[str]:
        """Return the remapped names of the played topics that have no subscriber."""
        publishers = self._publishers.publishers
        wanted = (publishers[name] for name in topics)
        return [item.topic_name for item in wanted if not item.get_subscription_count()]

    def _wait_for_subscribers(self) -> None:
        self._wait_for('a subscriber on', lambda: self._unsubscribed(self._awaited))
        if self.node_under_test is None:
            self._poll(self._discovery.missing, LONGEST_WAIT_S)
            for topic in self._discovery.unconnected():
                self._warn(f'a subscriber of {topic} has not connected, and may miss messages')
        elif self._settings.step:
            self._start_stepping(self.node_under_test)
        else:
            self._start_lockstep(self.node_under_test)

    def _connect(self, graph: GraphUnderTest) -> None:
        """Wait until the nodes have started, and learn how to tell that they have finished."""
        for warning in graph.discover(self._poll):
            self._warn(warning)
        self._poll(graph.find_services, _SERVICES_S)
        if self._changes:
            unreachable = graph.expect_changes(self._changes, self._warn)
            self._wait_for('the parameter services of', unreachable)
            self.player.change_parameters = graph.change_parameters
        self._sleep(SETTLE_S)
        graph.ping()
        self._wait_for('a reply from', graph.busy)
        for warning in graph.try_calls(self._poll):
            self._warn(warning)

    def _start_stepping(self, graph: GraphUnderTest) -> None:
        self._wait_for('a publisher on', graph.subscribe)
        if not graph.types:
            self._wait_for_any_subscriber(list(self._publishers.publishers))
        self._connect(graph)
        self._logger.info(f'steps of {self._settings.step:g} s for {", ".join(graph.names)}')
        stepping = Stepping(graph, self.player.time_ns, self._settings.timeout)
        stepping.outputs = self.outputs
        self.player.lockstep = stepping

    def _report_latecomers(self, graph: GraphUnderTest) -> None:
        if late := graph.latecomers():
            text = f'{", ".join(late)} came after the start, and may have missed messages'
            if self.outputs is not None:
                raise PlaybackError(f'{text}. To wait for a node, name its topic among outputs')
            self._warn(text)

    def _report_uncalled(self) -> None:
        callers = self._publishers.callers.values()
        source = self._settings.service_requests
        if source and not callers:
            self._warn('service_requests is set, but no events of a service were played')
        for caller in callers:
            if not caller.has_requests:
                self._warn(f'{caller.name} was not called: no request was reported by a {source}')

    def _wait_for_any_subscriber(self, topics: Sequence[str]) -> None:
        def missing() -> list[str]:
            unsubscribed = self._unsubscribed(topics)
            return unsubscribed if len(unsubscribed) == len(topics) else []

        self._wait_for('a subscriber on', missing)

    def _start_lockstep(self, graph: GraphUnderTest) -> None:
        if self._trigger == CLOCK_TOPIC:
            raise ParameterError('trigger must be a recorded topic, not the clock')
        played = [self._trigger] if self._trigger else list(self._publishers.publishers)
        played = [name for name in played if name in self.schedule.topics]
        self._wait_for('a publisher on', graph.subscribe)
        self._wait_for_any_subscriber(played)
        self._connect(graph)
        candidates = [name for name in played if not self._unsubscribed([name])]
        inputs = [name for name in candidates if graph.listens_to(name)]
        trigger = default_trigger(self._log, inputs or candidates or played)
        self._logger.info(f'lockstep: {", ".join(self._lockstep)} must answer each {trigger}')
        for _ in graph.received():
            pass  # Discarded, as no frame caused these messages.
        lockstep = Lockstep(graph, self._lockstep, trigger, self._settings.timeout)
        lockstep.outputs = self.outputs
        self.player.lockstep = lockstep


class Replayed(NamedTuple):
    """The output topics, their messages, the nodes under test, and what was warned of."""

    topics: dict[str, Topic]
    messages: list[OutputMessage]
    nodes: list[str]
    warnings: list[str]


def collect_outputs(
    recording: Recording,
    settings: PlaybackSettings,
    outputs: Sequence[str],
    check: Callable[[], object],
    started: Callable[[], Collection[int]],
    changes: Sequence[ParameterChange] = (),
) -> Replayed:
    """Play in lockstep or steps in this process, and return what the nodes under test published.

    Parameters
    ----------
    outputs
        The topics to collect.
    check
        Is called throughout, and may end playback by raising.
    started
        Returns the ids of the processes that were started for the test.
    changes
        What to change in the parameters of the nodes under test, and when.
    """
    with ros_context() as context:
        node = Node('playback', context=context)
        try:
            playback = Playback(node, recording, settings, check, outputs, started, changes)
            playback.run()
        finally:
            node.destroy_node()
    assert playback.node_under_test is not None and playback.outputs is not None
    types = playback.node_under_test.types
    topics = {name: Topic(name, kind, definition_of(kind)) for name, kind in types.items()}
    return Replayed(topics, playback.outputs, playback.node_under_test.names, playback.warnings)
