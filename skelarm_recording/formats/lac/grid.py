"""The grid of an archive of ours, read a block at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac.arrays import load_array
from skelarm_recording.formats.lac.damage import DamageReport
from skelarm_recording.formats.lac.index import Piece
from skelarm_recording.formats.lac.manifest import GRID
from skelarm_recording.formats.lac.members import IndexedMembers, ListedMembers, Members
from skelarm_recording.formats.lac.packing import unpack_entry
from skelarm_recording.messages.buffers import Buffer
from skelarm_recording.model.frames import FrameBlock, Frames
from skelarm_recording.model.grid_layout import GridLayout


class StoredGrid(Frames):
    """Frames in ``.npy`` blocks. A damaged block is left out, with a warning.

    If `trusted`, the length is taken from the index unread, and damage is an error.
    """

    def __init__(
        self, members: Members, layout: GridLayout, report: DamageReport, trusted: bool = False
    ) -> None:
        self.shapes = {name: channel.shape for name, channel in layout.channels.items()}
        self.meta = layout.meta
        self._members, self._layout, self._report = members, layout, report
        self._trusted = trusted

    @functools.cached_property
    def _sound(self) -> tuple[list[Callable[[], Buffer]], int]:
        members, loads, length = self._members, [], 0
        found: list[Callable[[], Buffer]]
        if isinstance(members, IndexedMembers):
            pieces = members.pieces(GRID)
            found = [functools.partial(_content, members, piece) for piece in pieces]
            if self._trusted:
                return found, sum(piece.rows for piece in pieces)
        else:
            assert isinstance(members, ListedMembers)
            names = [name for name in members.sizes if name.startswith(f'{GRID}/')]
            names.sort(key=lambda name: (len(name), name))
            found = [functools.partial(members.read, name) for name in names]
        for load in found:
            with self._report.skipping('the grid'):
                length += len(_rows(load()))
                loads.append(load)
        return loads, length

    @property
    def length(self) -> int:  # type: ignore[override]
        """The number of frames."""
        return self._sound[1]

    def unchecked(self) -> Frames:
        return StoredGrid(self._members, self._layout, self._report, trusted=True)

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        wanted, parts, count = self.block_rows(list(self.shapes)), [], 0
        for load in self._sound[0]:
            with self._report.naming('the grid'):
                parts.append(_rows(load()))
            count += len(parts[-1])
            if count >= wanted:
                yield from self._cut(parts, names, wanted)
                parts, count = [], 0
        if count:
            yield from self._cut(parts, names, wanted)

    def _cut(
        self, parts: list[np.ndarray], names: Sequence[str], rows: int
    ) -> Iterator[FrameBlock]:
        block = self._layout.stack(parts)
        # Early blocks are narrow, and may be far larger once widened.
        for first in range(0, len(block), 2 * rows):
            yield self._layout.split(block[first : first + 2 * rows], names)


def _content(members: IndexedMembers, piece: Piece) -> Buffer:
    return unpack_entry(members.packed(piece))[1]


def _rows(content: Buffer) -> np.ndarray:
    block = load_array(content)
    if block.dtype != '<f8' or block.ndim != 2 or block.shape[1] < 2:
        raise FormatError(f'a block is {block.dtype} of shape {block.shape}')
    return block
