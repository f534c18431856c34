"""A rosbag2 folder that the recorder fills, a file for each part; and the labels of any folder.

``metadata.yaml`` is always made anew from the files that are there, so every step can be cut short
and done again. Its ``custom_data`` are the labels of the whole bag.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from skelarm_recording.errors import FormatError
from skelarm_recording.files import (
    atomic_output,
    locked,
    move_into_place,
    natural_key,
    remove_partial_copies,
    sync,
)
from skelarm_recording.formats.bag.bag_metadata import ROOT_KEY, BagDescription
from skelarm_recording.formats.bag.layout import (
    METADATA,
    Listing,
    is_bag_folder,
    listing_beside,
    read_listing,
)
from skelarm_recording.formats.bag.note import read_note
from skelarm_recording.formats.mcap.records import NOTE, ROSBAG2
from skelarm_recording.formats.mcap.side_records import indexed_metadata
from skelarm_recording.recording.labels import Label, custom_data_of, labels_of
from skelarm_recording.recording.metadata import Metadata

#: The first version of ``metadata.yaml`` in which rosbag2 looks for ``custom_data``.
_CUSTOM_DATA_VERSION = 6


class _Part(NamedTuple):
    """What a finished file of the recorder says about itself."""

    recording_id: str
    number: int
    description: BagDescription


def member_name(folder: Path, part: int) -> str:
    """Return the name of a part's file: ``run_0.mcap`` for the first of the bag ``run``."""
    return f'{folder.name}_{part - 1}.mcap'


def members_of(folder: Path) -> list[Path]:
    """Return the MCAP files of a folder, in order."""
    found = (path for path in folder.glob('*.mcap') if not path.name.startswith('.'))
    return sorted(found, key=natural_key)


def add_part(source: Path, folder: Path) -> Path:
    """Move a finished part into its bag, and return that folder.

    If the name is taken by anything but the other parts, the bag is ``NAME_2``, and so on.
    """
    part = _read_part(source)
    numbered = (folder.with_name(f'{folder.name}_{number}') for number in itertools.count(2))
    candidates = itertools.chain([folder], numbered)
    folder = next(candidate for candidate in candidates if _has_room(candidate, part))
    folder.mkdir(exist_ok=True)
    sync(folder.parent)
    target = folder / member_name(folder, part.number)
    if target.exists() and target.samefile(source):  # Cut short between link and unlink.
        source.unlink()
    else:
        move_into_place(source, target)
    describe_folder(folder)
    return folder


def move_bag(source: Path, target: Path) -> Path:
    """Move a whole bag to a name, or else its parts as `add_part` does. Return where they are."""
    if not os.path.lexists(target) and members_of(source):
        move_into_place(source, target)
        return target
    folder = target
    for member in members_of(source):
        folder = add_part(member, target)
    describe_folder(folder)
    shutil.rmtree(source)
    return folder


def _has_room(folder: Path, part: _Part) -> bool:
    """Return whether a name is free, or is that of the bag which a part belongs to."""
    if not os.path.lexists(folder):
        return True
    if not folder.is_dir() or folder.is_symlink():
        return False
    members = members_of(folder)
    if not members:  # The earlier parts may have been sent away.
        is_ours = part.number > 1 and is_bag_folder(folder) and not any(folder.glob('*.db3*'))
        return is_ours or not any(folder.iterdir())
    others = _readable_parts(members).values()
    return {other.recording_id for other in others} == {part.recording_id}


def describe_folder(folder: Path) -> None:
    """Write the ``metadata.yaml`` of a folder that the recorder fills."""
    if not folder.is_dir():
        return
    with locked(folder):
        parts = _readable_parts(members_of(folder))
        if not parts:
            return
        listing = Listing()
        with contextlib.suppress(FormatError):  # Its size is no reason to stop recording.
            listing = read_listing(folder / METADATA)
        whole = BagDescription.joined(part.description for part in parts.values())
        whole.files = [
            file._replace(name=path.name) for path, file in zip(parts, whole.files, strict=True)
        ]
        if listing.custom_data is not None:  # It has what `label` has changed since.
            whole.custom_data = listing.custom_data
            whole.custom_data.update(_labels_set_in(parts, listing.names))
        _write_metadata(folder, whole.to_document())


