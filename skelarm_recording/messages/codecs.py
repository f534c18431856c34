"""`Codecs`: how images and point clouds are to be stored, and what a file says of that."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TypedDict

from skelarm_recording.errors import MissingExtraError, ParameterError
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.clouds.codec import MAX_RESOLUTION, MIN_RESOLUTION, round_cloud
from skelarm_recording.messages.images.stubs import JPEG_ENCODINGS, ImageConverter
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import IMAGE, POINT_CLOUD, Topic
from skelarm_recording.messages.video.encoding import VideoEncoder, video_topic
from skelarm_recording.messages.video.packets import UNENCODED, packet_of

IMAGE_FORMATS = ('png', 'jpg', 'h264')


class LossyCodec(TypedDict, total=False):
    """How a topic is stored with loss.

    The ``codec`` is ``h264``; ``jpg``, with a ``quality``; or ``rounded``, with a ``resolution``
    in metres.
    """

    codec: str
    quality: int
    resolution: float


@dataclass(frozen=True)
class Codecs:
    """By default, nothing is lost.

    Attributes
    ----------
    cloud_resolution
        In metres; 0 is exact.
    labels
        The topics of semantic labels, which stay exact and are not converted.
    convert
        Applied to the values of every other ``Image``.
    """

    image_format: str = 'png'
    jpeg_quality: int = 90
    cloud_resolution: float = 0.0
    labels: Collection[str] = ()
    convert: ImageConverter | None = None

    def __post_init__(self) -> None:
        resolution = self.cloud_resolution
        if resolution and not MIN_RESOLUTION <= resolution <= MAX_RESOLUTION:
            raise ParameterError(
                f'cloud_resolution must be 0, or from {MIN_RESOLUTION:g} to {MAX_RESOLUTION:g} '
                f'metres, not {resolution:g}'
            )

    def quality_of(self, camera: str) -> int | None:
        """Return the quality of a camera's JPEG files; None if its files are to be exact."""
        is_jpeg = self.image_format == 'jpg' and camera not in self.labels
        return self.jpeg_quality if is_jpeg else None

    def converter_of(self, camera: str) -> ImageConverter | None:
        """Return what converts a camera's images, if anything does."""
        return None if camera in self.labels else self.convert

    def stored_topic(self, topic: Topic, first: bytes) -> Topic:
        """Return a topic as it is to be stored, which its first message decides."""
        if self.image_format != 'h264' or topic.name in self.labels:
            return topic
        return video_topic(topic, first, self.convert) or topic

    def rounds(self, topic: Topic) -> bool:
        """Return whether a topic's points are to be rounded."""
        return bool(self.cloud_resolution) and is_standard(topic, POINT_CLOUD)

    def rounded(self, batch: Batch) -> Batch:
        """Return messages with their points rounded, if they are clouds that are to be."""
        if not self.rounds(batch.topic):
            return batch
        clouds = [round_cloud(own, batch.topic, self.cloud_resolution) for own in batch.payloads]
        return Batch(batch.topic, clouds, batch.table)

    def loss_of(self, topic: Topic) -> LossyCodec | None:
        """Return what any file loses of a topic that is stored as this one, if anything."""
        if topic.is_encoded_images:
            return {'codec': 'h264'}
        if self.rounds(topic):
            return {'codec': 'rounded', 'resolution': self.cloud_resolution}
        return None

    def loss_in_archive(self, batch: Batch) -> LossyCodec | None:
        """Return what an archive, whose images are files, loses of some messages."""
        quality = self.quality_of(batch.topic.name)
        if quality and is_standard(batch.topic, IMAGE):
            encodings = batch.columns['encoding',]
            if self.convert or any(encoding in JPEG_ENCODINGS for encoding in encodings):
                return {'codec': 'jpg', 'quality': quality}
        return self.loss_of(batch.topic)


def describe_loss(loss: LossyCodec) -> str:
    """Return a few words on how a topic is stored."""
    if 'resolution' in loss:
        return f'x, y and z rounded to {loss["resolution"]:g} m'
    if 'quality' in loss:
        return f'JPEG of quality {loss["quality"]}'
    return 'H.264' if loss['codec'] == 'h264' else loss['codec']


def with_late_images_encoded(batch: Batch, convert: ImageConverter | None) -> Batch:
    """Return a stream's messages, with each image that is still unencoded as a key frame."""
    payloads = []
    encoder: VideoEncoder | None = None
    for payload in batch.payloads:
        packet = packet_of(payload, batch.topic)
        if packet and packet.codec == UNENCODED:
            try:
                encoder = encoder or VideoEncoder(convert)
            except MissingExtraError:  # A copy that is made without PyAV keeps them as they are.
                return batch
            encoder.restart()
            payload = encoder.encode(packet.data)
        payloads.append(payload)
    return Batch(batch.topic, payloads, batch.table)
