"""Encoding images and clouds on their way to the log, so that it holds what the files will."""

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
from skelarm_recording.messages.clouds.packed import pack_cloud
from skelarm_recording.messages.images.stubs import ImageConverter, encode_image, without_pixels
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import IMAGE, POINT_CLOUD, Topic
from skelarm_recording.recorder.pipeline.camera_stream import CameraStream
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.writing.settings import RecorderSettings

#: What is not encoded within this many seconds is logged raw, which bounds a kill's cost.
ENCODING_WAIT_S = 0.35


class DrainEncoder:
    """Encodes what goes into one log. For one thread."""

    def __init__(self, settings: RecorderSettings, convert: ImageConverter | None) -> None:
        self._settings = settings
        self._codecs = replace(settings.codecs, convert=convert)
        self._pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 4), 'codec')
        #: By camera: its video stream, or None if its images are stored one by one.
        self._streams: dict[str, CameraStream | None] = {}

    def restart_streams(self) -> None:
        """Make each camera's next picture a key frame."""
        for stream in filter(None, self._streams.values()):
            stream.restart()

    def start(self, drain: Drain) -> Callable[[], Drain]:
        """Begin on a drain. Return what waits for it, and gives the drain to log."""
        deadline = time.monotonic() + ENCODING_WAIT_S
        results = [self._start(batch, deadline) for batch in drain.batches]
        return lambda: replace(drain, batches=[result() for result in results])

    def _start(self, batch: Batch, deadline: float) -> Callable[[], Batch]:
        topic = batch.topic
        formats = self._settings.formats
        is_image = is_standard(topic, IMAGE)
        if is_image and formats == ('sklog',):
            return functools.partial(_stamps_only, batch)
        if is_image and (stream := self._stream_of(batch)):
            return stream.start(batch, deadline)
        # A bag needs the raw bytes.
        if self._settings.writes_mcap or not (is_image or self._codecs.rounds(topic)):
            return lambda: batch
        encoded = {
            row: in_background(self._pool, functools.partial(self._encode, payload, topic))
            for row, payload in enumerate(batch.payloads)
            if not batch.flags[row] & MessageFlag.THINNED
        }
        return functools.partial(_with_encoded, batch, encoded, deadline)

    def _stream_of(self, batch: Batch) -> CameraStream | None:
        name = batch.topic.name
        if name not in self._streams:
            stored = self._codecs.stored_topic(batch.topic, batch.payloads[0])
            self._streams[name] = None
            if stored.is_encoded_images:
                rate = self._settings.camera_rate
                self._streams[name] = CameraStream(stored, self._codecs.convert, rate)
        return self._streams[name]

    def _encode(self, payload: bytes, topic: Topic) -> bytes:
        codecs = self._codecs
        if topic.type == POINT_CLOUD:
            return pack_cloud(payload, topic, codecs.cloud_resolution)
        quality = codecs.quality_of(topic.name)
        convert = codecs.converter_of(topic.name)
        return encode_image(payload, topic, quality, convert)


def _with_encoded(batch: Batch, encoded: dict[int, Future[bytes]], deadline: float) -> Batch:
    """Return messages with those of them encoded that are done by the deadline."""
    done, late = wait(encoded.values(), max(deadline - time.monotonic(), 0))
    for future in late:
        future.cancel()
    batch = batch.take(range(len(batch)))
    for row, future in encoded.items():
        # One that cannot be encoded stays as it came, and the archive says why.
        if future in done and not future.exception():
            batch.payloads[row] = future.result()
            batch.mark(MessageFlag.ENCODED, row)
    return batch


def _stamps_only(batch: Batch) -> Batch:
    """Return images without their pixels, which a state log has no place for."""
    batch = batch.take(range(len(batch)))
    for row, payload in enumerate(batch.payloads):
        with contextlib.suppress(FormatError):
            batch.payloads[row] = without_pixels(payload, batch.topic)
    return batch
