"""Archives with no index: those of lac-data or ``tar``, and those cut off or damaged."""

from __future__ import annotations

import posixpath
import tarfile
from pathlib import Path

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac.manifest import FRAMES, MANIFEST
from skelarm_recording.formats.lac.members import ListedMembers, OpenFile
from skelarm_recording.formats.lac.seekable_gzip import SeekableGzip
from skelarm_recording.messages.buffers import MAX_MEMBER_BYTES
from skelarm_recording.messages.images.png import PNG_MAGIC, png_chunks

MAX_MEMBERS = 10_000_000
_MAX_HEADER_BYTES = 1 << 20
#: Tables and texts up to this total are kept from the scan, to spare a second inflation.
_KEPT_BYTES = 32 << 20


class _TarInput:
    """The file object that `tarfile` reads headers from."""

    def __init__(self, content: SeekableGzip) -> None:
        self._content = content
        self._position = 0

    def read(self, length: int) -> bytes:
        if not 0 <= length <= _MAX_HEADER_BYTES:
            raise tarfile.ReadError('a header is too long')
        data = self._content.read(self._position, length)
        self._position += len(data)
        return data

    def seek(self, position: int) -> None:
        self._position = position

    def tell(self) -> int:
        return self._position


class ScannedMembers(ListedMembers):
    """The members found by reading an archive once from its start."""

    def __init__(self, path: Path) -> None:
        self._file = OpenFile(path)
        self._content = SeekableGzip(self._file)
        self._kept: dict[int, bytes] = {}
        found, self.problem = self._scan()
        sound_end = self._content.position if self._content.is_gzip else self._file.size
        # Damage inside a gzip member shows late or only at its end, so none of it is trusted.
        # A cut-off file of one gzip member is the exception, or nothing of it could be read.
        if self.problem != 'cut off' or self._content.checked:
            sound_end = self._content.checked
        self.sizes = {}
        self._starts = {}
        root = _root_folder([name for name, _, _ in found])
        for name, start, size in found:
            name = name.removeprefix(root)
            if start + size > sound_end and not self._is_intact_png(start, size):
                if start >= sound_end or not name.endswith('.csv'):
                    continue
                size = sound_end - start
                self.cut_short = name
            self._starts[name] = start
            self.sizes[name] = size

    def _scan(self) -> tuple[list[tuple[str, int, int]], str]:
        """Return the name, offset and size of each regular file, and the `problem`."""
        found: list[tuple[str, int, int]] = []
        cursor = _TarInput(self._content)
        room = _KEPT_BYTES
        end = 0
        try:
            tar = tarfile.TarFile(fileobj=cursor, encoding='utf-8')  # type: ignore[arg-type]
            while (info := tar.next()) is not None and tar.offset > end:
                tar.members.clear()  # type: ignore[attr-defined]
                name = posixpath.normpath(info.name).lstrip('/')
                end = tar.offset
                if info.size > MAX_MEMBER_BYTES and not name.endswith('.csv'):
                    raise FormatError(f'{name} is over the limit of {MAX_MEMBER_BYTES >> 20} MiB')
                if info.isreg() and not info.issparse() and info.size >= 0:
                    found.append((name, info.offset_data, info.size))
                    if name.endswith(('.csv', '.toml', '.json')) and info.size <= room:
                        start = info.offset_data
                        self._kept[start] = self._content.read(start, info.size)
                        room -= info.size
                if len(found) > MAX_MEMBERS:
                    raise FormatError(f'it has more than {MAX_MEMBERS} members')
        except FormatError:
            raise
        except (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError):
            pass
        following = self._content.read(end, tarfile.BLOCKSIZE)
        ends_well = following == bytes(tarfile.BLOCKSIZE)
        if len(following) == tarfile.BLOCKSIZE and not ends_well and not found:
            raise FormatError('it is not a tar archive')
        if len(following) == tarfile.BLOCKSIZE:
            self._content.read_to_member_end()
        problem = self._content.problem
        if problem == 'cut off' and self._ends_in_trailer():
            problem = 'damaged'
        if not problem and not ends_well:
            # Some writers leave the end blocks out, but none leaves out the frames.
            names = {posixpath.basename(name) for name, _, _ in found}
            whole = self._content.checked == end and FRAMES in names
            whole = whole and posixpath.basename(MANIFEST) not in names
            if not whole:
                problem = 'damaged' if len(following) == tarfile.BLOCKSIZE else 'cut off'
        return found, problem

    def _ends_in_trailer(self) -> bool:
        """Return whether the last four bytes could be a gzip trailer's size of a whole tar."""
        size = int.from_bytes(self._file.read(max(self._file.size - 4, 0), 4), 'little')
        return size > 0 and size % tarfile.RECORDSIZE == 0 and not self._content.checked

    def _is_intact_png(self, start: int, size: int) -> bool:
        if size > MAX_MEMBER_BYTES or self._content.read(start, len(PNG_MAGIC)) != PNG_MAGIC:
            return False
        try:
            return bool(list(png_chunks(self._content.read(start, size))))
        except FormatError:
            return False

    def read_part(self, name: str, start: int, length: int) -> bytes:
        length = max(min(length, self.sizes[name] - start), 0)
        if self._starts[name] in self._kept:
            return self._kept[self._starts[name]][start : start + length]
        return self._content.read(self._starts[name] + start, length)

    def close(self) -> None:
        self._file.close()


def _root_folder(names: list[str]) -> str:
    """Return the folder, with its slash, that the archive's own files were packed under."""
    marks = ('initial.toml', 'metadata.toml', FRAMES, MANIFEST)
    roots = [n.removesuffix(mark) for n in names for mark in marks if f'/{n}'.endswith(f'/{mark}')]
    return min(roots, key=len, default='')
