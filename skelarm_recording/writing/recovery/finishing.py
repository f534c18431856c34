"""Making the files of a part from what its recorder left: in its folder, or in another."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from skelarm_recording.formats import naming
from skelarm_recording.formats.bag.note import recorder_note
from skelarm_recording.formats.bag.writing.mcap_writer import BAG_START
from skelarm_recording.formats.lac.manifest import ARCHIVE_VERSION, Manifest
from skelarm_recording.formats.lac.members import ContinuedFile
from skelarm_recording.formats.lac.progress import OPEN, STOPPED
from skelarm_recording.sampling.health_problems import health_report
from skelarm_recording.writing.parts.part_files import PartFiles
from skelarm_recording.writing.parts.part_folder import PartFolder
from skelarm_recording.writing.parts.recounting import recounted
from skelarm_recording.writing.recovery.restoring import Restorer
from skelarm_recording.writing.recovery.resuming import replay, resume_run
from skelarm_recording.writing.recovery.unfinished_part import UnfinishedPart
from skelarm_recording.writing.run_setup import Setup
from skelarm_recording.writing.settings import RecorderSettings


def finish_in_place(source: UnfinishedPart, bag_bytes: int, because: str) -> list[Path]:
    """Go on in the folder itself, with no room needed for a copy. It can be rerun.

    Parameters
    ----------
    bag_bytes
        How much of the folder's bag is sound, and stays as it is.
    because
        Why the recording ended, in words.
    """
    folder = PartFolder(source.folder, source.outputs(), source.committed.end, bag_bytes)
    return _finish(source, folder, because)


def finish_copy(source: UnfinishedPart, outputs: Mapping[str, Path], because: str) -> list[Path]:
    """Copy all that is whole into other files, and leave the folder as it is.

    Parameters
    ----------
    outputs
        The file to write for each format.
    because
        Why the recording ended, in words.
    """
    folder = PartFolder.create(_folder_for(outputs), outputs)
    return _finish(source, folder, because, copies=True)


def finish_for_reading(source: UnfinishedPart, outputs: Mapping[str, Path]) -> list[Path]:
    """Write only what the folder lacks. An archive gets a hole in place of the folder's own."""
    size = source.committed.end
    folder = PartFolder.create(_folder_for(outputs), outputs, archive_bytes=size)
    folder.archive.opener = functools.partial(ContinuedFile, earlier=source.archive, size=size)
    return _finish(source, folder, '', remakes_rows=False)


def _folder_for(outputs: Mapping[str, Path]) -> Path:
    return naming.unfinished_folder(next(iter(outputs.values())))


def _finish(
    source: UnfinishedPart,
    folder: PartFolder,
    because: str,
    copies: bool = False,
    remakes_rows: bool = True,
) -> list[Path]:
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(folder.close)
        folder.ended_at = source.ended_at
        progress = source.committed.progress
        manifest = source.manifest()
        if manifest.version > 1:  # Version 1 has its messages in its tables, and gets no more.
            manifest.version = ARCHIVE_VERSION
        setup = _setup_for(source, folder.outputs)
        files = PartFiles(setup.settings, dataclasses.replace(manifest.metadata, health={}))
        writer = files.adopt(folder, manifest)
        on_failure.callback(_abandon, files)

        restorer = Restorer(source, manifest, folder, writer.encoder, copies, remakes_rows)
        stored = restorer.restore()
        bag_counts = _restore_bag(source, manifest, folder, copies)
        counts = stored.counts + source.unlogged if 'lac' in folder.outputs else bag_counts
        # A node's first commit has no report yet, and a Python recorder never has one.
        manifest.metadata.health = progress.health or (health_report({}) if source.setup else {})
        if counts is not None and manifest.version > 1:
            manifest.metadata.health = recounted(manifest.metadata, counts)

        if source.setup:
            writer.already_stored = source.uncommitted.keys()
            run_writer = resume_run(files, writer, setup, progress, stored)
            if folder.path == source.folder:
                run_writer.log = source.log
            replay(run_writer, source.entries(), progress, source.unlogged)
            run_writer.stop(_with_damage(because, source), complete=False)
        else:
            metadata = manifest.metadata
            if progress.state == OPEN or source.damage:
                cause = because if progress.state == OPEN else metadata.ended_because
                metadata.ended_because = _with_damage(cause, source)
                metadata.complete = False
            writer.commit(dataclasses.replace(progress, state=STOPPED, health=metadata.health))
            files.save(writer)
        paths = files.wait()
        on_failure.pop_all()
    return paths


def _abandon(files: PartFiles) -> None:
    for writer in files.writers:
        writer.abandon()


def _setup_for(source: UnfinishedPart, outputs: Mapping[str, Path]) -> Setup:
    """Return the setup to go on with. Any further part is named after these files."""
    part_prefix, _ = naming.split_ending(next(iter(outputs.values())))
    prefix = naming.without_part(part_prefix)
    setup = source.setup or Setup(RecorderSettings(), '')
    formats = naming.formats_of(outputs)
    return setup.writing_to(str(prefix), formats=formats, split_size=0.0, split_duration=0.0)


def _with_damage(because: str, source: UnfinishedPart) -> str:
    damage = '; '.join(source.damage[:5])
    return ', and '.join(text for text in (because, damage) if text)


def _restore_bag(
    source: UnfinishedPart, manifest: Manifest, folder: PartFolder, copies: bool
) -> Counter[str] | None:
    """Have the folder's bag hold what is whole, and return its counts; None if it has no bag."""
    if not folder.bag:
        return None
    if folder.bag.file.size == len(BAG_START):
        folder.bag.write_note(
            recorder_note(dataclasses.replace(manifest.metadata, complete=False))
        )
    if copies:
        for batches in source.bag_batches():
            folder.bag.write(batches)
    counts = Counter(folder.bag.counts)
    reports = source.committed.progress.health.get('topics', {})
    stated = Counter({name: report['stored'] for name, report in reports.items()})
    lacking = (stated - counts).total()
    if copies and lacking:
        source.damage.append(f'its bag lacks {lacking} messages')
    return counts
