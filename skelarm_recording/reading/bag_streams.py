"""A bag's topics as tables, messages, cameras and point clouds."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac.damage import DamageReport
from skelarm_recording.formats.lac.index import IndexRow
from skelarm_recording.formats.lac.log import TopicMessages
from skelarm_recording.formats.lac.topic_columns import column_names, table_columns
from skelarm_recording.formats.message_table import MessageTable
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.cdr import decode
from skelarm_recording.messages.clouds import cloud_to_array
from skelarm_recording.messages.image_messages import message_pixels, sent_encoding
from skelarm_recording.messages.images import encoding_of
from skelarm_recording.messages.topics import Message
from skelarm_recording.messages.values import NS_PER_S, Values
from skelarm_recording.model.streams import Camera, Stream
from skelarm_recording.reading.bag_axis import BagAxis

if TYPE_CHECKING:
    import pandas as pd


class BagTopic(MessageTable, TopicMessages):
    """A topic's messages. The length includes malformed messages, although they have no row."""

    def __init__(self, axis: BagAxis, name: str, report: DamageReport) -> None:
        self.axis, self.topic, self.report = axis, axis.topics[name], report
        self.columns = column_names(self.topic)

    def __len__(self) -> int:
        return len(self.axis.rows[self.topic.name])

    def batches(self) -> Iterator[Batch]:
        """Yield all messages, with their times and frames."""
        name = self.topic.name
        return filter(
            len, (self.axis.read_placed(name, rows) for rows in self.axis.row_groups(name))
        )

    def column_blocks(self, without: str = '') -> Iterator[tuple[Batch, list[Any]]]:
        for batch in self.batches():
            if (np.diff(batch.time_ns) < 0).any():
                batch = batch.take(np.argsort(batch.time_ns, kind='stable'))
            if errors := batch.columns.errors:
                self.report.left_out(self.topic.name, errors[min(errors)])
                batch = batch.where(~np.isin(np.arange(len(batch)), list(errors)))
            yield batch, table_columns(batch, None, (), without=[without])

    def to_dataframe(self) -> pd.DataFrame:
        table = super().to_dataframe()
        if table['time_ns'].is_monotonic_increasing:
            return table
        return table.sort_values('time_ns', kind='stable', ignore_index=True)

    @functools.cached_property
    def runs(self) -> list[IndexRow]:
        axis, name = self.axis, self.topic.name
        runs, offset = [], 0
        for rows in axis.row_groups(name, 1):
            first_ns, last_ns = axis.receive_times(name, axis.received_ns[rows[[0, -1]]]).tolist()
            runs.append(IndexRow(0, offset, 0, rows=len(rows), first_ns=first_ns, last_ns=last_ns))
            offset += len(rows)
        return runs

    def messages(self, run: IndexRow) -> list[Message]:
        rows = self.axis.rows[self.topic.name][run.offset : run.offset + run.rows]
        batch = self.axis.read_placed(self.topic.name, rows)
        entries = self.axis.entries.take(batch.arrival - self.axis.first_arrival)
        batch.sent_ns, batch.sequence = self.axis.bag.sending(entries)
        return batch.messages()

    def values(self, index: int) -> Values:
        """Return the values of one message. FormatError if it is damaged or malformed."""
        rows = self.axis.rows[self.topic.name][[index]]
        (data,) = self.axis.bag.load(self.axis.entries.take(rows))
        with self.report.naming(self.topic.name):
            if data is None:
                raise FormatError('the message is damaged')
            return decode(data, self.topic.schema)

    @functools.cached_property
    def frames_and_times(self) -> np.ndarray:
        """Shape (2, N): each message's frame and time. A damaged one has its neighbour's."""
        found = np.hstack(
            [np.zeros((Batch.ROWS, 1), np.int64), *(b.table for b in self.batches())]
        )
        arrivals = self.axis.rows[self.topic.name] + self.axis.first_arrival
        return found[:2, found[3, 1:].searchsorted(arrivals, 'right').clip(found.shape[1] > 1)]


class BagClouds(Stream):
    """The point clouds of a topic, in order of arrival."""

    def __init__(self, topic: BagTopic) -> None:
        self.name, self._topic = topic.topic.name, topic

    def __len__(self) -> int:
        return len(self._topic)

    @property
    def frames(self) -> np.ndarray:
        return self._topic.frames_and_times[0]

    @functools.cached_property
    def times(self) -> np.ndarray:
        return (self._topic.frames_and_times[1] - self._topic.axis.start_ns) / NS_PER_S

    def _read(self, index: int) -> np.ndarray:
        values = self._topic.values(index)
        with self._topic.report.naming(self.name):
            return (message_pixels if self._topic.topic.is_image else cloud_to_array)(values)


class BagCamera(BagClouds, Camera):
    """The images of a topic. `info_topic` has its ``CameraInfo``."""

    info_topic: BagTopic | None = None

    @property
    def info(self) -> Values | None:
        return self.info_topic.values(-1) if self.info_topic else None

    def encoding(self, index: int = 0) -> str:
        return sent_encoding(self._topic.values(self._checked(index))) or encoding_of(self[index])
