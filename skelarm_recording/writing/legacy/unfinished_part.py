"""A folder with a journal, which an earlier release left, in the terms of today's."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats import naming
from skelarm_recording.formats.bag.writing.unfinished_bag import whole_batches
from skelarm_recording.formats.lac.committed import Committed
from skelarm_recording.formats.lac.members import IndexedMembers
from skelarm_recording.formats.lac.progress import OPEN, STOPPED, Progress
from skelarm_recording.formats.legacy.checkpoint import Checkpoint, read_checkpoint
from skelarm_recording.formats.legacy.journal import JOURNAL, has_journal, read_journal
from skelarm_recording.formats.legacy.spool import SPOOL, read_spool, spool_files
from skelarm_recording.formats.log.entry import Entry, Position
from skelarm_recording.formats.mcap.records import Op, whole_records
from skelarm_recording.formats.robot_description import RobotDescription
from skelarm_recording.formats.unfinished import ARCHIVE, BAG
from skelarm_recording.messages.batch import Batch
from skelarm_recording.writing.recovery.unfinished_part import UnfinishedPart
from skelarm_recording.writing.run_setup import Setup
from skelarm_recording.writing.settings import RecorderSettings


class OldUnfinishedPart(UnfinishedPart):
    """Its journal gives what is committed, with every table's rows, and its spool the rest."""

    def _read(self, is_running: bool) -> None:
        if (self.folder / JOURNAL).is_symlink():
            raise FormatError('it holds links, which are not followed')
        journal = read_journal(self.folder)
        manifest = journal.manifest
        state = STOPPED if manifest.get('complete') else OPEN
        self.bag_bytes = journal.state.get('bag', 0)
        progress = Progress(
            state, health=manifest.get('health', {}), bag_bytes=int(self.bag_bytes)
        )
        size = journal.archive_size
        self.committed = Committed(journal.index, size, size, progress, manifest)
        self.damage += journal.damage
        self.ended_at = (self.folder / JOURNAL).stat().st_mtime
        if checkpoint := journal.state.get('checkpoint'):
            try:
                self._continue_from(read_checkpoint(checkpoint))
            except (LookupError, TypeError, ValueError) as error:
                raise FormatError(f'its spool cannot be taken up ({error!r})') from error

    def _continue_from(self, checkpoint: Checkpoint) -> None:
        progress = self.committed.progress
        manifest = self.committed.manifest
        settings = RecorderSettings.from_dict(checkpoint.settings)
        robot = RobotDescription().with_urdf(manifest['urdf'])
        robot = dataclasses.replace(robot, is_given=checkpoint.robot_is_given)
        self.setup = Setup(settings, manifest['clock'], robot)
        progress.entries = checkpoint.drains
        progress.now_ns = checkpoint.now_ns
        progress.is_paused = checkpoint.is_paused
        progress.heard = checkpoint.heard
        for _, drain in read_spool(self.folder, self.damage):
            for batch in drain.batches:
                waiting = batch.arrival[np.isin(batch.arrival, checkpoint.waiting)]
                progress.waiting.setdefault(batch.topic.name, []).extend(waiting.tolist())

    def members(self) -> IndexedMembers:
        journal = self.folder / JOURNAL
        return IndexedMembers.of_unfinished(self.archive, journal, self.committed.index)

    def entries(self) -> Iterator[Entry]:
        for number, drain in read_spool(self.folder, self.damage):
            yield Entry(drain, position=Position(number))

    def sound_bag_bytes(self) -> int:
        return 0

    def bag_batches(self) -> Iterator[list[Batch]]:
        bag = self.folder / BAG
        if bag.exists():
            records = whole_records(bag, bag.stat().st_size)
            definitions = [
                record.data for record in records if record.op in (Op.SCHEMA, Op.CHANNEL)
            ]
            yield from whole_batches(bag, 0, self.bag_bytes, definitions)


def finished_by_old_release(folder: Path) -> dict[Path, Path]:
    """Return where each file is to go, if the recorder was killed while it moved them out."""
    if (folder / ARCHIVE).exists() or not has_journal(folder):
        return {}
    with contextlib.closing(OldUnfinishedPart(folder)) as part:
        return {
            folder / (BAG if kind == 'mcap' else f'finished{naming.ENDINGS[kind]}'): target
            for kind, target in part.outputs().items()
        }


def remove_old_files(folder: Path) -> None:
    """Delete the journal and the spool, and what was left of finishing them."""
    for ending in naming.ENDINGS.values():
        (folder / f'finished{ending}').unlink(missing_ok=True)
    for path in spool_files(folder):
        path.unlink()
    with contextlib.suppress(OSError):  # What someone else put there stays.
        (folder / SPOOL).rmdir()
    (folder / JOURNAL).unlink(missing_ok=True)
