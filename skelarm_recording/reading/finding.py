"""Which format a path holds, and which recordings and parts lie under it."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from skelarm_recording.errors import FormatError
from skelarm_recording.files import existing, natural_key
from skelarm_recording.formats.bag.layout import is_bag_folder
from skelarm_recording.formats.bag.writing.bag_folder import member_name
from skelarm_recording.formats.folder_kinds import is_part, is_ring, is_snapshot
from skelarm_recording.formats.lac.manifest import FRAMES, MANIFEST
from skelarm_recording.formats.lerobot.layout import episode_number, episodes_in, is_dataset
from skelarm_recording.formats.naming import (
    ENDINGS,
    UNFINISHED,
    bag_folder_of,
    outputs_of,
    part_number,
    split_ending,
    with_ending,
    without_part,
)
from skelarm_recording.formats.registry import (
    BAG_FORMATS,
    FORMATS,
    Format,
    format_by_content,
    named_format,
)
from skelarm_recording.formats.unfinished import is_in_use


def format_of(path: Path) -> str:
    """Return the name of a format that is read, or ``unfinished``, or ``parts``."""
    if episode_number(path) is not None:
        return 'lerobot'
    if path.name.endswith(UNFINISHED) and not path.exists() and finished_file(path):
        return 'unfinished'
    if not path.exists() and parts_of(path):
        return 'parts'
    if existing(path).is_dir():
        return _folder_format(path) or 'parts'
    with open(path, 'rb') as file:
        start = file.read(512)
    # The reader of a damaged file knows best what is wrong with it.
    if found := _reader_name(format_by_content(start) or named_format(path)[0]):
        return found
    endings = ', '.join(
        format.ending for format in FORMATS.values() if format.read and format.ending
    )
    raise FormatError(
        f'{path}: not a recording. These are read: ROS bags, LeRobot datasets, {endings}'
    )


def _reader_name(format: Format | None) -> str | None:
    if format and format.name in BAG_FORMATS:
        return 'bag'
    return format.name if format and format.read else None


def _folder_format(folder: Path) -> str | None:
    """Return the format of a folder that is one recording, or a dataset."""
    if folder.name.endswith(UNFINISHED) or is_part(folder):
        return 'unfinished'
    if any((folder / name).is_file() for name in (FRAMES, MANIFEST, 'initial.toml')):
        return 'lac'
    if is_dataset(folder):
        return 'lerobot'
    bags = [
        entry
        for entry in folder.iterdir()
        if entry.name.lower().endswith(('.mcap', '.db3', '.zstd'))
    ]
    # A killed rosbag2 leaves no metadata.yaml, only files named after their folder.
    is_split = all(re.fullmatch(r'.*_\d+\.[\w.]+', bag.name) for bag in bags)
    stems = {bag.name.rpartition('_')[0] for bag in bags}
    if bags and ((folder / 'metadata.yaml').is_file() or (is_split and len(stems) == 1)):
        return 'bag'
    # Its files may have any ending, if it lists them.
    return 'bag' if is_bag_folder(folder) else None


def parts_of(path: Path) -> list[Path]:
    """Return the parts of an output prefix, or the folder that stands for an absent file."""
    prefix, ending = split_ending(path)
    if ending:
        folder = with_ending(prefix, UNFINISHED)
        if ending == '.mcap' and is_bag_folder(prefix):  # It was recorded with -o NAME.mcap.
            return [prefix]
        return [folder] if folder.is_dir() else []
    beside = prefix.parent.glob(glob.escape(prefix.name) + '*') if prefix.name else ()
    parts = []
    for other in beside:
        other_prefix, other_ending = split_ending(other)
        if other_ending and prefix in (other_prefix, without_part(other_prefix)):
            parts.append(other)
    return _fullest(parts)


def finished_file(folder: Path) -> Path | None:
    """Return the fullest file that an unfinished folder has become, if it has become any."""
    prefix = split_ending(folder)[0]
    part = part_number(prefix)
    bag = bag_folder_of(prefix, part)
    files = [*outputs_of(prefix, ENDINGS).values(), bag / member_name(bag, part)]
    return min(filter(Path.is_file, files), key=format_rank, default=None)


def format_rank(path: Path) -> float:
    """Rank the files of one run by their names. The file that holds the most ranks lowest."""
    if path.name.lower().endswith(UNFINISHED):
        return 0.5  # An archive in the making, so after a finished one and before the rest.
    format = named_format(path)[0]
    return list(FORMATS).index(format.name) if format else len(FORMATS)


def _fullest(paths: Iterable[Path]) -> list[Path]:
    """Return the paths in natural order, with one file for each run of the recorder."""
    by_prefix: dict[Path, Path] = {}
    # A bag or folder that is named as the bare prefix stands for the run.
    for path in sorted(paths, key=lambda p: (bool(split_ending(p)[1]), format_rank(p), p)):
        by_prefix.setdefault(split_ending(path)[0], path)
    return [by_prefix[prefix] for prefix in sorted(by_prefix, key=natural_key)]


def find_recordings(
    paths: Iterable[str | os.PathLike[str]], every_form: bool = False
) -> list[Path]:
    """Return the paths, with each folder of recordings replaced by those in it, at any depth.

    Of an archive and its state log, only the archive is found, unless `every_form` is set.
    """
    found: list[Path] = []
    for path in (Path(path).expanduser() for path in paths):
        is_collection = path.is_dir() and _folder_format(path) in (None, 'lerobot')
        inside = recordings_in(path) if is_collection else []
        if every_form and not path.exists():
            inside = parts_of(path)
        if not inside:
            found.append(path)
        for entry in inside:
            found.append(entry)
            if every_form:
                others = outputs_of(split_ending(entry)[0], ('mcap', 'sklog')).values()
                found += filter(Path.is_file, others)
    return list(dict.fromkeys(found))


def recordings_in(folder: Path) -> list[Path]:
    """Return the fullest form of each recording in a folder, at any depth."""
    if is_dataset(folder):
        return episodes_in(folder)
    found = []
    for entry in (entry for entry in folder.iterdir() if not entry.name.startswith('.')):
        if not entry.is_dir():
            name = entry.name.lower()
            is_other = name.endswith(('.txt', '.toml')) and not name.endswith('.sklog.toml')
            if _reader_name(named_format(entry)[0]) and not is_other:
                found.append(entry)
        elif is_dataset(entry):
            found += episodes_in(entry)
        elif _folder_format(entry):
            if not _is_running_black_box(entry):
                found.append(entry)
        elif not entry.is_symlink():
            found += recordings_in(entry)
    return _fullest(found)


def _is_running_black_box(folder: Path) -> bool:
    """Return whether a folder is a running recorder's ring, or a snapshot that it is saving."""
    try:
        return (is_ring(folder) or is_snapshot(folder)) and is_in_use(folder)
    except FileNotFoundError:
        return True
