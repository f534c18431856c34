"""The files of a run: naming each part's, and finishing them while recording goes on."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from skelarm_recording.errors import WriteError
from skelarm_recording.formats import naming
from skelarm_recording.formats.bag.writing.bag_folder import delete_output
from skelarm_recording.formats.lac.manifest import Manifest
from skelarm_recording.messages.images.stubs import ImageConverter
from skelarm_recording.recording.boot import boot_id, uptime_ns
from skelarm_recording.recording.health import HealthReport
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.writing.parts.part_folder import PartFolder
from skelarm_recording.writing.parts.part_writer import PartWriter, WriterOptions, new_folder
from skelarm_recording.writing.settings import GB, RecorderSettings

#: How often a free name is chosen for a part, while other recorders take each one first.
_NAME_ATTEMPTS = 10


class SavedPart(NamedTuple):
    """The files of a finished part, and its health report."""

    paths: list[Path]
    health: HealthReport


@dataclasses.dataclass
class PartFiles:
    """Opens a writer for each part.

    Attributes
    ----------
    metadata
        What each new part starts from. Its ``part`` is the number of the next.
    outputs
        The files of part 1, if the settings are not to choose names that are free.
    saved
        The finished parts, in order.
    """

    settings: RecorderSettings
    metadata: Metadata
    outputs: Mapping[str, Path] | None = None
    overwrite: bool = False
    live: bool = False
    convert: ImageConverter | None = None

    def __post_init__(self) -> None:
        self.saved: list[SavedPart] = []
        self.writers: list[PartWriter] = []
        self._prefix = naming.prefix_for(self.settings.output)
        self._finisher = ThreadPoolExecutor(1, 'finisher')
        self._finishing: list[Future[None]] = []
        self._closed_bytes = 0

    @property
    def size(self) -> int:
        """The bytes of all parts, less what is queued for those that are open."""
        return self._closed_bytes + sum(writer.size for writer in self.writers)

    def open(self, began_because: str, start_ns: int, log_folder: Path | None) -> PartWriter:
        """Begin the next part.

        Parameters
        ----------
        began_because
            Why the part before it ended, in words; empty for the first.
        start_ns
            The clock's reading from which its times count, until it has a first frame.
        log_folder
            The earlier part that has the log, if there is a log.
        """
        metadata = dataclasses.replace(
            self.metadata, began_because=began_because, start_ns=start_ns, topics={}, examples={}
        )
        if metadata.recorded_as:
            metadata.boot_id = boot_id()
            metadata.uptime_ns = uptime_ns()
        attempts = 0
        while True:
            attempts += 1
            outputs = self._next_outputs()
            if metadata.recorded_as:
                metadata.recorded_as = _prefix_of(outputs).name
            try:
                folder = new_folder(outputs, metadata, self.overwrite, log_folder)
            except WriteError:  # Another recorder may have taken the name just now.
                if attempts == _NAME_ATTEMPTS or self._next_outputs() == outputs:
                    raise
            else:
                return self.adopt(folder, Manifest(metadata))

    def adopt(self, folder: PartFolder, manifest: Manifest) -> PartWriter:
        """Open the writer of a part, which may have been begun by a recorder that is gone."""
        settings = self.settings
        options = WriterOptions(
            codecs=dataclasses.replace(settings.codecs, convert=self.convert),
            is_live=self.live,
            compresses_bag=settings.compression == 'zstd',
            overwrite=self.overwrite,
            min_free_bytes=round(settings.min_free_space * GB),
        )
        writer = PartWriter(folder, manifest, options)
        writer.encoder.camera_of_labels = settings.camera_of_labels
        if manifest.metadata.part == 1:
            self._prefix = _prefix_of(folder.outputs)
        self.metadata = dataclasses.replace(self.metadata, part=manifest.metadata.part + 1)
        self.writers.append(writer)
        return writer

    def _next_outputs(self) -> dict[str, Path]:
        part = self.metadata.part
        if self.outputs:
            return {kind: naming.part_name(path, part) for kind, path in self.outputs.items()}
        prefix = naming.free_prefix(naming.part_prefix(self._prefix, part))
        return naming.outputs_of(prefix, self.settings.formats)

    def save(self, writer: PartWriter) -> None:
        """Finish a part on another thread, after its last commit."""
        self.writers.remove(writer)
        self._closed_bytes += writer.size

        def finish() -> None:
            try:
                writer.finish()
            finally:
                self.saved.append(SavedPart(writer.paths, writer.metadata.health))

        self._finishing.append(self._finisher.submit(finish))

    def drop(self, writer: PartWriter) -> None:
        """Delete a part that is open."""
        self.writers.remove(writer)
        writer.discard()

    def wait(self) -> list[Path]:
        """Return the files of all parts once they are saved. WriteError if one is not."""
        self._finisher.shutdown()
        self.raise_failure()
        return list(dict.fromkeys(path for part in self.saved for path in part.paths))

    def raise_failure(self) -> None:
        """Raise the WriteError of a part that could not be finished."""
        while self._finishing and self._finishing[0].done():
            self._finishing.pop(0).result()

    def discard(self) -> None:
        """Delete every part."""
        while self.writers:
            self.drop(self.writers[-1])
        self._finisher.shutdown()
        for part in self.saved:
            for path in part.paths:
                delete_output(path)
        self.saved.clear()


def _prefix_of(outputs: Mapping[str, Path]) -> Path:
    return naming.split_ending(next(iter(outputs.values())))[0]
