"""The journal of version 1 or 2: checksummed commits of the archive's size and of new rows."""

from __future__ import annotations

import contextlib
import os
import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac.index import (
    INDEX_WIDTH,
    KEY,
    LENGTH,
    OFFSET,
    IndexRow,
    index_row_of,
    key_of,
)
from skelarm_recording.formats.lac.manifest import MANIFEST, load_json
from skelarm_recording.formats.lac.members import OpenFile
from skelarm_recording.formats.lac.packing import decompress, unpack_entry
from skelarm_recording.formats.unfinished import ARCHIVE
from skelarm_recording.messages.buffers import MAX_MEMBER_BYTES, deflate

JOURNAL = 'journal'
MAGIC = b'skelarm_recording journal 2\n'
#: Archive size; counts of lasting and provisional index rows; bytes of changes and of data.
HEAD = struct.Struct('<QIIIQ')
INDEX_ROW_BYTES = 8 * INDEX_WIDTH
#: The key of the one provisional entry of version 2, which holds what changes with every commit.
STATE_KEY = key_of('state')
_HEADS = np.dtype(
    [('size', '<u8'), ('lasting', '<u4'), ('provisional', '<u4'), ('text', '<u4'), ('data', '<u8')]
)
_WINDOW = 1 << 20
#: A torn last commit is smaller than this.
_TORN_BYTES = 64 << 20


@dataclass
class JournalContents:
    """The contents of an unfinished recording, as of its last intact commit.

    Attributes
    ----------
    index
        The index of the archive. What has a negative offset lies in the journal.
    state
        The size of the ``bag``, and the ``checkpoint`` that says how much of the spool it holds.
    damage
        A sentence on each part that could not be read, other than a torn last commit.
    """

    archive_size: int = 0
    index: np.ndarray = field(default_factory=lambda: np.empty((0, INDEX_WIDTH), '<i8'))
    manifest: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)
    damage: list[str] = field(default_factory=list)


def has_journal(folder: Path) -> bool:
    """Return whether an earlier release left this folder."""
    return os.path.lexists(folder / JOURNAL)


def read_journal(folder: Path) -> JournalContents:
    """Replay the commits of a folder, before and after any damage."""
    archive = folder / ARCHIVE
    with contextlib.closing(OpenFile(folder / JOURNAL)) as file:
        end = file.size
        available = archive.stat().st_size if archive.exists() else 1 << 63
        if re.match(rb'skelarm_recording journal (?![12]\n)\d+\n', file.read(0, 64)):
            raise FormatError(f'{folder}: its journal is of a later release')
        found = JournalContents()
        lasting = bytearray()
        provisional = b''
        position = len(MAGIC)
        while position < end:
            start = position
            record = _record(file, position, end)
            if record is None:
                start, record = _next_record(file, position, end, found.archive_size, available)
                if record is not None or not _is_torn(file, position, end):
                    found.damage.append(f'its journal is damaged from byte {position} to {start}')
                if record is None:
                    break
            size, kept, for_now, text_bytes, _ = HEAD.unpack_from(record)
            if size > available:
                found.damage.append(
                    f'its {ARCHIVE} ends {size - available} bytes or more too early'
                )
                break
            middle = HEAD.size + kept * INDEX_ROW_BYTES
            if start > position and archive.exists():
                offsets = np.frombuffer(record[HEAD.size : middle], '<i8')[OFFSET::INDEX_WIDTH]
                lasting += _rescan(archive, found, int(offsets[offsets >= 0].min(initial=size)))
            text = middle + for_now * INDEX_ROW_BYTES
            lasting += record[HEAD.size : middle]
            provisional = record[middle:text]
            found.archive_size = size
            if text_bytes:
                found.manifest.update(load_json(decompress(record[text : text + text_bytes])))
            position = start + _length(record)
        last = np.frombuffer(provisional, '<i8').reshape(-1, INDEX_WIDTH)
        # In version 1, the rows and frames that a stop would have added are provisional.
        if len(last) and last[0, KEY] == STATE_KEY:
            packed = file.read(-int(last[0, OFFSET]), int(last[0, LENGTH]))
            found.state = load_json(decompress(packed))
            found.manifest['health'] = found.state.get('health', {})
            provisional = b''
    found.index = np.frombuffer(lasting + provisional, '<i8').reshape(-1, INDEX_WIDTH)
    return found


