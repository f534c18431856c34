"""The nodes under test in stepped playback, and how to tell that all of them have finished.

ROS has no sign for that, so three are combined:

- Every thread of the nodes' processes is asleep. This covers rclcpp's clock thread, executors
  with several threads, and whatever one node set off in another.
- Each node has replied to a parameter service, once for each message that it was sent. An executor
  serves subscriptions and timers first, so this covers a callback that is itself asleep.
- Playback listens to the topics between the nodes, to know who was sent how many messages.

A call costs as much as a message. So it is left out when every thread sleeps just where it did
after earlier calls were answered, which is not inside a callback.
"""

from __future__ import annotations

import collections
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.time import Time
from rosgraph_msgs.msg import Clock

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.playback.lockstep import PlaybackError
from skelarm_recording.playback.processes import (
    ProcessWatch,
    process_name,
    read_process_file,
    ros_processes,
)
from skelarm_recording.playback.schedule import CLOCK_TOPIC
from skelarm_recording.ros.dds_profile import TEST_PROFILE
from skelarm_recording.ros.playback.graph import Graph
from skelarm_recording.ros.playback.node_under_test import RosNodeUnderTest

#: Waits up to some seconds for a function to return nothing, and returns its last result.
Poll = Callable[[Callable[[], Sequence[str]], float], Sequence[str]]

#: Seconds for which the graph must stay the same, with the test profile and without. Whether two
#: other nodes have found each other cannot be seen, and may take until one announces itself again.
_STEADY_S, _STEADY_BY_DEFAULT_S = 0.5, 3.3
#: Seconds to wait for a process to finish starting, and for an input that has no publisher.
_START_S, _PUBLISHER_S = 10.0, 2.0
_LOOK_S = 0.05
_TRIAL_CALLS = 16
_MAX_IDLE_PLACES = 1000


def _have_test_profile(pids: Collection[int]) -> bool:
    """Return whether there are processes to look at, and each was started with the profile."""
    profile = TEST_PROFILE.encode()
    return bool(pids) and all(profile in read_process_file(pid, 'environ') for pid in pids)


