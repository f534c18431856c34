"""Labels that are added to a finished archive, in place and without reading its data.

A labels entry and a new end are appended and synced. Only then is the earlier end overwritten with
an empty gzip member, so that ``tar`` goes on to the labels. A reader takes the last sound end, so
a kill at any moment leaves the old labels or the new.
"""

from __future__ import annotations

import os
import struct
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac.index import MAX_TAIL_BYTES, End, end_member, find_ends
from skelarm_recording.formats.lac.manifest import LABELS, dump_json, load_json
from skelarm_recording.formats.lac.packing import GZIP_MAGIC, tar_header, tar_padding, unpack_entry
from skelarm_recording.messages.buffers import Buffer
from skelarm_recording.recording.labels import Label, is_label

_WITH_EXTRA_FIELD = GZIP_MAGIC + b'\x08\x04\x00\x00\x00\x00\x00\xff'
#: The gzip header of a labels entry: one extra field, SL, with no content.
_LABELS_HEADER = _WITH_EXTRA_FIELD + b'\x04\x00SL\x00\x00'
_EMPTY_CONTENT = b'\x03\x00' + bytes(8)


def parse_labels_member(content: Buffer) -> dict[str, Any]:
    """Return the labels that the member holds. FormatError if it is malformed."""
    labels = load_json(content)
    if not isinstance(labels, dict) or not all(map(is_label, labels.values())):
        raise FormatError('it is not a table of booleans, numbers and text')
    return labels


def appended_labels(tail: bytes) -> Buffer | None:
    """Return the last labels member, given what lies between the index and the last end."""
    if not tail:
        return None
    if (start := tail.rfind(_LABELS_HEADER)) < 0:
        raise FormatError('it is damaged')
    return unpack_entry(tail[start:])[1]


def append_labels(path: Path, end: End, labels: Mapping[str, Label]) -> None:
    """Replace the labels of an archive whose last sound end is `end`."""
    content = dump_json(labels)
    entry = tar_header(LABELS, len(content)) + content + tar_padding(len(content))
    compressor = zlib.compressobj(9, zlib.DEFLATED, -15)
    member = _LABELS_HEADER + compressor.compress(entry) + compressor.flush()
    member += struct.pack('<II', zlib.crc32(entry), len(entry))
    with open(path, 'r+b') as file:
        first = file.seek(max(end.stop - MAX_TAIL_BYTES, end.index_offset + end.index_length))
        earlier = list(find_ends(file.read(end.stop - first), first))
        file.truncate(file.seek(end.stop))
        file.write(member + end_member(end.index_offset, end.index_length))
        file.flush()
        os.fsync(file.fileno())
        for old in earlier:
            os.pwrite(file.fileno(), _empty_member(old.stop - old.start), old.start)
        os.fsync(file.fileno())


def _empty_member(size: int) -> bytes:
    """Return a gzip member with no content, padded to a size by an extra field."""
    padding = size - len(_WITH_EXTRA_FIELD) - 6 - len(_EMPTY_CONTENT)
    extra = struct.pack('<H2sH', padding + 4, b'SP', padding) + bytes(padding)
    return _WITH_EXTRA_FIELD + extra + _EMPTY_CONTENT
