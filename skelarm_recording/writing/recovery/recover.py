"""`recover`: finishing whatever a recorder that is gone has left in an unfinished folder."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

from skelarm_recording.errors import DamageError, FormatError, RecordingError, WriteError
from skelarm_recording.files import refuse_existing
from skelarm_recording.formats import naming, unfinished
from skelarm_recording.formats.bag.layout import is_bag_folder
from skelarm_recording.formats.folder_kinds import is_ring, is_snapshot, owner_of
from skelarm_recording.formats.legacy import ring as old_ring
from skelarm_recording.formats.unfinished import AWAITS_LOG, FINISHED, KILLED
from skelarm_recording.writing import snapshots
from skelarm_recording.writing.legacy import old_leftover, old_rings
from skelarm_recording.writing.legacy.old_leftover import OldLeftover
from skelarm_recording.writing.parts.part_writer import PartWriter
from skelarm_recording.writing.recovery.finishing import finish_copy, finish_in_place
from skelarm_recording.writing.recovery.unfinished_part import UnfinishedPart


def recover(folder: Path, prefix: Path | None = None, because: str = KILLED) -> list[Path]:
    """Finish what a dead recorder left, or write it to `prefix` and leave the folder as it is.

    Raises
    ------
    DamageError
        If part of the folder cannot be read.
    """
    owner = owner_of(folder)
    # A ring of the same name may be a later recorder's.
    if owner and not (is_snapshot(folder) and unfinished.is_in_use(owner)):
        folder = owner
    with unfinished.holding(folder), unfinished.finishing_errors(folder):
        if old_ring.is_ring(folder) or (folder / old_ring.SNAPSHOT).exists():
            return old_rings.recover_old_black_box(folder, prefix)
        if files := finished_files(folder):
            if prefix:
                raise FormatError(f'{folder} is as good as finished: run recover on it without -o')
            paths = unfinished.move_out(folder, files)
            _remove(folder)
            return paths
        if is_ring(folder):
            return snapshots.recover_ring(folder, prefix)
        if is_snapshot(folder):
            return snapshots.recover_snapshot(folder, prefix)
        return _recover_part(folder, prefix, because)


def finished_files(folder: Path) -> dict[Path, Path]:
    """Return where each file is to go, if the recorder was killed once they were whole."""
    if (folder / FINISHED).exists():
        return unfinished.finished_files(folder)
    return old_leftover.finished_by_old_release(folder)


def read_leftover(folder: Path, is_running: bool = False) -> UnfinishedPart:
    """Read the folder of a part, of any release."""
    kind = OldLeftover if old_leftover.has_journal(folder) else UnfinishedPart
    return kind(folder, is_running)


def _recover_part(folder: Path, prefix: Path | None, because: str) -> list[Path]:
    own_prefix = naming.split_ending(folder)[0]
    with contextlib.closing(read_leftover(folder)) as leftover:
        if leftover.is_empty:  # It was killed before its first step, or at its last.
            if not prefix:
                _remove(folder)
            files = naming.outputs_of(own_prefix, naming.ENDINGS).values()
            return [*filter(Path.exists, files), *filter(is_bag_folder, [own_prefix])]
        bag_bytes = leftover.sound_bag_bytes()
        if not (prefix or leftover.damage or isinstance(leftover, OldLeftover)):
            _remove_parts_begun_after(folder)
            return finish_in_place(leftover, bag_bytes, because)

        outputs = leftover.outputs()
        if prefix:
            outputs = naming.outputs_of(prefix, naming.formats_of(outputs))
        for target in outputs.values() if prefix or leftover.damage else ():
            refuse_existing(target)
        parent = next(iter(outputs.values())).parent
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            prefix='.partial-', dir=parent if prefix else folder
        ) as own:
            copies = {kind: Path(own, target.name) for kind, target in outputs.items()}
            made = finish_copy(leftover, copies, because)
            if not (prefix or leftover.damage):
                unfinished.declare_finished(folder, {path: path.name for path in made})
                paths = unfinished.hand_out(folder)
            else:
                paths = [unfinished.move_finished(path, parent / path.name) for path in made]
    if leftover.damage:
        raise DamageError(folder, leftover.damage, paths, 'The folder is kept as it was')
    if not prefix:
        _remove(folder)
    return paths


def _remove(folder: Path) -> None:
    old_leftover.remove_old_files(folder)
    unfinished.remove_folder(folder)


def _remove_parts_begun_after(folder: Path) -> None:
    """Delete the parts that were killed before they got the log. Replaying it makes them again."""
    for note in list(folder.parent.glob(f'*{naming.UNFINISHED}/{AWAITS_LOG}')):
        if owner_of(note.parent) == folder:
            unfinished.remove_folder(note.parent)


def salvage(writers: Sequence[PartWriter], because: str) -> list[Path]:
    """Save what can be saved of parts whose writing has failed, and return where it all is."""
    hanging = [writer.folder for writer in writers if not writer.abandon()]
    if hanging:
        return [writer.folder for writer in writers]
    kept = []
    for writer in writers:
        if writer.folder.exists():
            try:
                kept += recover(writer.folder, because=because)
            except RecordingError as error:
                raise WriteError(f'{because}; {error}') from error
    return kept


def what_was_kept(failure: WriteError, paths: Sequence[Path]) -> str:
    """Return the message of a failure, with where the recording is."""
    if not paths:
        return f'{failure}, so nothing of the recording is left'
    return f'{failure}. What was written before is in {", ".join(map(str, paths))}'
