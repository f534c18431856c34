"""From the folder of an unfinished recording to its files. Any step can be cut short and rerun.

Both files are made inside the folder. Then ``archive`` gives up its name, which marks them done;
they move out; and the journal goes.
"""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from skelarm_recording.background import in_background
from skelarm_recording.errors import FormatError, RecordingError, WriteError
from skelarm_recording.formats.files import atomic_output, move_into_place, refuse_existing, sync
from skelarm_recording.formats.lac.damage import DamageReport
from skelarm_recording.formats.lac.ending import write_ending
from skelarm_recording.formats.lac.grid import StoredGrid
from skelarm_recording.formats.lac.journal import (
    ARCHIVE,
    JOURNAL,
    Committed,
    lock_folder,
    read_journal,
)
from skelarm_recording.formats.lac.manifest import Manifest
from skelarm_recording.formats.lac.members import IndexedMembers
from skelarm_recording.formats.naming import ENDINGS, free_path, outputs_of, split_ending
from skelarm_recording.formats.sklog import write_sklog
from skelarm_recording.model.metadata import Metadata
from skelarm_recording.model.recording import Recording

#: A torn last commit is smaller than this; more is data behind damage, and is not deleted.
_TORN_BYTES = 64 << 20


def recover(folder: Path, prefix: Path | None = None) -> list[Path]:
    """Finish what a dead recorder left, or write it to `prefix` and leave the folder as it is."""
    lock = lock_folder(folder)
    if lock is None:
        raise WriteError(f'{folder} is in use: a recorder or another recover is still running')
    try:
        return finish(folder) if prefix is None else _copy_out(folder, prefix)
    finally:
        os.close(lock)


def finish(
    folder: Path, trusted: bool = False, overwrite: bool = False, failure: str = ''
) -> list[Path]:
    """Make the files of a folder that the caller holds, remove it, and return their paths.

    The caller's own folder is `trusted`, and not read twice. `failure` is why writing stopped.
    """
    if not (folder / JOURNAL).exists():  # Killed before the first step, or at the last.
        _remove(folder, [ARCHIVE] if _is_empty(folder / ARCHIVE) else [])
        return [p for p in outputs_of(split_ending(folder)[0], ENDINGS).values() if p.exists()]
    try:
        committed = read_journal(folder, trusted and not failure)
        if failure:
            committed.manifest.update(complete=False, ended_because=failure)
        targets = _targets(folder, committed)
        made = {kind: folder / f'finished{ENDINGS[kind]}' for kind in targets}
        if (folder / ARCHIVE).exists():
            _make(folder, committed, made, trusted)
        paths = [_move(made[kind], targets[kind], overwrite) for kind in targets]
        _remove(folder, [JOURNAL])
    except OSError as error:
        cause = error if isinstance(error, RecordingError) else error.strerror or error
        raise WriteError(
            f'cannot finish {folder}: {cause}. Nothing is lost: make room and run '
            f'"skelarm-recording recover {folder}", or add "-o PREFIX" to write elsewhere'
        ) from error
    return paths


def _is_empty(path: Path) -> bool:
    return path.exists() and path.stat().st_size == 0


def _remove(folder: Path, names: list[str]) -> None:
    for name in names:
        (folder / name).unlink()
    with contextlib.suppress(OSError):  # What someone else put there stays.
        folder.rmdir()


def _targets(folder: Path, committed: Committed) -> dict[str, Path]:
    names = committed.manifest.get('outputs')
    if names is None:
        return outputs_of(split_ending(folder)[0], ENDINGS)
    sound = isinstance(names, dict) and names.keys() <= ENDINGS.keys()
    if not sound or not all(_is_file_name(name) for name in names.values()):
        raise FormatError(f'{folder}: its journal names files outside its own folder')
    return {kind: folder.parent / name for kind, name in names.items()}


def _is_file_name(name: object) -> bool:
    return isinstance(name, str) and name not in ('', '.', '..') and not {'/', '\0'} & set(name)


def _make(folder: Path, committed: Committed, made: Mapping[str, Path], trusted: bool) -> None:
    if any((folder / name).is_symlink() for name in (ARCHIVE, JOURNAL)):
        raise FormatError(f'{folder}: it holds links, which are not followed')
    if committed.unread > _TORN_BYTES:
        raise FormatError(
            f'{folder}: its journal is damaged, with {committed.unread} bytes after the damage. '
            'Add "-o PREFIX" to save what precedes it and keep the folder'
        )
    with open(folder / ARCHIVE, 'r+b') as archive:
        archive.truncate(committed.archive_size)
        archive.seek(committed.archive_size)
        state_log = made.get('sklog')
        try:
            if state_log:
                state_log.unlink(missing_ok=True)
            _write(folder, committed, archive if 'lac' in made else None, state_log, trusted)
        except OSError:  # Give the space back.
            os.truncate(folder / ARCHIVE, committed.archive_size)
            if state_log:
                state_log.unlink(missing_ok=True)
            raise
    if 'lac' in made:
        (folder / ARCHIVE).rename(made['lac'])
    else:
        (folder / ARCHIVE).unlink()
    sync(folder)


def _write(
    folder: Path,
    committed: Committed,
    archive: BinaryIO | None,
    state_log: Path | None,
    trusted: bool,
) -> None:
    """Write the archive's ending and the state log, side by side."""
    report = DamageReport(folder)
    with report.naming(JOURNAL):
        stored = committed.manifest
        manifest = Manifest.from_dict(stored) if stored else Manifest(Metadata(complete=False))
    if not manifest.metadata.complete and not manifest.metadata.ended_because:
        manifest.metadata.ended_because = 'the recorder was killed'
    members = IndexedMembers.of_unfinished(folder / ARCHIVE, folder / JOURNAL, committed.index)

    def end_archive() -> None:
        if archive:
            write_ending(archive, members, manifest, (folder / JOURNAL).stat().st_mtime)
            archive.flush()
            os.fsync(archive.fileno())

    with contextlib.closing(members), ThreadPoolExecutor(1) as pool:
        ending = in_background(pool, end_archive)
        if state_log:
            grid = StoredGrid(members, manifest.layout, report, trusted)
            write_sklog(Recording(grid, manifest.metadata), state_log)
            sync(state_log)
        ending.result()


def _move(source: Path, target: Path, overwrite: bool) -> Path:
    if source.exists():
        if target.exists() and target.samefile(source):  # Cut short between link and unlink.
            source.unlink()
        else:
            target = target if overwrite or not os.path.lexists(target) else free_path(target)
            move_into_place(source, target, overwrite)
    return target


def _copy_out(folder: Path, prefix: Path) -> list[Path]:
    if not (folder / ARCHIVE).exists() or not (folder / JOURNAL).exists():
        raise FormatError(f'{folder} is as good as finished: run recover on it without -o')
    committed = read_journal(folder)
    targets = outputs_of(prefix, _targets(folder, committed))
    for target in targets.values():
        refuse_existing(target)
    with contextlib.ExitStack() as stack:
        made = {kind: stack.enter_context(atomic_output(path)) for kind, path in targets.items()}
        archive = None
        if 'lac' in made:
            shutil.copyfile(folder / ARCHIVE, made['lac'])
            archive = stack.enter_context(open(made['lac'], 'r+b'))
            archive.truncate(committed.archive_size)
            archive.seek(committed.archive_size)
        _write(folder, committed, archive, made.get('sklog'), trusted=False)
    return list(targets.values())
