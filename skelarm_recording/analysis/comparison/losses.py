"""Comparing images and clouds where a lossy codec has stored one side, or both."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.cdr import decode, encode
from skelarm_recording.messages.clouds.points import cloud_to_array
from skelarm_recording.messages.codecs import LossyCodec
from skelarm_recording.messages.images.stubs import image_values, join_image, split_image
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import IMAGE, POINT_CLOUD, Message, Topic
from skelarm_recording.messages.video.encoding import pixel_checksum
from skelarm_recording.recording.video import DecodedImage


def without_losses(
    messages: Sequence[Message], topic: Topic, losses: Sequence[LossyCodec]
) -> list[bytes]:
    """Return the bytes to compare, in which nothing differs by a codec's doing alone.

    Parameters
    ----------
    messages, losses
        One of each for both sides. The loss of an exact side is empty.
    """
    payloads = [message.data for message in messages]
    with contextlib.suppress(FormatError):  # What is malformed is compared as it is.
        if any(losses) and is_standard(topic, POINT_CLOUD):
            return _without_rounding(payloads, topic, losses)
        if any(losses) and is_standard(topic, IMAGE):
            if _checksum(messages[0], topic) == _checksum(messages[1], topic):
                return [payloads[0], _with_data_of(payloads[1], payloads[0], topic)]
            return _as_jpeg(payloads, topic, losses)
    return payloads


def _checksum(message: Message, topic: Topic) -> int:
    """Return that of the pixels as they were received, which H.264 messages state."""
    if isinstance(message, DecodedImage) and message.checksum is not None:
        return message.checksum
    return pixel_checksum(image_values(message.data, topic))


def _with_data_of(payload: bytes, other: bytes, topic: Topic) -> bytes:
    data = image_values(other, topic)['data']
    return encode({**image_values(payload, topic), 'data': data}, topic.schema)


def _as_jpeg(payloads: list[bytes], topic: Topic, losses: Sequence[LossyCodec]) -> list[bytes]:
    """Give an exact image the loss that the other side's JPEG has."""
    results = []
    for payload, loss, other in zip(payloads, losses, losses[::-1], strict=True):
        if 'quality' in other and not loss:
            stub, _, content = split_image(payload, topic, other['quality'])
            payload = join_image(stub, topic, content)
        results.append(payload)
    return results


def _without_rounding(
    payloads: list[bytes], topic: Topic, losses: Sequence[LossyCodec]
) -> list[bytes]:
    """Give the second cloud each coordinate of the first that it could have been rounded from."""
    resolutions = [loss.get('resolution', 0.0) for loss in losses]
    clouds = [decode(payload, topic.schema) for payload in payloads]
    ours, theirs = map(cloud_to_array, clouds)
    if resolutions[0] == resolutions[1] or ours.shape != theirs.shape:
        return payloads
    for axis in {*'xyz'} & {*(ours.dtype.names or ())} & {*(theirs.dtype.names or ())}:
        if ours[axis].dtype.kind == 'f':
            with np.errstate(invalid='ignore', over='ignore'):
                slack = sum(resolutions) / 2 + np.spacing(np.abs(ours[axis]))
                is_near = np.abs(ours[axis].astype(float) - theirs[axis]) <= slack
            theirs[axis][is_near] = ours[axis][is_near]
    return [payloads[0], encode(clouds[1], topic.schema)]
