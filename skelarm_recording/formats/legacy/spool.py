"""The spool beside a journal: files of checksummed records, each a drain that had arrived."""

from __future__ import annotations

import itertools
import json
import os
import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from skelarm_recording.formats.log.stored_events import events_from_list
from skelarm_recording.formats.stored_metadata import topic_from_dict
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.buffers import deflate
from skelarm_recording.messages.topics import Topic
from skelarm_recording.sampling.drain import Drain

SPOOL = 'spool'
#: A drain's number, the lengths of the description and the data, their CRC-32, and the head's.
_HEAD = struct.Struct('<QIQII')
#: The first rows of `Batch.table` are stored, and then the messages' sizes.
_TABLE_ROWS = 7


class Record(NamedTuple):
    """A drain as it was stored, with its offset in the file and the JSON that describes it."""

    number: int
    drain: Drain
    offset: int
    description: dict[str, Any]


def spool_files(folder: Path) -> list[Path]:
    """Return the files of an unfinished recording's spool."""
    return [] if (folder / SPOOL).is_symlink() else sorted((folder / SPOOL).glob('[0-9]' * 9))


def read_spool(folder: Path, damage: list[str]) -> Iterator[tuple[int, Drain]]:
    """Yield each drain with its number, in order, and whole even if it took several records."""
    places: dict[int, list[tuple[Path, int, list[Topic]]]] = {}
    for path in spool_files(folder):
        topics: list[Topic] = []
        with path.open('rb') as file:
            for record in read_records(file, topics, damage):
                places.setdefault(record.number, []).append((path, record.offset, topics))
    for number in sorted(places):
        drains = []
        for path, start, topics in places[number]:
            with path.open('rb') as file:
                file.seek(start)
                drains.append(next(read_records(file, list(topics), damage)).drain)
        whole, *rest = drains
        for drain in rest:
            whole.batches += drain.batches
        yield number, whole


def read_records(file: BinaryIO, topics: list[Topic], damage: list[str]) -> Iterator[Record]:
    """Yield each record, adding to `topics` those that it describes.

    Records name their topics by place. So after a damaged record, which may have described some,
    only the topics from before it are trusted.
    """
    is_list_whole = True
    while len(head := file.read(_HEAD.size)) == _HEAD.size and any(head):
        number, text_bytes, length, checksum, own_checksum = _HEAD.unpack(head)
        is_framed = own_checksum == deflate.crc32(head[:-4])
        start = file.tell()
        if is_framed and length > os.fstat(file.fileno()).st_size - start:
            return
        try:
            body = file.read(length if is_framed else 0)
            if not is_framed or deflate.crc32(body) != checksum:
                raise ValueError('its checksum is wrong')
            description = json.loads(body[:text_bytes])
            if is_list_whole:
                topics += map(topic_from_dict, description['topics'])
            drain = _drain(description, body, text_bytes, topics)
        except (ValueError, LookupError, TypeError) as error:
            name = '/'.join(Path(str(file.name)).parts[-2:])
            text = f'{name} is damaged at byte {start} ({error})'
            if text not in damage:
                damage.append(text)
            is_list_whole = False
            if not is_framed:
                return
        else:
            yield Record(number, drain, start - _HEAD.size, description)


def _drain(description: dict[str, Any], body: bytes, at: int, topics: list[Topic]) -> Drain:
    clock = np.frombuffer(body, '<i8', 2 * description['readings'], at).reshape(2, -1).copy()
    drain = Drain([], clock, description['is_backlog'], description['command'])
    drain.events = events_from_list(description.get('events', []))
    drain.losses.update({name: Counter(each) for name, each in description['losses'].items()})
    counts = [count for _, count in description['batches']]
    stored = np.frombuffer(body, '<i8', (_TABLE_ROWS + 1) * sum(counts), at + clock.nbytes)
    stored = stored.reshape(_TABLE_ROWS + 1, -1)
    table = np.zeros((Batch.ROWS, sum(counts)), np.int64)
    table[:_TABLE_ROWS] = stored[:-1]
    ends = (at + clock.nbytes + stored.nbytes + np.append(0, stored[-1].cumsum())).tolist()
    payloads = [body[start:end] for start, end in itertools.pairwise(ends)]
    edges = itertools.pairwise([0, *itertools.accumulate(counts)])
    for (place, _), (first, end) in zip(description['batches'], edges, strict=True):
        if place < len(topics):
            drain.batches.append(Batch(topics[place], payloads[first:end], table[:, first:end]))
    return drain
