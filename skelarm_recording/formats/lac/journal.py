"""The folder of a recording in progress, from which a kill at any moment leaves a whole state.

``archive`` is the start of the ``.lac``, and only grows. ``journal`` is a list of checksummed
commits. Each says how much of the archive counts, and holds new table rows, already compressed.
"""

from __future__ import annotations

import fcntl
import os
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from skelarm_recording.errors import FormatError, WriteError
from skelarm_recording.formats.files import sync
from skelarm_recording.formats.lac.index import PIECE_WIDTH, Piece
from skelarm_recording.formats.lac.manifest import dump_json, load_json
from skelarm_recording.formats.lac.packing import compress, decompress
from skelarm_recording.messages.buffers import deflate

UNFINISHED = '.unfinished'
ARCHIVE = 'archive'
JOURNAL = 'journal'
_MAGIC = b'skelarm_recording journal 1\n'
#: Archive size; counts of lasting and provisional pieces; bytes of manifest changes and of data.
_HEAD = struct.Struct('<QIIIQ')
_PIECE_BYTES = 8 * PIECE_WIDTH

#: A piece whose offset and length are not known yet, and its gzip members.
Packed = tuple[Piece, bytes]


def lock_folder(folder: Path) -> int | None:
    """Return a descriptor that holds the folder until closed, or None if another has it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    except OSError:  # A filesystem with no locks is no reason not to record.
        pass
    return descriptor


def is_in_use(folder: Path) -> bool:
    """Return whether a running process is recording into, or finishing, this folder."""
    descriptor = lock_folder(folder)
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is None


class Journal:
    """Appends to a new folder. After a failed write it must not be used again."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            raise WriteError(f'{folder} exists: recover or remove it first') from None
        self._lock = lock_folder(folder)
        self._archive = open(folder / ARCHIVE, 'xb', buffering=0)  # noqa: SIM115
        self._journal = open(folder / JOURNAL, 'xb', buffering=0)  # noqa: SIM115
        self.archive_size = self._synced_size = 0
        self.journal_size = _write(self._journal, _MAGIC)
        #: The bytes of rows that finishing will copy into the archive.
        self.row_bytes = 0
        self._entries: list[Piece] = []
        sync(folder)
        sync(folder.parent)

    def append(self, piece: Piece, packed: bytes) -> None:
        """Add an entry to the archive. It counts from the next commit on."""
        self._entries.append(piece._replace(offset=self.archive_size, length=len(packed)))
        self.archive_size += _write(self._archive, packed)

    def commit(
        self, rows: Sequence[Packed], provisional: Sequence[Packed], changes: Mapping[str, Any]
    ) -> None:
        """Make all so far durable. `provisional` counts only until the next commit."""
        if self.archive_size > self._synced_size:
            os.fsync(self._archive.fileno())
            self._synced_size = self.archive_size
        text = compress(dump_json(changes)) if changes else b''
        lasting = len(self._entries) + len(rows)
        pieces, self._entries = self._entries, []
        start = self.journal_size + _HEAD.size + (lasting + len(provisional)) * _PIECE_BYTES
        offset = start = start + len(text)
        for piece, packed in (*rows, *provisional):
            pieces.append(piece._replace(offset=-offset, length=len(packed)))
            offset += len(packed)
        head = _HEAD.pack(self.archive_size, lasting, len(provisional), len(text), offset - start)
        data = (packed for _, packed in (*rows, *provisional))
        record = b''.join((head, np.array(pieces, '<i8').tobytes(), text, *data))
        checksum = deflate.crc32(record).to_bytes(4, 'little')
        self.journal_size += _write(self._journal, record + checksum)
        os.fsync(self._journal.fileno())
        self.row_bytes += sum(len(packed) for _, packed in rows)

    def close(self) -> None:
        """Close the files and release the folder."""
        self._archive.close()
        self._journal.close()
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None


def _write(file: BinaryIO, data: bytes) -> int:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
    return len(data)


@dataclass
class Committed:
    """The state after the last sound commit. `unread` counts the journal's bytes after it."""

    archive_size: int
    index: np.ndarray
    manifest: dict[str, Any]
    unread: int


def read_journal(folder: Path, trusted: bool = False) -> Committed:
    """Replay the commits of a folder, up to the first that is torn or damaged.

    A journal that was just written without fault is `trusted`, and its data is skipped unread.
    """
    archive = folder / ARCHIVE
    available = archive.stat().st_size if archive.exists() else 1 << 63
    manifest: dict[str, Any] = {}
    lasting, provisional, archive_size = bytearray(), b'', 0
    with open(folder / JOURNAL, 'rb') as file:
        if not _MAGIC.startswith(file.read(len(_MAGIC))):
            raise FormatError(f'{folder}: its journal is damaged, or of a later release')
        end, position = os.fstat(file.fileno()).st_size, file.tell()
        for record in _records(file, end, trusted):
            size, kept, for_now, text_bytes, _ = _HEAD.unpack_from(record)
            if size > available:
                break
            middle = _HEAD.size + kept * _PIECE_BYTES
            text = middle + for_now * _PIECE_BYTES
            lasting += record[_HEAD.size : middle]
            provisional, archive_size = record[middle:text], size
            if text_bytes:
                manifest.update(load_json(decompress(record[text : text + text_bytes])))
            position = file.tell()
    index = np.frombuffer(lasting + provisional, '<i8').reshape(-1, PIECE_WIDTH)
    return Committed(archive_size, index, manifest, end - position)


def _records(file: BinaryIO, end: int, trusted: bool) -> Iterable[bytes]:
    while len(head := file.read(_HEAD.size)) == _HEAD.size:
        _, lasting, provisional, text_bytes, data_bytes = _HEAD.unpack(head)
        length = (lasting + provisional) * _PIECE_BYTES + text_bytes + data_bytes
        if length + 4 > end - file.tell():
            return
        if trusted:
            record = head + file.read(length - data_bytes)
            file.seek(data_bytes + 4, os.SEEK_CUR)
            yield record
            continue
        file.seek(-_HEAD.size, os.SEEK_CUR)
        record = file.read(_HEAD.size + length)
        if file.read(4) != deflate.crc32(record).to_bytes(4, 'little'):
            return
        yield record
