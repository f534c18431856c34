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
    MAX_RUN_ROWS,
    OFFSET,
    PIECE_WIDTH,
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


def write_ending(
    archive: BinaryIO, members: IndexedMembers, manifest: Manifest, ended_at: float
) -> None:
    """Complete an archive: append the manifest, TOML files, CSV tables and index."""
    added: list[IndexRow] = []

    def append(piece: IndexRow, packed: bytes) -> None:
        added.append(piece._replace(offset=archive.tell(), length=len(packed)))
        archive.write(packed)

    frames = sum(piece.rows for piece in members.pieces(GRID))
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
    index = np.vstack([in_archive, np.array(added, '<i8').reshape(-1, PIECE_WIDTH)])
    start = archive.tell()
    archive.write(pack_entry(INDEX, dump_array(sorted_index(index))))
    archive.write(end_member(start, archive.tell() - start))


def _copy_table(
    archive: BinaryIO, members: IndexedMembers, member: str, columns: Iterable[str]
) -> list[IndexRow]:
    """Copy a table's compressed runs into the archive, and return their new rows of the index."""
    pieces = members.pieces(member)
    header = header_row(columns)
    size = len(header) + sum(piece.size for piece in pieces)
    archive.write(compress(tar_header(member, size) + header))
    runs: list[IndexRow] = []
    offset = archive.tell()
    for piece in pieces:
        archive.write(members.packed(piece))
        last = runs[-1] if runs else None
        # Joining short runs keeps the index of a slow topic small.
        if last and last.rows + piece.rows <= MAX_RUN_ROWS and last.size + piece.size < 1 << 18:
            totals = (last.length + piece.length, last.size + piece.size, last.rows + piece.rows)
            times = min(last.first_ns, piece.first_ns), max(last.last_ns, piece.last_ns)
            runs[-1] = IndexRow(last.key, last.offset, *totals, *times)
        else:
            runs.append(piece._replace(offset=offset))
        offset += piece.length
    archive.write(compress(tar_padding(size)))
    return runs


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
