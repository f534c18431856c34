"""The formats that can be written, and the names of their files."""

from __future__ import annotations

import os
import re
from pathlib import Path

from skelarm_recording.errors import WriteError
from skelarm_recording.formats.bag.layout import METADATA
from skelarm_recording.formats.lerobot.dataset import INFO
from skelarm_recording.model.metadata import Metadata

#: The ending of each format's files. Those that have none are folders.
ENDINGS = {
    'sklog': '.sklog.npz',
    'toml': '.sklog.toml',
    'lac': '.lac',
    'bag': '',
    'mcap': '.mcap',
    'csv': '.csv',
    'parquet': '.parquet',
    'lerobot': '',
    'hdf5': '.h5',
    'rrd': '.rrd',
}
_FORMATS = {ending: name for name, ending in ENDINGS.items() if ending}
_FORMATS |= {'.npz': 'sklog', '.toml': 'toml', '.hdf5': 'hdf5'}
_ANY_ENDING = re.compile(
    r'(?<=.)(\.sklog)?\.(npz|toml|lac|mcap|db3|bag|csv|tsv|txt|parquet|h5|hdf5|rrd)'
    r'(\.zstd|\.active|\.unfinished)?$',
    re.IGNORECASE,
)


def format_by_name(path: Path) -> str:
    """Return the format that a name's ending stands for, or nothing."""
    return next((name for end, name in _FORMATS.items() if path.name.lower().endswith(end)), '')


def stem_of(path: Path) -> str:
    """Return a name without the ending of any format."""
    return _ANY_ENDING.sub('', path.name)


def part_path(target: Path, part: int) -> Path:
    """Return `target` for part 1, and a name like ``run-part2.lac`` for the others."""
    stem = stem_of(target)
    return (
        target if part == 1 else target.with_name(f'{stem}-part{part}{target.name[len(stem) :]}')
    )


def check_target(target: Path, format: str, overwrite: bool) -> None:
    """Raise WriteError for a target that exists, unless it may be replaced and is one output."""
    if not os.path.lexists(target):
        return
    if not overwrite:
        raise WriteError(f'{target} exists: give --force to replace it')
    if target.is_dir() and not _holds_only(format, target):
        raise WriteError(f'{target} is a folder of other files, which --force does not replace')


def unmarked(metadata: Metadata, format: str, table: bool = False) -> list[str]:
    """Say so, if the source is incomplete and whoever opens the target will not be told."""
    if metadata.complete or format not in ('bag', 'mcap', 'csv', 'parquet', 'lerobot'):
        return []
    cause = f' ({metadata.ended_because})' if metadata.ended_because else ''
    if format == 'parquet' and not table:
        return [f"it is incomplete{cause}, which parquet shows only in its schema's metadata"]
    return [f'it is incomplete{cause}, and {format} cannot hold that mark']


def _holds_only(format: str, folder: Path) -> bool:
    names = {entry.name for entry in folder.iterdir()}
    if format == 'bag' and METADATA in names:
        return all(name.endswith(('.mcap', '.db3', '.zstd')) for name in names - {METADATA})
    if format == 'lerobot' and (folder / INFO).is_file():
        return names <= {'meta', 'data', 'videos', 'images'}
    return not names
