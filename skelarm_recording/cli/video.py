"""``video``: export a camera, or scans, clouds and grids from above, as H.264 MP4."""

from __future__ import annotations

import argparse
import math

import numpy as np

from skelarm_recording.cli.camera_choice import (
    add_camera_arguments,
    chosen_camera,
    chosen_output,
    chosen_range,
)
from skelarm_recording.cli.printing import progress
from skelarm_recording.errors import ParameterError
from skelarm_recording.files import atomic_output
from skelarm_recording.formats.video_file import (
    MAX_FPS,
    MIN_FPS,
    indices_by_time,
    rendered,
    write_video,
)
from skelarm_recording.reading.opening import open_recording

FALLBACK_FPS = 20.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_camera_arguments(parser, 'the MP4 file (default: RECORDING_CAMERA.mp4)')
    parser.add_argument('--fps', type=float, help="images per second (default: the camera's own)")
    parser.add_argument('--start', type=float, default=-math.inf, help='in seconds')
    parser.add_argument('--end', type=float, default=math.inf, help='in seconds')


def run(arguments: argparse.Namespace) -> int:
    with open_recording(arguments.recording) as recording:
        camera = chosen_camera(recording, arguments)
        order = indices_by_time(camera)
        times = camera.times[order]
        inside = ~((times < arguments.start) | (times > arguments.end))
        if not inside.any():
            raise ParameterError(
                f'--start and --end leave no image: {camera.name} has them '
                f'from {times[0]:g} to {times[-1]:g} s'
            )
        indices = order[inside].tolist()
        fps = _camera_rate(times[inside]) if arguments.fps is None else arguments.fps
        path = chosen_output(arguments, camera, '.mp4')
        pictures = rendered(camera, indices, chosen_range(arguments))
        with atomic_output(path, arguments.force) as temporary:
            write_video(progress(pictures, len(indices), path.name), temporary, fps)
    print(f'{path}: {len(indices)} images at {fps:g} per second')
    return 0


def _camera_rate(times: np.ndarray) -> float:
    """Return the rate at which the video lasts as long as the run did."""
    span = float(times[-1] - times[0])
    if not span > 0:
        return FALLBACK_FPS
    return min(max(round((len(times) - 1) / span, 2), MIN_FPS), MAX_FPS)
