"""Arrays that grow with a run, kept in a temporary file so that they take no memory."""

from __future__ import annotations

import mmap
import tempfile
from typing import IO

import numpy as np

from skelarm_recording.files import write_all

#: A spool leaves this many bytes where they are, so that a short run needs no file.
MEMORY_BYTES = 4 << 20
#: Each file is sparse, and is mapped once: a map for each array would use up descriptors.
_FILE_BYTES = 256 << 20


class ArraySpool:
    """Moves arrays to disk. They outlive it, and their file goes with the last of them."""

    def __init__(self) -> None:
        self._seen_bytes = 0
        self._file: IO[bytes] | None = None
        self._maps: list[mmap.mmap] = []

    def __enter__(self) -> ArraySpool:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._file:
            self._file.close()

    def keep(self, array: np.ndarray) -> np.ndarray:
        """Return an equal array, not to be changed. Where the disk has no room, it is the same."""
        self._seen_bytes += array.nbytes
        if self._seen_bytes <= MEMORY_BYTES or not array.size:
            return array
        try:
            file = self._file_with_room(array.nbytes)
            offset = file.tell()
            write_all(file.fileno(), array.tobytes())
            file.seek(offset + array.nbytes + -array.nbytes % 8)
        except OSError:
            return array
        return np.frombuffer(self._maps[-1], array.dtype, array.size, offset).reshape(array.shape)

    def forget_pages(self) -> None:
        """Give back the memory of what has been read. It is read again when it is next used."""
        for each in self._maps:
            each.madvise(mmap.MADV_DONTNEED)

    def _file_with_room(self, size: int) -> IO[bytes]:
        if self._file is None or self._file.tell() + size > len(self._maps[-1]):
            file = tempfile.TemporaryFile(prefix='skelarm-', buffering=0)  # noqa: SIM115
            file.truncate(max(size, _FILE_BYTES))
            self._maps.append(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            if self._file:
                self._file.close()
            self._file = file
        return self._file
