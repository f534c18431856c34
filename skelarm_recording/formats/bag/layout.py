"""Find the files of a bag, and compare them with its ``metadata.yaml``."""

from __future__ import annotations

import contextlib
import glob
import io
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from skelarm_recording.errors import FormatError
from skelarm_recording.files import natural_key
from skelarm_recording.formats.bag.bag_metadata import ROOT_KEY

METADATA = 'metadata.yaml'
#: Room for over a thousand topics, or ten thousand files.
MAX_METADATA_BYTES = 2 << 20
_MAX_METADATA_DEPTH = 32
_ENDINGS = ('.mcap', '.db3', '.mcap.zstd', '.db3.zstd')


class BagFiles(NamedTuple):
    """A bag's files in the order written, and what ``metadata.yaml`` adds to them.

    `missing` has a sentence for each file that is listed but absent. `custom_data` is None if
    ``metadata.yaml`` has no such key.
    """

    paths: list[Path]
    missing: list[str]
    remarks: list[str]
    stated_count: int | None = None
    custom_data: dict[str, str] | None = None


@dataclass
class Listing:
    """What is taken from the ``metadata.yaml`` of any writer."""

    names: list[str] = field(default_factory=list)
    message_count: int | None = None
    custom_data: dict[str, str] | None = None


def is_bag_folder(path: Path) -> bool:
    """Return whether a path is a folder with a ``metadata.yaml`` of rosbag2's."""
    try:
        with open(path / METADATA, 'rb') as file:
            return ROOT_KEY.encode() in file.read(1024)
    except OSError:
        return False


def unfinished_beside(folder: Path) -> list[Path]:
    """Return the folders in which the recorder has parts of a bag that are not in it yet."""
    folder = Path(os.path.abspath(folder))
    pattern = re.compile(re.escape(folder.name) + r'(-part\d+(_\d+)?)?\.unfinished')
    beside = folder.parent.glob(f'{glob.escape(folder.name)}*.unfinished')
    return sorted(path for path in beside if pattern.fullmatch(path.name))


def listing_beside(file: Path) -> Listing | None:
    """Return the listing of the bag folder that a file belongs to, if it belongs to one."""
    with contextlib.suppress(FormatError):
        listing = read_listing(file.parent / METADATA)
        if file.name in listing.names:
            return listing
    return None


def bag_files(path: Path) -> BagFiles:
    """Return the files of a bag folder, or the one file that `path` names."""
    if path.name == METADATA:
        path = path.parent
    if not path.is_dir():
        listing = listing_beside(path) or Listing()
        return BagFiles([path], [], [], custom_data=listing.custom_data)
    listing = Listing()
    remarks = []
    try:
        listing = read_listing(path / METADATA)
    except FormatError as error:
        remarks.append(f'{METADATA} is not checked for missing files: {error}')
    listed = set(listing.names) - {METADATA}
    names = {
        file.name
        for file in path.iterdir()
        if file.name.endswith(_ENDINGS) or (file.name in listed and file.is_file())
    }
    # Playing a compressed bag leaves the expanded copy beside it.
    names -= {f'{name}.zstd' for name in names}
    if not names:
        raise FormatError(f'{path}: the folder has no .mcap or .db3 file')
    paths = sorted((path / name for name in names if name[0] != '.'), key=natural_key)
    present = {name.removesuffix('.zstd') for name in names}
    missing = [
        f'{path / name} is listed in {METADATA}, but missing'
        for name in listing.names
        if name.removesuffix('.zstd') not in present
    ]
    return BagFiles(paths, missing, remarks, listing.message_count, listing.custom_data)


def read_listing(file: Path) -> Listing:
    """Read a ``metadata.yaml``. FormatError if it is past a limit."""
    # A bag opens without its metadata, so a file that cannot be read counts as empty.
    try:
        with file.open('rb') if file.is_file() else io.BytesIO() as stream:
            text = stream.read(MAX_METADATA_BYTES + 1)
    except OSError:
        return Listing()
    return parse_listing(text, key_depth=2) if text else Listing()


def parse_listing(text: bytes, key_depth: int) -> Listing:
    """Read the YAML of a folder, whose keys are at depth 2, or that in a file, at depth 1."""
    if len(text) > MAX_METADATA_BYTES:
        raise FormatError(f'it is over the limit of {MAX_METADATA_BYTES >> 20} MiB')
    import yaml

    listing = Listing()
    custom_words: list[str] | None = None
    depth = 0
    key = ''
    try:
        # Events, as `yaml.load` is slow in Python, and with libyaml deep nesting crashes it.
        for event in yaml.parse(text, getattr(yaml, 'CSafeLoader', yaml.SafeLoader)):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
                if depth > _MAX_METADATA_DEPTH:
                    raise FormatError(f'it nests more than {_MAX_METADATA_DEPTH} deep')
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            elif not isinstance(event, yaml.ScalarEvent):
                continue
            elif depth == key_depth:
                if key == 'message_count' and event.value.isdecimal():
                    listing.message_count = int(event.value[:20])
                key = event.value
                if key == 'custom_data':
                    custom_words = []
            elif depth == key_depth + 1 and key == 'relative_file_paths':
                listing.names.append(event.value.rpartition('/')[2])
            elif depth == key_depth + 1 and key == 'custom_data' and custom_words is not None:
                custom_words.append(event.value)
    except yaml.YAMLError:
        return Listing()
    if custom_words is not None:
        listing.custom_data = dict(zip(custom_words[::2], custom_words[1::2], strict=False))
    return listing
