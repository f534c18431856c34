"""The recorder's own finished recordings in a folder, and which of them ``on_saved`` has had."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from skelarm_recording.errors import RecordingError
from skelarm_recording.files import locked, write_json
from skelarm_recording.formats import naming, unfinished
from skelarm_recording.formats.bag.layout import METADATA, is_bag_folder
from skelarm_recording.formats.bag.writing.bag_folder import member_name, members_of
from skelarm_recording.formats.folder_kinds import is_part, is_ring, is_snapshot
from skelarm_recording.formats.labelling import read_metadata
from skelarm_recording.recording.metadata import Metadata

HANDED_OVER_FILE = '.on_saved.json'


@dataclass(eq=False)
class OwnRecording:
    """The files of one snapshot, or of one part of a run.

    Attributes
    ----------
    size
        The bytes of all of them.
    metadata
        Only what tells it from others, and how much it matters.
    awaits_on_saved
        Whether that program is still to succeed with it.
    """

    prefix: Path
    files: list[Path]
    size: int
    metadata: Metadata
    awaits_on_saved: bool


class FolderContents(NamedTuple):
    """What a folder holds.

    Attributes
    ----------
    recordings
        By the name that their files share.
    names
        Those of all that is in the folder, without their endings.
    growing_bytes
        The size of the rings and of the parts that are being recorded.
    """

    recordings: dict[str, OwnRecording]
    names: set[str]
    growing_bytes: int


class _CachedFile(NamedTuple):
    """A file's metadata, and the inode, size and time of change at which it was read."""

    version: tuple[int, int, int]
    metadata: Metadata | None


class HandedOver:
    """The files that ``on_saved`` has succeeded with, as listed in each folder. For any thread."""

    def __init__(self) -> None:
        #: By folder, each recording's id by file, while a full disk keeps it out of the list.
        self._unlisted: dict[Path, dict[str, str]] = {}

    def in_folder(self, folder: Path) -> dict[str, str]:
        """Return each recording's id by the name of its file."""
        unlisted = dict(self._unlisted.get(folder, {}))
        try:
            listed = dict(json.loads((folder / HANDED_OVER_FILE).read_bytes()))
        except (OSError, ValueError, TypeError):  # To hand all over again loses nothing.
            listed = {}
        return listed | unlisted

    def has(self, recording: OwnRecording) -> bool:
        """Return whether all of a recording's files are listed."""
        folder = recording.prefix.parent
        return _are_listed(folder, recording.files, recording.metadata, self.in_folder(folder))

    def add(self, recording: OwnRecording) -> None:
        """List a recording's files, and forget those that are gone."""
        folder = recording.prefix.parent
        for path in recording.files:
            name = str(path.relative_to(folder))
            self._unlisted.setdefault(folder, {})[name] = recording.metadata.recording_id
        with contextlib.suppress(OSError), locked(folder):
            listed = self.in_folder(folder)
            present = {name: listed[name] for name in listed if os.path.lexists(folder / name)}
            write_json(folder / HANDED_OVER_FILE, present)
            self._unlisted.pop(folder, None)


def _are_listed(
    folder: Path, files: list[Path], metadata: Metadata, listed: dict[str, str]
) -> bool:
    names = (str(path.relative_to(folder)) for path in files)
    return all(listed.get(name) == metadata.recording_id for name in names)


