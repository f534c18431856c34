"""Which markers of a topic stand at a time, after all that was added, replaced and deleted."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.topics import Message, MessageLog, arrival_order
from skelarm_recording.messages.values import NS_PER_S, Values
from skelarm_recording.viewer.scene.drawings import frame_and_stamp, standard_fields

MARKER_TYPES = ('visualization_msgs/msg/Marker', 'visualization_msgs/msg/MarkerArray')
MAX_MARKERS = 5000
#: How many markers are read back from the cursor, in search of those that still stand.
MAX_LOOK_BACK = 50_000
_DELETE = 2
_DELETE_ALL = 3
_KEPT_STATES = 8
_CHECKPOINT_NS = 10 * NS_PER_S


class Marker(NamedTuple):
    """A marker as it was sent. `key` tells it from any other that its topic has had."""

    values: Values
    frame: str
    stamp_ns: int
    expires_ns: float
    key: str


class MarkerState(NamedTuple):
    """What a topic's messages have left standing.

    Attributes
    ----------
    markers
        By namespace and id, newest first.
    remarks
        What they may lack.
    """

    markers: Mapping[tuple[str, int], Marker] = {}
    remarks: tuple[str, ...] = ()


def state_after(
    newest_first: Iterable[Message],
    before: MarkerState,
    known: Mapping[tuple[int, int], MarkerState],
) -> MarkerState:
    """Return the state after some messages. They are read only as far back as is needed.

    Parameters
    ----------
    before
        The state before the oldest of them.
    known
        The states after some messages, by their `arrival_order`.
    """
    search = _Search()
    for message in newest_first:
        if arrival_order(message) in known:
            before = known[arrival_order(message)]
            break
        if search.count >= MAX_LOOK_BACK:
            before = MarkerState(remarks=(f'only the last {MAX_LOOK_BACK} markers were read',))
            break
        search.read(message)
        if search.is_cleared:
            before = MarkerState()
            break
    for name, marker in before.markers.items():
        search.offer(name, marker)
    standing = {
        name: marker
        for name, marker in search.found.items()
        if marker and marker.expires_ns > search.newest_ns
    }
    remarks = [*before.remarks, *search.remarks]
    if len(standing) > MAX_MARKERS:
        standing = dict(itertools.islice(standing.items(), MAX_MARKERS))
        remarks.append(f'only the newest {MAX_MARKERS} markers are drawn')
    return MarkerState(standing, tuple(dict.fromkeys(remarks)))


class _Search:
    """Reads messages from the newest back, so the first mention of a marker is what holds."""

    def __init__(self) -> None:
        self.found: dict[tuple[str, int], Marker | None] = {}
        self.remarks: set[str] = set()
        self.count = 0
        self.newest_ns = 0
        self.is_cleared = False
        self._cleared_namespaces: set[str] = set()

    def offer(self, name: tuple[str, int], marker: Marker | None) -> None:
        if name[0] not in self._cleared_namespaces:
            self.found.setdefault(name, marker)

    def read(self, message: Message) -> None:
        self.newest_ns = max(self.newest_ns, message.receive_ns)
        self.count += 1
        try:
            # A copy, so that a live message does not keep what is decoded from it.
            values = message.moved(0, message.time_ns, message.receive_ns).values
            with standard_fields('Marker'):
                for place, marker in reversed(list(enumerate(values.get('markers', [values])))):
                    self._read_marker(marker, message, place)
                    if self.is_cleared:
                        return
        except FormatError:
            self.remarks.add('malformed messages are left out')

    def _read_marker(self, values: Values, message: Message, place: int) -> None:
        name = values['ns'], values['id']
        if place > 0:  # The message itself has counted for one.
            self.count += 1
        if values['action'] == _DELETE_ALL and values['ns']:
            self._cleared_namespaces.add(values['ns'])
        elif values['action'] == _DELETE_ALL:
            self.is_cleared = True
        elif values['action'] == _DELETE:
            self.offer(name, None)
        elif name not in self.found:
            lifetime_ns = values['lifetime']['sec'] * NS_PER_S + values['lifetime']['nanosec']
            expires_ns = message.receive_ns + lifetime_ns if lifetime_ns else math.inf
            key = f'{message.receive_ns} {message.arrival} {place}'
            self.offer(name, Marker(values, *frame_and_stamp(values, message), expires_ns, key))


class MarkerHistory:
    """The states of one topic. It keeps a few, so that playing reads each message once."""

    def __init__(self) -> None:
        self._known: collections.OrderedDict[tuple[int, int], MarkerState]
        self._known = collections.OrderedDict()

    def state(self, log: MessageLog, last: Message, before: MarkerState) -> MarkerState:
        """Return the state after the message `last`, given that `before` the log's first."""
        # A step back then finds a known state nearby, and need not search from the start again.
        checkpoint_ns = last.receive_ns - last.receive_ns % _CHECKPOINT_NS
        checkpoint = next(log.before(last.topic, checkpoint_ns), None)
        if checkpoint is not None:
            self._after(log, checkpoint, before)
        return self._after(log, last, before)

    def _after(self, log: MessageLog, last: Message, before: MarkerState) -> MarkerState:
        order = arrival_order(last)
        if order not in self._known:
            messages = log.before(last.topic, last.receive_ns + 1)
            self._known[order] = state_after(messages, before, self._known)
        self._known.move_to_end(order)
        if len(self._known) > _KEPT_STATES:
            self._known.popitem(last=False)
        return self._known[order]
