"""The cameras and point clouds of an archive."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac.damage import DamageReport
from skelarm_recording.formats.lac.members import ArchiveMembers
from skelarm_recording.messages.buffers import Buffer
from skelarm_recording.messages.images.files import decode_compressed, decode_picture
from skelarm_recording.messages.images.messages import sent_encoding
from skelarm_recording.messages.images.pixels import encoding_of
from skelarm_recording.messages.values import NS_PER_S, Values
from skelarm_recording.recording.streams import Camera, Stream, Table

#: Gives the times of frames by their numbers.
TimesOf = Callable[[np.ndarray], np.ndarray]


class ArchiveCamera(Camera):
    """A camera whose `table`, its CSV, names a file in `folder` for each image."""

    table: Table

    def __init__(
        self,
        name: str,
        folder: str,
        table: Table,
        members: ArchiveMembers,
        times_of: TimesOf,
        report: DamageReport,
    ) -> None:
        self.name = name
        self.table = table
        self._folder = folder
        self._members = members
        self._report = report
        self._times_of = times_of

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[np.ndarray]:
        try:
            yield from super().__iter__()
        except FormatError as error:
            if 'damaged' not in str(error):
                raise
            self._report.warn(f'{error}; the images from there on are left out')

    @functools.cached_property
    def _rows(self) -> list[dict[str, Any]]:
        return [dict(zip(self.table.columns, row, strict=True)) for row in self.table.rows()]

    def row(self, index: int) -> dict[str, Any]:
        """Return an image's row of the table, with None for an empty cell."""
        return self._rows[self._checked(index)]

    @functools.cached_property
    def frames(self) -> np.ndarray:
        return np.array([row['frame'] for row in self._rows], np.int64)

    @functools.cached_property
    def times(self) -> np.ndarray:
        return self._times_of(self.frames)

    @property
    def has_semantic(self) -> bool:
        return len(self) > 0 and self.row(0).get('semantic') is not None

    def semantic(self, index: int) -> np.ndarray | None:
        file_name = self.row(index).get('semantic')
        if f'{self._folder}/semantic/{file_name}' not in self._members:
            return None
        return self._decoded('semantic', file_name, decode_picture)

    def check(self, index: int) -> None:
        """Raise FormatError if an image's file is missing or damaged."""
        self._read(index)

    def _read(self, index: int) -> np.ndarray:
        return self._decoded('grayscale', self.row(index).get('grayscale'), decode_picture)

    def _decoded(
        self, kind: str, file_name: Any, decode: Callable[[Buffer], np.ndarray]
    ) -> np.ndarray:
        member = f'{self._folder}/{kind}/{file_name}'
        with self._report.naming(f'{self.name}: {member}'):
            return decode(self._members.read(member))


class StoredCamera(ArchiveCamera):
    """A camera that the manifest describes. `info_table` holds its ``CameraInfo`` messages.

    Each table is a `TopicTable` or a `StoredTable`.
    """

    table: Any
    info_table: Any = None

    def __init__(self, table: Any, start_ns: int, times_of: TimesOf) -> None:
        spec = table.spec
        folder = f'cameras/{spec.labels_of or spec.stem}'
        super().__init__(spec.name, folder, table, table.members, times_of, table.report)
        self._kind = spec.image_kind
        self._start_ns = start_ns

    def row(self, index: int) -> dict[str, Any]:
        cells = self.table.row(self._checked(index))
        if len(cells) != len(self.table.columns):
            raise FormatError(f'{self.name}: its columns are not those that the manifest lists')
        return dict(zip(self.table.columns, cells, strict=True))

    @functools.cached_property
    def frames(self) -> np.ndarray:
        return self.table.integers('frame')

    @functools.cached_property
    def times(self) -> np.ndarray:
        if 'time_ns' not in self.table.columns:
            return self._times_of(self.frames)
        return (self.table.integers('time_ns') - self._start_ns) / NS_PER_S

    @property
    def has_semantic(self) -> bool:
        return bool(self.table.spec.config.get('use_semantic'))

    @property
    def info(self) -> Values | None:
        return _last_values(self.info_table)

    def encoding(self, index: int = 0) -> str:
        return sent_encoding(self.row(index)) or encoding_of(self[index])

    def _read(self, index: int) -> np.ndarray:
        row = self.row(index)
        file_name = row.get(self._kind)
        if 'prefix' not in row:
            return self._decoded(self._kind, file_name, decode_picture)
        prefix = prefix_bytes(row['prefix'])
        return self._decoded(
            self._kind, file_name, lambda data: decode_compressed(data, row['format'], prefix)
        )

    def check(self, index: int) -> None:
        if hasattr(self.table, 'topic'):
            # Some compressed formats can be played but not decoded, which is no damage.
            self.table.check_image(index)
        else:
            self._read(index)


def prefix_bytes(text: Any) -> bytes:
    """Return the header of ``compressedDepth``, from its cell."""
    try:
        return bytes.fromhex(text)
    except (TypeError, ValueError) as error:
        raise FormatError(f'the prefix of an image is malformed ({error})') from error


class StoredStream(Stream):
    """The point clouds of a topic, or the times of a video's messages. `info_table` is its own."""

    info_table: Any = None

    def __init__(self, table: Any, start_ns: int) -> None:
        self.name = table.spec.name
        self._table = table
        self._start_ns = start_ns

    def __len__(self) -> int:
        return len(self._table)

    @functools.cached_property
    def frames(self) -> np.ndarray:
        return self._table.integers('frame')

    @functools.cached_property
    def times(self) -> np.ndarray:
        return (self._table.integers('time_ns') - self._start_ns) / NS_PER_S

    @property
    def info(self) -> Values | None:
        """The values of a video's last ``CameraInfo``, if one was recorded."""
        return _last_values(self.info_table)

    def _read(self, index: int) -> np.ndarray:
        return self._table.points(index)


def _last_values(table: Any) -> Values | None:
    return table.values(len(table) - 1) if table else None
