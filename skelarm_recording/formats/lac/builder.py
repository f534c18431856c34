"""Packing rows and frames, and committing them to the journal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.formats.lac.arrays import dump_array
from skelarm_recording.formats.lac.catalog import Entries, Row
from skelarm_recording.formats.lac.cells import encode_rows
from skelarm_recording.formats.lac.index import MAX_RUN_ROWS, Piece, key_of
from skelarm_recording.formats.lac.journal import Journal, Packed
from skelarm_recording.formats.lac.manifest import FRAMES, GRID, MANIFEST, dump_json
from skelarm_recording.formats.lac.packing import compress, pack_entry
from skelarm_recording.model.frames import BLOCK_BYTES, STANDARD_CHANNELS
from skelarm_recording.model.grid_layout import GridLayout

#: These change all the time, and reading a cut-off archive needs none of them.
_VOLATILE = {'health', 'examples', 'ended_because', 'complete', 'outputs'}


class ArchiveBuilder:
    """Writes one unfinished recording. For one thread."""

    def __init__(self, folder: Path, outputs: Mapping[str, Path]) -> None:
        self.journal = Journal(folder)
        #: The size of the grid as the state log will hold it.
        self.grid_bytes = 0
        self._outputs = {kind: path.name for kind, path in outputs.items()}
        self._blocks = 0
        self._rows: list[Row] = []
        self._written: dict[str, bytes] = {}
        self._layout = GridLayout()
        self._channels: list[dict[str, Any]] = []

    def add(self, row: Row, entries: Entries) -> None:
        """Write entries now, and their row with the next commit."""
        for name, packed in entries.items():
            self.journal.append(Piece(key_of(name), 0, 0), packed)
        self._rows.append(row)

    def commit(
        self,
        manifest: dict[str, Any],
        rows: Sequence[Row],
        frames: Sequence[np.ndarray],
        provisional_rows: Sequence[Row] = (),
        provisional_frames: Sequence[np.ndarray] = (),
    ) -> None:
        """Make everything durable. What is provisional is replaced by the next commit."""
        if manifest['channels'] != self._channels:
            self._channels = manifest['channels']
            self._layout = GridLayout.from_list(self._channels)
        stored = {**manifest, 'outputs': self._outputs}
        texts = {key: dump_json(value) for key, value in stored.items()}
        changes = {key: stored[key] for key in texts if texts[key] != self._written.get(key)}
        self._written = texts
        if changes.keys() - _VOLATILE:
            # A copy ahead of the data that it describes makes a cut-off archive readable.
            early = {**manifest, 'health': {}, 'complete': False}
            self.journal.append(
                Piece(key_of(MANIFEST), 0, 0), pack_entry(MANIFEST, dump_json(early))
            )
        lasting, for_now = [*rows, *self._rows], list(provisional_rows)
        self._rows, blocks = [], []
        for group in _groups(frames):
            piece, packed = self._pack_frames(group, lasting)
            self.journal.append(piece, packed)
            self._blocks += 1
            self.grid_bytes += piece.size
        if provisional_frames:
            blocks.append(self._pack_frames(provisional_frames, for_now))
        self.journal.commit(list(_runs(lasting)), [*_runs(for_now), *blocks], changes)

    def _pack_frames(self, frames: Sequence[np.ndarray], rows: list[Row]) -> Packed:
        """Return a block of the grid, and add its lines of ``frames.csv`` to `rows`."""
        block = self._layout.stack(frames).astype('<f8', copy=False)
        if 'lac' in self._outputs:
            rows += (Row(FRAMES, text) for text in _frame_lines(block, self._layout))
        # Closing must unpack every block, so only a large saving is worth compressing for.
        packed = pack_entry(f'{GRID}/{self._blocks:06}.npy', dump_array(block), worthwhile=0.4)
        return Piece(key_of(GRID), 0, 0, block.nbytes, len(block)), packed


def _groups(frames: Iterable[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """Yield the frames in groups small enough for a reader to take whole."""
    group, size = [], 0
    for rows in frames:
        group.append(rows)
        size += rows.nbytes
        if size >= BLOCK_BYTES // 2:
            yield group
            group, size = [], 0
    if group:
        yield group


def _frame_lines(block: np.ndarray, layout: GridLayout) -> Iterable[str]:
    names = [n for n in STANDARD_CHANNELS if n in layout.channels and not layout.channels[n].shape]
    numbers, times, channels = layout.split(block, names)
    channels.setdefault('mission_time', times)
    columns = [
        [repr(value) if value == value else '' for value in channels[name].tolist()]
        if name in channels
        else [''] * len(block)
        for name in STANDARD_CHANNELS
    ]
    return map(','.join, zip(map(str, numbers.tolist()), *columns, strict=True))


def _runs(rows: Iterable[Row]) -> Iterator[Packed]:
    tables = defaultdict(list)
    for row in rows:
        tables[row.member].append(row)
    for member, table in tables.items():
        for first in range(0, len(table), MAX_RUN_ROWS):
            _, texts, times = zip(*table[first : first + MAX_RUN_ROWS], strict=True)
            content = encode_rows(texts)
            piece = Piece(key_of(member), 0, 0, len(content), len(texts), min(times), max(times))
            yield piece, compress(content)
