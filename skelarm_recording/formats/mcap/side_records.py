"""The records of an MCAP file that lie beside its messages: metadata and attachments."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.mcap.records import (
    MAGIC,
    NOTE,
    RECORD_HEAD,
    ROSBAG2,
    Op,
    inner_records,
    sized_fields,
    text_mapping,
)
from skelarm_recording.formats.mcap.salvage import FileBytes, file_bytes
from skelarm_recording.messages.buffers import deflate

#: The end of a file: where its summary begins, where that of the summary does, and a checksum.
_FOOTER = struct.Struct(f'<QQI{len(MAGIC)}s')
_PLACE = struct.Struct('<QQ')


def indexed_metadata(path: Path) -> dict[str, dict[str, str]]:
    """Return the last metadata record of each name. FormatError unless the file is finished."""
    with path.open('rb') as file:
        data = file_bytes(file)
    try:
        summary_at, offsets_at, _, magic = _FOOTER.unpack(data[-_FOOTER.size :])
        if magic != MAGIC or not 0 < summary_at <= offsets_at < len(data):
            raise FormatError('it has no summary')
        summary = data[summary_at:offsets_at]
        found = {}
        for op, start, _ in inner_records(summary, len(summary)):
            if op == Op.METADATA_INDEX:
                at, size = _PLACE.unpack_from(summary, start + RECORD_HEAD.size)
                name, pairs = sized_fields(data[at : at + size], RECORD_HEAD.size)
                found[name.decode()] = text_mapping(pairs)
    except (struct.error, ValueError) as error:
        raise FormatError(f'{path} is unfinished or damaged: {error}') from error
    return found


def left_out_record_notes(paths: Sequence[Path]) -> list[str]:
    """Name the metadata records of other writers, which only a copy of a bag keeps."""
    names: set[str] = set()
    for path in paths:
        with contextlib.suppress(FormatError):  # It is no MCAP, or has no list of them.
            names.update(indexed_metadata(path).keys() - {NOTE, ROSBAG2})
    return [f'its metadata records are left out: {", ".join(sorted(names))}'] if names else []


def records_of_others(paths: Sequence[Path], notes: list[str]) -> Iterator[bytes]:
    """Yield the attachments and metadata records of some files, but for rosbag2's and ours.

    One that several files repeat is given once. `notes` gets a sentence on each that is damaged.
    """
    seen: set[tuple[int, int]] = set()
    for path in paths:
        with path.open('rb') as file:
            data = file_bytes(file)
        for record in _side_records(data):
            if record[0] == Op.ATTACHMENT and not _is_intact(record):
                notes.append(f'{path}: a damaged attachment is left out')
                continue
            identity = len(record), hash(record)
            if identity not in seen and not _is_rewritten(record):
                seen.add(identity)
                yield record


def _side_records(data: FileBytes) -> Iterator[bytes]:
    if data[: len(MAGIC)] != MAGIC:
        return
    at = len(MAGIC)
    while at + RECORD_HEAD.size <= len(data):
        op, length = RECORD_HEAD.unpack_from(data, at)
        end = at + RECORD_HEAD.size + length
        if not op or op == Op.DATA_END or end > len(data):
            return
        if op in (Op.METADATA, Op.ATTACHMENT) and length:
            yield data[at:end]
        at = end


def _is_intact(attachment: bytes) -> bool:
    """Check an attachment's checksum, which is 0 if its writer made none."""
    checksum = int.from_bytes(attachment[-4:], 'little')
    return not checksum or checksum == deflate.crc32(attachment[RECORD_HEAD.size : -4])


def _is_rewritten(record: bytes) -> bool:
    """Return whether a record is one that every file of ours gets anew."""
    if record[0] != Op.METADATA:
        return False
    return next(sized_fields(record, RECORD_HEAD.size)) in (NOTE.encode(), ROSBAG2.encode())
