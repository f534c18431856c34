"""Changing the parameters of the nodes under test where the recorded nodes' changed."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence

from rcl_interfaces.srv import SetParameters
from rclpy.node import Node
from rclpy.parameter import Parameter

from skelarm_recording.playback.recorded_parameters import ParameterChange


class ParameterSetter:
    """Makes one change at a time. Polled, so no executor is needed."""

    def __init__(
        self, node: Node, changes: Sequence[ParameterChange], warn: Callable[[str], object]
    ) -> None:
        self._changes = collections.deque(changes)
        self._warn = warn
        self._clients = {
            name: node.create_client(SetParameters, f'{name}/set_parameters')
            for name in {change.node for change in changes}
        }
        self._unanswered: ParameterChange | None = None

    def unreachable(self) -> list[str]:
        """Return the nodes whose service has not been found."""
        return [name for name, client in self._clients.items() if not client.service_is_ready()]

    def send_due(self, position_ns: int) -> bool:
        """Send the next change if it was made by this position, and return whether it was."""
        if not self._changes or self._changes[0].time_ns > position_ns:
            return False
        change = self._changes.popleft()
        self._unanswered = change
        parameter = Parameter(change.name, value=change.value).to_parameter_msg()
        handle = self._clients[change.node].handle
        with handle:
            handle.send_request(SetParameters.Request(parameters=[parameter]))
        return True

    def busy(self) -> list[str]:
        """Return the node that has yet to reply, if any."""
        change = self._unanswered
        if change is None:
            return []
        handle = self._clients[change.node].handle
        with handle:
            header, response = handle.take_response(SetParameters.Response)
        if header is None:
            return [change.node]
        self._unanswered = None
        result = response.results[0]
        if not result.successful:
            self._warn(f'{change.node} refuses the recorded {change.name}: {result.reason}')
        return []
