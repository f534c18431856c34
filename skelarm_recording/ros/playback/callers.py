"""Clients that send recorded requests to services."""

from __future__ import annotations

import importlib

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.node import Node
from rclpy.qos import HistoryPolicy, QoSProfile
from rclpy.serialization import deserialize_message

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.topics import Topic
from skelarm_recording.playback.requests import service_of
from skelarm_recording.ros.message_types import message_class


class _Unexecuted(MutuallyExclusiveCallbackGroup):
    """Keeps the node's executor away from a client, whose replies are counted without one."""

    def can_execute(self, entity: object) -> bool:
        return False


class Caller:
    """Sends the requests in one service's events, and discards the replies."""

    def __init__(self, node: Node, topic: Topic) -> None:
        self._event_class = message_class(topic.type)
        package, _, name = topic.type.split('/')
        self._service_class = getattr(
            importlib.import_module(f'{package}.srv'), name.removesuffix('_Event')
        )
        self.client = node.create_client(
            self._service_class,
            service_of(topic),
            qos_profile=QoSProfile(history=HistoryPolicy.KEEP_ALL),
            callback_group=_Unexecuted(),
        )
        self.name = node.resolve_service_name(service_of(topic))
        self.has_requests = False
        self._unanswered = 0

    def call(self, event: bytes) -> None:
        """Send the request in an event, without waiting for the reply.

        Raises
        ------
        FormatError
            If the event has no request, or nothing offers the service.
        """
        self.has_requests = True
        try:
            requests = deserialize_message(event, self._event_class).request
        except RuntimeError as error:
            raise FormatError('the event is malformed') from error
        if not requests:
            raise FormatError('introspection was set to metadata, so the request is not in it')
        if not self.client.service_is_ready():
            raise FormatError(f'nothing offers the service {self.name}')
        with self.client.handle:
            self.client.handle.send_request(requests[0])
        self._unanswered += 1
        self.is_waiting()

    def is_waiting(self) -> bool:
        """Take the replies that have come, and return whether more can be expected."""
        with self.client.handle:
            while self._unanswered:
                header, _ = self.client.handle.take_response(self._service_class.Response)
                if header is None:
                    return self.client.service_is_ready()
                self._unanswered -= 1
        return False
