"""The care of the output folder, on a thread: what a dead recorder left, and ``keep_size``."""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from skelarm_recording.errors import RecordingError
from skelarm_recording.formats.folder_kinds import is_ring, is_snapshot
from skelarm_recording.formats.naming import UNFINISHED
from skelarm_recording.formats.unfinished import is_in_use
from skelarm_recording.model.labels import Label
from skelarm_recording.recorder.retention import Retention, is_to_keep
from skelarm_recording.writing.recovery import recover

#: Seconds between the looks at a folder's size, beside one after each save.
RETENTION_INTERVAL_S = 2.0


class Housekeeping:
    """Saves each black box that was left in `folder`, and names any other unfinished recording."""

    def __init__(self, folder: Path, keep_size: float, log: Callable[[str, str], None]) -> None:
        self._log, self._worker = log, ThreadPoolExecutor(1, 'housekeeping')
        self._retention = Retention(keep_size, log) if keep_size else None
        self._last: Future[None] | None = None
        self._due_at = 0.0
        for path in sorted(folder.glob(f'*{UNFINISHED}'), key=lambda path: not is_ring(path)):
            if not _is_left(path):
                continue
            if is_ring(path) or is_snapshot(path):
                self._start(self._save_black_box, path)
            else:
                command = f'skelarm-recording recover {shlex.quote(str(path))}'
                log(
                    'warning',
                    f'an earlier recording was left unfinished; to finish it, run: {command}',
                )

    def _start(self, work: Callable[[Path], None], folder: Path) -> None:
        def run() -> None:
            try:
                work(folder)
            except (RecordingError, OSError) as error:
                self._log('error', str(error))

        self._last = self._worker.submit(run)

    def _save_black_box(self, folder: Path) -> None:
        if folder.exists() and (paths := recover(folder)):
            saved = ', '.join(map(str, paths))
            self._log('warning', f'an earlier recorder was killed; its black box is in {saved}')

    def make_room(self, folder: Path, at_once: bool = False) -> None:
        """Apply ``keep_size``, if it is time to."""
        is_due = time.monotonic() >= self._due_at and (self._last is None or self._last.done())
        if self._retention and (is_due or at_once):
            self._due_at = time.monotonic() + RETENTION_INTERVAL_S
            self._start(self._retention.enforce, folder)

    def spare(self, recording_id: str, labels: Mapping[str, Label]) -> None:
        """Have ``keep_size`` spare all parts of a recording, or no longer, as its labels say."""
        if self._retention and is_to_keep(labels):
            self._retention.spared.add(recording_id)
        elif self._retention:
            self._retention.spared.discard(recording_id)

    def wait(self) -> None:
        """Block until all that was begun is done."""
        if self._last:
            self._last.result()


def _is_left(folder: Path) -> bool:
    try:
        return folder.is_dir() and not is_in_use(folder)
    except OSError:
        return False
