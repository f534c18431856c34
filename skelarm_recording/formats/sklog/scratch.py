"""The scratch file of a draft: sections of frames, each with a fragment for every channel."""

from __future__ import annotations

import bisect
import contextlib
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skelarm_recording.messages.buffers import Buffer

#: Fragments are mostly asked for in order, so those that follow are read with each: up to this
#: many, and this many bytes in all sections together.
_READ_AHEAD_FRAGMENTS = 64
_READ_AHEAD_BYTES = 8 << 20


class _Section(NamedTuple):
    frames: int
    fragments: int
    #: Where the offsets of its fragments lie. They are in the file so that memory does not grow.
    table_offset: int


class _ReadFragments(NamedTuple):
    """Consecutive fragments: the number of the first, the offsets of all and of their end."""

    first: int
    offsets: list[int]
    data: memoryview


class ScratchFile:
    """A file with no name, so that nothing is left of it after a kill. It is never synced.

    Attributes
    ----------
    fragment_bytes
        The size of all fragments.
    """

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder, buffering=1 << 18)  # noqa: SIM115
        self._sections: list[_Section] = []
        self._read: dict[int, _ReadFragments] = {}
        self.fragment_bytes = 0

    def __len__(self) -> int:
        return len(self._sections)

    def append(self, frames: int, fragments: Iterable[Buffer]) -> None:
        """Add a section."""
        offsets = [self._file.tell()]
        for fragment in fragments:
            offsets.append(offsets[-1] + self._file.write(fragment))
        self._file.write(np.array(offsets, '<i8').tobytes())
        self._file.flush()
        self._sections.append(_Section(frames, len(offsets) - 1, offsets[-1]))
        self.fragment_bytes += offsets[-1] - offsets[0]

    def read(self, section: int, number: int) -> tuple[int, memoryview]:
        """Return how many frames a section has, and one of its fragments."""
        known = self._read.pop(section, None)
        if known is None or not 0 <= number - known.first < len(known.offsets) - 1:
            known = self._read_from(self._sections[section], number)
        first, offsets, data = known
        position = number - first
        if position + 2 < len(offsets):
            self._read[section] = known
        fragment = data[offsets[position] - offsets[0] : offsets[position + 1] - offsets[0]]
        return self._sections[section].frames, fragment

    def _read_from(self, section: _Section, first: int) -> _ReadFragments:
        descriptor = self._file.fileno()
        count = min(section.fragments - first, _READ_AHEAD_FRAGMENTS)
        table = os.pread(descriptor, 8 * (count + 1), section.table_offset + 8 * first)
        offsets = np.frombuffer(table, '<i8').tolist()
        limit = offsets[0] + _READ_AHEAD_BYTES // len(self._sections)
        offsets = offsets[: max(bisect.bisect_right(offsets, limit), 2)]
        data = os.pread(descriptor, offsets[-1] - offsets[0], offsets[0])
        return _ReadFragments(first, offsets, memoryview(data))

    def close(self) -> None:
        """Give the space back, and drop what could not be written."""
        with contextlib.suppress(OSError):
            self._file.close()
