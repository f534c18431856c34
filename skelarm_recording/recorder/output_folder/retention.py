"""The parameter ``keep_size``: deleting the recorder's own recordings to make room."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skelarm_recording.files import locked
from skelarm_recording.formats.bag.writing.bag_folder import delete_output
from skelarm_recording.formats.labelling import finish_labelling
from skelarm_recording.recorder.output_folder.importance import (
    importance_of,
    least_important_first,
)
from skelarm_recording.recorder.output_folder.inventory import (
    FolderContents,
    OwnRecording,
    OwnRecordings,
)
from skelarm_recording.recorder.output_folder.saving_order import SavingOrder
from skelarm_recording.recording.labels import Label
from skelarm_recording.writing.settings import GB

#: People's marks go after all other incidents while they take this share of ``keep_size``.
_MARKS_SHARE = 0.5
#: A snapshot is on disk twice while it is saved: as segments, and as files.
_COPIES_WHILE_SAVING = 2


def is_to_keep(labels: Mapping[str, Label]) -> bool:
    """Return whether the label ``keep`` is there, with any value that is not plainly a no."""
    return str(labels.get('keep', False)).lower() not in ('false', '0', 'no', 'n', 'off')


@dataclass
class _Folder:
    """What is remembered of a folder between two scans.

    Attributes
    ----------
    names
        Those of its recordings.
    tradable_bytes
        How much of what matters a low disk may still cost: the size of what was added last. So the
        folder stops growing, and another program that fills the disk cannot empty it.
    """

    order: SavingOrder
    names: set[str] = field(default_factory=set)
    tradable_bytes: int = 0


class Retention:
    """Keeps the recorder's files in a folder under a size, and its disk usable. For one thread.

    Parameters
    ----------
    keep_size, min_free_space
        In GB.

    Attributes
    ----------
    spared
        The ids of recordings to keep, whatever their files say.
    """

    def __init__(
        self,
        keep_size: float,
        log: Callable[[str, str], None],
        min_free_space: float = 0.0,
        recordings: OwnRecordings | None = None,
    ) -> None:
        self.spared: set[str] = set()
        self._keep_bytes = keep_size * GB
        self._min_free_bytes = min_free_space * GB
        self._log = log
        self._recordings = recordings or OwnRecordings()
        self._folders: dict[Path, _Folder] = {}
        self._is_over = False

    def enforce(self, folder: Path) -> None:
        """Delete those that matter least until the rest fit, but none that is labelled to keep."""
        if not folder.is_dir():
            return
        # Other recorders, and `label`, take the same lock.
        with locked(folder):
            contents = self._recordings.in_folder(folder)
            finished_bytes = sum(recording.size for recording in contents.recordings.values())
            size = contents.growing_bytes + finished_bytes
            if folder not in self._folders:
                self._folders[folder] = _Folder(SavingOrder(folder), set(contents.recordings))
                self._warn_of_small_disk(folder, size)
            oldest_first = self._note_new(self._folders[folder], contents)
            size -= self._make_room(folder, oldest_first, size, contents.growing_bytes)
        was_over = self._is_over
        self._is_over = size > self._keep_bytes
        if self._is_over and not was_over:
            self._log(
                'warning',
                f'{folder} holds {size / GB:.3g} GB, over keep_size ({self._keep_bytes / GB:g} '
                'GB), and all of it is unfinished, the newest, or labelled keep=true',
            )

    def _warn_of_small_disk(self, folder: Path, size: int) -> None:
        room = size + shutil.disk_usage(folder).free
        if room < self._keep_bytes:
            text = f'the disk of {folder} has room for only {room / GB:.3g} GB'
            self._log('warning', f'{text}, so recordings will go before keep_size is reached')

    def _note_new(self, known: _Folder, contents: FolderContents) -> list[OwnRecording]:
        """Take in the recordings that have appeared, and return all in the order of saving."""
        recordings = contents.recordings
        new = [recordings[name] for name in recordings.keys() - known.names]
        important = [recording for recording in new if not importance_of(recording).is_nuisance]
        added_bytes = sum(recording.size for recording in important)
        if added_bytes:
            known.tradable_bytes = added_bytes
        known.names = set(recordings)
        found = {name: recording.metadata for name, recording in recordings.items()}
        names = known.order.update(found, contents.names)
        known.order.save()
        return [recordings[name] for name in names]

    def _make_room(
        self, folder: Path, oldest_first: Sequence[OwnRecording], size: int, growing_bytes: int
    ) -> int:
        """Delete for ``keep_size``, and then for a low disk. Return the bytes freed."""
        if not oldest_first:
            return 0
        known = self._folders[folder]
        excess_bytes = size - self._keep_bytes
        saving_bytes = _COPIES_WHILE_SAVING * max(growing_bytes, oldest_first[-1].size)
        lacking_bytes = self._min_free_bytes + saving_bytes - shutil.disk_usage(folder).free
        if max(excess_bytes, lacking_bytes) <= 0:
            return 0
        freed = 0
        reserved_bytes = self._keep_bytes * _MARKS_SHARE
        for recording in least_important_first(oldest_first, reserved_bytes):
            if freed < excess_bytes:
                freed += self._delete(recording, 'for keep_size')
            elif freed >= lacking_bytes:
                break
            elif _is_expendable(recording):
                freed += self._delete(recording, 'as the disk is low')
            elif known.tradable_bytes > 0:
                traded_bytes = self._delete(recording, 'as the disk is low')
                known.tradable_bytes -= traded_bytes
                freed += traded_bytes
        return freed

    def _delete(self, recording: OwnRecording, because: str) -> int:
        """Delete the files of one recording, unless any is to be kept. Return the bytes freed."""
        files = recording.files
        freed = 0
        try:
            if any(map(self._is_spared, files)):
                return 0
            finish_labelling(files)  # It may have been killed on its way to keep=true.
            if any(map(self._is_spared, files)):
                return 0
            for path in reversed(files):
                size = path.stat().st_size
                delete_output(path)
                freed += size
                text = f'deleted {path} ({size / 1e6:.3g} MB), {because}'
                if recording.awaits_on_saved:
                    self._log('warning', f'{text}, though on_saved has not had it')
                else:
                    self._log('info', text)
        except FileNotFoundError:
            pass
        except OSError as error:
            self._log('warning', f'keep_size cannot delete {files[0]}: {error.strerror or error}')
        return freed

    def _is_spared(self, path: Path) -> bool:
        metadata = self._recordings.metadata_of(path)
        if metadata is None:
            return True
        return is_to_keep(metadata.labels) or metadata.recording_id in self.spared


def _is_expendable(recording: OwnRecording) -> bool:
    is_handed_over = recording.metadata.has_on_saved and not recording.awaits_on_saved
    return is_handed_over or importance_of(recording).is_nuisance
