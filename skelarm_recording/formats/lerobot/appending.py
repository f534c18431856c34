"""Add to a dataset in a copy made of hard links, which then takes its place in one step."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from skelarm_recording.errors import FormatError, RecordingError, WriteError
from skelarm_recording.files import locked, move_into_place, sync
from skelarm_recording.formats.lerobot.layout import INFO, Dataset, format_errors, path_in

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


@contextlib.contextmanager
def appending(root: Path) -> Iterator[tuple[Path, Dataset]]:
    """Yield the copy and the old dataset. A file of the copy must be replaced, never rewritten."""
    real = root.resolve()
    with format_errors(root):
        info = path_in(real, INFO)
    try:
        with (
            locked(info),
            tempfile.TemporaryDirectory(prefix='.partial-', dir=real.parent) as scratch,
        ):
            with format_errors(root):
                old = Dataset(real)
                _require_whole(old, root)
            copy = Path(scratch, real.name)
            shutil.copytree(real, copy, symlinks=True, copy_function=_link)
            yield copy, old
            for path in [*copy.rglob('*'), copy]:
                if not path.is_symlink() and (path.is_dir() or path.stat().st_nlink == 1):
                    sync(path)
            _exchange(copy, real)
    except OSError as error:
        if isinstance(error, RecordingError):
            raise
        raise WriteError(f'cannot append to {root}: {error.strerror or error}') from error


def _require_whole(old: Dataset, root: Path) -> None:
    if old.version != 'v3.0':
        raise FormatError(f'{root} is {old.version}: convert it to v3.0 before appending to it')
    totals = old.info.get('total_episodes', 0), old.info.get('total_frames', 0)
    listed = {old.file_of(number) for number in old.episodes}
    if (list(old.episodes), old.frames) != (list(range(len(old.episodes))), totals[1]) or (
        totals[0] != len(old.episodes) or listed != set(old.root.glob('data/*/*.parquet'))
    ):
        raise FormatError(
            f'{root} is damaged or being written: its totals, episodes and data files disagree'
        )
    if not old.episodes:
        raise FormatError(f'{root} has no episode to append to: give --force in place of --append')


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # FAT has no links.
        shutil.copy2(source, target)


def _exchange(new: Path, old: Path) -> None:
    rename = getattr(ctypes.CDLL(None, use_errno=True), 'renameat2', None)
    if rename and not rename(_AT_FDCWD, bytes(new), _AT_FDCWD, bytes(old), _RENAME_EXCHANGE):
        sync(old.parent)
    elif not rename or (code := ctypes.get_errno()) in (errno.EINVAL, errno.ENOSYS):
        move_into_place(new, old, overwrite=True)  # NFS cannot exchange names.
    else:
        raise OSError(code, os.strerror(code))
