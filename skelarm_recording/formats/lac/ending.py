"""The members that end an archive: its texts, its tables and its index."""

from __future__ import annotations

import math
from collections.abc import Iterable
from datetime import datetime
from typing import Any, BinaryIO

import numpy as np

from skelarm_recording.formats.lac.arrays import dump_array
from skelarm_recording.formats.lac.cells import header_row
from skelarm_recording.formats.lac.index import (
    INDEX_WIDTH,
    MAX_BLOCK_ROWS,
    OFFSET,
    IndexRow,
    end_member,
    key_of,
    sorted_index,
)
from skelarm_recording.formats.lac.manifest import (
    FRAME_COLUMNS,
    FRAMES,
    GRID,
    INDEX,
    MANIFEST,
    Manifest,
    dump_json,
    member_stem,
)
from skelarm_recording.formats.lac.members import IndexedMembers
from skelarm_recording.formats.lac.packing import compress, pack_entry, tar_header, tar_padding
from skelarm_recording.formats.toml_text import dump_toml, storable

LAC_TIME = '%Y-%m-%d %H:%M:%S'
_MAX_JOINED_BYTES = 1 << 18


def write_ending(
    archive: BinaryIO, members: IndexedMembers, manifest: Manifest, ended_at: float
) -> None:
    """Complete an archive: append the manifest, TOML files, CSV tables and index.

    Parameters
    ----------
    archive
        Open for writing, at the end of its data.
    members
        What it holds so far, with the tables' rows that lie beside it.
    manifest
        The final one.
    ended_at
        When the recording ended, in seconds since 1970.
    """
    added: list[IndexRow] = []

    def append(index_row: IndexRow, packed: bytes) -> None:
        added.append(index_row._replace(offset=archive.tell(), length=len(packed)))
        archive.write(packed)

    frames = sum(index_row.rows for index_row in members.index_rows(GRID))
    texts = {
        MANIFEST: dump_json(manifest.to_dict()),
        'initial.toml': _toml(initial_table(manifest, by_stem=True)),
        'metadata.toml': _toml(lac_metadata(manifest, frames, ended_at)),
    }
    for name, content in texts.items():
        append(IndexRow(key_of(name), 0, 0), pack_entry(name, content))
    tables = {spec.member: spec.columns for spec in manifest.tables}
    tables[FRAMES] = list(FRAME_COLUMNS)
    for member in sorted(tables, key=lambda member: member.startswith('custom/')):
        added += _copy_table(archive, members, member, tables[member])
    in_archive = members.index[members.index[:, OFFSET] >= 0]
    index = np.vstack([in_archive, np.array(added, '<i8').reshape(-1, INDEX_WIDTH)])
    start = archive.tell()
    archive.write(pack_entry(INDEX, dump_array(sorted_index(index))))
    archive.write(end_member(start, archive.tell() - start))


def _copy_table(
    archive: BinaryIO, members: IndexedMembers, member: str, columns: Iterable[str]
) -> list[IndexRow]:
    """Copy a table's compressed rows into the archive, and return their new rows of the index."""
    blocks = members.index_rows(member)
    header = header_row(columns)
    size = len(header) + sum(block.size for block in blocks)
    archive.write(compress(tar_header(member, size) + header))
    copied: list[IndexRow] = []
    offset = archive.tell()
    for block in blocks:
        archive.write(members.packed(block))
        if copied and _can_join(copied[-1], block):
            copied[-1] = _joined(copied[-1], block)
        else:
            copied.append(block._replace(offset=offset))
        offset += block.length
    archive.write(compress(tar_padding(size)))
    return copied


def _can_join(first: IndexRow, second: IndexRow) -> bool:
    """Return whether two blocks are short. Joining those keeps the index of a slow topic small."""
    are_few = first.rows + second.rows <= MAX_BLOCK_ROWS
    return are_few and first.size + second.size < _MAX_JOINED_BYTES


def _joined(first: IndexRow, second: IndexRow) -> IndexRow:
    return first._replace(
        length=first.length + second.length,
        size=first.size + second.size,
        rows=first.rows + second.rows,
        first_ns=min(first.first_ns, second.first_ns),
        last_ns=max(first.last_ns, second.last_ns),
    )


def _toml(table: dict[str, Any]) -> bytes:
    return dump_toml(storable(table, 'the archive', [])).encode(errors='backslashreplace')


def initial_table(manifest: Manifest, by_stem: bool = False) -> dict[str, Any]:
    """Return what ``initial.toml`` holds. lac-data finds a camera `by_stem`, as its folder."""
    given = manifest.metadata.initial
    specs = {spec.name: spec for spec in manifest.tables if spec.camera and not spec.labels_of}
    cameras = dict(given['cameras']) if isinstance(given.get('cameras'), dict) else {}
    for name, spec in specs.items():
        cameras.setdefault(name, spec.config)
    if by_stem:
        cameras = {
            specs[name].stem if name in specs else member_stem(name, camera=True): config
            for name, config in cameras.items()
        }
    unknown = [math.nan] * 6
    return {'fiducials': False, 'lander': unknown, 'rover': unknown, **given, 'cameras': cameras}


def lac_metadata(manifest: Manifest, frames: int, ended_at: float) -> dict[str, Any]:
    """Return what ``metadata.toml`` holds."""
    metadata = manifest.metadata
    end = datetime.fromtimestamp(ended_at)
    try:
        start = datetime.fromisoformat(metadata.created_at).astimezone()
    except (ValueError, OverflowError):
        start = end
    given = metadata.extra.get('lac')
    return {
        'data_spec': '0.1',
        'start_time': start.strftime(LAC_TIME),
        'end_time': end.strftime(LAC_TIME),
        **(given if isinstance(given, dict) else {}),
        'description': metadata.description,
        'frames': frames,
        'skelarm_recording_version': manifest.version,
    }
