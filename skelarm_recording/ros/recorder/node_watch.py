"""The nodes that are running, and their parameters. Nothing here waits for an answer."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator
from typing import Any

from rcl_interfaces.srv import GetParameters, ListParameters
from rclpy.node import Node
from rclpy.utilities import get_rmw_implementation_identifier

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.cdr import decode
from skelarm_recording.messages.topics import Topic
from skelarm_recording.recorder.control import RecorderControl
from skelarm_recording.recording.metadata import System
from skelarm_recording.recording.node_parameters import (
    ALL_LEFT_OUT,
    PARAMETER_EVENT,
    changed_values,
    stored_value,
)
from skelarm_recording.ros.message_types import definition_of
from skelarm_recording.ros.subscriptions import NotExecuted
from skelarm_recording.ros.topic_reader import TopicReader

#: Seconds between looks at the list of nodes, and before a request is sent again.
_GRAPH_INTERVAL_S, _RESEND_S = 0.5, 2.0
#: A node that is found within this many looks counts as there from the start: the list of
#: nodes can lag by a DDS heartbeat, which is 3 s.
_START_LOOKS = 10
_MAX_RESEND_S = 60.0
#: A node that is asked before it has found our client would block, trying to answer.
_MATCH_S = 0.25


class _Question:
    """Asks one node for the names of its parameters, and then for their values."""

    def __init__(self, node: Node, name: str, group: NotExecuted) -> None:
        self._node = node
        self.values = dict[str, Any]()
        self._list, self._get = (
            node.create_client(kind, f'{name}/{service}', callback_group=group)
            for kind, service in (
                (ListParameters, 'list_parameters'),
                (GetParameters, 'get_parameters'),
            )
        )
        #: The groups of names still to ask for; None until they are listed.
        self._names: list[list[str]] | None = None
        self._sent: set[int] = set()
        self._resend_at = time.monotonic() + _MATCH_S
        self._resend_s = _RESEND_S

    def poll(self) -> bool:
        """Take an answer or send a request. Return whether all values have come."""
        client: Any = self._list if self._names is None else self._get
        with client.handle:
            header, response = client.handle.take_response(client.srv_type.Response)
            if header is not None and header.request_id.sequence_number in self._sent:
                self._take(response)
                return self._names == [] or self.poll()
            if time.monotonic() >= self._resend_at and client.service_is_ready():
                request = client.srv_type.Request(
                    **{'names': self._names[-1]} if self._names else {}
                )
                self._sent.add(client.handle.send_request(request))
                self._resend_at = time.monotonic() + self._resend_s
                self._resend_s = min(2 * self._resend_s, _MAX_RESEND_S)
        return False

    def _take(self, response: Any) -> None:
        self._sent = set()
        self._resend_at = 0.0
        self._resend_s = _RESEND_S
        if self._names is None:
            self._names = [list(response.result.names)] if response.result.names else []
            return
        names = self._names.pop()
        if len(response.values) == len(names):
            for name, value in zip(names, response.values, strict=True):
                self.values[name] = stored_value(name, value.__getattribute__)
        elif len(names) > 1:  # A node answers nothing if one of the names has no value yet.
            self._names += names[len(names) // 2 :], names[: len(names) // 2]

    def close(self) -> None:
        """Destroy the clients."""
        for client in (self._list, self._get):
            self._node.destroy_client(client)


class NodeWatch:
    """Tells the recorder what is running. `unrecorded` are parameters that are commands."""

    def __init__(self, node: Node, recorder: RecorderControl, unrecorded: tuple[str, ...]) -> None:
        self._node = node
        self._recorder = recorder
        self._group = NotExecuted()
        self._unrecorded = unrecorded
        self._looks = 0
        self._looked_at = -math.inf
        self._present: set[str] = set()
        self._unanswered: dict[str, _Question | None] = {}
        self._from_start: set[str] = set()
        self._facts: System = {
            'ros_distro': os.environ.get('ROS_DISTRO', ''),
            'middleware': get_rmw_implementation_identifier(),
        }
        self._events: TopicReader | None = None
        if recorder.settings.node_parameters:
            topic = Topic('/parameter_events', PARAMETER_EVENT, definition_of(PARAMETER_EVENT))
            self._events = TopicReader(node, topic, self._group)
            self._events.match({(True, False)}, ())
        else:
            self._facts['parameters'] = ALL_LEFT_OUT

    def update(self) -> None:
        """Note new nodes, answers and changes."""
        if time.monotonic() - self._looked_at >= _GRAPH_INTERVAL_S:
            self._looked_at = time.monotonic()
            self._look_at_graph()
        for name, question in list(self._unanswered.items()):
            if question and question.poll():
                self._forget(name)
                self._note(name, question.values, None, name in self._from_start)
        for name, values, wall_ns in self._changes():
            self._note(name, values, wall_ns, False)
        self._recorder.note_system(self._present, self._unanswered, self._facts)

    def _note(self, name: str, values: dict[str, Any], wall_ns: int | None, is_old: bool) -> None:
        if name == self._node.get_fully_qualified_name():
            values = {key: values[key] for key in values if key not in self._unrecorded}
        self._recorder.note_parameters(name, values, wall_ns, is_old)

    def _look_at_graph(self) -> None:
        found = self._node.get_node_names_and_namespaces()
        present = {f'{space.rstrip("/")}/{name}' for name, space in found if name[:1] != '_'}
        for name in self._unanswered.keys() - present:
            self._forget(name)
        if self._recorder.settings.node_parameters:
            self._unanswered.update(dict.fromkeys(present - self._present))
        self._looks += 1
        if self._looks <= _START_LOOKS:
            self._from_start |= present
        self._present, self._from_start = present, self._from_start & present
        if unasked := [name for name, question in self._unanswered.items() if not question]:
            services = {name for name, _ in self._node.get_service_names_and_types()}
            for name in (name for name in unasked if f'{name}/list_parameters' in services):
                self._unanswered[name] = _Question(self._node, name, self._group)

    def _forget(self, name: str) -> None:
        if question := self._unanswered.pop(name):
            question.close()

    def _changes(self) -> Iterator[tuple[str, dict[str, Any], int]]:
        if self._events is None:
            return
        batch = self._events.take(0, math.inf, is_backlog=False)
        for payload, wall_ns in (
            zip(batch.payloads, batch.receive_ns, strict=True) if batch else ()
        ):
            try:
                event = decode(payload, self._events.topic.schema)
            except FormatError:
                continue
            if not event['node'].rpartition('/')[2].startswith('_'):
                yield event['node'], changed_values(event), int(wall_ns)
