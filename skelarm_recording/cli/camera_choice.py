"""What the verbs ``video`` and ``image`` share: choosing a camera and naming the output."""

from __future__ import annotations

import argparse
import math
import re
from pathlib import Path

from skelarm_recording.analysis.top_view.layers import drawable_topics
from skelarm_recording.analysis.top_view.view import DEFAULT_SIZE, TopView
from skelarm_recording.errors import ParameterError
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Camera

_TOP_VIEW_FLAGS = ('frame', 'radius', 'center', 'size')
#: Leaves room in a file's name for the recording's.
_MAX_LABEL_CHARS = 120


def add_camera_arguments(parser: argparse.ArgumentParser, output_help: str) -> None:
    """Add the recording, the camera, the output, the grey scale and the view from above."""
    parser.add_argument('recording', type=Path)
    parser.add_argument(
        'camera',
        nargs='*',
        help='a camera, or scans, clouds and grids to draw together; needed if there is a choice',
    )
    parser.add_argument('-o', '--output', type=Path, help=output_help)
    parser.add_argument(
        '--range',
        nargs=2,
        type=float,
        metavar=('BLACK', 'WHITE'),
        help='the depth values shown as black and white, or the heights in metres at the ends of '
        "a cloud's colours (default: those found)",
    )
    parser.add_argument('--force', action='store_true', help='replace an existing file')
    above = parser.add_argument_group('scans, clouds and grids')
    above.add_argument(
        '--frame',
        metavar='FIXED_FRAME',
        help="the tf frame to draw in (default: the first grid's, or else the first topic's)",
    )
    above.add_argument(
        '--radius',
        type=float,
        metavar='METRES',
        help='how far to show to each side of the center (default: fit the run)',
    )
    above.add_argument(
        '--center',
        nargs=2,
        type=float,
        metavar=('X', 'Y'),
        help='in metres (default: the middle of the run)',
    )
    above.add_argument(
        '--size',
        type=int,
        metavar='PIXELS',
        help=f'the width and height (default: {DEFAULT_SIZE})',
    )


def chosen_camera(recording: Recording, arguments: argparse.Namespace) -> Camera:
    """Return the named camera or the only one, or else the named topics seen from above."""
    drawable = drawable_topics(recording)
    names = arguments.camera or [_only_name(recording, drawable)]
    options = {flag: getattr(arguments, flag) for flag in _TOP_VIEW_FLAGS}
    if len(names) > 1 or names[0].lstrip('/') in (name.lstrip('/') for name in drawable):
        if getattr(arguments, 'raw', False):
            raise ParameterError('--raw is for cameras: read the values with open_recording')
        return TopView(recording, names, heights=chosen_range(arguments), **options)
    try:
        camera = recording.camera(names[0])
    except KeyError as error:
        hint = f'; from above it can draw {", ".join(drawable)}' if drawable else ''
        raise ParameterError(error.args[0] + hint) from None
    if not len(camera):
        raise ParameterError(f'camera {names[0]} of {recording.path} has no images')
    for flag, value in options.items():
        if value is not None:
            raise ParameterError(f'--{flag} is for scans, clouds and grids, not {camera.name}')
    return camera


def _only_name(recording: Recording, drawable: list[str]) -> str:
    cameras = [name for name, camera in recording.cameras.items() if len(camera)]
    if len(names := cameras or drawable) == 1:
        return names[0]
    if not names:
        hint = ': a state log has none, so give the .lac' if recording.format == 'sklog' else ''
        raise ParameterError(f'{recording.path} has no images, scans, clouds or grids{hint}')
    what = 'camera or topic' if drawable else 'camera'
    raise ParameterError(f'name a {what} of {recording.path}: {", ".join(cameras + drawable)}')


def chosen_range(arguments: argparse.Namespace) -> tuple[float, float] | None:
    """Return ``--range``."""
    if arguments.range is None:
        return None
    black, white = arguments.range
    if black == white or not math.isfinite(white - black):
        raise ParameterError(f'--range needs two different numbers, not {black} and {white}')
    return black, white


def chosen_output(arguments: argparse.Namespace, camera: Camera, suffix: str) -> Path:
    """Return ``--output``; by default, or in a folder, a file named for recording and camera.

    Parameters
    ----------
    suffix
        The file's ending, such as ``.mp4``; empty if the output is a folder of files.
    """
    label = re.sub(r'[^\w.-]+', '_', camera.name).strip('_')[:_MAX_LABEL_CHARS]
    name = f'{arguments.recording.absolute().stem}_{label}{suffix}'
    path = (arguments.output or Path(name)).expanduser()
    if not suffix:  # The output is a folder of files.
        return path
    if path.is_dir():
        path /= name
    elif path.suffix.lower() != suffix:
        path = path.with_name(path.name + suffix)
    require_force(arguments, path)
    return path


def require_force(arguments: argparse.Namespace, path: Path) -> None:
    """Refuse an existing file unless ``--force`` is given."""
    if path.exists() and not arguments.force:
        raise ParameterError(f'{path} exists: give --force to replace it')
