"""Turning the folder of an unfinished recording into its files. Every step can be rerun.

The files are made inside the folder. Renaming or deleting ``archive`` then marks them as complete.
Last, they are moved out and the journal is deleted.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import BinaryIO

from skelarm_recording.background import in_background
from skelarm_recording.errors import FormatError, RecordingError, WriteError
from skelarm_recording.files import GrowingFile, move_into_place, sync
from skelarm_recording.formats.bag.mcap_writer import McapWriter
from skelarm_recording.formats.bag.note import recorder_note
from skelarm_recording.formats.lac.damage import DamageReport
from skelarm_recording.formats.lac.ending import write_ending
from skelarm_recording.formats.lac.grid import StoredGrid
from skelarm_recording.formats.lac.journal import ARCHIVE, BAG, JOURNAL, JournalContents
from skelarm_recording.formats.lac.journal_reader import committed_manifest, read_journal
from skelarm_recording.formats.lac.manifest import Manifest
from skelarm_recording.formats.lac.members import IndexedMembers
from skelarm_recording.formats.naming import (
    DEFAULT_FORMATS,
    ENDINGS,
    free_path,
    outputs_of,
    split_ending,
)
from skelarm_recording.formats.sklog import StateLogDraft
from skelarm_recording.formats.spool import remove_spool

KILLED = 'the recorder was killed'
_SYNC_INTERVAL = 0.3


def finish(
    folder: Path,
    trusted: bool = False,
    overwrite: bool = False,
    failure: str = '',
    prefix: Path | None = None,
    draft: StateLogDraft | None = None,
) -> list[Path]:
    """Make the files of a folder that the caller has locked, remove it, and return their paths.

    A folder that this process wrote is `trusted`, so its checksums are not verified. `failure` is
    why writing stopped. A `prefix` replaces the name that the files were recorded under. The
    builder's `draft` saves making the state log from the archive, and is closed.
    """
    if not (folder / JOURNAL).exists():  # Killed before the first step, or at the last.
        if (folder / ARCHIVE).exists() and (folder / ARCHIVE).stat().st_size == 0:
            (folder / ARCHIVE).unlink()
        _remove_if_empty(folder)
        return [p for p in outputs_of(split_ending(folder)[0], ENDINGS).values() if p.exists()]
    with finishing_errors(folder):
        committed = read_journal(folder, trusted and not failure)
        if failure and draft:  # It may hold frames that were never committed.
            draft.close()
            draft = None
        if failure:
            committed.manifest.update(complete=False, ended_because=failure)
        targets = targets_of(folder, committed)
        if prefix:
            targets = outputs_of(prefix, targets)
        made = {kind: folder / f'finished{ENDINGS[kind]}' for kind in targets}
        if 'mcap' in made:
            made['mcap'] = folder / BAG
        if (folder / ARCHIVE).exists():
            _make(folder, committed, made, targets, trusted, draft)
        paths = [move_finished(made[kind], targets[kind], overwrite) for kind in targets]
        remove_spool(folder)
        (folder / JOURNAL).unlink()
        _remove_if_empty(folder)
    return paths


@contextlib.contextmanager
def finishing_errors(folder: Path) -> Iterator[None]:
    """Turn an OSError into a WriteError that says how to save the recording."""
    try:
        yield
    except OSError as error:
        cause = error if isinstance(error, RecordingError) else error.strerror or error
        raise WriteError(
            f'cannot finish {folder}: {cause}. Nothing is lost: make room and run '
            f'"skelarm-recording recover {folder}", or add "-o PREFIX" to write elsewhere'
        ) from error


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):  # Files that someone else put there are kept.
        folder.rmdir()


def targets_of(folder: Path, committed: JournalContents) -> dict[str, Path]:
    """Return the file of each format that a folder is to become."""
    names = committed.manifest.get('outputs')
    if names is None:
        formats = [*DEFAULT_FORMATS, 'mcap'] if (folder / BAG).exists() else DEFAULT_FORMATS
        return outputs_of(split_ending(folder)[0], formats)
    sound = isinstance(names, dict) and names.keys() <= ENDINGS.keys()
    if not sound or not all(_is_file_name(name) for name in names.values()):
        raise FormatError(f'{folder}: its journal names files outside its own folder')
    return {kind: folder.parent / name for kind, name in names.items()}


def _is_file_name(name: object) -> bool:
    return isinstance(name, str) and name not in ('', '.', '..') and not {'/', '\0'} & set(name)


def _make(
    folder: Path,
    committed: JournalContents,
    made: Mapping[str, Path],
    targets: Mapping[str, Path],
    trusted: bool,
    draft: StateLogDraft | None,
) -> None:
    if any((folder / name).is_symlink() for name in (ARCHIVE, BAG, JOURNAL)):
        raise FormatError(f'{folder}: it holds links, which are not followed')
    manifest = committed_manifest(folder, committed)
    if not manifest.metadata.complete and not manifest.metadata.ended_because:
        manifest.metadata.ended_because = KILLED
    if 'mcap' in made:
        with contextlib.closing(GrowingFile(made['mcap'], committed.state.get('bag', 0))) as file:
            bag = McapWriter(file)
            bag.write_note(recorder_note(manifest.metadata))
            bag.finish(targets['mcap'].name)
            file.sync()
    with open(folder / ARCHIVE, 'r+b') as archive:
        archive.truncate(committed.archive_size)
        archive.seek(committed.archive_size)
        state_log = made.get('sklog')
        try:
            if state_log:
                state_log.unlink(missing_ok=True)
            ended = archive if 'lac' in made else None
            _write(folder, committed, manifest, ended, state_log, trusted, draft)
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
    committed: JournalContents,
    manifest: Manifest,
    archive: BinaryIO | None,
    state_log: Path | None,
    trusted: bool,
    draft: StateLogDraft | None,
) -> None:
    """Write the archive's ending and the state log, on a thread each."""
    report = DamageReport(folder)
    members = IndexedMembers.of_unfinished(folder / ARCHIVE, folder / JOURNAL, committed.index)

    def end_archive() -> None:
        if archive:
            write_ending(archive, members, manifest, (folder / JOURNAL).stat().st_mtime)
            archive.flush()
            os.fsync(archive.fileno())

    def write_state_log() -> None:
        if state_log:
            with contextlib.closing(draft or StateLogDraft(folder)) as own:
                if draft is None:
                    for rows in StoredGrid(members, manifest.layout, report, trusted).rows():
                        own.add(rows, manifest.layout)
                own.write(manifest.metadata, manifest.layout, state_log)
            sync(state_log)

    with contextlib.closing(members), ThreadPoolExecutor(2) as pool:
        jobs = [in_background(pool, job) for job in (end_archive, write_state_log)]
        # The disk would otherwise be idle until the last byte is written.
        while wait(jobs, _SYNC_INTERVAL).not_done:
            for path in (folder / ARCHIVE, state_log):
                if path and path.exists():
                    sync(path)
        for job in jobs:
            job.result()


def move_finished(source: Path, target: Path, overwrite: bool = False) -> Path:
    """Move a finished file out, under another name if need be, and return where it is."""
    if source.exists():
        if target.exists() and target.samefile(source):  # Cut short between link and unlink.
            source.unlink()
        else:
            if not overwrite and os.path.lexists(target):
                target = free_path(target)
            move_into_place(source, target, overwrite)
    return target
