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
from skelarm_recording.formats.legacy.journal import has_journal
from skelarm_recording.formats.unfinished import AWAITS_LOG, FINISHED, KILLED
from skelarm_recording.writing import snapshots
from skelarm_recording.writing.legacy.old_rings import recover_old_black_box
from skelarm_recording.writing.legacy.unfinished_part import (
    OldUnfinishedPart,
    finished_by_old_release,
    remove_old_files,
)
from skelarm_recording.writing.parts.part_writer import PartWriter
from skelarm_recording.writing.recovery.finishing import finish_copy, finish_in_place
from skelarm_recording.writing.recovery.unfinished_part import UnfinishedPart


def recover(folder: Path, prefix: Path | None = None, because: str = KILLED) -> list[Path]:
    """Finish what a dead recorder left, and return the files.

    Parameters
    ----------
    folder
        The unfinished folder of a part, a ring or a snapshot.
    prefix
        Write the files under this name instead, and leave the folder as it is.
    because
        Why the recording ended, in words, for a part that does not say so itself.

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
            return recover_old_black_box(folder, prefix)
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
    return finished_by_old_release(folder)


def read_unfinished_part(folder: Path, is_running: bool = False) -> UnfinishedPart:
    """Read the folder of a part, of any release."""
    kind = OldUnfinishedPart if has_journal(folder) else UnfinishedPart
    return kind(folder, is_running)


def _recover_part(folder: Path, prefix: Path | None, because: str) -> list[Path]:
    with contextlib.closing(read_unfinished_part(folder)) as part:
        if part.is_empty:  # It was killed before its first step, or at its last.
            if not prefix:
                _remove(folder)
            return _existing_outputs(naming.split_ending(folder)[0])
        bag_bytes = part.sound_bag_bytes()
        if not (prefix or part.damage or isinstance(part, OldUnfinishedPart)):
            _remove_parts_begun_after(folder)
            return finish_in_place(part, bag_bytes, because)

        outputs = part.outputs()
        if prefix:
            outputs = naming.outputs_of(prefix, naming.formats_of(outputs))
        if prefix or part.damage:
            for target in outputs.values():
                refuse_existing(target)
        parent = next(iter(outputs.values())).parent
        parent.mkdir(parents=True, exist_ok=True)
        scratch_parent = parent if prefix else folder
        with tempfile.TemporaryDirectory(prefix='.partial-', dir=scratch_parent) as scratch:
            copies = {kind: Path(scratch, target.name) for kind, target in outputs.items()}
            made = finish_copy(part, copies, because)
            if not (prefix or part.damage):
                unfinished.declare_finished(folder, {path: path.name for path in made})
                paths = unfinished.hand_out(folder)
            else:
                paths = [unfinished.move_finished(path, parent / path.name) for path in made]
    if part.damage:
        raise DamageError(folder, part.damage, paths, 'The folder is kept as it was')
    if not prefix:
        _remove(folder)
    return paths


def _existing_outputs(prefix: Path) -> list[Path]:
    files = naming.outputs_of(prefix, naming.ENDINGS).values()
    existing = [path for path in files if path.exists()]
    if is_bag_folder(prefix):
        existing.append(prefix)
    return existing


def _remove(folder: Path) -> None:
    remove_old_files(folder)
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
