"""What a kill would leave at each step of some work: a copy of its folder before every change."""

import contextlib
import os
import shutil
import threading
from pathlib import Path

import pytest

CHANGES = ('write', 'pwrite', 'fsync', 'unlink', 'rename', 'replace', 'link', 'mkdir', 'rmdir')


def _listing(folder):
    return sorted(
        (str(p), p.is_file() and p.stat().st_mtime_ns, p.is_file() and p.stat().st_size)
        for p in folder.rglob('*')
    )


def _copy(folder, target):
    """Copy a folder, with two names of one file still one file."""
    copied = {}

    def copy_file(source, destination):
        first = copied.setdefault(os.stat(source).st_ino, destination)
        shutil.copy2(source, destination) if first == destination else os.link(first, destination)

    return shutil.copytree(folder, target, copy_function=copy_file)


@contextlib.contextmanager
def copies_at_each_step(folder, copies, note=lambda: None):
    """Yield a list that gains a copy of `folder`, with what `note` gave then, for each state."""
    found = []
    lock = threading.RLock()
    state = {'listing': None, 'is_copying': False, 'is_over': False}

    def copy():
        if not (state['is_copying'] or state['is_over']):
            state['is_copying'] = True
            # Writes through a file object take no lock, and so files may come and go meanwhile.
            with contextlib.suppress(FileNotFoundError, shutil.Error):
                if (listing := _listing(folder)) != state['listing']:
                    state['listing'], noted = listing, note()
                    target = copies / str(len(found))
                    shutil.rmtree(target, ignore_errors=True)
                    found.append((_copy(folder, target), noted))
            state['is_copying'] = False

    def watched(change):
        def call(*arguments, **options):
            with lock:
                copy()
                return change(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in CHANGES:
            patch.setattr(os, name, watched(getattr(os, name)))
        # On Python 3.10, a Path does not go through those.
        for name in ('unlink', 'rename', 'replace', 'mkdir', 'rmdir'):
            patch.setattr(Path, name, watched(getattr(Path, name)))
        yield found
        with lock:
            copy()
            # A call that was looked up before now may still be made, when the work is long over.
            state['is_over'] = True
