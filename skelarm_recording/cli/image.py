"""``image``: export a camera's images, or scans, clouds and grids from above, as PNG."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence

import numpy as np

from skelarm_recording.cli.camera_choice import (
    add_camera_arguments,
    chosen_camera,
    chosen_output,
    chosen_range,
    require_force,
)
from skelarm_recording.cli.printing import print_lines, progress
from skelarm_recording.errors import ParameterError
from skelarm_recording.files import atomic_output
from skelarm_recording.formats.video_file import indices_by_time, rendered, write_png
from skelarm_recording.reading.opening import open_recording
from skelarm_recording.recording.streams import Camera


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_camera_arguments(parser, 'the PNG file (default: RECORDING_CAMERA.png), or a folder')
    which = parser.add_mutually_exclusive_group()
    which.add_argument('--time', type=float, help='the image seen at this time, in seconds')
    which.add_argument('--index', type=int, default=-1, help='counted from 0 (default: the last)')
    which.add_argument('--all', action='store_true', help='every image, into a folder')
    parser.add_argument(
        '--raw', action='store_true', help='keep the values of 16-bit depth and Bayer images'
    )


def run(arguments: argparse.Namespace) -> int:
    with open_recording(arguments.recording) as recording:
        camera = chosen_camera(recording, arguments)
        indices = _chosen_indices(arguments, camera)
        path = chosen_output(arguments, camera, '' if arguments.all else '.png')
        files = [path / f'{n:06d}.png' for n in range(len(indices))] if arguments.all else [path]
        for file in files:
            require_force(arguments, file)
        pictures = rendered(camera, indices, chosen_range(arguments))
        pairs = zip(files, _raw(camera, indices) if arguments.raw else pictures, strict=True)
        for file, picture in progress(pairs, len(files), path.name):
            with atomic_output(file, arguments.force) as temporary:
                write_png(picture, temporary)
    shown = f'{len(indices)} images' if arguments.all else f'at {camera.times[indices[0]]:g} s'
    print_lines([f'{path}: {camera.name}, {shown}'])
    return 0


def _chosen_indices(arguments: argparse.Namespace, camera: Camera) -> list[int]:
    order = indices_by_time(camera).tolist()
    if arguments.all:
        return order
    if arguments.time is not None:
        if (index := camera.index_at(arguments.time)) is None:
            first = camera.times[order[0]]
            raise ParameterError(f'--time {arguments.time:g}: {camera.name} starts at {first:g} s')
        return [index]
    if not -len(order) <= arguments.index < len(order):
        raise ParameterError(f'--index {arguments.index}: {camera.name} has {len(order)} images')
    return [order[arguments.index]]


def _raw(camera: Camera, indices: Sequence[int]) -> Iterator[np.ndarray]:
    for index in indices:
        pixels = camera[index]
        is_narrow = pixels.dtype == np.uint8 and pixels.shape[2:] in ((), (2,), (3,), (4,))
        if not is_narrow and (pixels.dtype != np.uint16 or pixels.ndim != 2):
            raise ParameterError(
                f'--raw cannot save the {camera.encoding(index)} values of {camera.name} as PNG: '
                'leave it out, or read them with open_recording'
            )
        yield pixels
