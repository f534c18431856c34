"""The unfinished folder of one part: what is written there, and turning that into its files."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np

from skelarm_recording.background import in_background
from skelarm_recording.errors import WriteError
from skelarm_recording.files import GrowingFile, sync
from skelarm_recording.formats import naming, unfinished
from skelarm_recording.formats.bag.note import recorder_note
from skelarm_recording.formats.bag.writing.bag_folder import member_name
from skelarm_recording.formats.bag.writing.mcap_writer import McapWriter
from skelarm_recording.formats.lac.builder import ArchiveBuilder
from skelarm_recording.formats.lac.encoder import EncodingResult
from skelarm_recording.formats.lac.ending import write_ending
from skelarm_recording.formats.lac.manifest import Manifest
from skelarm_recording.formats.lac.progress import Progress
from skelarm_recording.formats.sklog import StateLogDraft
from skelarm_recording.formats.unfinished import ARCHIVE, AWAITS_LOG, BAG, SCRATCH
from skelarm_recording.messages.batch import Batch
from skelarm_recording.writing.parts.recounting import recounted
from skelarm_recording.writing.row_log import RowLog

_SYNC_INTERVAL = 0.3
_MAX_UNSYNCED_BYTES = 16 << 20


class PartFolder:
    """Writes in a folder that is locked, after the bytes that are there. For one thread.

    Attributes
    ----------
    outputs
        The file of each format.
    row_log
        Where rows go that cannot be made again from the archive, if a kill is to spare them.
    problems
        A sentence on each view of the messages that has failed.
    ended_at
        The wall time at which recording ended, if that was before it is finished.
    """

    def __init__(
        self, path: Path, outputs: Mapping[str, Path], archive_bytes: int = 0, bag_bytes: int = 0
    ) -> None:
        self.path = path
        self.outputs = dict(outputs)
        self.row_log: RowLog | None = None
        self.problems: list[str] = []
        self.ended_at: float | None = None
        self._lock: int | None = None
        shutil.rmtree(path / SCRATCH, ignore_errors=True)
        (path / SCRATCH).mkdir()
        self.archive = ArchiveBuilder(path / ARCHIVE, path / SCRATCH, archive_bytes)
        self._draft = StateLogDraft(path / SCRATCH) if 'sklog' in outputs else None
        self.bag: McapWriter | None = None
        if 'mcap' in outputs:
            self.bag = McapWriter(GrowingFile(path / BAG, bag_bytes))
        sync(path)

    @classmethod
    def create(
        cls,
        path: Path,
        outputs: Mapping[str, Path],
        log_folder: Path | None = None,
        archive_bytes: int = 0,
    ) -> PartFolder:
        """Make and lock a new folder.

        Parameters
        ----------
        outputs
            The file that it is to become, for each format.
        log_folder
            The earlier part that has the log, until that is moved here.
        archive_bytes
            The offset at which the archive goes on, if its start is in another file.
        """
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            raise WriteError(f'{path} exists: recover or remove it first') from None
        lock = unfinished.lock_folder(path)
        try:
            if log_folder:
                unfinished.write_note(path / AWAITS_LOG, {'folder': log_folder.name})
            folder = cls(path, outputs, archive_bytes)
            sync(path.parent)
        except BaseException:
            if lock is not None:
                os.close(lock)
            raise
        folder._lock = lock
        return folder

    @property
    def size(self) -> int:
        """About how many bytes the files would have if they were finished now."""
        sizes = {
            'lac': self.archive.file.size + self.archive.rows.size,
            'sklog': self._draft.size if self._draft else 0,
            'mcap': self.bag.file.size if self.bag else 0,
        }
        return sum(sizes[kind] for kind in self.outputs)

    @property
    def finishing_bytes(self) -> int:
        """The room that finishing needs."""
        return self.archive.rows.size + (self._draft.size if self._draft else 0)

    def add(self, result: EncodingResult) -> None:
        """Add entries of the archive, and rows of its tables."""
        for index_row, packed in result.entries:
            self.archive.add_entry(index_row, packed)
        self.archive.add_lines(result.rows)
        if self.row_log:
            self.row_log.add(result.rows)
        if result.problem:
            self._note(result.problem)

    def add_frames(self, frames: Sequence[np.ndarray]) -> None:
        """Add rows of the grid."""
        for block in self.archive.add_frames(frames):
            self.derive_from_frames(block)

    def derive_from_frames(self, block: np.ndarray, has_rows: bool = False) -> None:
        """Make the views of a block of the grid that is in the archive."""
        if self._draft:
            self._draft.add(block, self.archive.layout)
        if 'lac' in self.outputs and not has_rows:
            with self._noting_failure('making the rows of frames.csv'):
                self.archive.add_frame_lines(block)

    def add_messages(self, batches: Sequence[Batch]) -> None:
        """Add messages to the bag."""
        if self.bag:
            self.bag.write(batches)

    @contextlib.contextmanager
    def _noting_failure(self, work: str) -> Iterator[None]:
        try:
            yield
        except OSError:
            raise
        except Exception as error:  # No view may cost the data that it shows.
            self._note(f'{work} failed ({type(error).__name__}: {error})')

    def _note(self, problem: str) -> None:
        """Keep only the first failure of each kind of work."""
        work, _, _ = problem.partition(' failed')
        if not any(known.startswith(work) for known in self.problems):
            self.problems.append(problem)

    def sync_early(self) -> None:
        """Sync what has piled up. All at once, at a commit, it would hold up the log's syncs."""
        files = [self.archive.file]
        if self.bag:
            files.append(self.bag.file)
        for file in files:
            if file.unsynced_bytes > _MAX_UNSYNCED_BYTES:
                file.sync()

    def commit(self, progress: Progress) -> None:
        """Make all that was added durable, and then say so in the archive."""
        if self.bag:
            self.bag.file.sync()
            progress = dataclasses.replace(progress, bag_bytes=self.bag.file.size)
        if self.row_log:
            progress = dataclasses.replace(progress, entries=self.row_log.commit(), logs_rows=True)
        self.archive.commit(progress, {kind: path.name for kind, path in self.outputs.items()})

    def require_files(self) -> None:
        """Raise WriteError if a file has been deleted or moved."""
        self.archive.require_files()
        if self.bag:
            self.bag.file.require_name()

    def finish(self, manifest: Manifest, overwrite: bool) -> list[Path]:
        """Make the files after the last commit, move them out, and remove the folder.

        Should this be cut short, `recover` does it again.
        """
        made = {'lac': ARCHIVE, 'mcap': BAG, 'sklog': f'{SCRATCH}/state-log'}
        paths_inside = {kind: self.path / made[kind] for kind in self.outputs}
        names = self._finished_names(manifest.metadata.part)
        with unfinished.finishing_errors(self.path):
            self.require_files()
            if self.bag:
                # After damage, the bag and the archive may each lack other messages.
                health = recounted(manifest.metadata, self.bag.counts)
                self.bag.write_note(
                    recorder_note(dataclasses.replace(manifest.metadata, health=health))
                )
                self.bag.finish(Path(names['mcap']).name)
                self.bag.file.sync()
            try:
                self._write_endings(manifest, paths_inside)
            except OSError:  # Give the space back.
                os.truncate(self.path / ARCHIVE, self.archive.file.size)
                (self.path / made['sklog']).unlink(missing_ok=True)
                raise
            final_names = {path: names[kind] for kind, path in paths_inside.items()}
            unfinished.declare_finished(self.path, final_names)
            paths = unfinished.hand_out(self.path, overwrite)
            unfinished.remove_folder(self.path)
        return paths

    def _finished_names(self, part: int) -> dict[str, str]:
        """Return what each file is to be called, from the folder that this one is in."""
        names = {kind: path.name for kind, path in self.outputs.items()}
        if naming.BAG_FOLDER in naming.formats_of(self.outputs):
            bag = naming.bag_folder_of(self.outputs['mcap'], part)
            names['mcap'] = f'{bag.name}/{member_name(bag, part)}'
        return names

    def _write_endings(self, manifest: Manifest, paths_inside: Mapping[str, Path]) -> None:
        """Write the archive's ending and the state log, on a thread each."""
        work: dict[str, Callable[[Manifest, Path], None]] = {
            'lac': self._end_archive,
            'sklog': self._write_state_log,
        }
        kinds = [kind for kind in work if kind in paths_inside]
        with ThreadPoolExecutor(2) as pool:
            jobs = [
                in_background(pool, functools.partial(work[kind], manifest, paths_inside[kind]))
                for kind in kinds
            ]
            # The disk would otherwise be idle until the last byte is written.
            while wait(jobs, _SYNC_INTERVAL).not_done:
                for kind in kinds:
                    with contextlib.suppress(FileNotFoundError):
                        sync(paths_inside[kind])
            for job in jobs:
                job.result()

    def _end_archive(self, manifest: Manifest, path: Path) -> None:
        with contextlib.closing(self.archive.members()) as members, open(path, 'ab') as archive:
            write_ending(archive, members, manifest, self.ended_at or time.time())
        sync(path)

    def _write_state_log(self, manifest: Manifest, path: Path) -> None:
        assert self._draft
        self._draft.write(manifest.metadata, manifest.layout, path)
        sync(path)
        sync(path.parent)

    def close(self) -> None:
        """Close the files and release the folder."""
        self.archive.close()
        if self.bag:
            self.bag.file.close()
        if self._draft:
            self._draft.close()
        if self.row_log:
            self.row_log.close()
        lock = self._lock
        self._lock = None
        if lock is not None:
            os.close(lock)
