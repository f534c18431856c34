"""What the files of a bag say of the recording: our notes, and rosbag2's ``custom_data``."""

from __future__ import annotations

import contextlib
import copy
import re
from collections.abc import Collection
from pathlib import Path

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.bag.layout import parse_listing
from skelarm_recording.formats.bag.note import read_note
from skelarm_recording.formats.bag.storage.base import Storage
from skelarm_recording.recording.joined import follows_jump
from skelarm_recording.recording.joined_metadata import joined_metadata
from skelarm_recording.recording.labels import labels_of
from skelarm_recording.recording.metadata import Metadata

#: A ``custom_data`` that is not empty. Most are, and then need no parser.
_HAS_CUSTOM_DATA = re.compile(r'custom_data:\s+(?!~|null|\{\})')


class FileNotes:
    """Gathers them file by file. `custom_data` is that of ``metadata.yaml``, which prevails."""

    def __init__(self, custom_data: dict[str, str] | None) -> None:
        self._custom_data = custom_data
        self._noted: dict[Path, Metadata] = {}
        self._resets: dict[Path, int] = {}
        self._paths: list[Path] = []
        self._distro = ''

    def add(self, path: Path, storage: Storage) -> None:
        """Take those of the next file."""
        self._paths.append(path)
        self._distro = self._distro or storage.distro
        if storage.note:
            self._noted[path] = read_note(storage.note)
        elif self._custom_data is None and _HAS_CUSTOM_DATA.search(storage.description):
            with contextlib.suppress(FormatError):  # The bag opens without it.
                listing = parse_listing(storage.description.encode(), key_depth=1)
                self._custom_data = listing.custom_data

    @property
    def are_ours(self) -> bool:
        """Whether this package wrote any of the files."""
        return bool(self._noted)

    @property
    def are_parts(self) -> bool:
        """Whether the files are parts of one recording of ours, each within one epoch."""
        ids = {noted.recording_id for noted in self._noted.values()}
        return len(ids) == 1 and '' not in ids

    def count_resets(self, filled: Collection[Path]) -> dict[Path, int]:
        """Return how many jumps of the clock precede each file. Only `filled` files count."""
        resets = 0
        are_parts = self.are_parts
        has_messages = False
        has_jumped = False
        for path in self._paths:
            noted = self._noted.get(path)
            if noted and are_parts and follows_jump(noted):
                has_jumped = has_messages
            if path in filled:
                if has_jumped:
                    resets += 1
                has_messages = True
                has_jumped = False
            self._resets[path] = resets
        return self._resets

    def metadata(self, resets: int | None = None) -> Metadata:
        """Return the metadata of the files after so many `resets`, or of the whole bag."""
        parts = list(self._noted.values())
        if self.are_parts and resets is not None:
            parts = [noted for path, noted in self._noted.items() if self._resets[path] == resets]
        if self.are_parts and len(parts) > 1:
            metadata = joined_metadata([(part, 0) for part in parts], parts[0])
        else:
            metadata = copy.deepcopy(parts[0]) if parts else Metadata()
        if self._custom_data is not None:
            metadata.labels = labels_of(self._custom_data, metadata.labels)
        if self._distro:
            metadata.system = {'ros_distro': self._distro, **metadata.system}
        return metadata

    def missing_parts(self) -> list[int]:
        """Return the numbers of the parts that are missing between those of a recording."""
        numbers = sorted(noted.part for noted in self._noted.values())
        if not self.are_parts or len(numbers) < len(self._paths):
            return []
        every = range(numbers[0], min(numbers[-1], numbers[0] + 100_000))
        return sorted(set(every) - set(numbers))
