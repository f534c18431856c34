"""Writing a zip of ``.npy`` members, which ``numpy.savez`` would need whole in memory."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.sklog.npz import ArrayLayout, escape
from skelarm_recording.messages.buffers import Buffer, array_bytes, deflate


def write_npz(
    path: Path,
    layouts: Mapping[str, ArrayLayout],
    blocks: Iterable[Mapping[str, Any]],
    last: Callable[[], Mapping[str, np.ndarray]],
) -> None:
    """Write arrays whose rows arrive side by side, then the small arrays that `last` gives.

    Uncompressed, each member has a known place in the file, so one pass fills them all.

    Parameters
    ----------
    path
        The ``.npz`` file.
    layouts
        By name, the final shape and type of each array.
    blocks
        Each has the next rows of every array.
    last
        Called once the blocks have ended.
    """
    members = {}
    ends = {}
    with path.open('wb') as file:
        for name, layout in layouts.items():
            header = npy_header(layout)
            member = _zip_entry(name)
            members[name] = member
            member.file_size = len(header) + layout.nbytes
            member.compress_size = member.file_size
            member.header_offset = file.tell()
            member.CRC = deflate.crc32(header)
            file.write(member.FileHeader() + header)
            ends[name] = file.seek(layout.nbytes, os.SEEK_CUR)
        end = file.tell()
        left = {name: layout.nbytes for name, layout in layouts.items()}
        for block in blocks:
            for name, values in block.items():
                data = array_bytes(np.ascontiguousarray(values, layouts[name].dtype))
                file.seek(ends[name] - left[name])
                left[name] -= file.write(data.data)
                members[name].CRC = deflate.crc32(data.data, members[name].CRC)
        for name, member in members.items():
            if left[name]:
                raise FormatError(f'channel {name} does not have one value for each frame')
            file.seek(member.header_offset)
            file.write(member.FileHeader())
        file.seek(end)
        _finish(file, members.values(), last())


@dataclass
class MemberStream:
    """A member that is being written. Whoever writes its bytes says what they are."""

    write: Callable[[Buffer], object]
    is_deflated: bool = False
    crc: int = 0


class NpzStream:
    """Writes members one after another, from bytes that are already encoded."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._entries: list[zipfile.ZipInfo] = []

    @contextlib.contextmanager
    def member(self, name: str, size: int) -> Iterator[MemberStream]:
        """Add the member of an array, whose ``.npy`` file has `size` bytes."""
        file = self._file
        entry = _zip_entry(name)
        entry.file_size = size
        entry.header_offset = file.tell()
        entry.CRC = 0
        # The header must keep its length, and deflate may make the member a little larger.
        is_zip64 = size * 1.05 > zipfile.ZIP64_LIMIT
        start = entry.header_offset + file.write(entry.FileHeader(is_zip64))
        stream = MemberStream(file.write)
        yield stream
        end = file.tell()
        entry.compress_type = zipfile.ZIP_DEFLATED if stream.is_deflated else zipfile.ZIP_STORED
        entry.compress_size = end - start
        entry.CRC = stream.crc
        file.seek(entry.header_offset)
        file.write(entry.FileHeader(is_zip64))
        file.seek(end)
        self._entries.append(entry)

    def finish(self, small_arrays: Mapping[str, np.ndarray]) -> None:
        """Add the last members, and the zip's directory."""
        _finish(self._file, self._entries, small_arrays)


def _finish(
    file: BinaryIO, entries: Iterable[zipfile.ZipInfo], small_arrays: Mapping[str, np.ndarray]
) -> None:
    with zipfile.ZipFile(file, 'w') as archive:
        archive.filelist.extend(entries)
        for name, array in small_arrays.items():
            content = npy_header(ArrayLayout(array.dtype, array.shape)) + array.tobytes()
            archive.writestr(_zip_entry(name), content, zipfile.ZIP_DEFLATED, 1)


def _zip_entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(f'{escape(name)}.npy')
    entry.external_attr = 0o100644 << 16
    return entry


@functools.lru_cache(maxsize=256)
def npy_header(layout: ArrayLayout) -> bytes:
    """Return what a ``.npy`` file has before its values."""
    header = io.BytesIO()
    fields = {'descr': layout.dtype.str, 'fortran_order': False, 'shape': layout.shape}
    npy.write_array_header_1_0(header, fields)
    return header.getvalue()
