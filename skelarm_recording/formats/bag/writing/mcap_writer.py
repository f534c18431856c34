"""Writing rosbag2's MCAP a chunk at a time.

The ``mcap`` library can neither go on with a file after a kill, nor take a batch without a call
for each message, and rosdep cannot install it.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.files import GrowingFile
from skelarm_recording.formats.bag.bag_metadata import (
    BagDescription,
    ListedFile,
    ListedTopic,
    offered_qos_text,
)
from skelarm_recording.formats.bag.note import read_note
from skelarm_recording.formats.mcap.records import (
    NOTE,
    RECORD_HEAD,
    ROSBAG2,
    TYPE_HASH,
    Op,
    channel_record,
    chunk_head,
    file_start,
    message_heads,
    message_records,
    metadata_record,
    schema_record,
    sized,
    sized_fields,
    text_mapping,
    whole_records,
)
from skelarm_recording.formats.mcap.summary import IndexPlace, Summary
from skelarm_recording.messages import zstd
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.buffers import deflate
from skelarm_recording.messages.topics import Topic
from skelarm_recording.recording.labels import custom_data_of

CHUNK_BYTES = 4 << 20
BAG_START = file_start('ros2')
_INDEX_HEAD = struct.Struct('<BQHI')
_INDEX_ENTRY_BYTES = 16


class McapWriter:
    """Appends to a file, which may hold what an earlier writer had written. For one thread.

    Attributes
    ----------
    summary
        What the file holds so far.
    is_compressed
        Whether the next chunks are compressed with zstd.
    """

    def __init__(self, file: GrowingFile, is_compressed: bool = False) -> None:
        self.file = file
        self.summary = Summary()
        self.is_compressed = is_compressed
        self._note = ''
        #: The definitions for the next chunk and the one after it, where a checksum covers them.
        self._new = b''
        self._repeated = b''
        if file.size:
            self._read_back()
        else:
            file.write(BAG_START)
        self._channels = {
            topic_of(channel): number for number, channel in enumerate(self.summary.channels, 1)
        }

    @staticmethod
    def has_written(path: Path) -> bool:
        """Return whether a file is one of ours."""
        with open(path, 'rb') as file:
            return file.read(len(BAG_START)) == BAG_START

    @staticmethod
    def data_end(path: Path) -> int:
        """Return the size that a finished file of ours had before `finish`."""
        return next(
            record.offset
            for record in whole_records(path, path.stat().st_size)
            if record.op == Op.METADATA
            and record.data.startswith(sized(ROSBAG2), RECORD_HEAD.size)
        )

    @property
    def counts(self) -> dict[str, int]:
        """The messages of each topic."""
        return {name: self.summary.counts[number] for name, number in self._channels.items()}

    def _read_back(self) -> None:
        summary = self.summary
        chunks: list[tuple[int, bytes, list[IndexPlace]]] = []
        for op, at, size, start in whole_records(self.file.path, self.file.size):
            if op == Op.CHUNK:
                chunks.append((at, start, []))
            elif op == Op.MESSAGE_INDEX:
                _, _, channel, entry_bytes = _INDEX_HEAD.unpack_from(start)
                summary.counts[channel] += entry_bytes // _INDEX_ENTRY_BYTES
                chunks[-1][-1].append(IndexPlace(channel, at, size))
            elif op == Op.METADATA:
                summary.add_metadata(at, size, next(sized_fields(start, RECORD_HEAD.size)))
            elif op == Op.ATTACHMENT:
                summary.add_attachment(at, start)
            elif op == Op.SCHEMA:
                summary.schemas.append(start)
            elif op == Op.CHANNEL:
                summary.channels.append(start)
        for chunk in chunks:
            summary.add_chunk(*chunk)

    def write_note(self, note: str) -> None:
        """Store the recording's metadata. Of several notes, the last counts."""
        self._note = note
        self._write_metadata(NOTE, note_record(note))

    def copy_record(self, record: bytes) -> None:
        """Add a metadata record or an attachment of another file."""
        if record[0] == Op.ATTACHMENT:
            self.summary.add_attachment(self.file.size, record)
            self.file.write(record)
        else:
            self._write_metadata(next(sized_fields(record, RECORD_HEAD.size)), record)

    def _write_metadata(self, name: str | bytes, record: bytes) -> None:
        self.summary.add_metadata(self.file.size, len(record), name)
        self.file.write(record)

    def declare(self, topics: Iterable[Topic]) -> None:
        """Name topics in the file, though they may have no message."""
        for topic in topics:
            self._channel_of(topic, publishers=1)
        self.file.write(self._new)
        self._new = b''

    def _channel(self, batch: Batch) -> int:
        if (number := self._channels.get(batch.topic.name)) is not None:
            return number
        return self._channel_of(batch.topic, len(np.unique(batch.publisher)))

    def _channel_of(self, topic: Topic, publishers: int) -> int:
        if topic.name not in self._channels:
            number = len(self._channels) + 1
            self._channels[topic.name] = number
            is_defined = topic.definition or topic.type.endswith('/Empty')
            encoding = 'ros2msg' if is_defined else ''
            qos = offered_qos_text(topic, publishers)
            schema = schema_record(number, topic.type, encoding, topic.definition)
            about = {'offered_qos_profiles': qos}
            if topic.type_hash:
                about[TYPE_HASH] = topic.type_hash
            channel = channel_record(number, number, topic.name, 'cdr', about)
            self.summary.schemas.append(schema)
            self.summary.channels.append(channel)
            self._new += schema + channel
        return self._channels[topic.name]

    def write(self, batches: Sequence[Batch], in_order_of_time: bool = True) -> None:
        """Add messages, in the order of their receive times or else in that of their arrival."""
        if not batches:
            return
        channels = np.repeat([self._channel(batch) for batch in batches], list(map(len, batches)))
        every = Batch.joined(batches)
        least_ns = every.receive_ns.min()
        if least_ns < 0:
            raise FormatError(f'a bag cannot hold a message at a negative time ({least_ns} ns)')
        keys = [every.arrival, every.receive_ns] if in_order_of_time else [every.arrival]
        order = np.lexsort(keys)
        every = every.take(order)
        heads = message_heads(every.payloads)
        heads['channel'] = channels[order]
        heads['sequence'] = every.sequence
        heads['log_time'] = every.receive_ns
        heads['publish_time'] = np.where(every.sent_ns > 0, every.sent_ns, every.receive_ns)
        cuts = np.flatnonzero(np.diff(_starts(heads) // CHUNK_BYTES)) + 1
        for first, end in itertools.pairwise([0, *cuts, len(heads)]):
            self._write_chunk(heads[first:end], every.payloads[first:end])

    def _write_chunk(self, heads: np.ndarray, payloads: list[bytes]) -> None:
        file = self.file
        definitions = self._repeated + self._new
        content = [definitions, *message_records(heads, payloads)]
        if self.is_compressed:
            stored = [zstd.compress(b''.join(content))]
            head = chunk_head(content, heads['log_time'], 'zstd', len(stored[0]))
        else:
            stored = content
            head = chunk_head(content, heads['log_time'])
        start = file.size + len(self._new)
        file.write(self._new + head, *stored)
        self._repeated = self._new
        self._new = b''

        indexes = message_indexes(heads, len(definitions) + _starts(heads))
        places = []
        at = file.size
        for channel, index in indexes.items():
            self.summary.counts[channel] += (len(index) - _INDEX_HEAD.size) // _INDEX_ENTRY_BYTES
            places.append(IndexPlace(channel, at, len(index)))
            at += len(index)
        file.write(b''.join(indexes.values()))
        self.summary.add_chunk(start, head, places)

    def finish(self, file_name: str) -> BagDescription:
        """Write the summary, and return what rosbag2 keeps in ``metadata.yaml``."""
        summary = self.summary
        topics = []
        for (name, count), schema, channel in zip(
            self.counts.items(), summary.schemas, summary.channels, strict=True
        ):
            topic = ListedTopic(name, type_of(schema), qos_of(channel), hash_of(channel), count)
            topics.append(topic)
        first_ns, last_ns = summary.span_ns
        noted = read_note(self._note)
        description = BagDescription(
            topics,
            [ListedFile(file_name, first_ns, last_ns - first_ns, summary.counts.total())],
            custom_data_of(noted.labels),
            str(noted.system.get('ros_distro', '')),
        )
        # From Jazzy on, rosbag2 takes the version, and so the spelling of QoS, from this record.
        pairs = {'serialized_metadata': description.to_text()}
        self._write_metadata(ROSBAG2, metadata_record(ROSBAG2, pairs))
        self.file.write(summary.ending(self.file.size))
        return description


def note_record(note: str) -> bytes:
    """Return the record of a note, with a checksum, which MCAP gives such a record none of."""
    return metadata_record(NOTE, {'metadata': note, 'crc32': str(deflate.crc32(note.encode()))})


def type_of(schema: bytes) -> str:
    """Return the name in a schema's record."""
    return next(sized_fields(schema, RECORD_HEAD.size + 2)).decode()


def topic_of(channel: bytes) -> str:
    """Return the topic in a channel's record."""
    return next(sized_fields(channel, RECORD_HEAD.size + 4)).decode()


def qos_of(channel: bytes) -> str:
    """Return the offered QoS in a channel's record."""
    return _about(channel)['offered_qos_profiles']


def hash_of(channel: bytes) -> str:
    """Return the hash of the type in a channel's record, if it has one."""
    return _about(channel).get(TYPE_HASH, '')


def _about(channel: bytes) -> dict[str, str]:
    *_, pairs = sized_fields(channel, RECORD_HEAD.size + 4)
    return text_mapping(pairs)


def message_indexes(heads: np.ndarray, offsets: np.ndarray) -> dict[int, bytes]:
    """Return by channel the records that follow a chunk, given where each message is in it."""
    order = np.argsort(heads['channel'], kind='stable')
    entries = np.column_stack([heads['log_time'], offsets]).astype('<i8')[order].tobytes()
    channels, counts = np.unique(heads['channel'], return_counts=True)
    indexes = {}
    at = 0
    for channel, size in zip(
        channels.tolist(), (counts * _INDEX_ENTRY_BYTES).tolist(), strict=True
    ):
        length = _INDEX_HEAD.size - RECORD_HEAD.size + size
        head = _INDEX_HEAD.pack(Op.MESSAGE_INDEX, length, channel, size)
        indexes[channel] = head + entries[at : at + size]
        at += size
    return indexes


def _starts(heads: np.ndarray) -> np.ndarray:
    """Return the offset of each message's record from the first."""
    sizes = heads['length'].astype(np.int64) + RECORD_HEAD.size
    return np.cumsum(sizes) - sizes
