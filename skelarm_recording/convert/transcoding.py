"""Giving the messages of a conversion other codecs, one after another."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.clouds.codec import round_cloud
from skelarm_recording.messages.codecs import Codecs, LossyCodec
from skelarm_recording.messages.topics import IMAGE, Message, MessageLog, Topic
from skelarm_recording.messages.video.decoding import VideoDecoder
from skelarm_recording.messages.video.encoding import VideoEncoder, image_topic
from skelarm_recording.sampling.drain import FileMessage


@dataclass(frozen=True)
class CodecOptions:
    """What is asked for. With no `image_format`, each camera is stored as its source has it."""

    image_format: str = ''
    cloud_resolution: float = 0.0

    def __post_init__(self) -> None:
        Codecs(cloud_resolution=self.cloud_resolution)

    def __bool__(self) -> bool:
        return bool(self.image_format or self.cloud_resolution)

    @property
    def for_archive(self) -> Codecs:
        """What a `Transcoder` leaves to the archive, which makes the files of images."""
        return Codecs('jpg' if self.image_format == 'jpg' else 'png')


class Transcoder:
    """Encodes cameras, or decodes those that we encoded, and rounds clouds.

    Attributes
    ----------
    topics
        The topics as they come out.
    """

    def __init__(
        self, log: MessageLog, topics: Mapping[str, Topic], options: CodecOptions
    ) -> None:
        self._codecs = Codecs(options.image_format, cloud_resolution=options.cloud_resolution)
        self._sources = topics
        self._decodes = options.image_format not in ('', 'h264')
        self.topics = {name: self._target(log, topic) for name, topic in topics.items()}

    def with_losses(self, lossy: Mapping[str, LossyCodec]) -> dict[str, LossyCodec]:
        """Return a source's `Metadata.lossy` with what is lost now, or the coarser of two."""
        losses = {name: loss for name, loss in lossy.items() if name in self.topics}
        for name, topic in self.topics.items():
            earlier = losses.get(name, {}).get('resolution', 0)
            loss = self._codecs.loss_of(topic)
            if loss and loss.get('resolution', 0) >= earlier:
                losses[name] = loss
        return losses

    def _target(self, log: MessageLog, topic: Topic) -> Topic:
        if topic.is_encoded_images and self._decodes:
            return image_topic(topic)
        if topic.type == IMAGE and self._codecs.image_format == 'h264':
            for message in log.read([topic.name]):
                try:
                    return self._codecs.stored_topic(topic, message.data)
                except FormatError:  # It is damaged, so the next decides.
                    continue
        return topic

    def messages(self, messages: Iterable[FileMessage]) -> Iterator[FileMessage]:
        """Yield the messages of one file. FormatError if a picture cannot be decoded."""
        run = _Run(self._sources, self.topics, self._codecs)
        for name, receive_ns, payload, *sending in messages:
            yield name, receive_ns, run.payload(name, payload), *sending  # type: ignore[misc]

    def log(self, source: MessageLog) -> MessageLog:
        """Return a log whose messages must have their data read in order."""
        return _TranscodedLog(source, self.topics, self._codecs)


class _Run:
    """The encoders and decoders of one pass over the messages."""

    def __init__(
        self, sources: Mapping[str, Topic], targets: Mapping[str, Topic], codecs: Codecs
    ) -> None:
        self._targets = targets
        self._codecs = codecs
        changed = [name for name in targets if targets[name] != sources[name]]
        self._encoders = {name: VideoEncoder() for name in changed if sources[name].type == IMAGE}
        self._decoders = {
            name: VideoDecoder(sources[name]) for name in changed if targets[name].type == IMAGE
        }

    def payload_of(self, message: Message) -> bytes:
        return self.payload(message.topic, message.data)

    def payload(self, name: str, payload: bytes) -> bytes:
        if name in self._encoders:
            return self._encoders[name].encode(payload)
        if name in self._decoders:
            for _, picture in self._decoders[name].take(None, payload):
                return picture.image_message()
            raise FormatError(f'a picture of {name} cannot be decoded')
        if name in self._targets and self._codecs.rounds(self._targets[name]):
            return round_cloud(payload, self._targets[name], self._codecs.cloud_resolution)
        return payload


class _TranscodedLog(MessageLog):
    def __init__(self, source: MessageLog, topics: dict[str, Topic], codecs: Codecs) -> None:
        self._source = source
        self._codecs = codecs
        self.topics = topics

    def count(self, topic: str) -> int:
        return self._source.count(topic)

    def span_ns(self) -> tuple[int, int] | None:
        return self._source.span_ns()

    def read(self, topics: Collection[str], start_ns: int | None = None) -> Iterator[Message]:
        run = _Run(self._source.topics, self.topics, self._codecs)
        for message in self._source.read(topics, start_ns):
            topic = self.topics[message.topic]
            if topic.is_bulky:
                message = message.replaced(topic, functools.partial(run.payload_of, message))
            yield message

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        earlier = [message for message in self.read([topic]) if message.receive_ns < end_ns]
        return reversed(earlier)
