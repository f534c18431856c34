"""Checking the bag of an unfinished recording, and reading what is whole of a damaged one."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from skelarm_recording.formats.bag.qos import offered_qos
from skelarm_recording.formats.bag.writing.mcap_writer import (
    BAG_START,
    hash_of,
    message_indexes,
    note_record,
    qos_of,
    topic_of,
)
from skelarm_recording.formats.mcap.records import (
    RECORD_HEAD,
    Op,
    RecordPlace,
    sized_fields,
    text_mapping,
    whole_records,
)
from skelarm_recording.formats.mcap.salvage import (
    ChunkRecords,
    FileBytes,
    file_bytes,
    is_torn,
    whole_chunks,
)
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.topics import Topic


def sound_size(path: Path, most_bytes: float) -> tuple[int, bool]:
    """Return where the last chunk ends that can stay as it is, and whether damage follows it.

    What lies past `most_bytes` is not looked at. A torn last chunk is no damage.
    """
    with path.open('rb') as file:
        data = file_bytes(file)
    end = _start_size(data)
    if not end:  # With no chunk nothing is lost, and it is begun again.
        return 0, any(whole_chunks(data))
    known: set[bytes] = set()
    for chunk in whole_chunks(data):
        if end >= most_bytes:
            break
        records = ChunkRecords.of(chunk.content)
        new = b''.join(item for item in records.definitions if item not in known)
        known.update(records.definitions)
        indexes = b''.join(message_indexes(records.heads, np.array(records.offsets)).values())
        # The times in a chunk's head are outside its checksum.
        span = np.array([records.heads['log_time'].min(), records.heads['log_time'].max()], '<i8')
        times_at = chunk.start + RECORD_HEAD.size
        found_span = data[times_at : times_at + span.nbytes]
        is_intact = data[end : chunk.start] == new and found_span == span.tobytes()
        found_indexes = data[chunk.end : chunk.end + len(indexes)]
        if not is_intact or found_indexes != indexes:
            return end, not (is_intact and indexes.startswith(found_indexes))
        end = chunk.end + len(indexes)
    if end >= most_bytes:
        return end, False
    # The definitions that come before a chunk may be the last that was written.
    rest = (record for record in whole_records(path, len(data)) if record.offset >= end)
    torn_at = end + sum(record.size for record in itertools.takewhile(_is_definition, rest))
    return end, not (is_torn(data, torn_at) or _is_torn_definition(data, torn_at))


def _is_definition(record: RecordPlace) -> bool:
    return record.op in (Op.SCHEMA, Op.CHANNEL)


def _is_torn_definition(data: FileBytes, start: int) -> bool:
    op, length = RECORD_HEAD.unpack_from(data, start)
    return op in (Op.SCHEMA, Op.CHANNEL) and start + RECORD_HEAD.size + length > len(data)


def _start_size(data: FileBytes) -> int:
    """Return the size of the header and the first note, or 0 unless they are whole."""
    at = len(BAG_START) + RECORD_HEAD.size
    length = int.from_bytes(data[at - 8 : at], 'little')
    fields = list(itertools.islice(sized_fields(data[at : at + length], 0), 2))
    pairs = fields[-1] if fields else b''
    start = BAG_START + note_record(text_mapping(pairs).get('metadata', ''))
    return len(start) if data[: len(start)] == start else 0


def whole_batches(
    path: Path, start: int, end: float, definitions: Sequence[bytes] = ()
) -> Iterator[list[Batch]]:
    """Yield the messages of each chunk that is whole, and that begins between two offsets.

    Parameters
    ----------
    path
        A bag that our recorder began.
    start, end
        The offsets, in bytes. `end` is not included, and may be infinite.
    definitions
        The records of schemas and channels, if the chunks do not have them.
    """
    with path.open('rb') as file:
        data = file_bytes(file)
    topics = dict(_topics(definitions))
    arrival = 0
    for chunk in whole_chunks(data):
        if chunk.start >= end:
            return
        records = ChunkRecords.of(chunk.content)
        topics.update(_topics(records.definitions))
        if chunk.start < start:
            continue
        heads = records.heads
        batches = []
        for channel in topics.keys() & set(heads['channel'].tolist()):
            rows = np.flatnonzero(heads['channel'] == channel)
            payloads = [records.payloads[row] for row in rows.tolist()]
            batch = Batch.received(
                topics[channel], payloads, heads['log_time'][rows], arrival + rows
            )
            batch.sent_ns = heads['publish_time'][rows]
            batch.sequence = heads['sequence'][rows]
            batches.append(batch)
        arrival += len(heads)
        yield batches


def _topics(definitions: Sequence[bytes]) -> Iterator[tuple[int, Topic]]:
    """Yield the number and topic of each channel. In our bags, its schema comes just before it."""
    for schema, channel in zip(definitions[::2], definitions[1::2], strict=False):
        if channel[0] == Op.CHANNEL:
            kind, _, definition = map(bytes.decode, sized_fields(schema, RECORD_HEAD.size + 2))
            number = int.from_bytes(channel[RECORD_HEAD.size :][:2], 'little')
            qos = offered_qos(qos_of(channel))
            yield number, Topic(topic_of(channel), kind, definition, *qos, hash_of(channel))
