"""The care of the output folder, on a thread: what a dead recorder left, and what is finished."""

from __future__ import annotations

import shlex
import shutil
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from skelarm_recording.errors import RecordingError, is_for_lack_of_room
from skelarm_recording.formats.folder_kinds import is_ring, is_snapshot, ring_home
from skelarm_recording.formats.naming import UNFINISHED
from skelarm_recording.formats.unfinished import ELSEWHERE, RING_SUFFIX, is_in_use
from skelarm_recording.recorder.output_folder.inventory import OwnRecordings, folder_bytes
from skelarm_recording.recorder.output_folder.on_saved import OnSaved
from skelarm_recording.recorder.output_folder.retention import Retention, is_to_keep
from skelarm_recording.recording.labels import Label
from skelarm_recording.writing.recovery.recover import recover
from skelarm_recording.writing.settings import RecorderSettings

#: Seconds between the scans of a folder, beside one after each save.
SCAN_INTERVAL_S = 2.0
#: The scans of a folder of very many files are spread out, to take a small share of a core.
_MAX_CPU_SHARE = 0.01
_MAX_INTERVAL_S = 30.0


class Housekeeping:
    """Saves each black box that was left in `folder`, and names any other unfinished recording.

    From then on it applies ``keep_size`` and ``on_saved``.

    Attributes
    ----------
    on_saved
        None if there is no such program.
    """

    def __init__(
        self, folder: Path, settings: RecorderSettings, log: Callable[[str, str], None]
    ) -> None:
        self._log = log
        self._recordings = OwnRecordings()
        self.on_saved: OnSaved | None = None
        if settings.on_saved:
            self.on_saved = OnSaved(settings.on_saved, self._recordings.handed_over, log)
        self._retention: Retention | None = None
        if settings.keep_size:
            self._retention = Retention(
                settings.keep_size, log, settings.min_free_space, self._recordings
            )
        self._worker = ThreadPoolExecutor(1, 'housekeeping')
        self._last: Future[None] | None = None
        self._scanning: Future[None] | None = None
        self._due_at = 0.0
        #: The folders whose black boxes wait for room, and the free bytes that each needs.
        self._postponed: dict[Path, int] = {}
        for path in _unfinished_in(folder):
            if not _is_black_box(path) and _is_abandoned(path):
                command = f'skelarm-recording recover {shlex.quote(str(path))}'
                text = f'an earlier recording was left unfinished; to finish it, run: {command}'
                log('warning', text)
        self.save_black_boxes(folder)

    def submit(self, work: Callable[[], None]) -> None:
        """Have something done in its turn. Its failure is only logged."""

        def run() -> None:
            try:
                work()
            except (RecordingError, OSError) as error:
                self._log('error', str(error))

        self._last = self._worker.submit(run)

    def save_black_boxes(self, folder: Path) -> None:
        """Have the rings and snapshots that were left in a folder saved, once there is room."""
        self.submit(lambda: self._save_black_boxes(folder))

    def _save_black_boxes(self, folder: Path) -> None:
        was_postponed = self._postponed.pop(folder, None) is not None
        for path in _unfinished_in(folder):
            if not (_is_black_box(path) and _is_abandoned(path)):
                continue
            needed_bytes = self._save_black_box(path)
            if needed_bytes:
                self._postponed[folder] = needed_bytes
                if not was_postponed:
                    self._log('warning', f'{path} will be saved once the disk has room for that')
                return

    def _save_black_box(self, path: Path) -> int:
        """Return 0, or else the free bytes with which to try again."""
        free = shutil.disk_usage(path.parent).free
        try:
            home = ring_home(path)
            if free < (size := folder_bytes(home)):
                return size
            if home == path and (path / ELSEWHERE).exists():
                text = f'the last seconds of {path} were in ring_folder, and are gone'
                self._log('warning', f'{text}, as after a power cut')
            if paths := recover(path):
                saved = ', '.join(map(str, paths))
                self._log('warning', f'recording was cut short; its black box is in {saved}')
        except (RecordingError, OSError) as error:
            if is_for_lack_of_room(error):
                return 2 * free + 1
            self._log('error', str(error))
        return 0

    def scan(self, folder: Path, at_once: bool = False) -> None:
        """Apply ``keep_size`` and ``on_saved``, if it is time to."""
        is_due = time.monotonic() >= self._due_at and (not self._scanning or self._scanning.done())
        if (is_due or at_once) and (self._retention or self.on_saved or self._postponed):
            self._due_at = time.monotonic() + SCAN_INTERVAL_S
            self.submit(lambda: self._scan(folder))
            self._scanning = self._last

    def _scan(self, folder: Path) -> None:
        for postponed, needed in list(self._postponed.items()):
            if postponed.is_dir() and shutil.disk_usage(postponed).free >= needed:
                self._save_black_boxes(postponed)
        cpu_before_s = time.thread_time()
        if self._retention:
            self._retention.enforce(folder)
        if self.on_saved:
            self.on_saved.offer(folder, self._recordings.in_folder(folder).recordings.values())
        rest_s = min((time.thread_time() - cpu_before_s) / _MAX_CPU_SHARE, _MAX_INTERVAL_S)
        self._due_at = max(self._due_at, time.monotonic() + rest_s)

    def spare(self, recording_id: str, labels: Mapping[str, Label]) -> None:
        """Have ``keep_size`` spare all parts of a recording, or no longer, as its labels say."""
        if self._retention and is_to_keep(labels):
            self._retention.spared.add(recording_id)
        elif self._retention:
            self._retention.spared.discard(recording_id)

    def wait(self) -> None:
        """Block until all that was begun is done, other than by ``on_saved``."""
        if self._last:
            self._last.result()

    def close(self, folder: Path) -> None:
        """Scan the folder once more, and give ``on_saved`` its last chance."""
        self.scan(folder, at_once=True)
        self.wait()
        if self.on_saved:
            self.on_saved.close()


def _unfinished_in(folder: Path) -> list[Path]:
    """Return the unfinished folders, rings first: they save their snapshots."""
    return sorted(folder.glob(f'*{UNFINISHED}'), key=lambda path: RING_SUFFIX not in path.name)


def _is_black_box(path: Path) -> bool:
    try:
        return is_ring(path) or is_snapshot(path)
    except OSError:  # It has just been saved.
        return False


def _is_abandoned(folder: Path) -> bool:
    try:
        return folder.is_dir() and not is_in_use(folder)
    except OSError:
        return False
