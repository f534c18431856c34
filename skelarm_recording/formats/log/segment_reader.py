"""Reading one segment, closed or not, around any damage."""

from __future__ import annotations

import json
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import BinaryIO

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.log.channels import Channel, ChannelTable
from skelarm_recording.formats.log.entry import StoredEntry
from skelarm_recording.formats.log.segment_writer import SEGMENT_START
from skelarm_recording.formats.mcap.records import MAGIC, Op, record
from skelarm_recording.formats.mcap.salvage import (
    ChunkRecords,
    FileBytes,
    file_bytes,
    is_torn,
    is_unwritten,
    whole_chunks,
)
from skelarm_recording.messages.batch import Batch

_DATA_END = record(Op.DATA_END, bytes(4))
#: From the end of a closed file, where its footer says that the summary begins.
_SUMMARY_START_AT = -28


def read_segment(file: BinaryIO, name: str, damage: list[str]) -> Iterator[StoredEntry]:
    """Yield the note and messages of each whole chunk.

    Parameters
    ----------
    name
        What the sentences of `damage` call the file.
    damage
        Gets a sentence on each stretch that cannot be read, other than a torn last chunk.
    """
    data = file_bytes(file)
    table = ChannelTable()
    end = len(SEGMENT_START)
    for chunk in whole_chunks(data):
        if chunk.start > end:
            damage.append(f'{name} is damaged from byte {end} to {chunk.start}')
        end = chunk.end
        try:
            records = ChunkRecords.of(chunk.content)
            for definition in records.definitions:
                table.add(definition)
            found = _entry(records, table.channels)
        except (FormatError, ValueError, LookupError, TypeError, RecursionError, struct.error):
            damage.append(f'{name} is malformed from byte {chunk.start} to {end}')
        else:
            yield found
    if not (_ends_at(data, end) or is_torn(data, end) or is_unwritten(data, 0)):
        damage.append(f'{name} is damaged from byte {end} to {len(data)}')


def read_chunk(file: BinaryIO, offset: int, channels: Mapping[int, Channel]) -> StoredEntry:
    """Return what the chunk holds at a byte `offset`, by the writer's `channels`."""
    chunk = next(whole_chunks(file_bytes(file), offset), None)
    if chunk is None or chunk.start != offset:
        raise FormatError(f'{file.name} is damaged at byte {offset}')
    return _entry(ChunkRecords.of(chunk.content), channels)


def _ends_at(data: FileBytes, end: int) -> bool:
    """Return whether only a summary follows, which nothing here needs."""
    if data[end : end + len(_DATA_END)] == _DATA_END:
        return True
    stated = data[_SUMMARY_START_AT : _SUMMARY_START_AT + 8]
    return data[-len(MAGIC) :] == MAGIC and stated == struct.pack('<Q', end + len(_DATA_END))


def _entry(records: ChunkRecords, channels: Mapping[int, Channel]) -> StoredEntry:
    note = json.loads(records.payloads[0])
    if not isinstance(note['entry'], int):
        raise TypeError('an entry has no number')
    heads = records.heads[1:]
    payloads = records.payloads[1:]
    arrivals = np.array(note['arrivals'], np.int64)
    numbers = heads['channel'].tolist()
    rows_of: defaultdict[str, list[int]] = defaultdict(list)
    for row, number in enumerate(numbers):
        if number in channels:  # Else both of its definitions are gone. The totals count it.
            rows_of[channels[number].topic.name].append(row)
    batches = []
    for rows in rows_of.values():
        row_channels = [channels[numbers[row]] for row in rows]
        batch = Batch.received(
            row_channels[-1].topic,
            [payloads[row] for row in rows],
            heads['log_time'][rows],
            arrivals[rows],
            [channel.publisher for channel in row_channels],
        )
        batch.flags = [channel.flags for channel in row_channels]
        batch.sent_ns = heads['publish_time'][rows]
        batch.sequence = heads['sequence'][rows]
        batches.append(batch)
    return StoredEntry(note, batches)
