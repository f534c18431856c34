"""The table of a topic in a version 1 archive."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac.arrays import load_array
from skelarm_recording.formats.lac.cells import from_cell, unquote
from skelarm_recording.formats.lac.damage import DamageReport
from skelarm_recording.formats.lac.index import IndexRow
from skelarm_recording.formats.lac.log import TopicMessages
from skelarm_recording.formats.lac.manifest import CAMERA_COLUMNS, TableSpec
from skelarm_recording.formats.lac.members import ArchiveMembers
from skelarm_recording.formats.lac.streams import prefix_bytes
from skelarm_recording.formats.lac.tables import StoredTable
from skelarm_recording.formats.legacy.archive_v1.message_rows import LoadArray, MessageRows
from skelarm_recording.messages.clouds.points import cloud_to_array
from skelarm_recording.messages.images.files import decode_picture
from skelarm_recording.messages.images.pixels import array_to_image, pixel_layout
from skelarm_recording.messages.topics import IMAGE, TIMING_COLUMNS, Message, Topic
from skelarm_recording.messages.values import Values


class CsvTopicTable(StoredTable, TopicMessages):
    """A topic's messages, parsed from CSV rows. The methods are those of `TopicTable`."""

    def __init__(
        self, members: ArchiveMembers, spec: TableSpec, topic: Topic, report: DamageReport
    ):
        super().__init__(members, spec, report)
        self.topic = topic
        first = len(CAMERA_COLUMNS) - 1 if spec.camera else 0
        self._timing_cells = slice(first + 1, first + len(TIMING_COLUMNS))

    @functools.cached_property
    def _fields(self) -> MessageRows:
        return MessageRows(self.topic.schema, skip=('data',) if self.spec.camera else ())

    @functools.cached_property
    def _field_cells(self) -> slice:
        return slice(self._timing_cells.stop, self._timing_cells.stop + self._fields.count)

    def _timing(self, cells: Sequence[str]) -> tuple[int, int, int, int]:
        """Return the frame, time, receive time and arrival of a row."""
        try:
            time_ns, receive_ns, arrival = map(int, cells[self._timing_cells])
            return int(cells[0]), time_ns, receive_ns, arrival
        except ValueError as error:
            raise FormatError(f'a row has no times ({error})') from error

    def receive_times(self, rows: Sequence[Sequence[str]]) -> list[int]:
        return [self._timing(cells)[2] for cells in rows]

    def _load(self, name: str) -> np.ndarray:
        """Return the array that a cell names."""
        try:
            return load_array(bytearray(self.members.read(name)))
        except FormatError as error:
            raise FormatError(f'{name}: {error}') from error

    def parse(self, cells: Sequence[str]) -> list[Any]:
        if len(cells) != len(self.columns):
            raise FormatError(f'a row has {len(cells)} cells, not {len(self.columns)}')
        return [
            *map(from_cell, cells[: self._field_cells.start]),
            *self._fields.parse(cells[self._field_cells], self._load),
            *map(from_cell, cells[self._field_cells.stop :]),
        ]

    def _values(self, cells: Sequence[str], load: LoadArray) -> Values:
        with self.report.naming(self.spec.member):
            return self._fields.to_values(cells[self._field_cells], load)

    def values(self, index: int) -> Values:
        """Return the values of a row's message, less the data of an image."""
        return self._values(self.cells(index), self._load)

    def points(self, index: int) -> np.ndarray:
        """Return the points of a cloud."""
        loaded = []

        def load(name: str) -> np.ndarray:
            loaded.append(self._load(name))
            return loaded[0]

        values = self._values(self.cells(index), load)
        with self.report.naming(self.spec.name):
            return loaded[0] if loaded and loaded[0].dtype.names else cloud_to_array(values)

    def messages(self, index_row: IndexRow) -> list[Message]:
        rows = self.block_cells(index_row)
        with self.report.skipping(self.spec.member):
            return [
                Message(
                    self.topic,
                    *self._timing(cells),
                    values=functools.partial(self._message_values, cells),
                )
                for cells in rows
            ]
        return []

    def _message_values(self, cells: Sequence[str]) -> Values:
        values = self._values(cells, self._load)
        if not self.spec.camera:
            return values
        file_name = unquote(cells[CAMERA_COLUMNS.index(self.spec.image_kind)])
        member = f'{self.spec.image_folder}/{file_name}'
        with self.report.naming(f'{self.spec.name}: {member}'):
            content = self.members.read(member)
            if self.topic.type != IMAGE:
                data = prefix_bytes(unquote(cells[-1])) + content
                return {**values, 'data': np.frombuffer(data, np.uint8)}
            pixels = decode_picture(content)
        image = array_to_image(pixels, values['encoding'], values['is_bigendian'])
        if pixel_layout(values['encoding']) is None:
            return {**values, 'data': image['data']}
        return {**values, **image}

    def check_image(self, index: int) -> None:
        """Raise FormatError if the message of an image cannot be put together."""
        self._message_values(self.cells(index))
