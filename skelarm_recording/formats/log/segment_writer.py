"""Writing one segment: a plain MCAP file with a chunk for each entry."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from skelarm_recording.files import GrowingFile
from skelarm_recording.formats.log.channels import (
    LOGGED_FLAGS,
    NOTES_CHANNEL,
    NOTES_RECORD,
    Channel,
    type_record,
)
from skelarm_recording.formats.log.entry import Note
from skelarm_recording.formats.mcap.records import (
    chunk_head,
    file_start,
    message_heads,
    message_records,
)
from skelarm_recording.formats.mcap.summary import Summary
from skelarm_recording.messages.batch import Batch

SEGMENT_START = file_start('')


class SegmentWriter:
    """Appends to a new file. Each definition is in two chunks, so one damaged costs no other.

    Attributes
    ----------
    channels
        By number, those that it has defined.
    """

    def __init__(self, path: Path) -> None:
        self.file = GrowingFile(path)
        self.file.write(SEGMENT_START)
        self.channels: dict[int, Channel] = {}
        self._numbers: dict[Channel, int] = {}
        self._schemas: dict[tuple[str, str], int] = {}
        self._summary = Summary()
        self._summary.channels.append(NOTES_RECORD)
        self._new = [NOTES_RECORD]
        self._repeated: list[bytes] = []

    def write(self, note: Note, batches: Sequence[Batch], time_ns: int) -> int:
        """Append a note with its messages, and return the offset of their chunk.

        `time_ns` is the note's own time in MCAP, which only other tools show.
        """
        payloads = list(itertools.chain.from_iterable(batch.payloads for batch in batches))
        arrivals = Batch.joined(batches).arrival.tolist() if batches else []
        payloads.insert(0, json.dumps({**note, 'arrivals': arrivals}).encode())
        heads = message_heads(payloads)
        heads['channel'][0] = NOTES_CHANNEL
        heads['log_time'][0] = max(time_ns, 0)
        heads['publish_time'][0] = max(time_ns, 0)
        self._summary.counts[NOTES_CHANNEL] += 1
        if batches:
            self._describe(heads[1:], batches)

        content = [b''.join(self._repeated + self._new), *message_records(heads, payloads)]
        self._repeated = self._new
        self._new = []
        offset = self.file.size
        head = chunk_head(content, heads['log_time'])
        self.file.write(head, *content)
        self._summary.add_chunk(offset, head)
        return offset

    def _describe(self, heads: np.ndarray, batches: Sequence[Batch]) -> None:
        """Give the heads of messages their times, sequence numbers and channels."""
        every = Batch.joined(batches)
        heads['log_time'] = every.receive_ns
        heads['publish_time'] = every.sent_ns
        heads['sequence'] = every.sequence
        # Successive messages mostly share a channel, which is then looked up only for the first.
        owners = np.repeat(np.arange(len(batches)), list(map(len, batches)))
        keys = np.vstack([owners, every.publisher, every.flags & LOGGED_FLAGS])
        firsts = np.append(0, np.flatnonzero(np.diff(keys).any(axis=0)) + 1)
        counts = np.diff(firsts, append=len(every))
        numbers = [
            self._number(Channel(batches[owner].topic, publisher, flags))
            for owner, publisher, flags in keys[:, firsts].T.tolist()
        ]
        heads['channel'] = np.repeat(numbers, counts)
        for number, count in zip(numbers, counts.tolist(), strict=True):
            self._summary.counts[number] += count

    def _number(self, channel: Channel) -> int:
        if number := self._numbers.get(channel):
            return number
        kind = channel.topic.type, channel.topic.definition
        if kind not in self._schemas:
            self._schemas[kind] = len(self._schemas) + 1
            self._summary.schemas.append(type_record(self._schemas[kind], channel.topic))
            self._new.append(self._summary.schemas[-1])
        number = len(self._numbers) + 1
        self._numbers[channel] = number
        self.channels[number] = channel
        self._summary.channels.append(channel.to_record(number, self._schemas[kind]))
        self._new.append(self._summary.channels[-1])
        return number

    def finish(self) -> None:
        """Add the summary, and make the file durable."""
        self.file.write(self._summary.ending(self.file.size))
        self.file.sync()
