"""A live camera's images as H.264, made in order on a thread of its own."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from skelarm_recording.background import in_background
from skelarm_recording.errors import FormatError
from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.images.stubs import ImageConverter, without_pixels
from skelarm_recording.messages.stamps import FOREIGN_NS
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.video.encoding import VideoEncoder, unencoded
from skelarm_recording.sampling.stamps import set_times
from skelarm_recording.sampling.thinning import camera_periods


class CameraStream:
    """Turns batches of images into batches of `topic`.

    It applies `camera_rate` itself, as nothing can be left out once it is encoded.
    """

    def __init__(self, topic: Topic, convert: ImageConverter | None, camera_rate: float) -> None:
        self._topic = topic
        self._encoder = VideoEncoder(convert)
        self._thread = ThreadPoolExecutor(1, 'video')
        self._camera_rate = camera_rate
        self._first_ns: int | None = None
        self._last_period: int | None = None

    def restart(self) -> None:
        """Make the first picture of the next batch a key frame."""
        in_background(self._thread, self._encoder.restart)

    def start(self, batch: Batch, deadline: float) -> Callable[[], Batch]:
        """Return what waits for a batch. Those not begun by the deadline stay unencoded."""
        return in_background(self._thread, lambda: self._encoded(batch, deadline)).result

    def _encoded(self, images: Batch, deadline: float) -> Batch:
        stream = Batch(self._topic, [], images.table.copy())
        stream.mark(MessageFlag.THINNED, self._extra_rows(images))
        for payload, is_extra in zip(
            images.payloads, stream.has(MessageFlag.THINNED), strict=True
        ):
            if is_extra:
                with contextlib.suppress(FormatError):
                    payload = without_pixels(payload, images.topic)
                stream.payloads.append(unencoded(payload))
            elif time.monotonic() > deadline:
                stream.payloads.append(self._encoder.skip(payload))
            else:
                stream.payloads.append(self._encoder.encode(payload))
        return stream

    def _extra_rows(self, images: Batch) -> list[int]:
        """Return those that follow another image of their 1/`camera_rate` s."""
        if not self._camera_rate:
            return []
        timed = images.take(range(len(images)))
        set_times(timed, 0, FOREIGN_NS, 0)
        if self._first_ns is None:
            self._first_ns = int(timed.time_ns[0])
        extra = []
        periods = camera_periods(timed.time_ns, self._first_ns, self._camera_rate)
        for row, period in enumerate(periods.tolist()):
            if period == self._last_period:
                extra.append(row)
            self._last_period = period
        return extra
