"""The spool: messages on disk as they arrived, until the recording has taken them in.

It is the folder ``spool`` of an unfinished recording. Its files are runs of checksummed records,
and each is deleted once all of its messages are in a commit.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import struct
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError, WriteError
from skelarm_recording.files import sync, write_all
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.buffers import deflate
from skelarm_recording.messages.topics import Topic
from skelarm_recording.sampling.chunk import Chunk

SPOOL = 'spool'
FILE_BYTES = 16 << 20
#: A chunk's number, the lengths of the description and the data, their CRC-32, and the head's.
_HEAD = struct.Struct('<QIQII')
_COLUMNS = 8


class Place(NamedTuple):
    """Where a record lies."""

    name: str
    offset: int


class SpoolFile:
    """A new file of records. A `path` may be relative to the descriptor of a `folder`.

    Attributes
    ----------
    topics
        Those that it has described. Later records only give their places in this list.
    """

    def __init__(self, path: Path, folder: int | None = None) -> None:
        self.path, self.topics = path, list[Topic]()
        self.size, self.last_number, self.last_arrival = 0, 0, -1
        self._synced_size = 0
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        self._descriptor = os.open(path, flags, 0o666, dir_fd=folder)

    def write(self, number: int, chunk: Chunk) -> None:
        """Append a chunk. It is durable after `sync`."""
        batches = chunk.batches
        new = [t for t in dict.fromkeys(batch.topic for batch in batches) if t not in self.topics]
        self.topics += new
        description = {
            'topics': [topic.to_dict() for topic in new],
            'batches': [(self.topics.index(batch.topic), len(batch)) for batch in batches],
            'readings': chunk.clock.shape[1],
            **{key: getattr(chunk, key) for key in ('is_backlog', 'command', 'losses', 'events')},
        }
        parts = [json.dumps(description).encode(), chunk.clock.astype('<i8').tobytes()]
        if batches:
            every = Batch.joined(batches)
            table = np.vstack([every.table[: _COLUMNS - 1], list(map(len, every.payloads))])
            parts += table.astype('<i8').tobytes(), *every.payloads
            self.last_arrival = max(self.last_arrival, int(every.arrival.max()))
        body = b''.join(parts)
        head = _HEAD.pack(number, len(parts[0]), len(body), deflate.crc32(body), 0)[:-4]
        write_all(self._descriptor, head + struct.pack('<I', deflate.crc32(head)))
        write_all(self._descriptor, body)
        self.size += _HEAD.size + len(body)
        self.last_number = max(self.last_number, number)

    def sync(self) -> None:
        """Make what was written durable. WriteError if the file has been deleted."""
        if self._descriptor >= 0 and self.size > self._synced_size:
            os.fsync(self._descriptor)
            self._synced_size = self.size
            if not os.fstat(self._descriptor).st_nlink:
                raise WriteError(f'the spool file {self.path} has been deleted')

    def close(self) -> None:
        """Close it, if it is open."""
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)


class Spool:
    """One thread writes to it, while another reads, moves and trims it."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / SPOOL
        self.path.mkdir()
        sync(folder)
        self._folder = os.open(self.path, os.O_RDONLY)
        self._files: dict[str, SpoolFile] = {}
        self._names = (f'{number:09}' for number in itertools.count())
        self._name = ''
        self._lock = threading.Lock()

    def write(self, number: int, chunk: Chunk) -> Place:
        """Append a chunk, or more of an earlier one. It is durable after `sync`."""
        if not self._name or self._files[self._name].size >= FILE_BYTES:
            self._begin_file()
        place = Place(self._name, self._files[self._name].size)
        self._files[self._name].write(number, chunk)
        return place

    def _begin_file(self) -> None:
        if self._name:
            self.sync()
            self._files[self._name].close()
        name = next(self._names)
        file = SpoolFile(Path(name), self._folder)
        with contextlib.suppress(OSError):  # Some filesystems cannot.
            os.fsync(self._folder)
        with self._lock:
            self._name, self._files[name] = name, file

    def sync(self) -> None:
        """Make what was written durable."""
        self._files[self._name].sync()

    def read(self, place: Place) -> Chunk:
        """Return a chunk that was written."""
        with open(os.open(place.name, os.O_RDONLY, dir_fd=self._folder), 'rb') as file:
            file.seek(place.offset)
            return next(read_records(file, list(self._files[place.name].topics)))[1]

    def release(self, number: int, arrival: float) -> None:
        """Delete what holds only chunks up to `number`, and messages from before `arrival`."""
        with self._lock:
            files = [item for item in self._files.items() if item[0] != self._name]
        for name, file in files:
            if file.last_number <= number and file.last_arrival < arrival:
                os.unlink(name, dir_fd=self._folder)
                with self._lock:
                    del self._files[name]

    def move(self, folder: Path) -> None:
        """Move it to the folder of the next part."""
        self.path = self.path.rename(folder / SPOOL)
        sync(folder)

    def close(self) -> None:
        """Close the files."""
        if self._name:
            self._files[self._name].close()
        if self._folder >= 0:
            os.close(self._folder)
        self._folder = -1


