"""Taking up what a recorder left in its spool, with the recorder's own code, and finishing it."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError, RecordingError, WriteError
from skelarm_recording.files import move_into_place, refuse_existing
from skelarm_recording.formats import naming, ring
from skelarm_recording.formats.finishing import KILLED, finish, finishing_errors, targets_of
from skelarm_recording.formats.lac.journal import (
    ARCHIVE,
    BAG,
    JOURNAL,
    JournalContents,
    lock_folder,
)
from skelarm_recording.formats.lac.journal_reader import read_journal
from skelarm_recording.formats.lac.manifest import Manifest
from skelarm_recording.formats.spool import SPOOL, SpoolReader
from skelarm_recording.sampling.latched import mark_descriptions
from skelarm_recording.sampling.sampler import SamplerSettings
from skelarm_recording.setting import with_tuples
from skelarm_recording.writing.episode import Episode, TopicRegistry
from skelarm_recording.writing.part_files import PartFiles
from skelarm_recording.writing.robot_description import RobotDescription
from skelarm_recording.writing.settings import RecorderSettings
from skelarm_recording.writing.snapshots import recover_ring, recover_snapshot


class DamageError(FormatError):
    """What was whole has been saved in `paths`, and the folder is kept for what was not."""

    def __init__(self, folder: Path, damage: list[str], paths: list[Path]) -> None:
        super().__init__(
            f'{folder}: {"; ".join(damage)}. All that is whole is in '
            f'{", ".join(map(str, paths))}. The folder is kept as it was'
        )
        self.paths = paths


def recover(folder: Path, prefix: Path | None = None, because: str = KILLED) -> list[Path]:
    """Finish what a dead recorder left, or write it to `prefix` and leave the folder as it is.

    Raises
    ------
    DamageError
        If part of the folder cannot be read.
    """
    lock = lock_folder(folder)
    if lock is None:
        raise WriteError(f'{folder} is in use: a recorder or another recover is still running')
    try:
        if ring.is_ring(folder) or (folder / ring.SNAPSHOT).exists():
            with finishing_errors(folder):
                is_ring = ring.is_ring(folder)
                return (
                    recover_ring(folder, prefix) if is_ring else recover_snapshot(folder, prefix)
                )
        if not all((folder / name).exists() for name in (ARCHIVE, JOURNAL)):
            if prefix:
                raise FormatError(f'{folder} is as good as finished: run recover on it without -o')
            return finish(folder)
        with finishing_errors(folder), contextlib.closing(SpoolReader(folder)) as spool:
            committed = read_journal(folder)
            for _ in spool.chunks():
                pass
            damage = [*committed.damage, *spool.damage]
            if not (prefix or damage):
                return _finish(folder, committed, spool, because)
            because += f', and {"; ".join(damage)}' * bool(damage)
            paths = _finish_copy(
                folder, committed, spool, because, prefix or naming.split_ending(folder)[0]
            )
        if damage:
            raise DamageError(folder, damage, paths)
        return paths
    finally:
        os.close(lock)


def _finish_copy(
    folder: Path, committed: JournalContents, spool: SpoolReader, because: str, prefix: Path
) -> list[Path]:
    outputs = naming.outputs_of(prefix, targets_of(folder, committed))
    for target in outputs.values():
        refuse_existing(target)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix='.partial-', dir=prefix.parent) as scratch:
        (copy := naming.unfinished_folder(Path(scratch, prefix.name))).mkdir()
        for name in (name for name in (ARCHIVE, BAG, JOURNAL) if (folder / name).exists()):
            shutil.copyfile(folder / name, copy / name, follow_symlinks=False)
        paths = _finish(copy, committed, spool, because, Path(scratch, prefix.name))
        for path in paths:
            move_into_place(path, prefix.parent / path.name)
    return [prefix.parent / path.name for path in paths]


def _finish(
    folder: Path,
    committed: JournalContents,
    spool: SpoolReader,
    because: str,
    prefix: Path | None = None,
) -> list[Path]:
    if 'checkpoint' not in committed.state:
        is_whole = committed.manifest.get('complete') and not committed.damage
        cause = '' if is_whole or because == KILLED else because
        return finish(folder, failure=cause, prefix=prefix)
    outputs = targets_of(folder, committed)
    outputs = naming.outputs_of(prefix, outputs) if prefix else outputs
    # Should the clock jump in the spool, the next part is named after the first.
    first = str(naming.without_part(naming.split_ending(next(iter(outputs.values())))[0]))
    with _checkpoint_errors(folder):
        files, manifest = _part_files(committed, first)
        writer = files.adopt(outputs, manifest.metadata, (folder, committed))
        try:
            episode = _resumed(files, manifest, committed.state['checkpoint'], spool, writer)
            episode.stop(because, complete=False)
            return files.wait()
        except BaseException:
            for open_writer in files.writers:
                open_writer.abandon()
            raise


@contextlib.contextmanager
def _checkpoint_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        if isinstance(error, RecordingError):
            raise
        raise FormatError(f'{folder}: its spool cannot be taken up ({error!r})') from error


def _part_files(
    committed: JournalContents, output: str, **changes: Any
) -> tuple[PartFiles, Manifest]:
    limits = dict.fromkeys(('max_size', 'split_size', 'split_duration', 'min_free_space'), 0.0)
    stored = committed.state['checkpoint']['settings']
    settings = RecorderSettings.from_dict(stored, output=output, **limits, **changes)
    manifest = Manifest.from_dict(committed.manifest)
    return PartFiles(settings, dataclasses.replace(manifest.metadata, health={})), manifest


def _resumed(
    files: PartFiles,
    manifest: Manifest,
    checkpoint: Mapping[str, Any],
    spool: SpoolReader,
    writer: Any,
) -> Episode:
    """Return an episode that has had the spool's messages, in `writer`'s part or a new one."""
    reports = manifest.metadata.health.get('topics', {})
    absent = {name: report['cause'] for name, report in reports.items() if not report['received']}
    registry = TopicRegistry(dict(manifest.metadata.topics), absent)
    sampling = SamplerSettings(**with_tuples(checkpoint['sampling']))
    episode = Episode(files, registry, RobotDescription(), sampling, writer)
    episode.resume(checkpoint, manifest.layout, is_same_part=writer is not None)
    if writer:  # With checkpoints, this too can be cut short and taken up again.
        folders = [writer.folder]

        def move_spool(folder: Path) -> None:
            if (folders[-1] / SPOOL).is_dir():  # A copy has none.
                (folders[-1] / SPOOL).rename(folder / SPOOL)
            folders.append(folder)

        episode.move_spool = move_spool
    for number, chunk in spool.chunks():
        if number > checkpoint['chunks']:
            episode.chunks = number - 1
            episode.write(chunk)
            if episode.waiting_bytes > sampling.step_bytes:
                episode.sample(chunk.is_backlog)
            continue
        for batch in chunk.batches:
            if len(waiting := batch.where(np.isin(batch.arrival, checkpoint['waiting']))):
                mark_descriptions(waiting)
                episode.add(waiting, chunk.is_backlog)
    return episode


def spooled_parts(
    folder: Path, committed: JournalContents, spool: SpoolReader, scratch: Path
) -> list[Path]:
    """Write what only the spool holds as further parts, elsewhere. Return a file of each."""
    if 'checkpoint' not in committed.state:
        return []
    kind = 'sklog' if targets_of(folder, committed).keys() == {'sklog'} else 'lac'
    with _checkpoint_errors(folder):
        files, manifest = _part_files(committed, str(scratch / 'spool'), formats=(kind,))
        files.metadata.part += 1
        try:
            _resumed(files, manifest, committed.state['checkpoint'], spool, None).stop(
                '', complete=False
            )
            return files.wait()
        except BaseException:
            files.discard()
            raise


def salvage(files: PartFiles, because: str) -> list[Path]:
    """Save what can be saved of an episode that has failed, and return where it all is."""
    kept = []
    with contextlib.suppress(WriteError):
        files.wait()
    for writer in files.writers:
        is_there = all((writer.folder / name).exists() for name in (ARCHIVE, JOURNAL))
        if not writer.abandon():
            kept.append(writer.folder)
        elif is_there:
            try:
                files.saved.append(
                    (recover(writer.folder, because=because), writer.metadata.health)
                )
            except RecordingError as error:
                raise WriteError(f'{because}; {error}') from error
    return [*(path for paths, _ in files.saved for path in paths), *kept]
