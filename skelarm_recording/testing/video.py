"""Save what a camera saw, to attach to a test's result."""

from __future__ import annotations

import os
from pathlib import Path

from skelarm_recording.entities.names import Column, default_timeline, join_parts, parts_of
from skelarm_recording.entities.store import EntityStore
from skelarm_recording.errors import ParameterError
from skelarm_recording.files import atomic_output
from skelarm_recording.formats.rrd.cameras import PICTURES, VIDEO_SAMPLES, video_codec
from skelarm_recording.formats.video_file import (
    copy_h264,
    indices_by_time,
    rendered,
    write_png,
    write_video,
)
from skelarm_recording.recording.streams import Camera
from skelarm_recording.testing.reader import Loadable, load

__all__ = ['extract_camera_image', 'extract_video']


def extract_video(
    rrd: Loadable,
    entity: str,
    output_path: str | os.PathLike[str],
    timeline: str | None = None,
    frame_rate: float = 20,
) -> Path:
    """Write a camera as H.264 MP4, replacing a file of that name, and return the path.

    An H.264 ``VideoStream`` is copied, with its own times.

    Parameters
    ----------
    rrd
        A path, a `Recording`, or what `load` returned.
    entity
        The camera's entity or topic.
    output_path
        ``.mp4`` is added to a name that lacks it.
    timeline
        Orders the images. By default the first other than ``log_time`` and ``log_tick``.
    frame_rate
        Images per second, whatever their times.

    Raises
    ------
    ValueError
        If the entity has no images on the timeline.
    NotImplementedError
        If a video stream is not H.264.
    """
    store = load(rrd)
    camera, column, timeline = _camera(store, entity, timeline)
    path = Path(output_path)
    if path.suffix.lower() != '.mp4':
        path = path.with_name(path.name + '.mp4')
    with atomic_output(path, overwrite=True) as temporary:
        if column.component != VIDEO_SAMPLES:
            write_video(rendered(camera, indices_by_time(camera).tolist()), temporary, frame_rate)
        elif video_codec(store, column.entity) == 'h264':
            rows = store.rows([column], timeline)[0]
            is_counted = store.timelines.get(timeline or '') == 'sequence'
            samples = (rows.value(index).tobytes() for index in range(len(rows.times)))
            seconds = (rows.times - rows.times[0]) / (frame_rate if is_counted else 1e9)
            copy_h264(samples, seconds, temporary)
        else:
            raise NotImplementedError(f'{entity} is not H.264: use skelarm-recording video')
    return path


def extract_camera_image(
    rrd: Loadable, entity: str, output_dir: str | os.PathLike[str] = 'output'
) -> Path:
    """Write a camera's last image as an RGB PNG, replacing a file of that name.

    Parameters
    ----------
    rrd
        A path, a `Recording`, or what `load` returned.
    entity
        The camera's entity or topic.
    output_dir
        The folder to write in.

    Returns
    -------
    Path
        ``<entity, with _ for />.last.png`` in `output_dir`.

    Raises
    ------
    ValueError
        If the entity has no images.
    """
    camera, _, _ = _camera(load(rrd), entity, None)
    path = Path(output_dir) / f'{entity.replace("/", "_")}.last.png'
    with atomic_output(path, overwrite=True) as temporary:
        write_png(next(rendered(camera, indices_by_time(camera)[-1:].tolist())), temporary)
    return path


def _camera(
    store: EntityStore, name: str, timeline: str | None
) -> tuple[Camera, Column, str | None]:
    entity = join_parts(parts_of(name))
    for column in (Column(entity, component) for component in PICTURES):
        if store.has(column):
            timelines = store.timelines_of(column)
            if timeline and timeline not in timelines:
                raise ParameterError(f'{entity} is on {sorted(timelines)}, not on {timeline!r}')
            chosen = timeline or default_timeline(timelines)
            if camera := store.camera(entity, chosen):
                return camera, column, chosen
    cameras = sorted({column.entity for column in store.columns() if column.component in PICTURES})
    raise ParameterError(f'{store.name} has no images at {name}; its cameras are {cameras}')