class GraphUnderTest(RosNodeUnderTest):
    """The nodes that publish the output topics, and all that a played message can lead to.

    Parameters
    ----------
    played
        The publishers by recorded topic name.
    started
        Returns processes that belong to the test, which may not have loaded ROS yet.
    """

    def __init__(
        self,
        owner: Node,
        topics: Sequence[str],
        played: Mapping[str, Publisher],
        clock_ns: Callable[[], int],
        started: Callable[[], Collection[int]],
    ) -> None:
        super().__init__(owner, topics)
        self._owner, self._clock_ns, self._started = owner, clock_ns, started
        self._played = {name: publisher.topic_name for name, publisher in played.items()}
        self._processes = ProcessWatch()
        self._process_names: dict[int, str] = {}
        self._graph, self._looked_at, self._changed_at = Graph({}, {}, False), 0.0, 0.0
        self._subscribers: dict[str, set[str]] = {}
        self._own_clocks: dict[str, Publisher] = {}
        self._clocks_to_send: list[str] = []
        self._unwatched: set[str] = set()
        self._always_called: set[str] = set()
        self._idle_places: set[tuple[bytes, ...]] = set()
        self._calls_owed: collections.Counter[str] = collections.Counter()
        self._outputs: list[tuple[str, bytes]] = []
        self._is_finished = True

    @property
    def names(self) -> list[str]:
        """The nodes under test."""
        return sorted(self._names)

    def close(self) -> None:
        """Leave the ROS graph."""
        self._processes.close()
        super().close()

    def discover(self, poll: Poll) -> Iterator[str]:
        """Wait until the nodes have started, and listen to them. Yield warnings."""
        is_starting = poll(self._starting, _START_S)
        if not is_starting and self._unpublished():
            is_starting = poll(lambda: self._starting() or self._unpublished(), _PUBLISHER_S)
            is_starting = is_starting and poll(self._starting, _START_S)
        if is_starting:
            yield from self._drop_restless_processes()
        for topic in self._unpublished():
            yield f'nothing publishes {topic}, which a node under test subscribes to'
        self._names = self._under_test(self._graph)
        self._subscribers = self._graph.inputs(self._names)
        for topic in sorted(self._subscribers):
            if self._is_own_clock(topic):
                self._own_clocks[topic] = self._node.create_publisher(Clock, topic, 1)
            elif topic in self._graph.publishers and topic not in self._subscriptions:
                try:
                    self._listen(topic)
                except (FormatError, ParameterError) as error:
                    yield f'cannot count the messages on {topic}: {error}'
        clocks = (self._played[CLOCK_TOPIC], *self._own_clocks)
        for name in sorted(
            self._names.difference(*(self._subscribers.get(c, ()) for c in clocks))
        ):
            yield f'{name} is not on simulated time, so its timers and stamps will not repeat'

    def try_calls(self, poll: Poll) -> Iterator[str]:
        """Find the nodes whose sleep does not show that they have finished. Yield warnings."""
        for name, probe in self._probes.items():
            stirred = 0
            for _ in range(_TRIAL_CALLS):
                before = self._cpu_when_asleep()
                time.sleep(0.001)
                stirred += self._processes.cpu_ns() != before
                before = self._cpu_when_asleep()
                probe.begin(1)
                self._cpu_when_asleep()
                # It slept on the call, or wakes so often that it might do so only now and then.
                if probe.busy() or stirred > _TRIAL_CALLS // 2:
                    self._always_called.add(name)
                poll(self._unanswered, _START_S)
                if self._cpu_when_asleep() == before:
                    self._unwatched.add(name)
                    self._always_called.add(name)
                    yield (
                        f'the threads of {name} cannot be watched, so only a single-threaded '
                        'executor that also serves /clock will repeat'
                    )
                if name in self._always_called:
                    break
        for _ in super().received():
            pass  # Discarded, as nothing that was played caused these messages.

    def latecomers(self) -> list[str]:
        """Return the nodes that joined a topic of the test after `discover`, with the topic."""
        graph = self._read_graph()
        inputs = graph.inputs(self._under_test(graph))
        return sorted(
            f'{name} on {topic}'
            for now, then in (
                (graph.publishers, self._graph.publishers),
                (inputs, self._graph.subscribers),
            )
            for topic in now.keys() & {*inputs, *self.types}
            for name in now[topic] - then.get(topic, set())
        )

    def sent(self, topic: str) -> None:
        """Note that a message was published."""
        if topic == CLOCK_TOPIC:
            self._clocks_to_send = list(self._own_clocks)
        if topic not in self._played:  # A request to a service.
            self._is_finished = False
        elif self._played[topic] in self._subscribers or self._clocks_to_send:
            self._is_finished = False
            self._owe_calls(self._played[topic])

    def busy(self) -> list[str]:
        """Return the nodes or processes that have yet to finish with what was published.

        Raises
        ------
        PlaybackError
            If a node has left.
        """
        if self._is_finished:
            return self._unanswered()
        if waiting := self._unanswered() or self._running():
            return waiting
        for topic, payload in super().received():
            self._owe_calls(topic)
            if topic in self.types:
                self._outputs.append((topic, payload))
        places = self._processes.sleeping_places()
        if places in self._idle_places and not self._always_called & (+self._calls_owed).keys():
            self._calls_owed.clear()
        if called := sorted(+self._calls_owed):
            self._calls_owed.subtract(called)
            for name in called:
                self._probes[name].begin(1)
            return called
        if places and len(self._idle_places) < _MAX_IDLE_PLACES:
            self._idle_places.add(places)
        if self._clocks_to_send:
            topic = self._clocks_to_send.pop(0)
            reading = Time(nanoseconds=self._clock_ns()).to_msg()
            self._own_clocks[topic].publish(Clock(clock=reading))
            self._owe_calls(topic)
            return sorted(self._subscribers[topic])
        self._is_finished = True
        return []

    def received(self) -> Iterator[tuple[str, bytes]]:
        """Yield what the nodes have published on the output topics since the last call."""
        outputs, self._outputs = self._outputs, []
        return iter(outputs)

    def _owe_calls(self, topic: str) -> None:
        for name in self._subscribers.get(topic, set()) & self._probes.keys():
            self._calls_owed[name] += 1
            if name in self._unwatched:
                # A call may overtake the message, and a tick's timers run in the pass after it.
                self._calls_owed[name] += 2

    def _unanswered(self) -> list[str]:
        waiting = super().busy()
        for name, probe in self._probes.items():
            if probe.has_left:
                raise PlaybackError(f'{name} ended before the playback did')
        return waiting

    def _running(self) -> list[str]:
        if (pid := self._processes.running()) is None:
            return []
        if pid not in self._process_names:
            self._process_names[pid] = process_name(pid)
        return [self._process_names[pid]]

    def _cpu_when_asleep(self) -> list[int]:
        deadline = time.monotonic() + _STEADY_S
        while self._running() and time.monotonic() < deadline:
            time.sleep(0.00005)
        return self._processes.cpu_ns()

    def _read_graph(self) -> Graph:
        return Graph.seen_by(self._node, self._owner.get_fully_qualified_name())

    def _is_own_clock(self, topic: str) -> bool:
        return topic.startswith(f'{CLOCK_TOPIC}/') and topic not in self._graph.publishers

    def _under_test(self, graph: Graph) -> set[str]:
        topics = [*self._played.values(), *filter(self._is_own_clock, graph.subscribers)]
        return graph.downstream(topics, self._names)

    def _starting(self) -> list[str]:
        """Return what shows that nodes may still be starting."""
        now = time.monotonic()
        if now - self._looked_at < _LOOK_S:
            return ['discovery']
        self._looked_at, graph = now, self._read_graph()
        if graph != self._graph or not graph.is_named:
            self._graph, self._changed_at = graph, now
        if now - self._changed_at < _STEADY_S:
            return ['discovery']
        pids = self._find_processes()
        if now - self._changed_at < _STEADY_BY_DEFAULT_S and not _have_test_profile(pids):
            return ['discovery']
        return self._running()

    def _find_processes(self) -> set[int]:
        """Watch the domain's processes and the test's, and return those that have loaded ROS."""
        found = ros_processes(self._node.context.get_domain_id())
        self._processes.watch({*found, *self._started()})
        return found

    def _unpublished(self) -> list[str]:
        graph = self._graph
        topics = graph.inputs(self._under_test(graph)).keys() - graph.publishers.keys()
        return sorted(t for t in topics - {*self._played.values()} if not self._is_own_clock(t))

    def _drop_restless_processes(self) -> Iterator[str]:
        self._find_processes()
        watch = self._processes
        restless = set(watch.pids)
        for _ in range(100):
            restless = {pid for pid in restless if not watch.is_asleep(pid)}
            time.sleep(0.002)
        watch.watch(set(watch.pids) - restless)
        for pid in sorted(restless):
            yield f'{process_name(pid)} never sleeps, so playback will not wait for its threads'
