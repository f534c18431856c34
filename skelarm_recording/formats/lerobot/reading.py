"""An episode of a dataset as a `Recording`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.flat_table import distinct
from skelarm_recording.formats.lerobot import cameras, layout
from skelarm_recording.formats.lerobot.layout import ACTION, STATE, Dataset
from skelarm_recording.recording.frames import ArrayFrames
from skelarm_recording.recording.labels import is_label
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import ListTable, LoadedCamera

UNKNOWN_UNIT = 'unknown'
_UNITS_NOTE = (
    'the dataset gives no units for {}: they may be degrees, or a range such as -100 to 100, '
    'and are not converted to radians'
)
_OWN_COLUMNS = ('episode_index', 'length', 'dataset_from_index', 'dataset_to_index')


def read_lerobot(path: Path) -> Recording:
    """Read ``DATASET/episode_N``, or a dataset of one episode."""
    number = layout.episode_number(path)
    dataset = layout.open_dataset(path if number is None else path.parent)
    known = list(dataset.episodes)
    if not known:
        raise FormatError(f'{dataset.root}: the dataset has no episode')
    if number is None and len(known) > 1:
        first = dataset.root / f'episode_{known[0]}'
        raise FormatError(f'{path} holds {len(known)} episodes: name one of them, as {first}')
    if number is not None and number not in known:
        raise FormatError(f'{path}: the dataset has episodes {min(known)} to {max(known)}')
    with layout.format_errors(path):
        return _episode(dataset, known[0] if number is None else number, path)


def unit_warnings(recording: Recording) -> list[str]:
    """Say so, if a state or action of unknown unit is too large for a joint in radians."""
    large = [
        name
        for name, meta in recording.channel_meta.items()
        if meta.get('unit') == UNKNOWN_UNIT and (abs(recording.channel(name)) > math.tau).any()
    ]
    cause = 'which pass 2 pi, are probably not in radians; they are not converted'
    return [f'{recording.path}: the values of {" and ".join(large)}, {cause}'] if large else []


def _episode(dataset: Dataset, number: int, path: Path) -> Recording:
    data_path = dataset.file_of(number)
    stat = data_path.stat()
    footer, ranges = _row_groups(data_path, (stat.st_ino, stat.st_ctime_ns))
    file = layout.open_parquet(data_path, footer)
    groups = [group for group, (low, high) in enumerate(ranges) if low <= number <= high]
    stored = {key: f for key, f in dataset.features.items() if f['dtype'] != 'video'}
    absent = [key for key in stored if key not in file.schema_arrow.names]
    plain = [key for key, f in stored.items() if f['dtype'] != 'image' and key not in absent]
    table = layout.read_columns(file, plain, groups)
    is_own = table['episode_index'].to_numpy() == number
    table = table.filter(is_own)
    problems = [f'its data lacks the feature {key}' for key in absent]
    if len(table) != (length := dataset.episodes[number]['length']):
        problems.append(f'it declares {length} frames, but holds {len(table)}')
    times = _times(table['timestamp'].to_numpy(), dataset.fps, problems)
    metadata = _metadata(dataset, number, table['task_index'].to_numpy(), times)
    units = dataset.annotations.get(str(number), {}).get('units', {})
    channels = dict[str, np.ndarray]()
    meta = dict[str, dict[str, Any]]()
    texts = {}
    for key in (key for key in plain if key not in ('timestamp', *layout.COUNTERS)):
        if stored[key]['dtype'] == 'string':
            texts[key] = table[key].to_pylist()
        elif stored[key]['dtype'].startswith(('float', 'int', 'uint', 'bool')):
            name = 'q' if key == STATE else distinct(key, {'time': 0, 'q': 0, **channels})
            channels[name] = layout.numbers_of(table[key], key, stored[key]['shape'])
            meta[name] = {'feature': key}
            if channels[name].ndim == 2 and (columns := layout.element_names(stored[key])):
                meta[name]['columns'] = columns
            if key in (STATE, ACTION):
                meta[name]['unit'] = str(units.get(key) or UNKNOWN_UNIT)
        else:
            metadata.notes.append(f'{key} is not read, as it is of type {stored[key]["dtype"]}')
    if unknown := [name for name in meta if meta[name].get('unit') == UNKNOWN_UNIT]:
        metadata.notes.append(_UNITS_NOTE.format(' and '.join(unknown)))
    recording = _Episode(ArrayFrames(times, channels, meta), metadata, path=path, format='lerobot')
    if texts:
        rows = list(zip(range(len(times)), *texts.values(), strict=True))
        recording.tables['text'] = ListTable(['frame', *texts], rows)
    sizes = [file.metadata.row_group(group).num_rows for group in groups]
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes).astype(np.int64)
    places = np.column_stack([np.repeat(groups, sizes), np.arange(len(starts)) - starts])[is_own]
    for key, feature in dataset.features.items():
        if feature['dtype'] in ('image', 'video') and key not in absent and len(times):
            problems += _add_camera(recording, dataset, number, key, places)
    recording.warnings += (f'{path}: {problem}' for problem in problems)
    return recording


@functools.lru_cache(maxsize=4)
def _row_groups(path: Path, _file_version: object) -> tuple[Any, list[tuple[float, float]]]:
    """Return a file's footer, and the lowest and highest episode that each row group may hold."""
    metadata = layout.open_parquet(path).metadata
    leaves = {metadata.schema.column(i).path: i for i in range(metadata.num_columns)}
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    found = (group.column(leaves['episode_index']).statistics for group in groups)
    return metadata, [(s.min, s.max) if s and s.has_min_max else (0, math.inf) for s in found]


