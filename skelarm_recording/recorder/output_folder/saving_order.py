"""The order in which the recordings of a folder were saved, which the wall clock cannot tell.

A robot may boot with its clock a day behind. So ``keep_size`` lists the recordings in a hidden
file as it finds them, and one that is not listed yet is newer than all that are.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from skelarm_recording.files import write_json
from skelarm_recording.recording.boot import boot_id
from skelarm_recording.recording.metadata import Metadata

ORDER_FILE = '.keep_size.json'


class SavingOrder:
    """The list of one folder, which all of its recorders share. The caller locks the folder."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / ORDER_FILE
        #: Each recording's id by its name, oldest first. It stands in for a file that is lost.
        self._listed: dict[str, str] = {}
        self._is_unsaved = False

    def update(self, found: Mapping[str, Metadata], present: Collection[str]) -> list[str]:
        """List the recordings that are new, and return the names of `found`, oldest first.

        Parameters
        ----------
        found
            The finished recordings, by the name that their files share.
        present
            The names of all that is in the folder. What cannot be read just now keeps its place.
        """
        stored = self._read()
        earlier = dict(stored)
        for name, recording_id in self._listed.items():
            earlier.setdefault(name, recording_id)
        listed = {}
        for name, recording_id in earlier.items():
            is_replaced = name in found and found[name].recording_id != recording_id
            if name in present and not is_replaced:
                listed[name] = recording_id
        new = {name: metadata for name, metadata in found.items() if name not in listed}
        for name in _oldest_first(new):
            listed[name] = new[name].recording_id
        self._listed = listed
        self._is_unsaved = list(listed.items()) != list(stored.items())
        return [name for name in listed if name in found]

    def save(self) -> None:
        """Store the list if it has changed. On a full disk, that waits for the next call."""
        if not self._is_unsaved:
            return
        with contextlib.suppress(OSError):
            write_json(self._path, list(self._listed.items()))
            self._is_unsaved = False

    def _read(self) -> dict[str, str]:
        try:
            return dict(json.loads(self._path.read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}


def _oldest_first(recordings: Mapping[str, Metadata]) -> list[str]:
    """Order recordings that are found together, by what they say of themselves.

    Within a boot the uptime decides, and the present boot is the last. Files of earlier releases,
    which name no boot, come first. Only where nothing else tells does the wall clock decide.
    """
    boot_dates = _last_dates(recordings.values(), lambda metadata: metadata.boot_id)
    run_dates = _last_dates(recordings.values(), lambda metadata: metadata.recording_id)

    def place(name: str) -> tuple[object, ...]:
        metadata = recordings[name]
        if not metadata.boot_id:
            return 0, run_dates[metadata.recording_id], metadata.recording_id, metadata.part, name
        if metadata.boot_id != boot_id():
            return 1, boot_dates[metadata.boot_id], metadata.boot_id, metadata.uptime_ns, name
        return 2, metadata.uptime_ns, name

    return sorted(recordings, key=place)


def _last_dates(
    recordings: Iterable[Metadata], group_of: Callable[[Metadata], str]
) -> dict[str, str]:
    """Return the date of each group's last recording, by when the clock may have been set."""
    in_order = sorted(recordings, key=lambda metadata: (metadata.uptime_ns, metadata.part))
    return {group_of(metadata): metadata.created_at for metadata in in_order}
