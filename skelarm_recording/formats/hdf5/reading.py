"""An HDF5 episode as a `Recording`."""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.extras import require
from skelarm_recording.files import existing
from skelarm_recording.formats.hdf5.episode_file import (
    METADATA,
    ORIGIN,
    TIMES,
    TIMES_PER_ATTRIBUTE,
)
from skelarm_recording.formats.stored_metadata import metadata_from_dict
from skelarm_recording.recording.frames import FrameBlock, Frames
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.steps import GROUPS, INSTRUCTION, TEXT_TABLE, is_image
from skelarm_recording.recording.streams import LoadedCamera, Table

#: A file can declare any size without storing it. Deflate, at best, packs about 1000 to 1.
MAX_EXPANSION = 2000
FREE_BYTES = 256 << 20
_TEXT_ROWS = 4096


class _Dataset(NamedTuple):
    name: str
    dataset: Any
    kind: str
    meta: dict[str, Any]
    rank: float


@contextlib.contextmanager
def _format_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except BlockingIOError as error:
        raise FormatError(f'{path} is being written by another process') from error
    except (KeyError, OSError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise FormatError(f'{path}: not a readable HDF5 episode ({error})') from error


def read_hdf5(path: Path) -> Recording:
    """Read numbers as channels named like ``state.joints``, images as cameras, text as a table.

    mbodied stores no times, so in its files step k is at k seconds.
    """
    path = existing(path)
    h5py = require('h5py', 'hdf5', 'Reading HDF5')
    with _format_errors(path), contextlib.ExitStack() as on_error:
        file = on_error.enter_context(h5py.File(path, 'r', rdcc_nbytes=0))
        recording = _recording(path, file, h5py)
        on_error.pop_all()
    return recording


def _recording(path: Path, file: Any, h5py: Any) -> Recording:
    if len(file) and not any(group in file for group in GROUPS):
        raise FormatError(f'it has none of the groups {", ".join(GROUPS)}')
    problems: list[str] = []
    leaves = _leaves(file, h5py, problems)
    size = _size(file, leaves, problems)
    declared = sum(
        size * x.dataset.dtype.itemsize * math.prod(x.dataset.shape[1:]) for x in leaves
    )
    if max(declared, 8 * size) > FREE_BYTES + MAX_EXPANSION * path.stat().st_size:
        raise FormatError(f'it declares {size} steps, far more data than it can hold')
    times = _times(file, size)
    metadata = Metadata(producer='mbodied')
    if METADATA in file.attrs:
        metadata = metadata_from_dict(json.loads(file.attrs[METADATA]))
    texts = _TextTable(path, [leaf for leaf in leaves if leaf.kind == 'text'], size)
    if (instruction := '.'.join(INSTRUCTION)) in texts.columns and size and not metadata.task:
        metadata.task = next(texts.rows())[texts.columns.index(instruction)] or ''
    cameras = {}
    for leaf in (leaf for leaf in leaves if leaf.kind == 'camera'):
        count = min(size, len(leaf.dataset))
        load = _image_loader(path, leaf.dataset)
        cameras[leaf.name] = LoadedCamera(leaf.name, np.arange(count), times[:count], load)
    return Recording(
        _StepFrames(path, [leaf for leaf in leaves if leaf.kind == 'channel'], times),
        metadata,
        tables={TEXT_TABLE: texts} if len(texts.columns) > 1 else {},
        cameras=cameras,
        path=path,
        format='hdf5',
        warnings=[f'{path}: {problem}' for problem in problems],
        on_close=[file.close],
    )


def _leaves(file: Any, h5py: Any, problems: list[str]) -> list[_Dataset]:
    leaves: dict[str, _Dataset] = {}

    # Links to other files are not visited.
    def visit(place: str, node: Any) -> None:
        if not isinstance(node, h5py.Dataset):
            return
        key = tuple(place.split('/'))
        origin = dict(json.loads(node.attrs.get(ORIGIN, '{}') if METADATA in file.attrs else '{}'))
        is_text = h5py.check_string_dtype(node.dtype) is not None and node.ndim == 1
        if node.external or node.is_virtual:
            problems.append(f'{place} is not read: its data is in another file')
        elif not node.shape or not (is_text or node.dtype.kind in 'biuf'):
            problems.append(f'{place} is not read: it has no rows of numbers or text')
        else:
            is_camera = origin.get('camera') if origin else is_image(key, node.shape[1:])
            if is_text:
                kind = 'text'
            elif is_camera:
                kind = 'camera'
            else:
                kind = 'channel'
            name = str(origin.get('name', '.'.join(key)))
            if name == 'time' or f'{kind} {name}' in leaves:
                name = f'/{place}'
            meta = dict(origin.get('meta', {}))
            rank = float(origin.get('rank', math.inf))
            leaves[f'{kind} {name}'] = _Dataset(name, node, kind, meta, rank)

    file.visititems(visit)
    return sorted(leaves.values(), key=lambda leaf: leaf.rank)


def _size(file: Any, leaves: Sequence[_Dataset], problems: list[str]) -> int:
    longest = max((len(leaf.dataset) for leaf in leaves), default=0)
    if 'size' not in file.attrs:
        # mbodied sets it with the first row, and until then each dataset has one row of filler.
        is_unused = longest == 1 and 'json_schema' in leaves[0].dataset.attrs
        return 0 if is_unused else longest
    size = int(file.attrs['size'])
    if size < 0:
        raise FormatError(f'its size is {size}')
    if size > longest and (leaves or METADATA not in file.attrs):
        problems.append(f'it declares {size} steps, but holds {longest}')
        return longest
    return size


def _times(file: Any, size: int) -> np.ndarray:
    names = [TIMES.format(part) for part in range(math.ceil(size / TIMES_PER_ATTRIBUTE))]
    if names and METADATA in file.attrs and all(name in file.attrs for name in names):
        times = np.concatenate([file.attrs[name] for name in names]).astype(float)
        return times[:size].reshape(size)
    return np.arange(size, dtype=float)


def _image_loader(path: Path, dataset: Any) -> Callable[[int], np.ndarray]:
    def load(index: int) -> np.ndarray:
        with _format_errors(path):
            pixels = dataset[index]
        pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
        # With no declared space, mbodied widens 8-bit images to float64.
        if pixels.dtype == np.float64 and 'json_schema' in dataset.attrs:
            narrow = np.nan_to_num(pixels).clip(0, 255).astype(np.uint8)
            return narrow if np.array_equal(narrow, pixels) else pixels
        return pixels.astype(pixels.dtype.newbyteorder('='), copy=False)

    return load


class _StepFrames(Frames):
    def __init__(self, path: Path, leaves: Sequence[_Dataset], times: np.ndarray) -> None:
        self._path = path
        self._datasets = {leaf.name: leaf.dataset for leaf in leaves}
        self._times = times
        self.length = len(times)
        self.shapes = {leaf.name: leaf.dataset.shape[1:] for leaf in leaves}
        self.meta = {leaf.name: leaf.meta for leaf in leaves if leaf.meta}

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        step = self.block_rows(names)
        for first in range(0, self.length, step):
            end = min(first + step, self.length)
            channels = {name: np.full((end - first, *self.shapes[name]), np.nan) for name in names}
            with _format_errors(self._path):
                for name, values in channels.items():
                    stored = self._datasets[name][first:end]
                    values[: len(stored)] = stored
            yield FrameBlock(np.arange(first, end), self._times[first:end], channels)


class _TextTable(Table):
    def __init__(self, path: Path, leaves: Sequence[_Dataset], size: int) -> None:
        self._path = path
        self._datasets = [leaf.dataset for leaf in leaves]
        self._size = size
        self.columns = ['frame', *(leaf.name for leaf in leaves)]

    def __len__(self) -> int:
        return self._size

    def rows(self) -> Iterator[Sequence[Any]]:
        for first in range(0, self._size, _TEXT_ROWS):
            end = min(first + _TEXT_ROWS, self._size)
            with _format_errors(self._path):
                columns = [dataset[first:end] for dataset in self._datasets]
            for row in range(end - first):
                cells = (
                    x[row].decode(errors='replace') if row < len(x) else None for x in columns
                )
                yield (first + row, *cells)