def _times(stamps: np.ndarray, fps: float, problems: list[str]) -> np.ndarray:
    """Return the exact grid that float32 timestamps stand for, if they lie on it."""
    grid = np.arange(len(stamps)) / fps
    if np.allclose(stamps, grid, rtol=2e-7, atol=1e-4):
        return grid
    if not (np.isfinite(stamps).all() and (np.diff(stamps) >= 0).all()):
        raise FormatError('its timestamps do not always rise')
    if not np.allclose(np.diff(stamps), 1 / fps, atol=0.5 / fps):
        problems.append(f'its timestamps are not 1/{fps:g} s apart')
    return stamps.astype(np.float64)


def _metadata(dataset: Dataset, number: int, tasks: np.ndarray, times: np.ndarray) -> Metadata:
    row = dataset.episodes[number]
    annotation = dataset.annotations.get(str(number), {})
    labels = {
        'robot_type': dataset.info.get('robot_type'),
        **{key: cell for key, cell in row.items() if key not in _OWN_COLUMNS and '/' not in key},
        **annotation.get('labels', {}),
    }
    texts = [dataset.tasks.get(task, '') for task in tasks.tolist()]
    changes = np.flatnonzero(np.diff(tasks)) + 1
    return Metadata(
        producer=f'LeRobot {dataset.version}',
        task=texts[0] if texts else '',
        rate=dataset.fps,
        complete=annotation.get('complete') is not False,
        ended_because=str(annotation.get('ended_because', '')),
        labels={key: value for key, value in labels.items() if is_label(value)},
        marks=[{'time_ns': round(times[i] * 1e9), 'text': f'task: {texts[i]}'} for i in changes],
    )


def _add_camera(
    recording: Recording, dataset: Dataset, number: int, key: str, places: np.ndarray
) -> list[str]:
    """Add a camera, or return why it is missing."""
    info = layout.camera_info(dataset.features[key])
    times = recording.times
    is_depth = bool(info.get('is_depth_map'))
    load: Callable[[int], np.ndarray]
    if dataset.features[key]['dtype'] == 'image':
        load = cameras.ColumnPictures(dataset.root, dataset.file_of(number), key, places, info)
    elif (path := dataset.file_of(number, key)).exists():
        start = float(dataset.episodes[number].get(f'videos/{key}/from_timestamp', 0))
        # Before LeRobot quantised depth, a depth video was only a picture of it.
        is_depth = is_depth and ('depth_min' in info or '12' in str(info.get('pix_fmt')))
        depths = cameras.depth_of_codes(info) if is_depth else None
        load = video = cameras.VideoPictures(path, start + times, dataset.fps, depths)
        recording.on_close.append(video.close)
    else:
        return [f'the video of {key} is missing: {path}']
    name = distinct(key.removeprefix(layout.CAMERA_PREFIX), recording.cameras)
    kind = cameras.DepthCamera if is_depth else LoadedCamera
    recording.cameras[name] = kind(name, np.arange(len(times)), times, load)
    return []


class _Episode(Recording):
    """A dataset has no checksums, so damage shows only when its pictures are decoded."""

    def verify(self) -> None:
        for camera in self.cameras.values():
            for _ in camera:
                pass
