"""Files that are there when read, and appear whole or not at all when written."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import glob
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from skelarm_recording.errors import (
    FormatError,
    MissingFileError,
    RecordingError,
    WriteError,
)


def existing(path: str | os.PathLike[str]) -> Path:
    """Return the path of a folder, or of a regular file that is not empty."""
    found = Path(path).expanduser()
    if not found.exists():
        raise MissingFileError(f'{found}: no such file')
    if not found.is_dir() and not found.is_file():
        raise FormatError(f'{found}: not a regular file')
    if found.is_file() and found.stat().st_size == 0:
        raise FormatError(f'{found}: the file is empty')
    return found


def sync(path: Path) -> None:
    """Force a file, or the list of a folder's entries, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some filesystems cannot.
            raise
    finally:
        os.close(descriptor)


def write_all(descriptor: int, data: bytes) -> None:
    """Write all of `data`, in as many calls as that takes."""
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


class GrowingFile:
    """A file that is only appended to, unbuffered, after its first `size` bytes."""

    def __init__(self, path: Path, size: int = 0) -> None:
        self.path = path
        self.size = size
        self._synced_size = size
        self._descriptor = os.open(
            path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o666
        )
        os.ftruncate(self._descriptor, size)

    def write(self, *pieces: bytes) -> None:
        """Append."""
        for piece in pieces:
            write_all(self._descriptor, piece)
            self.size += len(piece)

    @property
    def unsynced_bytes(self) -> int:
        """What a power cut could lose."""
        return self.size - self._synced_size

    def sync(self) -> None:
        """Force what was written to disk."""
        if self.unsynced_bytes:
            os.fsync(self._descriptor)
            self._synced_size = self.size

    def require_name(self) -> None:
        """Raise WriteError if its path no longer leads to it."""
        if not self.path.exists() or not os.path.samestat(
            self.path.stat(), os.fstat(self._descriptor)
        ):
            raise WriteError(f'{self.path} has been deleted or moved')

    def close(self) -> None:
        """Close it, if it is open."""
        descriptor = self._descriptor
        self._descriptor = -1
        if descriptor >= 0:
            os.close(descriptor)


def refuse_existing(path: Path) -> None:
    """Raise WriteError if something has this name."""
    if os.path.lexists(path):
        raise WriteError(f'{path} exists, and is not overwritten')


def move_into_place(source: Path, target: Path, overwrite: bool = False) -> None:
    """Rename within one filesystem, durably, replacing `target` only if told to."""
    if overwrite and target.is_dir() and not target.is_symlink():
        old = _temporary_name(target)
        target.rename(old)
        source.rename(target)
        shutil.rmtree(old)
    elif overwrite:
        if source.is_dir():
            target.unlink(missing_ok=True)
        source.replace(target)
    else:
        try:
            # Unlike a rename, a link fails if another process took the name meanwhile.
            os.link(source, target)
        except OSError:  # Folders and FAT have no links.
            refuse_existing(target)
            source.rename(target)
        else:
            source.unlink()
    sync(target.parent)


def _temporary_name(path: Path) -> Path:
    # The ending is kept because some libraries choose the format by it.
    return path.with_name(f'.partial-{secrets.token_hex(4)}-{path.name[-60:]}')


def remove_partial_copies(path: Path) -> None:
    """Delete what killed writers of a file have left. The caller keeps live ones away."""
    for copy in path.parent.glob(f'.partial-????????-{glob.escape(path.name[-60:])}'):
        copy.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic_output(path: str | os.PathLike[str], overwrite: bool = False) -> Iterator[Path]:
    """Yield a name at which to make a file or folder, and move that to `path` on success."""
    target = Path(path).expanduser()
    if not overwrite:
        refuse_existing(target)
    temporary = _temporary_name(target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        for made in [*temporary.rglob('*'), temporary]:
            sync(made)
        move_into_place(temporary, target, overwrite)
    except OSError as error:
        if isinstance(error, RecordingError):
            raise
        raise WriteError(f'cannot write {target}: {error.strerror or error}') from error
    finally:
        with contextlib.suppress(OSError):
            shutil.rmtree(temporary) if temporary.is_dir() else temporary.unlink()


def write_json(path: Path, content: object) -> None:
    """Replace a small file at one stroke. The caller keeps other writers away."""
    remove_partial_copies(path)
    with atomic_output(path, overwrite=True) as temporary:
        temporary.write_text(json.dumps(content))


def natural_key(path: Path) -> list[object]:
    """Order names so that ``run_2`` comes before ``run_10``."""
    parts = re.split(r'([0-9]+)', str(path))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a file or folder against others who lock it, even across one of them replacing it."""
    while True:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            with contextlib.suppress(OSError):  # Some filesystems have no locks.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                yield
                return
        finally:
            os.close(descriptor)
