"""The parameter ``keep_size``: deleting the recorder's own oldest recordings to make room."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from skelarm_recording.errors import RecordingError
from skelarm_recording.files import locked
from skelarm_recording.formats import naming
from skelarm_recording.formats.folder_kinds import is_part, is_ring, is_snapshot
from skelarm_recording.formats.labelling import finish_labelling, read_metadata
from skelarm_recording.formats.naming import UNFINISHED
from skelarm_recording.model.labels import Label
from skelarm_recording.model.metadata import Metadata
from skelarm_recording.recorder.saving_order import SavingOrder
from skelarm_recording.writing.settings import GB


def is_to_keep(labels: Mapping[str, Label]) -> bool:
    """Return whether the label ``keep`` is there, with any value that is not plainly a no."""
    return str(labels.get('keep', False)).lower() not in ('false', '0', 'no', 'n', 'off')


class Retention:
    """Keeps the recorder's files in a folder under a size. For one thread.

    A file is the recorder's own if it says that it was recorded under the name that it has. So a
    copy, a converted bag or a renamed recording is neither counted nor deleted.
    """

    def __init__(self, keep_size: float, log: Callable[[str, str], None]) -> None:
        self._keep_size, self._log = keep_size, log
        self._known: dict[Path, tuple[tuple[int, ...], Metadata | None]] = {}
        self._orders: dict[Path, SavingOrder] = {}
        self._is_over = False
        #: The ids of recordings to keep, whatever their files say.
        self.spared: set[str] = set()

    def enforce(self, folder: Path) -> None:
        """Delete the oldest until the rest fit, but never the newest or one labelled to keep."""
        if not folder.is_dir():
            return
        # Other recorders, and `label`, take the same lock.
        with locked(folder):
            paths = set(folder.glob('*'))
            runs, size = self._scan(paths)
            if folder not in self._orders:
                self._orders[folder] = SavingOrder(folder)
                self._warn_of_small_disk(folder, size)
            order = self._orders[folder]
            found = {prefix.name: next(iter(files.values())) for prefix, files in runs.items()}
            present = {naming.split_ending(path)[0].name for path in paths}
            oldest_first = order.update(found, present)
            order.save()
            for name in oldest_first[:-1]:
                if size <= self._keep_size * GB:
                    break
                size -= self._delete(sorted(runs[folder / name]))
        was_over, self._is_over = self._is_over, size > self._keep_size * GB
        if self._is_over and not was_over:
            self._log(
                'warning',
                f'{folder} holds {size / GB:.3g} GB, over keep_size ({self._keep_size:g} GB), and '
                'all of it is unfinished, the newest, or labelled keep=true',
            )

    def _warn_of_small_disk(self, folder: Path, size: int) -> None:
        if (room := size + shutil.disk_usage(folder).free) < self._keep_size * GB:
            text = f'the disk of {folder} has room for only {room / GB:.3g} GB'
            self._log('warning', f'{text}, and will be full before keep_size is reached')

    def _scan(self, paths: set[Path]) -> tuple[dict[Path, dict[Path, Metadata]], int]:
        """Return the own files by prefix, and their bytes with those of what is unfinished."""
        runs: defaultdict[Path, dict[Path, Metadata]] = defaultdict(dict)
        size = 0
        self._known = {path: known for path, known in self._known.items() if path in paths}
        for path in paths:
            prefix, ending = naming.split_ending(path)
            with contextlib.suppress(OSError):  # It has just been moved or deleted.
                if ending == UNFINISHED and (is_part(path) or is_ring(path) or is_snapshot(path)):
                    size += _folder_bytes(path)
                elif ending in naming.ENDINGS.values() and (metadata := self._own_metadata(path)):
                    runs[prefix][path] = metadata
                    size += path.stat().st_size
        moving_out = [prefix for prefix in runs if naming.unfinished_folder(prefix) in paths]
        return {prefix: runs[prefix] for prefix in runs.keys() - moving_out}, size

    def _own_metadata(self, path: Path) -> Metadata | None:
        status = path.lstat()
        version = status.st_ino, status.st_size, status.st_mtime_ns
        if self._known.get(path, (None,))[0] != version:
            found = None
            with contextlib.suppress(RecordingError):
                found = None if path.is_symlink() else read_metadata(path)
            if found and found.recorded_as == naming.split_ending(path)[0].name:
                brief = Metadata(
                    created_at=found.created_at,
                    labels=found.labels,
                    recording_id=found.recording_id,
                    part=found.part,
                    boot_id=found.boot_id,
                    uptime_ns=found.uptime_ns,
                )
                self._known[path] = version, brief
            else:
                self._known[path] = version, None
        return self._known[path][1]

    def _delete(self, files: list[Path]) -> int:
        """Delete the files of one recording, unless any is to be kept. Return the bytes freed."""
        freed = 0
        try:
            if any(map(self._is_spared, files)):
                return 0
            finish_labelling(files)  # It may have been killed on its way to keep=true.
            if any(map(self._is_spared, files)):
                return 0
            for path in reversed(files):
                size = path.stat().st_size
                path.unlink()
                freed += size
                self._log('info', f'deleted {path} ({size / 1e6:.3g} MB), for keep_size')
        except FileNotFoundError:
            pass
        except OSError as error:
            self._log('warning', f'keep_size cannot delete {files[0]}: {error.strerror or error}')
        return freed

    def _is_spared(self, path: Path) -> bool:
        metadata = self._own_metadata(path)
        if metadata is None:
            return True
        return is_to_keep(metadata.labels) or metadata.recording_id in self.spared


def _folder_bytes(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                status = os.lstat(os.path.join(parent, name))
                size += status.st_size // status.st_nlink  # A ring and its snapshots share files.
    return size
