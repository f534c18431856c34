"""An episode's pictures, as video or as depth images."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from skelarm_recording.convert.lerobot.frames import EpisodeFrames
from skelarm_recording.convert.lerobot.frozen_pictures import WatchedCamera
from skelarm_recording.convert.progress import Progress
from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.formats.flat_table import distinct
from skelarm_recording.formats.lerobot.episode import EpisodeCamera
from skelarm_recording.formats.lerobot.layout import CAMERA_PREFIX
from skelarm_recording.formats.lerobot.statistics import colour_counts, depth_counts
from skelarm_recording.formats.video_file import Mp4Writer
from skelarm_recording.messages.images.pixels import to_rgb8
from skelarm_recording.messages.images.png import encode_png
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Camera

#: Training reads frames at random, and each read decodes from the key frame before it.
KEYFRAME_INTERVAL = 2


def cameras_by_feature(recording: Recording) -> dict[str, Camera]:
    """Return the cameras by feature name."""
    cameras: dict[str, Camera] = {}
    for name, camera in recording.cameras.items():
        if not len(camera):
            continue
        short = re.sub(r'(?<=.)(/image(_raw|_color)?)?(/compressed)?$', '', name, count=1)
        word = re.sub(r'\W+', '_', short, flags=re.ASCII).strip('_')[:100] or 'camera'
        cameras[distinct(CAMERA_PREFIX + word, cameras)] = camera
    return cameras


def write_pictures(
    camera: Camera,
    frames: EpisodeFrames,
    fps: int,
    stem: Path,
    notes: list[str],
    progress: Progress,
) -> EpisodeCamera:
    """Write each frame's picture to a file that is named after `stem`.

    Parameters
    ----------
    camera, frames
        The pictures, and which of them each frame has.
    fps
        The rate of the video.
    stem
        The file's path without its ending.
    notes
        Gets a sentence on each change to the pictures.
    progress
        Reports the encoding.
    """
    indexes = progress(frames.pictures[camera.name], len(frames.times), f'encoding {camera.name}')
    if _is_depth(camera):
        return _depth_images(camera, indexes, stem.with_suffix('.depth'), notes)
    watched = WatchedCamera(camera)
    video = _video(watched, camera.encoding(), indexes, fps, stem.with_suffix('.mp4'), notes)
    watched.require_alive(frames)
    return video


def _is_depth(camera: Camera) -> bool:
    first = camera[0]
    return first.dtype != np.uint8 and first.ndim == 2 and 'bayer' not in camera.encoding()


def _depth_images(
    camera: Camera, indexes: Iterable[int], path: Path, notes: list[str]
) -> EpisodeCamera:
    first = camera[0]
    counts = np.zeros((1, 1 << 16), np.int64)
    sizes = []
    held = -1
    if first.dtype != np.uint16:
        notes.append(f'{camera.name} is stored in whole millimetres; NaN and over 65.535 m are 0')
    with path.open('wb') as file:
        for index in indexes:
            if index != held:
                depth = camera[index]
                held = index
                if depth.shape != first.shape:
                    raise FormatError(f'{camera.name}: picture {index} is of another size')
                depth = np.rint(depth.astype(float) * 1000) if depth.dtype.kind == 'f' else depth
                depth_mm = np.where((depth > 0) & (depth <= 0xFFFF), depth, 0).astype(np.uint16)
                png = encode_png(depth_mm)
                picture_counts = depth_counts(depth_mm)
            sizes.append(file.write(png))
            counts += picture_counts
    return EpisodeCamera(path, first.shape[0], first.shape[1], counts, tuple(sizes))


def _video(
    camera: WatchedCamera,
    encoding: str,
    indexes: Iterable[int],
    fps: int,
    path: Path,
    notes: list[str],
) -> EpisodeCamera:
    counts = np.zeros((3, 256), np.int64)
    held = -1
    with Mp4Writer(path, fps, keyframe_interval=KEYFRAME_INTERVAL) as video:
        for index in indexes:
            if index != held:
                picture = to_rgb8(camera.read(index), encoding)
                held = index
                picture_counts = colour_counts(picture)
            try:
                video.write(picture)
            except ParameterError as error:
                raise FormatError(f'{camera.name}: {error}') from error
            counts += picture_counts
    height, width = (side + side % 2 for side in picture.shape[:2])
    if (height, width) != picture.shape[:2]:
        notes.append(f'{camera.name} is padded to {width}x{height}, as video needs even sides')
    return EpisodeCamera(path, height, width, counts)
