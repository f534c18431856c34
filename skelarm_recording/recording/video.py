"""A recording's video streams as cameras, and those that we encoded as images again."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.topics import Message, MessageLog, Topic
from skelarm_recording.messages.video.decoding import VideoReader
from skelarm_recording.messages.video.encoding import ImageNote, image_topic
from skelarm_recording.messages.video.lead_in import readable_packet
from skelarm_recording.recording.streams import Camera, ListTable, Stream, Table


class VideoCamera(Camera):
    """The pictures of a stream, from its first key frame on.

    Parameters
    ----------
    messages
        Has the count and the times of all of the stream's messages, and any ``info``.
    message_at
        Gives one of them by its index there.
    """

    def __init__(
        self, log: MessageLog, messages: Stream, message_at: Callable[[int], Message]
    ) -> None:
        self.name = messages.name
        self._log = log
        self._topic = log.topics[self.name]
        self._messages = messages
        self._message_at = message_at
        self._reader = VideoReader(log, self._topic)

    @functools.cached_property
    def skipped(self) -> int:
        """How many messages came before the first key frame, and so have no picture."""
        has_headers = False
        for count, message in enumerate(self._log.read([self.name])):
            if packet := readable_packet(message, self._topic):
                has_headers |= packet.has_headers
                if packet.is_key and has_headers:
                    return min(count, len(self._messages))
        return len(self._messages)

    def without_first(self, count: int) -> VideoCamera:
        """Return a camera that begins after so many of the messages."""
        later = copy.copy(self)
        later.skipped = max(self.skipped, count)
        return later

    def __len__(self) -> int:
        return len(self._messages) - self.skipped

    @property
    def frames(self) -> np.ndarray:
        return self._messages.frames[self.skipped :]

    @property
    def times(self) -> np.ndarray:
        return self._messages.times[self.skipped :]

    @property
    def info(self) -> dict[str, Any] | None:
        return getattr(self._messages, 'info', None)

    @property
    def table(self) -> Table:  # type: ignore[override]
        """A row for each picture, as an archive has for other cameras. It names no files."""
        return ListTable(('frame', 'enable'), [(frame, True) for frame in self.frames.tolist()])

    def row(self, index: int) -> dict[str, Any]:
        """Return a picture's row of `table`."""
        return {'frame': int(self.frames[index]), 'enable': True}

    def _pixels(self, index: int) -> tuple[np.ndarray, str]:
        return self._reader.picture(self._message_at(index + self.skipped)).pixels()

    def _read(self, index: int) -> np.ndarray:
        return self._pixels(index)[0]

    def encoding(self, index: int = 0) -> str:
        return self._pixels(self._checked(index))[1]


class DecodedImage(Message):
    """An ``Image`` that was stored as H.264, and is decoded when its data is asked for."""

    __slots__ = ('_stored', '_stored_topic')

    def __init__(self, stored: Message, video: Topic, image: Topic, reader: VideoReader) -> None:
        super().__init__(
            image,
            stored.frame,
            stored.time_ns,
            stored.receive_ns,
            stored.arrival,
            stored.publisher,
            data=lambda: reader.picture(stored).image_message(),
            sent_ns=stored.sent_ns,
            sequence=stored.sequence,
        )
        self.shift_ns = stored.shift_ns
        self._stored = stored
        self._stored_topic = video

    @property
    def checksum(self) -> int | None:
        """That of the pixels as they were received; None if they are stored as they were."""
        packet = readable_packet(self._stored, self._stored_topic)
        try:
            return ImageNote.of_packet(packet.data).checksum if packet else None
        except FormatError:
            return None


class DecodedLog(MessageLog):
    """Stored messages, with each camera that we encoded as the ``Image`` topic that it was."""

    def __init__(self, stored: MessageLog) -> None:
        self._stored = stored
        self.topics = dict(stored.topics)
        self._readers = {}
        for name, topic in stored.topics.items():
            if topic.is_encoded_images:
                self.topics[name] = image_topic(topic)
                self._readers[name] = VideoReader(stored, topic)

    def count(self, topic: str) -> int:
        return self._stored.count(topic)

    def span_ns(self) -> tuple[int, int] | None:
        return self._stored.span_ns()

    def shift_at(self, receive_ns: int) -> int:
        return self._stored.shift_at(receive_ns)

    def read(self, topics: Collection[str], start_ns: int | None = None) -> Iterator[Message]:
        return map(self._decoded, self._stored.read(topics, start_ns))

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        return map(self._decoded, self._stored.before(topic, end_ns))

    def _decoded(self, message: Message) -> Message:
        name = message.topic
        if name not in self._readers:
            return message
        video = self._stored.topics[name]
        image = self.topics[name]
        return DecodedImage(message, video, image, self._readers[name])


def as_published(stored: MessageLog) -> MessageLog:
    """Return a log whose topics have the types that they were published with."""
    has_encoded = any(topic.is_encoded_images for topic in stored.topics.values())
    return DecodedLog(stored) if has_encoded else stored
