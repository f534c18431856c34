"""The pictures of a video stream: one after another, or any one of a recording's."""

from __future__ import annotations

import collections
import contextlib
import itertools
import threading
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.extras import require
from skelarm_recording.messages.cdr import decode
from skelarm_recording.messages.images.pixels import image_to_array
from skelarm_recording.messages.images.stubs import image_values
from skelarm_recording.messages.topics import Message, MessageLog, Topic, arrival_order
from skelarm_recording.messages.values import NS_PER_S, Values
from skelarm_recording.messages.video.encoding import (
    PIXEL_FORMATS,
    ImageNote,
    image_message,
    image_topic,
    plane_rows,
)
from skelarm_recording.messages.video.lead_in import lead_in, readable_packet
from skelarm_recording.messages.video.packets import UNENCODED, Packet, packet_of

#: FFmpeg's own decoder of AV1 works only with a graphics card.
_DECODERS = {'av1': 'libdav1d'}
#: A codec gives out a picture at most this many packets after its own.
_MAX_DELAY = 32
_KEPT_PICTURES = 8
#: Up to this far ahead, going on is quicker than beginning again at a key frame.
_NEAR_NS = NS_PER_S // 2


class Picture(NamedTuple):
    """A decoded message. It has no `frame` if its packet is an unencoded image."""

    topic: Topic
    payload: bytes
    packet: Packet
    frame: Any = None

    def image_message(self) -> bytes:
        """Return the serialised ``Image``, of a stream that we encoded."""
        if self.frame is None:
            return self.packet.data
        note = ImageNote.of_packet(self.packet.data)
        pixel_format, pixel_bytes = PIXEL_FORMATS[note.encoding]
        if note.width > self.frame.width or note.height > self.frame.height:
            raise FormatError('it is damaged (a picture is smaller than it says)')
        rows = plane_rows(self._converted(pixel_format))
        return image_message(self.payload, note, rows[: note.height, : note.width * pixel_bytes])

    def pixels(self) -> tuple[np.ndarray, str]:
        """Return the pixels, with colour in RGB order, and their encoding."""
        if self.topic.is_encoded_images:
            image = image_values(self.image_message(), image_topic(self.topic))
            return np.array(image_to_array(image)), image['encoding']
        if self.frame is None:
            raise FormatError('its format is no video codec')
        if self.frame.format.name == 'gray' or _is_grey(decode(self.payload, self.topic.schema)):
            return self._converted('gray').to_ndarray().copy(), 'mono8'
        return self._converted('rgb24').to_ndarray().copy(), 'rgb8'

    def _converted(self, pixel_format: str) -> Any:
        """A frame's own converter must not be used by two threads at once, so this has another."""
        from av.video.reformatter import VideoReformatter

        return VideoReformatter().reformat(self.frame, format=pixel_format)


def _is_grey(values: Values) -> bool:
    """Return whether a message names grey as the encoding that its camera gave."""
    return 'mono8' in str(values.get('format', values.get('encoding', '')))


class VideoDecoder:
    """Takes the messages of a stream in order of arrival. For one thread at a time."""

    def __init__(self, topic: Topic) -> None:
        self._av = require('av', 'video', f'Decoding {topic.name}')
        self._topic = topic
        self._context: Any = None
        self._codec = ''
        self._count = 0
        #: By the number that the codec knows it by, each message whose picture is still to come.
        self._waiting: dict[int, tuple[Hashable, Picture]] = {}
        self._headers = b''
        #: Whether every picture that the next may depend on has been taken.
        self._is_whole = False
        self._next_number = 0

    def take(self, key: Any, payload: bytes) -> list[tuple[Any, Picture]]:
        """Return the pictures that are now decoded, each with the key of its message."""
        packet = packet_of(payload, self._topic)
        if packet is None:
            return []
        picture = Picture(self._topic, payload, packet)
        if packet.codec == UNENCODED:
            return [(key, picture)]
        if not packet.has_picture:
            self._headers = packet.data if packet.has_headers else self._headers + packet.data
            return []
        self._follow(packet)
        if not self._is_whole:
            return []
        finished = self.finish() if packet.codec != self._codec else []
        if self._context is None:
            self._open(packet.codec)
        coded = self._av.Packet(self._headers + packet.data)
        self._count += 1
        coded.pts = self._count
        self._headers = b''
        self._waiting[self._count] = key, picture
        self._waiting.pop(self._count - 2 * _MAX_DELAY, None)
        return finished + self._decoded(coded)

    def finish(self) -> list[tuple[Hashable, Picture]]:
        """Return the pictures that the codec has held back."""
        pictures = self._decoded(None) if self._context else []
        self._context = None
        return pictures

    def _follow(self, packet: Packet) -> None:
        if self._topic.is_encoded_images:
            try:
                number = ImageNote.of_packet(packet.data).number
            except FormatError:
                number = -1
            self._is_whole &= number == self._next_number
            self._next_number = number + 1
        self._is_whole |= packet.is_key

    def _open(self, codec: str) -> None:
        name = _DECODERS.get(codec, codec)
        if name not in self._av.codecs_available:
            raise FormatError(f'this build of PyAV cannot decode {codec}')
        self._context = self._av.CodecContext.create(name, 'r')
        self._context.thread_count = 1
        self._codec = codec

    def _decoded(self, coded: Any) -> list[tuple[Hashable, Picture]]:
        pictures = []
        with contextlib.suppress(self._av.FFmpegError):  # That message then has no picture.
            for frame in self._context.decode(coded):
                if found := self._waiting.pop(frame.pts, None):
                    key, picture = found
                    pictures.append((key, picture._replace(frame=frame)))
        return pictures


