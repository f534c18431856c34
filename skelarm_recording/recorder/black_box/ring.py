"""The ring of a black box: a log that gives up its oldest segments, and its images first."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from skelarm_recording.files import sync
from skelarm_recording.formats import naming, unfinished
from skelarm_recording.formats.folder_kinds import IS_RING
from skelarm_recording.formats.log.entry import Entry
from skelarm_recording.formats.log.log_writer import BULKY, LOG, LogWriter
from skelarm_recording.writing.run_setup import Setup
from skelarm_recording.writing.settings import GB

#: The most GB that a ring takes where ``max_size`` sets no limit.
DEFAULT_RING_GB = 10.0
#: The most that it takes of what is free in ``ring_folder``, which may be the machine's memory.
_HOME_SHARE = 1 / 2
#: The most of what is free there that ``min_free_space`` can claim.
_HOME_SPARE_SHARE = 1 / 4


class Ring:
    """Its own locked folder. For one thread.

    Attributes
    ----------
    folder, home
        Its folder beside the recordings, and the one that has its log. Without ``ring_folder``
        they are the same. With it the first names the second, so that `recover` finds it.
    is_cramped
        Whether the size has been the limit, and not the time.
    shortage
        How a disk is too low for it, with all but its last segment given up; empty if none is.
    written_bytes
        All that it has taken.
    """

    def __init__(self, folder: Path, setup: Setup) -> None:
        self.folder = folder
        self.home = folder
        self.max_bytes = (setup.settings.max_size or DEFAULT_RING_GB) * GB
        self.is_cramped = False
        self.shortage = ''
        self.written_bytes = 0
        self._min_free_bytes = setup.settings.min_free_space * GB
        self._home_spare_bytes = self._min_free_bytes
        self._locks: list[int] = []
        folder.mkdir(parents=True)
        try:
            self._lock_as_ring(folder)
            if setup.settings.ring_folder:
                self._make_home(Path(setup.settings.ring_folder).expanduser().absolute())
            self.log = LogWriter(self.home, {**setup.to_dict(), IS_RING: True})
            sync(folder.parent)
        except OSError:
            with contextlib.suppress(OSError):
                self._remove_folders()
            self._unlock()
            raise

    def _lock_as_ring(self, folder: Path) -> None:
        if (lock := unfinished.lock_folder(folder)) is not None:
            self._locks.append(lock)
        (folder / unfinished.RING).touch()

    def _make_home(self, parent: Path) -> None:
        naming.require_writable(parent)
        free = shutil.disk_usage(parent).free
        self.max_bytes = min(self.max_bytes, free * _HOME_SHARE)
        self._home_spare_bytes = min(self._min_free_bytes, free * _HOME_SPARE_SHARE)
        self.home = Path(tempfile.mkdtemp(unfinished.HOME_SUFFIX, 'black-box-', parent))
        self._lock_as_ring(self.home)
        (self.folder / LOG).mkdir()
        unfinished.write_note(self.folder / unfinished.ELSEWHERE, {'folder': str(self.home)})

    @property
    def size(self) -> int:
        """The bytes of its segments."""
        return sum(segment.size for segment in list(self.log.segments))

    @property
    def last_segment_bytes(self) -> int:
        """The size of what it cannot give up."""
        segments = list(self.log.segments)
        return segments[-1].size if segments else 0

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
        size_before = self.size
        if entry.is_opening:
            self.log.end_segment()
        self.log.write(entry)
        self.written_bytes += self.size - size_before

    def trim(self, needed_ns: int) -> None:
        """Delete what is before this elapsed time, and then what there is no room for."""
        log = self.log
        segments = self.log.segments
        while len(segments) > 1 and segments[1].start_ns < needed_ns:
            log.delete(segments[0])
        room = shutil.disk_usage(self.home).free - self._home_spare_bytes
        for segment in list(segments)[:-1]:
            if BULKY in segment.sizes and (self.size > self.max_bytes or room < 0):
                self.is_cramped = True
                room += segment.sizes[BULKY]
                log.delete(segment, bulky_only=True)
        while len(segments) > 1 and (self.size > self.max_bytes or room < 0):
            self.is_cramped = True
            room += segments[0].size
            log.delete(segments[0])
        if room + segments[-1].sizes.get(BULKY, 0) < 0:
            self.shortage = f'the disk of {self.home.parent} has less than min_free_space'
        if self.home != self.folder and shutil.disk_usage(self.folder).free < self._min_free_bytes:
            self.shortage = f'the disk of {self.folder.parent} has less than min_free_space'

    def remove(self) -> None:
        """Delete it."""
        self.log.close()
        self._remove_folders()

    def _remove_folders(self) -> None:
        if self.home != self.folder:
            unfinished.remove_folder(self.home)
        unfinished.remove_folder(self.folder)

    def release(self) -> None:
        """Close its files, and leave whatever is not removed for `recover`."""
        self.log.close()
        self._unlock()

    def _unlock(self) -> None:
        while self._locks:
            os.close(self._locks.pop())
