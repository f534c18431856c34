"""Answering the clients of rosbag2's recorder and player, under the names that they call."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.service import Service

from skelarm_recording.errors import ParameterError, RecordingError
from skelarm_recording.ros.runtime import ros_cause

#: Seconds between checks of who has the name. The first waits as long, for discovery.
_CHECK_INTERVAL = 1.0

#: Takes a request, and returns the fields of the response. It fails with a RecordingError.
Handler = Callable[[Any], Mapping[str, Any]]


class Rosbag2Services:
    """Offers services as ``NAME/SERVICE``, in the node's namespace, while that name is free.

    With no `name`, or no ``rosbag2_interfaces``, it offers nothing.

    Parameters
    ----------
    handlers
        By service. Its type has the same name, as ``is_paused`` has ``IsPaused``.

    Attributes
    ----------
    replaced
        The services that have the names of the node's own, as it is itself called `name`.
    """

    def __init__(self, node: Node, name: str, handlers: Mapping[str, Handler]) -> None:
        self.replaced: frozenset[str] = frozenset()
        self._node = node
        self._name = name
        self._handlers = handlers
        self._services: list[Service] = []
        self._types = _types_of(handlers) if name else {}
        if not self._types:
            return
        try:
            self._first_service = node.resolve_service_name(f'{name}/{next(iter(self._types))}')
        except (RuntimeError, ValueError) as error:
            raise ParameterError(
                f'rosbag2_name: {name!r} is no node name ({ros_cause(error)})'
            ) from error
        if name == node.get_name():
            self.replaced = frozenset(self._types)
            self._offer()
        else:
            steady = Clock(clock_type=ClockType.STEADY_TIME)
            node.create_timer(_CHECK_INTERVAL, self._check_name, clock=steady)

    def _check_name(self) -> None:
        """Give way to a node of that name, so that a call which is meant for it leaves us be."""
        node = self._node
        is_taken = (self._name, node.get_namespace()) in node.get_node_names_and_namespaces()
        if is_taken:
            while self._services:
                node.destroy_service(self._services.pop())
        elif not self._services and not self._is_served():
            self._offer()

    def _is_served(self) -> bool:
        """Return whether another node of ours has the services. Humble cannot tell."""
        count = getattr(self._node, 'count_services', None)
        return bool(count and count(self._first_service))

    def _offer(self) -> None:
        for service, kind in self._types.items():
            answer = functools.partial(self._answer, service)
            path = f'{self._name}/{service}'
            self._services.append(self._node.create_service(kind, path, answer))

    def _answer(self, service: str, request: Any, response: Any) -> Any:
        try:
            fields = self._handlers[service](request)
        except RecordingError as error:  # These types have no place for a reason.
            self._node.get_logger().warning(f'{self._name}/{service} failed: {error}')
        else:
            for name, value in {'success': True, **fields}.items():
                if hasattr(response, name):
                    setattr(response, name, value)
        return response


def doing(action: Callable[[], object]) -> Handler:
    """Return the handler of a service that takes nothing, and tells at most its success."""

    def handle(_: Any) -> Mapping[str, Any]:
        action()
        return {}

    return handle


def _types_of(services: Iterable[str]) -> dict[str, Any]:
    """Return the type of each service that is installed. An older release lacks some."""
    try:
        module = importlib.import_module('rosbag2_interfaces.srv')
    except ImportError:
        return {}
    names = {service: service.title().replace('_', '') for service in services}
    return {key: getattr(module, name) for key, name in names.items() if hasattr(module, name)}