class OwnRecordings:
    """Lists folders, and reads each file again only once it has changed. For one thread.

    A file is the recorder's own if it says that it was recorded under the name that it has. So a
    copy, a converted bag or a renamed recording is not. Each file of a bag folder is a part.
    """

    def __init__(self) -> None:
        self.handed_over = HandedOver()
        self._known: dict[Path, _CachedFile] = {}

    def in_folder(self, folder: Path) -> FolderContents:
        """Return what a folder holds. A recording whose files are still moving out is left out."""
        paths = set(folder.glob('*'))
        bags = {path for path in paths if is_bag_folder(path) and not path.is_symlink()}
        members = {member for bag in bags for member in members_of(bag)}
        present = {*paths, *members, *(bag / METADATA for bag in bags)}
        self._known = {path: known for path, known in self._known.items() if path in present}
        files: defaultdict[Path, dict[Path, Metadata]] = defaultdict(dict)
        sizes: defaultdict[Path, int] = defaultdict(int)
        snapshots = set()
        growing_bytes = 0
        for path in sorted(paths | members):
            prefix, ending = naming.split_ending(path)
            with contextlib.suppress(OSError):  # It has just been moved or deleted.
                if ending in naming.ENDINGS.values() and (metadata := self.metadata_of(path)):
                    prefix = folder / metadata.recorded_as
                    sizes[prefix] += path.stat().st_size
                    files[prefix][path] = metadata
                elif ending == naming.UNFINISHED and (is_part(path) or is_ring(path)):
                    growing_bytes += folder_bytes(path)
                elif ending == naming.UNFINISHED and is_snapshot(path):
                    snapshots.add(prefix)

        handed_over = self.handed_over.in_folder(folder)
        recordings = {}
        for prefix, found in files.items():
            if (
                naming.unfinished_folder(prefix) in paths
                or naming.without_part(prefix) in snapshots
            ):
                continue
            metadata = next(iter(found.values()))
            is_listed = _are_listed(folder, list(found), metadata, handed_over)
            awaits = metadata.has_on_saved and not is_listed
            recordings[prefix.name] = OwnRecording(
                prefix, list(found), sizes[prefix], metadata, awaits
            )
        names = {naming.split_ending(path)[0].name for path in paths}
        names.update(prefix.name for prefix in files)
        return FolderContents(recordings, names, growing_bytes)

    def metadata_of(self, path: Path) -> Metadata | None:
        """Return that of `OwnRecording`, with the labels. None if the file is not its own."""
        found = self._read(path, _read_if_own)
        if found and found.recorded_as != naming.split_ending(path)[0].name:
            # A bag's labels are in its folder. If they cannot be read, they may say to keep it.
            whole = self._read(path.parent / METADATA, _read_bag_folder)
            if whole is None:
                return None
            return dataclasses.replace(found, labels=whole.labels)
        return found

    def _read(self, path: Path, read: Callable[[Path], Metadata | None]) -> Metadata | None:
        status = path.lstat()
        version = status.st_ino, status.st_size, status.st_mtime_ns
        if path not in self._known or self._known[path].version != version:
            self._known[path] = _CachedFile(version, read(path))
        return self._known[path].metadata


def _read_bag_folder(metadata_file: Path) -> Metadata | None:
    try:
        return read_metadata(metadata_file.parent)
    except RecordingError:
        return None


def _has_its_recorded_name(path: Path, found: Metadata) -> bool:
    if not unfinished.is_file_name(found.recorded_as):
        return False
    if is_bag_folder(path.parent):
        bag = naming.bag_folder_of(path.parent.with_name(found.recorded_as), found.part)
        if path == bag / member_name(bag, found.part):
            return True
    return found.recorded_as == naming.split_ending(path)[0].name


def _read_if_own(path: Path) -> Metadata | None:
    if path.is_symlink():
        return None
    try:
        found = read_metadata(path)
    except RecordingError:
        return None
    if not _has_its_recorded_name(path, found):
        return None
    return Metadata(
        recorded_as=found.recorded_as,
        created_at=found.created_at,
        labels=found.labels,
        recording_id=found.recording_id,
        part=found.part,
        boot_id=found.boot_id,
        uptime_ns=found.uptime_ns,
        causes=found.causes,
        has_on_saved=found.has_on_saved,
    )


def folder_bytes(folder: Path) -> int:
    """Return the size of the files in a folder, at any depth."""
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                size += os.lstat(os.path.join(parent, name)).st_size
    return size
