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


def finish_in_place(leftover: UnfinishedPart, bag_bytes: int, because: str) -> list[Path]:
    """Go on in the folder itself, with no room needed for a copy. It can be rerun."""
    folder = PartFolder(leftover.folder, leftover.outputs(), leftover.committed.end, bag_bytes)
    return _finish(leftover, folder, because)


def finish_copy(leftover: UnfinishedPart, outputs: Mapping[str, Path], because: str) -> list[Path]:
    """Copy all that is whole into these files, and leave the folder as it is."""
    folder = PartFolder.create(_folder_for(outputs), outputs)
    return _finish(leftover, folder, because, copies=True)


def finish_for_reading(leftover: UnfinishedPart, outputs: Mapping[str, Path]) -> list[Path]:
    """Write only what the folder lacks. An archive gets a hole in place of the folder's own."""
    size = leftover.committed.end
    folder = PartFolder.create(_folder_for(outputs), outputs, archive_bytes=size)
    folder.archive.opener = functools.partial(ContinuedFile, earlier=leftover.archive, size=size)
    return _finish(leftover, folder, '', remakes_rows=False)


def _folder_for(outputs: Mapping[str, Path]) -> Path:
    return naming.unfinished_folder(next(iter(outputs.values())))


def _finish(
    leftover: UnfinishedPart,
    folder: PartFolder,
    because: str,
    copies: bool = False,
    remakes_rows: bool = True,
) -> list[Path]:
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(folder.close)
        folder.ended_at = leftover.ended_at
        progress = leftover.committed.progress
        manifest = leftover.manifest()
        if manifest.version > 1:  # Version 1 has its messages in its tables, and gets no more.
            manifest.version = ARCHIVE_VERSION
        setup = _setup_for(leftover, folder.outputs)
        files = PartFiles(setup.settings, dataclasses.replace(manifest.metadata, health={}))
        writer = files.adopt(folder, manifest)
        on_failure.callback(lambda: [open_writer.abandon() for open_writer in files.writers])

        stored = Restorer(
            leftover, manifest, folder, writer.encoder, copies, remakes_rows
        ).restore()
        bagged = _restore_bag(leftover, manifest, folder, copies)
        counts = stored.counts + leftover.unlogged if 'lac' in folder.outputs else bagged
        # A node's first commit has no report yet, and a Python recorder never has one.
        manifest.metadata.health = progress.health or (health_report({}) if leftover.setup else {})
        if counts is not None and manifest.version > 1:
            manifest.metadata.health = recounted(manifest.metadata, counts)

        if leftover.setup:
            writer.already_stored = leftover.uncommitted.keys()
            run_writer = resume_run(files, writer, setup, progress, stored)
            if folder.path == leftover.folder:
                run_writer.log = leftover.log
            replay(run_writer, leftover.entries(), progress, leftover.unlogged)
            run_writer.stop(_with_damage(because, leftover), complete=False)
        else:
            metadata = manifest.metadata
            if progress.state == OPEN or leftover.damage:
                cause = because if progress.state == OPEN else metadata.ended_because
                metadata.ended_because = _with_damage(cause, leftover)
                metadata.complete = False
            writer.commit(dataclasses.replace(progress, state=STOPPED, health=metadata.health))
            files.save(writer)
        paths = files.wait()
        on_failure.pop_all()
    return paths


def _setup_for(leftover: UnfinishedPart, outputs: Mapping[str, Path]) -> Setup:
    """Return the setup to go on with. Any further part is named after these files."""
    prefix = naming.without_part(naming.split_ending(next(iter(outputs.values())))[0])
    setup = leftover.setup or Setup(RecorderSettings(), '')
    formats = naming.formats_of(outputs)
    return setup.writing_to(str(prefix), formats=formats, split_size=0.0, split_duration=0.0)


def _with_damage(because: str, leftover: UnfinishedPart) -> str:
    return ', and '.join(filter(None, [because, '; '.join(leftover.damage[:5])]))


def _restore_bag(
    leftover: UnfinishedPart, manifest: Manifest, folder: PartFolder, copies: bool
) -> Counter[str] | None:
    """Have the folder's bag hold what is whole, and return its counts; None if it has no bag."""
    if not folder.bag:
        return None
    if folder.bag.file.size == len(BAG_START):
        folder.bag.write_note(
            recorder_note(dataclasses.replace(manifest.metadata, complete=False))
        )
    for batches in leftover.bag_batches() if copies else ():
        folder.bag.write(batches)
    counts = Counter(folder.bag.counts)
    reports = leftover.committed.progress.health.get('topics', {})
    stated = Counter({name: report['stored'] for name, report in reports.items()})
    if copies and (lacking := (stated - counts).total()):
        leftover.damage.append(f'its bag lacks {lacking} messages')
    return counts
