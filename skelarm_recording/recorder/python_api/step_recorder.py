"""Steps of an episode, written to HDF5, an archive or a state log."""

from __future__ import annotations

import os
import threading
import time
import warnings
from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import RecordingWarning
from skelarm_recording.formats.hdf5.episode_file import EpisodeFile
from skelarm_recording.formats.naming import free_path
from skelarm_recording.messages.images.pixels import to_rgb8
from skelarm_recording.messages.images.png import encode_png
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.steps import (
    GROUPS,
    INSTRUCTION,
    TEXT_TABLE,
    Key,
    Leaves,
    StepLayout,
    flatten,
    is_image,
)
from skelarm_recording.writing.recording_writer import RecordingWriter

FLUSH_S = 0.5
_FORMATS = {'.lac': 'lac', '.npz': 'sklog'}


class StepRecorder:
    """The file behind a `RobotRecorder`; these arguments are its ``recorder_kwargs``.

    Parameters
    ----------
    name
        Ending in ``.lac`` or ``.sklog.npz`` for those formats. Any other suffix becomes ``.h5``.
    observation_space, action_space, state_space, supervision_space
        A gymnasium ``Dict`` that sets a group's keys, shapes and types. Without one, each key's
        first value does.
    out_dir
        The folder, which is made at once.
    image_keys_to_save
        Keys whose images are also saved as PNG beside an HDF5 file. By default ``['image']``.

    Attributes
    ----------
    filename : Path
        The file that is being written, or was last.
    """

    def __init__(
        self,
        name: str | os.PathLike[str] = 'dataset.h5',
        observation_space: Any = None,
        action_space: Any = None,
        state_space: Any = None,
        supervision_space: Any = None,
        out_dir: str | os.PathLike[str] = 'saved_datasets',
        image_keys_to_save: Sequence[str] | None = None,
    ) -> None:
        spaces = (observation_space, action_space, state_space, supervision_space)
        self._spaces = dict(zip(GROUPS, spaces, strict=True))
        self._layout = StepLayout(self._spaces)
        path = (Path(out_dir).expanduser() / name).absolute()
        self._format = _FORMATS.get(path.suffix.lower(), 'hdf5')
        if self._format == 'hdf5':
            path = path.with_suffix('.h5')
        self._path = path
        self.filename = path
        self._png_keys = ['image'] if image_keys_to_save is None else list(image_keys_to_save)
        self._lock = threading.RLock()
        self._sink: _Hdf5Sink | _WriterSink | None = None
        self._origin_s: float | None = None
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self.reset()

    def record(
        self,
        observation: Any = None,
        action: Any = None,
        state: Any = None,
        supervision: Any = None,
    ) -> None:
        """Append a step, timed now.

        Parameters
        ----------
        observation, action, state, supervision
            Each a number, a text, an array, or a dict, dataclass or pydantic model of them.

        Raises
        ------
        ParameterError
            If a value does not fit its space or the earlier steps, which are kept.
        """
        leaves: Leaves = {}
        for group, value in zip(GROUPS, (observation, action, state, supervision), strict=True):
            leaves.update(flatten((group,), value))
        self.write(time.monotonic(), leaves)

    def write(self, taken_s: float, leaves: Leaves) -> None:
        """Append the leaves of a step that was taken at a time on the monotonic clock."""
        with self._lock:
            leaves = self._layout.conform(leaves)
            if self._origin_s is None:
                self._origin_s = taken_s
            if self._sink is None:
                self._sink = self._open(self._metadata(taken_s, leaves.get(INSTRUCTION)))
            self._sink.write(taken_s - self._origin_s, leaves)

    def flush(self) -> None:
        """Write the steps so far to disk, so that they survive a kill."""
        with self._lock:
            if self._sink is not None:
                self._sink.flush()

    def close(self) -> None:
        """Finish the file. Later steps extend an HDF5 file, or start a new file otherwise."""
        with self._lock:
            sink = self._sink
            self._sink = None
            if self._format != 'hdf5':
                self._origin_s = None
            if sink is not None:
                sink.close()

    def reset(self) -> None:
        """Start an empty file. An earlier HDF5 file gets the date and time added to its name."""
        with self._lock:
            self.close()
            self._layout = StepLayout(self._spaces)
            self._origin_s = None
            if self._format == 'hdf5':
                _move_aside(self._path)
                self._open(self._metadata(time.monotonic(), None)).close()

    def _metadata(self, taken_s: float, task: object) -> Metadata:
        return Metadata(
            producer='RobotRecorder',
            created_at=datetime.now(timezone.utc).isoformat(),
            task=task if isinstance(task, str) else '',
            start_ns=time.time_ns() - round((time.monotonic() - taken_s) * 1e9),
            clock='wall',
        )

    def _open(self, metadata: Metadata) -> _Hdf5Sink | _WriterSink:
        if self._format == 'hdf5':
            return _Hdf5Sink(EpisodeFile(self._path, metadata), self._layout, self._png_keys)
        self.filename = free_path(self._path)
        return _WriterSink(self._format, self.filename, metadata)


