"""What a power cut would leave at each step of some work: only that which was synced.

A file has the bytes that it had at its last ``fsync``, and a folder the names that it had at its
own. So a file that was synced is still gone, unless its folder was synced after it got its name.
"""

import contextlib
import os
import stat
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pytest

#: How the disk treats what was not synced:
#: ``cut`` undoes all of it; ``zeros`` is the same, but files keep their length and end in zeros;
#: ``names_kept`` undoes what was written, and keeps each new name, rename, link and deletion.
VARIANTS = ('cut', 'zeros', 'names_kept')
_RENAMINGS = ('unlink', 'rename', 'replace', 'mkdir', 'rmdir')


class Name(NamedTuple):
    """What a name in a folder leads to."""

    inode: int
    is_folder: bool


@dataclass
class PowerCut:
    """The disk at one moment. Each mapping is by inode.

    Attributes
    ----------
    noted
        What the watcher's `note` gave at that moment.
    before
        The path whose sync was to come next.
    """

    top: int
    synced_bytes: dict[int, bytes]
    synced_names: dict[int, dict[str, Name]]
    present_sizes: dict[int, int]
    present_names: dict[int, dict[str, Name]]
    noted: Any
    before: str

    def restore(self, folder, variant):
        """Make the folder as it is found when the power is back, and return it."""
        names = self.present_names if variant == 'names_kept' else self.synced_names
        made = {}

        def make(path, name):
            if name.is_folder:
                path.mkdir(parents=True)
                for text, inner in names.get(name.inode, {}).items():
                    make(path / text, inner)
            elif name.inode in made:
                os.link(made[name.inode], path)
            else:
                content = self.synced_bytes.get(name.inode, b'')
                if variant == 'zeros':
                    content = content.ljust(self.present_sizes.get(name.inode, 0), b'\0')
                path.write_bytes(content)
                made[name.inode] = path

        make(folder, Name(self.top, is_folder=True))
        return folder


class _Disk:
    """Follows what is synced in a folder that is empty at first."""

    def __init__(self, folder, note, is_skipped):
        self.cuts = []
        self._folder = folder.resolve()
        self._note = note
        self._is_skipped = is_skipped
        self._bytes = {}
        self._names = {}
        #: Each inode is held open, or a new file could get its number.
        self._held = {}

    def sync(self, descriptor):
        path = Path(os.readlink(f'/proc/self/fd/{descriptor}'))
        if not path.is_relative_to(self._folder):
            return
        self.cut(str(path.relative_to(self._folder)))
        own = Path(f'/proc/self/fd/{descriptor}')
        name = self._hold(own)
        if self._is_skipped(path, descriptor):
            return
        if name.is_folder:
            self._sync_names(name.inode, self._listing(own))
        else:
            self._bytes[name.inode] = own.read_bytes()

    def _sync_names(self, inode, listing):
        # A folder cannot have two names, so it leaves its old place as it gets a new one.
        folders = {name for name in listing.values() if name.is_folder}
        self._names = {
            other: {text: name for text, name in names.items() if name not in folders}
            for other, names in self._names.items()
        }
        self._names[inode] = listing

    def cut(self, before):
        noted = self._note()
        top = self._hold(self._folder).inode
        names = {}
        unlisted = [top]
        while unlisted:
            inode = unlisted.pop()
            names[inode] = self._listing(Path(f'/proc/self/fd/{self._held[inode]}'))
            unlisted += [name.inode for name in names[inode].values() if name.is_folder]
        sizes = {inode: os.fstat(held).st_size for inode, held in self._held.items()}
        self.cuts.append(
            PowerCut(top, dict(self._bytes), dict(self._names), sizes, names, noted, before)
        )

    def _listing(self, folder):
        names = {}
        for path in folder.iterdir():
            with contextlib.suppress(FileNotFoundError):  # A temporary file has just gone.
                names[path.name] = self._hold(path)
        return names

    def _hold(self, path):
        descriptor = os.open(path, os.O_RDONLY)
        status = os.fstat(descriptor)
        if self._held.setdefault(status.st_ino, descriptor) != descriptor:
            os.close(descriptor)
        return Name(status.st_ino, stat.S_ISDIR(status.st_mode))

    def close(self):
        for descriptor in self._held.values():
            os.close(descriptor)


@contextlib.contextmanager
def power_cuts_at_each_step(folder, note=lambda: None, is_skipped=lambda path, descriptor: False):
    """Yield a list that gains a `PowerCut` just before each sync in `folder`, and one at the end.

    Parameters
    ----------
    folder
        It is made here, and counts as durable itself.
    note
        Gives what the work has promised so far.
    is_skipped
        Given the path and the descriptor of a sync, tells whether it is to do nothing.
    """
    folder.mkdir(parents=True)
    disk = _Disk(folder, note, is_skipped)
    lock = threading.RLock()

    def one_at_a_time(change):
        def call(*arguments, **options):
            with lock:
                return change(*arguments, **options)

        return call

    with contextlib.closing(disk), pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, 'fsync', one_at_a_time(disk.sync))
        for name in (*_RENAMINGS, 'link'):
            patch.setattr(os, name, one_at_a_time(getattr(os, name)))
        for name in _RENAMINGS:  # On Python 3.10, a Path does not go through those.
            patch.setattr(Path, name, one_at_a_time(getattr(Path, name)))
        yield disk.cuts
        with lock:
            disk.cut('the end')
