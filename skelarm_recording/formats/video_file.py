"""Writing a camera's images as H.264 MP4 or as PNG."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError, ParameterError, WriteError
from skelarm_recording.extras import require
from skelarm_recording.messages.images.pixels import to_rgb8
from skelarm_recording.recording.streams import Camera

MIN_FPS = 0.001
MAX_FPS = 10_000
#: FFmpeg's number for the BT.601 matrix, with which its scaler converts from RGB.
_BT601 = 6
#: How many images, spread over the run, set the grey scale of depth.
RANGE_SAMPLES = 16
_VIDEO_CLOCK_HZ = 90_000


class Mp4Writer:
    """Encode pictures into `path`, which is complete after `close` or the ``with`` block.

    An odd width or height grows by a repeated edge, since players need even ones.

    Parameters
    ----------
    fps
        Pictures per second of video.
    keyframe_interval
        At most this many pictures from one seek point to the next.

    Attributes
    ----------
    count : int
        The pictures written so far.
    """

    def __init__(
        self, path: str | os.PathLike[str], fps: float, *, keyframe_interval: int = 250
    ) -> None:
        if not MIN_FPS <= fps <= MAX_FPS:
            raise ParameterError(f'the frame rate must be from {MIN_FPS} to {MAX_FPS}, not {fps}')
        self._av = require('av', 'video', 'Writing MP4')
        self.path = Path(path)
        self.count = 0
        self._rate = Fraction(float(fps)).limit_denominator(1001)
        self._options = {'crf': '18', 'preset': 'veryfast', 'g': str(keyframe_interval)}
        self._shape: tuple[int, ...] = ()
        self._stream: Any = None
        self._container = _open_mp4(self.path)

    def __enter__(self) -> Mp4Writer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def write(self, rgb8: np.ndarray) -> None:
        """Append a uint8 picture of shape (height, width, 3), the same for every picture."""
        if rgb8.dtype != np.uint8 or rgb8.ndim != 3 or rgb8.shape[2] != 3 or not rgb8.size:
            raise ParameterError(
                f'a picture is uint8 of shape (height, width, 3), not {rgb8.dtype} {rgb8.shape}'
            )
        height, width = rgb8.shape[:2]
        if self._stream is None:
            self._open_stream(height, width)
        elif (height, width) != self._shape:
            raise ParameterError(
                f'picture {self.count} is {width}x{height}, '
                f'but the video is {self._shape[1]}x{self._shape[0]}'
            )
        if height % 2 or width % 2:
            rgb8 = np.pad(rgb8, ((0, height % 2), (0, width % 2), (0, 0)), mode='edge')
        picture = self._av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb8), format='rgb24')
        picture.pts = self.count
        picture.time_base = 1 / self._rate
        self._encode(picture)
        self.count += 1

    def close(self) -> None:
        """Finish the file. Closing again does nothing."""
        if self._container is None:
            return
        try:
            if self.count:
                self._encode(None)
        finally:
            container = self._container
            self._container = None
            container.close()

    def _open_stream(self, height: int, width: int) -> None:
        self._shape = (height, width)
        self._stream = self._container.add_stream('libx264', self._rate, options=self._options)
        self._stream.height = height + height % 2
        self._stream.width = width + width % 2
        self._stream.pix_fmt = 'yuv420p'
        # Without the tag, players guess BT.709 for large pictures and shift the colours.
        self._stream.codec_context.colorspace = _BT601

    def _encode(self, picture: Any) -> None:
        try:
            self._container.mux(self._stream.encode(picture))
        except self._av.FFmpegError as error:
            raise WriteError(f'cannot write {self.path}: {error}') from error


def _open_mp4(path: Path) -> Any:
    """Open a PyAV container whose index comes first, so that a browser plays it as it loads."""
    av = require('av', 'video', 'Writing MP4')
    # FFmpeg would take a relative name with a colon for a URL.
    return av.open(str(path.absolute()), 'w', format='mp4', options={'movflags': '+faststart'})


def indices_by_time(camera: Camera) -> np.ndarray:
    """Return the indices of a camera's images from the earliest to the latest."""
    return np.argsort(camera.times, kind='stable')


def rendered(
    camera: Camera, indices: Sequence[int], value_range: tuple[float, float] | None = None
) -> Iterator[np.ndarray]:
    """Yield images as 8-bit RGB. Depth has one grey scale for all, so that it does not flicker.

    Parameters
    ----------
    camera, indices
        The camera, and which of its images.
    value_range
        The values of depth that are black and white, in the image's unit. By default, they are
        found from some of the images.
    """
    for index in indices:
        pixels = camera[index]
        if value_range is None and pixels.dtype != np.uint8:
            value_range = _sampled_range(camera, indices)
        yield to_rgb8(pixels, camera.encoding(index), value_range)


def _sampled_range(camera: Camera, indices: Sequence[int]) -> tuple[float, float]:
    extremes = []
    for place in np.unique(np.linspace(0, len(indices) - 1, RANGE_SAMPLES).astype(int)):
        pixels = camera[indices[place]]
        if (finite := pixels[np.isfinite(pixels)]).size:
            extremes += [float(finite.min()), float(finite.max())]
    return min(extremes, default=0.0), max(extremes, default=1.0)


def write_video(pictures: Iterable[np.ndarray], path: Path, fps: float) -> None:
    """Encode 8-bit RGB pictures. If their size changes, they are scaled to that of the first."""
    from PIL import Image

    size = None
    with Mp4Writer(path, fps) as writer:
        for picture in pictures:
            size = size or (picture.shape[1], picture.shape[0])
            if size != picture.shape[1::-1]:
                picture = np.asarray(Image.fromarray(picture).resize(size))
            writer.write(picture)


def write_png(pixels: np.ndarray, path: Path) -> None:
    """Save 8-bit grey or colour, or 16-bit grey."""
    from PIL import Image

    Image.fromarray(pixels).save(path, 'PNG', compress_level=3)


def copy_h264(samples: Iterable[bytes], seconds: np.ndarray, path: Path) -> None:
    """Put Annex B samples, which have no B-frames, in an MP4 at their own times.

    Parameters
    ----------
    samples
        One for each picture, beginning with a key frame.
    seconds
        The time of each.
    path
        The MP4 file.
    """
    av = require('av', 'video', 'Writing MP4')
    steps = np.arange(len(seconds))
    # MP4 needs every sample to be later than the one before.
    ticks = np.rint((seconds - seconds[0]) * _VIDEO_CLOCK_HZ).astype(np.int64)
    ticks = np.maximum.accumulate(ticks - steps) + steps
    lengths = np.diff(ticks).tolist() or [_VIDEO_CLOCK_HZ // 20]
    try:
        with (
            av.open(io.BytesIO(b''.join(samples)), format='h264') as source,
            _open_mp4(path) as mp4,
        ):
            stream = mp4.add_stream_from_template(source.streams.video[0])
            packets = (packet for packet in source.demux() if packet.size)
            for packet, tick, length in zip(packets, ticks, [*lengths, lengths[-1]], strict=False):
                packet.time_base = Fraction(1, _VIDEO_CLOCK_HZ)
                packet.stream = stream
                packet.pts = int(tick)
                packet.dts = int(tick)
                packet.duration = length
                mp4.mux(packet)
    except av.FFmpegError as error:
        raise FormatError(f'the H.264 stream cannot be copied ({error})') from error
