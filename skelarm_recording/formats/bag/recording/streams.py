"""A bag's topics as tables, messages, cameras and point clouds."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.bag.recording.axis import BagAxis
from skelarm_recording.formats.lac.damage import DamageReport
from skelarm_recording.formats.lac.index import IndexRow
from skelarm_recording.formats.lac.log import TopicMessages
from skelarm_recording.formats.lac.topic_columns import column_names, table_columns
from skelarm_recording.formats.message_table import MessageTable
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.cdr import decode
from skelarm_recording.messages.clouds.points import cloud_to_array
from skelarm_recording.messages.images.messages import message_pixels, sent_encoding
from skelarm_recording.messages.images.pixels import encoding_of
from skelarm_recording.messages.topics import Message
from skelarm_recording.messages.values import NS_PER_S, Values
from skelarm_recording.recording.streams import Camera, Stream

if TYPE_CHECKING:
    import pandas as pd


class TimedTopic(MessageTable, TopicMessages):
    """A topic's messages, all in frame 0, since numbering frames takes every joint message.

    The length includes malformed messages, although they have no row.
    """

    def __init__(self, axis: BagAxis, name: str, report: DamageReport) -> None:
        self.axis = axis
        self.topic = axis.topics[name]
        self.report = report
        self.columns = column_names(self.topic)
        self._entries = axis.entries[name]

    def __len__(self) -> int:
        return len(self._entries)

    def _read(self, entries: np.ndarray) -> Batch:
        return self.axis.read_timed(self.topic.name, entries)

    def batches(self) -> Iterator[Batch]:
        """Yield all messages."""
        return filter(len, self.axis.read_all_timed(self.topic.name))

    def without_frames(self) -> TimedTopic:
        """Return the same messages, which then need no other topic to be read."""
        return TimedTopic(self.axis, self.topic.name, self.report)

    def column_blocks(self, without: str = '') -> Iterator[tuple[Batch, list[Any]]]:
        for batch in self.batches():
            if (np.diff(batch.time_ns) < 0).any():
                batch = batch.take(np.argsort(batch.time_ns, kind='stable'))
            if errors := batch.columns.errors:
                self.report.left_out(self.topic.name, errors[min(errors)])
                batch = batch.where(~np.isin(np.arange(len(batch)), list(errors)))
            yield batch, table_columns(batch, None, (), without=[without])

    @functools.cached_property
    def index_rows(self) -> list[IndexRow]:
        axis = self.axis
        name = self.topic.name
        index_rows = []
        offset = 0
        for entries in axis.groups(name, 1):
            count = len(entries)
            first_ns, last_ns = axis.receive_times(name, entries['time'][[0, -1]]).tolist()
            index_rows.append(
                IndexRow(0, offset, 0, rows=count, first_ns=first_ns, last_ns=last_ns)
            )
            offset += count
        return index_rows

    def messages(self, index_row: IndexRow) -> list[Message]:
        entries = self._entries[index_row.offset : index_row.offset + index_row.rows]
        batch = self._read(entries)
        if len(batch) < len(entries):
            rows = batch.arrival - self.axis.first_arrival
            entries = entries.take(entries['row'].searchsorted(rows))
        batch.sent_ns, batch.sequence = self.axis.bag.sending(entries)
        return batch.messages()


class BagTopic(TimedTopic):
    """A topic's messages, with their frames."""

    def _read(self, entries: np.ndarray) -> Batch:
        return self.axis.read_placed(self.topic.name, entries)

    def batches(self) -> Iterator[Batch]:
        return filter(len, map(self._read, self.axis.groups(self.topic.name)))

    def to_dataframe(self) -> pd.DataFrame:
        table = self._with_frames(self.without_frames().to_dataframe())
        if table['time_ns'].is_monotonic_increasing:
            return table
        return table.sort_values('time_ns', kind='stable', ignore_index=True)

    def exploded(self, column: str) -> pd.DataFrame:
        return self._with_frames(self.without_frames().exploded(column))

    def _with_frames(self, table: pd.DataFrame) -> pd.DataFrame:
        """Number the frames last, so that one pass reads both the topic and the joints."""
        if len(table):
            times_ns = table['time_ns'].to_numpy()
            arrivals = table['arrival'].to_numpy()
            table['frame'] = self.axis.frames_of(times_ns, arrivals)
        return table

    def values(self, index: int) -> Values:
        """Return the values of one message. FormatError if it is damaged or malformed."""
        place = range(len(self))[index]
        (data,) = self.axis.bag.load(self._entries[place : place + 1])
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
        arrivals = self._entries[:]['row'] + self.axis.first_arrival
        return found[:2, found[3, 1:].searchsorted(arrivals, 'right').clip(found.shape[1] > 1)]


class BagClouds(Stream):
    """The point clouds of a topic, in order of arrival."""

    def __init__(self, topic: BagTopic) -> None:
        self.name = topic.topic.name
        self._topic = topic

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
