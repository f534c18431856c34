"""The folder of an unfinished recording: its files, its lock, and handing out what is finished."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from skelarm_recording.errors import FormatError, RecordingError, WriteError, is_for_lack_of_room
from skelarm_recording.files import atomic_output, move_into_place, sync
from skelarm_recording.formats.bag.writing import bag_folder
from skelarm_recording.formats.lac.packing import compress, decompress
from skelarm_recording.formats.log.log_writer import LOG
from skelarm_recording.formats.naming import free_path

#: The start of the ``.lac`` and of the ``.mcap``. Both only grow.
ARCHIVE = 'archive'
BAG = 'bag'
#: A folder of what is never synced, as it can be made again.
SCRATCH = 'scratch'
#: An empty file that marks a black box's ring, and what such a folder has in its name.
RING = 'ring'
RING_SUFFIX = '-black-box'
#: In a ring: the folder in ``ring_folder`` that has its log, and how that folder's name ends.
ELSEWHERE = 'elsewhere'
HOME_SUFFIX = '.ring'
#: An empty file in a ring that is left only for its snapshots, and not for its last seconds.
GIVEN_UP = 'given-up'
#: In a snapshot: the window of its log that it is to hold.
WINDOW = 'window'
#: In a part that has just begun: the folder whose log still holds all of its messages.
AWAITS_LOG = 'awaits-log'
#: Once the files are whole: the name that each is to have.
FINISHED = 'finished'
KILLED = 'the recorder was killed'
_DISCARDED = 'discarded'
_OWN_NAMES = (
    *(_DISCARDED, WINDOW, ARCHIVE, BAG, SCRATCH, AWAITS_LOG),
    *(ELSEWHERE, GIVEN_UP, RING, FINISHED),
)
_MAX_NOTE_BYTES = 1 << 20


def lock_folder(folder: Path) -> int | None:
    """Lock a folder until the returned descriptor is closed. None if it is already locked."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    except OSError:  # A filesystem with no locks is no reason not to record.
        pass
    return descriptor


@contextlib.contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Lock a folder for a while. WriteError if it is in use."""
    descriptor = lock_folder(folder)
    if descriptor is None:
        raise WriteError(f'{folder} is in use: a recorder or another recover is still running')
    try:
        yield
    finally:
        os.close(descriptor)


def is_in_use(folder: Path) -> bool:
    """Return whether a running process is recording into, or finishing, this folder."""
    descriptor = lock_folder(folder)
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is None


def write_note(path: Path, content: Mapping[str, Any]) -> None:
    """Replace a small file, durably and at one stroke. It is gzipped JSON, for the checksum."""
    with atomic_output(path, overwrite=True) as temporary:
        temporary.write_bytes(compress(json.dumps(content).encode()))


def read_note(path: Path) -> dict[str, Any]:
    """Read what `write_note` wrote. FormatError if it is damaged."""
    with path.open('rb') as file:
        packed = file.read(_MAX_NOTE_BYTES)
    try:
        return dict(json.loads(decompress(packed)))
    except (ValueError, TypeError, RecursionError) as error:
        raise FormatError(f'its file {path.name} is damaged') from error


def is_file_name(name: object) -> bool:
    """Return whether a stored name leads nowhere but into its folder."""
    return isinstance(name, str) and name not in ('', '.', '..') and not {'/', '\0'} & set(name)


def declare_finished(folder: Path, names: Mapping[Path, str]) -> None:
    """Note that these files in a folder are whole and durable, and what to call each."""
    stored = {str(path.relative_to(folder)): name for path, name in names.items()}
    write_note(folder / FINISHED, stored)


def finished_files(folder: Path) -> dict[Path, Path]:
    """Return where each file that was declared finished is to go."""
    try:
        stored = read_note(folder / FINISHED)
    except FormatError as error:
        raise FormatError(f'{folder}: {error}; its other files are whole') from error
    steps = [step for source in stored for step in source.split('/')]
    for name in stored.values():  # A bag's file is named along with its folder.
        steps += name.split('/', 1) if isinstance(name, str) else [name]
    if not all(map(is_file_name, steps)):
        raise FormatError(f'{folder} names files outside its own folder')
    return {folder / source: folder.parent / name for source, name in stored.items()}


def hand_out(folder: Path, overwrite: bool = False) -> list[Path]:
    """Move out the files that were declared finished, and return their paths. It can be rerun."""
    return move_out(folder, finished_files(folder), overwrite)


def move_out(folder: Path, targets: Mapping[Path, Path], overwrite: bool = False) -> list[Path]:
    """Move a folder's finished files. Return their paths, or that of the bag that took one.

    Parameters
    ----------
    folder
        The unfinished folder.
    targets
        Where each of its files is to go: beside the folder, or into a bag beside it.
    overwrite
        Whether a file of that name is replaced. Otherwise another name is taken.
    """
    paths = []
    for source, target in targets.items():
        if target.parent == folder.parent:
            paths.append(move_finished(source, target, overwrite))
        elif source.exists():
            paths.append(bag_folder.add_part(source, target.parent))
        else:  # Cut short after the move.
            bag_folder.describe_folder(target.parent)
            paths.append(target.parent)
    return paths


def move_finished(source: Path, target: Path, overwrite: bool = False) -> Path:
    """Move a finished file or bag, under another name if need be, and return where it is."""
    if source.is_dir():
        return bag_folder.move_bag(source, target)
    if source.exists():
        if target.exists() and target.samefile(source):  # Cut short between link and unlink.
            source.unlink()
        else:
            if not overwrite and os.path.lexists(target):
                target = free_path(target)
            move_into_place(source, target, overwrite)
    return target


def remove_folder(folder: Path) -> None:
    """Delete an unfinished folder, but nothing that someone else has put there."""
    if (folder / LOG).exists():  # At one stroke, or half a log would be taken for a damaged one.
        (folder / LOG).rename(folder / _DISCARDED)
        sync(folder)
    for path in (*folder.glob('.partial-*'), *(folder / name for name in _OWN_NAMES)):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        folder.rmdir()


class _FinishingError(WriteError):
    """A folder could not be finished, for a `reason`."""

    def __init__(self, folder: Path, reason: str, remedy: str) -> None:
        super().__init__(
            f'cannot finish {folder}: {reason}. Nothing is lost: {remedy} and run '
            f'"skelarm-recording recover {folder}", or add "-o PREFIX" to write elsewhere'
        )
        self.reason = reason


@contextlib.contextmanager
def finishing_errors(folder: Path) -> Iterator[None]:
    """Turn an OSError into a WriteError that says how to save the recording."""
    try:
        yield
    except OSError as error:
        if not folder.exists():
            if isinstance(error, _FinishingError):  # A ring has handed on to its snapshots.
                raise
            raise WriteError(f'{folder} has been deleted or moved') from error
        if isinstance(error, _FinishingError):  # It names a folder inside this one.
            reason = error.reason
        elif isinstance(error, RecordingError):
            reason = str(error)
        else:
            reason = error.strerror or str(error)
        remedy = 'make room' if is_for_lack_of_room(error) else 'put that right'
        raise _FinishingError(folder, reason, remedy) from error
