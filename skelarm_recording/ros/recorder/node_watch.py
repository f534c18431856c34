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
from skelarm_recording.ros.topic_reader import Offer, TopicReader

#: Seconds between polls of the list of nodes.
_GRAPH_INTERVAL_S = 0.5
#: Seconds before a request is sent again. They double each time.
_RESEND_S = 2.0
_MAX_RESEND_S = 60.0
#: A node that is found within this many polls counts as there from the start: the list of
#: nodes can lag by a DDS heartbeat, which is 3 s.
_START_POLLS = 10
#: A node that is asked before it has found our client would block, trying to answer.
_MATCH_S = 0.25


class _ParameterQuery:
    """Asks one node for the names of its parameters, and then for their values."""

    def __init__(self, node: Node, name: str, group: NotExecuted) -> None:
        self._node = node
        self.values = dict[str, Any]()
        self._list = node.create_client(
            ListParameters, f'{name}/list_parameters', callback_group=group
        )
        self._get = node.create_client(
            GetParameters, f'{name}/get_parameters', callback_group=group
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
                request = client.srv_type.Request()
                if self._names:
                    request.names = self._names[-1]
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
            middle = len(names) // 2
            self._names += [names[middle:], names[:middle]]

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
        self._polls = 0
        self._polled_at = -math.inf
        self._present: set[str] = set()
        self._unanswered: dict[str, _ParameterQuery | None] = {}
        self._from_start: set[str] = set()
        self._facts: System = {
            'ros_distro': os.environ.get('ROS_DISTRO', ''),
            'middleware': get_rmw_implementation_identifier(),
        }
        self._events: TopicReader | None = None
        if recorder.settings.node_parameters:
            topic = Topic('/parameter_events', PARAMETER_EVENT, definition_of(PARAMETER_EVENT))
            self._events = TopicReader(node, topic, self._group)
            self._events.match({Offer(reliable=True, latched=False)}, ())
        else:
            self._facts['parameters'] = ALL_LEFT_OUT

    def update(self) -> None:
        """Note new nodes, answers and changes."""
        if time.monotonic() - self._polled_at >= _GRAPH_INTERVAL_S:
            self._polled_at = time.monotonic()
            self._poll_graph()
        for name, query in list(self._unanswered.items()):
            if query and query.poll():
                self._forget(name)
                self._note(name, query.values, None, name in self._from_start)
        for name, values, wall_ns in self._changes():
            self._note(name, values, wall_ns, is_from_start=False)
        self._recorder.note_system(self._present, self._unanswered, self._facts)

    def _note(
        self, name: str, values: dict[str, Any], wall_ns: int | None, is_from_start: bool
    ) -> None:
        if name == self._node.get_fully_qualified_name():
            values = {key: values[key] for key in values if key not in self._unrecorded}
        self._recorder.note_parameters(name, values, wall_ns, is_from_start)

    def _poll_graph(self) -> None:
        found = self._node.get_node_names_and_namespaces()
        present = {
            f'{space.rstrip("/")}/{name}' for name, space in found if not name.startswith('_')
        }
        for name in self._unanswered.keys() - present:
            self._forget(name)
        if self._recorder.settings.node_parameters:
            self._unanswered.update(dict.fromkeys(present - self._present))
        self._polls += 1
        if self._polls <= _START_POLLS:
            self._from_start |= present
        self._present = present
        self._from_start &= present
        if unasked := [name for name, query in self._unanswered.items() if not query]:
            services = {name for name, _ in self._node.get_service_names_and_types()}
            for name in unasked:
                if f'{name}/list_parameters' in services:
                    self._unanswered[name] = _ParameterQuery(self._node, name, self._group)

    def _forget(self, name: str) -> None:
        if query := self._unanswered.pop(name):
            query.close()

    def _changes(self) -> Iterator[tuple[str, dict[str, Any], int]]:
        if self._events is None:
            return
        batch = self._events.take(0, math.inf, is_backlog=False)
        if not batch:
            return
        for payload, wall_ns in zip(batch.payloads, batch.receive_ns, strict=True):
            try:
                event = decode(payload, self._events.topic.schema)
            except FormatError:
                continue
            if not event['node'].rpartition('/')[2].startswith('_'):
                yield event['node'], changed_values(event), int(wall_ns)