class VideoReader:
    """Gives the picture of any message of a stream. Any thread may ask, and in any order."""

    def __init__(self, log: MessageLog, topic: Topic) -> None:
        self._log = log
        self._topic = topic
        self._lock = threading.Lock()
        self._decoder: VideoDecoder | None = None
        self._following: Iterator[Message] = iter(())
        #: The `arrival_order` of the first and the last message that the decoder has had.
        self._first = self._last = (0, 0)
        self._pictures: collections.OrderedDict[Hashable, Picture] = collections.OrderedDict()

    def picture(self, message: Message) -> Picture:
        """Return a message's picture. FormatError if it cannot be decoded."""
        message = self._with_picture(message)
        wanted = arrival_order(message)
        with self._lock:
            is_near = self._first <= wanted and abs(wanted[0] - self._last[0]) <= _NEAR_NS
            if wanted not in self._pictures and self._decoder and is_near:
                self._decode_through(wanted)
            # A picture that is shown before its key frame may depend on the one before that.
            for key_frames in (1, 2):
                if wanted not in self._pictures and self._seek(wanted, key_frames):
                    self._decode_through(wanted)
            if wanted in self._pictures:
                return self._pictures[wanted]
        raise FormatError(
            f'{self._topic.name}: a picture cannot be decoded, as it is damaged, or its key frame '
            'or a picture since then is missing'
        )

    def _with_picture(self, message: Message) -> Message:
        """Return the message, or the next if it has only the headers for that one."""
        packet = packet_of(message.data, self._topic)
        if packet is None:
            raise FormatError(f'{self._topic.name}: a message is malformed, or is no known video')
        if packet.has_picture:
            return message
        for following in itertools.islice(self._after(arrival_order(message)), _MAX_DELAY):
            if (packet := readable_packet(following, self._topic)) and packet.has_picture:
                return following
        raise FormatError(f'{self._topic.name}: a message has no picture in Annex B form')

    def _after(self, order: tuple[int, int]) -> Iterator[Message]:
        for message in self._log.read([self._topic.name], order[0]):
            if arrival_order(message) > order:
                yield message

    def _seek(self, wanted: tuple[int, int], key_frames: int) -> bool:
        """Begin again, so many key frames before a message. Return False if there are none."""
        messages = lead_in(self._log, self._topic, wanted, key_frames)
        if messages:
            self._decoder = VideoDecoder(self._topic)
            self._following = itertools.chain(messages, self._after(wanted))
            self._first = self._last = arrival_order(messages[0])
        return bool(messages)

    def _decode_through(self, wanted: tuple[int, int]) -> None:
        assert self._decoder
        later = 0
        while wanted not in self._pictures and later <= _MAX_DELAY:
            message = next(self._following, None)
            if message is None:
                self._keep(self._decoder.finish(), wanted)
                self._decoder = None
                return
            self._last = arrival_order(message)
            if self._last > wanted:
                later += 1
            with contextlib.suppress(FormatError):
                payload = message.data
                self._keep(self._decoder.take(self._last, payload), wanted)

    def _keep(self, pictures: list[tuple[Hashable, Picture]], wanted: Hashable) -> None:
        self._pictures.update(pictures)
        if wanted in self._pictures:
            self._pictures.move_to_end(wanted)
        while len(self._pictures) > _KEPT_PICTURES:
            self._pictures.popitem(last=False)
