"""Assemble prepared episodes into a new dataset, or after those of an old one."""

from __future__ import annotations

import collections
import copy
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.extras import require
from skelarm_recording.formats.lerobot import layout
from skelarm_recording.formats.lerobot.episode import (
    NEXT_STATE,
    DatasetEpisode,
    action_text,
    features_of,
    require_same_features,
)
from skelarm_recording.formats.lerobot.statistics import VectorStatistics, image_statistics, pooled

DATA_FILE_MB = 100
_GROUP_ROWS = 1 << 12
#: A reader unpacks a whole row group to get one image.
_GROUP_ROWS_WITH_IMAGES = 32


class DatasetWriter:
    """Fills a folder, which is a dataset once `finish` has returned.

    The folder is new, or else the copy of `old` that `appending` gives.
    """

    def __init__(self, root: Path, fps: int, old: layout.Dataset | None = None) -> None:
        purpose = 'Writing a LeRobot dataset'
        self._arrow = require('pyarrow', 'lerobot', purpose)
        self._parquet = require('pyarrow.parquet', 'lerobot', purpose)
        self._root = root
        self._fps = fps
        self._old = old
        self._info: dict[str, Any] = copy.deepcopy(old.info) if old else {}
        self._tasks = list(old.tasks.values()) if old else []
        self._annotations = dict(old.annotations) if old else {}
        self._files_per_chunk = old.files_per_chunk if old else layout.FILES_PER_CHUNK
        self._statistics: dict[str, VectorStatistics] = collections.defaultdict(VectorStatistics)
        self._levels: dict[str, Any] = collections.defaultdict(int)
        self._episode_rows: list[dict[str, Any]] = []
        self._data: Any = None
        self._data_bytes = 0
        #: The number of the next file, by the prefix of its columns in the table of episodes.
        self._next_file: dict[str, int] = collections.defaultdict(int)
        self.frames, self.episodes = (old.frames, len(old.episodes)) if old else (0, 0)
        if old:
            with layout.format_errors(old.root):
                self._number_files_after(old)

    def check(self, episode: DatasetEpisode) -> list[str]:
        """Raise FormatError unless an episode fits the dataset, and return notes on the fit."""
        features = features_of(episode, self._fps)
        self._info = self._info or self._new_info(episode, features)
        require_same_features(features, self._info['features'])
        robot = self._info.get('robot_type')
        if robot and episode.robot_type not in ('', robot):
            raise FormatError(f'its robot_type is {episode.robot_type}, not {robot}')
        self._require_same_action(episode.action_sources)
        notes = []
        units = self._annotations.get('0', {}).get('units', {})
        for key, unit in episode.units.items() if self.episodes else ():
            if units.get(key, unit) != unit:
                raise FormatError(f"its {key} is in {unit}, and the dataset's is in {units[key]}")
            if key not in units:
                notes.append(f"its {key} is in {unit}: see that the dataset's is too")
        for key in (key for key, camera in episode.cameras.items() if not camera.png_bytes):
            codec = layout.camera_info(self._info['features'][key]).get('codec', 'h264')
            if codec != 'h264':
                notes.append(f"its {key} is h264, and the dataset's earlier videos are {codec}")
        return notes

    def _require_same_action(self, action: tuple[str, ...]) -> None:
        """Refuse to mix commands with next states, which have the same names."""
        first = tuple(self._annotations.get('0', {}).get('action', ()))
        # The action of another dataset's episode may be either.
        is_known = first and (layout.ACTION,) not in (action, first)
        if is_known and (action == (NEXT_STATE,)) != (first == (NEXT_STATE,)):
            raise FormatError(
                f"its action is {action_text(action)}, and the dataset's is {action_text(first)}"
            )

    def add(self, episode: DatasetEpisode) -> None:
        """Append an episode, moving its videos into the dataset."""
        self.check(episode)
        if self._data_bytes >= DATA_FILE_MB << 20:
            self.close()
        listed: dict[str, Any] = {
            'episode_index': self.episodes,
            'tasks': [episode.task],
            'length': episode.length,
            **self._file_indexes('data'),
            'dataset_from_index': self.frames,
            'dataset_to_index': self.frames + episode.length,
            **self._file_indexes('meta/episodes'),
        }
        of_episode: dict[str, VectorStatistics] = collections.defaultdict(VectorStatistics)
        for columns in self._columns(episode):
            self._write(columns, episode)
            for name, values in columns.items():
                of_episode[name].add(values)
                self._statistics[name].add(values)
        statistics = {name: gathered.result() for name, gathered in of_episode.items()}
        for key, camera in episode.cameras.items():
            if not camera.png_bytes:
                prefix = f'videos/{key}'
                template = self._info.get('video_path') or layout.VIDEO_PATH
                camera.path.replace(self._new_file(template, prefix, key))
                listed |= self._file_indexes(prefix)
                listed[f'{prefix}/from_timestamp'] = 0.0
                listed[f'{prefix}/to_timestamp'] = episode.length / self._fps
                self._next_file[prefix] += 1
            statistics[key] = image_statistics(camera.level_counts, episode.length)
            self._levels[key] += camera.level_counts
        for feature, named in statistics.items():
            listed |= {f'stats/{feature}/{name}': value for name, value in named.items()}
        self._episode_rows.append(listed)
        self._info['robot_type'] = self._info.get('robot_type') or episode.robot_type or None
        self._annotations[str(self.episodes)] = episode.annotation()
        self.frames += episode.length
        self.episodes += 1

    def close(self) -> None:
        """End the data file that is open."""
        if self._data is not None:
            self._data.close()
            self._data = None
            self._data_bytes = 0
            self._next_file['data'] += 1

    def finish(self) -> None:
        """Write the files under ``meta``."""
        import pandas as pd

        self.close()
        episodes = self._arrow.Table.from_pylist(self._episode_rows)
        frames = sum(row['length'] for row in self._episode_rows)
        statistics = {key: image_statistics(n, frames) for key, n in self._levels.items()}
        if old := self._old:
            with layout.format_errors(old.root):
                episodes = self._with_schema_of(old, episodes)
                statistics = self._with_statistics_of(old, statistics)
        statistics |= {name: gathered.result() for name, gathered in self._statistics.items()}
        self._parquet.write_table(episodes, self._new_file(layout.EPISODES_PATH, 'meta/episodes'))
        # LeRobot looks the text up in the pandas index.
        texts = pd.Index(self._tasks, name='task', dtype=object)
        tasks = pd.DataFrame({'task_index': np.arange(len(texts))}, texts)
        self._parquet.write_table(
            self._arrow.Table.from_pandas(tasks), self._unlinked(layout.TASKS)
        )
        self._info.update(
            total_episodes=self.episodes, total_frames=self.frames, total_tasks=len(self._tasks)
        )
        if set(self._info.get('splits') or ()) <= {'train'}:
            self._info['splits'] = {'train': f'0:{self.episodes}'}
        for name, content in (
            (layout.STATS, statistics),
            (layout.ANNOTATIONS, {'version': 1, 'episodes': self._annotations}),
            (layout.INFO, self._info),
        ):
            self._unlinked(name).write_text(json.dumps(content, indent=4) + '\n')

    def _number_files_after(self, old: layout.Dataset) -> None:
        videos = [f'videos/{key}' for key, f in old.features.items() if f['dtype'] == 'video']
        places = {
            prefix: [
                (row[f'{prefix}/chunk_index'], row[f'{prefix}/file_index'])
                for row in old.episodes.values()
            ]
            for prefix in ('data', *videos)
        }
        last = old.episode_files[-1]
        chunk, file = map(int, re.findall('[0-9]+', f'{last.parent.name} {last.stem}'))
        for prefix, used in {**places, 'meta/episodes': [(chunk, file)]}.items():
            chunk, file = max(used)
            self._next_file[prefix] = chunk * self._files_per_chunk + file + 1
        require_same_features(old.features, old.features)  # It fails on a malformed feature.

    def _with_schema_of(self, old: layout.Dataset, episodes: Any) -> Any:
        """Give the new rows the old columns, as LeRobot loads all the files as one table."""
        schema = layout.open_parquet(old.episode_files[0]).schema_arrow
        columns = [
            episodes[field.name].cast(field.type, safe=False)
            if field.name in episodes.column_names
            else self._arrow.nulls(len(episodes), field.type)
            for field in schema
        ]
        return self._arrow.table(columns, schema=schema)

    def _with_statistics_of(self, old: layout.Dataset, cameras: dict[str, Any]) -> dict[str, Any]:
        """Gather the old frames' numbers, and return the cameras' statistics over all frames."""
        for path in sorted({old.file_of(number) for number in old.episodes}):
            table = layout.read_columns(layout.open_parquet(path), list(self._statistics))
            for name, gathered in self._statistics.items():
                gathered.add(layout.numbers_of(table[name], name, old.features[name]['shape']))
        stored = old.json(layout.STATS, {})
        return {
            key: pooled({**stored[key], 'count': [old.frames]}, new) if key in stored else new
            for key, new in cameras.items()
        }

    def _columns(self, episode: DatasetEpisode) -> Iterator[dict[str, np.ndarray]]:
        if episode.task not in self._tasks:
            self._tasks.append(episode.task)
        task = self._tasks.index(episode.task)
        places = {}
        width = 0
        for feature, names in episode.names.items():
            stored = layout.element_names({'names': names, 'shape': [len(names)]})
            order = layout.element_names(self._info['features'][feature])
            places[feature] = [width + stored.index(name) for name in order]
            width += len(names)
        has_images = any(camera.png_bytes for camera in episode.cameras.values())
        step = _GROUP_ROWS_WITH_IMAGES if has_images else _GROUP_ROWS
        with episode.rows.open('rb') as file:
            for first in range(0, episode.length, step):
                frames = np.arange(first, min(first + step, episode.length), dtype=np.int64)
                rows = np.fromfile(file, np.float32, len(frames) * width).reshape(-1, width)
                yield {
                    **{feature: rows[:, columns] for feature, columns in places.items()},
                    'timestamp': (frames / self._fps).astype(np.float32),
                    'frame_index': frames,
                    'episode_index': np.full_like(frames, self.episodes),
                    'index': self.frames + frames,
                    'task_index': np.full_like(frames, task),
                }

    def _write(self, columns: dict[str, np.ndarray], episode: DatasetEpisode) -> None:
        arrow = self._arrow
        arrays = {}
        for name, values in columns.items():
            arrays[name] = arrow.array(values.reshape(-1))
            # LeRobot refuses a list of one.
            if values.size > len(values):
                arrays[name] = arrow.FixedSizeListArray.from_arrays(arrays[name], values.shape[1])
        first, last = columns['frame_index'][[0, -1]]
        image = arrow.struct([('bytes', arrow.binary()), ('path', arrow.string())])
        for key, camera in sorted(episode.cameras.items()):
            if sizes := camera.png_bytes:
                with camera.path.open('rb') as file:
                    file.seek(sum(sizes[:first]))
                    cells = [{'bytes': file.read(size)} for size in sizes[first : last + 1]]
                arrays[key] = arrow.array(cells, image)
        table = arrow.table(arrays)
        if self._data is None:
            path = self._new_file(self._info.get('data_path') or layout.DATA_PATH, 'data')
            self._data = self._parquet.ParquetWriter(path, table.schema)
        self._data.write_table(table)
        self._data_bytes += table.nbytes

    def _file_indexes(self, prefix: str) -> dict[str, int]:
        chunk, file = divmod(self._next_file[prefix], self._files_per_chunk)
        return {f'{prefix}/chunk_index': chunk, f'{prefix}/file_index': file}

    def _new_file(self, template: str, prefix: str, video_key: str = '') -> Path:
        chunk, file = self._file_indexes(prefix).values()
        with layout.format_errors(self._old.root if self._old else self._root):
            name = layout.filled(template, chunk_index=chunk, file_index=file, video_key=video_key)
            path = layout.path_in(self._root, name)
            if path.exists():
                raise FormatError(f'{name}, which the new episodes need, is taken')
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _unlinked(self, name: str) -> Path:
        """Free a name, whose file the old dataset may share."""
        (path := self._root / name).unlink(missing_ok=True)
        return path

    def _new_info(self, first: DatasetEpisode, features: dict[str, Any]) -> dict[str, Any]:
        has_video = any(feature['dtype'] == 'video' for feature in features.values())
        return {
            'codebase_version': 'v3.0',
            'robot_type': first.robot_type or first.robot_name or None,
            **dict.fromkeys(('total_episodes', 'total_frames', 'total_tasks'), 0),
            'chunks_size': layout.FILES_PER_CHUNK,
            'data_files_size_in_mb': DATA_FILE_MB,
            'fps': self._fps,
            'splits': {},
            'data_path': layout.DATA_PATH,
            'video_path': layout.VIDEO_PATH if has_video else None,
            'features': features,
        }
