"""The summary that ends an MCAP file, gathered while its records are written."""

from __future__ import annotations

import itertools
import struct
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from skelarm_recording.formats.mcap.records import (
    CHUNK_HEAD,
    MAGIC,
    RECORD_HEAD,
    Op,
    record,
    sized,
    sized_fields,
)
from skelarm_recording.messages.buffers import deflate

_ATTACHMENT_TIMES_BYTES = 16


class IndexPlace(NamedTuple):
    """Where the index of one channel's messages in a chunk lies."""

    channel: int
    offset: int
    size: int


class Summary:
    """What a file holds so far.

    Attributes
    ----------
    schemas, channels
        Their records, in the order of their numbers.
    counts
        The messages of each channel.
    """

    def __init__(self) -> None:
        self.schemas: list[bytes] = []
        self.channels: list[bytes] = []
        self.counts: Counter[int] = Counter()
        self._chunks: list[bytes] = []
        self._metadata: list[bytes] = []
        self._attachments: list[bytes] = []
        self._span_ns: tuple[int, int] | None = None

    @property
    def span_ns(self) -> tuple[int, int]:
        """The least and greatest time of a message."""
        return self._span_ns or (0, 0)

    def add_chunk(self, offset: int, head: bytes, indexes: Sequence[IndexPlace] = ()) -> None:
        """Note a chunk at an `offset`, given its record's `head` and the `indexes` after it."""
        size = RECORD_HEAD.size + RECORD_HEAD.unpack_from(head)[1]
        first_ns, last_ns, content_size, _ = CHUNK_HEAD.unpack_from(head, RECORD_HEAD.size)
        at = RECORD_HEAD.size + CHUNK_HEAD.size
        method = sized(next(sized_fields(head, at)))
        stored_size = head[at + len(method) :][:8]
        places = b''.join([struct.pack('<HQ', index.channel, index.offset) for index in indexes])
        self._chunks.append(
            record(
                Op.CHUNK_INDEX,
                struct.pack('<4Q', first_ns, last_ns, offset, size),
                sized(places),
                struct.pack('<Q', sum(index.size for index in indexes)),
                method,
                stored_size,
                struct.pack('<Q', content_size),
            )
        )
        least_ns, most_ns = self._span_ns or (first_ns, last_ns)
        self._span_ns = min(least_ns, first_ns), max(most_ns, last_ns)

    def add_metadata(self, offset: int, size: int, name: str | bytes) -> None:
        """Note a metadata record."""
        place = struct.pack('<QQ', offset, size)
        self._metadata.append(record(Op.METADATA_INDEX, place, sized(name)))

    def add_attachment(self, offset: int, attachment: bytes) -> None:
        """Note an attachment, given its record."""
        names_at = RECORD_HEAD.size + _ATTACHMENT_TIMES_BYTES
        names = sized(*itertools.islice(sized_fields(attachment, names_at), 2))
        data_size_at = names_at + len(names)
        self._attachments.append(
            record(
                Op.ATTACHMENT_INDEX,
                struct.pack('<QQ', offset, len(attachment)),
                attachment[RECORD_HEAD.size : names_at],
                attachment[data_size_at : data_size_at + 8],
                names,
            )
        )

    def ending(self, offset: int) -> bytes:
        """Return all that follows the last of the data, which ends at this offset."""
        data_end = record(Op.DATA_END, bytes(4))
        start = offset + len(data_end)
        groups = {
            Op.SCHEMA: self.schemas,
            Op.CHANNEL: self.channels,
            Op.CHUNK_INDEX: self._chunks,
            Op.ATTACHMENT_INDEX: self._attachments,
            Op.METADATA_INDEX: self._metadata,
            Op.STATISTICS: [self._statistics()],
        }
        summary = b''
        offsets = b''
        for op, records in groups.items():
            if group := b''.join(records):
                place = struct.pack('<BQQ', op, start + len(summary), len(group))
                offsets += record(Op.SUMMARY_OFFSET, place)
                summary += group
        footer = RECORD_HEAD.pack(Op.FOOTER, 20) + struct.pack('<QQ', start, start + len(summary))
        checked = summary + offsets + footer
        return data_end + checked + struct.pack('<I', deflate.crc32(checked)) + MAGIC

    def _statistics(self) -> bytes:
        totals = struct.pack(
            '<QHIIIIQQ',
            self.counts.total(),
            len(self.schemas),
            len(self.channels),
            len(self._attachments),
            len(self._metadata),
            len(self._chunks),
            *self.span_ns,
        )
        each = b''.join(struct.pack('<HQ', *pair) for pair in self.counts.items())
        return record(Op.STATISTICS, totals, sized(each))
