"""What the archive of an unfinished recording holds, found by reading it from its start."""

from __future__ import annotations

import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac.index import INDEX_WIDTH, OFFSET, index_row_of
from skelarm_recording.formats.lac.manifest import MANIFEST, PROGRESS, load_json
from skelarm_recording.formats.lac.packing import GZIP_MAGIC, entry_of
from skelarm_recording.formats.lac.progress import ENDED, OPEN, Progress, apply_changes
from skelarm_recording.formats.mcap.salvage import FileBytes, file_bytes, is_unwritten
from skelarm_recording.messages.buffers import MAX_MEMBER_BYTES, deflate

_MEMBER_START = GZIP_MAGIC + b'\x08\x00'
_FIRST_READ_BYTES = 1 << 12


@dataclass
class Committed:
    """The whole entries of an archive, and its last commit.

    Attributes
    ----------
    index
        Its entries in the order of writing, also those after the commit.
    size, end
        Where the commit ends, and where the last of the entries does.
    manifest, later_manifest
        The stored form as of the commit, and the last copy after it.
    damage
        A sentence on each stretch that cannot be read, other than a torn last entry.
    """

    index: np.ndarray = field(default_factory=lambda: np.empty((0, INDEX_WIDTH), '<i8'))
    size: int = 0
    end: int = 0
    progress: Progress = field(default_factory=Progress)
    manifest: dict[str, Any] = field(default_factory=dict)
    later_manifest: dict[str, Any] = field(default_factory=dict)
    damage: list[str] = field(default_factory=list)

    def drop_uncommitted(self) -> None:
        """Forget the entries after the commit."""
        self.index = self.index[self.index[:, OFFSET] < self.size]
        self.end = self.size
        self.later_manifest = {}


class _Member(NamedTuple):
    start: int
    end: int
    name: str
    content: memoryview


def read_committed(archive: Path, has_log: bool) -> Committed:
    """Read an archive that may be missing, cut off or damaged.

    While a part still `has_log`, its handing over to the next part does not count.
    """
    found = Committed()
    rows = array.array('q')
    if not archive.exists():
        return found
    with archive.open('rb') as file:
        data = file_bytes(file)
    last_copy = None
    for member in _members(data, found.damage):
        if member.name == PROGRESS:
            progress = Progress.from_dict(load_json(member.content))
            if progress.state == ENDED and has_log:
                break
            apply_changes(found.manifest, progress.changes)
            found.progress = progress
            found.size = found.end = member.end
            last_copy = None
            if progress.state != OPEN:  # What follows is an ending, which is written again.
                break
            continue
        if member.name == MANIFEST:
            last_copy = member.content
        index_row = index_row_of(member.name, member.content)
        rows.extend(index_row._replace(offset=member.start, length=member.end - member.start))
        found.end = member.end
    found.index = np.array(rows, '<i8').reshape(-1, INDEX_WIDTH)
    found.later_manifest = load_json(last_copy) if last_copy else {}
    return found


def _members(data: FileBytes, damage: list[str]) -> Iterator[_Member]:
    """Yield each tar entry that is whole, looking for the next after one that is not."""
    start = end = 0
    is_cut_off = False
    while 0 <= start < len(data):
        try:
            member = _member_at(data, start)
        except (FormatError, deflate.error, EOFError) as error:
            is_cut_off |= start == end and isinstance(error, EOFError)
            start = data.find(_MEMBER_START, start + 1)
            continue
        if start > end:
            damage.append(f'its archive is damaged from byte {end} to {start}')
        yield member
        start = end = member.end
        is_cut_off = False
    if not is_cut_off and not is_unwritten(data, end):
        damage.append(f'its archive is damaged from byte {end} to {len(data)}')


def _member_at(data: FileBytes, start: int) -> _Member:
    inflater = deflate.decompressobj(31)
    parts = []
    at = start
    step = _FIRST_READ_BYTES
    room = MAX_MEMBER_BYTES
    while not inflater.eof:
        packed = data[at : at + step]
        if not packed:
            raise EOFError
        parts.append(inflater.decompress(packed, room + 1))
        room -= len(parts[-1])
        if room < 0:
            raise FormatError('an entry is too large')
        at += len(packed)
        step = min(4 * step, 1 << 20)
    return _Member(start, at - len(inflater.unused_data), *entry_of(b''.join(parts)))
