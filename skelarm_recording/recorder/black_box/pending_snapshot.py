"""A snapshot from its trigger until it is saved."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable
from concurrent.futures import Future
from pathlib import Path

from skelarm_recording.files import GrowingFile, sync
from skelarm_recording.formats import naming
from skelarm_recording.formats.log.log_writer import LOG
from skelarm_recording.formats.unfinished import lock_folder
from skelarm_recording.recorder.pipeline.worker import Worker
from skelarm_recording.writing.snapshot_window import Window
from skelarm_recording.writing.snapshots import Saved, hold_name, link_segment

_COPY_BLOCK_BYTES = 1 << 20


class _Copy:
    """The copy of a segment, which follows it as it grows. The ring may delete it meanwhile."""

    def __init__(self, source: Path, target: Path) -> None:
        self._source = source.open('rb', buffering=0)
        self._target_path = target
        self._target: GrowingFile | None = None

    @property
    def source_size(self) -> int:
        """The bytes that the segment has now."""
        return os.fstat(self._source.fileno()).st_size

    def catch_up(self, size: int, is_closed: bool) -> None:
        """Make so many bytes of it durable."""
        if self._target is None:
            self._target = GrowingFile(self._target_path)
            sync(self._target_path.parent)
        target = self._target
        while block := self._source.read(min(size - target.size, _COPY_BLOCK_BYTES)):
            target.write(block)
        target.sync()
        if is_closed:
            self.close()

    def close(self) -> None:
        """Close both files."""
        self._source.close()
        if self._target:
            self._target.close()


class PendingSnapshot:
    """Holds a name, and collects the ring's segments in its own folder.

    Attributes
    ----------
    ring_bytes
        What the ring had been given when it was triggered.
    saving
        Set once its window is over.
    """

    def __init__(self, output: str, ring: Path, window: Window, ring_bytes: int) -> None:
        self.output = output
        self.window = window
        self.ring_bytes = ring_bytes
        self.saving: Future[Saved] | None = None
        prefix = naming.prefix_for(output)
        try:
            self.folder = hold_name(prefix)
        except OSError:  # Its folder is gone, as a stick may be. The ring's may still be there.
            self.folder = hold_name(ring.with_name(prefix.name))
        self._lock = lock_folder(self.folder)
        #: The files that need nothing more, and by name the copies of those that have no link.
        self._complete: set[str] = set()
        self._copies: dict[str, _Copy] = {}

    @property
    def prefix(self) -> Path:
        """That of its files."""
        return naming.split_ending(self.folder)[0]

    def collect(self, files: Iterable[tuple[Path, bool]], copier: Worker) -> None:
        """Link the files that it lacks. Where that cannot be done, have what is new copied."""
        has_linked = False
        # By name, a segment's images come before the notes that count them.
        for path, is_closed in sorted(files):
            if path.name in self._complete:
                continue
            if path.name not in self._copies and link_segment(path, self.folder):
                self._complete.add(path.name)
                has_linked = True
                continue
            if path.name not in self._copies:
                self._copies[path.name] = _Copy(path, self.folder / LOG / path.name)
            copy = self._copies[path.name]
            copier.submit(functools.partial(copy.catch_up, copy.source_size, is_closed))
            if is_closed:
                self._complete.add(path.name)
        if has_linked:
            sync(self.folder / LOG)

    def release(self) -> None:
        """Close its files, and unlock its folder."""
        while self._copies:
            _, copy = self._copies.popitem()
            copy.close()
        lock = self._lock
        self._lock = None
        if lock is not None:
            os.close(lock)
