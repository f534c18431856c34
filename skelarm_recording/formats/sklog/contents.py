"""A state log as it is stored: a document, and arrays of one length."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.files import existing
from skelarm_recording.formats.sklog.document import (
    DOCUMENT,
    MAX_DOCUMENT_CHARS,
    TIME,
    FrameNumbers,
    from_document,
    standard_keys,
)
from skelarm_recording.formats.sklog.npz import ArrayLayout, NpzReader, row_cursor
from skelarm_recording.formats.toml_text import load_toml
from skelarm_recording.recording.frames import FrameBlock, Frames
from skelarm_recording.recording.recording import Recording

NUMBERS = 'biuf'


class MemoryArrays:
    """Arrays in memory, with the interface of `NpzReader`."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = arrays
        self.layouts = {
            name: ArrayLayout(array.dtype, array.shape) for name, array in arrays.items()
        }

    def array(self, name: str) -> np.ndarray:
        """Return a copy of an array."""
        return self._arrays[name].copy()

    def rows(self, name: str) -> Callable[[int], np.ndarray]:
        """Return a function that gives the next `count` rows of an array."""
        return row_cursor(self._arrays[name])

    def close(self) -> None:
        """Do nothing, as there is no file."""


class StateLogContents:
    """A checked state log. `names` are ``time``, then the arrays that can be channels."""

    def __init__(
        self,
        path: Path,
        arrays: NpzReader | MemoryArrays,
        document: dict[str, Any],
        warnings: list[str],
    ) -> None:
        self.path = path
        self.arrays = arrays
        self.warnings = warnings
        time = arrays.layouts.get(TIME)
        if time is None or len(time.shape) != 1 or time.dtype.kind not in NUMBERS:
            raise FormatError(f'{path}: not a state log: it has no list of numbers named {TIME}')
        self.document = standard_keys(document, warnings)
        self.length = time.shape[0]
        self.names = [TIME]
        for name, (dtype, shape) in arrays.layouts.items():
            if name in (TIME, DOCUMENT):
                continue
            if shape[:1] != time.shape:
                warnings.append(f'{name} is left out: its shape is {shape}, not one row a frame')
            elif dtype.kind not in NUMBERS + 'U' or not dtype.itemsize:
                warnings.append(f'{name} is left out: it holds {dtype}')
            else:
                self.names.append(name)

    def to_recording(self, format: str) -> Recording:
        """Return the recording, which takes over the open file."""
        metadata, numbers = from_document(self.document, self.length, self.path, self.warnings)
        frames = _StoredFrames(self, numbers)
        texts = [name for name in self.names[1:] if name not in frames.shapes]
        self.warnings += [f'{name} is left out: it holds text' for name in texts]
        return Recording(
            frames,
            metadata,
            path=self.path,
            format=format,
            warnings=self.warnings,
            on_close=[self.arrays.close],
        )


def open_contents(path: Path | str) -> StateLogContents:
    """Open a ``.sklog.npz``, reading only its document and the shapes of its arrays."""
    path = existing(path)
    if path.is_dir():
        raise FormatError(f'{path}: a folder, not a state log')
    reader = NpzReader(path)
    try:
        warnings = [f'{name} is left out: it is not a NumPy array' for name in reader.others]
        return StateLogContents(path, reader, _read_document(reader), warnings)
    except BaseException:
        reader.close()
        raise


def _read_document(reader: NpzReader) -> dict[str, Any]:
    layout = reader.layouts.get(DOCUMENT)
    if layout is None or layout.shape or layout.dtype.kind not in 'US':
        raise reader.error(f'not a state log: it has no text named {DOCUMENT}')
    wide = layout.dtype.kind == 'U'
    if layout.nbytes > MAX_DOCUMENT_CHARS * (4 if wide else 1):
        raise reader.error(f'its metadata is over the limit of {MAX_DOCUMENT_CHARS} characters')
    data = reader.array(DOCUMENT).tobytes() if layout.nbytes else b''
    encoding = 'utf-8'
    if wide:
        encoding = 'utf-32-be' if layout.dtype.str[0] == '>' else 'utf-32-le'
    try:
        return load_toml(data.decode(encoding).rstrip('\0'))
    except (FormatError, UnicodeDecodeError) as error:
        raise reader.error(f'its metadata cannot be read: {error}') from error


class _StoredFrames(Frames):
    def __init__(self, contents: StateLogContents, numbers: FrameNumbers) -> None:
        self._arrays = contents.arrays
        self._numbers = numbers
        self.length = contents.length
        layouts = {name: self._arrays.layouts[name] for name in contents.names[1:]}
        self.shapes = {
            name: shape[1:] for name, (dtype, shape) in layouts.items() if dtype.kind in NUMBERS
        }
        self.meta = contents.document['channels']

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        times = self._arrays.rows(TIME)
        channels = {name: self._arrays.rows(name) for name in names}
        step = self.block_rows(names)
        for first in range(0, self.length, step):
            count = min(step, self.length - first)
            yield FrameBlock(
                self._numbers.between(first, first + count),
                _floats(times(count)),
                {name: _floats(take(count)) for name, take in channels.items()},
            )

    def read(self, names: Sequence[str]) -> FrameBlock:
        return FrameBlock(
            self._numbers.between(0, self.length),
            _floats(self._arrays.array(TIME)),
            {name: _floats(self._arrays.array(name)) for name in names},
        )


def _floats(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float64, copy=False)
