"""`PartWriter`: takes the frames and messages of one part, and has threads write them."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

import numpy as np

from skelarm_recording.errors import RecordingError, WriteError
from skelarm_recording.files import refuse_existing
from skelarm_recording.formats.bag.note import recorder_note
from skelarm_recording.formats.lac.encoder import ArchiveEncoder, EncodingJob
from skelarm_recording.formats.lac.manifest import Manifest, dump_json
from skelarm_recording.formats.lac.progress import OPEN, Progress
from skelarm_recording.formats.naming import (
    BAG_FOLDER,
    destinations,
    formats_of,
    unfinished_folder,
)
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.codecs import Codecs, with_late_images_encoded
from skelarm_recording.recording.grid_layout import GridLayout
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.writing.parts.part_folder import PartFolder
from skelarm_recording.writing.parts.write_queue import Delivery, WriteQueue

#: A caller that may be blocked gets no further ahead than this, which bounds what a kill loses.
BLOCKING_BYTES = 32 << 20
#: Small messages are gathered up to this size, as larger blocks cost less and compress better.
BATCH_BYTES = 4 << 20


@dataclass(frozen=True)
class WriterOptions:
    """How a part is written.

    Attributes
    ----------
    is_live
        Whether an image that waits too long for an encoder is stored uncompressed.
    """

    codecs: Codecs = dataclasses.field(default_factory=Codecs)
    is_live: bool = False
    compresses_bag: bool = False
    overwrite: bool = False
    min_free_bytes: int = 0


def new_folder(
    outputs: Mapping[str, Path],
    metadata: Metadata,
    overwrite: bool,
    log_folder: Path | None = None,
) -> PartFolder:
    """Begin the folder of a part, with a first commit. WriteError if that cannot be done.

    Parameters
    ----------
    outputs
        The file that the part is to become, for each format.
    metadata
        What is known so far. It is given a ``created_at`` if it has none.
    overwrite
        Whether those files may exist already.
    log_folder
        The earlier part that has the log, until that is moved here.
    """
    outputs = {kind: Path(os.path.abspath(path)) for kind, path in outputs.items()}
    if not overwrite:
        for target in outputs.values():
            refuse_existing(target)
    path = unfinished_folder(outputs.get('lac') or next(iter(outputs.values())))
    metadata.created_at = metadata.created_at or datetime.now(timezone.utc).isoformat()
    so_far = dataclasses.replace(metadata, complete=False)
    try:
        with contextlib.ExitStack() as on_failure:
            folder = PartFolder.create(path, outputs, log_folder)
            on_failure.callback(folder.close)
            if folder.bag:
                folder.bag.write_note(recorder_note(so_far))
            folder.archive.describe(Manifest(so_far).to_dict())
            folder.commit(Progress())
            on_failure.pop_all()
    except OSError as error:
        if isinstance(error, RecordingError):
            raise
        raise WriteError(f'cannot write {path}: {error.strerror or error}') from error
    return folder


class PartWriter:
    """Gathers what is added until it is delivered, and makes it durable at a commit.

    Attributes
    ----------
    already_stored
        After a kill, the arrival numbers of messages that the archive has and the bag has not.
    paths
        The finished files, after `finish`.
    """

    def __init__(self, folder: PartFolder, manifest: Manifest, options: WriterOptions) -> None:
        self.folder = folder.path
        self.outputs = folder.outputs
        self.metadata = manifest.metadata
        self.encoder = ArchiveEncoder(manifest, options.codecs)
        self.already_stored: Collection[int] = ()
        self.paths: list[Path] = []
        self.is_closed = False
        self._files = folder
        if folder.bag:
            folder.bag.is_compressed = options.compresses_bag
        self._manifest = manifest
        self._codecs = options.codecs
        self._overwrite = options.overwrite
        self._delivery = Delivery()
        self._gathered: defaultdict[str, list[Batch]] = defaultdict(list)
        self._gathered_bytes = 0
        self._idle_state = b''
        self.queue = WriteQueue(folder, options.is_live, options.min_free_bytes)

    @property
    def layout(self) -> GridLayout:
        """The channels."""
        return self._manifest.layout

    @layout.setter
    def layout(self, layout: GridLayout) -> None:
        self._manifest.layout = layout

    @property
    def is_in_bag_folder(self) -> bool:
        """Whether its bag is to be one file of a rosbag2 folder."""
        return BAG_FOLDER in formats_of(self.outputs)

    @property
    def destinations(self) -> list[Path]:
        """The files, and any bag folder, that it will be in."""
        return destinations(self.outputs, self.metadata.part)

    @property
    def size(self) -> int:
        """About how many bytes the files would have if closed now, less what is `waiting`."""
        return self._files.size

    @property
    def waiting(self) -> int:
        """The bytes that are not written yet."""
        return self.queue.held + self._delivery.size + self._gathered_bytes

    @property
    def problems(self) -> list[str]:
        """A sentence on each view of the messages that has failed."""
        return list(self._files.problems)

    def write_rows(self, rows: np.ndarray) -> None:
        """Add one row of the grid, or a block of them, laid out as `layout` says."""
        if self.outputs.keys() != {'mcap'}:
            self._delivery.frames.append(rows)
            self._delivery.size += rows.nbytes

    def write_messages(self, batch: Batch, to_bag: bool = True) -> None:
        """Add messages of one topic."""
        self.metadata.topics[batch.topic.name] = batch.topic
        if batch.topic.is_bulky:
            batch = self._as_stored(batch)
        if to_bag and 'mcap' in self.outputs:
            self._delivery.bag_batches.append(batch)
            self._delivery.size += batch.size
        if 'lac' not in self.outputs:
            return
        if self.already_stored:
            batch = batch.where(~np.isin(batch.arrival, list(self.already_stored)))
        if batch.topic.is_bulky:
            self._encode(batch)
        elif len(batch):
            self._gathered[batch.topic.name].append(batch)
            self._gathered_bytes += batch.size

    def _as_stored(self, batch: Batch) -> Batch:
        """Do what the codecs have left undone, and note what they lose."""
        codecs = self._codecs
        metadata = self.metadata
        name = batch.topic.name
        if self.outputs.keys() == {'sklog'}:
            return batch
        is_archived = 'lac' in self.outputs
        loss = codecs.loss_in_archive(batch) if is_archived else codecs.loss_of(batch.topic)
        if loss:
            metadata.lossy = {**metadata.lossy, name: loss}
        if batch.topic.is_encoded_images:
            return with_late_images_encoded(batch, codecs.convert)
        return codecs.rounded(batch) if 'mcap' in self.outputs else batch

    def _encode(self, batch: Batch) -> None:
        if len(batch):
            for job in self.encoder.messages(batch):
                self._start(job)

    def _start(self, job: EncodingJob) -> None:
        self._delivery.jobs.append((job, self.queue.start(job)))

    def deliver(self, min_gathered_bytes: float = 0, progress: Progress | None = None) -> None:
        """Hand over what was added. Small messages wait to reach `min_gathered_bytes`."""
        if self._gathered_bytes >= min_gathered_bytes:
            for name in list(self._gathered):
                self._encode(Batch.joined(self._gathered.pop(name)))
            self._gathered_bytes = 0
        delivery = self._delivery
        self._delivery = Delivery()
        if delivery.is_empty and not progress:
            return
        is_over = progress is not None and progress.state != OPEN
        delivery.manifest = {
            **self._manifest.to_dict(),
            'complete': is_over and self.metadata.complete,
        }
        delivery.progress = progress
        # An idle recorder writes nothing.
        state = b''
        if delivery.is_empty and progress:
            state = dump_json([delivery.manifest, progress.to_dict()])
        if not delivery.is_empty or state != self._idle_state:
            self.queue.submit(delivery)
        self._idle_state = state

    def commit(self, progress: Progress) -> None:
        """Hand over all that was added, to be made durable once the queue is idle."""
        self.deliver(progress=progress)

    def require_files(self) -> None:
        """Raise WriteError if writing has failed, or the files have been deleted or moved."""
        if self.queue.error:
            raise self.queue.error
        self._files.require_files()

    def finish(self) -> list[Path]:
        """Make the files, after a last commit, and return their paths."""
        self.queue.wait_until_idle()
        self.is_closed = True
        self.queue.stop()
        with contextlib.closing(self._files):
            self.paths = self._files.finish(self._manifest, self._overwrite)
        return self.paths

    def abandon(self) -> bool:
        """Stop, and leave the folder as a kill would. Return False if a write still hangs."""
        self.is_closed = True
        has_stopped = self.queue.stop()
        if has_stopped:
            self._files.close()
        return has_stopped

    def discard(self) -> None:
        """Stop, and delete what was written."""
        if not self.is_closed:
            self.abandon()
            shutil.rmtree(self.folder, ignore_errors=True)
