"""The files of a dataset and what its ``meta`` folder says. None of it is trusted."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError, MissingExtraError
from skelarm_recording.extras import require

STATE = 'observation.state'
ACTION = 'action'
CAMERA_PREFIX = 'observation.images.'
COUNTERS = ('frame_index', 'episode_index', 'index', 'task_index')
INFO = 'meta/info.json'
STATS = 'meta/stats.json'
TASKS = 'meta/tasks.parquet'
#: Each episode's labels and units. A new column in LeRobot's own tables would break its loader.
ANNOTATIONS = 'meta/skelarm_recording.json'
DATA_PATH = 'data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet'
VIDEO_PATH = 'videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4'
EPISODES_PATH = 'meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet'
FILES_PER_CHUNK = 1000
#: The most that one read from a Parquet file may unpack to.
MAX_READ_BYTES = 2 << 30
_EPISODE = re.compile(r'episode_([0-9]{1,9})')
_FIELD = re.compile(r'\{(\w+)(?::0([1-9])d)?\}')


def is_dataset(folder: Path) -> bool:
    """Return whether a folder is a dataset, be it a damaged one."""
    return (folder / INFO).is_file()


def episode_number(path: Path) -> int | None:
    """Return N of ``DATASET/episode_N``, which names an episode and is not on disk."""
    named = _EPISODE.fullmatch(path.name)
    return int(named[1]) if named and is_dataset(path.parent) and not path.exists() else None


def episodes_in(root: Path) -> list[Path]:
    """Return the name of each episode; or else the folder, whose opening says what is wrong."""
    with contextlib.suppress(FormatError, MissingExtraError):
        return [root / f'episode_{number}' for number in open_dataset(root).episodes] or [root]
    return [root]


@contextlib.contextmanager
def format_errors(path: Path) -> Iterator[None]:
    """Turn whatever malformed content raises into a FormatError that names the path."""
    malformed = ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError
    try:
        yield
    except (*malformed, OSError) as error:
        if isinstance(error, FormatError) and str(error).startswith(str(path)):
            raise
        cause = f'it lacks {error}' if isinstance(error, KeyError) else error
        raise FormatError(f'{path}: not readable as LeRobot data: {cause}') from error


def path_in(root: Path, name: str) -> Path:
    """Return a file of a dataset, unless its name or a link leads out of the folder."""
    real_root = Path(os.path.realpath(root))
    real = Path(os.path.realpath(root / name))
    # In Hugging Face's cache, each file of a snapshot is a link to a blob.
    is_blob = (
        real_root.parent.name == 'snapshots' and real.parent == real_root.parents[1] / 'blobs'
    )
    if (
        os.path.isabs(name)
        or '..' in Path(name).parts
        or not (real_root in real.parents or is_blob)
    ):
        raise FormatError(f'{name} leads out of the dataset')
    if real.exists() and not real.is_file():
        raise FormatError(f'{name} is not a regular file')
    return root / name


def filled(template: str, **fields: int | str) -> str:
    """Fill in a path template. `str.format` would follow attributes, and pad to any width."""
    return _FIELD.sub(lambda found: str(fields[found[1]]).zfill(int(found[2] or 0)), template)


def element_names(feature: Mapping[str, Any]) -> list[str]:
    """Return a name for each number of a vector, without the ``.pos`` of LeRobot's motors."""
    names = feature.get('names') or []
    groups = names.values() if isinstance(names, dict) else names
    if isinstance(names, dict) and all(isinstance(place, int) for place in groups):
        groups = sorted(names, key=names.__getitem__)
    flat = [str(n) for group in groups for n in (group if isinstance(group, list) else [group])]
    choices = [name.removesuffix('.pos') for name in flat], flat
    return next((c for c in choices if [len(set(c))] == [len(c)] == list(feature['shape'])), [])


def camera_info(feature: Mapping[str, Any]) -> dict[str, Any]:
    """Return a camera's settings, whose place and prefix differ between releases."""
    stored = {**(feature.get('video_info') or {}), **(feature.get('info') or {})}
    return {key.removeprefix('video.'): value for key, value in stored.items()}


def open_parquet(path: Path, footer: Any = None) -> Any:
    """Open a ``ParquetFile``, whose footer may have been read before."""
    parquet = require('pyarrow.parquet', 'lerobot', 'Reading a LeRobot dataset')
    return parquet.ParquetFile(str(path.absolute()), metadata=footer)


def read_columns(file: Any, columns: list[str], groups: list[int] | None = None) -> Any:
    """Read some row groups, by default all, unless they would unpack to too much.

    Parameters
    ----------
    file
        A ``pyarrow.parquet.ParquetFile``.
    columns
        Their names.
    groups
        The numbers of the row groups.
    """
    groups = list(range(file.num_row_groups)) if groups is None else groups
    prefixes = tuple(f'{name}.' for name in columns)
    size = 0
    for group in map(file.metadata.row_group, groups):
        for chunk in map(group.column, range(group.num_columns)):
            if f'{chunk.path_in_schema}.'.startswith(prefixes):
                size += max(chunk.total_uncompressed_size, 8 * chunk.num_values)
    if size > MAX_READ_BYTES:
        raise FormatError(f'{", ".join(columns)} would unpack to over {MAX_READ_BYTES >> 30} GiB')
    return file.read_row_groups(groups, columns, use_threads=False).select(columns)


