"""Open each file of a bag by its content, expanding or repairing a copy where needed."""

from __future__ import annotations

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.bag.storage import mcap_file, ros1_file, sqlite_file
from skelarm_recording.formats.bag.storage.base import Storage
from skelarm_recording.formats.bag.storage.spool import Spool
from skelarm_recording.messages import zstd

_STORAGE_BY_MAGIC: dict[bytes, type[Storage]] = {
    mcap_file.MAGIC: mcap_file.McapFile,
    sqlite_file.MAGIC: sqlite_file.SqliteFile,
    ros1_file.MAGIC: ros1_file.Ros1File,
}


class Unpacker:
    """Opens files, expanding into a temporary folder those that cannot be read in place."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._opened: list[Storage] = []

    def close(self) -> None:
        """Close the readers, and remove the expanded copies."""
        for storage in self._opened:
            storage.close()
        if self._folder:
            self._folder.cleanup()

    def open(self, path: Path) -> Storage:
        """Return the reader of one file."""
        head = _head(path)
        damage = []
        if head.startswith(zstd.MAGIC):
            packed = path
            path = self._scratch(path.stem)
            with packed.open('rb') as source, path.open('wb') as target:
                try:
                    target.writelines(zstd.decompress_stream(source))
                except FormatError as error:
                    damage.append(str(error))
            head = _head(path)
        elif head.startswith(sqlite_file.MAGIC) and _journals(path):
            path = self._replay_journal(path)
            damage.append('it is unfinished: its recorder was killed, or still runs')
        elif head.startswith(sqlite_file.MAGIC) and (rest := _partial_page(path, head)):
            path = Path(shutil.copyfile(path, self._scratch(path.name)))
            os.truncate(path, path.stat().st_size - rest)  # SQLite would fill it up with zeros.
            damage.append('it is cut off')
        for magic, kind in _STORAGE_BY_MAGIC.items():
            if head.startswith(magic):
                storage = kind(path, self._spool)
                storage.damage += damage
                self._opened.append(storage)
                return storage
        raise FormatError('not MCAP, sqlite3 or a ROS 1 bag' if head else 'the file is empty')

    def _replay_journal(self, path: Path) -> Path:
        """Apply the journal to a copy, since doing so rewrites the database."""
        copy = self._scratch(path.name)
        for file in (path, *_journals(path)):
            shutil.copyfile(file, copy.with_name(file.name))
        try:
            with closing(sqlite3.connect(copy)) as database:
                database.execute('PRAGMA journal_mode = DELETE')
        except sqlite3.Error as error:
            raise FormatError(f'its journal cannot be applied ({error})') from error
        return copy

    def _scratch(self, name: str) -> Path:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix='skelarm-bag-')
        return Path(self._folder.name, name)


def _head(path: Path) -> bytes:
    with path.open('rb') as file:
        return file.read(18)


def _partial_page(path: Path, head: bytes) -> int:
    page_size = int.from_bytes(head[16:18], 'big')
    return path.stat().st_size % (page_size if page_size > 1 else 1 << 16)


def _journals(path: Path) -> list[Path]:
    beside = (path.with_name(path.name + ending) for ending in ('-wal', '-journal'))
    return [file for file in beside if file.is_file() and file.stat().st_size]
