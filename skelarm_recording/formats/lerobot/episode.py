"""An episode that is ready to be written, and whether it fits a dataset's features."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lerobot.layout import COUNTERS, camera_info, element_names
from skelarm_recording.recording.labels import Label

#: The source of an action that is the state of the next frame.
NEXT_STATE = 'next'


class EpisodeCamera(NamedTuple):
    """A picture for each frame, and the sum of their `colour_counts` or `depth_counts`.

    Colour is an H.264 file. Depth is PNG files of millimetres, end to end, of `png_bytes` each.
    """

    path: Path
    height: int
    width: int
    level_counts: np.ndarray
    png_bytes: tuple[int, ...] = ()


class DatasetEpisode(NamedTuple):
    """An episode in files of its own. `rows` holds float32: each frame's state, then action."""

    task: str
    length: int
    names: dict[str, list[str]]
    rows: Path
    cameras: dict[str, EpisodeCamera]
    labels: dict[str, Label]
    units: dict[str, str]
    #: As the user stated it; and the URDF's name, which only a new dataset falls back on.
    robot_type: str
    robot_name: str
    #: The topics or channels that the action is taken from, or `NEXT_STATE`.
    action_sources: tuple[str, ...]
    #: Those of the recording's metadata.
    complete: bool
    ended_because: str

    def annotation(self) -> dict[str, Any]:
        """Return what LeRobot has no place for."""
        about: dict[str, Any] = {'labels': self.labels, 'units': self.units}
        about['action'] = list(self.action_sources)
        if not self.complete:
            about.update(complete=False, ended_because=self.ended_because)
        return about


def action_text(sources: Sequence[str]) -> str:
    """Say where an action comes from."""
    return ' and '.join('the next state' if name == NEXT_STATE else name for name in sources)


def features_of(episode: DatasetEpisode, fps: int) -> dict[str, Any]:
    """Return the ``features`` of a dataset that begins with this episode."""
    features: dict[str, Any] = {
        feature: {'dtype': 'float32', 'shape': [len(names)], 'names': names}
        for feature, names in episode.names.items()
    }
    for key, camera in episode.cameras.items():
        is_depth = bool(camera.png_bytes)
        about = {'height': camera.height, 'width': camera.width, 'channels': 1 if is_depth else 3}
        encoding = {**about, 'codec': 'h264', 'pix_fmt': 'yuv420p', 'fps': fps}
        video = {**{f'video.{name}': v for name, v in encoding.items()}, 'has_audio': False}
        features[key] = {
            'dtype': 'image' if is_depth else 'video',
            'shape': list(about.values()),
            'names': list(about),
            'info': {**({'depth_unit': 'mm'} if is_depth else video), 'is_depth_map': is_depth},
        }
    for name, dtype in {'timestamp': 'float32', **dict.fromkeys(COUNTERS, 'int64')}.items():
        features[name] = {'dtype': dtype, 'shape': [1], 'names': None}
    return features


def require_same_features(episode: Mapping[str, Any], dataset: Mapping[str, Any]) -> None:
    """Raise FormatError with each way in which an episode's features are not the dataset's."""
    causes = []
    for text, first, second in (
        ('it lacks', dataset, episode),
        ('the dataset lacks', episode, dataset),
    ):
        if odd := [key for key in first if key not in second]:
            causes.append(f'{text} {", ".join(odd)}')
    for key in (key for key in episode if key in dataset):
        here = _description(episode[key])
        there = _description(dataset[key])
        if here != there:
            causes.append(f'its {key} is {here}, and that of the dataset is {there}')
    if causes:
        raise FormatError('; '.join(causes))


def _description(feature: Mapping[str, Any]) -> str:
    dtype = feature['dtype']
    shape = list(feature['shape'])
    if dtype not in ('image', 'video'):
        names = element_names(feature)
        listed = ', '.join(sorted(names)) or f'of shape {shape} with no names'
        return f'{dtype} {listed}'
    info = camera_info(feature)
    is_channel_first = str((feature.get('names') or [''])[0]).startswith('channel')
    height, width = shape[1:] if is_channel_first else shape[:2]
    depth = f' of depth in {info.get("depth_unit")}' if info.get('is_depth_map') else ''
    return f'{width}x{height} {dtype}{depth}'
