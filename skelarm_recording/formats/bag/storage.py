"""What the three kinds of bag file have in common."""

from __future__ import annotations

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.extras import require

MAX_CHUNK_BYTES = 1 << 30
#: How many bytes of messages are read at once from a file that has no chunks of its own.
RUN_BYTES = 1 << 20
ZSTD_MAGIC = b'\x28\xb5\x2f\xfd'

#: A message in a file: its receive time in nanoseconds, its connection's id, and its bytes.
Record = tuple[int, int, bytes]


class Connection(NamedTuple):
    """A topic as one file describes it."""

    topic: str
    type: str
    serialization: str = 'cdr'
    definition: str = ''
    definition_format: str = ''
    reliable: bool = True
    latched: bool = False


class Chunk(NamedTuple):
    """Messages that are read together, with the time and connection of each in file order."""

    times: np.ndarray
    ids: np.ndarray
    load: Callable[[], list[Record]]


class Storage(ABC):
    """One file of a bag. It holds no file open, so any thread may load its chunks.

    Attributes
    ----------
    connections
        By id. It describes a chunk's messages by the time that chunk is yielded.
    damage
        Why the file is not whole, known once `chunks` has ended.
    distro, note
        The ROS distribution that wrote the file, and what this package stored in it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.connections: dict[int, Connection] = {}
        self.damage: list[str] = []
        self.distro = ''
        self.note = ''
        self.attachments = 0

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]:
        """Walk the file once, reading as little of the messages as its indexes allow."""

    def _read(self, offset: int, size: int) -> bytes:
        with self.path.open('rb') as file:
            file.seek(offset)
            return read_exactly(file, size)

    def _scanned(self, load: Callable[..., list[Record]], *where: object) -> Iterator[Chunk]:
        """Describe a chunk that has no index by reading it."""
        try:
            records = load(*where)
        except FormatError as error:
            self.damage.append(str(error))
            return
        times = np.array([record[0] for record in records], np.uint64).astype(np.int64)
        ids = np.array([record[1] for record in records], np.int64)
        yield Chunk(times, ids, functools.partial(load, *where))


def read_exactly(file: BinaryIO, size: int) -> bytes:
    """Read `size` bytes, a length that the file itself gave."""
    if size > MAX_CHUNK_BYTES:
        raise FormatError(f'a record claims {size} bytes, and the limit is {MAX_CHUNK_BYTES}')
    data = file.read(size)
    if len(data) != size:
        raise FormatError('the file ends within a record')
    return data


def decompress(data: bytes, method: str, limit: int = MAX_CHUNK_BYTES) -> bytes:
    """Expand at most `limit` bytes."""
    if method in ('', 'none'):
        return data
    if limit > MAX_CHUNK_BYTES:
        raise FormatError(f'a chunk claims {limit} bytes, and the limit is {MAX_CHUNK_BYTES}')
    modules = {'zstd': 'zstandard', 'lz4': 'lz4.frame', 'bz2': 'bz2'}
    if method not in modules:
        raise FormatError(f'the compression {method[:20]!r} is unknown')
    library = require(modules[method], 'bag', 'Reading a compressed bag')
    try:
        if method == 'lz4':
            return library.LZ4FrameDecompressor().decompress(data, limit)
        if method == 'bz2':
            return library.BZ2Decompressor().decompress(data, limit)
        stated = library.frame_content_size(data)
        reader = library.ZstdDecompressor().stream_reader(data)
        return reader.read(limit if stated < 0 else min(stated, limit))
    except (RuntimeError, OSError, getattr(library, 'ZstdError', OSError)) as error:
        raise FormatError(f'its {method} data is damaged ({error})') from error


def offered_qos(profiles: str) -> tuple[bool, bool]:
    """Return whether every publisher was reliable, and whether every one was latched.

    Up to metadata version 8 the YAML holds numbers, and from version 9 names.
    """
    reliability = re.findall(r'reliability: *(\w+)', profiles)
    durability = re.findall(r'durability: *(\w+)', profiles)
    return (
        not {'2', 'best_effort'} & set(reliability),
        bool(durability) and set(durability) <= {'1', 'transient_local'},
    )