def _length(head: bytes) -> int:
    _, lasting, provisional, text_bytes, data_bytes = HEAD.unpack_from(head)
    return HEAD.size + (lasting + provisional) * INDEX_ROW_BYTES + text_bytes + data_bytes + 4


def _record(file: OpenFile, at: int, end: int) -> bytes | None:
    head = file.read(at, HEAD.size)
    if len(head) < HEAD.size or (length := _length(head)) > min(end - at, 2 * MAX_MEMBER_BYTES):
        return None
    record = file.read(at, length)
    checksum = deflate.crc32(memoryview(record)[:-4]).to_bytes(4, 'little')
    return record if record.endswith(checksum) else None


def _is_torn(file: OpenFile, at: int, end: int) -> bool:
    """Return whether the journal ends in a commit that was cut short, or in unwritten space."""
    if end - at > _TORN_BYTES:
        return False
    rest = file.read(at, end - at).rstrip(b'\0')
    if len(rest) < HEAD.size:
        return True
    # The last entry ends where the commit does, so a head that disagrees with it is damaged.
    _, lasting, provisional, _, data_bytes = HEAD.unpack_from(rest)
    last = rest[HEAD.size + (lasting + provisional - 1) * INDEX_ROW_BYTES :][:INDEX_ROW_BYTES]
    if data_bytes and len(last) == INDEX_ROW_BYTES:
        index_row = IndexRow(*np.frombuffer(last, '<i8').tolist())
        if index_row.length - index_row.offset + 4 != at + _length(rest):
            return False
    return len(rest) < _length(rest) - 1 or end - at < _length(rest)


def _next_record(
    file: OpenFile, after: int, end: int, least_size: int, most_size: int
) -> tuple[int, bytes | None]:
    """Find the next intact commit, by trying each offset whose bytes could be a head."""
    for first in range(after + 1, end - HEAD.size, _WINDOW):
        data = file.read(first, min(_WINDOW + HEAD.size - 1, end - first))
        heads = np.ndarray(len(data) - HEAD.size + 1, _HEADS, data, strides=(1,))
        possible = (heads['size'] >= max(least_size, 1)) & (heads['size'] <= most_size)
        possible &= (heads['lasting'] < 1 << 16) & (heads['provisional'] < 1 << 12)
        possible &= (heads['text'] < 1 << 26) & (heads['data'] < 1 << 28)
        for at in (first + np.flatnonzero(possible)).tolist():
            if record := _record(file, at, end):
                return at, record
    return end, None


def _rescan(archive: Path, found: JournalContents, end: int) -> bytes:
    """Return index rows for the entries that a damaged commit listed, and take its manifest."""
    index_rows = []
    with (
        contextlib.closing(OpenFile(archive)) as file,
        contextlib.suppress(FormatError, zlib.error),
    ):
        for offset, packed in _members(file, found.archive_size, end):
            name, content = unpack_entry(packed)
            index_rows.append(
                index_row_of(name, content)._replace(offset=offset, length=len(packed))
            )
            if name == MANIFEST:
                found.manifest.update(load_json(content))
    return np.array(index_rows, '<i8').tobytes()


def _members(file: OpenFile, start: int, end: int) -> Iterator[tuple[int, bytes]]:
    while start < end:
        inflater = zlib.decompressobj(31)
        at = start
        while not inflater.eof and (packed := file.read(at, min(1 << 16, end - at))):
            inflater.decompress(packed)
            at += len(packed) - len(inflater.unused_data)
        yield start, file.read(start, at - start)
        start = max(at, start + 1)
