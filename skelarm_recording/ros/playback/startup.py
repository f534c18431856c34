"""Which nodes are under test, and when they have all started."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator, Sequence

from rclpy.node import Node

from skelarm_recording.playback.processes import (
    ProcessWatch,
    process_name,
    read_process_file,
    ros_processes,
)
from skelarm_recording.playback.schedule import CLOCK_TOPIC
from skelarm_recording.ros.dds_profile import TEST_PROFILE
from skelarm_recording.ros.playback.graph import Graph, process_of

#: Waits up to some seconds for a function to return nothing, and returns its last result.
Poll = Callable[[Callable[[], Sequence[str]], float], Sequence[str]]

#: Seconds for which the graph must stay the same, with the test profile and without. Whether two
#: other nodes have found each other cannot be seen, and may take until one announces itself again.
_STEADY_S = 0.5
_STEADY_BY_DEFAULT_S = 3.3
#: Seconds to wait for a process to finish starting.
START_S = 10.0
#: Seconds to wait for an input that has no publisher.
_PUBLISHER_S = 2.0
_POLL_S = 0.05


class Startup:
    """Follows the graph and the processes until neither changes.

    Parameters
    ----------
    player
        The node that plays the topics `played`, which are named as remapped.
    started
        Returns processes that belong to the test, which may not have loaded ROS yet.
    in_steps
        Whether all that a played message can lead to is under test, and not only what is on its
        way to one of `outputs`.
    """

    def __init__(
        self,
        player: Node,
        played: Collection[str],
        outputs: Collection[str],
        processes: ProcessWatch,
        started: Callable[[], Collection[int]],
        in_steps: bool,
    ) -> None:
        self.graph = Graph(publishers={}, subscribers={}, participants={}, is_named=False)
        self._player = player
        self._played = played
        self._outputs = outputs
        self._processes = processes
        self._started = started
        self._in_steps = in_steps
        self._ros_pids: set[int] = set()
        self._polled_at = 0.0
        self._changed_at = 0.0

    def wait(self, poll: Poll) -> Iterator[str]:
        """Wait until the nodes have started, and watch their processes. Yield warnings."""
        is_starting = poll(self._starting, START_S)
        if not is_starting and self._unpublished():
            is_starting = poll(lambda: self._starting() or self._unpublished(), _PUBLISHER_S)
            if is_starting:
                is_starting = poll(self._starting, START_S)
        if is_starting:
            yield from self._drop_restless_processes()
        for topic in self._unpublished():
            yield f'nothing publishes {topic}, which a node under test subscribes to'

    def under_test(self, graph: Graph) -> set[str]:
        """Return the nodes under test in a graph."""
        sources = {name for topic in self._outputs for name in graph.publishers.get(topic, ())}
        topics = [*self._played, *filter(self.is_private_clock, graph.subscribers)]
        reached = graph.downstream(topics, sources)
        return reached if self._in_steps else reached & graph.upstream(self._outputs)

    def is_private_clock(self, topic: str) -> bool:
        """Return whether a topic is a clock that playback is to send for some nodes alone."""
        return topic.startswith(f'{CLOCK_TOPIC}/') and topic not in self.graph.publishers

    def watched_pids(self) -> set[int]:
        """Return the watched processes that have loaded ROS."""
        return self._ros_pids.intersection(self._processes.pids)

    def pid_of(self, node: str) -> int | None:
        """Return a node's process, if it is known and watched."""
        return process_of(self.graph.participants.get(node, b''), self.watched_pids())

    def latecomers(self) -> list[str]:
        """Return the nodes that joined a topic of the test after `wait`, with the topic."""
        graph = self._read_graph()
        inputs = graph.inputs(self.under_test(graph))
        late = []
        for topic in {*inputs, *self._outputs}:
            publishers = graph.publishers.get(topic, set())
            new_publishers = publishers - self.graph.publishers.get(topic, set())
            new_subscribers = inputs.get(topic, set()) - self.graph.subscribers.get(topic, set())
            late += [f'{name} on {topic}' for name in (*new_publishers, *new_subscribers)]
        return sorted(late)

    def _read_graph(self) -> Graph:
        return Graph.seen_by(self._player)

    def _starting(self) -> list[str]:
        """Return what shows that nodes may still be starting."""
        now = time.monotonic()
        if now - self._polled_at < _POLL_S:
            return ['discovery']
        graph = self._read_graph()
        self._polled_at = now
        if graph != self.graph or not graph.is_named:
            self.graph = graph
            self._changed_at = now
        if now - self._changed_at < _STEADY_S:
            return ['discovery']
        self._find_processes()
        is_alone = not self._in_steps and len(self.under_test(graph)) == 1
        is_quick = is_alone or _have_test_profile(self._ros_pids)
        if now - self._changed_at < _STEADY_BY_DEFAULT_S and not is_quick:
            return ['discovery']
        return self._processes.at_work()

    def _find_processes(self) -> None:
        """Watch the domain's processes and the test's; in lockstep, the nodes' own if known."""
        self._ros_pids = ros_processes(self._player.context.get_domain_id())
        self._processes.watch({*self._ros_pids, *self._started()})
        if not self._in_steps and not self._started():
            pids = list(map(self.pid_of, self.under_test(self.graph)))
            if all(pids):
                self._processes.watch(set(filter(None, pids)))

    def _unpublished(self) -> list[str]:
        graph = self.graph
        topics = graph.inputs(self.under_test(graph)).keys() - graph.publishers.keys()
        unplayed = topics.difference(self._played)
        return sorted(topic for topic in unplayed if not self.is_private_clock(topic))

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


def _have_test_profile(pids: Collection[int]) -> bool:
    """Return whether there are processes to look at, and each was started with the profile."""
    profile = TEST_PROFILE.encode()
    return bool(pids) and all(profile in read_process_file(pid, 'environ') for pid in pids)
