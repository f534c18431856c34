"""What a recorder left in the folder of a part: what is whole, and what is to be replayed."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats import naming
from skelarm_recording.formats.bag.writing.unfinished_bag import sound_size, whole_batches
from skelarm_recording.formats.lac.blocks import load_block
from skelarm_recording.formats.lac.committed import Committed, read_committed
from skelarm_recording.formats.lac.damage import DamageReport
from skelarm_recording.formats.lac.encoder import CsvLines
from skelarm_recording.formats.lac.index import OFFSET, sorted_index
from skelarm_recording.formats.lac.manifest import Manifest, block_folders
from skelarm_recording.formats.lac.members import IndexedMembers, OpenFile
from skelarm_recording.formats.lac.progress import OPEN
from skelarm_recording.formats.log.entry import Entry, Position
from skelarm_recording.formats.log.log_reader import LogReader
from skelarm_recording.formats.log.log_writer import LOG
from skelarm_recording.formats.unfinished import ARCHIVE, BAG, SCRATCH, is_file_name
from skelarm_recording.messages.batch import Batch
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.writing.row_log import HOLDS_ROWS, logged_rows
from skelarm_recording.writing.run_setup import Setup


class UnfinishedPart:
    """An unfinished folder, which this only reads.

    The archive counts up to its last commit, and the log gives the rest. Only where the log cannot
    do that is what follows the commit kept too.

    Attributes
    ----------
    setup
        What the node was given; None if there is nothing to replay.
    uncommitted
        The topic of each message that is kept from after the commit, by its arrival number.
    unlogged
        By topic, how many of those are not in the log.
    bag_bytes
        How much of the bag is kept, where it is finished in place.
    damage
        A sentence on each part that could not be read.
    """

    def __init__(self, folder: Path, is_running: bool = False) -> None:
        if any((folder / name).is_symlink() for name in (ARCHIVE, BAG, LOG, SCRATCH)):
            raise FormatError(f'{folder}: it holds links, which are not followed')
        self.folder = folder
        self.log = LogReader(folder)
        self.committed = Committed()
        self.setup: Setup | None = None
        self.uncommitted: dict[int, str] = {}
        self.unlogged: Counter[str] = Counter()
        self.bag_bytes: float = 0
        self.damage: list[str] = []
        self._row_entries: float = 0
        has_archive = (folder / ARCHIVE).exists()
        self.archive = OpenFile(folder / ARCHIVE if has_archive else Path(os.devnull))
        self.ended_at = max(path.lstat().st_mtime for path in (folder, *folder.glob(ARCHIVE)))
        try:
            with DamageReport(folder).naming('what its recorder left'):
                self._read(is_running)
        except BaseException:
            self.close()
            raise

    def _read(self, is_running: bool) -> None:
        log = self.log
        if is_running:  # It deletes segments once they are committed, and begins others.
            log.pin()
        self.committed = read_committed(self.folder / ARCHIVE, (self.folder / LOG).is_dir())
        if is_running:
            log.pin()
        progress = self.committed.progress
        description = log.description()
        self.damage += self.committed.damage
        self.bag_bytes = math.inf if progress.state == OPEN else progress.bag_bytes
        is_begun = description or ((self.folder / BAG).exists() and (self.folder / LOG).exists())
        if is_begun and not self.committed.manifest and not self.damage:
            self.damage.append(f'its {ARCHIVE} is missing or empty')
        if progress.logs_rows or description.get(HOLDS_ROWS):
            self._choose_rows()
        elif progress.state == OPEN:
            self.setup = Setup.from_dict(description) if description else None
            self._choose_messages()
        self.damage += log.damage

    def _choose_rows(self) -> None:
        """Take a Python recorder's rows up to the commit, or all if the archive has lost some."""
        progress = self.committed.progress
        numbers = [entry.number for entry in self.log.entries(Position())]
        if max(numbers, default=0) < progress.entries:
            self.damage.append(f'its {LOG} ends early')
        if max(numbers, default=0) > progress.entries + 1 and not self.damage:
            self.damage.append(f'its {ARCHIVE} ends early')
        if self.damage:
            self._row_entries = math.inf
        else:
            self._row_entries = progress.entries
            self.committed.drop_uncommitted()

    def _choose_messages(self) -> None:
        """Decide between what follows the commit and the log, which mostly has the same."""
        progress = self.committed.progress
        uncommitted = dict(self._uncommitted_messages())
        waiting = {arrival for arrivals in progress.waiting.values() for arrival in arrivals}
        numbers, lacking, last_arrival = self._survey_log(waiting | uncommitted.keys())
        # What is later than all of the log never reached it, as on a full disk. That is no damage.
        gone = {arrival for arrival in lacking if last_arrival is None or arrival < last_arrival}
        goes_on = bool(self.setup) and numbers[:1] == [progress.entries + 1]

        if self.setup and self.setup.settings.is_bag_alone:
            # Its log has only what could not go into the bag at once.
            if (goes_on or waiting) and not self.damage:
                self.bag_bytes = progress.bag_bytes
        elif numbers or waiting:
            self.bag_bytes = progress.bag_bytes
        # The bag has what is gone from the log too, and then cannot just be cut back.
        cuts_bag = self.bag_bytes < math.inf and (self.folder / BAG).exists()
        unaccounted = gone if cuts_bag else gone - uncommitted.keys()
        if progress.entries and not self.setup:
            self.damage.append(f'its {LOG} is missing or empty')
        elif unaccounted and not self.log.damage:
            self.damage.append(f'its {ARCHIVE} ends before what is left of its {LOG} begins')

        unlogged = Counter(uncommitted[arrival] for arrival in lacking & uncommitted.keys())
        if unlogged or not self.setup or (numbers and not goes_on):
            self.uncommitted = uncommitted
            self.unlogged = unlogged
        else:
            self.committed.drop_uncommitted()

    def _survey_log(self, wanted: set[int]) -> tuple[list[int], set[int], int | None]:
        """Return the entries after the commit, the arrivals that it lacks, and its last one."""
        position = self.committed.progress.position
        numbers = []
        lacking = set(wanted)
        last_arrival = None
        for entry in self.log.entries(position):
            if entry.number > position.entries:
                numbers.append(entry.number)
            for batch in entry.drain.batches:
                arrivals = batch.arrival.tolist()
                lacking.difference_update(arrivals)
                last_arrival = max(last_arrival or 0, *arrivals)
        return numbers, lacking, last_arrival

    def _uncommitted_messages(self) -> Iterator[tuple[int, str]]:
        committed = self.committed
        manifest = self.manifest()
        later = committed.index[committed.index[:, OFFSET] >= committed.size]
        members = IndexedMembers(self.archive, sorted_index(later))
        for spec, topic, folder in block_folders(manifest):
            for block in members.index_rows(folder):
                batch, _ = load_block(members.content(block), topic)
                yield from ((arrival, spec.name) for arrival in batch.arrival.tolist())

    @property
    def is_empty(self) -> bool:
        """Whether the recorder was killed before it had written anything."""
        has_bag = (self.folder / BAG).exists() and any(self.bag_batches())
        committed = self.committed
        has_archive = committed.manifest or committed.later_manifest
        return not (has_archive or self.setup or has_bag or self.damage)

    def manifest(self) -> Manifest:
        """Return the manifest of what is kept."""
        if stored := {**self.committed.manifest, **self.committed.later_manifest}:
            return Manifest.from_dict(stored)
        return Manifest(self.setup.metadata() if self.setup else Metadata())

    def outputs(self) -> dict[str, Path]:
        """Return the file of each format that the folder is to become."""
        names = self.committed.manifest.get('outputs')
        if names is None:
            # A log with nothing in it is that of a bag alone.
            formats = ('mcap',) if (self.folder / BAG).exists() else naming.DEFAULT_FORMATS
            prefix = naming.split_ending(self.folder)[0]
            return naming.outputs_of(
                prefix, self.setup.settings.formats if self.setup else formats
            )
        is_sound = isinstance(names, dict) and names and names.keys() <= naming.ENDINGS.keys()
        if not is_sound or not all(map(is_file_name, names.values())):
            raise FormatError(f'{self.folder} names files outside its own folder')
        return {kind: self.folder.parent / name for kind, name in names.items()}

    def members(self) -> IndexedMembers:
        """Open the entries that are kept."""
        return IndexedMembers(self.archive, sorted_index(self.committed.index))

    def entries(self) -> Iterator[Entry]:
        """Yield the entries of a node's log."""
        return self.log.entries(self.committed.progress.position)

    def rows(self) -> Iterator[CsvLines]:
        """Yield the rows that a Python recorder has logged."""
        if not self._row_entries:
            return
        for entry in self.log.entries(Position()):
            if entry.number <= self._row_entries:
                yield from logged_rows(entry)

    def sound_bag_bytes(self) -> int:
        """Return how much of the bag can stay as it is, and note any damage."""
        if 'mcap' not in self.outputs():
            return 0
        size = 0
        is_damaged = False
        if (self.folder / BAG).exists():
            size, is_damaged = sound_size(self.folder / BAG, self.bag_bytes)
        if is_damaged:
            self.damage.append(f'its {BAG} is damaged after byte {size}')
        elif size < self.committed.progress.bag_bytes and any(self._stored_counts()):
            self.damage.append(f'its {BAG} ends early')
        return size

    def _stored_counts(self) -> Iterator[int]:
        reports = self.committed.progress.health.get('topics', {})
        return (report['stored'] for report in reports.values())

    def bag_batches(self) -> Iterator[list[Batch]]:
        """Yield the messages of the bag's whole chunks, but for those that the log gives again."""
        bag = self.folder / BAG
        progress = self.committed.progress
        if not bag.exists():
            return
        yield from whole_batches(bag, 0, progress.bag_bytes)
        if progress.state != OPEN:
            return
        logged = {
            (batch.topic.name, *key)
            for entry in self.entries()
            for batch in entry.drain.batches
            for key in _keys_of(batch)
        }
        for batches in whole_batches(bag, progress.bag_bytes, math.inf):
            for batch in batches:
                is_new = [(batch.topic.name, *key) not in logged for key in _keys_of(batch)]
                if any(is_new):
                    yield [batch.where(np.array(is_new))]

    def close(self) -> None:
        """Release the files."""
        self.log.close()
        self.archive.close()


def _keys_of(batch: Batch) -> Iterator[tuple[int, int]]:
    """Return what tells a topic's messages apart in a bag, which has no arrival numbers."""
    return zip(batch.receive_ns.tolist(), map(hash, batch.payloads), strict=True)