def _frames_folder(path: Path) -> Path:
    return path.with_name(f'{path.stem}_frames')


def _move_aside(path: Path) -> None:
    stem = f'{path.stem}{datetime.now():%Y%m%d%H%M%S}'
    backup = path.with_name(f'{stem}.h5')
    number = 1
    while backup.exists() or _frames_folder(backup).exists():
        number += 1
        backup = path.with_name(f'{stem}_{number}.h5')
    for old, new in ((path, backup), (_frames_folder(path), _frames_folder(backup))):
        if old.exists():
            old.rename(new)


class _Hdf5Sink:
    def __init__(self, file: EpisodeFile, layout: StepLayout, png_keys: Sequence[str]) -> None:
        self._file = file
        self._layout = layout
        self._png_keys = png_keys
        self._flushed_s = -FLUSH_S
        file.add_slots(layout.slots)

    def write(self, seconds: float, leaves: Leaves) -> None:
        row = self._file.size
        folder = _frames_folder(self._file.path)
        self._file.add_slots(self._layout.slots)
        self._file.append([seconds], {key: [value] for key, value in leaves.items()})
        if time.monotonic() - self._flushed_s >= FLUSH_S:
            self.flush()
        for key, pixels in leaves.items():
            if key[-1] in self._png_keys and is_image(key, np.shape(pixels)):
                prefix = '' if key[1:] == ('image',) else '_'.join(key[1:]) + '_'
                folder.mkdir(exist_ok=True)
                (folder / f'{prefix}{row}.png').write_bytes(_png(np.asarray(pixels)))

    def flush(self) -> None:
        self._file.flush()
        self._flushed_s = time.monotonic()

    def close(self) -> None:
        self._file.close()


def _png(pixels: np.ndarray) -> bytes:
    return encode_png(pixels if pixels.dtype in (np.uint8, np.uint16) else to_rgb8(pixels))


class _WriterSink:
    def __init__(self, format: str, path: Path, metadata: Metadata) -> None:
        self._writer = RecordingWriter({format: path}, metadata)
        self._is_archive = format == 'lac'
        self._frame = 0
        self._left_out: set[Key] = {INSTRUCTION}

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()

    def write(self, seconds: float, leaves: Leaves) -> None:
        channels = {}
        texts = {}
        for key, value in leaves.items():
            name = '.'.join(key)
            if not isinstance(value, str) and not is_image(key, value.shape):
                channels[name] = value
            elif not self._is_archive:
                if key not in self._left_out:
                    self._left_out.add(key)
                    problem = f'a state log holds only numbers, so {name} needs .lac or .h5'
                    warnings.warn(problem, RecordingWarning, stacklevel=2)
            elif isinstance(value, str):
                texts[name] = value
            else:
                self._writer.write_image(name, self._frame, seconds, value)
        if texts:
            self._writer.write_record(TEXT_TABLE, self._frame, texts)
        self._writer.write_frame(self._frame, seconds, channels)
        self._frame += 1
