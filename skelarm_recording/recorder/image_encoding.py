"""Encoding raw images on their way to the log, so that it holds what the archive will."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace

from skelarm_recording.background import in_background
from skelarm_recording.errors import FormatError
from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.image_files import ImageConverter, encode_image, without_pixels
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import IMAGE, Topic
from skelarm_recording.sampling.chunk import Chunk
from skelarm_recording.writing.settings import RecorderSettings

#: An image that is not encoded within this many seconds is logged raw, which bounds a kill's cost.
ENCODING_WAIT_S = 0.35


class ImageEncoder:
    """Shared by an episode and a black box, which get each image encoded once. For one thread."""

    def __init__(self, settings: RecorderSettings, convert: ImageConverter | None) -> None:
        self._settings = settings
        self._convert = convert
        self._encodes = 'mcap' not in settings.formats  # A bag needs the raw bytes.
        self._pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 4), 'codec')
        #: By arrival number, the images of the last chunk that had any.
        self._latest: dict[int, Future[bytes]] = {}

    def start(self, chunk: Chunk) -> Callable[[], Chunk]:
        """Begin on a chunk's images. Return what waits for them, and gives the chunk to log."""
        raw = [batch for batch in chunk.batches if is_standard(batch.topic, IMAGE)]
        if raw and self._settings.formats == ('sklog',):
            batches = [_stamps_only(batch) if batch in raw else batch for batch in chunk.batches]
            return lambda: replace(chunk, batches=batches)
        if not (raw and self._encodes):
            return lambda: chunk
        images = [
            (arrival, payload, batch.topic)
            for batch in (own.without(MessageFlag.THINNED) for own in raw)
            for arrival, payload in zip(batch.arrival.tolist(), batch.payloads, strict=True)
        ]
        self._latest = {
            arrival: self._latest.get(arrival) or self._start(payload, topic)
            for arrival, payload, topic in images
        }
        deadline = time.monotonic() + ENCODING_WAIT_S
        return functools.partial(_with_files, chunk, self._latest, deadline)

    def _start(self, payload: bytes, topic: Topic) -> Future[bytes]:
        quality, convert = self._settings.lossy_quality, self._convert
        if topic.name in self._settings.camera_of_labels:  # JPEG would blur labels.
            quality = convert = None
        return in_background(self._pool, lambda: encode_image(payload, topic, quality, convert))


def _with_files(chunk: Chunk, images: dict[int, Future[bytes]], deadline: float) -> Chunk:
    """Return a chunk with those of its images encoded that are done by the deadline."""
    running = [image for image in images.values() if not image.cancelled()]
    for late in wait(running, max(deadline - time.monotonic(), 0)).not_done:
        late.cancel()
    batches = []
    for batch in chunk.batches:
        if is_standard(batch.topic, IMAGE):
            batch = batch.take(range(len(batch)))
            for row, arrival in enumerate(batch.arrival.tolist()):
                image = images.get(arrival)
                # One that cannot be encoded stays as it came, and the archive says why.
                if image and image.done() and not image.cancelled() and not image.exception():
                    batch.payloads[row] = image.result()
                    batch.mark(MessageFlag.ENCODED, row)
        batches.append(batch)
    return replace(chunk, batches=batches)


def _stamps_only(batch: Batch) -> Batch:
    """Return images without their pixels, which a state log has no place for."""
    batch = batch.take(range(len(batch)))
    for row, payload in enumerate(batch.payloads):
        with contextlib.suppress(FormatError):
            batch.payloads[row] = without_pixels(payload, batch.topic)
    return batch
