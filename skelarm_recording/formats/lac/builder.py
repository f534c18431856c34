"""Packing rows, frames and messages, and committing them to the journal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.files import GrowingFile
from skelarm_recording.formats.bag.mcap_writer import McapWriter
from skelarm_recording.formats.lac.cells import encode_rows
from skelarm_recording.formats.lac.encoder import CsvLines, EncodingResult
from skelarm_recording.formats.lac.grid_blocks import dump_grid_block
from skelarm_recording.formats.lac.index import (
    KEY,
    MAX_RUN_ROWS,
    SIZE,
    IndexRow,
    PackedPiece,
    key_of,
    packed_piece,
)
from skelarm_recording.formats.lac.journal import BAG, Journal, JournalContents
from skelarm_recording.formats.lac.manifest import FRAMES, GRID, MANIFEST, dump_json
from skelarm_recording.formats.lac.packing import compress
from skelarm_recording.formats.sklog import StateLogDraft
from skelarm_recording.messages.batch import Batch
from skelarm_recording.model.frames import BLOCK_BYTES, STANDARD_CHANNELS
from skelarm_recording.model.grid_layout import GridLayout

#: A cut-off archive is readable without these keys, so a change to them adds no manifest copy.
_VOLATILE_KEYS = {
    'examples',
    'ended_because',
    'complete',
    'outputs',
    'marks',
    'parameters',
    'system',
}


class ArchiveBuilder:
    """Writes an unfinished recording, or resumes a `committed` one. Not thread-safe."""

    def __init__(
        self, folder: Path, outputs: Mapping[str, Path], committed: JournalContents | None = None
    ) -> None:
        self.journal = Journal(folder, committed)
        committed = committed or JournalContents()
        blocks = committed.index[committed.index[:, KEY] == key_of(GRID)]
        #: The size of the grid as the state log will hold it.
        self.grid_bytes = int(blocks[:, SIZE].sum())
        self.draft = StateLogDraft(folder) if 'sklog' in outputs and not len(blocks) else None
        self.bag: McapWriter | None = None
        if 'mcap' in outputs:
            self.bag = McapWriter(GrowingFile(folder / BAG, committed.state.get('bag', 0)))
        self._outputs = {kind: path.name for kind, path in outputs.items()}
        self._blocks = len(blocks)
        self._rows: list[CsvLines] = []
        self._written: dict[str, Any] = {}
        self._layout = GridLayout()

    def add(self, packing: EncodingResult) -> None:
        """Write entries now, and rows with the next commit."""
        for piece, packed in packing.entries:
            self.journal.append(piece, packed)
        self._rows += packing.rows

    def describe(self, manifest: dict[str, Any]) -> dict[str, Any]:
        """Take the manifest of the next commit, and return the keys that have changed."""
        stored = {**manifest, 'health': {}, 'outputs': self._outputs}
        # The user's own data may be edited in place, and may hold what does not compare.
        now = stored | {key: dump_json(stored[key]) for key in ('initial', 'extra', 'tables')}
        changes = {key: stored[key] for key in now if now[key] != self._written.get(key)}
        self._written = now
        if 'channels' in changes:
            self._layout = GridLayout.from_list(manifest['channels'])
        if changes.keys() - _VOLATILE_KEYS:
            # A copy ahead of the data that it describes makes a cut-off archive readable.
            early = {**manifest, 'health': {}, 'complete': False}
            self.journal.append(*packed_piece(MANIFEST, dump_json(early)))
        return changes

    def commit(
        self,
        changes: Mapping[str, Any],
        state: Mapping[str, Any],
        frames: Sequence[np.ndarray] = (),
        messages: Sequence[Batch] = (),
    ) -> None:
        """Write the frames, the bag's messages and the pending rows, and sync them to disk."""
        for group in _groups(frames):
            block = self._layout.stack(group).astype('<f8', copy=False)
            if 'lac' in self._outputs:
                self._rows.append(CsvLines(FRAMES, _frame_lines(block, self._layout), len(block)))
            name = f'{GRID}/{self._blocks:06}.npy'
            self.journal.append(*packed_piece(name, *dump_grid_block(block)))
            self._blocks += 1
            self.grid_bytes += block.nbytes
            if self.draft:
                self.draft.add(block, self._layout)
                self.grid_bytes = self.draft.size
        if self.bag:
            self.bag.write(messages)
            self.bag.file.sync()
            state = {**state, 'bag': self.bag.file.size}
        rows, self._rows = self._rows, []
        self.journal.commit(list(_runs(rows)), changes, state)

    def require_files(self) -> None:
        """Raise WriteError if a file has been deleted or moved."""
        self.journal.require_files()
        if self.bag:
            self.bag.file.require_name()

    def close(self) -> None:
        """Close the files and release the folder."""
        if self.bag:
            self.bag.file.close()
        if self.draft:
            self.draft.close()
        self.journal.close()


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


def _frame_lines(block: np.ndarray, layout: GridLayout) -> str:
    """Return a block of the grid as lines of ``frames.csv``."""
    names = [n for n in STANDARD_CHANNELS if n in layout.channels and not layout.channels[n].shape]
    numbers, times, channels = layout.split(block, names)
    channels.setdefault('mission_time', times)
    template = ','.join(['%d', *('%r' if name in channels else '' for name in STANDARD_CHANNELS)])
    columns = [channels[name].tolist() for name in STANDARD_CHANNELS if name in channels]
    lines = map(template.__mod__, zip(numbers.tolist(), *columns, strict=True))
    return '\n'.join(lines).replace('nan', '')


def _runs(rows: Iterable[CsvLines]) -> Iterator[PackedPiece]:
    """Compress the lines of each table, in runs of at most `MAX_RUN_ROWS`."""
    runs: defaultdict[str, list[list[CsvLines]]] = defaultdict(list)
    lines: dict[str, int] = {}
    for row in rows:
        if lines.get(row.member, MAX_RUN_ROWS) + row.lines > MAX_RUN_ROWS:
            runs[row.member].append([])
            lines[row.member] = 0
        runs[row.member][-1].append(row)
        lines[row.member] += row.lines
    for member, table in runs.items():
        for run in table:
            content = encode_rows(row.text for row in run)
            piece = IndexRow(key_of(member), 0, 0, len(content), sum(row.lines for row in run))
            yield piece, compress(content)