def remove_spool(folder: Path) -> None:
    """Delete the spool of an unfinished recording, if it has one."""
    for path in _spool_files(folder):
        path.unlink()
    with contextlib.suppress(OSError):  # What someone else put there stays.
        (folder / SPOOL).rmdir()


def _spool_files(folder: Path) -> list[Path]:
    return [] if (folder / SPOOL).is_symlink() else sorted((folder / SPOOL).glob('[0-9]' * 9))


class SpoolReader:
    """The spool as it was on opening, even if a recorder goes on trimming it.

    Attributes
    ----------
    damage
        A sentence on each part that could not be read, other than a torn last record.
    """

    def __init__(self, folder: Path) -> None:
        self.damage: list[str] = []
        self._files: list[BinaryIO] = []
        for path in _spool_files(folder):
            with contextlib.suppress(FileNotFoundError):
                self._files.append(open(path, 'rb'))  # noqa: SIM115

    def close(self) -> None:
        """Close the files."""
        for file in self._files:
            file.close()

    def chunks(self) -> Iterator[tuple[int, Chunk]]:
        """Yield each chunk with its number, in order, and whole even if written in pieces."""
        places: dict[int, list[tuple[BinaryIO, int, list[Topic]]]] = {}
        for file in self._files:
            topics: list[Topic] = []
            file.seek(0)
            for number, _, start in read_records(file, topics, self.damage):
                places.setdefault(number, []).append((file, start, topics))
        for number in sorted(places):
            pieces = []
            for file, start, topics in places[number]:
                file.seek(start)
                pieces.append(next(read_records(file, list(topics)))[1])
            pieces[0].batches += (batch for piece in pieces[1:] for batch in piece.batches)
            yield number, pieces[0]


def read_records(
    file: BinaryIO, topics: list[Topic], damage: list[str] | None = None
) -> Iterator[tuple[int, Chunk, int]]:
    """Yield the number, chunk and offset of each record, adding the topics that it describes."""
    while len(head := file.read(_HEAD.size)) == _HEAD.size and any(head):
        number, text_bytes, length, checksum, own_checksum = _HEAD.unpack(head)
        is_framed = own_checksum == deflate.crc32(head[:-4])
        start = file.tell()
        if is_framed and length > os.fstat(file.fileno()).st_size - start:
            return
        try:
            body = file.read(length if is_framed else 0)
            if not is_framed or deflate.crc32(body) != checksum:
                raise ValueError('its checksum is wrong')
            chunk = _chunk(body, text_bytes, topics)
        except (ValueError, LookupError, TypeError) as error:
            text = (
                f'{"/".join(Path(str(file.name)).parts[-2:])} is damaged at byte {start} ({error})'
            )
            if damage is None:
                raise FormatError(text) from error
            damage += [text] * (text not in damage)
            if not is_framed:
                return
        else:
            yield number, chunk, start - _HEAD.size


def _chunk(body: bytes, at: int, topics: list[Topic]) -> Chunk:
    description = json.loads(body[:at])
    topics += (Topic(**topic) for topic in description['topics'])
    clock = np.frombuffer(body, '<i8', 2 * description['readings'], at).reshape(2, -1).copy()
    chunk = Chunk([], clock, description['is_backlog'], description['command'])
    chunk.events = description.get('events', [])
    chunk.losses.update({name: Counter(each) for name, each in description['losses'].items()})
    counts = [count for _, count in description['batches']]
    table = np.frombuffer(body, '<i8', _COLUMNS * sum(counts), at + clock.nbytes).reshape(
        _COLUMNS, -1
    )
    ends = (at + clock.nbytes + table.nbytes + np.append(0, table[-1].cumsum())).tolist()
    payloads = [body[start:end] for start, end in itertools.pairwise(ends)]
    edges = itertools.pairwise([0, *itertools.accumulate(counts)])
    for (number, _), (first, end) in zip(description['batches'], edges, strict=True):
        chunk.batches.append(
            Batch(
                topics[number],
                payloads[first:end],
                np.pad(table[:-1, first:end], [(0, 2), (0, 0)]),
            )
        )
    return chunk
