"""The routes of a recording's cameras, and of live ones.

A reply says for which times it holds, so that the page can tell a camera that had stopped from a
picture that it has yet to fetch. See `Showing`.
"""

from __future__ import annotations

import bisect
import collections
import contextlib
import copy
import functools
import math
from collections.abc import Mapping

import numpy as np

from skelarm_recording.analysis.plotting.series import usual_step
from skelarm_recording.errors import FormatError, MissingExtraError, ParameterError
from skelarm_recording.recording.streams import Camera
from skelarm_recording.viewer.pictures import GreyScale, Showing, is_measured, to_jpeg
from skelarm_recording.viewer.query import Query, Reply, json_reply

RECORDED_PIXELS = 1280
LIVE_PIXELS = 640
#: A run's grey scale is that of this many of its images.
_SCALE_IMAGES = 24
_NOT_YET = 'no image yet'
_NO_LONGER_KEPT = 'no longer kept'


class RecordedCamera:
    """Serves the images of one camera."""

    def __init__(self, camera: Camera) -> None:
        self._camera = camera

    @functools.cached_property
    def _times(self) -> np.ndarray:
        return np.sort(self._camera.times)

    @functools.cached_property
    def _step(self) -> float:
        return usual_step(self._times)

    @functools.cached_property
    def _scale(self) -> GreyScale | None:
        camera = self._camera
        scale = None
        for index in np.unique(np.linspace(0, len(camera) - 1, _SCALE_IMAGES).astype(int)):
            with contextlib.suppress(FormatError):  # It is reported when it is shown.
                pixels = camera[index]
                encoding = camera.encoding(index)
                if not is_measured(pixels, encoding):
                    break
                scale = scale or GreyScale(encoding)
                scale.widen(pixels)
        return scale

    def image(self, query: Query) -> Reply:
        """Send the image at ``time``, with at most ``pixels`` a side, or why there is none."""
        camera = self._camera
        longest_side = query.integer('pixels', 16, RECORDED_PIXELS, str(RECORDED_PIXELS))
        index = camera.index_at(query.number('time') + 1e-6)
        if index is None:
            return Showing(None, float(self._times[0])).without_picture(_NOT_YET)
        taken = float(camera.times[index])
        later = self._times[self._times.searchsorted(taken, 'right') :]
        showing = Showing(taken, float(later[0]) if len(later) else math.inf, self._step)
        try:
            pixels = camera[index]
            # Colour needs no encoding to be shown, and asking for it may decode the image again.
            encoding = '' if pixels.shape[2:] == (3,) else camera.encoding(index)
            if is_measured(pixels, encoding) and (scale := self._scale):
                return showing.with_picture(scale.jpeg(pixels, longest_side), scale)
            return showing.with_picture(to_jpeg(pixels, encoding, longest_side))
        except (FormatError, MissingExtraError) as error:
            return showing.without_picture(f'this image cannot be shown: {error}')

    def pixel(self, query: Query) -> Reply:
        """Send the depth at a point of the image at ``time``."""
        index = self._camera.index_at(query.number('time') + 1e-6)
        if index is None or self._scale is None:
            return json_reply({})
        pixels = self._camera[index]
        if pixels.ndim != 2:
            return json_reply({})
        return self._scale.value_reply(query, pixels)


class LiveCamera:
    """Keeps the last `count` images of one epoch: depth as numbers, and the rest as JPEG."""

    def __init__(self, count: int, clock_epoch: int) -> None:
        self._kept: collections.deque[tuple[float, bytes | np.ndarray]]
        self._kept = collections.deque(maxlen=count)
        self._clock_epoch = str(clock_epoch)
        self._scale: GreyScale | None = None
        self._first: float | None = None

    def add(self, taken: float, pixels: np.ndarray, encoding: str) -> None:
        """Keep an image of a ROS `encoding`, which was `taken` at so many seconds."""
        if is_measured(pixels, encoding):
            self._scale = self._scale or GreyScale(encoding)
            self._scale.widen(pixels)
            step = math.ceil(2 * max(pixels.shape) / LIVE_PIXELS)
            self._kept.append((taken, pixels[::step, ::step].copy()))
        else:
            self._kept.append((taken, to_jpeg(pixels, encoding, LIVE_PIXELS)))
        if self._first is None:
            self._first = taken

    def held(self) -> LiveCamera:
        """Return a camera that keeps the images that this one has now."""
        held = copy.copy(self)
        held._kept = self._kept.copy()
        return held

    def _at(self, query: Query) -> tuple[Showing, bytes | np.ndarray | str]:
        """Return the image at ``time`` of ``clock_epoch``, or why there is none."""
        time = query.number('time') + 1e-6
        kept = sorted(self._kept.copy(), key=lambda image: image[0])
        times = [taken for taken, _ in kept]
        if query.text('clock_epoch', self._clock_epoch) != self._clock_epoch:
            return Showing(None, None), _NO_LONGER_KEPT
        count = bisect.bisect_right(times, time)
        if not count:
            is_early = self._first is None or time < self._first
            return Showing(None, None), _NOT_YET if is_early else _NO_LONGER_KEPT
        until = times[count] if count < len(times) else None
        return Showing(times[count - 1], until, usual_step(np.array(times))), kept[count - 1][1]

    def image(self, query: Query) -> Reply:
        """Send the image at ``time`` of ``clock_epoch``, unless the page ``has`` it."""
        showing, picture = self._at(query)
        if isinstance(picture, str):
            return showing.without_picture(picture)
        if 'has' in query and query.number('has') == showing.taken:
            return showing.with_picture(b'')
        if isinstance(picture, bytes):
            return showing.with_picture(picture)
        assert self._scale is not None
        return showing.with_picture(self._scale.jpeg(picture, LIVE_PIXELS), self._scale)

    def pixel(self, query: Query) -> Reply:
        """Send the depth at a point of the image at ``time``."""
        _, picture = self._at(query)
        if not isinstance(picture, np.ndarray) or self._scale is None:
            return json_reply({})
        return self._scale.value_reply(query, picture)


def camera_of(
    query: Query, cameras: Mapping[str, RecordedCamera | LiveCamera]
) -> RecordedCamera | LiveCamera:
    """Return the camera that a query names."""
    name = query.text('camera')
    if name not in cameras:
        raise ParameterError(f'there is no camera {name[:80]!r}')
    return cameras[name]
