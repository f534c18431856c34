"""The table of a topic, read from its blocks."""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac.blocks import load_packed_block
from skelarm_recording.formats.lac.damage import DamageReport
from skelarm_recording.formats.lac.index import IndexRow
from skelarm_recording.formats.lac.log import TopicBlocks
from skelarm_recording.formats.lac.manifest import MALFORMED, MESSAGES, TableSpec
from skelarm_recording.formats.lac.members import ArchiveMembers
from skelarm_recording.formats.lac.topic_columns import cells_of, table_columns
from skelarm_recording.formats.message_table import BATCH_BYTES, MessageTable
from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.cdr import decode
from skelarm_recording.messages.clouds.packed import unpack_cloud, unpacked
from skelarm_recording.messages.clouds.points import cloud_to_array
from skelarm_recording.messages.images.stubs import join_image
from skelarm_recording.messages.packed_batch import PackedBatch
from skelarm_recording.messages.topics import Message, Topic
from skelarm_recording.messages.values import Values


class TopicTable(MessageTable, TopicBlocks):
    """A topic's messages. A damaged block is left out, with a warning.

    `rows` gives the messages that can be decoded; `index_rows` includes the malformed ones.
    """

    def __init__(
        self,
        members: ArchiveMembers,
        spec: TableSpec,
        number: int,
        topic: Topic,
        report: DamageReport,
    ) -> None:
        self.columns = spec.columns
        self.spec = spec
        self.topic = topic
        self.members = members
        self.report = report
        self._folders = f'{MESSAGES}/{number}', f'{MALFORMED}/{number}'
        self._cached: tuple[IndexRow | None, Any] = None, None

    @functools.cached_property
    def _blocks(self) -> list[IndexRow]:
        return self.members.numbered(self._folders[0], self.report)

    @functools.cached_property
    def index_rows(self) -> list[IndexRow]:
        return [*self._blocks, *self.members.numbered(self._folders[1], self.report)]

    @functools.cached_property
    def _starts(self) -> list[int]:
        return [0, *itertools.accumulate(block.rows for block in self._blocks)]

    def __len__(self) -> int:
        return self._starts[-1]

    def _load(self, block: IndexRow) -> tuple[Batch, list[str]]:
        batch, names = load_packed_block(self.members.content(block), self.topic)
        if len(batch) != block.rows or len(names) not in (0, len(batch)):
            raise FormatError(
                f'it is damaged (a block has {len(batch)} messages, not {block.rows})'
            )
        return batch, names

    def _columns(self, batch: Batch, names: list[str], without: str = '') -> list[Any]:
        if errors := batch.columns.errors:
            raise errors[min(errors)]
        if self.topic.is_image and not names:
            raise FormatError('it is damaged (a block names no image files)')
        return table_columns(batch, self.spec, names, [without])

    def column_blocks(self, without: str = '') -> Iterator[tuple[Batch, list[Any]]]:
        batches = list[Batch]()
        names = list[str]()
        for block in self._blocks:
            with self.report.skipping(self.topic.name):
                batch, block_names = self._load(block)
                batches.append(unpacked(batch))
                names += block_names
            is_due = block is self._blocks[-1] or sum(b.size for b in batches) >= BATCH_BYTES
            if batches and is_due:
                with self.report.skipping(self.topic.name):
                    batch = PackedBatch.joined(batches)
                    yield batch, self._columns(batch, names, without)
                batches = []
                names = []

    def _locate(self, index: int) -> tuple[Batch, list[str], int]:
        number = bisect.bisect_right(self._starts, index) - 1
        cached, loaded = self._cached
        if cached != self._blocks[number]:
            with self.report.naming(self.topic.name):
                loaded = self._load(self._blocks[number])
            self._cached = self._blocks[number], loaded
        return loaded[0], loaded[1], index - self._starts[number]

    def row(self, index: int) -> list[Any]:
        """Return one row. FormatError if it is damaged."""
        batch, names, place = self._locate(index)
        with self.report.naming(self.topic.name):
            columns = self._columns(unpacked(batch.take([place])), names[place : place + 1])
        return [next(cells_of(column)) for column in columns]

    def values(self, index: int) -> Values:
        """Return the values of a row's message, which for a camera is a stub."""
        batch, _, place = self._locate(index)
        with self.report.naming(self.topic.name):
            return decode(unpacked(batch.take([place])).payloads[0], self.topic.schema)

    def points(self, index: int) -> np.ndarray:
        """Return the points of a cloud."""
        values = self.values(index)
        with self.report.naming(self.topic.name):
            return cloud_to_array(values)

    def integers(self, column: str) -> np.ndarray:
        """Return ``frame`` or ``time_ns``. FormatError if any of it is damaged."""
        with self.report.naming(self.topic.name):
            parts = [getattr(self._load(block)[0], column) for block in self._blocks]
        return np.concatenate([np.empty(0, np.int64), *parts])

    def messages(self, index_row: IndexRow) -> list[Message]:
        with self.report.skipping(self.topic.name):
            return self._messages(*self._load(index_row))
        return []

    def block(self, index_row: IndexRow) -> Batch | None:
        with self.report.skipping(self.topic.name):
            return self._load(index_row)[0]
        return None

    def message(self, index: int) -> Message:
        """Return the message of a row. FormatError if it is damaged."""
        batch, names, place = self._locate(index)
        return self._messages(batch.take([place]), names[place : place + 1])[0]

    def _messages(self, batch: Batch, names: list[str]) -> list[Message]:
        """An image is read, and a cloud unpacked, only when its data is asked for."""
        data: list[Any] = list(batch.payloads)
        for row, name in enumerate(names):
            data[row] = functools.partial(self._image, data[row], name)
        for row in np.flatnonzero(batch.has(MessageFlag.ENCODED)).tolist():
            data[row] = functools.partial(self._cloud, data[row])
        return batch.messages(data)

    def _cloud(self, packed: bytes) -> bytes:
        with self.report.naming(self.topic.name):
            return unpack_cloud(packed, self.topic)

    def _image(self, stub: bytes, file_name: str) -> bytes:
        member = f'{self.spec.image_folder}/{file_name}'
        with self.report.naming(f'{self.topic.name}: {member}'):
            return join_image(stub, self.topic, self.members.read(member))

    def check_image(self, index: int) -> None:
        """Raise FormatError if the message of an image cannot be put together."""
        batch, names, place = self._locate(index)
        self._image(batch.payloads[place], ''.join(names[place : place + 1]))