def _labels_set_in(parts: Mapping[Path, _Part], listed: list[str]) -> dict[str, str]:
    """Return the labels that each part which is not listed yet has, and the one before had not."""
    changed = {}
    earlier: dict[str, str] = {}
    for path, part in parts.items():
        labels = part.description.custom_data
        if path.name not in listed:
            changed.update({key: text for key, text in labels.items() if earlier.get(key) != text})
        earlier = labels
    return changed


def delete_output(path: Path) -> None:
    """Delete a file that the recorder has saved, also from a bag; or all that it put in a bag."""
    if path.is_dir():
        _delete_parts(path, list(_readable_parts(members_of(path))))
    elif listing_beside(path):
        _delete_parts(path.parent, [path])
    else:
        path.unlink(missing_ok=True)


def _delete_parts(folder: Path, members: list[Path]) -> None:
    for member in members:
        member.unlink(missing_ok=True)
    if members_of(folder):
        describe_folder(folder)
    else:
        (folder / METADATA).unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # What someone else has put there stays.
            folder.rmdir()


def _readable_parts(members: list[Path]) -> dict[Path, _Part]:
    parts = {}
    for path in members:
        with contextlib.suppress(FormatError, FileNotFoundError):
            parts[path] = _read_part(path)
    return parts


def _read_part(path: Path) -> _Part:
    status = path.stat()
    return _read_version(path, status.st_ino, status.st_size, status.st_mtime_ns)


@functools.lru_cache(maxsize=1 << 14)  # Or each split would read all the files before it.
def _read_version(path: Path, *version: int) -> _Part:
    records = indexed_metadata(path)
    noted = _noted_in(records)
    if not noted.recording_id:
        raise FormatError(f'{path} was not written by the recorder')
    text = records.get(ROSBAG2, {}).get('serialized_metadata', '')
    return _Part(noted.recording_id, noted.part, BagDescription.from_text(text))


def _noted_in(records: Mapping[str, Mapping[str, str]]) -> Metadata:
    return read_note(records.get(NOTE, {}).get('metadata', ''))


def folder_metadata(folder: Path) -> Metadata:
    """Return what the first file of any writer's bag notes, with the labels of the whole."""
    listing = read_listing(folder / METADATA)
    if not listing.names:
        raise FormatError(f'{folder / METADATA} is malformed')
    noted = Metadata()
    for path in members_of(folder)[:1]:
        with contextlib.suppress(FormatError):  # Another writer's file need have no summary.
            noted = _noted_in(indexed_metadata(path))
    if listing.custom_data is not None:
        noted.labels = labels_of(listing.custom_data, noted.labels)
    return noted


def store_labels(folder: Path, labels: Mapping[str, Label]) -> None:
    """Replace the ``custom_data`` of any writer's bag. The rest keeps its values."""
    import yaml

    with locked(folder):
        try:
            document = yaml.safe_load((folder / METADATA).read_bytes())
            about = document[ROOT_KEY]
            about['custom_data'] = custom_data_of(labels)
            if about['version'] == _CUSTOM_DATA_VERSION - 1:  # They differ in nothing else.
                about['version'] = _CUSTOM_DATA_VERSION
        except (yaml.YAMLError, LookupError, TypeError, ValueError) as error:
            raise FormatError(f'{folder / METADATA} is malformed ({error!r})') from error
        _write_metadata(folder, yaml.safe_dump(document, sort_keys=False, allow_unicode=True))


def _write_metadata(folder: Path, document: str) -> None:
    path = folder / METADATA
    remove_partial_copies(path)
    with atomic_output(path, overwrite=True) as temporary:
        temporary.write_text(document, 'utf-8')
        if path.exists():
            shutil.copymode(path, temporary)
