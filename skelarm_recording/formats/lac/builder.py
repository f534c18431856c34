"""Appending entries and frames to an archive in the making, and gathering its tables' rows."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.files import GrowingFile
from skelarm_recording.formats.lac.cells import encode_rows
from skelarm_recording.formats.lac.encoder import CsvLines
from skelarm_recording.formats.lac.grid_blocks import dump_grid_block
from skelarm_recording.formats.lac.index import (
    INDEX_WIDTH,
    MAX_BLOCK_ROWS,
    IndexedData,
    IndexRow,
    indexed_entry,
    key_of,
)
from skelarm_recording.formats.lac.manifest import (
    FRAMES,
    GRID,
    MANIFEST,
    PROGRESS,
    dump_json,
    load_json,
)
from skelarm_recording.formats.lac.members import IndexedMembers, OpenFile
from skelarm_recording.formats.lac.packing import compress, pack_entry
from skelarm_recording.formats.lac.progress import Change, Progress, changes_between
from skelarm_recording.recording.frames import BLOCK_BYTES, STANDARD_CHANNELS
from skelarm_recording.recording.grid_layout import GridLayout

#: A cut-off archive is readable without these keys, so a change to them adds no manifest copy.
_VOLATILE_KEYS = {'examples', 'ended_because', 'complete', 'marks', 'parameters', 'system'}
#: The user's own data, which may be edited in place, and may hold what does not compare.
_USER_KEYS = ('initial', 'extra')


class ArchiveBuilder:
    """Writes after the first `size` bytes of an archive. For one thread.

    A tar member has its size in its header, so the rows of the CSV tables cannot go in until the
    end. They wait in `scratch`, as does the index. Neither is ever synced.

    Attributes
    ----------
    layout
        The channels, as of the last `describe`.
    grid_blocks
        How many blocks the grid has, or had before any were damaged.
    opener
        What opens the archive for reading.
    """

    def __init__(self, path: Path, scratch: Path, size: int = 0) -> None:
        self.file = GrowingFile(path, size)
        self.rows = GrowingFile(scratch / 'rows')
        self.rows.write(b'\n')  # The index tells these by a negative offset, so none is at 0.
        self.layout = GridLayout()
        self.grid_blocks = 0
        self.opener: Callable[[Path], OpenFile] = OpenFile
        self._index = GrowingFile(scratch / 'index')
        self._index_rows: list[IndexRow] = []
        self._lines: list[CsvLines] = []
        #: The manifest as of the last `describe`, as of the last commit, and the changes in that.
        self._described: dict[str, Any] = {}
        self._committed: dict[str, Any] = {}
        self._changes: list[Change] = []

    def describe(self, manifest: dict[str, Any]) -> None:
        """Take the manifest of what is added next."""
        before = self._described
        now = {**manifest, **{key: load_json(dump_json(manifest[key])) for key in _USER_KEYS}}
        now['health'] = {}
        changed = {key for key in now if now[key] != before.get(key)}
        self._described = now
        if 'channels' in changed:
            self.layout = GridLayout.from_list(now['channels'])
        if changed - _VOLATILE_KEYS:
            # A copy ahead of the data that it describes makes a cut-off archive readable.
            self.add_entry(*indexed_entry(MANIFEST, dump_json({**now, 'complete': False})))

    def add_entry(self, index_row: IndexRow, packed: bytes) -> None:
        """Append a tar entry."""
        self._index_rows.append(index_row._replace(offset=self.file.size, length=len(packed)))
        self.file.write(packed)

    def adopt_entry(self, index_row: IndexRow) -> None:
        """Note an entry that is in the archive already."""
        self._index_rows.append(index_row)

    def add_row_block(self, index_row: IndexRow, packed: bytes) -> None:
        """Add compressed rows of a table."""
        self._index_rows.append(index_row._replace(offset=-self.rows.size, length=len(packed)))
        self.rows.write(packed)

    def add_lines(self, lines: Iterable[CsvLines]) -> None:
        """Add rows of the tables, with the next `flush`."""
        self._lines += lines

    def add_frames(self, frames: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        """Append rows of the grid, and yield each block as it is added."""
        for group in _groups(frames):
            block = self.layout.stack(group).astype('<f8', copy=False)
            name = f'{GRID}/{self.grid_blocks:06}.npy'
            self.add_entry(*indexed_entry(name, *dump_grid_block(block)))
            self.grid_blocks += 1
            yield block

    def add_frame_lines(self, block: np.ndarray) -> None:
        """Add the rows of ``frames.csv`` for a block of the grid."""
        text = _frame_lines(block, self.layout)
        self._lines.append(CsvLines(FRAMES, text, len(block), is_derived=True))

    def flush(self) -> None:
        """Take the rows and the index out of memory."""
        lines = self._lines
        self._lines = []
        for block in _row_blocks(lines):
            self.add_row_block(*block)
        index_rows = self._index_rows
        self._index_rows = []
        self._index.write(np.array(index_rows, '<i8').tobytes())

    def commit(self, progress: Progress, outputs: dict[str, str]) -> None:
        """Say how far the archive has come and what files it is for, and make it durable."""
        manifest = {**self._described, 'outputs': outputs}
        changes = changes_between(self._committed, manifest)
        progress = dataclasses.replace(progress, changes=self._changes + changes)
        self.file.write(pack_entry(PROGRESS, dump_json(progress.to_dict())))
        self.file.sync()
        self._committed = manifest
        self._changes = changes

    def members(self) -> IndexedMembers:
        """Open all that has been added."""
        self.flush()
        index = np.fromfile(self._index.path, '<i8').reshape(-1, INDEX_WIDTH)
        return IndexedMembers.of_unfinished(self.opener(self.file.path), self.rows.path, index)

    def require_files(self) -> None:
        """Raise WriteError if a file has been deleted or moved."""
        for file in (self.file, self.rows, self._index):
            file.require_name()

    def close(self) -> None:
        """Close the files."""
        for file in (self.file, self.rows, self._index):
            file.close()


def _groups(frames: Iterable[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """Yield the frames in groups small enough for a reader to take whole."""
    group = []
    size = 0
    for rows in frames:
        group.append(rows)
        size += rows.nbytes
        if size >= BLOCK_BYTES // 2:
            yield group
            group = []
            size = 0
    if group:
        yield group


def _frame_lines(block: np.ndarray, layout: GridLayout) -> str:
    """Return a block of the grid as lines of ``frames.csv``."""
    names = [n for n in STANDARD_CHANNELS if n in layout.channels and not layout.channels[n].shape]
    numbers, times, channels = layout.split(block, names)
    channels.setdefault('mission_time', times)
    template = ','.join(['%d', *('%r' if name in channels else '' for name in STANDARD_CHANNELS)])
    columns = [channels[name].tolist() for name in STANDARD_CHANNELS if name in channels]
    lines = map(template.__mod__, zip(numbers.tolist(), *columns, strict=True))
    return '\n'.join(lines).replace('nan', '')


def _row_blocks(rows: Iterable[CsvLines]) -> Iterator[IndexedData]:
    """Compress the lines of each table, in blocks of at most `MAX_BLOCK_ROWS`."""
    by_member: defaultdict[str, list[list[CsvLines]]] = defaultdict(list)
    lines: dict[str, int] = {}
    for row in rows:
        if lines.get(row.member, MAX_BLOCK_ROWS) + row.lines > MAX_BLOCK_ROWS:
            by_member[row.member].append([])
            lines[row.member] = 0
        by_member[row.member][-1].append(row)
        lines[row.member] += row.lines
    for member, blocks in by_member.items():
        for block in blocks:
            content = encode_rows(row.text for row in block)
            count = sum(row.lines for row in block)
            index_row = IndexRow(key_of(member), 0, 0, len(content), count)
            yield IndexedData(index_row, compress(content))
