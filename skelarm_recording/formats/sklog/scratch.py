"""The scratch file of a draft: sections of frames, each with a piece for every channel."""

from __future__ import annotations

import contextlib
import os
import struct
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skelarm_recording.messages.buffers import Buffer

_BOUNDS = struct.Struct('<qq')


class _Section(NamedTuple):
    frames: int
    #: Where the offsets of its pieces lie. They are in the file so that memory does not grow.
    table_offset: int


class ScratchFile:
    """A file with no name, so that nothing is left of it after a kill. It is never synced.

    Attributes
    ----------
    piece_bytes
        The size of all pieces.
    """

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder, buffering=1 << 18)  # noqa: SIM115
        self._sections: list[_Section] = []
        self.piece_bytes = 0

    def __len__(self) -> int:
        return len(self._sections)

    def append(self, frames: int, pieces: Iterable[Buffer]) -> None:
        """Add a section."""
        offsets = [self._file.tell()]
        for piece in pieces:
            offsets.append(offsets[-1] + self._file.write(piece))
        self._file.write(np.array(offsets, '<i8').tobytes())
        self._file.flush()
        self._sections.append(_Section(frames, offsets[-1]))
        self.piece_bytes += offsets[-1] - offsets[0]

    def read(self, section: int, number: int) -> tuple[int, bytes]:
        """Return how many frames a section has, and one of its pieces."""
        frames, table_offset = self._sections[section]
        descriptor = self._file.fileno()
        bounds = os.pread(descriptor, _BOUNDS.size, table_offset + 8 * number)
        start, end = _BOUNDS.unpack(bounds)
        return frames, os.pread(descriptor, end - start, start)

    def close(self) -> None:
        """Give the space back, and drop what could not be written."""
        with contextlib.suppress(OSError):
            self._file.close()
