"""What the three kinds of bag file have in common."""

from __future__ import annotations

import contextlib
import mmap
import struct
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats import naming
from skelarm_recording.formats.bag.storage.spool import KeptArray, Spool
from skelarm_recording.formats.mcap.compression import MAX_CHUNK_BYTES

#: How many bytes of messages are read at once from a file that has no chunks of its own.
GROUP_BYTES = 1 << 20
#: What parsing a damaged record can raise. FormatError is a ValueError.
DAMAGE_ERRORS = (ValueError, KeyError, struct.error)
UNFINISHED = 'it is unfinished: its recorder was killed, or it is cut off'
_CACHE_BYTES = 16 << 20


class Connection(NamedTuple):
    """A topic as one file describes it."""

    topic: str
    type: str
    serialization: str = 'cdr'
    definition: str = ''
    definition_format: str = ''
    reliable: bool = True
    latched: bool = False
    qos: str = ''
    type_hash: str = ''


class MessageIndex(NamedTuple):
    """The receive time, connection id and offset or row id of each message, in file order."""

    times: np.ndarray
    ids: np.ndarray
    places: np.ndarray

    @classmethod
    def of_rows(cls, rows: Sequence[tuple[int, int, int]]) -> MessageIndex:
        """Return the index of messages that were found one by one."""
        return cls(*np.array(rows, np.uint64).astype(np.int64).reshape(-1, 3).T)


class StoredChunk(NamedTuple):
    """Messages that are read together.

    Attributes
    ----------
    first_ns, last_ns, ids
        Their least and greatest time, and their connections.
    location
        What their `storage` finds them by.
    kept_index
        The three arrays of their `MessageIndex`, end to end, if that has been read.
    """

    first_ns: int
    last_ns: int
    ids: frozenset[int]
    storage: Storage
    location: tuple
    kept_index: KeptArray | None = None

    def read_index(self) -> MessageIndex:
        """Return the index, or raise FormatError."""
        if self.kept_index is None:
            return self.storage.read_index(self.location)
        return MessageIndex(*self.kept_index[:].reshape(3, -1))


class Storage(ABC):
    """One file of a bag. Any thread may load its chunks.

    Attributes
    ----------
    connections
        By id. A chunk's connections are known once that chunk has been yielded.
    damage
        Why the file is not whole, known once `chunks` has ended.
    lacks_checksums
        Whether any messages that have been read had no checksum.
    distro, note
        The ROS distribution that wrote the file, and the metadata that we stored in it.
    description
        The YAML in which rosbag2 describes the file.
    """

    #: What a file of this kind is called when it `lacks_checksums`.
    KIND: str

    def __init__(self, path: Path, spool: Spool | None = None) -> None:
        self.path = path
        self.connections: dict[int, Connection] = {}
        self.damage: list[str] = []
        self.lacks_checksums = False
        self.distro = ''
        self.note = ''
        self.description = ''
        self.attachments = 0
        self._spool = spool or Spool()
        self._id_sets: dict[frozenset[int], frozenset[int]] = {}
        self._contents: dict[tuple, Any] = {}

    @abstractmethod
    def chunks(self) -> Iterator[StoredChunk]:
        """Walk the file once, reading as little of the messages as its indexes allow."""

    @abstractmethod
    def load(self, location: tuple, places: np.ndarray) -> Sequence[bytes]:
        """Return the messages at some places in a chunk, or raise FormatError.

        They may be `PackedPayloads`, which hold on to the whole chunk.
        """

    def read_index(self, location: tuple) -> MessageIndex:
        """Return the index of a chunk that was yielded without one, or raise FormatError."""
        raise NotImplementedError

    def sending(self, location: tuple, places: np.ndarray) -> np.ndarray:
        """Return, shaped (2, N), their send times and sequence numbers, or 0 where unknown."""
        return np.zeros((2, len(places)), np.int64)

    def clear_cache(self) -> None:
        """Free the cached chunk contents."""
        self._contents = {}

    def close(self) -> None:
        """Let go of what it holds."""
        self.clear_cache()

    def _indexed_chunk(self, location: tuple, index: MessageIndex) -> Iterator[StoredChunk]:
        """Yield the chunk of an index that has been read, unless it is empty."""
        if len(index.times):
            first_ns = int(index.times.min())
            last_ns = int(index.times.max())
            ids = frozenset(index.ids.tolist())
            ids = self._id_sets.setdefault(ids, ids)  # Most chunks can share one.
            kept = self._spool.keep(np.concatenate(index))
            yield StoredChunk(first_ns, last_ns, ids, self, location, kept)


class ChunkedStorage(Storage):
    """A file of compressed chunks: MCAP or a ROS 1 bag.

    A chunk's `location` is the arguments of `_content`, and starts with the chunk's offset.
    """

    _content: Callable[..., Any]

    def __init__(self, path: Path, spool: Spool | None = None) -> None:
        super().__init__(path, spool)
        # A bag may have thousands of files, so each is opened only to be read. But a recorder
        # moves the file out of its unfinished folder when it ends, so that one is held open.
        self._held: BinaryIO | None = None
        self._held_lock = threading.Lock()
        if path.parent.name.endswith(naming.UNFINISHED):
            self._held = path.open('rb', buffering=0)

    def close(self) -> None:
        super().close()
        if self._held:
            self._held.close()

    @contextlib.contextmanager
    def _file_at(self, offset: int) -> Iterator[BinaryIO]:
        """Give the file to this thread alone, at an offset."""
        if self._held:
            with self._held_lock:
                self._held.seek(offset)
                yield self._held
        else:
            with open(self.path, 'rb', buffering=0) as file:
                file.seek(offset)
                yield file

    @abstractmethod
    def _scan(self, location: tuple) -> MessageIndex:
        """Index a chunk by reading its records."""

    def _read(self, offset: int, size: int) -> bytes:
        with self._file_at(offset) as file:
            return read_exactly(file, size)

    @contextlib.contextmanager
    def _opened(self, location: tuple) -> Iterator[Any]:
        """Give a chunk's content, and cache the last few for the other topics in them."""
        try:
            cache = self._contents
            content = cache.get(location)
            if content is None:
                keep = 1 if sum(map(len, cache.values())) > _CACHE_BYTES else 2
                content = self._content(*location)
                self._contents = {**dict(list(cache.items())[-keep:]), location: content}
            yield content
        except DAMAGE_ERRORS as error:
            raise FormatError(f'the chunk at byte {location[0]} is skipped: {error}') from error

    def _chunk(self, location: tuple, index: MessageIndex | None = None) -> Iterator[StoredChunk]:
        """Yield a chunk unless it is empty or damaged. One with no `index` is scanned."""
        try:
            index = index or self._scan(location)
        except FormatError as error:
            self.damage.append(str(error))
        else:
            yield from self._indexed_chunk(location, index)


def mapped(file: BinaryIO, start: int, end: int) -> memoryview:
    """Return bytes `start` to `end` of a `file`. Only the pages that are used will be read."""
    first = start - start % mmap.ALLOCATIONGRANULARITY
    pages = mmap.mmap(file.fileno(), end - first, access=mmap.ACCESS_READ, offset=first)
    return memoryview(pages)[start - first :]


def read_exactly(file: BinaryIO, size: int) -> bytes:
    """Read `size` bytes, a length that the file itself gave."""
    if size > MAX_CHUNK_BYTES:
        raise FormatError(f'a record claims {size} bytes, and the limit is {MAX_CHUNK_BYTES}')
    data = file.read(size)
    if len(data) != size:
        raise FormatError('the file ends within a record')
    return data
