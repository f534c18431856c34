"""Giving a mark to the running recorders, and learning that they have it.

A new node may take seconds to discover the others. So each recorder that takes a mark answers with
all the recorders that it knows, and the sender goes on until those have answered too. A request
has an id, so that it can be repeated until each recorder of a shared name has it.
"""

from __future__ import annotations

import collections
import json
import os
import time
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rcl_interfaces.msg import SetParametersResult
from rcl_interfaces.srv import SetParameters
from rclpy.node import Node
from rclpy.parameter import Parameter

from skelarm_recording.errors import ParameterError
from skelarm_recording.ros.rediscovery import request_announcements
from skelarm_recording.ros.runtime import ros_cause, ros_context

#: The parameter that takes a mark: text, or a list of the text and an id.
MARK = 'mark'
_SERVICES = ('snapshot', 'discard', 'set_parameters')
_POLL_S = 0.02
_RESEND_S = 0.5
_MAX_IDS = 1000


class MarkOutcome(NamedTuple):
    """A recorder's name, and why it has not got the mark: empty if it has."""

    recorder: str
    refusal: str


def find_recorders(node: Node) -> Counter[str]:
    """Return how many recorders of each name a node has discovered."""
    services = {name for name, _ in node.get_service_names_and_types()}
    owners = {name.rpartition('/')[0] for name in services}
    nodes = Counter(
        f'{namespace.rstrip("/")}/{name}'
        for name, namespace in node.get_node_names_and_namespaces()
    )
    recorders: Counter[str] = Counter()
    for owner in owners:
        if all(f'{owner}/{service}' in services for service in _SERVICES):
            recorders[owner] = max(nodes[owner], 1)
    return recorders


class MarkReceiver:
    """The recorder's side. `mark` takes the text, and returns why it is refused, or ''."""

    def __init__(self, node: Node, mark: Callable[[str], str]) -> None:
        self._node = node
        self._mark = mark
        self._own_id = uuid.uuid4().hex
        self._refusals: collections.OrderedDict[str, str] = collections.OrderedDict()

    def on_set_parameters(self, changes: Sequence[Parameter]) -> SetParametersResult:
        """Take a mark, if there is one among the changes."""
        for change in changes:
            if change.name != MARK:
                continue
            if change.type_ == Parameter.Type.STRING_ARRAY and len(change.value) == 2:
                return self._answer(*change.value)
            refusal = self._mark(str(change.value or ''))
            return SetParametersResult(successful=not refusal, reason=refusal)
        return SetParametersResult(successful=True)

    def _answer(self, text: str, mark_id: str) -> SetParametersResult:
        if mark_id not in self._refusals:
            self._refusals[mark_id] = self._mark(text)
            if len(self._refusals) > _MAX_IDS:
                self._refusals.popitem(last=False)
        known = find_recorders(self._node)
        answer = {'id': self._own_id, 'refusal': self._refusals[mark_id], 'known': known}
        # rclpy sends the reason only with a failure.
        return SetParametersResult(successful=False, reason=json.dumps(answer))


class _Recipient:
    """The recorders of one name. `refusals` has the answer of each by its id: '' if marked."""

    def __init__(self, node: Node, name: str, request: Any) -> None:
        try:
            self._client: Any = node.create_client(SetParameters, f'{name}/set_parameters')
        except (RuntimeError, ValueError) as error:
            raise ParameterError(f'{name!r} is no node name ({ros_cause(error)})') from error
        self.refusals: dict[str, str] = {}
        self.was_asked = False
        self._request = request
        self._resend_at = 0.0

    def ask(self) -> None:
        """Send the request, unless that was done a moment ago."""
        if time.monotonic() >= self._resend_at and self._client.service_is_ready():
            with self._client.handle:
                self._client.handle.send_request(self._request)
            self.was_asked = True
            self._resend_at = time.monotonic() + _RESEND_S

    def take_answers(self) -> Counter[str]:
        """Note the answers that have come, and return the recorders that they know."""
        known: Counter[str] = Counter()
        while True:
            # An executor would give only the first answer to a request.
            with self._client.handle:
                header, response = self._client.handle.take_response(SetParameters.Response)
            if header is None:
                return known
            reason = response.results[0].reason
            try:
                answer = json.loads(reason)
                self.refusals[answer['id']] = answer['refusal']
                known |= Counter(answer['known'])
            except (ValueError, TypeError, KeyError):
                self.refusals[''] = f'it is no recorder of this release ({reason or "no reason"})'


def send_mark(text: str, name: str, timeout: float, ros_args: Sequence[str]) -> list[MarkOutcome]:
    """Mark on the recorders of one name, or on all, and return the outcome for each.

    Parameters
    ----------
    text
        That of the mark.
    name
        The recorders' node name; empty for all that are found.
    timeout
        Seconds to wait for a recorder to be found, and again for its answer.
    ros_args
        The ROS arguments of the node that asks.
    """
    with ros_context(ros_args, publishes=False) as context:
        node = Node(f'_mark_{os.getpid()}', context=context, start_parameter_services=False)
        try:
            request_announcements(node)
            outcomes = _mark_all(node, text, '/' + name.strip('/') if name else '', timeout)
        finally:
            node.destroy_node()
        if not outcomes:
            domain = context.get_domain_id()
            raise ParameterError(f'no recorder was found in ROS domain {domain} in {timeout:g} s')
        return outcomes


def _mark_all(node: Node, text: str, only: str, timeout: float) -> list[MarkOutcome]:
    mark = Parameter(MARK, value=[text, uuid.uuid4().hex])
    request = SetParameters.Request(parameters=[mark.to_parameter_msg()])
    expected = Counter([only] if only else [])
    recipients: dict[str, _Recipient] = {}
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        expected |= find_recorders(node)
        for recipient in recipients.values():
            expected |= recipient.take_answers()
        if only:
            expected = Counter({only: expected[only]})
        for name in expected.keys() - recipients.keys():
            recipients[name] = _Recipient(node, name, request)
        awaited = [name for name in expected if len(recipients[name].refusals) < expected[name]]
        if expected and not awaited:
            break
        for name in awaited:
            recipient = recipients[name]
            had_been_asked = recipient.was_asked
            recipient.ask()
            if recipient.was_asked and not had_been_asked:
                deadline = time.monotonic() + timeout
        time.sleep(_POLL_S)

    outcomes = []
    for name, recipient in sorted(recipients.items()):
        silence = f'no such node was found in {timeout:g} s'
        if recipient.was_asked:
            silence = f'it did not answer in {timeout:g} s, and may not have the mark'
        outcomes += [MarkOutcome(name, refusal) for refusal in recipient.refusals.values()]
        outcomes += [MarkOutcome(name, silence)] * (expected[name] - len(recipient.refusals))
    return outcomes