def numbers_of(column: Any, key: str, shape: list[int]) -> np.ndarray:
    """Return a column as float64, with a row for each frame.

    Parameters
    ----------
    column
        An Arrow column, of numbers or of nested lists of them.
    key, shape
        Its feature's name, and the shape that the dataset declares for one frame.
    """
    cells = column.combine_chunks()
    cells = getattr(cells, 'storage', cells)
    while hasattr(cells.type, 'value_type'):
        cells = cells.flatten()
    if len(cells) != len(column) * math.prod(shape):
        raise FormatError(f'{key} does not have its declared shape {shape}')
    is_scalar = list(shape) == [1] and key not in (STATE, ACTION)
    values = cells.to_numpy(zero_copy_only=False).astype(np.float64)
    return values if is_scalar else values.reshape(len(column), *shape)


class Dataset:
    """A dataset's ``info.json``, its task texts by index, and the row of each episode."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.info: dict[str, Any] = self.json(INFO)
        self.version = self.info['codebase_version']
        if self.version not in ('v2.0', 'v2.1', 'v3.0'):
            raise FormatError(f'its version is {self.version}; v2.0, v2.1 and v3.0 are read')
        self.fps = float(self.info['fps'])
        if not 1e-3 <= self.fps <= 1e6:
            raise FormatError(f'its fps is {self.fps:g}')
        self.features: dict[str, dict[str, Any]] = dict(self.info['features'])
        self.files_per_chunk = int(self.info.get('chunks_size') or FILES_PER_CHUNK)
        self.episode_files = sorted(root.glob('meta/episodes/*/*.parquet'))
        if self.version == 'v3.0':
            rows = [row for path in self.episode_files for row in self._rows(path)]
            tasks = self._rows(root / TASKS) if rows else []
            # The text is the pandas index, which some releases leave unnamed.
            texts = [task.get('task', task.get('__index_level_0__')) for task in tasks]
            self.tasks = dict(enumerate(map(str, texts)))
        else:
            rows = self._lines('meta/episodes.jsonl')
            tasks = self._lines('meta/tasks.jsonl')
            self.tasks = {int(task['task_index']): str(task['task']) for task in tasks}
        self.episodes: dict[int, dict[str, Any]] = {int(r['episode_index']): r for r in rows}
        self.frames = sum(int(row['length']) for row in rows)
        self.annotations: dict[str, Any] = dict(self.json(ANNOTATIONS, {}).get('episodes', {}))

    def json(self, name: str, default: Any = None) -> Any:
        """Return the content of a JSON file, or a default for one that may be absent."""
        path = path_in(self.root, name)
        return json.loads(path.read_bytes()) if default is None or path.exists() else default

    def file_of(self, episode: int, video_key: str = '') -> Path:
        """Return the data file of an episode, or one of its videos."""
        template = self.info.get('video_path' if video_key else 'data_path')
        row = self.episodes[episode]
        prefix = f'videos/{video_key}' if video_key else 'data'
        fields = {'episode_index': episode, 'episode_chunk': episode // self.files_per_chunk}
        if self.version == 'v3.0':
            fields = {name: int(row[f'{prefix}/{name}']) for name in ('chunk_index', 'file_index')}
        template = template or (VIDEO_PATH if video_key else DATA_PATH)
        return path_in(self.root, filled(template, video_key=video_key, **fields))

    def share_bytes(self, episode: int) -> int:
        """Return an episode's share, by frames, of the dataset's size."""
        return self._bytes * int(self.episodes[episode]['length']) // max(self.frames, 1)

    @functools.cached_property
    def _bytes(self) -> int:
        files = (file for name in ('data', 'videos') for file in (self.root / name).rglob('*'))
        return sum(file.stat().st_size for file in files if file.is_file())

    def _lines(self, name: str) -> list[dict[str, Any]]:
        lines = path_in(self.root, name).read_bytes().splitlines()
        return [json.loads(line) for line in lines if line.strip()]

    def _rows(self, path: Path) -> list[dict[str, Any]]:
        file = open_parquet(path_in(self.root, str(path.relative_to(self.root))))
        names = [name for name in file.schema_arrow.names if not name.startswith('stats/')]
        return read_columns(file, names).to_pylist()


def open_dataset(root: Path) -> Dataset:
    """Return a dataset's metadata, which is read once for all its episodes."""
    with format_errors(root):
        stats = (path.lstat() for path in (root / 'meta').iterdir())
        return _cached_dataset(root, tuple((s.st_ino, s.st_ctime_ns, s.st_size) for s in stats))


@functools.lru_cache(maxsize=2)
def _cached_dataset(root: Path, _file_versions: object) -> Dataset:
    return Dataset(root)
