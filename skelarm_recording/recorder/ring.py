"""The ring of a black box: a log that gives up its oldest segments, and its images first."""

from __future__ import annotations

import itertools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from skelarm_recording.errors import WriteError
from skelarm_recording.files import sync
from skelarm_recording.formats import unfinished
from skelarm_recording.formats.folder_kinds import IS_RING
from skelarm_recording.formats.log.entry import Entry
from skelarm_recording.formats.log.log_writer import BULKY, LogWriter
from skelarm_recording.writing.beginning import Setup
from skelarm_recording.writing.settings import GB

#: The most GB that a ring takes where ``max_size`` sets no limit.
DEFAULT_RING_GB = 10.0


class Ring:
    """Its own locked folder. For one thread.

    Attributes
    ----------
    is_cramped
        Whether the size has been the limit, and not the time.
    """

    def __init__(self, folder: Path, setup: Setup) -> None:
        self.folder = folder
        self.max_bytes = (setup.settings.max_size or DEFAULT_RING_GB) * GB
        self.is_cramped = False
        self._min_free_bytes = setup.settings.min_free_space * GB
        folder.mkdir(parents=True)
        self._lock = unfinished.lock_folder(folder)
        (folder / unfinished.RING).touch()
        self.log = LogWriter(folder, {**setup.to_dict(), IS_RING: True})
        sync(folder.parent)

    @property
    def size(self) -> int:
        """The bytes of its segments."""
        return sum(segment.size for segment in list(self.log.segments))

    def files_from(self, start_ns: int) -> Iterator[tuple[Path, bool]]:
        """Yield the files that a window from this time needs, and whether each is closed."""
        segments = list(self.log.segments)
        for segment, following in itertools.zip_longest(segments, segments[1:]):
            if following is None or following.start_ns >= start_ns:
                is_closed = following is not None or not self.log.is_segment_open
                for ending in segment.sizes:
                    yield self.log.path / segment.name(ending), is_closed

    def write(self, entry: Entry) -> None:
        """Append an entry. An opening begins a new segment."""
        if entry.is_opening:
            self.log.end_segment()
        self.log.write(entry)

    def trim(self, needed_ns: int) -> None:
        """Delete what is before this elapsed time, and then what there is no room for."""
        log, segments = self.log, self.log.segments
        while len(segments) > 1 and segments[1].start_ns < needed_ns:
            log.delete(segments[0])
        room = shutil.disk_usage(self.folder).free - self._min_free_bytes
        for segment in list(segments)[:-1]:
            if BULKY in segment.sizes and (self.size > self.max_bytes or room < 0):
                self.is_cramped = True
                room += segment.sizes[BULKY]
                log.delete(segment, bulky_only=True)
        while len(segments) > 1 and self.size > self.max_bytes:
            self.is_cramped = True
            log.delete(segments[0])
        if room + segments[-1].sizes.get(BULKY, 0) < 0:
            log.sync()
            raise WriteError(
                f'the disk of {self.folder.parent} has less than min_free_space: '
                'make room, and run recover on that folder'
            )

    def release(self) -> None:
        """Close its files, and leave the folder for `recover`."""
        self.log.close()
        lock, self._lock = self._lock, None
        if lock is not None:
            os.close(lock)
