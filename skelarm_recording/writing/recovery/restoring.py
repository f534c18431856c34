"""Bringing a part's writer back to where a recorder that is gone had it, from its archive alone.

The rows of the tables and the draft of the state log were never synced, and are made again here.
"""

from __future__ import annotations

import csv
import itertools
from collections import Counter
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac.blocks import WHOLE_MESSAGE, dump_block, load_block
from skelarm_recording.formats.lac.encoder import ArchiveEncoder, CsvLines, table_rows
from skelarm_recording.formats.lac.grid_blocks import block_columns, load_grid_block
from skelarm_recording.formats.lac.index import (
    MAX_BLOCK_ROWS,
    OFFSET,
    IndexRow,
    indexed_entry,
    key_of,
)
from skelarm_recording.formats.lac.manifest import (
    GRID,
    MALFORMED,
    Manifest,
    TableSpec,
    block_folders,
)
from skelarm_recording.formats.lac.packing import decompress, unpack_entry
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.buffers import Buffer
from skelarm_recording.messages.topics import Topic
from skelarm_recording.sampling.latched import LatchedCache
from skelarm_recording.writing.parts.part_folder import PartFolder
from skelarm_recording.writing.recovery.unfinished_part import UnfinishedPart

#: The rows and the index leave memory after this many entries.
_FLUSH_ENTRIES = 256


@dataclass
class Stored:
    """What the archive holds, as far as sampling needs it to go on.

    Attributes
    ----------
    counts
        By topic, the messages up to the last commit.
    last_row
        The last frame, if there is one.
    not_in_frames
        The messages that are stored, but are due in a later frame.
    """

    counts: Counter[str] = field(default_factory=Counter)
    frames: int = 0
    last_row: np.ndarray | None = None
    not_in_frames: list[Batch] = field(default_factory=list)
    latched: LatchedCache = field(default_factory=LatchedCache)


class Restorer:
    """Takes the archive of an unfinished part into a folder, entry by entry.

    Parameters
    ----------
    copies
        Whether the folder is another one. The part's own has the entries' bytes already.
    remakes_rows
        Whether the topics' tables are made. Reading does without them.
    """

    def __init__(
        self,
        source: UnfinishedPart,
        manifest: Manifest,
        folder: PartFolder,
        encoder: ArchiveEncoder,
        copies: bool,
        remakes_rows: bool,
    ) -> None:
        self._source = source
        self._members = source.members()
        self._manifest = manifest
        self._folder = folder
        self._encoder = encoder
        self._copies = copies
        self._remakes_rows = remakes_rows
        #: A journal has every row, so none is made again.
        self._has_rows = bool((source.committed.index[:, OFFSET] < 0).any())
        self._stored = Stored()

    def restore(self) -> Stored:
        """Fill the folder, and return what it then holds."""
        archive = self._folder.archive
        members = self._members
        archive.describe(self._manifest.to_dict())
        if blocks := members.index_rows(GRID):
            self._stored.last_row = _matrix(members.content(blocks[-1]))[-1]
        tables = {
            key_of(folder): (spec, topic, folder)
            for spec, topic, folder in block_folders(self._manifest)
        }
        for count, row in enumerate(self._source.committed.index.tolist()):
            entry = IndexRow(*row)
            try:
                if entry.key == key_of(GRID):
                    self._take_frames(entry)
                elif entry.key in tables:
                    self._take_messages(entry, *tables[entry.key])
                else:
                    self._take(entry)
            except FormatError as error:
                text = f'its archive is damaged at byte {abs(entry.offset)} ({error})'
                self._source.damage.append(text)
            if not count % _FLUSH_ENTRIES:
                archive.flush()
        for count, line in enumerate(self._source.rows()):
            if not (self._source.damage and self._lacks_image(line)):
                archive.add_lines([line])
            if not count % (_FLUSH_ENTRIES * MAX_BLOCK_ROWS):
                archive.flush()
        archive.flush()
        return self._stored

    def _lacks_image(self, line: CsvLines) -> bool:
        """Return whether a Python recorder's row names an image that is gone."""
        for spec in self._manifest.tables:
            if spec.camera and spec.member == line.member:
                cells = dict(zip(spec.columns, next(csv.reader([line.text])), strict=False))
                kinds = (kind for kind in ('grayscale', 'semantic') if cells.get(kind))
                names = (f'cameras/{spec.stem}/{kind}/{cells[kind]}' for kind in kinds)
                return not all(name in self._members for name in names)
        return False

    def _take(self, entry: IndexRow) -> None:
        archive = self._folder.archive
        if not self._copies:
            archive.adopt_entry(entry)
            return
        packed = self._members.packed(entry)
        decompress(packed)  # Nothing damaged is copied.
        if entry.offset < 0 and entry.key != key_of(GRID):
            archive.add_row_block(entry, packed)
        else:
            archive.add_entry(entry, packed)

    def _take_frames(self, entry: IndexRow) -> None:
        name, content = unpack_entry(self._members.packed(entry))
        block = _matrix(content)
        self._take(entry)
        self._folder.archive.grid_blocks = int(PurePosixPath(name).stem) + 1
        self._folder.derive_from_frames(block, has_rows=self._has_rows)
        self._stored.frames += len(block)

    def _take_messages(self, entry: IndexRow, spec: TableSpec, topic: Topic, folder: str) -> None:
        stored = self._stored
        name, content = unpack_entry(self._members.packed(entry))
        batch, files = load_block(content, topic)
        is_whole = np.array([f'{spec.image_folder}/{file}' in self._members for file in files])
        if is_whole.all():
            self._take(entry)
        else:  # The images of some are gone.
            batch = batch.where(is_whole)
            files = list(itertools.compress(files, is_whole))
            if not files:
                return
            block = dump_block(batch, WHOLE_MESSAGE, files)
            self._folder.archive.add_entry(*indexed_entry(name, block))
        if entry.offset < self._source.committed.size:
            stored.counts[topic.name] += len(batch)
        total = stored.counts[topic.name] + len(self._source.uncommitted)
        self._encoder.continue_after(name, spec, batch, total)
        if folder.startswith(MALFORMED):
            return
        if self._remakes_rows and not self._has_rows:
            self._folder.add(table_rows(spec, batch, files))
        if not topic.is_image:
            stored.latched.remember(batch)
        last_frame = -1 if stored.last_row is None else stored.last_row[0]
        if self._source.committed.progress.has_frames and self._source.setup:
            later = batch.where(batch.frame > last_frame)
            if len(later):
                stored.not_in_frames.append(later)


def _matrix(content: Buffer) -> np.ndarray:
    block = load_grid_block(content)
    return block_columns(block, np.arange(block.shape[1]))
