"""An episode's pictures, from a video or from a column of image files."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.extras import require
from skelarm_recording.formats.lerobot.layout import (
    format_errors,
    open_parquet,
    path_in,
    read_columns,
)
from skelarm_recording.messages.images.files import decode_picture
from skelarm_recording.recording.streams import LoadedCamera

#: Further ahead than this, seeking is taken to be quicker than decoding on.
_SEEK_AFTER_S = 0.5
_MAX_DEPTH_CODE = 4095


class DepthCamera(LoadedCamera):
    """Depth in ROS's units: uint16 millimetres, or float32 metres."""

    def encoding(self, index: int = 0) -> str:
        return '16UC1' if self[index].dtype == np.uint16 else '32FC1'


def _in_ros_units(depth: np.ndarray, unit: str | None) -> np.ndarray:
    """Return a stored depth image as `DepthCamera` gives it."""
    unit = unit or ('m' if depth.dtype.kind == 'f' else 'mm')
    if unit == 'mm' and depth.dtype == np.uint16:
        return depth
    return (depth / (1000 if unit == 'mm' else 1)).astype(np.float32)


def depth_of_codes(info: Mapping[str, Any]) -> np.ndarray:
    """Return the metres that each level of a depth video stands for."""
    low = float(info.get('depth_min', 0.01))
    high = float(info.get('depth_max', 10))
    shift = float(info.get('shift', 3.5))
    levels = _MAX_DEPTH_CODE + 1
    if info.get('use_log', True):
        metres = np.geomspace(low + shift, high + shift, levels) - shift
    else:
        metres = np.linspace(low, high, levels)
    # LeRobot clips a pixel with no measurement to the lowest level.
    metres[0] = np.nan
    return metres.astype(np.float32)


class VideoPictures:
    """The picture at each of `times`, which are seconds in an MP4 file."""

    def __init__(self, path: Path, times: np.ndarray, fps: float, depths: np.ndarray | None):
        self._path = path
        self._times = times
        self._depths = depths
        self._tolerance_s = 0.5 / fps
        self._lock = threading.Lock()
        self._container: Any = None
        self._pictures: Iterator[Any] = iter(())
        self._picture: Any = None

    def __call__(self, index: int) -> np.ndarray:
        av = require('av', 'lerobot', 'Reading the videos of a LeRobot dataset')
        with self._lock, format_errors(self._path):
            try:
                # Left to guess the format, FFmpeg would follow a playlist to other files.
                self._container = self._container or av.open(
                    str(self._path.absolute()), format='mp4'
                )
                picture = self._picture_at(float(self._times[index]))
            except av.FFmpegError as error:
                raise FormatError(f'picture {index}: {error.strerror}') from error
            if self._depths is None:
                return picture.to_ndarray(format='rgb24')
            plane = picture.reformat(format='gray12le').planes[0]
            codes = np.frombuffer(plane, '<u2').reshape(plane.height, -1)[:, : plane.width]
            return self._depths[codes]

    def close(self) -> None:
        """Release the file."""
        with self._lock:
            if self._container is not None:
                self._container.close()
            self._container = self._picture = None

    def _picture_at(self, time: float) -> Any:
        picture = self._picture
        self._picture = None
        if picture is None or not -self._tolerance_s < time - picture.time < _SEEK_AFTER_S:
            picture = self._seek(time + self._tolerance_s)
            # With reordered pictures, a seek can land on the key frame after the one wanted.
            if picture is None or picture.time > time + self._tolerance_s:
                picture = self._seek(max(time - _SEEK_AFTER_S, 0))
        while picture is not None and picture.time < time - self._tolerance_s:
            picture = next(self._pictures, None)
        if picture is None or picture.time > time + self._tolerance_s:
            raise FormatError(f'it has no picture at {time:.3f} s')
        self._picture = picture
        return picture

    def _seek(self, time: float) -> Any:
        stream = self._container.streams.video[0]
        self._container.seek(int(time / stream.time_base), stream=stream)
        self._pictures = self._container.decode(stream)
        return next(self._pictures, None)


class ColumnPictures:
    """The image files in a Parquet column. `places` has each one's row group and row."""

    def __init__(
        self, root: Path, path: Path, key: str, places: np.ndarray, info: Mapping[str, Any]
    ) -> None:
        self._root = root
        self._path = path
        self._key = key
        self._places = places
        self._info = info
        self._read_group = functools.lru_cache(1)(
            lambda group: read_columns(open_parquet(path), [key], [group])[key]
        )

    def __call__(self, index: int) -> np.ndarray:
        group, row = self._places[index].tolist()
        with format_errors(self._path):
            cell = self._read_group(group)[row].as_py()
            pixels = decode_picture(
                cell['bytes'] or path_in(self._root, cell['path']).read_bytes()
            )
        if self._info.get('is_depth_map'):
            return _in_ros_units(pixels, self._info.get('depth_unit'))
        return pixels
