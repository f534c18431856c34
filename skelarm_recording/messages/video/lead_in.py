"""The *lead-in* of a moment in a video stream: the messages that its next pictures depend on.

They are those since the last key frame, after the last headers if that key frame has none.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.topics import Message, MessageLog, Topic, arrival_order
from skelarm_recording.messages.video.packets import Packet, may_be_video, packet_of

#: A key frame that is further back than this is not found.
MAX_LEAD_IN_BYTES = 64 << 20
#: Headers of their own are sought in this many messages before a key frame, and at the start.
_HEADER_SEARCH = 8


def readable_packet(message: Message, topic: Topic) -> Packet | None:
    """Return a message's packet; None if it has none, or cannot be read."""
    try:
        return packet_of(message.data, topic) if may_be_video(topic) else None
    except FormatError:
        return None


def has_video(log: MessageLog, topic: Topic) -> bool:
    """Return whether a recorded topic is a video stream, which its first message tells."""
    if topic.is_video or not may_be_video(topic):
        return topic.is_video
    first = next(log.read([topic.name]), None)
    return first is not None and readable_packet(first, topic) is not None


def lead_in(
    log: MessageLog, topic: Topic, last: tuple[int, int], key_frames: int = 1
) -> list[Message]:
    """Return, oldest first, what leads up to a place in a stream, and any message there.

    Parameters
    ----------
    log, topic
        The stream.
    last
        The place, in `arrival_order`.
    key_frames
        How many to go back. The result is empty where there are not so many.
    """
    received = log.before(topic.name, last[0] + 1)
    earlier = (message for message in received if arrival_order(message) <= last)
    found: list[Message] = []
    size = 0
    for message in earlier:
        found.append(message)
        packet = readable_packet(message, topic)
        if packet is None:
            continue
        size += len(packet.data)
        if size > MAX_LEAD_IN_BYTES:
            return []
        if packet.is_key:
            key_frames -= 1
        if key_frames:
            continue
        found.reverse()
        if packet.has_headers:
            return found
        headers = _headers_before(message, earlier, log, topic)
        return [headers, *found] if headers else []
    return []


def _headers_before(
    key_frame: Message, earlier: Iterator[Message], log: MessageLog, topic: Topic
) -> Message | None:
    """Look for headers shortly before a key frame that has none, and at the stream's start."""
    near = itertools.islice(earlier, _HEADER_SEARCH)
    firsts = itertools.islice(log.read([topic.name]), _HEADER_SEARCH)
    for message in itertools.chain(near, firsts):
        packet = readable_packet(message, topic)
        if packet and packet.has_headers and arrival_order(message) < arrival_order(key_frame):
            return message
    return None


def lead_in_before(log: MessageLog, topic: Topic, end_ns: int) -> list[Message]:
    """Return what the messages from a receive time on depend on: nothing, at a key frame."""
    following = next(log.read([topic.name], end_ns), None)
    packet = readable_packet(following, topic) if following else None
    if following is None or (packet and packet.is_key and packet.has_headers):
        return []
    return lead_in(log, topic, (end_ns - 1, 2**62))


class LeadIn:
    """Keeps the lead-in of the latest moment, as a stream's messages go by."""

    def __init__(self) -> None:
        self._headers: Batch | None = None
        self._messages: list[Batch] = []
        self._size = 0

    @property
    def messages(self) -> list[Batch]:
        """Each message as a batch of its own, oldest first."""
        return self._messages

    def remember(self, batch: Batch) -> None:
        """Take the next messages."""
        for row in batch.arrival.argsort().tolist():
            packet = packet_of(batch.payloads[row], batch.topic)
            if packet is None:
                continue
            message = batch.take([row])
            if packet.is_key:
                self._messages = []
                if self._headers and not packet.has_headers:
                    self._messages.append(self._headers)
                self._size = 0
            if packet.is_key or self._messages:
                self._messages.append(message)
                self._size += message.size
            if packet.has_headers:
                self._headers = message
            if self._size > MAX_LEAD_IN_BYTES:
                self._messages = []
