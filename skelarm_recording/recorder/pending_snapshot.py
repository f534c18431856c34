"""A snapshot from its trigger until it is saved."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import BinaryIO

from skelarm_recording.files import atomic_output, sync
from skelarm_recording.formats import naming
from skelarm_recording.formats.log.log_writer import LOG
from skelarm_recording.formats.unfinished import lock_folder
from skelarm_recording.writing.snapshots import Saved, hold_name, link_segment
from skelarm_recording.writing.window import Window


class PendingSnapshot:
    """Holds a name, and gathers the ring's segments in its own folder.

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
        self._names: set[str] = set()
        self._copies: list[Future[None]] = []

    @property
    def prefix(self) -> Path:
        """That of its files."""
        return naming.split_ending(self.folder)[0]

    def gather(self, files: Iterable[tuple[Path, bool]], copier: Executor) -> None:
        """Link the files that it lacks. Where that cannot be done, copy each once it is closed."""
        count = len(self._names)
        for path, is_closed in files:
            if path.name in self._names:
                continue
            if link_segment(path, self.folder):
                self._names.add(path.name)
            elif is_closed:  # Once it is open, the ring may delete it.
                self._names.add(path.name)
                self._copies.append(copier.submit(self._copy, path.open('rb')))
        if len(self._names) > count:
            sync(self.folder / LOG)

    def _copy(self, source: BinaryIO) -> None:
        target = self.folder / LOG / Path(source.name).name
        with source, atomic_output(target) as temporary, temporary.open('wb') as copy:
            shutil.copyfileobj(source, copy)

    def wait_for_copies(self) -> None:
        """Block until the files that could not be linked are there."""
        for copy in self._copies:
            copy.result()

    def release(self) -> None:
        """Unlock its folder."""
        lock, self._lock = self._lock, None
        if lock is not None:
            os.close(lock)
