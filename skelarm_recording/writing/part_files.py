"""The files of an episode: naming each part's, and finishing them while recording goes on."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from skelarm_recording.errors import WriteError
from skelarm_recording.formats import naming
from skelarm_recording.formats.lac.journal import JournalContents
from skelarm_recording.messages.image_files import ImageConverter
from skelarm_recording.model.boot import boot_id, uptime_ns
from skelarm_recording.model.metadata import Metadata
from skelarm_recording.writing.settings import GB, RecorderSettings
from skelarm_recording.writing.writer import RecordingWriter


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
        The files and health report of each finished part.
    """

    settings: RecorderSettings
    metadata: Metadata
    outputs: Mapping[str, Path] | None = None
    overwrite: bool = False
    live: bool = False
    convert: ImageConverter | None = None

    def __post_init__(self) -> None:
        self.saved: list[tuple[list[Path], dict[str, Any]]] = []
        self.writers: list[RecordingWriter] = []
        self._prefix = naming.prefix_for(self.settings.output)
        self._finisher = ThreadPoolExecutor(1, 'finisher')
        self._finishing: list[Future[None]] = []
        self._closed_bytes = 0

    @property
    def size(self) -> int:
        """The bytes of all parts, less what is queued for those that are open."""
        return self._closed_bytes + sum(writer.size for writer in self.writers)

    def open(self, began_because: str, start_ns: int) -> RecordingWriter:
        """Begin the next part."""
        metadata = dataclasses.replace(
            self.metadata, began_because=began_because, start_ns=start_ns, topics={}, examples={}
        )
        if metadata.recorded_as:
            metadata.boot_id = boot_id()
            metadata.uptime_ns = uptime_ns()
        for attempts_left in range(9, -1, -1):
            outputs = self._next_outputs()
            try:
                return self.adopt(outputs, metadata)
            except WriteError:  # Another recorder may have taken the name just now.
                if not attempts_left or self._next_outputs() == outputs:
                    raise
        raise AssertionError

    def adopt(
        self,
        outputs: Mapping[str, Path],
        metadata: Metadata,
        resumed: tuple[Path, JournalContents] | None = None,
    ) -> RecordingWriter:
        """Open the writer of a part, which may have been begun by a recorder that is gone."""
        prefix = naming.split_ending(next(iter(outputs.values())))[0]
        if metadata.recorded_as:
            metadata.recorded_as = prefix.name
        writer = RecordingWriter(
            outputs,
            metadata,
            image_format=self.settings.image_format,
            jpeg_quality=self.settings.jpeg_quality,
            min_free_bytes=round(self.settings.min_free_space * GB),
            commits='owner',
            overwrite=self.overwrite,
            live=self.live,
            resumed=resumed,
        )
        writer.encoder.camera_of_labels = self.settings.camera_of_labels
        writer.encoder.convert = self.convert
        if metadata.part == 1:
            self._prefix = prefix
        self.metadata = dataclasses.replace(self.metadata, part=metadata.part + 1)
        self.writers.append(writer)
        return writer

    def _next_outputs(self) -> dict[str, Path]:
        part = self.metadata.part
        if self.outputs:
            return {kind: naming.part_name(path, part) for kind, path in self.outputs.items()}
        prefix = naming.free_prefix(naming.part_prefix(self._prefix, part))
        return naming.outputs_of(prefix, self.settings.formats)

    def save(self, writer: RecordingWriter, health: dict[str, Any]) -> None:
        """Finish a part on another thread. All of it must be durable."""
        self.writers.remove(writer)
        self._closed_bytes += writer.size
        writer.metadata.health = health

        def finish() -> None:
            try:
                writer.close()
            finally:
                self.saved.append((writer.paths, writer.metadata.health))

        self._finishing.append(self._finisher.submit(finish))

    def drop(self, writer: RecordingWriter) -> None:
        """Delete a part that is open."""
        self.writers.remove(writer)
        writer.discard()

    def wait(self) -> list[Path]:
        """Return the files of all parts once they are saved. WriteError if one is not."""
        self._finisher.shutdown()
        self.raise_failure()
        return [path for paths, _ in self.saved for path in paths]

    def raise_failure(self) -> None:
        """Raise the WriteError of a part that could not be finished."""
        while self._finishing and self._finishing[0].done():
            self._finishing.pop(0).result()

    def discard(self) -> None:
        """Delete every part."""
        while self.writers:
            self.drop(self.writers[-1])
        self._finisher.shutdown()
        for path in (path for paths, _ in self.saved for path in paths):
            path.unlink(missing_ok=True)
        self.saved.clear()
