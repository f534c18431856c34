"""The nodes under test in lockstep and in steps, and how to tell that all of them have finished.

ROS has no sign for that, so three are combined:

- Every thread of the nodes' processes is asleep. This covers rclcpp's clock thread, executors
  with several threads, and whatever one node set off in another.
- Each node has replied to a parameter service, once for each message that it was sent. An executor
  serves subscriptions and timers first, so this covers a callback that is itself asleep.
- Playback listens to the topics between the nodes, to know who was sent how many messages.

A call costs as much as a message. So it is left out when every thread sleeps just where it did
after earlier calls were answered, which is not inside a callback. For a node that has no service
to call, its threads must be back where they slept at the start.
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
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.playback.idle_checks import RestingPlaces, TimeoutWatch
from skelarm_recording.playback.lockstep import PlaybackError
from skelarm_recording.playback.processes import ProcessWatch
from skelarm_recording.playback.recorded_parameters import ParameterChange
from skelarm_recording.playback.schedule import CLOCK_TOPIC
from skelarm_recording.ros.playback.node_under_test import RosNodeUnderTest
from skelarm_recording.ros.playback.parameter_setter import ParameterSetter
from skelarm_recording.ros.playback.startup import START_S, Poll, Startup

_TRIAL_CALLS = 16
_MAX_IDLE_PLACES = 1000
#: Seconds to wait, in a trial call, for the processes to sleep.
_SLEEP_S = 0.5
#: The endings of topics on which nodes report about themselves, mostly on wall time.
_REPORTS = ('/diagnostics', '/status')
#: The node that tf2 makes for a listener. It has no services, and its callbacks never sleep.
_TF_LISTENER = '/transform_listener_impl_'


class GraphUnderTest(RosNodeUnderTest):
    """The nodes that publish the output topics, and those that take part in making them.

    In steps these are all that a played message can lead to, and in lockstep only those on its way
    to an output.

    Parameters
    ----------
    played
        The publishers by recorded topic name.
    started
        Returns processes that belong to the test, which may not have loaded ROS yet.
    answered
        In lockstep, the topics on which each frame is answered. None in steps.
    """

    def __init__(
        self,
        owner: Node,
        topics: Sequence[str],
        played: Mapping[str, Publisher],
        clock_ns: Callable[[], int],
        started: Callable[[], Collection[int]],
        answered: Collection[str] | None,
    ) -> None:
        super().__init__(owner, topics)
        self._clock_ns = clock_ns
        self._played = {name: publisher.topic_name for name, publisher in played.items()}
        self._processes = ProcessWatch()
        self._answered = answered or ()
        self._in_steps = answered is None
        self._startup = Startup(
            owner, self._played.values(), topics, self._processes, started, self._in_steps
        )
        self._graph = self._startup.graph
        self._subscribers: dict[str, set[str]] = {}
        self._private_clocks: dict[str, Publisher] = {}
        self._clocks_to_send: list[str] = []
        self._unwatched: set[str] = set()
        self._always_called: set[str] = set()
        self._idle_places: set[tuple[bytes, ...]] = set()
        self._calls_owed: collections.Counter[str] = collections.Counter()
        self._outputs: list[tuple[str, bytes]] = []
        self._is_finished = True
        self._resting_places: dict[str, RestingPlaces] = {}
        self._timeouts: TimeoutWatch | None = None
        self._repeatable: set[str] = set()
        self._has_ticked = False
        self._setter: ParameterSetter | None = None

    @property
    def names(self) -> list[str]:
        """The nodes under test."""
        return sorted(self._names)

    def listens_to(self, topic: str) -> bool:
        """Return whether a node under test subscribes to a played topic."""
        return self._played[topic] in self._subscribers

    def close(self) -> None:
        """Leave the ROS graph."""
        self._processes.close()
        super().close()

    def discover(self, poll: Poll) -> Iterator[str]:
        """Wait until the nodes have started, and listen to them. Yield warnings."""
        yield from self._startup.wait(poll)
        self._graph = self._startup.graph
        self._names = self._startup.under_test(self._graph)
        self._subscribers = self._graph.inputs(self._names)
        if self._in_steps:
            self._watch_timeouts()
        for topic in sorted({*self._subscribers, *self._repeatable}):
            if self._startup.is_private_clock(topic):
                self._private_clocks[topic] = self._node.create_publisher(Clock, topic, 1)
            elif topic in self._graph.publishers and topic not in self._subscriptions:
                try:
                    self._listen(topic)
                except (FormatError, ParameterError) as error:
                    yield f'cannot count the messages on {topic}: {error}'
        for topic in sorted(self._subscribers.keys() & self._played.values()):
            for name in sorted(self._graph.publishers.get(topic, set()) & self._names):
                yield f'{name} publishes {topic}, which is also played: exclude it, if it is old'
        if self._in_steps:
            clocks = (self._played[CLOCK_TOPIC], *self._private_clocks)
            on_clock = (self._subscribers.get(topic, ()) for topic in clocks)
            for name in sorted(self._names.difference(*on_clock).difference(self._tf_listeners())):
                yield f'{name} is not on simulated time, so its timers and stamps will not repeat'

    def try_calls(self, poll: Poll) -> Iterator[str]:
        """Find the nodes whose sleep does not show that they have finished. Yield warnings."""
        for name, probe in self._probes.items():
            wakings = 0
            for _ in range(_TRIAL_CALLS):
                before = self._cpu_when_asleep()
                time.sleep(0.001)
                if self._processes.cpu_ns() != before:
                    wakings += 1
                before = self._cpu_when_asleep()
                probe.begin(round_trips=1)
                self._cpu_when_asleep()
                # It slept on the call, or wakes so often that it might do so only now and then.
                if probe.busy() or wakings > _TRIAL_CALLS // 2:
                    self._always_called.add(name)
                poll(self._unanswered, START_S)
                if self._cpu_when_asleep() == before:
                    self._unwatched.add(name)
                    self._always_called.add(name)
                    yield (
                        f'the threads of {name} cannot be watched, so only a single-threaded '
                        'executor that also serves /clock will repeat'
                    )
                if name in self._always_called:
                    break
        yield from self._watch_nodes_without_services()
        for _ in super().received():
            pass  # Discarded, as nothing that was played caused these messages.

    def expect_changes(
        self, changes: Sequence[ParameterChange], warn: Callable[[str], object]
    ) -> Callable[[], list[str]]:
        """Prepare to change parameters. The result gives the nodes that cannot be reached yet."""
        relevant = [change for change in changes if change.node in self._names]
        self._setter = ParameterSetter(self._node, relevant, warn)
        return self._setter.unreachable

    def change_parameters(self, position_ns: int) -> bool:
        """Make the next change if it is due by a position, and return whether it was."""
        is_sent = self._setter is not None and self._setter.send_due(position_ns)
        if is_sent:
            self._is_finished = False
        return is_sent

    def check_for_wall_timers(self) -> None:
        """Hold the clock until the threads that wait for wall time have woken.

        Raises
        ------
        PlaybackError
            If that leads to an output, or to a message on the way to one.
        """
        if not (self._timeouts and self._timeouts.hold()):
            return
        for topic in self._collect():
            if topic in self._repeatable:
                hint = '' if self.types else '. To ignore it, name the outputs in lockstep'
                raise PlaybackError(
                    f'{", ".join(sorted(self._graph.publishers[topic]))} cannot be stepped: '
                    f'{topic} had a message while the clock stood still at '
                    f'{self._clock_ns() / NS_PER_S:.3f} s. A timer or thread waits on wall time, '
                    f"as with create_wall_timer, a sleep, or rclcpp's EventsExecutor{hint}"
                )

    def latecomers(self) -> list[str]:
        """Return the nodes that joined a topic of the test after `discover`, with the topic."""
        return self._startup.latecomers()

    def sent(self, topic: str) -> None:
        """Note that a message was published."""
        if topic == CLOCK_TOPIC:
            self._clocks_to_send = list(self._private_clocks)
            self._has_ticked = True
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
            If a node has left, or cannot be stepped.
        """
        if self._is_finished and (self._in_steps or not self._collect()):
            return self._unanswered()
        if waiting := self._unanswered() or self._processes.at_work() or self._not_resting():
            return waiting
        self._collect()
        places = self._processes.sleeping_places()
        owed = [name for name, count in self._calls_owed.items() if count > 0]
        if places in self._idle_places and self._always_called.isdisjoint(owed):
            self._calls_owed.clear()
        elif owed:
            owed.sort()
            self._calls_owed.subtract(owed)
            for name in owed:
                self._probes[name].begin(round_trips=1)
            return owed
        if places and len(self._idle_places) < _MAX_IDLE_PLACES:
            self._idle_places.add(places)
        if self._clocks_to_send:
            topic = self._clocks_to_send.pop(0)
            reading = Time(nanoseconds=self._clock_ns()).to_msg()
            self._private_clocks[topic].publish(Clock(clock=reading))
            self._owe_calls(topic)
            return sorted(self._subscribers[topic])
        self._is_finished = True
        if self._has_ticked and self._timeouts and self._timeouts.has_time():
            self._has_ticked = False
            self.check_for_wall_timers()
        return [] if self._is_finished else self.busy()

    def received(self) -> Iterator[tuple[str, bytes]]:
        """Yield what the nodes have published on the output topics since the last call."""
        outputs = self._outputs
        self._outputs = []
        return iter(outputs)

    def _collect(self) -> list[str]:
        """Take what the nodes have published, and return the topic of each message."""
        topics = []
        for topic, payload in super().received():
            self._is_finished = False
            self._owe_calls(topic)
            topics.append(topic)
            if topic in self.types:
                self._outputs.append((topic, payload))
        return topics

    def _watch_timeouts(self) -> None:
        """Choose the threads and topics for `check_for_wall_timers`."""
        located = list(map(self._startup.pid_of, self._names))
        pids = set(filter(None, located)) if all(located) else self._startup.watched_pids()
        self._timeouts = TimeoutWatch(self._processes, pids)
        graph = self._graph
        if self.types:
            self._repeatable = {*self.types, *graph.inputs(graph.upstream(self.types))}
        elif self._timeouts.threads():  # With no output named, any topic may be one.
            self._repeatable = {
                topic
                for topic, names in graph.publishers.items()
                if names & self._names and not topic.endswith(_REPORTS)
            }

    def _tf_listeners(self) -> set[str]:
        return {name for name in self._names if _TF_LISTENER in name}

    def _watch_nodes_without_services(self) -> Iterator[str]:
        """Note where their threads rest, unless an answer shows that they have finished."""
        answering = (self._graph.publishers.get(topic, ()) for topic in self._answered)
        silent = self._names.difference(self._probes, self._tf_listeners(), *answering)
        called = set(map(self._startup.pid_of, self._probes))
        self._cpu_when_asleep()
        for name in sorted(silent):
            pid = self._startup.pid_of(name)
            if pid and pid in called:
                yield f'{name} has no parameter services, so a callback that sleeps is not seen'
            elif pid and (places := RestingPlaces(self._processes, pid)).are_shown:
                self._resting_places[f'{name}, which has no parameter services,'] = places
            elif self._in_steps:
                raise PlaybackError(
                    f'{name} cannot be stepped: it has no parameter services, and its threads '
                    'cannot be watched, so nothing shows when it has finished'
                )
            else:
                yield f'{name} has no parameter services, so its inputs may race each other'

    def _not_resting(self) -> list[str]:
        """Return the nodes with no service that are not at rest, once all processes sleep."""
        away = [name for name, places in self._resting_places.items() if not places.are_taken()]
        if self._resting_places and not away and self._processes.has_run_since():
            # A callback may have ended its sleep meanwhile, with its output still in transit.
            return list(self._resting_places)
        return away

    def _owe_calls(self, topic: str) -> None:
        for name in self._subscribers.get(topic, set()) & self._probes.keys():
            self._calls_owed[name] += 1
            if name in self._unwatched:
                # A call may overtake the message, and a tick's timers run in the pass after it.
                self._calls_owed[name] += 2

    def _unanswered(self) -> list[str]:
        waiting = super().busy()
        if self._setter:
            waiting += self._setter.busy()
        for name, probe in self._probes.items():
            if probe.has_left:
                raise PlaybackError(f'{name} ended before the playback did')
        return waiting

    def _cpu_when_asleep(self) -> list[int]:
        deadline = time.monotonic() + _SLEEP_S
        while self._processes.running() and time.monotonic() < deadline:
            time.sleep(0.00005)
        return self._processes.cpu_ns()
