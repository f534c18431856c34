"""The four ways in which Rerun holds a camera: pixels, depth, image files and a video stream."""

from __future__ import annotations

import io
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from skelarm_recording.entities.names import Column, name_of
from skelarm_recording.entities.pictures import PixelFormatError, from_buffer
from skelarm_recording.entities.store import EntityStore, Rows
from skelarm_recording.errors import FormatError
from skelarm_recording.extras import require
from skelarm_recording.messages.images.pixels import encoding_of
from skelarm_recording.recording.latest import latest_at
from skelarm_recording.recording.streams import LoadedCamera

VIDEO_SAMPLES = 'VideoStream:sample'
#: The components that hold pictures, in order of preference.
PICTURES = (
    'Image:buffer',
    'DepthImage:buffer',
    'EncodedImage:blob',
    'SegmentationImage:buffer',
    VIDEO_SAMPLES,
)
#: FFmpeg's name for each of Rerun's codecs, which it numbers by their four letters.
_CODECS = {b'avc1': 'h264', b'hev1': 'hevc', b'av01': 'libdav1d', b'vp08': 'vp8', b'vp09': 'vp9'}

_Picture = tuple[np.ndarray, str]


class RrdCamera(LoadedCamera):
    """An entity's pictures. `ticks` are their times as stored, which `place` converts."""

    def __init__(self, name: str, ticks: np.ndarray, load: Callable[[int], _Picture]) -> None:
        super().__init__(name, np.arange(len(ticks)), ticks / 1e9, lambda x: self._picture(x)[0])
        self.ticks = ticks
        self._decode = load

    def place(self, frames: np.ndarray, times: np.ndarray) -> None:
        """Give each picture its frame and time in a recording."""
        self._frames = frames
        self._times = times

    def _picture(self, index: int) -> _Picture:
        try:
            return self._decode(index)
        except FormatError as error:
            raise type(error)(f'image {index} of {self.name}: {error}') from error

    def encoding(self, index: int = 0) -> str:
        return self._picture(self._checked(index))[1]


def find_camera(store: EntityStore, entity: str, timeline: str | None) -> RrdCamera | None:
    """Return an entity's pictures on a timeline, if it has any."""
    for column in (Column(entity, component) for component in PICTURES):
        if store.has(column) and len((rows := store.rows([column], timeline)[0]).times):
            load: Callable[[int], _Picture]
            if column.component == VIDEO_SAMPLES:
                load = _VideoDecoder(rows, video_codec(store, entity))
            elif column.component.endswith(':blob'):
                load = _file_decoder(rows)
            else:
                load = _buffer_decoder(store, column, rows, timeline)
            return RrdCamera(name_of(entity), rows.times, load)
    return None


def _setting(store: EntityStore, column: Column, timeline: str | None) -> tuple[Rows, bool]:
    """Return the rows of a component that is often logged once, and if they are on `timeline`."""
    if not store.has(column):
        raise FormatError(f'{store.name}: {column} was never logged')
    timelines = store.timelines_of(column)
    chosen = timeline if timeline in timelines else min(timelines, default=None)
    return store.rows([column], chosen)[0], chosen == timeline


def video_codec(store: EntityStore, entity: str) -> str:
    """Return FFmpeg's name for the codec of a video stream, or '' if it is unknown."""
    rows, _ = _setting(store, Column(entity, 'VideoStream:codec'), None)
    return _CODECS.get(int(rows.value(-1)).to_bytes(8, 'big')[4:], '')


def _buffer_decoder(
    store: EntityStore, column: Column, rows: Rows, timeline: str | None
) -> Callable[[int], _Picture]:
    of_format = Column(column.entity, column.component.replace(':buffer', ':format'))
    formats, is_timed = _setting(store, of_format, timeline)
    if np.array_equal(formats.times, rows.times):
        places = np.arange(len(rows.times))
    elif is_timed:
        places = latest_at(formats.times, rows.times).clip(0)
    else:
        places = np.full(len(rows.times), -1)
    return lambda index: from_buffer(rows.value(index), formats.value(places[index]))


def _file_decoder(rows: Rows) -> Callable[[int], _Picture]:
    def load(index: int) -> _Picture:
        from PIL import Image

        try:
            image: Any = Image.open(io.BytesIO(rows.value(index)), formats=('PNG', 'JPEG'))
            pixels = np.array(image.convert('RGB') if image.mode in ('P', 'CMYK', '1') else image)
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise FormatError(f'not a readable PNG or JPEG ({error})') from error
        return pixels, encoding_of(pixels)

    return load


class _VideoDecoder:
    """Decodes forward from the last picture read, or else from the start."""

    def __init__(self, samples: Rows, codec: str) -> None:
        self._samples = samples
        self._codec = codec
        self._lock = threading.Lock()
        self._pictures: Iterator[Any] = iter(())
        self._asked = len(samples.times)
        self._picture: Any = None

    def __call__(self, index: int) -> _Picture:
        with self._lock:
            if index < self._asked or self._picture is None:
                self._pictures = self._decode()
                self._picture = None
            self._asked = index
            while self._picture is None or self._picture.pts < index:
                following = next(self._pictures, None)
                if following is None:
                    break
                self._picture = following
            if self._picture is None:
                raise FormatError('the video stream has no picture that can be decoded')
            return self._picture.to_ndarray(format='rgb24'), 'rgb8'

    def _decode(self) -> Iterator[Any]:
        if not self._codec:
            raise PixelFormatError('the codec of the video stream is not known')
        av = require('av', 'video', 'Decoding a video stream')
        decoder = av.CodecContext.create(self._codec, 'r')
        for index in range(len(self._samples.times)):
            packet = av.Packet(self._samples.value(index).tobytes())
            packet.pts = index
            try:
                yield from decoder.decode(packet)
            except av.InvalidDataError:
                continue  # A stream that was joined late starts between key frames.
        yield from decoder.decode(None)
